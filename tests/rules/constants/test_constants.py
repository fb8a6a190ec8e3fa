import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.support import assert_declined, assert_left_alone, assert_repaired, errors, feed, model, ops, random, repair

INT64_MAX = 2**63 - 1


def view(dims, parts, out):
    """x.view(...), where `parts` names x's sizes as d0, d1, ... and constants by their keywords."""
    sizes = " ".join(f"g{i} = Gather(s, i{i}) d{i} = Unsqueeze(g{i}, axes)" for i in range(3) if f"d{i}" in parts)
    nodes = f"s = Shape(x) {sizes} c = Concat<axis=0>({parts}) y = Reshape(x, c)"
    text = f"(float[{dims}] x) => (float[{out}] y) {{ {nodes} }}"
    return model(text, i0=0, i1=1, i2=2, axes=[0], rest=[-1], two=[2], twelve=[12])


def constant(proto, name):
    return next(numpy_helper.to_array(tensor) for tensor in proto.graph.initializer if tensor.name == name)


@pytest.mark.parametrize(
    "proto",
    [
        view("1,3,4", "d0, rest", "1,12"),
        view("N,3,4", "d0, rest", "N,12"),
        view("N,3,4", "d0, twelve", "N,12"),
        view("N,C,W", "d0, rest", "N,M"),
    ],
)
def test_view_becomes_flatten(proto):
    assert ops(assert_repaired(proto, "8.6", by="view-to-flatten")) == ["Flatten"]


@pytest.mark.parametrize(
    ("proto", "shape"),
    [
        (view("N,3,4", "d0, two, rest", "N,2,6"), [0, 2, 6]),
        (view("N,C,4", "d0, d1, two, two", "N,C,2,2"), [0, 0, 2, 2]),
        (view("N,3,4", "rest, d2", "M,4"), [-1, 4]),
    ],
)
def test_any_other_view_gets_a_constant_shape(proto, shape):
    after = assert_repaired(proto, "8.6")
    assert ops(after) == ["Reshape"]
    assert constant(after, after.graph.node[0].input[1]).tolist() == shape


def test_a_view_that_swaps_dynamic_sizes_keeps_computing_them():
    proto = view("N,C,4", "d1, d0, rest", "C,N,4")
    assert "Shape" in ops(assert_repaired(proto, "8.6", feeds=[feed(proto, N=2, C=5), feed(proto, N=3, C=1)]))


def test_a_written_shape_is_not_a_view():
    assert_left_alone(model("(float[N,3,4] x) => (float[N,12] y) { y = Reshape(x, s) }", s=[-1, 12]), "8.6")


def test_fixed_dimensions_of_a_dynamic_model_are_folded():
    text = """(float[N,3,4] x) => (float[N,3,4] y) {
        s = Shape<start=1>(x) p = ReduceProd(s) f = Cast<to=1>(p) y = Div(x, f) }"""
    after = assert_repaired(model(text, 15), "10.3", by="fold-constants")
    assert (ops(after), constant(after, "f").tolist()) == (["Div"], [12])


def test_integer_division_is_folded_toward_zero():
    text = "(float[2] x) => (float[2] y) { q = Div(a, b) f = Cast<to=1>(q) y = Add(x, f) }"
    assert constant(assert_repaired(model(text, a=[-7, 7], b=[2, -2]), "8.6"), "f").tolist() == [-3, -3]


def test_large_weights_are_folded_through_a_chain():
    text = "(float[N,300] x) => (float[N,400] y) { t = Transpose(w) n = Neg(t) y = MatMul(x, n) }"
    after = assert_repaired(model(text, w=random(400, 300)), "8.6")
    assert (ops(after), len(after.graph.initializer)) == (["MatMul"], 1)


@pytest.mark.parametrize(
    "proto",
    [
        model("(float[1] x) => (float[900,900] y) { c = ConstantOfShape(s) y = Add(x, c) }", s=[900, 900]),
        model(
            "(float[N,600] x) => (float[N,600] y) { t = Transpose(w) a = MatMul(x, t) y = MatMul(a, w) }",
            w=random(600, 600),
        ),
        model("(float[N,99] x) => (float[N,99] y) { c = Cast<to=1>(w) y = MatMul(x, c) }", w=random(99, 99, dtype="e")),
        model(
            "(float[1] x) => (float[1,64,90,90] y) { c = Conv(v, w) y = Add(x, c) }",
            v=random(1, 1, 90, 90),
            w=random(64, 1, 1, 1),
        ),
        model(
            """(float[N,4] x) => (float[N,4] y) {
                q = QuantizeLinear(w, s, z) d = DequantizeLinear(q, s, z) y = MatMul(x, d) }""",
            w=random(4, 4),
            s=0.1,
            z=np.int8(0),
        ),
        model("(float[2] x) => (float[2] y) { r = RandomUniformLike(x) y = Add(x, r) }"),
    ],
    ids=["expansion", "shared weights", "half weights", "large layer", "quantization", "random"],
)
def test_what_is_not_folded(proto):
    assert_left_alone(proto, "8.6")


@pytest.mark.parametrize("trt", ["7.1", "10.3", "rtx"])
@pytest.mark.parametrize(
    "layers",
    [
        "a = Conv<pads=[3,3,3,3]>(v, w, c) k = Relu(a)",
        "a = ConvTranspose<pads=[3,3,3,3]>(v, t) k = BatchNormalization(a, c, c, c, c)",
        'a = Resize<mode="cubic">(v, "", scales) p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(a) k = Tile(p, times)',
        "a = Conv<pads=[3,3,3,3]>(v, w) k = LayerNormalization<axis=2>(a, plane)",
    ],
)
def test_layers_of_constants_are_folded(layers, trt):
    weights = {"v": random(1, 2, 16, 20), "w": random(32, 2, 7, 7), "t": random(2, 32, 7, 7), "c": random(32) ** 2}
    others = {"scales": [1.0, 1.0, 2.0, 2.0], "times": [1, 16, 1, 1], "plane": random(16, 20)}
    text = f"(float[N,32,16,20] x) => (float[N,32,16,20] y) {{ {layers} s = Neg(k) y = Add(x, s) }}"
    assert ops(assert_repaired(model(text, 17, **weights, **others), trt, by="fold-constants")) == ["Add"]


def test_a_layer_that_onnxruntime_cannot_compute_stays():
    text = "(float[1,1,2,2] x) => (float[1,1,2,2] y) { k = Conv(v, w) f = Cast<to=1>(k) y = Add(x, f) }"
    proto = model(text, v=np.ones((1, 1, 2, 2)), w=np.ones((1, 1, 1, 1)))  # it has no Conv of DOUBLE
    result, after = repair(proto, "10.3", select=["fold-constants"])
    assert "Conv" in ops(after)
    assert "internal-error" not in {finding.rule for finding in result.remaining}


def test_the_parts_of_shared_weights_are_folded():
    text = """(float[N,800] x) => (float[N,800] y) {
        a = Slice(w, zero, half) b = Slice(w, half, end) h = MatMul(x, a) y = MatMul(h, b) }"""
    after = assert_repaired(model(text, w=random(1600, 800), zero=[0], half=[800], end=[1600]), "8.6")
    assert (ops(after), len(after.graph.initializer)) == (["MatMul", "MatMul"], 2)


def test_a_large_constant_is_folded_where_nothing_else_works():
    text = "(float[1] x) => (float[600,600] y) { c = Expand(v, s) t = CumSum(c, a) y = Add(x, t) }"
    after = assert_repaired(model(text, 11, v=1.5, s=[600, 600], a=0), "7.1", select=["fold-large-constants"])
    assert ops(after) == ["Add"]


def slice_to_the_end(width):
    text = f"(float[N,{width}] x) => (float[N,M] y) {{ y = Slice(x, starts, ends, axes) }}"
    return model(text, starts=[1], ends=[INT64_MAX], axes=[1])


@pytest.mark.parametrize(("width", "end"), [("5", 5), ("W", 2**31 - 1)])
def test_slice_bounds_are_cast_down(width, end):
    after = assert_repaired(slice_to_the_end(width), "8.2", by="int64-weights")
    assert {tensor.data_type for tensor in after.graph.initializer} == {onnx.TensorProto.INT32}
    assert constant(after, after.graph.node[0].input[2]).tolist() == [end]


def test_a_constant_shared_with_a_shape_stays_int64_there():
    text = "(float[3,2] x) => (float[2,2] g, float[2,3] r) { g = Gather(x, k) r = Reshape(x, s) }"
    after = assert_repaired(model(text, k=[2, 1], s=[2, 3]), "8.2")
    assert [constant(after, node.input[1]).dtype for node in after.graph.node] == [np.int32, np.int64]


def test_nothing_is_narrowed_from_release_9():
    assert assert_repaired(slice_to_the_end("5"), "10.3") == slice_to_the_end("5")


def test_a_value_that_does_not_fit_is_an_error():
    proto = model("(int64[2] x) => (int64[2] y) { y = Add(x, k) }", k=2**40)
    (error,) = assert_declined(proto, "8.6")
    assert (error.rule, str(2**40) in error.message) == ("int64-weights", True)
    assert errors(proto, "10.3") == []


def expand_as_in_pytorch(mask="m = Equal(s, minus)"):
    body = f"s = Shape(x) {mask} t = Where(m, ones, s) y = Expand(v, t)"
    text = f"(float[N,3] x, float[1,3] v) => (float[N,3] y) {{ {body} }}"
    constant = {"minus": [-1, -1]} if mask else {"m": [False, True]}
    return model(text, ones=[1, 1], **constant)


@pytest.mark.parametrize(("trt", "stays"), [("7.1", True), ("8.0", True), ("8.2", True), ("8.4", False)])
def test_folding_leaves_no_bool_weights_in_a_shape(trt, stays):
    assert ("Equal" in ops(assert_repaired(expand_as_in_pytorch(), trt))) == stays


@pytest.mark.parametrize("mask", ["", "z = Add(minus, ones) m = Cast<to=9>(z)"])
def test_a_shape_is_not_computed_through_a_cast_to_bool(mask):
    proto = expand_as_in_pytorch(mask)
    assert [(error.rule, error.stage) for error in errors(proto, "8.2")] == [("shape-tensor", "build")]
    assert "Where" not in ops(assert_repaired(proto, "8.2"))
    assert not errors(proto, "8.4")


@pytest.mark.parametrize(
    ("call", "k", "is_spoiled"),
    [
        ("Min(x, k)", 2**40, False),
        ("Max(x, k)", 2**40, True),
        ("Clip(x, k)", -(2**40), False),
        ("Clip(x, k)", 2**40, True),
    ],
)
def test_a_huge_bound_is_harmless_only_on_its_open_side(call, k, is_spoiled):
    proto = model(f"(int64[N] x) => (int64[N] y) {{ y = {call} }}", k=k)
    assert ("int64-weights" in {error.rule for error in errors(proto, "8.6")}) == is_spoiled
