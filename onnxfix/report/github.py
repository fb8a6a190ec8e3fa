"""Findings as annotations for GitHub Actions, which shows only ten of each severity: so repeats are one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from . import wording
from .outcome import Outcome

_IN_MESSAGE = str.maketrans({"%": "%25"})
_IN_PROPERTY = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


def render(outcomes: Sequence[Outcome]) -> str:
    return "\n".join(line for outcome in outcomes for line in _annotations(outcome))


def _annotations(outcome: Outcome) -> Iterator[str]:
    for failure in outcome.failures:
        yield _annotation("error", outcome, "onnxfix", [failure.message])
    for group in wording.repeats(finding for finding in outcome.findings if finding.severity != "info"):
        first = group[0]
        lines = [
            f"{wording.where(first)}: {first.message} {wording.elsewhere(group)}".strip(),
            wording.symptom(first),
            wording.next_step(first),
            outcome.next_command if first.fixable and not outcome.way_out else "",
        ]
        release = wording.release_name(outcome.report.trt) if outcome.report else ""
        yield _annotation(first.severity, outcome, f"{first.rule} ({release})", lines)


def _annotation(level: str, outcome: Outcome, title: str, lines: Sequence[str]) -> str:
    file, title = (wording.printable(text).translate(_IN_PROPERTY) for text in (outcome.repository_path, title))
    message = "%0A".join(wording.printable(line).translate(_IN_MESSAGE) for line in lines if line)
    return f"::{level} file={file},title={title}::{message}"
