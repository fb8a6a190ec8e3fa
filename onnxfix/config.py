"""Read a project's settings from onnxfix.toml, or from [tool.onnxfix] in pyproject.toml."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatch
from glob import escape
from pathlib import Path
from typing import Any

from .errors import OnnxfixError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Settings = dict[str, Any]  # keywords of `repair`
TARGET_KEYS = ("trt", "jetpack", "deepstream")


@dataclass(frozen=True)
class Config:
    folder: Path = Path()  # what the file's paths are relative to
    models: list[str] = field(default_factory=list)
    fail_on: str = "error"
    shared: Settings = field(default_factory=dict)
    per_model: dict[str, Settings] = field(default_factory=dict)

    def settings(self, model: str | os.PathLike[str], given: Mapping[str, Any]) -> Settings:
        """The keywords for one model: the file's, then its tables that match, then those `given`."""
        path, folder = Path(model).parent.resolve() / Path(model).name, self.folder.resolve()
        tables = [
            table
            for pattern, table in self.per_model.items()
            if path.name == pattern or fnmatch(str(path), os.path.normpath(Path(escape(str(folder)), pattern)))
        ]
        settings: Settings = {}
        for layer in (self.shared, *tables, given):
            if any(key in layer for key in TARGET_KEYS):
                settings = {key: value for key, value in settings.items() if key not in TARGET_KEYS}
            for key, value in layer.items():
                settings[key] = {**settings.get(key, {}), **value} if key.endswith("shapes") else value
        return settings


def load(named: Path | None = None) -> Config:
    """The named file, else the nearest one in the working folder or above it."""
    if named is not None:
        return _read(named) or Config()
    for folder in (Path.cwd(), *Path.cwd().parents):
        for path in (folder / "onnxfix.toml", folder / "pyproject.toml"):
            if path.is_file() and (config := _read(Path(os.path.relpath(path)))):
                return config
    return Config()


class _Unquoted(str):
    """A number with a point, as it was typed."""


def _read(path: Path) -> Config | None:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise OnnxfixError(f"can't read {path}: {error.strerror}") from None
    in_pyproject = path.name == "pyproject.toml"
    if in_pyproject and "onnxfix" not in text:
        return None
    try:
        table = tomllib.loads(text, parse_float=_Unquoted)
    except tomllib.TOMLDecodeError as error:
        raise OnnxfixError(f"{path} is not valid TOML: {error}{_syntax_hint(text, error)}") from None
    tool = table.get("tool")
    section = tool.get("onnxfix") if isinstance(tool, dict) else None
    if in_pyproject and section is None:
        return None
    try:
        return _config(section if in_pyproject or (section and len(table) == 1) else table, path.parent)
    except ValueError as error:
        raise OnnxfixError(f"{path}: {error}") from None


def _syntax_hint(text: str, error: Exception) -> str:
    if "\0" in text:
        return ". Save it as UTF-8"
    number = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(number[1]) - 1] if number else text.rstrip().rpartition("\n")[2]
    if bare := re.fullmatch(r"\s*([\w-]+)\s*[=:]\s*[\"“‘]?([\w.@/*-]+)[\"”’]?\s*(#.*)?", line):  # noqa: RUF001
        value = bare[2].lower() if bare[2].lower() in ("true", "false") else f'"{bare[2]}"'
        if line.strip() != (meant := f"{bare[1]} = {value}"):
            return f": {line!r}. Write {meant}"
    return f": {line!r}" + (". Write paths with /" if "\\" in line else "")


def _config(table: Any, folder: Path) -> Config:
    top = _settings(table, _KEYS | _TOP_KEYS, folder)
    per_model = {pattern: _settings(each, _KEYS, folder) for pattern, each in top.pop("per_model", {}).items()}
    return Config(folder, top.pop("models", []), top.pop("fail_on", "error"), top, per_model)


def _settings(table: Any, readers: Mapping[str, Callable[[Any], Any]], folder: Path) -> Settings:
    if not isinstance(table, dict):
        raise ValueError(f"expected a table of settings, not {table!r}")
    settings = {}
    for key, value in table.items():
        name = key.replace("_", "-")
        if name not in readers:
            raise ValueError(f"unknown key {key!r}: {_suggestion(name, readers)}")
        try:
            settings[name.replace("-", "_")] = readers[name](value)
        except ValueError as error:
            raise ValueError(f"{key} {error}") from None
    for key in settings.keys() & {"inputs", "save_engine"}:
        settings[key] = folder / Path(settings[key]).expanduser()
    if "trtexec" in settings and "build_on" not in settings and os.path.isfile(folder / settings["trtexec"]):  # noqa: PTH113
        settings["trtexec"] = str((folder / settings["trtexec"]).absolute())
    return settings


def _suggestion(key: str, known: Mapping[str, Any]) -> str:
    from difflib import get_close_matches

    if key in _TOP_KEYS:
        return "it belongs above the first [per-model] table"
    guesses = get_close_matches(key.lower(), [*known, *_OTHER_NAMES], 1)
    return f"did you mean {_OTHER_NAMES.get(guesses[0], guesses[0])}?" if guesses else f"known are {', '.join(known)}"


def _version(value: Any) -> str:
    if isinstance(value, _Unquoted) and re.fullmatch(r"\d+\.\d+0", value):
        shorter = str(float(value))
        raise ValueError(f'= {value} is ambiguous, since as a number it is {shorter}: write "{value}" or "{shorter}"')
    return str(value) if type(value) is int else _text(value)


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"takes text in quotes, not {value!r}")
    return str(value)


def _texts(value: Any) -> list[str]:
    return [_text(item) for item in (value if isinstance(value, list) else [value])]


def _switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"takes true or false, without quotes, not {value!r}")
    return value


def _count(value: Any) -> int:
    if not (str(value).isdecimal() and int(value) > 0):
        raise ValueError(f"takes a whole number above 0, not {value!r}")
    return int(value)


def _one_of(*choices: str) -> Callable[[Any], str]:
    def read(value: Any) -> str:
        if str(value).lower() not in choices:
            raise ValueError(f"takes {' or '.join(choices)}, not {value!r}")
        return value.lower()

    return read


def _shapes(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f'takes a table such as {{ input = "1x3x224x224" }}, not {value!r}')
    shapes: dict[str, str] = {}
    for name, shape in value.items():
        if isinstance(shape, dict):  # to TOML, PyTorch's `input.1` is a table in a table
            shapes |= {f"{name}.{rest}": inner for rest, inner in _shapes(shape).items()}
        elif name in _KEYS | _TOP_KEYS and not re.fullmatch(r"[\[\d]+([x,] ?\d+)*]?", str(shape)):
            raise ValueError(f"holds the setting {name}: move that line above the table's heading")
        else:
            shapes[name] = "x".join(map(str, shape)) if isinstance(shape, list) else str(shape)
    return shapes


def _tables(value: Any) -> dict[str, Any]:
    # Without quotes, [per-model.net.onnx] is a table "onnx" in the table "net".
    if not isinstance(value, dict) or any(not isinstance(table, dict) or "onnx" in table for table in value.values()):
        raise ValueError('takes a table for each model, named in quotes: [per-model."exports/net.onnx"]')
    return value


_KEYS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(TARGET_KEYS, _version),
    "precision": _one_of("fp32", "fp16"),
    **dict.fromkeys(("opset", "timeout"), _count),
    **dict.fromkeys(("plugins", "ignore", "select", "cut"), _texts),
    **dict.fromkeys(("shapes", "min-shapes", "opt-shapes", "max-shapes"), _shapes),
    **dict.fromkeys(("cast-io", "verify", "build"), _switch),
    **dict.fromkeys(("inputs", "trtexec", "build-on", "save-engine"), _text),
}
_TOP_KEYS: dict[str, Callable[[Any], Any]] = {
    "models": _texts,
    "fail-on": _one_of("error", "warning"),
    "per-model": _tables,
}
_OTHER_NAMES = {"tensorrt": "trt", "target": "trt", "release": "trt", "builder": "trtexec or build-on"}
