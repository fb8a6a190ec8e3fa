"""Plot the magnitude of each tensor along the graph, on a logarithmic scale, against the limit of FP16."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from ..results import Magnitude
from .markup import tag

_FP16_LIMIT = 65504
_WIDTH, _HEIGHT, _LEFT, _MARGIN = 760, 260, 52, 12
_LOWEST_POWER, _HIGHEST_POWER, _POWERS_APART = -4, 8, 2  # of ten. A tensor beyond these is drawn at the edge
_MOST_DOTS = 1500


def draw(magnitudes: Sequence[Magnitude]) -> Element:
    shown = _thinned(magnitudes)
    step = (_WIDTH - _LEFT - _MARGIN) / len(shown)
    dots = (_dot(each, _LEFT + (number + 0.5) * step) for number, each in enumerate(shown))
    label = f"The largest magnitude of each tensor. The largest of all is {max(each.largest for each in shown):.3g}"
    return tag("svg", *_grid(), *dots, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=label)


def _thinned(magnitudes: Sequence[Magnitude]) -> list[Magnitude]:
    """In a large graph, the largest of some neighbours stands for them."""
    together = math.ceil(len(magnitudes) / _MOST_DOTS)
    groups = (magnitudes[start : start + together] for start in range(0, len(magnitudes), together))
    return [max(group, key=lambda each: each.largest) for group in groups]


def _height_of(magnitude: float) -> float:
    power = min(max(math.log10(magnitude), _LOWEST_POWER), _HIGHEST_POWER)
    share = (_HIGHEST_POWER - power) / (_HIGHEST_POWER - _LOWEST_POWER)
    return _MARGIN + share * (_HEIGHT - 2 * _MARGIN)


def _grid() -> Iterator[Element]:
    for power in range(_LOWEST_POWER, _HIGHEST_POWER + 1, _POWERS_APART):
        y = _height_of(10.0**power)
        yield from (_line(y), _tick(f"{10.0**power:g}", _LEFT - 6, y + 4))
    y = _height_of(_FP16_LIMIT)
    yield tag("g", _line(y), _tick(f"FP16 ends at {_FP16_LIMIT}", _LEFT + 4, y - 5), class_="limit")


def _line(y: float) -> Element:
    return tag("line", x1=str(_LEFT), x2=str(_WIDTH - _MARGIN), y1=f"{y:.1f}", y2=f"{y:.1f}")


def _tick(text: str, x: float, y: float) -> Element:
    return tag("text", text, x=f"{x:.1f}", y=f"{y:.1f}", class_="tick")


def _dot(magnitude: Magnitude, x: float) -> Element:
    kind = "single" if magnitude.in_fp32 else "fault" if magnitude.largest > _FP16_LIMIT else "half"
    title = tag("title", f"{magnitude.tensor}: {magnitude.largest:.3g}")
    return tag("circle", title, cx=f"{x:.1f}", cy=f"{_height_of(magnitude.largest):.1f}", r="2.5", class_=kind)
