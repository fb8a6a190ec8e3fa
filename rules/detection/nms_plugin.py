"""A node for one of TensorRT's NMS plugins does not fit that plugin.

The parser passes it on unchecked, so it fails in the builder, often as an abort, or gives wrong detections.
EfficientNMS_TRT takes boxes [N, B, 4] and BatchedNMS [N, B, 1, 4], both with scores [N, B, C], and both give four
outputs. A threshold must be written as a float. BatchedNMS needs all its attributes, with `keepTopK <= topK <= 4096`,
and unless `clipBoxes` is 0 it clips to [0, 1]. BatchedNMS_TRT takes only static sizes.

`repair --nms` writes these nodes itself, from a model with ONNX's own NonMaxSuppression.
"""

from collections.abc import Iterator

from onnxfix import ops
from onnxfix.engine import Context, Node, Problem
from onnxfix.targets import Target

ID = "nms-plugin"

_FLOATS = ("score_threshold", "iou_threshold", "scoreThreshold", "iouThreshold")
_INTEGERS = (
    "max_output_boxes",
    "background_class",
    "box_coding",
    "backgroundLabelId",
    "numClasses",
    "topK",
    "keepTopK",
)
_NEEDED_BY_BATCHED = ("shareLocation", "backgroundLabelId", "numClasses", "topK", "keepTopK", *_FLOATS[2:])
_MOST_CANDIDATES = 4096


def concerns(kind: str, target: Target) -> bool:
    name = kind.rpartition("::")[2]
    return name in ops.NMS_PLUGINS and name in target.plugins and target.has("plugin-fallback")


def _faults_of_both(node: Node) -> Iterator[str]:
    if len(node.outputs) != 4:
        yield f"it gives 4 outputs, and the node has {len(node.outputs)}"
    for names, kind, noun in ((_FLOATS, float, "a float"), (_INTEGERS, int, "an integer")):
        yield from (f"{name} must be {noun}" for name in names if not isinstance(node.attr(name, kind()), kind))
    boxes, scores = node.input(0), node.input(1)
    box_ranks = (3, 4) if node.op == "EfficientNMS_TRT" else (4,)
    has_layout = boxes.rank in box_ranks and boxes.dims[-1] == 4 and scores.dims[3:] in ((), (1,)) and scores.rank > 2
    counts = {dims[1] for dims in (boxes.dims, scores.dims) if has_layout and isinstance(dims[1], int)}
    if not has_layout or len(counts) > 1:
        yield f"it takes no boxes {boxes.describe()} with scores {scores.describe()}"


def _faults_of_batched(node: Node) -> Iterator[str]:
    if missing := [name for name in _NEEDED_BY_BATCHED if name not in node.attrs]:
        yield f"it has no default for {missing[0]}"
        return
    _, count, classes = node.input(1).dims[:3]
    most = min(_MOST_CANDIDATES, count) if isinstance(count, int) else _MOST_CANDIDATES
    if not node.attr("keepTopK") <= node.attr("topK") <= most:
        yield f"it needs keepTopK <= topK <= {_MOST_CANDIDATES}, and no larger a topK than there are boxes"
    if isinstance(classes, int) and classes != node.attr("numClasses"):
        yield f"numClasses is {node.attr('numClasses')}, and the scores have {classes}"
    if node.input(0).dims[2] != (1 if node.attr("shareLocation") else classes):
        yield "axis 2 of its boxes must be 1 with shareLocation, and else the number of classes"
    if node.op == "BatchedNMS_TRT" and not all(isinstance(dim, int) for value in node.operands for dim in value.dims):
        yield "it takes no dynamic sizes"


def _faults(node: Node, ctx: Context) -> Iterator[str]:
    yield from _faults_of_both(node)
    if node.op != "EfficientNMS_TRT":
        yield from _faults_of_batched(node)
    elif node.attr("class_agnostic") and not ctx.target.has("nms-class-agnostic"):
        yield "it ignores class_agnostic"


def find(node: Node, ctx: Context) -> Iterator[Problem]:
    if fault := next(_faults(node, ctx), None):
        yield Problem(f"This node does not fit the {node.op} of {ctx.target}: {fault}.", stage="build")
