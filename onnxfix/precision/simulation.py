"""How far a model strays from FP32 when some of its layers round to FP16."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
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
from .samples import calmer, is_float_array, reshuffled, rounded
from .steps import expose, feed_results

LIMIT = 0.01  # of an output's largest magnitude

# Noise is unlike the data that a model was trained on, and may leave a few of its values on a knife's edge.
_FEW, _NOT_FAR = 0.02, 0.05  # that share of an output's values, off by this share of its magnitude
_AMPLIFIED = 4 * 2.0**-11  # four times what rounding does to an input
_MUCH_WORK = 10**9  # multiply-adds. A smaller model loses little in FP32, so it is held to the limit anyway

# From one seeded input to the next, the error of one model varies about threefold.
_CLOSE = LIMIT / 3
_MORE_RUNS, _MORE_RUNS_OF_MUCH_WORK = 7, 3


@dataclass(frozen=True)
class Straying:
    outputs: Mapping[str, float]
    judged: Mapping[str, float]  # the outputs, and what the steps read and give, where those were held
    differences: tuple[OutputDifference, ...]  # of the float outputs, in absolute terms
    spread: float  # the largest share of a judged tensor's values that stray beyond the limit
    worst_run: int  # the index of the feed on which it strays most

    @property
    def worst(self) -> float:
        return max(self.judged.values(), default=0.0)

    @property
    def worst_tensor(self) -> str:
        return max(self.judged, key=self.judged.__getitem__)


class Simulator:
    def __init__(self, measured: Measurement, weights: HalfWeights, cast_io: bool, multiply_adds: int) -> None:
        self._measured, self._weights, self._cast_io = measured, weights, cast_io
        self._is_large = multiply_adds >= _MUCH_WORK
        self._first_runs: int | None = None  # how many feeds there were before `on_more_inputs`
        self.holds_steps = False  # whether it goes on from FP32's result at each step
        self.left_noise = False  # whether calmer inputs have replaced the seeded ones
        self.is_unstable = False  # whether only a few values stray, on seeded inputs that unsettle FP32 too

    @property
    def feeds(self) -> list[Arrays]:
        return self._measured.feeds

    @property
    def caveats(self) -> str:
        steps = ", ".join(dict.fromkeys(step.op for step in self._measured.steps))
        caveats = {
            "those lay between 0 and 1, as on noise even FP32 strays, so check it with `--inputs`": self.left_noise,
            f"close calls at {steps} may go the other way, so both went on from FP32's": self.holds_steps,
            "a Sigmoid that found nothing in those was judged by its input": self._measured.skips_blanks,
        }
        return "; ".join(text for text, applies in caveats.items() if applies)

    def first_trial(self, half: Collection[str], is_seeded: bool) -> Straying:
        straying = self._holding_steps_if_better(half)
        if not is_seeded:
            return straying
        straying = self._excusing_noise(straying, half)
        is_in_doubt = self.left_noise or straying.worst > _CLOSE
        is_decided = self.is_unstable or math.isinf(straying.worst)
        if is_in_doubt and not is_decided and (on_more := self.on_more_inputs(half)):
            return self._excusing_noise(on_more, half)
        return straying

    def on_more_inputs(self, half: Collection[str]) -> Straying | None:
        """Go on with several seeded inputs, since one may pass by luck. None where that is done, or can't be."""
        if self._first_runs is not None:
            return None
        self._first_runs = len(self.feeds)
        more = reshuffled(self.feeds[0], _MORE_RUNS_OF_MUCH_WORK if self._is_large else _MORE_RUNS)
        return self._go_over_to([*self.feeds, *more], half) if more else None

    def _excusing_noise(self, straying: Straying, half: Collection[str]) -> Straying:
        """Where the model strays too far, rule out that the noise is to blame, and no layer."""
        if not LIMIT < straying.worst < math.inf:
            return straying
        sway = self.trial((), rounds_inputs=True).worst  # of the FP32 model itself
        may_excuse = sway > _AMPLIFIED and self._is_large
        if sway > LIMIT and not (may_excuse and _only_a_few(straying)):
            straying = self.on_calmer_inputs(half) or straying
        self.is_unstable = may_excuse and _only_a_few(straying)
        return straying

    def on_calmer_inputs(self, half: Collection[str]) -> Straying | None:
        """Go over to seeded inputs between 0 and 1, as many images are. None where that is done, or can't be."""
        if self.left_noise or self._measured.model.stated.ranges:
            return None
        straying = self._go_over_to(calmer(self.feeds), half)
        self.left_noise = straying is not None
        return straying

    def _go_over_to(self, feeds: list[Arrays], half: Collection[str]) -> Straying | None:
        """Measure on these from now on. None, and no change, where the model does not run on them."""
        before = self._measured, self.holds_steps
        try:
            measured = measure_on(self._measured.model, feeds, self._weights)
            self._measured = replace(measured, skips_blanks=self._measured.skips_blanks)
            return self._holding_steps_if_better(half)
        except DoesNotRun:
            self._measured, self.holds_steps = before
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

    def trial(self, half: Collection[str], rounds_inputs: bool = False, only_run: int | None = None) -> Straying:
        """With the layers of these keys in FP16. Raises `DoesNotRun`."""
        measured = self._measured
        indices = range(len(measured.feeds)) if only_run is None else [only_run]
        results = [measured.results[index] for index in indices]
        model = retyped(measured.model, half, self._weights, self._cast_io)
        feeds = [rounded(self.feeds[index]) if rounds_inputs else self.feeds[index] for index in indices]
        names = [value.name for value in model.graph.outputs]
        if self.holds_steps:
            expose(model.graph, measured.steps)
            held = feed_results(model, measured.steps)
            pairs = zip(feeds, results, strict=True)
            feeds = [feed | {new: result[old] for new, old in held.items()} for feed, result in pairs]
        runs = list(zip(results, run(model, feeds, self._weights.spill), strict=True))
        at_outputs = [
            {name: self._output_off(index, name, new[name]) for name in names}
            for index, (_, new) in zip(indices, runs, strict=True)
        ]
        at_steps = [self._judge_steps(old, new) if self.holds_steps else {} for old, new in runs]
        of_runs = [first | second for first, second in zip(at_outputs, at_steps, strict=True)]
        outputs, judged = _largest(at_outputs), _largest(of_runs)
        worst_run = indices[np.argmax([max(shares.values(), default=0) for shares in of_runs])]
        floats = [value.name for value in measured.model.graph.outputs if value.dtype in FLOATS]
        sizes = {name: _magnitude(runs[0][0][name]) for name in floats}
        differences = (OutputDifference(name, outputs[name] * size, LIMIT * size) for name, size in sizes.items())
        beyond = [name for name, share in judged.items() if share > LIMIT]
        spread = max((_spread(old.get(name), new.get(name)) for name in beyond for old, new in runs), default=0)
        return Straying(outputs, judged, tuple(differences), spread, worst_run)

    def _output_off(self, run_index: int, name: str, actual: Any) -> float:
        """A lone logit is near 0 on one of many inputs. So in the added runs, its magnitude is at least the first's."""
        first, expected = self._measured.results[0][name], self._measured.results[run_index][name]
        share = share_off(expected, actual)
        is_added = self._first_runs is not None and run_index >= self._first_runs
        if not (is_added and is_float_array(expected) and math.isfinite(share) and share):
            return share
        return share * _magnitude(expected) / max(_magnitude(expected), _magnitude(first))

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


def _largest(of_runs: list[dict[str, float]]) -> dict[str, float]:
    return {name: max(shares[name] for shares in of_runs) for name in of_runs[0]}


def _only_a_few(straying: Straying) -> bool:
    return LIMIT < straying.worst <= _NOT_FAR and straying.spread <= _FEW


def _spread(expected: Any, actual: Any) -> float:
    if not is_float_array(expected) or expected.shape != np.shape(actual):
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
