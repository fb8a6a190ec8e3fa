"""Turn a log's diagnosis into advice, with the model's findings where there is a model."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from .. import shell
from ..logs.diagnose import Diagnosis, Place, Problem, diagnose, locate
from ..logs.release import PARSERS
from ..logs.situation import operator_of
from ..results import Finding, Report
from .weighing import worth_telling

_CHECK = "check MODEL --trt RELEASE"
_REPAIR = "repair MODEL --trt RELEASE"
_REDUCE = "reduce MODEL --trt RELEASE"


@dataclass(frozen=True)
class Cause:
    """An error of the log. `reason` is "" where onnxfix does not know it."""

    error: str
    node: str = ""
    op: str = ""
    reason: str = ""
    fix: str = ""
    command: str = ""
    rule: str = ""  # of the model's finding that it was tied to
    evidence: str = ""  # another line of the log, which gives the reason


@dataclass(frozen=True)
class Remark:
    """A line that is not the cause, and why not."""

    line: str
    reason: str


@dataclass(frozen=True)
class Explanation:
    release: str | None = None
    possible_releases: tuple[str, ...] = ()  # where the wording only narrows it down
    causes: list[Cause] = field(default_factory=list)
    unknown: list[Cause] = field(default_factory=list)
    harmless: list[Remark] = field(default_factory=list)
    consequences: list[str] = field(default_factory=list)  # errors that only follow from another
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Commands:
    """Writes onnxfix's command lines, with as much filled in as is known."""

    model: Path | None
    release: str | None
    clues: set[str]

    def line(self, arguments: str) -> str:
        if not arguments:
            return ""
        filled = {"MODEL": str(self.model or "MODEL"), "RELEASE": self.release or "RELEASE"}
        words = [filled.get(word, word) for word in arguments.split()]
        return shell.join(["onnxfix", *words, *(self._precision() if arguments == _REDUCE else [])])

    def _precision(self) -> list[str]:
        """A builder may fail in one precision only, so `reduce` must build as the log did."""
        if {"int8", "quantized"} <= self.clues:
            return ["--precision", "int8"]
        return ["--precision", "fp16"] if "fp16" in self.clues else []


def explain(text: str | Iterable[str], model: Path | None = None, trt: str | None = None) -> Explanation:
    """Explain a log, given as text or line by line. `trt` names the release where the log does not."""
    named = _named_release(trt) if trt else ()
    diagnosis = diagnose(text, named)
    by_log = diagnosis.releases
    releases = named or by_log
    release = releases[0] if len(releases) == 1 else None
    explanation = Explanation(release, () if release else releases)
    if release and len(by_log) == 1 and _major_and_minor(by_log[0]) != _major_and_minor(release):
        explanation.notes.append(f"The log is from TensorRT {by_log[0]}, not {release}.")
    for known, line in diagnosis.noise.items():
        if known.kind == "harmless":
            explanation.harmless.append(Remark(line, known.reason))
        else:
            explanation.consequences.append(line)
    problems = worth_telling(diagnosis)
    explanation.consequences.extend(each.error.quoted for each in diagnosis.problems if each not in problems)
    places, report = _consult(model, problems, releases or PARSERS, explanation.notes)
    commands = _Commands(model, release, diagnosis.clues)
    for problem, place in zip(problems, places, strict=True):
        cause = _cause(problem, place, _finding(problem, place, report), commands)
        causes = explanation.causes if cause.reason else explanation.unknown
        repeats_a_finding = cause.rule and any((cause.rule, cause.node) == (other.rule, other.node) for other in causes)
        if not repeats_a_finding:
            causes.append(cause)
    if not problems:
        explanation.notes.append(_note_on_no_cause(diagnosis))
    elif report:
        explanation.notes.extend(_notes_on_model(explanation, report))
    return explanation


def _major_and_minor(release: str) -> list[str]:
    return release.split(".")[:2]


def _named_release(trt: str) -> tuple[str, ...]:
    from ..targets import target

    return (target(trt).name,)


def _consult(
    path: Path | None, problems: Sequence[Problem], releases: Sequence[str], notes: list[str]
) -> tuple[list[Place | None], Report | None]:
    """Find each problem's node, and check the model for the first possible release that agrees with the log."""
    nowhere: list[Place | None] = [None] * len(problems)
    if path is None:
        return nowhere, None
    from ..api import check
    from ..model.reader import load

    model = load(path)
    places = [locate(problem.error, model) for problem in problems]
    for problem, place in zip(problems, places, strict=True):
        if problem.error.index is not None and place is None:
            notes.append(
                f"The log is about another model: node {problem.error.index} of {path} is not the one it names."
            )
            return nowhere, None
    if not problems:
        return places, None
    for release in releases:
        report = check(path, trt=release)
        if len(releases) == 1:
            return places, report
        if any(_finding(problem, place, report) for problem, place in zip(problems, places, strict=True)):
            notes.append(
                f"The model was checked for {release}, the oldest release that fits the log. --trt names another."
            )
            return places, report
    return places, None


def _finding(problem: Problem, place: Place | None, report: Report | None) -> Finding | None:
    """The error that `check` predicts at the same node, or else with the same words."""
    if report is None or problem.blames == "setup":
        return None
    errors = [finding for finding in report.findings if finding.severity == "error"]
    text = problem.error.text

    def same_words(finding: Finding) -> bool:
        if not finding.trt_error or not text:
            return False
        return finding.trt_error in text or text in finding.trt_error

    if place is None:
        return next(filter(same_words, errors), None)
    here = [finding for finding in errors if finding.index == place.index]
    if problem.error.finds_no_kernel:  # the parser took every node, so none of its refusals can be the cause
        here = [finding for finding in here if finding.stage == "build"]
    return max(here, key=lambda finding: (same_words(finding), finding.stage != "result"), default=None)


def _cause(problem: Problem, place: Place | None, finding: Finding | None, commands: _Commands) -> Cause:
    error, known = problem.error, problem.known
    node = place.label if place else _label(problem)
    op = operator_of(error) or (place.op if place else "")
    cause = Cause(error.quoted, node, op, evidence=error.tactic)
    if finding:
        cause = replace(
            cause, node=finding.node or node, op=finding.op or op, reason=finding.message, rule=finding.rule
        )
        if finding.fixable:
            return replace(cause, fix="`onnxfix repair` removes it.", command=commands.line(_REPAIR))
        return replace(cause, fix=finding.advice or "`onnxfix repair` cannot remove it.")
    if known:
        fix = known.fix
        if not fix and known.command.split()[:1] == ["repair"]:
            fix = "`onnxfix repair` rewrites it where it can."
        reason = " ".join([known.reason, *map(_rule_summary, known.rules)])
        return replace(cause, reason=reason, fix=fix, command=commands.line(known.command))
    is_from_builder = error.has_error_code and not error.is_from_parser
    if is_from_builder or commands.model:
        return replace(cause, fix="If the build fails with it, this finds the nodes:", command=commands.line(_REDUCE))
    return replace(cause, command=commands.line(_CHECK))


def _rule_summary(rule: str) -> str:
    from ..engine.rule import find_rule

    return find_rule(rule).summary


def _label(problem: Problem) -> str:
    """The node's name as far as the log alone gives it."""
    error = problem.error
    if error.index is None:
        return error.name or error.output
    from ..model.graph import node_label  # late, since it imports onnx

    return node_label(error.name, error.index, error.output) if error.name or error.output else f"#{error.index}"


def _note_on_no_cause(diagnosis: Diagnosis) -> str:
    consequences = [known for known in diagnosis.noise if known.kind == "consequence"]
    for known in consequences:
        if known.note:
            return known.note
    if "passed" in diagnosis.clues:
        return "trtexec passed. That does not show that the engine is right: `onnxfix check` finds misread nodes."
    if "failed" in diagnosis.clues or (consequences and "has_errors" in diagnosis.clues):
        return "The build failed, but the cause is not in this text. It comes earlier, on standard error: add 2>&1."
    return "No line of this text is marked as an error, or is one that onnxfix knows."


def _notes_on_model(explanation: Explanation, report: Report) -> list[str]:
    """How the log's errors compare with those that `check` predicts."""
    tied = len([cause for cause in explanation.causes if cause.rule])
    others = len([finding for finding in report.findings if finding.severity == "error"]) - tied
    notes = [] if tied else [f"`onnxfix check` does not predict this error for {report.trt}."]
    if others > 0:
        outlook = "`onnxfix repair` fixes them all" if report.repairable else "`onnxfix repair` does not fix them all"
        notes.append(f"TensorRT stops at its first error. `onnxfix check` lists {others} more, and {outlook}.")
    return notes
