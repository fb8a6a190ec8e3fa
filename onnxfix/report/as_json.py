"""Results as JSON, with the field names of the Python API."""

from __future__ import annotations

import dataclasses
import json
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

from .outcome import Outcome

FORMAT_VERSION = 1  # rises when a field is removed or changes its meaning


def render(outcomes: Sequence[Outcome], single: bool) -> str:
    if single:
        return document(_model(outcomes[0]))
    return document({"ok": all(outcome.ok for outcome in outcomes), "models": list(map(_model, outcomes))})


def document(content: Any) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, **_plain(content)}, indent=2, allow_nan=False)


def _model(outcome: Outcome) -> dict[str, Any]:
    if outcome.repair:
        fields = _plain(outcome.repair)
        del fields["framework"]  # only the hook has one
        return _plain(outcome.report) | {key: value for key, value in fields.items() if key != "report"}
    if outcome.report:
        return _plain(outcome.report)
    rest = {"error": outcome.error} if outcome.error else {"releases": outcome.releases}
    return {"ok": outcome.ok, "model": outcome.model, **rest}


def _plain(value: Any) -> Any:
    """Public fields and properties, all the way down."""
    if dataclasses.is_dataclass(value):
        properties = [name for name, member in vars(type(value)).items() if isinstance(member, property)]
        names = [*properties, *(field.name for field in dataclasses.fields(value))]
        return {name: _plain(getattr(value, name)) for name in names if not name.startswith("_")}
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return os.fspath(value) if isinstance(value, os.PathLike) else value
