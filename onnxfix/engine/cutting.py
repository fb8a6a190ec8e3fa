"""`--cut`: split a model into the part for TensorRT and the rest, for the host."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import onnx
from onnx import numpy_helper

from ..errors import OnnxfixError
from ..facts import infer_graph
from ..model.exporter import export_model, value_info
from ..model.graph import Graph, Model, Node, Value
from ..model.importer import import_model
from ..model.pruning import prune
from .host_share import HostShare
from .interface import unknown_name


def nodes_after(graph: Graph, start: Iterable[Value]) -> list[Node]:
    reached, nodes = set(start), []
    for node in graph.nodes:
        if not reached.isdisjoint(node.reads()):
            reached.update(node.outputs)
            nodes.append(node)
    return nodes


def nodes_behind(graph: Graph, named: Sequence[Value]) -> list[Node]:
    """What a cut at these tensors leaves to the host. One that is computed from another keeps its own ancestors."""
    needed = set(named)
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.reads())
    return [node for node in nodes_after(graph, named) if needed.isdisjoint(node.outputs)]


def _with_facts(proto: onnx.ModelProto, names: Sequence[str]) -> tuple[Model, list[Value], list[Node]]:
    """The model, the tensors that cross the cut, and the nodes behind it."""
    model = import_model(proto)
    graph = model.graph
    infer_graph(graph)
    computed = {value.name: value for node in graph.nodes for value in node.outputs if value.name}
    for name in names:
        if name not in computed:
            raise unknown_name("computed tensor", name, computed)
    named = [computed[name] for name in names]
    behind = nodes_behind(graph, named)
    if not behind:
        raise OnnxfixError(f"nothing comes after {names[0]!r}, so there is nothing to cut off")
    made_behind = {value for node in behind for value in node.outputs}
    read = (value for node in behind for value in node.reads() if computed.get(value.name) is value)
    crossing = list(dict.fromkeys([*named, *(v for v in read if v not in made_behind and not v.is_constant)]))
    for value in crossing:
        if not value.dtype or value.shape is None:
            raise OnnxfixError(f"can't cut at {value.name!r}: its type or rank is not known. Cut at an earlier tensor")
        value.declared = value.declared if value.is_output else value_info(value)
    return model, crossing, behind


def first_part(proto: onnx.ModelProto, names: Sequence[str]) -> tuple[onnx.ModelProto, list[int]]:
    """The model up to the named tensors, and the index that each of its nodes had in the whole.

    Whatever else the rest needs becomes an output too.
    """
    head, crossing, behind = _with_facts(proto, names)
    late = {value for node in behind for value in node.outputs}
    head.graph.outputs = list(dict.fromkeys([*crossing, *(v for v in head.graph.outputs if v not in late)]))
    prune(head.graph)
    positions = [node.origin.index for node in head.graph.nodes if node.origin]
    return export_model(head, numpy_helper.from_array), positions


def rest_for_host(proto: onnx.ModelProto, names: Sequence[str]) -> onnx.ModelProto:
    """What follows `first_part`."""
    rest, crossing, behind = _with_facts(proto, names)
    late = {value for node in behind for value in node.outputs}
    graph = rest.graph
    graph.outputs = [value for value in graph.outputs if value in late]
    # A static size becomes a constant, or the rest would compute a tensor again just to measure it.
    static = {v for node in nodes_after(graph, graph.feeds) for v in node.outputs if v.is_constant and v not in late}
    given = static.union(crossing)
    graph.nodes = [node for node in graph.nodes if given.isdisjoint(node.outputs)]
    for value in static:
        value.producer = None
    prune(graph)
    used = {value for node in graph.nodes for value in node.reads()}
    graph.inputs = [value for value in (*crossing, *graph.inputs) if value in used]
    for value in crossing:
        value.is_input = True
    return export_model(rest, numpy_helper.from_array)


def host_share_of_cut(proto: onnx.ModelProto, names: Sequence[str]) -> HostShare:
    model, _, behind = _with_facts(proto, names)
    return HostShare.of(model.graph, behind)
