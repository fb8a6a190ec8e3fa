"""What a builder is told about precision, by trtexec's flags and through the `tensorrt` module."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from onnxfix import OnnxfixError
from onnxfix.builders import trtexec_line
from onnxfix.settings import Settings
from onnxfix.targets import target
from tests import support

from .models import build_for, description, doubling

CACHE = "TRT-7100-EntropyCalibration2\nx: 3f000000\n"


def recorded(path, **metadata):
    proto = onnx.load(doubling(path))
    helper.set_model_props(proto, {f"onnxfix.{key}": json.dumps(content) for key, content in metadata.items()})
    onnx.save(proto, path)
    return path


def quantized(path):
    body = "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) y = Add(d, d)"
    proto = support.model(f"(float[1,3] x) => (float[1,3] y) {{ {body} }}", s=0.03, z=np.int8(0))
    proto.doc_string = description([1, 3])
    onnx.save(proto, path)
    return path


@pytest.mark.parametrize(("release", "has_switch"), [("8.0.1", True), ("10.13.3", True), ("11.1.0", False)])
def test_a_quantized_model_gets_int8_with_no_flag(release, has_switch, trtexec, tmp_path):
    trtexec(release)
    result = build_for(release, quantized(tmp_path / "m.onnx"))
    line = trtexec_line(tmp_path / "m.onnx", target(release), Settings())
    assert result.ok and ("--int8" in result.command) == ("--int8" in line) == has_switch


def test_a_float_model_does_not(tmp_path):
    assert "--int8" not in trtexec_line(doubling(tmp_path / "m.onnx"), target("8.5"), Settings(precision="fp16"))


def test_four_bit_weights_get_their_own_switch(tmp_path):
    proto = support.model("(float[1,2] x) => (float[1,2] y) { k = DequantizeLinear(w, s) y = MatMul(x, k) }", 21, s=0.5)
    proto.graph.initializer.append(helper.make_tensor("w", TensorProto.INT4, [2, 2], [1, 2, 3, 4]))
    onnx.save(proto, tmp_path / "m.onnx")
    line = trtexec_line(tmp_path / "m.onnx", target("10.3"), Settings())
    assert "--int4" in line and "--int8" not in line


@pytest.mark.parametrize(("release", "can_pin"), [("8.2.1", False), ("8.4.1", True), ("11.1.0", False)])
def test_pins_are_in_the_build_and_in_the_line_alike(release, can_pin, trtexec, tmp_path):
    trtexec(release)
    model = recorded(tmp_path / "m.onnx", fp32=["y"])
    flags = "--precisionConstraints=obey --layerPrecisions=twice:fp32 --layerOutputTypes=twice:fp32"
    result = build_for(release, model, precision="fp16")
    line = trtexec_line(model, target(release), Settings(precision="fp16"))
    assert result.ok and (flags in result.command) == (flags in line) == can_pin
    assert "layerPrecisions" not in trtexec_line(model, target(release), Settings())


def test_trtexec_gets_the_calibration_cache(trtexec, tmp_path):
    trtexec("7.1.3")
    result = build_for("7.1", recorded(tmp_path / "m.onnx", int8_scales={"x": 0.5}), save_engine=tmp_path / "engine")
    assert result.ok and "--int8" in result.command
    assert json.loads(result.engine.read_text())["cache"] == CACHE


@pytest.mark.parametrize(
    ("release", "make", "wanted"),
    [
        ("7.1.3", lambda path: recorded(path, int8_scales={"x": 0.5}), {"int8": CACHE}),
        ("8.5.2", quantized, {"int8": "from the model"}),
        ("8.5.2", lambda path: recorded(path, fp32=["y"]), {"pinned": ["float32", "float32"]}),
    ],
)
def test_the_module_is_told_the_same(release, make, wanted, tensorrt, tmp_path):
    tensorrt(release)
    result = build_for(release, make(tmp_path / "m.onnx"), precision="fp16", save_engine=tmp_path / "engine")
    assert json.loads(result.engine.read_text()) == {"fp16": True, "profile": None, **wanted}


def test_a_damaged_record_is_named(tmp_path):
    with pytest.raises(OnnxfixError, match=r"onnxfix\.fp32"):
        trtexec_line(recorded(tmp_path / "m.onnx", fp32={"y": 1}), target("8.5"), Settings(precision="fp16"))
