"""Give each layer its float type, convert its weights, and put a Cast wherever two types meet."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Collection

import numpy as np
import onnx

from ..model.copying import copy_model
from ..model.dtypes import FLOAT, FLOAT16, numpy_type, type_name
from ..model.graph import Graph, Model, Node, Origin, Value
from ..model.importer import stored_value
from ..model.pruning import prune
from ..model.weights import LARGE_TENSOR_BYTES, Spill, extent_of
from .layers import CONVERTIBLE, Layer, is_float_cast, layer_of, layers_of, takes_either_type

_Copies = ChainMap[tuple[Value, int], Value]  # of tensors in another type; a subgraph sees those around it


class HalfWeights:
    """Large weights in FP16, on disk. Each is converted once, however many trials use it."""

    def __init__(self, spill: Spill) -> None:
        self.spill = spill
        self._converted: dict[object, onnx.TensorProto] = {}

    def of(self, value: Value) -> onnx.TensorProto:
        extent = value.stored and extent_of(value.stored)
        key = (extent, value.shape) if extent else value.compute
        if key not in self._converted:
            if extent and value.stored:
                self._converted[key] = self.spill.converted(value.stored, FLOAT16)
            else:
                self._converted[key] = self.spill.tensor(_as(value.array, FLOAT16), value.name)
        return self._converted[key]


def _as(array: np.ndarray, dtype: int) -> np.ndarray:
    with np.errstate(over="ignore"):
        return array.astype(numpy_type(dtype))


def retyped(model: Model, half: Collection[str], weights: HalfWeights, cast_io: bool = False) -> Model:
    """A copy with the layers of these keys in FP16, and all others in FP32.

    With `cast_io`, an input or output becomes FP16 where only such layers touch it.
    """
    model = copy_model(model)
    _Retyper(model, half, weights).run(cast_io)
    return model


def widened(model: Model, spill: Spill) -> Model | None:
    """A copy that computes in FP32 alone, behind the same inputs and outputs. None if the model does so already."""
    return retyped(model, (), HalfWeights(spill)) if any(each.is_half for each in layers_of(model.graph)) else None


def cast_node(model: Model, value: Value, dtype: int, origin: Origin | None) -> Node:
    result = Value(model.fresh(f"{value.name}/{type_name(dtype).lower()}"), dtype, value.shape)
    return Node("Cast", [value], [result], {"to": dtype}, model.opset, origin, model.fresh(f"{result.name}/Cast"))


class _Retyper:
    def __init__(self, model: Model, half: Collection[str], weights: HalfWeights) -> None:
        self._model, self._weights = model, weights
        self._layers = {node: layer for node in model.graph.walk() if (layer := layer_of(node))}
        self._types = {node: FLOAT16 if layer.key in half else FLOAT for node, layer in self._layers.items()}
        # The type that each node needs of each float that it reads, noted before any changes.
        self._needs = {node: self._needed_types(node) for node in model.graph.walk()}
        self._read_as_float = {value for graph in model.graph.graphs() for value in graph.outputs}
        for node, needs in self._needs.items():
            self._read_as_float.update(node.input(index) for index, dtype in needs.items() if dtype == FLOAT)
        self._new_weights: dict[tuple[Value, int], Value] = {}
        self._may_be_half: set[Value] = set()  # of the model's outputs

    def _needed_types(self, node: Node) -> dict[int, int]:
        if takes_either_type(node):
            return {}
        needs = {index: v.dtype for index, v in enumerate(node.inputs) if v and v.name and v.dtype in CONVERTIBLE}
        layer = self._layers.get(node)
        return needs | dict.fromkeys(layer.inputs, self._types[node]) if layer else needs

    def run(self, cast_io: bool) -> None:
        graph = self._model.graph
        if cast_io:
            self._may_be_half = set(graph.outputs)
            for value in graph.feeds:
                if value.dtype == FLOAT and self._is_read_only_in_half(value):
                    _declare(value, FLOAT16)
        self._retype(graph, ChainMap())
        prune(graph)
        still_read = {value for node in graph.walk() for value in node.reads()}
        for (old, _), new in self._new_weights.items():
            if old not in still_read and old not in graph.outputs and old.key.partition("@")[0] == old.name:
                new.name = old.name

    def _is_read_only_in_half(self, value: Value) -> bool:
        return value not in self._read_as_float and any(self._types.get(user) == FLOAT16 for user in value.users)

    def _retype(self, graph: Graph, copies: _Copies) -> None:
        nodes: list[Node] = []
        for node in graph.nodes:
            node.inputs = [value and value.current for value in node.inputs]
            for index, dtype in self._needs[node].items():
                node.inputs[index] = self._as_type(node.input(index), dtype, node, nodes, copies)
            for inner in node.subgraphs:
                self._retype(inner, copies.new_child())
            if is_float_cast(node) and not node.output.is_output:
                node.output.replacement = node.input(0)
                continue
            nodes.append(node)
            if layer := self._layers.get(node):
                nodes += self._retype_outputs(layer, copies)
        graph.nodes = nodes

    def _retype_outputs(self, layer: Layer, copies: _Copies) -> list[Node]:
        """Returns the Casts that give the graph's outputs their old type."""
        node, dtype, casts = layer.node, self._types[layer.node], []
        for value in layer.outputs:
            if value.dtype == dtype:
                continue
            if value in self._may_be_half and dtype == FLOAT16:
                _declare(value, dtype)
            elif not value.is_output:
                value.dtype = dtype
            elif node.op == "Cast":
                continue
            else:
                casts.append(self._behind_cast(node, value, dtype))
                copies[value, dtype] = casts[-1].input(0)
            _set_type_attribute(node, dtype)
            value.compute = None  # it may have been a constant of the old type
        return casts

    def _behind_cast(self, node: Node, output: Value, dtype: int) -> Node:
        inner = Value(self._model.fresh(f"{output.name}/{type_name(dtype).lower()}"), dtype, output.shape)
        inner.producer, inner.key = node, output.key
        node.outputs[node.outputs.index(output)] = inner
        name = self._model.fresh(f"{output.name}/Cast")
        return Node("Cast", [inner], [output], {"to": output.dtype}, self._model.opset, node.origin, name)

    def _as_type(self, value: Value, dtype: int, reader: Node, nodes: list[Node], copies: _Copies) -> Value:
        if value.dtype == dtype:
            return value
        if (value, dtype) not in copies:
            if weights := self._as_weights(value, dtype):
                return weights
            nodes.append(cast_node(self._model, value, dtype, reader.origin))
            copies[value, dtype] = nodes[-1].output
        return copies[value, dtype]

    def _as_weights(self, value: Value, dtype: int) -> Value | None:
        """None for large weights that the file must keep as they are, which a second copy would double."""
        if not value.is_stored:
            return None
        if (value, dtype) not in self._new_weights:
            name = self._model.fresh(f"{value.name}/{type_name(dtype).lower()}")
            if value.nbytes < LARGE_TENSOR_BYTES:
                self._new_weights[value, dtype] = Value.of(name, _as(value.array, dtype))
            elif dtype == FLOAT16 and value not in self._read_as_float:
                self._new_weights[value, dtype] = stored_value(name, self._weights.of(value))
        return self._new_weights.get((value, dtype))


def _declare(value: Value, dtype: int) -> None:
    value.dtype = dtype
    if value.declared:
        declared = onnx.ValueInfoProto()
        declared.CopyFrom(value.declared)
        declared.type.tensor_type.elem_type = dtype
        value.declared = declared


def _set_type_attribute(node: Node, dtype: int) -> None:
    if node.op == "Cast":
        node.attrs["to"] = dtype
    elif node.op == "ConstantOfShape":
        fill = node.attrs["value"].array if "value" in node.attrs else np.zeros(1)
        node.attrs["value"] = Value.of("", _as(fill, dtype))
    elif node.attrs.get("output_dtype") and node.op == "DequantizeLinear":
        node.attrs["output_dtype"] = dtype
    else:
        return
    node.verbatim = False
