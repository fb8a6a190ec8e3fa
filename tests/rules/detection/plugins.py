"""TensorRT's NMS plugins in NumPy, after their source, and a way to run a model that has them."""

import numpy as np
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun


def iou(a, b):
    (a0, a1), (b0, b1) = (np.sort(box.astype(np.float32).reshape(2, 2), 0) for box in (a, b))
    shared = np.clip(np.minimum(a1, b1) - np.maximum(a0, b0), 0, None).prod()
    return shared and shared / ((a1 - a0).prod() + (b1 - b0).prod() - shared)


def detections(boxes, scores, candidates, suppresses, room, no_class):
    """`candidates` gives an image's (box, class) pairs, the best first."""
    found, kept_boxes = np.zeros(len(boxes), np.int32), np.zeros((len(boxes), room, 4), np.float32)
    kept_scores, classes = np.zeros((len(boxes), room), np.float32), np.full((len(boxes), room), no_class)
    for n, (own_boxes, own_scores) in enumerate(zip(boxes, scores, strict=True)):
        kept = []
        for box, label in candidates(own_scores):
            rivals = (other for other, its_label in kept if its_label == label)
            if len(kept) < room and not any(suppresses(iou(own_boxes[box], own_boxes[other])) for other in rivals):
                at = n, len(kept)
                kept_boxes[at], kept_scores[at], classes[at] = own_boxes[box], own_scores[box, label], label
                kept.append((box, label))
        found[n] = len(kept)
    return found, kept_boxes, kept_scores, classes


def best_first(scores, passes):
    return sorted(map(tuple, np.argwhere(passes)), key=lambda at: -scores[at])


class EfficientNMS_TRT(OpRun):
    op_domain = "trt.plugins"
    in_half = False  # as 8.2 runs it with --fp16

    def _run(self, boxes, scores, score_threshold, iou_threshold, max_output_boxes, background_class, **_):
        def candidates(own):
            return best_first(own, (own >= score_threshold) & (np.arange(own.shape[1]) != background_class))[:5000]

        if self.in_half:
            boxes, scores = boxes.astype(np.float16), np.minimum(scores.astype(np.float16) + 1, 2 - 2**-10) - 1
        count, *rest = detections(
            boxes, scores, candidates, lambda x: x >= iou_threshold, max_output_boxes, np.int32(0)
        )
        return count[:, None], *rest


class BatchedNMS_TRT(OpRun):
    op_domain = "trt.plugins"

    def _run(self, boxes, scores, **given):
        assert (given["shareLocation"], given["isNormalized"], given["numClasses"]) == (1, 1, scores.shape[2])

        def candidates(own):
            among_best = (-own).argsort(0, kind="stable").argsort(0) < given["topK"]
            is_class = np.arange(own.shape[1]) != given["backgroundLabelId"]
            return best_first(own, (own > given["scoreThreshold"]) & among_best & is_class)

        count, kept, *rest = detections(
            boxes[:, :, 0], scores, candidates, lambda x: x > given["iouThreshold"], given["keepTopK"], np.float32(-1)
        )
        return count, kept.clip(0, 1) if given.get("clipBoxes", 1) else kept, *rest


class BatchedNMSDynamic_TRT(BatchedNMS_TRT):
    def _run(self, *inputs, **given):
        count, *rest = super()._run(*inputs, **given)
        return count[:, None], *rest


def run_with_plugins(proto, arrays):
    plugins = [EfficientNMS_TRT, BatchedNMS_TRT, BatchedNMSDynamic_TRT]
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(proto, new_ops=plugins).run(None, arrays)
