"""The situation of one message: the log's clues, with those of the message itself and of the operator it names."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from ..errors import OnnxfixError
from ..targets import Target, all_targets, target
from ..targets.plugin_libraries import library_of, plugin_libraries, releases_shipping
from ..targets.releases import imported_operators
from .entries import Entry
from .lookback import plugin_named
from .meaning import Situation
from .release import PARSERS

_IMPORTER = re.compile(r"(?:import|check)([A-Z]\w+)$")
_ABOUT_MISSING_PLUGIN = re.compile(r"[Pp]lugin|No importer registered")
_NAMED_AS_PLUGIN = re.compile(r"_TRT|Plugin")


def operator_of(entry: Entry) -> str:
    return entry.op or plugin_named(entry.text)


def targets_of(releases: Sequence[str]) -> tuple[Target, ...]:
    """TensorRT-RTX words its errors as the newest releases do, so wording never rules it out beside them."""
    names = [*releases, "rtx"] if len(releases) > 1 and PARSERS[-1] in releases else releases
    with suppress(OnnxfixError):  # a release that onnxfix has no table for rules nothing out
        return tuple(map(target, names))
    return ()


def situation_of(entry: Entry, targets: tuple[Target, ...], clues: set[str], plugins: Collection[str]) -> Situation:
    op = operator_of(entry) or _imported_by(entry.function)
    own = {
        "error": entry.level == "E",
        "error_code": entry.has_error_code,
        "from_parser": entry.is_from_parser,
        "parameter_check": "Parameter check failed" in entry.text,
        "no_kernel": entry.finds_no_kernel,
        "fused": entry.names_fused_block,
        "tactic": bool(entry.tactic) or "Skipping tactic" in entry.text,
        "plugin_layer": entry.finds_no_kernel and not entry.names_fused_block and _names_plugin(entry.text, plugins),
    }
    words = {"op": op}
    if op and _ABOUT_MISSING_PLUGIN.search(entry.text):
        words |= {"library": library_of(op), "shipping": releases_shipping(op)}
        words["first_release"] = str(_first_importer(op))
        own |= _owner(op, targets, "loading_engine" in clues)
    return Situation(targets, op, frozenset(clues | {name for name, holds in own.items() if holds}), words)


def _imported_by(function: str) -> str:
    match = _IMPORTER.search(function)
    return match[1] if match and match[1] in imported_operators() else ""


def _names_plugin(text: str, created: Iterable[str]) -> bool:
    """A layer takes its node's name, and exporters name a node after its operator."""
    layer = text.partition("for node")[2]
    of_libraries = (plugin for library in plugin_libraries() for plugin in library.plugins)
    return bool(_NAMED_AS_PLUGIN.search(layer)) or any(name in layer for name in (*created, *of_libraries))


def _first_importer(op: str) -> Target | None:
    return next((each for each in all_targets() if op in each.operators), None)


def _owner(op: str, targets: Sequence[Target], is_loading_engine: bool) -> dict[str, bool]:
    """Whose the name is. A few are both an operator of ONNX and the plugin that its importer uses."""
    import onnx.defs

    is_standard = any(schema.name == op for schema in onnx.defs.get_all_schemas())
    first = _first_importer(op)
    has_importer = bool(targets) and all(op in each.operators for each in targets)
    is_shipped = bool(releases_shipping(op)) and (not is_standard or has_importer or is_loading_engine)
    has_fallback = not targets or any(each.has("plugin-fallback") for each in targets)
    return {
        "in_library": bool(library_of(op)),
        "shipped": is_shipped,
        "shipped_by_others": is_shipped and bool(targets) and not any(op in each.plugins for each in targets),
        "imported_later": first is not None and (not targets or targets[0].version < first.version),
        "no_plugin_fallback": not is_loading_engine and not has_fallback,
        "standard": is_standard,
        "custom": not is_standard,
    }
