"""Propose shapes for a model's inputs, the most telling ones first."""

from __future__ import annotations

import ast
import itertools
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..facts.size_limits import Axis
from .domain import Domain
from .hints import Hints
from .interface import Port, Shape

_Layouts = Mapping[str, list[int | str]]  # each input's dimensions, as sizes and names

_MAX_GUESSED_VALUES = 1 << 22  # in all the inputs of one run, unless their static dimensions alone come to more
_USUAL_SIZES = (32, 64, 16, 8, 4, 3, 2, 1, 128, 224, 256, 96, 320, 384, 416, 512, 640, 1024)

_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.FloorDiv: operator.floordiv,
}


@dataclass(frozen=True)
class _Plan:
    """A size for each kind of dynamic dimension."""

    batch: int
    length: int  # of a sequence, or any other axis
    side: int  # of an image
    step: int = 0  # between one dynamic dimension and the next, so that a rewrite which confuses two is caught
    channels: int = 3
    rank: int = 2  # of an input that declares none


def _plans(hints: Hints) -> Iterator[_Plan]:
    yield _Plan(2, 8, 64, step=32)
    yield _Plan(3, 13, 37, step=6)
    yield _Plan(1, 5, 96, step=32)
    yield _Plan(3, 12, 32, step=32)
    yield _Plan(1, 16, 128, step=64)
    for size in dict.fromkeys([*_USUAL_SIZES[:8], *hints.known_sizes[:40], *_USUAL_SIZES[8:]]):
        for batch in (2, 1, size):
            yield _Plan(batch, size, size)
    for channels in (1, 4, 8):
        yield _Plan(2, 8, 32, channels=channels)
        yield _Plan(1, 16, 64, channels=channels)
    for rank in (4, 3, 1, 0, 5):
        yield _Plan(2, 8, 32, rank=rank)
        yield _Plan(1, 5, 64, rank=rank)


def propose_shapes(ports: Sequence[Port], domain: Domain, hints: Hints) -> Iterator[dict[str, Shape]]:
    """Distinct shapes for all the inputs together. A static model has just one."""
    seen: list[dict[str, Shape]] = []
    budget = None
    for number, plan in enumerate(_plans(hints)):
        shapes = domain.fitted(_apply(plan, ports, domain, hints))
        if hints.cache_step:
            shapes = hints.cache_step.as_one_call(shapes, domain, number)
        values = sum(map(math.prod, shapes.values()))
        if budget is None:
            budget = max(_MAX_GUESSED_VALUES, 2 * values)
        if shapes not in seen and values <= budget:
            seen.append(shapes)
            yield shapes
        if not is_dynamic(ports, domain.pinned):
            return


def empty_shapes(ports: Sequence[Port], usual: Mapping[str, Shape], domain: Domain) -> Iterator[dict[str, Shape]]:
    """The usual shapes with one dimension at 0, a cache's first. Axes of one name are emptied together."""
    names = _dimension_names(ports)
    emptiable = [axis for group in domain.emptiable for axis in group if axis in names]
    caches_first = sorted(emptiable, key=lambda axis: axis not in domain.limits.caches)
    for name in dict.fromkeys(names[axis] for axis in caches_first):
        namesakes = [axis for axis in emptiable if names[axis] == name]
        emptied = [axis for group in domain.emptiable if set(group) & set(namesakes) for axis in group]
        yield domain.fitted(_resized(usual, emptied, 0), emptied)


def unequal_shapes(ports: Sequence[Port], usual: Mapping[str, Shape], domain: Domain) -> Iterator[dict[str, Shape]]:
    """The usual shapes, with the axes of one input that share their names with another's twice as long."""
    names = _dimension_names(ports)
    uses = Counter(names.values())
    for port in reversed(ports):
        shapes = dict(usual)
        for group in domain.groups:
            name, axis = group[0]
            if name == port.name and uses[names.get(group[0], "")] > len(group):
                shapes = _resized(shapes, group, 2 * usual[name][axis])
        if shapes != usual and domain.fits(shapes):
            yield shapes


def _dimension_names(ports: Sequence[Port]) -> dict[Axis, str]:
    dims = ((port.name, axis, dim) for port in ports for axis, dim in enumerate(port.dims or ()))
    return {(name, axis): dim or f"{name}#{axis}" for name, axis, dim in dims if isinstance(dim, str)}


def _resized(shapes: Mapping[str, Shape], axes: Sequence[Axis], size: int) -> dict[str, Shape]:
    return {
        name: tuple(size if (name, axis) in axes else old for axis, old in enumerate(shape))
        for name, shape in shapes.items()
    }


def is_dynamic(ports: Sequence[Port], pinned: Mapping[str, Shape]) -> bool:
    free = (port for port in ports if port.name not in pinned)
    return any(port.dims is None or any(isinstance(dim, str) for dim in port.dims) for port in free)


def _apply(plan: _Plan, ports: Sequence[Port], domain: Domain, hints: Hints) -> dict[str, Shape]:
    """Every input's shape under this plan."""
    pinned = domain.pinned
    # An unnamed dimension goes by its axis: the unnamed batches of two inputs are most likely the same.
    layouts = {
        port.name: [f"#{axis}" if dim == "" else dim for axis, dim in enumerate(_dims(port, plan, pinned))]
        for port in ports
    }
    sizes = _fill_in_required(layouts, pinned, hints)
    _choose_the_rest(sizes, layouts, plan)
    for name, max_shape in domain.stated.max_shapes.items():
        for dim, most in zip(layouts.get(name, ()), max_shape, strict=False):
            if isinstance(dim, str):
                sizes[dim] = min(sizes[dim], most)
    return {name: tuple(sizes[dim] if isinstance(dim, str) else dim for dim in dims) for name, dims in layouts.items()}


def _fill_in_required(layouts: _Layouts, pinned: Mapping[str, Shape], hints: Hints) -> dict[str, int]:
    """Put the sizes that the user or a first layer requires into `layouts`, and return those that have a name."""
    sizes: dict[str, int] = {}
    for name, dims in layouts.items():
        required = dict(enumerate(pinned[name])) if name in pinned else hints.required_sizes(name)
        for axis, size in required.items():
            if -len(dims) <= axis < len(dims) and isinstance(dim := dims[axis], str):
                dims[axis] = size
                if name in pinned or not dim.startswith("#"):
                    sizes[dim] = size
    return sizes


def _choose_the_rest(sizes: dict[str, int], layouts: _Layouts, plan: _Plan) -> None:
    """Add a size to `sizes` for each dimension that has none yet."""
    steps = itertools.cycle((0, 1, 2))
    symbols = [(dim, axis, len(dims)) for dims in layouts.values() for axis, dim in enumerate(dims)]
    # Plain names first, for the sake of expressions such as "2*height".
    for dim, axis, rank in sorted(symbols, key=lambda symbol: any(sign in str(symbol[0]) for sign in "+-*/")):
        if isinstance(dim, int) or dim in sizes:
            continue
        if (value := _evaluate(dim, sizes)) is not None:
            sizes[dim] = value
        elif "batch" in dim.lower() or (axis == 0 and rank > 1):
            sizes[dim] = plan.batch
        elif rank == 4 and axis == 1 and _channels_first(layouts, dim):
            sizes[dim] = plan.channels
        elif rank == 4:
            sizes[dim] = plan.side + next(steps) * plan.step
        else:
            sizes[dim] = plan.length + next(steps) * math.isqrt(plan.step)


def _dims(port: Port, plan: _Plan, pinned: Mapping[str, Shape]) -> Sequence[int | str]:
    """The port's dimensions. Those that the user pinned keep their names, which other inputs may share."""
    if port.name in pinned:
        named = port.dims if port.dims and len(port.dims) == len(pinned[port.name]) else pinned[port.name]
        return [dim if isinstance(dim, str) else size for dim, size in zip(named, pinned[port.name], strict=True)]
    return ("",) * plan.rank if port.dims is None else port.dims


def _channels_first(layouts: _Layouts, dim: str) -> bool:
    """In [N, ?, ?, 3], the second axis is the height."""
    return not any(len(dims) == 4 and dims[1] == dim and isinstance(dims[3], int) for dims in layouts.values())


def _evaluate(expression: str, sizes: Mapping[str, int]) -> int | None:
    """The value of a dimension that is written in terms of others, if it can be had."""

    def value(node: ast.expr) -> int:
        if isinstance(node, ast.BinOp):
            return _OPERATORS[type(node.op)](value(node.left), value(node.right))
        return sizes[node.id] if isinstance(node, ast.Name) else operator.index(ast.literal_eval(node))

    try:
        size = value(ast.parse(expression[:200], mode="eval").body)
    except (SyntaxError, KeyError, ValueError, TypeError, ZeroDivisionError):
        return None
    return size if size > 0 else None
