import numpy as np
import onnx
import pytest

import onnxfix
from tests.support import assert_declined, assert_left_alone, assert_repaired, errors, model, ops, random, repair


def custom(op):
    return model(f"(float[N,3] x) => (float[N,3] y) {{ a = local.{op}(x) y = Relu(a) }}")


def test_an_unknown_operator_has_each_releases_own_error():
    assert errors(custom("Warp"), "7.0")[0].trt_error == "No importer registered for op: Warp"
    assert errors(custom("Warp"), "rtx")[0].trt_error.startswith("Plugin not found")
    (error,) = errors(custom("Warp"), "8.2")
    assert (error.node, error.op, error.fixable) == ("#0 (a)", "Warp", False)
    assert error.trt_error.startswith("Plugin not found")
    assert "--plugin Warp" in error.advice


@pytest.mark.parametrize(
    ("op", "trt", "plugins", "ok"),
    [
        ("Warp", "8.2", ["Warp"], True),
        ("Warp", "7.0", ["Warp"], False),
        ("EfficientNMS_TRT", "8.0", [], True),
        ("EfficientNMS_TRT", "7.2", [], False),
        ("BatchedNMS_TRT", "10.16", [], True),
        ("BatchedNMS_TRT", "11.0", [], False),
    ],
)
def test_plugins(op, trt, plugins, ok):
    rules = {error.rule for error in errors(custom(op), trt, plugins=plugins)}
    assert ("unsupported-operator" not in rules) is ok


def test_a_plugin_does_not_help_past_a_static_check():
    proto = model("(float[2,2] x) => (float y) { y = Det(x) }")
    assert onnxfix.check(proto, trt="8.6", plugins=["Det"]).ok
    assert not onnxfix.check(proto, trt="10.3", plugins=["Det"]).ok


def test_an_operator_with_only_a_function_body():
    text = '(float[N,3] x, int64[N] t) => (float[N] y) { y = NegativeLogLikelihoodLoss<reduction="none">(x, t) }'
    assert_repaired(model(text), "10.3", by="function-body")


def test_a_function_body_with_control_flow_is_not_used():
    proto = model("(float[1,2,3] t) => (float[1,4,4,2] y) { y = AffineGrid(t, size) }", 20, size=[1, 1, 4, 4])
    (error,) = assert_declined(proto, "8.6", select=["function-body"])
    assert "control flow" in error.advice


def test_a_node_that_keeps_the_model_above_the_asked_opset():
    proto = model("(float[2,3,3] x) => (float[2] y) { y = Det(x) }")
    assert [finding.rule for finding in errors(proto, "8.6", opset=9, plugins=["Det"])] == ["opset-limit"]
    result, after = repair(proto, "8.6", opset=9, plugins=["Det"])
    assert (result.ok, after.opset_import[0].version) == (False, 13)


def weighted(op, bad):
    weights = random(3, 3)
    weights[1, 1] = bad
    return model(f"(float[3,3] x) => (float[3,3] y) {{ t = Transpose(w) y = {op}(x, t) }}", w=weights)


@pytest.mark.parametrize(("op", "bad"), [("MatMul", np.nan), ("MatMul", -np.inf), ("Add", np.nan), ("Add", np.inf)])
def test_diverged_weights(op, bad):
    (error,) = assert_declined(weighted(op, bad), "8.6")
    assert (error.rule, error.stage, error.tensor, error.op) == ("non-finite-weights", "result", "w", op)


@pytest.mark.parametrize(("op", "value"), [("Add", -np.inf), ("Min", np.inf), ("MatMul", 3e38)])
def test_masks_bounds_and_large_weights_are_normal(op, value):
    assert errors(weighted(op, value), "8.6") == []


@pytest.mark.parametrize(("trt", "stage"), [("7.1", "parse"), ("8.6", "result")])
def test_constant_literals(trt, stage):
    proto = model("(float[N,6] x) => (float[N,2,3] y) { s = Constant<value_ints=[0,2,3]>() y = Reshape(x, s) }")
    assert [finding.stage for finding in errors(proto, trt)] == [stage]
    assert_repaired(proto, trt)
    assert_left_alone(proto, "10.3")


def test_a_constant_output():
    proto = model("(float[2] x) => (float[2] y, float[1] k) { y = Relu(x) k = Constant<value=float[1]{3}>() }", 11)
    assert ops(assert_repaired(proto, "7.1", by="constant-output")) == ["Relu", "Identity"]
    assert_left_alone(proto, "8.0")


def dropouts(second):
    return model(f'(float[2] x) => (float[2] y) {{ a, "" = Dropout(x) {second} = Dropout(a) }}', 9)


def test_omitted_outputs():
    assert {finding.rule for finding in errors(dropouts('y, ""'), "8.6") if finding.stage == "parse"} == {
        "omitted-output"
    }
    assert_repaired(dropouts('y, ""'), "8.6", by="omitted-output")
    assert "omitted-output" not in {finding.rule for finding in errors(dropouts("y"), "8.6")}


def test_an_invalid_node_is_named_and_the_rest_still_checked():
    proto = model("(float[2,3] x, float[2,2] m) => (float[2,3] y, float d) { y = Add(x, m) d = Det(m) }")
    assert [(f.rule, f.op) for f in errors(proto, "8.6")] == [
        ("invalid-export", "Add"),
        ("unsupported-operator", "Det"),
    ]


def test_a_stray_attribute_is_a_warning():
    proto = model("(float[2] x) => (float[2] y) { y = Relu(x) }")
    proto.graph.node[0].attribute.append(onnx.helper.make_attribute("inplace", 1))
    assert [(f.rule, f.severity) for f in onnxfix.check(proto, trt="8.6").findings] == [("invalid-export", "warning")]


def test_an_unused_node_stops_the_parser_and_is_removed():
    proto = model("(float[2,2] x) => (float[2,2] y) { d = Det(x) y = Relu(x) }")
    assert [finding.fixable for finding in errors(proto, "8.6")] == [True]
    assert ops(assert_repaired(proto, "8.6", by="unused-node")) == ["Relu"]
    assert_left_alone(model("(float[2] x) => (float[2] y) { d = Tanh(x) y = Relu(x) }"), "8.6")
