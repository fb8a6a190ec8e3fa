"""Other forms of an If and of a recurrent layer, for a builder that fails on the usual one."""

import numpy as np
import pytest

from tests.builders.faulty import merged_decoder
from tests.support import assert_declined, assert_left_alone, assert_repaired, feed, model, ops, random, repair

from .graphs import branch, every_way, graph

FLAT, STEPS = "if-flat-outputs", "unroll-recurrent"


def decoder_feeds(proto):
    sizes = [{"B": 2, "S": 3, "P": 4}, {"B": 1, "S": 1, "P": 0}, {"B": 3, "S": 0, "P": 0}]
    return [feed(proto, use_cache=[taken], **each) for each in sizes for taken in (True, False)]


def test_a_merged_decoder_builds_with_both_branches():
    proto = merged_decoder()
    after = assert_repaired(proto, "rtx", FLAT, decoder_feeds(proto)[:4])
    assert "If" in ops(after)
    assert_repaired(proto, "10.3", FLAT, decoder_feeds(proto), force=FLAT)
    assert_left_alone(proto, "10.3")


def test_only_the_outputs_that_differ_become_flat():
    text = """(float[B,2,S,4] x, float[B,2,P,4] past, bool[1] use_cache)
        => (float[B,2,S,4] y, float[B,2,T,4] k, float[B,2,T,4] v) { y, k, v = If(use_cache) <
            then_branch = t () => (float[B,2,S,4] ty, float[B,2,T,4] tk, float[B,2,T,4] tv) {
                ty = Relu(x) tk = Concat<axis = 2>(past, ty) n = Neg(past) tv = Concat<axis = -2>(n, x) },
            else_branch = e () => (float[B,2,S,4] ey, float[B,2,T,4] ek, float[B,2,T,4] ev) {
                ey = Tanh(x) ek = Exp(x) ev = Abs(x) }> }"""
    proto = model(text, 18)
    assert ops(assert_repaired(proto, "rtx", FLAT, decoder_feeds(proto)[:4])).count("Reshape") == 2


def test_an_axis_that_may_be_empty_leaves_no_size_to_infer():
    (left,) = assert_declined(graph(branch("y", "c", "@ = Concat<axis=0>(x, x)"), "N,K"), "rtx")
    assert left.rule == "if-branches"


def test_flat_outputs_do_not_hide_sizes_that_the_release_refuses():
    proto = graph(branch("y", "c", "@ = Concat<axis=1>(x, x)"), "N,3")
    assert_repaired(proto, "rtx", FLAT, every_way((2, 5)))
    for trt in ("8.6", "10.3"):
        assert [error.rule for error in assert_declined(proto, trt, force=FLAT)] == ["if-branches"]


def recurrent(op, direction="forward", steps=3, more=""):
    count, width = 1 + (direction == "bidirectional"), 2 * {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    state = f"float[{count},batch,2]"
    cell, c, c0 = (f", {state} c", ", c", ", h0") if op == "LSTM" else ("", "", "")
    text = f"""(float[{steps},batch,4] x, {state} h0) => (float[{steps},{count},batch,2] y, {state} h{cell}) {{
        y, h{c} = {op}<hidden_size = 2, direction = "{direction}"{more}>(x, w, r, bias, "", h0{c0}) }}"""
    return model(text, 14, w=random(count, width, 4), r=random(count, width, 2, seed=1), bias=random(count, 2 * width))


@pytest.mark.parametrize("trt", ["8.2", "rtx"])
@pytest.mark.parametrize(
    ("op", "direction", "more"),
    [
        ("LSTM", "bidirectional", ""),
        ("GRU", "reverse", ""),
        ("GRU", "bidirectional", ", linear_before_reset = 1"),
        ("RNN", "forward", ""),
    ],
)
def test_a_recurrent_layer_is_unrolled(op, direction, more, trt):
    proto = recurrent(op, direction, more=more)
    assert_left_alone(proto, trt)
    assert op not in ops(assert_repaired(proto, trt, STEPS, force=STEPS))


def test_unrolled_steps_without_an_initial_state():
    text = "(float[2,batch,4] x) => (float[1,batch,2] h) { y, h = LSTM<hidden_size = 2>(x, w, r) }"
    proto = model(text, 14, w=random(1, 8, 4), r=random(1, 8, 2))
    feeds = [{"x": random(2, 3, 4)}, {"x": np.zeros((2, 1, 4), np.float32)}]
    assert "LSTM" not in ops(assert_repaired(proto, "10.3", STEPS, feeds, force=STEPS))


@pytest.mark.parametrize(
    ("proto", "reason"), [(recurrent("LSTM", steps="T"), "dynamic"), (recurrent("GRU", more=", clip = 1.0"), "a clip")]
)
def test_steps_that_cannot_be_written_out(proto, reason):
    result, after = repair(proto, "10.3", force=STEPS)
    assert after == proto and reason in result.remaining[0].message
