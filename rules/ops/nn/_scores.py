"""The steps of scaled dot-product attention, for ONNX's Attention and for onnxruntime's.

Queries, keys and values are [batch, heads, tokens, size]. Scores are [batch, heads, queries, keys].
"""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from onnxfix.engine import Builder, Dim, Value
from onnxfix.idioms.axes import along, swap_axes
from onnxfix.idioms.indices import divisor, iota


def split_heads(b: Builder, x: Value, heads: int) -> Value:
    """[batch, tokens, heads * size] as [batch, heads, tokens, size]. One that is split already stays."""
    if x.rank == 4:
        return x
    return swap_axes(b, b.reshape(x, [*x.dims[:2], heads, x.dims[2] // heads]), 1, 2)


def join_heads(b: Builder, x: Value) -> Value:
    batch, heads, tokens, size = x.dims
    return b.reshape(swap_axes(b, x, 1, 2), [batch, tokens, heads * size])


def with_cache(b: Builder, past: Value | None, x: Value) -> Value:
    """The cached keys or values, followed by the new ones."""
    return x if past is None else b.Concat(past, x, axis=2)


def for_each_head(b: Builder, x: Value, query: Value) -> Value:
    """Keys or values, repeated where a group of query heads shares them."""
    if x.dims[1] in (1, query.dims[1]):
        return x
    heads = query.dims[1]  # it is dynamic behind a view(batch, tokens, -1, size) whose batch is another input's
    group_size = heads // x.dims[1]
    if isinstance(heads, int) and isinstance(group_size, int):
        return b.Gather(x, np.arange(heads, dtype=np.int64) // group_size, axis=1)
    return b.Gather(x, iota(b, heads) / divisor(b, group_size), axis=1)


def scaled_scores(b: Builder, query: Value, key: Value, scale: float | None) -> Value:
    # Scaling first keeps the products within FP16's range.
    query = query * (scale or 1 / math.sqrt(query.static(3)))
    return query @ swap_axes(b, for_each_head(b, key, query), -2, -1)


def additive_mask(b: Builder, hidden: Value, like: Value, amount: float = -np.inf) -> Value:
    """What is added to the scores: `amount` where `hidden` holds, and else 0."""
    return b.Where(hidden, b.const(amount, like), b.const(0, like))


def key_offsets(b: Builder, scores: Value, earlier_keys: Value) -> Value:
    """How far each key lies ahead of each query, where `earlier_keys` keys come before the first query."""
    queries = along(b, iota(b, scores.dims[2]), 0, 2) + earlier_keys
    return iota(b, scores.dims[3]) - queries


def is_padding(b: Builder, scores: Value, lengths: Value) -> Value:
    """Which keys lie past the length that each sample has."""
    return iota(b, scores.dims[3]) + 1 > along(b, lengths, 0, 4)


def split_last_axis(b: Builder, x: Value, sizes: Sequence[Dim]) -> list[Value]:
    """Queries, keys and values that were packed side by side."""
    return [b.slice(x, -1, end - size, end) for size, end in zip(sizes, accumulate(sizes), strict=True)]
