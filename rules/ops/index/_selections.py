"""Recognize the indices that `x[mask]` and `x[:, mask]` export as, and which masks select the same places."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onnxfix import ops
from onnxfix.engine import Dim, Node, Unknown, Value, require
from onnxfix.facts.shapes_layout import permutation, slice_cuts
from onnxfix.idioms.indices import strides
from onnxfix.model.dtypes import BOOL, INT32, INT64

from ._tracing import Span, axis_after, trace_coordinates

_NOT_A_MASK = "its indices are not the places where a mask holds"
_DEEPEST_COMPARISON = 8


class Selection(NamedTuple):
    """The places where a mask holds, in order. The mask covers the axes from `axis` on, and all before are whole."""

    non_zero: Node
    axis: int

    @property
    def mask(self) -> Value:
        return self.non_zero.input(0).current


class _Column(NamedTuple):
    """One of the coordinates that a NonZero finds."""

    non_zero: Node
    number: int
    axis: int  # of the index tensor, along which it varies


def _listing(value: Value) -> tuple[Node, int] | None:
    """The NonZero whose whole result this is, and the axis that holds each place's coordinates."""
    if non_zero := value.made_by("NonZero"):
        return non_zero, 0
    transpose = value.made_by("Transpose")
    non_zero = transpose and transpose.input(0).current.made_by("NonZero")
    return (non_zero, permutation(transpose).index(0)) if transpose and non_zero else None


def _picked(node: Node, value: Value, axis: int) -> int:
    """The one position on this axis that a Gather, Slice or Split takes."""
    source = node.input(0)
    if node.op == "Slice":
        cuts = slice_cuts(node)
        is_one = len(cuts) == 1 and cuts[0].axis == axis and value.dims[axis] == 1
        require(is_one and cuts[0].start in range(source.static(axis)), _NOT_A_MASK)
        return node.input(1).scalar()
    require(source.axis(node.attr("axis", 0)) == axis, _NOT_A_MASK)
    if node.op == "Gather":
        require(node.input(1).rank <= 1, _NOT_A_MASK)
        return node.input(1).scalar() % source.static(axis)
    require(all(output.dims[axis] == 1 for output in node.outputs), _NOT_A_MASK)
    return node.outputs.index(value)


def _column(value: Value) -> _Column | None:
    if listing := _listing(value):
        non_zero, coordinate_axis = listing
        return _Column(non_zero, 0, 1 - coordinate_axis) if value.dims[coordinate_axis] == 1 else None
    node = value.producer
    if node is None or not node.operands or value.dtype not in (INT32, INT64):
        return None
    source = node.input(0).current
    if node.kind in ("Gather", "Slice", "Split") and (listing := _listing(source)):
        non_zero, coordinate_axis = listing
        return _Column(non_zero, _picked(node, value, coordinate_axis), 1 - coordinate_axis if value.rank == 2 else 0)
    if node.kind in ops.RESHAPING | {"Cast", "Expand", "Identity"} and (column := _column(source)):
        return column._replace(axis=axis_after(node, column.axis))
    return None


def _is_whole_axis(part: Value, axis: int, length: Dim) -> bool:
    """Whether this column of indices counts from 0 to `length`, along its own axis."""
    ((along, positions),) = trace_coordinates(part)
    if along != axis and length != 1:
        return False
    if isinstance(positions, Span):
        return positions == Span(0, length)
    return isinstance(length, int) and np.array_equal(positions, np.arange(length))


def selection_of(indices: Value, data: Value) -> Selection:
    """What the indices of a GatherND or a ScatterND select. Raises Unknown where they come from no mask."""
    listing = _listing(indices)
    if listing and listing[1] == 1:
        return Selection(listing[0], 0)
    concat = indices.made_by("Concat")
    is_joined = concat is not None and indices.axis(concat.attr("axis")) == indices.rank - 1
    parts = [part.current for part in concat.operands] if concat and is_joined else [indices]
    axis = indices.rank - 2
    first = _column(parts[axis]) if 0 <= axis < len(parts) == indices.dims[-1] else None
    if first is None:
        raise Unknown(_NOT_A_MASK)
    in_order = [_Column(first.non_zero, number, axis) for number in range(first.non_zero.input(0).rank)]
    require([_column(part) for part in parts[axis:]] == in_order, _NOT_A_MASK)
    require(indices.dims[:axis] == data.dims[:axis], _NOT_A_MASK)
    require(all(_is_whole_axis(parts[before], before, data.dims[before]) for before in range(axis)), _NOT_A_MASK)
    return Selection(first.non_zero, axis)


def _weighted_columns(index: Value) -> list[tuple[_Column | None, Dim | None]]:
    """The terms of a sum such as i * width + j, each as its column and its factor."""
    if add := index.made_by("Add"):
        return [term for part in add.operands for term in _weighted_columns(part.current)]
    mul = index.made_by("Mul")
    if mul and mul.input(1).current.shape in ((), (1,)):
        return [(_column(mul.input(0).current), mul.input(1).current.entries()[0])]
    return [(_column(index), 1)]


def _gathered_by_flat_index(node: Node) -> tuple[Sequence[Dim], Selection] | None:
    """The TorchScript exporter writes `x[i, j]` as Gather(Flatten(x), i * width + j)."""
    flatten = node.input(0).current.made_by("Flatten")
    terms = _weighted_columns(node.input(1).current)
    first = terms[0][0]
    if flatten is None or first is None or node.attr("axis") != 0:
        return None
    source, mask = flatten.input(0).current, first.non_zero.input(0).current
    # Were the mask wider, an index would run on into the next row.
    if flatten.attr("axis") != mask.rank or source.dims[1 : mask.rank] != mask.dims[1:]:
        return None
    wanted = [(_Column(first.non_zero, number, 0), step) for number, step in enumerate(strides(mask.dims))]
    is_flat_index = len(terms) == len(wanted) and all(term in terms for term in wanted)
    return (source.dims, Selection(first.non_zero, 0)) if is_flat_index else None


def gathered_by(node: Node) -> tuple[Sequence[Dim], Selection] | None:
    """The dimensions that a GatherND or a Gather selects from, and which places, if its indices come from a mask."""
    if node.kind == "GatherND" and not node.attr("batch_dims"):
        return node.input(0).current.dims, selection_of(node.input(1).current, node.input(0).current)
    if node.kind != "Gather" or node.input(1).rank != 1:
        return None
    column = _column(node.input(1).current)
    if column is None or column.non_zero.input(0).rank != 1:
        return _gathered_by_flat_index(node)
    return node.input(0).current.dims, Selection(column.non_zero, node.input(0).axis(node.attr("axis")))


def bare(mask: Value) -> Value:
    """The mask before the nodes that change neither its shape nor where it holds."""
    mask = mask.current
    while node := mask.made_by(*ops.RESHAPING, "Cast", "Expand", "Identity"):
        source = node.input(0).current
        if source.shape != mask.dims or (node.op == "Cast" and source.dtype != BOOL):
            break
        mask = source
    return mask


def is_same(one: Value, other: Value, depth: int = _DEEPEST_COMPARISON) -> bool:
    """Whether two tensors are computed alike. Exporters write a mask anew for each use."""
    one, other = one.current, other.current
    if one is other:
        return True
    if one.is_constant and other.is_constant:
        return one.dtype == other.dtype and np.array_equal(one.array, other.array)
    first, second = one.producer, other.producer
    if first is None or second is None or not depth:
        return False
    is_plain = first.kind in ops.UNARY | ops.BROADCASTING | ops.MOVING | ops.MEASURING and len(first.outputs) == 1
    forms = [(node.kind, node.attrs, [value is None for value in node.inputs]) for node in (first, second)]
    if not is_plain or forms[0] != forms[1]:
        return False
    return all(is_same(a, b, depth - 1) for a, b in zip(first.operands, second.operands, strict=True))


def row_masks(mask: Value) -> list[Value]:
    """The masks over fewer axes that this one repeats, smallest first: m, for Expand(Unsqueeze(m, -1))."""
    expand = mask.made_by("Expand")
    if expand is None or expand.input(0).current.rank != mask.rank:
        return []
    found = [bare(expand.input(0))]
    while node := found[0].made_by(*ops.RESHAPING):
        source = bare(node.input(0))
        if not source.rank or (*source.dims, *[1] * (found[0].rank - source.rank)) != found[0].dims:
            break
        found.insert(0, source)
    return found
