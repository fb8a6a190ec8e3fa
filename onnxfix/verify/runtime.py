"""Run one model. Everything here but `isolated` and `in_child` belongs in a child process."""

from __future__ import annotations

import copy
import os
import re
import threading
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
import onnx

from .. import ops
from ..child import run_in_child
from ..facts.onnx_runtime import load_onnxruntime, open_session
from ..model.external import stored_tensors
from ..model.reader import data_files, load_unchecked
from ..model.structure import graphs_of
from ..model.weights import byte_size, extent_of
from ..model.writer import as_file
from .interface import inputs_of, outputs_of
from .nms_plugins import has_nms_plugin, put_references

Result = TypeVar("Result")

# How a model is run: as it is; without the annotations that onnxruntime trips over; or in onnx.reference.
Mode = Literal["as is", "lenient", "reference"]

TIMEOUT_SECONDS = 120.0  # and a second more for each megabyte
SMALL_MODEL_BYTES = 16 << 20

# How onnxruntime words that it lacks a kernel or an opset.
_LACKS_SUPPORT = re.compile("NOT_IMPLEMENTED|official released onnx opset|Opset \\d+ is under development", re.I)
_OLDEST_RUNTIME_IR = 10
_THREADED_BYTES = 1 << 20
_LOOP_SECONDS = 2


class DoesNotRun(Exception):
    """The runtime refused the model or its inputs. The text is one line."""

    def __init__(self, message: str, lacks_support: bool = False) -> None:
        super().__init__(message)
        self.lacks_support = lacks_support  # the model may be valid: onnxruntime has no such kernel or opset


def isolated(function: Callable[..., Result], path: Path, *args: Any) -> Result:
    """`function(path, *args)` in a child, with time in proportion to the model."""
    size = sum(file.stat().st_size for file in (path, *data_files(path)))
    return in_child(function, path, *args, timeout=TIMEOUT_SECONDS + size / 1e6)


def in_child(function: Callable[..., Result], *args: Any, timeout: float) -> Result:
    return run_in_child(function, *args, timeout=timeout, warm_up=load_onnxruntime)


class Runner:
    """A model that is ready to run."""

    def __init__(self, path: Path, model: onnx.ModelProto, furthest: Mode, saturates: bool) -> None:
        self.inputs = inputs_of(model.graph)
        self.outputs = outputs_of(model.graph)
        weights = sum(map(byte_size, stored_tensors(model)))
        self.small = weights < SMALL_MODEL_BYTES
        self._threads = 1 if weights < _THREADED_BYTES else 0  # 0 is one for each core
        self._saturates = saturates
        self.mode: Mode = "as is"
        try:
            with as_file(_runnable(model) if has_nms_plugin(model) else path) as file:
                self._session = _open(file, self._threads, self._saturates)
        except DoesNotRun as error:
            if furthest == "as is":
                raise
            self._session = self._open_anyhow(path, model, furthest, error)

    def run(self, feed: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs for these inputs, which are cast to the types that this model declares."""
        names = [port.name for port in self.outputs]
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")
                fed = {port.name: port.cast(feed[port.name]) for port in self.inputs}
                values = self._session.run(names, fed)
        except Exception as error:
            raise DoesNotRun(one_line(error)) from None
        # The elements of a sequence from onnxruntime 1.23 may lie in the memory of the inputs, and not keep it alive.
        owned = [copy.deepcopy(value) if isinstance(value, list) else value for value in values]
        return dict(zip(names, owned, strict=True))

    def _open_anyhow(self, path: Path, model: onnx.ModelProto, furthest: Mode, refusal: DoesNotRun) -> Any:
        """A session in the first of the other modes, up to `furthest`, that takes the model."""
        if not refusal.lacks_support:
            self.mode = "lenient"
            try:
                with as_file(_runnable(model)) as plain:
                    return _open(plain, self._threads, self._saturates)
            except DoesNotRun as error:
                refusal = error
        if furthest != "reference" or not self.small or not refusal.lacks_support:
            raise refusal
        from onnx.reference import ReferenceEvaluator

        self.mode = "reference"
        try:
            return ReferenceEvaluator(onnx.load(path, format="protobuf"))
        except Exception:
            raise refusal from None


class Fragment:
    """A few nodes that are ready to run. Random ones always draw the same."""

    def __init__(self, model: onnx.ModelProto, saturates: bool) -> None:
        self._session = open_in_memory(model, threads=1, saturates=saturates)
        self._inputs = [info.name for info in self._session.get_inputs()]
        self._outputs = [info.name for info in model.graph.output]
        self._may_loop = b"Loop" in model.SerializeToString()

    def run(self, tensors: Mapping[str, Any]) -> dict[str, Any]:
        options = load_onnxruntime().RunOptions()
        stop = threading.Timer(_LOOP_SECONDS, setattr, (options, "terminate", True))
        if self._may_loop:  # on made-up values, a loop may never end
            stop.start()
        try:
            values = self._session.run(self._outputs, {name: tensors[name] for name in self._inputs}, options)
        except Exception as error:
            if options.terminate:
                raise DoesNotRun("its loop does not end on made-up inputs", lacks_support=True) from None
            raise DoesNotRun(one_line(error)) from None
        finally:
            stop.cancel()
        return dict(zip(self._outputs, values, strict=True))


def open_in_memory(model: onnx.ModelProto, threads: int, saturates: bool = False, in_order: bool = False) -> Any:
    """A session for a model that has no file, in which random nodes always draw the same. It edits the model.

    `in_order` runs the nodes as they are listed. Otherwise those that only lead to an extra output run last, and hold
    on to what they read until then.
    """
    for tensor in stored_tensors(model):
        if extent := extent_of(tensor):
            tensor.raw_data, tensor.data_location = extent.read().tobytes(), onnx.TensorProto.DEFAULT
            del tensor.external_data[:]
    for node in (node for graph in graphs_of(model.graph) for node in graph.node):
        if node.op_type in ops.RANDOM and all(attribute.name != "seed" for attribute in node.attribute):
            node.attribute.append(onnx.helper.make_attribute("seed", 1.0))
    return _open(_runnable(model).SerializeToString(), threads, saturates, in_order)


def checker_fault(path: Path) -> str:
    """What onnx's full check holds against the model, or ""."""
    try:
        if not _passes_without_weights(path):
            onnx.checker.check_model(os.fspath(path), full_check=True)
    except Exception as error:
        return one_line(error)
    return ""


def one_line(error: Exception) -> str:
    """Without onnxruntime's prefix, its C++ signatures, or the name of a temporary file."""
    text = " ".join(str(error).split())
    text = re.sub(r"\[ONNXRuntimeError\] : \d+ : |Load model from .*? failed:", "", text)
    text = re.sub(r"\S*\.(cc|h):\d+ ([\w<>,*& ]*::[\w:<>,*&~ ]*\(.*?\)( const)?( \[with .*?\])? )?", "", text)
    if len(text) > 400:
        return f"{text[:150]} ... {text[-245:]}"
    return text or type(error).__name__


def _passes_without_weights(path: Path) -> bool:
    """Whether a large model passes the checker with its weights left on disk.

    The checker would read the file whole, but takes on trust a tensor whose location starts with #.
    """
    if path.stat().st_size < SMALL_MODEL_BYTES:
        return False
    model = load_unchecked(path)
    for tensor in stored_tensors(model):
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = "#"
    try:
        onnx.checker.check_model(model, full_check=True)
    except Exception:
        return False
    return True


def _runnable(original: onnx.ModelProto) -> onnx.ModelProto:
    """Stale `value_info`, repeated node names, a new IR version and NMS plugins would stop onnxruntime."""
    model = onnx.ModelProto()
    model.CopyFrom(original)
    put_references(model)
    model.ir_version = min(max(model.ir_version, 4), _OLDEST_RUNTIME_IR)
    for graph in graphs_of(model.graph):
        del graph.value_info[:]
        for node in graph.node:
            node.ClearField("name")
    for output in model.graph.output:
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.ClearField("shape")
    return model


def may_saturate(model: onnx.ModelProto) -> bool:
    """On x86 without VNNI, onnxruntime's products of UINT8 and INT8 overflow unless it is asked to be exact."""
    signed = {tensor.name for tensor in model.graph.initializer if tensor.data_type == onnx.TensorProto.INT8}
    products = (node for node in model.graph.node if node.op_type in ops.INTEGER_PRODUCTS)
    # Input 2 is the data's zero point. Asked to be exact, it has no kernel for data that is INT8 too.
    return any(not signed.isdisjoint(node.input) and signed.isdisjoint(node.input[2:3]) for node in products)


def _open(model: Path | bytes, threads: int, saturates: bool, in_order: bool = False) -> Any:
    runtime = load_onnxruntime()
    runtime.set_default_logger_severity(4)
    runtime.disable_telemetry_events()  # the caller may have imported it before we could switch that off
    try:
        source = model if isinstance(model, bytes) else os.fspath(model)
        return open_session(runtime, source, threads, saturates, in_order)
    except Exception as error:
        raise DoesNotRun(one_line(error), lacks_support=bool(_LACKS_SUPPORT.search(str(error)))) from None
