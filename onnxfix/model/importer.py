"""From a ModelProto to the graph in memory."""

from __future__ import annotations

import heapq
from collections import ChainMap, Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, helper

from ..errors import OnnxfixError
from . import forms, limits, precision_record, schemas, weights
from .dims import Dim, named_symbol
from .graph import Graph, Model, Node, Origin, Value, node_label
from .input_sizes import declared_dims, give_sizes, is_called_batch
from .stated import Stated

Scope = ChainMap[str, Value]
_TOO_MANY_NODES = f"the model's local functions expand to over {limits.MAX_NODES:,} nodes, which is the limit"


def default_opset(imports: Sequence[onnx.OperatorSetIdProto], otherwise: int) -> int:
    return next((entry.version for entry in imports if entry.domain in ("", "ai.onnx")), otherwise)


def import_model(proto: onnx.ModelProto, positions: Sequence[int] | None = None, stated: Stated | None = None) -> Model:
    """`positions` are the indices of the nodes in the user's file, where this model is a part of that one."""
    if proto.functions:
        _check_expanded_size(proto)
    importer = _Importer(proto.functions, positions)
    opset = default_opset(proto.opset_import, 1)
    graph = importer.graph(proto.graph, ChainMap(), opset, None, {})
    stated = stated or Stated()
    give_sizes(graph, stated)
    _mark_always_running(graph)
    model = Model(graph, opset, proto, importer.names, importer.was_sorted, stated)
    if kept := precision_record.kept_in_fp32(proto):
        nodes = (node for node in graph.walk() if any(value.name in kept for value in node.outputs))
        model.fp32 = {node.origin: "an earlier repair kept it" for node in nodes}
    return model


def _mark_always_running(graph: Graph) -> None:
    """Those are the nodes of the main graph that an output needs."""
    needed = set(graph.outputs)
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs):
            node.always_runs = True
            needed.update(node.reads() if node.subgraphs else node.operands)


def _check_expanded_size(model: onnx.ModelProto) -> None:
    """Each call gets its own copy of a local function, so a small file can stand for very many nodes."""
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    sizes: dict[tuple[str, str, str], int] = {}

    def size(nodes: Sequence[onnx.NodeProto], depth: int) -> int:
        total = len(nodes)
        for node in nodes:
            total += sum(size(a.g.node, depth) for a in node.attribute if a.type == AttributeProto.GRAPH)
            called = (node.domain, node.op_type, node.overload)
            if called in functions and called not in sizes:
                _check_call_depth(node.op_type, depth)
                sizes[called] = size(functions[called].node, depth + 1)
            total += sizes.get(called, 0)
        return total

    if size(model.graph.node, 0) > limits.MAX_NODES:
        raise OnnxfixError(_TOO_MANY_NODES)


def _check_call_depth(name: str, depth: int) -> None:
    if depth > limits.MAX_SUBGRAPH_DEPTH:
        raise OnnxfixError(f"the local function {name!r} calls itself or nests too deeply: export again")


def import_function(function: onnx.FunctionProto, call: Node, attributes: Mapping[str, AttributeProto]) -> Graph:
    """The function's body, reading the inputs of `call`."""
    return _Importer(()).body(function, call, attributes, call.origin.index if call.origin else 0)


def stored_value(name: str, tensor: onnx.TensorProto) -> Value:
    value = Value(name, tensor.data_type, tuple(tensor.dims))
    value.stored, value.compute = tensor, lambda: weights.read_array(tensor)
    return value


def _sparse_value(name: str, sparse: onnx.SparseTensorProto) -> Value:
    def dense() -> np.ndarray:
        numbers, indices = weights.read_array(sparse.values), weights.read_array(sparse.indices)
        array = np.zeros(tuple(sparse.dims), numbers.dtype)
        array.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), array.shape)] = numbers
        return array

    value = Value(name, sparse.values.data_type, tuple(sparse.dims))
    value.compute = dense if value.nbytes <= limits.MAX_FOLDED_BYTES else None
    return value


def declared_facts(info: onnx.ValueInfoProto, value: Value) -> tuple[int, tuple[Dim, ...] | None]:
    """The type and shape that the file gives. Each dynamic dimension is a size of its own, whatever its name."""

    def size(axis: int, label: str) -> Dim:
        return named_symbol(f"{value.key}[{axis}]", label, least=1 if is_called_batch(label) else 0)

    dtype, dims = info.type.tensor_type.elem_type, declared_dims(info)
    if dims is None:
        return dtype, None
    return dtype, tuple(size(axis, dim) if isinstance(dim, str) else dim for axis, dim in enumerate(dims))


class _Importer:
    def __init__(self, functions: Sequence[onnx.FunctionProto], positions: Sequence[int] | None = None) -> None:
        self.positions = positions or range(limits.MAX_NODES)
        self.functions = {(f.domain, f.name, f.overload): f for f in functions}
        self.names: set[str] = set()
        self.was_sorted = True
        self.count = 0
        self.calls: list[onnx.FunctionProto] = []
        self.definitions: dict[str, int] = {}

    def value(self, name: str) -> Value:
        value = Value(name)
        count = self.definitions[name] = self.definitions.get(name, 0) + 1
        if count > 1 or self.calls:
            value.key = f"{name}#{count}"
        return value

    def graph(
        self, proto: onnx.GraphProto, outer: Scope, opset: int, index: int | None, bound: Mapping[str, AttributeProto]
    ) -> Graph:
        scope = outer.new_child()
        initializers = [stored_value(tensor.name, tensor) for tensor in proto.initializer]
        initializers += [_sparse_value(sparse.values.name, sparse) for sparse in proto.sparse_initializer]
        local = scope.maps[0]
        local.update((value.name, value) for value in initializers)
        for info in proto.input:
            if info.name not in local:
                value = local[info.name] = self.value(info.name)
                value.dtype, value.shape = declared_facts(info, value)
                value.is_input = True
            local[info.name].declared = info
        nodes = self.nodes(proto.node, scope, opset, index, bound)
        for info in (*proto.value_info, *proto.output):
            if info.name in local and local[info.name].producer:
                local[info.name].declared = info
        outputs = [self.lookup(scope, info.name) for info in proto.output]
        for value in outputs:
            value.is_output |= value.name in local
        self.names.update(local)
        return Graph([local[info.name] for info in proto.input], outputs, initializers, nodes, proto)

    def body(self, function: onnx.FunctionProto, call: Node, given: Mapping[str, AttributeProto], index: int) -> Graph:
        _check_call_depth(function.name, len(self.calls))
        self.calls.append(function)
        # An omitted argument is an omitted input wherever the body uses it.
        arguments: dict[str, Any] = dict.fromkeys(function.input) | dict(zip(function.input, call.inputs, strict=False))
        scope: Scope = ChainMap({}, arguments)
        bound = {**{attribute.name: attribute for attribute in function.attribute_proto}, **given}
        nodes = self.nodes(function.node, scope, default_opset(function.opset_import, call.opset), index, bound)
        self.calls.pop()
        # ONNX's own bodies leave out the outputs that the call does not ask for.
        asked = zip(function.output, call.outputs, strict=False)
        outputs = [self.lookup(scope, name) if value.name else value for name, value in asked]
        for value in set(scope.maps[0].values()).intersection(outputs):
            value.is_output = True
        return Graph([], outputs, [], nodes)

    def nodes(
        self,
        protos: Sequence[onnx.NodeProto],
        scope: Scope,
        opset: int,
        outer_index: int | None,
        bound: Mapping[str, AttributeProto],
    ) -> list[Node]:
        protos = list(protos)
        self.count += len(protos)
        if self.count > limits.MAX_NODES:  # a subgraph that a call hands over as an attribute is counted only here
            raise OnnxfixError(_TOO_MANY_NODES)
        uses = Counter(proto.name for proto in protos)
        self.names.update(uses)
        first_serial, nodes = self.count - len(protos), []
        for position in self.order(protos):
            proto = protos[position]
            index = self.positions[position] if outer_index is None else outer_index
            outputs = [self.value(name) for name in proto.output] or [Value("")]
            label = node_label(proto.name if uses[proto.name] == 1 else "", index, outputs[0].name)
            origin = Origin(first_serial + position, index, label, proto.op_type, outputs[0].name)
            inputs = [self.lookup(scope, name) if name else None for name in proto.input]
            domain = "" if proto.domain == "ai.onnx" else proto.domain
            given = _bound_attributes(proto, bound)
            attrs = {name: self.attribute(each, scope, opset, index, bound) for name, each in given.items()}
            node = Node(proto.op_type, inputs, outputs, attrs, opset, origin, proto.name, domain)
            node.proto, node.verbatim = proto, not self.calls
            if self.functions and (function := self.functions.get((proto.domain, proto.op_type, proto.overload))):
                node.body = self.body(function, node, given, index)
            elif not domain:
                try:
                    forms.to_newest_form(node)
                except (TypeError, ValueError):
                    raise OnnxfixError(f"node {label!r} has an attribute of the wrong type: export again") from None
            scope.maps[0].update((value.name, value) for value in outputs if value.name)
            nodes.append(node)
        return nodes

    def attribute(
        self, attribute: AttributeProto, scope: Scope, opset: int, index: int, bound: Mapping[str, AttributeProto]
    ) -> Any:
        if attribute.type == AttributeProto.GRAPH:
            return self.graph(attribute.g, scope, opset, index, bound)
        if attribute.type == AttributeProto.TENSOR:
            return stored_value("", attribute.t)
        if attribute.type == AttributeProto.SPARSE_TENSOR:
            return _sparse_value("", attribute.sparse_tensor)
        if attribute.type == AttributeProto.UNDEFINED:
            raise OnnxfixError(f"the attribute {attribute.name!r} of node {index} has no type: export again")
        return schemas.attribute_value(attribute)

    @staticmethod
    def lookup(scope: Scope, name: str) -> Value:
        for names in scope.maps:
            if name in names:
                return names[name]
        raise OnnxfixError(f"the tensor {name!r} is used but never defined: export the model again")

    def order(self, protos: Sequence[onnx.NodeProto]) -> Sequence[int]:
        """Positions in topological order, as close to the file's as can be."""
        made_by = {name: position for position, proto in enumerate(protos) for name in proto.output if name}
        needs = [{made_by[name] for name in _reads(proto) if name in made_by} for proto in protos]
        if all(need < position for position, needed in enumerate(needs) for need in needed):
            return range(len(protos))
        self.was_sorted = False
        waiting: list[list[int]] = [[] for _ in protos]
        for position, needed in enumerate(needs):
            for need in needed:
                waiting[need].append(position)
        ready, order = [position for position, needed in enumerate(needs) if not needed], []
        while ready:
            order.append(heapq.heappop(ready))
            for position in waiting[order[-1]]:
                needs[position].remove(order[-1])
                if not needs[position]:
                    heapq.heappush(ready, position)
        if len(order) < len(protos):
            raise OnnxfixError("the graph has a cycle: export the model again")
        return order


def _bound_attributes(proto: onnx.NodeProto, bound: Mapping[str, AttributeProto]) -> dict[str, AttributeProto]:
    """The node's attributes. In a function, one may refer to the call's, and is left out if the call lacks that."""
    given = {}
    for attribute in proto.attribute:
        meant = bound.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute
        if meant is not None:
            given[attribute.name] = meant
    return given


def _reads(proto: onnx.NodeProto) -> Iterator[str]:
    yield from proto.input
    for attribute in proto.attribute:
        if attribute.type == AttributeProto.GRAPH:
            graph = helper.get_attribute_value(attribute)
            own = {entry.name for entry in (*graph.input, *graph.initializer)}
            own.update(name for node in graph.node for name in node.output)
            yield from (name for node in graph.node for name in _reads(node) if name not in own)
            yield from (info.name for info in graph.output if info.name not in own)
