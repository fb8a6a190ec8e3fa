"""One call of `check` or `repair`: from the arguments to the models, and from their outcomes to the output."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click

from .. import config as configuration
from ..config import TARGET_KEYS, Settings
from ..errors import OnnxfixError
from ..model.reader import data_files
from ..model.writer import check_writable
from ..report.outcome import Outcome
from ..report.terminal import Terminal
from ..targets import all_targets
from . import console, options, sources
from .jobs import Job, run_all

_SUFFIXES = {".json": "json", ".sarif": "sarif", ".html": "html", ".htm": "html"}


@dataclass(frozen=True)
class Batch:
    command: str
    patterns: Sequence[str]
    flags: Settings
    form: str | None
    report: Path | None
    fail_on: str | None
    jobs: int | None
    verbose: bool
    config: Path | None

    @property
    def format(self) -> str:
        return self.form or (_SUFFIXES.get(self.report.suffix.lower(), "text") if self.report else "text")

    def run(self, repair: click.Command) -> int:
        config = configuration.load(self.config)
        named = (self.patterns, Path()) if self.patterns else (config.models, config.folder)
        if not named[0]:
            raise OnnxfixError('name a model or a folder, or list models = ["exports/*.onnx"] in onnxfix.toml')
        models, single = sources.find_models(*named), sources.names_one_file(*named)
        if self.command == "repair":
            models = sources.without_own_outputs(models)
        jobs = [Job(self.command, model, config.settings(model, self.flags), self.format == "html") for model in models]
        self._refuse_bad_call(jobs)
        outcomes = self._outcomes(jobs)
        if all(outcome.error and outcome.error == outcomes[0].error for outcome in outcomes):
            raise OnnxfixError(outcomes[0].error)
        flags = self.flags | {"config": self.config}
        outcomes = [
            replace(
                each, fail_on=self.fail_on or config.fail_on, repair_command=options.retyped(repair, each.model, flags)
            )
            for each in outcomes
        ]
        self._show(outcomes, single)
        return max(outcome.exit_status for outcome in outcomes)

    def _refuse_bad_call(self, jobs: Sequence[Job]) -> None:
        for job in filter(_for_all_releases, jobs):
            if self.command == "repair" or self.format in ("sarif", "github"):
                raise OnnxfixError("--trt all is for `check`, as text, json or html: name one release")
            if len(job.settings.keys() & set(TARGET_KEYS)) > 1:
                raise OnnxfixError("the target is named twice: give --trt all without --jetpack or --deepstream")
        for key in ("output", "save_engine") if self.command == "repair" else ():
            paths = [job.settings[key] for job in jobs if key in job.settings]
            if len(set(paths)) < len(paths):
                raise OnnxfixError(f"--{key.replace('_', '-')} names one file, but there are {len(jobs)} models")
        if self.report:
            _refuse_overwriting("--report", self.report, jobs)
        if "save_engine" in self.flags and self.flags.get("build") is False:
            raise OnnxfixError("--save-engine needs the build that --no-build skips: leave out one of them")
        for job in jobs if self.command == "repair" else ():
            if "save_engine" in job.settings and job.settings.get("build") is not False:
                _refuse_overwriting("--save-engine", job.settings["save_engine"], jobs)

    def _outcomes(self, jobs: Sequence[Job]) -> list[Outcome]:
        """The table of releases comes first, since a repair may replace the model."""
        surveyed = [job for job in jobs if self.format == "html" or _for_all_releases(job)]
        direct = [job for job in jobs if not _for_all_releases(job)]
        quick = self.command == "check" and len(jobs) == 1 and not surveyed
        with nullcontext() if quick else console.spinner():
            rows = run_all([_check_for(job, target.name) for job in surveyed for target in all_targets()], self.jobs)
        with nullcontext() if quick else console.spinner():
            done = {outcome.model: outcome for outcome in run_all(direct, self.jobs)}
        outcomes = []
        for job in jobs:
            own = [row for row in rows if row.model == job.model]
            outcome = done.get(job.model) or next((row for row in own if row.error), Outcome(job.model))
            whole = not any(row.error for row in own)
            outcomes.append(replace(outcome, releases=[row.report for row in own if row.report and whole]))
        return outcomes

    def _show(self, outcomes: Sequence[Outcome], single: bool) -> None:
        if self.report:
            text = click.unstyle(self._render(self.format, outcomes, single, None))
            self.report.write_text(f"{text}\n", encoding="utf-8")
        console.show([self._render("text" if self.report else self.format, outcomes, single, console.width())])
        for outcome in outcomes:
            if outcome.error:
                console.complain(
                    outcome.error if outcome.model in outcome.error else f"{outcome.model}: {outcome.error}"
                )

    def _render(self, form: str, outcomes: Sequence[Outcome], single: bool, width: int | None) -> str:
        if form == "text":
            terminal = Terminal(width, self.verbose)
            blocks = [terminal.outcome(outcome) for outcome in outcomes if not outcome.error]
            blocks += [terminal.summary(outcomes)] if len(outcomes) > 1 else []
            return "\n\n\n".join("\n".join(block) for block in blocks)
        from ..report import as_json, github, html, sarif

        if form == "json":
            return as_json.render(outcomes, single)
        return {"sarif": sarif.render, "github": github.render, "html": html.render}[form](outcomes)


def _refuse_overwriting(flag: str, path: Path, jobs: Sequence[Job]) -> None:
    check_writable(path)
    precious = [Path(job.settings[key]) for job in jobs for key in ("output", "inputs") if key in job.settings]
    for model in (Path(job.model) for job in jobs):
        precious.append(model)
        with suppress(OnnxfixError):  # an unreadable model is reported in its place
            precious += data_files(model) if path.exists() else []
    if path.suffix.lower() in (".onnx", ".data") or path.resolve() in {each.resolve() for each in precious}:
        raise OnnxfixError(f"{flag} {path} would overwrite a model or its data: name another file")


def _for_all_releases(job: Job) -> bool:
    return str(job.settings.get("trt")).lower() == "all"


def _check_for(job: Job, release: str) -> Job:
    settings: dict[str, Any] = {key: value for key, value in job.settings.items() if key not in TARGET_KEYS}
    return Job("check", job.model, settings | {"trt": release})
