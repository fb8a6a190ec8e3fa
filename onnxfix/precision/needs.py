"""Which layers must stay FP32, and why: from what a run has shown, and from what the graph allows on other inputs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

from .. import ops
from ..facts import range_of
from ..facts.ranges import largest_finite
from ..facts.shapes_math import reduced_axes
from ..idioms.attention_masks import is_masked
from ..model.dtypes import FLOAT16_MAX, INTEGERS
from ..model.graph import Model, Node, Unknown, Value
from ..model.weights import LARGE_TENSOR_BYTES
from .layers import CONVERTIBLE, Layer, fed_by_inputs
from .measuring import Measurement

_HEADROOM_GIVEN, _HEADROOM_SEEDED = 4, 16  # by how much other inputs may exceed those that were run
_LEAST_NORMAL = 2.0**-14  # below this FP16 loses digits
_VANISHING = 2.0**-18  # it has six bits left here
_EXACT_UP_TO = 2048
_SUMS = frozenset({"CumSum", "ReduceL1", "ReduceLogSum", "ReduceProd", "ReduceSum"})
_SQUARING = frozenset({
    "GlobalLpPool", "LpNormalization", "LpPool", "LRN", "MeanVarianceNormalization", "ReduceL2", "ReduceLogSumExp",
    "ReduceSumSquare",
})  # fmt: skip
_KEEPING_TINY = ops.MOVING | ops.BOUNDING | {"Add", "Cast", "Sqrt", "Where"}

Reasons = Iterator[tuple[Layer, str]]


class Needs:
    def __init__(self, model: Model, layers: Sequence[Layer], measured: Measurement | None, is_given: bool) -> None:
        self._model, self._layers, self._measured = model, layers, measured
        self._headroom = _HEADROOM_GIVEN if is_given else _HEADROOM_SEEDED
        self._trained = _after_heavy_layers(model, layers)
        self._largest: dict[Value, float | None] = {}

    def to_pin(self) -> dict[Layer, str]:
        """For a builder that chooses the types itself: only what is known to overflow."""
        return _first_reasons(self._marked(), self._too_large())

    def to_convert(self) -> dict[Layer, str]:
        """A layer that the model has in FP16 already stays so, unless it overflows."""
        risks = (*self._of_tensors(), *self._before_heavy_layers(), *self._by_operator())
        return _first_reasons(
            self._marked(), self._too_large(), ((each, why) for each, why in risks if not each.is_half)
        )

    def largest(self, value: Value) -> float | None:
        """What a constant holds, or what a run has shown."""
        if value not in self._largest:
            measured = self._measured.largest(value) if self._measured else None
            self._largest[value] = largest_finite(value) if value.is_stored else measured
        return self._largest[value]

    def _marked(self) -> Reasons:
        marks = self._model.fp32
        return (
            (each, marks[each.node.origin]) for each in self._layers if each.node.origin in marks and not each.is_half
        )

    def _too_large(self) -> Reasons:
        for layer in self._layers:
            for value in layer.tensors:
                largest = self.largest(value) or 0
                if largest > FLOAT16_MAX or (largest > FLOAT16_MAX / self._headroom and self._may_grow(layer, value)):
                    yield layer, f"'{value.name}' {'holds' if value.is_constant else 'reaches'} {largest:.3g}"
                elif value not in self._trained and not value.is_constant and (bound := _bound_beyond_fp16(value)):
                    yield layer, f"'{value.name}' may reach {bound:.3g}"

    @staticmethod
    def _may_grow(layer: Layer, value: Value) -> bool:
        return not (layer.is_half or value.is_constant or is_masked(value))

    def _of_tensors(self) -> Reasons:
        reasons = dict(self._unfit_tensors())
        for layer in self._layers:
            yield from ((layer, reasons[value]) for value in layer.tensors if value in reasons)

    def _unfit_tensors(self) -> Iterator[tuple[Value, str]]:
        for value in dict.fromkeys(value for layer in self._layers for value in layer.tensors):
            largest = self.largest(value)
            if largest is None:
                yield value, "no run reached it"
            elif value.is_stored and 0 < largest < _VANISHING and value.nbytes < LARGE_TENSOR_BYTES:
                reason = f"the constant '{value.name}' holds {largest:.3g}, which vanishes in FP16"
                yield from ((each, reason) for each in _floors_set_by(value))
            elif not value.is_constant and 0 < largest < _LEAST_NORMAL:
                yield value, f"'{value.name}' stays below {largest:.3g}, where FP16 has few digits"
        for node in self._model.graph.walk():
            if node.op in _SUMS and _sums_dynamic_axis(node):
                yield node.output, f"the sum '{node.output.name}' grows with a dynamic size"
            elif node.op == "Exp" and range_of(node.output).high > FLOAT16_MAX:
                yield node.output, f"the exponential '{node.output.name}' has no bound"
            elif node.op in ops.ROUNDING or (node.op in ops.CASTS and node.output.dtype in INTEGERS):
                yield from ((value, "its result becomes an integer") for value in self._leading_to(node))

    def _leading_to(self, node: Node) -> Iterator[Value]:
        """The floats that are computed for this node alone, back to the heavy layers."""
        waiting = node.operands[:1]
        for value in waiting:
            source = value.producer
            if (
                value.dtype in CONVERTIBLE
                and source
                and source.op not in ops.TRAINED
                and not _is_small_and_whole(value)
            ):
                yield value
                waiting += [each for each in source.operands if len(each.users) == 1 and not each.is_constant]

    def _before_heavy_layers(self) -> Reasons:
        """Arithmetic on raw inputs, positions and sizes: the run shows little of what other inputs make of it."""
        fed = fed_by_inputs(self._model.graph)
        for layer in self._layers:
            if fed.isdisjoint(layer.node.outputs) and not (layer.only_moves or layer.is_heavy):
                yield layer, "it computes with sizes and constants alone"
            elif layer.node.output not in self._trained and not (layer.only_moves and layer.inputs):
                unbounded = (value for value in layer.tensors if not value.is_constant and not _is_small(value))
                if value := next(unbounded, None):
                    yield layer, f"nothing bounds '{value.name}', which comes from the inputs"

    def _by_operator(self) -> Reasons:
        for layer in self._layers:
            node = layer.node
            if node.op in _SQUARING:
                yield layer, "it sums powers of its input"
            elif _touches_quantizer(layer):
                yield layer, "TensorRT fuses it with its quantizers, which a Cast would prevent"


def _first_reasons(*groups: Reasons) -> dict[Layer, str]:
    reasons: dict[Layer, str] = {}
    for group in groups:
        for layer, reason in group:
            reasons.setdefault(layer, reason)
    return reasons


def _after_heavy_layers(model: Model, layers: Sequence[Layer]) -> set[Value]:
    """The tensors that a heavy layer has had a part in. Their ranges are far too wide to be of use."""
    heavy, after = {layer.node for layer in layers if layer.is_heavy}, set[Value]()
    after.update(value for graph in model.graph.graphs() if graph is not model.graph for value in graph.inputs)
    for node in model.graph.walk():
        is_after = any(value in after and value.dtype not in INTEGERS for value in node.reads())
        if node in heavy or (is_after and node.op not in ops.MEASURING):
            after.update(node.outputs)
    return after


def _bound_beyond_fp16(value: Value) -> float:
    """The bound that stated ranges and constants give a tensor, if FP16 can't hold that. Else 0."""
    found = range_of(value)
    is_only_the_types = found.whole and found.largest >= 2**24  # of a size, or of an integer input
    return (
        found.largest if FLOAT16_MAX < found.largest < math.inf and not is_only_the_types and _is_stated(value) else 0
    )


def _is_stated(value: Value) -> bool:
    """Whether it is computed from float inputs alone, whose only bounds are those of `--range`."""
    waiting, seen = [value], {value}
    for each in waiting:
        if each.dtype not in CONVERTIBLE and not each.is_constant:
            return False
        new = [source for source in (each.producer.operands if each.producer else ()) if source not in seen]
        seen.update(new)
        waiting += new
    return True


def _is_small(value: Value) -> bool:
    return range_of(value).largest <= _EXACT_UP_TO


def _is_small_and_whole(value: Value) -> bool:
    return range_of(value).whole and _is_small(value)


def _floors_set_by(constant: Value) -> list[Value]:
    """An epsilon, and the tensors that it keeps from being 0, up to the division that it is meant for."""
    found = [constant]
    for value in found:
        passing = [user for user in value.users if user.op in _KEEPING_TINY and (value is constant or user.op != "Add")]
        found += [user.output for user in passing if user.output not in found and user.op != "Sqrt"]
    return found


def _sums_dynamic_axis(node: Node) -> bool:
    with suppress(Unknown):
        axes = node.input(1).ints() if node.op == "CumSum" else reduced_axes(node)
        return not all(isinstance(node.input(0).dims[axis], int) for axis in axes)
    return True


def _touches_quantizer(layer: Layer) -> bool:
    """Weights that are only dequantized can be so to FP16, where the opset allows."""
    node = layer.node
    if node.op == "QuantizeLinear" or any(user.op == "QuantizeLinear" for each in layer.outputs for user in each.users):
        return True
    sources = [node] if node.op == "DequantizeLinear" else [each.made_by("DequantizeLinear") for each in node.operands]
    return any(source and (not source.input(0).is_constant or source.opset < 19) for source in sources)
