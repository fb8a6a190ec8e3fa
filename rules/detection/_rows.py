"""Rows whose number depends on the data, held at a fixed size beside a mask that says which of them are there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from onnxfix.engine import Builder, Value, require
from onnxfix.facts import range_of
from onnxfix.idioms.axes import along
from onnxfix.idioms.exact import is_half, with_range
from onnxfix.model import dtypes
from onnxfix.model.interval import Range

LARGEST_K = 3840  # of a TopK

_TRUTH = Range(0, 1, whole=True)
_LEAST_HALF_BITS, _LARGEST_HALF_BITS = 0x0400, 0x7BFF  # of the positive FP16 numbers that have all their digits


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows that are there keep the original's order."""

    present: Value  # FLOAT: 1 or 0 for each row, since old releases can't move truths around
    is_compact: bool  # those that are there come first

    @classmethod
    def of(cls, present: Value, is_compact: bool) -> "Rows":
        return cls(present if present.is_constant else with_range(present, _TRUTH), is_compact)

    @property
    def capacity(self) -> int:
        return self.present.size


class Layouts:
    """Makes rows from rows. Equal requests get the same `Rows`, so tensors that were filtered alike go together."""

    def __init__(self, b: Builder) -> None:
        self._b = b
        self._unrepeated: dict[Rows, tuple[Rows, int]] = {}
        self.selected_by = cache(self._selected_by)
        self.joined = cache(self._joined)
        self.first = cache(self._first)
        self.repeated = cache(self._repeated)
        self.compacted = cache(self._compacted)
        self.count = cache(self._count)

    def _selected_by(self, mask: Value, among: Rows | None = None) -> Rows:
        """One row for each element of the mask."""
        b = self._b
        present = b.reshape(b.cast(b.cast(mask, dtypes.BOOL), dtypes.FLOAT), [mask.size])
        return Rows.of(present * among.present if among else present, is_compact=False)

    def _joined(self, *parts: Rows | int) -> Rows:
        """A number stands for so many rows that are always there."""
        masks = [part.present if isinstance(part, Rows) else np.ones(part, np.float32) for part in parts]
        return Rows.of(self._b.Concat(*masks, axis=0), is_compact=False)

    def _first(self, rows: Rows, count: int) -> Rows:
        require(rows.is_compact, "it takes the first rows of a selection with gaps")
        return rows if count >= rows.capacity else Rows.of(self._b.slice(rows.present, 0, 0, count), True)

    def _repeated(self, rows: Rows, times: int) -> Rows:
        """For a tensor whose rows are flattened."""
        if times == 1:
            return rows
        present = self._b.Gather(rows.present, np.arange(rows.capacity * times) // times, axis=0)
        repeated = Rows.of(present, rows.is_compact)
        self._unrepeated[repeated] = rows, times
        return repeated

    def unrepeated(self, rows: Rows) -> tuple[Rows, int]:
        return self._unrepeated.get(rows, (rows, 1))

    def _compacted(self, rows: Rows, most: int) -> tuple[Value, Rows]:
        """The positions of the first rows that are there, and what gathering those gives."""
        b, count = self._b, min(rows.capacity, most)
        keys = rows.present * _falling(b, rows.capacity)
        _, positions = b.emit("TopK", keys, [count], outputs=2, axis=0)
        return positions, Rows.of(b.Gather(rows.present, positions, axis=0), is_compact=True)

    def _count(self, rows: Rows) -> Value:
        """As an INT32 vector of one element. It is summed in pieces that FP16 holds exactly."""
        b = self._b
        pieces = [b.slice(rows.present, 0, start, start + 2048) for start in range(0, rows.capacity, 2048)]
        require(len(pieces) <= 16, "it counts too many candidates")
        first, *others = (b.cast(b.ReduceSum(piece, [0], keepdims=1), dtypes.INT32) for piece in pieces)
        return sum(others, first)


def _falling(b: Builder, count: int) -> np.ndarray:
    """Positive numbers in falling order, which stay distinct in FP16 if there is any room for that."""
    if count > _LARGEST_HALF_BITS - _LEAST_HALF_BITS:
        require(not is_half(b), f"FP16 can't keep {count:,} rows in order")
        return np.arange(count, 0, -1, dtype=np.float32)
    bits = _LARGEST_HALF_BITS - np.arange(count)
    return bits.astype(np.uint16).view(np.float16).astype(np.float32)


def filled(b: Builder, x: Value, axis: int, rows: Rows, filler: float | Value) -> Value:
    """x, with the filler in the rows that are not there."""
    return b.Where(along(b, rows.present, axis, x.rank) > 0.5, x, filler)


def beyond(b: Builder, x: Value, sign: int) -> float:
    """A finite filler that no element of x is less than, or with a positive sign greater."""
    found = range_of(x)
    bound = found.high + 1 if sign > 0 else found.low - 1
    room: float = dtypes.INT32_MAX
    if x.dtype in dtypes.FLOATS:
        room = dtypes.FLOAT16_MAX if is_half(b, x.dtype) else float(np.finfo(np.float32).max)
    return bound if abs(bound) < room else math.copysign(room, sign)


def is_every_position(indices: Value, dims: Sequence[int]) -> bool:
    """Whether it lists the coordinates of all elements of such a tensor, in order."""
    if not indices.is_constant or indices.size != math.prod(dims) * len(dims):
        return False
    return np.array_equal(indices.array.reshape(-1, len(dims)), every_position(dims).T)


def every_position(dims: Sequence[int]) -> np.ndarray:
    """What NonZero gives where nothing is 0."""
    return np.indices(tuple(dims), np.int64).reshape(len(dims), -1)
