"""Results as lines for a terminal. Styles are ANSI codes, which click removes where they are not wanted."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import click

from ..results import Build, Finding, Fix, RepairResult, Report, Verification
from . import wording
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
            yield from self._repair(outcome.repair)
        elif outcome.report:
            yield from self._check(outcome.report, outcome.repair_command)
        else:
            yield from (styled(outcome.model, bold=True), "")
            yield from table([("TensorRT", "Verdict", "Because of"), *wording.release_rows(outcome.releases)])
        if outcome.ok and outcome.exit_status:
            yield styled("Warnings fail this run, as --fail-on warning asks.", fg="red", bold=True)

    def summary(self, outcomes: Sequence[Outcome]) -> Lines:
        failed = sum(bool(outcome.exit_status) for outcome in outcomes)
        yield from table([("Model", "Verdict", ""), *((each.model, *_standing(each)) for each in outcomes)])
        yield _verdict(
            f"{count(len(outcomes), 'model')}: {len(outcomes) - failed} passed, {failed} failed.", not failed
        )

    def findings(self, findings: Sequence[Finding]) -> Lines:
        shown = [finding for finding in findings if self.verbose or finding.severity != "info"]
        for group in [[finding] for finding in shown] if self.verbose else wording.repeats(shown):
            yield from (*self._finding(group), "")
        if folded := Counter(finding.rule for finding in findings if finding.severity == "info" and not self.verbose):
            listed = ", ".join(f"{rule} ({number:,})" if number > 1 else rule for rule, number in folded.items())
            yield from (*self._text(f"info: {listed}. --verbose shows these.", dim=True), "")

    def steps(self, result: RepairResult) -> Lines:
        """What stands behind a repair."""
        if result.framework:
            yield from self._comparison("Framework", result.framework)
        if result.verification.status != "skipped" or result.output:
            yield from self._comparison("Outputs", result.verification)
        for path, remark in ((result.output, ""), (result.rest, " (the rest, for the host)")):
            if path:
                yield _label("Wrote") + styled(f"{path}{remark}")
        if result.build:
            yield from self.build(result.build)

    def build(self, build: Build) -> Lines:
        name = wording.builder_name(build)
        if build.status == "built":
            kept = f"saved as {build.engine}" if build.engine else "not kept (--save-engine keeps it)"
            text = f"built by {name}: {wording.size(build.engine_bytes)}, {kept}. {build.message}"
            yield from self._step("Engine", text, "green")
        else:
            text = f"{build.status} in {name}{build.node and f', at node {build.node}'}: {build.message}"
            yield from self._step("Engine", text, "red" if build.by_target else "yellow")
        if build.comparison:
            yield from self._comparison("Engine run", build.comparison)
        if self.verbose:
            yield from (styled(line, dim=True) for line in (build.command, *build.log.expandtabs().splitlines()))

    def notes(self, notes: Sequence[str]) -> Lines:
        for note in notes:
            # A command stays on a line of its own, to be copied.
            lead, _, command = note.partition(": ") if note.startswith(("To build with", "To see")) else (note, "", "")
            yield from (*self._text(f"{lead}:"), _command(command)) if command else self._text(note)

    def _check(self, report: Report, repair_command: str) -> Lines:
        yield from (_heading(report), "")
        yield from self.findings(report.findings)
        yield from self.notes(report.notes)
        yield _verdict(wording.check_verdict(report), report.ok)
        if repair_command and any(f.fixable and f.severity != "info" for f in report.findings):
            yield _command(repair_command)

    def _repair(self, result: RepairResult) -> Lines:
        dry = result.output is None and result.verification.status == "skipped"
        yield from (f"{_heading(result.report)}: {wording.tally(result.report.findings)} before repair", "")
        for group in wording.grouped(result.fixes, id if self.verbose else lambda fix: (fix.rule, fix.op)):
            yield from self._fix(group, "would fix" if dry else "fixed")
        yield from [""] if result.fixes else ["Nothing was rewritten.", ""]
        yield from self.findings(result.remaining)
        yield from ["Dry run: nothing was written, verified or built."] if dry else self.steps(result)
        yield from ("", _verdict(wording.repair_verdict(result), result.ok))
        yield from self.notes(result.notes)

    def _finding(self, group: Sequence[Finding]) -> Lines:
        first = group[0]
        severity = styled(first.severity, fg=_COLOURS[first.severity], bold=True)
        stage = f": {wording.STAGES[first.stage]}" if first.severity == "error" and first.stage != "parse" else ""
        yield f"{severity} {_located(group)}{stage} {styled(f'[{first.rule}]', dim=True)}"
        yield from self._text(f"{first.message} {wording.elsewhere(group)}", "  ")
        if first.trt_error:
            yield from self._text(f"TensorRT says: {first.trt_error}", "  ", dim=True)
        yield from self._text(wording.next_step(first), "  ", fg="green" if first.fixable else "yellow")

    def _fix(self, group: Sequence[Fix], verb: str) -> Lines:
        detail = styled(f"[{group[0].rule}] {wording.cost(group)}", dim=True)
        yield f"{styled(verb, fg='green', bold=True)} {_located(group)} {detail}"
        yield from self._text(group[0].message, "  ")
        for note in dict.fromkeys(note for fix in group for note in fix.notes):
            yield from self._text(f"Note: {note}", "  ", fg="yellow")

    def _comparison(self, label: str, verification: Verification) -> Lines:
        text = ": ".join(filter(None, (verification.status, verification.message)))
        yield from self._step(label, text, _COLOURS[verification.status])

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
    return styled(wording.where(group[0]), bold=True) + (f" and {len(group) - 1:,} more" if len(group) > 1 else "")


def _label(label: str, colour: str = "green") -> str:
    return styled(label.ljust(_LABEL_WIDTH), fg=colour, bold=True)


def _verdict(text: str, ok: bool) -> str:
    return styled(text, fg="green" if ok else "red", bold=True)


def _command(command: str) -> str:
    return "  " + styled(command, fg="cyan")


def _standing(outcome: Outcome) -> tuple[str, str]:
    if outcome.error:
        return "failed", outcome.error
    if outcome.repair:
        detail = outcome.repair.confirmed if outcome.ok else wording.repair_verdict(outcome.repair)
        return "works" if outcome.ok else "blocked", detail
    if outcome.report:
        state = "works" if outcome.ok else "after repair" if outcome.report.repairable else "blocked"
        return state, wording.tally(outcome.findings)
    taken = [report.trt for report in outcome.releases if report.ok]
    return ("works", f"first on {taken[0]}") if taken else ("blocked", "no release takes it as it is")
