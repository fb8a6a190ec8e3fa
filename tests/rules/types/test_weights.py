import numpy as np
import pytest
from onnx import TensorProto, helper

from tests.support import assert_left_alone, assert_repaired, errors, model, ops


def test_a_stored_mask_is_compared_on_7():
    proto = model("(float[N,3] x) => (float[N,3] y) { y = Where(mask, x, k) }", 11, mask=[True, False, True], k=-np.inf)
    assert [(error.rule, error.stage) for error in errors(proto, "7.1")] == [("bool-weights", "result")]
    assert ops(assert_repaired(proto, "7.1", "bool-weights")) == ["Greater", "Where"]
    assert_left_alone(proto, "8.0")


def test_a_folded_mask_is_compared_too():
    text = "(float[N,3] x) => (float[N,3] y, bool[3] m) { m = Cast<to=9>(mask) y = Where(m, x, k) }"
    after = assert_repaired(model(text, 11, mask=[1, 0, 1], k=0.0), "7.2")
    assert TensorProto.BOOL not in {tensor.data_type for tensor in after.graph.initializer}


@pytest.mark.parametrize(("trt", "refused"), [("7.0", True), ("7.1", False)])
def test_a_single_true(trt, refused):
    assert bool(errors(model("(bool[N] x) => (bool[N] y) { y = And(x, k) }", 11, k=True), trt)) == refused


def test_int8_weights_are_only_for_quantizers():
    text = "(int8[N,3] x) => (int8[N,3] y) {{ y = {}(x, k) }}"
    feeds = [{"x": np.array([[-128, 27, 28]])}]
    assert_repaired(model(text.format("Add"), 14, k=np.int8(100)), "rtx", "tensor-type", feeds)
    assert_left_alone(model(text.format("Clip"), 14, k=np.int8(100)), "rtx")


@pytest.mark.parametrize("as_node", [False, True])
def test_listed_half_weights_become_raw(as_node):
    proto = model("(float16[N,3] x) => (float16[N,3] y) { y = Mul(x, w) }", 11)
    weights = helper.make_tensor("w", TensorProto.FLOAT16, [3], [1.5, -2, 3])
    if as_node:
        proto.graph.node.insert(0, helper.make_node("Constant", [], ["w"], value=weights))
    else:
        proto.graph.initializer.append(weights)
    assert [(error.rule, error.stage) for error in errors(proto, "8.2")] == [("listed-weights", "result")]
    assert_repaired(proto, "8.2", "listed-weights")
    assert not errors(proto, "8.4")
