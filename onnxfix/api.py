"""`check`, `repair` and `reduce`: the steps, in order."""

from __future__ import annotations

import inspect
import logging
import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from . import builders, files
from .cleanup import unwind_on_signals
from .engine.context import Measured
from .engine.findings import Verdict
from .engine.original import Original
from .engine.prepared import prepare
from .engine.second_opinion import first_error
from .errors import OnnxfixError
from .facts.cost import cost_of_repair
from .model import reader, writer
from .model.graph import Model
from .model.quantized import require_quantized
from .model.stated import Stated
from .request import ModelSource, Request, source_of
from .results import Cost, Finding, Reduction, RepairResult, Report, Sketch, Verification
from .settings import Settings, options_of
from .targets import all_targets
from .writing import Writing

if TYPE_CHECKING:
    from .builders.base import Builder

Function = TypeVar("Function", bound=Callable[..., Any])
progress = logging.getLogger("onnxfix.progress")


def keywords_of(command: str) -> Callable[[Function], Function]:
    """Let `help` and `inspect.signature` show the command's options in place of `**options`."""

    def show(function: Function) -> Function:
        signature = inspect.signature(function)
        *parameters, _ = signature.parameters.values()
        names = options_of(command).keys() - signature.parameters.keys()
        parameters += [
            inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=field.type)
            for field in fields(Settings)
            if field.name in names
        ]
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        return function

    return show


@keywords_of("check")
def check(model: ModelSource, trt: str | None = None, **options: Any) -> Report:
    """Find what a TensorRT release will refuse or get wrong in a model, and whether `repair` fixes it.

    The keywords are the flags of `onnxfix check`.
    """
    settings = Settings.from_keywords("check", {"trt": trt, **options})
    return Run(Request.of(model, settings)).check()


@keywords_of("repair")
def repair(
    model: ModelSource, output: str | os.PathLike[str] | None = None, trt: str | None = None, **options: Any
) -> RepairResult:
    """Rewrite a model for a TensorRT release, prove that it computes the same, and build its engine.

    The keywords are the flags of `onnxfix repair`. `output` defaults to MODEL.trtRELEASE.onnx, beside the model.
    """
    settings = Settings.from_keywords("repair", {"output": output, "trt": trt, **options})
    request = Request.of(model, settings)
    files.check_call([request], repairs=True)
    return Run(request, repairs=True).repair()


@keywords_of("reduce")
@unwind_on_signals()
def reduce(
    model: ModelSource, output: str | os.PathLike[str] | None = None, trt: str | None = None, **options: Any
) -> Reduction:
    """Find the smallest part of a model that the builder fails on in the same way, and write it.

    The keywords are the flags of `onnxfix reduce`. `output` defaults to MODEL.reduced.onnx, beside the model.
    """
    from .reduction import reduce_model

    settings = Settings.from_keywords("reduce", {"output": output, "trt": trt, **options})
    return reduce_model(source_of(model), settings)


class Run:
    """One model, loaded, with the changes to its inputs and outputs that the settings ask for."""

    def __init__(self, request: Request, repairs: bool = False) -> None:
        self._repairs = repairs
        self._verifies = repairs and request.settings.verify and not request.settings.dry_run
        self._request, self._settings, self._target = request, request.settings, request.target
        self._prepared = prepare(request.copy or request.source, self._settings)
        self._proto, self._positions = self._prepared.proto, self._prepared.positions
        if self._settings.precision == "int8":
            require_quantized(self._prepared.whole, request.model_name)

    def _original(self, settings: Settings) -> Original:
        return Original(self._proto, settings, self._positions, measured=self._measured)

    @cached_property
    def _measured(self) -> Measured:
        """Where no layer can be kept in FP32, the rules must know what overflows, to rewrite it."""
        if not self._repairs or self._settings.precision != "fp16" or self._target.has("fp32-layers"):
            return Measured()
        from . import precision

        progress.debug("Measuring the tensors in onnxruntime")
        return Measured(precision.magnitudes_by_name(Original(self._proto, self._settings).model, self._settings))

    @cached_property
    def _as_it_came(self) -> Original:
        return Original(self._proto, self._settings, self._positions, self._verifies, self._measured)

    @cached_property
    def _verdict(self) -> Verdict:
        verdict = Verdict.of(self._as_it_came, self._target)
        if not verdict.outcome.errors:
            self._require_on_other_platform(verdict.outcome.model, was_repaired=bool(verdict.outcome.applied))
        return verdict

    def _require_on_other_platform(self, model: Model, was_repaired: bool) -> None:
        """The target takes this model. If the user's release may be another that does not, ask which it is."""
        for other in self._request.releases[1:]:
            if error := first_error(model, other, self._settings):
                name = f"the repair of {self._request.model_name}" if was_repaired else self._request.model_name
                raise OnnxfixError(
                    f"{self._target} takes {name}, and {other.name} does not ({error.rule}). "
                    f"{self._request.ambiguity}, so name yours: --trt {self._target.name} or --trt {other.name}"
                )

    def sketch(self) -> Sketch:
        """The graph before and after, for pictures. Ask before `repair`, which may replace the model's file."""
        return self._verdict.sketch()

    def check(self) -> Report:
        report = self._checked(self._verdict)
        report = replace(report, notes=[*report.notes, *self._conversion_note()])
        if report.ok and self._verdict.outcome.applied:  # `_verdict` has judged only what the fixes made of it
            self._require_on_other_platform(self._as_it_came.model, was_repaired=False)
        return report

    def check_all_releases(self, with_trials: bool = True) -> list[Report]:
        """What `check` gives for each release in turn, whichever one the request names.

        Without trials, the verdicts are the same, but the advice names no flag or cut that was tried.
        """
        return list(map(self._checked, Verdict.of_each(self._original(self._settings), all_targets(), with_trials)))

    def _checked(self, verdict: Verdict) -> Report:
        report, ignored = self._report(verdict), self._settings.ignore
        shown = [finding for finding in report.findings if finding.rule not in ignored]
        hidden = [finding.severity for finding in report.findings if finding.rule in ignored]
        notes = list(report.notes)
        if self._settings.cut:
            notes.append(f"Only the part up to {', '.join(self._settings.cut)} was checked: `repair` cuts it there.")
        if hidden:
            notes.append(f"Findings of ignored rules, not shown: {len(hidden)}.")
        return replace(report, findings=shown, notes=notes, _hidden_errors=hidden.count("error"))

    @unwind_on_signals()
    def repair(self) -> RepairResult:
        """The caller has passed the request through `files.check_call`."""
        settings = self._settings
        if settings.dry_run:
            result = self._rewrite()
            notes = [*result.notes, *self._conversion_note()]
            return replace(result, notes=notes, cost=self._cost(self._verdict.outcome.model, result))
        builder = self._find_builder()  # first, since it may ask for a password, or fail
        with ExitStack() as stack:
            request = self._request
            if builder and builders.is_target(builder, self._target) and settings.max_builds != 1:  # it may search
                builder = builders.sharing_timings(builder)
                if files.is_in_place(request):
                    copy = stack.enter_context(writer.staged(reader.load(request.source), request.output))
                    request = replace(request, copy=copy.path)
            result = self._write(self._rewrite())
            if result.output and self._wants_engine(result, builder):
                result = self._build(result, builder)
                result = self._work_around(result, builder, request) if builder else result
        lacks_command = not result.build_command and bool(result.ok or result.build)
        return self._with_build_command(result) if lacks_command and self._needs_flags(result) else result

    def _wants_engine(self, result: RepairResult, builder: Builder | None) -> bool:
        """Where only ignored rules see an error, the target's builder is the judge."""
        if self._settings.build is not None:
            return self._settings.build
        is_judge = builder is not None and builders.is_target(builder, self._target)
        return result.ok or (is_judge and not self._predicts_failure(result))

    def _predicts_failure(self, result: RepairResult) -> bool:
        return any(each.severity == "error" and each.rule not in self._settings.ignore for each in result.remaining)

    def _work_around(self, result: RepairResult, builder: Builder, request: Request) -> RepairResult:
        """Where the rules predicted the failure, every fix has been tried already."""
        build = result.build
        if build is None or build.ok or not build.by_target or self._predicts_failure(result):
            return result
        from .builders.failures import blames_model
        from .engine.alternatives import Alternative, alternatives
        from .workaround import Retrying, Written

        def write(forcing: Request) -> Written:
            run = Run(forcing, repairs=True)
            return Written(run._write(run._rewrite()), run._written)

        def find_alternatives() -> list[Alternative]:
            run = Run(request, repairs=True) if request.copy else self  # our own weights are no longer on disk
            return alternatives(run._as_it_came, run._verdict.outcome, self._target)

        if not blames_model(build):
            return result
        return Retrying(request, Written(result, self._written), builder, write).run(find_alternatives)

    def _needs_flags(self, result: RepairResult) -> bool:
        """Whether an engine is right only if it is built with flags that nobody would guess."""
        has_pins = bool(result.accuracy and result.accuracy.method == "simulated" and result.accuracy.kept_in_fp32)
        return has_pins or result.calibration_cache is not None

    def _conversion_note(self) -> list[str]:
        """For a run that measures nothing."""
        if self._settings.precision != "fp16" or not self._target.has("strongly-typed"):
            return []
        return [f"{self._target} has no FP16 switch, so `repair` measures the model and converts it."]

    def _report(self, verdict: Verdict) -> Report:
        return Report(
            self._request.model_name, verdict.target.name, verdict.findings, verdict.notes, _way_out=verdict.way_out
        )

    def _find_builder(self) -> Builder | None:
        if self._settings.build is False:
            return None
        builder = builders.find_builder(self._target, self._settings)
        if builder is None and (self._settings.build or self._settings.save_engine):
            raise OnnxfixError(builders.NONE_FOUND)
        return builder

    def _rewrite(self) -> RepairResult:
        progress.debug("Rewriting the graph")
        report, verdict, ignored = self._report(self._verdict), self._verdict, self._settings.ignore
        remaining = [each for each in verdict.remaining if each.severity == "error" or each.rule not in ignored]
        return RepairResult(report, None, verdict.fixes, remaining, Verification("skipped"), notes=report.notes)

    def _write(self, result: RepairResult) -> RepairResult:
        writing = Writing(self._request, self._as_it_came, self._verdict, self._prepared, self._relied_on())
        result = writing.run(result)
        self._written = writing.model
        if result.verification.status == "failed" and self._retry_with_exact_masks():
            return self._write(self._rewrite())
        return replace(result, cost=self._cost(writing.model, result))

    def _retry_with_exact_masks(self) -> bool:
        """A finite mask gives other results in a row that is masked whole, which the inputs may have."""
        if self._measured.masks_whole_rows or all(fix.rule != "fp16-constant" for fix in self._verdict.fixes):
            return False
        self._measured = replace(self._measured, masks_whole_rows=True)
        del self._as_it_came, self._verdict
        return True

    def _cost(self, repaired: Model, result: RepairResult) -> Cost:
        settings = self._settings
        ran = result.accuracy.runs[0] if result.accuracy and result.accuracy.runs else {}
        shapes = {**settings.max_shapes, **settings.opt_shapes, **(ran if settings.inputs is not None else {})}
        return cost_of_repair(self._as_it_came.model.graph, repaired.graph, shapes)

    def _relied_on(self) -> Stated:
        """The statements to record. A --max-shape that only sizes the engine is none: a later build may change it."""
        if not self._settings.max_shapes:
            return self._prepared.stated
        unstated = replace(self._settings, max_shapes={})
        without = Verdict.of(self._original(unstated), self._target)
        return Stated.of(self._proto, unstated) if without.fixes == self._verdict.fixes else self._prepared.stated

    def _build(self, result: RepairResult, builder: Builder | None) -> RepairResult:
        progress.debug("Building the engine")
        model, target, settings = self._request.output, self._target, self._settings
        if builder and (plugin := self._plugin_lacked_by(builder)):
            note = f"{builder.name} was not tried: it is another release, and lacks the plugin {plugin}."
            return self._with_build_command(replace(result, notes=[*result.notes, note]))
        built = builders.build(model, builder, target, settings) if builder else None
        result = replace(result, build=built)
        if built and built.by_target:
            return result
        result = self._with_build_command(result)
        if built and not built.ok:
            message = f"{built.builder}, which is not the target, did not build the model: {built.message}"
            warning = Finding("other-release-build", "warning", "build", built.node, "", message, False)
            return replace(result, remaining=[*result.remaining, warning])
        return result

    def _plugin_lacked_by(self, builder: Builder) -> str:
        """Empty where the user has asked for this builder, or for an engine."""
        settings = self._settings
        if settings.build or settings.save_engine or settings.trtexec or settings.build_on:
            return ""
        used = {node.op for node in self._verdict.outcome.model.graph.walk() if node.schema is None}
        return min(used & builders.plugins_lacked(builder, self._target), default="")

    def _with_build_command(self, result: RepairResult) -> RepairResult:
        command = builders.trtexec_line(self._request.output, self._target, self._settings)
        return replace(result, notes=[*result.notes, f"To build with {self._target}: {command}"], build_command=command)
