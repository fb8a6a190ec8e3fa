"""Where the batch lies in each tensor, and the edits that make room for it.

The facts on the values stay those of one sample throughout, so new nodes are placed without inference.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...model.dims import Dim
from ...model.graph import Model, Node, Unknown, Value


class Mixes(Unknown):
    """A node would combine samples, or is not known to keep them apart."""


@dataclass(frozen=True)
class Place:
    """An axis that is `outer * inner` long for one sample becomes `outer * N * inner`, in that order."""

    axis: int
    outer: Dim = 1

    def on(self, axis: int) -> Place:
        return Place(axis, self.outer)


class Editor:
    def __init__(self, model: Model, places: dict[Value, Place]) -> None:
        self.places = places
        self.nodes: list[Node] = []  # of the new graph
        self._model = model
        self._first_input = next(iter(places))
        self._count: Value | None = None
        self._factors: dict[tuple[int, int], Value] = {}

    def emit(self, beside: Node, op: str, *inputs: Value, **attrs: int) -> Value:
        output = Value(self._model.fresh(f"batch_{op.lower()}"))
        self.nodes.append(Node(op, inputs, [output], attrs, self._model.opset, beside.origin))
        return output

    def vector(self, sizes: Sequence[int]) -> Value:
        return Value.of(self._model.fresh("batch_sizes"), np.array(sizes, np.int64))

    def factors(self, node: Node, axis: int, rank: int) -> Value:
        """N at this axis, and 1 at the others."""
        if self._count is None:
            shape = self.emit(node, "Shape", self._first_input)
            self._count = self.emit(node, "Gather", shape, self.vector([self.places[self._first_input].axis]))
        if (axis, rank) not in self._factors:
            before, after = ([self.vector([1] * count)] if count else [] for count in (axis, rank - axis - 1))
            self._factors[axis, rank] = self.emit(node, "Concat", *before, self._count, *after, axis=0)
        return self._factors[axis, rank]

    def multiply(self, node: Node, index: int, axis: int) -> None:
        """The node's input holds sizes for one sample. Make room for all of them on this axis."""
        sizes = node.input(index)
        node.inputs[index] = self.emit(node, "Mul", sizes, self.factors(node, axis, sizes.size))

    def give_each_sample(self, node: Node, index: int, place: Place) -> None:
        """Have the batch at this place in the node's input. What all samples share is repeated for each."""
        value = node.input(index)
        if value in self.places:
            if self.places[value] != place:
                raise Mixes("its inputs hold the samples on different axes")
            return
        if place.outer != 1:
            raise Mixes(f"{value.name} has no place for each sample")
        repeat = "Expand" if value.dims[place.axis] == 1 and self._model.opset >= 8 else "Tile"
        node.inputs[index] = self.emit(node, repeat, value, self.factors(node, place.axis, value.rank))

    def make_reshape(self, node: Node, place: Place) -> None:
        """Turn the node into a Reshape to its static result, with -1 for the batch."""
        sizes = list(node.output.static_dims)
        sizes[place.axis] = -1
        node.op, node.attrs, node.verbatim = "Reshape", {}, False
        node.inputs = [node.input(0), self.vector(sizes)]
