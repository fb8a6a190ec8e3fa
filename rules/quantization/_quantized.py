"""Quantized values, held as whole numbers in FLOAT tensors, on which every release can compute."""

import numpy as np
from onnx import TensorProto

from onnxfix import ops
from onnxfix.engine import Builder, Node, Value, require
from onnxfix.facts.range_functions import picks_nearest
from onnxfix.idioms.axes import along
from onnxfix.idioms.exact import is_half, largest_exact_integer, require_exact_as_float, with_range
from onnxfix.idioms.formulas import plus
from onnxfix.idioms.placeholders import is_emulated, source_of
from onnxfix.model import dtypes
from onnxfix.model.interval import Range

_RANGES = {
    dtypes.INT8: (-128, 127), dtypes.UINT8: (0, 255), dtypes.INT16: (-32768, 32767), dtypes.UINT16: (0, 65535),
    TensorProto.INT4: (-8, 7), TensorProto.UINT4: (0, 15),
}  # fmt: skip
# These do the same to quantized values as to the floats that hold them.
_MOVERS = (ops.MOVING - {"Split"}) | {"MaxPool", "Resize"}


def lose_int8(b: Builder, why: str = "", *, can_requantize: bool = True) -> None:
    """Tell the user that the fix computes quantized values in floats."""
    b.note("It is computed in floating point, so the INT8 speed is lost.")
    if can_requantize and b.ctx.options.precision != "int8":
        advice = "`--precision int8` keeps it in INT8, with new scales, and reports how much that changes the results."
    else:
        advice = f"{why} `--precision int8` can't help: quantize the float model statically and symmetrically.".strip()
    b.warn("int8-lost", "INT8 is lost: only floats give exactly the results of these quantized layers.", advice)


def quantizer(value: Value) -> Node | None:
    return value.made_by("QuantizeLinear", "com.microsoft::QuantizeLinear")


def source(value: Value) -> Value:
    """What a quantized tensor is a rearrangement of."""
    while not value.is_constant and (node := value.made_by(*_MOVERS)):
        if node.op == "Resize" and not picks_nearest(node):
            break
        value = node.input(0).current
    return value


def as_floats(b: Builder, value: Value) -> Value:
    """The quantized values of a tensor in FLOAT, computed without the quantized type where the graph allows.

    x -> QuantizeLinear -> MaxPool         before
    x -> Div, Round, Clip -> MaxPool       after
    """
    value = value.current
    if value.is_constant:
        return b.const(value.array.astype(np.float32))
    if is_half(b):  # FLOAT rounds an INT32 no more than the original does when it scales it
        require_exact_as_float(b, value)
    node, origin = value.producer, source(value)
    can_recompute = origin.is_constant or quantizer(origin) or is_emulated(origin)
    if node is None or not can_recompute:
        return b.cast(value, dtypes.FLOAT)
    if value is not origin:
        return b.swap(node, {0: as_floats(b, node.input(0))})[0]
    if is_emulated(value):
        return b.cast(source_of(value), dtypes.FLOAT)
    return quantize_in_float(b, node)


def is_all_zeros(value: Value) -> bool:
    return value.is_constant and not value.array.any()


def is_centered(zero_point: Value) -> bool:
    """Whether its values are symmetric INT8, or UINT8 around 128, which is the same."""
    middle = {dtypes.INT8: 0, dtypes.UINT8: 128}.get(zero_point.dtype)
    return zero_point.is_constant and bool((zero_point.array == middle).all())


def rewritten_twin(node: Node, b: Builder) -> Value | None:
    """What an equal DequantizeLinear of the same tensor has become in this round. So they share one quantizer."""
    for other in node.input(0).users:
        if other.kind == node.kind and other.output.replacement and other in b.ctx.graph.nodes:
            pairs = zip(other.operands[1:], node.operands[1:], strict=False)
            is_equal = all(
                old.is_constant and new.is_constant and np.array_equal(old.array, new.array) for old, new in pairs
            )
            if is_equal and len(other.operands) == len(node.operands) and other.attrs == node.attrs:
                return other.output.current
    return None


def less_zero_point(b: Builder, value: Value, zero_point: Value | None, axis: int = -1) -> Value:
    """The quantized values less their zero point, which is one number or one for each index along the axis."""
    floats = as_floats(b, value)
    if zero_point is None or is_all_zeros(zero_point):
        return floats
    return floats - broadcast_over(b, as_floats(b, zero_point), floats, axis)


def broadcast_over(b: Builder, parameter: Value, data: Value, axis: int, block_size: int = 0) -> Value:
    """A scale or zero point, shaped to broadcast over the data."""
    if all(dim == 1 for dim in parameter.dims):
        return b.reshape(parameter, []) if parameter.rank > data.rank else parameter
    axis = data.axis(axis)
    if block_size:
        return b.Gather(parameter, np.arange(data.static(axis), dtype=np.int64) // block_size, axis=axis)
    return along(b, parameter, axis, data.rank) if parameter.rank == 1 else parameter


def broadcast_over_input(b: Builder, node: Node, parameter: Value) -> Value:
    """The scale or zero point of a QuantizeLinear or DequantizeLinear, shaped to broadcast."""
    return broadcast_over(b, parameter, node.input(0), node.attr("axis", 1), node.attr("block_size", 0))


def round_and_saturate(b: Builder, scaled: Value, zero_point: Value | None, dtype: int) -> Value:
    """The quantized values for numbers that are divided by their scale already."""
    require(dtype in _RANGES, f"it rounds to {dtypes.type_name(dtype)}")
    low, high = _RANGES[dtype]
    whole = plus(b.Round(scaled), zero_point)
    if whole.is_constant:
        return b.Min(b.Max(whole, low), high)  # these fold at any size
    require(high <= largest_exact_integer(b), f"FP16 can't hold every value of {dtypes.type_name(dtype)}")
    return with_range(b.Clip(whole, low, high), Range(low, high, whole=True))  # ONNX does not quantize NaN


def quantize_in_float(b: Builder, node: Node) -> Value:
    """The values that a QuantizeLinear gives."""
    x, scale = (b.cast(node.input(index).current, dtypes.FLOAT) for index in (0, 1))
    zero_point = node.optional(2)
    if zero_point:
        zero_point = broadcast_over_input(b, node, as_floats(b, zero_point))
    return round_and_saturate(b, x / broadcast_over_input(b, node, scale), zero_point, node.output.dtype)


def dequantize_in_float(b: Builder, node: Node) -> Value:
    """The values that a DequantizeLinear gives."""
    x, scale, zero = node.input(0), node.input(1), node.optional(2)
    floats = as_floats(b, x)
    if zero and not is_all_zeros(zero):
        floats = floats - broadcast_over_input(b, node, as_floats(b, zero))
    return b.cast(floats * broadcast_over_input(b, node, b.cast(scale, dtypes.FLOAT)), node.output.dtype)
