"""Compare two models piece by piece, where a random draw or a discontinuity keeps them from agreeing as wholes.

A seam is a tensor that both models compute. The repaired model's own value of it is compared, and its readers get the
original's. So a rounding error cannot tip a rank or a quantization step, and all that lies behind is still compared.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper

from .. import ops
from ..facts import refresh
from ..model import dtypes
from ..model.graph import Graph, Node, Value
from ..model.importer import import_model
from .compare import SHARE, ranks_alike

_ON_A_BOUNDARY = 1e-3  # the share of elements that a rewritten discontinuity may round the other way
_PERIODIC = ("Cos", "Sin", "Tan")  # the last bit of a large phase is a large part of a period


@dataclass
class Seams:
    feeding: set[str] = field(default_factory=set)  # what a discontinuity reads
    stepped: set[str] = field(default_factory=set)  # what it gives
    random: set[str] = field(default_factory=set)
    rankings: dict[str, tuple[str, int]] = field(default_factory=dict)  # the indices of a TopK -> its input and axis

    @property
    def names(self) -> set[str]:
        return self.feeding | self.stepped | self.random

    def excused(self, name: str, before: Mapping[str, Any], actual: Any) -> bool:
        """Whether the repaired model's value of a tensor may differ as it does."""
        expected = before[name]
        if name in self.random:
            return True
        if name not in self.stepped or not isinstance(expected, np.ndarray) or expected.shape != np.shape(actual):
            return False
        differs = expected != actual
        if name in self.rankings:
            data, axis = self.rankings[name]
            differs = differs & np.logical_not(ranks_alike(before[data], expected, actual, axis))
        elif expected.dtype.kind == "f":
            differs = ~np.isclose(expected, actual, rtol=SHARE, atol=0, equal_nan=True)
        return bool(np.count_nonzero(differs) <= _ON_A_BOUNDARY * expected.size)


def find_seams(original: onnx.ModelProto, parts: Iterable[onnx.ModelProto], random: Collection[str]) -> Seams:
    """The tensors nearest to each discontinuity, and to each `random` draw, that the repair has kept."""
    model = import_model(original)
    refresh(model)
    kept = {name for part in parts for node in part.graph.node for name in node.output}
    readers: dict[Value, list[Value]] = {}
    for node in model.graph.nodes:
        for value in node.reads():
            readers.setdefault(value, []).extend(node.outputs)
    top_level = {value for node in model.graph.nodes for value in node.outputs if value.name and not value.is_constant}

    def nearest(values: Iterable[Value], neighbours: Callable[[Value], Iterable[Value]]) -> set[str]:
        seen, waiting = set(), list(values)
        while waiting:
            value = waiting.pop()
            if value in top_level and value not in seen:
                seen.add(value)
                waiting += () if value.name in kept else neighbours(value)
        return {value.name for value in seen} & kept

    def followers(value: Value) -> list[Value]:
        return readers.get(value, [])

    seams = Seams(random=nearest((value for value in top_level if value.name in random), followers))
    for node in model.graph.nodes:
        is_step = any(map(is_discontinuous, Graph([], [], [], [node]).walk()))
        if is_step or node.kind in _PERIODIC:
            seams.feeding |= nearest(node.reads(), lambda value: value.producer.reads() if value.producer else ())
        if is_step:
            seams.stepped |= nearest((value for value in node.outputs if value.is_used), followers)
            if node.op == "TopK":
                seams.rankings[node.outputs[-1].name] = (node.input(0).name, node.attr("axis", -1))
    return seams


def is_discontinuous(node: Node) -> bool:
    """Whether a rounding error in a float input can change the result by much."""
    data = [value for value in node.operands if not value.is_constant and not value.from_shape]
    if not any(value.dtype in (*dtypes.FLOATS, dtypes.UNKNOWN) for value in data):
        return False
    if node.op in ops.CASTS:
        return node.output.dtype not in dtypes.FLOATS
    if node.op == "GridSample":
        return node.attr("mode") == "nearest"
    if node.op == "MaxPool":
        return len(node.outputs) > 1
    return node.op in ops.STEPPING


def expose(model: onnx.ModelProto, names: Iterable[str]) -> None:
    """Make these tensors outputs too."""
    new = set(names) - {info.name for info in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(new))


def own_name(name: str) -> str:
    return f"{name} as the repair computes it"


def open_at(model: onnx.ModelProto, tensors: Mapping[str, np.ndarray]) -> None:
    """Make inputs of these tensors. What the model computes for each becomes an output, under its `own_name`."""
    graph = model.graph
    outputs = {info.name: info for info in graph.output}
    for node in graph.node:
        for position, name in enumerate(node.output):
            if name not in tensors:
                continue
            node.output[position] = own_name(name)
            output = outputs.get(name) or graph.output.add()
            dtype = output.type.tensor_type.elem_type or helper.np_dtype_to_tensor_dtype(tensors[name].dtype)
            output.name = own_name(name)
            graph.input.append(helper.make_tensor_value_info(name, dtype, None))
    del graph.value_info[:]
