"""The conditions that importers put on nodes, read from data/limits/*.toml."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from ..results import Severity, Stage

if sys.version_info >= (3, 11):
    from tomllib import loads
else:
    from tomli import loads

DATA = Path(__file__).parent / "data"
_KINDS = ("weights", "tensor", "types", "not_types", "ranks", "static", "unread", "attribute", "max_outputs")


@dataclass(frozen=True)
class Limit:
    """One condition. Exactly one field of the middle group is set; docs/architecture.md describes them."""

    ops: list[str]
    releases: str
    source: str
    error: str = ""
    stage: Stage = "parse"
    severity: Severity = "error"
    why: str = ""
    advice: str = ""

    weights: bool = False
    tensor: bool = False
    types: list[str] | None = None
    not_types: list[str] | None = None
    ranks: list[int] | None = None
    static: bool = False
    unread: bool = False
    attribute: str = ""
    max_outputs: int | None = None

    inputs: list[int] | None = None  # None for all of them
    or_constant: bool = False  # with `weights`: the importer folds what is computed from constants
    allowed: list[Any] | None = None
    refused: list[Any] | None = None
    opsets: str = ""
    when: dict[str, list[Any]] = field(default_factory=dict)

    @cached_property
    def kind(self) -> str:
        (kind,) = (name for name in _KINDS if getattr(self, name))
        return kind


def read(path: Path) -> dict[str, Any]:
    return loads(path.read_text(encoding="utf-8"))


@cache
def _blocks() -> list[str]:
    texts = (path.read_text(encoding="utf-8") for path in sorted((DATA / "limits").glob("*.toml")))
    return [block for text in texts for block in re.split(r"^(?=\[\[)", text, flags=re.MULTILINE)]


_parse = cache(loads)


def entries(kind: str, mentioning: str = "") -> Iterator[dict[str, Any]]:
    """The `[[kind]]` tables that quote a word. Parsing only those keeps `check` quick as the data grows."""
    for block in _blocks():
        if block.startswith(f"[[{kind}]]") and (not mentioning or f'"{mentioning}"' in block):
            yield _parse(block)[kind][0]


@cache
def limits_of(op: str) -> list[Limit]:
    return [Limit(**entry) for entry in entries("limit", op) if op in entry["ops"]]


@cache
def capability(name: str) -> str:
    """The releases that have it."""
    (releases,) = (entry["releases"] for entry in entries("capability", name) if entry["name"] == name)
    return releases
