"""Lay a tensor out along other axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..engine import Builder, Dim, Value
from ..model.dims import at_least
from ..model.dtypes import INT32_MAX


def at_rank(dims: Sequence[Dim], rank: int) -> tuple[Dim, ...]:
    """The dimensions as broadcasting sees them, with axes of 1 in front."""
    return (1,) * (rank - len(dims)) + tuple(dims)


def along(b: Builder, vector: Any, axis: int, rank: int) -> Any:
    """A Value or an array, shaped to broadcast along one axis: [C] along axis 1 of rank 4 is [1, C, 1, 1]."""
    own_dims = vector.dims if isinstance(vector, Value) else np.shape(vector)
    axes_after = rank - axis - len(own_dims)
    dims: list[Any] = [*[1] * axis, *own_dims, *[1] * axes_after]
    return b.reshape(vector, dims) if isinstance(vector, Value) else np.reshape(vector, dims)


def swap_axes(b: Builder, x: Value, one: int, other: int) -> Value:
    order = list(range(x.rank))
    order[one], order[other] = order[other], order[one]
    return b.transpose(x, order)


def channels_last(b: Builder, x: Value) -> Value:
    """NCHW to NHWC, at any rank."""
    return b.transpose(x, [0, *range(2, x.rank), 1])


def channels_first(b: Builder, x: Value) -> Value:
    """NHWC to NCHW, at any rank."""
    return b.transpose(x, [0, x.rank - 1, *range(1, x.rank - 1)])


def stack(b: Builder, parts: Sequence[Value], axis: int) -> Value:
    """Join tensors along a new axis."""
    axis %= parts[0].rank + 1
    return b.concat([b.Unsqueeze(part, [axis]) for part in parts], axis)


def reverse(b: Builder, x: Value, axis: int) -> Value:
    """`x[::-1]` along one axis."""
    length = x.dims[axis]
    if isinstance(length, int):
        return b.Gather(x, list(range(length - 1, -1, -1)), axis=axis)
    return b.Slice(x, [-1], [-INT32_MAX], [axis], [-1])


def one_slice_of(b: Builder, number: float, like: Value, axis: int) -> Value:
    """A tensor full of one number, to join to `like` along an axis: it has size 1 there, and the same other sizes."""
    dims = [1 if other == axis else dim for other, dim in enumerate(like.dims)]
    if all(dim == 1 for dim in dims):
        return b.const(np.full([1] * like.rank, number), like)
    return b.Expand(b.const(number, like), dims)


def with_length(b: Builder, x: Value, axis: int, length: Dim) -> Value:
    """The tensor cut short or filled up with zeros, whichever gives one axis this length."""
    if x.dims[axis] == length:
        return x
    dims = [length if other == axis else dim for other, dim in enumerate(x.dims)]
    if not at_least(x.dims[axis] - length, 0):
        x = b.Concat(x, b.Expand(b.const(0, x), dims), axis=axis)
    cut = b.slice(x, axis, 0, length)
    cut.shape = tuple(dims)
    return cut
