"""Every option, declared once. The flags, the config file's keys and the API's keywords derive from `Settings`.

To add an option, add a field. This module imports nothing heavy, since `onnxfix --help` needs it.
"""

# ruff: noqa: RUF009 (`_option` returns a dataclass field)

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from .errors import OnnxfixError

Shape = tuple[int, ...]
NamedShape = tuple[int | str, ...]  # a name stands for a dynamic dimension
Bounds = tuple[float, float]  # the least and the greatest value

TARGET_KEYS = ("trt", "jetpack", "deepstream")
REPAIR_BUILDS, REDUCE_BUILDS = 16, 64  # the defaults of --max-builds
AT_NODE = "@"  # in --force RULE@NODE
_BUILD_SECONDS = 4 * 3600  # only to end a hang: a sound build on a Jetson Nano can take more than half an hour
_TRUTHS = {"false": 0, "true": 1}
_LONGEST_TIMEOUT = 999_999  # seconds; a longer wait overflows the system call


@dataclass(frozen=True)
class Kind:
    """A type of value. `read` takes it as typed, as TOML or as Python, and raises ValueError("takes ...")."""

    read: Callable[[Any], Any]
    # How it is typed: `--a X`, the same for a path, `--a/--no-a`, `--a X --a Y`, also `--a X,Y`, or `--a INPUT=X`.
    form: Literal["value", "path", "switch", "repeated", "commas", "per input"] = "value"
    example: str = ""  # of one input's value


@dataclass(frozen=True)
class Option:
    """How one field of `Settings` is offered to the user."""

    kind: Kind
    usage: str  # the flag as `--help` shows it, such as "--opset N"
    help: str
    commands: tuple[str, ...]
    in_config: bool


def _text(value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ValueError(f"takes text in quotes, not {value!r}")
    return str(os.fspath(value))


def texts(value: Any) -> tuple[str, ...]:
    """One text, or several."""
    if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
        return (_text(value),)
    return tuple(map(_text, value))


def _forces(value: Any) -> tuple[str, ...]:
    """Commas part the rules, except in RULE@NODE: a node's name may hold one."""
    forces: list[str] = []
    for text in texts(value):
        if text.endswith(AT_NODE) and text.count(AT_NODE) == 1:
            raise ValueError(f"takes RULE or RULE{AT_NODE}NODE, not {text!r}")
        forces += [text] if AT_NODE in text else filter(None, map(str.strip, text.split(",")))
    return tuple(dict.fromkeys(forces))


def _version(value: Any) -> str:
    if isinstance(value, float) and value == 10.1:
        raise ValueError('is 10.1, which as a number may also be 10.10: write "10.1" or "10.10"')
    return str(value) if type(value) in (int, float) else _text(value)


def _switch(value: Any) -> bool:
    if value not in (True, False):
        raise ValueError(f"takes true or false, without quotes, not {value!r}")
    return bool(value)


def _count(value: Any) -> int:
    if not (str(value).isdecimal() and int(value) > 0):
        raise ValueError(f"takes a whole number above 0, not {value!r}")
    return int(value)


def _seconds(value: Any) -> float:
    try:
        if 0 < float(value) <= _LONGEST_TIMEOUT:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise ValueError(f"takes seconds, above 0 and up to {_LONGEST_TIMEOUT}, not {value!r}")


def read_shape(value: Any) -> Shape:
    sizes = re.split("[xX,]", str(value)) if isinstance(value, str | int) else value
    return tuple(map(int, sizes))


def _named_shape(value: Any) -> NamedShape:
    """Commas part the sizes where a name has an x in it."""
    if isinstance(value, str | int):
        value = re.split("," if "," in str(value) else "[xX]", str(value))
    return tuple(size.strip() if str(size).strip().isidentifier() else int(size) for size in value)


def read_values(value: Any) -> tuple[float, ...]:
    """One number or truth value, or several."""
    listed = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(listed, str):
        return tuple(_TRUTHS[each] if each in _TRUTHS else _number(each) for each in listed.lower().split(","))
    if isinstance(listed, Iterable):
        return tuple(number for each in listed for number in read_values(each))
    return read_values(str(listed))


def read_bounds(value: Any) -> Bounds:
    low, high = map(_number, value.split(":") if isinstance(value, str) else value)
    if not -math.inf < low <= high < math.inf:
        raise ValueError("takes two finite numbers, the least first")
    return low, high


def _number(value: Any) -> float:
    """An integer stays one, since a float would round it."""
    return int(value) if re.fullmatch(r"\s*[-+]?\d+\s*", str(value)) else float(value)


def _arrays(value: Any) -> Any:
    """A file of arrays, or the arrays themselves in any form that `verify` takes."""
    return Path(value) if isinstance(value, str | os.PathLike) else value


def one_of(*choices: str) -> Kind:
    def read(value: Any) -> str:
        if str(value).lower() not in choices:
            raise ValueError(f"takes {', '.join(choices[:-1])} or {choices[-1]}, not {value!r}")
        return str(value).lower()

    return Kind(read)


def _per_input(read_one: Callable[[Any], Any], example: str) -> Kind:
    """A value for each named input. `read_one` raises TypeError or ValueError where it is not like the example."""

    def read(table: Any) -> dict[str, Any]:
        if not isinstance(table, Mapping):
            raise ValueError(f'takes a table such as {{ input = "{example}" }}, not {table!r}')
        values = {}
        for name, value in table.items():
            try:
                values[name] = read_one(value)
            except (TypeError, ValueError):
                raise ValueError(f"has {value!r} for {name!r}: write it as {example}") from None
        return values

    return Kind(read, "per input", example)


_TEXT = Kind(_text)
_VERSION = Kind(_version)
_SWITCH = Kind(_switch, "switch")
_FILE = Kind(lambda value: Path(_text(value)), "path")
_NAMES = Kind(lambda value: frozenset(texts(value)), "commas")
_SHAPES = _per_input(read_shape, "1x3x224x224")

_EVERYWHERE = ("check", "repair", "build", "reduce")
_REWRITING = ("check", "repair")
_BUILDING = ("repair", "build", "reduce")
_SEARCHING = ("repair", "reduce")
_REPAIR = ("repair",)


def _option(
    usage: str, kind: Kind, commands: tuple[str, ...], help: str, default: Any = None, *, in_config: bool = True
) -> Any:
    return field(default=default, metadata={"option": Option(kind, usage, help, commands, in_config)})


@dataclass(frozen=True, eq=False)  # `inputs` may hold arrays, which do not compare
class Settings:
    """What the user asked for. Each value is checked and put in one form; None stands for the default."""

    output: Path | None = _option(
        "-o --output FILE",
        _FILE,
        _SEARCHING,
        "Default: beside the model, MODEL.trtRELEASE.onnx for repair and MODEL.reduced.onnx for reduce.",
        in_config=False,
    )

    # The target
    trt: str | None = _option(
        "--trt RELEASE", _VERSION, _EVERYWHERE, "The TensorRT release: 8.2, 8.2.1.8 or rtx. Default: the installed."
    )
    jetpack: str | None = _option("--jetpack VERSION", _VERSION, _EVERYWHERE, "The release that this JetPack ships.")
    deepstream: str | None = _option(
        "--deepstream VERSION", _VERSION, _EVERYWHERE, "The releases that this DeepStream ships, on x86 and Jetson."
    )
    precision: str = _option(
        "--precision [fp32|fp16|int8]",
        one_of("fp32", "fp16", "int8"),
        _EVERYWHERE,
        "Of the engine; int8 is for a quantized model. Default: fp32.",
        "fp32",
    )

    # The rewrite
    plugins: frozenset[str] = _option(
        "--plugin NAME", _NAMES, _REWRITING, "An operator that a plugin of yours provides.", ()
    )
    opset: int | None = _option(
        "--opset N", Kind(_count), _REWRITING, "The opset to write. Default: the model's, moved if need be."
    )
    shapes: Mapping[str, NamedShape] = _option(
        "--shape NAME=DIMS",
        _per_input(_named_shape, "1x3x224x224"),
        _REWRITING,
        "An input's size, as in input=1x3x224x224. A name, as in Nx3x224x224, is dynamic.",
    )
    values: Mapping[str, tuple[float, ...]] = _option(
        "--value NAME=VALUE", _per_input(read_values, "16000"), _REWRITING, "Make an input a constant of this value."
    )
    ranges: Mapping[str, Bounds] = _option(
        "--range NAME=LO:HI", _per_input(read_bounds, "0:255"), _REWRITING, "An input's values all lie here."
    )
    cast_io: bool = _option(
        "--cast-io/--no-cast-io", _SWITCH, _REWRITING, "Let the types of inputs and outputs change.", False
    )
    nms: bool = _option(
        "--nms/--no-nms", _SWITCH, _REWRITING, "Give detections a fixed size, and NMS the release's plugin.", False
    )
    ignore: frozenset[str] = _option(
        "--ignore RULE", _NAMES, _REWRITING, "Leave out a rule's findings and its fix.", ()
    )
    select: frozenset[str] = _option("--select RULE", _NAMES, _REWRITING, "Apply only these fixes.", ())
    force: tuple[str, ...] = _option(
        "--force RULE",
        Kind(_forces, "repeated"),
        _REWRITING,
        "Apply this fix even where no rule sees a fault. RULE@NODE applies it at one node.",
        (),
    )
    cut: tuple[str, ...] = _option(
        "--cut TENSOR", Kind(texts, "repeated"), _REWRITING, "End the model here, and leave the rest to the host.", ()
    )

    # The steps of a repair
    dry_run: bool = _option(
        "--dry-run", _SWITCH, _REPAIR, "List the fixes, and write no model.", False, in_config=False
    )
    verify: bool = _option(
        "--verify/--no-verify", _SWITCH, _REPAIR, "Compare with the original in onnxruntime. Default: yes.", True
    )
    build: bool | None = _option(
        "--build/--no-build", _SWITCH, _REPAIR, "Insist on an engine, or skip it. Default: where a builder is found."
    )
    inputs: Any = _option("--inputs FILE.npz", Kind(_arrays, "path"), _BUILDING, "Compare outputs on these arrays.")

    # The engine
    trtexec: str | None = _option(
        "--trtexec COMMAND", _TEXT, _BUILDING, "The path of trtexec, or a command that ends in it."
    )
    build_on: str | None = _option("--build-on USER@HOST", _TEXT, _BUILDING, "Build on a device, over ssh.")
    min_shapes: Mapping[str, Shape] = _option(
        "--min-shape NAME=DIMS", _SHAPES, _BUILDING, "The smallest size of a dynamic input."
    )
    opt_shapes: Mapping[str, Shape] = _option(
        "--opt-shape NAME=DIMS", _SHAPES, _BUILDING, "The size to tune the engine for."
    )
    max_shapes: Mapping[str, Shape] = _option(
        "--max-shape NAME=DIMS", _SHAPES, _EVERYWHERE, "The largest size of a dynamic input."
    )
    save_engine: Path | None = _option("--save-engine FILE", _FILE, ("repair", "build"), "Keep the engine.")
    timeout: float = _option(
        "--timeout SECONDS", Kind(_seconds), _BUILDING, f"Of a build. Default: {_BUILD_SECONDS}.", _BUILD_SECONDS
    )

    # When the builder fails
    max_builds: int | None = _option(
        "--max-builds N",
        Kind(_count),
        _SEARCHING,
        f"Builds in all, when the first one fails. Default: {REPAIR_BUILDS} for repair, {REDUCE_BUILDS} for reduce.",
    )
    random_weights: bool = _option(
        "--random-weights", _SWITCH, ("reduce",), "Replace the weights, for a public report.", False, in_config=False
    )

    def __post_init__(self) -> None:
        for name, option in OPTIONS.items():
            value = getattr(self, name)
            if value is None:
                value = {} if option.kind.form == "per input" else getattr(Settings, name)
            try:
                object.__setattr__(self, name, None if value is None else option.kind.read(value))
            except ValueError as error:
                raise OnnxfixError(f"{name} {error}") from None

    @classmethod
    def from_keywords(cls, command: str, keywords: Mapping[str, Any]) -> Settings:
        """Refuses a keyword that the command does not take."""
        known = options_of(command)
        for name in keywords:
            if name not in known:
                raise OnnxfixError(f"{command} takes no keyword {name!r}: {suggestion(name, known)}")
        return cls(**keywords)

    @property
    def names_target(self) -> bool:
        return any(getattr(self, key) is not None for key in TARGET_KEYS)

    @property
    def names_builder(self) -> bool:
        return bool(self.trtexec or self.build_on)


OPTIONS: dict[str, Option] = {each.name: each.metadata["option"] for each in fields(Settings)}
_OTHER_NAMES = {"tensorrt": "trt", "target": "trt", "release": "trt", "builder": "trtexec"}


def options_of(command: str) -> dict[str, Option]:
    return {name: option for name, option in OPTIONS.items() if command in option.commands}


def suggestion(name: str, known: Iterable[str]) -> str:
    """What to write in place of an unknown keyword or key."""
    from difflib import get_close_matches

    meanings = {each: each for each in known}
    listed = ", ".join(meanings)
    meanings |= {other: meant for other, meant in _OTHER_NAMES.items() if meant in meanings}
    guesses = get_close_matches(name.lower(), meanings, 1)
    return f"did you mean {meanings[guesses[0]]}?" if guesses else f"known are {listed}"
