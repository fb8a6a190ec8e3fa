"""Keep the 4-bit weights of onnxruntime's MatMulNBits and GatherBlockQuantized in INT4.

No release has these operators. From 10.0 `repair` writes a DequantizeLinear in blocks before a MatMul or a Gather.
TensorRT takes no zero point there, and only TensorRT-RTX takes a negative scale. Both come to an offset for each block,
which is added apart and keeps the results exact:

    x @ (scale * steps + offset)  =  x @ (scale * steps)  +  (the sum of x over each block) @ offset

On older releases, and for other widths, the weights become floats.
"""

from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from onnxfix.engine import Builder, Node, Replacement, Value
from onnxfix.idioms.formulas import plus
from onnxfix.model.dtypes import numpy_type

from ._blocks import Blocks
from ._quantized import lose_int8

ID = "block-quantized"
OPS = ("com.microsoft::GatherBlockQuantized", "com.microsoft::MatMulNBits")
COST = 40


class _Symmetric(NamedTuple):
    """For each block, `(step - zero) * scale = (step * sign + shift) * new scale + offset`, within INT4."""

    signs: np.ndarray
    shifts: np.ndarray
    scales: np.ndarray
    offsets: np.ndarray


def _symmetric(blocks: Blocks, b: Builder) -> _Symmetric:
    middle = 0 if blocks.packed.dtype == TensorProto.INT4 else 8
    signs = np.ones_like(blocks.scales) if b.target.has("int4-any-scale") else np.sign(blocks.scales)
    shifts = np.select([signs > 0, signs < 0], [-middle, middle - 1])
    scales = np.where(signs == 0, 1, blocks.scales * signs)
    return _Symmetric(signs, shifts, scales, -blocks.zeros * blocks.scales - shifts * scales)


def _dequantized(b: Builder, blocks: Blocks, form: _Symmetric, like: Value, transposed: bool) -> Value:
    def steps() -> np.ndarray:
        signed = (blocks.steps() * form.signs[..., None] + form.shifts[..., None]).astype(np.int8)
        rows = signed.reshape(len(signed), -1).astype(numpy_type(TensorProto.INT4))
        return np.ascontiguousarray(rows.T) if transposed else rows

    shape, scales = (len(form.scales), blocks.length), form.scales
    weights = b.computed_later(TensorProto.INT4, shape[::-1] if transposed else shape, steps)
    scale = b.const(scales.T.copy() if transposed else scales, like)
    return b.DequantizeLinear(weights, scale, axis=0 if transposed else 1, block_size=blocks.size)


def _product(node: Node, b: Builder, blocks: Blocks) -> Value:
    x, form = node.input(0), _symmetric(blocks, b)
    y = x @ _dequantized(b, blocks, form, x, transposed=True)
    if form.offsets.any():
        by_block = b.reshape(x, [*x.dims[:-1], blocks.length // blocks.size, blocks.size])
        y = y + b.ReduceSum(by_block, [x.rank], keepdims=0) @ b.const(form.offsets.T.copy(), x)
    return plus(y, node.optional(5))


def _lookup(node: Node, b: Builder, blocks: Blocks) -> Value:
    indices, like, form = node.input(1), node.input(2), _symmetric(blocks, b)
    rows = b.Gather(_dequantized(b, blocks, form, like, transposed=False), indices, axis=0)
    if not form.offsets.any():
        return rows
    by_block = b.reshape(rows, [*indices.dims, blocks.length // blocks.size, blocks.size])
    return b.reshape(by_block + b.Gather(b.const(form.offsets[..., None], like), indices, axis=0), rows.dims)


def _in_floats(node: Node, b: Builder, blocks: Blocks) -> Value:
    lose_int8(b, "This release has no such blocks.", can_requantize=False)
    if node.op == "MatMulNBits":
        return plus(node.input(0) @ b.const(blocks.floats().T.copy(), node.input(0)), node.optional(5))
    return b.Gather(b.const(blocks.floats(), node.input(2)), node.input(1), axis=0)


def fix(node: Node, b: Builder) -> Replacement:
    blocks = Blocks.of(node)
    if not (b.target.has("quantize-int4") and blocks.bits == 4 and blocks.length % blocks.size == 0):
        return _in_floats(node, b, blocks)
    formula = _product if node.op == "MatMulNBits" else _lookup
    return b.first(lambda: formula(node, b, blocks), lambda: _in_floats(node, b, blocks))
