"""Which inputs are shape tensors, held to what TensorRT-RTX's parser says of them."""

import numpy as np
import pytest

from corpus import rtx
from onnxfix.builders.model_inputs import model_inputs
from tests.support import feed, model, random

pytestmark = pytest.mark.skipif(not rtx.INSTALLABLE, reason="TensorRT-RTX is not published for this machine")

WEIGHTS = {"zero": [0], "one": [1], "two": [2], "first": 0, "step": 1, "on_off": [0.0, 1.0], "yes": True}
LOOP = "Loop(n, yes, x) <body = b (int64 i, bool c, float[4,6] v) => (bool d, float[4,6] w{}) {{ {} }}>"
STEP = "d = Identity(c)  w = Tanh(v)"


def branch(then, otherwise):
    return (
        f"<then_branch = t () => (float[?,?] a) {{ {then} }}, else_branch = e () => (float[?,?] b) {{ {otherwise} }}>"
    )


# The declaration of the input `n`, its values, and the nodes.
GRAPHS = {
    "Reshape": ("int64[2]", [3, 8], "y = Reshape(x, n)"),
    "Expand": ("int64[3]", [2, 4, 6], "y = Expand(x, n)"),
    "Tile": ("int64[2]", [2, 1], "y = Tile(x, n)"),
    "ConstantOfShape": ("int64[2]", [4, 6], "c = ConstantOfShape(n)  y = Add(x, c)"),
    "Slice's start": ("int64[1]", [1], "y = Slice(x, n, two, zero)"),
    "Slice's end": ("int64[1]", [2], "y = Slice(x, zero, n, zero)"),
    "Slice's step": ("int64[1]", [1], "y = Slice(x, zero, two, zero, n)"),
    "Pad's amounts": ("int64[4]", [1, 1, 1, 1], "y = Pad(x, n)"),
    "Pad's value": ("int32", 1, "c = Cast<to=1>(n)  p = Constant<value_ints=[1,1,1,1]>()  y = Pad(x, p, c)"),
    "Split": ("int64[2]", [1, 3], "y, z = Split(x, n)"),
    "TopK": ("int64[1]", [2], "y, z = TopK(x, n)"),
    "Resize's sizes": ("int64[2]", [8, 12], "y = Resize(x, , , n)"),
    "Range's limit": ("int64", 5, "r = Range(first, n, step)  y = Cast<to=1>(r)"),
    "OneHot's depth": ("int64", 5, "i = ArgMax(x)  y = OneHot(i, n, on_off)"),
    "arithmetic": (
        "int64[1]",
        [3],
        "s = Shape<end=1>(x)  m = Mul(n, s)  t = Concat<axis=0>(m, two)  y = Reshape(x, t)",
    ),
    "INT32": ("int32[2]", [3, 8], "s = Cast<to=7>(n)  y = Reshape(x, s)"),
    "the greatest of some lengths": ("int64[3]", [1, 2, 3], "m = ReduceMax(n)  y = Slice(x, zero, m, zero)"),
    "a pick from a table": ("int64[1]", [0], "m = Gather(two, n)  y = Slice(x, zero, m, zero)"),
    "only its size": ("int64[3]", [1, 2, 3], "s = Shape(n)  y = Slice(x, zero, s, zero)"),
    "Gather's indices": ("int64[2]", [0, 1], "y = Gather(x, n)"),
    "plain data": ("int64[6]", [1] * 6, "c = Cast<to=1>(n)  y = Add(x, c)"),
    "a trip count": ("int64", 3, "y = " + LOOP.format("", STEP)),
    "a trip count with rows": ("int64", 3, "z, y = " + LOOP.format(", float[4,6] r", STEP + "  r = Neg(v)")),
    "inside a branch": (
        "int64[2]",
        [4, 6],
        "m = ReduceMax<keepdims=0>(x)  c = Cast<to=9>(m)  y = If(c) " + branch("a = Reshape(x, n)", "b = Neg(x)"),
    ),
    "a condition": ("int64", 1, "c = Equal(n, step)  y = If(c) " + branch("a = Tanh(x)", "b = Neg(x)")),
    "a condition of sizes": (
        "int64",
        1,
        "c = Equal(n, step)  y = If(c) " + branch("a = Slice(x, zero, two, zero)", "b = Neg(x)"),
    ),
    "a switch of sizes": ("bool", True, "y = If(n) " + branch("a = Slice(x, zero, two, zero)", "b = Neg(x)")),
    "a choice of a size": ("int64[1]", [1], "c = Equal(n, one)  m = Where(c, one, two)  y = Slice(x, zero, m, zero)"),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_the_parser_agrees(name):
    declared, values, nodes = GRAPHS[name]
    used = {key: content for key, content in WEIGHTS.items() if key in nodes}
    proto = model(f"(float[4,6] x, {declared} n) => (float[] y) {{ {nodes} }}", 17, **used)
    verdict = rtx.build(proto, [feed(proto, x=random(4, 6), n=np.array(values))])
    assert verdict.accepted or verdict.stage == "build", verdict
    assert {each.name for each in model_inputs(proto) if each.is_shape_tensor} == verdict.shape_inputs, verdict
