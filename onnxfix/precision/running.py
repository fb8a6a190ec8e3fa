"""Run a graph in onnxruntime with honest FP16, and without writing its weights anywhere."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from .. import ops
from ..child import ChildFailed
from ..model.dtypes import FLOAT, FLOAT16
from ..model.exporter import export_model
from ..model.external import stored_tensors
from ..model.graph import Graph, Model, Node, Value
from ..model.weights import Spill, byte_size, extent_of, is_plain, read_array
from ..verify.interface import inputs_of
from ..verify.runtime import TIMEOUT_SECONDS, DoesNotRun, in_child, one_line, open_in_memory
from .layers import layer_of
from .retyping import cast_node

Arrays = dict[str, Any]


def run(model: Model, feeds: Sequence[Arrays], spill: Spill) -> list[Arrays]:
    """The outputs for each feed. It edits the model, so pass a copy. Raises `DoesNotRun`."""
    for graph in list(model.graph.graphs()):
        _round_each_result(model, graph)
    proto = export_model(model, spill.tensor)
    megabytes = sum(map(byte_size, stored_tensors(proto))) / 1e6
    try:
        results = in_child(_run, proto, feeds, timeout=len(feeds) * (TIMEOUT_SECONDS + megabytes))
    except ChildFailed as failure:
        raise DoesNotRun(f"onnxruntime {failure}") from None
    if isinstance(results, str):
        raise DoesNotRun(results)
    return results


def _round_each_result(model: Model, graph: Graph) -> None:
    """Compute each FP16 layer in FP32 between two Casts. onnxruntime does that too, but leaves out the rounding."""
    nodes = []
    for node in graph.nodes:
        layer = layer_of(node)
        if layer is None or not layer.is_half or node.op in ops.MOVING | {"Cast", "ConstantOfShape"}:
            nodes.append(node)
            continue
        for index, value in layer.inputs.items():
            nodes.append(cast_node(model, value, FLOAT, node.origin))
            node.inputs[index] = nodes[-1].output
        if node.op == "DequantizeLinear" and node.attrs.pop("output_dtype", None):
            node.verbatim = False
        nodes.append(node)
        for value in layer.outputs:
            exact = node.outputs[node.outputs.index(value)] = Value(model.fresh(f"{value.name}/exact"), FLOAT)
            exact.producer = node
            nodes.append(Node("Cast", [exact], [value], {"to": FLOAT16}, model.opset))
    graph.nodes = nodes


def _run(proto: onnx.ModelProto, feeds: Sequence[Arrays]) -> list[Arrays] | str:
    """In the child. Text says why the model does not run."""
    ports, names = inputs_of(proto.graph), [info.name for info in proto.graph.output]
    weights = _feed_weights(proto.graph)
    try:
        session = open_in_memory(proto, threads=0, in_order=True)
        fed = ({port.name: port.cast(feed[port.name]) for port in ports} for feed in feeds)
        with np.errstate(over="ignore"):
            return [dict(zip(names, session.run(names, weights | feed), strict=True)) for feed in fed]
    except Exception as error:
        return one_line(error)


def _feed_weights(graph: onnx.GraphProto) -> Arrays:
    """Make inputs of the weights that are on disk. onnxruntime copies an initializer, and uses an input in place."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    constants = [node for node in graph.node if node.op_type == "Constant" and node.attribute[0].HasField("t")]
    stored |= {node.output[0]: node.attribute[0].t for node in constants}
    arrays = {name: read_array(tensor) for name, tensor in stored.items() if extent_of(tensor) and is_plain(tensor)}
    listed = {info.name for info in graph.input}
    for name in arrays.keys() - listed:
        graph.input.append(helper.make_tensor_value_info(name, stored[name].data_type, stored[name].dims))
    for entries, names in (
        (graph.initializer, [tensor.name for tensor in graph.initializer]),
        (graph.node, [node.output[0] if node.output else "" for node in graph.node]),
    ):
        for index in reversed(range(len(names))):
            if names[index] in arrays:
                del entries[index]
    return arrays
