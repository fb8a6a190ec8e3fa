"""A model's inputs, as a profile sees them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import onnx

from ..verify.interface import inputs_of

_MAX_SHAPE_TENSOR_VALUES = 64

# The inputs of each operator whose values decide the shape of its output.
_SHAPE_OPERANDS = {
    "ConstantOfShape": (0,),
    "Expand": (1,),
    "OneHot": (1,),
    "Pad": (1,),
    "Range": (0, 1, 2),
    "Reshape": (1,),
    "Resize": (3,),
    "Slice": (1, 2, 4),
    "Split": (1,),
    "Tile": (1,),
    "TopK": (1,),
}
_HIDES_VALUES = {"Shape", "Size", "NonZero", "NonMaxSuppression"}


@dataclass(frozen=True)
class ModelInput:
    name: str
    dims: tuple[int | str, ...]  # a dynamic one is its name, or "" where it has none
    is_shape_tensor: bool = False  # its values feed a shape, so a profile gives values for it

    @property
    def needs_profile(self) -> bool:
        return self.is_shape_tensor or any(isinstance(dim, str) for dim in self.dims)

    @property
    def value_count(self) -> int:
        return math.prod(dim for dim in self.dims if isinstance(dim, int))


def model_inputs(model: onnx.ModelProto) -> list[ModelInput]:
    feeds_a_shape = _feeding_shapes(model.graph)
    inputs = []
    for port in inputs_of(model.graph):
        each = ModelInput(port.name, port.dims or ())
        is_small = not each.needs_profile and 0 < each.value_count <= _MAX_SHAPE_TENSOR_VALUES
        is_integer = port.dtype is not None and port.dtype.name in ("int32", "int64")
        inputs.append(replace(each, is_shape_tensor=port.name in feeds_a_shape and is_integer and is_small))
    return inputs


def _feeding_shapes(graph: onnx.GraphProto) -> set[str]:
    nodes = [node for scope in _graphs(graph) for node in scope.node]
    producers = {output: node for node in nodes for output in node.output if output}
    pending = [node.input[i] for node in nodes for i in _SHAPE_OPERANDS.get(node.op_type, ()) if i < len(node.input)]
    found = set()
    while pending:
        name = pending.pop()
        if name not in found:
            found.add(name)
            if name in producers and producers[name].op_type not in _HIDES_VALUES:
                pending += producers[name].input
    return found


def _graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)
