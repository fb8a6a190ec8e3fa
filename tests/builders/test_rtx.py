"""Real engines."""

import importlib.util

import numpy as np
import pytest
from onnx.helper import make_node

from onnxfix.builders import build
from onnxfix.builders.python_api import PythonApi
from onnxfix.settings import Settings
from onnxfix.targets import target

from .models import counted_loop, doubling, save, value

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("tensorrt_rtx"), reason="TensorRT-RTX is not installed")


def build_rtx(model, release="rtx", **options):
    return build(model, PythonApi("TensorRT-RTX", "tensorrt_rtx", "rtx"), target(release), Settings(**options))


def reshaping(tmp_path, dims, shape):
    nodes = [make_node("Reshape", ["x", "shape"], ["flat"], name="flatten"), make_node("Relu", ["flat"], ["y"])]
    return save(tmp_path / "m.onnx", nodes, [value("x", dims)], [value("y", shape)], {"shape": shape})


def test_an_engine_is_saved_and_confirms_only_rtx(tmp_path):
    model, engine = doubling(tmp_path / "it's ü.onnx", ["N", 3, "H", "W"], data="two.bin"), tmp_path / "m.engine"
    result = build_rtx(model, "7.1", save_engine=engine)
    assert result.ok and not result.by_target
    assert engine.read_bytes()[1:4] == b"trt" and result.engine_bytes == engine.stat().st_size
    assert result.profile == {"x": ((1, 3, 224, 224), (1, 3, 224, 224), (4, 3, 224, 224))}


def test_a_parse_failure_names_an_unnamed_node(tmp_path):
    nodes = [make_node("Relu", ["x"], ["r"]), make_node("Det", ["r"], ["y"])]
    result = build_rtx(save(tmp_path / "m.onnx", nodes, [value("x", [2, 2])], [value("y", [])]))
    assert (result.status, result.node, result.by_target) == ("parse failed", "#1 (y)", True)


def test_a_type_error_is_not_blamed_on_the_missing_gpu(tmp_path):
    node = make_node("Conv", ["x", "w"], ["y"], name="conv")
    weights = {"w": np.ones((1, 1, 1, 1), np.float16)}
    result = build_rtx(save(tmp_path / "m.onnx", [node], [value("x", [1, 1, 4, 4])], [value("y", None)], weights))
    assert (result.status, result.node) == ("parse failed", "conv") and "same type" in result.message


def test_a_build_failure_names_the_layer(tmp_path):
    nodes = [make_node("Relu", ["x"], ["r"]), make_node("TopK", ["r", "k"], ["y", "at"])]
    result = build_rtx(
        save(tmp_path / "m.onnx", nodes, [value("x", [1, 5000])], [value("y", [1, 4000])], {"k": [4000]})
    )
    assert (result.status, result.node) == ("build failed", "#1 (y)") and "3840" in result.message


def test_sizes_that_no_guess_has_come_from_onnxruntime(tmp_path):
    result = build_rtx(reshaping(tmp_path, [1, 1, "H", "W"], [1, 32 * 32]))
    assert result.ok and np.prod(result.profile["x"][1]) == 32 * 32


def test_a_length_that_the_graph_fixes_is_found(tmp_path):
    result = build_rtx(reshaping(tmp_path, [1, "L"], [7919, 13]))
    assert result.ok and result.profile["x"][1] == (1, 7919 * 13)


def test_a_failure_from_guessed_sizes_says_so(tmp_path):
    model = reshaping(tmp_path, [1, "H", "W"], [7919, 1009])
    result = build_rtx(model)
    assert result.status == "build failed" and "likely cause is a guess" in result.message
    assert build_rtx(model, opt_shapes={"x": (1, 7919, 1009)}).ok


@pytest.mark.parametrize(("scans", "profiled"), [(True, ["n"]), (False, [])])
def test_a_loop_whose_trip_count_is_an_input(tmp_path, scans, profiled):
    result = build_rtx(counted_loop(tmp_path / "m.onnx", scans))
    assert result.ok and list(result.profile) == profiled


def test_a_shape_tensor_takes_values(tmp_path):
    inputs = [value("x", [1, 1]), value("size", [2], "int64")]
    model = save(tmp_path / "m.onnx", [make_node("Expand", ["x", "size"], ["y"])], inputs, [value("y", ["H", "W"])])
    result = build_rtx(model, min_shapes={"size": (2, 2)}, max_shapes={"size": (8, 9)})
    assert result.ok and result.profile == {"size": ((2, 2), (8, 9), (8, 9))}
