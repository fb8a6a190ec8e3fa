"""Choose which other rewrites to try when the builder fails on a repair, until one of them builds.

    the nodes that the log names -> the usual suspects -> every node -> one fix at a time
                                 then, of the rewrites that worked, only those that are needed

Nothing here writes or builds a model: the caller's `attempt` does.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from . import ops
from .engine.alternatives import Alternative
from .engine.force import Force
from .narrowing import OutOfBuilds, fewest

Key = TypeVar("Key")
Choice = list[Alternative]

_KEEP_IN_FP32 = "keep-in-fp32"
# Public reports of the builder's failures are mostly about these.
_USUAL_SUSPECTS = {"If", "Loop", "Scan", "GridSample", *ops.DEFAULT_ACTIVATIONS}


@dataclass(frozen=True)
class Answer:
    """How a repair with some forced fixes fared."""

    works: bool
    named: frozenset[int] = frozenset()  # the nodes that its log names, by the serial of their origin


class Search:
    def __init__(self, available: Sequence[Alternative], attempt: Callable[[tuple[str, ...]], Answer]) -> None:
        """`attempt` takes values for `--force`. It raises `OutOfBuilds` in place of a build too many."""
        self._available, self._attempt = available, attempt
        self._answers: dict[tuple[str, ...], Answer] = {}
        self.is_cut_short = False

    def run(self, named: Collection[int], values_differ: bool) -> None:
        """Each attempt that works has fewer rewrites than the one before it, so the caller keeps the last."""
        self.is_cut_short = True
        with suppress(OutOfBuilds):
            if choice := next(filter(self._works, self._guesses(named, values_differ)), None):
                self._narrow(choice)
            self.is_cut_short = False

    def _guesses(self, named: Collection[int], values_differ: bool) -> Iterator[Choice]:
        rewrites = [each for each in self._available if each.rule.id != _KEEP_IN_FP32]
        usual = [each for each in rewrites if each.op in _USUAL_SUSPECTS]
        in_fp32 = [each for each in self._available if each.rule.id == _KEEP_IN_FP32]
        kinds = (usual, in_fp32, rewrites) if values_differ else (usual, rewrites, in_fp32)
        everywhere = {each.origin.serial for each in self._available}
        for suspects in (named, everywhere):
            for kind in kinds:
                yield from self._in_turn(kind, suspects)
        # Among many rewrites, one may itself fail to build, and hide the one that helps.
        yield from _grouped([*usual, *(each for each in rewrites if each.op not in _USUAL_SUSPECTS)], _family).values()

    def _in_turn(self, alternatives: Choice, suspects: Collection[int]) -> Iterator[Choice]:
        """The first fix of each suspect, then its second. A node that a later log names joins the suspects."""
        by_node = _grouped(alternatives, lambda each: each.origin.serial)
        untried = {serial: fixes for serial, fixes in by_node.items() if serial in suspects}
        while choice := [fixes[0] for fixes in untried.values() if fixes]:
            yield choice
            named = self._answer(choice).named
            if new := [serial for serial in by_node if serial in named and serial not in untried]:
                # A builder stops at its first failure. A second one of a kind means that there are more.
                repeated = {by_node[serial][0].op for serial in new} & {each.op for each in choice}
                new += (serial for serial, fixes in by_node.items() if fixes[0].op in repeated)
                untried = {serial: by_node[serial] for serial in new} | untried
            else:
                still_failing = [serial for serial in untried if serial in named and untried[serial]] or list(untried)
                untried |= {serial: untried[serial][1:] for serial in still_failing}

    def _narrow(self, choice: Choice) -> None:
        """First by kind of rewrite, of which there are few, and then by node."""
        families = list(_grouped(choice, _family).values())
        needed = fewest(families, lambda some: self._works([each for family in some for each in family]))
        fewest([each for family in needed for each in family], self._works)

    def _works(self, choice: Choice) -> bool:
        return self._answer(choice).works

    def _answer(self, choice: Choice) -> Answer:
        forces = self._forces(choice)
        if forces not in self._answers:
            self._answers[forces] = self._attempt(forces)
        return self._answers[forces]

    def _forces(self, choice: Choice) -> tuple[str, ...]:
        """A rule stands alone where it is chosen at every node that it applies to."""
        forces, chosen = [], set(choice)
        for rule, applicable in _grouped(self._available, lambda each: each.rule).items():
            if chosen.issuperset(applicable):
                forces.append(Force(rule))
            else:
                forces += (Force.at(rule, each.origin) for each in applicable if each in chosen)
        return tuple(dict.fromkeys(map(str, forces)))


def _family(alternative: Alternative) -> tuple[str, str]:
    rule_id = alternative.rule.id
    return rule_id, "" if rule_id == _KEEP_IN_FP32 else alternative.op


def _grouped(alternatives: Sequence[Alternative], key: Callable[[Alternative], Key]) -> dict[Key, Choice]:
    groups: dict[Key, Choice] = {}
    for each in alternatives:
        groups.setdefault(key(each), []).append(each)
    return groups
