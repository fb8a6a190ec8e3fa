"""Shapes of attention, quantization, and the operators that onnxruntime's optimizer and quantizer write."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..model import dtypes
from ..model.dims import Dim
from ..model.graph import Node, Value
from .registry import SHAPES, Shape, ShapeFunction, broadcast, shape_of
from .shapes_layers import slid_shape
from .shapes_math import product_shape


def _fused(*ops: str) -> Callable[[ShapeFunction], ShapeFunction]:
    return shape_of(*(f"com.microsoft::{op}" for op in ops))


@shape_of("RotaryEmbedding")
@_fused("BiasAdd", "BiasGelu", "FastGelu", "Gelu", "QuickGelu", "RotaryEmbedding")
@_fused("GatedAdd", "GatedRMSNorm", "GroupNorm", "LinearAttentionGate", "MRotaryEmbedding", "SkipGroupNorm")
@_fused("QLinearLeakyRelu", "QLinearSigmoid", "QLinearSoftmax")
def _same(node: Node) -> Shape:
    return node.input(0).dims


@_fused("BiasSplitGelu")
def _halved(node: Node) -> Shape:
    return [*node.input(0).dims[:-1], node.input(1).dims[0] // 2]


@_fused("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
def _skip_normalization(node: Node) -> dict[int, Shape]:
    for statistic in node.outputs[1:3]:
        statistic.dtype = dtypes.FLOAT
    return {0: node.input(0).dims, 3: node.input(0).dims}


@_fused("EmbedLayerNormalization")
def _embed_normalization(node: Node) -> dict[int, Shape]:
    for index, output in enumerate(node.outputs):
        output.dtype = dtypes.INT32 if index == 1 else node.input(2).dtype
    embedded = [*node.input(0).dims, node.input(2).dims[1]]
    return {0: embedded, 1: embedded[:1], 2: embedded}


_fused("FusedConv")(slid_shape)


@_fused("NhwcConv")
def _channels_last_convolution(node: Node) -> Shape:
    batch, channels, *sides = _as_if(node, "Conv", [_channels_first(node.input(index)) for index in (0, 1)])
    return [batch, *sides, channels]


def _channels_first(x: Value) -> Value:
    return Value("", x.dtype, (x.dims[0], x.dims[-1], *x.dims[1:-1]))


@_fused("CausalConvWithState")
def _causal_convolution(node: Node) -> dict[int, Shape]:
    x, past = node.input(0), node.optional(3)
    y = [*x.dims[:-1], node.attr("input_channels") or x.dims[-1]]
    if past:
        return {0: y, 1: past.dims}
    is_plain = x.rank == 3 and not any(map(node.attr, ("channels_last", "state_length", "state_window")))
    remembered = (node.input(1).dims[-1] - 1) * node.attr("dilation", 1)
    return {0: y, 1: [*x.dims[:2], remembered]} if is_plain else {0: y}


def matmul_order(node: Node, index: int) -> list[int]:
    """How FusedMatMul or FusedGemm transposes one of its two inputs."""
    order, side = list(range(node.input(index).rank)), "AB"[index]
    if node.attr(f"transBatch{side}"):
        order = [*order[1:-1], 0, order[-1]]
    if node.attr(f"trans{side}"):
        order[-2:] = reversed(order[-2:])
    return order


@_fused("DynamicQuantizeMatMul", "FusedGemm", "FusedMatMul", "GemmFastGelu")
@_fused("MatMulIntegerToFloat", "TransposeMatMul")
def _matmul(node: Node) -> Shape:
    if node.op == "MatMulIntegerToFloat":
        node.output.dtype = node.input(2).dtype
    left, right = ([node.input(index).dims[axis] for axis in matmul_order(node, index)] for index in (0, 1))
    return product_shape(left, right)


@_fused("MatMulNBits")
def _matmul_n_bits(node: Node) -> Shape:
    return [*node.input(0).dims[:-1], node.attrs["N"]]


@_fused("GatherBlockQuantized")
def _gather_blocks(node: Node) -> Shape:
    table, axis = node.input(0), node.input(0).axis(node.attr("gather_axis", 0))
    node.output.dtype, dims = node.input(2).dtype, list(table.dims)
    if table.dtype == dtypes.UINT8:  # a byte holds several numbers
        dims[-1] = dims[-1] * (8 // node.attr("bits", 4))
    return [*dims[:axis], *node.input(1).dims, *dims[axis + 1 :]]


@_fused("QLinearAdd", "QLinearMul")
def _quantized_pair(node: Node) -> Shape:
    return broadcast(node.input(0).dims, node.input(3).dims)


@_fused("QLinearWhere")
def _quantized_where(node: Node) -> Shape:
    node.output.dtype = node.input(1).dtype
    return broadcast(*(node.input(index).dims for index in (0, 1, 4)))


@_fused("QLinearConcat")
def _quantized_concat(node: Node) -> Shape:
    node.output.dtype = node.input(2).dtype
    return _as_if(node, "Concat", node.inputs[2::3])


@_fused("QLinearAveragePool", "QLinearGlobalAveragePool")
def _quantized_pool(node: Node) -> Shape:
    x, op = node.input(0), node.op.removeprefix("QLinear")
    if not node.attr("channels_last"):
        return _as_if(node, op, [x])
    batch, channels, *sides = _as_if(node, op, [_channels_first(x)])
    return [batch, *sides, channels]


@shape_of("QLinearConv", "QLinearMatMul")
def _quantized_product(node: Node) -> Shape:
    node.output.dtype = node.input(7).dtype
    return _as_if(node, node.op.removeprefix("QLinear"), [node.input(0), node.input(3)])


@_fused("QGemm")
def _quantized_gemm(node: Node) -> Shape:
    node.output.dtype = node.input(8).dtype if node.optional(7) else dtypes.FLOAT
    return _as_if(node, "Gemm", [node.input(0), node.input(3)])


def _as_if(node: Node, op: str, inputs: list[Value | None]) -> Shape:
    """The shape that an operator of ONNX would give, with this node's attributes."""
    plain = node.copy()
    plain.op, plain.domain, plain.inputs = op, "", inputs
    shape = SHAPES[op](plain)
    return shape[0] if isinstance(shape, dict) else shape


@_fused("QuantizeLinear")
def _quantize(node: Node) -> Shape:
    zero = node.optional(2)
    node.output.dtype = zero.dtype if zero else dtypes.UINT8
    return node.input(0).dims


@_fused("DequantizeLinear")
def _dequantize(node: Node) -> Shape:
    node.output.dtype = node.input(1).dtype
    return node.input(0).dims


def _by_head(x: Value, heads: int) -> Sequence[Dim]:
    """Its dimensions as batch, heads, tokens and head size."""
    return x.dims if x.rank == 4 else [x.dims[0], heads, x.dims[1], x.dims[2] // heads]


def _attention_outputs(node: Node, heads: int, key_heads: int, past: Value | None) -> dict[int, Shape]:
    batch, count, queries, _ = _by_head(node.input(0), heads)
    key, value = (_by_head(node.input(index), key_heads) for index in (1, 2))
    keys = key[2] + (past.dims[2] if past else 0)
    y = [batch, count, queries, value[3]] if node.input(0).rank == 4 else [batch, queries, count * value[3]]
    return {0: y, 1: [*key[:2], keys, key[3]], 2: [*value[:2], keys, value[3]], 3: [batch, count, queries, keys]}


@shape_of("Attention")
def _attention(node: Node) -> dict[int, Shape]:
    return _attention_outputs(node, node.attr("q_num_heads"), node.attr("kv_num_heads"), node.optional(4))


@_fused("MultiHeadAttention")
def _multi_head_attention(node: Node) -> dict[int, Shape]:
    query, key = node.input(0), node.optional(1)
    if query.rank == 5:  # packed: [batch, tokens, heads, 3, size]
        return {0: [*query.dims[:2], query.dims[2] * query.dims[4]]}
    if key and key.rank == 5:
        return {0: query.dims}
    if node.optional(8):  # the cache has a static size
        return {0: [*node.input(0).dims[:2], None]}
    return _attention_outputs(node, node.attrs["num_heads"], node.attrs["num_heads"], node.optional(6))


@_fused("Attention")
def _projecting_attention(node: Node) -> dict[int, Shape]:
    (batch, tokens, _), past, heads = node.input(0).dims, node.optional(4), node.attrs["num_heads"]
    hidden = (node.attr("qkv_hidden_sizes") or [node.input(1).dims[1] // 3])[-1]
    keys = None if node.optional(6) else tokens + (past.dims[3] if past else 0)
    return {0: [batch, tokens, hidden], 1: [2, batch, heads, keys, hidden // heads]}
