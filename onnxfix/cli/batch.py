"""One call of `check` or `repair`: from the arguments to the models, and from their outcomes to the output."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import click

from .. import builders, files
from .. import config as configuration
from ..config import Config, Keywords
from ..errors import OnnxfixError
from ..report.outcome import Outcome
from ..report.terminal import Terminal
from ..request import Request
from ..settings import Settings
from ..targets import all_targets
from . import console, options, sources
from .jobs import Job, run_all

_SUFFIXES = {".json": "json", ".sarif": "sarif", ".html": "html", ".htm": "html"}


@dataclass(frozen=True)
class Batch:
    command: str
    patterns: Sequence[str]
    flags: Keywords
    form: str | None
    report: Path | None
    fail_on: str | None
    jobs: int | None
    verbose: bool
    config: Path | None

    @property
    def format(self) -> str:
        if self.form:
            return self.form
        return _SUFFIXES.get(self.report.suffix.lower(), "text") if self.report else "text"

    def run(self, repair: click.Command) -> int:
        """Returns the exit status. `repair` is the command whose line the output suggests."""
        config = configuration.load(self.config)
        patterns, folder = (self.patterns, Path()) if self.patterns else (config.models, config.folder)
        if not patterns:
            raise OnnxfixError('name a model or a folder, or list models = ["exports/*.onnx"] in onnxfix.toml')
        models = sources.find_models(patterns, folder)
        if self.command == "repair":
            models = sources.without_own_outputs(models)
        settings = {model: self._settings(model, config) for model in models}
        self._refuse_bad_call(list(settings.values()), config)
        jobs, survey = self._jobs(settings)
        # A model has no job of its own under `--trt all`.
        requests = {job.model: job.request for job in (*survey, *jobs)}
        files.check_call(
            list(requests.values()), repairs=self.command == "repair", config=config.path, report=self.report
        )

        flags, fail_on = self.flags | {"config": self.config}, self.fail_on or config.fail_on
        outcomes = [
            replace(outcome, fail_on=fail_on, repair_command=options.retyped(repair, outcome.model, flags))
            for outcome in self._outcomes(models, jobs, survey)
        ]
        self._show(outcomes, sources.names_one_file(patterns, folder))
        return max(outcome.exit_status for outcome in outcomes)

    def _settings(self, model: str, config: Config) -> Settings:
        settings = Settings(**config.keywords(model, self.flags))
        if self.command == "check" and settings.names_target:
            settings = replace(settings, build=False)  # or the config's builder would be run to choose a release
        if self.command == "check" and sources.is_repaired(model) and "cut" not in self.flags:
            return replace(settings, cut=())  # the repair that wrote it has made the config's cut
        return settings

    def _refuse_bad_call(self, of_each_model: Sequence[Settings], config: Config) -> None:
        if "output" in self.flags and len(of_each_model) > 1:
            raise OnnxfixError(f"--output names one file, but there are {len(of_each_model)} models")
        if "save_engine" in self.flags and self.flags.get("build") is False:
            raise OnnxfixError("--save-engine needs the build that --no-build skips: leave out one of them")
        for settings in of_each_model:
            if _for_all_releases(settings):
                if self.command == "repair" or self.format in ("sarif", "github"):
                    raise OnnxfixError("--trt all is for `check`, as text, json or html: name one release")
                if settings.jetpack or settings.deepstream:
                    raise OnnxfixError("the target is named twice: give --trt all without --jetpack or --deepstream")
            # People run `check` on what they have just downloaded. The installed release would be the wrong target.
            would_ask_builder = settings.names_builder and not settings.names_target
            if self.command == "check" and would_ask_builder and self.config is None:
                raise OnnxfixError(
                    f"{config.path} names a builder but no release, and `check` runs no command from a file that it "
                    f'only found: add trt = "8.2" there, give --trt, or trust the file with --config {config.path}'
                )

    def _jobs(self, by_model: Mapping[str, Settings]) -> tuple[list[Job], list[Job]]:
        """The job for each model, and the one behind its table of releases."""

        @cache
        def release_of(trtexec: str | None, build_on: str | None) -> str | None:
            return builders.installed_release(Settings(trtexec=trtexec, build_on=build_on))

        jobs, survey = [], []
        for model, settings in by_model.items():
            if not _for_all_releases(settings):
                request = Request.of(model, settings, lambda each: release_of(each.trtexec, each.build_on))
                jobs.append(Job(self.command, request, sketch=self.format == "html"))
            if _for_all_releases(settings) or self.format == "html":
                any_release = replace(settings, trt=all_targets()[0].name, jetpack=None, deepstream=None)
                survey.append(Job("survey", Request.of(model, any_release), shows_advice=self.format == "json"))
        return jobs, survey

    def _outcomes(self, models: Sequence[str], jobs: Sequence[Job], survey: Sequence[Job]) -> list[Outcome]:
        """The survey comes first, since a repair may replace the model."""
        quick = self.command == "check" and len(models) == 1 and not survey
        with nullcontext() if quick else console.spinner():
            surveyed = {outcome.model: outcome for outcome in run_all(survey, self.jobs)}
        with nullcontext() if quick else console.spinner():
            done = {outcome.model: outcome for outcome in run_all(jobs, self.jobs)}
        outcomes = []
        for model in models:
            table = surveyed.get(model, Outcome(model))
            outcomes.append(replace(done.get(model, table), releases=table.releases))
        return outcomes

    def _show(self, outcomes: Sequence[Outcome], single: bool) -> None:
        if self.report:
            text = click.unstyle(self._render(self.format, outcomes, single, None))
            self.report.write_text(f"{text}\n", encoding="utf-8")
        form = "text" if self.report else self.format
        errors = {outcome.error for outcome in outcomes}
        all_failed_alike = len(errors) == 1 and "" not in errors
        if form != "text" or not all_failed_alike:
            console.show([self._render(form, outcomes, single, console.width())])
        if all_failed_alike:
            raise OnnxfixError(outcomes[0].error)
        for outcome in outcomes:
            if outcome.error:
                place = "" if outcome.model in outcome.error else f"{outcome.model}: "
                console.complain(place + outcome.error)

    def _render(self, form: str, outcomes: Sequence[Outcome], single: bool, width: int | None) -> str:
        if form == "text":
            terminal = Terminal(width, self.verbose)
            blocks = [terminal.outcome(outcome) for outcome in outcomes if not outcome.error]
            if len(outcomes) > 1:
                blocks.append(terminal.summary(outcomes))
            return "\n\n\n".join("\n".join(block) for block in blocks)
        from ..report import as_json, github, html, sarif

        if form == "json":
            return as_json.render(outcomes, single)
        return {"sarif": sarif.render, "github": github.render, "html": html.render}[form](outcomes)


def _for_all_releases(settings: Settings) -> bool:
    return str(settings.trt).lower() == "all"
