"""The exceptions that callers of onnxfix can meet."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .results import RepairResult


class OnnxfixError(Exception):
    """A bad call or unusable input. Its text is one line: the cause, then the next step."""


class NotDeployableError(Exception):
    """`post_export` could not make the model work on the release. Its text is the findings."""

    def __init__(self, message: str, result: RepairResult | None = None) -> None:
        super().__init__(message)
        self.result = result
