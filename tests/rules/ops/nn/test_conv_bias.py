"""A bias that does not have one number for each filter, and a convolution of constants."""

import numpy as np
import pytest

from tests.support import assert_left_alone, assert_repaired, assert_same_outputs, errors, model, ops, random, repair


def biased(op, bias, filters=2):
    kernel = random(filters, 3, 1, 1) if op == "Conv" else random(3, filters, 1, 1)
    text = f"(float[1,3,5,5] x) => (float[1,{filters},5,5] y) {{ y = {op}(x, w, b) }}"
    return model(text, w=kernel, b=np.array(bias, np.float32))


@pytest.mark.parametrize("trt", ["7.1", "rtx"])
@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize(
    ("bias", "meant"), [([0, 0, 0], [0, 0]), ([3], [3, 3]), (3, [3, 3]), ([[[1]], [[2]]], [1, 2]), ([], [0, 0])]
)
def test_a_bias_whose_meaning_is_plain(bias, meant, op, trt):
    result, after = repair(biased(op, bias), trt)
    assert result.ok and "conv-bias" in {fix.rule for fix in result.fixes}
    assert_same_outputs(biased(op, meant), after)


def test_a_bias_whose_meaning_is_not():
    (error,) = errors(biased("Conv", [1, 2, 3]), "rtx")
    assert (error.rule, error.stage, error.fixable) == ("conv-bias", "parse", False)


def test_a_scalar_serves_one_filter_from_8_0():
    assert_left_alone(biased("Conv", 3, filters=1), "rtx")
    assert errors(biased("Conv", 3, filters=1), "7.2")
    assert errors(biased("ConvTranspose", 3, filters=1), "rtx")


@pytest.mark.parametrize("trt", ["7.0", "7.1"])
@pytest.mark.parametrize("data", ["z", "filled"])
def test_a_convolution_of_weights_is_folded(data, trt):
    nodes = f"filled = ConstantOfShape<value=float[1] {{0.5}}>(dims)  c = Conv({data}, w)  y = Add(x, c)"
    weights = {"dims": [1, 2, 4, 4], "z": random(1, 2, 4, 4), "w": random(3, 2, 1, 1)}
    proto = model(f"(float[1,3,4,4] x) => (float[1,3,4,4] y) {{ {nodes} }}", 11, **weights)
    assert ops(assert_repaired(proto, trt)) == ["Add"]


@pytest.mark.parametrize("trt", ["7.0", "7.1"])
def test_a_convolution_that_is_too_large_to_fold_reads_its_weights_through_an_identity(trt):
    weights = {"z": random(1, 2, 30, 30), "w": random(400, 2, 1, 1)}
    text = "(float[1,400,30,30] x) => (float[1,400,30,30] y) { c = Conv(z, w)  y = Add(x, c) }"
    after = assert_repaired(model(text, 11, **weights), trt)
    assert ops(after) == ["Identity", "Conv", "Add"]
