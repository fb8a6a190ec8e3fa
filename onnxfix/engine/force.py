"""The values of `--force`: which fix, and at which nodes."""

from __future__ import annotations

from dataclasses import dataclass

from ..errors import OnnxfixError
from ..model.graph import Origin
from ..settings import AT_NODE, Settings
from .rule import Rule, find_rule


@dataclass(frozen=True)
class Force:
    """RULE, or RULE@NODE."""

    rule: Rule
    place: str = ""  # empty for every node

    @classmethod
    def read(cls, text: str) -> Force:
        rule_id, _, place = text.partition(AT_NODE)
        return cls(find_rule(rule_id), place)

    @classmethod
    def at(cls, rule: Rule, origin: Origin) -> Force:
        """The name of the output comes first, since that outlives the fix."""
        has_name = not origin.label.startswith("#")
        return cls(rule, origin.output or (origin.label if has_name else f"#{origin.index}"))

    def __str__(self) -> str:
        return f"{self.rule.id}{AT_NODE}{self.place}" if self.place else self.rule.id

    def names(self, origin: Origin | None) -> bool:
        """Whether it is meant for the nodes that descend from this node of the file."""
        if not self.place:
            return True
        return origin is not None and self.place in (origin.output, origin.label, f"#{origin.index}")


def check_forces(settings: Settings) -> None:
    """Refuse a fix that can't be forced, or that another flag turns off."""
    for rule in (Force.read(text).rule for text in settings.force):
        if rule.why_not_forced:
            raise OnnxfixError(f"{rule.id} can't be forced: {rule.why_not_forced}")
        if rule.id in settings.ignore:
            raise OnnxfixError(f"--force asks for {rule.id}, and --ignore turns it off: leave out one of them")
        if settings.select and rule.id not in settings.select:
            raise OnnxfixError(f"--force asks for {rule.id}, and --select leaves it out: select it too")
