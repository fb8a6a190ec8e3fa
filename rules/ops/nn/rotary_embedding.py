"""Rewrite RotaryEmbedding, ONNX's or onnxruntime's, in plain operators.

It arrives in 10.15. From then on TensorRT takes onnxruntime's operator of this name for ONNX's, whose inputs come in
another order. A 3-D input must have a static last dimension. The fix rotates the two halves of each head with Slice,
Mul and Concat. It also covers onnxruntime's MRotaryEmbedding, which has a position in time, height and width.
"""

from collections.abc import Iterator

import numpy as np

from onnxfix.engine import Builder, Context, Node, Problem, Remedy, Replacement, Sym, Value, require
from onnxfix.idioms.indices import iota

from ._rotation import rotate

ID = "rotary-embedding"
OPS = ("RotaryEmbedding", "com.microsoft::MRotaryEmbedding", "com.microsoft::RotaryEmbedding")
GENERAL = True


def find(node: Node, ctx: Context) -> Iterator[Problem]:
    if node.op not in ctx.target.operators:
        return
    x = node.input(0)
    if node.domain:
        message = f"{ctx.target} takes onnxruntime's RotaryEmbedding for ONNX's, whose inputs come in another order."
        yield Problem(message, "Invalid Node", "Use the model as it was before onnxruntime optimized it.")
    elif x.rank == 3 and isinstance(x.dims[2], Sym) and node.attr("num_heads") != 1:
        message = f"{ctx.target} can't split the dynamic last dimension of {x.describe()} into heads."
        yield Problem(message, "hiddenSize must be divisible by num_heads.", remedy=Remedy.STATIC_SHAPES)


def _position_streams(node: Node, half: int) -> np.ndarray:
    """Which of MRotaryEmbedding's three positions each frequency follows."""
    sections = node.attrs["mrope_section"]
    require(len(sections) == 3 and sum(sections) == half, "its sections do not add up to the width of its tables")
    if not node.attr("mrope_layout"):
        return np.repeat(np.arange(3), sections)
    streams = np.zeros(half, np.int64)
    for stream in (1, 2):
        streams[stream : 3 * sections[stream] : 3] = stream
    return streams


def _by_stream(node: Node, b: Builder, table: Value, ids: Value) -> Value:
    table = b.slice(table, 1, 0, sum(node.attrs["mrope_section"]))
    streams = _position_streams(node, table.static(1))
    time, height, width = (b.Gather(table, b.Gather(ids, stream, axis=0), axis=0) for stream in range(3))
    return b.Where(streams == 0, time, b.Where(streams == 1, height, width))


def _angles(node: Node, b: Builder) -> list[Value]:
    """The cosines and the sines, each [batch, tokens, half]."""
    x = node.input(0)
    if node.domain:  # onnxruntime's order
        ids, tables = node.optional(1), node.operands[2:4]
    else:
        tables, ids = node.operands[1:3], node.optional(3)
    if ids is None:
        return tables
    if node.op == "MRotaryEmbedding":
        return [_by_stream(node, b, table, ids) for table in tables]
    if ids.rank < 2:  # the position of the first token
        ids = b.reshape(iota(b, x.dims[-2]), [1, x.dims[-2]]) + ids
    return [b.Gather(table, ids, axis=0) for table in tables]


def fix(node: Node, b: Builder) -> Replacement:
    require(not node.attr("is_packed_batching") and node.attr("scale", 1.0) == 1, "it is packed or scaled")
    x, angles = node.input(0), _angles(node, b)
    head_axis = 1  # of [batch, heads, tokens, size]
    if x.rank == 3:
        heads = node.attr("num_heads") or x.static(2) // (2 * angles[0].static(2))
        x, head_axis = b.reshape(x, [*x.dims[:2], heads, x.dims[2] // heads]), 2
    width = node.attr("rotary_embedding_dim") or x.static(3)
    y = rotate(b, x, angles, width, head_axis=head_axis, interleaved=bool(node.attr("interleaved")))
    return b.reshape(y, node.input(0).dims)
