"""Rewrite onnxruntime's fused operators in standard ones.

onnxruntime's optimizer writes operators of the domain `com.microsoft`, such as SkipLayerNormalization and FastGelu.
TensorRT has none of them, and prints `Plugin not found`. It fuses the plain operators itself, so it is better still to
deploy the file as it was before that optimizer.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from onnxfix.engine import Builder, Node, Replacement, Value, require
from onnxfix.facts.shapes_fused import matmul_order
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


_FORMULAS: dict[str, Callable[[Node, Builder], Replacement]] = {
    **dict.fromkeys(("Gelu", "FastGelu", "BiasGelu"), _gelu),
    **dict.fromkeys(("FusedMatMul", "TransposeMatMul"), _matmul),
    "BiasAdd": _bias_add,
    "BiasSplitGelu": _bias_split_gelu,
    "EmbedLayerNormalization": _embed_normalization,
    "FusedConv": partial(_layer_and_activation, "Conv"),
    "FusedGemm": partial(_layer_and_activation, "Gemm"),
    "QuickGelu": _quick_gelu,
    "SkipLayerNormalization": _skip_layer_normalization,
    "SkipSimplifiedLayerNormalization": _skip_rms_normalization,
}
OPS = tuple(f"com.microsoft::{op}" for op in _FORMULAS)


def fix(node: Node, b: Builder) -> Replacement:
    return _FORMULAS[node.op](node, b)
