"""Results as lines for a terminal. Styles are ANSI codes, which click removes where they are not wanted."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from ..results import Accuracy, Build, Finding, Fix, FixCheck, Reduction, RepairResult, Report, Verification
from . import brevity, wording
from .outcome import Outcome
from .wording import count, printable

Lines = Iterator[str]
_COLOURS = {
    **dict.fromkeys(("error", "blocked", "failed"), "red"),
    **dict.fromkeys(("warning", "after repair", "not verified", "skipped"), "yellow"),
    **dict.fromkeys(("works", "verified"), "green"),
    "info": "cyan",
}
_LABEL_WIDTH = 11


def styled(text: str, **style: Any) -> str:
    return click.style(printable(text), **style) if style else printable(text)


def table(rows: Sequence[Sequence[str]]) -> Lines:
    """The first row is the heading."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        padded = (
            click.style(cell, fg=_COLOURS[cell]) + " " * (width - len(cell)) if cell in _COLOURS else cell.ljust(width)
            for cell, width in zip(row, widths, strict=True)
        )
        line = "  ".join(padded).rstrip()
        yield line if number else click.style(line, bold=True)


@dataclass(frozen=True)
class Terminal:
    width: int | None = None  # None keeps each sentence on one line, for grep
    verbose: bool = False

    def outcome(self, outcome: Outcome) -> Lines:
        if outcome.repair:
            yield from self._repair(outcome.repair, outcome)
        elif outcome.report:
            yield from self._check(outcome.report, outcome)
        else:
            yield from (styled(outcome.model, bold=True), "")
            yield from table([("TensorRT", "Verdict", "Because of"), *wording.release_rows(outcome.releases)])
        if outcome.ok and outcome.exit_status:
            yield styled("Warnings fail this run, as --fail-on warning asks.", fg="red", bold=True)

    def summary(self, outcomes: Sequence[Outcome]) -> Lines:
        failed = sum(1 for outcome in outcomes if outcome.exit_status)
        yield from table([("Model", "Verdict", ""), *((each.model, *wording.standing(each)) for each in outcomes)])
        yield from self._verdict(
            f"{count(len(outcomes), 'model')}: {len(outcomes) - failed} passed, {failed} failed.", not failed
        )

    def summary_of_export(self, result: RepairResult) -> Lines:
        """A repair in a few lines, for the log of a training run."""
        done = f"{wording.tally(result.report.findings)} as exported, {count(len(result.fixes), 'rewrite')}"
        yield f"onnxfix: {_heading(result.report)}: {done}"
        yield from self.findings([finding for finding in _left(result) if finding.severity != "info"])
        for note in wording.notes_of(result.fixes):
            yield from self._text(f"Note: {note}")
        yield from self._steps(result)
        yield from self._verdict(wording.repair_verdict(result), result.ok)
        yield from self.notes(result.notes, *result._commands)

    def findings(self, findings: Sequence[Finding], lines_around: int = 0) -> Lines:
        """Errors share one screen with the lines around them."""
        if self.verbose:
            yield from (line for finding in findings for line in self._finding([finding]))
            return
        groups = wording.repeats(finding for finding in findings if finding.severity != "info")
        infos = list(self._infos(findings))
        lines = [line for group in groups for line in self._finding(group)]
        room = brevity.MOST_LINES - lines_around - len(infos)
        if len(lines) > room and any(finding.severity == "error" for finding in findings):
            room -= len(list(self._text(brevity.not_shown(findings)))) + 1
            shown, others = brevity.split(groups, room, lambda group: len(list(self._finding(group))))
            lines = [line for group in shown for line in self._finding(group)]
            lines += (*self._text(brevity.not_shown(others)), "") if others else ()
        yield from (*lines, *infos)

    def _infos(self, findings: Sequence[Finding]) -> Lines:
        folded = Counter(finding.rule for finding in findings if finding.severity == "info")
        if folded:
            listed = ", ".join(f"{rule} ({number:,})" if number > 1 else rule for rule, number in folded.items())
            yield from (*self._text(f"info: {listed}. --verbose shows these.", dim=True), "")

    def _steps(self, result: RepairResult) -> Lines:
        """What stands behind a repair."""
        if result.framework:
            yield from self._comparison("Framework", result.framework)
        if result.verification.fixes:
            yield from self._checked_alone(result.verification.fixes)
        if result.verification.status != "skipped" or result.output:
            yield from self._comparison("Outputs", result.verification)
        if result.accuracy:
            yield from self._accuracy(result.accuracy)
        yield from _wrote(
            (result.output, ""),
            (result.rest, " (the rest, for the host)"),
            (result.calibration_cache, " (its INT8 scales: keep it with the model)"),
        )
        if result.build:
            yield from self.build(result.build)
        yield from self._totals(result)

    def _totals(self, result: RepairResult) -> Lines:
        if result.cost:
            yield _label("Cost") + styled(wording.cost_line(result.cost))

    def _accuracy(self, accuracy: Accuracy) -> Lines:
        colour = "yellow" if accuracy.measured_on == "nothing" else "green"
        yield from self._step(wording.accuracy_label(accuracy), wording.accuracy_line(accuracy), colour)
        kept = accuracy.kept_in_fp32
        for group in [[node] for node in kept] if self.verbose else wording.like_kept(kept):
            place = wording.where(group[0]) + wording.and_more(group)
            yield from self._text(f"in FP32: {place}: {group[0].reason}", " " * _LABEL_WIDTH, dim=True)

    def build(self, build: Build) -> Lines:
        colour_of_failure = "red" if build.by_target else "yellow"
        colour = "green" if build.status == "built" else colour_of_failure
        yield from self._step("Engine", f"{build.status} {wording.build_detail(build)}", colour)
        for line in wording.profile_lines(build.profile):
            yield from self._step("Profile", line, "green")
        if build.comparison:
            yield from self._comparison("Engine run", build.comparison)
        if self.verbose:
            yield from (styled(line, dim=True) for line in (build.command, *build.log.expandtabs().splitlines()))

    def reduction(self, result: Reduction) -> Lines:
        yield from (f"{styled(result.model, bold=True)}: {styled(wording.reduction_line(result))}", "")
        yield from self.build(result.build)
        yield from _wrote(
            (result.output, " (with random weights)" if result.random_weights else ""),
            (result.inputs, " (the inputs that show it)"),
            (result.script, " (the command)"),
        )
        yield ""
        if result.stopped:
            yield from self._text(f"A smaller part may fail too. It stopped since {result.stopped}.", fg="yellow")
        yield from ("To reproduce the failure:", _command(result.command))
        if result.trtexec_command:
            yield from ("The same build without onnxfix:", _command(result.trtexec_command))

    def notes(self, notes: Sequence[str], *commands: str) -> Lines:
        """Where a command ends a note, it gets a line of its own."""
        for note in notes:
            text, line = wording.split_command(note, commands)
            yield from self._text(text)
            if line:
                yield _command(line)

    def _check(self, report: Report, outcome: Outcome) -> Lines:
        top = [_heading(report), ""]
        verdict = self._verdict(wording.check_verdict(outcome), report.ok and not outcome.hidden_errors)
        end = [*self.notes(report.notes), *verdict, *self._next_command(outcome)]
        yield from (*top, *self.findings(report.findings, len(top) + len(end)), *end)

    def _next_command(self, outcome: Outcome) -> Lines:
        if outcome.next_command and outcome.way_out:
            yield from self._text(wording.way_out(outcome.way_out))
        if outcome.next_command:
            yield _command(outcome.next_command)

    def _repair(self, result: RepairResult, outcome: Outcome) -> Lines:
        top = [f"{_heading(result.report)}: {wording.tally(result.report.findings)} before repair", ""]
        top += self._rewrites(result)
        if result.output is None and result.verification.status == "skipped":
            end = ["Dry run: nothing was written, verified or built.", *self._totals(result)]
        else:
            end = list(self._steps(result))
        end += ("", *self._verdict(wording.repair_verdict(result), result.ok))
        end += (*self.notes(result.notes, *result._commands), *self._next_command(outcome))
        yield from (*top, *self.findings(_left(result), len(top) + len(end)), *end)

    def _rewrites(self, result: RepairResult) -> Lines:
        lines = list(self._each_rewrite(result))
        is_blocked = any(finding.severity == "error" for finding in result.remaining)
        if is_blocked and not self.verbose and len(lines) > brevity.MOST_LINES // 3:
            lines = [f"{count(len(result.fixes), 'rewrite')}{_cost(result.fixes)}. --verbose shows these."]
        yield from (*lines, "")

    def _each_rewrite(self, result: RepairResult) -> Lines:
        fixable = [f for f in result.report.findings if f.fixable and f.severity != "info"]
        verb = styled("fixed:" if result.output else "fixable:", fg="green", bold=True)
        for group in wording.repeats(fixable):
            yield f"{verb} {_located(group)} {styled(f'[{group[0].rule}]', dim=True)}"
        if fixable:
            yield ""
        yield styled(f"Rewrites{_cost(result.fixes)}", bold=True) if result.fixes else "Nothing to rewrite."
        groups = [[fix] for fix in result.fixes] if self.verbose else wording.like_fixes(result.fixes)
        for fixes in groups:
            yield from self._fix(fixes)

    def _finding(self, group: Sequence[Finding]) -> Lines:
        first = group[0]
        severity = styled(f"{first.severity}:", fg=_COLOURS[first.severity], bold=True)
        yield f"{severity} {_located(group)} {styled(f'[{first.rule}]', dim=True)}"
        yield from self._text(f"{first.message} {wording.elsewhere(group)}", "  ")
        yield from self._text(wording.symptom(first), "  ", dim=True)
        yield from self._text(wording.next_step(first), "  ", fg="green" if first.fixable else "yellow")
        yield ""

    def _fix(self, group: Sequence[Fix]) -> Lines:
        place = f": {_located(group)}" if group[0].node else ""
        yield f"  {styled(group[0].rule, fg='cyan')}{place}{styled(_cost(group), dim=True)}"
        more = f" ({len(group) - 1:,} more like this.)" if len(group) > 1 and not place else ""
        yield from self._text(group[0].message + more, "    ")
        for note in wording.notes_of(group):
            yield from self._text(f"Note: {note}", "    ", fg="yellow")

    def _checked_alone(self, checks: Sequence[FixCheck]) -> Lines:
        differs = any(check.status == "differs" for check in checks)
        yield from self._step("Fixes", wording.checked_alone(checks), "red" if differs else "green")
        for group in wording.like_checks(checks) if self.verbose else ():
            first = group[0]
            text = ": ".join(filter(None, (f"{first.rule} ({len(group):,})", first.status, first.reason)))
            yield from self._text(text, " " * _LABEL_WIDTH, dim=True)

    def _comparison(self, label: str, verification: Verification) -> Lines:
        yield from self._step(label, wording.agreement(verification), _COLOURS[verification.status])

    def _verdict(self, text: str, ok: bool) -> Lines:
        return self._text(text, fg="green" if ok else "red", bold=True)

    def _step(self, label: str, text: str, colour: str) -> Lines:
        first, *rest = self._text(text, " " * _LABEL_WIDTH)
        yield from (_label(label, colour) + first.lstrip(), *rest)

    def _text(self, text: str, indent: str = "", **style: Any) -> Lines:
        width = max(self.width - len(indent), 20) if self.width else len(printable(text)) + 1
        for line in textwrap.wrap(printable(text), width, break_long_words=False, break_on_hyphens=False):
            yield indent + styled(line, **style)


def _heading(report: Report) -> str:
    return f"{styled(report.model, bold=True)} for {wording.release_name(report.trt)}"


def _located(group: Sequence[Finding] | Sequence[Fix]) -> str:
    return styled(wording.where(group[0]), bold=True) + wording.and_more(group)


def _cost(fixes: Sequence[Fix]) -> str:
    return f" ({cost})" if (cost := wording.cost(fixes)) else ""


def _left(result: RepairResult) -> list[Finding]:
    """What remains, less the warning that another release failed the build: the Engine line spells that out."""
    return [finding for finding in result.remaining if finding.rule != "other-release-build"]


def _label(label: str, colour: str = "green") -> str:
    return styled(label.ljust(_LABEL_WIDTH), fg=colour, bold=True)


def _wrote(*files: tuple[Path | None, str]) -> Lines:
    """Each file that there is, with its remark."""
    return (_label("Wrote") + styled(f"{path}{remark}") for path, remark in files if path)


def _command(command: str) -> str:
    return "  " + styled(command, fg="cyan")
