import numpy as np
import pytest

from tests.rules.ops.nn.nodes import feeds, graph
from tests.support import assert_left_alone, ops, random, repair, run

from .quantizer import IMAGES, OPERATORS, SYMMETRIC, UNSIGNED, distance, quantized

STEP = 1 / 32  # onnxruntime's Softmax takes its inverse for whole
SIGNED = {"z": np.int8(0), "w": (30 * random(2, 4, 2, 2)).astype(np.int8), "m": (30 * random(6, 3)).astype(np.int8)}
X, Y = "q, s, z", "out, z"


def between_quantizers(layer, inputs="float[N,4,5,6] x"):
    body = f"q = QuantizeLinear(x, s, z) {layer} y = DequantizeLinear(r, out, z)"
    constants = {"s": 0.0213, "k": 0.011, "out": STEP, "c": np.int32([900, -700]), "d": np.int32([900, -700, 5])}
    return graph(inputs, body, each=[0.011, 0.02], **constants, **SIGNED)


@pytest.mark.parametrize(
    ("op", "layer"),
    [
        ("Conv", f"r = QLinearConv({X}, w, k, z, {Y}, c)"),
        ("Conv", f"r = QLinearConv<strides=[2,1]>({X}, w, each, z, {Y}, c)"),
        ("MatMul", f"r = QLinearMatMul({X}, m, k, z, {Y})"),
        ("Add", f"r = com.microsoft.QLinearAdd({X}, q, k, z, {Y})"),
        ("Mul", f"r = com.microsoft.QLinearMul({X}, q, k, z, {Y})"),
        ("Sigmoid", f"r = com.microsoft.QLinearSigmoid({X}, {Y})"),
        ("LeakyRelu", f"r = com.microsoft.QLinearLeakyRelu<alpha=0.3>({X}, {Y})"),
        ("Softmax", f"r = com.microsoft.QLinearSoftmax<axis=-1, opset=13>({X}, {Y})"),
        ("AveragePool", f"r = com.microsoft.QLinearAveragePool<kernel_shape=[3,3]>({X}, {Y})"),
        ("AveragePool", f"r = com.microsoft.QLinearAveragePool<kernel_shape=[3,3], channels_last=1>({X}, {Y})"),
        ("GlobalAveragePool", f"r = com.microsoft.QLinearGlobalAveragePool({X}, {Y})"),
        ("Concat", f"r = com.microsoft.QLinearConcat<axis=1>({Y}, {X}, q, k, z)"),
        ("Where", f"t = Less(x, k) r = com.microsoft.QLinearWhere(t, {X}, q, k, z, {Y})"),
        ("Gemm", f"r = com.microsoft.QGemm<alpha=0.5>({X}, m, k, z, d, {Y})"),
    ],
)
@pytest.mark.parametrize("trt", ["8.5", "rtx"])
def test_each_operator_becomes_a_float_layer_between_quantizers(op, layer, trt):
    proto = between_quantizers(layer, "float[N,6] x") if op == "Gemm" else between_quantizers(layer)
    result, after = repair(proto, trt, feeds(proto), verify=True)
    assert result.ok and result.verification.ok, (result.remaining, result.verification)
    assert ("q-operator", "agrees") in {(check.rule, check.status) for check in result.verification.fixes}
    assert op in ops(after) and "Round" not in ops(after)
    for arrays in feeds(proto):
        steps = np.abs(run(proto, arrays)[0] - run(after, arrays)[0]) / STEP
        assert steps.max() < 1.01 and steps.mean() < 0.02  # a tie may round either way


@pytest.mark.parametrize("types", [{}, UNSIGNED], ids=["int8", "uint8"])
@pytest.mark.parametrize("trt", ["8.2", "rtx"])
def test_a_symmetric_network_stays_quantized_with_no_flag(types, trt):
    proto = quantized(**OPERATORS, **SYMMETRIC, **types)
    result, after = repair(proto, trt, IMAGES[:1], verify=True)
    assert result.ok and result.verification.ok and result.accuracy is None
    assert not [finding for finding in result.remaining if finding.severity == "warning"]
    assert "Round" not in ops(after) and distance(proto, after) < 0.01
    quantized_tensors = [node.input[0] for node in after.graph.node if node.op_type == "QuantizeLinear"]
    assert len(set(quantized_tensors)) == len(quantized_tensors) > 8
    assert repair(after, trt, IMAGES[:1])[0].fixes == []


@pytest.mark.parametrize("trt", ["7.1", "8.5"])
def test_an_asymmetric_network_is_exact_in_floats_and_says_so(trt):
    proto = quantized(**OPERATORS)
    result, after = repair(proto, trt, verify=True)
    assert result.ok and result.verification.ok and distance(proto, after) < 0.01
    (warning,) = (finding for finding in result.remaining if finding.severity == "warning")
    assert warning.rule == "int8-lost" and "`--precision int8` keeps" in warning.advice


def test_an_operator_with_a_plugin_is_left_alone():
    proto = between_quantizers(f"r = com.microsoft.QLinearSigmoid({X}, {Y})")
    assert_left_alone(proto, "8.5", plugins=["QLinearSigmoid"])
