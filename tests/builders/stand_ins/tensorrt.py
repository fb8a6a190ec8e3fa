"""Stands in for one release of the `tensorrt` module. It has only the names that that release has."""

import enum
import json
import os
import re
import time
from pathlib import Path
from types import SimpleNamespace

__version__ = "RELEASE"  # the fixture fills it in
_VERSION = tuple(map(int, __version__.split(".")[:2]))
_HAS_GPU = True

NetworkDefinitionCreationFlag = enum.IntEnum(
    "NetworkDefinitionCreationFlag", {"EXPLICIT_BATCH": 0} if (6, 0) <= _VERSION < (11, 0) else {}
)
_FLAGS = ["FP16", "INT8", *(["OBEY_PRECISION_CONSTRAINTS"] if _VERSION >= (8, 2) else [])]
BuilderFlag = enum.IntEnum("BuilderFlag", _FLAGS if _VERSION < (11, 0) else [])
float32 = "float32"

if _VERSION < (11, 0):

    class IInt8EntropyCalibrator2:
        pass


class Logger:
    ERROR, WARNING = 1, 2

    def __init__(self, severity):
        self.severity = severity


class _Config:
    __slots__ = ("flags", "profile", "int8_calibrator", *(["max_workspace_size"] if _VERSION < (10, 0) else []))

    def __init__(self):
        self.flags, self.profile = [], None

    def set_flag(self, flag):
        self.flags.append(flag)

    def add_optimization_profile(self, profile):
        self.profile = profile


class _Profile(dict):
    def set_shape(self, name, smallest, usual, largest):
        self[name] = ["shape", smallest, usual, largest]

    def set_shape_input(self, name, smallest, usual, largest):
        self[name] = ["values", smallest, usual, largest]


class _Layer:
    name, num_outputs, precision, output_type = "twice", 1, None, None

    def set_output_type(self, index, dtype):
        self.output_type = dtype


class Builder:
    def __init__(self, logger):
        if not _HAS_GPU:
            raise TypeError("pybind11::init(): factory function returned nullptr")

    def create_network(self, flags=0):
        explicit = bool(flags) or _VERSION >= (10, 0)
        return SimpleNamespace(explicit=explicit, model=None, num_layers=1, get_layer=[_Layer()].__getitem__)

    if _VERSION < (8, 0):

        def build_cuda_engine(self, network):
            return _engine({"fp16": self.fp16_mode, "batch": self.max_batch_size}, self.max_workspace_size)

    if _VERSION >= (6, 0):
        create_builder_config = _Config
        create_optimization_profile = _Profile

    if (6, 0) <= _VERSION < (10, 0):

        def build_engine(self, network, config):
            return _build(network, config)

    if _VERSION >= (8, 0):

        def build_serialized_network(self, network, config):
            engine = _build(network, config)
            return engine and engine.serialize()


def _build(network, config):
    trouble = network.model.get("build", {})
    os.write(2, f"{trouble.get('log', '')}\n".encode())
    if "signal" in trouble:
        os.kill(os.getpid(), trouble["signal"])
    if "pid_file" in trouble:
        time.sleep(60)
    dynamic = [name for name, dims in network.model["inputs"].items() if -1 in dims]
    if trouble or any(name not in (config.profile or {}) for name in dynamic):
        return None
    workspace = getattr(config, "max_workspace_size", 0 if _VERSION < (8, 4) else 1 << 32)
    flags, layer = {flag.name for flag in config.flags}, network.get_layer(0)
    settings = {"fp16": "FP16" in flags, "profile": config.profile}
    if "INT8" in flags:
        calibrator = getattr(config, "int8_calibrator", None)
        settings["int8"] = calibrator.read_calibration_cache().decode() if calibrator else "from the model"
    if "OBEY_PRECISION_CONSTRAINTS" in flags:
        settings["pinned"] = [layer.precision, layer.output_type]
    return _engine(settings, workspace)


def _engine(settings, workspace):
    return SimpleNamespace(serialize=lambda: json.dumps(settings).encode()) if workspace > 16 << 20 else None


class OnnxParser:
    def __init__(self, network, logger):
        self._network, self._errors = network, []

    @property
    def num_errors(self):
        return len(self._errors)

    def get_error(self, number):
        fields = {"node": 0, "func": "importMul", "code": "ErrorCode.UNSUPPORTED_NODE", "desc": self._errors[number]}
        if _VERSION >= (10, 0):
            fields |= {"node_name": "twice", "node_operator": "Mul"}
        return SimpleNamespace(**{name: (lambda value=value: value) for name, value in fields.items()})

    def parse(self, data, folder="."):
        model = self._network.model = json.loads(re.search(rb"<<(.*?)>>", data)[1])
        if self._network.explicit != (_VERSION >= (7, 0)):
            self._errors.append("wrong kind of batch")
        self._errors += [f"Failed to open file: {name}" for name in model["data"] if not Path(folder, name).exists()]
        self._errors += model.get("refusals", [])
        return not self._errors

    if _VERSION >= (7, 2):

        def parse_from_file(self, path):
            return self.parse(Path(path).read_bytes(), Path(path).parent)
