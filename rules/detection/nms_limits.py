"""NonMaxSuppression loses detections or adds filler rows on TensorRT 8.0 to 8.4, and does not build on TensorRT-RTX.

8.0 to 8.4 have no tensors whose size depends on the data. They map the operator to a plugin, and take its limit for
each class as the limit for the whole image. A missing score threshold becomes 0 there, which drops negative scores. And
the output always has the largest size: its last real row is repeated, and the nodes that follow see those rows too.

`repair --nms` gives the right detections, at a fixed size. On TensorRT-RTX, `--cut` the model before the node.
"""

from collections.abc import Iterator

from onnxfix import ops
from onnxfix.engine import Context, Node, Problem, Value
from onnxfix.facts import range_of
from onnxfix.facts.range_functions import data_operands

ID = "nms-limits"
OPS = ("NonMaxSuppression",)


def _holds_probabilities(value: Value) -> bool:
    """Whether it is picked from a Sigmoid or a Softmax. Its range can't tell, where boxes were joined to those."""
    waiting = [value]
    for each in waiting:
        if node := each.made_by(*ops.MOVING, *ops.RANKING, "Cast", "Concat", "Mul"):
            waiting += [source for source in data_operands(node) if source not in waiting]
    return any(each.made_by("Sigmoid", "Softmax") for each in waiting)


def _how_it_loses(node: Node) -> str:
    """Or "" where the plugin keeps every detection."""
    scores, limit = node.input(1), node.optional(2)
    _, classes, count = scores.dims
    has_room = limit and limit.is_constant and isinstance(classes * count, int) and limit.scalar() >= classes * count
    if classes != 1 and not has_room:
        return "takes the limit of NonMaxSuppression for each class as the limit for all classes together"
    if not node.optional(4) and range_of(scores).low < 0 and not _holds_probabilities(scores):
        return "takes the missing score threshold of NonMaxSuppression for 0, and its scores may be negative"
    return ""


def find(node: Node, ctx: Context) -> Iterator[Problem]:
    if ctx.target.has("nms-without-kernel"):
        yield Problem(f"{ctx.target} can't build NonMaxSuppression.", "has no runners that implement it", stage="build")
    if not ctx.target.has("nms-by-plugin"):
        return
    yield Problem(
        f"{ctx.target} pads the result of NonMaxSuppression to a static size, so it has more rows than in ONNX.",
        advice="Repair with `--nms`, which says how many rows count.",
        severity="warning",
        stage="result",
    )
    if how := _how_it_loses(node):
        yield Problem(f"{ctx.target} {how}, so it loses detections.", stage="result")
