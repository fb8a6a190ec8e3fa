"""A whole repair is verified in two layers. The fixes here come from a house rule, so that they can be wrong."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import onnxfix
from tests.support import model, random

SOFTSIGN = "x / (abs(x) + 1)"
PLAIN = "(float[N,3] x) => (float[N,3] y) { y = Softsign(x) }"
IN_A_RARE_BRANCH = """(float[N,3] x, int32 rate) => (float[N,3] y) {
    wanted = Constant<value = int32 {16000}>()  is_wanted = Equal(rate, wanted)
    y = If(is_wanted) <then_branch = rare () => (float[N,3] a) { a = Softsign(x) },
                       else_branch = usual () => (float[N,3] b) { b = Tanh(x) }> }"""
BEHIND_A_PLUGIN = "(float[N,3] x) => (float[N,3] y) <float[N,3] p> { p = local.Mine(x)  y = Softsign(p) }"
BEHIND_A_RANDOM_DRAW = "(float[N,3] x) => (float[N,3] y) { r = RandomUniformLike(x)  y = Softsign(r) }"
PLACES = {"plain": PLAIN, "branch": IN_A_RARE_BRANCH, "plugin": BEHIND_A_PLUGIN, "random": BEHIND_A_RANDOM_DRAW}


@pytest.fixture
def repair_with(install, tmp_path):
    """Repair a model with a rule that refuses `op`, and replaces it by a formula in its first input `x`."""

    def repair(op, formula, proto, **options):
        install(f"""
            OPS = ("{op}",)
            def find(node, ctx):
                yield Problem("Our board has no {op}.")
            def fix(node, b):
                x = node.input(0)
                return {formula}
        """)
        return onnxfix.repair(proto, tmp_path / "out.onnx", trt="10.3", build=False, plugins=["Mine"], **options)

    return repair


def assert_caught_alone(result):
    assert (result.ok, result.output, result.verification.status) == (False, None, "failed")
    assert "At fault: the fix house" in result.verification.message
    assert [check.rule for check in result.verification.fixes if check.status == "differs"] == ["house"]


@pytest.mark.parametrize("place", PLACES)
def test_a_right_fix_is_verified_anywhere(repair_with, place):
    result = repair_with("Softsign", SOFTSIGN, model(PLACES[place]))
    assert result.verification.status == "verified", result.verification.message
    assert [(check.rule, check.status) for check in result.verification.fixes] == [("house", "agrees")]
    assert "unverified-repair" not in {finding.rule for finding in result.remaining}


@pytest.mark.parametrize("place", PLACES)
def test_a_wrong_fix_is_named_anywhere(repair_with, place):
    assert_caught_alone(repair_with("Softsign", "x / (abs(x) + 2)", model(PLACES[place])))


@pytest.mark.parametrize(("ranges", "status"), [({}, "failed"), ({"x": (-1000, 1000)}, "verified")])
def test_integers_are_drawn_up_to_the_ends_of_their_range(repair_with, ranges, status):
    proto = model("(int32[N,3] x) => (int32[N,3] y) { y = Add(x, one) }", one=np.int32(1))
    in_floats = f"b.cast(b.cast(x, {TensorProto.FLOAT}) - -1.0, {TensorProto.INT32})"
    assert repair_with("Add", in_floats, proto, ranges=ranges).verification.status == status


@pytest.mark.parametrize(("op", "status"), [("Log", "failed"), ("Tanh", "verified")])
def test_inf_is_drawn_where_the_graph_can_make_it(repair_with, op, status):
    proto = model(f"(float[N,3] x) => (float[N,3] y) {{ a = Abs(x)  t = {op}(a)  y = Relu(t) }}")
    assert repair_with("Relu", "(x + abs(x)) * 0.5", proto).verification.status == status


def test_a_fix_that_is_wrong_only_for_an_empty_axis_is_caught(repair_with):
    proto = model("(float[1,T] x) => (float[1,T] y) { y = Tanh(x) }")
    assert_caught_alone(repair_with("Tanh", "b.Sigmoid(x + x) * 2 - 1 + b.Gather(x, [0], axis=1) * 0", proto))


@pytest.mark.parametrize("product", ["MatMulInteger(a, b)", "QLinearMatMul(a, s, z, b, s, z, s, z)"])
def test_an_integer_sum_that_onnxruntime_leaves_unwritten_fails_no_repair(tmp_path, product):
    text = f"""(float[2,K] x, float[K,2] w) => (float[2,2] y) {{
        a = QuantizeLinear(x, s, z)  b = QuantizeLinear(w, s, z)  p = {product}  y = Cast<to=1>(p) }}"""
    onnx.save(model(text, s=0.5, z=np.uint8(9)), tmp_path / "model.onnx")
    flags = ["--trt", "8.6", "--no-build", "--max-shape", "x=2x256", "--max-shape", "w=256x2"]
    dirty_memory = os.environ | {"MALLOC_PERTURB_": "165"}  # glibc then never hands out zeros by chance
    command = [sys.executable, "-m", "onnxfix", "repair", tmp_path / "model.onnx", *flags]
    run = subprocess.run(command, env=dirty_memory, capture_output=True, text=True, check=False)
    assert run.returncode == 0 and "verified in" in run.stdout, run.stdout


def test_a_rounding_error_that_swaps_two_ranks_fails_no_repair(repair_with):
    """The scores differ only in their last bits, so the replacement's rounding decides their order."""
    text = """(float[1,512] x) => (int64[1,8] places) {
        small = Mul(x, tiny)  near = Add(small, start)  scores = Tanh(near)  best, places = TopK(scores, k) }"""
    proto = model(text, tiny=1e-7, start=0.3, k=[8])
    result = repair_with("Tanh", "b.Sigmoid(x + x) * 2 - 1", proto)
    assert result.verification.status == "verified", result.verification.message
    assert "discontinuity" in result.verification.message


@pytest.mark.parametrize(("error", "status"), [("", "verified"), (" + 0.01", "failed")])
def test_a_rounding_error_in_a_large_phase_fails_no_repair(repair_with, error, status):
    text = "(float[1,512] x) => (float[1,512] y) { t = Tanh(x)  phase = Mul(t, large)  y = Sin(phase) }"
    result = repair_with("Tanh", f"b.Sigmoid(x + x) * 2 - 1{error}", model(text, large=1e6))
    assert result.verification.status == status, result.verification.message


def test_a_fix_that_neither_layer_reaches_is_a_warning(repair_with):
    """Too large to run alone, and in a branch that the inputs don't take."""
    text = """(float[1,3000] x, int32 rate) => (float[1,3000] y) {
        wanted = Constant<value = int32 {16000}>()  is_wanted = Equal(rate, wanted)
        y = If(is_wanted) <then_branch = rare () => (float[1,3000] a) { a = Gemm(x, w) },
                           else_branch = usual () => (float[1,3000] b) { b = Tanh(x) }> }"""
    result = repair_with("Gemm", "x @ node.input(1)", model(text, w=random(3000, 3000, dtype=np.float32)))
    assert result.verification.status == "not verified" and result.output.exists()
    assert [(finding.rule, finding.severity) for finding in result.remaining] == [("unverified-repair", "warning")]
