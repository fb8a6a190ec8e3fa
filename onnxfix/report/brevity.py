"""Keep a report of errors on one screen: what does not fit is counted in a line, and `--verbose` shows it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from ..results import Finding
from . import wording

MOST_LINES = 40
_KINDS_LISTED = 6

Group = Sequence[Finding]


def split(groups: Sequence[Group], room: int, height: Callable[[Group], int]) -> tuple[list[Group], list[Finding]]:
    """The groups that fit into so many lines, and the other findings. The first group is shown in any case."""
    chosen: set[int] = set()
    for position in _by_importance(groups):
        room -= height(groups[position])
        if room < 0 and chosen:
            break
        chosen.add(position)
    shown = [group for position, group in enumerate(groups) if position in chosen]
    return shown, [finding for position, group in enumerate(groups) if position not in chosen for finding in group]


def _by_importance(groups: Sequence[Group]) -> list[int]:
    """What blocks the model comes first, and of that one group for each operator before a second."""
    seen: Counter[tuple[str, str]] = Counter()
    ranks = []
    for first, *_ in groups:
        kind = first.rule, first.op
        ranks.append((first.fixable, first.severity != "error", seen[kind]))
        seen[kind] += 1
    return sorted(range(len(groups)), key=ranks.__getitem__)


def not_shown(findings: Sequence[Finding]) -> str:
    """Such as "Not shown: 3 errors that repair fixes (Einsum, Pad); 1 warning (narrowed-io)"."""
    errors = [finding for finding in findings if finding.severity == "error"]
    kinds = (
        ("error", " that repair does not fix", [error for error in errors if not error.fixable]),
        ("error", " that repair fixes", [error for error in errors if error.fixable]),
        ("warning", "", [finding for finding in findings if finding.severity == "warning"]),
    )
    parts = [f"{wording.count(len(some), noun)}{remark} ({_subjects(some)})" for noun, remark, some in kinds if some]
    return f"Not shown: {'; '.join(parts)}. --verbose shows these."


def _subjects(findings: Sequence[Finding]) -> str:
    subjects = list(dict.fromkeys(finding.op or finding.rule for finding in findings))
    return ", ".join(subjects[:_KINDS_LISTED]) + wording.and_more(subjects[_KINDS_LISTED - 1 :])
