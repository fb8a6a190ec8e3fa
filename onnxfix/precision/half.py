"""`--precision fp16`: decide what stays FP32, measure the rest in FP16, and make the model say so.

measure in FP32 -> keep what can't be FP16 -> simulate -> keep what is to blame -> convert, or pin
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field, replace

from .. import ops
from ..engine.context import Context
from ..facts import refresh
from ..facts.cost import Sizes
from ..model.dtypes import FLOAT16
from ..model.graph import Model, Node
from ..model.weights import Spill
from ..results import Accuracy, Finding, Fix, KeptNode, Magnitude, OutputError, Verification
from ..settings import Settings
from ..targets import Target
from ..verify.runtime import DoesNotRun
from . import findings
from .blame import to_blame
from .casts import better_in_fp32
from .layers import Layer, is_float_cast, key_of, layers_of, with_own_keys
from .measuring import Measurement, measure
from .needs import Needs
from .pins import can_pin, computes_sizes, name_for_flags
from .retyping import HalfWeights, retyped
from .samples import shapes_of
from .simulation import LIMIT, Simulator, Straying

_WORTH_FP16 = 10**8  # multiply-adds. A smaller model is about as quick in FP32


@dataclass
class Lowered:
    model: Model
    accuracy: Accuracy
    fp32_tensors: list[str] = field(default_factory=list)  # for `model/precision_record.py`
    fixes: list[Fix] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    verification: Verification = field(default_factory=lambda: Verification("skipped"))  # of FP16 against FP32
    is_changed: bool = False  # the graph, and not just its record


def to_half(model: Model, target: Target, settings: Settings, spill: Spill) -> Lowered:
    """`model` has no error left. Its new weights are in `spill`."""
    return _Lowering(model, target, settings, spill).run()


class _Lowering:
    def __init__(self, model: Model, target: Target, settings: Settings, spill: Spill) -> None:
        self._model, self._target, self._settings = with_own_keys(model), target, settings
        self._layers, self._weights = layers_of(self._model.graph), HalfWeights(spill)
        self._converts, self._can_keep = target.has("strongly-typed"), target.has("fp32-layers")
        self._cast_io = self._converts and settings.cast_io and not settings.cut  # the rest takes the old types
        self._is_seeded = settings.inputs is None
        self._kept: dict[Layer, str] = {}
        self._work: Counter[Node] = Counter()  # each node's multiply-adds, at the sizes that were measured

    def run(self) -> Lowered:
        try:
            measured = measure(self._model, self._settings, self._weights)
            self._work = self._multiply_adds(measured)
            needs = Needs(self._model, self._layers, measured, not self._is_seeded)
            self._kept = needs.to_convert() if self._converts else needs.to_pin() if self._can_keep else {}
            simulator = Simulator(measured, self._weights, self._cast_io, self._work.total())
            model, straying = self._settle(measured, simulator)
            accuracy = self._accuracy(straying, simulator, needs)
            found = self._judge(straying, measured, simulator, needs)
        except DoesNotRun as error:
            lowered = self._unmeasured(str(error).rstrip(". "))
            return replace(lowered, verification=Verification("not verified", f"onnxruntime cannot run it: {error}"))
        lowered = self._with_record(model, accuracy)
        lowered.findings += found + self._if_mostly_fp32(accuracy.fp16_share)
        lowered.verification = Verification("verified", "in FP16", lowered.accuracy.runs, straying.differences)
        if straying.worst > LIMIT:
            lowered.verification = replace(lowered.verification, status="not verified", message="in FP16 it strays")
        return lowered

    # Deciding

    def _half(self) -> set[str]:
        """The keys of the layers that round."""
        exempt = self._kept if self._converts else {*self._kept, *filter(computes_sizes, self._layers)}
        return {layer.key for layer in self._layers if layer not in exempt}

    def _settle(self, measured: Measurement, simulator: Simulator) -> tuple[Model, Straying]:
        """Keep more layers in FP32 until the outputs are close enough. Returns the model to write."""
        model = self._legal_model()
        straying = simulator.first_trial(self._half(), self._is_seeded)
        can_blame = self._can_keep and not simulator.is_unstable
        while straying.worst > LIMIT and can_blame and (blamed := self._blamed(measured, simulator, straying)):
            reason = f"in FP16 it makes '{straying.worst_tensor}' {findings.how_far(straying.worst)}"
            self._kept |= dict.fromkeys(blamed, reason)
            model = self._legal_model()
            on_more = simulator.on_more_inputs(self._half()) if self._is_seeded else None
            straying = on_more or simulator.trial(self._half())
        return model, straying

    def _blamed(self, measured: Measurement, simulator: Simulator, straying: Straying) -> list[Layer]:
        half, ran = self._half(), set(map(key_of, measured.model.graph.walk()))
        layers = {each.key: each for each in self._layers if each.key in half & ran and not is_float_cast(each.node)}
        total = max(self._work.total(), 1)
        costs = {key: self._work[layer.node] / total + 0.1 / len(layers) for key, layer in layers.items()}
        blamed = to_blame(list(layers), simulator, straying, costs) if layers else []
        return [layers[key] for key in blamed]

    def _legal_model(self) -> Model:
        """The model with today's choice of types, once that has the fewest Casts and the release takes each layer."""
        while self._converts:
            for layer in better_in_fp32(self._model.graph, self._layers, self._kept, self._cast_io):
                self._kept[layer] = "that saves Casts"
            model = retyped(self._model, self._half(), self._weights, self._cast_io)
            if not (refused := self._refused_layers(model)):
                return model
            self._kept |= refused
        return self._model

    def _refused_layers(self, converted: Model) -> dict[Layer, str]:
        """Where the error is at a Cast or at an If, the FP16 layers next to it are the cause."""
        refresh(converted)
        ctx = Context(converted, self._target, replace(self._settings, precision="fp32"))
        half = {layer.key: layer for layer in self._layers if layer not in self._kept}
        refused: dict[Layer, str] = {}
        for problem in ctx.node_problems():
            if problem.severity == "error" and problem.rule not in self._settings.ignore and problem.node:
                node = problem.node
                around = [key_of(each) for each in _neighbours(node)]
                suspects = [key_of(node)] if key_of(node) in half else [key for key in around if key in half] or half
                refused |= {half[key]: problem.message.rstrip(".") for key in suspects}
        return refused

    # Telling

    def _multiply_adds(self, measured: Measurement) -> Counter[Node]:
        sizes = Sizes(self._model.graph, shapes_of(measured.feeds[0]))
        return Counter({node: sizes.multiply_adds(node) for node in self._model.graph.walk()})

    def _accuracy(self, straying: Straying, simulator: Simulator, needs: Needs) -> Accuracy:
        work, half = self._work, self._half()
        in_half = sum(count for node, count in work.items() if key_of(node) in half)
        sizes = [(layer, value, needs.largest(value)) for layer in self._layers for value in layer.outputs]
        return Accuracy(
            "converted" if self._converts else "simulated",
            "seeded inputs" if self._is_seeded else "given inputs",
            tuple(map(shapes_of, simulator.feeds)),
            tuple(OutputError(name, share) for name, share in straying.outputs.items()),
            in_half / work.total() if work.total() else None,
            self._kept_nodes(),
            simulator.caveats,
            tuple(Magnitude(v.name, size, each in self._kept) for each, v, size in sizes if size and not v.is_constant),
        )

    def _kept_nodes(self) -> tuple[KeptNode, ...]:
        kept = [layer for layer in self._layers if layer in self._kept and not is_float_cast(layer.node)]
        places = ((layer.node.origin, layer.node.op, self._kept[layer]) for layer in kept)
        return tuple(dict.fromkeys(KeptNode(at.label, op, why, at.index) for at, op, why in places if at))

    def _judge(self, straying: Straying, measured: Measurement, simulator: Simulator, needs: Needs) -> list[Finding]:
        found = []
        ran = set(map(key_of, measured.model.graph.walk()))
        if not self._converts and (unseen := [layer for layer in self._layers if layer.key not in ran]):
            found.append(findings.behind_plugin(unseen[0].node))
        if simulator.is_unstable:
            found.append(findings.unstable(straying))
        elif straying.worst > LIMIT:
            blamed = self._blamed(measured, simulator, straying)
            finding = findings.strays(straying, blamed, needs, self._can_keep, self._is_seeded)
            if simulator.left_noise and math.isfinite(straying.worst):  # even FP32 strays on seeded inputs
                finding = replace(finding, severity="warning")
            may_be_noise = self._is_seeded and finding.severity == "error"
            calm = simulator.on_calmer_inputs(self._half()) if may_be_noise else None
            found.append(findings.unless_only_on_noise(finding, calm) if calm else finding)
        return found

    def _if_mostly_fp32(self, share: float | None) -> list[Finding]:
        if any(node.op in ops.QUANTIZED for node in self._model.graph.walk()):
            return []  # what is not FP16 there is INT8
        if share is None or share >= 0.5 or self._work.total() < _WORTH_FP16:
            return []
        return [findings.mostly_fp32(share, self._is_seeded)]

    def _unmeasured(self, cause: str) -> Lowered:
        accuracy = Accuracy("converted" if self._converts else "simulated", "nothing", message=cause)
        if self._converts and any(not layer.is_half for layer in self._layers if layer.is_heavy):
            return Lowered(self._model, accuracy, findings=[findings.not_converted(cause)])
        self._kept = Needs(self._model, self._layers, None, False).to_pin() if self._can_keep else {}
        lowered = Lowered(self._model, accuracy) if self._converts else self._with_record(self._model, accuracy)
        lowered.findings.append(findings.not_measured(cause))
        return lowered

    # Writing

    def _with_record(self, model: Model, accuracy: Accuracy) -> Lowered:
        if self._converts:
            return self._converted(model, accuracy)
        pinned = [layer.node for layer in self._layers if layer in self._kept and can_pin(layer)]
        lowered = Lowered(model, accuracy, _first_names(pinned), is_changed=name_for_flags(model, pinned))
        if new := sum(node.origin not in model.fp32 for node in pinned):
            lowered.fixes.append(
                Fix(findings.OVERFLOW, "", "", f"Pinned {new:,} of {len(self._layers):,} layers to FP32.")
            )
        return lowered

    def _converted(self, model: Model, accuracy: Accuracy) -> Lowered:
        real = [layer for layer in self._layers if not is_float_cast(layer.node)]
        kept = _first_names([layer.node for layer in real if layer in self._kept])
        to_half = sum(not layer.is_half and layer not in self._kept for layer in real)
        to_float = sum(layer.is_half and layer in self._kept for layer in real)
        old, new = ([*each.graph.feeds, *each.graph.outputs] for each in (self._model, model))
        retyped_io = [after for before, after in zip(old, new, strict=True) if before.dtype != after.dtype]
        if not (to_half or to_float or retyped_io):
            return Lowered(self._model, accuracy, kept)
        casts = sum(map(is_float_cast, model.graph.walk()))
        changes = [f"{count:,} to {name}" for count, name in ((to_half, "FP16"), (to_float, "FP32")) if count]
        messages = [f"Of {len(real):,} layers, converted {' and '.join(changes) or 'none'}. Casts: {casts:,}."]
        messages += [
            f"The {'input' if value.is_input else 'output'} {value.name} is now FLOAT16." for value in retyped_io
        ]
        return Lowered(
            model, accuracy, kept, [Fix(findings.CONVERSION, "", "", text) for text in messages], is_changed=True
        )


def _first_names(nodes: list[Node]) -> list[str]:
    return [next(value.name for value in node.outputs if value.name) for node in nodes]


def _neighbours(node: Node) -> list[Node]:
    producers = [value.producer for value in node.reads() if value.producer and value.dtype == FLOAT16]
    inner = [each for graph in node.subgraphs for each in graph.walk()]
    return [*producers, *inner, *(user for value in node.outputs if value.dtype == FLOAT16 for user in value.users)]
