"""Refuse a model that is no graph: a cycle, a tensor that is undefined or defined twice, a name that is not text."""

from __future__ import annotations

import graphlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import onnx

from .limits import MAX_NODES, MAX_SUBGRAPH_DEPTH, TOO_DEEP, TOO_MANY_NODES, Unusable
from .weights import read_array

Key = TypeVar("Key")

_EXPORT_AGAIN = "Export the model again, without the step that edited it"


def graphs_of(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph, and its subgraphs at any depth."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_of(attribute.g)


def check_structure(model: onnx.ModelProto) -> None:
    """Raise `Unusable` at the first fault. Nodes may come in any order."""
    walk = _Walk()
    _require_text([opset.domain for opset in model.opset_import])
    _require_none(walk.graph(model.graph, 0))
    calls = {}
    for function in model.functions:
        _require_text([function.domain, function.name, *function.input, *function.output, *function.attribute])
        walk.operators = set()
        undefined = walk.nodes(function.node, list(function.input), list(function.output), 0)
        _require_none(undefined, f" in its function {function.name!r}")
        calls[function.domain, function.name, function.overload] = walk.operators
    if cycle := _find_cycle(calls):
        raise Unusable(f"its function {cycle[0][1]!r} calls itself, which ONNX forbids. {_EXPORT_AGAIN}")


class _Walk:
    def __init__(self) -> None:
        self.count = 0
        self.operators: set[tuple[str, str, str]] = set()

    def graph(self, graph: onnx.GraphProto, depth: int) -> dict[str, str]:
        """Check a graph. Return the tensors that it takes from outer scopes, each with who reads it."""
        if depth > MAX_SUBGRAPH_DEPTH:
            raise Unusable(TOO_DEEP)
        infos = [*graph.input, *graph.output, *graph.value_info]
        inputs = [info.name for info in graph.input]
        weights = [tensor.name for tensor in graph.initializer]
        _require_text([graph.name, *weights, *(info.name for info in infos)])
        _require_text([dim.dim_param for info in infos for dim in info.type.tensor_type.shape.dim])
        if len(set(weights)) < len(weights):
            _require_equal_repeats(graph.initializer)
        weights += [sparse.values.name for sparse in graph.sparse_initializer]
        return self.nodes(graph.node, inputs + weights, [info.name for info in graph.output], depth)

    def nodes(
        self, nodes: Sequence[onnx.NodeProto], given: list[str], results: list[str], depth: int
    ) -> dict[str, str]:
        """As `graph`, for the nodes of a graph or a function that is `given` some tensors and must make `results`."""
        self.count += len(nodes)
        if self.count > MAX_NODES:
            raise Unusable(TOO_MANY_NODES)
        defined = {"", *given}
        early: dict[str, int] = {}  # read before any node defines it
        sources: dict[str, list[str]] = {}  # what each tensor is computed from
        inner_uses: dict[str, str] = {}  # what subgraphs take from outside
        texts = list(given)
        for index, node in enumerate(nodes):
            reads = node.input[:]
            texts.append(node.name)
            self.operators.add((node.domain, node.op_type, node.overload))
            for attribute in node.attribute:
                texts.append(attribute.name)
                for body in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                    outer = self.graph(body, depth + 1)
                    reads += outer
                    inner_uses |= outer
            if not defined.issuperset(reads):
                early.update((name, index) for name in reads if name not in defined and name not in early)
            for name in node.output[:]:
                if name:
                    if name in defined:
                        raise Unusable(
                            f"tensor {name!r} is defined twice, again by {_label(node, index)}. {_EXPORT_AGAIN}"
                        )
                    defined.add(name)
                    sources[name] = reads
        _require_text([*texts, *sources, *early, *(part for operator in self.operators for part in operator)])
        if not sources.keys().isdisjoint(early) and (cycle := _find_cycle(sources)):
            shown = " -> ".join(map(repr, cycle[:6])) + (" -> ..." if len(cycle) > 6 else "")
            raise Unusable(f"its graph has a cycle, through tensors {shown}. {_EXPORT_AGAIN}")
        free = {
            name: inner_uses.get(name) or f"is read by {_label(nodes[index], index)}"
            for name, index in early.items()
            if name not in defined
        }
        return {name: "is an output" for name in results if name not in defined} | free


def _label(node: onnx.NodeProto, index: int) -> str:
    return f"{node.op_type!r} node {node.name!r}" if node.name else f"{node.op_type!r} node #{index}"


def _find_cycle(sources: Mapping[Key, Iterable[Key]]) -> list[Key]:
    try:
        graphlib.TopologicalSorter(sources).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def _require_none(undefined: dict[str, str], where: str = "") -> None:
    for name, use in undefined.items():
        raise Unusable(f"tensor {name!r} is undefined{where}: it {use}, but nothing produces it. {_EXPORT_AGAIN}")


def _require_text(names: list[str]) -> None:
    """Protobuf hands over as bytes a string that is not UTF-8."""
    if bytes in set(map(type, names)):
        name = next(name for name in names if isinstance(name, bytes))
        raise Unusable(f"the name {name[:60]!r} is not UTF-8, so the file is probably damaged. Copy or export it again")


def _require_equal_repeats(tensors: Sequence[onnx.TensorProto]) -> None:
    """Exporters do write a shared weight twice, which is harmless."""
    counts = Counter(tensor.name for tensor in tensors)
    seen: dict[str, tuple] = {}
    for tensor in tensors:
        if counts[tensor.name] > 1:
            values = tuple(tensor.string_data) or hash(read_array(tensor).tobytes())
            summary = (tensor.data_type, tuple(tensor.dims), values)
            if seen.setdefault(tensor.name, summary) != summary:
                raise Unusable(f"tensor {tensor.name!r} is defined twice, with different values. {_EXPORT_AGAIN}")
