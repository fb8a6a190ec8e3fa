"""Find the layers whose rounding makes the outputs stray.

The errors of different layers add up roughly as squares do. So it halves the run of layers that strays most by itself,
until short runs explain the excess or the trials are spent. Then it gives up the worst runs, as few as will do.
The halving is done on the input that strays most, and what is given up must do for all inputs.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from .simulation import LIMIT, Simulator, Straying

_AIM = 0.7 * LIMIT  # leaves room for other inputs
_MOST_TRIALS = 40  # a count, not a time, so that every machine decides alike
_CHEAP = 0.01  # a run that costs no more is not worth dividing


class _Run(NamedTuple):
    error: float  # with only these layers in FP16
    cost: float  # of keeping them in FP32
    layers: Sequence[str]


def to_blame(layers: Sequence[str], simulator: Simulator, straying: Straying, costs: Mapping[str, float]) -> list[str]:
    """Of the `layers` in FP16, in the graph's order, those to keep in FP32. `costs` add up to about 1."""

    def measured(part: Sequence[str]) -> _Run:
        error = simulator.trial(set(part), only_run=straying.worst_run).worst
        return _Run(error, sum(costs[layer] for layer in part), part)

    runs = _split(layers, measured)
    runs.sort(key=lambda run: run.error * run.error / run.cost, reverse=True)

    def is_enough(count: int) -> bool:
        return simulator.trial({layer for run in runs[count:] for layer in run.layers}).worst <= _AIM

    count = bisect_left(range(len(runs)), True, lo=1, key=is_enough)
    return [layer for run in runs[:count] for layer in run.layers]


def _split(layers: Sequence[str], measured: Callable[[Sequence[str]], _Run]) -> list[_Run]:
    runs = [_Run(math.inf, 1, layers)]
    for _ in range(_MOST_TRIALS // 2):
        divisible = [run for run in runs if len(run.layers) > 1 and (run.cost > _CHEAP or math.isinf(run.error))]
        if math.hypot(*(run.error for run in divisible)) <= _AIM:
            break
        worst = max(divisible, key=lambda run: run.error * math.sqrt(run.cost))
        runs.remove(worst)
        middle = len(worst.layers) // 2
        runs += [measured(worst.layers[:middle]), measured(worst.layers[middle:])]
    return runs
