"""What values a tensor can hold: one analysis for every rule, worked out when it is asked for and cached on the value.

It starts from types, constants, dimensions and `--range`, and from the use of inputs. Every answer errs toward
"anything", with two things taken for granted: float inputs are finite, and sums and products of unbounded finite
numbers stay finite.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .. import ops
from ..model import dtypes, weights
from ..model.dims import Dim, Sym, longest, lower_bound, upper_bound
from ..model.graph import CACHED_ELEMENTS, Graph, Node, Unknown, Value
from ..model.interval import UNIT, UNKNOWN, Range, array_range, type_range, union
from ..model.stated import Stated
from . import range_functions

_KEEPING_TRUTH = ops.COMPARISONS | ops.LOGIC | ops.MOVING
_COPYING = ops.MOVING | ops.CASTS | {"Concat", "Where"}


def range_of(value: Value) -> Range:
    value = value.current
    waiting = [value]  # a stack of our own, since graphs are deeper than Python's
    while value.range is None:
        last = waiting[-1]
        if last.range is None:
            last.range = _known_outright(last)
        if last.range is None:
            assert last.producer is not None
            missing = [source for source in _sources(last.producer) if source.range is None]
            if missing:
                waiting += missing
                continue
            last.range = _fitted(unwrapped_range(last.producer), last)
        waiting.pop()
    return value.range


def unwrapped_range(node: Node) -> Range:
    """The range of a node's result, before it is rounded or wrapped around to fit its type."""
    try:
        return range_functions.result(node, [range_of(source) for source in _sources(node)])
    except (Unknown, IndexError, TypeError, ValueError):  # the node is not valid, which a rule reports
        return UNKNOWN


def size_range(dim: Dim) -> Range:
    """The range of the length of a tensor's axis."""
    return Range(max(lower_bound(dim) or 0, 0), longest(dim), whole=True)


def largest_finite(constant: Value) -> float:
    """The greatest finite magnitude in a float constant, of which only one chunk is in memory at a time."""
    largest = 0.0
    for chunk in weights.read_chunks(constant.stored) if constant.stored else [constant.array]:
        most = max(float(chunk.max(initial=0)), -float(chunk.min(initial=0)))
        largest = max(largest, most if math.isfinite(most) else float(abs(chunk[np.isfinite(chunk)]).max(initial=0)))
    return largest


def seed_inputs(graph: Graph, stated: Stated) -> None:
    """Give the model's inputs their ranges. One that indexes a table lies within it, or the original fails."""
    unseeded = [value for value in graph.feeds if value.range is None]
    always_run = set(graph.nodes) if unseeded else set()
    for value in unseeded:
        value.range = Range() if value.dtype in dtypes.FLOATS else type_range(value.dtype)
        if bounds := stated.ranges.get(value.name):
            value.range = replace(value.range.between(*bounds), made_negative=bounds[0] < 0)
        for length in _indexed_lengths(value, always_run):
            value.range = value.range.limited_to(Range(-length, length - 1))


def _indexed_lengths(value: Value, always_run: set[Node]) -> Iterator[int]:
    """The static lengths of the axes that every element of the value is a position on."""
    copies = [value]
    for copy in copies:
        for user in always_run.intersection(copy.users):
            if user.kind in ops.REARRANGING or _widens(user):
                copies += user.outputs if copy is user.inputs[0] else []
            elif user.kind in ops.INDEXING_ONE_AXIS and copy is user.optional(1) and user.output.is_used:
                table = user.inputs[0]
                if table and table.is_static and table.size and not user.invalid:
                    yield table.static(user.attr("axis", 0))


def _widens(node: Node) -> bool:
    """Whether it is a Cast between integer types that keeps every value."""
    if node.kind != "Cast" or node.output.dtype not in dtypes.INTEGERS or not node.operands:
        return False
    return type_range(node.input(0).dtype).within(type_range(node.output.dtype))


def _sources(node: Node) -> list[Value]:
    """The operands that decide the range of the result."""
    operands = [value.current for value in range_functions.data_operands(node)]
    if node.op not in ops.TRAINED:
        return operands
    return [_unread(value) if _is_large_float(value) else value for value in operands]


def _is_large_float(value: Value) -> bool:
    return value.is_constant and value.dtype in dtypes.FLOATS and value.size > CACHED_ELEMENTS


def _unread(trained: Value) -> Value:
    """Large trained weights count as any finite numbers, so they stay on disk. `non-finite-weights` checks them."""
    stand_in = Value(trained.name, trained.dtype, trained.shape)
    stand_in.range = Range()
    return stand_in


def _known_outright(value: Value) -> Range | None:
    """The range, where it does not depend on those of other tensors."""
    if value.is_constant:
        return _of_constant(value)
    if value.proved_range is not None:
        return value.proved_range
    if value.items is not None and (sizes := _of_sizes(value)):
        return sizes
    node = value.producer
    if node is None or node.schema is None or node.inner_graphs or node.invalid:
        return type_range(value.dtype)
    if value.dtype == dtypes.BOOL and node.op not in _KEEPING_TRUTH:
        return type_range(value.dtype)
    if value is not node.output and node.op != "Split":
        if node.op == "TopK":
            return range_functions.position_on_axis(node)
        return range_functions.POSITIONS if node.op == "MaxPool" else type_range(value.dtype)
    return None


def _of_constant(value: Value) -> Range:
    if value.dtype not in dtypes.NUMPY_NATIVE:
        return UNKNOWN
    try:
        is_large = value.stored is not None and value.size > CACHED_ELEMENTS
        chunks = weights.read_chunks(value.stored) if value.stored is not None and is_large else [value.array]
        return union(*map(array_range, chunks))
    except Unknown:
        return type_range(value.dtype)


def _of_sizes(value: Value) -> Range | None:
    """The range of a tensor whose entries are all known as numbers or as formulas of dimensions."""
    ranges, lengths = [], _measured_dims(value)
    for entry in value.entries():
        if entry is None:
            return None
        if isinstance(entry, Sym):
            ranges.append(size_range(entry) if entry in lengths else _of_formula(entry))
        else:
            ranges.append(array_range(np.array(entry)))
    return replace(union(*ranges), made_negative=False)


def _measured_dims(value: Value) -> tuple[Dim, ...]:
    """The dimensions of the tensor whose Shape this is, or is a part of."""
    while node := value.made_by(*ops.MOVING, "Cast"):
        value = node.input(0).current
    measure = value.made_by("Shape")
    return (measure.input(0).shape or ()) if measure else ()


def _of_formula(size: Sym) -> Range:
    least, most, opposite = lower_bound(size), upper_bound(size), upper_bound(-size)
    if least is None and opposite is not None:
        least = -opposite
    found = Range(-math.inf if least is None else least, math.inf if most is None else most, whole=True)
    return found.limited_to(type_range(dtypes.INT32))  # no tensor has more elements


def _fitted(found: Range, value: Value) -> Range:
    """The range of a result, once it is in the value's type."""
    if value.dtype == dtypes.BOOL:
        return found if found.within(UNIT) else type_range(dtypes.BOOL)
    if value.dtype in dtypes.INTEGERS:
        found = _as_integers(found, value)
    elif value.dtype in dtypes.NUMPY_NATIVE:
        found = _as_floats(found, value)
    else:
        return UNKNOWN
    # A position that is counted from a size, such as length - 2, is meant from the front.
    is_counted = value.from_shape and found.high >= 0 and not value.made_by(*_COPYING)
    made_negative = found.made_negative and found.low < 0 and not is_counted
    return replace(found, made_negative=made_negative)


def _as_floats(found: Range, value: Value) -> Range:
    with np.errstate(over="ignore"):  # rounding keeps order, so the bounds round as the elements do
        low, high = np.array([found.low, found.high], np.float64).astype(value.numpy_type).tolist()
    overflows = any(math.isinf(new) and math.isfinite(old) for old, new in ((found.low, low), (found.high, high)))
    is_bounded = math.isfinite(low) and math.isfinite(high)
    return replace(found, low=low, high=high, may_be_inf=(found.may_be_inf or overflows) and not is_bounded)


def _as_integers(found: Range, value: Value) -> Range:
    node, room = value.producer, type_range(value.dtype)
    assert node is not None
    found = replace(found.truncated(), may_be_inf=False, may_be_nan=False) if not found.may_be_nan else room
    # Signed overflow is undefined, so no model can count on it. Casts and narrow types do wrap around.
    cannot_wrap = value.dtype in (dtypes.INT32, dtypes.INT64) and node.op not in ops.CASTS
    if cannot_wrap or node.is_placeholder or found.within(room):
        return found.limited_to(room)
    return found.between(room.low, room.high)
