import json
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest

from onnxfix.engine.rule import all_rules
from tests.cli.support import onnxfix, refusal, save, save_fixable
from tests.support import SAMPLES, model, ops


def sample(name):
    return shlex.quote(str(SAMPLES / f"{name}.onnx"))


@pytest.mark.parametrize("name", ["it's a $model.onnx", "-dash.onnx", "net[1].onnx", "modèle"])
def test_the_command_that_check_prints_repairs_the_model(name, no_builder):
    save_fixable(name)
    checked = onnxfix(f"check --jetpack 4.5 --shape input=2x3x64x64 --plugin A,B --no-cast-io -- {shlex.quote(name)}")
    program, line = checked.out.splitlines()[-1].split(maxsplit=1)
    assert (checked.status, program) == (1, "onnxfix")
    assert line.endswith("--jetpack 4.5 --plugin A --plugin B --shape input=2x3x64x64 --no-cast-io")

    repaired = onnxfix(line)
    written = onnx.load(f"{name.removesuffix('.onnx')}.trt7.1.onnx")
    assert repaired.status == 0
    assert "HardSwish" not in ops(written)
    assert written.graph.input[0].type.tensor_type.shape.dim[0].dim_value == 2
    assert "OK, predicted" in repaired.out
    assert repaired.out.splitlines()[-1].startswith("  trtexec ")


def test_no_repair_is_offered_where_it_would_not_help():
    save("custom.onnx", "y = local.Mine(input)", 11)
    run = onnxfix("check custom.onnx --trt 7.1")
    assert run.out.endswith(": TensorRT 7.1 refuses this model. Repair fixes none.\n")


def test_what_remains_fails_a_repair_and_a_cut_leaves_it_to_the_host():
    blocked = onnxfix("repair blocked.onnx --trt 7.1 --no-build")
    assert blocked.status == 1
    assert "error: NonZero at node 1 (output y)" in blocked.out
    assert onnxfix("repair blocked.onnx --trt 7.1 --no-build --cut a -o head.onnx").status == 0
    assert (ops(onnx.load("head.onnx")), ops(onnx.load("head.rest.onnx"))) == (["Relu"], ["NonZero"])


def test_a_dry_run_lists_fixes_with_their_cost_and_writes_nothing():
    before = set(Path().iterdir())
    run = onnxfix("repair fixable.onnx --trt 7.1 --dry-run")
    assert (run.status, set(Path().iterdir())) == (0, before)
    assert "fixable: HardSwish at node 0 (output a) and 1 more" in run.out
    assert "Rewrites (+" in run.out


def test_select_keeps_other_fixes_out():
    assert onnxfix("repair fixable.onnx --trt 7.1 --dry-run --select view-to-flatten").status == 1


def test_opset_and_inputs_reach_the_repair():
    np.savez("in.npz", input=np.ones((7, 3, 64, 64), np.float32))
    result = onnxfix("repair fixable.onnx --trt 7.1 --opset 10 --inputs in.npz --no-build --format json").json
    assert {"input": [7, 3, 64, 64]} in result["verification"]["runs"]
    assert onnx.load(result["output"]).opset_import[0].version == 10


def save_with_a_warning(path):
    """No onnx knows what this opset changed."""
    save(path, opset=99)


def test_warnings_fail_only_when_asked():
    save_with_a_warning("new.onnx")
    assert onnxfix("check new.onnx --trt 7.1").status == 0
    assert onnxfix("check new.onnx --trt 7.1 --fail-on warning").status == 1
    assert onnxfix("check new.onnx --trt 7.1 --fail-on warning --ignore opset-undocumented").status == 0


def test_ignored_errors_pass_but_are_not_called_ok():
    run = onnxfix("check fixable.onnx --trt 7.1 --ignore unsupported-operator")
    assert (run.status, "OK" in run.out) == (0, False)
    assert "ignored rules hide 2 errors" in run.out
    assert "(2 errors ignored)" in onnxfix("check . --trt 7.1 --ignore unsupported-operator -j1").out
    save_with_a_warning("new.onnx")
    assert "OK: no errors." in onnxfix("check new.onnx --trt 7.1 --ignore opset-undocumented").out


def test_the_printed_command_has_the_cast_io_that_the_findings_ask_for(no_builder):
    onnx.save(model("(uint8[1,3] x) => (float[1,3] y) { y = Cast<to = 1>(x) }"), "bytes.onnx")
    *_, verdict, _, command = onnxfix("check bytes.onnx --trt 8.2").out.splitlines()
    assert verdict.endswith("Repair fixes none.") and command.endswith(" --cast-io")
    assert onnxfix(command.removeprefix("  onnxfix ")).status == 0


def test_a_name_that_looks_like_a_flag_is_not_advice():
    proto = onnx.load("blocked.onnx")
    proto.graph.node[0].output[0] = proto.graph.node[1].input[0] = "--cast-io"
    onnx.save(proto, "blocked.onnx")
    command = onnxfix("check blocked.onnx --trt 7.1").out.splitlines()[-1]
    assert command == "  onnxfix repair blocked.onnx --trt 7.1 --cut --cast-io"
    assert onnxfix(f"{command.removeprefix('  onnxfix ')} --no-build").status == 0


def test_a_declared_plugin_is_no_error():
    assert onnxfix("check blocked.onnx --trt 7.1 --plugin NonZero").status == 0


def test_all_releases_make_one_table():
    run = onnxfix("check fixable.onnx --trt all")
    rows = [line.split("  ")[0] for line in run.out.splitlines()[3:]]
    assert run.status == 0
    assert (rows[0][:3], rows[-1]) == ("5.1", "rtx")
    assert "after repair  HardSwish" in run.out
    releases = onnxfix("check blocked.onnx --trt all --format json -j1").json["releases"]
    assert [each["ok"] for each in releases if each["trt"] in ("8.4", "8.5")] == [False, True]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("check missing.onnx --trt 7.1", "missing.onnx"),
        ("check clean.onnx --trt 4.0", "unknown TensorRT release"),
        ("check clean.onnx fixable.onnx --trt 4.0", "unknown TensorRT release"),
        ("check clean.onnx --deepstream 1.0", "unknown DeepStream"),
        ("check clean.onnx --trt 7.1 --jetpack 6.2", "named twice"),
        ("check clean.onnx --trt all --jetpack 6.2", "named twice"),
        ("check clean.onnx", "--trt 8.2"),
        ("check --trt 7.1", "name a model"),
        ("check '' --trt 7.1", "empty"),
        ("check clean.onnx --trt 7.1 --shape 1x3", "NAME=1x3x224x224"),
        ("check clean.onnx --trt 7.1 --ignore view-to-flaten", "did you mean view-to-flatten?"),
        ("check clean.onnx --trt 7.1 --format xml", "'xml' is not one of"),
        ("check clean.onnx --trt 7.1 --report clean.onnx", "would overwrite"),
        ("check clean.onnx --trt 7.1 --report .", "folder"),
        ("check clean.onnx --trt all --format sarif", "name one release"),
        ("check clean.onnx --jetpak 4.5", "--jetpack"),
        ("check clean.onnx --trt 7.1 --dry-run", "--dry-run is a flag of `onnxfix repair`"),
        ("build clean.onnx --fp16", "--precision fp16"),
        ("build clean.onnx --minShapes=input:1x3x64x64", "--min-shape NAME="),
        ("repair clean.onnx --trt 7.1 --save-engine clean.onnx", "would overwrite"),
        ("repair clean.onnx --trt 7.1 --save-engine no/m.engine", "folder does not exist"),
        ("repair clean.onnx --trt 7.1 --save-engine m.engine --no-build", "leave out one"),
        ("explain clean.onnx", "is a model, not a log"),
        ("repair clean.onnx --trt all", "name one release"),
        ("repair clean.onnx fixable.onnx --trt 7.1 -o one.onnx", "--output names one file"),
        ("repair clean.onnx --trt 7.1 --build", "no builder"),
        ("build clean.onnx", "no builder"),
        ("build clean.onnx --trt 7.1", "trtexec --onnx=clean.onnx"),
        ("build missing.onnx", "missing.onnx"),
        ("explain missing.log", "missing.log"),
        ("rules view", "unknown rule"),
        ("chek", "No such command"),
    ],
)
def test_a_bad_call_gets_one_line_and_writes_nothing(line, cause, no_builder):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cause in refusal(line)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_build_reports_the_builder_and_keeps_the_engine(trtexec):
    save("m.onnx", "y = Add(input, input)")
    proto = onnx.load("m.onnx")
    description = {"inputs": {"input": [-1, 3, 64, 64]}, "dtype": "float32", "data": [], "shape_tensors": []}
    proto.doc_string = f"<<{json.dumps(description)}>>"  # what the stand-in reads
    onnx.save(proto, "m.onnx")
    line = f"m.onnx --trtexec {shlex.quote(trtexec('8.2.1'))} --max-shape input=8x3x64x64"

    built = onnxfix(f"build {line} --save-engine m.engine --format json").json
    assert (built["ok"], built["release"], built["comparison"]["status"]) == (True, "8.2.1", "verified")
    assert built["profile"]["input"][2] == [8, 3, 64, 64]
    assert Path(built["engine"]).stat().st_size == built["engine_bytes"]
    assert "OK, built: TensorRT 8.2" in onnxfix(f"repair {line}").out
    assert "To build with TensorRT 7.1:\n  trtexec " in onnxfix(f"build {line} --trt 7.1").out

    proto.doc_string = f"<<{json.dumps(description | {'build': {'log': '[E] Failed to parse onnx file'}})}>>"
    onnx.save(proto, "m.onnx")
    failed = onnxfix(f"build {line} --verbose")
    assert failed.status == 1
    assert "&&&& FAILED" in failed.out
    assert failed.out.endswith("  onnxfix check m.onnx --trt 8.2.1\n")


def test_check_takes_its_target_from_the_configured_builder(trtexec):
    Path("onnxfix.toml").write_text(f"trtexec = {trtexec('8.4.1', 'elsewhere')!r}")
    assert onnxfix("check clean.onnx --config onnxfix.toml --format json").json["trt"] == "8.4"


def test_a_bug_is_one_line_and_never_a_pass(monkeypatch):
    monkeypatch.setattr("onnxfix.api.Original", lambda *_, **__: 1 / 0)
    run = onnxfix("check clean.onnx --trt 7.1")
    assert run.status == 2
    assert run.err.startswith("onnxfix: a bug in onnxfix, please report it: ZeroDivisionError at test_commands.py:")


def test_rules_lists_every_rule_and_describes_one():
    assert {line.split()[0] for line in onnxfix("rules").out.splitlines()[1:]} == set(all_rules())
    assert all_rules()["view-to-flatten"].doc in onnxfix("rules view-to-flatten").out


def test_targets_gives_platforms_and_basis():
    rows = {line.split()[0]: line.split()[1:] for line in onnxfix("targets").out.splitlines() if line}
    assert rows["7.1"] == ["11", "parser", "1cf89dd,", "7994a46", "4.4,", "4.5", "5.0,", "5.1"]
    assert rows["10.5"][1:3] == ["source", "886aff9"]
    assert [rows[name][1] for name in ("10.13", "11.2")] == ["excerpts", "changelog"]


def test_explain_ties_a_log_to_the_model():
    log = "[E] [TRT] While parsing node number 86 [Upsample]:\r\n[8] Assertion failed: scales_input.is_weights()\r\n"
    Path("build.log").write_text(log, encoding="utf-8-sig")
    line = f"explain build.log --model {sample('fcn_resnet18')} --trt 7.1"
    said = onnxfix(line).out
    assert "Cause: Upsample at node 86 (output output_0)\n" in said and "`onnxfix repair` removes it" in said
    assert onnxfix(f"{line} --format json").json["causes"][0]["op"] == "Upsample"
    Path("build.log").write_text("\n")
    assert "2>&1" in refusal("explain build.log")
    Path("build.log").write_text(log, encoding="utf-16")
    assert onnxfix(line).out == said
