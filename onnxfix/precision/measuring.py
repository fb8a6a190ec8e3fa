"""Run a model in FP32, and note the largest magnitude of each float tensor. Only those numbers leave the graph."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import ops
from ..errors import OnnxfixError
from ..facts.ranges import largest_finite
from ..model.dims import may_be_empty
from ..model.dtypes import BOOL, FLOAT
from ..model.graph import Graph, Model, Node, Value
from ..model.weights import Spill
from ..settings import Settings
from ..verify.baseline import has_content
from ..verify.runtime import DoesNotRun
from .layers import CONVERTIBLE, is_float_cast, with_own_keys
from .retyping import HalfWeights, retyped
from .running import Arrays, run
from .samples import feeds_for, plain_feed, runnable_part
from .steps import Step, expose, steps_of

_NOT_REACHED = -1.0
_BLANK = 0.01  # of a probability


@dataclass(frozen=True)
class Measurement:
    model: Model  # the part that ran
    feeds: list[Arrays]
    results: list[Arrays]  # for each feed: the outputs, and the tensors around each step
    steps: list[Step]
    magnitudes: dict[str, float]  # by the tensor's key. Infinities, as in a mask, are left out
    skips_blanks: bool = False  # see `_before_blank_outputs`

    def largest(self, value: Value) -> float | None:
        """None where no run reached the tensor."""
        while value.key not in self.magnitudes and value.producer and _keeps_values(value.producer):
            value = value.producer.input(0)
        return largest_finite(value) if value.is_stored else self.magnitudes.get(value.key)


def _keeps_values(node: Node) -> bool:
    return is_float_cast(node) or node.kind in ops.REARRANGING


def measure(model: Model, settings: Settings, weights: HalfWeights) -> Measurement:
    """Raises `DoesNotRun`, or `OnnxfixError` if it is the user's inputs that it does not run on."""
    measured = _first_measurement(runnable_part(model), settings, weights)
    return measured if settings.inputs is not None else _before_blank_outputs(measured, weights)


def _first_measurement(part: Model, settings: Settings, weights: HalfWeights) -> Measurement:
    if (feed := plain_feed(part, settings)) is not None:
        with suppress(DoesNotRun):
            measured = measure_on(part, [feed], weights)
            if has_content([measured.results[0][value.name] for value in part.graph.outputs]):
                return measured
    try:
        return measure_on(part, feeds_for(part, settings, weights.spill), weights)
    except DoesNotRun as error:
        if settings.inputs is None:
            raise
        cause = str(error).rstrip(". ")
        raise OnnxfixError(f"The model does not run on the given inputs: {cause}. Give inputs that it takes.") from None


def _before_blank_outputs(measured: Measurement, weights: HalfWeights) -> Measurement:
    """In noise a detector finds nothing, and 1% of a probability of 1e-8 is no yardstick. So judge its logits."""
    graph, logits = measured.model.graph, {}
    for output in graph.outputs:
        value = output
        while value.producer and _keeps_values(value.producer):
            value = value.producer.input(0)
        if (sigmoid := value.made_by("Sigmoid")) and 0 <= measured.magnitudes.get(value.key, -1) < _BLANK:
            logits[output] = sigmoid.input(0)
    if not logits:
        return measured
    graph.outputs = list(dict.fromkeys(logits.get(output, output) for output in graph.outputs))
    for value in graph.outputs:
        value.is_output = True
    again = measure_on(measured.model, measured.feeds, weights)
    return replace(again, magnitudes=measured.magnitudes, skips_blanks=True)


def measure_on(model: Model, feeds: list[Arrays], weights: HalfWeights) -> Measurement:
    steps = steps_of(model.graph)
    results, magnitudes = _run_with_probes(model, feeds, steps, weights, ())
    if unbounded := {key for key, largest in magnitudes.items() if not math.isfinite(largest)}:
        results, magnitudes = _run_with_probes(model, feeds, steps, weights, unbounded)
    return Measurement(model, feeds, results, steps, magnitudes)


def magnitudes_by_name(model: Model, settings: Settings) -> dict[str, float]:
    """For the rules. Empty where the model does not run. What a comparison gives counts as 1."""
    model = with_own_keys(model)
    with Spill() as spill:
        try:
            measured = measure(model, settings, HalfWeights(spill))
        except DoesNotRun:
            return {}
    values = (*model.graph.feeds, *(value for node in model.graph.walk() for value in node.outputs))
    found = {value.name: 1.0 if value.dtype == BOOL else measured.largest(value) for value in values}
    return {name: largest for name, largest in found.items() if largest is not None}


def _run_with_probes(
    model: Model, feeds: Sequence[Arrays], steps: Sequence[Step], weights: HalfWeights, unbounded: Collection[str]
) -> tuple[list[Arrays], dict[str, float]]:
    probed = retyped(model, (), weights)
    expose(probed.graph, steps)
    probes = _Prober(probed, unbounded).probe(probed.graph)
    probed.graph.outputs += probes.values()
    results = run(probed, feeds, weights.spill)
    # np.max lets a NaN through, so that the second pass takes that tensor too.
    largest = {key: float(np.max([each.pop(probe.name) for each in results])) for key, probe in probes.items()}
    return results, {key: value for key, value in largest.items() if value != _NOT_REACHED}


class _Prober:
    def __init__(self, model: Model, unbounded: Collection[str]) -> None:
        self._model, self._unbounded = model, unbounded

    def probe(self, graph: Graph) -> dict[str, Value]:
        """Add nodes that give a scalar for each float tensor of the graph and its subgraphs."""
        nodes: list[Node] = []
        probes = {value.key: self._largest(value, nodes) for value in graph.feeds if value.dtype in CONVERTIBLE}
        for node in graph.nodes:
            floats = [value for value in node.outputs if value.name and value.dtype in CONVERTIBLE]
            nodes.append(node)
            if node.op == "If" and node.subgraphs:
                probes |= self._from_branches(node)
            elif node.op in ("Loop", "Scan") and node.subgraphs and node.opset > 8:
                probes |= self._from_loop(node, nodes)
            if node.op != "Constant" and not _keeps_values(node):
                probes |= {value.key: self._largest(value, nodes) for value in floats}
        graph.nodes = nodes
        return probes

    def _from_branches(self, node: Node) -> dict[str, Value]:
        of_each = [self.probe(branch) for branch in node.subgraphs]
        keys = [key for probes in of_each for key in probes]
        for branch, probes in zip(node.subgraphs, of_each, strict=True):
            not_reached = self._constant(_NOT_REACHED)
            branch.outputs += [probes.get(key) or self._emit(branch.nodes, "Identity", not_reached) for key in keys]
        return {key: self._new_output(node) for key in keys}

    def _from_loop(self, node: Node, nodes: list[Node]) -> dict[str, Value]:
        (body,) = node.subgraphs
        probes = self.probe(body)
        body.outputs += probes.values()
        for name in {"scan_output_axes", "scan_output_directions"} & node.attrs.keys():
            node.attrs[name] = [*node.attrs[name], *[0] * len(probes)]
        never_ran = self._constant([_NOT_REACHED])
        joined = {key: self._emit(nodes, "Concat", self._new_output(node), never_ran, axis=0) for key in probes}
        return {key: self._emit(nodes, "ReduceMax", value, keepdims=0) for key, value in joined.items()}

    def _largest(self, value: Value, nodes: list[Node]) -> Value:
        x = value if value.dtype == FLOAT else self._emit(nodes, "Cast", value, to=FLOAT)
        if value.key in self._unbounded and self._model.opset >= 9:
            is_finite = self._emit(nodes, "Less", self._emit(nodes, "Abs", x), self._constant(np.inf))
            is_finite.dtype = BOOL
            x = self._emit(nodes, "Where", is_finite, x, self._constant(0))
        if value.shape is None or any(map(may_be_empty, value.shape)):  # nothing has no maximum
            flat = self._emit(nodes, "Reshape", x, Value.of(self._model.fresh("flat"), np.array([-1], np.int64)))
            x = self._emit(nodes, "Concat", flat, self._constant([0]), axis=0)
        # Two reductions are quicker than one of Abs, which would have to be stored.
        most, least = (self._emit(nodes, op, x, keepdims=0) for op in ("ReduceMax", "ReduceMin"))
        largest = self._emit(nodes, "Max", most, self._emit(nodes, "Neg", least))
        largest.shape = ()
        return largest

    def _emit(self, nodes: list[Node], op: str, *inputs: Value, **attrs: Any) -> Value:
        nodes.append(Node(op, inputs, [Value(self._model.fresh("probe"), FLOAT)], attrs, self._model.opset))
        return nodes[-1].output

    def _constant(self, content: Any) -> Value:
        return Value.of(self._model.fresh("probe"), np.array(content, np.float32))

    def _new_output(self, node: Node) -> Value:
        node.outputs.append(Value(self._model.fresh("probe"), FLOAT, () if node.op == "If" else None))
        node.outputs[-1].producer = node
        return node.outputs[-1]
