"""Reverse a tensor along one axis."""

from onnxfix.engine import Builder, Value
from onnxfix.model.dtypes import INT32_MAX


def reverse(b: Builder, x: Value, axis: int) -> Value:
    length = x.dims[axis]
    if isinstance(length, int):
        return b.Gather(x, list(range(length - 1, -1, -1)), axis=axis)
    return b.Slice(x, [-1], [-INT32_MAX], [axis], [-1])
