"""What `check` predicts, what real parsers said and what people reported are all known to `explain`."""

from string import Formatter

import pytest

from onnxfix.explain import explain
from onnxfix.logs.known import known_messages
from onnxfix.logs.meaning import DATA
from onnxfix.targets import all_targets, within
from onnxfix.targets.limits import tables
from onnxfix.targets.records import read_toml

from . import predictions
from .reports import FOLDER, reports

# Those that situation.py and diagnose.py work out, beside the ones of clues.toml.
WORKED_OUT = {
    "has_errors", "error", "error_code", "from_parser", "no_kernel", "fused", "tactic", "plugin_layer", "in_library",
    "shipped", "shipped_by_others", "imported_later", "no_plugin_fallback", "standard", "custom", "parameter_check",
}  # fmt: skip
BLANKS = {"op", "library", "shipping", "first_release", "size", "mebibytes"}


def logged(error, op, stage):
    if stage == "build":
        return f"[E] Error Code 2: Internal Error ({error})"
    node = f"While parsing node number 1 [{op}]:\n" if op else ""
    return f"{node}ERROR: importer.cpp:1 In function helper:\n[8] {error}"


def test_the_table_of_predicted_errors_is_current():
    assert predictions.FILE.read_text(encoding="utf-8") == predictions.written(), "python -m tests.explain.predictions"


def test_every_error_that_a_rule_predicts_is_known():
    examples = predictions.refusals()
    unknown = [
        (each.rule, each.trt_error)
        for each in examples
        if not explain(logged(each.trt_error, each.op, each.stage), trt=each.trt).causes
    ]
    assert examples and not unknown


def test_every_error_of_a_limit_is_known_in_its_first_and_last_release():
    limits = [limit for limit in tables().limits if limit.error]
    unknown = []
    for limit in limits:
        names = [target.name for target in all_targets() if within(target.version, limit.releases)]
        log = logged(limit.error, limit.ops[0], limit.stage)
        unknown += [(limit.error, trt) for trt in (names[0], names[-1]) if not explain(log, trt=trt).causes]
    assert limits and not unknown


def test_a_limit_is_put_into_words_for_its_operator():
    log = "In node 3 (importPad): UNSUPPORTED_NODE: Assertion failed: inputs.at(1).is_weights()"
    assert "stored constant for Pad's input 1" in explain(log, trt="7.1").causes[0].reason


def test_a_rule_s_error_is_told_with_the_rule_and_only_for_its_release():
    log = logged("Assertion tScope failed.", "", "build")
    reason = explain(log, trt="rtx").causes[0].reason
    assert "nested-control-flow" in reason and "A branch of an If" in reason
    assert "nested-control-flow" not in explain(log, trt="8.6").causes[0].reason


def test_a_few_common_words_of_a_predicted_error_are_no_cause_elsewhere():
    assert not explain("RuntimeError: the camera is not initialized").causes


def test_every_condition_and_blank_exists():
    clues = WORKED_OUT | read_toml(DATA / "clues.toml").keys()
    for known in known_messages():
        assert known.when | known.unless <= clues, known
        for blank in {name for _, name, _, _ in Formatter().parse(known.reason + known.fix) if name} - BLANKS:
            assert all(f"(?P<{blank}>" in pattern for pattern in known.patterns), known


@pytest.mark.parametrize(
    "report", [each for path in sorted(FOLDER.glob("*.toml")) for each in reports(path)], ids=lambda each: each.source
)
def test_a_public_report_is_explained(report):
    assert report.outcome() == "right", report.cause
