"""From the graph in memory back to a ModelProto. What no fix touched is copied as it was."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from . import forms, wire
from .dims import Sym
from .dtypes import UNKNOWN
from .graph import Graph, Model, Node, Value, alike
from .importer import declared_facts

MakeTensor = Callable[[np.ndarray, str], onnx.TensorProto]

_FIRST_IR_WITH_INT4 = 10


def export_model(model: Model, make_tensor: MakeTensor, *, no_unlisted: bool = False) -> onnx.ModelProto:
    """`no_unlisted` is for readers that ignore an initializer unless it is listed among the inputs."""
    result = onnx.ModelProto()
    _copy_except(model.proto, result, "graph", "functions")
    _Exporter(model, make_tensor, no_unlisted or model.proto.ir_version < 4).main_graph(result.graph)
    if any(tensor.data_type == onnx.TensorProto.INT4 for tensor in result.graph.initializer):
        result.ir_version = max(result.ir_version, _FIRST_IR_WITH_INT4)
    called = {(node.domain, node.op) for node in model.graph.walk() if node.body}
    result.functions.extend(f for f in model.proto.functions if (f.domain, f.name) in called)
    for entry in result.opset_import:
        if entry.domain in ("", "ai.onnx"):
            entry.version = model.opset
    # Operators from the bodies of inlined functions bring their domains with them.
    known = {"" if entry.domain == "ai.onnx" else entry.domain for entry in result.opset_import}
    inner = {entry.domain: entry.version for function in model.proto.functions for entry in function.opset_import}
    versions = inner | {"": model.opset}
    for domain in sorted({node.domain for node in model.graph.walk()} - known):
        result.opset_import.add(domain=domain, version=versions.get(domain, 1))
    return result


def _copy_except(source: Any, destination: Any, *left_out: str) -> None:
    for descriptor, content in source.ListFields():
        if descriptor.name in left_out:
            continue
        if isinstance(content, bytes):  # text that is not UTF-8, which only the parser may set
            destination.MergeFromString(wire.header(descriptor.number, len(content)) + content)
        elif isinstance(content, str | int | float):
            setattr(destination, descriptor.name, content)
        elif hasattr(content, "extend"):
            getattr(destination, descriptor.name).extend(content)
        else:
            getattr(destination, descriptor.name).CopyFrom(content)


def value_info(value: Value, name: str | None = None) -> onnx.ValueInfoProto:
    """The value's type and shape as they were inferred."""
    shape = None if value.shape is None else [dim if isinstance(dim, int) else _size_name(dim) for dim in value.shape]
    return helper.make_tensor_value_info(value.name if name is None else name, value.dtype, shape)


def _size_name(size: Sym) -> str:
    """The name that the file gives it, or else its formula."""
    return repr(size) if str(size) == "?" else str(size)


def node_proto(node: Node, names: Callable[[int, Value], str]) -> tuple[onnx.NodeProto, list[Value | None]]:
    """A node without subgraphs on its own, for ONNX's inference and reference evaluator, and its written inputs."""
    inputs, attrs = forms.written_form(node)
    outputs = [f"output{index}" if value.name else "" for index, value in enumerate(node.outputs)]
    proto = helper.make_node(node.op, [names(i, v) if v else "" for i, v in enumerate(inputs)], outputs)
    proto.attribute.extend(_attribute(node, name, content, numpy_helper.from_array) for name, content in attrs.items())
    return proto, inputs


def _attribute(node: Node, name: str, content: Any, make_tensor: MakeTensor) -> AttributeProto:
    if isinstance(content, Value):
        return helper.make_attribute(name, content.stored or make_tensor(content.array, ""))
    schema = node.schema
    kind: Any = schema.attributes.get(name) if schema else None
    if isinstance(content, str):
        return helper.make_attribute(name, content.encode(errors="surrogateescape"))
    if kind == AttributeProto.FLOAT and isinstance(content, int):
        content = float(content)
    if isinstance(content, list | tuple) and (not content or kind == AttributeProto.FLOATS):
        return helper.make_attribute(name, [float(item) for item in content], attr_type=kind or AttributeProto.INTS)
    return helper.make_attribute(name, content)


def agrees(info: onnx.ValueInfoProto, value: Value) -> bool:
    """Whether nothing in the declaration contradicts what was inferred."""
    return alike(Value("", *declared_facts(info, value)), value)


class _Exporter:
    def __init__(self, model: Model, make_tensor: MakeTensor, no_unlisted: bool) -> None:
        self.model, self.make_tensor, self.no_unlisted = model, make_tensor, no_unlisted

    def main_graph(self, result: onnx.GraphProto) -> None:
        """The constants that fixes made all go here, where every subgraph can read them."""
        graph = self.model.graph
        of_file = {value for inner in graph.graphs() for value in inner.initializers}
        made = dict.fromkeys(
            value
            for node in _written_nodes(graph)
            for value in forms.written_form(node)[0]
            if value and _is_weights(value) and value not in of_file
        )
        for value in made:
            value.name = value.name or self.model.fresh("constant")
        self.end_shadowing(graph, {value.name for value in made})
        as_nodes = self.no_unlisted and self.model.opset >= 9  # before that a Constant holds only floats
        if as_nodes:
            result.node.extend(helper.make_node("Constant", [], [v.name], value=self.tensor(v)) for v in made)
        self.graph(graph, result)
        if not as_nodes:
            result.initializer.extend(map(self.tensor, made))
            if self.no_unlisted:
                result.input.extend(map(value_info, made))

    def end_shadowing(self, graph: Graph, outer: set[str]) -> None:
        """Rename what a subgraph calls like a tensor around it, which a fix may have made it read, or moved ahead."""
        own = dict.fromkeys((*graph.inputs, *graph.initializers, *(v for node in graph.nodes for v in node.outputs)))
        for value in own:
            if value.name in outer and graph is not self.model.graph:
                value.name = self.model.fresh(value.name)
        names = {value.name for value in own if value.name} - outer
        outer |= names
        for node in graph.nodes:
            for inner in node.subgraphs:
                self.end_shadowing(inner, outer)
        outer -= names

    def tensor(self, value: Value) -> onnx.TensorProto:
        if value.stored is None:
            return self.make_tensor(value.array, value.name)
        if value.stored.name == value.name:
            return value.stored
        renamed = onnx.TensorProto()
        renamed.CopyFrom(value.stored)
        renamed.name = value.name
        return renamed

    def graph(self, graph: Graph, result: onnx.GraphProto) -> None:
        rewritten = ("node", "input", "output", "initializer", "sparse_initializer", "value_info")
        _copy_except(graph.proto, result, *rewritten)
        result.name = result.name or self.model.fresh("graph")
        sparse = {tensor.values.name: tensor for tensor in graph.proto.sparse_initializer}
        for value in graph.initializers:
            if value.name in sparse and value.stored is None:
                result.sparse_initializer.append(sparse[value.name])
            else:
                result.initializer.append(self.tensor(value))
        for node in graph.nodes:
            self.node(node, result.node.add())
        # A fix may have folded a listed initializer, so a caller must not be able to override it any more.
        result.input.extend(map(self.interface, graph.inputs if self.no_unlisted else graph.feeds))
        result.output.extend(map(self.interface, graph.outputs))
        # Declarations that no longer hold, or never did, would fail the checker.
        values = {value.name: value for node in graph.nodes for value in node.outputs}
        values.update((value.name, value) for value in (*graph.initializers, *graph.inputs))
        result.value_info.extend(i for i in graph.proto.value_info if i.name in values and agrees(i, values[i.name]))

    @staticmethod
    def interface(value: Value) -> onnx.ValueInfoProto:
        if value.declared is None:
            return value_info(value)
        info = onnx.ValueInfoProto()
        info.CopyFrom(value.declared)
        info.name = value.name
        if value.dtype != UNKNOWN and info.type.HasField("tensor_type") and value.producer:
            info.type.tensor_type.elem_type = value.dtype
        return info

    def node(self, node: Node, result: onnx.NodeProto) -> None:
        inputs, attrs = (node.inputs, node.attrs) if node.body else forms.written_form(node)
        if node.proto is not None and node.verbatim and not node.subgraphs:
            result.CopyFrom(node.proto)
            del result.input[:], result.output[:]
        else:
            if node.proto is not None:
                _copy_except(node.proto, result, "input", "output", "attribute")
            result.op_type = node.op
            if node.domain:
                result.domain = node.domain
            for name, content in attrs.items():
                if isinstance(content, Graph):
                    self.graph(content, result.attribute.add(name=name, type=AttributeProto.GRAPH).g)
                else:
                    result.attribute.append(_attribute(node, name, content, self.make_tensor))
        if node.name != result.name:
            result.name = node.name
        result.input.extend(value.name if value else "" for value in inputs)
        if node.proto is None or node.proto.output:
            result.output.extend(value.name for value in node.outputs)


def _is_weights(value: Value) -> bool:
    return value.producer is None and value.is_constant and not value.is_input


def _written_nodes(graph: Graph) -> list[Node]:
    """The nodes that end up in the file: those of subgraphs, but not those of function bodies."""
    nodes = []
    for node in graph.nodes:
        nodes.append(node)
        for inner in node.subgraphs:
            nodes += _written_nodes(inner)
    return nodes
