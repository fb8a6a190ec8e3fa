"""Find inputs that the original model takes, and record what it makes of them."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from ..child import ChildFailed
from ..errors import OnnxfixError
from ..model.reader import load_unchecked
from .compare import HALF_SHARE
from .domain import Domain
from .feeds import RANDOM_STYLES, STYLES, Style, draw_feed, within_ranges
from .given import given_feed
from .hints import Hints
from .interface import Port, Shape, inputs_of
from .runtime import DoesNotRun, Mode, Runner, isolated, may_saturate
from .sizes import empty_shapes, is_dynamic, propose_shapes, unequal_shapes

MAX_RUN_BYTES = 1 << 30  # of the inputs of one run, and of its outputs

_LARGE_RUN_BYTES = 128 << 20  # one such run is enough: all runs are held in memory
_EDGE_TRIES = 4
_SEARCH_SECONDS = 30
_SHAPES_PER_FALLBACK = 12  # tried with each style after the first two


@dataclass(frozen=True)
class Run:
    feed: dict[str, Any]
    outputs: dict[str, Any]

    @property
    def shapes(self) -> dict[str, Shape]:
        return {name: value.shape for name, value in self.feed.items() if isinstance(value, np.ndarray)}

    @property
    def is_large(self) -> bool:
        return _bytes([*self.feed.values(), *self.outputs.values()]) > _LARGE_RUN_BYTES


@dataclass(frozen=True)
class Baseline:
    """The original's behaviour. With no runs, `trouble` says why."""

    runs: Sequence[Run] = ()
    trouble: str = ""
    unloadable: bool = False  # the trouble came before any input was tried
    mode: Mode = "as is"
    random: frozenset[str] = frozenset()  # tensors that differ from run to run
    draws: frozenset[str] = frozenset()  # those among them that a random operator gives
    saturates: bool = False  # onnxruntime must be asked for exact integer products
    one_size: bool = False  # it is dynamic, but took only one of the sizes tried
    blank: bool = False  # every output was empty or NaN
    half: bool = False  # it computes in float16, whatever the types of its outputs

    @property
    def share(self) -> float | None:
        """The tolerance, where the types of the outputs do not tell it."""
        return HALF_SHARE if self.half else None


def record_baseline(path: Path, inputs: Any, domain: Domain, most: int = 3) -> Baseline:
    """Run the model in a child: on the user's `inputs`, or else on up to `most` seeded feeds.

    The user asked for a check on those inputs, so if they can't be run, that is an `OnnxfixError`.
    """
    if inputs is None:
        return _record_seeded(path, domain, most)
    feed = given_feed(inputs, inputs_of(load_unchecked(path).graph), domain)
    baseline = record_feed(path, feed, domain, most)
    cause = baseline.trouble.rstrip(". ")
    if baseline.unloadable:
        raise OnnxfixError(f"onnxruntime cannot load the model to run the given inputs: {cause}. Leave them out.")
    if not baseline.runs:
        raise OnnxfixError(f"The model does not run on the given inputs: {cause}. Give inputs that it takes.")
    return baseline


def record_feed(path: Path, feed: dict[str, Any], domain: Domain, most: int) -> Baseline:
    """Run the model in a child on this feed, and at a second size if `most` allows."""
    try:
        return isolated(_record, path, feed, domain, STYLES, most)
    except ChildFailed as failure:
        return Baseline(trouble=str(failure))


def _record_seeded(path: Path, domain: Domain, most: int) -> Baseline:
    # Some kernels crash on an empty tensor. Others trust their indices, lengths and divisors.
    without_edges = replace(domain, groups=(), emptiable=())
    attempts = [(domain, STYLES), (without_edges, STYLES), (without_edges, ("ones",))]
    failures = []
    for each, styles in attempts if domain.groups else attempts[1:]:
        try:
            return isolated(_record, path, None, each, styles, most)
        except ChildFailed as failure:
            failures.append(str(failure))
            if failure.timed_out:
                break
    return Baseline(trouble=failures[0])


def _record(path: Path, feed: dict[str, Any] | None, domain: Domain, styles: Sequence[Style], most: int) -> Baseline:
    """In the child."""
    model = load_unchecked(path)
    saturates = may_saturate(model)
    try:
        runner = Runner(path, model, "reference", saturates)
    except DoesNotRun as error:
        return Baseline(trouble=str(error), unloadable=True)
    hints = Hints(model, runner.inputs)
    try:
        if feed is None:
            wanted = min(most, 3 if runner.small else 2)
            runs = _Search(runner, hints, domain, wanted).find(styles)
        else:
            runs = [_run(runner, feed)]
            if most > 1 and not runs[0].is_large:
                runs += _at_another_size(runner, feed, domain)
    except DoesNotRun as error:
        return Baseline(trouble=str(error))
    if hints.cache_step:
        for run in runs:
            hints.cache_step.clear_unwritten_rows(run.feed, run.outputs)
    sizes_are_equal = all(run.shapes == runs[0].shapes for run in runs)
    return Baseline(
        runs,
        mode=runner.mode,
        random=frozenset(hints.random_tensors()),
        draws=frozenset(hints.random_draws()),
        saturates=saturates,
        one_size=most > 1 and not runs[0].is_large and is_dynamic(runner.inputs, domain.pinned) and sizes_are_equal,
        blank=not any(has_content(list(run.outputs.values())) for run in runs),
        half=_is_half(model),
    )


def _is_half(model: onnx.ModelProto) -> bool:
    """Whether most of the float weights have 16 bits."""
    counts: Counter[int] = Counter()
    for tensor in model.graph.initializer:
        counts[tensor.data_type] += math.prod(tensor.dims)
    half = counts[onnx.TensorProto.FLOAT16] + counts[onnx.TensorProto.BFLOAT16]
    return half > counts[onnx.TensorProto.FLOAT] + counts[onnx.TensorProto.DOUBLE]


def _at_another_size(runner: Runner, feed: dict[str, Any], domain: Domain) -> list[Run]:
    """The caller's data twice over, along the first dynamic dimension for which the model takes that."""
    free = [port for port in runner.inputs if port.dims and port.name not in domain.pinned and not port.sequence]
    for name in dict.fromkeys(dim for port in free for dim in port.dims or () if isinstance(dim, str)):
        doubled = {}
        for port in free:
            repeats = [2 if dim == name else 1 for dim in port.dims or ()]
            doubled[port.name] = np.tile(feed[port.name], repeats)
        if domain.fits({name: array.shape for name, array in doubled.items()}):
            with suppress(DoesNotRun):
                return [_run(runner, feed | doubled)]
    return []


class _Search:
    """Look for `wanted` runs at different sizes, or else at one size with different values."""

    def __init__(self, runner: Runner, hints: Hints, domain: Domain, wanted: int) -> None:
        self._runner, self._hints, self._domain, self._wanted = runner, hints, domain, wanted
        self._good: list[Run] = []
        self._poor: list[Run] = []  # their outputs are blank or oddly shaped, which is better than none
        self._refusals: list[DoesNotRun] = []
        self._deadline = time.monotonic() + _SEARCH_SECONDS

    def find(self, styles: Sequence[Style]) -> list[Run]:
        """Try each style of values, until one gives a good run."""
        if untyped := [port.name for port in self._runner.inputs if port.dtype is None]:
            raise DoesNotRun(f"no values can be made up for input {untyped[0]!r}")
        for style in styles:
            self._try_style(style, every_shape=style in styles[:2])
            if self._good or not self._runner.inputs or self._is_late():
                break
        if not self._good and not self._poor:
            raise self._refusals[0]
        if not self._good:
            return self._poor
        if style == styles[0]:
            return self._good + self._at_edges(style)
        # Plain values prove little, so what the varied ones gave is kept beside them, even if it was partly NaN.
        return self._good + self._poor[:1]

    def _try_style(self, style: Style, every_shape: bool) -> None:
        ports = self._runner.inputs
        proposals = propose_shapes(ports, self._domain, self._hints)
        for shapes in islice(proposals, None if every_shape else _SHAPES_PER_FALLBACK):
            self._attempt(shapes, style)
            if len(self._good) >= self._wanted or self._is_late():
                break
        takes_one_size = len(self._good) == 1 and self._wanted > 1
        if takes_one_size and ports and style in RANDOM_STYLES:
            self._attempt({port.name: _shape(self._good[0].feed[port.name]) for port in ports}, style)

    def _attempt(self, shapes: dict[str, Shape], style: Style) -> None:
        ports = self._runner.inputs
        input_bytes = sum(math.prod(shapes[port.name]) * port.dtype.itemsize for port in ports if port.dtype)
        if input_bytes > MAX_RUN_BYTES:
            raise DoesNotRun(f"its inputs take more than {MAX_RUN_BYTES >> 30} GiB")
        try:
            run = _run(self._runner, self._draw(shapes, style))
        except DoesNotRun as error:
            self._refusals.append(error)
            return
        if run.is_large:
            self._wanted = 1
        if _is_telling(run, self._runner.outputs):
            self._good.append(run)
        elif len(self._poor) < self._wanted:
            self._poor.append(run)

    def _at_edges(self, style: Style) -> list[Run]:
        """A run with an empty axis, and one with unequal axes of one name, where the original takes those."""
        runs: list[Run] = []
        if self._wanted == 1:
            return runs
        ports = self._runner.inputs
        usual = {port.name: _shape(self._good[0].feed[port.name]) for port in ports}
        # For an empty integer sum, onnxruntime returns memory that it never wrote.
        emptied = () if self._hints.integer_sum_may_be_empty() else empty_shapes(ports, usual, self._domain)
        for proposals in (emptied, unequal_shapes(ports, usual, self._domain)):
            for shapes in islice(proposals, _EDGE_TRIES):
                with suppress(DoesNotRun):
                    runs.append(_run(self._runner, self._draw(shapes, style)))
                    break
        return runs

    def _draw(self, shapes: dict[str, Shape], style: Style) -> dict[str, Any]:
        feed = draw_feed(self._runner.inputs, shapes, self._hints, style, seed=len(self._good))
        return within_ranges(feed, self._domain.stated.ranges, seed=len(self._good))

    def _is_late(self) -> bool:
        return time.monotonic() > self._deadline


def _run(runner: Runner, feed: dict[str, Any]) -> Run:
    outputs = runner.run(feed)
    if _bytes(outputs.values()) > MAX_RUN_BYTES:
        raise DoesNotRun(f"its outputs take more than {MAX_RUN_BYTES >> 30} GiB")
    return Run(feed, outputs)


def _bytes(values: Iterable[Any]) -> int:
    return sum(getattr(value, "nbytes", 0) for value in values)


def _shape(value: Any) -> Shape:
    return np.shape(value[0] if isinstance(value, list) else value)


def _is_telling(run: Run, ports: Sequence[Port]) -> bool:
    """Whether the inputs were of the kind that the model is meant for, going by what came out."""
    tensors = [(port, value) for port in ports if isinstance(value := run.outputs[port.name], np.ndarray)]
    return all(port.admits(value.shape) for port, value in tensors) and has_content(list(run.outputs.values()))


def has_content(value: Any) -> bool:
    """Whether there is any element that is not NaN."""
    if isinstance(value, list):
        return any(map(has_content, value))
    if isinstance(value, np.ndarray):
        return not np.isnan(value).all() if value.dtype.kind == "f" else value.size > 0
    return value is not None
