"""Prove that a rewrite is exact, or decline in a way that tells the user which statement would allow it.

A fix prefers a form that is exact for every input. Where it has none, it calls one of these. It never assumes.
"""

import math

from ..engine import Builder, Dim, Node, Unproved, Value, require
from ..facts import range_of, size_range
from ..model.dtypes import BFLOAT16, DOUBLE, FLOAT, FLOAT16, FLOAT16_MAX, type_name
from ..model.interval import Range

Subject = Value | Dim  # the elements of a tensor, or the length of one of a tensor's axes

_SIGNIFICANT_BITS = {BFLOAT16: 8, FLOAT16: 11, FLOAT: 24, DOUBLE: 24}  # TensorRT computes DOUBLE as FLOAT


def engine_type(b: Builder, dtype: int = FLOAT) -> int:
    """The narrowest type that the engine may hold a float tensor in. With FP16 on, its builder may round any.

    A strongly typed one rounds only what `repair` converts, so there a fix that asks keeps its nodes in FP32.
    """
    if b.ctx.options.precision != "fp16" or dtype in (FLOAT16, BFLOAT16):
        return dtype
    if not b.target.has("strongly-typed"):
        return FLOAT16
    b.keep_in_fp32("its rewrite is exact only in FP32")
    return dtype


def is_half(b: Builder, dtype: int = FLOAT) -> bool:
    """Whether the engine may hold a float tensor of this type in FP16."""
    return engine_type(b, dtype) == FLOAT16


def largest_exact_integer(b: Builder, dtype: int = FLOAT) -> int:
    """Up to here, a float tensor in the engine holds every integer."""
    return 1 << _SIGNIFICANT_BITS[engine_type(b, dtype)]


def is_within(subject: Subject, needed: Range) -> bool:
    return _range(subject).within(needed)


def require_within(subject: Subject, needed: Range, otherwise: str) -> None:
    """Decline unless the graph, or what the user has stated, proves these bounds."""
    found = _range(subject)
    if not found.within(needed):
        raise Unproved(otherwise, subject, found, needed)


def require_exact_as_float(
    b: Builder, *subjects: Subject, dtype: int = FLOAT, fraction_bits: int = 0, found: Range | None = None
) -> None:
    """Decline unless a float holds these integers exactly, with so many bits to spare for a fraction.

    `found` stands in for a subject's own range, where the float must hold more than that.
    """
    limit = largest_exact_integer(b, dtype) >> fraction_bits
    reason = f"it would compute in {type_name(engine_type(b, dtype))}, which is exact here only up to {limit:,}"
    for subject in subjects:
        span = found or _range(subject)
        if span.largest > limit:
            raise Unproved(reason, subject, span, Range(-limit, limit))


def may_be_infinite(b: Builder, value: Value) -> bool:
    """Whether the engine may hold Inf here. In FP16 that is also what becomes of a large finite number."""
    found = range_of(value)
    return found.may_be_inf or found.largest > (FLOAT16_MAX if is_half(b, value.dtype) else math.inf)


def is_loose_bound(node: Node, index: int, room: Range) -> bool:
    """Whether a constant input of Clip, Max or Min leaves `room` only on the side where that means "no bound"."""
    found = range_of(node.input(index))
    if node.op == "Max" or (node.op, index) == ("Clip", 1):
        return found.high <= room.high
    if node.op == "Min" or (node.op, index) == ("Clip", 2):
        return found.low >= room.low
    return False


def require_finite(value: Value, otherwise: str) -> None:
    require(range_of(value).is_finite, otherwise)


def with_range(value: Value, proved: Range) -> Value:
    """Record the range of a tensor that the fix has just made, where the nodes that compute it hide that."""
    value.proved_range, value.range = proved, None
    return value


def _range(subject: Subject) -> Range:
    return range_of(subject) if isinstance(subject, Value) else size_range(subject)
