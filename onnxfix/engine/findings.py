"""Turn the engine's problems into findings, each with whether repair fixes it or else the next step."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from shlex import quote

from .. import shell
from ..model.graph import Model
from ..model.stated import values_text
from ..results import Finding, Fix, Sketch, SketchNode, WayOut
from ..targets import Target
from ..targets.sharing import SharedResult, naming
from .cut_choice import has_size_from_data
from .driver import Applied
from .later_releases import LaterReleases
from .original import Original
from .plan import Outcome, Plan
from .problem import Problem, Remedy
from .rule import INTERNAL_ERROR, OPSET_LIMIT, all_rules
from .trials import Trial
from .values import switches
from .way_out import way_out

_SEVERITIES = ("error", "warning", "info")
_SWITCHES = ("--cast-io", "--nms", "--nms --cast-io")  # they claim nothing about the inputs


class Verdict:
    """What a plan says about a model, as the user will read it."""

    def __init__(self, original: Original, target: Target, plan: Plan, later: LaterReleases) -> None:
        self.target, self.outcome = target, plan.outcome
        self._original, self._plan, self._later = original, plan, later

    @classmethod
    def of(cls, original: Original, target: Target) -> Verdict:
        return cls(original, target, Plan(original, target), LaterReleases(original))

    @classmethod
    def of_each(cls, original: Original, targets: Iterable[Target], with_trials: bool) -> Iterator[Verdict]:
        """The findings and notes of `of`, for less work: releases that answer the rules alike share one plan."""
        shared, later = SharedResult[Plan](), LaterReleases(original)
        for target in targets:
            plan = shared.get(target, lambda recorder: Plan(original, recorder, with_trials=with_trials))
            yield cls(original, target, plan, later)

    @cached_property
    def findings(self) -> list[Finding]:
        """What is wrong with the model as it came."""
        errors_left = {problem.place: problem for problem in reversed(self.outcome.errors)}
        left = {(problem.rule, problem.severity, problem.place): problem for problem in self.outcome.remaining}
        findings = []
        for problem in self._plan.found:
            blocker = left.get((problem.rule, problem.severity, problem.place))
            if blocker is None and problem.severity == "error":
                blocker = errors_left.get(problem.place)
            findings.append(self._finding(problem, blocker))
        # An error may show only once other fixes have made more of the graph known.
        if reported := {problem.place for problem in self._errors_found}:
            hidden = [problem for place, problem in errors_left.items() if place not in reported]
            findings += [self._finding(problem, problem) for problem in hidden]
        return _in_order([*findings, *self._warnings_of_fixes])

    @cached_property
    def remaining(self) -> list[Finding]:
        """What is wrong with the repaired model."""
        left = [self._finding(problem, problem) for problem in self.outcome.remaining]
        return _in_order([*left, *self._warnings_of_fixes])

    @property
    def _warnings_of_fixes(self) -> list[Finding]:
        return [self._finding(problem, problem) for each in self.outcome.applied for problem in each.warnings]

    @property
    def fixes(self) -> list[Fix]:
        return [each.fix for each in self.applied]

    @property
    def applied(self) -> list[Applied]:
        """The fixes that left a trace: a rewritten node that a later fix made unused is not worth telling."""
        alive = {node.origin for node in self.outcome.model.graph.walk()}
        return [each for each in self.outcome.applied if not each.origins or not alive.isdisjoint(each.origins)]

    @cached_property
    def notes(self) -> list[str]:
        notes = [*filter(None, [self.target.note]), *self._switch_notes()]
        errors = self.outcome.errors
        fails_everywhere = any(all_rules()[problem.rule].once for problem in errors)
        if not errors or fails_everywhere:
            return notes
        if first := self._later.first_for_model(self.target, errors + self._errors_found):
            notes.append(f"{first} is the first later release that takes this model as it is.")
        return notes

    def _switch_notes(self) -> Iterator[str]:
        """An engine holds both branches of an If, and builders often fail on one."""
        advised = self.way_out.flags if self.way_out else ""
        for name, numbers in dict(switches(self._original.model.graph)).items():
            flag = shell.join(["--value", f"{name}={values_text(numbers)}"])
            if flag not in advised:
                yield f"The input {name} decides an If. If it never changes, `{flag}` leaves only that branch."

    @cached_property
    def way_out(self) -> WayOut | None:
        return way_out(self._original, self.target, self._plan)

    def sketch(self) -> Sketch:
        models = (self._original.model, self.outcome.model)
        nodes = (node for model in models for node in model.graph.walk())
        tensors = {value.name: value.describe() for node in nodes for value in (*node.operands, *node.outputs)}
        before, after = map(_sketch_nodes, models)
        return Sketch(before, after, tensors)

    @property
    def _errors_found(self) -> list[Problem]:
        return [problem for problem in self._plan.found if problem.severity == "error"]

    def _finding(self, problem: Problem, blocker: Problem | None) -> Finding:
        """`blocker` is the remaining problem that keeps this one from being repaired, if there is one."""
        origin = problem.node.origin if problem.node else None
        return Finding(
            rule=problem.rule,
            severity=problem.severity,
            stage=problem.stage,
            node=origin.label if origin else "",
            op=origin.op if origin else "",
            message=naming(self.target, problem.message),
            fixable=blocker is None,
            index=origin.index if origin else None,
            tensor=problem.tensor or (origin.output if origin else ""),
            trt_error=naming(self.target, problem.trt_error),
            advice=naming(self.target, self._advice(blocker)) if blocker else "",
            _origin=origin.serial if origin else None,
        )

    def _advice(self, problem: Problem) -> str:
        if problem.severity != "error" or problem.rule == INTERNAL_ERROR:
            return problem.advice
        cut_advice = self._cut_advice(problem)
        flags = "" if cut_advice else self._flags_that_repair(problem)
        if flags == "--cast-io":
            return problem.advice if problem.remedy is Remedy.CAST_IO else "Repair fixes this with --cast-io."
        if flags in _SWITCHES:
            return f"Repair fixes this with `{flags}`, which gives the detections a fixed size."
        if _is_repaired_in(self.outcome.moved, problem):
            return "Repair fixes this by moving the opset, once the other errors no longer prevent that."
        steps = [f"No rewrite: {problem.declined}." if problem.declined else "", problem.advice]
        if flags:
            steps.append(f"Repair fixes this with `{flags}`, if that is true of your inputs.")
            if problem.needs_static_shapes and self._has_tried_a_value_for_shapes():
                steps.append("If it is not, static sizes from --shape may do.")
        elif problem.rule != OPSET_LIMIT:
            steps.append(cut_advice or self._flags_to_try(problem))
        if problem.node is not None and problem.rule != OPSET_LIMIT:
            steps.append(self._release_to_try(problem))
        return " ".join(filter(None, steps))

    def _flags_that_repair(self, problem: Problem) -> str:
        """--cast-io alone where that is enough, or else the flags of the trial that left the fewest errors."""
        helpful = [trial.flags for trial in self._plan.trials if _is_repaired_in(trial, problem)]
        return "--cast-io" if "--cast-io" in helpful else "".join(helpful[-1:])

    def _has_tried_a_value_for_shapes(self) -> bool:
        """A --value is tried first, and a --shape no more once that has worked."""
        given, tried = self._original.options, self._plan.trials[-1].options
        return tried.values != given.values and tried.shapes == given.shapes

    def _flags_to_try(self, problem: Problem) -> str:
        """Where no trial could show that a flag works."""
        options = self._original.options
        if options.nms and not options.cut and problem.node and has_size_from_data(problem.node):
            return "Sizes here depend on the data. Without --nms, `check` suggests a --cut."
        was_tried = self._original.example_shapes and not self._original.has_sizes_from_data
        return self._shape_advice if problem.needs_static_shapes and not was_tried else ""

    def _cut_advice(self, problem: Problem) -> str:
        """Empty unless the way out is a cut that gives this node to the host."""
        cut, origin = self.way_out, problem.node.origin if problem.node else None
        if cut is None or origin is None or origin.index not in cut.on_host:
            return ""
        return f"Sizes here depend on the data. `{cut.flags}` leaves that part to the host: {cut.host_share}."

    @cached_property
    def _shape_advice(self) -> str:
        """The user puts a size in place of each name in angle brackets."""
        flags = []
        for value in self.outcome.model.graph.feeds:
            if value.shape and not value.is_static:
                sizes = (str(dim) if isinstance(dim, int) else f"<{dim}>" for dim in value.dims)
                flags.append(f"--shape {quote(value.name)}={'x'.join(sizes)}")
        return f"With static input shapes it may be repairable: `{' '.join(flags)}`." if flags else ""

    def _release_to_try(self, problem: Problem) -> str:
        release = problem.found_at and self._later.first_for_node(self.target, self.outcome.model, problem.found_at)
        return f"{release} is the first later release that takes this node." if release else ""


def _is_repaired_in(other: Outcome | Trial | None, problem: Problem) -> bool:
    """Whether the problem is an error, and another attempt left none in its place."""
    return problem.severity == "error" and other is not None and problem.place not in other.places_with_errors


def _in_order(findings: list[Finding]) -> list[Finding]:
    """Without repeats, the gravest first, and then as in the file."""

    def position(finding: Finding) -> tuple[int, int]:
        return _SEVERITIES.index(finding.severity), -1 if finding.index is None else finding.index

    return sorted(dict.fromkeys(findings), key=position)


def _sketch_nodes(model: Model) -> tuple[SketchNode, ...]:
    return tuple(
        SketchNode(
            node.op,
            node.name,
            tuple(value.name for value in node.operands if not value.is_stored),
            tuple(value.name for value in node.outputs if value.name),
            node.origin.serial if node.origin else -1,
        )
        for node in model.graph.walk()
        if node.op != "Constant"
    )
