"""A model's inputs, as a profile sees them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import onnx

from .. import ops
from ..model.structure import graphs_of
from ..verify.interface import inputs_of

_MAX_SHAPE_TENSOR_VALUES = 64
_HIDES_VALUES = ops.MEASURING | ops.SIZED_BY_DATA  # what they read need not be known before the engine runs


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
    """The tensors, in any subgraph, from whose values some dimension is computed."""
    nodes = [node for scope in graphs_of(graph) for node in scope.node]
    producers = {output: node for node in nodes for output in node.output if output}
    pending = [name for node in nodes for name in _size_inputs(node)]
    found = set()
    while pending:
        name = pending.pop()
        if name not in found:
            found.add(name)
            if name in producers and producers[name].op_type not in _HIDES_VALUES:
                pending += producers[name].input
    return found


def _size_inputs(node: onnx.NodeProto) -> list[str]:
    if node.op_type == "Loop":
        state_count = len(node.input[2:])
        if len(node.output) == state_count:  # with no scan output, the trip count is the length of nothing
            return []
    return [node.input[index] for index in ops.SIZE_INPUTS.get(node.op_type, ()) if index < len(node.input)]
