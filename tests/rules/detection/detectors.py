"""The post-processing of detectors, as their exporters write it, on boxes and scores that are inputs."""

import numpy as np

from tests.support import model

COUNT, CLASSES = 60, 3
INPUTS = f"float[{COUNT},4] boxes, float[{COUNT},{CLASSES}] scores"
CONSTANTS = {
    "zero": [0], "one": [1], "two": [2], "column": [-1, 1], "flat": [-1], "first": 0, "second": 1, "third": 2,
    "all": [2**63 - 1], "most": [10], "iou": [0.5], "least": 0.3, "unit": 1.0, "both": [0, 1],
}  # fmt: skip


def candidates(passing, seed=0, side=500):
    """Crowded boxes, of which so many have a score above the threshold."""
    rng = np.random.default_rng(seed)
    corners = rng.integers(0, 3, (COUNT, 2)) * side / 4 + rng.random((COUNT, 2)) * side / 8
    scores = rng.random(COUNT * CLASSES) * 0.29
    scores[rng.permutation(scores.size)[:passing]] = rng.permutation(np.linspace(0.31, 1, passing))
    boxes = np.hstack([corners, corners + side / 4 + rng.random((COUNT, 2)) * side / 8])
    return {"boxes": boxes.astype(np.float32), "scores": scores.reshape(COUNT, CLASSES).astype(np.float32)}


def detector(outputs, body, inputs=INPUTS, **more):
    return model(f"({inputs}) => ({outputs}) {{ {body} }}", **CONSTANTS | more)


def plain(center_point_box=0):
    """ONNX's operator by itself, with a limit for each class."""
    body = f"""b = Unsqueeze(boxes, zero) t = Transpose(scores) s = Unsqueeze(t, zero)
        selected = NonMaxSuppression<center_point_box={center_point_box}>(b, s, most, iou, least)"""
    return detector("int64[?,3] selected", body, most=[4])


def filled_up():
    """A filter, class offsets, and rows padded to a fixed number, with a column that comes along."""
    body = """best = ReduceMax<axes=[1], keepdims=0>(scores) label = ArgMax<axis=1, keepdims=0>(scores)
        passes = Greater(best, least) found = NonZero(passes) at = Transpose(found)
        b = GatherND(boxes, at) s = GatherND(best, at) l = GatherND(label, at) extra = GatherND(scores, at)
        l2 = Reshape(l, column) real = Cast<to=1>(l2) offset = Mul(real, apart) moved = Add(b, offset)
        b3 = Unsqueeze(moved, zero) s3 = Unsqueeze(s, both) selected = NonMaxSuppression(b3, s3, all, iou)
        picks = Gather<axis=1>(selected, third) keep = Slice(picks, zero, most, zero)
        s2 = Reshape(s, column) rows = Concat<axis=1>(b, s2, real, extra) kept = Gather(rows, keep)
        size = Shape(kept) n = Gather(size, zero) missing = Sub(most, n)
        pads = Concat<axis=0>(zero, zero, missing, zero)
        y = Pad(kept, pads)"""
    return detector("float[10,9] y", body, apart=7680.0)


def ragged():
    """A filter over all pairs of a box and a class, a TopK, an If for no boxes, and outputs of any length."""
    body = """pairs = Reshape(scores, flat) passes = Greater(pairs, least) found = NonZero(passes)
        at = Squeeze(found, zero) s = Gather(pairs, at) n = Shape(s) caps = Concat<axis=0>(cap, n)
        k = ReduceMin(caps) top, order = TopK(s, k) best = Gather(at, order)
        box = Div(best, classes) label = Mod(best, classes) b = Gather(boxes, box)
        size = Size(b) none = Equal(size, first)
        picks = If(none) <
            then_branch = empty () => (int64[0] e) { e = Constant<value = int64[0] {}>() },
            else_branch = some () => (int64[?] p) {
                edge = ReduceMax<keepdims=0>(b) apart = Add(edge, unit) real = Cast<to=1>(label) o = Mul(real, apart)
                o2 = Unsqueeze(o, one) moved = Add(b, o2) b3 = Unsqueeze(moved, zero) s3 = Unsqueeze(top, both)
                selected = NonMaxSuppression(b3, s3, all, iou) p = Gather<axis=1>(selected, third) }>
        keep = Slice(picks, zero, most, zero)
        out_boxes = Gather(b, keep) out_scores = Gather(top, keep) labels = Gather(label, keep)"""
    return detector("float[?,4] out_boxes, float[?] out_scores, int64[?] labels", body, cap=[40], classes=CLASSES)
