"""`onnxfix reduce`."""

import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import onnxfix
from corpus import rtx
from onnxfix.builders.base import Attempt
from onnxfix.model.external import stored_tensors
from tests.cli.support import onnxfix as command
from tests.cli.support import refusal
from tests.rules.ops.control.graphs import branch, graph, loop
from tests.rules.quantization.quantizer import quantized
from tests.support import feed, model, random, run

from . import faulty
from .faulty import MYELIN, Faulty, failing_on, named, nodes_of
from .models import description

needs_rtx = pytest.mark.skipif(not rtx.INSTALLABLE, reason="TensorRT-RTX is not published for this machine")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def buried(middle="b = Erf(a)", dims="2,3", opset=17, **weights):
    """20 nodes lead from x to a, and 20 from b to y."""

    def chain(source, stem, result):
        names = [source, *(f"{stem}{n}" for n in range(19)), result]
        return " ".join(f"{names[n + 1]} = {('Tanh', 'Neg')[n % 2]}({names[n]})" for n in range(20))

    text = f"(float[{dims}] x) => (float[{dims}] y) {{ {chain('x', 'p', 'a')} {middle} {chain('b', 'q', 'y')} }}"
    return named(model(text, opset, **weights))


def is_op(*kinds):
    return lambda node: node.op_type in kinds


def reduced(proto, **options):
    onnx.save(proto, "m.onnx")
    result = onnxfix.reduce("m.onnx", **options)
    after = onnx.load(result.output)
    onnx.checker.check_model(after, full_check=True)
    assert len(nodes_of(after)) == result.nodes_after
    return result, after


def reproduce(result):
    assert result.command in result.script.read_text().splitlines()
    repeated = command(f"{result.command.removeprefix('onnxfix ')} --format json")
    assert repeated.status == 1, repeated
    return repeated.json


def listing():
    return sorted(path.name for path in Path().iterdir())


@needs_rtx
def test_a_refusal_by_tensorrt_rtx_takes_two_builds():
    middle = "b = MaxPool<kernel_shape=[2], dilations=[2], pads=[1,1]>(a)"
    result, _ = reduced(buried(middle, "N,3,L"), trt="rtx", opt_shapes={"x": (2, 3, 9)})
    assert (result.operators, result.builds, result.nodes_before) == (("MaxPool",), 2, 41)
    assert result.build.profile == {"a": ((1, 3, 9), (2, 3, 9), (2, 3, 9))}
    assert "dilations" in reproduce(result)["message"]
    assert listing() == ["m.onnx", "m.reduced.onnx", "m.reduced.sh"]


@needs_rtx
def test_a_failure_of_tensorrt_rtx_that_needs_its_if():
    result, _ = reduced(faulty.lstm_inside_if(), trt="rtx")
    assert sorted(result.operators) == ["If", "LSTM", "LSTM"] and "tScope" in reproduce(result)["message"]


@pytest.mark.parametrize(
    "attempt",
    [Attempt("build failed", MYELIN), Attempt("crashed", detail="crashed with SIGSEGV"), Attempt("timeout")],
    ids=lambda attempt: attempt.status,
)
def test_a_failure_that_names_no_node(monkeypatch, attempt):
    builder = Faulty(lambda proto: any(map(is_op("Erf"), nodes_of(proto))) and attempt).install(monkeypatch)
    result, _ = reduced(buried())
    assert (result.operators, result.stopped) == (("Erf",), "") and result.builds == len(builder.models) <= 8
    assert reproduce(result)["status"] == attempt.status


def test_nodes_that_fail_only_together_are_kept_and_those_between_them_are_not(monkeypatch):
    def refusal(proto):
        return {"Erf", "Sin"} <= {node.op_type for node in nodes_of(proto)} and Attempt("build failed", MYELIN)

    Faulty(refusal).install(monkeypatch)
    assert reduced(buried("e = Erf(a) f = Abs(e) g = Relu(f) b = Sin(g)"))[0].operators == ("Erf", "Sin")


@pytest.mark.parametrize(
    "other",
    [Attempt("build failed", MYELIN.replace("ssa.cpp:41", "ssa.cpp:97")), Attempt("crashed", MYELIN, detail="SIGABRT")],
)
def test_it_does_not_slip_to_another_failure(monkeypatch, other):
    Faulty(lambda proto: failing_on(is_op("Erf"))(proto) or other).install(monkeypatch)
    assert reduced(buried())[0].operators == ("Erf",)


def test_the_same_failure_may_name_other_layers(monkeypatch):
    def refusal(proto):
        first, *_, last = [*nodes_of(proto)] * 2
        return any(map(is_op("Erf"), nodes_of(proto))) and faulty.no_implementation(first.name, last.name)

    Faulty(refusal).install(monkeypatch)
    assert reduced(buried())[0].operators == ("Erf",)


def test_outputs_that_differ_only_on_the_values_that_reach_the_node(monkeypatch):
    """Its engine clips at 100, which no seeded input reaches."""

    def run_clipped(session, profile, arrays, output_types):
        engine = onnx.ModelProto.FromString(session.proto.SerializeToString())
        for node in filter(is_op("Abs"), engine.graph.node):
            node.op_type = "Clip"
            node.input.extend(["", "limit"])
        engine.graph.initializer.append(numpy_helper.from_array(np.float32(100), "limit"))
        return faulty.Exported(dict(zip(output_types, run(engine, arrays), strict=True))), ""

    monkeypatch.setattr(faulty._Session, "run", run_clipped)
    Faulty(is_miscompiled=True).install(monkeypatch)
    text = (
        "(float[N,3] x) => (float[N,3] y) { s = Sigmoid(x) large = Mul(s, k) b = Abs(large) n = Neg(b) y = Add(n, x) }"
    )
    result, _ = reduced(model(text, k=5000.0))
    assert result.operators == ("Abs",) and np.load(result.inputs)["large"].min() > 100
    assert reproduce(result)["comparison"]["status"] == "failed"
    assert listing() == sorted(["m.onnx", "m.reduced.onnx", "m.reduced.sh", result.inputs.name])


def test_a_node_moves_out_of_its_subgraphs(monkeypatch):
    Faulty(failing_on(is_op("Erf"))).install(monkeypatch)
    inner = branch("@", "c", "u = Neg($0) v = Erf(u) @ = Relu(v)", "u = Abs($0) @ = Relu(u)")
    assert reduced(graph(loop("y", ["x"], inner)))[0].operators == ("Erf",)


def test_a_local_function_is_opened(monkeypatch):
    def refusal(proto):
        return b"Erf" in proto.SerializeToString() and Attempt("build failed", MYELIN)

    Faulty(refusal).install(monkeypatch)
    proto = buried("b = local.Block(a)")
    text = '<domain: "local", opset_import: ["": 17]> Block (i) => (o) { j = Abs(i) k = Erf(j) o = Relu(k) }'
    proto.functions.append(onnx.parser.parse_function(text))
    assert reduced(proto)[0].operators == ("Erf",)


def test_sizes_that_were_computed_become_a_shape_input_with_their_values(monkeypatch):
    Faulty(failing_on(is_op("Expand"))).install(monkeypatch)
    result, _ = reduced(buried("s = Shape(a) m = ReduceMax(a) b = Expand(m, s)", "N,3"), max_shapes={"x": (7, 3)})
    assert result.operators == ("Expand",) and result.build.profile["s"] == ((1, 3), (7, 3), (7, 3))


def test_statements_about_inputs_that_are_gone_are_dropped(monkeypatch):
    Faulty(failing_on(is_op("Erf"))).install(monkeypatch)
    proto = buried(dims="N,3")
    onnx.helper.set_model_props(proto, {"onnxfix.max_shape.x": "5x3", "onnxfix.range.x": "0:1"})
    result, after = reduced(proto)
    assert not after.metadata_props and reproduce(result)["profile"]["a"][2] == [5, 3]


def test_the_command_works_in_a_project_whose_config_names_inputs(monkeypatch):
    Faulty(failing_on(is_op("Erf"))).install(monkeypatch)
    onnx.save(buried(dims="N,3"), "m.onnx")
    Path("onnxfix.toml").write_text('max-shapes = { x = "5x3" }\nmax-builds = 30')
    first = command("reduce m.onnx --format json")
    assert (first.status, first.json["operators"]) == (0, ["Erf"]) and "Build 2 of at most 30" in first.err
    assert command(first.json["command"].removeprefix("onnxfix ")).status == 1


def test_a_failure_that_no_part_shows_ends_early(monkeypatch):
    proto = buried()
    proto.graph.input.append(onnx.helper.make_tensor_value_info("unused", onnx.TensorProto.DOUBLE, [1]))
    Faulty(lambda proto: b"unused" in proto.SerializeToString() and Attempt("timeout")).install(monkeypatch)
    result, after = reduced(proto)
    assert after == proto and "even with all its nodes" in result.stopped and result.builds < 20


def test_it_keeps_to_the_number_of_builds(monkeypatch):
    builder = Faulty(failing_on(is_op("Erf"))).install(monkeypatch)
    onnx.save(buried(), "m.onnx")
    run = command("reduce m.onnx --max-builds 3")
    assert (run.status, len(builder.models)) == (0, 3) and "--max-builds allows 3 builds" in run.out
    assert 1 < len(nodes_of(onnx.load("m.reduced.onnx"))) < 41


def test_an_interrupted_run_keeps_its_best(monkeypatch):
    def refusal(proto):
        if len(builder.models) == 5:
            raise KeyboardInterrupt
        return failing_on(is_op("Erf"))(proto)

    builder = Faulty(refusal).install(monkeypatch)
    onnx.save(buried(), "m.onnx")
    assert command("reduce m.onnx -o best.onnx").status == 130
    smallest = min(filter(failing_on(is_op("Erf")), builder.models[:4]), key=lambda proto: len(nodes_of(proto)))
    assert onnx.load("best.onnx") == smallest and len(nodes_of(smallest)) < 41
    assert listing() == ["best.onnx", "best.sh", "m.onnx"]


def test_a_device_that_goes_away_leaves_the_best_so_far(monkeypatch):
    def refusal(proto):
        return Attempt("unreachable") if len(builder.models) > 3 else failing_on(is_op("Erf"))(proto)

    builder = Faulty(refusal).install(monkeypatch)
    result, _ = reduced(buried())
    assert result.builds == 4 and "could no longer be used" in result.stopped and result.nodes_after < 41


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-o m.onnx", "would overwrite the model"),
        ("-o link.onnx", "would overwrite the model"),
        ("-o m.bin", "the model's weights"),
        ("-o notes.onnx", "notes.sh would overwrite a file that is not from onnxfix reduce"),
        ("-o notes.sh", "not an ONNX model"),
        ("-o .", "it is a folder"),
        ("--trt 8.2", "faulty is not TensorRT 8.2"),
        ("--force unroll", "a flag of `onnxfix repair`"),
    ],
)
def test_a_bad_call_builds_and_writes_nothing(monkeypatch, flags, cause):
    builder = Faulty(failing_on(is_op("Mul"))).install(monkeypatch)
    proto = buried("b = Mul(a, w)", "2,600", w=random(600))
    onnx.save(proto, "m.onnx", save_as_external_data=True, location="m.bin")
    Path("link.onnx").symlink_to("m.onnx")
    Path("notes.sh").write_text("echo mine")
    before = {name: Path(name).read_bytes() for name in listing()}
    assert cause in refusal(f"reduce m.onnx {flags}")
    assert not builder.models and {name: Path(name).read_bytes() for name in listing()} == before


def test_a_model_that_builds_has_nothing_to_reduce(monkeypatch):
    Faulty().install(monkeypatch)
    onnx.save(buried(), "m.onnx")
    assert "nothing to reduce" in refusal("reduce m.onnx") and listing() == ["m.onnx"]


def test_external_weights_go_with_the_part_and_a_second_run_replaces_the_first(monkeypatch):
    Faulty(failing_on(is_op("Mul"))).install(monkeypatch)
    proto = buried("c = Add(a, v) b = Mul(c, w)", "2,600", v=random(600, seed=1), w=random(600))
    onnx.save(proto, "m.onnx", save_as_external_data=True, location="m.bin")
    for _ in range(2):
        (weights,) = onnx.load(onnxfix.reduce("m.onnx").output).graph.initializer
        np.testing.assert_array_equal(numpy_helper.to_array(weights), random(600))
        assert len(listing()) == 5 and Path("m.bin").stat().st_size == 4800


def numbers_in(proto):
    listed = (number for node in nodes_of(proto) for each in node.attribute for number in (*each.floats, each.f))
    stored = (numpy_helper.to_array(tensor).astype(float).ravel() for tensor in stored_tensors(proto))
    return {*listed, *(number for array in stored for number in array.tolist())}


def test_random_weights_leave_no_weight_in_any_file_and_keep_the_architecture(monkeypatch):
    middle = """c = Conv(a, w, bias) n = BatchNormalization(c, bias, bias, bias, variance)
        t = Constant<value = float[1] {0.73519}>() u = Constant<value_floats = [0.61873, 0.27194, 0.91735, 0.35]>()
        m = Mul(n, t) p = Add(m, u) h = Div(p, root) up = Resize(h, "", scales) b = Slice(up, zero, four, last)"""
    learned = {"w": random(2, 2, 1), "bias": random(2, seed=1), "variance": np.float32([0.417, 0.25])}
    settings = {"root": 2**0.5, "scales": [1.0, 1.0, 2.0], "zero": [0], "four": [4], "last": [2]}
    proto = buried(middle, "1,2,4", **learned, **settings)
    secrets = numbers_in(proto) - {0, 1, 2, 4, float(np.float32(2**0.5))}
    builder = Faulty(failing_on(is_op("Conv"))).install(monkeypatch)
    result, after = reduced(proto, random_weights=True)
    assert result.operators == ("Conv",) and len(secrets) == 13
    whole = builder.models[1]
    assert not any(secrets & numbers_in(each) for each in (after, *builder.models[1:]))
    assert [each for each in whole.graph.initializer if each.name in settings] == proto.graph.initializer[3:]
    assert np.isfinite(run(whole, feed(whole))[0]).all()


def test_random_weights_of_a_quantized_model_keep_their_zero_points(monkeypatch):
    builder = Faulty(failing_on(is_op("Conv"))).install(monkeypatch)
    reduced(quantized(), random_weights=True)
    whole = builder.models[1]
    for old, new in zip(
        *(map(numpy_helper.to_array, each.graph.initializer) for each in builder.models[:2]), strict=True
    ):
        assert (old.dtype, old.shape) == (new.dtype, new.shape)
        assert np.array_equal(old, new) == (not old.any())
    assert np.isfinite(run(whole, feed(whole))[0]).all()


def test_a_failure_that_needs_the_real_weights_writes_nothing(monkeypatch):
    weights = random(3)
    Faulty(lambda proto: weights.tobytes() in proto.SerializeToString() and Attempt("timeout")).install(monkeypatch)
    onnx.save(buried("b = Mul(a, w)", w=weights), "m.onnx")
    run = command("reduce m.onnx --random-weights")
    assert run.status == 2 and "no longer fails in the same way" in run.err and listing() == ["m.onnx"]


def test_with_trtexec_and_a_name_that_its_flags_cannot_take(trtexec):
    proto = buried()
    proto.graph.node[19].output[0] = proto.graph.node[20].input[0] = "a,'b"
    proto.doc_string = description([2, 3], refuses="Erf")
    result, after = reduced(proto, trtexec=trtexec("8.0.1"))
    assert (result.operators, after.graph.input[0].name) == (("Erf",), "input")
    assert shlex.split(result.trtexec_command)[:2] == ["trtexec", "--onnx=m.reduced.onnx"]
    assert reproduce(result)["status"] == "build failed"
