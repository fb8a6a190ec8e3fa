import copy
import subprocess
import sys

import numpy as np
import onnx
import onnx_graphsurgeon
import pytest

import onnxfix
from tests.support import (
    SAMPLES,
    assert_repaired,
    assert_same_outputs,
    fed_inputs,
    feed,
    model,
    ops,
    random,
    repair,
    run,
)

TWO_FAULTS = model("(float[N,4] x) => (float[N,4] y) { a = Hardmax(x) y = Mish(a) }", 18)
FILTER = model(
    """(float[N] x) => (float[1,K] y, float[N] scores) {
        scores = Sigmoid(x) twice = Add(x, x) keep = Greater(scores, half)
        found = NonZero(keep) y = Gather(twice, found) }""",
    half=0.5,
)


def dims_of(info):
    return [dim.dim_param or dim.dim_value for dim in info.type.tensor_type.shape.dim]


def test_the_default_output_is_beside_the_model_which_stays_as_it_was(tmp_path):
    path = tmp_path / "net.v2.onnx"
    onnx.save(TWO_FAULTS, path)
    result = onnxfix.repair(path, trt="8.2.1", build=False)
    assert (result.output, result.verification.status, result.confirmed) == (
        tmp_path / "net.v2.trt8.2.onnx", "verified", "predicted",
    )  # fmt: skip
    assert path.read_bytes() == TWO_FAULTS.SerializeToString()


def test_a_dry_run_writes_nothing(tmp_path):
    result = onnxfix.repair(TWO_FAULTS, tmp_path / "out.onnx", trt="8.2", dry_run=True)
    assert (result.ok, result.output, list(tmp_path.iterdir())) == (True, None, [])
    assert {fix.op for fix in result.fixes} >= {"Hardmax", "Mish"}


def test_select_and_ignore():
    result, after = repair(TWO_FAULTS, "8.2", select=["hardmax-by-argmax"])
    assert ("Hardmax" in ops(after), "Mish" in ops(after), result.ok) == (False, True, False)
    result, after = repair(TWO_FAULTS, "8.2", ignore=["unsupported-operator"])
    assert (after, result.ok) == (TWO_FAULTS, False)
    report = onnxfix.check(TWO_FAULTS, trt="8.2", ignore=["unsupported-operator"])
    assert report.ok and "not shown: 2" in report.notes[-1]


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"ignore": ["fold-constant"]}, "did you mean fold-constants"),
        ({"opset": 3}, "can't write opset 3"),
        ({"precision": "int4"}, "fp32, fp16 or int8"),
        ({"jetpack": "4.4"}, "named twice"),
        ({"shapes": {"input": "1x4"}}, "no input 'input'"),
        ({"shapes": {"x": "1x5"}}, "does not fit"),
        ({"shapes": {"x": "1x4.5"}}, "1x3x224x224"),
        ({"shapes": {"x": "1xfour"}}, "only a batch of 1 dynamic, not four"),
        ({"cut": ["aa"]}, "nearest: 'a'"),
        ({"cut": ["y"]}, "nothing comes after"),
    ],
)
def test_bad_calls(options, text, tmp_path):
    with pytest.raises(onnxfix.OnnxfixError, match=text):
        onnxfix.repair(TWO_FAULTS, tmp_path / "out.onnx", trt="8.2", **options)
    assert list(tmp_path.iterdir()) == []


def test_a_number_can_not_tell_10_1_from_10_10():
    with pytest.raises(onnxfix.OnnxfixError, match="may also be"):
        onnxfix.check(TWO_FAULTS, trt=10.10)
    assert onnxfix.check(TWO_FAULTS, trt=8.2).trt == "8.2"


def test_shapes_pin_the_named_input_and_the_outputs_that_follow():
    proto = model("(float[N,4] x, float[N,1] m) => (float[N,4] y) { y = Add(x, m) }")
    after = assert_repaired(proto, "8.2", feeds=[feed(proto, 3)], shapes={"x": (3, 4)})
    assert list(map(dims_of, [*after.graph.input, *after.graph.output])) == [[3, 4], ["N", 1], [3, 4]]
    assert dims_of(proto.graph.input[0]) == ["N", 4]


def test_sizes_from_the_data_get_a_cut_and_a_later_release():
    (error,) = (f for f in onnxfix.check(FILTER, trt="8.2").findings if f.op == "NonZero")
    assert "`--cut scores`" in error.advice and "TensorRT 8.5" in error.advice


def test_a_cut_hands_over_all_that_the_rest_needs(tmp_path):
    result = onnxfix.repair(FILTER, tmp_path / "head.onnx", trt="8.2", cut=["keep"], build=False)
    assert (result.ok, result.verification.status) == (True, "verified")
    head, rest = onnx.load(result.output), onnx.load(result.rest)
    names = [info.name for info in head.graph.output]
    assert (names, ops(rest)) == (["keep", "twice", "scores"], ["NonZero", "Gather"])
    between = dict(zip(names, run(head, {"x": random(9)}), strict=True))
    (y,) = run(rest, {info.name: between[info.name] for info in rest.graph.input})
    np.testing.assert_array_equal(y, run(FILTER, {"x": random(9)})[0])


def test_the_first_release_that_takes_the_model_is_named():
    assert onnxfix.check(FILTER, trt="7.1").notes == [
        "TensorRT 8.5 is the first later release that takes this model as it is."
    ]


def test_metadata_survives_a_repair():
    proto = onnx.ModelProto.FromString(TWO_FAULTS.SerializeToString())
    proto.domain, proto.model_version, proto.producer_name, proto.doc_string = "org.example", 7, "trainer", "TEXT"
    proto.graph.doc_string = proto.graph.input[0].doc_string = "kept"
    onnx.helper.set_model_props(proto, {"labels": "cat,dog"})
    proto.ParseFromString(proto.SerializeToString().replace(b"TEXT", "模型".encode("gbk")))
    result, after = repair(proto, "8.2")
    assert result.fixes and after.graph.doc_string == after.graph.input[0].doc_string == "kept"
    for each in (proto, after):
        each.ClearField("graph")
        each.ClearField("opset_import")
    assert after == proto


def test_an_ir_3_model_stays_valid():
    proto = model("(float[N,2] x) => (float[N,2] y) { n = Neg(w) y = Add(x, n) }", 8, w=[1.0, 2.0])
    proto.ir_version = 3
    proto.graph.input.append(onnx.helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, [2]))
    after = assert_repaired(proto, "8.2", by="fold-constants")
    assert (after.ir_version, [info.name for info in after.graph.input]) == (3, ["x", "n"])


def test_a_long_unsorted_chain_with_one_name_for_all():
    nodes = " ".join(f"t{index + 1} = Tanh(t{index})" for index in range(3000))
    ordered = model(f"(float[N,2] t0) => (float[N,2] y) {{ {nodes} y = Mish(t3000) }}", 18)
    proto = onnx.ModelProto.FromString(ordered.SerializeToString())
    del proto.graph.node[:]
    proto.graph.node.extend(reversed(ordered.graph.node))
    for node in proto.graph.node:
        node.name = "layer"
    result, after = repair(proto, "8.2")
    assert (result.report.findings[0].node, result.report.findings[0].index) == ("#0 (y)", 0)
    onnx.checker.check_model(after, full_check=True)
    assert ops(after)[:3000] == ["Tanh"] * 3000


def test_stale_declarations_are_dropped():
    proto = model("(float[N,4] x) => (float[N,4] y) { a = Relu(x) y = Mish(a) }", 18)
    proto.graph.value_info.append(onnx.helper.make_tensor_value_info("a", onnx.TensorProto.FLOAT, [1, 9]))
    assert list(assert_repaired(proto, "8.2").graph.value_info) == []


@pytest.mark.parametrize("size", ["-1", "2*batch + 1"])
def test_odd_dimensions_are_dynamic_and_are_kept(size):
    proto = onnx.ModelProto.FromString(TWO_FAULTS.SerializeToString())
    for info in (proto.graph.input[0], proto.graph.output[0]):
        dim = info.type.tensor_type.shape.dim[0]
        setattr(dim, *(("dim_value", -1) if size == "-1" else ("dim_param", size)))
    _, after = repair(proto, "8.2")
    assert fed_inputs(after) == fed_inputs(proto)
    assert_same_outputs(TWO_FAULTS, after)


def test_an_opset_newer_than_onnx_knows():
    proto = model("(float[N,4] x) => (float[N,4] y) { y = Mish(x) }", 99)
    result, after = repair(proto, "8.2")
    assert result.ok and "Mish" not in ops(after)


def test_a_graphsurgeon_graph():
    graph = onnx_graphsurgeon.import_onnx(TWO_FAULTS)
    assert [f.op for f in onnxfix.check(graph, trt="8.2").findings if f.severity == "error"] == ["Hardmax", "Mish"]


def test_the_result_as_a_graphsurgeon_graph_holds_its_external_weights(tmp_path):
    weights = random(64, 64)
    proto = model("(float[N,64] x) => (float[N,64] y) { a = MatMul(x, w) y = Mish(a) }", 18, w=weights)
    onnx.save(copy.deepcopy(proto), tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    result = onnxfix.repair(tmp_path / "m.onnx", trt="8.2", build=False)
    graph = result.to_graph()
    for path in list(tmp_path.iterdir()):
        path.unlink()
    np.testing.assert_array_equal(graph.tensors()["w"].values, weights)
    assert onnxfix.check(graph, trt="8.2").ok
    assert_same_outputs(proto, onnx_graphsurgeon.export_onnx(graph))
    with pytest.raises(onnxfix.OnnxfixError, match="can no longer be read"):
        result.to_graph()


def test_there_is_no_graph_where_nothing_was_written():
    with pytest.raises(onnxfix.OnnxfixError, match="wrote no model, since it was a dry run"):
        onnxfix.repair(TWO_FAULTS, trt="8.2", dry_run=True).to_graph()


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
@pytest.mark.parametrize("trt", ["6.0", "8.2"])
def test_a_tiny_file_that_asks_for_6_gb(tmp_path, trt):
    text = "(float[1,1,1] x) => (float[1,40000,40000] y) { c = ConstantOfShape(s) n = Neg(c) y = Add(x, n) }"
    onnx.save(model(text, 9, s=[1, 40000, 40000]), tmp_path / "m.onnx")
    command = f'ulimit -v {4 << 20}; exec "$0" -m onnxfix repair m.onnx --trt {trt} --no-build'
    done = subprocess.run(["sh", "-c", command, sys.executable], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode in (0, 1), done.stderr) == (True, "")
    assert "internal-error" not in done.stdout
    assert (tmp_path / f"m.trt{trt}.onnx").stat().st_size < 1 << 20


def test_check_imports_nothing_heavy():
    code = f"import sys, onnxfix; onnxfix.check({str(SAMPLES / 'fcn_resnet18.onnx')!r}, trt='7.1'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"onnxruntime", "sympy", "onnx.reference", "onnx_graphsurgeon", "rich"}.isdisjoint(loaded)
