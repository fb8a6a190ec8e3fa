"""Dimensions: integers, or polynomials over the sizes that are known only at run time."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable
from typing import Union

Dim = Union[int, "Sym"]
_LONGEST_NAME = 120
_DEEPEST = 32


class Atom:
    """One unknown size. Atoms with equal names are equal."""

    __slots__ = ("depth", "from_data", "kind", "least", "may_vanish", "name", "operands")

    def __init__(self, name: str, least: int | None, kind: str = "", operands: tuple[Dim, ...] = ()) -> None:
        # A digest keeps the names of deeply nested expressions from growing without bound.
        self.name = name if len(name) <= _LONGEST_NAME else "~" + hashlib.sha256(name.encode()).hexdigest()[:16]
        self.least = least
        self.kind = kind  # "input", "data", "floor", "min", "broadcast", or "" where nothing is known
        self.operands = operands
        self.from_data: bool = kind == "data" or any(depends_on_data(operand) for operand in operands)
        self.may_vanish: bool = any(map(may_be_empty, operands)) if operands else least == 0
        inner = (atom.depth for operand in operands for atoms in _terms(operand) for atom in atoms)
        self.depth: int = 1 + max(inner, default=0)
        if self.depth > _DEEPEST:  # what looks into operands is recursive
            self.kind, self.operands, self.depth = "", (), 1

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Atom) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __lt__(self, other: Atom) -> bool:
        return self.name < other.name


Terms = dict[tuple[Atom, ...], int]


class Sym:
    """A polynomial that is not constant. `==` means provably equal, so `!=` only means "not proved"."""

    __slots__ = ("terms",)

    def __init__(self, terms: Terms) -> None:
        self.terms = terms

    @property
    def atom(self) -> Atom | None:
        """The atom, where this is nothing more than one."""
        ((atoms, factor), *rest) = self.terms.items()
        return atoms[0] if not rest and factor == 1 and len(atoms) == 1 else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sym) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __add__(self, other: Dim) -> Dim:
        terms = dict(self.terms)
        for atoms, factor in _terms(other).items():
            terms[atoms] = terms.get(atoms, 0) + factor
        return _dim(terms)

    def __mul__(self, other: Dim) -> Dim:
        terms: Terms = {}
        for left, a in self.terms.items():
            for right, b in _terms(other).items():
                atoms = tuple(sorted(left + right))
                terms[atoms] = terms.get(atoms, 0) + a * b
        return _dim(terms)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return floor_divide(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return floor_divide(other, self)

    def __repr__(self) -> str:
        parts = []
        for atoms, factor in sorted(self.terms.items(), key=lambda term: (not term[0], term[0])):
            names = [atom.name for atom in atoms]
            parts.append("*".join(names if factor == 1 and names else [str(factor), *names]))
        return "+".join(parts).replace("+-", "-")


def _terms(dim: Dim) -> Terms:
    return dim.terms if isinstance(dim, Sym) else {(): int(dim)}


def _dim(terms: Terms) -> Dim:
    terms = {atoms: factor for atoms, factor in terms.items() if factor}
    return Sym(terms) if any(terms) else terms.get((), 0)


def symbol(name: str, kind: str = "", operands: tuple[Dim, ...] = (), least: int | None = 1) -> Sym:
    """An unknown size. Tensors count as non-empty, unless their size comes from data (kind "data")."""
    return Sym({(Atom(name, 0 if kind == "data" else least, kind, operands),): 1})


def product(dims: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in dims:
        result = result * dim
    return result


def depends_on_data(dim: Dim) -> bool:
    """Whether the size follows from the values in a tensor, as after NonZero."""
    return isinstance(dim, Sym) and any(atom.from_data for atoms in dim.terms for atom in atoms)


def may_be_empty(dim: Dim) -> bool:
    """Whether the size is one that no assumption keeps from being 0: it follows from data, a branch or a loop."""
    return dim == 0 or (isinstance(dim, Sym) and any(atom.may_vanish for atoms in dim.terms for atom in atoms))


def grows(dim: Dim) -> bool:
    """Whether this is built from sizes alone, and none of them is subtracted."""
    return all(f > 0 and all(a.least is not None for a in atoms) for atoms, f in _terms(dim).items() if atoms)


def at_least(dim: Dim, bound: int) -> bool:
    """Whether `dim >= bound` is proved."""
    return (least := lower_bound(dim)) is not None and least >= bound


def lower_bound(dim: Dim) -> int | None:
    terms = _terms(dim)
    if not grows(dim) or any(len(atoms) > 1 and min(a.least or 0 for a in atoms) < 0 for atoms in terms):
        return _bound_without_floor(dim)
    return sum(factor * math.prod(atom.least or 0 for atom in atoms) for atoms, factor in terms.items())


def _bound_without_floor(dim: Dim) -> int | None:
    """Bounds remainders such as h - 2*(h//2), since h//k lies between (h-k+1)/k and h/k."""
    for atoms, factor in _terms(dim).items():
        if len(atoms) == 1 and atoms[0].kind == "floor" and isinstance(step := atoms[0].operands[1], int) and step > 0:
            dividend = atoms[0].operands[0] - (step - 1 if factor > 0 else 0)
            least = lower_bound((dim - Sym({atoms: factor})) * step + dividend * factor)
            return None if least is None else -(-least // step)
    return None


def exact_divide(dividend: Dim, divisor: Dim) -> Dim | None:
    """The quotient, where the division provably leaves no remainder."""
    if divisor == 0:
        return None
    rest, quotient = dividend, _dim({})
    lead, lead_factor = _leading(divisor)
    while rest != 0:
        atoms, factor = _leading(rest)
        left = list(atoms)
        for atom in lead:
            if atom not in left:
                return None
            left.remove(atom)
        if factor % lead_factor:
            return None
        term = _dim({tuple(left): factor // lead_factor})
        rest, quotient = rest - term * divisor, quotient + term
    return quotient


def _leading(dim: Dim) -> tuple[tuple[Atom, ...], int]:
    return max(_terms(dim).items(), key=lambda term: (len(term[0]), term[0]))


def floor_divide(dividend: Dim, divisor: Dim) -> Dim:
    if isinstance(dividend, int) and isinstance(divisor, int):
        return dividend // divisor
    if (quotient := exact_divide(dividend, divisor)) is not None:
        return quotient
    if not isinstance(divisor, int) or divisor < 1:
        least = 0 if at_least(dividend, 0) and at_least(divisor, 0) else None
        return symbol(f"({dividend})//({divisor})", "floor", (dividend, divisor), least)
    # One spelling per value: whole multiples move out, and (a//k + c)//m becomes (a + c*k)//(k*m).
    terms = _terms(dividend)
    whole = _dim({atoms: f // divisor for atoms, f in terms.items() if not atoms or f % divisor == 0})
    rest = dividend - whole * divisor
    if isinstance(rest, int):
        return whole
    offset = rest.terms.get((), 0)
    bare = rest - offset
    inner = bare.atom if isinstance(bare, Sym) else None
    if inner and inner.kind == "floor" and isinstance(step := inner.operands[1], int) and step > 0:
        return whole + floor_divide(inner.operands[0] + offset * step, step * divisor)
    least = lower_bound(rest)
    return whole + symbol(f"({rest})//{divisor}", "floor", (rest, divisor), None if least is None else least // divisor)


def minimum(a: Dim, b: Dim) -> Dim:
    if at_least(b - a, 0):
        return a
    if at_least(a - b, 0):
        return b
    bounds = [bound for bound in (lower_bound(a), lower_bound(b)) if bound is not None]
    return symbol(f"min({','.join(sorted(map(str, (a, b))))})", "min", (a, b), min(bounds) if bounds[1:] else None)


def maximum(a: Dim, b: Dim) -> Dim:
    return -minimum(-a, -b)


def broadcast_dim(a: Dim, b: Dim) -> Dim | None:
    """The size that two sizes broadcast to, or None where they can't."""
    if a == b or b == 1:
        return a
    if a == 1:
        return b
    if isinstance(a, int):
        return None if isinstance(b, int) else a
    if isinstance(b, int):
        return b
    members: set[Dim] = set()
    for dim in (a, b):
        members.update(dim.atom.operands if dim.atom and dim.atom.kind == "broadcast" else (dim,))
    operands = tuple(sorted(members, key=str))
    least = 0 if any(map(may_be_empty, operands)) else 1
    return symbol(f"max({','.join(map(str, operands))})", "broadcast", operands, least)
