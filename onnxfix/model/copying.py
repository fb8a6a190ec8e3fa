"""Copy a model in memory with all its facts, which is several times quicker than reading and inferring it again."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from .graph import Graph, Model, Node, Value, subgraphs_in

_Nodes = dict[Node, Node]


def copy_model(model: Model) -> Model:
    """A model that can be edited without changing the first. Only what is never edited in place is shared."""
    values = _Values()
    nodes: _Nodes = {}
    graph = _copy_graph(model.graph, values, nodes)
    by_scale = sorted(model.int8_scales.items(), key=lambda item: item[1])
    scales = {values[value.current]: scale for value, scale in by_scale if value.current in values}
    for value in values.values():
        if value is not None:
            value.producer = value.producer and nodes[value.producer]
            value.users = [nodes[user] for user in value.users]
    names, counts = set(model.names), dict(model._counts)
    return replace(model, graph=graph, names=names, fp32=dict(model.fp32), int8_scales=scales, _counts=counts)


class _Values(dict):
    """The copy of each value, made when it is first asked for. An omitted input stays None."""

    def __missing__(self, value: Value | None) -> Value | None:
        copy = self[value] = None if value is None else value.copy()
        return copy


def _copy_graph(graph: Graph, values: _Values, nodes: _Nodes) -> Graph:
    for node in graph.nodes:
        copy = nodes[node] = node.copy()
        copy.inputs = [values[value] for value in node.inputs]
        copy.outputs = [values[value] for value in node.outputs]
        for name, content in node.attrs.items():
            copy.attrs[name] = _copy_attribute(content, values, nodes)
        if node.subgraphs:
            copy.subgraphs = subgraphs_in(copy.attrs)
        if node.body:
            copy.body = _copy_graph(node.body, values, nodes)
    inputs, outputs, initializers = (
        [values[value] for value in group] for group in (graph.inputs, graph.outputs, graph.initializers)
    )
    return Graph(inputs, outputs, initializers, [nodes[node] for node in graph.nodes], graph.proto)


def _copy_attribute(content: Any, values: _Values, nodes: _Nodes) -> Any:
    if isinstance(content, Value):
        return values[content]
    if isinstance(content, Graph):
        return _copy_graph(content, values, nodes)
    return content
