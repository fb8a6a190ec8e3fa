"""`--value`: an input becomes a constant."""

import numpy as np
import onnx
import pytest

import onnxfix
from onnxfix import OnnxfixError
from tests.support import fed_inputs, model, ops, random, repair, run

X = random(1, 4)


def by_rate():
    return model(
        """(float[1,4] x, int64 rate) => (float[1,4] y) {
        is_fast = Equal(rate, fast)
        y = If(is_fast) <then_branch = a () => (float[1,4] t) { t = Tanh(x) },
                         else_branch = b () => (float[1,4] e) { e = Neg(x) }> }""",
        fast=16000,
    )


def by_flag():
    """7.1 has no If, and no Where can stand in for a NonZero that is not taken."""
    return model(
        """(float[1,4] x, bool[1] flag) => (float[?,?] y) {
        y = If(flag) <then_branch = a () => (float[1,4] t) { t = Tanh(x) },
                      else_branch = b () => (float[2,?] e) { n = NonZero(x)  e = Cast<to = 1>(n) }> }"""
    )


@pytest.mark.parametrize("trt", ["6.0", "7.1", "8.2", "10.3", "rtx"])
@pytest.mark.parametrize(("rate", "left"), [(16000, "Tanh"), (8000, "Neg")])
def test_the_branch_that_the_value_decides_is_all_that_is_left(trt, rate, left):
    result, after = repair(by_rate(), trt, values={"rate": rate}, verify=True)
    assert result.ok and result.verification.status == "verified"
    assert [op for op in ops(after) if op != "Identity"] == [left]
    assert [info.name for info in fed_inputs(after)] == ["x"]
    np.testing.assert_array_equal(run(after, {"x": X}), run(by_rate(), {"x": X, "rate": np.array(rate)}))


def test_without_the_flag_the_input_stays():
    _, after = repair(by_rate(), "10.3")
    assert [info.name for info in fed_inputs(after)] == ["x", "rate"] and "If" in ops(after)


def test_the_same_flag_on_the_repaired_model_changes_nothing():
    _, after = repair(by_rate(), "8.2", values={"rate": 16000})
    again, twice = repair(after, "8.2", values={"rate": 16000})
    assert (again.fixes, twice) == ([], after)


def test_another_value_than_the_one_built_in_is_refused():
    _, after = repair(by_rate(), "8.2", values={"rate": 16000})
    with pytest.raises(OnnxfixError, match="rate"):
        repair(after, "8.2", values={"rate": 8000})


def test_check_names_the_flag_that_unblocks_the_model():
    report = onnxfix.check(by_flag(), trt="7.1")
    blocked = [finding for finding in report.findings if finding.severity == "error" and not finding.fixable]
    assert blocked and all("`--value flag=1`" in finding.advice for finding in blocked)
    assert repair(by_flag(), "7.1", values={"flag": True})[0].ok


def test_check_notes_a_switch_that_blocks_nothing():
    (note,) = onnxfix.check(by_rate(), trt="10.3").notes
    assert "`--value rate=16000`" in note
    assert onnxfix.check(by_rate(), trt="10.3", values={"rate": 16000}).notes == []


def test_an_if_on_the_data_has_no_switch():
    proto = model(
        """(float[1,4] x) => (float[1,4] y) {
        sum = ReduceSum<keepdims = 0>(x)  is_positive = Greater(sum, zero)
        y = If(is_positive) <then_branch = a () => (float[1,4] t) { t = Tanh(x) },
                             else_branch = b () => (float[1,4] e) { e = Neg(x) }> }""",
        zero=0.0,
    )
    assert onnxfix.check(proto, trt="10.3").notes == []


@pytest.mark.parametrize(("given", "factors"), [(2, [2, 2]), ("2,0.5", [2, 0.5]), ([3, 4], [3, 4])])
def test_one_number_fills_the_input_and_several_are_its_elements(given, factors):
    _, after = repair(model("(float[2] x, float[2] k) => (float[2] y) { y = Mul(x, k) }"), "8.2", values={"k": given})
    assert run(after, {"x": np.ones(2)})[0].tolist() == factors


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"rat": 1}, "rate"),
        ({"rate": 0.5}, "does not fit"),
        ({"rate": [1, 2]}, "does not fit"),
        ({"x": 1e60}, "does not fit"),
        ({"rate": "fast"}, "fast"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(values, cause):
    with pytest.raises(OnnxfixError, match=cause):
        onnxfix.check(by_rate(), trt="8.2", values=values)


def test_saved_inputs_may_hold_the_value_but_no_other(tmp_path):
    options = {"trt": "8.2", "values": {"rate": 16000}, "build": False}
    result = onnxfix.repair(by_rate(), tmp_path / "a.onnx", inputs={"x": X, "rate": np.array(16000)}, **options)
    assert result.verification.status == "verified"
    with pytest.raises(OnnxfixError, match="rate"):
        onnxfix.repair(by_rate(), tmp_path / "b.onnx", inputs={"x": X, "rate": np.array(8000)}, **options)
    onnx.checker.check_model(result.output, full_check=True)
