"""The nodes that can compute in FP16 or in FP32, and which of their tensors follow that choice."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from .. import ops
from ..facts.cost import terms_per_sum
from ..model.copying import copy_model
from ..model.dtypes import FLOAT, FLOAT16
from ..model.graph import Graph, Model, Node, Unknown, Value

CONVERTIBLE = (FLOAT, FLOAT16)

_NO_LAYERS = ops.MEASURING | ops.RANDOM | ops.SEQUENCES | {"Constant", "EyeLike"}
_ONLY_DATA_FOLLOWS = ("Dropout", "Resize", "Upsample")  # their other floats are ratios, regions and scales
_MOVING = ops.MOVING | ops.CASTS | {"Concat", "ConstantOfShape", "Pad", "Where"}
_MANY_WEIGHTS = 1024


@dataclass(frozen=True, eq=False)
class Layer:
    node: Node
    inputs: dict[int, Value]  # by position
    outputs: list[Value]

    @property
    def key(self) -> str:
        """The same in every copy of the model."""
        return key_of(self.node)

    @property
    def tensors(self) -> list[Value]:
        return [*self.inputs.values(), *self.outputs]

    @property
    def is_half(self) -> bool:
        """Whether the model has it in FP16 already."""
        return (self.outputs or self.tensors)[0].dtype == FLOAT16

    @property
    def only_moves(self) -> bool:
        return self.node.op in _MOVING

    @property
    def is_heavy(self) -> bool:
        """Whether FP16 pays here: it sums many products, or reads many weights."""
        if any(value.is_stored and value.size >= _MANY_WEIGHTS for value in self.inputs.values()):
            return True
        with suppress(Unknown, IndexError, KeyError):
            return terms_per_sum(self.node) not in (0, 1)
        return self.node.op in ops.TRAINED


def key_of(node: Node) -> str:
    return next((value.key for value in node.outputs if value.name), "")


def with_own_keys(model: Model) -> Model:
    """A copy in which no two tensors share a key, as those that fixes have retyped or inlined may."""
    model = copy_model(model)
    made = (value for node in model.graph.walk() for value in node.outputs)
    given = (value for graph in model.graph.graphs() for value in graph.inputs)
    for number, value in enumerate((*given, *made)):
        value.key = f"{value.key}@{number}"
    return model


def fed_by_inputs(graph: Graph) -> set[Value]:
    """The tensors that depend on the values of an input, or on a random draw. The others follow from sizes alone."""
    fed = {value for inner in graph.graphs() for value in inner.feeds}
    for node in graph.walk():
        if node.op in ops.RANDOM or (node.op not in ops.MEASURING and not fed.isdisjoint(node.reads())):
            fed.update(node.outputs)
    return fed


def is_float_cast(node: Node) -> bool:
    """A Cast between FLOAT and FLOAT16, or to the same. It is dropped, and made again where types differ."""
    return node.kind == "Cast" and node.input(0).dtype in CONVERTIBLE and node.output.dtype in CONVERTIBLE


def takes_either_type(node: Node) -> bool:
    return node.kind in ops.MEASURING or node.kind == "Cast"


def layers_of(graph: Graph) -> list[Layer]:
    return [layer for node in graph.walk() if (layer := layer_of(node))]


def layer_of(node: Node) -> Layer | None:
    """None where the node has no floats, or ONNX has no FP16 form of it."""
    schema = node.schema
    if schema is None or node.inner_graphs or node.op in _NO_LAYERS:
        return None
    floats = [value for value in node.outputs if value.name and value.dtype in CONVERTIBLE]
    if node.op in ("Cast", "ConstantOfShape"):  # an attribute gives their type
        return Layer(node, {0: node.input(0)} if is_float_cast(node) else {}, floats) if floats else None
    inputs = {index: value for index, value in enumerate(node.inputs) if value and _follows(node, index, value)}
    variables = {schema.input(index).variable for index in inputs}
    if node.op == "DequantizeLinear" and inputs:  # it gives the type of its scale
        return Layer(node, inputs, floats)
    outputs = [value for value in floats if schema.output(node.outputs.index(value)).variable in variables]
    return Layer(node, inputs, outputs) if inputs and floats[:1] == outputs[:1] else None


def _follows(node: Node, index: int, value: Value) -> bool:
    assert node.schema is not None
    is_attribute = not value.name  # in the file
    if value.dtype not in CONVERTIBLE or is_attribute or index in node.size_inputs:
        return False
    return node.schema.input(index).types.issuperset(CONVERTIBLE) and not (index and node.op in _ONLY_DATA_FOLLOWS)
