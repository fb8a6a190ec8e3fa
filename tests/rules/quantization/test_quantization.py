import numpy as np
import pytest
from onnx import numpy_helper

from tests.rules.ops.nn.nodes import attributes_of, found, graph, repaired
from tests.support import assert_left_alone, ops, random

IMAGE = "float[N,4,5,5] x"
PAIR = ["QuantizeLinear", "DequantizeLinear"]


def pair(zero, scale=0.02, options="", opset=13):
    body = f"q = QuantizeLinear{options}(x, s, z) y = DequantizeLinear{options}(q, s, z)"
    return graph(IMAGE, body, opset, s=scale, z=zero)


def levels(*dims, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, 100, dims).astype(dtype)


@pytest.mark.parametrize("trt", ["8.0", "8.6", "rtx"])
def test_symmetric_pairs_stay(trt):
    assert_left_alone(pair(np.int8(0)), trt)
    assert_left_alone(pair(np.zeros(4, np.int8), [0.1, 0.2, 0.3, 0.4], "<axis=1>"), trt)


@pytest.mark.parametrize(
    ("zero", "trt", "stage"),
    [(np.uint8(57), "8.5", "parse"), (np.int8(-3), "rtx", "parse"), (np.uint8(0), "10.3", "result")],
)
def test_other_pairs_are_computed_in_float(zero, trt, stage):
    proto = pair(zero, 0.005)
    assert ("quantization", stage) in found(proto, trt)
    assert not set(PAIR) & set(ops(repaired(proto, trt, "quantization")))


def test_before_8_0():
    assert not set(PAIR) & set(ops(repaired(pair(np.int8(0), opset=11), "7.2", "quantization")))


def test_uint8_around_128_stays_quantized():
    after = repaired(pair(np.uint8(128)), "8.5")
    assert ops(after) == PAIR
    assert {numpy_helper.to_array(t).dtype.name for t in after.graph.initializer} == {"float32", "int8"}


@pytest.mark.parametrize(("options", "trt"), [("", "10.3"), ("<axis=-3>", "8.0")])
def test_the_axis_is_written_out(options, trt):
    after = repaired(pair(np.zeros(4, np.int8), [0.1, 0.2, 0.3, 0.4], options), trt, "quantization")
    assert attributes_of(after, PAIR[0]) == attributes_of(after, PAIR[1]) == {"axis": 1}


def test_an_int32_bias_is_folded_and_the_rest_stays():
    body = """q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) k = DequantizeLinear(w, s, z)
        bias = DequantizeLinear(c, s) y = Conv<kernel_shape=[1,1]>(d, k, bias)"""
    weights = {"w": levels(2, 4, 1, 1, dtype=np.int8), "c": levels(2, dtype=np.int32)}
    assert ops(repaired(graph(IMAGE, body, s=0.02, z=np.int8(0), **weights), "8.4")) == [*PAIR, PAIR[1], "Conv"]


def test_an_embedding_table():
    body = "g = Gather(table, i) y = DequantizeLinear(g, s, z)"
    repaired(graph("int64[N,3] i", body, table=levels(5, 4), s=0.5, z=np.uint8(9)), "rtx", "quantization")


def test_quantized_values_pass_through_pooling():
    body = "q = QuantizeLinear(x, s, z) p = MaxPool<kernel_shape=[2,2]>(q) y = DequantizeLinear(p, s, z)"
    repaired(graph(IMAGE, body, s=0.02, z=np.uint8(9)), "8.6", "quantization")


@pytest.mark.parametrize("trt", ["8.6", "10.3"])
def test_blocks(trt):
    scale = np.abs(random(3, 2)) + 0.1
    body = "k = DequantizeLinear<axis=0, block_size=2>(w, s) y = MatMul(x, k)"
    repaired(graph("float[N,5] x", body, 21, w=levels(5, 2, dtype=np.int8), s=scale), trt, "quantization")


@pytest.mark.parametrize(
    "body",
    [
        "q, t, n = DynamicQuantizeLinear(x) i = MatMulInteger(q, m, n, z) f = Cast<to=1>(i) y = Mul(f, t)",
        "q, t, n = DynamicQuantizeLinear(x) i = ConvInteger(q, w, n, z) f = Cast<to=1>(i) y = Mul(f, t)",
        "q, t, n = DynamicQuantizeLinear(x) y = com.microsoft.MatMulIntegerToFloat(q, m, t, s, n, z)",
        "y = com.microsoft.DynamicQuantizeMatMul(x, m, s, z)",
        "q = QuantizeLinear(x, s, z) r = QLinearConv(q, s, z, w, s, z, out, z, c) y = DequantizeLinear(r, out, z)",
        "q = QuantizeLinear(x, s, z) r = QLinearMatMul(q, s, z, m, s, z, out, z) y = DequantizeLinear(r, out, z)",
    ],
)
def test_integer_layers(body):
    weights = {"w": levels(2, 4, 2, 2), "m": levels(5, 3), "c": levels(2, dtype=np.int32)}
    repaired(graph(IMAGE, body, s=0.0213, out=0.0771, z=np.uint8(50), **weights), "8.6", "integer-layers")
