"""The report as one offline page, with no script."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from ..results import Accuracy, Build, Finding, Fix, RepairResult, Verification
from . import magnitudes, svg, wording
from .markup import Content, paragraph, table, tag, with_code
from .neighbourhood import Neighbourhoods
from .outcome import Outcome

Parts = Iterator[Content]
_MOST_PICTURES = 20  # of one repeated finding
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_LEGEND = {"fault": "the finding", "gone": "removed", "new": "new or changed", "kept": "unchanged"}


def render(outcomes: Sequence[Outcome]) -> str:
    style = Element("style")
    style.text = Path(__file__).with_name("report.css").read_text(encoding="utf-8")
    name = Path(outcomes[0].model).name if len(outcomes) == 1 else wording.count(len(outcomes), "model")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"onnxfix: {name}"),
        style,
    )
    articles = (tag("article", *_model(outcome), id=f"model-{number}") for number, outcome in enumerate(outcomes))
    body = tag("body", _contents(outcomes) if len(outcomes) > 1 else None, *articles)
    return "<!DOCTYPE html>\n" + tostring(tag("html", head, body, lang="en"), "us-ascii", "html").decode()


def _badge(state: str) -> Element:
    return tag("span", state, class_=f"badge {state.replace(' ', '-')}")


def _contents(outcomes: Sequence[Outcome]) -> Element:
    standings = [(each.model, *wording.standing(each)) for each in outcomes]
    rows = [
        (tag("a", model, href=f"#model-{n}"), _badge(state), why) for n, (model, state, why) in enumerate(standings)
    ]
    return tag("nav", tag("h1", wording.count(len(outcomes), "model")), table(("Model", "Verdict", ""), rows))


def _model(outcome: Outcome) -> Parts:
    report, repair = outcome.report, outcome.repair
    yield tag("h1", outcome.model, tag("small", f" for {wording.release_name(report.trt)}") if report else None)
    if outcome.error:
        yield tag("div", paragraph(outcome.error), class_="verdict bad")
        return
    if report is None:
        yield _releases(outcome)
        return
    verdict = wording.repair_verdict(repair) if repair else wording.check_verdict(outcome)
    command = tag("pre", outcome.next_command) if outcome.next_command else None
    if command and outcome.way_out:
        verdict += f" {wording.way_out(outcome.way_out)}"
    yield tag("div", paragraph(verdict), command, class_="verdict good" if outcome.ok else "verdict bad")
    for note in (repair or report).notes:
        text, line = wording.split_command(note, repair._commands if repair else ())
        yield from (paragraph(text), tag("pre", line) if line else None)
    main = tag("main", *_findings(outcome), *(_changes(repair) if repair else ()))
    yield tag("div", main, tag("aside", _releases(outcome), *_evidence(repair)), class_="columns")


def _releases(outcome: Outcome) -> Element | None:
    rows = [(names, _badge(state), why) for names, state, why in wording.release_rows(outcome.releases)]
    if not rows:
        return None
    return tag("div", tag("h2", "The original model, by release"), table(("TensorRT", "Verdict", "Because of"), rows))


def _findings(outcome: Outcome) -> Parts:
    assert outcome.report is not None
    pictures = Neighbourhoods(outcome.sketch) if outcome.sketch else None
    known = {(f.rule, f.node, f.tensor) for f in outcome.report.findings}
    only_after_repair = [f for f in outcome.findings if (f.rule, f.node, f.tensor) not in known]
    groups = wording.repeats([*outcome.report.findings, *only_after_repair])
    yield tag("h2", "Findings")
    legend = tag("p", *(tag("span", text, class_=kind) for kind, text in _LEGEND.items()), class_="legend")
    yield legend if groups else paragraph("None.", "dim")
    yield from (_card(group, pictures) for group in groups)


def _card(group: Sequence[Finding], pictures: Neighbourhoods | None) -> Element:
    """A finding, with its repeats folded away inside."""
    first, *repeats = group
    place = tag("b", wording.where(first))
    summary = tag("summary", _badge(first.severity), place, wording.and_more(group), tag("code", first.rule))
    card = tag("details", summary, *_finding(first, pictures), class_="finding")
    if first.severity != "info":
        card.set("open", "")
    if repeats:
        others = tag("details", tag("summary", wording.elsewhere(group) or "The others"))
        for number, repeat in enumerate(repeats, 1):
            details = _finding(repeat, pictures if number < _MOST_PICTURES else None)
            others.append(tag("details", tag("summary", wording.where(repeat)), *details))
        card.append(others)
    return card


def _finding(finding: Finding, pictures: Neighbourhoods | None) -> Parts:
    yield paragraph(finding.message)
    if symptom := wording.symptom(finding):
        yield tag("pre", symptom) if finding.trt_error else paragraph(symptom, "dim")
    yield paragraph(wording.next_step(finding), "fixable" if finding.fixable else "advice")
    before, after = pictures.around(finding) if pictures else ([], [])
    if before:
        figures = [("Before", svg.draw(before, f"{wording.where(finding)}, before repair"))]
        if finding.fixable:
            gone = tag("p", "All of these nodes are gone.", class_="dim")
            figures.append(("After", svg.draw(after, "The same place after repair") if after else gone))
        drawn = (
            tag("figure", tag("figcaption", caption if finding.fixable else ""), body) for caption, body in figures
        )
        yield tag("div", *drawn, class_="pictures")


def _changes(repair: RepairResult) -> Parts:
    if repair.fixes:
        yield from _fixes(repair.fixes)
    if repair.accuracy:
        yield from _accuracy(repair.accuracy)
    if repair.cost:
        yield from (tag("h2", "Cost"), tag("p", wording.cost_line(repair.cost)))


def _accuracy(accuracy: Accuracy) -> Parts:
    yield from (tag("h2", wording.accuracy_label(accuracy)), paragraph(wording.accuracy_line(accuracy)))
    if accuracy.errors:
        yield table(("Output", "Strays by"), [(each.output, wording.percent(each.share)) for each in accuracy.errors])
    if accuracy._magnitudes:
        caption = "The largest magnitude of each tensor, from the inputs on the left to the outputs."
        legend = tag("p", tag("span", "FP16", class_="half"), tag("span", "FP32", class_="single"), class_="legend")
        yield tag("figure", magnitudes.draw(accuracy._magnitudes), tag("figcaption", caption, legend), class_="plot")
    if kept := accuracy.kept_in_fp32:
        rows = [(wording.where(node), node.reason) for node in kept]
        summary = tag("summary", f"{wording.count(len(kept), 'node')} kept in FP32")
        yield tag("details", summary, table(("Node", "Because"), rows))


def _fixes(fixes: Sequence[Fix]) -> Parts:
    rows = []
    for group in wording.like_fixes(fixes):
        notes = (paragraph(note, "advice") for note in wording.notes_of(group))
        place = wording.where(group[0]) + wording.and_more(group)
        what = tag("div", tag("b", place), paragraph(group[0].message), *notes)
        rows.append((tag("code", group[0].rule), what, wording.cost(group)))
    yield from (tag("h2", "Rewrites"), table(("Rule", "What", "Added"), rows))


def _evidence(repair: RepairResult | None) -> Parts:
    yield tag("h2", "Verification")
    if repair is None:
        yield paragraph("`onnxfix repair` verifies.", "dim")
        return
    yield from _verification(repair.verification)
    if groups := wording.like_checks(repair.verification.fixes):
        rows = [(tag("code", each[0].rule), f"{len(each):,}", each[0].status, each[0].reason) for each in groups]
        yield table(("Rule", "Fixes", "Run alone", ""), rows)
    for path in filter(None, (repair.output, repair.rest, repair.calibration_cache)):
        yield tag("p", "Wrote ", tag("code", str(path)))
    if repair.build:
        yield from (tag("h2", "Engine"), *_build(repair.build))


def _verification(verification: Verification) -> Parts:
    yield tag("p", _badge(verification.status), verification.message)
    if verification.differences:
        rows = [(each.output, f"{each.error:.2g}", f"{each.tolerance:.2g}") for each in verification.differences]
        yield table(("Output", "Largest difference", "Allowed"), rows)
    for sizes, runs in Counter(map(wording.sizes, verification.runs)).items():
        yield tag("p", f"{wording.count(runs, 'run')} on ", tag("code", sizes), class_="dim")


def _build(build: Build) -> Parts:
    yield tag("p", _badge(build.status), *with_code(wording.build_detail(build)))
    if build.comparison:
        yield from (tag("h2", "The engine's outputs"), *_verification(build.comparison))
