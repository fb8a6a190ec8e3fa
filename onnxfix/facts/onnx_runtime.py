"""Load onnxruntime, and have it compute a node of constants. It runs in a child, since it crashes on some nodes."""

from __future__ import annotations

import functools
import os
from types import ModuleType
from typing import Any

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

from ..child import ChildFailed, run_in_child
from ..model.exporter import node_proto
from ..model.graph import Node, Unknown

_IR_VERSION = 10  # every onnxruntime that is allowed reads it
_SECONDS = 30


def run_node(node: Node) -> list[np.ndarray | None]:
    """The outputs of a standard node whose inputs are constant. Raises Unknown where they can't be had."""
    proto, inputs = node_proto(node, lambda index, _: f"input{index}")
    weights = [numpy_helper.from_array(x.array, name) for name, x in zip(proto.input, inputs, strict=True) if x]
    outputs = [onnx.ValueInfoProto(name=name) for name in proto.output if name]
    graph = helper.make_graph([proto], node.op, [], outputs, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", node.opset)], ir_version=_IR_VERSION)
    try:
        arrays = iter(run_in_child(_run, model.SerializeToString(), timeout=_SECONDS, warm_up=load_onnxruntime))
    except ChildFailed:
        raise Unknown(f"onnxruntime can't compute this {node.op} ahead") from None
    return [next(arrays) if name else None for name in proto.output]


def _run(model: bytes) -> list[np.ndarray]:
    runtime = load_onnxruntime()
    runtime.disable_telemetry_events()
    return open_session(runtime, model, threads=1, saturates=False).run(None, {})


def open_session(runtime: ModuleType, model: str | bytes, threads: int, saturates: bool, in_order: bool = False) -> Any:
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if saturates:
        options.add_session_config_entry("session.x64quantprecision", "1")
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED  # or that has no effect
    if in_order:
        options.execution_order = runtime.ExecutionOrder.PRIORITY_BASED
    options.intra_op_num_threads = threads
    options.enable_cpu_mem_arena = False
    options.enable_mem_reuse = False  # it would take dimensions of one name for equal
    options.log_severity_level = 4
    options.add_session_config_entry("session.load_model_format", "ONNX")  # whatever the file is called
    options.add_session_config_entry("session.disable_prepacking", "1")  # does not pay for a few runs
    return runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


@functools.cache
def load_onnxruntime() -> ModuleType:
    """Import it, and have it and onnx build their tables of operators, once: each child inherits them."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # its official builds report to Microsoft unless told not to
    import onnxruntime

    model = onnx.parser.parse_model(
        '<ir_version: 7, opset_import: ["": 13]> g (float[1] x) => (float[1] y) {y = Relu(x)}'
    )
    onnx.checker.check_model(model, full_check=True)
    open_session(onnxruntime, model.SerializeToString(), threads=1, saturates=False)
    return onnxruntime
