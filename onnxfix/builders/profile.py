"""Optimization profiles: the sizes that the user gave, and guesses for the rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import OnnxfixError
from ..facts.size_limits import Axis, SizeLimits
from ..settings import Settings
from .base import Profile, Shape, format_shape
from .model_inputs import ModelInput

Range = tuple[Shape, Shape, Shape]

_INPUTS_SHOWN = 3  # in a message: a decoder has two for each layer


@dataclass(frozen=True)
class Guess:
    """Only the batch and a cache get a range: most networks take some image sizes, and not those between."""

    batch: int
    side: int
    length: int
    starts_low: bool = False  # a cache, and an input with only a largest size, start at the least that the graph takes


ONE_AT_A_TIME = Guess(batch=1, side=224, length=32)
GUESSES = (
    Guess(batch=4, side=224, length=32, starts_low=True),
    Guess(batch=1, side=224, length=32, starts_low=True),
    Guess(batch=4, side=224, length=32),
    ONE_AT_A_TIME,  # many exports call the batch dynamic, but hard-code it in a Reshape
    Guess(batch=1, side=256, length=1024),  # for a stride of 64, and for audio
)


def make_profile(
    inputs: Sequence[ModelInput],
    settings: Settings,
    guess: Guess,
    example: Mapping[str, Any] | None = None,
    limits: SizeLimits | None = None,
) -> Profile:
    """Sizes come from the flags, then from the user's arrays, then from `example`, then from `guess` and `limits`."""
    _refuse_unknown_names(inputs, settings)
    if limits and (limits.caches or limits.totals):  # a cache has four axes, and is no image
        guess = replace(guess, side=guess.length)
    ranges = {each.name: given for each in inputs if (given := _given_range(each, settings, guess))}
    named = _named_dimensions(inputs, ranges)
    given_names = set(named)
    guessed = []
    for each in inputs:
        if each.name in ranges or not each.needs_profile:
            continue
        is_guess = each.is_shape_tensor or any(isinstance(dim, str) and dim not in given_names for dim in each.dims)
        if is_guess:
            guessed.append(each.name)
        if is_guess and example and each.name in example:
            size = size_of(each, example[each.name])
            ranges[each.name] = (size, size, size)
        else:
            ranges[each.name] = _guessed_range(each, guess, named)
    if limits and not example:
        tensors = {each.name: ranges[each.name] for each in inputs if each.name in ranges and not each.is_shape_tensor}
        ranges |= _within(limits, tensors, guessed, _open_below(inputs, settings, limits, guessed, guess))
    return Profile(
        {each.name: ranges[each.name] for each in inputs if each.needs_profile},
        frozenset(each.name for each in inputs if each.is_shape_tensor),
        tuple(guessed),
    )


def _open_below(
    inputs: Sequence[ModelInput], settings: Settings, limits: SizeLimits, guessed: Sequence[str], guess: Guess
) -> set[Axis]:
    """The axes whose least size is the graph's to say."""
    if not guess.starts_low:
        return set()
    has_least = {*settings.min_shapes, *settings.opt_shapes}
    only_largest = settings.max_shapes.keys() - has_least
    axes = [(each.name, axis, dim) for each in inputs for axis, dim in enumerate(each.dims) if isinstance(dim, str)]
    held = {dim for name, _, dim in axes if dim and name in has_least}
    lowered = only_largest | set(guessed if limits.caches else ())
    names = {dim for name, _, dim in axes if dim and name in lowered}
    return {(name, axis) for name, axis, dim in axes if (name in lowered or dim in names) and dim not in held}


def _within(
    limits: SizeLimits, ranges: Mapping[str, Range], guessed: Sequence[str], open_below: set[Axis]
) -> dict[str, Range]:
    """The ranges, with what the user left open moved to sizes that the graph takes."""
    smallest, usual, largest = ({name: bounds[end] for name, bounds in ranges.items()} for end in range(3))
    given = {(name, axis) for name in ranges if name not in guessed for axis in range(len(usual[name]))}
    largest = limits.fitted(largest, given)
    usual = limits.fitted(usual, given, largest)
    lowest = {
        name: tuple(0 if (name, axis) in open_below else size for axis, size in enumerate(shape))
        for name, shape in smallest.items()
    }
    lowest = limits.fitted(lowest, given - open_below, usual)
    smallest = lowest if limits.takes(lowest) else limits.fitted(smallest, given, usual)
    return {name: (smallest[name], usual[name], largest[name]) for name in ranges}


def size_of(model_input: ModelInput, array: Any) -> Shape:
    """What a profile says about this array: a shape tensor's values, or any other's dimensions."""
    return tuple(map(int, np.ravel(array))) if model_input.is_shape_tensor else tuple(np.shape(array))


def describe(profile: Profile, names: Sequence[str]) -> str:
    """Such as "x=1x3 to 4x3, y=2"."""

    def span(smallest: Shape, _: Shape, largest: Shape) -> str:
        return format_shape(smallest) + ("" if smallest == largest else f" to {format_shape(largest)}")

    shown, others = names[:_INPUTS_SHOWN], names[_INPUTS_SHOWN:]
    listed = ", ".join(f"{name}={span(*profile.ranges[name])}" for name in shown)
    return f"{listed} and {len(others)} more" if others else listed


def _named_dimensions(inputs: Sequence[ModelInput], ranges: Mapping[str, Range]) -> dict[str, list[int]]:
    """The min, opt and max of each named dimension in these ranges. Inputs that share the name must agree on them."""
    named = {}
    for each in inputs:
        if each.name not in ranges or each.is_shape_tensor:
            continue
        for axis, dim in enumerate(each.dims):
            if isinstance(dim, str) and dim:
                named[dim] = [bound[axis] for bound in ranges[each.name]]
    return named


def _flags(settings: Settings) -> dict[str, Mapping[str, Shape]]:
    return {"--min-shape": settings.min_shapes, "--opt-shape": settings.opt_shapes, "--max-shape": settings.max_shapes}


def _refuse_unknown_names(inputs: Sequence[ModelInput], settings: Settings) -> None:
    names = [each.name for each in inputs]
    for flag, shapes in _flags(settings).items():
        for name in shapes:
            if name not in names:
                listed = ", ".join(map(repr, names))
                raise OnnxfixError(f"{flag} names {name!r}, which is not an input. The model's inputs are {listed}.")


def _given_range(each: ModelInput, settings: Settings, guess: Guess) -> Range | None:
    """A bound that is left out takes the nearest one given, except that the batch starts at 1."""
    smallest, usual, largest = (
        _checked(each, flag, tuple(shapes[each.name])) if each.name in shapes else None
        for flag, shapes in _flags(settings).items()
    )
    if not (smallest or usual or largest) and each.name in settings.inputs and each.needs_profile:
        usual = _checked(each, "--inputs", size_of(each, settings.inputs[each.name]))
    usual = usual or largest or smallest
    if not usual:
        return None
    largest = largest or usual
    if smallest is None:
        batch = _batch_axis(each.dims) if guess.batch > 1 else None
        smallest = tuple(min(1, size) if axis == batch else size for axis, size in enumerate(usual))
    if not all(low <= middle <= high for low, middle, high in zip(smallest, usual, largest, strict=True)):
        sizes = ", ".join(map(format_shape, (smallest, usual, largest)))
        raise OnnxfixError(f"--min-shape, --opt-shape and --max-shape of {each.name!r} must not shrink: {sizes}.")
    return smallest, usual, largest


def _checked(each: ModelInput, flag: str, shape: Shape) -> Shape:
    """The shape, if the input takes it."""
    if each.is_shape_tensor:
        if len(shape) != each.value_count:
            raise OnnxfixError(
                f"{flag} must give {each.name!r} its {each.value_count} values, not its dimensions: they set a shape."
            )
    elif not _fits(shape, each.dims):
        declared = ", ".join(str(dim) or "?" for dim in each.dims)
        raise OnnxfixError(f"{flag} gives {each.name!r} as {format_shape(shape)}, but the model has [{declared}].")
    return shape


def _fits(shape: Shape, dims: tuple[int | str, ...]) -> bool:
    if len(shape) != len(dims) or any(size < 0 for size in shape):
        return False
    return all(isinstance(dim, str) or dim == size for dim, size in zip(dims, shape, strict=True))


def _guessed_range(each: ModelInput, guess: Guess, named: dict[str, list[int]]) -> Range:
    """Dimensions in `named` keep those sizes, and the newly guessed ones are added to it."""
    if each.is_shape_tensor:
        ones = (1,) * each.value_count
        return ones, ones, ones
    axes = []
    for axis, dim in enumerate(each.dims):
        if isinstance(dim, int):
            sizes = [dim] * 3
        elif axis == _batch_axis(each.dims):
            sizes = [1, 1, guess.batch]
        else:
            sizes = [_guessed_size(each.dims, axis, guess)] * 3
        if isinstance(dim, str) and dim:
            sizes = named.setdefault(dim, sizes)
        axes.append(sizes)
    smallest, usual, largest = zip(*axes, strict=True)
    return smallest, usual, largest


def _batch_axis(dims: tuple[int | str, ...]) -> int | None:
    """The dynamic axis that is called a batch, as the second is in an LSTM's inputs, or else the first."""
    dynamic = [axis for axis, dim in enumerate(dims) if isinstance(dim, str)]
    for axis in dynamic:
        if "batch" in str(dims[axis]).lower():
            return axis
    return 0 if 0 in dynamic else None


def _guessed_size(dims: tuple[int | str, ...], axis: int, guess: Guess) -> int:
    channels_last = dims[-1] in (1, 3, 4)
    if len(dims) >= 4 and axis == 1 and not channels_last:
        return 3
    is_image = len(dims) == 4 or (len(dims) == 3 and dims[0] == 3)
    if is_image:
        return guess.side
    if len(dims) > 4:  # a long guess on every axis of a volume would take too much memory
        return ONE_AT_A_TIME.length
    return guess.length
