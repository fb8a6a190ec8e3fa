"""Arithmetic that is written once, and gives an array where all is known and nodes where it is not."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from onnxfix.engine import Builder, Dim, Value

from ..layout.indices import iota

Number = Any  # a Tensor, an array or a number

FP16_NOTE = "Positions are computed in float, and taken not to be NaN. In an FP16 engine, keep these layers in FP32."


class Tensor:
    """A value whose operators emit nodes."""

    __array_ufunc__ = None  # so that `array + tensor` comes here

    def __init__(self, b: Builder, value: Value) -> None:
        self.b, self.value = b, value

    def __add__(self, other: Number) -> Tensor:
        return self if _is(other, 0) else _emit("Add", self, other)

    def __sub__(self, other: Number) -> Tensor:
        return self if _is(other, 0) else _emit("Sub", self, other)

    def __rsub__(self, other: Number) -> Tensor:
        return _emit("Sub", other, self)

    def __mul__(self, other: Number) -> Tensor:
        return self if _is(other, 1) else _emit("Mul", self, other)

    def __truediv__(self, other: Number) -> Tensor:
        return self if _is(other, 1) else _emit("Div", self, other)

    def __rtruediv__(self, other: Number) -> Tensor:
        return _emit("Div", other, self)

    def __abs__(self) -> Tensor:
        return _emit("Abs", self)

    __radd__ = __add__
    __rmul__ = __mul__


def _is(number: Number, neutral: int) -> bool:
    return isinstance(number, int | float | np.generic) and bool(number == neutral)


def _emit(op: str, *numbers: Number) -> Tensor:
    b = next(number.b for number in numbers if isinstance(number, Tensor))
    return Tensor(b, b.emit(op, *(number.value if isinstance(number, Tensor) else number for number in numbers))[0])


def _function(op: str, on_arrays: Callable[..., Any]) -> Callable[..., Number]:
    return lambda *xs: _emit(op, *xs) if any(isinstance(x, Tensor) for x in xs) else on_arrays(*xs)


floor = _function("Floor", np.floor)
ceil = _function("Ceil", np.ceil)
rounded = _function("Round", np.rint)
maximum = _function("Max", np.maximum)
minimum = _function("Min", np.minimum)


def clip(x: Number, low: Number, high: Number) -> Number:
    if isinstance(x, Tensor) and not isinstance(low, Tensor) and not isinstance(high, Tensor):
        return _emit("Clip", x, low, high)
    return minimum(maximum(x, low), high)


def as_value(b: Builder, x: Number, dtype: int) -> Value:
    return b.cast(x.value, dtype) if isinstance(x, Tensor) else b.const(x, Value("", dtype))


def as_float(b: Builder, value: Value) -> Tensor:
    return Tensor(b, b.cast(value, TensorProto.FLOAT))


def length(b: Builder, size: Dim | Value) -> Number:
    """A size, or a vector that holds one, as a float."""
    if isinstance(size, int):
        return np.float32(size)
    return as_float(b, size if isinstance(size, Value) else b.sizes([size]))


def integers_below(b: Builder, size: Dim | Value) -> Value:
    return b.Range(0, b.Gather(size, 0, axis=0), 1) if isinstance(size, Value) else iota(b, size)


def positions(b: Builder, size: Dim | Value) -> Number:
    """0, 1, 2 and so on, as `size` floats."""
    return np.arange(size, dtype=np.float32) if isinstance(size, int) else as_float(b, integers_below(b, size))


def along(b: Builder, vector: Number, axis: int, rank: int) -> Number:
    """A vector, shaped to broadcast along one axis of a tensor of that rank."""
    shape = [-1 if index == axis else 1 for index in range(rank)]
    return Tensor(b, b.Reshape(vector.value, shape)) if isinstance(vector, Tensor) else np.reshape(vector, shape)


def cubic(distance: Number, a: float) -> Number:
    """The weight of Keys' cubic convolution."""
    # Each piece is 0 at the ends of its range, so clipping selects it.
    near, far = minimum(abs(distance), 1), clip(abs(distance), 1, 2)
    return (near - 1) * ((near * (a + 2) - 1) * near - 1) + (far - 1) * (far - 2) * (far - 2) * a


def mirrored(x: Number, low: Number, span: Number) -> Number:
    """A position, reflected at both ends of the range that starts at `low` until it is inside."""
    shifted, period = x + (span - low), span * 2
    return abs(shifted - floor(shifted / period) * period - span) + low
