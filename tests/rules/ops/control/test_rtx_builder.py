"""Control flow that TensorRT-RTX parses, and its builder fails on. Each model is really built, before and after."""

import numpy as np
import pytest

from tests.support import assert_declined, assert_left_alone, assert_repaired, errors, model, ops, random

from .graphs import branch, every_way, graph, loop

ENCODER = loop("q", ["x"], "@ = Tanh($0)")
RNN = "a = Unsqueeze(x, front)  steps, h = RNN<hidden_size=3>(a, w, w)"
WEIGHTS = {"front": [0], "w": random(1, 3, 3), "same": [2, 3], "flat": [1, 6], "twice": [2.0, 1.0], "wider": [1.0, 2.0]}


def repaired(nodes, by, rows=(2, 2)):
    proto = graph(nodes, "2,3" if rows == (2, 2) else "N,3", **WEIGHTS)
    assert by in {error.rule for error in errors(proto, "rtx", every_way(rows))}
    assert by not in {error.rule for error in errors(proto, "10.16")}
    after = assert_repaired(proto, "rtx", feeds=every_way(rows))
    assert after.opset_import[0] == proto.opset_import[0]
    return after


def accepted(nodes, rows=(2, 2)):
    assert not errors(graph(nodes, "2,3" if rows == (2, 2) else "N,3", **WEIGHTS), "rtx", every_way(rows))


@pytest.mark.parametrize(
    "nodes",
    [
        ENCODER + loop("y", ["x"], "@ = Add($0, q)"),
        branch("q", "c") + loop("y", ["x"], "@ = Max($0, q)"),
        RNN + loop("y", ["x"], "p = Unsqueeze($0, front)  sum = Add(p, h)  @ = Squeeze(sum, front)"),
    ],
)
def test_an_earlier_result_enters_a_loop_through_an_identity(nodes):
    repaired(nodes, "control-output-in-loop")


@pytest.mark.parametrize("body", ["@ = Add(q, $0)", "p = Neg(q)  @ = Add($0, p)"])
def test_other_ways_into_a_loop_build(body):
    accepted(ENCODER + loop("y", ["x"], body))


@pytest.mark.parametrize(
    "inner",
    [
        loop("@, unused", ["x"], "@ = Tanh($0)", "@ = Neg($0)"),
        loop("@, unused", ["x", "x"], "@ = Tanh($0)", "@ = Neg($1)"),
        loop("@, unused", ["x", "x"], "@ = Add($0, $1)", "@ = Neg($1)"),
        RNN + "  @ = Squeeze(h, front)",
        """@, unused = If(d) <then_branch = p () => (float[?,?] p1, float[?,?] p2) { p1 = Relu(x)  p2 = Tanh(x) },
            else_branch = q () => (float[?,?] q1, float[?,?] q2) { q1 = Neg(x)  q2 = Sin(x) }>""",
        """rows = Unsqueeze(x, front)  @, unused = Scan(x, rows) <num_scan_inputs=1, scan_output_axes=[1],
            body = s (float[2,3] old, float[2,3] row) => (float[2,3] new, float[2,3] out) {
                new = Add(old, row)  out = Neg(row) }>""",
    ],
    ids=["scan output", "carried value", "carried value that the body needs", "RNN", "If", "Scan"],
)
def test_an_unused_last_output_inside_an_if(inner):
    assert "If" in ops(repaired(branch("y", "c", inner), "nested-control-flow"))
    accepted(inner.replace("@", "y"))


def test_an_unused_first_output_inside_an_if_builds():
    accepted(branch("y", "c", loop("unused, @", ["x", "x"], "@ = Tanh($0)", "@ = Add($0, $1)")))


@pytest.mark.parametrize(
    "body",
    [
        "e = Tanh(x)  t = Neg(e)  @ = Add($0, t)",
        "t = ReduceSum<keepdims=0>(x)  @ = Add($0, t)",
        branch("p", "d", "@ = Relu($0)", "@ = Neg($0)") + "  @ = Tanh(p)",
    ],
)
def test_a_loop_in_an_if_that_reads_a_computed_tensor_is_unrolled(body):
    after = repaired(branch("y", "c", loop("@", ["x"], body)), "nested-control-flow")
    assert "Loop" not in {node.op_type for attribute in after.graph.node[-1].attribute for node in attribute.g.node}
    accepted(loop("y", ["x"], body))


def test_a_loop_in_an_if_may_read_one_layer():
    accepted(branch("y", "c", loop("@", ["x"], "t = Neg(x)  @ = Add($0, t)")))


def test_nested_ifs_of_dynamic_size():
    nodes = branch("y", "c", branch("@", "d"))
    repaired(nodes, "nested-control-flow", rows=(2, 5))
    accepted(nodes)


def test_a_top_k_of_a_dynamic_size_inside_an_if_asks_for_a_shape():
    top = "dims = Shape<end=1>(x)  @, at = TopK<axis=0>(x, dims)"
    (error,) = errors(graph(branch("y", "c", top), "N,3"), "rtx", every_way((2, 5)))
    assert (error.rule, error.fixable, "--shape" in error.advice) == ("nested-control-flow", False, True)
    accepted(branch("y", "c", top))


def test_a_reshape_that_changes_nothing_after_a_loop():
    assert ops(repaired(ENCODER + "  y = Reshape(q, same)", "reshaped-loop-output")) == ["Loop", "Identity"]
    accepted(ENCODER + "  y = Reshape(q, flat)")


@pytest.mark.parametrize("before", [ENCODER, branch("q", "c")])
def test_a_resize_of_a_dynamic_axis_after_control_flow(before):
    assert "Resize" not in ops(repaired(before + '  y = Resize(q, "", twice)', "resize-after-control-flow", (2, 5)))
    accepted(before + '  y = Resize(q, "", wider)', rows=(2, 5))


def beside_if(condition, last):
    nodes = f"sum = ReduceSum<keepdims=0>(x)  positive = Greater(sum, zero)  {branch('q', condition)}  {last}"
    return model(f"(float[N,3] x, bool c, bool d) => (float[?,?] q, float[?,?] y) {{ {nodes} }}", zero=0.0)


def test_an_output_of_a_new_size_beside_an_if():
    feeds = every_way((2, 5))
    assert_repaired(beside_if("positive", "y = Concat<axis=0>(x, x)"), "rtx", "sized-output-beside-if", feeds)
    assert not errors(beside_if("c", "y = Concat<axis=0>(x, x)"), "rtx", feeds)
    assert not errors(beside_if("positive", "y = Concat<axis=0>(q, q)"), "rtx", feeds)


@pytest.mark.parametrize(
    "last", ["y = Flatten<axis=0>(x)", "twice = Constant<value_ints=[2, 1]>()  y = Tile(x, twice)"]
)
def test_a_layer_that_is_told_its_size_builds_beside_an_if(last):
    assert not errors(beside_if("positive", last), "rtx", every_way((2, 5)))


LONGER = "@ = Concat<axis=0>(x, x)"


def test_branches_of_other_sizes_build_on_rtx_alone():
    accepted(branch("y", "c", LONGER))
    assert [error.rule for error in errors(graph(branch("y", "c", LONGER)), "10.3")] == ["if-branches"]


@pytest.mark.parametrize(
    ("nodes", "dims"),
    [
        (branch("y", "c", LONGER), "N,K"),
        (branch("q", "c", LONGER) + loop("y", ["q"], "@ = Neg($0)"), "2,3"),
    ],
    ids=["beside a size that may be 0", "into a loop"],
)
def test_branches_of_other_sizes_that_fail(nodes, dims):
    left = assert_declined(graph(nodes, dims), "rtx")
    assert [(error.rule, error.stage) for error in left] == [("if-branches", "build")]


def test_branches_from_two_inputs_share_the_size_that_they_name_alike():
    choice = branch("y", "c", "@ = Neg(w)")
    proto = model(f"(float[N,3] x, float[N,6] w, bool c, bool d) => (float[?,?] y) {{ {choice} }}")
    assert [(error.rule, error.stage) for error in errors(proto, "rtx")] == [("if-branches", "build")]


def test_bytes_that_an_if_hands_to_another_node_stop_the_parser():
    text = """(float[2,3] x, bool c, bool d) => (float[2,3] y) { bytes = If(c) <
        then_branch = t () => (uint8[2,3] a) { p = Abs(x)  a = Cast<to=2>(p) },
        else_branch = e () => (uint8[2,3] b) { q = Relu(x)  b = Cast<to=2>(q) }>
        y = Cast<to=1>(bytes) }"""
    assert ("If", "parse") in {(error.op, error.stage) for error in errors(model(text), "rtx", every_way((2, 2)))}


def two_integers(second):
    text = f"""(float[2,3] x, bool c, bool d) => (int64 u, int64 v) {{ u, v = If(c) <
        then_branch = t () => (int64 a, int64 b) {{ a = Identity(four)  b = Identity({second}) }},
        else_branch = e () => (int64 p, int64 q) {{ p = Identity(five)  q = Identity(six) }}> }}"""
    return model(text, four=4, five=5, six=6)


def test_equal_integers_from_one_branch_become_constants():
    assert_repaired(two_integers("four"), "rtx", by="repeated-branch-output", feeds=every_way())
    assert_left_alone(two_integers("six"), "rtx")


def test_the_branch_that_weights_rule_out_is_not_parsed():
    nodes = branch("y", "flag", "@ = Bernoulli(x)")
    assert not errors(graph(nodes, flag=False), "rtx")
    assert [error.op for error in errors(graph(nodes, flag=True), "rtx")] == ["Bernoulli"]


def test_a_bool_if_becomes_logic():
    text = """(float[2,3] x, bool c, bool d) => (bool[2,3] y) { y = If(c) <
        then_branch = t () => (bool[2,3] a) { a = Less(x, zero) },
        else_branch = e () => (bool[2,3] b) { b = Greater(x, zero) }> }"""
    after = assert_repaired(model(text, 11, zero=np.float32(0)), "7.2", by="if-to-where", feeds=every_way())
    assert "Where" not in ops(after)
