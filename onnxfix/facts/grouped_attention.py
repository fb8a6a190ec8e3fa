"""The inputs and sizes of onnxruntime's GroupQueryAttention, and which sizes it takes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ..model.dims import Dim, maximum, not_negative, product
from ..model.graph import Node, Value
from ..model.needs import Need
from .registry import Shape, from_data, shape_of

KIND = "com.microsoft::GroupQueryAttention"

QUERY, KEY, VALUE, PAST_KEY, PAST_VALUE, LAST_POSITIONS, TOTAL, COSINES, SINES, POSITIONS, BIAS, SINKS = range(12)
QUERY_NORM, KEY_NORM, QUERY_LENGTHS = range(14, 17)


@dataclass(frozen=True)
class Step:
    """The sizes of one call.

    A cache either grows, so that `total` is `cached + new_keys`, or is a buffer with room for `total` tokens or more.
    A sliding one has room for a window or more, and drops its oldest tokens when it is full.
    """

    batch: Dim
    tokens: Dim
    new_keys: Dim  # as many as `tokens`, or 0 in a layer that reads the cache of another
    cached: Dim
    total: Dim | None  # the length of the longest sample after this call, unless only the data tells
    head_size: Dim
    sliding_window: int = 0  # the window, if the cache is a sliding one

    @classmethod
    def of(cls, node: Node) -> Step:
        batch, tokens, width = node.input(QUERY).dims
        key, past = node.optional(KEY), node.optional(PAST_KEY)
        heads = node.attrs["num_heads"] + (0 if key else 2 * node.attrs["kv_num_heads"])
        if past is None:
            return cls(batch, tokens, tokens, 0, tokens, width // heads)
        total = node.input(TOTAL)
        known_total = total.entries()[0] if total.is_static else None
        window = node.attrs["local_window_size"] if node.attr("sliding_window_cache") else 0
        new_keys = key.dims[1] if key and not window else tokens
        return cls(batch, tokens, new_keys, past.dims[2], known_total, width // heads, window)

    @property
    def capacity(self) -> Dim | None:
        """The length of the cache that the call gives."""
        if self.sliding_window:
            return self.cached
        return None if self.total is None else maximum(self.total, self.cached)


@shape_of(KIND)
def _output_shapes(node: Node) -> dict[int, Shape]:
    step, heads, past = Step.of(node), node.attrs["num_heads"], node.optional(PAST_KEY)
    capacity = step.capacity
    if capacity is None and not node.input(TOTAL).from_shape:
        capacity = from_data(node, 2)
    cache = [step.batch, node.attrs["kv_num_heads"], capacity, step.head_size]
    if past and is_quantized(node):
        cache[3] = past.dims[3]
        for output in node.outputs[1:3]:
            output.dtype = past.dtype
    y = [step.batch, step.tokens, heads * step.head_size]
    return {0: y, 1: cache, 2: cache, 3: [step.batch, heads, step.tokens, step.total]}


def step_that_extends(cache: Value) -> Step | None:
    for user in cache.users:
        if user.kind == KIND and cache in user.inputs[PAST_KEY : PAST_VALUE + 1] and user.output.shape:
            step = Step.of(user)
            return None if step.sliding_window else step
    return None


def is_quantized(node: Node) -> bool:
    return any(node.attr(f"{part}_quant_type", "NONE").upper() != "NONE" for part in "kv")


def required_sizes(node: Node) -> Iterator[Need]:
    step = Step.of(node)
    yield Need(step.tokens, "is at least", 1)
    yield Need(step.cached, "is at least", step.sliding_window)
    if (last := node.input(LAST_POSITIONS)).shape is not None:
        yield Need(product(last.dims), "equals", step.batch)
    for new in filter(None, map(node.optional, (KEY, VALUE))):
        yield Need(new.dims[0], "equals", step.batch)
        yield Need(new.dims[1], "equals", step.new_keys)
    for past in filter(None, map(node.optional, (PAST_KEY, PAST_VALUE))):
        yield Need(past.dims[0], "equals", step.batch)
        yield Need(past.dims[1], "equals", node.attrs["kv_num_heads"])
        yield Need(past.dims[2], "equals", step.cached)
        if not is_quantized(node):
            yield Need(past.dims[3], "equals", step.head_size)


def required_total(node: Node) -> Iterator[Need]:
    """The cache grows by the new keys, or it has room already."""
    step = Step.of(node)
    if step.total is None:
        return
    yield Need(step.total, "is at least", step.tokens)
    if not step.sliding_window:
        growth = not_negative(step.total - step.cached)
        yield Need(growth * (growth - step.new_keys), "equals", 0)
