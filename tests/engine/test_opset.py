import numpy as np
import pytest

from tests.support import assert_declined, assert_repaired, model, ops

UNSQUEEZE = "(float[N,3] x) => (float[N,1,3] y) { y = Unsqueeze(x, axes) }"


def opset_of(proto):
    return proto.opset_import[0].version


@pytest.mark.parametrize(("trt", "opset"), [("7.1", 12), ("8.0", 18)])
def test_the_opset_moves_only_as_far_as_the_release_needs(trt, opset):
    after = assert_repaired(model(UNSQUEEZE, 18, axes=[-2]), trt)
    assert (ops(after), opset_of(after)) == (["Unsqueeze"], opset)


def test_the_opset_stays_where_its_move_is_turned_off():
    after = assert_repaired(model(UNSQUEEZE, 18, axes=[1]), "7.1", ignore=["opset-limit"])
    assert (ops(after), opset_of(after)) == (["Reshape"], 18)


IMAGE = "float[N,2,6,6]"
FORMS = {
    "Clip": (13, "y = Clip(x, low, high)"),
    "Clip from attributes": (9, "y = Clip<min=-0.5>(x)"),
    "Pad": (18, 'y = Pad(x, pads, "", axes)'),
    "Slice": (13, "y = Slice(x, start, end, axes)"),
    "Split": (18, "y, b = Split<axis=-1, num_outputs=2>(x)"),
    "Split evenly": (11, "y, b = Split<axis=2>(x)"),
    "ReduceSum": (13, "y = ReduceSum(x, axes)"),
    "ReduceMean": (11, "y = ReduceMean<axes=[-1]>(x)"),
    "TopK": (11, "y, i = TopK(x, end)"),
    "Resize": (
        19,
        'y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor", axes=[3]>(x, "", two)',
    ),
    "Resize 10": (10, "y = Resize(x, shrink)"),
    "Upsample": (9, 'y = Upsample<mode="linear">(x, grow)'),
    "MaxPool": (12, "y = MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(x)"),
    "Reshape": (14, "y = Reshape<allowzero=1>(x, shape)"),
    "Dropout": (13, "y = Dropout(x, high)"),
    "Constant": (13, "c = Constant<value_float=2.5>() y = Mul(x, c)"),
}


@pytest.mark.parametrize("wanted", [9, 10, 11, 13, 18, 21])
@pytest.mark.parametrize("name", FORMS)
def test_each_form_keeps_its_meaning_at_any_opset(name, wanted):
    opset, nodes = FORMS[name]
    constants = {
        "low": -0.5, "high": 0.5, "pads": [1, 2], "axes": [-1], "start": [1], "end": [4], "two": [2.0],
        "shape": [-1, 2, 4, 9], "shrink": np.float32([1, 1, 0.7, 0.7]), "grow": [1.0, 1.0, 2.0, 2.0],
    }  # fmt: skip
    used = {key: content for key, content in constants.items() if f" {key}" in nodes}
    proto = model(f"({IMAGE} x) => (float[N,2,A,B] y) {{ {nodes} }}", opset, **used)
    assert opset_of(assert_repaired(proto, "10.3", opset=wanted)) == wanted


def test_a_loop_with_no_carried_value_does_not_exist_below_opset_11():
    text = """(float[2] x) => (float[99,2] y) {
        y = Loop(turns, yes) <body = b (int64 i, bool go) => (bool more, float[2] row) {
            more = Identity(go) row = Tanh(x) }> }"""
    (error,) = assert_declined(model(text, turns=99, yes=True), "10.3", opset=10)
    assert "at least 3 inputs" in error.message
