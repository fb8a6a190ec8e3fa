"""A QuantizeLinear or DequantizeLinear that the release refuses or misreads.

TensorRT quantizes symmetrically, to INT8 (and to FP8 from 9.0, INT4 from 10.0). It refuses a zero point other than 0
(`TRT only supports symmetric quantization`) and an INT32 bias behind DequantizeLinear. It takes UINT8 for INT8, which
clips at 127. Before 10.12 it takes a missing `axis` for 0, where ONNX means 1. An axis with a scale for each position
must be static. DequantizeLinear's `output_dtype` is refused from 10.0 to 10.9, and beside a zero point up to 10.16.
Before 8.0 both operators become plain scalings.

`repair` keeps the nodes where it can: it makes the axis, its length and the zero point explicit, and turns UINT8 with
a zero point of 128 into INT8. Otherwise it turns constants back into floats, and rewrites a pair with Div, Round, Clip
and Mul. That keeps the values and loses the INT8 speed: `--precision int8` keeps that with new scales.
"""

from collections.abc import Iterator

import numpy as np

from onnxfix.engine import Builder, Context, Node, Problem, Remedy, Replacement, Sym, Value
from onnxfix.idioms.placeholders import emulated_as, is_emulated
from onnxfix.model import dtypes

from ._quantized import (
    dequantize_in_float,
    is_centered,
    lose_int8,
    quantize_in_float,
    quantizer,
    rewritten_twin,
    source,
)

ID = "quantization"
OPS = ("DequantizeLinear", "QuantizeLinear", "com.microsoft::DequantizeLinear", "com.microsoft::QuantizeLinear")
GENERAL = True
COST = 30

# The types besides INT8, with the capability that each needs.
_NEWER_TYPES = {"FLOAT8E4M3FN": "quantize-fp8", "INT4": "quantize-int4", "FLOAT4E2M1": "quantize-fp4"}
_FOUR_BITS = ("INT4", "FLOAT4E2M1")
_WRONG_SCALE_COUNT = "The number of scales is not equal to the number of output channels."
_ADVICE = "Quantize symmetrically to INT8, and leave the biases in float."


def _quantized_type(node: Node) -> int:
    return node.output.dtype if node.op == "QuantizeLinear" else node.input(0).dtype


def _is_refused_type(dtype: int, ctx: Context) -> bool:
    if dtype in (dtypes.UNKNOWN, dtypes.INT8):
        return False
    capability = _NEWER_TYPES.get(dtypes.type_name(dtype))
    return capability is None or not ctx.target.has(capability)


def _is_quantized_at_run_time(node: Node) -> bool:
    return node.op == "QuantizeLinear" or quantizer(source(node.input(0))) is not None


def _find_in_values(node: Node, ctx: Context) -> Iterator[Problem]:
    target, scale, zero = ctx.target, node.input(1), node.optional(2)
    dtype = _quantized_type(node)
    name = dtypes.type_name(dtype)
    if zero is None and not target.has("quantize-optional-zero-point"):
        yield Problem(f"{target} needs an explicit zero point for {node.op}.", "Assertion failed: inputs.size() == 3")
    elif zero and zero.is_constant and zero.array.any():
        message = f"{target} quantizes symmetrically, and this {node.op} has a zero point other than 0."
        yield Problem(message, "Assertion failed: shiftIsAllZeros(zeroPoint)", _ADVICE)
    elif dtype == dtypes.UINT8 and _is_quantized_at_run_time(node):
        message = f"{target} quantizes to INT8 in place of UINT8, so it clips at 127."
        yield Problem(message, advice=_ADVICE, stage="result")
    elif _is_refused_type(dtype, ctx):
        error = "only activation types allowed as input to this layer."
        yield Problem(f"{target} takes no {name} in {node.op}.", error, _ADVICE)
    elif zero and not zero.is_constant and name != "FLOAT8E4M3FN":
        message = f"{target} needs {node.op}'s zero point to be a constant."
        yield Problem(message, "has `zero_point` which is not an initializer", stage="build")
    elif is_emulated(source(node.input(0))):
        yield Problem(f"{target} dequantizes only what its own QuantizeLinear gives.", stage="build")
    takes_any_scale = name == "INT4" and target.has("int4-any-scale")
    if scale.is_constant and not takes_any_scale and not (scale.array > 0).all():
        yield Problem(f"{target} takes only positive scales in {node.op}.", "Scale coefficients must all be positive")


def _has_four_bits(node: Node) -> bool:
    return dtypes.type_name(_quantized_type(node)) in _FOUR_BITS


def _find_in_packing(node: Node, ctx: Context) -> Iterator[Problem]:
    target, x = ctx.target, node.input(0)
    if not _has_four_bits(node) or not x.is_static:
        return
    packed_together = x.size if target.has("quantize-odd-rows") else x.static(-1)
    if packed_together % 2:
        yield Problem(f"{target} packs 4-bit values in pairs, and {x.describe()} leaves one over.", "Invalid Node")


def _find_in_blocks(node: Node, ctx: Context) -> Iterator[Problem]:
    target, x = ctx.target, node.input(0)
    axis = x.axis(node.attr("axis"))
    if not target.has("quantize-int4"):
        yield Problem(f"{target} has no quantization in blocks.", _WRONG_SCALE_COUNT)
        return
    has_whole_blocks = _has_four_bits(node) and x.static(axis) % node.attr("block_size") == 0
    if not has_whole_blocks or axis < x.rank - 2:
        message = f"{target} ignores block_size. It takes only whole blocks of 4-bit values, on the last two axes."
        yield Problem(message, stage="result")


def _find_in_output_type(node: Node, ctx: Context) -> Iterator[Problem]:
    target = ctx.target
    if node.op == "QuantizeLinear" or not node.attr("output_dtype") or not target.has("quantize-reads-output-type"):
        return
    if node.optional(2):
        if not target.has("dequantize-output-type-with-zero-point"):
            message = f"{target} takes no output_dtype beside a zero point in {node.op}."
            yield Problem(message, "Mismatch between attribute output_dtype")
    elif not target.has("dequantize-output-type"):
        message = f"{target} takes no output_dtype in {node.op}."
        yield Problem(message, "Attribute output_dtype specifies an invalid data type")


def _reads_default_axis(node: Node, ctx: Context) -> bool:
    """Below opset 13 only onnxruntime's operators have an axis, and the parser goes by ONNX's opset for them too."""
    return ctx.target.has("quantize-default-axis") and (ctx.opset >= 13 or not node.domain)


def _dynamic_scaled_axis(node: Node, x: Value) -> int | None:
    """The axis with a scale for each position, if it is dynamic. The model runs only where it is as long as they."""
    scale = node.input(1)
    if scale.rank != 1 or scale.size == 1 or node.attr("block_size"):
        return None
    axis = x.axis(node.attr("axis", 1))
    return axis if isinstance(x.dims[axis], Sym) else None


def _find_in_axis(node: Node, ctx: Context) -> Iterator[Problem]:
    target, x, scale = ctx.target, node.input(0), node.input(1)
    axis = node.attrs.get("axis")
    if any(isinstance(dim, Sym) for dim in scale.dims):
        if scale.rank == 1 or not target.has("quantize-dynamic-block-scales"):
            message = f"{target} needs a static number of scales in {node.op}, and they are {scale.describe()}."
            yield Problem(message, "Invalid Node", remedy=Remedy.STATIC_SHAPES)
    elif scale.size == 1:
        if axis is not None and not target.has("quantize-any-axis"):
            error = "Quantization axis attribute is not valid with a single quantization scale"
            yield Problem(f"{target} takes no axis beside a single scale.", error)
    elif node.attr("block_size"):
        yield from _find_in_blocks(node, ctx)
    elif axis is None and not _reads_default_axis(node, ctx):
        message = f"{target} takes a missing axis for 0, and ONNX for 1."
        if x.dims[0] == scale.size:  # the scales fit the wrong axis too, so nothing fails
            yield Problem(message, stage="result")
        else:
            yield Problem(message, _WRONG_SCALE_COUNT)
    elif axis is not None and axis < 0 and not target.has("quantize-any-axis"):
        yield Problem(f"{target} takes no negative axis in {node.op}.", _WRONG_SCALE_COUNT)
    elif _dynamic_scaled_axis(node, x) is not None:
        message = f"{target} needs the axis of {node.op}'s scales to be static, and its input is {x.describe()}."
        yield Problem(message, _WRONG_SCALE_COUNT, remedy=Remedy.STATIC_SHAPES)


def find(node: Node, ctx: Context) -> Iterator[Problem]:
    target = ctx.target
    if target.has("quantize-layers"):
        yield from _find_in_values(node, ctx)
        yield from _find_in_output_type(node, ctx)
        yield from _find_in_packing(node, ctx)
        yield from _find_in_axis(node, ctx)
    elif node.op in target.operators:
        message = f"{target} makes a plain scaling of {node.op}, which quantizes only in an explicit-precision network."
        yield Problem(message, advice="Export in float and calibrate, or use TensorRT 8.0 or later.", stage="result")


def _explicit(node: Node, b: Builder, x: Value, *, to_int8: bool = False) -> Value:
    """The node on x in ONNX's own domain, with an explicit zero point, and a static axis if it has several scales."""
    scale, zero = node.input(1).current, node.optional(2)
    if (axis := _dynamic_scaled_axis(node, x)) is not None:
        x = b.reshape(x, [*x.dims[:axis], scale.size, *x.dims[axis + 1 :]])
    if to_int8 or (zero is None and _quantized_type(node) == dtypes.INT8):
        zero = b.const(np.zeros(scale.static_dims, np.int8))
    attrs = dict(node.attrs)
    if scale.size == 1:
        attrs.pop("axis", None)
    else:
        attrs["axis"] = x.axis(node.attr("axis", 1))
    if node.op == "DequantizeLinear" and attrs.pop("output_dtype", None):  # the scale's type says the same
        scale = b.cast(scale, node.output.dtype)
        scale = b.stored(scale) if scale.is_constant else scale
    elif to_int8:
        attrs.pop("output_dtype", None)
    opset = 21 if node.domain else node.opset  # onnxruntime's own operators mean what ONNX's came to mean
    inputs = [x, scale] if zero is None else [x, scale, zero]
    return b.place(Node(node.op, inputs, [b.new_value(node.op)], attrs, opset))[0]


def _is_centered_uint8(node: Node) -> bool:
    zero = node.optional(2)
    return zero is not None and zero.dtype == dtypes.UINT8 and is_centered(zero)


def _dequantize_from_int8(node: Node, b: Builder) -> Replacement:
    """UINT8 with a zero point of 128 is INT8 with a zero point of 0."""
    x = node.input(0)
    if not _is_centered_uint8(node):
        return None
    if x.is_constant:
        less_128 = (x.array ^ 128).view(np.int8)
        return _explicit(node, b, b.const(less_128), to_int8=True)
    quantize = quantizer(x)
    if quantize is None or not _is_centered_uint8(quantize):
        return None
    if (twin := rewritten_twin(node, b)) and twin.made_by("DequantizeLinear"):
        return twin
    signed = _explicit(quantize, b, quantize.input(0).current, to_int8=True)
    return _explicit(node, b, signed, to_int8=True)


def _dequantize_by_formula(node: Node, b: Builder) -> Value:
    y = dequantize_in_float(b, node)
    is_one_number = y.is_constant and y.size == 1
    if node.input(0).dtype != dtypes.INT32 and not is_one_number:  # these are floats in the engine anyway
        _lose(node, b)
    return b.stored(y) if y.is_constant else y


def _lose(node: Node, b: Builder) -> None:
    lose_int8(b, can_requantize=_quantized_type(node) in (dtypes.INT8, dtypes.UINT8) and not node.attr("block_size"))


def _is_left_to_readers(node: Node, ctx: Context) -> bool:
    """Whether only refused DequantizeLinear nodes read it. Their fix rewrites the pair, and may keep it as a pair."""
    if not node.output.users or node.output.is_output:
        return False
    return all(user.op == "DequantizeLinear" and ctx.errors(user) for user in node.output.users)


def _quantize_by_formula(node: Node, b: Builder) -> Replacement:
    if _is_left_to_readers(node, b.ctx):
        return None
    _lose(node, b)
    return emulated_as(b, quantize_in_float(b, node), node.output.dtype)


def fix(node: Node, b: Builder) -> Replacement:
    if node.op == "QuantizeLinear":
        return b.first(lambda: _explicit(node, b, node.input(0)), lambda: _quantize_by_formula(node, b))
    return b.first(
        lambda: _explicit(node, b, node.input(0)),
        lambda: _dequantize_from_int8(node, b),
        lambda: _dequantize_by_formula(node, b),
    )
