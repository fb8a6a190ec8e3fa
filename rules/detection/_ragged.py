"""What stands for each tensor of the post-processing, while `_padding.py` goes through its nodes."""

import numpy as np

from onnxfix import ops
from onnxfix.engine import Builder, Dim, Node, Sym, Unknown, Value, require
from onnxfix.model import dtypes
from onnxfix.model.detections import Detections, Gate
from onnxfix.model.dims import depends_on_data, exact_divide

from ._rows import LARGEST_K, Layouts, Rows


def rows_axis(value: Value) -> int | None:
    """The axis whose length depends on the data."""
    axes = [axis for axis, dim in enumerate(value.dims) if depends_on_data(dim)]
    require(len(axes) < 2, f"several sizes of {value.name} depend on the data")
    return axes[0] if axes else None


class Ragged:
    """Its tables are by the original's tensors."""

    def __init__(self, b: Builder) -> None:
        self.b, self.layouts, self.record = b, Layouts(b), Detections()
        self.rows: dict[Value, Rows] = {}
        # Positions among rows with gaps are not the original's numbers, so they may only be used to gather those.
        self.positions: dict[Value, Rows] = {}
        self.fills: dict[Value, Value] = {}  # what makes up the difference to a fixed size, with its one number
        self._new: dict[Value, Value] = {}
        self._counts: set[Value] = set()  # computed from numbers of rows. The new ones are from the capacities
        self._by_size: dict[Dim, Rows] = {}

    def is_changed(self, value: Value) -> bool:
        return value in self._new

    def is_affected(self, node: Node) -> bool:
        """Whether it makes or reads what has no fixed size."""
        return node.kind in ops.SIZED_BY_DATA or any(
            value in self.rows or value in self._counts for value in node.reads()
        )

    def only_counts(self, node: Node) -> bool:
        is_arithmetic = all(value in self._counts or value.is_constant for value in node.operands)
        return is_arithmetic and not node.subgraphs and all(value.is_static for value in node.outputs)

    # Reading

    def size(self, old: Value) -> Value:
        """For an input that sets a size."""
        return self._new.get(old, old)

    def data(self, old: Value) -> Value:
        """For an input whose values count."""
        require(old not in self.positions, "it computes with positions in a selection")
        if old in self._counts:
            return self._real_counts(old)
        if old not in self._new and old.dtype in dtypes.FLOATS and not old.is_constant:
            self.record.sources.append(old.name)
        return self.size(old)

    def _real_counts(self, old: Value) -> Value:
        b, entries = self.b, old.entries() if old.is_static else [None]
        require(all(isinstance(entry, int | Sym) for entry in entries), "it computes with the number of detections")
        parts = [
            self.layouts.count(self.rows_of_size(entry))
            if isinstance(entry, Sym)
            else b.const(np.array([entry], np.int32))
            for entry in entries
        ]
        return b.reshape(b.cast(b.concat(parts, 0), old.dtype), old.dims)

    def compact(self, old: Value, most: int | None = None) -> tuple[Value, Rows]:
        """The tensor with its rows moved to the front. Only the first `most` are needed."""
        x, rows = self.size(old) if most is not None else self.data(old), self.rows[old]
        if rows.is_compact:
            return x, rows
        if min(most or rows.capacity, rows.capacity) > LARGEST_K:
            self.record.note_cap(LARGEST_K)
        positions, compacted = self.layouts.compacted(rows, min(most or LARGEST_K, LARGEST_K))
        return self.b.Gather(x, positions, axis=rows_axis(old)), compacted

    def indexed(self, old: Value, indices: Value) -> tuple[Value, Value]:
        """A ragged tensor and positions among its rows, such that the two fit."""
        if self.positions.get(indices) is self.rows[old]:
            return self.size(old), self.size(indices)
        require(self.rows[old].is_compact or self.rows[old].capacity <= LARGEST_K, "it indexes too long a selection")
        return self.compact(old)[0], self.data(indices)

    # Sizes

    def rows_of_size(self, size: Dim) -> Rows:
        """The rows that a tensor of this length has."""
        if size in self._by_size:
            return self._by_size[size]
        if capped := _as_capped(size):
            return self.layouts.first(self.rows_of_size(capped[0]), capped[1])
        if isinstance(size, Sym) and size.atom and size.atom.kind == "broadcast":
            first, *others = map(self.rows_of_size, size.atom.operands)
            require(all(other is first for other in others), "it mixes two selections")
            return first
        for known, rows in self._by_size.items():
            if isinstance(times := exact_divide(size, known), int) and times > 0:
                return self.layouts.repeated(rows, times)
        raise Unknown("its size is not that of a selection")

    def knows_size(self, old: Value) -> bool:
        try:
            return bool(self.rows_of_size(old.dims[rows_axis(old) or 0]))
        except Unknown:
            return False

    def is_count_of(self, size: Dim, rows: Rows) -> bool:
        """Whether it is their number, or the lesser of that and a constant."""
        capped = _as_capped(size)
        return self._by_size.get(size) is rows or (capped is not None and self._by_size.get(capped[0]) is rows)

    def gathered_rows(self, rows: Rows, positions: Value) -> Rows:
        """Of a ranking, in which those that are there come first."""
        return Rows.of(self.b.Gather(rows.present, positions, axis=0), is_compact=True)

    # Writing

    def define(self, old: Value, new: Value, rows: Rows | None = None, positions_in: Rows | None = None) -> None:
        if not old.name:
            return
        axis = rows_axis(old)
        require((rows is None) == (axis is None), f"{old.name} mixes the detections")
        self._new[old] = new
        if rows and axis is not None:
            require(new.static(axis) == rows.capacity, f"{old.name} is not as long as its selection")
            self.rows[old] = rows
            self._by_size.setdefault(old.dims[axis], rows)
        if positions_in and not positions_in.is_compact:
            self.positions[old] = positions_in

    def copy(self, node: Node) -> list[Value]:
        inputs = [value and self.size(value) for value in node.inputs]
        outputs = self.b.copy(node, *inputs)
        for old, new in zip(node.outputs, outputs, strict=True):
            self._new[old] = new
        return outputs

    def copy_as_count(self, node: Node) -> None:
        self.copy(node)
        self._counts.update(value for value in node.outputs if not value.is_constant)

    def copy_rows(self, node: Node, rows: Rows | None = None) -> None:
        """For a node that treats each row alone. `rows` are those of its result, if its inputs' are not."""
        moves = node.kind in ops.MOVING | {"Cast"}
        inputs = [
            value and (self.size(value) if index in node.size_inputs or (moves and not index) else self.data(value))
            for index, value in enumerate(node.inputs)
        ]
        read = {self.rows[value] for value in node.operands if value in self.rows}
        require(len(read) < 2, "it mixes two selections")
        require(not moves or node.input(0) not in self._counts, "it repeats the number of detections")
        for old, new in zip(node.outputs, self.b.copy(node, *inputs), strict=True):
            own, axis = rows or next(iter(read), None), rows_axis(old)
            if own is None and axis is not None:
                own = self.rows_of_size(old.dims[axis])
            self.define(old, new, own, self._moved_positions(node, old) if moves else None)

    def _moved_positions(self, node: Node, output: Value) -> Rows | None:
        """Of the three columns that NMS gives, only the last holds positions."""
        source = node.input(0)
        if source in self.positions and source.made_by("NonMaxSuppression") and node.op in ops.PICKING:
            columns = self.b.swap(node, {0: np.arange(3).reshape(1, 3)})[node.outputs.index(output)]
            if 2 not in columns.array:
                return None
        return self.positions.get(source)

    def note_gate(self, gate: Gate | None) -> None:
        if gate and gate not in self.record.gates:
            self.record.gates.append(gate)


def _as_capped(size: Dim) -> tuple[Dim, int] | None:
    """The n and the 300 of min(n, 300)."""
    atom = size.atom if isinstance(size, Sym) else None
    if atom is None or atom.kind != "min":
        return None
    cap, count = sorted(atom.operands, key=lambda operand: isinstance(operand, Sym))
    return (count, cap) if isinstance(cap, int) else None
