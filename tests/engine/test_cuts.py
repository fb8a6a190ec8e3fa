"""The `--cut` that `check` suggests, and what a repair says about it."""

import re
import shlex

import numpy as np
import onnx

import onnxfix
from tests.support import model, random, repair, run

LAYER = "c = Conv(x, w)  r = Relu(c)"


def with_layer(nodes, outputs="float[?,?] y", **weights):
    return model(f"(float[N,2,4,4] x) => ({outputs}) {{ {nodes} }}", w=random(2, 2, 1, 1), zero=0.0, **weights)


def suggested(proto, trt):
    """The names to cut at, and the advice."""
    (advice, *_) = [f.advice for f in onnxfix.check(proto, trt=trt).findings if "--cut" in f.advice]
    return shlex.split(re.search("`(--cut .*?)`", advice)[1])[1::2], advice


def assert_parts_compose(proto, names, trt, folder):
    result = onnxfix.repair(proto, folder / "head.onnx", trt=trt, cut=names, build=False)
    assert result.ok and result.verification.status == "verified"
    tensors = {"x": random(3, 2, 4, 4)}
    for part in map(onnx.load, (result.output, result.rest)):
        outputs = run(part, {info.name: tensors[info.name] for info in part.graph.input})
        tensors |= zip((info.name for info in part.graph.output), outputs, strict=True)
    for info, wanted in zip(proto.graph.output, run(proto, {"x": tensors["x"]}), strict=True):
        np.testing.assert_allclose(tensors[info.name], wanted, rtol=1e-5)
    return result


def test_the_cut_is_at_the_last_float_before_the_mask(tmp_path):
    proto = with_layer(f"{LAYER}  m = Greater(r, zero)  n = NonZero(m)  y = Cast<to = 1>(n)")
    names, advice = suggested(proto, "8.2")
    assert names == ["r"] and "3 of 5 nodes, and none of the multiply-adds" in advice
    result = assert_parts_compose(proto, names, "8.2", tmp_path)
    assert "The cut leaves the host 3 of 5 nodes, and none of the multiply-adds." in result.notes
    assert "host-share" not in {finding.rule for finding in result.remaining}


def test_the_cut_keeps_the_batch(tmp_path):
    proto = with_layer(f"{LAYER}  f = Reshape(r, flat)  n = NonZero(f)  y = Cast<to = 1>(n)", flat=[-1])
    assert suggested(proto, "8.2")[0] == ["r"]
    assert_parts_compose(proto, ["r"], "8.2", tmp_path)


def test_a_branch_that_needs_no_host_stays_in_the_engine(tmp_path):
    nodes = f"{LAYER}  n = NonZero(r)  y = Cast<to = 1>(n)  z = Conv(r, w)"
    proto = with_layer(nodes, "float[?,?] y, float[N,2,4,4] z")
    result = assert_parts_compose(proto, suggested(proto, "8.2")[0], "8.2", tmp_path)
    assert "Conv" not in {node.op_type for node in onnx.load(result.rest).graph.node}


def test_a_cut_that_leaves_most_of_the_work_to_the_host_is_a_warning():
    proto = with_layer("t = Tanh(x)  c = Conv(t, w)  y = Flatten(c)")
    result, _ = repair(proto, "8.2", cut=["t"])
    (warning,) = [finding for finding in result.remaining if finding.rule == "host-share"]
    assert warning.severity == "warning" and "100% of the multiply-adds" in warning.message


def test_a_layer_that_the_release_takes_after_a_size_from_the_data_stays_in_the_engine(tmp_path):
    """10.3 has NonZero, and no Unique."""
    nodes = f"{LAYER}  n = NonZero(r)  f = Cast<to = 1>(n)  t = MatMul(rows, f)  y = Unique(t)"
    proto = with_layer(nodes, "float[?] y", rows=random(2, 4))
    assert suggested(proto, "10.3")[0] == ["t"]
    assert_parts_compose(proto, ["t"], "10.3", tmp_path)


def test_no_cut_is_suggested_that_leaves_an_error():
    proto = with_layer("z = local.Mine(x)  n = NonZero(z)  y = Cast<to = 1>(n)")
    report = onnxfix.check(proto, trt="8.2")
    assert not report.repairable and not any("--cut" in finding.advice for finding in report.findings)


def test_a_length_that_the_release_can_not_compute_from_the_data_gets_a_cut(tmp_path):
    """As the durations of a speech model."""
    nodes = f"""{LAYER}  f = Reshape(r, flat)  sums = CumSum(f, first)  last = ReduceMax<keepdims = 0>(sums)
        n = Cast<to = 7>(last)  at = Range(first, n, step)  y = Cast<to = 1>(at)"""
    proto = with_layer(nodes, "float[?] y", flat=[-1], first=0, step=1)
    report = onnxfix.check(proto, trt="10.3")
    assert not any("--shape" in finding.advice for finding in report.findings)
    assert_parts_compose(proto, suggested(proto, "10.3")[0], "10.3", tmp_path)
