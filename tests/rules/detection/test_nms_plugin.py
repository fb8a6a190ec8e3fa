"""A model that comes with a plugin node: how it is judged, and the reference that runs it."""

import numpy as np
import onnx
import pytest

from onnxfix.verify.nms_plugins import put_references
from tests.support import errors, model, run

from .detectors import candidates
from .plugins import run_with_plugins

EFFICIENT = {"score_threshold": 0.31, "iou_threshold": 0.4, "max_output_boxes": 20, "background_class": 1}
BATCHED = {
    "shareLocation": 1, "backgroundLabelId": -1, "numClasses": 3, "topK": 9, "keepTopK": 8, "scoreThreshold": 0.31,
    "iouThreshold": 0.4, "isNormalized": 1, "clipBoxes": 0,
}  # fmt: skip


def with_plugin(op, boxes="2,30,1,4", **attrs):
    proto = model(f"(float[{boxes}] b, float[2,30,3] s) => () {{ }}")
    outputs = ["count", "boxes", "scores", "classes"]
    whole, real = onnx.TensorProto.INT32, onnx.TensorProto.FLOAT
    types = [whole, real, real, whole if op == "EfficientNMS_TRT" else real]
    proto.graph.node.append(onnx.helper.make_node(op, ["b", "s"], outputs, domain="trt.plugins", **attrs))
    proto.graph.output.extend(map(onnx.helper.make_tensor_value_info, outputs, types, [None] * 4))
    proto.opset_import.add(domain="trt.plugins", version=1)
    return proto


@pytest.mark.parametrize("passing", [0, 4, 150])
@pytest.mark.parametrize(
    ("op", "boxes", "attrs"),
    [
        ("EfficientNMS_TRT", "2,30,4", EFFICIENT),
        ("BatchedNMS_TRT", "2,30,1,4", BATCHED),
        ("BatchedNMSDynamic_TRT", "2,30,1,4", BATCHED | {"clipBoxes": 1, "backgroundLabelId": 0}),
    ],
)
def test_the_reference_gives_what_the_plugin_does(op, boxes, attrs, passing):
    proto, given = with_plugin(op, boxes, **attrs), candidates(passing, side=2)
    dims = [int(dim) for dim in boxes.split(",")]
    arrays = {"b": given["boxes"].reshape(dims), "s": given["scores"].reshape(2, 30, 3)}
    wanted = run_with_plugins(proto, arrays)
    assert not errors(proto, "8.2")
    put_references(proto)
    for old, new in zip(wanted, run(proto, arrays), strict=True):
        assert (old.dtype, old.shape) == (new.dtype, new.shape)
        np.testing.assert_array_equal(new, old)


@pytest.mark.parametrize(
    ("proto", "fault"),
    [
        (with_plugin("EfficientNMS_TRT", "2,4,30", **EFFICIENT), "takes no boxes"),
        (with_plugin("EfficientNMS_TRT", "2,30,4", **EFFICIENT | {"iou_threshold": 1}), "must be a float"),
        (with_plugin("EfficientNMS_TRT", "2,30,4", class_agnostic=1), "ignores class_agnostic"),
        (with_plugin("BatchedNMS_TRT", "2,30,4", **BATCHED), "takes no boxes"),
        (with_plugin("BatchedNMS_TRT", "N,30,1,4", **BATCHED), "no dynamic sizes"),
        (with_plugin("BatchedNMS_TRT", **BATCHED | {"keepTopK": 10}), "keepTopK <= topK"),
        (with_plugin("BatchedNMS_TRT", **BATCHED | {"numClasses": 4}), "the scores have 3"),
        (with_plugin("BatchedNMS_TRT", topK=5), "no default"),
    ],
)
def test_a_node_that_does_not_fit_its_plugin_is_an_error(proto, fault):
    (error,) = errors(proto, "8.2")
    assert error.rule == "nms-plugin" and fault in error.message
