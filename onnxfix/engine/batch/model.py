"""The whole model, node by node, from the inputs that get the batch to the outputs that then have it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import onnx
from onnx import numpy_helper

from ... import ops
from ...errors import OnnxfixError
from ...facts import infer_graph
from ...model.exporter import export_model, value_info
from ...model.graph import Node, Unknown, Value
from ...model.importer import import_model
from ...model.pruning import prune
from .editor import Editor, Mixes, Place
from .operators import FOLLOWERS


@dataclass(frozen=True)
class Batch:
    one_sample: onnx.ModelProto
    model: onnx.ModelProto
    input_axes: Mapping[str, int]
    output_axes: Mapping[str, int]
    positions: list[int]  # for each node of `model`, the index of the node of `one_sample` that it serves


def give_batch(proto: onnx.ModelProto, input_axes: Mapping[str, int], name: str) -> Batch:
    """The inputs are 1 long on these axes. Raises `OnnxfixError` at a node that does not keep samples apart."""
    model = import_model(proto)
    graph = model.graph
    infer_graph(graph)
    prune(graph)
    editor = Editor(model, {value: Place(input_axes[value.name]) for value in graph.feeds if value.name in input_axes})
    for node in graph.nodes:
        try:
            _follow(node, editor)
        except Unknown as reason:
            raise _declined(node, str(reason)) from None
    graph.nodes = editor.nodes
    for value in graph.outputs:
        if value in editor.places and value.dims[editor.places[value].axis] != 1:
            assert value.producer is not None
            raise _declined(value.producer, f"the output {value.name} has no axis of its own for the batch")
    for value in (*graph.feeds, *graph.outputs):
        if value in editor.places:
            value.declared = _with_batch(value, editor.places[value].axis, name)
    prune(graph)
    batched = export_model(model, numpy_helper.from_array)
    del batched.graph.value_info[:]
    output_axes = {value.name: editor.places[value].axis for value in graph.outputs if value in editor.places}
    return Batch(proto, batched, input_axes, output_axes, [node.origin.index for node in graph.nodes if node.origin])


def _declined(node: Node, reason: str) -> OnnxfixError:
    place = f"{node.origin.op} at node {node.origin.label}" if node.origin else node.op
    return OnnxfixError(f"can't give the model a dynamic batch past {place}: {reason}. Export it with a dynamic batch")


def _follow(node: Node, editor: Editor) -> None:
    if node.op in ops.RANDOM:
        raise Mixes("all samples would share its random numbers")
    if editor.places.keys().isdisjoint(node.reads()):
        editor.nodes.append(node)
    elif node.kind in ops.MEASURING:
        _measure_one_sample(node, editor)
    elif node.kind in FOLLOWERS:
        found = FOLLOWERS[node.kind](node, editor)
        places = found if isinstance(found, list) else [found] * len(node.outputs)
        editor.places.update(zip(node.outputs, places, strict=False))
        editor.nodes.append(node)
    else:
        raise Mixes("it is not known to keep samples apart")


def _measure_one_sample(node: Node, editor: Editor) -> None:
    """What is computed from sizes stays as it was, and the nodes that need room for the batch multiply by it."""
    data, result = node.input(0), node.output
    if result.is_constant:
        known = Value.of("", result.array)
        editor.nodes.append(Node("Constant", [], [result], {"value": known}, node.opset, node.origin))
        return
    axes = list(range(data.rank))[node.attr("start", 0) : node.attr("end")]
    if node.op == "Size":
        raise Mixes("it counts the elements of all samples")
    if editor.places[data].axis in axes:
        of_all = editor.emit(node, "Shape", data, **node.attrs)
        factors = editor.factors(node, axes.index(editor.places[data].axis), len(axes))
        node = Node("Div", [of_all, factors], [result], {}, node.opset, node.origin)
    editor.nodes.append(node)


def _with_batch(value: Value, axis: int, name: str) -> onnx.ValueInfoProto:
    info = value_info(value)
    if value.declared and len(value.declared.type.tensor_type.shape.dim) == value.rank:
        info.CopyFrom(value.declared)
    info.type.tensor_type.shape.dim[axis].dim_param = name
    return info
