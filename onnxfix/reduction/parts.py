"""Cut any set of nodes out of a model, as a model of its own.

What a missing node gave becomes an input, or weights where it is constant. Nodes in subgraphs count like any other:
one whose If or Loop is missing moves out of it.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import onnx

from ..facts import refresh
from ..model.copying import copy_model
from ..model.exporter import export_model
from ..model.graph import Graph, Model, Node, Value
from ..model.importer import import_model
from ..model.pruning import prune
from ..model.stated import Stated
from ..model.weights import Spill


@dataclass(frozen=True)
class Part:
    proto: onnx.ModelProto
    inputs: dict[str, Value]  # by its name in the part, the tensor of the whole that each input stands for


class Whole:
    def __init__(self, proto: onnx.ModelProto, spill: Spill, lists_weights: bool) -> None:
        """`lists_weights` is for a release that reads only the initializers which are listed among the inputs."""
        self.model, self._spill, self._lists_weights = import_model(proto), spill, lists_weights
        refresh(self.model)
        self.nodes = list(_walk(self.model.graph))
        self._around: dict[Node | Value, Node] = {}
        for node in self.nodes:
            for graph in node.subgraphs:
                self._around |= dict.fromkeys((*graph.nodes, *graph.feeds), node)

    def completed(self, nodes: Iterable[Node]) -> frozenset[Node]:
        """The nodes with those that they can't do without, and less any Constant that none of them reads."""
        kept: set[Node] = set()
        waiting = list(nodes)
        while waiting:
            if (node := waiting.pop()) not in kept:
                kept.add(node)
                untyped = [value for value in node.operands if not _can_be_given(value)]
                for value in (*untyped, *_results_inside(node)):
                    waiting += filter(None, [value.producer or self._around.get(value)])
        read = {value for node in kept for value in (*node.operands, *_results_inside(node))}
        read.update(self.model.graph.outputs)
        return frozenset(node for node in kept if node.kind != "Constant" or node.output in read)

    def nearest_first(self, centre: Sequence[Node], others: Sequence[Node]) -> list[Node]:
        """Constants come last: weights can nearly always stand in for them."""
        touching: defaultdict[Node | Value, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for link in self._links(node):
                touching[link].append(node)
        distances, waiting = dict.fromkeys(centre, 0), deque(centre)
        while waiting:
            node = waiting.popleft()
            for other in (each for link in self._links(node) for each in touching.pop(link, ())):
                if other not in distances:
                    distances[other] = distances[node] + 1
                    waiting.append(other)
        return sorted(others, key=lambda node: (node.kind == "Constant", distances.get(node, len(self.nodes))))

    def _links(self, node: Node) -> Iterator[Node | Value]:
        """Nodes are neighbours if they share a tensor other than weights, or one holds the other."""
        yield from (value for value in (*node.operands, *node.outputs) if value.producer or value.is_input)
        yield node
        yield from (inner for graph in node.subgraphs for inner in graph.nodes)

    def part(self, nodes: frozenset[Node]) -> Part:
        """`nodes` are `completed`."""
        model, values = self._copy()
        graph, results = model.graph, set(model.graph.outputs)
        kept = {copy for copy, node in zip(_walk(graph), self.nodes, strict=True) if node in nodes}
        graph.nodes = _keep(graph, kept)
        read = dict.fromkeys(value for node in graph.nodes for value in node.reads())
        inner = [each for node in _walk(graph) for each in node.subgraphs]
        for each in (graph, *inner):
            each.initializers = [value for value in each.initializers if value in read]
        at_hand = {value for each in inner for value in each.inputs} | {v for node in kept for v in node.outputs}
        given = [value for value in read if value not in at_hand]
        own_inputs = set(graph.inputs)
        for value in given:
            value.producer, value.is_input = None, not value.is_constant
            value.declared = value.declared if value in own_inputs else None
        graph.inputs = [value for value in given if value.is_input or value in own_inputs]
        graph.outputs = [value for node in graph.nodes for value in _outputs_of(node, read, results)]
        for value in graph.outputs:
            value.declared = None if value not in results and value.dtype else value.declared
        outer = [value for value in given if not any(value in each.initializers for each in inner)]
        _name_apart(model, [*outer, *(value for node in graph.nodes for value in node.outputs)])
        return Part(self._exported(model), {value.name: values[value] for value in graph.feeds})

    def giving(self, tensors: Sequence[Value]) -> onnx.ModelProto:
        """The model with these tensors of its main graph as its outputs."""
        model, values = self._copy()
        model.graph.outputs = [copy for copy, value in values.items() if value in tensors]
        prune(model.graph)
        return self._exported(model)

    def _copy(self) -> tuple[Model, dict[Value, Value]]:
        """A copy, and the original of each of its tensors."""
        copy = copy_model(self.model)
        return copy, dict(zip(_values(copy.graph), _values(self.model.graph), strict=True))

    def _exported(self, model: Model) -> onnx.ModelProto:
        proto = export_model(model, self._spill.tensor, no_unlisted=self._lists_weights)
        _type_outputs(proto)
        _forget_missing_inputs(proto)
        return proto


def _walk(graph: Graph) -> Iterator[Node]:
    """As `Graph.walk`, but the call of a local function is one node."""
    for node in graph.nodes:
        for inner in node.subgraphs:
            yield from _walk(inner)
        yield node


def _values(graph: Graph) -> Iterator[Value]:
    yield from (value for inner in graph.graphs() for value in inner.inputs)
    yield from (value for node in _walk(graph) for value in node.outputs)


def _can_be_given(value: Value) -> bool:
    return value.is_constant or (bool(value.dtype) and value.shape is not None)


def _results_inside(node: Node) -> list[Value]:
    """A subgraph must compute its outputs itself."""
    return [value for graph in node.subgraphs for value in graph.outputs]


def _keep(graph: Graph, kept: set[Node]) -> list[Node]:
    nodes = []
    for node in graph.nodes:
        for inner in node.subgraphs:
            inner.nodes = _keep(inner, kept)
        nodes += [node] if node in kept else [each for inner in node.subgraphs for each in inner.nodes]
    return nodes


def _outputs_of(node: Node, read: Iterable[Value], results: set[Value]) -> list[Value]:
    """What only missing nodes read. An output that was unused stays so, since that may be why the builder fails."""
    named = [value for value in node.outputs if value.name]
    used = [value for value in named if value.is_used] or named
    return [value for value in used if value in results or value not in read]


def _name_apart(model: Model, values: Iterable[Value]) -> None:
    """Tensors from two subgraphs may share a name, and trtexec takes no comma or quote in that of an input."""
    taken = set()
    for value in (value for value in values if value.name):
        if value.name in taken:
            value.name = model.fresh(value.name)
        if value.is_input and value.declared is None and ("," in value.name or "'" in value.name):
            value.name = model.fresh("input")
        taken.add(value.name)


def _type_outputs(proto: onnx.ModelProto) -> None:
    """ONNX's inference knows the types of lists. What a plugin gives is taken for FLOAT."""
    tensors = (info for info in proto.graph.output if info.type.HasField("tensor_type"))
    untyped = [info for info in tensors if not info.type.tensor_type.elem_type]
    if not untyped:
        return
    for info in untyped:
        info.ClearField("type")
    inferred = {}
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        inferred = {info.name: info.type for info in onnx.shape_inference.infer_shapes(proto).graph.output}
    for info in untyped:
        if info.name in inferred and inferred[info.name].WhichOneof("value"):
            info.type.CopyFrom(inferred[info.name])
        else:
            info.type.tensor_type.elem_type = onnx.TensorProto.FLOAT


def _forget_missing_inputs(proto: onnx.ModelProto) -> None:
    """A repaired model records statements about its inputs, and a build refuses one about an input that is gone."""
    stated, inputs, stale = Stated.of(proto), {info.name for info in proto.graph.input}, onnx.ModelProto()
    ranges = {name: bounds for name, bounds in stated.ranges.items() if name not in inputs}
    Stated(ranges, {name: shape for name, shape in stated.max_shapes.items() if name not in inputs}).record(stale)
    keys = {entry.key for entry in stale.metadata_props}
    for entry in [entry for entry in proto.metadata_props if entry.key in keys]:
        proto.metadata_props.remove(entry)
