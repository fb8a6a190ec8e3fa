"""The report as one offline page."""

from __future__ import annotations

from collections.abc import Sequence

from .outcome import Outcome


def render(outcomes: Sequence[Outcome]) -> str:
    raise NotImplementedError
