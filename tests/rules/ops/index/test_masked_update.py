"""Assignments through a mask, in the forms that PyTorch's two exporters write."""

from itertools import pairwise

import numpy as np
import pytest

from tests.edges import assert_exact
from tests.support import assert_declined, assert_left_alone, assert_repaired, model, ops, random, repair

WEIGHTS = {
    **{"zero": [0], "one": [1], "two": [2], "three": [3], "last": [-1], "column": [-1, 1], "first": 0, "step": 1},
    **{"e": random(1, 4), "w": random(4, 4, seed=1), "half": 0.5, "pair": [1, 1]},
}

# `rows` is x[mask], and `places` lists every element of those rows.
ROWS = "found = NonZero(mask)  at = Transpose(found)  rows = GatherND(x, at)"
PLACES = """
    sizes = Shape(x)  deep = Unsqueeze(mask, two)  wide = Expand(deep, sizes)
    every = NonZero(wide)  places = Transpose(every)
"""
STORES = {
    "by row": "y = ScatterND(x, at, new)",
    "sliced": f"""{PLACES} flat = Reshape(new, last)  listed = Shape(places)  count = Gather(listed, zero)
        used = Slice(flat, zero, count, zero)  y = ScatterND(x, places, used)""",
    "expanded": f"""{PLACES} line = Reshape(mask, last)  ones = Cast<to=7>(line)  count = ReduceSum(ones)
        width = Slice(sizes, two, three)  wanted = Concat<axis=0>(count, width)
        all = Expand(new, wanted)  flat = Reshape(all, last)  y = ScatterND(x, places, flat)""",
}
ROW_BY_ROW = [
    "{0} = Add({1}, e)",
    "{0} = Mul({1}, rows)",
    "{0} = Tanh({1})",
    "{0} = MatMul({1}, w)",
    "{0} = Softmax<axis=1>({1})",
    "{0}_sum = ReduceSum({1}, one)  {0} = Sub({1}, {0}_sum)",
    "{0}_a, {0}_b = Split<axis=1>({1})  {0} = Concat<axis=1>({0}_b, {0}_a)",
    "{0}_z = Neg(x)  {0}_other = GatherND({0}_z, at)  {0} = Max({1}, {0}_other)",
]


def graph(body, inputs="float[N,T,4] x, bool[N,T] mask", output="float[N,T,4] y", opset=16, **weights):
    return model(f"({inputs}) => ({output}) {{ {body} }}", opset, **WEIGHTS | weights)


def update(formula, store="by row", **how):
    return graph(f"{ROWS} {formula} {STORES[store]}", **how)


def feeds(**others):
    """Masks that hold here and there, nowhere and everywhere."""
    masks = [random(2, 5, seed=3) > 0, np.zeros((2, 3), bool), np.ones((2, 2), bool)]
    return [{"x": random(*mask.shape, 4), "mask": mask, **others} for mask in masks]


@pytest.mark.parametrize("trt", ["7.1", "8.2", "rtx"])
@pytest.mark.parametrize("store", STORES)
def test_adding_to_the_selected_rows(store, trt):
    after = assert_repaired(update("new = Add(rows, e)", store), trt, "masked-update", feeds())
    assert not {"NonZero", "ScatterND", "GatherND"} & set(ops(after))


@pytest.mark.parametrize("source", ["half", "e"])
def test_one_value_for_all_places(source):
    assert_repaired(update(f"new = Identity({source})", "expanded"), "rtx", "masked-update", feeds())


@pytest.mark.parametrize("seed", range(20))
def test_random_formulas_of_each_row(seed):
    rng = np.random.default_rng(seed)
    names = ["rows", *(f"t{index}" for index in range(rng.integers(3))), "new"]
    steps = (rng.choice(ROW_BY_ROW).format(new, old) for old, new in pairwise(names))
    proto = update(" ".join(steps), rng.choice(list(STORES)))
    assert "NonZero" not in ops(assert_exact(proto, "8.2", *feeds()))


def test_a_mask_of_another_size_than_the_data():
    proto = update("new = Add(rows, e)", inputs="float[N,T,4] x, bool[N,S] mask")
    masks = [[[1, 0]], [[0, 1, 1, 0, 0]], np.zeros((1, 0))]
    assert_exact(proto, "8.2", *({"x": random(1, 3, 4), "mask": np.array(mask, bool)} for mask in masks))


def test_a_mask_that_broadcasts_over_the_batch():
    proto = update("new = Identity(half)", "expanded", inputs="float[N,T,4] x, bool[M,T] mask")
    assert_exact(proto, "8.2", {"x": random(1, 3, 4), "mask": np.array([[1, 0, 1]], bool)}, *feeds())


@pytest.mark.parametrize("trt", ["7.1", "8.2"])
def test_what_the_other_elements_would_give_is_not_seen(trt):
    body = """mask = Greater(x, half)  found = NonZero(mask)  at = Transpose(found)
        old = GatherND(x, at)  new = Log(old)  y = ScatterND(x, at, new)"""
    assert_exact(graph(body, "float[N,3] x", "float[N,3] y"), trt, {"x": np.float32([[-1, 0, 2], [3, -4, 0]])})


def test_a_mask_of_numbers():
    proto = update("new = Add(rows, e)", inputs="float[N,T,4] x, float[N,T] mask")
    assert_exact(proto, "8.2", {"x": random(1, 4, 4), "mask": np.float32([[0, -0.0, -2, 0.25]])})


@pytest.mark.parametrize("trt", ["8.2", "rtx"])
def test_updates_that_come_as_a_list(trt):
    proto = update("new = Identity(u)", "sliced", inputs="float[N,T,4] x, bool[N,T] mask, float[K,4] u")
    assert_repaired(proto, trt, "masked-update", feeds(u=random(11, 4)))
    assert_exact(proto, "8.2", feeds(u=random(0, 4))[1])


def test_a_mask_over_the_second_axis():
    body = """found = NonZero(mask)  at = Squeeze(found, zero)  old = Gather<axis=1>(x, at)  new = Add(old, half)
        sizes = Shape(x)  batch = Gather(sizes, first)  counted = Range(first, batch, step)
        samples = Reshape(counted, column)  both = Add(samples, found)  grid = Shape(both)
        i = Expand(samples, grid)  j = Expand(found, grid)  a = Unsqueeze(i, last)  b = Unsqueeze(j, last)
        places = Concat<axis=-1>(a, b)  y = ScatterND(x, places, new)"""
    given = [{"x": random(2, 3, 4), "mask": np.array(mask, bool)} for mask in ([1, 0, 1], [0, 0, 0], [0, 1, 0])]
    assert_repaired(graph(body, "float[N,T,4] x, bool[T] mask"), "8.2", "masked-update", given)


@pytest.mark.parametrize(
    ("reduction", "dtype"), [("add", "float"), ("mul", "float"), ("max", "float"), ("min", "int32"), ("add", "bool")]
)
def test_reductions(reduction, dtype):
    body = f"""found = NonZero(mask)  at = Transpose(found)  new = GatherND(z, at)
        y = ScatterND<reduction="{reduction}">(x, at, new)"""
    proto = graph(body, f"{dtype}[2,4] x, {dtype}[2,4] z, bool[2,4] mask", f"{dtype}[2,4] y", 18)
    fed = {"x": np.array([[0, 0, 2, 3]] * 2), "z": np.array([[0, 5, 0, 1]] * 2), "mask": np.array([[1] * 4, [0] * 4])}
    assert_repaired(proto, "rtx", "masked-update", [fed])


@pytest.mark.parametrize(
    "formula",
    [
        "new = Softmax<axis=0>(rows)",
        "sum = ReduceSum(rows, zero)  new = Sub(rows, sum)",
        "new = CumSum(rows, first)",
        "turned = Transpose(rows)  square = MatMul(turned, rows)  new = MatMul(rows, square)",
        "back = Slice(mask, last, far, one, last)  f = NonZero(back)  t = Transpose(f)  new = GatherND(x, t)",
        "whole = Cast<to=6>(rows)  same = Div(whole, whole)  new = Cast<to=1>(same)",
    ],
)
def test_rows_that_depend_on_others_or_may_fail_are_declined(formula):
    assert_declined(update(formula, far=[-99]), "8.2")


def test_coordinates_in_another_order_are_no_mask():
    body = """found = NonZero(mask)  at = Transpose(found)  i, j = Split<axis=1>(at, pair)
        new = GatherND(x, at)  swapped = Concat<axis=1>(j, i)  y = ScatterND(x, swapped, new)"""
    square = {"inputs": "float[3,3,4] x, bool[3,3] mask", "output": "float[3,3,4] y"}
    assert_declined(graph(body, **square), "8.2")
    assert repair(graph(body.replace("(j, i)", "(i, j)"), **square), "8.2")[0].ok


def test_a_mask_that_is_written_twice_is_verified():
    body = """mask = Greater(x, half)  found = NonZero(mask)  at = Transpose(found)  new = GatherND(z, at)
        again = Greater(x, half)  every = NonZero(again)  places = Transpose(every)  y = ScatterND(x, places, new)"""
    proto = graph(body, "float[3,5,4] x, float[3,5,4] z", "float[3,5,4] y")
    assert_repaired(proto, "8.2", "masked-update")
    assert repair(proto, "8.2", verify=True)[0].verification.status == "verified"


def by_coordinates(width):
    """`i, j = torch.where(mask); x[i, j] += e`, from the TorchScript exporter."""
    body = """found = NonZero(mask)  at = Transpose(found)  i = Gather<axis=1>(at, first)  j = Gather<axis=1>(at, step)
        flat = Flatten<axis=2>(x)  offset = Mul(i, width)  index = Add(j, offset)  rows = Gather(flat, index)
        new = Add(rows, e)  y = ScatterND(x, at, new)"""
    return graph(body, "float[N,5,4] x, bool[N,5] mask", "float[N,5,4] y", width=[width])


@pytest.mark.parametrize("trt", ["8.2", "rtx"])
def test_rows_that_are_gathered_by_a_flat_index(trt):
    assert_repaired(by_coordinates(5), trt, "masked-update")
    assert repair(by_coordinates(5), trt, verify=True)[0].verification.status == "verified"


def test_a_flat_index_of_another_width_is_declined():
    assert_declined(by_coordinates(4), "8.2")


def test_a_release_with_nonzero_keeps_it():
    assert_left_alone(update("new = Neg(rows)"), "10.3")
