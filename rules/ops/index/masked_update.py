"""An assignment through a mask, as `x[mask] = v` or `x[mask] += e`, lists the selected places with NonZero.

How many there are follows from data. TensorRT takes no such size before 8.5, and TensorRT-RTX has no NonZero.

`repair` computes the update for every place, and chooses with Where:

    ScatterND(x, places, Add(GatherND(x, places), e))   ->   Where(mask, Add(x, e), x)

That covers whatever treats each selected row by itself, such as arithmetic, MatMul or a Softmax within the row. The
places may also come from `torch.where(mask)`. Updates that come as a list, as in `masked_scatter`, find their places by
a CumSum of the mask. It declines where the selected rows are combined, or divided as integers by what may be 0. A
release that takes the nodes as they are keeps them.

To avoid it in the export, write `torch.where(mask[..., None], x + e, x)`.
"""

from collections.abc import Iterator
from functools import partial

from onnxfix import ops
from onnxfix.engine import Builder, Context, Node, Problem, Replacement, Value
from onnxfix.facts.shapes_layout import slice_cuts
from onnxfix.idioms.axes import along
from onnxfix.idioms.formulas import either
from onnxfix.model.dims import exact_divide, product

from ._every_row import EveryRow, is_sized_by_data
from ._selections import Selection, bare, row_masks, selection_of

ID = "masked-update"
OPS = ("ScatterND",)
COST = 20
ALWAYS = True
FIRST = True

_REDUCTIONS = {"add": "Add", "mul": "Mul", "max": "Max", "min": "Min"}


def _takes_a_prefix(node: Node) -> bool:
    return all(cut.axis == 0 and cut.start == 0 and cut.step == 1 for cut in slice_cuts(node))


def _sources(updates: Value, axis: int) -> list[Value]:
    """The tensors that begin with the same elements as the updates, earliest first."""
    found = [updates]
    while node := found[0].made_by(*ops.RESHAPING, "Identity", "Slice"):
        if node.op == "Slice" and (axis > 0 or not _takes_a_prefix(node)):
            break
        found.insert(0, node.input(0).current)
    return found


def find(node: Node, ctx: Context) -> Iterator[Problem]:
    data, indices, updates = node.operands
    if not is_sized_by_data(indices):
        return
    selection = selection_of(indices, data)
    producers = [selection.non_zero, *(value.producer for value in _sources(updates, selection.axis))]
    sized = [each for each in producers if each and (each is selection.non_zero or each.size_inputs)]
    if any(problem.severity != "info" for each in sized for problem in ctx.problems(each)):
        yield Problem("This assigns through a mask, which Where can do without NonZero.", severity="info")


def _by_where(node: Node, b: Builder, selection: Selection, mask: Value, updates: Value) -> Replacement:
    """Where `mask` covers the rows, and each row of `updates` fills one."""
    data, axis = node.input(0), selection.axis
    before, after = data.dims[:axis], data.dims[axis + mask.rank :]
    repeated = selection.mask.dims[mask.rank :]
    if repeated != after[: len(repeated)] or updates.shape is None:
        return None
    has_rows = updates.rank > axis and updates.dims[:axis] == before
    if not has_rows or product(updates.dims[axis + 1 :]) != product(after):
        count = exact_divide(product(updates.dims), product(after))
        if axis > 0 or count is None or is_sized_by_data(updates):
            return None
        updates = b.reshape(updates, [count, *after])
    rows = EveryRow(b, data, selection, mask)
    new = rows.of(updates)
    new = b.reshape(new, [*before, *[1] * mask.rank, *after] if new.dims[axis] == 1 else data.dims)
    if combine := _REDUCTIONS.get(node.attr("reduction", "none")):
        (new,) = b.emit(combine, data, new)
    return either(b, along(b, rows.is_selected, axis, data.rank), new, data)


def fix(node: Node, b: Builder) -> Replacement:
    data, indices, updates = node.operands
    selection = selection_of(indices, data)
    whole = bare(selection.mask)
    masks, sources = [*row_masks(whole), whole], _sources(updates, selection.axis)
    return b.first(*(partial(_by_where, node, b, selection, mask, source) for source in sources for mask in masks))
