"""Run the two sides of one fix and compare them. This belongs in a child process."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np
import onnx

from ..compare import HALF_SHARE, SHARE
from ..runtime import DoesNotRun, Fragment, may_saturate
from .sizes import Shapes, elements
from .trial import Trial
from .values import EDGE_STYLES, OPENING_STYLES, Style, draw

Tensors = dict[str, Any]
Side = Literal["original", "replacement"]

_MOST_DRAWS = 72
_FEWEST_DRAWS = 2
_DRAWS_AT_ONE_SIZE = 18
_WORK = 1 << 20  # elements in and out, over all the draws of one fix
_ROUNDING_STEPS = 8  # how many units in the last place a few float operations may be off by
_RANDOM_NUDGES = 30
_ILL_CONDITIONED_SHARE = 5e-3
_SHOWN_ELEMENTS = 8


class Judgement(NamedTuple):
    status: Literal["agrees", "differs", "not checked"]
    reason: str = ""


class _Differs(Exception):
    pass


def judge(trial: Trial, entering: Callable[[Side], None]) -> Judgement:
    """`entering` is told which side is about to run, so that a crash can be put down to it."""
    try:
        with np.errstate(all="ignore"):
            return _Judge(trial, entering).run()
    except DoesNotRun as error:
        return Judgement("not checked", f"onnxruntime cannot run it: {error}")
    except _Differs as difference:
        if trial.is_shrunk:
            return Judgement("not checked", "its tensors are too large")
        if trial.latitude.is_random:
            return Judgement("not checked", "its result is random")
        return Judgement("differs", str(difference))


class _Judge:
    def __init__(self, trial: Trial, entering: Callable[[Side], None]) -> None:
        self._trial, self._entering = trial, entering
        self._rng = np.random.default_rng(0)
        self._draws = self._work = 0
        self._is_shown = False  # a draw gave something to compare
        self._refusal = "the original takes none of the inputs that were tried"
        entering("original")
        saturates = any(map(may_saturate, trial.before))
        self._shared = [Fragment(model, saturates) for model in trial.shared]
        self._before = [Fragment(model, saturates) for model in trial.before]
        entering("replacement")
        try:
            self._after = [Fragment(model, saturates) for model in trial.after]
        except DoesNotRun as error:
            if error.lacks_support or not all(map(_is_standard, trial.after)):
                raise
            raise _Differs(f"its replacement is not valid: {error}") from None

    def run(self) -> Judgement:
        """Each size in turn. Where there are few, they come again with other values."""
        sizes = self._trial.sizes
        for shapes in sizes * max(1, _DRAWS_AT_ONE_SIZE // (len(EDGE_STYLES) + 1) // max(len(sizes), 1)):
            if self._is_done():
                break
            if any(self._try(shapes, style) for style in OPENING_STYLES):
                for style in self._edge_styles():
                    if not self._is_done():
                        self._try(shapes, style)
        return Judgement("agrees") if self._is_shown else Judgement("not checked", self._refusal)

    def _is_done(self) -> bool:
        if self._trial.latitude.is_random or not self._trial.sources:  # a second draw would show nothing new
            return self._draws > 0
        return self._draws >= _MOST_DRAWS or (self._work > _WORK and self._draws >= _FEWEST_DRAWS)

    def _edge_styles(self) -> Iterator[Style]:
        ranges = [source.range for source in self._trial.sources if not source.is_measured]
        possible = {"infinite": any(each.may_be_inf for each in ranges), "nan": any(each.may_be_nan for each in ranges)}
        return (style for style in EDGE_STYLES if ranges and possible.get(style, True))

    def _try(self, shapes: Shapes, style: Style) -> bool:
        """Compare the sides on one draw. False if the original refuses it, or nothing is promised for it."""
        trial = self._trial
        pairs = zip(trial.sources, shapes, strict=True)
        feed = {source.name: draw(source, shape, style, self._rng) for source, shape in pairs}
        self._entering("original")
        try:
            common = _run(self._shared, feed)
            if trial.latitude.rules_out(common):
                return False
            before = _run(self._before, common)
        except DoesNotRun as error:
            if error.lacks_support:
                raise
            return False
        if trial.latitude.leaves_open(before):
            return False
        self._entering("replacement")
        try:
            after = _run(self._after, common)
        except DoesNotRun as error:
            if error.lacks_support:
                raise
            raise _Differs(f"its replacement does not run ({error}), {self._on(common)}") from None
        for old, new in trial.compared:
            if difference := self._difference(old, before, after[new], common):
                raise _Differs(f"{difference}, {self._on(common)}")
        self._draws += 1
        self._work += trial.cost(shapes) + elements([getattr(before[old], "shape", ()) for old, _ in trial.compared])
        self._is_shown = True
        return True

    def _difference(self, name: str, before: Tensors, actual: Any, common: Tensors) -> str:
        """How the replacement's result differs from this one of the original, or ""."""
        expected = before[name]
        if isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
            differences = (self._difference("", {"": a}, b, common) for a, b in zip(expected, actual, strict=True))
            return next(filter(None, differences), "")
        if not isinstance(expected, np.ndarray) or not isinstance(actual, np.ndarray):
            return "" if expected is actual else "it gives another sequence"
        if expected.shape != actual.shape:
            return f"it gives the shape {list(actual.shape)} in place of {list(expected.shape)}"
        wrong = np.asarray(expected != actual)
        if wrong.any() and expected.dtype.kind == "f":
            wrong = self._floats_differ(expected, actual, common)
        if wrong.any():
            wrong = wrong & np.logical_not(self._trial.latitude.open_elements(name, expected, actual, before))
        if wrong.any() and name and not self._trial.latitude.is_sharp:
            gap = np.abs(expected.astype(np.float64) - actual)
            for sway in self._sways(name, expected, common):
                wrong = wrong & ~(gap <= sway)
                if not wrong.any():
                    break
        if not wrong.any():
            return ""
        place = tuple(np.argwhere(wrong)[0].tolist())
        return f"it gives {actual[place]!s} in place of {expected[place]!s} at {list(place)}"

    def _floats_differ(self, expected: np.ndarray, actual: np.ndarray, common: Tensors) -> np.ndarray:
        latitude = self._trial.latitude
        share = HALF_SHARE if latitude.is_half else SHARE
        if latitude.is_sharp:  # elements are only moved or chosen, so a large one must not hide a wrong small one
            tolerance = share * (np.minimum(_magnitude(expected), 1) + np.abs(expected))
        else:  # where terms cancel, the result is small, and the rounding error is that of the terms
            operands = max((_magnitude(common[name]) for name in latitude.reads), default=0)
            tolerance = share * max(_magnitude(expected), min(operands, 1))
        close = np.isfinite(expected) & (np.abs(expected - actual) <= tolerance)
        if latitude.keeps_specials:
            return ~(close | (expected == actual) | (np.isnan(expected) & np.isnan(actual)))
        return ~(close | np.isnan(expected) | (np.isinf(expected) & ~np.isfinite(actual)) & ~(expected == -actual))

    def _sways(self, name: str, expected: np.ndarray, common: Tensors) -> Iterator[np.ndarray]:
        """How far the original's own result has moved so far, as its float inputs are put off by rounding errors.

        That is far on a rounding boundary, and where a formula is ill-conditioned.
        """
        sway = np.zeros(expected.shape)
        self._entering("original")
        for direction in (1, -1, *[0] * _RANDOM_NUDGES):
            with suppress(DoesNotRun):
                nudged = {key: self._nudged(common[key], direction) for key in self._trial.latitude.reads}
                moved = _run(self._before, common | nudged)[name]
                if moved.shape == expected.shape:
                    sway = np.fmax(sway, np.abs(moved.astype(np.float64) - expected))
            # An element may have stayed put by chance, so it gets its neighbours' sway too, as far as that is small.
            yield 2 * np.fmax(sway, min(sway.max(initial=0), _ILL_CONDITIONED_SHARE * _magnitude(expected)))

    def _nudged(self, tensor: Any, direction: int) -> Any:
        """Each float moved up, moved down, or with a direction of 0 moved at random."""
        if not isinstance(tensor, np.ndarray) or tensor.dtype.kind != "f":
            return tensor
        unit = max(np.finfo(tensor.dtype).eps / 4, np.finfo(np.float32).eps) * _ROUNDING_STEPS
        step = unit * np.maximum(np.abs(tensor), 1) * (direction or self._rng.uniform(-1, 1, tensor.shape))
        return np.asarray(np.where(np.isfinite(tensor), tensor + step, tensor), tensor.dtype)

    def _on(self, common: Tensors) -> str:
        return f"on {' and '.join(_describe(common[name]) for name in self._trial.latitude.reads) or 'its constants'}"


def _run(fragments: Sequence[Fragment], tensors: Tensors) -> Tensors:
    for fragment in fragments:
        tensors = tensors | fragment.run(tensors)
    return tensors


def _magnitude(tensor: Any) -> float:
    if not isinstance(tensor, np.ndarray) or tensor.dtype.kind != "f":
        return 0.0
    return float(np.abs(tensor[np.isfinite(tensor)]).max(initial=0))


def _describe(tensor: Any) -> str:
    if not isinstance(tensor, np.ndarray):
        return "a sequence"
    text = f"{tensor.dtype}{list(tensor.shape)}"
    if 0 < tensor.size <= _SHOWN_ELEMENTS:
        return f"{text} = {' '.join(map(str, tensor.flat))}"
    return f"{text} with Inf or NaN" if tensor.dtype.kind == "f" and not np.isfinite(tensor).all() else text


def _is_standard(model: onnx.ModelProto) -> bool:
    """Whether it has no plugin, which onnxruntime could not know."""
    return all(onnx.defs.has(node.op_type, node.domain) for node in model.graph.node)
