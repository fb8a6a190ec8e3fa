"""Which profiles to try, in which order, where the user has not given every size."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import onnx

from ..facts.size_limits import SizeLimits, limits_of
from ..model.stated import Stated
from ..settings import Settings
from ..targets import Target
from ..verify import reference_run, refuses_shapes
from .base import Profile, Shape
from .model_inputs import ModelInput
from .profile import GUESSES, ONE_AT_A_TIME, Guess, make_profile

_SMALLEST, _USUAL = 0, 1


def profiles_to_try(
    model: onnx.ModelProto,
    inputs: Sequence[ModelInput],
    target: Target | None,
    settings: Settings,
    guesses: Sequence[Guess] = GUESSES,
) -> Iterator[Profile]:
    """The guesses that the model runs at, then whatever sizes onnxruntime finds, and then the other guesses.

    A builder takes some sizes that the model does not, such as a mask that is shorter than the cache.
    """
    stated, limits, refused = Stated.of(model, settings), _limits(model, target), []
    is_refused = cache(lambda shapes: refuses_shapes(model, dict(shapes), stated))
    for guess in guesses:
        profile = make_profile(inputs, settings, guess, limits=limits)
        is_lowered = profile != make_profile(inputs, settings, replace(guess, starts_low=False), limits=limits)
        chosen_ends = [_USUAL] * bool(profile.guessed) + [_SMALLEST] * is_lowered
        if any(is_refused(tuple(_shapes(profile, end).items())) for end in chosen_ends):
            refused.append(profile)
        else:
            yield profile
    given = {name: shape for name, shape in _shapes(profile, _USUAL).items() if name not in profile.guessed}
    if profile.guessed and (reference := reference_run(model, shapes=given, stated=stated)):
        yield make_profile(inputs, settings, ONE_AT_A_TIME, example=reference[0])
    yield from refused


def safest_profile(model: onnx.ModelProto, inputs: Sequence[ModelInput], target: Target, settings: Settings) -> Profile:
    """For a printed command. Nothing can try a second profile for it, so it guesses no batch."""
    is_guess = bool(make_profile(inputs, settings, GUESSES[0]).guessed)
    guesses = [guess for guess in GUESSES if guess.batch == 1 or not is_guess]
    return next(profiles_to_try(model, inputs, target, settings, guesses))


def _limits(model: onnx.ModelProto, target: Target | None) -> SizeLimits:
    limits = limits_of(model)
    return limits if target is None or target.has("empty-tensors") else replace(limits, caches=frozenset())


def _shapes(profile: Profile, end: int) -> dict[str, Shape]:
    return {name: bounds[end] for name, bounds in profile.ranges.items() if name not in profile.shape_tensors}
