"""Rewrite onnxruntime's GroupQueryAttention in standard operators.

onnxruntime-genai writes this `com.microsoft` operator into its language models. TensorRT prints `Plugin not found`.

The fix uses MatMul and Softmax. Each sample's new keys and values go behind those that `seqlens_k` counts for it, so a
padded batch works as before, and so does a cache of a fixed size. It covers packed inputs, rotary embedding,
`local_window_size`, `softcap`, a bias, sinks and the normalization of queries and keys. A window includes the query's
own token. onnxruntime 1.23 takes one key more, so verifying a window takes a later release.

With `sliding_window_cache`, the cache keeps onnxruntime's layout. The rows that hold no token, which onnxruntime leaves
unwritten, are zeros.

It declines a quantized cache, `query_seqlens`, a bias beside a sliding cache, and the output of the scores. Build the
model without those.
"""

from typing import NamedTuple

import numpy as np

from onnxfix.engine import Builder, Node, Replacement, Value, require
from onnxfix.facts import grouped_attention as gqa
from onnxfix.facts import range_of
from onnxfix.idioms.axes import along, with_length
from onnxfix.idioms.exact import with_range
from onnxfix.idioms.indices import iota, take_along
from onnxfix.model.dtypes import FLOAT, INT32, INT32_MAX, INT64
from onnxfix.model.interval import UNIT, Range

from ._rotation import rotate
from ._scores import for_each_head, join_heads, scaled_scores, split_heads, split_last_axis, with_cache
from ._statistics import rms_normalization

ID = "group-query-attention"
OPS = (gqa.KIND,)

# onnxruntime keeps adding to this operator, and an attribute that is not listed may change what it computes.
_KNOWN_ATTRIBUTES = {
    "causal", "do_rotary", "k_norm_epsilon", "k_quant_type", "kv_cache_bit_width", "kv_num_heads", "local_window_size",
    "num_heads", "q_norm_epsilon", "qk_norm_epsilon", "qk_output", "rotary_interleaved", "scale",
    "sliding_window_cache", "smooth_softmax", "softcap", "v_quant_type",
}  # fmt: skip
_POSITIONS = Range(0, INT32_MAX, whole=True)


class _Places(NamedTuple):
    """Positions in the cache, as INT32. Those of each sample are [batch, 1, 1, 1]."""

    slots: Value  # every position of the cache that the call gives
    start: Value  # of each sample's first query
    end: Value  # past each sample's last token. In a first prompt, what follows is padding
    is_first_prompt: Value


def _require_supported(node: Node) -> None:
    unknown = sorted(node.attrs.keys() - _KNOWN_ATTRIBUTES)
    require(not unknown, f"what its attribute {', '.join(unknown)} does is not known")
    require(not gqa.is_quantized(node), "its cache is quantized")
    is_sliding = node.attr("sliding_window_cache")
    require(not is_sliding or node.attr("local_window_size", -1) > 0, "it has sliding_window_cache, and no window")
    require(not is_sliding or not node.optional(gqa.BIAS), "it has a bias beside sliding_window_cache")
    require(not any(node.inputs[gqa.QUERY_LENGTHS :]), "it has query_seqlens, which leaves some of its results open")
    require(node.attr("local_window_size") != 0, "its window holds no token")


def _heads(node: Node, b: Builder, step: gqa.Step) -> list[Value]:
    """The queries, the new keys and the new values."""
    counts = [node.attrs["num_heads"], node.attrs["kv_num_heads"], node.attrs["kv_num_heads"]]
    if node.optional(gqa.KEY):
        parts = [node.input(index) for index in (gqa.QUERY, gqa.KEY, gqa.VALUE)]
    else:
        parts = split_last_axis(b, node.input(gqa.QUERY), [count * step.head_size for count in counts])
    return [split_heads(b, part, count) for part, count in zip(parts, counts, strict=True)]


def _normalized(node: Node, b: Builder, x: Value, index: int, epsilon_name: str) -> Value:
    weights = node.optional(index)
    epsilon = node.attr(epsilon_name, node.attr("qk_norm_epsilon", 1e-6))
    return x if weights is None else rms_normalization(b, x, weights, epsilon)


def _places(node: Node, b: Builder, step: gqa.Step) -> _Places:
    end = b.reshape(node.input(gqa.LAST_POSITIONS), [step.batch, 1, 1, 1]) + 1
    tokens = b.cast(b.sizes([step.tokens]), INT32)
    if step.total is None or step.capacity is None:
        total = b.cast(b.reshape(node.input(gqa.TOTAL), [1]), INT64)
        slots = iota(b, b.Max(total, b.sizes([step.cached])), INT32)
    else:
        total, slots = b.sizes([step.total]), iota(b, step.capacity, INT32)
    is_first_prompt = b.Equal(b.cast(total, INT32), tokens)
    start = (end - tokens) * b.cast(~is_first_prompt, INT32)
    return _Places(slots, start, end, is_first_prompt)


def _angles(node: Node, b: Builder, step: gqa.Step, places: _Places) -> list[Value]:
    """The cosines and the sines at the positions of the new tokens."""
    counted = along(b, iota(b, step.tokens, INT32), 1, 2)
    if given := node.optional(gqa.POSITIONS):
        given = b.slice(b.cast(given, INT32), 1, 0, step.tokens)
        first = b.slice(b.slice(given, 0, 0, 1), 1, 0, 1)  # a first prompt counts on from this, in every sample
        positions = b.Where(places.is_first_prompt, first + counted, given)
    else:
        positions = b.reshape(places.start, [step.batch, 1]) + counted
    positions = with_range(positions, _POSITIONS)  # onnxruntime refuses a negative one
    return [b.Gather(node.input(index), positions, axis=0) for index in (gqa.COSINES, gqa.SINES)]


def _rotated(node: Node, b: Builder, x: Value, angles: list[Value]) -> Value:
    width = 2 * angles[0].static(2)
    own_angles = [b.slice(table, 1, 0, x.dims[2]) for table in angles]  # there may be no new keys
    return rotate(b, x, own_angles, width, head_axis=1, interleaved=node.attr("rotary_interleaved") == 1)


def _cache_rows(b: Builder, step: gqa.Step, places: _Places) -> tuple[Value, Value]:
    """For each slot: its row among the old and the new ones together, and whether it holds any."""
    slots = along(b, places.slots, 2, 4)
    cached, new_keys = (b.cast(b.sizes([size]), INT32) for size in (step.cached, step.new_keys))
    kept = places.start
    if step.new_keys != step.tokens:  # with no new keys, the cache holds every token already
        kept = b.Where(b.Equal(new_keys, 0), places.end, places.start)
    is_filled = slots < kept + new_keys
    rows = b.Where(slots < kept, slots, slots - kept + cached) * b.cast(is_filled, INT32)
    return with_range(rows, _POSITIONS), is_filled


def _picked(b: Builder, cache: Value, rows: Value, is_filled: Value) -> Value:
    """Each sample's own rows of the cache, and zeros after them."""
    batch, heads, _, size = cache.dims
    return b.Where(is_filled, take_along(b, cache, rows, 2, [batch, heads, rows.dims[2], size]), 0)


def _resident(b: Builder, step: gqa.Step, tokens: Value) -> Value:
    """How many of so many tokens a sliding cache holds. When it is full, it drops all that the window has left."""
    capacity = b.cast(b.sizes([step.cached]), INT32)
    # As an index, the window still shows how long the cache must be. The engine's profile is chosen from that.
    dropped_at_once = capacity - b.Gather(iota(b, step.cached, INT32), [step.sliding_window - 1], axis=0)
    excess = (tokens - capacity) * b.cast(tokens > capacity, INT32)
    return tokens - (excess + dropped_at_once - 1) / dropped_at_once * dropped_at_once


def _within_sliding_cache(b: Builder, step: gqa.Step, places: _Places) -> _Places:
    """The places counted from the oldest token that the cache holds, with room for all the new ones."""
    tokens = b.cast(b.sizes([step.tokens]), INT32)
    start = _resident(b, step, places.end - tokens)
    return places._replace(slots=iota(b, step.cached + step.tokens, INT32), start=start, end=start + tokens)


def _latest_rows(b: Builder, step: gqa.Step, tokens: Value, end: Value) -> tuple[Value, Value]:
    """For each slot of a sliding cache: its row among those up to `end`, and whether it holds any."""
    slots, resident = along(b, iota(b, step.cached, INT32), 2, 4), _resident(b, step, tokens)
    is_filled = slots < resident
    return with_range((slots + (end - resident)) * b.cast(is_filled, INT32), _POSITIONS), is_filled


def _has_sinks(node: Node) -> bool:
    return node.optional(gqa.SINKS) is not None or node.attr("smooth_softmax") == 1


def _hidden_keys(node: Node, b: Builder, step: gqa.Step, places: _Places) -> tuple[Value, Value | None]:
    """Which keys each query does not see, and which queries see any, where some may not."""
    is_padding = ~(places.slots < places.end)
    if not node.attr("causal", 1):
        return is_padding, None
    queries = places.start + along(b, iota(b, step.tokens, INT32), 2, 4)
    hidden = is_padding | (places.slots > queries)
    window = node.attr("local_window_size", -1)
    if window < 0:
        return hidden, None
    # onnxruntime's two kernels differ on padding tokens. One stops the window at the last real token.
    if _has_sinks(node) or node.attr("softcap") or node.output.dtype != FLOAT:
        return hidden | (places.slots < b.Where(queries < places.end, queries + 1, places.end) - window), None
    oldest = queries + 1 - window
    sees_a_key = oldest < places.end  # the other moves it on, until it holds only padding
    return (hidden | (places.slots < oldest)) & sees_a_key, sees_a_key


def _softmax(node: Node, b: Builder, scores: Value) -> Value:
    """A sink is one more score for each head, whose share goes to no key."""
    if not _has_sinks(node):
        return b.Softmax(scores, axis=3)
    sink = along(b, node.optional(gqa.SINKS) or b.const(np.zeros(1), scores), 1, 4)
    with_sink = b.Concat(b.Expand(sink, [*scores.dims[:3], 1]), scores, axis=3)
    return b.slice(b.Softmax(with_sink, axis=3), 3, 1)


def _attend(node: Node, b: Builder, step: gqa.Step, places: _Places, heads: list[Value]) -> Value:
    query, key, value = heads
    scores = scaled_scores(b, query, key, node.attr("scale"))
    if (cap := node.attr("softcap", 0.0)) > 0:
        scores = b.Tanh(scores / cap) * cap
    hidden, sees_a_key = _hidden_keys(node, b, step, places)
    if bias := node.optional(gqa.BIAS):
        bias = with_length(b, bias, 3, scores.dims[3])  # it ends at the last token, and the cache may be longer
        scores = scores + bias
        if range_of(bias).may_be_inf:
            is_open = b.ReduceMax(b.Where(hidden, -np.inf, bias), [3]) > -np.inf
            sees_a_key = is_open & sees_a_key if sees_a_key else is_open
    # Selecting, unlike adding a mask, keeps a NaN in the padding from reaching the real tokens.
    weights = _softmax(node, b, b.Where(hidden, -np.inf, scores))
    if range_of(scores).is_finite:  # each query sees a key, so no row is all -Inf
        weights = with_range(weights, UNIT)
    value = b.Where(along(b, places.slots, 2, 4) < places.end, value, 0)
    y = weights @ for_each_head(b, value, query)
    return join_heads(b, b.Where(sees_a_key, y, 0) if sees_a_key else y)


def fix(node: Node, b: Builder) -> Replacement:
    _require_supported(node)
    step = gqa.Step.of(node)
    places = _places(node, b, step)
    query, key, value = _heads(node, b, step)
    query = _normalized(node, b, query, gqa.QUERY_NORM, "q_norm_epsilon")
    key = _normalized(node, b, key, gqa.KEY_NORM, "k_norm_epsilon")
    if node.attr("do_rotary") == 1:
        angles = _angles(node, b, step, places)
        query, key = (_rotated(node, b, x, angles) for x in (query, key))
    tokens_so_far, caches = places.end, [key, value]
    if step.sliding_window:
        places = _within_sliding_cache(b, step, places)
    if node.optional(gqa.PAST_KEY):
        b.note("The whole cache is copied on each call.")
        rows = _cache_rows(b, step, places)
        pasts = node.input(gqa.PAST_KEY), node.input(gqa.PAST_VALUE)
        caches = [_picked(b, with_cache(b, past, new), *rows) for past, new in zip(pasts, caches, strict=True)]
    y = _attend(node, b, step, places, [query, *caches])
    if step.sliding_window:
        rows = _latest_rows(b, step, tokens_so_far, places.end)
        caches = [_picked(b, cache, *rows) for cache in caches]
    return [y, *caches][: len(node.outputs)]
