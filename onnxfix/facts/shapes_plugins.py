"""Shapes and types of what TensorRT's NMS plugins give. The parser finds a plugin by name, whatever its domain."""

from __future__ import annotations

from ..model import dtypes
from ..model.graph import Node
from .registry import Shape, shape_of


@shape_of("EfficientNMS_TRT")
def _efficient_nms(node: Node) -> dict[int, Shape]:
    for count_or_classes in node.outputs[::3]:
        count_or_classes.dtype = dtypes.INT32
    return _detections(node, [1], node.attr("max_output_boxes", 100))


@shape_of("BatchedNMS_TRT", "BatchedNMSDynamic_TRT")
def _batched_nms(node: Node) -> dict[int, Shape]:
    node.output.dtype = dtypes.INT32
    return _detections(node, [1] if "Dynamic" in node.op else [], node.attr("keepTopK"))


def _detections(node: Node, per_count: list[int], kept: int | None) -> dict[int, Shape]:
    """The count, the boxes, the scores and the classes."""
    batch = node.input(0).dims[0]
    return {0: [batch, *per_count], 1: [batch, kept, 4], 2: [batch, kept], 3: [batch, kept]}
