"""Small formulas that several rules in this folder share."""

from collections.abc import Callable

from onnxfix.engine import Builder, Replacement, Value
from onnxfix.model import dtypes

Cast = Callable[[Value], Value]


def along(b: Builder, vector: Value, axis: int, rank: int) -> Value:
    """A vector, shaped to broadcast along one axis of a tensor of this rank."""
    return b.reshape(vector, [*vector.dims, *[1] * (rank - axis - vector.rank)])


def scaled(b: Builder, x: Value, factor: float) -> Value:
    return x if factor == 1 else b.Mul(x, factor)


def plus(b: Builder, x: Value, term: Value | None) -> Value:
    return x if term is None else b.Add(x, term)


def swap_last(b: Builder, x: Value) -> Value:
    return b.transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])


def in_float(b: Builder, x: Value, formula: Callable[[Value, Cast], Replacement]) -> Replacement:
    """`formula(x, back)`, in FLOAT if x is narrower and the release can cast. `back` restores the type."""
    if x.dtype not in (dtypes.FLOAT16, dtypes.BFLOAT16):
        return formula(x, lambda y: y)
    return b.first(
        lambda: formula(b.cast(x, dtypes.FLOAT), lambda y: b.cast(y, x.dtype)), lambda: formula(x, lambda y: y)
    )
