import json
from dataclasses import replace
from pathlib import Path

import click
import pytest

from onnxfix.engine.rule import all_rules
from onnxfix.report import as_json, github, sarif, wording
from onnxfix.report.outcome import Outcome
from onnxfix.report.terminal import Terminal
from onnxfix.results import Build, Finding, Fix, OutputDifference, RepairResult, Report, Verification
from tests.cli.support import HOSTILE, onnxfix, save_fixable

VERIFIED = Verification("verified")


def finding(index, message="It is refused.", severity="error", fixable=True):
    return Finding("input-type", severity, "parse", f"n{index}", "Pad", message, fixable, index)


def repaired(verification=VERIFIED, build=None, fixes=()):
    report = Report("m.onnx", "7.1", [])
    return Outcome("m.onnx", report, RepairResult(report, Path("out.onnx"), list(fixes), [], verification, build))


def text(outcome, **options):
    return "\n".join(Terminal(**options).outcome(outcome))


def accepted_by_github(log):
    """The one run of a SARIF log, held to what GitHub's documentation and its upload action ask of it."""
    (run,) = log["runs"]
    assert all(invocation["executionSuccessful"] for invocation in run["invocations"])
    rules = run["tool"]["driver"]["rules"]
    for rule in rules:
        assert 0 < len(rule["shortDescription"]["text"]) <= len(rule["fullDescription"]["text"]) <= 1024
        assert rule["help"]["text"]
    alerts = set()
    for result in run["results"]:
        assert rules[result["ruleIndex"]]["id"] == result["ruleId"]
        assert result["level"] in ("error", "warning", "note") and result["message"]["text"]
        place = result["locations"][0]["physicalLocation"]
        assert "region" not in place  # with a line, the action warns of each fingerprint that it did not compute
        alerts.add((place["artifactLocation"]["uri"], result["partialFingerprints"]["primaryLocationLineHash"]))
    assert len(alerts) == len(run["results"])
    return run


def test_json_has_the_fields_of_the_api_and_no_private_one():
    run = onnxfix("check fixable.onnx --trt 7.1 --format json")
    assert run.json.keys() == {"format_version", "ok", "repairable", "model", "trt", "findings", "notes"}
    first = run.json["findings"][0]
    assert (run.json["format_version"], run.json["ok"]) == (1, False)
    assert (first["node"], first["op"], first["index"], first["fixable"]) == ("#0 (a)", "HardSwish", 0, True)
    assert '"_' not in run.out


def test_json_of_a_repair_is_documented_field_by_field():
    result = onnxfix("repair fixable.onnx --trt 7.1 --precision fp16 --no-build --format json").json
    assert (result["ok"], result["confirmed"], result["verification"]["ok"]) == (True, "predicted", True)
    build = json.loads(as_json.document(Build("built", "trtexec", "7.1", True)))
    parts = (result, result["findings"][0], result["fixes"][0], result["verification"], build)
    parts += (result["cost"], result["cost"]["after"], result["accuracy"], result["accuracy"]["errors"][0])
    page = (Path(__file__).parents[2] / "docs/reports.md").read_text()
    assert [name for part in parts for name in part if f"`{name}`" not in page] == []


def test_json_stays_valid_when_a_difference_is_not_finite():
    outcome = repaired(Verification("failed", "NaN", (), (OutputDifference("y", float("inf"), 0.1),)))
    assert json.loads(as_json.render([outcome], True))["verification"]["differences"][0]["error"] is None


def test_a_report_file_takes_its_format_from_its_name():
    run = onnxfix("check fixable.onnx --trt 7.1 --report out.json")
    assert "error: HardSwish" in run.out
    assert json.loads(Path("out.json").read_text())["ok"] is False
    onnxfix("check fixable.onnx --trt 7.1 --report out.txt")
    assert Path("out.txt").read_text() == run.out


@pytest.mark.parametrize("command", ["check", "check -v", "check --format github", "repair --no-build"])
def test_names_cannot_steer_the_terminal_or_start_a_line(command):
    save_fixable("a\x1b[1m\n.onnx", HOSTILE)
    run = onnxfix(f"{command} 'a\x1b[1m\n.onnx' --trt 7.1")
    assert "</script>\\x1b[2J\\n::error::" in run.out
    assert all(line.isprintable() and not line.startswith("::error::") for line in run.out.split("\n"))


def test_repeats_are_one_entry_but_other_faults_are_not():
    findings = [finding(n, f"Input 'x{n}' has rank {n}.") for n in range(12)] + [
        finding(40, "Its mode is edge.", fixable=False)
    ]
    outcome = Outcome("m.onnx", Report("m.onnx", "7.1", [finding(50, "Folded.", "info"), *findings]))
    shown = text(outcome)
    assert shown.count("error:") == 2
    assert shown.index("Its mode") < shown.index("Pad at node 0 (n0)") < shown.index("info: input-type.")
    assert "Likewise at nodes 1, 2, 3, 4, 5, 6, 7, 8 and 3 more." in shown
    assert "Repair fixes 12 of the errors." in shown
    assert "Folded." not in shown
    assert (text(outcome, verbose=True).count("error:"), "Folded." in text(outcome, verbose=True)) == (13, True)


def test_fixes_show_their_cost_and_notes():
    fixes = [Fix("r", f"n{n}", "Pad", "Replaced.", n, 3, 1500, ("Slower.",)) for n in range(2)]
    shown = text(repaired(fixes=fixes))
    assert "(+6 nodes, +3.0 kB)" in shown
    assert shown.count("Note: Slower.") == 1


def test_a_fix_whose_cost_was_not_counted_claims_none():
    assert "size" not in text(repaired(fixes=[Fix("unused-node", "", "", "Removed 21 unused nodes.")]))
    assert "(same size)" in text(repaired(fixes=[Fix("r", "n", "Pad", "Replaced.", 0)]))


def test_the_same_fault_of_several_inputs_is_one_entry():
    findings = [
        Finding("narrowed-io", "warning", "result", "", "", f"The {side} {name} is INT64.", False, tensor=name)
        for side, name in (("input", "ids"), ("input", "input"), ("output", "755"))
    ]
    shown = text(Outcome("m.onnx", Report("m.onnx", "7.1", findings)))
    assert "warning: tensor ids and 1 more" in click.unstyle(shown) and "Likewise at input." in shown
    assert shown.count("warning:") == 2


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ([{"stage": "result"}, {}], "7.1 refuses this model"),
        ([{"stage": "result"}, {"stage": "build"}], "7.1 parses this model, but can't build it"),
        ([{"stage": "result"}], "7.1 builds this model, but its results are wrong"),
        ([{"rule": "opset-limit"}], "error: this model does not fit the opset"),
    ],
)
def test_the_verdict_names_the_stage_that_fails_first(changes, verdict):
    report = Report("m.onnx", "7.1", [replace(finding(0), **each) for each in changes])
    assert verdict in wording.check_verdict(Outcome("m.onnx", report))


def test_a_failed_build_by_another_release_is_told_once_and_is_in_the_verdict():
    outcome = repaired(build=Build("build failed", "TensorRT-RTX", "rtx", False, "No NonZero.", "#3 (y)"))
    outcome.repair.remaining.append(Finding("other-release-build", "warning", "build", "", "", "No NonZero.", False))
    shown = text(outcome)
    assert shown.count("No NonZero.") == 1 and "at node 3 (output y)" in shown
    assert "TensorRT-RTX, another release, did not build it." in shown


@pytest.mark.parametrize(
    ("verification", "build", "verdict"),
    [
        (VERIFIED, None, "OK, predicted"),
        (VERIFIED, Build("built", "trtexec", "7.1.3", True), "OK, built: TensorRT 7.1"),
        (VERIFIED, Build("built", "TensorRT-RTX", "rtx", False), "OK, built by another release"),
        (VERIFIED, Build("build failed", "TensorRT-RTX", "rtx", False), "OK, predicted"),
        (VERIFIED, Build("parse failed", "trtexec", "7.1.3", True), "the build failed"),
        (VERIFIED, Build("timeout", "trtexec", "7.1.3", True), "Not confirmed"),
        (VERIFIED, Build("built", "trtexec", "7.1.3", True, comparison=Verification("failed")), "does not give"),
        (Verification("failed", "y differs"), None, "does not compute the same"),
        (Verification("not verified", "no kernel"), None, "not verified"),
        (Verification("skipped"), None, "not verified"),
    ],
)
def test_the_verdict_says_exactly_what_was_confirmed(verification, build, verdict):
    outcome = repaired(verification, build)
    said = wording.repair_verdict(outcome.repair)
    assert verdict in said
    assert said in text(outcome)
    # A failure with no finding must still show in CI.
    assert said.startswith("OK") == outcome.ok == (not github.render([outcome]))
    assert outcome.ok == (not accepted_by_github(json.loads(sarif.render([outcome])))["results"])


def test_annotations_escape_and_start_at_the_repository_root(monkeypatch):
    Path(".git").mkdir()
    save_fixable("sub/a,b:100%.onnx", HOSTILE)
    monkeypatch.chdir("sub")
    first = onnxfix("check . --trt 7.1 --format github").out.splitlines()[0]
    assert first.startswith("::error file=sub/a%2Cb%3A100%25.onnx,title=unsupported-operator (TensorRT 7.1)::HardSwish")
    assert "::error::%250A" in first
    assert "%0ARepair fixes this.%0Aonnxfix repair " in first


def test_sarif_has_rules_locations_and_the_unreadable_model():
    save_fixable("my model.onnx", HOSTILE)
    log = onnxfix("check 'my model.onnx' missing.onnx --trt 7.1 --format sarif -j1").json
    run = accepted_by_github(log)
    assert (log["version"], run["tool"]["driver"]["name"]) == ("2.1.0", "onnxfix")
    unreadable, *findings = run["results"]
    uris = [result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] for result in run["results"]]
    assert uris == ["missing.onnx"] + ["my%20model.onnx"] * len(findings)
    assert (unreadable["ruleId"], unreadable["level"]) == ("model-not-checked", "error")
    first = next(result for result in findings if result["ruleId"] == "unsupported-operator")
    assert first["locations"][0]["logicalLocations"][0]["name"] == HOSTILE
    assert "{{0}}[a] (b)" in first["message"]["text"]


def test_sarif_describes_every_rule():
    findings = [replace(finding(0), rule=rule) for rule in all_rules()]
    run = accepted_by_github(json.loads(sarif.render([Outcome("m.onnx", Report("m.onnx", "7.1", findings))])))
    assert len(run["tool"]["driver"]["rules"]) == len(all_rules())


def test_sarif_keeps_the_gravest_of_more_results_than_github_takes(monkeypatch):
    monkeypatch.setattr(sarif, "_MOST_RESULTS", 2)
    findings = [finding(index, severity=severity) for index, severity in enumerate(("info", "warning", "error"))]
    run = accepted_by_github(json.loads(sarif.render([Outcome("m.onnx", Report("m.onnx", "7.1", findings))])))
    assert [result["level"] for result in run["results"]] == ["error", "warning"]
    assert "2 gravest of 3" in run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"]
