"""The search for other rewrites, when the target's builder fails on a repair."""

import shlex
from pathlib import Path

import onnx
import pytest

import onnxfix
from corpus import rtx
from onnxfix.builders.base import Attempt
from tests.cli.support import HOSTILE
from tests.cli.support import onnxfix as command
from tests.support import assert_same_outputs, model, ops, random

from . import faulty
from .faulty import Faulty, failing_on, named, nodes_of, samplers
from .models import description

BY_GATHER = "grid-sample-by-gather"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def repair(proto, trt="10.3", **options):
    onnx.save(proto, "m.onnx")
    return onnxfix.repair("m.onnx", "out.onnx", trt=trt, **options)


def is_sampler(*outputs):
    return lambda node: node.op_type == "GridSample" and (not outputs or node.output[0] in outputs)


def listing():
    return sorted(path.name for path in Path().iterdir())


def assert_flags_repeat_it(result, trt="10.3", **options):
    again = onnxfix.repair("m.onnx", "again.onnx", trt=trt, build=False, force=result.workaround.force, **options)
    assert again.workaround is None and again.output.read_bytes() == result.output.read_bytes()


@pytest.mark.skipif(not rtx.INSTALLABLE, reason="TensorRT-RTX is not published for this machine")
@pytest.mark.parametrize(
    ("proto", "knows_it", "force"),
    [
        (faulty.lstm_inside_if(), "nested-control-flow", "unroll-recurrent"),
        (faulty.merged_decoder(), "if-branches", "if-flat-outputs"),
    ],
    ids=["lstm_inside_if", "merged_decoder"],
)
def test_tensorrt_rtx_is_worked_around_without_the_rule_that_knows_the_fault(proto, knows_it, force):
    result = repair(proto, "rtx", ignore=knows_it)
    assert (result.ok, result.confirmed, result.workaround.force) == (True, "built", (force,))
    assert result.verification.ok and result.workaround.failure.startswith("build failed")
    assert_flags_repeat_it(result, "rtx", ignore=knows_it)


def test_a_build_that_works_starts_no_search(monkeypatch):
    builder = Faulty().install(monkeypatch)
    result = repair(samplers())
    assert (result.confirmed, result.workaround, len(builder.models)) == ("built", None, 1)


def test_it_starts_from_the_layer_that_the_log_names(monkeypatch):
    builder = Faulty(failing_on(is_sampler("s1"), names_it=True)).install(monkeypatch)
    result = repair(samplers(), save_engine="m.engine")
    assert result.ok and result.workaround.force == (f"{BY_GATHER}@s1",)
    assert result.workaround.builds == len(builder.models) == 2
    assert [fix.node for fix in result.workaround.fixes] == ["GridSample_s1"]
    assert Path("m.engine").read_bytes() == b"ftrt" + result.output.read_bytes()
    assert listing() == ["m.engine", "m.onnx", "out.onnx"]
    assert_same_outputs(samplers(), onnx.load(result.output))
    assert_flags_repeat_it(result)


@pytest.mark.parametrize("layers", [("Erf_e0", "HardSwish_t2"), ("GridSample_s1_17",)], ids=["fused", "numbered"])
def test_the_layers_of_a_log_are_traced_to_their_nodes(monkeypatch, layers):
    def refusal(proto):
        return any(map(is_sampler("s1"), nodes_of(proto))) and faulty.no_implementation(*layers)

    Faulty(refusal).install(monkeypatch)
    workaround = repair(samplers()).workaround
    assert (workaround.force, workaround.builds) == ((f"{BY_GATHER}@s1",), 2)


def test_it_narrows_down_where_the_log_names_nothing(monkeypatch):
    Faulty(failing_on(is_sampler("s5"))).install(monkeypatch)
    result = repair(samplers(8), save_engine="m.engine")
    assert result.workaround.force == (f"{BY_GATHER}@s5",) and result.workaround.builds <= 6
    assert Path("m.engine").read_bytes() == b"ftrt" + result.output.read_bytes()


@pytest.mark.parametrize("names_it", [True, False])
def test_a_fault_of_every_such_node_takes_the_rule_alone(monkeypatch, names_it):
    Faulty(failing_on(is_sampler(), names_it)).install(monkeypatch)
    result = repair(samplers(4))
    assert result.ok and result.workaround.flags == f"--force {BY_GATHER}"


def test_two_faults_of_unusual_nodes(monkeypatch):
    is_faulty = lambda node: (node.op_type, node.output[0]) in (("Erf", "e0"), ("HardSwish", "t3"))  # noqa: E731
    Faulty(failing_on(is_faulty)).install(monkeypatch)
    result = repair(samplers())
    assert set(result.workaround.force) == {"spell-out-arithmetic@e0", "spell-out-activation@t3"}


def test_a_rewrite_that_itself_fails_does_not_hide_the_one_that_helps(monkeypatch):
    Faulty(failing_on(lambda node: node.op_type in ("HardSwish", "Gather"))).install(monkeypatch)
    assert repair(samplers(1)).workaround.force == ("spell-out-activation",)


def test_wrong_outputs_are_worked_around(monkeypatch):
    Faulty(is_miscompiled=lambda proto, node: is_sampler("s2")(node)).install(monkeypatch)
    result = repair(samplers())
    assert result.workaround.force == (f"{BY_GATHER}@s2",) and result.build.comparison.ok
    assert "differs by" in result.workaround.failure


def test_a_layer_that_is_wrong_in_fp16_stays_fp32(monkeypatch):
    steps = " ".join(f"a{n} = MatMul(t{n}, w) t{n + 1} = Tanh(a{n})" for n in range(6))
    proto = named(model(f"(float[2,8] t0) => (float[2,8] t6) {{ {steps} }}", w=random(8, 8) / 3))

    def is_miscompiled(proto, node):
        return node.output[0] == "t5" and "t5" not in faulty.kept_in_fp32(proto)

    Faulty(is_miscompiled=is_miscompiled).install(monkeypatch)
    result = repair(proto, precision="fp16")
    assert result.ok and result.workaround.force == ("keep-in-fp32@t5",)
    assert "--layerPrecisions=Tanh_t5:fp32" in result.build_command
    assert_flags_repeat_it(result, precision="fp16")


def test_a_rewrite_that_computes_something_else_is_never_built(monkeypatch, install):
    install('OPS = ("Softsign",)\ndef fix(node, b):\n    return b.Tanh(node.input(0))')
    builder = Faulty(failing_on(lambda node: node.op_type == "Softsign")).install(monkeypatch)
    result = repair(model("(float[3] x) => (float[3] y) { y = Softsign(x) }"))
    assert (result.ok, result.workaround.found, len(builder.models)) == (False, False, 1)


def test_where_nothing_helps_the_plain_repair_stays_and_reduce_is_named(monkeypatch):
    builder = Faulty(lambda proto: Attempt("build failed", faulty.MYELIN)).install(monkeypatch)
    onnx.save(samplers(), "m.onnx")
    plain = onnxfix.repair("m.onnx", "out.onnx", trt="10.3", build=False).output.read_bytes()
    Path("m.engine").write_bytes(b"ftrt older")
    run = command("repair m.onnx -o out.onnx --trt 10.3 --save-engine m.engine --timeout 50")
    assert run.status == 1 and "\n  onnxfix reduce out.onnx --trt 10.3 --timeout 50\n" in run.out
    assert len(builder.models) == run.err.count("of at most 16") > 2
    assert (Path("out.onnx").read_bytes(), Path("m.engine").read_bytes()) == (plain, b"ftrt older")
    assert listing() == ["m.engine", "m.onnx", "out.onnx"]


@pytest.mark.parametrize(("most", "force"), [(1, ()), (2, (BY_GATHER,))])
def test_it_keeps_to_the_number_of_builds(monkeypatch, most, force):
    builder = Faulty(failing_on(is_sampler("s1"))).install(monkeypatch)
    result = repair(samplers(), max_builds=most)
    assert (len(builder.models), result.workaround.force, result.ok) == (most, force, bool(force))
    assert "--max-builds" in result.notes[-1]


@pytest.mark.parametrize(
    ("attempt", "release"),
    [
        (Attempt("timeout"), "10.3.0"),
        (Attempt("build failed", "[E] [TRT] Error Code 4: Internal Error (r: reshape would change volume)"), "10.3.0"),
        (Attempt("build failed", faulty.MYELIN), "8.6.1"),
    ],
    ids=["timeout", "sizes", "another release"],
)
def test_what_no_rewrite_is_tried_for(monkeypatch, attempt, release):
    builder = Faulty(lambda proto: attempt, release=release).install(monkeypatch)
    result = repair(samplers())
    assert len(builder.models) == 1 and not (result.workaround and result.workaround.found)


def test_a_repair_in_place_searches_from_the_original(monkeypatch):
    Faulty(failing_on(is_sampler("s0"))).install(monkeypatch)
    text = """(float[1,2,4,4] x, float[1,4,4,2] grid) => (float[1,600,4,4] y) {
        m = Mish(x) s0 = GridSample(m, grid) y = Conv<pads=[1,1,1,1]>(s0, w) }"""
    proto = model(text, 18, w=random(600, 2, 3, 3))
    copy = onnx.ModelProto.FromString(proto.SerializeToString())
    onnx.save(copy, "m.onnx", save_as_external_data=True, location="m.bin")
    result = onnxfix.repair("m.onnx", "m.onnx", trt="10.3", force="spell-out-activation")
    assert result.ok and result.report.model == "m.onnx" and result.workaround.force == (BY_GATHER,)
    assert not {"Mish", "GridSample"} & set(ops(onnx.load("m.onnx"))) and Path("m.bin").exists()
    assert_same_outputs(proto, onnx.load("m.onnx"))
    assert not [name for name in listing() if name.startswith(".")]


def test_each_format_names_the_workaround_and_a_hostile_name_stays_text(monkeypatch):
    proto = samplers(2)
    proto.graph.node[0].output[0] = proto.graph.node[1].input[0] = f"$(touch x),'{HOSTILE}"
    onnx.save(proto, "m.onnx")
    Faulty(failing_on(lambda node: node.name == "GridSample_s0")).install(monkeypatch)
    workaround = command("repair m.onnx --trt 10.3 --format json").json["workaround"]
    assert workaround["found"] and shlex.split(workaround["flags"]) == ["--force", *workaround["force"]]
    assert command(f"repair m.onnx --trt 10.3 {workaround['flags']} --format json").json["workaround"] is None
    run = command("repair m.onnx --trt 10.3 --report report.html")
    assert f"\n  --force '{BY_GATHER}@$(touch x)" in run.out and "\x1b" not in run.out + run.err
    assert "<pre>--force" in Path("report.html").read_text() and "<script>" not in Path("report.html").read_text()


@pytest.mark.parametrize(("release", "has_cache"), [("7.2.1", False), ("8.0.1", True), ("10.13.3", True)])
def test_trtexec_times_each_kernel_once_where_it_can(trtexec, release, has_cache):
    proto = model(
        "(float[1,3] x) => (float[1,3] y) { a = Sin(x) b = Sin(a) nothing = Sub(b, b) y = Sum(x, x, nothing) }"
    )
    proto.doc_string = description([1, 3], refuses="Sum")
    result = repair(proto, release, trtexec=trtexec(release))
    assert result.ok and result.workaround.force == ("spell-out-arithmetic@y",), result.notes
    assert ("--timingCacheFile" in result.build.command) == has_cache
    assert ("Loaded the timings of 1 builds" in result.build.log) == has_cache
