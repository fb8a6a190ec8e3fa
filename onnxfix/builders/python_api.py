"""The `tensorrt` and `tensorrt_rtx` modules as builders. They run in a child, because they can abort."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import scratch
from ..child import ChildFailed, run_in_child
from ..settings import Settings
from ..targets import Target
from .base import WORKSPACE_MIB, Attempt, Exported, NotRun, Profile, Status, version_of
from .engine_types import EngineTypes, Version

if TYPE_CHECKING:
    import numpy as np

_IMPORT_SECONDS = 120


@dataclass(frozen=True)
class PythonApi:
    name: str
    module: str
    release: str

    @contextlib.contextmanager
    def open(self, model: Path, target: Target | None, settings: Settings) -> Iterator[_Session]:
        with scratch.folder() as folder:
            yield _Session(self, model.absolute(), folder)


def search() -> Iterator[PythonApi]:
    if importlib.util.find_spec("tensorrt"):
        with contextlib.suppress(ChildFailed):  # installed, but with no GPU or driver to build on
            yield PythonApi("tensorrt", "tensorrt", run_in_child(_working_release, timeout=_IMPORT_SECONDS))
    if importlib.util.find_spec("tensorrt_rtx"):
        yield PythonApi("TensorRT-RTX", "tensorrt_rtx", "rtx")


def _working_release() -> str:
    trt = importlib.import_module("tensorrt")
    trt.Builder(trt.Logger(trt.Logger.ERROR))
    return ".".join(trt.__version__.split(".")[:3])


@dataclass(frozen=True)
class _Session:
    builder: PythonApi
    model: Path
    folder: Path
    can_run: bool = False  # that would take a CUDA binding

    @property
    def engine(self) -> Path:
        return self.folder / "model.engine"

    @property
    def log(self) -> Path:
        return self.folder / "build.log"

    def build(self, profile: Profile, types: EngineTypes, timeout: float) -> Attempt:
        banner = "TensorRT-RTX" if self.builder.release == "rtx" else f"TensorRT version: {self.builder.release}"
        self.log.write_text(f"{banner}\n")
        status: Status
        try:
            status, detail = run_in_child(_build, self, profile, types, timeout=timeout), ""
        except ChildFailed as failure:
            status = "timeout" if failure.timed_out else "crashed"
            detail = str(failure)
        scratch.require_room()  # or the log, and with it the verdict, may be cut short
        size = self.engine.stat().st_size if status == "built" else 0
        return Attempt(status, self.log.read_text("utf-8", "replace"), detail=detail, engine_bytes=size)

    def fetch_engine(self, destination: Path) -> None:
        shutil.copyfile(self.engine, destination)

    def run(
        self, profile: Profile, feed: Mapping[str, np.ndarray], output_types: Mapping[str, np.dtype]
    ) -> tuple[Exported, str]:
        raise NotRun("only trtexec runs engines")


def _build(session: _Session, profile: Profile, types: EngineTypes) -> Status:
    """In the child. TensorRT's own logger writes straight to the file, so the log outlives a crash."""
    log = os.open(session.log, os.O_WRONLY | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    trt = importlib.import_module(session.builder.module)
    version = version_of(session.builder.release) or (11, 0)  # TensorRT-RTX has the interface of 11
    logger = trt.Logger(trt.Logger.WARNING)
    if hasattr(trt, "init_libnvinfer_plugins"):
        trt.init_libnvinfer_plugins(logger, "")
    builder = trt.Builder(logger)
    if version < (7, 0):
        network = builder.create_network()
    elif version < (10, 0):
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))
    else:
        network = builder.create_network(0)
    parser = trt.OnnxParser(network, logger)
    if not _parse(parser, session.model):
        for error in map(parser.get_error, range(parser.num_errors)):
            os.write(log, f"{_describe(error)}\n".encode())
        return "parse failed"
    calibrator = _calibrator(trt, types.calibration_cache(version))  # it must outlive the build
    if version < (7, 0):
        engine = _build_implicit(builder, network, profile, types.switches(version), calibrator)
    else:
        config = _config(trt, version, builder, profile, types.switches(version), calibrator)
        _pin(trt, network, config, types.pins(version))
        engine = _build_explicit(version, builder, network, config)
    if engine is None:
        return "build failed"
    session.engine.write_bytes(engine)
    return "built"


def _parse(parser: Any, model: Path) -> bool:
    if hasattr(parser, "parse_from_file"):
        return parser.parse_from_file(str(model))
    os.chdir(model.parent)  # where 7.1 looks for external data
    return parser.parse(model.read_bytes())


def _describe(error: Any) -> str:
    """As releases from 10 print an error; those before 8 print only the object's address."""
    node = str(error.node())
    if hasattr(error, "node_name"):
        node += f" with name: {error.node_name()} and operator: {error.node_operator()}"
    code = str(error.code()).rpartition(".")[2]
    return f"In node {node} ({error.func()}): {code}: {error.desc()}"


def _calibrator(trt: Any, cache: bytes) -> Any:
    """One that has no data, and only hands over the cache. None where there is no cache."""
    if not cache:
        return None

    class FromCache(trt.IInt8EntropyCalibrator2):
        def get_batch_size(self) -> int:
            return 1

        def get_batch(self, *names: Any) -> None:
            return None

        def read_calibration_cache(self) -> bytes:
            return cache

        def write_calibration_cache(self, content: Any) -> None:
            pass

    return FromCache()


def _build_implicit(builder: Any, network: Any, profile: Profile, switches: list[str], calibrator: Any) -> Any:
    builder.max_workspace_size = WORKSPACE_MIB << 20
    builder.max_batch_size = profile.largest_batch
    builder.fp16_mode = "fp16" in switches
    if calibrator:
        builder.int8_mode, builder.int8_calibrator = True, calibrator
    engine = builder.build_cuda_engine(network)
    return None if engine is None else engine.serialize()


def _config(trt: Any, version: Version, builder: Any, profile: Profile, switches: list[str], calibrator: Any) -> Any:
    config = builder.create_builder_config()
    if version < (8, 4):
        config.max_workspace_size = WORKSPACE_MIB << 20
    for switch in switches:
        config.set_flag(getattr(trt.BuilderFlag, switch.upper()))
    if calibrator:
        config.int8_calibrator = calibrator
    if profile.ranges:
        sizes = builder.create_optimization_profile()
        for name, bounds in profile.ranges.items():
            set_range = sizes.set_shape_input if name in profile.shape_tensors else sizes.set_shape
            set_range(name, *map(list, bounds))
        config.add_optimization_profile(sizes)
    return config


def _pin(trt: Any, network: Any, config: Any, names: Collection[str]) -> None:
    """As trtexec's --layerPrecisions and --layerOutputTypes do."""
    if not names:
        return
    config.set_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
    for layer in map(network.get_layer, range(network.num_layers)):
        if layer.name in names:
            layer.precision = trt.float32
            for index in range(layer.num_outputs):
                layer.set_output_type(index, trt.float32)


def _build_explicit(version: Version, builder: Any, network: Any, config: Any) -> Any:
    if version >= (8, 0):
        return builder.build_serialized_network(network, config)
    engine = builder.build_engine(network, config)
    return None if engine is None else engine.serialize()
