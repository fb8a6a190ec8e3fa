"""What every format is made from."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ..results import Finding, RepairResult, Report, Sketch, WayOut


@dataclass(frozen=True)
class Failure:
    """Why a model failed, where no finding says so."""

    kind: Literal["model-not-checked", "verification-failed", "build-failed"]
    message: str


@dataclass(frozen=True)
class Outcome:
    """What became of one model. With `--trt all` it has only `releases`; where it could not be read, only `error`."""

    model: str
    report: Report | None = None
    repair: RepairResult | None = None
    releases: list[Report] = field(default_factory=list)
    sketch: Sketch | None = None
    error: str = ""
    repair_command: str = ""  # with the flags of this call
    fail_on: str = "error"

    @property
    def findings(self) -> list[Finding]:
        """What is wrong now: after a repair, what it left."""
        if self.repair:
            return self.repair.remaining
        return self.report.findings if self.report else []

    @property
    def hidden_errors(self) -> int:
        """How many errors `--ignore` hides, if it hides them all."""
        return self.report._hidden_errors if self.report and self.report.ok else 0

    @property
    def repository_path(self) -> str:
        """The model as code hosts name it: from the root of its Git repository, else as it was given."""
        path = Path(self.model).parent.resolve() / Path(self.model).name
        root = next((folder for folder in path.parents if (folder / ".git").exists()), None)
        return (path.relative_to(root) if root else Path(self.model)).as_posix()

    @property
    def way_out(self) -> WayOut | None:
        report = self.repair.report if self.repair else self.report
        return report._way_out if report and not self.ok else None

    @property
    def next_command(self) -> str:
        """The repair to run, where one is known that leaves no error."""
        if self.way_out and self.repair_command:
            return f"{self.repair_command} {self.way_out.flags}"
        is_blocked = any(finding.severity == "error" and not finding.fixable for finding in self.findings)
        helps = any(finding.fixable and finding.severity != "info" for finding in self.findings)
        return self.repair_command if helps and not is_blocked else ""

    @property
    def ok(self) -> bool:
        verdict = self.repair or self.report
        return verdict.ok if verdict else any(report.ok for report in self.releases)

    @property
    def exit_status(self) -> int:
        if self.error:
            return 2
        warned = self.fail_on == "warning" and any(finding.severity == "warning" for finding in self.findings)
        return 0 if self.ok and not warned else 1

    @property
    def failures(self) -> list[Failure]:
        failures = [Failure("model-not-checked", self.error)] if self.error else []
        if self.repair and self.repair.verification.status == "failed":
            failures.append(Failure("verification-failed", f"Verification failed. {self.repair.verification.message}"))
        if self.repair and (build := self.repair.build) and build.by_target and not build.ok:
            why = build.comparison.message if build.comparison else f"{build.status}: {build.message}"
            failures.append(Failure("build-failed", f"{build.builder}: {why}"))
        return failures
