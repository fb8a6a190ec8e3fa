"""The sample models through the command line: what `check` says of each, and what `repair` makes of it."""

import re
import shlex
from importlib.util import find_spec

import onnx
import pytest

from tests.cli.support import onnxfix
from tests.support import SAMPLES, fed_inputs, ops


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sample(name):
    return shlex.quote(str(SAMPLES / f"{name}.onnx"))


@pytest.mark.parametrize(
    ("name", "trt", "first_error", "gone", "new"),
    [
        ("fcn_resnet18", "6.0", "Gather at node 2 ", {"Shape"}, set()),
        ("fcn_resnet18", "7.1", "Upsample at node 86 ", {"Shape"}, set()),
        ("resnet18_view", "6.0", "Gather at node 69 ", {"Shape", "Reshape"}, {"Flatten"}),
        ("resnet18_view", "7.1", "", {"Shape", "Reshape"}, {"Flatten"}),
        ("ssd_mobilenet", "6.0", "Slice at node 116 ", set(), set()),
        ("ssd_mobilenet", "7.1", "", set(), set()),
        ("detectnet_v2_resnet18", "7.1", "", set(), set()),
    ],
)
def test_a_sample_is_checked_repaired_verified_and_built(name, trt, first_error, gone, new):
    checked = onnxfix(f"check {sample(name)} --trt {trt}")
    assert (checked.status, checked.err) == (int(bool(first_error)), "")
    assert checked.out.partition("error: ")[2].startswith(first_error)

    builds = bool(find_spec("tensorrt_rtx"))
    run = onnxfix(f"repair {sample(name)} --trt {trt} -o out.onnx --format json --{'build' if builds else 'no-build'}")
    assert (run.status, run.json["verification"]["status"]) == (0, "verified")
    assert not builds or (run.json["build"]["ok"] and run.json["build"]["engine_bytes"])

    before, after = onnx.load(SAMPLES / f"{name}.onnx"), onnx.load("out.onnx")
    assert (gone & set(ops(after)), new - set(ops(after))) == (set(), set())
    assert (fed_inputs(after), after.graph.output) == (fed_inputs(before), before.graph.output)
    assert onnxfix(f"check out.onnx --trt {trt}").status == 0


def test_faster_rcnn_keeps_blockers_and_each_has_a_next_step():
    run = onnxfix(f"repair {sample('faster_rcnn')} --trt 7.1 -o out.onnx --format json")
    assert (run.status, run.json["verification"]["status"]) == (1, "verified")
    found, left = ([f for f in run.json[key] if f["severity"] == "error"] for key in ("findings", "remaining"))
    assert {"TopK", "NonZero", "NonMaxSuppression", "RoiAlign"} <= {finding["op"] for finding in found}
    assert left and all(finding["advice"] for finding in left)


def test_faster_rcnn_is_not_told_of_nms_which_declines_it():
    findings = onnxfix(f"check {sample('faster_rcnn')} --trt 8.2 --format json").json["findings"]
    advice = [finding["advice"] for finding in findings if finding["severity"] == "error"]
    assert any("--cut" in text for text in advice) and not any("--nms" in text for text in advice)


@pytest.mark.parametrize("trt", ["7.1", "8.2"])
def test_the_shape_and_the_cut_that_faster_rcnn_is_told_of_repair_it(trt):
    line = f"{sample('faster_rcnn')} --trt {trt} --shape images=1x3x224x224"
    (cut,) = set(re.findall("`(--cut .*?)`", onnxfix(f"check {line}").out))
    run = onnxfix(f"repair {line} {cut} -o out.onnx --no-build --format json")
    assert (run.status, run.json["verification"]["status"]) == (0, "verified"), run.json["remaining"]


@pytest.mark.parametrize(("jetpack", "plugin"), [("4.6.1", "EfficientNMS_TRT"), ("4.5", "BatchedNMS_TRT")])
def test_one_command_takes_a_detector_to_a_nanos_trtexec_line(jetpack, plugin):
    assert onnxfix(f"check {sample('ssd_nms')} --jetpack {jetpack}").out.rstrip().endswith(" --nms")
    run = onnxfix(f"repair {sample('ssd_nms')} --jetpack {jetpack} --nms --precision fp16 -o out.onnx --format json")
    assert (run.status, run.json["verification"]["status"]) == (0, "verified")
    assert re.fullmatch("trtexec --onnx=out.onnx --saveEngine=out.engine .*--fp16", run.json["build_command"])
    after = onnx.load("out.onnx")
    assert plugin in ops(after)
    assert [output.name for output in after.graph.output] == ["boxes", "scores", "labels", "num_detections"]
    # TensorRT-RTX has no such plugin, so its refusal would say nothing about the model.
    assert run.json["build"] is None and "other-release-build" not in {each["rule"] for each in run.json["remaining"]}
