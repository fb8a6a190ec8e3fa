"""Rewrite onnxruntime's Attention and MultiHeadAttention in standard operators.

onnxruntime's optimizer writes these `com.microsoft` operators. TensorRT looks only at an operator's name, so from 10.14
it takes this Attention for ONNX's own, whose inputs mean something else. The fix uses MatMul and Softmax. It is better
still to deploy the file as it was before that optimizer.
"""

import math
from collections.abc import Iterator

from onnxfix.engine import Builder, Context, Dim, Node, Problem, Replacement, Value, require
from onnxfix.idioms.axes import along, at_rank, stack
from onnxfix.idioms.formulas import plus
from onnxfix.idioms.indices import iota
from onnxfix.model import dtypes

from ._scores import (
    additive_mask,
    is_padding,
    join_heads,
    key_offsets,
    scaled_scores,
    split_heads,
    split_last_axis,
    with_cache,
)

ID = "fused-attention"
OPS = ("com.microsoft::Attention", "com.microsoft::MultiHeadAttention")
GENERAL = True

_SCORE_BIAS = 5  # the one optional input that both operators have in the same position


def find(node: Node, ctx: Context) -> Iterator[Problem]:
    if node.op in ctx.target.operators:
        message = f"{ctx.target} takes onnxruntime's {node.op} for ONNX's, whose inputs mean something else."
        yield Problem(message, "Invalid Node", "Use the model as it was before onnxruntime optimized it.")


def _outside_positions(b: Builder, mask: Value, scores: Value) -> Value:
    """Which keys are hidden by a vector that holds each sample's end, and after those perhaps each one's start."""
    batch, entries = scores.dims[0], mask.dims[0]
    if entries == batch:
        return is_padding(b, scores, mask)
    is_known = isinstance(entries - batch, int)
    require(not is_known or entries == 2 * batch, "its mask holds more than a start and an end for each sample")
    positions = b.Concat(mask, mask * 0, axis=0)  # a start that is not given is 0
    ends, starts = (b.Gather(positions, iota(b, batch) + b.sizes([skipped]), axis=0) for skipped in (0, batch))
    return is_padding(b, scores, ends) | ~is_padding(b, scores, starts)


def _with_padding_masked(node: Node, b: Builder, mask: Value, scores: Value) -> Value:
    """The mask holds positions for each sample, or else 0 and 1."""
    if mask.rank == 1:
        hidden = _outside_positions(b, b.cast(mask, dtypes.INT64), scores)
    else:
        require(mask.rank < 4, "its mask is 4-D")
        batch, *rest = mask.dims  # [batch, keys] or [batch, queries, keys]
        hidden = b.reshape(mask, [batch, *at_rank(rest, 3)]) < 1
    amount = node.attr("mask_filter_value", -10_000.0)
    if scores.dtype == dtypes.FLOAT16 and -math.inf < amount < -dtypes.FLOAT16_MAX:
        # onnxruntime adds it in FP32, where it swallows the score. As -Inf it would make NaN of a row of padding.
        return b.Where(hidden, -dtypes.FLOAT16_MAX, scores)
    return scores + additive_mask(b, hidden, scores, amount)


def _lies_ahead(b: Builder, scores: Value, cached: Dim) -> Value:
    """Which keys come after each query. onnxruntime shows the last query every key, however many there are."""
    queries, keys = scores.dims[2:]
    ahead = key_offsets(b, scores, b.sizes([cached])) > 0
    if keys == cached + queries:
        return ahead
    return ahead & along(b, iota(b, queries) < b.sizes([queries - 1]), 0, 2)


def _attend(node: Node, b: Builder, query: Value, key: Value, value: Value, cached: Dim, mask: Value | None) -> Value:
    """Attention over split heads, where the first `cached` keys come from the cache."""
    scores = plus(scaled_scores(b, query, key, node.attr("scale")), node.optional(_SCORE_BIAS))
    if mask:
        scores = _with_padding_masked(node, b, mask, scores)
    if node.attr("unidirectional"):
        scores = scores + additive_mask(b, _lies_ahead(b, scores, cached), scores)
    return join_heads(b, b.Softmax(scores, axis=3) @ value)


def _with_projection(node: Node, b: Builder) -> Replacement:
    """Attention, which makes the queries, keys and values itself, with one matrix."""
    x, weights = node.input(0), node.input(1)
    bias, mask, past, shared_cache_length = (node.optional(index) for index in (2, 3, 4, 6))
    require(not node.attr("do_rotary") and not shared_cache_length, "it has a rotary embedding or a shared cache")
    sizes = node.attr("qkv_hidden_sizes") or [weights.static(1) // 3] * 3
    projected = split_last_axis(b, plus(x @ weights, bias), sizes)
    query, key, value = (split_heads(b, part, node.attr("num_heads")) for part in projected)
    if past:  # [2, batch, heads, tokens, size]
        key = with_cache(b, b.Gather(past, 0, axis=0), key)
        value = with_cache(b, b.Gather(past, 1, axis=0), value)
    y = _attend(node, b, query, key, value, past.dims[3] if past else 0, mask)
    gives_cache = any(output.name for output in node.outputs[1:])
    return [y, stack(b, [key, value], 0)] if gives_cache else y


def _unpacked(node: Node, b: Builder) -> list[Value]:
    """The queries, keys and values. The last two or all three may come as one [batch, tokens, heads, count, size]."""
    *separate, last = filter(None, map(node.optional, range(3)))
    if len(separate) == 2:
        return [*separate, last]
    count = 3 - len(separate)
    require(last.rank == 5 and last.dims[3] == count, "it has no keys or no values")
    batch, tokens, heads, _, size = last.dims
    return separate + [b.reshape(b.Gather(last, part, axis=3), [batch, tokens, heads * size]) for part in range(count)]


def _multi_head(node: Node, b: Builder) -> Replacement:
    require(not any(node.inputs[8:]), "it has a shared cache")
    parts = _unpacked(node, b)
    bias, mask, past_key, past_value = (node.optional(index) for index in (3, 4, 6, 7))
    if bias:
        size = parts[0].static(2)
        biases = split_last_axis(b, bias, [size, size, bias.static(0) - 2 * size])
        parts = [x + term if x.rank == 3 else x for x, term in zip(parts, biases, strict=True)]
    query, key, value = (split_heads(b, x, node.attr("num_heads")) for x in parts)
    key, value = with_cache(b, past_key, key), with_cache(b, past_value, value)
    y = _attend(node, b, query, key, value, past_key.dims[2] if past_key else 0, mask)
    return [y, key, value][: len(node.outputs)]


def fix(node: Node, b: Builder) -> Replacement:
    return _with_projection(node, b) if node.op == "Attention" else _multi_head(node, b)
