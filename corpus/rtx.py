"""A real parse and build by TensorRT-RTX, which needs no GPU. It shares no code with onnxfix's builders."""

import faulthandler
import os
import pickle
import platform
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np
import onnx

from .cases import FOLDER, Arrays, Verdict

# Where NVIDIA publishes the package. There, its absence is an error and no reason to skip a build.
INSTALLABLE = sys.platform in ("linux", "win32") and platform.machine() in ("x86_64", "AMD64")

_SECONDS = 300


def build(model: onnx.ModelProto, feeds: list[Arrays]) -> Verdict:
    """Build an engine whose profile covers the feeds."""
    worker = _worker()
    assert worker.stdin and worker.stdout
    pickle.dump((model.SerializeToString(), feeds), worker.stdin)
    worker.stdin.flush()
    try:
        return pickle.load(worker.stdout)
    except EOFError:
        _worker.cache_clear()
        worker.communicate()
        return Verdict(False, message=f"it crashed, or gave no answer in {_SECONDS} seconds", stage="build")


@cache
def _worker() -> subprocess.Popen[bytes]:
    """A process of its own, since TensorRT can abort. It is kept, since starting it takes longer than most builds."""
    if not find_spec("tensorrt_rtx"):
        raise RuntimeError("TensorRT-RTX is missing: install onnxfix[rtx]")
    command = [sys.executable, "-m", "corpus.rtx"]
    return subprocess.Popen(command, cwd=FOLDER.parent, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def _serve() -> None:
    """In the worker: answer each request, until the other end is closed."""
    import tensorrt_rtx as trt

    errors: list[str] = []

    class Logger(trt.ILogger):
        def log(self, severity: Any, message: str) -> None:
            if severity <= trt.ILogger.ERROR:
                errors.append(message)

    logger = Logger()
    answers = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # what the library prints must not get among the answers
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        content, feeds = pickle.load(sys.stdin.buffer)
        errors.clear()
        faulthandler.dump_traceback_later(_SECONDS, exit=True)
        pickle.dump(_judge(trt, logger, errors, content, feeds), answers)
        faulthandler.cancel_dump_traceback_later()


def _judge(trt: Any, logger: Any, errors: list[str], content: bytes, feeds: list[Arrays]) -> Verdict:
    builder = trt.Builder(logger)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(content):
        error = parser.get_error(0)
        return Verdict(False, error.node_operator(), f"{error.func()}: {error.desc()}")
    inputs = [network.get_input(index) for index in range(network.num_inputs)]
    shape_inputs = frozenset(tensor.name for tensor in inputs if tensor.is_shape_tensor)
    config = builder.create_builder_config()
    config.add_optimization_profile(_profile(builder, network, feeds))
    if builder.build_serialized_network(network, config) is None:
        return Verdict(False, message=f"no engine: {' '.join(errors)}", stage="build", shape_inputs=shape_inputs)
    tensors = [*inputs, *map(network.get_output, range(network.num_outputs))]
    return Verdict(True, ports={tensor.name: tuple(tensor.shape) for tensor in tensors}, shape_inputs=shape_inputs)


def _profile(builder: Any, network: Any, feeds: list[Arrays]) -> Any:
    profile = builder.create_optimization_profile()
    for tensor in map(network.get_input, range(network.num_inputs)):
        if tensor.is_shape_tensor:
            values = feeds[0][tensor.name].astype(int).ravel().tolist()
            profile.set_shape_input(tensor.name, values, values, values)
        elif -1 in tuple(tensor.shape):
            shapes = np.array([feed[tensor.name].shape for feed in feeds])
            profile.set_shape(tensor.name, shapes.min(0).tolist(), shapes[0].tolist(), shapes.max(0).tolist())
    return profile


if __name__ == "__main__":
    _serve()
