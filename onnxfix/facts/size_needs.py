"""What nodes need of sizes, beyond what `requirements.py` learns from. These only guide the choice of sizes."""

from __future__ import annotations

from collections.abc import Iterator

from .. import ops
from ..model.dims import Dim, product
from ..model.graph import Node, Value
from ..model.needs import Need
from . import grouped_attention
from .shapes_layout import squeezed_axes
from .shapes_reshape import reshape_entries
from .shapes_sampling import pad_amounts

_KEEP_POSITIONS = ops.RESHAPING | ops.REPEATING | {"Cast", "Identity", "Transpose"}


def further_needs(node: Node) -> Iterator[Need]:
    if node.kind == "Reshape" and -1 in (entries := reshape_entries(node)):
        known = [dim for dim, entry in zip(node.output.dims, entries, strict=True) if entry != -1]
        yield Need(product(node.input(0).dims), "is a multiple of", product(known))
    elif node.kind == "Conv":
        yield Need(node.input(0).dims[1], "equals", node.input(1).dims[1] * node.attr("group"))
    elif node.kind == "Squeeze":
        yield from (Need(node.input(0).dims[axis], "equals", 1) for axis in squeezed_axes(node))
    elif node.kind == "SpaceToDepth":
        yield from (Need(dim, "is a multiple of", node.attr("blocksize")) for dim in node.input(0).dims[2:])
    elif node.kind == "Pad" and node.attr("mode") == "reflect":
        for dim, amounts in zip(node.input(0).dims, pad_amounts(node), strict=True):
            yield from (Need(dim, "is at least", amount + 1) for amount in amounts if amount)
    elif node.kind in ops.INDEXING_ONE_AXIS and (end := _end_of_positions(node.input(1))) is not None:
        yield Need(node.input(0).dims[node.input(0).axis(node.attr("axis"))], "is at least", end)
    elif node.kind == grouped_attention.KIND:
        yield from grouped_attention.required_total(node)
    elif node.kind in ops.DEFAULT_ACTIVATIONS:
        batch_axis = 0 if node.attr("layout") else 1
        for state in filter(None, node.inputs[5:7]):
            yield Need(state.dims[batch_axis], "equals", node.input(0).dims[batch_axis])


def _end_of_positions(value: Value) -> Dim | None:
    """One past the last of them, where they are counted up by a Range."""
    while node := value.made_by(*_KEEP_POSITIONS):
        value = node.input(0)
    if node := value.made_by("Range"):
        return node.input(1).entries()[0] if node.input(2).entries() == [1] else None
    if node := value.made_by("Add"):
        for positions, offset in (node.operands, node.operands[::-1]):
            if offset.is_static and offset.size == 1 and offset.entries() != [None]:
                end = _end_of_positions(positions)
                return None if end is None else end + offset.entries()[0]
    return None
