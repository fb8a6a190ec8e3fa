"""`check` and `repair`: the steps, in order."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx

from . import builders, request
from .engine import interface
from .engine.findings import Verdict
from .engine.plan import Planner
from .errors import OnnxfixError
from .model import reader, writer
from .model.exporter import export_model
from .model.weights import Spill
from .results import Build, Finding, RepairResult, Report, Verification
from .targets import Target

Shapes = Mapping[str, Sequence[int] | str]
progress = logging.getLogger("onnxfix.progress")


def check(
    model: request.ModelSource,
    trt: str | None = None,
    *,
    jetpack: str | None = None,
    deepstream: str | None = None,
    opset: int | None = None,
    precision: str = "fp32",
    plugins: Iterable[str] = (),
    shapes: Shapes | None = None,
    cast_io: bool = False,
    ignore: Iterable[str] = (),
) -> Report:
    """Find what a TensorRT release will refuse or get wrong in a model, and whether `repair` fixes it."""
    target = request.choose_target(trt, jetpack, deepstream, builders.BuildOptions())
    options = request.engine_options(opset, precision, plugins, cast_io, (), ignore)
    source = request.model_source(model)
    proto = reader.load(source)
    if shapes:
        interface.pin_shapes(proto, request.read_shapes(shapes))
    report = _report(source, Verdict(Planner(proto, target, options)))
    shown = [finding for finding in report.findings if finding.rule not in options.ignore]
    hidden = [finding.severity for finding in report.findings if finding.rule in options.ignore]
    notes = [f"Findings of ignored rules, not shown: {len(hidden)}."] if hidden else []
    return replace(report, findings=shown, notes=report.notes + notes, _hidden_errors=hidden.count("error"))


def repair(
    model: request.ModelSource,
    output: str | os.PathLike[str] | None = None,
    trt: str | None = None,
    *,
    jetpack: str | None = None,
    deepstream: str | None = None,
    opset: int | None = None,
    precision: str = "fp32",
    plugins: Iterable[str] = (),
    shapes: Shapes | None = None,
    cast_io: bool = False,
    cut: Iterable[str] = (),
    select: Iterable[str] = (),
    ignore: Iterable[str] = (),
    dry_run: bool = False,
    inputs: Any = None,
    verify: bool = True,
    build: bool | None = None,
    trtexec: str | None = None,
    build_on: str | None = None,
    min_shapes: Shapes | None = None,
    opt_shapes: Shapes | None = None,
    max_shapes: Shapes | None = None,
    save_engine: str | os.PathLike[str] | None = None,
    timeout: float = builders.BuildOptions.timeout,
) -> RepairResult:
    """Rewrite a model for a TensorRT release, prove that it computes the same, and build its engine.

    The keywords are the flags of `onnxfix repair`. `output` defaults to MODEL.trtRELEASE.onnx, beside the model.
    """
    options = request.engine_options(opset, precision, plugins, cast_io, select, ignore)
    least, usual, most = (request.read_shapes(given or {}) for given in (min_shapes, opt_shapes, max_shapes))
    engine = Path(save_engine) if save_engine else None
    how = builders.BuildOptions(trtexec, build_on, least, usual, most, engine, timeout, precision, inputs)  # type: ignore[arg-type]
    target = request.choose_target(trt, jetpack, deepstream, how)
    source = request.model_source(model)
    proto = reader.load(source)
    pinned = interface.pin_shapes(proto, request.read_shapes(shapes)) if shapes else None
    rest, positions = None, None
    if cut := request.names(cut):
        proto, rest, positions = interface.cut(proto, cut)
    if not dry_run:
        path = request.output_path(source, output, target)
        writer.check_writable(path)
        if engine and build is not False:
            _keep_engine_apart(engine, source, path)
        builder = _builder(target, how, build)

    progress.debug("Rewriting the graph")
    verdict = Verdict(Planner(proto, target, options, positions))
    remaining = [f for f in verdict.remaining if f.severity == "error" or f.rule not in options.ignore]
    report = _report(source, verdict)
    result = RepairResult(report, None, verdict.fixes, remaining, Verification("skipped"), notes=report.notes)
    if dry_run:
        return result
    result = _write(result, verdict, source, path, rest, {"inputs": inputs, "shapes": pinned} if verify else None)
    if result.output is None or build is False or not (result.ok or build):
        return result
    progress.debug("Building the engine")
    return _with_build(result, builders.build(path, builder, target, how) if builder else None, target, how)


def _report(source: reader.Source, verdict: Verdict) -> Report:
    name = source.graph.name if isinstance(source, onnx.ModelProto) else os.fspath(source)
    return Report(name, verdict.planner.target.name, verdict.findings, verdict.notes, _sketch=verdict.sketch)


def _keep_engine_apart(engine: Path, source: reader.Source, output: Path) -> None:
    precious = [output]
    if not isinstance(source, onnx.ModelProto):
        precious += [Path(source), *reader.data_files(Path(source))]
    if engine.resolve() in {path.resolve() for path in precious}:
        raise OnnxfixError(f"--save-engine {engine} would overwrite the model or its data: name another file")


def _builder(target: Target, how: builders.BuildOptions, build: bool | None) -> builders.Builder | None:
    builder = None if build is False else builders.find_builder(target, how)
    if builder is None and (build or (how.save_engine and build is None)):
        raise OnnxfixError("no builder was found: name one with --trtexec or --build-on, or install onnxfix[rtx]")
    return builder


def _write(
    result: RepairResult,
    verdict: Verdict,
    source: reader.Source,
    path: Path,
    rest: onnx.ModelProto | None,
    trial: dict[str, Any] | None,
) -> RepairResult:
    """Write drafts, verify them on the `trial` inputs, and put them in place only if they compute the same."""
    progress.debug("Writing the model")
    outcome, rest_path = verdict.outcome, path.with_suffix(".rest.onnx")
    with ExitStack() as stack:
        proto = outcome.model.proto
        if outcome.applied or not outcome.model.was_sorted:
            no_unlisted = not verdict.planner.target.has("unlisted-initializers")
            proto = export_model(outcome.model, stack.enter_context(Spill()).tensor, no_unlisted=no_unlisted)
        drafts = [stack.enter_context(writer.staged(proto, path, source))]
        if rest is not None:
            drafts.append(stack.enter_context(writer.staged(rest, rest_path, source)))
        if trial is not None:
            result = replace(result, verification=_verify(verdict, source, [draft.path for draft in drafts], trial))
        if result.verification.status == "failed":
            return result
        if not isinstance(source, onnx.ModelProto) and path.exists() and path.samefile(source):
            sketch = verdict.sketch()  # drawn now, while the original's weights are still there
            result = replace(result, report=replace(result.report, _sketch=lambda: sketch))
        for draft in reversed(drafts):
            draft.commit()
    return replace(result, output=path, rest=None if rest is None else rest_path)


def _verify(verdict: Verdict, source: reader.Source, parts: list[Path], trial: dict[str, Any]) -> Verification:
    from . import verify

    progress.debug("Verifying in onnxruntime")
    verification = (verify.verify if len(parts) == 1 else verify.verify_parts)(source, *parts, **trial)  # type: ignore[operator]
    if verification.status != "failed":
        return verification
    fixes = {name: applied.fix for applied in reversed(verdict.outcome.applied) for name in applied.tensors}
    order = [value.name for node in verdict.outcome.model.graph.nodes for value in (*node.operands, *node.outputs)]
    suspect = verify.first_difference(
        source, parts[0], [name for name in dict.fromkeys(order) if name in fixes], **trial
    )
    # Where no single tensor gives it away, as when the model no longer runs, every rule that fired is a suspect.
    rules = [fixes[suspect].rule] if suspect else sorted({applied.fix.rule for applied in verdict.outcome.applied})
    where = f" at {fixes[suspect].node}" if suspect else ""
    blame = f" At fault: the fix {' or '.join(rules)}{where}; --ignore turns a fix off." if rules else ""
    return replace(verification, message=f"{verification.message.rstrip('.')}.{blame} Nothing was written.")


def _with_build(result: RepairResult, built: Build | None, target: Target, how: builders.BuildOptions) -> RepairResult:
    assert result.output is not None
    notes, remaining = list(result.notes), list(result.remaining)
    if built is None or not built.by_target:
        notes.append(f"To build with {target}: {builders.trtexec_line(result.output, target, how)}")
    if built is not None and not built.ok and not built.by_target:
        message = f"{built.builder}, which is not the target, did not build the model: {built.message}"
        remaining.append(Finding("other-release-build", "warning", "build", built.node, "", message, False))
    return replace(result, build=built, notes=notes, remaining=remaining)
