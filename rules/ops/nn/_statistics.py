"""The mean, the variance and the sums of powers that normalizations and Lp pooling share."""

from collections.abc import Sequence

from onnxfix.engine import Builder, Dim, Node, Value
from onnxfix.idioms.exact import is_half, require_within
from onnxfix.model.dtypes import FLOAT16_MAX
from onnxfix.model.interval import Range

_LEAST_NORMAL_FP16 = 2.0**-14


def mean_over(b: Builder, x: Value, axes: Sequence[int]) -> Value:
    return b.ReduceMean(x, list(axes), keepdims=1) if axes else x


def standardized(
    b: Builder, x: Value, axes: Sequence[int], epsilon: float, *, centered: bool = True
) -> tuple[Value, Value, Value]:
    """x with unit variance over the axes, its mean and its variance. Unless `centered`, the mean counts as 0."""
    if centered:
        mean = mean_over(b, x, axes)
        x = x - mean
    else:
        mean = b.const(0, x)
    variance = mean_over(b, b.Pow(x, 2), axes)  # as PyTorch writes it, which is what TensorRT fuses
    return x / b.Sqrt(variance + epsilon), mean, variance  # `fp16-square` knows this form, and keeps it in range


def scaled_for_powers(b: Builder, x: Value, axes: Sequence[int], terms: Dim = 1) -> tuple[Value, Value | None]:
    """x in a range where a sum of so many of its powers fits the engine's floats, and what it was divided by.

    In FP16 the square of 256 overflows, and that of 0.0001 vanishes.
    """
    if not is_half(b, x.dtype):
        return x, None
    require_within(terms, Range(0, FLOAT16_MAX), "its sum of powers could overflow FP16")
    largest = b.Clip(b.ReduceMax(abs(x), list(axes), keepdims=1), _LEAST_NORMAL_FP16, FLOAT16_MAX)
    return x / largest, largest


def rms_normalization(b: Builder, x: Value, scale: Value, epsilon: float) -> Value:
    """Over the last axis. `b.emit` writes at opset 21, which has no RMSNormalization yet."""
    (y,) = b.place(Node("RMSNormalization", [x, scale], [b.new_value("RMS")], {"epsilon": epsilon}, opset=23))
    return y
