"""The weights of onnxruntime's MatMulNBits and GatherBlockQuantized: blocks that share a scale and a zero point."""

from dataclasses import dataclass

import numpy as np

from onnxfix.engine import Node, Value, require
from onnxfix.model import dtypes


@dataclass(frozen=True)
class Blocks:
    """Each weight is `(step - zero) * scale`. The steps stay packed until they are asked for."""

    packed: Value
    bits: int
    size: int  # of a block
    length: int  # of a row, whose last block may be shorter
    scales: np.ndarray  # [rows, blocks]
    zeros: np.ndarray

    @classmethod
    def of(cls, node: Node) -> "Blocks":
        is_product = node.op == "MatMulNBits"
        packed, scales, zeros = node.input(1 if is_product else 0), node.input(2), node.optional(3)
        bits = node.attr("bits", 4) if packed.dtype == dtypes.UINT8 else 4
        require(
            bits in (2, 4, 8) and not (is_product and node.optional(4)), "its weights are reordered, or straddle bytes"
        )
        if not is_product:
            axes = packed.axis(node.attr("gather_axis", 0)), packed.axis(node.attr("quantize_axis", 1))
            require(packed.rank == 2 and axes == (0, 1), "it is not a table with blocks along its rows")
        rows = packed.static(0)
        length = (
            node.attrs["K"] if is_product else packed.static(1) * (8 // bits if packed.dtype == dtypes.UINT8 else 1)
        )
        factors = scales.array.astype(np.float32).reshape(rows, -1)
        if zeros is None:
            offsets = np.full_like(factors, 2 ** (bits - 1) if packed.dtype == dtypes.UINT8 else 0)
        else:
            offsets = _unpacked(zeros, bits, rows)[:, : factors.shape[1]].astype(np.float32)
        return cls(packed, bits, node.attr("block_size", 128), length, factors, offsets)

    def steps(self) -> np.ndarray:
        """As [rows, blocks, size], with a short last block filled up."""
        rows, blocks = self.scales.shape
        steps = _unpacked(self.packed, self.bits, rows)[:, : blocks * self.size].astype(np.int16)
        return np.pad(steps, [(0, 0), (0, blocks * self.size - steps.shape[1])]).reshape(rows, blocks, self.size)

    def floats(self) -> np.ndarray:
        weights = (self.steps() - self.zeros[..., None]) * self.scales[..., None]
        return weights.reshape(len(weights), -1)[:, : self.length]


def _unpacked(value: Value, bits: int, rows: int) -> np.ndarray:
    """Bytes hold several numbers each, lowest first. Any other type holds one."""
    if value.dtype != dtypes.UINT8:
        return value.array.reshape(rows, -1)
    fields = value.array.reshape(rows, -1, 1) >> np.arange(0, 8, bits, dtype=np.uint8)
    return (fields & (2**bits - 1)).reshape(rows, -1)
