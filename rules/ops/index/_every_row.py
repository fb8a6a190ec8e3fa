"""Compute for every row what the graph computes for the rows that a mask selects.

    x[N,T,C] -> GatherND -> [count,C] -> Add(e)        before
    x[N,T,C] -> Reshape  -> [N*T,C]   -> Add(e)        after

That is the same for the selected rows wherever each row is computed by itself. What the others get is never used.
"""

from collections.abc import Sequence
from functools import cached_property, reduce

import numpy as np

from onnxfix import ops
from onnxfix.engine import Builder, Dim, Node, Value, require
from onnxfix.facts import range_of
from onnxfix.facts.shapes_layout import slice_cuts
from onnxfix.facts.shapes_math import reduced_axes
from onnxfix.idioms.axes import at_rank, one_slice_of, with_length
from onnxfix.idioms.indices import scalar
from onnxfix.model.dims import depends_on_data, product
from onnxfix.model.dtypes import BOOL, FLOATS, INT32

from ._selections import Selection, bare, gathered_by, is_same

_ELEMENTWISE = ops.UNARY | ops.BROADCASTING | {"PRelu"}
_NORMALIZING = {"LayerNormalization", "LpNormalization", "RMSNormalization"}
_ALONG_ONE_AXIS = ops.SOFTMAXES | ops.ARG_REDUCTIONS | _NORMALIZING | {"Concat", "Gather", "Split"}
_MOST_NODES = 200


def _mixes_rows(node: Node, axis: int) -> bool:
    """Whether a row of the result may depend on another row, or lie on another axis."""
    data = node.input(0)
    if node.kind in _ELEMENTWISE:
        return False
    if node.kind != "Concat" and any(map(is_sized_by_data, node.operands[1:])):
        return True
    if node.kind in ops.RESHAPING:
        return node.output.dims[: axis + 1] != data.dims[: axis + 1]
    if node.kind in _NORMALIZING and any(weights.rank >= data.rank - axis for weights in node.operands[1:]):
        return True
    if node.kind in _ALONG_ONE_AXIS:
        return data.axis(node.attr("axis", 0)) <= axis
    if node.kind in ops.REDUCTIONS:
        return any(reduced <= axis for reduced in reduced_axes(node))
    if node.kind == "Slice":
        return any(cut.axis <= axis for cut in slice_cuts(node))
    if node.kind == "MatMul":
        return axis == data.rank - 1 or node.input(1).rank > 2
    if node.kind == "Gemm":
        bias = node.optional(2)
        return axis > 0 or node.attr("transA") or (bias is not None and at_rank(bias.dims, 2)[0] != 1)
    return True


def _may_fail(node: Node) -> bool:
    """Whether the node may fail on a row that the original leaves out."""
    if node.op == "Gather":
        return not node.input(1).is_constant
    if node.op not in ("Div", "Mod") or node.output.dtype in FLOATS:
        return False
    divisor = node.input(1).current
    return is_sized_by_data(divisor) or range_of(divisor).low < 1


def is_sized_by_data(value: Value) -> bool:
    return any(map(depends_on_data, value.current.dims))


def _starts_with_count(shape: Value, mask: Value) -> bool:
    """Whether the shape's first entry is how often the mask holds, as ReduceSum(Cast(Reshape(mask, [-1])))."""
    concat = shape.made_by("Concat")
    total = (concat.input(0).current if concat else shape).made_by("ReduceSum")
    if total is None or total.output.shape != (1,):
        return False
    summed = total.input(0).current
    while not is_same(summed, mask) and (node := summed.made_by("Cast", *ops.RESHAPING)):
        summed = node.input(0).current
    return mask.dtype == BOOL and is_same(summed, mask)


def _with(dims: Sequence[Dim], axis: int, size: Dim) -> list[Dim]:
    return [*dims[:axis], size, *dims[axis + 1 :]]


class EveryRow:
    """The rows are the places of `data` on the axes that `mask` covers. `selection` is that mask, perhaps expanded."""

    def __init__(self, b: Builder, data: Value, selection: Selection, mask: Value) -> None:
        self._b, self._mask, self._axis = b, mask, selection.axis
        self._selected_dims = selection.mask.dims[: mask.rank]
        self._expand = bare(selection.mask).made_by("Expand")
        self._done: dict[Value, Value] = {}
        self._twins: dict[Value, None] = {}  # the mask, as the exporter wrote it again for a gather
        self._gathers = self._repeats = False
        self._visits = 0
        self.dims = data.dims[self._axis : self._axis + mask.rank]

    @cached_property
    def is_selected(self) -> Value:
        """The mask as BOOL, of exactly `dims`. ONNX lets it be longer or shorter than the data."""
        b, mask = self._b, self._mask
        if self._expand and self._selected_dims != mask.dims:
            sizes = at_rank(self._expand.input(1).entries(), self._expand.output.rank)[: mask.rank]
            mask = b.Expand(mask, list(self._selected_dims if None in sizes else sizes))
        # A twin changes nothing. Reading it keeps its NonZero in the check of this fix alone, which needs both.
        masks = [each if each.dtype == BOOL else ~b.Equal(each, 0) for each in (mask, *self._twins)]
        return self._fitted(reduce(b.And, masks), 0)

    def of(self, value: Value) -> Value:
        """For a tensor with a row for each selected place: one with a row for every place, or one row for all."""
        result = self._spread(value)
        # An expanded mask may select more rows than were gathered, and one gathered row would then go to them all.
        may_select_more = self._selected_dims != self._mask.dims
        require(not (may_select_more and self._gathers and self._repeats), "it may repeat a row that it has selected")
        return result

    def _spread(self, value: Value) -> Value:
        value = value.current
        if value not in self._done:
            self._visits += 1
            require(self._visits <= _MOST_NODES, "too much is computed from the selected rows")
            self._done[value] = self._computed(value)
        return self._done[value]

    def _computed(self, value: Value) -> Value:
        b, axis, node = self._b, self._axis, value.producer
        if node and node.kind == "ConstantOfShape":
            fill = node.attrs["value"].array.reshape(()) if "value" in node.attrs else np.float32(0)
            return b.Expand(b.const(fill), _with(value.dims, axis, 1))
        if node and node.kind == "Expand":
            return self._expanded(node)
        if node is None or not is_sized_by_data(value):
            return self._listed(value)
        if gathered := gathered_by(node):
            source_dims, selection = gathered
            return self._gathered(value, b.reshape(node.input(0).current, source_dims), selection)
        require(not _mixes_rows(node, axis), f"its updates come from a {node.op} over the selected rows together")
        require(not _may_fail(node), f"a {node.op} in its updates may fail on the elements that the mask leaves out")
        return self._row_by_row(node)[node.outputs.index(value)]

    def _row_by_row(self, node: Node) -> list[Value]:
        b, axis = self._b, self._axis
        if node.kind in _ELEMENTWISE:
            operands = {index: self._operand(x, node.output.rank) for index, x in enumerate(node.inputs) if x}
            return b.swap(node, operands)
        if node.kind == "Concat":
            parts = [self._spread(part) for part in node.operands]
            count = product(self.dims)
            return b.copy(
                node, *(x if x.dims[axis] == count else b.Expand(x, _with(x.dims, axis, count)) for x in parts)
            )
        rows = self._spread(node.input(0))
        if node.kind in ops.RESHAPING:
            return [b.reshape(rows, _with(node.output.dims, axis, rows.dims[axis]))]
        if node.kind in ("Gemm", "MatMul"):
            b.note(f"The {node.op} now runs on every row, and not just on those that the mask selects.")
        return b.swap(node, {0: rows})

    def _operand(self, value: Value, rank: int) -> Value:
        """An input that broadcasts to a result of this rank."""
        value = value.current
        if value.rank == rank:
            return self._spread(value)
        dims = at_rank(value.dims, rank)
        require(dims[self._axis] == 1 and not is_sized_by_data(value), "the selected rows change their axis")
        return value

    def _expanded(self, node: Node) -> Value:
        b, axis, dims = self._b, self._axis, node.output.dims
        self._repeats |= not _starts_with_count(node.input(1).current, self._mask)
        source = self._operand(node.input(0), len(dims))
        source_dims = at_rank(source.dims, len(dims))
        if _with(source_dims, axis, 1) == _with(dims, axis, 1):
            return b.reshape(source, source_dims)
        return b.Expand(source, _with(dims, axis, 1))

    def _gathered(self, rows: Value, source: Value, selection: Selection) -> Value:
        mask = bare(selection.mask)
        require(selection.axis == self._axis and is_same(mask, self._mask), "its updates are selected by another mask")
        self._gathers = True
        if mask is not self._mask:
            self._twins[mask] = None
        return self._b.reshape(self._fitted(source, self._axis), _with(rows.dims, self._axis, product(self.dims)))

    def _listed(self, rows: Value) -> Value:
        """Rows that are given in order. Each selected place counts those before it, to find its own."""
        b, axis = self._b, self._axis
        if rows.dims[axis] == 1:
            return rows
        require(not is_sized_by_data(rows), "the number of its updates follows from data")
        self._repeats = True
        b.note("A CumSum over the mask finds the update for each place.")
        ones = b.cast(b.reshape(self.is_selected, [product(self.dims)]), INT32)
        # From 1, after a row of zeros: there may be no updates, and a single one may stand for all.
        numbers = b.Min(b.CumSum(ones, 0), scalar(b, rows.dims[axis], INT32))
        return b.Gather(b.Concat(one_slice_of(b, 0, rows, axis), rows, axis=axis), numbers, axis=axis)

    def _fitted(self, x: Value, first_axis: int) -> Value:
        """No place that one of the tensors lacks is selected, or the original fails."""
        for axis, length in enumerate(self.dims, first_axis):
            x = with_length(self._b, x, axis, length)
        return x
