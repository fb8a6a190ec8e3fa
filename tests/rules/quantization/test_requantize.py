import re
import struct

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import onnxfix
from tests.rules.ops.nn.nodes import graph
from tests.support import assert_left_alone, ops, repair, run

from .quantizer import IMAGES, OPERATORS, SYMMETRIC, UNSIGNED, distance, network, quantized

FORMS = {"default": {}, "uint8": UNSIGNED, "per channel": {"per_channel": True}, "operators": OPERATORS}
PAIR = ["QuantizeLinear", "DequantizeLinear"]


def pair(zero, before="t = Identity(x)", scale=0.02):
    return graph("float[N,4] x", f"{before} q = QuantizeLinear(t, s, z) y = DequantizeLinear(q, s, z)", s=scale, z=zero)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("trt", ["8.2", "rtx"])
def test_a_network_stays_int8_and_close_to_the_float_model(form, trt):
    proto = quantized(**FORMS[form])
    result, after = repair(proto, trt, IMAGES[:1], precision="int8", inputs=IMAGES[0], verify=True)
    assert result.ok and result.verification.ok
    assert not [finding for finding in result.remaining if finding.severity == "warning"]
    assert "Round" not in ops(after) and ops(after).count("QuantizeLinear") > 8
    assert distance(network(), after) <= 2 * distance(network(), proto)
    assert repair(after, trt, IMAGES[:1], precision="int8")[1] == after

    pairs = zip(run(proto, IMAGES[0]), run(after, IMAGES[0]), strict=True)
    shares = [np.abs(old - new).max() / np.abs(old).max() for old, new in pairs]
    assert (result.accuracy.method, result.accuracy.measured_on) == ("requantized", "given inputs")
    assert [error.share for error in result.accuracy.errors] == pytest.approx(shares, rel=1e-3)


@pytest.mark.parametrize("zero", [np.uint8(0), np.int8(-128)])
def test_a_range_that_starts_at_zero_still_cuts_off_what_is_negative(zero):
    _, after = repair(pair(zero), "8.5", precision="int8")
    assert ops(after)[-3:] == ["Relu", *PAIR]
    (y,) = run(after, {"x": np.float32([[-3, 0, 1, 9]])})
    np.testing.assert_allclose(y, [[0, 0, 1, 5.1]], atol=0.021)


def test_a_lopsided_range_keeps_its_limits():
    _, after = repair(pair(np.uint8(200)), "8.5", precision="int8")
    (y,) = run(after, {"x": np.float32([[-9, 0, 0.5, 3]])})
    np.testing.assert_allclose(y, [[-4, 0, 0.5, 1.1]], atol=0.016)


def test_no_limit_is_added_where_the_graph_proves_it():
    before = "p = QuantizeLinear(x, s, z) d = DequantizeLinear(p, s, z) t = Transpose(d)"
    _, after = repair(pair(np.uint8(0), before), "8.5", precision="int8")
    assert ops(after) == ["Relu", *PAIR, "Transpose", *PAIR]


@pytest.mark.parametrize(("mode", "stays"), [("nearest", True), ("linear", False)])
def test_quantized_values_that_are_resized_stay_int8_if_they_are_only_picked(mode, stays):
    body = f'q = QuantizeLinear(x, s, z) r = Resize<mode="{mode}">(q, , twice) y = DequantizeLinear(r, s, z)'
    proto = graph("float[1,2,4,4] x", body, s=0.02, z=np.uint8(57), twice=[1.0, 1, 2, 2])
    result, after = repair(proto, "8.5", precision="int8")
    assert ([op for op in ops(after) if op != "Clip"] == [*PAIR, "Resize", *PAIR]) == stays
    assert ("int8-lost" in {finding.rule for finding in result.remaining}) != stays


def test_symmetric_pairs_are_left_alone():
    assert_left_alone(pair(np.int8(0)), "8.5", precision="int8")
    result, after = repair(pair(np.uint8(128)), "8.5", precision="int8")
    assert result.accuracy is None and run(after, {"x": np.float32([[0.02] * 4])})[0][0, 0] == np.float32(0.02)


def test_without_the_flag_nothing_is_requantized():
    result, _ = repair(pair(np.uint8(57)), "8.5")
    assert "requantize" not in {fix.rule for fix in result.fixes}
    assert [finding.rule for finding in result.remaining if finding.severity == "warning"] == ["int8-lost"]


def test_dynamic_quantization_cannot_be_kept_and_the_warning_says_so():
    body = "y = com.microsoft.DynamicQuantizeMatMul(x, m, s)"
    result, _ = repair(graph("float[N,4] x", body, m=np.ones((4, 2), np.uint8), s=0.1), "8.5", precision="int8")
    (warning,) = (finding for finding in result.remaining if finding.rule == "int8-lost")
    assert "can't help" in warning.advice


def test_a_float_model_is_sent_to_a_quantizer():
    with pytest.raises(onnxfix.OnnxfixError, match=r"quantized already.*ModelOpt.*quantize_static"):
        onnxfix.check(network(), trt="8.5", precision="int8")


@pytest.mark.parametrize("form", [{}, SYMMETRIC, OPERATORS], ids=["default", "symmetric", "operators"])
def test_before_8_0_the_scales_go_to_a_calibration_cache(form, tmp_path):
    proto = quantized(**form)
    result = onnxfix.repair(proto, tmp_path / "out.onnx", trt="7.1", precision="int8", build=False)
    after = onnx.load(result.output)
    assert result.ok and result.verification.ok and not set(PAIR) & set(ops(after))
    assert distance(network(), after) <= distance(network(), proto)
    assert f"--int8 --calib={result.calibration_cache}" in result.build_command

    header, *lines = result.calibration_cache.read_text().splitlines()
    scales = {name: struct.unpack(">f", bytes.fromhex(bits))[0] for name, bits in (re.split(": ", x) for x in lines)}
    layers = [node for node in after.graph.node if node.op_type in ("Conv", "Gemm")]
    assert header == "TRT-7100-EntropyCalibration2"
    assert {node.input[0] for node in layers} <= scales.keys() <= {"x", *(n.output[0] for n in after.graph.node)}
    (old,) = (numpy_helper.to_array(tensor) for tensor in proto.graph.initializer if tensor.name == "x_scale")
    assert old <= scales[layers[0].input[0]] <= 1.2 * old

    again = onnxfix.repair(result.output, tmp_path / "again.onnx", trt="7.1", precision="int8", build=False)
    assert again.calibration_cache.read_text() == result.calibration_cache.read_text()


@pytest.mark.parametrize("trt", ["8.5", "rtx"])
def test_a_quantized_scalar_becomes_a_float(trt):
    proto = graph("float[N,4] x", "k = DequantizeLinear(w, s, z) y = Div(x, k)", w=np.int8(100), s=0.02, z=np.int8(0))
    result, after = repair(proto, trt)
    assert result.ok and ops(after) == ["Div"] and result.remaining == []
    assert run(after, {"x": np.float32([[2, 4, 6, 8]])})[0].tolist() == [[1, 2, 3, 4]]


def test_a_quantized_vector_is_left_alone():
    body = "k = DequantizeLinear(w, s, z) y = Div(x, k)"
    assert_left_alone(graph("float[N,4] x", body, w=np.int8([1, 2, 3, 4]), s=0.02, z=np.int8(0)), "8.5")
