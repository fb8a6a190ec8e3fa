"""An explanation as plain text."""

from __future__ import annotations

from collections.abc import Iterator

from ..report.wording import node_place, printable
from .explanation import Cause, Explanation

_MAX_QUOTED = 300
_MAX_LISTED = 10


def render(explanation: Explanation) -> str:
    return "\n".join(printable(line) for line in _lines(explanation)) + "\n"


def _lines(explanation: Explanation) -> Iterator[str]:
    yield f"Release: {_release(explanation)}"
    for heading, causes in (("Cause", explanation.causes), ("Unknown error", explanation.unknown)):
        for cause in causes[:_MAX_LISTED]:
            yield ""
            yield from _cause(heading, cause)
        if len(causes) > _MAX_LISTED:
            yield f"... and {len(causes) - _MAX_LISTED} more."
    if explanation.harmless:
        yield from ("", "Harmless:")
        for remark in explanation.harmless:
            yield from (f"  > {_shortened(remark.line)}", f"    {remark.reason}")
    for note in explanation.notes:
        yield from ("", note)


def _release(explanation: Explanation) -> str:
    if explanation.release:
        return "TensorRT-RTX" if explanation.release == "rtx" else f"TensorRT {explanation.release}"
    if explanation.possible_releases:
        oldest, newest = explanation.possible_releases[0], explanation.possible_releases[-1]
        return f"TensorRT {oldest} to {newest}, by the log's wording"
    return "the log does not say"


def _cause(heading: str, cause: Cause) -> Iterator[str]:
    where = " at ".join(filter(None, (_shortened(cause.op), _shortened(node_place(cause.node)))))
    yield f"{heading}: {where}" if where else f"{heading}:"
    yield from (f"  > {_shortened(line)}" for line in (cause.evidence, cause.error) if line)
    yield f"  {cause.reason or 'onnxfix does not know this error.'}"
    if cause.fix:
        yield f"  {cause.fix}"
    if cause.command:
        yield f"  $ {cause.command}"


def _shortened(text: str) -> str:
    return text if len(text) <= _MAX_QUOTED else f"{text[:_MAX_QUOTED]}..."
