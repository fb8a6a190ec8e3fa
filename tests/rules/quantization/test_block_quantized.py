import numpy as np
import pytest
from onnx import TensorProto

from tests.rules.ops.nn.nodes import feeds, graph, repaired
from tests.support import assert_left_alone, ops, random, repair


def packed(*dims):
    return np.random.default_rng(0).integers(0, 256, dims).astype(np.uint8)


def product(zeros=False, length=64, bits=4):
    """The scales have both signs, as onnxruntime's have, and one is 0."""
    blocks, scales = -(-length // 32), random(4, -(-length // 32))
    scales[0, 0] = 0
    layer = f"com.microsoft.MatMulNBits<K={length}, N=4, bits={bits}, block_size=32>"
    weights = {"w": packed(4, blocks, 4 * bits), "s": scales, "z": packed(4, -(-blocks * bits // 8))}
    return graph(f"float[N,3,{length}] x", f"y = {layer}(x, w, s{', z' * zeros})", 21, **weights)


def lookup():
    body = "y = com.microsoft.GatherBlockQuantized<block_size=32, gather_axis=0, quantize_axis=1>(w, i, s)"
    return graph("int64[N,3] i", body, 21, w=packed(5, 32), s=random(5, 2))


def has_int4(proto):
    return TensorProto.INT4 in {tensor.data_type for tensor in proto.graph.initializer}


@pytest.mark.parametrize("trt", ["10.3", "rtx"])
@pytest.mark.parametrize("make", [product, lambda: product(zeros=True), lookup], ids=["plain", "zeros", "lookup"])
def test_four_bit_weights_stay_four_bits(make, trt):
    after = repaired(make(), trt, "block-quantized")
    assert has_int4(after) and "DequantizeLinear" in ops(after)


def test_an_older_file_gets_the_opset_and_the_ir_version_that_int4_needs():
    proto = product()
    proto.ir_version, proto.opset_import[0].version = 7, 13
    after = repaired(proto, "10.13")
    assert has_int4(after) and (after.ir_version, after.opset_import[0].version) == (10, 21)


def test_rtx_needs_no_offsets_for_negative_scales():
    assert ops(repaired(product(), "rtx")) == ["DequantizeLinear", "MatMul"]


@pytest.mark.parametrize(
    ("make", "trt"),
    [(product, "8.6"), (lookup, "8.6"), (lambda: product(True, 40), "10.3"), (lambda: product(True, bits=8), "10.3")],
    ids=["old release", "old lookup", "short block", "eight bits"],
)
def test_otherwise_they_become_floats_with_a_warning(make, trt):
    assert not has_int4(repaired(make(), trt, "block-quantized"))
    result, _ = repair(make(), trt, feeds(make()))
    assert "int8-lost" in {finding.rule for finding in result.remaining}


def test_an_operator_with_a_plugin_is_left_alone():
    assert_left_alone(product(), "10.3", plugins=["MatMulNBits"])
