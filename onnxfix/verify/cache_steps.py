"""Inputs that GroupQueryAttention takes. It checks its lengths against each other, so random ones are refused."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from .. import ops
from ..facts import grouped_attention as gqa
from ..facts import refresh
from ..facts.size_limits import Axis, SizeLimits
from ..model.dims import Dim, Sym
from ..model.graph import Node, Unknown, Value
from ..model.importer import import_model
from ..model.needs import size_at
from .domain import Domain
from .interface import Shape

Shapes = Mapping[str, Shape]


@dataclass(frozen=True)
class CacheStep:
    """The sizes of one GroupQueryAttention of a model, and the inputs of the model that give its lengths."""

    step: gqa.Step
    limits: SizeLimits  # those of a repaired model are wider
    last_positions_input: str  # these three are "" where there is none
    total_input: str
    mask_input: str  # whose rows are summed for the last positions
    sliding_outputs: Mapping[str, int]  # the outputs that are sliding caches, each with its window

    @classmethod
    def of(cls, proto: onnx.ModelProto) -> CacheStep | None:
        if not any(f"{node.domain}::{node.op_type}" == gqa.KIND for node in proto.graph.node):
            return None
        model = import_model(proto)
        refresh(model)
        steps: dict[Node, gqa.Step] = {}
        for node in model.graph.nodes:
            if node.kind == gqa.KIND and not node.invalid:
                with suppress(Unknown):
                    steps[node] = gqa.Step.of(node)
        if not steps:
            return None
        node = min(steps, key=lambda node: steps[node].sliding_window)  # the other kinds of cache ask more of the sizes
        last, total = node.input(gqa.LAST_POSITIONS), node.input(gqa.TOTAL)
        names = _input_behind(last), _input_behind(total), _input_behind(last, "ReduceSum", "Sub")
        sliding = {
            cache.name: step.sliding_window
            for each, step in steps.items()
            for cache in each.outputs[1:3]
            if step.sliding_window and cache.is_output and each.input(gqa.LAST_POSITIONS) is last
        }
        return cls(steps[node], SizeLimits.of(model.graph), *names, sliding)

    def as_one_call(self, shapes: Shapes, domain: Domain, number: int) -> dict[str, Shape]:
        """The shapes changed to each kind of call in turn, as `number` counts up."""
        calls = [call for call in self._kinds_of_call(shapes) if not any(name in domain.pinned for name, _ in call)]
        call = calls[number % len(calls)] if calls else {}
        changed = {
            name: tuple(call.get((name, axis), size) for axis, size in enumerate(shape))
            for name, shape in shapes.items()
        }
        return replace(domain, limits=self.limits).fitted(changed, call)

    def with_lengths(self, feed: dict[str, Any], rng: np.random.Generator) -> dict[str, Any]:
        """The feed, with lengths that fit its shapes.

        The samples after the first are shorter, except in a first prompt: see `has_defined_result`.
        """
        shapes = {name: array.shape for name, array in feed.items() if isinstance(array, np.ndarray)}
        batch, tokens, new_keys, cached, total = (
            self._size(dim, shapes)
            for dim in (self.step.batch, self.step.tokens, self.step.new_keys, self.step.cached, self.step.total)
        )
        if not batch or not tokens or new_keys is None or cached is None:
            return feed
        if total is None:
            is_first_prompt = batch > 1 and tokens > 1
            is_buffer = isinstance(self.step.cached, int) and cached >= tokens
            total = tokens if is_first_prompt else cached if is_buffer else cached + new_keys
        total = max(total, 1)
        if self.total_input in feed:
            feed[self.total_input][...] = total
        last = rng.integers(min(tokens, total) - 1, total, (batch, 1))
        last[0] = total - 1
        if self.last_positions_input in feed:
            given = feed[self.last_positions_input]
            given[...] = np.resize(last, given.shape)
        elif self.mask_input in feed and feed[self.mask_input].shape[:-1] == (batch,):
            mask = feed[self.mask_input]
            mask[...] = np.arange(mask.shape[1]) <= last
        return feed

    def clear_unwritten_rows(self, feed: Mapping[str, Any], outputs: Mapping[str, Any]) -> None:
        """In a sliding cache, onnxruntime leaves the rows that hold no token as it found the memory."""
        if self.last_positions_input in feed:
            lengths = feed[self.last_positions_input].ravel() + 1
        elif self.mask_input in feed:
            lengths = feed[self.mask_input].sum(-1).ravel()
        else:
            return
        for name, window in self.sliding_outputs.items():
            for cache, tokens in zip(outputs[name], map(int, lengths), strict=False):
                capacity = cache.shape[1]
                held = tokens if tokens <= capacity else capacity - (capacity - tokens) % (capacity - window + 1)
                cache[:, held:] = 0

    def _kinds_of_call(self, shapes: Shapes) -> list[dict[Axis, int]]:
        """The sizes that make a call one of a single token, a first prompt, or one of a single sample.

        onnxruntime takes no others.
        """
        step = self.step
        one_token = self._resized(step.tokens, 1) | self._resized(step.new_keys, 1)
        tokens = self._size(step.tokens, shapes) or 1
        emptied = {} if step.sliding_window else self._resized(step.cached, 0)
        first_prompt = emptied | self._resized(step.total, tokens)
        if first_prompt or step.total is None:
            first_prompt |= self._resized(step.tokens, tokens)
        return [call for call in (one_token, first_prompt, self._resized(step.batch, 1)) if call]

    @property
    def _dynamic_axes(self) -> dict[Axis, Sym]:
        dims = ((name, axis, dim) for name, shape in self.limits.dims.items() for axis, dim in enumerate(shape))
        return {(name, axis): dim for name, axis, dim in dims if isinstance(dim, Sym)}

    def _resized(self, dim: Dim | None, size: int) -> dict[Axis, int]:
        return {axis: size for axis, each in self._dynamic_axes.items() if each == dim}

    def _size(self, dim: Dim | None, shapes: Shapes) -> int | None:
        with suppress(KeyError, IndexError):
            sizes = {repr(each): shapes[name][axis] for (name, axis), each in self._dynamic_axes.items()}
            return None if dim is None else size_at(dim, sizes)
        return None


def has_defined_result(operands: Sequence[Any]) -> bool:
    """Whether every release and kernel of onnxruntime gives the same for these inputs of the node.

    Old ones do not check the lengths, and may hang. Today's two kernels differ on the padding of a prompt, and where a
    score is NaN or +Inf.
    """
    given = dict(enumerate(operands))
    query, key, past, bias = map(given.get, (gqa.QUERY, gqa.KEY, gqa.PAST_KEY, gqa.BIAS))
    last, total = np.ravel(given[gqa.LAST_POSITIONS]), np.ravel(given[gqa.TOTAL])
    if query is None or query.ndim != 3 or (past is not None and past.ndim != 4) or total.size != 1:
        return False
    tokens, cached = query.shape[1], 0 if past is None else past.shape[2]
    new_keys = tokens if key is None or key.ndim != 3 else key.shape[1]
    fits_cache = new_keys in (0, tokens) and (total[0] <= cached or total[0] == cached + new_keys)
    fits_total = tokens > 0 and ((tokens - 1 <= last) & (last < total)).all()
    floats = [x for x in operands if x is not None and x is not bias and x.dtype.kind == "f"]
    is_finite = all(np.isfinite(x).all() for x in floats) and (bias is None or (bias < np.inf).all())
    return bool(fits_cache and fits_total and is_finite)


def _input_behind(value: Value, *further_ops: str) -> str:
    while node := value.made_by(*ops.RESHAPING, "Cast", "Identity", *further_ops):
        value = node.input(0)
    return value.name if value.is_input else ""
