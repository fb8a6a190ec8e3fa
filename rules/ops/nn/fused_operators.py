"""Rewrite onnxruntime's fused operators in standard ones.

onnxruntime's optimizer, which optimum calls, and onnxruntime-genai write operators of the domain `com.microsoft`, such
as SkipLayerNormalization and FastGelu. TensorRT has none of them, and prints `Plugin not found`. It fuses the plain
operators itself, so it is better still to deploy the file as it was before that optimizer.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from onnxfix.engine import Builder, Node, Replacement, Value, require
from onnxfix.facts.shapes_fused import matmul_order
from onnxfix.idioms.axes import channels_first, channels_last
from onnxfix.idioms.formulas import plus
from onnxfix.idioms.indices import iota
from onnxfix.model import dtypes

from ._statistics import rms_normalization

ID = "fused-operators"

# The activations that FusedConv and FusedGemm may name, with their parameters in the order of `activation_params`.
_PARAMETERS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("HardSwish", "Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"), ()),
    **dict.fromkeys(("Elu", "LeakyRelu", "ThresholdedRelu"), ("alpha",)),
    "Clip": ("min", "max"),
    "HardSigmoid": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
}


def _gelu(node: Node, b: Builder) -> Value:
    return b.Gelu(plus(node.input(0), node.optional(1)), approximate="tanh" if node.op == "FastGelu" else None)


def _quick_gelu(node: Node, b: Builder) -> Value:
    return node.input(0) * b.Sigmoid(node.input(0) * node.attr("alpha", 1.702))


def _skip_layer_normalization(node: Node, b: Builder) -> Replacement:
    total = plus(node.input(0) + node.input(1), node.optional(4))
    scale_and_bias = filter(None, node.inputs[2:4])
    y = b.LayerNormalization(total, *scale_and_bias, epsilon=node.attr("epsilon", 1e-12))
    return [y, None, None, total][: len(node.outputs)]


def _skip_rms_normalization(node: Node, b: Builder) -> Replacement:
    total = plus(node.input(0) + node.input(1), node.optional(3))
    y = rms_normalization(b, total, node.input(2), node.attr("epsilon", 1e-12))
    return [y, None, None, total][: len(node.outputs)]


def _embed_normalization(node: Node, b: Builder) -> Replacement:
    ids, word_table, position_table, scale, bias = (node.input(index) for index in (0, 2, 3, 5, 6))
    segments, mask, positions = (node.optional(index) for index in (1, 7, 8))
    words = b.Gather(word_table, ids, axis=0)
    total = words + b.Gather(position_table, positions or iota(b, ids.dims[1]), axis=0)
    if segments:
        segment_table = node.input(4)
        total = total + b.Gather(segment_table, segments, axis=0)
    y = b.LayerNormalization(total, scale, bias, epsilon=node.attr("epsilon", 1e-12))
    # onnxruntime counts the ones. Without a mask, it gives a 0 for each sample.
    if mask:
        lengths = b.ReduceSum(b.cast(b.Equal(mask, 1), dtypes.INT32), [1], keepdims=0)
    else:
        lengths = b.Expand(np.zeros(1, np.int32), [ids.dims[0]])
    return [y, lengths, total][: len(node.outputs)]


def _activated(node: Node, b: Builder, x: Value) -> Value:
    name = node.attr("activation")
    if not name:
        return x
    require(name in _PARAMETERS, f"its activation is {name}")
    # FusedConv lists the parameters, and FusedGemm has an attribute for each.
    given = dict(zip(_PARAMETERS[name], node.attr("activation_params", ()), strict=False))
    attrs: dict[str, Any] = {key: node.attr(f"activation_{key}", given.get(key)) for key in _PARAMETERS[name]}
    return b.Clip(x, *attrs.values()) if name == "Clip" else b.emit(name, x, **attrs)[0]


def _layer_and_activation(op: str, node: Node, b: Builder) -> Value:
    attrs = {name: content for name, content in node.attrs.items() if not name.startswith("activation")}
    (y,) = b.emit(op, *filter(None, node.inputs[:3]), **attrs)
    residual = node.optional(3)
    return _activated(node, b, plus(y, residual))


def _matmul(node: Node, b: Builder) -> Value:
    left, right = (b.transpose(node.input(index), matmul_order(node, index)) for index in (0, 1))
    return (left * node.attr("alpha", 1.0)) @ right  # scaling first keeps attention scores within FP16's range


def _bias_add(node: Node, b: Builder) -> Value:
    return node.input(0) + node.input(1) + node.input(2)


def _bias_split_gelu(node: Node, b: Builder) -> Value:
    x = node.input(0) + node.input(1)
    half = node.input(1).static(0) // 2
    return b.slice(x, -1, 0, half) * b.Gelu(b.slice(x, -1, half))


def _gemm_fast_gelu(node: Node, b: Builder) -> Value:
    return b.Gelu(plus(node.input(0) @ node.input(1), node.optional(2)), approximate="tanh")


def _channels_last_convolution(node: Node, b: Builder) -> Value:
    x, kernel = (channels_first(b, node.input(index)) for index in (0, 1))
    return channels_last(b, b.Conv(x, kernel, *filter(None, node.inputs[2:]), **node.attrs))


def _group_normalization(node: Node, b: Builder) -> Replacement:
    total, skip, bias = node.input(0), node.optional(3), node.optional(4)
    is_channels_last = node.attr("channels_last", 1)
    require(is_channels_last or not skip, "it adds to an input that has its channels first")
    if skip:
        one_per_sample = skip.rank == 2
        total = plus(total + (b.Unsqueeze(skip, [1, 2]) if one_per_sample else skip), bias)
    x = channels_first(b, total) if is_channels_last else total
    scale, shift = (b.cast(node.input(index), x.dtype) for index in (1, 2))
    y = b.GroupNormalization(x, scale, shift, num_groups=node.attrs["groups"], epsilon=node.attr("epsilon", 1e-5))
    if node.attr("activation"):
        y = y * b.Sigmoid(y)
    return [channels_last(b, y) if is_channels_last else y, total][: len(node.outputs)]


def _gated_add(node: Node, b: Builder) -> Value:
    gate, weights = node.input(2), node.optional(3)
    return node.input(0) + node.input(1) * (b.Sigmoid(gate @ weights) if weights else gate)


def _gated_rms_normalization(node: Node, b: Builder) -> Value:
    activation = node.attr("activation", "silu")
    require(activation in ("sigmoid", "silu", "swish"), f"its activation is {activation}")
    x, scale, gate = (b.cast(value, dtypes.FLOAT) for value in node.operands)
    groups = b.reshape(x, [*x.dims[:-1], x.dims[-1] // scale.static(0), scale.static(0)])
    y = b.reshape(rms_normalization(b, groups, scale, node.attr("epsilon", 1e-5)), x.dims) * b.Sigmoid(gate)
    return b.cast(y if activation == "sigmoid" else y * gate, node.output.dtype)


def _linear_attention_gate(node: Node, b: Builder) -> Replacement:
    x, rate = node.input(0), node.optional(3)
    decay = b.Softplus(b.cast(x, dtypes.FLOAT) + node.input(1)) * node.input(2)
    return [b.cast(decay, x.dtype), rate and b.Sigmoid(rate)][: len(node.outputs)]


_FORMULAS: dict[str, Callable[[Node, Builder], Replacement]] = {
    **dict.fromkeys(("Gelu", "FastGelu", "BiasGelu"), _gelu),
    **dict.fromkeys(("FusedMatMul", "TransposeMatMul"), _matmul),
    **dict.fromkeys(("GroupNorm", "SkipGroupNorm"), _group_normalization),
    "BiasAdd": _bias_add,
    "BiasSplitGelu": _bias_split_gelu,
    "EmbedLayerNormalization": _embed_normalization,
    "FusedConv": partial(_layer_and_activation, "Conv"),
    "FusedGemm": partial(_layer_and_activation, "Gemm"),
    "GatedAdd": _gated_add,
    "GatedRMSNorm": _gated_rms_normalization,
    "GemmFastGelu": _gemm_fast_gelu,
    "LinearAttentionGate": _linear_attention_gate,
    "NhwcConv": _channels_last_convolution,
    "QuickGelu": _quick_gelu,
    "SkipLayerNormalization": _skip_layer_normalization,
    "SkipSimplifiedLayerNormalization": _skip_rms_normalization,
}
OPS = tuple(f"com.microsoft::{op}" for op in _FORMULAS)


def fix(node: Node, b: Builder) -> Replacement:
    return _FORMULAS[node.op](node, b)
