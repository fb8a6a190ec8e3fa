"""The inputs that precision is measured on, and the part of the model that can be run on them."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..facts import count_users
from ..model.copying import copy_model
from ..model.dims import Sym
from ..model.exporter import export_model
from ..model.graph import Graph, Model, Node, Value
from ..model.input_sizes import is_called_batch
from ..model.pruning import prune
from ..model.stated import Stated
from ..model.weights import Spill
from ..model.writer import as_file
from ..settings import Settings, Shape
from ..verify.baseline import MAX_RUN_BYTES, record_baseline, record_feed
from ..verify.domain import Domain
from ..verify.feeds import draw_feed
from ..verify.given import given_feed
from ..verify.hints import Hints
from ..verify.interface import inputs_of
from ..verify.nms_plugins import has_reference
from ..verify.runtime import DoesNotRun
from .running import Arrays

_MOST_SIZES = 16  # the pads of a tensor of the highest rank


def runnable_part(model: Model) -> Model:
    """A copy that ends where plugins start. What they read becomes its outputs."""
    part = copy_model(model)
    graph, lost = part.graph, set[Value]()
    for node in graph.nodes:
        if _needs_plugin(node) or not lost.isdisjoint(node.reads()):
            lost.update(node.outputs)
    if lost:
        at_top = {value for node in graph.nodes for value in node.outputs if not value.is_constant}
        read = (value for node in graph.nodes if node.output in lost for value in node.reads() if value in at_top)
        graph.outputs = [value for value in dict.fromkeys([*graph.outputs, *read]) if value not in lost]
        for value in graph.outputs:
            value.is_output = True
        prune(graph)
        count_users(graph)
    return part


def _needs_plugin(node: Node) -> bool:
    """Whether it is, or holds, an operator that onnxruntime can't run."""
    if has_reference(node.op, len(node.inputs), node.attrs):
        return False
    unknown = (inner for inner in Graph([], [], [], [node]).walk() if not (inner.schema or inner.body))
    return any(inner.domain != "com.microsoft" and inner.op != "SimplifiedLayerNormalization" for inner in unknown)


def feeds_for(model: Model, settings: Settings, spill: Spill) -> list[Arrays]:
    """The user's inputs, or else seeded ones, as large as the user has said that they get. Raises `DoesNotRun`."""
    domain = Domain.of(model, {})
    if settings.inputs is not None:
        return [given_feed(settings.inputs, inputs_of(model.proto.graph), domain)]
    if not model.graph.outputs:
        raise DoesNotRun("all of it lies in or behind a plugin")
    with as_file(export_model(model, spill.tensor)) as path:
        for pinned in dict.fromkeys((tuple(_deployed_shapes(model, settings).items()), ())):
            # A second run takes the other side of a switch.
            baseline = record_baseline(path, None, replace(domain, pinned=dict(pinned)), most=1 + _branches(model))
            if baseline.runs or baseline.unloadable:
                break
        if not baseline.runs:
            raise DoesNotRun(baseline.trouble)
        feeds = [each.feed for each in baseline.runs]
        if model.stated.ranges:
            feeds += [each.feed for each in record_feed(path, _spanning(feeds[0], model.stated), domain, most=1).runs]
    return feeds


def plain_feed(model: Model, settings: Settings) -> Arrays | None:
    """The first feed that `feeds_for` would try, where there is no size to search for. That spares a run."""
    shapes = {value.name: value.static_dims for value in model.graph.feeds if value.is_static}
    shapes |= _deployed_shapes(model, settings)
    ports = inputs_of(model.proto.graph)
    if settings.inputs is not None or model.stated.ranges or _branches(model) or not model.graph.outputs:
        return None
    if not all(port.name in shapes and port.dtype is not None for port in ports):
        return None
    if sum(8 * math.prod(shape) for shape in shapes.values()) > MAX_RUN_BYTES:
        return None
    return draw_feed(ports, shapes, Hints(model.proto, ports), "varied", seed=0)


def shapes_of(feed: Arrays) -> dict[str, Shape]:
    return {name: array.shape for name, array in feed.items() if isinstance(array, np.ndarray)}


def calmer(feeds: list[Arrays]) -> list[Arrays]:
    """The feeds with numbers between 0 and 1 in place of their noise. A float mask stays."""
    rng = np.random.default_rng(0)

    def calm(old: Any) -> Any:
        return np.array(rng.random(old.shape), old.dtype) if is_float_array(old) and not _is_mask(old) else old

    return [{name: calm(old) for name, old in feed.items()} for feed in feeds]


def reshuffled(feed: Arrays, count: int) -> list[Arrays]:
    """Up to `count` more feeds like this one. Each input has its own values in another order, so it keeps its range."""
    arrays = {name: old for name, old in feed.items() if isinstance(old, np.ndarray)}
    data = {name: old for name, old in arrays.items() if _is_data(old)}
    if not data:
        return []
    rng, size = np.random.default_rng(0), sum(old.nbytes for old in arrays.values())
    count = min(count, MAX_RUN_BYTES // size)
    return [feed | {name: rng.permuted(old) for name, old in data.items()} for _ in range(count)]


def _is_data(values: np.ndarray) -> bool:
    """Whether their order is free. That of a mask is not, nor that of a few integers, which may be sizes."""
    is_free = values.dtype.kind == "f" or (values.dtype.kind in "iu" and values.size > _MOST_SIZES)
    return is_free and values.size > 1 and not _is_mask(values)


def _is_mask(values: np.ndarray) -> bool:
    return bool(np.isin(values, (0, 1)).all())


def rounded(feed: Arrays) -> Arrays:
    with np.errstate(over="ignore"):
        return {
            name: old.astype(np.float16).astype(old.dtype) if is_float_array(old) else old for name, old in feed.items()
        }


def is_float_array(fed: object) -> bool:
    return isinstance(fed, np.ndarray) and fed.dtype.kind == "f"


def _branches(model: Model) -> bool:
    return any(node.subgraphs for node in model.graph.nodes)


def _deployed_shapes(model: Model, settings: Settings) -> dict[str, Shape]:
    """Sums grow with every axis but the batch, of which one sample is enough."""
    stated, shapes = {**settings.opt_shapes, **model.stated.max_shapes}, {}
    for value in model.graph.feeds:
        dims = value.shape or ()
        sizes = stated[value.name] if len(stated.get(value.name, ())) == len(dims) > 0 else dims
        is_batch = [isinstance(dim, Sym) and is_called_batch(str(dim)) for dim in dims]
        sizes = tuple(1 if batch else size for batch, size in zip(is_batch, sizes, strict=True))
        if dims and not value.is_static and all(isinstance(size, int) for size in sizes):
            shapes[value.name] = tuple(map(int, sizes))  # type: ignore[arg-type]
    return shapes


def _spanning(feed: Arrays, stated: Stated) -> Arrays:
    """The feed with values from all over each stated range, and at both ends. Seeded ones stay near 0."""
    rng, spanning = np.random.default_rng(0), dict(feed)
    for name, (low, high) in stated.ranges.items():
        if isinstance(old := feed.get(name), np.ndarray) and old.size:
            values = np.array(rng.uniform(low, high, old.shape))
            values.flat[0], values.flat[-1] = low, high
            spanning[name] = (values if old.dtype.kind == "f" else values.round()).astype(old.dtype)
    return spanning
