"""`--precision fp16` on the releases whose builder chooses the types."""

import re

import numpy as np
import pytest

from tests.edges import run_as_fp16
from tests.support import SAMPLES, model, ops, random, repair, run

BOXES = {"w": np.float32([400, 30]), "h": np.float32([400, 20]), "inter": np.float32([20000, 60])}


def boxes(last):
    return model(f"(float[2] w, float[2] h, float[2] inter) => (float[2] y) {{ area = Mul(w, h) {last} }}")


def errors_of(result):
    return [finding for finding in result.remaining if finding.severity == "error"]


@pytest.mark.parametrize(
    "last",
    [
        "y = Div(inter, area)",
        "union = Sub(area, inter) y = Div(inter, union)",
        "y = Sqrt(area)",
        "twice = Add(area, area) more = Greater(twice, area) y = Where(more, w, inter)",
    ],
)
def test_before_8_4_an_overflow_is_rewritten_away(last):
    (wanted,) = run(boxes(last), BOXES)
    assert not np.allclose(run_as_fp16(boxes(last), BOXES)[0], wanted, rtol=0.01)
    result, after = repair(boxes(last), "8.2", precision="fp16", inputs=BOXES, verify=True)
    assert result.ok and result.verification.ok and "fp16-overflow" in {fix.rule for fix in result.fixes}
    np.testing.assert_allclose(run_as_fp16(after, BOXES)[0], wanted, rtol=2e-3)
    np.testing.assert_array_equal(run(after, BOXES)[0], wanted)


def test_where_it_cannot_be_the_error_names_the_tensor_and_the_value():
    result, _ = repair(boxes("y = Log(area)"), "8.2", precision="fp16", inputs=BOXES)
    (error,) = errors_of(result)
    assert (error.rule, error.tensor) == ("fp16-overflow", "area") and "160000" in error.message


@pytest.mark.parametrize("trt", ["8.4", "10.3"])
def test_from_8_4_its_layers_are_pinned_under_names_that_a_flag_can_hold(trt):
    proto = boxes("z = Log(area) y = Relu(z)")
    proto.graph.node[0].name = "it's a *, b"
    result, after = repair(proto, trt, precision="fp16", inputs=BOXES)
    pinned = re.findall(r"([^=,]+):fp32", re.search(r"--layerPrecisions=\S+", result.build_command)[0])
    assert result.ok and ops(after) == ops(proto)
    assert pinned == [node.name for node in after.graph.node[:2]] and all(re.fullmatch(r"\w+", x) for x in pinned)
    assert (result.accuracy.method, [node.op for node in result.accuracy.kept_in_fp32]) == ("simulated", ["Mul", "Log"])
    assert repair(after, trt, precision="fp16", inputs=BOXES)[1] == after


@pytest.mark.parametrize("trt", ["8.2", "10.3"])
def test_small_boxes_are_left_alone(trt):
    small = {name: array / 10 for name, array in BOXES.items()}
    result, after = repair(boxes("y = Div(inter, area)"), trt, precision="fp16", inputs=small)
    assert result.ok and result.remaining == [] and after == boxes("y = Div(inter, area)")


def test_an_overflow_that_does_no_harm_is_no_error():
    result, _ = repair(boxes("y = Tanh(area)"), "8.2", precision="fp16", inputs=BOXES)
    assert result.ok


def test_a_loss_of_digits_names_its_node_where_it_cannot_be_pinned():
    proto = model("(float[64] x) => (float[64] y) { r = Relu(x) a = Add(r, k) y = Sub(a, k) }", k=2000.0)
    (error,) = errors_of(repair(proto, "8.2", precision="fp16")[0])
    assert (error.rule, error.op) == ("fp16-accuracy", "Add")
    assert repair(proto, "8.4", precision="fp16")[0].accuracy.errors[0].share < 0.01


@pytest.mark.parametrize("seed", [1, 9, 10, 11])
def test_a_lone_logit_that_is_near_zero_on_one_of_the_inputs_is_no_alarm(seed):
    text = "(float[1,64] x) => (float[1,1] y) { h = MatMul(x, w) a = Add(h, offset) y = Sub(a, offset) }"
    result, _ = repair(model(text, w=random(64, 1, seed=seed) / 8, offset=10.0), "8.2", precision="fp16")
    assert len(result.accuracy.runs) == 8 and not result.remaining


def test_a_close_call_at_a_ranking_is_no_fault():
    proto = model("(float[1,4000] x) => (float[1,300] v, int64[1,300] i) { s = Sigmoid(x) v, i = TopK(s, k) }", k=[300])
    result, _ = repair(proto, "8.2", precision="fp16", inputs={"x": random(1, 4000)}, cast_io=True)
    assert result.ok and result.remaining == [] and "close calls at TopK" in result.accuracy.message


@pytest.mark.parametrize(("options", "severity"), [({}, "warning"), ({"ranges": {"x": (-3, 3)}}, "error")])
def test_an_overflow_that_only_noise_shows_is_a_warning(options, severity):
    proto = model("(float[256] x) => (float[256] y) { a = Mul(x, k) e = Exp(a) y = Log(e) }", k=8.0)
    result, _ = repair(proto, "8.2", precision="fp16", **options)
    assert [(finding.rule, finding.severity) for finding in result.remaining] == [("fp16-overflow", severity)]


def test_a_model_in_fp16_is_verified_in_fp32_where_onnxruntime_rounds_the_two_unequally():
    text = "(float16[1,16,4,64] x) => (float16[1,16,4,64] y) { a = Add(x, k) y = Softmax<axis=1>(a) }"
    result, _ = repair(model(text, k=np.float16(1000)), "7.1", verify=True)
    assert result.ok and result.verification.ok and "softmax-axis" in {fix.rule for fix in result.fixes}


def test_a_model_that_noise_unsettles_even_in_fp32_gets_a_warning():
    result, _ = repair(SAMPLES / "ssd_mobilenet.onnx", "8.2", precision="fp16")
    assert [(finding.rule, finding.severity) for finding in result.remaining] == [("fp16-accuracy", "warning")]
