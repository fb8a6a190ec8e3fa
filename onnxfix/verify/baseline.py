"""Find inputs that the original model takes, and record what it makes of them."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from ..child import ChildFailed
from ..model.reader import load_unchecked
from .feeds import STYLES, Style, draw_feed
from .given import given_feed
from .hints import Hints
from .interface import Port, Shape, inputs_of
from .runtime import DoesNotRun, Mode, Runner, isolated
from .sizes import is_dynamic, propose_shapes

MAX_RUN_BYTES = 1 << 30  # of the inputs of one run, and of its outputs

_SEARCH_SECONDS = 30
_SHAPES_PER_FALLBACK = 12  # tried with each style but the first


@dataclass(frozen=True)
class Run:
    feed: dict[str, Any]
    outputs: dict[str, Any]

    @property
    def shapes(self) -> dict[str, Shape]:
        return {name: value.shape for name, value in self.feed.items() if isinstance(value, np.ndarray)}


@dataclass(frozen=True)
class Baseline:
    """The original's behaviour. With no runs, `trouble` says why."""

    runs: Sequence[Run] = ()
    trouble: str = ""
    mode: Mode = "as is"
    random: frozenset[str] = frozenset()  # tensors that differ from run to run
    one_size: bool = False  # it is dynamic, but took only one of the sizes tried
    blank: bool = False  # every output was empty or NaN
    half: bool = False  # it computes in float16, whatever the types of its outputs


def record_baseline(path: Path, inputs: Any, shapes: Mapping[str, Shape] | None, most: int = 3) -> Baseline:
    """Run the model in a child: on `inputs`, or else on up to `most` seeded feeds."""
    pinned = dict(shapes or {})
    feed = None if inputs is None else given_feed(inputs, inputs_of(load_unchecked(path).graph), pinned)
    try:
        return isolated(_record, path, feed, pinned, STYLES, most)
    except ChildFailed as failure:
        first = Baseline(trouble=str(failure))
        if failure.timed_out or feed is not None:
            return first
    try:  # some kernels trust their indices, lengths and divisors
        return isolated(_record, path, feed, pinned, ("ones",), most)
    except ChildFailed:
        return first


def _record(
    path: Path, feed: dict[str, Any] | None, pinned: dict[str, Shape], styles: Sequence[Style], most: int
) -> Baseline:
    model = load_unchecked(path)
    try:
        runner = Runner(path, model, "reference")
        hints = Hints(model, runner.inputs)
        if feed is None:
            runs = _search(runner, hints, pinned, styles, min(most, 3 if runner.small else 2))
        else:
            runs = [_run(runner, feed), *(_at_another_size(runner, feed, pinned) if most > 1 else ())]
    except DoesNotRun as error:
        return Baseline(trouble=str(error))
    one_size = most > 1 and is_dynamic(runner.inputs, pinned) and all(run.shapes == runs[0].shapes for run in runs)
    blank = not any(_says_something(list(run.outputs.values())) for run in runs)
    return Baseline(runs, "", runner.mode, frozenset(hints.random_tensors()), one_size, blank, _is_half(model))


def _is_half(model: onnx.ModelProto) -> bool:
    """Whether most of the float weights have 16 bits."""
    counts: Counter[int] = Counter()
    for tensor in model.graph.initializer:
        counts[tensor.data_type] += math.prod(tensor.dims)
    half = counts[onnx.TensorProto.FLOAT16] + counts[onnx.TensorProto.BFLOAT16]
    return half > counts[onnx.TensorProto.FLOAT] + counts[onnx.TensorProto.DOUBLE]


def _at_another_size(runner: Runner, feed: dict[str, Any], pinned: dict[str, Shape]) -> list[Run]:
    """The caller's data twice over, along the first dynamic dimension for which the model takes that."""
    free = [port for port in runner.inputs if port.dims and port.name not in pinned and not port.sequence]
    for name in dict.fromkeys(dim for port in free for dim in port.dims or () if isinstance(dim, str)):
        doubled = {port.name: np.tile(feed[port.name], [1 + (dim == name) for dim in port.dims or ()]) for port in free}
        with suppress(DoesNotRun):
            return [_run(runner, feed | doubled)]
    return []


def _search(runner: Runner, hints: Hints, pinned: dict[str, Shape], styles: Sequence[Style], wanted: int) -> list[Run]:
    """Runs at different sizes, or at one size with different values."""
    if untyped := [port.name for port in runner.inputs if port.dtype is None]:
        raise DoesNotRun(f"no values can be made up for input {untyped[0]!r}")
    good: list[Run] = []
    poor: list[Run] = []  # better than none
    refusals: list[DoesNotRun] = []
    deadline = time.monotonic() + _SEARCH_SECONDS

    def attempt(shapes: dict[str, Shape], style: Style) -> None:
        if (
            sum(math.prod(shapes[port.name]) * port.dtype.itemsize for port in runner.inputs if port.dtype)
            > MAX_RUN_BYTES
        ):
            raise DoesNotRun(f"its inputs take more than {MAX_RUN_BYTES >> 30} GiB")
        try:
            run = _run(runner, draw_feed(runner.inputs, shapes, hints, style, seed=len(good)))
        except DoesNotRun as error:
            refusals.append(error)
            return
        if _is_telling(run, runner.outputs):
            good.append(run)
        elif len(poor) < wanted:
            poor.append(run)

    for style in styles:
        proposals = propose_shapes(runner.inputs, pinned, hints)
        for shapes in proposals if style in styles[:2] else islice(proposals, _SHAPES_PER_FALLBACK):
            attempt(shapes, style)
            if len(good) >= wanted or time.monotonic() > deadline:
                break
        if len(good) == 1 and wanted > 1 and runner.inputs and style in STYLES[:2]:
            attempt({port.name: _shape(good[0].feed[port.name]) for port in runner.inputs}, style)
        if good or not runner.inputs or time.monotonic() > deadline:
            break
    if not good and not poor:
        raise refusals[0]
    # Plain values prove little, so what the varied ones gave is kept beside them, even if it was partly NaN.
    return good if good and style == styles[0] else good + poor[: 1 if good else wanted]


def _run(runner: Runner, feed: dict[str, Any]) -> Run:
    outputs = runner.run(feed)
    if sum(getattr(value, "nbytes", 0) for value in outputs.values()) > MAX_RUN_BYTES:
        raise DoesNotRun(f"its outputs take more than {MAX_RUN_BYTES >> 30} GiB")
    return Run(feed, outputs)


def _shape(value: Any) -> Shape:
    return np.shape(value[0] if isinstance(value, list) else value)


def _is_telling(run: Run, ports: Sequence[Port]) -> bool:
    """Whether the inputs were of the kind that the model is meant for, going by what came out."""
    tensors = [(port, value) for port in ports if isinstance(value := run.outputs[port.name], np.ndarray)]
    return all(port.admits(value.shape) for port, value in tensors) and _says_something(list(run.outputs.values()))


def _says_something(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_says_something, value))
    if isinstance(value, np.ndarray):
        return not np.isnan(value).all() if value.dtype.kind == "f" else value.size > 0
    return value is not None
