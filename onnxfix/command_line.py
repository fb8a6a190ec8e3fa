"""Settings as the command line that gives them again."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from . import shell
from .settings import Settings, options_of


def command_line(command: str, model: Path, settings: Settings, without: Collection[str] = ()) -> str:
    """For `build` and `reduce`, on another model than the settings were for: it names no file to write."""
    path = os.fspath(model)
    words, defaults = ["onnxfix", command, f"./{path}" if path.startswith("-") else path], Settings()
    for name, option in options_of(command).items():
        value = getattr(settings, name)
        is_in_memory = option.kind.form == "path" and not isinstance(value, Path)
        if name in ("output", "save_engine", *without) or is_in_memory or value == getattr(defaults, name):
            continue
        flag = option.usage.split()[0]
        words += (word for argument in _arguments(value) for word in (flag, argument))
    return shell.join(words)


def _arguments(value: object) -> Iterator[str]:
    if isinstance(value, Mapping):
        yield from (f"{name}={'x'.join(map(str, shape))}" for name, shape in value.items())
    else:
        yield f"{value:g}" if isinstance(value, float) else str(value)
