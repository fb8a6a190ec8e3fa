"""Models whose repair must hold for inputs, sizes and names that seeded verification would not try."""

import numpy as np
import onnx
import pytest
from onnx.numpy_helper import from_array

import onnxfix
from onnxfix.engine.cutting import first_part, rest_for_host
from tests.support import assert_declined, assert_repaired, assert_same_outputs, feed, model, ops, random, repair, run


def assert_unharmed(proto, trt, feeds=None, **options):
    _, after = repair(proto, trt, **options)
    onnx.checker.check_model(after, full_check=True)
    assert_same_outputs(proto, after, feeds)
    return after


def test_two_calls_of_a_function_have_sizes_of_their_own():
    proto = model("""(float[4] a, float[4] b) => (int64[2] y) {
        p = local.Found(a) q = local.Found(b) s = Shape(p) t = Shape(q) y = Sub(s, t) }
        <domain: "local", opset_import: ["" : 13]> Found(x) => (r) { r = NonZero(x) }""")
    assert_unharmed(proto, "10.3", [feed(proto, a=[1, 1, 1, 1], b=[0, 1, 0, 0])])


def test_branches_that_repeat_a_name_have_sizes_of_their_own():
    branches = """<then_branch = t () => (int64[1,?] r) {{ r = NonZero({0}) }},
        else_branch = e () => (int64[1,?] r) {{ r = NonZero({0}) }}>(c)"""
    proto = model(f"""(bool c, float[4] a, float[4] b) => (int64[2] y) {{
        p = If{branches.format("a")} q = If{branches.format("b")} s = Shape(p) t = Shape(q) y = Sub(s, t) }}""")
    assert_unharmed(proto, "10.3", [feed(proto, a=[1, 1, 1, 1], b=[0, 1, 0, 0])])


def test_the_first_of_no_detections_is_not_one():
    text = "(float[4] x) => (int64[2] y) { found = NonZero(x) best = Slice(found, zero, one, one) y = Shape(best) }"
    proto = model(text, zero=[0], one=[1])
    assert_unharmed(proto, "8.6", [feed(proto, x=np.zeros(4)), feed(proto)])


def test_dropping_more_than_a_cache_holds_leaves_nothing():
    text = """(float[P] cache, float[T] x) => (int64[1] y) {
        t = Shape(x) kept = Slice(cache, t, end) next = Concat<axis=0>(kept, x)
        p = Shape(cache) n = Shape(next) y = Sub(n, p) }"""
    proto = model(text, end=[2**63 - 1])
    assert_unharmed(proto, "8.6", [feed(proto, P=2, T=5), feed(proto, P=5, T=2)])


def test_a_test_for_an_empty_cache_stays():
    proto = model("(float[P] cache) => (int64[1] y) { p = Shape(cache) y = Min(p, one) }", one=[1])
    assert_unharmed(proto, "8.6", [feed(proto, P=0), feed(proto, P=3)])


def test_a_range_from_a_fraction():
    text = """(float[N] x) => (int64[1] y) {
        n = Size(x) limit = Cast<to=1>(n) r = Range(start, limit, step) s = Shape(r) y = Sub(s, n) }"""
    assert_unharmed(model(text, start=-0.5, step=1.0), "8.6")


def test_a_size_that_overflows_its_cast_does_not_raise():
    text = """(float[N] x) => (int32[1] y) {
        n = Shape(x) both = Concat<axis=0>(n, big) narrow = Cast<to=6>(both) y = Gather(narrow, one) }"""
    assert_unharmed(model(text, big=[2**40], one=[1]), "10.3")


def test_a_folded_tensor_may_share_its_name_with_one_in_an_earlier_branch():
    text = """(bool c, float[2] x) => (float[2] y) {
        a = If<then_branch = t () => (float[2] r) { k = Relu(x) r = Neg(k) },
               else_branch = e () => (float[2] s) { s = Abs(x) }>(c)
        k = Neg(w) y = Add(a, k) }"""
    proto = model(text, w=[1.0, 2.0])
    onnx.checker.check_model(proto)
    _, after = repair(proto, "8.6")
    onnx.checker.check_model(after, full_check=True)
    assert run(after, feed(proto, c=True, x=[3, -4]))[0].tolist() == [-4, -2]


def test_a_loop_input_does_not_hide_the_tensor_that_a_fix_makes_it_read():
    text = """(float[2] x, int64 n) => (float[2] y) {
        same = ReduceSum<noop_with_empty_axes=1>(x, none) start = Neg(x)
        y = Loop<body = b (int64 i, bool c, float[2] x) => (bool d, float[2] z) {
            d = Identity(c) z = Add(x, same) }>(n, on, start) }"""
    proto = model(text, on=True, none=np.zeros(0, np.int64))
    assert_unharmed(proto, "8.6", [feed(proto, n=3)])


def test_an_inlined_dropout_keeps_the_mask_that_its_function_gives():
    proto = model("""(float[2] x) => (float[2] y, bool[2] m) { y, m = local.Drop(x) }
        <domain: "local", opset_import: ["" : 13]> Drop(x) => (r, mask) { r, mask = Dropout(x) }""")
    assert_unharmed(proto, "8.6")


def test_a_call_that_is_copied_keeps_its_overload():
    proto = model(
        """(bool c, float[2] x) => (float[2] y) {
        y = If<then_branch = t () => (float[2] r) {
                r = If<then_branch = a () => (float[2] p) { p = local.F:minus(x) },
                       else_branch = b () => (float[2] q) { q = local.F(x) }>(c) },
            else_branch = e () => (float[2] s) { s = Abs(x) }>(on) }
        <domain: "local", opset_import: ["" : 19]> F(x) => (r) { r = Abs(x) }
        <domain: "local", overload: "minus", opset_import: ["" : 19]> F(x) => (r) { r = Neg(x) }""",
        19,
        on=True,
    )
    assert_unharmed(proto, "10.3", [feed(proto, c=True, x=[1, 2])])


def test_the_opset_does_not_move_away_from_a_function_that_stays():
    text = """(float[2] x) => (float[1,2] y) { a = local.F(x) y = Unsqueeze(a, zero) }
        <domain: "local", opset_import: ["" : 13]> F(x) => (r) { r = Abs(x) }"""
    assert_unharmed(model(text, zero=[0]), "7.1", plugins=["F"])


@pytest.mark.parametrize(("own", "asked"), [(17, 20), (20, 17)])
def test_dft_keeps_its_default_axis(own, asked):
    proto = model("(float[1,4,8,1] x) => (float[1,4,8,2] y) { y = DFT(x) }", own)
    after = repair(proto, "10.3", opset=asked, ignore=["unsupported-operator"])[1]
    x = random(1, 4, 8, 1)
    spectrum = np.fft.fft(x[..., 0], axis=1 if own < 20 else 2)
    assert after.opset_import[0].version == asked
    np.testing.assert_allclose(run(after, {"x": x})[0][..., 0], spectrum.real, atol=1e-4)


def test_a_long_chain_of_large_constants_is_computed_once():
    steps = " ".join(f"k{i + 1} = Max(k{i}, k{i})" for i in range(40))
    proto = model(
        f"(float[70000] x) => (float[70000] y) {{ {steps} k = ReduceMax(k40) y = Add(x, k) }}", k0=random(70000)
    )
    assert ops(assert_unharmed(proto, "8.6")) == ["Add"]


@pytest.mark.parametrize(
    ("node", "opset"), [("Softplus", 13), ("Softmax<axis=1>", 11), ("Softmax<axis=1>", 13), ("LogSoftmax", 11)]
)
def test_exponentials_of_constants_fold_without_overflow(node, opset):
    proto = model(
        f"(float[2,3,4] x) => (float[2,3,4] y) {{ a = {node}(k) y = Add(x, a) }}", opset, k=random(2, 3, 4) * 90
    )
    assert ops(assert_repaired(proto, "8.6")) == ["Add"]


def test_one_hot_of_a_constant_out_of_range_is_all_off():
    text = "(float[3,3] x) => (float[3,3] y) { a = OneHot(k, depth, values) y = Add(x, a) }"
    assert ops(assert_repaired(model(text, k=[4, -1, 1], depth=3, values=[0.0, 1.0]), "8.6")) == ["Add"]


def test_an_optional_that_holds_an_empty_tensor_has_an_element():
    proto = model("(float[0] x) => (bool y) { o = Optional(x) y = OptionalHasElement(o) }", 15)
    assert_unharmed(proto, "8.6")


def test_a_branch_that_a_size_guards_is_not_always_run():
    text = """(bool c, float[N] x) => (float[2] y) {
        n = Size(x) two = Equal(n, k) both = And(c, two)
        y = If<then_branch = t () => (float[2] r) { r = Add(x, w) },
               else_branch = e () => (float[2] s) { s = Neg(w) }>(both) }"""
    assert_declined(model(text, k=2, w=[1.0, 2.0]), "7.2")


def test_a_cut_does_not_compute_a_tensor_again_for_its_fixed_size():
    text = """(float[2,4] x) => (float[2,2] y) {
        a, b = Split<axis=1>(x) s = Shape(b) r = Relu(a) y = Reshape(r, s) }"""
    proto = model(text)
    head, rest = first_part(proto, ["a"])[0], rest_for_host(proto, ["a"])
    onnx.checker.check_model(rest, full_check=True)
    arrays = feed(proto)
    np.testing.assert_array_equal(run(rest, {"a": run(head, arrays)[0]}), run(proto, arrays))


def test_findings_after_a_cut_keep_the_indices_of_the_file():
    text = "(float[2] x) => (float[2] y) { late = Neg(w) a = Round(x) b = Relu(a) y = Add(b, late) }"
    result = onnxfix.repair(model(text, w=[1.0, 2.0]), trt="7.2", cut=["b"], dry_run=True)
    assert [(finding.index, finding.node) for finding in result.report.findings if finding.op] == [(1, "#1 (a)")]


def test_a_sparse_initializer_is_refused_and_made_dense():
    proto = model("(float[2,2] x) => (float[2,2] y) { y = Add(x, w) }")
    values, indices = from_array(np.float32([5]), "w"), from_array(np.int64([[1, 0]]))
    proto.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [2, 2]))
    assert not assert_repaired(proto, "8.6", by="constant-form").graph.sparse_initializer


@pytest.mark.parametrize("name", ["model.onnx", "weights", "out.onnx"])
def test_an_engine_is_not_saved_over_the_model_or_its_data(tmp_path, name):
    proto = model("(float[512] x) => (float[512] y) { y = Add(x, w) }", w=random(512))
    onnx.save(proto, tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    with pytest.raises(onnxfix.OnnxfixError, match="would overwrite"):
        onnxfix.repair(tmp_path / "model.onnx", tmp_path / "out.onnx", trt="8.2", save_engine=tmp_path / name)


def test_removed_nodes_and_weights_are_counted():
    proto = model("(float[2] x) => (float[2] y) { a = Round(w) y = Round(x) }", w=[1.0, 2.0])
    (fix,) = (fix for fix in repair(proto, "7.2")[0].fixes if fix.rule == "unused-node")
    assert (fix.added_nodes, fix.added_bytes) == (-1, -8)


def test_a_narrowed_slice_names_its_axes_and_steps():
    result, after = repair(model("(float[5,2] x) => (float[3,2] y) { y = Slice(x, a, b) }", 11, a=[0], b=[3]), "8.2")
    assert (len(after.graph.node[0].input), result.fixes[0].message) == (5, "Now reads INT32.")
    assert run(after, {"x": random(5, 2)})[0].tolist() == random(5, 2)[:3].tolist()


def test_an_error_that_only_waits_for_a_move_says_so():
    text = """(float[1,2,3] x, int64[1] axes) => (float[A,B] y, float[1,1,3] z) {
        y = Squeeze(x, axes) z = ReduceSum(x, one) }"""
    left = {error.op: error.advice for error in assert_declined(model(text, one=[1]), "7.1")}
    assert "moving the opset" not in left["Squeeze"]
    assert "moving the opset" in left["ReduceSum"]


def test_a_view_of_an_empty_cache_still_runs():
    text = """(float[B,2,P,4] x) => (float[A,1,P,4] y) {
        b = Shape<end=1>(x) h = Mul(b, two) r = Shape<start=2>(x) s = Concat<axis=0>(h, one, r) y = Reshape(x, s) }"""
    proto = model(text, 15, two=[2], one=[1])
    assert_unharmed(proto, "8.6", [feed(proto, P=0), feed(proto, P=3)])


def test_twenty_nested_decided_ifs_all_go():
    text = "r0 = Relu(x)"
    for i in range(20):
        text = f"""r{i + 1} = If<then_branch = t () => (float[2] r{i}) {{ {text} }},
            else_branch = e () => (float[2] s{i}) {{ s{i} = Neg(x) }}>(on)"""
    assert ops(assert_repaired(model(f"(float[2] x) => (float[2] r20) {{ {text} }}", on=True), "7.0")) == ["Relu"]


def test_a_long_chain_of_size_arithmetic_does_not_overflow_the_stack():
    steps = " ".join(f"a{i} = Mul(k{i}, three) b{i} = Add(a{i}, two) k{i + 1} = Div(b{i}, four)" for i in range(600))
    text = f"(float[N] x) => (int64[1] y) {{ k0 = Shape(x) {steps} d = Sub(k600, k0) y = Abs(d) }}"
    assert_unharmed(model(text, two=[2], three=[3], four=[4]), "10.3")


def test_a_temperature_is_not_taken_for_a_mask():
    proto = model("(float[2,3] x) => (float[2,3] y) { a = Mul(x, k) y = Softmax(a) }", k=1e5)
    assert [error.rule for error in assert_declined(proto, "8.2", precision="fp16")] == ["fp16-constant"]


def test_a_mean_of_a_dynamic_tensor_becomes_a_scalar():
    body = "computed = Identity(axes) y = ReduceMean<keepdims=0>(x, computed)"
    proto = model(f"(float[N,3] x) => (float y) {{ {body} }}", 18, axes=[0, 1])
    assert_repaired(proto, "10.3", by="reduce-by-sum", select=["reduce-by-sum"])
