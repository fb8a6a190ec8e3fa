"""`--precision fp16` on the strongly typed releases, which need the model itself converted."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import onnxfix
from onnxfix.precision.samples import reshuffled
from tests.support import fed_inputs, feed, model, ops, random, repair, run

from .rounding import in_half, straying

WEIGHTS = {"w": random(64, 64) / 8, "v": random(64, 64, seed=1) / 8}


def layers(middle="m = Relu(h)", inputs="float[N,64] x", opset=13, **more):
    text = f"({inputs}) => (float[N,64] y) {{ h = MatMul(x, w) {middle} y = MatMul(m, v) }}"
    return model(text, opset, **WEIGHTS, **more)


def converted(proto, trt="rtx", **options):
    result, after = repair(proto, trt, precision="fp16", verify=True, **options)
    assert result.ok and result.verification.ok, (result.remaining, result.verification)
    onnx.checker.check_model(after, full_check=True)
    return result.accuracy, after


def reasons(accuracy):
    return {node.op: node.reason for node in accuracy.kept_in_fp32}


@pytest.mark.parametrize("trt", ["11.1", "rtx"])
def test_weights_and_layers_are_converted_behind_the_same_interface(trt):
    accuracy, after = converted(layers(), trt)
    assert ops(after) == ["Cast", "MatMul", "Relu", "MatMul", "Cast"]
    assert {tensor.data_type for tensor in after.graph.initializer} == {TensorProto.FLOAT16}
    assert (fed_inputs(after), after.graph.output) == (fed_inputs(layers()), layers().graph.output)
    assert (accuracy.method, accuracy.measured_on, accuracy.fp16_share) == ("converted", "seeded inputs", 1)
    assert 0 < straying(layers(), after, feed(layers()))[0] < 0.01


def test_a_second_repair_changes_nothing():
    _, after = converted(layers("e = Mul(h, big) m = Div(e, big)", big=1e5))
    again, twice = repair(after, "rtx", precision="fp16")
    assert (again.fixes, twice) == ([], after)


def test_fp32_and_the_releases_with_a_switch_convert_nothing():
    assert repair(layers(), "rtx")[1] == layers()
    assert repair(layers(), "10.3", precision="fp16")[1] == layers()


def test_cast_io_leaves_no_cast():
    _, after = converted(layers(), cast_io=True)
    assert ops(after) == ["MatMul", "Relu", "MatMul"]
    assert {info.type.tensor_type.elem_type for info in (*after.graph.input, *after.graph.output)} == {10}


def test_the_reported_error_is_the_real_one_on_the_users_inputs():
    arrays = {"x": 3 * random(5, 64, seed=7)}
    accuracy, after = converted(layers(), inputs=arrays)
    assert (accuracy.measured_on, accuracy.runs) == ("given inputs", ({"x": (5, 64)},))
    assert accuracy.errors[0].share == pytest.approx(straying(layers(), after, arrays)[0], rel=0.3)


def test_what_overflows_on_the_users_inputs_stays_fp32():
    proto = layers("s = Mul(h, h) m = Sqrt(s)")
    large = {"x": 300 * random(2, 64)}
    assert "Mul" in in_half(converted(proto)[1])
    accuracy, after = converted(proto, inputs=large)
    assert in_half(after) == ["MatMul", "MatMul"] and "'s' reaches" in reasons(accuracy)["Mul"]
    assert straying(proto, after, large)[0] < 0.01


def test_so_does_what_a_stated_range_lets_overflow():
    proto = model("(float[4] w, float[4] h) => (float[4] y) { area = Mul(w, h) y = Sqrt(area) }")
    _, after = converted(proto, ranges={"w": (0, 640), "h": (0, 640)})
    assert straying(proto, after, {"w": np.float32([640] * 4), "h": np.float32([640] * 4)}) == [0]


def test_the_layers_to_blame_for_a_cancellation_are_found():
    proto = layers("a = Add(h, offset) m = Sub(a, offset)", offset=2000.0)
    accuracy, after = converted(proto)
    assert in_half(after) == ["MatMul", "MatMul"] and accuracy.fp16_share > 0.98
    assert "stray" in reasons(accuracy)["Add"] and ops(after).count("Cast") == 4
    assert straying(proto, after, feed(proto))[0] < 0.01


@pytest.mark.parametrize("seed", [0, 9])
def test_a_first_input_that_passes_by_luck_does_not_decide(seed):
    text = "(float[1,64] x) => (float[1,2] y) { h = MatMul(x, w) a = Add(h, offset) y = Sub(a, offset) }"
    proto = model(text, w=random(64, 2, seed=seed) / 8, offset=40.0)
    accuracy, after = converted(proto)
    assert in_half(after) == ["MatMul"] and len(accuracy.runs) == 8
    assert max(straying(proto, after, {"x": random(1, 64, seed=unseen)})[0] for unseen in range(50, 58)) < 0.01


def test_one_input_is_enough_for_an_error_far_below_the_limit():
    assert len(converted(layers())[0].runs) == 1


def test_more_inputs_keep_their_masks_sizes_and_values():
    first = {"x": random(4, 8), "ids": np.arange(32), "mask": np.int64([1] * 20 + [0] * 12), "size": np.int64([3, 7])}
    more = reshuffled(first, 3)
    assert len({each["x"].tobytes() for each in [first, *more]}) == 4
    for each in more:
        assert each["mask"] is first["mask"] and each["size"] is first["size"]
        assert sorted(each["x"].flat) == sorted(first["x"].flat) and sorted(each["ids"]) == list(range(32))
    assert reshuffled({"mask": first["mask"]}, 3) == []


def test_an_epsilon_does_not_vanish():
    proto = layers("n = Abs(h) d = Max(n, tiny) m = Div(h, d)", tiny=1e-12)
    _, after = converted(proto)
    with np.errstate(all="ignore"):
        (y,) = onnx.reference.ReferenceEvaluator(after).run(None, {"x": np.zeros((1, 64), np.float32)})
    assert not y.any()


def test_a_sum_over_a_dynamic_axis_stays_fp32():
    proto = layers("r = Abs(h) t = ReduceSum(r, first) m = Div(h, t)", first=[0])
    assert "dynamic size" in reasons(converted(proto)[0])["ReduceSum"]


def test_positions_stay_exact():
    proto = layers("f = Cast<to=1>(at) s = Sin(f) m = Add(h, s)", "float[N,64] x, int64[N,1] at")
    _, after = converted(proto)
    assert straying(proto, after, {"x": random(2, 64), "at": np.int64([[2049], [70001]])})[0] < 0.01


def test_a_mask_stays_finite():
    middle = "f = Cast<to=1>(mask) n = Sub(one, f) b = Mul(n, big) s = Add(h, b) m = Softmax(s)"
    proto = layers(middle, "float[N,64] x, int64[N,64] mask", one=1.0, big=-3.4028235e38)
    _, after = converted(proto)
    assert "Softmax" in in_half(after)
    assert straying(proto, after, {"x": random(1, 64), "mask": np.int64([[1] * 40 + [0] * 24])})[0] < 0.01


def test_light_layers_between_two_fp32_ones_get_no_casts():
    middle = "a = Mul(h, big) b = Div(a, big) c = Relu(b) d = Mul(c, big) m = Div(d, big)"
    accuracy, after = converted(layers(middle, big=1e5))
    assert ops(after).count("Cast") == 4 and reasons(accuracy)["Relu"] == "that saves Casts"


def test_branches_and_loops_are_converted_too():
    branch = "{}_branch = {} () => (float[N,64] {}) {{ {} = MatMul(h, v) }}"
    branches = ", ".join(branch.format(side, side + "s", side[0], side[0]) for side in ("then", "else"))
    body = "step (int64 i, bool go, float[N,64] s) => (bool on, float[N,64] r) { on = Identity(go) r = MatMul(s, w) }"
    middle = f"k = If(c)<{branches}> m = Loop(three, yes, k)<body = {body}>"
    proto = layers(middle, "float[N,64] x, bool c", three=3, yes=True)
    accuracy, after = converted(proto, "11.1")
    assert accuracy.fp16_share == 1
    for choice in (True, False):
        assert straying(proto, after, feed(proto, c=choice))[0] < 0.01


def test_what_lies_behind_a_plugin_is_not_converted_unseen():
    result, after = repair(layers("m = local.Mine(h)"), "11.1", precision="fp16", plugins=["Mine"])
    stored = {tensor.name: tensor.data_type for tensor in after.graph.initializer}
    assert result.ok and (stored["w"], stored["v"]) == (TensorProto.FLOAT16, TensorProto.FLOAT)


def test_inputs_that_the_model_refuses_are_named():
    with pytest.raises(onnxfix.OnnxfixError, match="'x'"):
        repair(layers(), "rtx", precision="fp16", inputs={"x": random(2, 63)})


def test_large_weights_are_converted_from_file_to_file(tmp_path):
    proto = model("(float[1,600] x) => (float[1,600] y) { y = MatMul(x, w) }", w=random(600, 600))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True)
    result = onnxfix.repair(tmp_path / "m.onnx", tmp_path / "out.onnx", trt="11.1", precision="fp16", build=False)
    (weights,) = onnx.load(result.output).graph.initializer
    assert (onnx.numpy_helper.to_array(weights) == random(600, 600).astype(np.float16)).all()
    assert result.cost.after.bytes * 2 == result.cost.before.bytes == 600 * 600 * 4
    assert result.cost.after.multiply_adds == result.cost.before.multiply_adds == 600 * 600
    assert run(onnx.load(tmp_path / "m.onnx"), feed(proto))[0].dtype == np.float32


def on_a_knifes_edge(rows):
    text = f"(float[{rows},1024] x) => (float[{rows},1024] y) {{ h = MatMul(x, w) a = Mul(h, steep) y = Tanh(a) }}"
    return model(text, w=random(1024, 1024) / 32, steep=20.0)


def test_a_few_stray_values_that_only_noise_shows_do_not_cost_a_large_model_its_fp16():
    result, _ = repair(on_a_knifes_edge(1024), "11.1", precision="fp16")
    assert result.ok and result.accuracy.fp16_share == 1 and 0.01 < result.accuracy.errors[0].share < 0.05
    assert [(finding.rule, finding.severity) for finding in result.remaining] == [("fp16-accuracy", "warning")]


@pytest.mark.parametrize(("rows", "options"), [(256, {}), (1024, {"inputs": {"x": random(1024, 1024)}})])
def test_a_small_model_and_the_users_inputs_are_held_to_the_limit(rows, options):
    accuracy, _ = converted(on_a_knifes_edge(rows), "11.1", **options)
    assert accuracy.fp16_share == 0 and accuracy.errors[0].share < 0.01


@pytest.mark.parametrize("trt", ["11.1", "8.6"])
@pytest.mark.parametrize(("rows", "warnings"), [(256, ["fp16-conversion"]), (16, [])])
def test_an_engine_that_would_be_mostly_fp32_is_a_warning_unless_it_is_tiny(trt, rows, warnings):
    result, _ = repair(on_a_knifes_edge(rows), trt, precision="fp16")
    assert result.ok and result.accuracy.fp16_share == 0
    assert [finding.rule for finding in result.remaining] == warnings


def test_a_quantized_model_is_not_called_mostly_fp32():
    text = """(float[256,1024] x) => (float[256,1024] y) { q = QuantizeLinear(x, scale, zero)
        d = DequantizeLinear(q, scale, zero) v = DequantizeLinear(w, scale, zero) y = MatMul(d, v) }"""
    proto = model(text, w=(20 * random(1024, 1024)).astype(np.int8), scale=0.05, zero=np.int8(0))
    result, _ = repair(proto, "11.1", precision="fp16")
    assert result.accuracy.fp16_share == 0 and not result.remaining


def test_a_detector_that_finds_nothing_in_noise_is_judged_by_its_logits():
    text = "(float[8,64] x) => (float[8,64] y) { h = MatMul(x, w) logits = Sub(h, k) y = Sigmoid(logits) }"
    proto = model(text, w=WEIGHTS["w"], k=40.0)
    accuracy, _ = converted(proto, "11.1")
    assert accuracy.fp16_share == 1 and [error.output for error in accuracy.errors] == ["logits"]
    assert [error.output for error in converted(proto, "11.1", inputs=feed(proto))[0].errors] == ["y"]
