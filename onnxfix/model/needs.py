"""What a node needs of two sizes, and whether given sizes of the inputs meet that."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Literal, NamedTuple

from .dims import Atom, Dim, Sym

Relation = Literal["equals", "is at least", "broadcasts to", "is a multiple of"]

SIZE_FUNCTIONS: dict[str, Callable[..., int]] = {
    "floor": lambda a, b: a // b if b else 0,
    "min": min,
    "broadcast": lambda *sizes: max(sizes) if all(sizes) else 0,
}
_TESTS: dict[Relation, Callable[[int, int], bool]] = {
    "equals": operator.eq,
    "is at least": operator.ge,
    "broadcasts to": lambda size, result: size in (1, result),
    "is a multiple of": lambda size, step: step != 0 and size % step == 0,
}


class Need(NamedTuple):
    size: Dim
    relation: Relation
    other: Dim

    def is_met(self, sizes: dict[str, int]) -> bool:
        return _TESTS[self.relation](size_at(self.size, sizes), size_at(self.other, sizes))


def size_at(dim: Dim, sizes: dict[str, int]) -> int:
    """`sizes` go by the names of atoms, and gain those worked out. Raises KeyError where one has no formula."""
    if not isinstance(dim, Sym):
        return dim
    return sum(factor * math.prod(_of_atom(atom, sizes) for atom in atoms) for atoms, factor in dim.terms.items())


def _of_atom(atom: Atom, sizes: dict[str, int]) -> int:
    if atom.name not in sizes:
        sizes[atom.name] = SIZE_FUNCTIONS[atom.kind](*(size_at(operand, sizes) for operand in atom.operands))
    return sizes[atom.name]
