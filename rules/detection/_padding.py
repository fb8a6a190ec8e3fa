"""Give a fixed size to every tensor whose size depends on the data.

Such a *ragged* tensor has one axis of rows. It becomes a tensor with room for all the rows that there can be, and
`Rows` says which are there. A filter then removes nothing, and only changes that mask:

    x -> GatherND(NonZero(score > t)) -> TopK        before
    x -> Where(score > t, x, lowest)  -> TopK        after

The old nodes keep their facts, which say where the rows are. A node that works on each row alone is just copied.
"""

from collections.abc import Callable

from onnxfix import ops
from onnxfix.engine import Builder, Node, Unknown, Value, require
from onnxfix.facts import range_of
from onnxfix.facts.shapes_layout import slice_cuts
from onnxfix.model.dims import exact_divide, product

from ._gates import gate_of_mask, gate_of_scores
from ._ragged import Ragged, rows_axis
from ._rows import LARGEST_K, beyond, every_position, filled, is_every_position
from ._suppression import suppress

# Where the rows come out of these again, each was computed from the same row of the inputs alone.
_ROW_BY_ROW = (ops.UNARY | ops.BROADCASTING | ops.RESHAPING | ops.REDUCTIONS | ops.ARG_REDUCTIONS) | {
    "ConstantOfShape", "Expand", "Gemm", "MatMul", "Transpose",
}  # fmt: skip
_ALONG_AN_AXIS = ops.SOFTMAXES | {"Split"}  # the same, unless that is the axis of the rows


def pad_node(node: Node, ragged: Ragged) -> None:
    """Emit what stands for a node that makes or reads ragged tensors."""
    if node.kind in ops.MEASURING or ragged.only_counts(node):
        ragged.copy_as_count(node)
    else:
        _SPECIAL.get(node.kind, _row_by_row)(node, ragged.b, ragged)


def _row_by_row(node: Node, b: Builder, ragged: Ragged) -> None:
    is_across = node.kind in _ALONG_AN_AXIS and not _is_along_rows(node)
    if node.op in ops.SOFTMAXES and node.opset < 13:  # it spans all the axes from there on
        is_across = node.input(0).axis(node.attr("axis")) > (rows_axis(node.input(0)) or 0)
    require(node.kind in _ROW_BY_ROW or is_across, f"{node.op} has no form with a fixed size")
    ragged.copy_rows(node)


def _is_along_rows(node: Node) -> bool:
    return node.input(0).axis(node.attr("axis", 0)) == rows_axis(node.input(0))


def _non_zero(node: Node, b: Builder, ragged: Ragged) -> None:
    mask, among = ragged.data(node.input(0)), ragged.rows.get(node.input(0))
    require(among is None or mask.rank == 1, "it searches a matrix whose size depends on the data")
    ragged.note_gate(None if among else gate_of_mask(mask))
    rows = ragged.layouts.selected_by(mask, among)
    ragged.define(node.output, b.const(every_position(mask.static_dims)), rows, positions_in=among)


def _compress(node: Node, b: Builder, ragged: Ragged) -> None:
    x, mask, among = ragged.data(node.input(0)), ragged.data(node.input(1)), ragged.rows.get(node.input(1))
    x = x if "axis" in node.attrs else b.reshape(x, [x.size])
    is_whole = x.static(node.attr("axis", 0)) == mask.size and ragged.rows.get(node.input(0)) is among
    require(is_whole, "its mask is not as long as its axis")
    ragged.note_gate(None if among else gate_of_mask(mask))
    ragged.define(node.output, x, ragged.layouts.selected_by(mask, among))


def _gather(node: Node, b: Builder, ragged: Ragged) -> None:
    data, indices = node.operands
    axis = 0 if node.op == "GatherND" else data.axis(node.attr("axis"))
    span = range(axis, axis + indices.static(-1)) if node.op == "GatherND" else [axis]
    require(not node.attr("batch_dims"), "it gathers in batches")
    if rows_axis(data) not in span:
        is_alone = node.op != "GatherElements" and (data not in ragged.rows or indices not in ragged.rows)
        require(is_alone or ragged.rows.get(data) is ragged.rows.get(indices), "it mixes two selections")
        if indices not in ragged.rows:
            ragged.copy_rows(node)
            return
        table, positions = ragged.data(data), ragged.data(indices)
    else:
        require(range_of(indices).low >= 0, "it counts rows from the end")
        table, positions = ragged.indexed(data, indices)
    rows = ragged.rows.get(indices)
    ragged.define(node.output, _gathered(node, b, table, positions), rows)


def _gathered(node: Node, b: Builder, table: Value, positions: Value) -> Value:
    """A filter keeps all positions, so many a Gather has nothing left to do."""
    if node.op == "GatherND" and positions.rank == 2:
        lead = table.static_dims[: positions.static(1)]
        if is_every_position(positions, lead):
            return b.reshape(table, [product(lead), *table.dims[len(lead) :]])
    elif (
        node.op == "Gather" and positions.rank == 1 and is_every_position(positions, [table.static(node.attr("axis"))])
    ):
        return table
    elif table.rank == 1 and range_of(positions).low >= 0 and is_every_position(table, [table.size]):
        return b.cast(positions, table.dtype) if node.op == "Gather" else b.copy(node, table, positions)[0]
    return b.copy(node, table, positions)[0]


def _top_k(node: Node, b: Builder, ragged: Ragged) -> None:
    old, k = node.operands
    if not _is_along_rows(node):
        require(k.is_constant, "its K depends on the data")
        ragged.copy_rows(node)
        return
    x, axis, rows = ragged.data(old), old.axis(node.attr("axis")), ragged.rows[old]
    require(
        k.is_constant or ragged.is_count_of(k.entries()[0], rows), "its K is not the number of rows, nor a cap on it"
    )
    require(x.size == rows.capacity, "it sorts several lists of one selection")
    count = min(ragged.size(k).scalar(), LARGEST_K)
    if count < ragged.size(k).scalar():
        ragged.record.note_cap(count)
    keys = filled(b, x, axis, rows, beyond(b, x, -1 if node.attr("largest", 1) else 1))
    values, positions = b.copy(node, keys, [count])
    best = None if k.is_constant else ragged.gathered_rows(rows, b.reshape(positions, [count]))
    ragged.define(node.output, values, best)
    ragged.define(node.outputs[1], positions, best, positions_in=rows)


def _concat(node: Node, b: Builder, ragged: Ragged) -> None:
    axis, first, last = node.output.axis(node.attr("axis")), node.operands[0], node.operands[-1]
    if all(rows_axis(part) != axis for part in node.operands):
        ragged.copy_rows(node)
    elif len(node.operands) == 2 and last in ragged.fills and isinstance(node.output.dims[axis], int):
        x, rows = ragged.compact(first)
        ragged.define(node.output, b.Concat(filled(b, x, axis, rows, ragged.fills[last]), ragged.size(last), axis=axis))
    else:
        rows = ragged.layouts.joined(*(ragged.rows.get(part) or part.static(axis) for part in node.operands))
        ragged.define(node.output, b.copy(node, *map(ragged.data, node.operands))[0], rows)


def _slice(node: Node, b: Builder, ragged: Ragged) -> None:
    old = node.input(0)
    axis = rows_axis(old if old in ragged.rows else node.output)
    cut = next((cut for cut in slice_cuts(node) if cut.axis == axis), None)
    if cut is None:
        ragged.copy_rows(node)
        return
    require((cut.start, cut.step) == (0, 1), "it takes other rows than the first")
    if old not in ragged.rows:  # as many as some selection has
        require(ragged.rows_of_size(node.output.dims[cut.axis]).is_compact, "it takes as many rows as a filter keeps")
    if old not in ragged.rows or (isinstance(cut.end, int) and cut.end >= ragged.rows[old].capacity):
        ragged.copy_rows(node, ragged.rows.get(old))
        return
    if not isinstance(cut.end, int) or cut.end < 0:
        raise Unknown("it counts rows from the end")
    x, rows = ragged.compact(old, cut.end)
    first_rows = ragged.layouts.first(rows, cut.end) if rows_axis(node.output) is not None else None
    ragged.define(node.output, b.swap(node, {0: x})[0], first_rows, ragged.positions.get(old))


def _pad(node: Node, b: Builder, ragged: Ragged) -> None:
    old, axis = node.input(0), rows_axis(node.input(0))
    require(axis is not None and node.attr("mode") == "constant" and not node.optional(3), "it is no plain padding")
    assert axis is not None
    before, after = node.input(1).entries()[axis :: old.rank]
    if (before, after) == (0, 0):
        ragged.copy_rows(node)
        return
    require(before == 0 and isinstance(node.output.dims[axis], int), "it does not fill its rows up to a fixed number")
    x, rows = ragged.compact(old)
    padded = filled(b, x, axis, rows, node.optional(2) or 0)
    ragged.define(node.output, b.swap(node, {0: padded, 1: ragged.size(node.input(1))})[0])


def _reduce(node: Node, b: Builder, ragged: Ragged) -> None:
    old, axis = node.input(0), rows_axis(node.input(0))
    if axis is None or rows_axis(node.output) is not None:
        ragged.copy_rows(node)
        return
    x = ragged.data(old)
    filler = 0 if node.op == "ReduceSum" else beyond(b, x, -1 if node.op == "ReduceMax" else 1)
    ragged.define(node.output, b.swap(node, {0: filled(b, x, axis, ragged.rows[old], filler)})[0])


def _reshape(node: Node, b: Builder, ragged: Ragged) -> None:
    old, new = node.input(0), node.output
    before, after = rows_axis(old), rows_axis(new)
    require(before is not None and after is not None, "it fits only one number of rows")
    assert before is not None and after is not None
    require(product(old.dims[:before]) == product(new.dims[:after]), "it mixes the rows with an axis before them")
    rows, times = ragged.layouts.unrepeated(ragged.rows[old])
    new_times = exact_divide(new.dims[after] * times, old.dims[before])
    if not isinstance(new_times, int):
        raise Unknown("it splits a detection, or merges several")
    ragged.copy_rows(node, ragged.layouts.repeated(rows, new_times))


def _fill(node: Node, b: Builder, ragged: Ragged) -> None:
    """It may be as long as a selection, or make up the difference to a fixed size."""
    filler = node.attr("value") if node.op == "ConstantOfShape" else node.input(0)
    is_plain = filler is None or (filler.is_constant and filler.size == 1)
    if is_plain and not ragged.knows_size(node.output):
        ragged.copy_as_count(node)
        ragged.fills[node.output] = b.const(filler.scalar() if filler else 0, node.output)
    else:
        ragged.copy_rows(node)


def _range(node: Node, b: Builder, ragged: Ragged) -> None:
    is_plain = all(node.input(index).is_constant for index in (0, 2))
    require(is_plain and ragged.rows_of_size(node.output.dims[0]).is_compact, "it numbers rows that have gaps")
    ragged.copy_rows(node)


def _suppress(node: Node, b: Builder, ragged: Ragged) -> None:
    boxes, scores = node.operands[:2]
    rows = ragged.rows.get(boxes)
    is_paired = rows is None or (rows_axis(boxes), rows_axis(scores)) == (1, 2)
    require(is_paired and ragged.rows.get(scores) is rows, "its boxes and scores are selected in different ways")
    ragged.note_gate(None if rows else gate_of_scores(ragged.data(scores), node.optional(4)))
    wanted = _rows_read(node.output) if ragged.data(scores).static_dims[:2] == (1, 1) else None
    selected, kept = suppress(node, b, ragged.data(boxes), ragged.data(scores), rows, wanted, ragged.record)
    ragged.define(node.output, selected, kept, positions_in=rows)


def _rows_read(value: Value) -> int | None:
    """How many of its first rows are read, if a Slice drops the others."""
    counts: list[int | None] = []
    for user in value.users:
        cuts = [cut for cut in slice_cuts(user) if cut.axis == rows_axis(value)] if user.kind == "Slice" else []
        if cuts and isinstance(end := cuts[0].end, int) and (cuts[0].start, cuts[0].step) == (0, 1) and end >= 0:
            counts.append(end)
        elif _only_moves_columns(user, value):
            counts.append(_rows_read(user.output))
        else:
            return None
    return None if value.is_output or None in counts else max(filter(None, counts), default=None)


def _only_moves_columns(node: Node, value: Value) -> bool:
    if node.kind in ("Cast", "Identity", "Squeeze"):
        return True
    return node.kind == "Gather" and value is node.input(0) and not _is_along_rows(node)


_SPECIAL: dict[str, Callable[[Node, Builder, Ragged], None]] = {
    "Compress": _compress,
    "Concat": _concat,
    "NonMaxSuppression": _suppress,
    "NonZero": _non_zero,
    "Pad": _pad,
    "Range": _range,
    "Slice": _slice,
    "TopK": _top_k,
    **dict.fromkeys(("ConstantOfShape", "Expand"), _fill),
    **dict.fromkeys(("Flatten", "Reshape"), _reshape),
    **dict.fromkeys(("ReduceMax", "ReduceMin", "ReduceSum"), _reduce),
    **dict.fromkeys(ops.GATHERING, _gather),
}
