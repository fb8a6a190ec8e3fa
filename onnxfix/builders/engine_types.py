"""The precision that a builder is asked for. Release 11 and TensorRT-RTX take it from the model alone."""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import onnx
from onnx import TensorProto

from ..model import dtypes, precision_record
from ..model.external import stored_tensors
from ..model.structure import graphs_of
from ..settings import Settings

Version = tuple[int, ...]

_STRONGLY_TYPED: Version = (11, 0)
_FIRST_TO_PIN: Version = (8, 4)
# The first release with each switch. Before 8.0, --int8 would make up its own scales, whatever the Q/DQ nodes say.
_FIRST_WITH: dict[str, Version] = {"fp16": (5, 1), "int8": (8, 0), "fp8": (8, 6), "int4": (10, 1)}
_SWITCHES: dict[int, str] = {TensorProto.INT4: "int4", TensorProto.FLOAT8E4M3FN: "fp8"}
_TYPES_BY_PREFIX = {"TRT_INT4": TensorProto.INT4, "TRT_FP8": TensorProto.FLOAT8E4M3FN}


@dataclass(frozen=True)
class EngineTypes:
    wanted: frozenset[str] = frozenset()  # of the keys of _FIRST_WITH
    fp32_layers: tuple[str, ...] = ()
    scales: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, model: onnx.ModelProto, settings: Settings) -> EngineTypes:
        nodes = [node for graph in graphs_of(model.graph) for node in graph.node]
        wanted = set(_quantized_types(model, [*nodes, *(node for each in model.functions for node in each.node)]))
        layers: tuple[str, ...] = ()
        if settings.precision == "fp16":
            wanted.add("fp16")
            kept = precision_record.kept_in_fp32(model)
            layers = tuple(node.name for node in nodes if node.name and not kept.isdisjoint(node.output))
        return cls(frozenset(wanted), layers, precision_record.int8_scales(model))

    def switches(self, version: Version) -> list[str]:
        """trtexec's flags, without their dashes. In capitals they are the members of BuilderFlag."""
        if version >= _STRONGLY_TYPED:
            return []
        switches = [name for name, first in _FIRST_WITH.items() if name in self.wanted and version >= first]
        return [*switches, "int8"] if self.calibration_cache(version) and "int8" not in switches else switches

    def pins(self, version: Version) -> tuple[str, ...]:
        return self.fp32_layers if _FIRST_TO_PIN <= version < _STRONGLY_TYPED else ()

    def calibration_cache(self, version: Version) -> bytes:
        """Empty where the model has no scales. trtexec reads it with an entropy calibrator, so it must name that."""
        if not self.scales or version >= _STRONGLY_TYPED:
            return b""
        lines = [f"{name}: {struct.pack('>f', scale).hex()}\n" for name, scale in self.scales.items()]
        major, minor = version
        return "".join([f"TRT-{major}{minor:0{len(str(major))}}00-EntropyCalibration2\n", *lines]).encode()

    def cache_beside(self, model: Path, version: Version) -> Path | None:
        """It is named after its contents, so it can never take the place of another."""
        content = self.calibration_cache(version)
        digest = hashlib.sha1(content, usedforsecurity=False).hexdigest()
        return model.with_name(f"{model.stem[:200]}.{digest[:8]}.cache") if content else None


def _quantized_types(model: onnx.ModelProto, nodes: list[onnx.NodeProto]) -> Iterator[str]:
    """What each Q/DQ node quantizes to. Its stored values, its zero point or its attribute tell that."""
    quantizers = [node for node in nodes if node.op_type.endswith(("QuantizeLinear", "DequantizeLinear"))]
    if not quantizers:
        return
    types = {tensor.name: tensor.data_type for tensor in stored_tensors(model)}
    for node in nodes:
        if node.op_type == "Constant" and node.attribute and node.output:
            types[node.output[0]] = node.attribute[0].t.data_type
    for node in quantizers:
        named = [types.get(name, 0) for name in node.input[::2]]
        named += [attribute.i for attribute in node.attribute if attribute.name == "output_dtype"]
        named += [dtype for prefix, dtype in _TYPES_BY_PREFIX.items() if node.op_type.startswith(prefix)]
        dtype = next((each for each in named if each in _SWITCHES), dtypes.UNKNOWN)
        types.update(dict.fromkeys(node.output if node.op_type.endswith("QuantizeLinear") else (), dtype))
        yield _SWITCHES.get(dtype, "int8")
