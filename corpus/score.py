"""What `check` and `repair` make of one model, held against its recorded verdicts. README.md lists the outcomes."""

import re
import shlex
import signal
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import onnx

import onnxfix

from . import compare, rtx
from .cases import Arrays, BugReport, Case, Verdict, cases, verdicts

FAULTS = ("missed", "false alarm", "damaged", "false promise", "raised")
CPU_SECONDS = 60
_ADVICE = re.compile(r"Repair fixes this with `(.*?)`")
_KEYWORDS = {"--shape": "shapes", "--max-shape": "max_shapes", "--range": "ranges", "--value": "values"}


class Outcome(NamedTuple):
    name: str
    detail: str = ""


@dataclass(frozen=True)
class Score:
    model: str
    release: str
    accepted: bool  # by the release, as the model came
    check: Outcome
    repair: Outcome | None  # None where the original gives no outputs to compare with


class _OutOfTime(BaseException):
    """Not an Exception, so that onnxfix's own handlers let it through."""


def score(name: str, releases: Iterable[str], *, verify: bool = False) -> list[Score]:
    """Score a model on those of the releases that have a verdict on it. `verify` is `repair`'s own."""
    known = verdicts()[name]
    with tempfile.TemporaryDirectory() as folder:
        scorer = _Scorer(cases()[name], Path(folder), verify)
        return [scorer.score(release, known[release]) for release in releases if release in known]


def reported_findings(report: BugReport) -> list[onnxfix.Finding]:
    """The errors and warnings that `check` has on a bug report's release, at its stage and operator."""
    model = cases()[report.model].model()
    findings = onnxfix.check(model, trt=report.release, precision=report.precision).findings
    return [f for f in findings if f.severity != "info" and (f.stage, f.op) == (report.stage, report.op)]


class _Scorer:
    """One model on many releases. The original is run once, and so is each distinct repair."""

    def __init__(self, case: Case, folder: Path, verify: bool) -> None:
        self.case, self.verify = case, verify
        self.source, self.output = folder / "model.onnx", folder / "repaired.onnx"
        self.source.write_bytes(case.content)
        self.damage: dict[bytes, str | None] = {case.content: None}

    @cached_property
    def expected(self) -> list[Arrays] | None:
        return compare.expected_outputs(self.case)

    @cached_property
    def feeds(self) -> list[Arrays]:
        return self.case.feeds()

    def score(self, release: str, verdict: Verdict) -> Score:
        check = guarded(lambda: self._check(release, verdict))
        repair = guarded(lambda: self._repair(release, verdict)) if self.expected else None
        return Score(self.case.name, release, verdict.accepted, check, repair)

    def _check(self, release: str, verdict: Verdict) -> Outcome:
        errors = [f for f in onnxfix.check(self.source, trt=release).findings if f.severity == "error"]
        if not verdict.accepted:
            if not errors:
                return Outcome("missed", str(verdict))
            at_the_operator = not verdict.op or any(error.op == verdict.op for error in errors)
            return Outcome("caught" if at_the_operator else "caught elsewhere", str(verdict))
        if not errors:
            return Outcome("passed")
        judged_stages = ("parse", "build") if release == "rtx" else ("parse",)
        refuted = [error for error in errors if error.stage in judged_stages]
        first = (refuted or errors)[0]
        return Outcome("false alarm" if refuted else "flagged", f"{first.rule}: {first.message}")

    def _repair(self, release: str, verdict: Verdict) -> Outcome:
        self.output.unlink(missing_ok=True)
        result = onnxfix.repair(self.source, self.output, trt=release, cast_io=True, build=False, verify=self.verify)
        if self.output.exists() and (damage := self._damage(self.output.read_bytes())):
            return Outcome("damaged", damage)
        if not result.ok:
            reasons = [f"{f.rule}: {f.message}" for f in result.remaining if f.severity == "error"]
            reason = reasons[0] if reasons else result.verification.message
            if verdict.accepted:
                return Outcome("blocked", reason)
            if compare.is_sized_by_data(self.case.model().graph):
                return Outcome("exempt", reason)
            return Outcome("advised" if self._is_repaired_as_advised(release, result) else "declined", reason)
        after = self._verdict_on(self.output.read_bytes(), release, verdict)
        if after is not None and not after.accepted:
            return Outcome("false promise", str(after))
        return Outcome("kept" if verdict.accepted else "repaired")

    def _is_repaired_as_advised(self, release: str, declined: onnxfix.RepairResult) -> bool:
        """The flags change which inputs the model takes, so here repair's own verification compares the outputs."""
        advice = [flags for finding in declined.remaining for flags in _ADVICE.findall(finding.advice)]
        if not advice:
            return False
        options = _as_keywords(max(advice, key=len))
        result = onnxfix.repair(self.source, self.output, trt=release, cast_io=True, build=False, **options)
        return result.ok and result.verification.ok

    def _damage(self, repaired: bytes) -> str | None:
        if repaired not in self.damage:
            assert self.expected is not None
            self.damage[repaired] = compare.damage(onnx.load_from_string(repaired), self.feeds, self.expected)
        return self.damage[repaired]

    def _verdict_on(self, repaired: bytes, release: str, on_original: Verdict) -> Verdict | None:
        """What the release says to the repaired model, where that can be known."""
        if repaired == self.case.content:
            return on_original
        if release == "rtx" and rtx.INSTALLABLE:
            return rtx.build(onnx.load_from_string(repaired), self.feeds)
        return None


def _as_keywords(flags: str) -> dict[str, Any]:
    """`--range x=0:9` as {"ranges": {"x": "0:9"}}."""
    words = shlex.split(flags)
    options: dict[str, Any] = {}
    for flag, assignment in zip(words[::2], words[1::2], strict=True):
        name, _, value = assignment.rpartition("=")
        options.setdefault(_KEYWORDS[flag], {})[name] = value
    return options


def guarded(job: Callable[[], Outcome]) -> Outcome:
    """The job's outcome, or "raised" if it fails or takes too long."""

    def stop(*_: object) -> None:
        raise _OutOfTime(f"no answer in {CPU_SECONDS} CPU seconds")

    previous = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
    try:
        return job()
    except (Exception, _OutOfTime) as error:
        return Outcome("raised", repr(error))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
