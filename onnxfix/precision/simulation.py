"""How far a model strays from FP32 when some of its layers round to FP16."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..model.dtypes import FLOATS
from ..results import OutputDifference
from ..verify.compare import compare_outputs
from ..verify.runtime import DoesNotRun
from .measuring import Measurement, measure_on
from .retyping import HalfWeights, retyped
from .running import Arrays, run
from .samples import calmer, rounded
from .steps import expose, feed_results

LIMIT = 0.01  # of an output's largest magnitude

# Noise is unlike the data that a model was trained on, and may leave a few of its values on a knife's edge.
_FEW, _NOT_FAR = 0.02, 0.05  # that share of an output's values, off by this share of its magnitude
_AMPLIFIED = 4 * 2.0**-11  # four times what rounding does to an input
_MUCH_WORK = 10**9  # multiply-adds. A smaller model loses little in FP32, so it is held to the limit anyway


@dataclass(frozen=True)
class Straying:
    outputs: Mapping[str, float]
    judged: Mapping[str, float]  # the outputs, and what the steps read and give, where those were held
    differences: tuple[OutputDifference, ...]  # of the float outputs, in absolute terms
    spread: float  # the largest share of a judged tensor's values that stray beyond the limit

    @property
    def worst(self) -> float:
        return max(self.judged.values(), default=0.0)

    @property
    def worst_tensor(self) -> str:
        return max(self.judged, key=self.judged.__getitem__)


class Simulator:
    def __init__(self, measured: Measurement, weights: HalfWeights, cast_io: bool) -> None:
        self._measured, self._weights, self._cast_io = measured, weights, cast_io
        self.holds_steps = False  # whether it goes on from FP32's result at each step
        self.left_noise = False  # whether calmer inputs have replaced the seeded ones
        self.is_unstable = False  # whether only a few values stray, on seeded inputs that unsettle FP32 too

    @property
    def caveats(self) -> str:
        steps = ", ".join(dict.fromkeys(step.op for step in self._measured.steps))
        caveats = {
            "those lay between 0 and 1, as on noise even FP32 strays, so check it with `--inputs`": self.left_noise,
            f"close calls at {steps} may go the other way, so both went on from FP32's": self.holds_steps,
            "a Sigmoid that found nothing in those was judged by its input": self._measured.skips_blanks,
        }
        return "; ".join(text for text, applies in caveats.items() if applies)

    def first_trial(self, half: Collection[str], is_seeded: bool, multiply_adds: int) -> Straying:
        """Where the model strays too far, it first rules out two causes that are no layer's fault."""
        straying = self._holding_steps_if_better(half)
        if not (is_seeded and LIMIT < straying.worst < math.inf):
            return straying
        sway = self.trial((), rounds_inputs=True).worst  # of the FP32 model itself
        may_excuse = sway > _AMPLIFIED and multiply_adds >= _MUCH_WORK
        if sway > LIMIT and not (may_excuse and _only_a_few(straying)):
            straying = self.on_calmer_inputs(half) or straying
        self.is_unstable = may_excuse and _only_a_few(straying)
        return straying

    def on_calmer_inputs(self, half: Collection[str]) -> Straying | None:
        """Go over to seeded inputs between 0 and 1, as many images are. None where that is done, or can't be."""
        model = self._measured.model
        if self.left_noise or model.stated.ranges:
            return None
        with suppress(DoesNotRun):
            feeds = [calmer(feed) for feed in self._measured.feeds]
            measured = replace(measure_on(model, feeds, self._weights), skips_blanks=self._measured.skips_blanks)
            self._measured, self.left_noise = measured, True
            return self._holding_steps_if_better(half)
        return None

    def _holding_steps_if_better(self, half: Collection[str]) -> Straying:
        self.holds_steps = False
        free = self.trial(half)
        if free.worst <= LIMIT or not self._measured.steps:
            return free
        self.holds_steps = True
        held = self.trial(half)
        self.holds_steps = held.worst < free.worst
        return held if self.holds_steps else free

    def trial(self, half: Collection[str], rounds_inputs: bool = False) -> Straying:
        """With the layers of these keys in FP16. Raises `DoesNotRun`."""
        measured = self._measured
        model = retyped(measured.model, half, self._weights, self._cast_io)
        feeds = [rounded(feed) if rounds_inputs else feed for feed in measured.feeds]
        names = [value.name for value in model.graph.outputs]
        if self.holds_steps:
            expose(model.graph, measured.steps)
            held = feed_results(model, measured.steps)
            pairs = zip(feeds, measured.results, strict=True)
            feeds = [feed | {new: result[old] for new, old in held.items()} for feed, result in pairs]
        runs = list(zip(measured.results, run(model, feeds, self._weights.spill), strict=True))
        outputs = {name: max(share_off(old[name], new[name]) for old, new in runs) for name in names}
        at_steps = [self._judge_steps(old, new) if self.holds_steps else {} for old, new in runs]
        judged = outputs | {name: max(each[name] for each in at_steps) for name in at_steps[0]}
        floats = [value.name for value in measured.model.graph.outputs if value.dtype in FLOATS]
        sizes = {name: _magnitude(runs[0][0][name]) for name in floats}
        differences = (OutputDifference(name, outputs[name] * size, LIMIT * size) for name, size in sizes.items())
        beyond = [name for name, share in judged.items() if share > LIMIT]
        spread = max((_spread(old.get(name), new.get(name)) for name in beyond for old, new in runs), default=0)
        return Straying(outputs, judged, tuple(differences), spread)

    def _judge_steps(self, old: Arrays, new: Arrays) -> dict[str, float]:
        shares: dict[str, float] = {}
        present = old.keys() & new.keys()
        for step in self._measured.steps:
            shares |= {name: share_off(old[name], new[name]) for name in step.reads if name in present}
        for step in self._measured.steps:
            shares |= {
                name: 0 if step.is_choice else _flips(old[name], new[name]) for name in step.gives if name in present
            }
        return shares


def share_off(expected: Any, actual: Any) -> float:
    """The largest difference, over the largest magnitude. For truths and indices, the share that differs."""
    if isinstance(expected, np.ndarray) and expected.dtype.kind in "biu" and expected.shape == np.shape(actual):
        if expected.dtype.kind == "b" or expected.itemsize > 1:
            return np.count_nonzero(expected != actual) / max(expected.size, 1)
        expected, actual = expected.astype(np.float32), actual.astype(np.float32)  # pixels, or quantized values
    differences = compare_outputs({"": expected}, {"": actual}, share=1).differences
    if not differences:
        return math.inf
    error, magnitude = differences[0].error, differences[0].tolerance
    return error / magnitude if magnitude else math.inf if error else 0.0


def _only_a_few(straying: Straying) -> bool:
    return LIMIT < straying.worst <= _NOT_FAR and straying.spread <= _FEW


def _spread(expected: Any, actual: Any) -> float:
    if not isinstance(expected, np.ndarray) or expected.dtype.kind != "f" or expected.shape != np.shape(actual):
        return 1
    close = np.isclose(expected, actual, rtol=0, atol=LIMIT * _magnitude(expected), equal_nan=True)
    return np.count_nonzero(~close) / max(expected.size, 1)


def _magnitude(values: np.ndarray) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def _flips(expected: np.ndarray, actual: np.ndarray) -> float:
    """The share of a step's results that went the other way. One may do so in a tensor of any size."""
    if expected.shape != actual.shape:
        return math.inf
    if expected.dtype.kind == "f":  # what Mod gives is rounded, too
        same = np.isclose(expected, actual, rtol=0, atol=min(LIMIT * _magnitude(expected), 0.5), equal_nan=True)
    else:
        same = expected == actual
    return max(int(np.count_nonzero(~same)) - 1, 0) / max(expected.size, 1)
