"""Check the names that a rule module declares. A slip there would otherwise turn the rule off without a word."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from onnx import defs

from ..targets.releases import imported_operators

_HOOKS = ("concerns", "find", "fix", "find_in_model", "fix_model")
_SETTINGS: dict[str, tuple[tuple[type, ...], str]] = {
    "ID": ((str,), "a string"),
    "COST": ((int, float), "a number"),
    **dict.fromkeys(("ALWAYS", "CHANGES_RESULTS", "FIRST", "GENERAL", "ONCE"), ((bool,), "True or False")),
}
# Real operators that the installed onnx may not know: one of onnxruntime's, and those after opset 22.
_OTHER_OPERATORS = frozenset({
    "SimplifiedLayerNormalization",
    "Attention", "BitCast", "CausalConvWithState", "CumProd", "DequantizePacked", "Expm1", "GeGLU", "GroupedMatMul",
    "LinearAttention", "Log1p", "LogCumSumExp", "Pack", "RMSNormalization", "RotaryEmbedding", "SwiGLU", "Swish",
    "TensorScatter", "Unpack",
})  # fmt: skip
_SIMILAR = 0.75  # two swapped letters in a name of four


def is_rule(names: Mapping[str, Any]) -> bool:
    """Whether a module is meant as a rule, and not as a helper."""
    return "ID" in names or ("OPS" in names and ("find" in names or "fix" in names))


def check_declarations(names: Mapping[str, Any]) -> None:
    """Raises ValueError, with the cause."""
    if "ID" not in names:
        raise ValueError("it has no ID")
    for name, (types, wanted) in _SETTINGS.items():
        if name in names and type(names[name]) not in types:
            raise ValueError(f"{name} must be {wanted}, not {names[name]!r}")
    if not names["ID"]:
        raise ValueError("its ID is empty")
    for name in _HOOKS:
        if names.get(name) is not None and not callable(names[name]):
            raise ValueError(f"{name} must be a function, not {names[name]!r}")


def read_operators(listed: Any) -> frozenset[str]:
    """The node kinds that OPS names. Raises ValueError, with the cause."""
    if isinstance(listed, str):
        raise ValueError(f"OPS is the string {listed!r}. A tuple of one needs a comma: ({listed!r},)")
    kinds = list(listed) if isinstance(listed, Iterable) else [listed]
    if not all(isinstance(kind, str) for kind in kinds):
        raise ValueError(f"OPS must be a tuple of operator names, not {listed!r}")
    for kind in kinds:
        if "::" not in kind and (meant := _misspelling_of(kind)):
            raise ValueError(f'OPS names {kind!r}: did you mean {meant}? Write "::{kind}" for a custom operator')
    return frozenset(kind.removeprefix("::") for kind in kinds)


def _misspelling_of(op: str) -> str | None:
    """The standard operator that an unknown name resembles. Any other name is taken for a plugin's."""
    if op in imported_operators() or op in _OTHER_OPERATORS or defs.has(op):
        return None
    from difflib import get_close_matches

    standard = {schema.name.lower(): schema.name for schema in defs.get_all_schemas() if not schema.domain}
    near = get_close_matches(op.lower(), standard, 1, _SIMILAR)
    return standard[near[0]] if near else None
