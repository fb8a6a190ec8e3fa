"""Compare the detections of a model that `--nms` has padded with the original's, as sets.

Inputs decide little about how many detections there are. So both models also run with the same made-up scores at each
threshold: none above it, a few, and as many as there is room for.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from ..model.detections import Detections, Gate
from ..model.reader import Source, load_unchecked
from ..model.writer import as_file
from ..results import OutputDifference, Verification
from .baseline import Baseline, record_baseline
from .checks import newly_invalid, replay
from .compare import SHARE, compare_outputs
from .domain import Domain
from .seams import expose, open_at, own_name

Arrays = Mapping[str, Any]

_FEW, _MANY = 12, 1000  # the many are more than a detector keeps, and fewer than any cap


class _Differs(Exception):
    pass


def verify_detections(
    original: Source, repaired: Path, record: Detections, inputs: Any, domain: Domain
) -> Verification:
    if fault := newly_invalid(repaired, original):
        return Verification("failed", f"the repaired model is not valid ONNX: {fault}")
    with as_file(original) as path:
        baseline = record_baseline(path, inputs, domain, most=1)
        if not baseline.runs:
            return Verification("not verified", f"onnxruntime cannot run the original: {baseline.trouble}")
        try:
            return _Comparison(load_unchecked(path), load_unchecked(repaired), record, baseline).run()
        except _Differs as difference:
            return Verification("failed", str(difference))


class _Comparison:
    def __init__(self, before: onnx.ModelProto, after: onnx.ModelProto, record: Detections, baseline: Baseline) -> None:
        self._before, self._after, self._record, self._baseline = before, after, record, baseline
        self._feed, self._outputs = baseline.runs[0].feed, list(baseline.runs[0].outputs)
        self._share = baseline.share or SHARE
        self._differences: dict[str, OutputDifference] = {}

    def run(self) -> Verification:
        feed = self._feed | self._open_at_sources()
        gates = [gate for gate in self._record.gates if gate.tensor in feed]
        feeds = [feed, *(feed | scores for scores in _steered(gates, feed))]
        expected, actual = self._run(self._before, feeds, "the original"), self._run(self._after, feeds, "the repair")
        self._compare_the_rest(expected[0], actual[0])
        # Only on its own scores can the original have more candidates than the cap.
        missing = self._compare_detections(expected[0], actual[0], may_lack=self._record.cap is not None)
        for old, new in zip(expected[1:], actual[1:], strict=True):
            self._compare_detections(old, new, may_lack=False)
        counts = [
            str(sum(len(rows) for rows, _ in self._groups(old, new))) for old, new in zip(expected, actual, strict=True)
        ]
        message = f"the detections were compared as sets, of {', '.join(counts)}"
        if missing:
            message += f"; the cap on candidates loses {missing:,} of the first"
        runs = (self._baseline.runs[0].shapes,) * len(feeds)
        if set(counts) == {"0"}:
            return Verification("not verified", "no run gave a detection; real inputs would do better", runs)
        return Verification("verified", message, runs, tuple(self._differences.values()))

    def _open_at_sources(self) -> dict[str, np.ndarray]:
        """Let both go on from the original's scores and boxes, so that no rounding before those tips a threshold."""
        made = ({name for node in model.graph.node for name in node.output} for model in (self._before, self._after))
        names = {*self._record.sources, *(gate.tensor for gate in self._record.gates)}.intersection(*made)
        probe = onnx.ModelProto()
        probe.CopyFrom(self._before)
        expose(probe, names)
        (computed,) = self._run(probe, [self._feed], "the original")
        sources = {name: computed[name] for name in sorted(names)}
        for model in (self._before, self._after):
            open_at(model, sources)
        return sources

    def _run(self, model: onnx.ModelProto, feeds: Sequence[dict[str, Any]], title: str) -> list[dict[str, Any]]:
        done = replay(model, feeds, self._baseline, check=False)
        if done.trouble:
            raise _Differs(f"{title} does not run: {done.trouble}")
        return done.outputs

    def _compare_the_rest(self, old: Arrays, new: Arrays) -> None:
        """What leads up to the post-processing, and the outputs that hold no detections."""
        held = {*self._record.fixed, *(name for axes in self._record.padded.values() for name in axes)}
        names = [name for name in old if name not in held]
        result = compare_outputs({n: old[n] for n in names}, {n: new[n] for n in names}, share=self._baseline.share)
        if not result.ok:
            raise _Differs(result.message.replace(own_name(""), ""))
        self._differences |= {each.output: each for each in result.differences if each.output in self._outputs}

    def _groups(self, old: Arrays, new: Arrays) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The rows of both sides, with the outputs that go together side by side, each scaled to its magnitude."""
        for count_name, axes in self._record.padded.items():
            count = int(new[count_name][0])
            pairs = [(_as_rows(old[name], axis), _as_rows(new[name], axis)) for name, axis in axes.items()]
            if any(rows[count:].any() for _, rows in pairs):
                raise _Differs(f"a row after the first {count}, which {count_name} names, is not all zeros")
            scaled = [_scaled(wanted, rows[:count]) for wanted, rows in pairs]
            yield np.hstack([pair[0] for pair in scaled]), np.hstack([pair[1] for pair in scaled])
        for name in self._record.fixed:
            if np.shape(old[name]) != np.shape(new[name]):
                raise _Differs(f"output {name!r} has shape {list(new[name].shape)}, not {list(old[name].shape)}")
            width = old[name].shape[-1] if old[name].ndim > 1 else 1
            wanted, rows = _scaled(old[name].reshape(-1, width), new[name].reshape(-1, width))
            yield wanted[wanted.any(1)], rows[rows.any(1)]

    def _compare_detections(self, old: Arrays, new: Arrays, may_lack: bool) -> int:
        """Returns how many of the original's are missing."""
        missing = 0
        for wanted, rows in self._groups(old, new):
            strangers = _unmatched(rows, wanted, self._share)
            if strangers or (len(rows) < len(wanted) and not may_lack):
                raise _Differs(
                    f"it gives {len(rows)} detections where the original gives {len(wanted)}, "
                    f"and {strangers} of them are none of those"
                )
            missing += len(wanted) - len(rows)
        return missing


def _steered(gates: Sequence[Gate], feed: Arrays) -> Iterator[dict[str, np.ndarray]]:
    """Scores for all the gates, of which none, a few and many pass."""
    rng = np.random.default_rng(0)
    for passing in (0, _FEW, _MANY) if gates else ():
        yield {gate.tensor: _scores(gate, feed[gate.tensor], -(-passing // len(gates)), rng) for gate in gates}


def _scores(gate: Gate, like: np.ndarray, passing: int, rng: np.random.Generator) -> np.ndarray:
    span = max(abs(gate.threshold), 1)
    low, high = max(gate.low, gate.threshold - span), min(gate.high, gate.threshold + span)
    scores = np.full(like.size, low, like.dtype)
    chosen = rng.permutation(like.size)[:passing]
    scores[chosen] = np.linspace(high, max(gate.threshold, low), len(chosen), endpoint=False) * (1 - rng.random() / 1e3)
    return scores.reshape(like.shape).clip(min(low, high), high)


def _as_rows(array: np.ndarray, axis: int) -> np.ndarray:
    moved = np.moveaxis(array, axis, 0)
    return moved.reshape(len(moved), int(np.prod(moved.shape[1:])))


def _scaled(wanted: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Integers stay as they are, so that they must be equal."""
    if wanted.shape[1] != rows.shape[1]:
        raise _Differs(f"a detection has {rows.shape[1]} numbers, not {wanted.shape[1]}")
    is_float = wanted.dtype.kind == "f"
    wanted, rows = (np.nan_to_num(each.astype(np.float64), posinf=1e30, neginf=-1e30) for each in (wanted, rows))
    magnitudes = np.abs(wanted).max(0, initial=1e-30) if is_float else 1
    return wanted / magnitudes, rows / magnitudes


def _unmatched(rows: np.ndarray, wanted: np.ndarray, tolerance: float) -> int:
    """How many rows have no partner of their own."""
    is_free, strangers = np.ones(len(wanted), bool), 0
    for row in rows:
        partners = np.flatnonzero(is_free & (np.abs(wanted - row).max(1, initial=0) <= tolerance))
        is_free[partners[:1]] = False
        strangers += not partners.size
    return strangers
