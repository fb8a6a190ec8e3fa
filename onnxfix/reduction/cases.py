"""A model with the sizes, and perhaps the arrays, that it is built and run with."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import onnx

from ..builders.model_inputs import ModelInput, model_inputs
from ..builders.profile import size_of
from ..errors import OnnxfixError
from ..facts.cost import Sizes
from ..model.graph import Unknown, Value
from ..model.structure import graphs_of
from ..settings import Settings, Shape
from ..verify import reference_run
from .parts import Part, Whole

Ranges = Mapping[str, tuple[Shape, ...]]  # min, opt and max
Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Case:
    proto: onnx.ModelProto
    ranges: Ranges
    arrays: Arrays = field(default_factory=dict)  # only where the failure shows in running the engine

    @property
    def operators(self) -> tuple[str, ...]:
        """Of each node, those in subgraphs and in local functions too."""
        nodes = [node for graph in graphs_of(self.proto.graph) for node in graph.node]
        return tuple(node.op_type for node in (*nodes, *(n for each in self.proto.functions for n in each.node)))

    def settings(self, settings: Settings) -> Settings:
        smallest, usual, largest = ({name: bounds[end] for name, bounds in self.ranges.items()} for end in range(3))
        arrays = dict(self.arrays) or None
        return replace(settings, min_shapes=smallest, opt_shapes=usual, max_shapes=largest, inputs=arrays)


def case_of(part: Part, whole: Whole, of_whole: Case) -> Case:
    """Each input gets the sizes that its tensor has in the whole, and the values that onnxruntime gives it there."""
    graph = whole.model.graph
    ends = [Sizes(graph, {name: bounds[end] for name, bounds in of_whole.ranges.items()}) for end in range(3)]
    arrays, ranges = _arrays(part, whole, of_whole.arrays), {}
    for each in (each for each in model_inputs(part.proto) if each.needs_profile):
        value = part.inputs[each.name]
        is_own = value in graph.feeds and value.name in of_whole.ranges
        sizes = list(of_whole.ranges[value.name]) if is_own else _sizes(each, value, ends)
        sizes += [size_of(each, arrays[each.name])] if arrays else []
        if sizes:
            usual = sizes[1] if len(sizes) > 1 else sizes[0]
            axes = list(zip(*sizes, strict=True))
            ranges[each.name] = (tuple(map(min, axes)), usual, tuple(map(max, axes)))
    return Case(part.proto, ranges, arrays)


def _sizes(model_input: ModelInput, value: Value, ends: list[Sizes]) -> list[Shape]:
    """At each end of the profile. Empty for values that set a shape and follow from the data."""
    if not model_input.is_shape_tensor:
        return [tuple(max(sizes.of(dim), 0) for dim in value.dims) for sizes in ends]
    with suppress(Unknown):
        if None not in (entries := value.entries()):
            return [tuple(int(sizes.of(entry)) for entry in entries) for sizes in ends]
    return []


def _arrays(part: Part, whole: Whole, feed: Arrays) -> Arrays:
    """Empty where a tensor can't be had, as from inside a subgraph. The engine is then run on seeded values."""
    graph = whole.model.graph
    computed = [value for value in part.inputs.values() if value not in graph.feeds]
    if not feed or not all(value.producer in graph.nodes for value in computed):
        return {}
    try:
        run = reference_run(whole.giving(computed), inputs=feed) if computed else ({}, {})
        if run is None:
            return {}
        known = {**feed, **run[1]}
        arrays = {name: known[value.name] for name, value in part.inputs.items()}
        return arrays if arrays and reference_run(part.proto, inputs=arrays) else {}
    except OnnxfixError:  # onnxruntime does not take them
        return {}
