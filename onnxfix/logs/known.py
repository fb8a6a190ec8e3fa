"""The messages that onnxfix knows: those of the files in data/, and those that its limits and rules predict."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import replace

from ..targets.records import read_toml
from . import predicted
from .meaning import DATA, Known, Situation

_MEBIBYTE = 1 << 20


def recognize(text: str, situation: Situation) -> Known | None:
    """The first entry that matches and whose conditions hold, with its blanks filled in."""
    for known, match in matching(text):
        if known.holds_in(situation):
            words = {**situation.words, **match.groupdict(), **_memory_words(match)}
            return replace(known, reason=known.reason.format(**words), fix=known.fix.format(**words))
    return None


def matching(text: str) -> list[tuple[Known, re.Match[str]]]:
    """The entries whose words are in the text, whatever their conditions."""
    return [(known, match) for pattern, known in _patterns() if (match := pattern.search(text))]


def _memory_words(match: re.Match[str]) -> dict[str, str]:
    if "bytes" not in match.re.groupindex:
        return {}
    mebibytes = -(-int(match["bytes"]) // _MEBIBYTE)
    size = f"{mebibytes / 1024:,.1f} GiB" if mebibytes >= 1024 else f"{mebibytes} MiB"
    return {"size": size, "mebibytes": str(mebibytes)}


@functools.cache
def _patterns() -> list[tuple[re.Pattern[str], Known]]:
    """Apart, and not as alternatives of one pattern: `re` is quick only where a pattern starts with plain text."""
    compiled = functools.cache(re.compile)
    return [(compiled(pattern), known) for known in known_messages() for pattern in known.patterns]


@functools.cache
def known_messages() -> tuple[Known, ...]:
    """From the particular to the general."""
    return (
        *_read("noise", "setup", "running", "onnxruntime", "plugins", "precision", "builder", "no_kernel", "parser"),
        *predicted.by_limits(),
        *_read("parameters", "parser_families", "crashes"),
        *predicted.by_rules(),
        *_read("consequences", "last_resort"),
    )


def _read(*names: str) -> Iterator[Known]:
    """TOML groups a file's entries by kind, so within a file the order holds only among those of one kind."""
    shared = {f"@{name}": patterns for name, patterns in read_toml(DATA / "wordings.toml").items()}
    for name in names:
        for kind, entries in read_toml(DATA / f"{name}.toml").items():
            for entry in entries:
                patterns = tuple(
                    pattern for written in entry.pop("match") for pattern in shared.get(written, [written])
                )
                conditions = {key: frozenset(entry.pop(key, ())) for key in ("ops", "when", "unless")}
                yield Known(kind, patterns, **conditions, **entry)  # type: ignore[arg-type]
