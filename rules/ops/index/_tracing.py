"""Work out, from the nodes that make a scatter's indices, which positions they name on each axis.

`x[:, 2:4] = y` exports as one Range or constant for each axis. They are reshaped, expanded against each other and
joined into ScatterND's indices. So each coordinate varies along one axis only, and together they name a box.
"""

from typing import NamedTuple

import numpy as np

from onnxfix import ops
from onnxfix.engine import Dim, Node, Unknown, Value, require
from onnxfix.facts.shapes_layout import forward_position, slice_cuts
from onnxfix.model.dims import at_least, product
from onnxfix.model.dtypes import INT32, INT64

NOT_A_BOX = "its indices are not one list of positions for each axis"


class Span(NamedTuple):
    """Evenly spaced positions, whose start and number may be dynamic."""

    start: Dim
    size: Dim
    step: int = 1


Positions = Span | np.ndarray


class Coordinate(NamedTuple):
    axis: int | None  # the only axis of the index tensor along which it varies. None where it is one number
    positions: Positions


def _of_array(array: np.ndarray) -> Coordinate:
    varying = [axis for axis in range(array.ndim) if (array != array.take([0], axis)).any()]
    require(len(varying) <= 1, NOT_A_BOX)
    positions = array[tuple(slice(None) if axis in varying else 0 for axis in range(array.ndim))]
    return Coordinate(varying[0] if varying else None, positions.reshape(-1))


def _of_range(node: Node) -> Coordinate:
    (start,) = node.input(0).entries()
    step = node.input(2).scalar()
    if start is None or not at_least(start, 0) or step < 1:
        raise Unknown(NOT_A_BOX)
    return Coordinate(0, Span(start, node.output.dims[0], step))


def _of_slice(node: Node, source: Positions) -> Coordinate:
    require(node.output.rank == 1, NOT_A_BOX)
    (cut,) = slice_cuts(node)
    first = forward_position(cut.start, node.input(0).dims[0])
    if not isinstance(source, Span) or first is None or cut.step < 1:
        raise Unknown(NOT_A_BOX)
    return Coordinate(0, Span(source.start + first * source.step, node.output.dims[0], source.step * cut.step))


def axis_after(node: Node, axis: int) -> int:
    """Where an axis of the input lies in the output of an Expand or a reshape."""
    source, result = node.input(0), node.output
    if node.op == "Expand":
        candidates = [axis + result.rank - source.rank]
    else:
        elements_before = product(source.dims[:axis])
        candidates = [new for new in range(result.rank) if product(result.dims[:new]) == elements_before]
    for new in candidates:
        if result.dims[new] == source.dims[axis]:
            return new
    raise Unknown(NOT_A_BOX)


def _trace(value: Value) -> Coordinate:
    if value.is_constant:
        return _of_array(value.array)
    node = value.made_by(*ops.RESHAPING, "Cast", "Expand", "Identity", "Range", "Slice")
    if node is None or value.dtype not in (INT32, INT64):  # a narrower type may wrap around
        raise Unknown(NOT_A_BOX)
    if node.op == "Range":
        return _of_range(node)
    source = _trace(node.input(0))
    if source.axis is None:
        return source
    if node.op == "Slice":
        return _of_slice(node, source.positions)
    return Coordinate(axis_after(node, source.axis), source.positions)


def trace_coordinates(indices: Value) -> list[Coordinate]:
    """Each coordinate of ScatterND's indices, which the last axis holds."""
    if indices.is_constant:
        return [_of_array(indices.array[..., column]) for column in range(indices.static(-1))]
    concat = indices.made_by("Concat")
    if concat and indices.axis(concat.attr("axis")) == indices.rank - 1:
        return [coordinate for part in concat.operands for coordinate in trace_coordinates(part)]
    require(indices.static(-1) == 1, NOT_A_BOX)
    return [_trace(indices)]
