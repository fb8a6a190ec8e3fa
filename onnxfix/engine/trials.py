"""Repair again with the flags that the remaining errors call for, so that advice names only flags that work."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from .. import shell
from ..errors import OnnxfixError
from ..model.graph import Model, Unproved
from ..model.stated import bounds_text, shape_text, values_text
from ..settings import Settings
from . import statements
from .cut_choice import has_size_from_data
from .original import Original
from .problem import Problem, Remedy
from .values import switches

_MOST_TRIALS = 6
_NMS = "nms"  # the rule


class Repaired(Protocol):
    model: Model

    @property
    def errors(self) -> list[Problem]: ...


@dataclass(frozen=True)
class Trial:
    """A repair with more flags than the user gave."""

    options: Settings
    places_with_errors: frozenset[Hashable]
    flags: str  # those that were added, ready to paste
    assumes: bool  # they say something about the inputs, which only the user can know


def trials(original: Original, outcome: Repaired, repair: Callable[[Original], Repaired]) -> list[Trial]:
    """Each trial that repaired more than those before it. Each one keeps the flags of the one before."""
    options, best = original.options, _places(outcome.errors)
    found: list[Trial] = []
    for _ in range(_MOST_TRIALS):
        following = _next_options(original, options, outcome)
        if following is None:
            break
        try:
            options, outcome = following, repair(original.under(following))
        except OnnxfixError:  # the guess contradicts what the model records
            break
        if not original.options.nms and any(problem.rule == _NMS for problem in outcome.errors):
            continue  # --nms has declined, so it is no advice, unless the next flag changes that
        places = _places(outcome.errors)
        if len(places) < len(best) or (best - places and not found):
            best = places
            flags = " ".join(added_flags(original.options, options))
            found.append(Trial(options, places, flags, assumes=any(_statements(original.options, options))))
    return found


def _places(errors: Sequence[Problem]) -> frozenset[Hashable]:
    return frozenset(problem.place for problem in errors)


def _next_options(original: Original, options: Settings, outcome: Repaired) -> Settings | None:
    """The mildest flag first: bounds keep the interface, and static shapes change it most."""
    errors = outcome.errors
    if not options.cast_io and any(problem.remedy is Remedy.CAST_IO for problem in errors):
        return replace(options, cast_io=True)
    if any(map(_is_at_branch, errors)) and (switch := next(switches(outcome.model.graph), None)):
        return replace(options, values={**options.values, **dict([switch])})
    if not options.nms and any(map(_follows_detections, errors)) and _has_nms(outcome.model):
        return replace(options, nms=True)
    declines = [problem.declined for problem in errors if isinstance(problem.declined, Unproved)]
    bounds_may_help = not any(problem.refuses_dynamic_input for problem in errors)
    if bounds_may_help and (narrowed := statements.narrowed(options, outcome.model, declines)):
        return narrowed
    is_untried = options.shapes == original.options.shapes
    can_finish = options.nms or not original.has_sizes_from_data
    wants_shapes = is_untried and can_finish and any(problem.needs_static_shapes for problem in errors)
    if wants_shapes and (shapes := original.example_shapes):
        return replace(options, shapes={**options.shapes, **shapes}, max_shapes=original.options.max_shapes)
    return None


def _is_at_branch(problem: Problem) -> bool:
    node = problem.node
    return node is not None and (node.kind == "If" or not node.always_runs)


def _follows_detections(problem: Problem) -> bool:
    return problem.node is not None and has_size_from_data(problem.node)


def _has_nms(model: Model) -> bool:
    return any(node.kind == "NonMaxSuppression" for node in model.graph.walk())


def added_flags(given: Settings, options: Settings) -> Iterator[str]:
    if options.nms and not given.nms:
        yield "--nms"
    if options.cast_io and not given.cast_io:
        yield "--cast-io"
    yield from _statements(given, options)


def _statements(given: Settings, options: Settings) -> Iterator[str]:
    yield from _changed("--value", given.values, options.values, values_text)
    yield from _changed("--shape", given.shapes, options.shapes, shape_text)
    yield from _changed("--max-shape", given.max_shapes, options.max_shapes, shape_text)
    yield from _changed("--range", given.ranges, options.ranges, bounds_text)


def _changed(flag: str, old: Mapping[str, Any], new: Mapping[str, Any], text: Callable[[Any], str]) -> Iterator[str]:
    return (shell.join([flag, f"{name}={text(value)}"]) for name, value in new.items() if old.get(name) != value)
