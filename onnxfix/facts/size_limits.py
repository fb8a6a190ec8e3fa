"""The sizes of the inputs that a graph takes. Verification and the engine's profile both choose within these."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

import onnx

from .. import ops
from ..model.dims import Dim, Sym, leaves, lower_bound, may_be_empty
from ..model.graph import Graph, Node, Unknown, Value
from ..model.importer import import_model
from ..model.input_sizes import declared_dims, is_called_batch
from ..model.needs import Need, size_at
from ..settings import Shape
from . import grouped_attention
from .inference import refresh
from .requirements import REQUIREMENTS
from .size_needs import further_needs

Axis = tuple[str, int]  # an input's name, and one of its axes
Shapes = Mapping[str, Shape]

_CACHE = re.compile("past|cache", re.IGNORECASE)
_TOTAL = re.compile("mask|total", re.IGNORECASE)
_MOST_NEEDS = 200  # later layers mostly repeat what the first ones ask
_FURTHEST_STEP = 128  # to a size that the strides divide
_USUAL_SIZE = 32


@dataclass(frozen=True)
class _Limit:
    need: Need
    variables: frozenset[str]
    is_binding: bool  # or else only likely: the names suggest it, or one branch needs it


@dataclass(frozen=True)
class SizeLimits:
    """Each dynamic axis is a variable, named after its atom. Axes that the graph forces to be equal share one."""

    dims: Mapping[str, tuple[Dim, ...]] = field(default_factory=dict)  # of each input
    limits: tuple[_Limit, ...] = ()
    caches: frozenset[Axis] = frozenset()  # they grow with each call, and start empty
    totals: frozenset[str] = frozenset()  # the variables that are as long as a cache with what is added to it

    @classmethod
    def of(cls, graph: Graph) -> SizeLimits:
        dims = {value.name: value.dims for value in graph.feeds if value.shape is not None}
        variables = {_variable(dim) for shape in dims.values() for dim in shape if isinstance(dim, Sym)}
        if not variables:
            return cls(dims)
        caches = dict(_caches(graph))
        totals = list(_totals(graph, caches))
        in_branches = (node for node in graph.walk() if not node.always_runs)
        likely = [*totals, *_namesakes(graph), *_needs(in_branches), *_paired(graph)]
        limits = [*_limits(_needs(graph.nodes), variables, True), *_limits(likely, variables, False)]
        return cls(dims, tuple(limits), frozenset(caches), frozenset(_variable(need.size) for need in totals))

    def fitted(self, shapes: Shapes, fixed: Collection[Axis] = (), most: Shapes | None = None) -> dict[str, Shape]:
        """The nearest shapes that the graph takes, as far as any are found. The `fixed` axes stay."""
        variables = self._variables(shapes)
        sizes: dict[str, int] = {}
        for axis in sorted(variables, key=lambda axis: axis not in fixed):
            sizes.setdefault(variables[axis], shapes[axis[0]][axis[1]])
        held = {variables[axis] for axis in variables if axis in fixed}
        room = {name: self._room(name, variables, most or {}) for name in sizes if name not in held}
        for name, allowed in room.items():
            sizes[name] = min(max(sizes[name], allowed.start), allowed.stop - 1)
        limits = [limit for limit in self.limits if limit.variables <= sizes.keys()]
        batches = {name for (_, axis), name in variables.items() if axis == 0}
        in_order = sorted(room, key=lambda name: (name not in self.totals, name in batches))
        while _improve(sizes, limits, {name: room[name] for name in in_order}):
            pass
        moved = {axis: sizes[name] for axis, name in variables.items() if axis not in fixed}
        return {
            name: tuple(moved.get((name, axis), size) for axis, size in enumerate(shape))
            for name, shape in shapes.items()
        }

    def takes(self, shapes: Shapes) -> bool:
        """Whether nothing that is known rules these shapes out."""
        sizes = {name: shapes[axis[0]][axis[1]] for axis, name in self._variables(shapes).items()}
        limits = [limit for limit in self.limits if limit.is_binding and limit.variables <= sizes.keys()]
        return not _broken(limits, sizes)

    def only_size(self, axis: Axis) -> int | None:
        """The size of a static axis, and 1 for a dynamic one that the nodes hold to that."""
        dim = self.dims[axis[0]][axis[1]]
        if isinstance(dim, int):
            return dim
        taken = []
        for size in (1, 2, 3, _USUAL_SIZE):
            usual = {name: tuple(_at(each, dim, size) for each in dims) for name, dims in self.dims.items()}
            taken.append(self.takes(self.fitted(usual, [axis])))
        return 1 if taken[0] and not any(taken[1:]) else None

    def _variables(self, shapes: Shapes) -> dict[Axis, str]:
        known = {name: dims for name, dims in self.dims.items() if name in shapes and len(shapes[name]) == len(dims)}
        axes = ((name, axis, dim) for name, dims in known.items() for axis, dim in enumerate(dims))
        return {(name, axis): _variable(dim) for name, axis, dim in axes if isinstance(dim, Sym)}

    def _room(self, variable: str, variables: Mapping[Axis, str], most: Shapes) -> range:
        axes = [axis for axis, name in variables.items() if name == variable]
        least = max(lower_bound(self.dims[name][axis]) or 0 for name, axis in axes)
        largest = min((most[name][axis] for name, axis in axes if axis < len(most.get(name, ()))), default=2**31)
        return range(max(least, 0 if self.caches.intersection(axes) else 1), largest + 1)


def _variable(dim: Dim) -> str:
    return repr(dim)


def _at(dim: Dim, chosen: Dim, size: int) -> int:
    return dim if isinstance(dim, int) else size if dim == chosen else _USUAL_SIZE


def _needs(nodes: Iterable[Node]) -> Iterator[Need]:
    for node in nodes:
        for find in filter(None, (REQUIREMENTS.get(node.kind), further_needs)):
            with suppress(Unknown, ValueError, IndexError):  # not known, or not valid
                yield from find(node)


def _limits(needs: Iterable[Need], variables: set[str], is_binding: bool) -> list[_Limit]:
    """The needs that follow from the sizes of the inputs alone, and that some sizes could fail."""
    limits = []
    for need in dict.fromkeys(needs):
        names = frozenset(atom.name for atom in leaves(need.size) | leaves(need.other))
        is_proved = need.size == need.other or (need.relation == "is at least" and _is_long_enough(need))
        if names and names <= variables and not is_proved:
            with suppress(KeyError):  # a formula was too long to keep
                need.is_met(dict.fromkeys(names, 1))
                limits.append(_Limit(need, names, is_binding))
    return limits[:_MOST_NEEDS]


def _is_long_enough(need: Need) -> bool:
    """The least size of an input is known. That of a formula may have been learned from this very need."""
    is_input = isinstance(need.size, Sym) and need.size.atom is not None and need.size.atom.kind == "input"
    return is_input and isinstance(need.other, int)


def _dynamic_axes(graph: Graph) -> Iterator[tuple[Value, int, str]]:
    """With the name that the file gives each."""
    for value in graph.feeds:
        for axis, name in enumerate(declared_dims(value.declared) or ()):
            if isinstance(name, str) and isinstance(value.dims[axis], Sym):
                yield value, axis, name


def _caches(graph: Graph) -> Iterator[tuple[Axis, Dim | None]]:
    """The axis of each cache, and its length after this call where a Concat shows that."""
    for value, axis, name in _dynamic_axes(graph):
        if axis == 0 or is_called_batch(name) or not may_be_empty(value.dims[axis]) or _TOTAL.search(value.name):
            continue
        joins = [user for user in value.users if user.kind == "Concat" and user.inputs[0] is value]
        grown = [user.output for user in joins if user.attr("axis", 1) % value.rank == axis and user.output.shape]
        is_named = bool(_CACHE.search(value.name) or _CACHE.search(name))
        if grown and (is_named or (grown[0].is_output and value.rank >= 4)):
            yield (value.name, axis), grown[0].dims[axis]
        elif (step := grouped_attention.step_that_extends(value)) and axis == 2:
            yield (value.name, axis), step.cached + step.new_keys
        elif is_named and _CACHE.search(name):
            yield (value.name, axis), None


def _totals(graph: Graph, caches: Mapping[Axis, Dim | None]) -> Iterator[Need]:
    """A mask is as long as the cache and the new tokens together, although some graphs would take a longer one."""
    lengths = [(value, axis, name) for value, axis, name in _dynamic_axes(graph) if axis and not is_called_batch(name)]
    masks = [(v, axis) for v, axis, name in lengths if axis == v.rank - 1 and _TOTAL.search(f"{v.name} {name}")]
    old = [value.dims[axis] for value, axis, _ in lengths if (value.name, axis) in caches]
    new = [v.dims[axis] for v, axis, _ in lengths if (v.name, axis) not in caches and (v, axis) not in masks]
    total = next(filter(None, caches.values()), old[0] + new[0] if old and new else None)
    for value, axis in masks if total is not None else ():
        if total is not None and "encoder" not in value.name and leaves(value.dims[axis]).isdisjoint(leaves(total)):
            yield Need(value.dims[axis], "equals", total)


def _namesakes(graph: Graph) -> Iterator[Need]:
    """TensorRT holds dimensions of one name to one size."""
    first: dict[str, Dim] = {}
    for value, axis, name in _dynamic_axes(graph):
        if name != "?":
            yield Need(value.dims[axis], "equals", first.setdefault(name, value.dims[axis]))


def _paired(graph: Graph) -> Iterator[Need]:
    """Of two dynamic axes that are added, either may be 1, but they are meant to be equal."""
    for node in graph.walk():
        if node.kind in ops.BROADCASTING:
            shapes = [reversed(value.shape or ()) for value in node.operands[:2]]
            for dims in zip(*shapes, strict=False):
                if len(dims) == 2 and all(isinstance(dim, Sym) for dim in dims):
                    yield Need(dims[0], "equals", dims[1])


def _broken(limits: Iterable[_Limit], sizes: Mapping[str, int]) -> list[_Limit]:
    known = dict(sizes)
    return [limit for limit in limits if not limit.need.is_met(known)]


def _badness(limits: Iterable[_Limit], sizes: Mapping[str, int]) -> tuple[int, int]:
    broken = _broken(limits, sizes)
    return sum(limit.is_binding for limit in broken), len(broken)


def _improve(sizes: dict[str, int], limits: list[_Limit], room: Mapping[str, range]) -> bool:
    """Change one variable so that fewer limits are broken. Returns whether that was possible."""
    broken = _broken(limits, sizes)
    for name, allowed in room.items():
        at_fault = [limit.need for limit in broken if name in limit.variables]
        if not at_fault:
            continue
        own = [limit for limit in limits if name in limit.variables]
        best, chosen = _badness(own, sizes), sizes[name]
        for size in _candidates(sizes[name], at_fault[0], sizes):
            if size in allowed and (badness := _badness(own, sizes | {name: size})) < best:
                best, chosen = badness, size
            if best == (0, 0):
                break
        if chosen != sizes[name]:
            sizes[name] = chosen
            return True
    return False


def _candidates(now: int, need: Need, sizes: Mapping[str, int]) -> Iterator[int]:
    """What closes the gap if the need is linear, and then the neighbours."""
    gap = size_at(need.other, dict(sizes)) - size_at(need.size, dict(sizes))
    closing = () if need.relation == "is a multiple of" else (now + gap, now - gap)
    return chain(closing, range(now + 1, now + _FURTHEST_STEP + 1), range(now - 1, now - _FURTHEST_STEP - 1, -1))


def limits_of(proto: onnx.ModelProto) -> SizeLimits:
    """For a caller that has no facts about the model yet."""
    model = import_model(proto)
    if not all(value.is_static for value in model.graph.feeds):
        refresh(model)
    return SizeLimits.of(model.graph)
