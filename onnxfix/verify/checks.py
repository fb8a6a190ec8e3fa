"""The comparisons that onnxfix makes, each against a recorded run of the original."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..child import ChildFailed
from ..facts.size_limits import limits_of
from ..model.reader import Source, load_unchecked
from ..model.stated import Stated
from ..model.writer import as_file
from ..results import OutputDifference, Verification
from .baseline import Baseline, record_baseline, record_feed
from .compare import FRAMEWORK_SHARE, HALF_SHARE, compare_outputs, severity
from .domain import Domain
from .given import by_name
from .interface import Shape, inputs_of, outputs_of
from .plugins import stand_in_for_plugins
from .runtime import DoesNotRun, Mode, Runner, checker_fault, isolated
from .seams import expose, find_seams, open_at, own_name

Shapes = Mapping[str, Shape] | None


@dataclass(frozen=True)
class Replay:
    """What a rewritten model did with the recorded inputs."""

    outputs: list[dict[str, Any]] = field(default_factory=list)
    trouble: str = ""  # why there are fewer outputs than feeds
    invalid: str = ""  # what onnx's checker holds against it


def verify(original: Source, repaired: Path, *, inputs: Any = None, domain: Domain | None = None) -> Verification:
    """Whether the repaired model is valid, takes the same inputs and gives the same outputs."""
    return _verify(original, {"the repaired model": repaired}, inputs, domain or Domain())


def verify_parts(
    original: Source, head: Path, rest: Path, *, inputs: Any = None, domain: Domain | None = None
) -> Verification:
    """As `verify`, for a model in two parts: the original's inputs and the head's outputs feed the rest."""
    return _verify(original, {"the repaired model": head, "the part behind the cut": rest}, inputs, domain or Domain())


def compare_with_framework(model: Source, inputs: Any, expected: Any) -> Verification:
    """Whether the export gives what its framework gave for the same inputs."""
    with as_file(model) as path:
        ports = outputs_of(load_unchecked(path).graph)
        if isinstance(expected, Mapping) and not any(port.name in expected for port in ports):
            expected = list(expected.values())  # the export did not keep the module's names for its results
        wanted = by_name(expected, ports, "output")
        baseline = record_baseline(path, () if inputs is None else inputs, Domain(), most=1)
    run = baseline.runs[0]
    actual = {name: run.outputs[name] for name in wanted}
    half = any(getattr(value, "dtype", None) == "float16" for value in (*wanted.values(), *actual.values()))
    result = compare_outputs(wanted, actual, share=HALF_SHARE if half else FRAMEWORK_SHARE, shape_only=baseline.random)
    result = _conclude(baseline, [result], list(wanted))
    if result.ok and (random := [name for name in wanted if name in baseline.random]):
        message = f"output {random[0]!r} is random, so only its shape was compared; nothing that was compared differs"
        return replace(result, status="not verified", message=message)
    return result


def reference_run(
    model: Source, *, inputs: Any = None, shapes: Shapes = None, values: Shapes = None, stated: Stated | None = None
) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """One feed and the model's outputs for it. None if its outputs are random, or no feed is found that it takes.

    The feed is the user's `inputs`, or else seeded, at these `shapes` and with these `values` for the inputs named.
    It lies within what is `stated`, by default what the model records.
    """
    with as_file(model) as path:
        proto = load_unchecked(path)
        domain = Domain(shapes or {}, stated or Stated.of(proto), limits=limits_of(proto))
        baseline = record_baseline(path, inputs, domain, most=1)
        if baseline.runs and values:
            seeded = baseline.runs[0].feed
            chosen = {name: np.reshape(listed, seeded[name].shape) for name, listed in values.items()}
            baseline = record_feed(path, seeded | chosen, Domain(), most=1)
    if not baseline.runs or not baseline.random.isdisjoint(baseline.runs[0].outputs):
        return None
    return baseline.runs[0].feed, baseline.runs[0].outputs


def refuses_shapes(model: Source, shapes: Mapping[str, Shape], stated: Stated) -> bool:
    """Whether onnxruntime loads the model, and does not run it on inputs of these shapes."""
    with as_file(model) as path:
        baseline = record_baseline(path, None, Domain(shapes, stated), most=1)
    return not baseline.runs and not baseline.unloadable


def newly_invalid(model: Path, original: Source) -> str:
    """What onnx's checker holds against a model that was made from a valid one, or ""."""
    try:
        fault = isolated(checker_fault, model)
    except ChildFailed as failure:
        fault = str(failure)
    if not fault:
        return ""
    with as_file(original) as path:
        return fault if _is_valid(path) else ""


def replay(model: Source, feeds: Sequence[dict[str, Any]], baseline: Baseline, check: bool = True) -> Replay:
    """Check and run a model in a child, with the original's options, and no more allowances than that needed."""
    with as_file(model) as path:
        try:
            return isolated(_replay, path, feeds, baseline.mode, baseline.saturates, check)
        except ChildFailed as failure:
            return Replay(trouble=str(failure))


def _replay(path: Path, feeds: Sequence[dict[str, Any]], mode: Mode, saturates: bool, check: bool) -> Replay:
    """In the child."""
    result = Replay(invalid=checker_fault(path) if check else "")
    try:
        if feeds:
            runner = Runner(path, load_unchecked(path), mode, saturates)
            if strangers := [port.name for port in runner.inputs if port.name not in feeds[0]]:
                raise DoesNotRun(f"it asks for a new input, {strangers[0]!r}")
            for feed in feeds:
                result.outputs.append(runner.run(feed))
    except DoesNotRun as error:
        return replace(result, trouble=str(error))
    return result


def _verify(original: Source, parts: Mapping[str, Path], inputs: Any, domain: Domain) -> Verification:
    """`parts` are the models that run one after the other, by what a message calls them."""
    with as_file(original) as path:
        if len(parts) == 1 and (change := _interface_change(path, *parts.values())):
            return Verification("failed", change)
        baseline = record_baseline(path, inputs, domain)
        result = _compare(path, parts, baseline)
        if baseline.unloadable and result.status == "not verified":
            return _around_plugins(path, parts, domain) or result
    return result


def _around_plugins(path: Path, parts: Mapping[str, Path], domain: Domain) -> Verification | None:
    """The comparison with stand-ins for the plugins. None if there are none, or the original does not run even so."""
    original, models = load_unchecked(path), {title: load_unchecked(part) for title, part in parts.items()}
    plugins = stand_in_for_plugins(original, list(models.values()))
    if not plugins:
        return None
    with as_file(original) as edited:
        baseline = record_baseline(edited, None, domain)
        if not baseline.runs:
            return None
        result = _compare(edited, models, baseline, check=False)
    return with_caveat(result, f"both models had the same stand-in for {', '.join(plugins)}")


def _compare(path: Path, parts: Mapping[str, Source], baseline: Baseline, check: bool = True) -> Verification:
    try:
        results = _run_parts(path, parts, [run.feed for run in baseline.runs], baseline, check)
    except DoesNotRun as error:
        return Verification("failed", str(error))
    if not baseline.runs:
        return Verification("not verified", f"onnxruntime cannot run the original: {baseline.trouble}")
    names = list(baseline.runs[0].outputs)
    comparisons = [
        compare_outputs(run.outputs, {name: result[name] for name in names if name in result}, share=baseline.share)
        for run, result in zip(baseline.runs, results, strict=True)
    ]
    del results
    whole = _conclude(baseline, comparisons, names)
    is_random = not baseline.random.isdisjoint(names)
    if whole.status != "failed" and not is_random:
        return whole
    pieces = _compare_in_pieces(path, parts, baseline)
    if not is_random:
        return pieces if pieces and pieces.status != "failed" else whole
    return pieces or replace(whole, status="not verified", message="its outputs are random", differences=())


def _run_parts(
    original: Path, parts: Mapping[str, Source], feeds: Sequence[dict[str, Any]], baseline: Baseline, check: bool
) -> list[dict[str, Any]]:
    """The outputs of all parts, for each feed. Raises DoesNotRun where a part does worse than the original."""
    results: list[dict[str, Any]] = [{} for _ in feeds]
    for title, part in parts.items():
        done = replay(part, [feed | result for feed, result in zip(feeds, results, strict=True)], baseline, check)
        if done.invalid and _is_valid(original):
            raise DoesNotRun(f"{title} is not valid ONNX: {done.invalid}")
        if done.trouble and (feeds or _is_valid(original)):
            raise DoesNotRun(f"{title} does not run: {done.trouble}")
        results = [result | outputs for result, outputs in zip(results, done.outputs, strict=True)]
    return results


def _compare_in_pieces(path: Path, parts: Mapping[str, Source], baseline: Baseline) -> Verification | None:
    """The comparison from seam to seam. None if there is no seam, or the models do not run that way."""
    original, models = load_unchecked(path), {title: load_unchecked(part) for title, part in parts.items()}
    seams = find_seams(original, models.values(), baseline.draws)
    if not seams.names:
        return None
    expose(original, [*seams.names, *(data for data, _ in seams.rankings.values())])
    before = replay(original, [run.feed for run in baseline.runs], baseline, check=False)
    if before.trouble:
        return None
    fed = [{name: run[name] for name in seams.names if isinstance(run[name], np.ndarray)} for run in before.outputs]
    for model in models.values():
        open_at(model, fed[0])
    try:
        feeds = [run.feed | tensors for run, tensors in zip(baseline.runs, fed, strict=True)]
        results = _run_parts(path, models, feeds, baseline, check=False)
    except DoesNotRun:
        return None
    outputs, comparisons = list(baseline.runs[0].outputs), []
    for old, new in zip(before.outputs, results, strict=True):
        own = {name: new.get(own_name(name), new.get(name)) for name in (*outputs, *sorted(fed[0]))}
        own = {name: value for name, value in own.items() if not seams.excused(name, old, value)}
        comparisons.append(compare_outputs({name: old[name] for name in own}, own, share=baseline.share))
    at = "random draw and discontinuity" if seams.random else "discontinuity"
    return with_caveat(
        _conclude(baseline, comparisons, outputs), f"both models went on from the same tensor at each {at}"
    )


def with_caveat(result: Verification, caveat: str) -> Verification:
    return replace(result, message="; ".join(filter(None, (result.message, caveat))))


def _interface_change(original: Path, repaired: Path) -> str:
    """How the names or the order of the inputs or outputs differ. Empty if they do not."""
    graphs = [load_unchecked(path).graph for path in (original, repaired)]
    for noun, ports_of in (("inputs", inputs_of), ("outputs", outputs_of)):
        before, after = ([port.name for port in ports_of(graph)] for graph in graphs)
        if before != after:
            return f"the {noun} are {after}, not {before}"
    return ""


def _is_valid(path: Path) -> bool:
    try:
        return not isolated(checker_fault, path)
    except ChildFailed:
        return False


def _conclude(baseline: Baseline, comparisons: Sequence[Verification], outputs: Sequence[str]) -> Verification:
    """One verdict for all runs, with each output's worst difference."""
    worst: dict[str, OutputDifference] = {}
    differences = [difference for comparison in comparisons for difference in comparison.differences]
    for difference in sorted(differences, key=lambda difference: severity(difference.error, difference.tolerance)):
        worst[difference.output] = difference
    runs = tuple(run.shapes for run in baseline.runs)
    result = Verification("verified", "", runs, tuple(worst[name] for name in outputs if name in worst))
    for comparison, shapes in zip(comparisons, runs, strict=True):
        if not comparison.ok:
            sizes = ", ".join(f"{name!r} {list(shape)}" for name, shape in shapes.items())
            return replace(result, status="failed", message=comparison.message + (f", on {sizes}" if sizes else ""))
    if baseline.blank:
        message = "every output of the original was empty or NaN, which proves little; real inputs would do better"
        return replace(result, status="not verified", message=message)
    caveats = {
        "the original took only one of the sizes tried": baseline.one_size,
        "onnx.reference stood in for onnxruntime, which cannot run the original": baseline.mode == "reference",
    }
    return replace(result, message="; ".join(caveat for caveat, applies in caveats.items() if applies))
