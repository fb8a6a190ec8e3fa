"""The phrases that every format shares."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import groupby
from typing import TypeVar

from ..results import (
    Accuracy,
    Build,
    Cost,
    Finding,
    Fix,
    FixCheck,
    KeptNode,
    Reduction,
    RepairResult,
    Report,
    Verification,
    WayOut,
)
from .outcome import Outcome

Item = TypeVar("Item")
# The names and numbers in a message. Messages that differ only in these are shown once.
_PARTICULARS = re.compile(r"(?<!\w)'[^']*'|\[[^\]]*\]|\bnode \S+|(?<![A-Za-z\d])\d+")
_PLACES_LISTED = 8
_SHAPES_LISTED = 2
_FAILURES = {  # in the order that TensorRT comes to them
    "parse": "refuses this model",
    "build": "parses this model, but can't build it",
    "result": "builds this model, but its results are wrong",
}
_WITHOUT_ERROR_TEXT = {
    "build": "It passes the parser, and fails in the builder.",
    "result": "TensorRT gives wrong results, and no error.",
}


def printable(text: str) -> str:
    """Names from a model must not steer a terminal, start a line, or turn the text around."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def and_more(group: Sequence[object]) -> str:
    """What follows the name of a group's first member."""
    return f" and {len(group) - 1:,} more" if len(group) > 1 else ""


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_PLACES_LISTED]) + and_more(names[_PLACES_LISTED - 1 :])


def size(number: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if abs(number) >= scale:
            return f"{number / scale:.1f} {unit}"
    return f"{number} B"


def release_name(release: str) -> str:
    return "TensorRT-RTX" if release == "rtx" else f"TensorRT {release}"


def node_place(label: str, index: int | None = None) -> str:
    """Such as "node 2 (Gather_2)", or "node 2 (output 191)" where the node has no name."""
    if unnamed := re.fullmatch(rf"#({index if index is not None else '[0-9]+'})(?: \((.*)\))?", label):
        return f"node {unnamed[1]}" + (f" (output {unnamed[2]})" if unnamed[2] else "")
    if index is None:
        return f"node {label}" if label else ""
    return f"node {index} ({label})"


def where(item: Finding | Fix | KeptNode) -> str:
    if place := " at ".join(filter(None, (item.op, node_place(item.node, item.index)))):
        return place
    if isinstance(item, Finding) and item.tensor:
        return f"tensor {item.tensor}"
    return "the whole model"


def elsewhere(group: Sequence[Finding]) -> str:
    """Where the repeats of a group's first finding are."""
    places = (finding.tensor if finding.index is None else str(finding.index) for finding in group[1:])
    others = list(filter(None, dict.fromkeys(places)))
    if not others:
        return ""
    if group[-1].index is None:
        return f"Likewise at {_listed(others)}."
    return f"Likewise at {'node' if len(others) == 1 else 'nodes'} {_listed(others)}."


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def repeats(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Findings that say the same but for names and numbers, worst first, and of those the unfixable ones."""

    def gist(finding: Finding) -> Hashable:
        kind = finding.rule, finding.severity, finding.fixable
        if finding.severity == "info":
            return kind
        text = (finding.message + finding.advice).replace(f" {finding.tensor} ", " ", 1)
        return kind, finding.op, finding.stage, _PARTICULARS.sub("", text)

    groups = _grouped(findings, gist)
    return sorted(groups, key=lambda group: (("error", "warning", "info").index(group[0].severity), group[0].fixable))


def like_fixes(fixes: Iterable[Fix]) -> list[list[Fix]]:
    """Fixes that did the same but for names and numbers."""
    return _grouped(fixes, lambda fix: (fix.rule, _PARTICULARS.sub("", fix.message)))


def notes_of(fixes: Iterable[Fix]) -> list[str]:
    """The fixes' notes, with like ones folded into the first."""
    groups = _grouped(dict.fromkeys(note for fix in fixes for note in fix.notes), lambda n: _PARTICULARS.sub("", n))
    return [first + (f" ({len(rest):,} more like this.)" if rest else "") for first, *rest in groups]


def symptom(finding: Finding) -> str:
    """What the user would meet on the device."""
    if finding.trt_error:
        speaker = "TensorRT's builder" if finding.stage == "build" else "TensorRT"
        return f"{speaker} says: {finding.trt_error}"
    return _WITHOUT_ERROR_TEXT.get(finding.stage, "") if finding.severity == "error" else ""


def next_step(finding: Finding) -> str:
    if finding.fixable:
        return "Repair fixes this."
    if finding.severity == "error" and not finding.advice:
        return "Repair does not fix this."
    return finding.advice


def tally(findings: Iterable[Finding]) -> str:
    counts = Counter(finding.severity for finding in findings)
    errors = count(counts["error"], "error") if counts["error"] else "no errors"
    return f"{errors}, {count(counts['warning'], 'warning')}" if counts["warning"] else errors


def cost(fixes: Sequence[Fix]) -> str:
    """Empty where nothing was counted: a fix of the whole model need not say what it adds."""
    nodes, added = sum(fix.added_nodes for fix in fixes), sum(fix.added_bytes for fix in fixes)
    parts = []
    if nodes:
        parts.append(("+" if nodes > 0 else "-") + count(abs(nodes), "node"))
    if added:
        parts.append(("+" if added > 0 else "-") + size(abs(added)))
    if parts:
        return ", ".join(parts)
    return "same size" if all(fix.node for fix in fixes) else ""


def amount(number: int) -> str:
    for unit, scale in (("T", 1e12), ("G", 1e9), ("M", 1e6)):
        if number >= scale:
            return f"{number / scale:.3g} {unit}"
    return f"{number:,}"


def cost_line(cost: Cost) -> str:
    before, after = cost.before, cost.after
    line = (
        f"{before.nodes:,} -> {after.nodes:,} nodes, {size(before.bytes)} -> {size(after.bytes)} of weights, "
        f"{amount(before.multiply_adds)} -> {amount(after.multiply_adds)} multiply-adds"
    )
    shown = dict(list(cost.shapes.items())[:_SHAPES_LISTED])
    return f"{line} at {sizes(shown)}{and_more(list(cost.shapes)[len(shown) - 1 :])}" if shown else line


def percent(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 0.1 else f"{share:.0%}" if math.isfinite(share) else "NaN or Inf"


def accuracy_label(accuracy: Accuracy) -> str:
    return "INT8" if accuracy.method == "requantized" else "FP16"


def accuracy_line(accuracy: Accuracy) -> str:
    if accuracy.measured_on == "nothing":
        return f"not measured: {accuracy.message}"
    against = "the original" if accuracy.method == "requantized" else "FP32"
    worst_first = sorted(accuracy.errors, key=lambda each: -each.share)
    errors = _listed([f"{each.output} by {percent(each.share)}" for each in worst_first])
    parts = [f"{accuracy.method}; on {accuracy.measured_on} it strays from {against} in {errors}", accuracy.message]
    if accuracy.fp16_share is not None:
        verb = "are" if accuracy.method == "converted" else "may be"
        parts.append(f"{math.floor(accuracy.fp16_share * 1000 + 1e-6) / 10:g}% of the multiply-adds {verb} in FP16")
    return "; ".join(filter(None, parts))


def like_kept(nodes: Iterable[KeptNode]) -> list[list[KeptNode]]:
    """Nodes that stay in FP32 for one kind of reason."""
    return _grouped(nodes, lambda node: _PARTICULARS.sub("", re.sub(r"\d\S*", "0", node.reason)))


def check_verdict(outcome: Outcome) -> str:
    assert outcome.report is not None
    release, counts = release_name(outcome.report.trt), tally(outcome.findings)
    errors = [f for f in outcome.findings if f.severity == "error"]
    if outcome.hidden_errors:
        hidden = count(outcome.hidden_errors, "error")
        return f"Passed, but ignored rules hide {hidden}: the rules do not predict that {release} takes this model."
    if not errors:
        return f"OK: {counts}. The rules predict that {release} takes this model."
    if any(f.rule == "internal-error" for f in errors):
        return f"Not checked in full: {counts}. onnxfix itself failed on this model."
    stages = {f.stage for f in errors if f.rule != "opset-limit"}
    failures = (f"{release} {failure}" for stage, failure in _FAILURES.items() if stage in stages)
    failure = next(failures, "this model does not fit the opset asked for")
    return f"{counts}: {failure}. Repair fixes {_fixable_share(errors)}."


def way_out(way: WayOut) -> str:
    """What comes before the command."""
    condition = ", if its flags are true of your inputs" if way.assumes else ""
    if way.host_share:
        return f"This leaves no error{condition}, and gives the host {way.host_share}:"
    return f"This leaves no error{condition}:"


def _fixable_share(errors: Sequence[Finding]) -> str:
    fixable = [error for error in errors if error.fixable]
    if not fixable:
        return "none"
    return "every error" if len(fixable) == len(errors) else f"{len(fixable):,} of the errors"


def repair_verdict(result: RepairResult) -> str:
    release, build = release_name(result.report.trt), result.build
    if result.verification.status == "failed":
        return "Failed: the repaired model does not compute the same, so nothing was written."
    if result.framework and result.framework.status == "failed":
        return "Not deployable: the export does not compute what the framework does."
    if any(finding.severity == "error" for finding in result.remaining):
        return f"Not deployable on {release}: {tally(result.remaining)} left."
    if build and not result.ok:
        if build.status == "built":
            return f"Not deployable on {release}: the engine does not give the model's outputs."
        if build.status in ("unreachable", "timeout"):
            return f"Not confirmed: the rules predict that {release} takes the model, but the build did not finish."
        return f"Not deployable on {release}: the rules see no error, but the build failed."
    attempt = f": {build.builder}, another release, did not build it" if build else ""
    meaning = {
        "built": f"{release} built an engine from it.",
        "built by another release": f"for {release} itself, this is the rules' prediction.",
        "predicted": f"the rules see no error left for {release}. No engine confirms it{attempt}.",
    }[result.confirmed]
    return f"OK, {result.confirmed}: {meaning}{'' if result.verification.ok else ' Its outputs were not verified.'}"


def reduction_line(result: Reduction) -> str:
    counts = Counter(result.operators)
    left = _listed([op if number == 1 else f"{number} {op}" for op, number in counts.items()])
    nodes = f"{result.nodes_after:,} of {count(result.nodes_before, 'node')}"
    return f"{nodes} left after {count(result.builds, 'build')}: {left}"


def sizes(shapes: Mapping[str, Sequence[int]]) -> str:
    return ", ".join(f"{name}={'x'.join(map(str, shape)) or 'scalar'}" for name, shape in shapes.items()) or "no input"


def agreement(verification: Verification) -> str:
    """The figures of the output that came nearest to its limit."""
    if not verification.ok or not verification.differences:
        return ": ".join(filter(None, (verification.status, verification.message)))
    worst = max(verification.differences, key=lambda each: each.error / each.tolerance if each.tolerance else 0)
    figures = f"off by {worst.error:.2g} where {worst.tolerance:.2g} is allowed" if worst.error else "identical"
    runs = f" in {count(len(verification.runs), 'run')}" if verification.runs else ""
    return "; ".join(filter(None, (f"verified{runs}: {figures}", verification.message)))


def like_checks(checks: Iterable[FixCheck]) -> list[list[FixCheck]]:
    """The checks of one rule's fixes that came out alike."""
    return _grouped(checks, lambda check: (check.rule, check.status, _PARTICULARS.sub("", check.reason)))


def checked_alone(checks: Sequence[FixCheck]) -> str:
    """Such as "2 of 3 checked alone and found equal; not checked: unused-node"."""
    agreeing = sum(check.status == "agrees" for check in checks)
    parts = [f"{agreeing:,} of {len(checks):,} checked alone and found equal"]
    for status in ("differs", "not checked"):
        if rules := list(dict.fromkeys(check.rule for check in checks if check.status == status)):
            parts.append(f"{status}: {_listed(rules)}")
    return "; ".join(parts)


def build_detail(build: Build) -> str:
    """What follows the status."""
    builder = f"{build.builder} ({release_name(build.release)})" if build.release not in ("", "rtx") else build.builder
    if build.status != "built":
        place = f", at {node_place(build.node)}" if build.node else ""
        return f"({builder}{place}): {build.message}"
    kept = f"saved as {build.engine}" if build.engine else "not kept (`--save-engine` keeps it)"
    return f"by {builder}: {size(build.engine_bytes)}, {kept}. {build.message}".strip()


def profile_lines(profile: Mapping[str, Sequence[Sequence[int]]]) -> list[str]:
    """Such as "x: 1x3 to 4x3, tuned for 2x3". Inputs with the same sizes share a line."""
    lines = []
    for names in _grouped(profile, lambda name: repr(profile[name])):
        smallest, usual, largest = ("x".join(map(str, shape)) for shape in profile[names[0]])
        span = smallest if smallest == largest else f"{smallest} to {largest}, tuned for {usual}"
        lines.append(f"{names[0]}{and_more(names)}: {span}")
    return lines


def split_command(note: str, commands: Iterable[str]) -> tuple[str, str]:
    """A note's words, and the command that ends it, if one does. A command must stay whole to be copied."""
    for command in commands:
        if command and note.endswith(command):
            return note.removesuffix(command).rstrip(), command
    return note, ""


def standing(outcome: Outcome) -> tuple[str, str]:
    """A model's row in the summary: its verdict in a word or two, and why."""
    if outcome.error:
        return "failed", outcome.error
    if outcome.repair:
        detail = outcome.repair.confirmed if outcome.ok else repair_verdict(outcome.repair)
        return "works" if outcome.ok else "blocked", detail
    if outcome.report:
        hidden = f" ({count(outcome.hidden_errors, 'error')} ignored)" if outcome.hidden_errors else ""
        return _state(outcome.report), tally(outcome.findings) + hidden
    taken = [report.trt for report in outcome.releases if report.ok]
    return ("works", f"first on {taken[0]}") if taken else ("blocked", "no release takes it as it is")


def release_rows(reports: Sequence[Report]) -> list[tuple[str, str, str]]:
    """Releases, "works", "after repair" or "blocked", and why. Neighbours with the same answer share a row."""
    rows = []
    # TensorRT-RTX is not the release after the last, so it has a row of its own.
    for (state, why, _), run in groupby(reports, lambda report: (_state(report), _causes(report), report.trt == "rtx")):
        first, *rest = (report.trt for report in run)
        rows.append((f"{first} to {rest[-1]}" if rest else first, state, why))
    return rows


def _state(report: Report) -> str:
    if report.ok:
        return "works"
    return "after repair" if report.repairable else "blocked"


def _causes(report: Report) -> str:
    """The operators that block a repair, or else those that need one."""
    errors = [finding for finding in report.findings if finding.severity == "error"]
    blockers = [error for error in errors if not error.fixable]
    return _listed(list(dict.fromkeys(error.op or error.rule for error in blockers or errors)))
