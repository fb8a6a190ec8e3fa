import numpy as np
import pytest

import onnxfix
from tests.edges import assert_exact
from tests.support import assert_declined, assert_left_alone, assert_repaired, model, ops, random, repair, run


def masked(last, big=-1e12):
    text = f"(float[N,4] x, float[N,4] m) => (float[N,4] y) {{ a = Mul(m, big) s = Add(x, a) y = {last}(s) }}"
    return model(text, big=big)


def test_a_mask_constant_is_brought_into_range():
    feeds = [{"x": random(2, 4), "m": np.float32([[0, 0, 1, 1e-4], [3, 0, 0, 0]])}]
    assert_repaired(masked("Softmax"), "8.4", by="fp16-constant", feeds=feeds, precision="fp16")
    assert_exact(masked("Softmax"), "8.4", *feeds, precision="fp16")


def test_a_mask_of_zeros_and_ones_needs_only_a_smaller_constant():
    body = "f = Cast<to=1>(m) a = Mul(f, big) s = Add(x, a) y = Softmax(s)"
    proto = model(f"(float[N,4] x, bool[N,4] m) => (float[N,4] y) {{ {body} }}", big=-1e12)
    feeds = [{"x": random(1, 4), "m": np.array([[False, True, False, True]])}]
    after = assert_repaired(proto, "8.4", by="fp16-constant", feeds=feeds, precision="fp16")
    assert [tensor.raw_data for tensor in after.graph.initializer] == [np.float32(-30000).tobytes()]


def test_any_other_large_constant_stays_an_error_where_no_layer_can_be_pinned():
    (error,) = assert_declined(masked("Relu"), "8.2", precision="fp16")
    assert (error.rule, error.stage) == ("fp16-constant", "result")


def test_from_8_4_its_reader_is_kept_in_fp32():
    result, _ = repair(masked("Relu"), "8.4", precision="fp16")
    assert result.ok and [node.op for node in result.accuracy.kept_in_fp32] == ["Mul", "Add", "Relu"]


def test_constants_in_range_and_fp32_engines_are_left_alone():
    assert_left_alone(masked("Relu", -1e4), "8.4", precision="fp16")
    assert_left_alone(masked("Relu"), "8.4")


def normalization(square, kind="float"):
    text = f"""({kind}[N,8] x) => ({kind}[N,8] y) {{
        p = {square} m = ReduceMean<axes=[-1]>(p) a = Add(m, eps) r = Sqrt(a) y = Div(x, r) }}"""
    dtype = np.float32 if kind == "float" else np.float16
    return model(text, two=dtype(2), three=dtype(3), eps=dtype(1e-3))


@pytest.mark.parametrize("square", ["Pow(x, two)", "Mul(x, x)"])
def test_a_spelled_out_normalization_is_rescaled(square):
    (warning,) = (f for f in onnxfix.check(normalization(square), trt="8.5", precision="fp16").findings if f.op)
    assert (warning.rule, warning.op, warning.stage, warning.fixable) == ("fp16-square", square[:3], "result", True)
    assert "ReduceMax" in ops(assert_repaired(normalization(square), "8.2", by="fp16-square", precision="fp16"))


def test_one_infinite_value_does_not_spoil_its_row():
    text = """(float[N,8] given) => (float[N,8] y) { x = Reciprocal(given)
        p = Mul(x, x) m = ReduceMean<axes=[-1]>(p) a = Add(m, eps) r = Sqrt(a) y = Div(x, r) }"""
    given = np.arange(8, dtype=np.float32)[None]
    assert_repaired(model(text, eps=1e-3), "8.2", by="fp16-square", precision="fp16", feeds=[{"given": given}])


def test_a_pin_takes_the_place_of_the_rescaling():
    result, after = repair(normalization("Pow(x, two)"), "8.5", precision="fp16")
    assert ops(after) == ops(normalization("Pow(x, two)"))
    assert [node.op for node in result.accuracy.kept_in_fp32] == ["Pow", "ReduceMean", "Add", "Sqrt"]
    assert "--precisionConstraints=obey --layerPrecisions=" in result.build_command


@pytest.mark.parametrize(("size", "is_rescaled"), [(1, False), (100, True)])
def test_so_does_ample_room_on_the_users_inputs(size, is_rescaled):
    _, after = repair(normalization("Pow(x, two)"), "8.2", precision="fp16", inputs={"x": size * random(2, 8)})
    assert ("ReduceMax" in ops(after)) == is_rescaled


def test_the_rescaled_form_holds_large_values_in_half_precision():
    x = 400 * random(2, 8)
    after = assert_repaired(normalization("Mul(x, x)", "float16"), "8.5", precision="fp16")
    np.testing.assert_allclose(run(after, {"x": x})[0], run(normalization("Mul(x, x)"), {"x": x})[0], atol=0.01)


def test_other_powers_and_fp32_engines_are_left_alone():
    assert_left_alone(normalization("Pow(x, three)"), "8.5", precision="fp16")
    assert_left_alone(normalization("Pow(x, two)"), "8.5")


def left_by_a_converter(last="Softmax"):
    body = f"f = Cast<to=10>(m) n = Sub(one, f) a = Mul(n, big) s = Add(x, a) y = {last}(s)"
    text = f"(float16[N,4] x, int32[N,4] m) => (float16[N,4] y) {{ {body} }}"
    return model(text, one=np.float16(1), big=np.float16(-np.inf))


@pytest.mark.parametrize("trt", ["8.2", "rtx"])
def test_a_mask_of_zero_times_infinity_is_mended(trt):
    arrays = {"x": np.float16([[0, 0, 5, 5]]), "m": np.int32([[1, 1, 0, 0]])}
    result, after = repair(left_by_a_converter(), trt, verify=True)
    assert [error.rule for error in result.report.findings if error.severity == "error"] == ["infinite-mask"]
    assert result.ok and result.verification.ok
    assert np.isnan(run(left_by_a_converter(), arrays)[0]).all()
    assert run(after, arrays)[0].tolist() == [[0.5, 0.5, 0, 0]]


def test_an_infinite_factor_that_is_no_mask_is_left_alone():
    assert_left_alone(left_by_a_converter("Relu"), "8.2")
