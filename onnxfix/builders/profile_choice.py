"""Which profiles to try, in which order, where the user has not given every size."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import onnx

from ..model.stated import Stated
from ..settings import Settings
from ..targets import Target
from ..verify import reference_run, refuses_shapes
from .base import Profile, Shape
from .model_inputs import ModelInput
from .profile import GUESSES, ONE_AT_A_TIME, make_profile


def safest_profile(model: onnx.ModelProto, inputs: Sequence[ModelInput], target: Target, settings: Settings) -> Profile:
    profile = make_profile(inputs, settings, GUESSES[0])
    return make_profile(inputs, settings, ONE_AT_A_TIME) if profile.guessed else profile


def profiles_to_try(
    model: onnx.ModelProto, inputs: Sequence[ModelInput], target: Target | None, settings: Settings
) -> Iterator[Profile]:
    """The guesses that the model runs at, then whatever sizes onnxruntime finds, and then the other guesses.

    A builder takes some sizes that the model does not, such as a mask that is shorter than the cache.
    """
    stated, refused = Stated.of(model, settings), []
    for guess in GUESSES:
        profile = make_profile(inputs, settings, guess)
        if profile.guessed and refuses_shapes(model, _usual_shapes(profile), stated):
            refused.append(profile)
        else:
            yield profile
    given = {name: shape for name, shape in _usual_shapes(profile).items() if name not in profile.guessed}
    if profile.guessed and (reference := reference_run(model, shapes=given, stated=stated)):
        yield make_profile(inputs, settings, ONE_AT_A_TIME, example=reference[0])
    yield from refused


def _usual_shapes(profile: Profile) -> dict[str, Shape]:
    return {name: usual for name, (_, usual, _) in profile.ranges.items() if name not in profile.shape_tensors}
