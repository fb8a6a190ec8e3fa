"""Choose the opset, run the driver, and keep the best repair. `check` and `repair` both come through here."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..model.copying import copy_model
from ..model.forms import written_as_attributes
from ..model.graph import Model, Unknown
from ..model.schemas import NEWEST_OPSET
from ..results import Fix
from ..targets import Target
from . import opset as opsets
from .attempt import Attempt, MoveOpset
from .context import Context
from .driver import Applied, BrokenRule, Driver
from .forcing import ForcedOrigins
from .misreads import mark_refusals
from .original import Original
from .problem import Problem
from .rule import OPSET_LIMIT, Rule, all_rules
from .trials import Trial, trials

_OLDEST_OPSET = 7  # that a model is moved to: those before broadcast differently


@dataclass
class Outcome:
    """One repaired copy of the model."""

    model: Model
    applied: list[Applied]
    remaining: list[Problem]
    moved: Outcome | None = None  # the attempt at another opset, where that was not the better one
    forced: ForcedOrigins = field(default_factory=dict)
    of_forcing: list[Problem] = field(default_factory=list)  # what `--force` did, and what it left undone

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.remaining if problem.severity == "error"]

    @cached_property
    def places_with_errors(self) -> set[Hashable]:
        return {problem.place for problem in self.errors}

    @property
    def misfits(self) -> list[Problem]:
        """What keeps it from being valid ONNX."""
        return [problem for problem in self.remaining if problem.rule == OPSET_LIMIT]

    @property
    def badness(self) -> tuple[int, int]:
        """How many nodes and tensors have errors, then how many errors there are."""
        at_fault = {(problem.node and problem.node.origin, problem.tensor) for problem in self.errors}
        return len(at_fault), len(self.errors)


class Plan:
    """What is wrong with a model for one target (`found`), its best repair (`outcome`), and flags that help."""

    def __init__(self, original: Original, target: Target, *, with_trials: bool = True) -> None:
        self._original, self._target, self._options = original, target, original.options
        self._model = original.seen_by(target)
        self._own_opset = original.model.opset
        self._bugs: list[Problem] = []
        self._broken: frozenset[Rule] = frozenset()
        ctx = self._context(self._model)
        self.found = original.survey(ctx)
        mark_refusals(self.found, ctx)
        self.outcome = self._repair(ctx) or Outcome(self._model, [], list(self.found))
        # Each round of each attempt meets a rule's bug again.
        bugs = list({(bug.message, bug.place): bug for bug in self._bugs}.values())
        self.found += bugs + self.outcome.of_forcing
        self.outcome.remaining += bugs
        self.with_trials = with_trials
        self.trials: list[Trial] = []
        if with_trials:
            self.trials = trials(original, self.outcome, lambda other: Plan(other, target, with_trials=False).outcome)

    def _context(self, model: Model) -> Context:
        return Context(model, self._target, self._options, self._bugs, self._original.measured)

    def _repair(self, ctx: Context) -> Outcome | None:
        """None where there is nothing to repair, or no attempt gives a valid model."""
        own, asked = self._own_opset, self._options.opset
        if asked is not None and asked != own:
            self.found += self._misfits_at(asked)
            outcome = self._at_asked_opset(asked)
        elif ctx.forces or any(map(ctx.wants_fixed, self.found)):
            outcome = self._or_older(self._at_best_opset()) if asked is None else self._at_own_opset()
        else:
            return None
        if outcome is not None:
            outcome.remaining += [problem for problem in self.found if all_rules()[problem.rule].once]
        return outcome

    def _misfits_at(self, opset: int) -> list[Problem]:
        found = []
        for node in self._model.graph.walk():
            try:
                opsets.converted(node, opset)
            except Unknown as reason:
                found.append(replace(opsets.misfit_problem(node.op, opset, str(reason)), node=node, rule=OPSET_LIMIT))
        return found

    def _at_asked_opset(self, opset: int) -> Outcome | None:
        outcome = self._attempt(opset, set())
        if not outcome.misfits:
            return outcome
        # The model can't be written there, so it keeps an opset at which it is valid, and the errors say why.
        fallback = self._at_own_opset()
        if fallback:
            fallback.remaining += outcome.misfits
        return fallback

    def _at_own_opset(self) -> Outcome | None:
        return _best([self._attempt(self._own_opset, set())])

    def _at_best_opset(self) -> Outcome | None:
        opset, untried = self._own_opset, set(range(_OLDEST_OPSET, NEWEST_OPSET + 1))
        while True:
            untried.discard(opset)
            try:
                outcome = self._attempt(opset, untried)
                break
            except MoveOpset as move:
                # Never back: the move was made because the opsets behind it don't work.
                untried -= set(range(min(opset, move.opset) + 1, max(opset, move.opset)))
                opset = move.opset
        if opset == self._own_opset or not outcome.errors or self._fails_at_any_opset(outcome):
            return _best([outcome])
        unmoved = replace(self._attempt(self._own_opset, set()), moved=outcome)
        return _best([unmoved, outcome])

    def _or_older(self, outcome: Outcome | None) -> Outcome | None:
        """The last resort is an opset below the documented one: 9.x documents 19, and ignores the axes inputs of 18."""
        if outcome is None or OPSET_LIMIT in self._options.ignore:
            return outcome
        opset = min(filter(None, map(_opset_with_attribute, outcome.errors)), default=None)
        if opset is None or opset >= self._target.opset:
            return outcome
        return _best([outcome, self._attempt(opset, set())])

    def _fails_at_any_opset(self, moved: Outcome) -> bool:
        """Whether the move brought no error of its own, and one is left for which no fix even applies."""
        found = {(problem.rule, problem.place) for problem in self.found}
        all_are_old = all((problem.rule, problem.place) in found for problem in moved.errors)
        return all_are_old and not moved.misfits and any(problem.declined is None for problem in moved.errors)

    def _attempt(self, opset: int, open_opsets: set[int]) -> Outcome:
        while True:
            model = copy_model(self._model)
            model.opset = opset
            attempt = Attempt(self._context(model), self._model, open_opsets)
            driver = Driver(attempt, self._broken, self._original.records_fixes)
            try:
                driver.run()
            except BrokenRule as error:
                self._broken |= {error.rule}
                continue
            mark_refusals(driver.remaining, attempt.ctx)
            if opset != self._own_opset:
                fix = Fix(OPSET_LIMIT, "", "", f"Moved the model from opset {self._own_opset} to {opset}.")
                driver.applied.insert(0, Applied(fix, rewrites=driver.conversions))
            forcing = driver.forcing
            undone = list(forcing.left_undone(self._model))
            remaining = driver.remaining + undone
            return Outcome(model, driver.applied, remaining, None, forcing.origins, forcing.applied + undone)


def _opset_with_attribute(problem: Problem) -> int | None:
    """The newest opset that writes as an attribute the constant input that the release ignores."""
    node = problem.node
    if node is None:
        return None
    for moved in written_as_attributes(node.op, _OLDEST_OPSET):
        if moved.position in problem.ignored and node.input(moved.position).is_constant:
            return moved.since - 1
    return None


def _best(outcomes: list[Outcome]) -> Outcome | None:
    """The valid one with the fewest errors, and of equals the first."""
    valid = [outcome for outcome in outcomes if not outcome.misfits]
    return min(valid, key=lambda outcome: outcome.badness, default=None)
