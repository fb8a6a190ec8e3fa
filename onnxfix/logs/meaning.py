"""What a known message means, and the situation that decides between its meanings."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ..targets import Target, within

DATA = Path(__file__).parent / "data"


@dataclass(frozen=True)
class Situation:
    """What is known around one message."""

    targets: tuple[Target, ...] = ()  # that may have written the log; none where any may have
    op: str = ""
    clues: frozenset[str] = frozenset()
    words: Mapping[str, str] = field(default_factory=dict)  # for the blanks of a reason


@dataclass(frozen=True)
class Known:
    """One meaning of a message. docs/explain.md describes the fields."""

    kind: Literal["cause", "harmless", "consequence"]
    patterns: tuple[str, ...]
    reason: str = field(default="", compare=False)  # its figures differ between two logs of one fault
    fix: str = field(default="", compare=False)
    command: str = ""  # onnxfix's arguments, with MODEL and RELEASE to fill in
    blames: Literal["model", "sizes", "setup"] = "model"
    note: str = ""  # for a consequence: what to tell where the log shows no cause
    rules: tuple[str, ...] = ()  # that predict it
    vague: bool = False
    even_as_warning: bool = False

    releases: str = ""
    ops: frozenset[str] = frozenset()
    when: frozenset[str] = frozenset()
    unless: frozenset[str] = frozenset()

    def holds_in(self, situation: Situation) -> bool:
        if self.ops and situation.op not in self.ops:
            return False
        if not self.when <= situation.clues or self.unless & situation.clues:
            return False
        if not self.releases or not situation.targets:
            return True
        return any(within(target.version, self.releases) for target in situation.targets)
