"""With `--precision int8`, give a quantizer that TensorRT refuses a symmetric scale, so that it stays INT8.

onnxruntime quantizes asymmetrically by default, and TensorRT only around 0. The new scale spans the old range, so a
range that starts at 0 keeps half of its steps. Such a quantizer also does the work of a Relu, which onnxruntime then
drops. So the old limits are put back, unless the graph proves them:

    x -> Q, DQ (zero point -128)        before
    x -> Relu -> Q, DQ (zero point 0)   after

Before 8.0 TensorRT has no such layers. There the pairs go, and their scales are written to a calibration cache.

This changes the results. `repair` reports by how much, and warns where an output is off by over a quarter of its
magnitude. The other fixes are verified against the original with this one made. Quantizing the float model
symmetrically is more accurate.
"""

import numpy as np

from onnxfix.engine import Builder, Node, Replacement, Value, require
from onnxfix.facts import range_of
from onnxfix.model import dtypes
from onnxfix.model.interval import type_range

from ._quantized import dequantize_in_float, is_centered, quantizer, rewritten_twin

ID = "requantize"
OPS = ("DequantizeLinear", "com.microsoft::DequantizeLinear")
COST = 25
CHANGES_RESULTS = True

_LOWEST, _HIGHEST = -128, 127


def _dequantized(b: Builder, steps: Value, scale: np.ndarray, axis: int | None = None) -> Value:
    return b.DequantizeLinear(steps, scale, np.zeros(scale.shape, np.int8), axis=axis)


def _weights(node: Node, b: Builder) -> Value:
    """They keep their steps where those fit INT8 around 0, and else their own largest magnitude becomes 127."""
    floats, old = dequantize_in_float(b, node).array, node.input(1).array
    axis = node.input(0).axis(node.attr("axis", 1)) if old.size > 1 else None
    others = tuple(each for each in range(floats.ndim) if each != axis)
    low, high = floats.min(others, keepdims=True, initial=0), floats.max(others, keepdims=True, initial=0)
    scale = np.maximum(np.abs(old).reshape(low.shape), np.maximum(low / _LOWEST, high / _HIGHEST)).astype(old.dtype)
    steps = np.asarray(np.rint(floats / scale).clip(_LOWEST, _HIGHEST), np.int8)
    return _dequantized(b, b.const(steps), scale.reshape(() if axis is None else -1), axis)


def _limited(b: Builder, x: Value, low: float, high: float, scale: float) -> Value:
    """x within the old quantizer's limits, where the new one's lie more than a step beyond them."""
    found = range_of(x)
    needs_low = low > (_LOWEST + 1) * scale and found.low < low - scale / 2
    needs_high = high < (_HIGHEST - 1) * scale and found.high > high + scale / 2
    if low == 0 and needs_low and not needs_high:
        return b.Relu(x)
    return b.Clip(x, low, high) if needs_low or needs_high else x


def _activations(node: Node, b: Builder, quantize: Node) -> Value:
    (old,), (zero,) = (_numbers(node, index) for index in (1, 2))
    require([*_numbers(quantize, 1), *_numbers(quantize, 2)] == [old, zero], "its quantizer has another scale")
    require(old > 0, "its scale is not positive")
    steps = type_range(node.input(0).dtype)
    low, high = (steps.low - zero) * old, (steps.high - zero) * old
    scale = np.array(max(low / _LOWEST, high / _HIGHEST), node.input(1).numpy_type)
    x = _limited(b, quantize.input(0).current, low, high, float(scale))
    if b.target.has("quantize-layers"):
        return _dequantized(b, b.QuantizeLinear(x, scale, np.zeros((), np.int8)), scale)
    scales = b.ctx.model.int8_scales
    scales[x] = max(float(scale), scales.get(x, 0))
    return x


def _numbers(node: Node, index: int) -> list[float]:
    value = node.optional(index)
    require(value is None or value.size == 1, "its activations have a scale for each channel")
    return [value.scalar() if value else 0]


def fix(node: Node, b: Builder) -> Replacement:
    x, zero, has_layers = node.input(0), node.optional(2), b.target.has("quantize-layers")
    if b.ctx.options.precision != "int8" or x.dtype not in (dtypes.INT8, dtypes.UINT8) or node.attr("block_size"):
        return None
    if has_layers and (is_centered(zero) if zero else x.dtype == dtypes.INT8):  # `quantization` keeps it exactly
        return None
    quantize = quantizer(x)
    if quantize and not quantize.input(0).is_constant:
        b.differs()
        return rewritten_twin(node, b) or _activations(node, b, quantize)
    if not (quantize or x.is_constant) or x.size == 1:
        return None
    if not has_layers:  # the builder quantizes weights by itself
        return b.stored(dequantize_in_float(b, node))
    b.differs()
    return _weights(node, b)
