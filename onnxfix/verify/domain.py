"""The inputs for which a repair promises the same results."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from ..facts.size_limits import Axis, SizeLimits
from ..model.dims import Sym, may_be_empty
from ..model.graph import Model
from ..model.stated import Stated
from .interface import Shape


@dataclass(frozen=True)
class Domain:
    pinned: Mapping[str, Shape] = field(default_factory=dict)
    stated: Stated = field(default_factory=Stated)
    # The dynamic axes after the first, in groups that must be equally long, and the groups that may be empty.
    groups: tuple[tuple[Axis, ...], ...] = ()
    emptiable: tuple[tuple[Axis, ...], ...] = ()
    limits: SizeLimits = field(default_factory=SizeLimits)

    @classmethod
    def of(cls, model: Model, pinned: Mapping[str, Shape]) -> Domain:
        """As the facts about the model have it."""
        groups: dict[Sym, list[Axis]] = {}
        for value in model.graph.feeds:
            for axis, dim in enumerate(value.shape or ()):
                if isinstance(dim, Sym):
                    groups.setdefault(dim, []).append((value.name, axis))
        free = {dim: tuple(axes) for dim, axes in groups.items() if all(axis for _, axis in axes)}
        emptiable = tuple(axes for dim, axes in free.items() if may_be_empty(dim))
        return cls(pinned, model.stated, tuple(free.values()), emptiable, SizeLimits.of(model.graph))

    def fitted(self, shapes: Mapping[str, Shape], fixed: Collection[Axis] = ()) -> dict[str, Shape]:
        """The nearest shapes that the graph takes."""
        pinned = [(name, axis) for name, shape in self.pinned.items() for axis in range(len(shape))]
        return self.limits.fitted(shapes, {*fixed, *pinned}, self.stated.max_shapes)

    def fits(self, shapes: Mapping[str, Shape]) -> bool:
        """Whether no shape passes the stated maximum."""
        limits = self.stated.max_shapes
        return all(
            size <= most for name in limits for size, most in zip(shapes.get(name, ()), limits[name], strict=False)
        )
