"""`--force`: a fix where no rule sees a fault."""

import onnx
import pytest

import onnxfix
from tests.builders.faulty import kept_in_fp32, nodes_of, samplers
from tests.cli.support import onnxfix as command
from tests.rules.ops.control.graphs import branch, every_way, graph, loop
from tests.support import assert_left_alone, assert_repaired, assert_same_outputs, model, ops, random, repair

BY_GATHER = "grid-sample-by-gather"


def test_a_forced_fix_applies_at_every_node_and_is_verified():
    assert_left_alone(samplers(), "10.3")
    assert "GridSample" not in ops(assert_repaired(samplers(), "10.3", BY_GATHER, force=BY_GATHER))
    result, _ = repair(samplers(), "10.3", force=[BY_GATHER], verify=True)
    assert result.verification.ok and [check.status for check in result.verification.fixes] == ["agrees"] * 3
    assert [(f.rule, f.severity, f.fixable) for f in result.report.findings] == [(BY_GATHER, "info", True)] * 3


@pytest.mark.parametrize("place", ["s1", "GridSample_s1", "#3"])
def test_one_node_is_named_by_its_output_its_name_or_its_index(place):
    after = assert_repaired(samplers(), "10.3", BY_GATHER, force=f"{BY_GATHER}@{place}")
    assert [node.output[0] for node in after.graph.node if node.op_type == "GridSample"] == ["s0", "s2"]


def test_a_wrong_forced_fix_fails_verification(install):
    install('OPS = ("Erf",)\ndef fix(node, b):\n    return b.Tanh(node.input(0))')
    result, after = repair(samplers(), "10.3", force="house", verify=True)
    assert (result.verification.status, after) == ("failed", None) and "house" in result.verification.message


def test_a_fix_that_emits_its_own_operator_is_applied_once(install):
    install('OPS = ("Neg",)\ndef fix(node, b):\n    return b.Neg(b.Neg(b.Neg(node.input(0))))')
    proto = model("(float[3] x) => (float[3] y) { y = Neg(x) }")
    after = assert_repaired(proto, "10.3", force="house")
    assert ops(after) == ["Neg"] * 3
    # A node that is added later still gets it.
    after.graph.node.append(onnx.helper.make_node("Neg", ["y"], ["z"]))
    after.graph.output[0].name = "z"
    assert ops(assert_repaired(after, "10.3", force="house")) == ["Neg"] * 6


def test_it_reaches_nested_subgraphs_and_what_other_forced_fixes_bring_out():
    proto = graph(loop("y", ["x"], branch("@", "c", "@ = Relu($0)", "@ = Neg($0)")))
    after = assert_repaired(proto, "10.3", feeds=every_way(), force=["unroll", "if-to-where"])
    assert ops(after).count("Where") == 3 and not {"If", "Loop"} & {node.op_type for node in nodes_of(after)}


def test_it_reaches_into_a_local_function():
    proto = model("(float[3] x) => (float[3] y) { y = local.Block(x) }", 18)
    text = '<domain: "local", opset_import: ["": 18]> Block (a) => (b) { b = HardSwish(a) }'
    proto.functions.append(onnx.parser.parse_function(text))
    assert_left_alone(proto, "10.3")
    after = assert_repaired(proto, "10.3", force="spell-out-activation")
    assert ops(after) == ["HardSigmoid", "Mul"]


def test_a_fix_that_declines_is_a_warning_with_its_reason():
    proto = graph(branch("y", "c", "@ = Gather(x, at)"), at=[1, 0])
    result, after = repair(proto, "10.3", force="if-to-where")
    (warning,) = result.remaining
    assert (warning.severity, warning.op, ops(after)) == ("warning", "If", ["If"])
    assert "its Gather could fail" in warning.message


@pytest.mark.parametrize(
    ("force", "severity", "words"), [("unroll", "info", "finds nothing"), (f"{BY_GATHER}@s,9", "warning", "s,9")]
)
def test_a_force_that_meets_no_node_says_so(force, severity, words):
    result, after = repair(samplers(), "10.3", force=force)
    (finding,) = result.remaining
    assert (finding.severity, after) == (severity, samplers()) and words in finding.message


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"force": "grid-sample-by-gater"}, f"did you mean {BY_GATHER}?"),
        ({"force": "unsupported-operator"}, "can't be forced: it has no fix"),
        ({"force": "io-type"}, "as a whole"),
        ({"force": "requantize"}, "changes the results"),
        ({"force": "negative-index"}, "only for the fault that it finds"),
        ({"force": "unroll@"}, "RULE@NODE"),
        ({"force": "unroll", "ignore": "unroll"}, "--ignore turns it off"),
        ({"force": "unroll", "select": "einsum"}, "--select leaves it out"),
    ],
)
def test_what_cannot_be_forced_is_refused(options, cause):
    with pytest.raises(onnxfix.OnnxfixError) as raised:
        onnxfix.check(samplers(), trt="10.3", **options)
    assert cause in str(raised.value)


def test_the_flag_and_the_config_key(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(samplers(), "m.onnx")
    by_flag = command(f"repair m.onnx --trt 10.3 --no-build --force {BY_GATHER},spell-out-activation --format json")
    (tmp_path / "onnxfix.toml").write_text(f'force = ["{BY_GATHER}", "spell-out-activation"]')
    by_key = command("repair m.onnx --trt 10.3 --no-build --format json")
    assert by_key.json["fixes"] == by_flag.json["fixes"] and len(by_flag.json["fixes"]) == 6


LAYERS = model(
    "(float[2,32] x) => (float[2,32] y) { t = Tanh(x) a = MatMul(t, w) b = Tanh(a) y = MatMul(b, w) }",
    w=random(32, 32) / 6,
)


@pytest.mark.parametrize("trt", ["8.6", "11.1"])
def test_a_layer_is_kept_in_fp32(trt):
    assert "a" not in kept_in_fp32(repair(LAYERS, trt, precision="fp16")[1])
    result, after = repair(LAYERS, trt, precision="fp16", force="keep-in-fp32@a")
    assert result.ok and "a" in kept_in_fp32(after) and "y" not in kept_in_fp32(after)
    again, twice = repair(after, trt, precision="fp16", force="keep-in-fp32@a")
    assert (again.fixes, twice) == ([], after)
    if trt == "8.6":
        assert_same_outputs(LAYERS, after)
        (layer,) = (node.name for node in after.graph.node if node.output == ["a"])
        assert f"--layerPrecisions={layer}:fp32 " in result.build_command


def test_no_layer_is_kept_in_fp32_where_the_release_cannot():
    result, after = repair(LAYERS, "8.2", precision="fp16", force="keep-in-fp32@a")
    assert not kept_in_fp32(after) and "can keep no layer in FP32" in result.remaining[0].message
