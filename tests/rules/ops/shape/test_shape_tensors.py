import numpy as np
import pytest

from tests.support import assert_declined, assert_left_alone, assert_repaired, errors, feed, model, ops

from .helpers import BUILD, PARSE, found

CROP = "(float[N,T] x) => (float[N,M] y) { shape = Shape(x) t = Gather(shape, one) %s y = Slice(x, zero, end, one) }"
IN_FLOATS = "f = Cast<to=1>(t) part = Mul(f, share) low = Floor(part) end = Cast<to=7>(low)"


def cropped(body, opset=11, **weights):
    return model(CROP % body, opset, zero=[0], one=[1], **weights)


def test_floats_that_feed_a_shape():
    proto = cropped(IN_FLOATS, share=0.75)
    assert [(f.op, f.stage) for f in errors(proto, "8.2")] == [("Floor", "build")]
    assert "Floor" not in ops(assert_repaired(proto, "8.2", "shape-tensor"))
    assert_left_alone(proto, "8.4")


def test_floats_that_round_inexactly():
    assert assert_declined(cropped(IN_FLOATS, share=0.3), "8.2")[0].rule == "shape-tensor"


def test_a_matrix_that_feeds_a_shape():
    proto = cropped("m = Reshape(t, square) end = Reshape(m, one)", square=[1, 1])
    assert found(proto, "8.4", "shape-tensor") == BUILD
    assert_repaired(proto, "8.4", "shape-tensor")
    assert_left_alone(proto, "8.5")


def test_a_layer_that_computes_no_shape():
    proto = cropped("best = ArgMax<axis=1, keepdims=0>(x) end = Gather(best, zero)")
    assert [f.op for f in assert_declined(proto, "8.6")] == ["ArgMax"]
    assert_left_alone(proto, "rtx")


def test_one_hot_that_feeds_a_shape():
    text = """(float[1,3] x, float[N] z) => (float[N,3] y) {
        n = Shape(z) values = Concat<axis=0>(one, n) hot = OneHot(zero, two, values)
        repeats = Reshape(hot, flat) y = Tile(x, repeats) }"""
    proto = model(text, zero=[0], one=[1], two=2, flat=[-1])
    assert [(f.op, f.stage) for f in errors(proto, "8.6")] == [("OneHot", "parse")]
    assert_repaired(proto, "8.6", "shape-tensor")


@pytest.mark.parametrize(("dtype", "expected"), [("float", PARSE), ("int32", {("warning", "build")})])
def test_an_input_that_feeds_a_shape(dtype, expected):
    text = f"(float[8] x, {dtype}[1] size) => (float[M] y) {{ end = Cast<to=7>(size) y = Slice(x, zero, end) }}"
    assert found(model(text, zero=[0]), "8.6", "shape-tensor") == expected


def test_a_shape_of_dynamic_length():
    proto = model("(float[8] x, int64[K] shape) => (float[A,B] y) { y = Reshape(x, shape) }")
    assert found(proto, "8.6", "shape-tensor") == BUILD
    assert found(proto, "rtx", "shape-tensor") == PARSE


def test_the_chain_around_expand():
    text = """(float[1,3] x, float[N,3] z) => (float[N,3] y) {
        shape = Shape(z) kept = Equal(shape, minus) sizes = Where(kept, ones, shape) y = Expand(x, sizes) }"""
    proto = model(text, 11, minus=[-1, -1], ones=[1, 1])
    assert set(ops(assert_repaired(proto, "7.0", "rebuild-sizes"))).isdisjoint({"Equal", "Where"})


def test_a_refused_operator_on_sizes():
    proto = cropped("rest = Mod(t, four) end = Sub(t, rest)", four=[4])
    assert_repaired(proto, "7.1", "rebuild-sizes", [feed(proto, T=size) for size in (4, 7, 9)])
    assert_left_alone(proto, "8.5")


def counted(dtype, inputs, **weights):
    number = {"float": 1, "int32": 6, "int64": 7}[dtype]
    text = f"(float[N] x) => ({dtype}[M] y) {{ size = Size(x) n = Cast<to={number}>(size) y = Range({inputs}) }}"
    return model(text, 11, **{name: np.dtype(dtype.replace("float", "float32")).type(v) for name, v in weights.items()})


@pytest.mark.parametrize(("start", "step"), [(0, 1), (1, 2), (0.5, 0.5)])
def test_float_range(start, step):
    proto = counted("float", "start, n, step", start=start, step=step)
    assert found(proto, "8.2", "range-form") == PARSE
    assert_repaired(proto, "8.2", "range-form")
    assert_left_alone(proto, "8.4")


@pytest.mark.parametrize(("dtype", "trt"), [("int64", "7.0"), ("int64", "7.1"), ("int32", "10.3")])
@pytest.mark.parametrize(("limit", "step"), [(11, 2), (-1, -1)])
def test_range_with_a_computed_start(dtype, trt, limit, step):
    proto = counted(dtype, "n, limit, step", limit=limit, step=step)
    assert_repaired(proto, trt, "range-form")
    assert_left_alone(proto, "8.2")


@pytest.mark.parametrize(
    ("dtype", "nodes"),
    [
        ("bool", "end = Where(n, one, two)"),
        ("bool", "end = Cast<to=7>(n)"),
        ("uint8", "end = Cast<to=7>(n)"),
        ("int8", "end = Cast<to=7>(n)"),
        (
            "bool",
            """end = If(n) <then_branch = t () => (int64[1] a) { a = Identity(one) },
                            else_branch = e () => (int64[1] b) { b = Identity(two) }>""",
        ),
    ],
)
def test_a_narrow_input_that_feeds_a_shape(dtype, nodes):
    text = f"(float[8] x, {dtype}[1] n) => (float[M] y) {{ {nodes}  y = Slice(x, zero, end) }}"
    proto = model(text, zero=[0], one=[1], two=[2])
    assert found(proto, "rtx", "shape-tensor") == PARSE
    assert_repaired(proto, "rtx", "shape-tensor")
