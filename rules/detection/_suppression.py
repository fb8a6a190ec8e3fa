"""NonMaxSuppression at a fixed size, by the release's plugin or its own layer.

A plugin gives boxes and scores, and not which of its inputs they were. So the candidates are sorted first, and the
plugin gets a made-up score for each rank. The scores that come out name the ranks, and so all that is gathered:

    scores -> TopK -> order;  plugin(boxes[order], 1.0, 0.999, ...) -> ranks;  selected = order[ranks]
"""

from dataclasses import dataclass

import numpy as np

from onnxfix.engine import Builder, Node, Value, require
from onnxfix.idioms.exact import is_half
from onnxfix.model import dtypes
from onnxfix.model.detections import Detections

from ._class_offsets import without_class_offsets
from ._rows import LARGEST_K, Rows, beyond, filled

_DOMAIN = "trt.plugins"
_FINEST = 16384  # every made-up score is a multiple of 1 / this
_LEAST_SCORE = 1 / 128
_MOST_GROUPS = 1024  # EfficientNMS gives each one a thread of one block


@dataclass(frozen=True)
class _Candidates:
    """Sorted, for each group: each pair of an image and a class is suppressed by itself."""

    boxes: Value  # [groups, count, 4], as corners
    scores: Value  # [groups, count, classes]: made up, or 0 where it is no candidate of that class
    ramp: np.ndarray  # the made-up score of each rank
    iou: float
    kept: int  # the most that come out of a group


def suppress(
    node: Node, b: Builder, boxes: Value, scores: Value, rows: Rows | None, wanted: int | None, record: Detections
) -> tuple[Value, Rows]:
    """The node's result and its rows. `rows` are those of the boxes, and only the first `wanted` results are read."""
    batch, classes, count = scores.static_dims
    groups = batch * classes
    limit = node.input(2).scalar() if node.optional(2) else 0
    require(limit > 0 and count > 0, "it selects no box")
    require(groups <= _MOST_GROUPS, f"it has over {_MOST_GROUPS:,} images and classes")
    ramp = _made_up_scores(b)[:count]
    if len(ramp) < count:
        record.note_cap(len(ramp))
    kept = min(limit, len(ramp), wanted or limit)

    order, is_candidate = _ranked(node, b, b.reshape(scores, [groups, count]), rows, len(ramp))
    places = order + np.arange(groups).reshape(-1, 1) // classes * count if batch > 1 else order
    made_up = b.reshape(is_candidate * ramp, [groups, len(ramp), 1])
    if groups == 1 and is_half(b, boxes.dtype) and (found := without_class_offsets(boxes)):
        labels = b.Gather(b.reshape(b.cast(found.labels, dtypes.FLOAT), [count, 1]), order, axis=0)
        made_up = made_up * b.Relu(1 - abs(labels - np.arange(found.class_count, dtype=np.float32)))
        boxes = found.boxes
    corners = b.Gather(b.reshape(b.cast(boxes, dtypes.FLOAT), [batch * count, 4]), places, axis=0)
    corners = _from_centres(b, corners) if node.attr("center_point_box") else corners
    iou = float(node.input(3).scalar()) if node.optional(3) else 0.0
    survivors = _surviving_scores(b, _Candidates(corners, made_up, ramp, iou, kept))

    ranks = b.Gather(_rank_of_each_score(ramp), b.cast(survivors * _FINEST, dtypes.INT32), axis=0)
    indices = b.reshape(_from_each_group(b, order, ranks), [groups * kept, 1])
    images_and_classes = np.indices((batch, classes, kept), np.int64).reshape(3, -1)[:2].T
    present = b.reshape(b.Clip(survivors / _LEAST_SCORE, 0, 1), [groups * kept])
    return b.Concat(images_and_classes, indices, axis=1), Rows.of(present, is_compact=groups == 1)


def _made_up_scores(b: Builder) -> np.ndarray:
    """Falling, and exact in the engine. In FP16, EfficientNMS up to 8.2 keeps only multiples of 1/1024 below 1."""
    if is_half(b):
        steps = 1024 if b.target.has("nms-rounds-half-scores") else 2048
        return np.arange(steps - 1, steps * _LEAST_SCORE - 1, -1, dtype=np.float32) / steps
    # The best are as far apart as FP16 needs, in case the engine is built with --fp16 after all.
    best = np.arange(1023, 255, -1, dtype=np.float32) / 1024
    return np.concatenate([best, np.arange(4095, 0, -1, dtype=np.float32) / _FINEST])[:LARGEST_K]


def _rank_of_each_score(ramp: np.ndarray) -> np.ndarray:
    """A table for all multiples of the finest step. The score of a filler, 0, gets the last rank."""
    return np.searchsorted(-ramp, -np.arange(_FINEST + 1) / _FINEST).clip(max=len(ramp) - 1).astype(np.int32)


def _ranked(node: Node, b: Builder, scores: Value, rows: Rows | None, most: int) -> tuple[Value, Value]:
    """The positions of each group's best scores, and 1 for each that takes part."""
    if rows:
        scores = filled(b, scores, 1, rows, beyond(b, scores, -1))
    best, order = b.emit("TopK", scores, [most], outputs=2, axis=1)
    is_candidate = b.Gather(rows.present, order, axis=0) if rows else b.const(np.ones(order.static_dims, np.float32))
    if threshold := node.optional(4):
        is_candidate = is_candidate * b.cast(best > b.cast(threshold, best.dtype), dtypes.FLOAT)
    return order, is_candidate


def _from_each_group(b: Builder, table: Value, positions: Value) -> Value:
    groups, length = table.static_dims
    places = positions + np.arange(groups, dtype=np.int32).reshape(-1, 1) * length if groups > 1 else positions
    return b.Gather(b.reshape(table, [groups * length]), places, axis=0)


def _from_centres(b: Builder, boxes: Value) -> Value:
    centres, half_sizes = b.slice(boxes, 2, 0, 2), b.slice(boxes, 2, 2) * 0.5
    return b.Concat(centres - half_sizes, centres + half_sizes, axis=2)


def _surviving_scores(b: Builder, candidates: _Candidates) -> Value:
    """As [groups, kept], the best first, and then 0."""
    if b.target.has("nms-layer"):
        return _by_layer(b, candidates)
    if "EfficientNMS_TRT" in b.target.plugins:
        return _by_efficient_nms(b, candidates)
    require(b.target.has("plugin-fallback"), f"{b.target} has neither a layer for NMS nor a way to reach a plugin")
    return _by_batched_nms(b, candidates)


def _plugin_scores(b: Builder, name: str, boxes: Value, scores: Value, **attrs: float) -> Value:
    outputs = [b.new_value(part) for part in ("count", "boxes", "scores", "classes")]
    plugin = Node(name, [boxes, scores], outputs, {**attrs, "plugin_version": "1"}, b.ctx.opset, domain=_DOMAIN)
    return b.place(plugin)[2]


def _by_efficient_nms(b: Builder, candidates: _Candidates) -> Value:
    # On 8.0, the kernel that takes thresholds from 0.007 garbles FP16 scores. The other gives fillers a negative one.
    least = _LEAST_SCORE / 2 if b.target.has("nms-filter-garbles-half-scores") else _LEAST_SCORE * 0.96
    scores = _plugin_scores(
        b,
        "EfficientNMS_TRT",
        candidates.boxes,
        candidates.scores,
        score_threshold=least,
        iou_threshold=max(float(np.nextafter(np.float32(candidates.iou), np.float32(2))), 1e-30),  # it has >= for >
        max_output_boxes=candidates.kept,
        background_class=-1,
        score_activation=0,
        box_coding=0,
    )
    return b.Relu(scores)


def _by_batched_nms(b: Builder, candidates: _Candidates) -> Value:
    groups, count, classes = candidates.scores.static_dims
    return _plugin_scores(
        b,
        "BatchedNMSDynamic_TRT" if "BatchedNMSDynamic_TRT" in b.target.plugins else "BatchedNMS_TRT",
        b.reshape(candidates.boxes, [groups, count, 1, 4]),
        candidates.scores,
        shareLocation=1,
        backgroundLabelId=-1,
        numClasses=classes,
        topK=count,
        keepTopK=candidates.kept,
        scoreThreshold=_LEAST_SCORE / 2,
        iouThreshold=candidates.iou,
        isNormalized=1,  # or it adds a pixel to each side
        clipBoxes=0,
    )


def _by_layer(b: Builder, candidates: _Candidates) -> Value:
    """TensorRT orders the rows in another way than ONNX, so they only mark the survivors."""
    groups, count, classes = candidates.scores.static_dims
    scores, most = b.transpose(candidates.scores, [0, 2, 1]), groups * min(classes * candidates.kept, count)
    selected = b.NonMaxSuppression(candidates.boxes, scores, [candidates.kept], [candidates.iou], [_LEAST_SCORE / 2])
    fillers = np.tile(np.array([groups, 0, 0], np.int64), (most, 1))
    padded = b.Gather(b.Concat(selected, fillers, axis=0), np.arange(most), axis=0)
    nothing = np.zeros((groups + 1, count), np.float32)
    marks = b.ScatterND(nothing, b.Gather(padded, [0, 2], axis=1), np.ones(most, np.float32))
    return b.emit("TopK", b.slice(marks, 0, 0, groups) * candidates.ramp, [candidates.kept], outputs=2, axis=1)[0]


def differences(b: Builder, cap: int | None) -> str:
    """From ONNX, for the user."""
    capped = f"It takes the best {cap:,} candidates, where ONNX takes all. " if cap else ""
    if b.target.has("nms-layer"):
        return f"NMS stays TensorRT's own layer. {capped}Its thresholds are ONNX's."
    if "EfficientNMS_TRT" not in b.target.plugins:
        return f"NMS became the plugin BatchedNMS. {capped}The score threshold is applied before it, as in ONNX."
    return (
        f"NMS became the plugin EfficientNMS_TRT. {capped}On a Nano, TX1 or TX2 it has room for 2,000 candidates. "
        "It suppresses at the IoU threshold itself, which ONNX does not, so it gets the next float above that. "
        "The score threshold is applied before it, as in ONNX."
    )
