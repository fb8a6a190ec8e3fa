"""A small network, and what onnxruntime's own quantizer makes of it."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime import quantization

from tests.support import model, random, run

SYMMETRIC = {"extra_options": {"ActivationSymmetric": True, "WeightSymmetric": True}}
OPERATORS = {"quant_format": quantization.QuantFormat.QOperator}
UNSIGNED = {"activation_type": quantization.QuantType.QUInt8, "weight_type": quantization.QuantType.QUInt8}
IMAGES = [{"x": random(1, 4, 16, 16, seed=seed)} for seed in range(4)]


def network(opset=13):
    text = """(float[1,4,16,16] x) => (float[1,6] y, float[1,16,8,8] features) {
        a = Conv<kernel_shape=[3,3], pads=[1,1,1,1]>(x, w1, b1) r = Relu(a)
        p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r)
        c = Conv<kernel_shape=[1,1]>(p, w2) s = Sigmoid(c) m = Mul(c, s) t = Add(m, p)
        features = Concat<axis=1>(t, p) g = GlobalAveragePool(features) f = Flatten(g)
        y = Gemm<transB=1>(f, w3, b3) }"""
    weights = {"w1": random(8, 4, 3, 3) / 6, "w2": random(8, 8, 1, 1) / 3, "w3": random(6, 16) / 4}
    return model(text, opset, b1=random(8), b3=random(6), **weights)


class _Images(quantization.CalibrationDataReader):
    def __init__(self):
        self.left = iter(IMAGES)

    def get_next(self):
        return next(self.left, None)


def quantized(opset=13, **options):
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        onnx.save(network(opset), source)
        quantization.quantize_static(source, result, _Images(), **options)
        proto = onnx.load(result)
    if options.keys() >= {*SYMMETRIC, *UNSIGNED}:
        _centre_on_128(proto)
    return proto


def _centre_on_128(proto):
    """onnxruntime 1.23 centres a symmetric UINT8 on 127, and later ones on 128. Only that is an INT8 in disguise."""
    for tensor in proto.graph.initializer:
        if tensor.name.endswith("zero_point") and tensor.data_type == onnx.TensorProto.UINT8:
            points = numpy_helper.to_array(tensor)
            tensor.CopyFrom(numpy_helper.from_array(np.where(points == 127, np.uint8(128), points), tensor.name))


def distance(one, other):
    """The largest difference of any output on the images, as a share of its magnitude."""
    pairs = [pair for image in IMAGES for pair in zip(run(one, image), run(other, image), strict=True)]
    return max(np.abs(old - new).max() / np.abs(old).max() for old, new in pairs)
