import itertools

import numpy as np
import pytest

from tests.support import (
    assert_declined,
    assert_left_alone,
    assert_repaired,
    errors,
    feed,
    findings,
    model,
    ops,
    random,
)


def reduction(op, opset=18, attributes="", out="N,1,4"):
    return model(
        f"(float[N,3,4] x) => (float[{out}] y) {{ a = Abs(x) y = {op}{attributes}(a, axes) }}", opset, axes=[1]
    )


@pytest.mark.parametrize(("op", "trt", "opset"), [("ReduceMax", "8.6", 17), ("ReduceSum", "7.1", 12)])
def test_axes_that_would_be_ignored_become_an_attribute(op, trt, opset):
    assert [finding.stage for finding in errors(reduction(op), trt)] == ["result"]
    after = assert_repaired(reduction(op), trt)
    assert (ops(after), after.opset_import[0].version) == (["Abs", op], opset)


def test_axes_that_are_read_stay_an_input():
    assert_left_alone(reduction("ReduceSum"), "8.0")
    assert_left_alone(reduction("ReduceMax"), "10.3")


@pytest.mark.parametrize("op", ["ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSumExp", "ReduceMean"])
def test_compound_reductions_become_sums_where_the_opset_must_stay(op):
    proto = reduction(op, attributes="<keepdims=0>", out="N,4")
    assert_repaired(proto, "10.3" if op == "ReduceLogSumExp" else "8.6", by="reduce-by-sum", opset=18)


def test_rtx_folds_computed_axes_itself():
    proto = model("(float[N,3] x) => (float[N,1] y) { a = Cast<to=7>(axes) y = ReduceSum(x, a) }", axes=np.int32([1]))
    assert [finding.rule for finding in errors(proto, "10.3")] == ["input-must-be-weights"]
    assert errors(proto, "rtx") == []


def test_log_sum_exp_survives_large_and_masked_values():
    proto = model("(float[2,3] x) => (float[2,1] y) { y = ReduceLogSumExp(x, axes) }", 18, axes=[1])
    assert_repaired(proto, "10.3", feeds=[{"x": np.float32([[500, 499, -np.inf], [-900, -901, -902]])}])


def test_reducing_nothing_is_dropped():
    text = "(float[N,3] x) => (float[N,3] y) { a = ReduceSum<noop_with_empty_axes=1>(x, none) y = Relu(a) }"
    proto = model(text, none=np.zeros(0, np.int64))
    assert ops(assert_repaired(proto, "8.2", by="reduce-no-axes")) == ["Relu"]
    assert_left_alone(proto, "10.3")


def test_empty_axes_still_mean_all():
    proto = model("(float[N,3] x) => (float[1,1] y) { y = ReduceSum(x, axes) }", axes=np.zeros(0, np.int64))
    assert list(assert_repaired(proto, "8.2", by="reduce-no-axes").graph.node[0].input) == ["x"]


@pytest.mark.parametrize(("trt", "width"), [("7.1", "5"), ("7.1", "W"), ("8.0", "5")])
def test_last_index_among_ties(trt, width):
    text = f"(float[N,{width}] x) => (int64[N] y) {{ y = ArgMax<axis=1, keepdims=0, select_last_index=1>(x) }}"
    assert_repaired(model(text), trt, by="last-index", feeds=[{"x": np.float32([[1, 7, 7, 0, 2], [3, 3, 3, 3, 3]])}])
    assert_left_alone(model(text), "8.4")


def top_k(length, k, largest):
    text = f"(float[N,{length}] x) => (float[N,{k}] v, int64[N,{k}] i) {{ v, i = TopK<largest={largest}>(x, k) }}"
    return model(text, k=[k])


def test_smallest_values():
    assert_repaired(top_k(9, 3, 0), "8.2", by="topk-smallest")
    assert_left_alone(top_k(9, 3, 0), "8.5")


@pytest.mark.parametrize("largest", [0, 1])
def test_k_over_the_limit_takes_two_passes(largest):
    distinct = np.random.default_rng(0).permutation(8000).reshape(2, 4000).astype(np.float32)
    after = assert_repaired(top_k(4000, 3900, largest), "10.3", feeds=[{"x": distinct}])
    assert ops(after).count("TopK") == 2
    assert_left_alone(top_k(4000, 3840, largest), "10.3")


def test_k_from_the_caller_is_declined_with_the_release_that_takes_it():
    (error,) = assert_declined(
        model("(float[9] x, int64[1] k) => (float[K] v, int64[K] i) { v, i = TopK(x, k) }"), "8.2"
    )
    assert "TensorRT 8.6 is the first" in error.advice


@pytest.mark.parametrize(("length", "exclusive", "reverse"), list(itertools.product(["1", "7", "L"], [0, 1], [0, 1])))
def test_cumsum(length, exclusive, reverse):
    node = f"y = CumSum<exclusive={exclusive}, reverse={reverse}>(x, a)"
    text = f"(float[N,{length},2] x) => (float[N,{length},2] y) {{ {node} }}"
    assert_repaired(model(text, a=-2), "7.1", by="cumsum-by-doubling")
    assert_left_alone(model(text, a=-2), "8.6")


def test_cumsum_keeps_infinity_out_of_earlier_sums():
    proto = model("(float[4] x) => (float[4] y) { y = CumSum(x, a) }", a=0)
    assert_repaired(proto, "7.1", feeds=[{"x": np.float32([1, 2, np.inf, 3])}])


def softmax(op, opset, axis, dims="N,3,4"):
    attribute = "" if axis is None else f"<axis={axis}>"
    return model(f"(float[{dims}] x) => (float[{dims}] y) {{ y = {op}{attribute}(x) }}", opset)


@pytest.mark.parametrize(("op", "axis"), list(itertools.product(["Softmax", "LogSoftmax"], [None, 0, 1, -2])))
def test_softmax_along_one_axis_on_tensorrt_7(op, axis):
    assert [finding.stage for finding in errors(softmax(op, 13, axis), "7.1")] == ["result"]
    assert_repaired(softmax(op, 13, axis), "7.1")


@pytest.mark.parametrize(
    "proto", [softmax("Softmax", 13, 2), softmax("Softmax", 11, 1), softmax("Softmax", 13, 1, "N,3,1")]
)
def test_softmax_that_means_the_same_either_way(proto):
    assert_left_alone(proto, "7.1")


@pytest.mark.parametrize(("opset", "wanted"), [(11, 13), (13, 11)])
def test_softmax_keeps_its_meaning_across_opset_13(opset, wanted):
    after = assert_repaired(softmax("Softmax", opset, 1), "8.6", by="softmax-axis", opset=wanted)
    assert after.opset_import[0].version == wanted


@pytest.mark.parametrize(("opset", "dims"), list(itertools.product([11, 13], ["N,3,4", "N,C,4"])))
def test_hardmax_marks_the_first_of_equal_maxima(opset, dims):
    proto = softmax("Hardmax", opset, 1, dims)
    assert_repaired(proto, "8.2", feeds=[{"x": random(2, 3, 4).round()}, feed(proto, 5, C=3)])


def test_hardmax_on_a_release_that_has_it():
    assert_left_alone(softmax("Hardmax", 13, 1, "N,3,W"), "10.3")
    assert_repaired(softmax("Hardmax", 13, 1, "N,C,4"), "rtx")
    assert_left_alone(softmax("Hardmax", 11, 1), "10.3")
    assert_repaired(softmax("Hardmax", 11, 1, "N,C,4"), "10.3")


@pytest.mark.parametrize(("trt", "severities"), [("8.2", ["warning"]), ("8.6", []), ("rtx", ["error"])])
def test_non_max_suppression(trt, severities):
    text = "(float[1,6,4] b, float[1,1,6] s) => (int64[K,3] y) { y = NonMaxSuppression(b, s, n, iou, least) }"
    proto = model(text, n=[3], iou=[0.5], least=[0.1])
    assert [f.severity for f in findings(proto, trt) if f.rule == "nms-limits"] == severities


def test_rtx_does_not_fold_axes_that_come_from_a_shape():
    proto = model("(float[N,3] x, float[1] v) => (float[N,1] y) { a = Shape(v) y = ReduceSum(x, a) }")
    assert [finding.rule for finding in errors(proto, "rtx")] == ["input-must-be-weights"]
