"""Which layers a builder's flags can hold to FP32, and under what names."""

from __future__ import annotations

import re
from collections import Counter

from ..model.graph import Model, Node
from .layers import CONVERTIBLE, Layer

_NOT_IN_A_FLAG = re.compile(r"[^\w./:-]", re.ASCII)


def computes_sizes(layer: Layer) -> bool:
    """TensorRT computes those on the host, in FP32."""
    outputs = layer.node.outputs
    return all(value.from_shape or value.is_constant for value in outputs) and layer.node.op != "ConstantOfShape"


def can_pin(layer: Layer) -> bool:
    """An output type of FP32 is an error for a layer that gives truths or indices."""
    return all(value.dtype in CONVERTIBLE for value in layer.node.outputs if value.name) and not computes_sizes(layer)


def name_for_flags(model: Model, nodes: list[Node]) -> bool:
    """The parser names a layer after its node, if that name is unique. Returns whether any needed a new one."""
    uses = Counter(node.name for node in model.graph.walk())
    unfit = [node for node in nodes if uses[node.name] > 1 or not node.name or _NOT_IN_A_FLAG.search(node.name)]
    for node in unfit:
        node.name = model.fresh(_NOT_IN_A_FLAG.sub("_", node.name or f"{node.op}_{node.output.name}"))
    return bool(unfit)
