"""Compute onnxruntime's integer layers in float.

Dynamic quantization and the QOperator format write DynamicQuantizeLinear, MatMulInteger, ConvInteger, QLinearConv and
QLinearMatMul. No release has them. The fix computes the same quantized values in FLOAT, so the model runs, but no
faster than the one that it was made from. Where the last two can stay in INT8, `q-operator` comes first.

The sums of MatMulInteger and ConvInteger are exact: where they could pass 2^24, the input is multiplied a few bits at a
time. FP16 has no room for such sums, so with `--precision fp16` before 11.0 only the smallest are repaired.

On an x86 processor without VNNI, onnxruntime saturates the products of UINT8 and INT8, so the original itself is off
there and verification can fail. Quantizing with `reduce_range=True` avoids that.
"""

import math
from collections.abc import Callable

import numpy as np

from onnxfix.engine import Builder, Dim, Node, Replacement, Value, require
from onnxfix.facts import range_of
from onnxfix.idioms.exact import is_half, largest_exact_integer, require_within, with_range
from onnxfix.idioms.formulas import plus
from onnxfix.idioms.placeholders import emulated_as
from onnxfix.idioms.windows import with_bias
from onnxfix.model import dtypes
from onnxfix.model.dims import longest, product
from onnxfix.model.interval import Range

from ._quantized import as_floats, broadcast_over, less_zero_point, lose_int8, round_and_saturate

ID = "integer-layers"

_CONVOLUTIONS = ("ConvInteger", "QLinearConv")
_LARGEST_OPERAND = 255  # an 8-bit value less its zero point
_STEPS = Range(-256, 256)
_POSITIVE = Range(low=2.0**-149)


def _weights_axis(node: Node) -> int:
    """The axis of the weights that may have a scale and a zero point for each index: that of the output's channels."""
    return 0 if node.op in _CONVOLUTIONS else -1


def _operands(
    node: Node, b: Builder, x: Value, x_zero: Value | None, w: Value, w_zero: Value | None
) -> tuple[Value, Value]:
    """The data and the weights, each less its zero point. A matrix of data may have one for each row."""
    return less_zero_point(b, x, x_zero, axis=-2), less_zero_point(b, w, w_zero, _weights_axis(node))


def _sums(node: Node, b: Builder, data: Value, weights: Value) -> Value:
    return b.Conv(data, weights, **node.attrs) if node.op in _CONVOLUTIONS else data @ weights


def _largest(operand: Value) -> int:
    return math.ceil(min(range_of(operand).largest, _LARGEST_OPERAND))


def _summed_axes(node: Node, weights: Value) -> tuple[int, ...]:
    return tuple(range(1, weights.rank)) if node.op in _CONVOLUTIONS else (max(weights.rank - 2, 0),)


def _term_count(node: Node, weights: Value) -> Dim:
    return product(weights.dims[axis] for axis in _summed_axes(node, weights))


def _gain(node: Node, weights: Value) -> int:
    """How many times the largest element of the data a sum can be."""
    if weights.is_constant:
        return int(np.abs(weights.array).sum(_summed_axes(node, weights), np.float64).max(initial=1))
    return max(longest(_term_count(node, weights)) * _largest(weights), 1)


def _exact_sums(node: Node, b: Builder, data: Value, weights: Value, largest: int, room: int) -> Value:
    """The sums in INT32, for data up to `largest`, where floats give exact sums only for data up to `room`.

    data @ weights  =  (high @ weights) * base + low @ weights,  for data = high * base + low
    """
    if largest <= room:
        return b.cast(_sums(node, b, data, weights), dtypes.INT32)
    base = 1 << (room.bit_length() - 1)
    high = b.Floor(data / base)
    high_sums = _exact_sums(node, b, high, weights, math.ceil(largest / base), room)
    return high_sums * base + b.cast(_sums(node, b, data - high * base, weights), dtypes.INT32)


def _is_rounded_anyway(sums: Value) -> bool:
    return not sums.is_output and all(user.op == "Cast" and user.output.dtype in dtypes.FLOATS for user in sums.users)


def _integer(node: Node, b: Builder) -> Value:
    data, weights = _operands(node, b, node.input(0), node.optional(2), node.input(1), node.optional(3))
    limit = largest_exact_integer(b)
    room = limit // _gain(node, weights)
    if room < 2:  # too little even for one bit at a time
        if _is_rounded_anyway(node.output) and not is_half(b):
            return b.cast(_sums(node, b, data, weights), dtypes.INT32)
        reason = f"its integer sums could pass {limit:,}, beyond which the engine's floats are not exact"
        most_terms = limit // (_LARGEST_OPERAND * _LARGEST_OPERAND)
        require(not weights.is_constant, reason)
        require_within(_term_count(node, weights), Range(0, most_terms), reason)
    return _exact_sums(node, b, data, weights, _largest(data), room)


def _q_linear(node: Node, b: Builder) -> Value:
    # The inputs are x, its scale and its zero point, the same three for w, y's scale and zero point, and the bias.
    data, weights = _operands(node, b, node.input(0), node.optional(2), node.input(3), node.optional(5))
    x_scale, w_scale, y_scale = (b.cast(node.input(index), dtypes.FLOAT) for index in (1, 4, 6))
    y_zero, bias = node.input(7), as_floats(b, node.input(8)) if node.optional(8) else None
    if is_half(b):  # the integer sums would overflow, so compute with the real values
        data = data * broadcast_over(b, x_scale, data, -2)
        weights = weights * broadcast_over(b, w_scale, weights, _weights_axis(node))
        scaled = with_bias(b, _sums(node, b, data, weights), bias * (x_scale * w_scale) if bias else None) / y_scale
    else:
        sums = with_bias(b, _sums(node, b, data, weights), bias)
        channel_axis = 1 if node.op in _CONVOLUTIONS else -1
        scale = broadcast_over(b, x_scale, sums, -2) * broadcast_over(b, w_scale, sums, channel_axis)
        scaled = sums * (scale / y_scale)
    y = round_and_saturate(b, scaled, as_floats(b, y_zero), node.output.dtype)
    return emulated_as(b, y, node.output.dtype)


def _quantize_dynamically(b: Builder, x: Value) -> tuple[Value, Value, Value]:
    """The quantized values, the scale and the zero point with which UINT8 spans x and 0."""
    axes = list(range(x.rank))
    low = b.Min(b.ReduceMin(x, axes, keepdims=0), 0)
    high = b.Max(b.ReduceMax(x, axes, keepdims=0), 0)
    step = high / 255 - low / 255 if is_half(b) else (high - low) / 255  # the difference could overflow FP16
    scale = with_range(step + b.Relu(1.0 - b.Ceil(step)), _POSITIVE)  # 1 where all of x is 0
    zero_point = round_and_saturate(b, with_range(-low / scale, _STEPS), None, dtypes.UINT8)
    return round_and_saturate(b, with_range(x / scale, _STEPS), zero_point, dtypes.UINT8), scale, zero_point


def _dynamic(node: Node, b: Builder) -> Replacement:
    y, scale, zero_point = _quantize_dynamically(b, node.input(0))
    return [emulated_as(b, y, dtypes.UINT8), scale, emulated_as(b, zero_point, dtypes.UINT8)]


def _dynamic_matmul(node: Node, b: Builder) -> Value:
    w, w_scale = node.input(1), node.input(2)
    w_zero, bias = node.optional(3), node.optional(4)
    x, x_scale, x_zero = _quantize_dynamically(b, node.input(0))
    weights = less_zero_point(b, w, w_zero) * w_scale
    return plus(((x - x_zero) * x_scale) @ weights, bias)


def _matmul_to_float(node: Node, b: Builder) -> Value:
    x, w, x_scale, w_scale = (node.input(index) for index in range(4))
    x_zero, w_zero, bias = (node.optional(index) for index in (4, 5, 6))
    x_scale, w_scale = b.cast(x_scale, dtypes.FLOAT), b.cast(w_scale, dtypes.FLOAT)
    data, weights = _operands(node, b, x, x_zero, w, w_zero)
    y = (data * x_scale) @ (weights * w_scale) if is_half(b) else (data @ weights) * (x_scale * w_scale)
    return plus(b.cast(y, node.output.dtype), bias)


_FORMULAS: dict[str, Callable[[Node, Builder], Replacement]] = {
    "ConvInteger": _integer,
    "DynamicQuantizeLinear": _dynamic,
    "MatMulInteger": _integer,
    "QLinearConv": _q_linear,
    "QLinearMatMul": _q_linear,
    "com.microsoft::DynamicQuantizeMatMul": _dynamic_matmul,
    "com.microsoft::MatMulIntegerToFloat": _matmul_to_float,
}
OPS = tuple(_FORMULAS)


def fix(node: Node, b: Builder) -> Replacement:
    if node.op.startswith("QLinear"):
        lose_int8(b)
    else:
        lose_int8(b, "Their scales are not stored in the layers.", can_requantize=False)
    return _FORMULAS[node.kind](node, b)
