"""Restate one node at another opset. What takes more than one node is left to the rules."""

from __future__ import annotations

import copy

from ..model import dtypes, forms, schemas
from ..model.graph import Node, Unknown, Value
from .opset_changes import CHANGES, count_axes_from_front

# These don't change what inference computes.
_WITHOUT_EFFECT = (
    "consumed_inputs",
    "is_test",
    "momentum",
    "saturate",
    "round_mode",
    "seed",
    "sorted",
    "storage_order",
)


def restated(node: Node, opset: int) -> Node:
    """A copy that means the same at `opset`. Raises Unknown, with the reason, where there is none."""
    old = node.schema
    twin = copy.copy(node)
    twin.inputs, twin.outputs, twin.attrs, twin.misfit = list(node.inputs), list(node.outputs), dict(node.attrs), ""
    if old is None or node.body or (node.verbatim and schemas.find(node.op, opset) is old and not _ends(node, opset)):
        twin.opset = opset
        return twin
    if opset < 7 <= node.opset:
        raise Unknown("opsets below 7 broadcast differently")
    twin.verbatim = False
    if change := CHANGES.get(node.op):
        change(twin, opset)
    if opset < 11:
        count_axes_from_front(twin)
    twin.opset = opset
    new = twin.schema
    if new is None or new.deprecated:
        raise Unknown(f"{node.op} does not exist there")
    for name, default in old.defaults.items():
        if new.defaults.get(name, default) != default and node.op != "GridSample":
            twin.attrs.setdefault(name, default)
    for name in twin.attrs.keys() - new.attributes.keys():
        content = twin.attrs[name]
        unit = name == "dilations" and set(content) <= {1}
        if name in _WITHOUT_EFFECT or unit or content == old.defaults.get(name):
            del twin.attrs[name]
    if fault := schema_fault(twin):
        raise Unknown(fault)
    # What has become an attribute is no tensor of the graph any more.
    for moved in forms.written_as_attributes(twin.op, opset):
        if moved.position < len(twin.inputs) and (value := twin.inputs[moved.position]) and value.name:
            twin.inputs[moved.position] = Value.of("", value.array)
    return twin


def _ends(node: Node, opset: int) -> bool:
    schema = schemas.find(node.op, opset)
    return schema is None or schema.deprecated


def restate(node: Node, opset: int) -> None:
    """Restate the node in place, or note in `misfit` why it can't be."""
    try:
        twin = restated(node, opset)
    except Unknown as reason:
        node.misfit = str(reason)
    else:
        node.op, node.inputs, node.outputs, node.attrs = twin.op, twin.inputs, twin.outputs, twin.attrs
        node.opset, node.verbatim, node.misfit = opset, twin.verbatim, ""


def schema_fault(node: Node) -> str:
    """How the node breaks the schema of its own opset, or ""."""
    schema = node.schema
    if schema is None:
        return ""
    try:
        inputs, attrs = forms.written_form(node)
    except Unknown as reason:
        return f"{node.op} takes an attribute there, and {reason}"
    if unknown := sorted(attrs.keys() - schema.attributes.keys()):
        return f"{node.op} has no attribute {unknown[0]} there"
    if missing := sorted(schema.required - attrs.keys()):
        return f"{node.op} needs the attribute {missing[0]} there"
    if len(inputs) > schema.max_inputs or len(node.outputs) > schema.max_outputs:
        return f"{node.op} has fewer inputs or outputs there"
    for index, parameter in enumerate(schema.inputs):
        if parameter.required and (index >= len(inputs) or inputs[index] is None):
            return f"{node.op} needs its input {parameter.name} there"
    if len(inputs) < schema.min_inputs:
        return f"{node.op} needs at least {schema.min_inputs} inputs there"
    typed = [(schema.input(index), value) for index, value in enumerate(inputs) if value]
    typed += [(schema.output(index), value) for index, value in enumerate(node.outputs) if value.name]
    return _type_fault(node, typed)


def _type_fault(node: Node, typed: list[tuple[schemas.Parameter, Value]]) -> str:
    bound: dict[str, int] = {}
    for parameter, value in typed:
        if value.dtype and node.op != "Constant":
            if parameter.types and value.dtype not in parameter.types:
                return f"{node.op} takes no {dtypes.type_name(value.dtype)} as {parameter.name} there"
            if parameter.variable and bound.setdefault(parameter.variable, value.dtype) != value.dtype:
                mixed = " and ".join(map(dtypes.type_name, (bound[parameter.variable], value.dtype)))
                return f"{node.op} can't mix {mixed} there"
    return ""
