"""Seeded values for a model's inputs."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from ..settings import Bounds
from .hints import Hints
from .interface import Port, Shape

# From the most telling to the most harmless.
Style = Literal["varied", "positive", "ones", "zeros"]
STYLES: tuple[Style, ...] = ("varied", "positive", "ones", "zeros")
RANDOM_STYLES = STYLES[:2]  # another seed gives other values

_SEQUENCE_LENGTH = 3
_WORDS = np.array(["one", "Two", "three words here", "4", "5.5"], object)


def draw_feed(
    ports: Sequence[Port], shapes: Mapping[str, Shape], hints: Hints, style: Style, seed: int
) -> dict[str, Any]:
    """Values of this style for every input, at these shapes."""
    rng = np.random.default_rng(seed)

    def draw(port: Port) -> np.ndarray:
        if port.dtype == bool and math.prod(shapes[port.name]) == 1 and style == "varied":
            return np.full(shapes[port.name], seed % 2 == 0)  # a switch: successive runs take both branches
        return np.asarray(_draw(rng, port, shapes[port.name], hints, style)).astype(port.dtype, copy=False)

    feed = {port.name: [draw(port) for _ in range(_SEQUENCE_LENGTH)] if port.sequence else draw(port) for port in ports}
    return hints.cache_step.with_lengths(feed, rng) if hints.cache_step else feed


def within_ranges(feed: dict[str, Any], ranges: Mapping[str, Bounds], seed: int) -> dict[str, Any]:
    """The feed, with the values that lie outside a stated range drawn anew."""
    rng = np.random.default_rng(seed)
    for name, (low, high) in ranges.items():
        values = feed.get(name)
        if isinstance(values, np.ndarray) and values.dtype.kind == "f":
            into_range(values, low, high, rng)
        elif isinstance(values, np.ndarray):
            outside = (values < low) | (values > high)
            values[outside] = rng.integers(int(low), int(high), int(outside.sum()), values.dtype, endpoint=True)
    return feed


def into_range(values: np.ndarray, low: float, high: float, rng: np.random.Generator) -> np.ndarray:
    """Floats with those outside the bounds drawn anew, near the bound that is closest to 0."""
    outside = (values < low) | (values > high)
    if outside.any():
        nearest = min(max(0.0, low), high)
        reach = max(4.0, abs(nearest))
        values[outside] = rng.uniform(max(low, nearest - reach), min(high, nearest + reach), int(outside.sum()))
    return values


def _draw(rng: np.random.Generator, port: Port, shape: Shape, hints: Hints, style: Style) -> Any:
    kind = port.dtype.kind if port.dtype is not None else "f"
    if kind == "O":
        return rng.choice(_WORDS if style == "varied" else _WORDS[3:], shape)
    if kind in "iu" and (value := hints.shape_value(port.name)) and shape == (len(value),):
        return value
    if style in ("ones", "zeros"):
        return np.ones(shape, bool) if style == "ones" or hints.is_divisor(port.name) else np.zeros(shape, bool)
    if "mask" in port.name.lower() and shape:
        mask = rng.random(shape) < 0.75
        mask[..., :1] = True  # a row with nothing to attend to gives NaN
        return mask
    if kind == "b":
        return rng.random(shape) < 0.5
    if kind not in "iu":
        return rng.standard_normal(shape, np.float32) if style == "varied" else rng.uniform(0.1, 0.9, shape)
    if hints.is_divisor(port.name):
        return rng.integers(1, 5, shape)
    if style == "positive":
        return rng.integers(0, 2, shape)
    # Indices are never negative: exporters do not feed those.
    limits = np.iinfo(port.dtype)  # type: ignore[arg-type]
    if limit := hints.index_limit(port.name):
        return rng.integers(0, min(limit, limits.max), shape)
    if limits.bits == 8:  # pixels or quantized values
        return rng.integers(limits.min, limits.max, shape, endpoint=True)
    return rng.integers(0, 5, shape)
