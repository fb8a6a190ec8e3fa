"""examples/insert_plugin.py. The training example is run by the hook's tests."""

import runpy
from pathlib import Path

import onnx

import onnxfix
from tests.rules.detection.plugins import run_with_plugins
from tests.support import feed, ops

SCRIPT = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "insert_plugin.py"))


def test_the_plugin_is_appended_and_gives_detections(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert SCRIPT["main"]() == 0
    written = onnx.load(SCRIPT["OUTPUT"])
    onnx.checker.check_model(written)
    assert ops(written)[-1] == "EfficientNMS_TRT"
    count, boxes, scores, _ = run_with_plugins(written, feed(written))
    assert boxes.shape == (1, 100, 4) and (scores >= 0.3).sum() == count.item()


def test_a_threshold_that_is_written_as_an_integer_is_an_error(tmp_path):
    graph = onnxfix.repair(SCRIPT["MODEL"], tmp_path / "out.onnx", trt="8.2", build=False, verify=False).to_graph()
    SCRIPT["append_nms"](graph)
    graph.nodes[-1].attrs["iou_threshold"] = 1
    (error,) = (each for each in onnxfix.check(graph, trt="8.2").findings if each.severity == "error")
    assert (error.rule, "iou_threshold must be a float" in error.message) == ("nms-plugin", True)
