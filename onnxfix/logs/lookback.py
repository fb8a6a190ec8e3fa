"""What the lines just before an error add to it. Each function takes them oldest first."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .lines import message_of

_NODE_STARTS = re.compile(r"Parsing node: (.*) \[(\w+)\]$|(\S*) \[(\w+)\] inputs:")
_PLUGIN_SOUGHT = re.compile(r"(?:Searching for plugin:|registered for op:|(?:[Cc]ould not|Cannot) find plugin:?) (\w+)")
_FIRST_TACTIC = re.compile(r"Skipping tactic (?:0x)?0+ ")
_CLOCK = re.compile(r"(\d\d):(\d\d):(\d\d)")

# A tactic that was skipped further back than this belongs to another layer.
_MAX_MESSAGES_BETWEEN = 8
_MAX_SECONDS_BETWEEN = 30


def plugin_named(text: str) -> str:
    match = _PLUGIN_SOUGHT.search(text)
    return match[1] if match else ""


def plugin_sought(recent: Sequence[str]) -> str:
    return next(filter(None, map(plugin_named, reversed(recent))), "")


def node_being_parsed(recent: Sequence[str]) -> tuple[str, str]:
    """Its name and operator, which a verbose log gives before the parser turns to it."""
    for raw in reversed(recent):
        if "] outputs:" in raw:
            break
        if ("Parsing node: " in raw or "] inputs:" in raw) and (match := _NODE_STARTS.search(message_of(raw))):
            return match[1] or match[3] or "", match[2] or match[4]
    return "", ""


def skipped_tactic(recent: Sequence[str], is_fused: bool) -> str:
    """Why the builder dropped the last kernel of the layer that it then gave up on. A fused block has only tactic 0."""
    messages = 0
    for raw in reversed(recent):
        if "Computing costs for" in raw or messages > _MAX_MESSAGES_BETWEEN:
            break
        if "Skipping tactic" in raw and (not is_fused or _FIRST_TACTIC.search(raw)):
            return message_of(raw) if _seconds_between(raw, recent[-1]) <= _MAX_SECONDS_BETWEEN else ""
        if raw.strip() and "[V]" not in raw:
            messages += 1
    return ""


def _seconds_between(earlier: str, later: str) -> int:
    """0 where a line has no time."""
    first, last = _CLOCK.search(earlier), _CLOCK.search(later)
    if not first or not last:
        return 0
    hours, minutes, seconds = (int(end) - int(start) for start, end in zip(first.groups(), last.groups(), strict=True))
    return (hours * 3600 + minutes * 60 + seconds) % (24 * 3600)
