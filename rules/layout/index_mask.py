"""Say OneHot and EyeLike as comparisons of positions.

TensorRT has OneHot from 8.5, for a constant depth, and EyeLike from 8.0, for fixed sizes. `repair` compares the indices
with 0, 1, 2 and so on, or the rows with the columns. Dynamic dimensions stay dynamic.
"""

from onnxfix.engine import Builder, Dim, Node, Replacement, Value
from onnxfix.model.dtypes import INT32

from .indices import along, iota
from .signs import Sign, sign_of

ID = "index-mask"
OPS = ("EyeLike", "OneHot")


def diagonals(b: Builder, rows: Dim, columns: Dim) -> Value:
    """The matrix of column less row."""
    return b.Sub(along(b, iota(b, columns, INT32), 1, 2), along(b, iota(b, rows, INT32), 0, 2))


def _one_hot(node: Node, b: Builder) -> Replacement:
    indices, given, values = node.operands
    axis = node.output.axis(node.attr("axis"))
    depth = b.cast(b.Gather(given, 0, axis=0) if given.rank else given, INT32)
    classes = iota(b, int(depth.scalar()), INT32) if depth.is_constant else b.Range(0, depth, 1)
    classes = along(b, classes, axis, node.output.rank)
    wanted = b.Unsqueeze(b.cast(indices, INT32), [axis])
    hot = b.Equal(wanted, classes)
    if sign_of(indices) is not Sign.PROVED:
        hot = b.Or(hot, b.Equal(wanted, b.Sub(classes, depth)))
    if values.is_constant and values.array.tolist() == [0, 1]:
        return b.cast(hot, values.dtype)
    return b.Gather(values, b.cast(hot, INT32), axis=0)


def fix(node: Node, b: Builder) -> Replacement:
    if node.op == "OneHot":
        return _one_hot(node, b)
    data = node.input(0)
    return b.cast(b.Equal(diagonals(b, *data.dims), node.attr("k")), node.attr("dtype") or data.dtype)
