"""Run TensorRT's NMS plugins in onnxruntime, as their documentation describes them.

The reference is a piece of ONNX that takes the plugin's place. It uses only operators whose form is the same in every
opset from 10 on.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

from .. import ops

_EFFICIENT_CANDIDATES = 5000

# EfficientNMS takes the best scores of an image, and BatchedNMS those of each class.
_LISTS_BY_IMAGE = "lists = Reshape(by_class, one_row)"
_LISTS_BY_CLASS = "lists = Identity(by_class)"
_REFERENCE = """
    # The scores as [images, classes, boxes], without the background
    boxes = Cast<to=1>(given_boxes)  corners = Reshape(boxes, in_fours)  raw = Cast<to=1>(given_scores)
    active = {activation}(raw)  scores = Reshape(active, in_classes)  by_box = Transpose<perm=[0,2,1]>(scores)
    layout = Shape(by_box)  class_count = Gather(layout, second)
    each_class = ConstantOfShape<value = float[1] {{1}}>(class_count)  class_row = NonZero(each_class)
    class_column = Transpose(class_row)  is_background = Equal(class_column, background)
    by_class = Where(is_background, nothing, by_box)

    # The cap on candidates, and the suppression
    {lists}  list_shape = Shape(lists)  length = Gather(list_shape, third)  real_length = Cast<to=1>(length)
    real_room = Min(real_length, cap)  room = Cast<to=7>(real_room)  best, best_at = TopK<axis=2>(lists, room)
    last = Sub(room, second)  least = Gather<axis=2>(best, last)  is_cut = Less(by_class, least)
    candidates = Where(is_cut, nothing, by_class)
    selected = NonMaxSuppression<center_point_box={coding}>(corners, candidates, kept, iou, threshold)

    # The score and the box of each survivor
    image = Gather<axis=1>(selected, first)  label = Gather<axis=1>(selected, second)
    box = Gather<axis=1>(selected, third)  box_count = Gather(layout, third)
    classes_before = Mul(image, class_count)  list_at = Add(classes_before, label)
    scores_before = Mul(list_at, box_count)  score_at = Add(scores_before, box)
    all_scores = Reshape(candidates, flat)  score = Gather(all_scores, score_at)
    boxes_before = Mul(image, box_count)  box_column = Add(boxes_before, box)

    # The best of each image, with fillers behind them
    batch = Gather(layout, first)  each_image = ConstantOfShape<value = float[1] {{1}}>(batch)
    image_row = NonZero(each_image)  is_own = Equal(image, image_row)  own = Where(is_own, score, nothing)
    filler_shape = Concat<axis=0>(kept, batch)  filler = Expand(nothing, filler_shape)
    filled = Concat<axis=0>(own, filler)  by_image = Transpose(filled)  top, rows = TopK<axis=1>(by_image, kept)
    is_real = Greater(top, nothing)  real = Cast<to=1>(is_real)  real_column = Reshape(real, as_column)

    # The four outputs
    total = MatMul(real, kept_ones)  shaped_total = Reshape(total, count_shape)  out0 = Cast<to=6>(shaped_total)
    box_columns = Concat<axis=0>(box_column, kept_zeros)  box_at = Reshape(box_columns, flat)
    chosen = Gather(box_at, rows)  all_boxes = Reshape(corners, box_rows)  coded = Gather(all_boxes, chosen)
    decoded = MatMul(coded, to_corners)  raised = Max(decoded, low)  clipped = Min(raised, high)
    out1 = Mul(clipped, real_column)  out2 = Where(is_real, top, zero)
    label_columns = Concat<axis=0>(label, kept_zeros)  label_at = Reshape(label_columns, flat)
    labels = Gather(label_at, rows)  real_labels = Cast<to=1>(labels)  shown = Where(is_real, real_labels, no_class)
    out3 = Cast<to={class_type}>(shown)
"""
_CORNERS_OF_CENTRES = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]])


def has_reference(op: str, inputs: int, attrs: dict[str, Any]) -> bool:
    """Not for anchors, boxes for each class, suppression across classes, or areas that count whole pixels."""
    if op not in ops.NMS_PLUGINS or inputs != 2:
        return False
    if op == "EfficientNMS_TRT":
        return not attrs.get("class_agnostic")
    has_all = attrs.keys() >= {"topK", "keepTopK", "scoreThreshold", "iouThreshold", "backgroundLabelId"}
    return has_all and bool(attrs.get("shareLocation") and attrs.get("isNormalized"))


def has_nms_plugin(model: onnx.ModelProto) -> bool:
    return any(node.op_type in ops.NMS_PLUGINS and _is_known(node) for node in model.graph.node)


def put_references(model: onnx.ModelProto) -> None:
    """Edit the model."""
    if not has_nms_plugin(model):
        return
    nodes = [new for node in model.graph.node for new in (_reference(node) if _is_known(node) else [node])]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def _is_known(node: onnx.NodeProto) -> bool:
    return node.op_type in ops.NMS_PLUGINS and has_reference(node.op_type, len(node.input), _attributes(node))


def _reference(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    attrs, is_efficient = _attributes(node), node.op_type == "EfficientNMS_TRT"
    text = _REFERENCE.format(
        activation="Sigmoid" if attrs.get("score_activation") else "Identity",
        lists=_LISTS_BY_IMAGE if is_efficient else _LISTS_BY_CLASS,
        coding=attrs.get("box_coding", 0),
        class_type=onnx.TensorProto.INT32 if is_efficient else onnx.TensorProto.FLOAT,
    )
    constants = _constants(_efficient(attrs) if is_efficient else _batched(node.op_type, attrs))
    nodes = [
        helper.make_node("Constant", [], [name], value=numpy_helper.from_array(x)) for name, x in constants.items()
    ]
    nodes += onnx.parser.parse_graph(f"g () => () {{ {text} }}").node
    outer = {"given_boxes": node.input[0], "given_scores": node.input[1]}
    outer |= {f"out{index}": name for index, name in enumerate(node.output) if name}
    for new in nodes:
        for names in (new.input, new.output):
            names[:] = [outer.get(name, f"{next(filter(None, node.output))}/reference/{name}") for name in names]
    return nodes


def _efficient(attrs: dict[str, Any]) -> dict[str, Any]:
    """It keeps a score at the threshold, and suppresses at that IoU. ONNX does neither, so both are a float lower."""
    threshold, iou = (np.float32(attrs.get(name, 0.5)) for name in ("score_threshold", "iou_threshold"))
    return {
        "kept": [attrs.get("max_output_boxes", 100)],
        "background": [attrs.get("background_class", -1)],
        "count_shape": [-1, 1],
        "cap": [float(_EFFICIENT_CANDIDATES)],
        "threshold": [np.nextafter(threshold, np.float32(-np.inf))],
        "iou": [np.nextafter(iou, np.float32(0)).clip(max=1)],
        "to_corners": _CORNERS_OF_CENTRES if attrs.get("box_coding") else np.eye(4),
        "low": -np.inf,
        "high": np.inf,
        "no_class": 0.0,
    }


def _batched(op: str, attrs: dict[str, Any]) -> dict[str, Any]:
    clips = attrs.get("clipBoxes", 1)
    return {
        "kept": [attrs["keepTopK"]],
        "background": [attrs["backgroundLabelId"]],
        "count_shape": [-1, 1] if "Dynamic" in op else [-1],
        "cap": [float(attrs["topK"])],
        "threshold": [float(attrs["scoreThreshold"])],
        "iou": [float(attrs["iouThreshold"])],
        "to_corners": np.eye(4),
        "low": 0.0 if clips else -np.inf,
        "high": 1.0 if clips else np.inf,
        "no_class": -1.0,
    }


def _constants(own: dict[str, Any]) -> dict[str, np.ndarray]:
    (kept,) = own["kept"]
    shared = {
        "first": [0], "second": [1], "third": [2], "nothing": -np.inf, "zero": 0.0,
        "flat": [-1], "in_fours": [0, 0, 4], "in_classes": [0, 0, -1], "one_row": [0, 1, -1], "as_column": [0, 0, 1],
        "box_rows": [-1, 4], "kept_ones": np.ones((kept, 1)), "kept_zeros": np.zeros((kept, 1), np.int64),
    }  # fmt: skip
    arrays = {name: np.asarray(content) for name, content in (own | shared).items()}
    return {name: x.astype(np.float32 if x.dtype.kind == "f" else np.int64) for name, x in arrays.items()}
