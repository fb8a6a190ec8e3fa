"""The flags that commands share. Each one's name in Python is the keyword of the API and the key of the config file."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

Command = TypeVar("Command", bound=Callable[..., Any])
FILE = click.Path(path_type=Path, readable=False)


def given(values: Mapping[str, Any]) -> dict[str, Any]:
    """Only what was typed, so that the config file can fill in the rest."""
    source = click.get_current_context().get_parameter_source
    return {name: value for name, value in values.items() if source(name) is ParameterSource.COMMANDLINE}


def retyped(command: click.Command, model: str, flags: Mapping[str, Any]) -> str:
    """The shell line that runs `command` on a model with the same flags."""
    words = ["onnxfix", str(command.name), f"./{model}" if model.startswith("-") else model]
    for option in command.params:
        value = flags.get(option.name or "")
        if isinstance(value, bool):
            words += option.opts if value else option.secondary_opts
        elif value is not None:
            many = [f"{k}={v}" for k, v in value.items()] if isinstance(value, dict) else value
            words += [word for each in (many if option.multiple else [value]) for word in (option.opts[-1], str(each))]
    return shlex.join(words)


def _together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def add(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def _read_shapes(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    shapes = {}
    for value in values:
        name, _, shape = value.rpartition("=")
        if not name:
            raise click.BadParameter(f"{value!r} names no input: write it as NAME=1x3x224x224.")
        shapes[name] = shape
    return shapes


def _split(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return [name.strip() for value in values for name in value.split(",") if name.strip()]


def _shape(flag: str, name: str, text: str) -> Callable[[Command], Command]:
    return click.option(flag, name, multiple=True, metavar="NAME=DIMS", callback=_read_shapes, help=text)


def names(flag: str, name: str, metavar: str, text: str) -> Callable[[Command], Command]:
    return click.option(flag, name, multiple=True, metavar=metavar, callback=_split, help=text)


def formats(*choices: str) -> Callable[[Command], Command]:
    return click.option("--format", "form", type=click.Choice(choices), help="Default: text.")


target = _together(
    click.option("--trt", metavar="RELEASE", help="The TensorRT release: 8.2, 8.2.1.8 or rtx. Default: the installed."),
    click.option("--jetpack", metavar="VERSION", help="The release that this JetPack ships."),
    click.option("--deepstream", metavar="VERSION", help="The release that this DeepStream ships."),
    click.option("--precision", type=click.Choice(["fp32", "fp16"], False), help="Of the engine. Default: fp32."),
)
rewriting = _together(
    names("--plugin", "plugins", "NAME", "An operator that a plugin of yours provides."),
    click.option("--opset", type=int, metavar="N", help="The opset to write. Default: the model's, moved if need be."),
    _shape("--shape", "shapes", "Fix an input's size, as in input=1x3x224x224."),
    click.option("--cast-io/--no-cast-io", help="Let the types of inputs and outputs change."),
    names("--ignore", "ignore", "RULE", "Leave out a rule's findings and its fix."),
)
building = _together(
    click.option("--inputs", type=FILE, metavar="FILE.npz", help="Compare outputs on these arrays."),
    click.option("--trtexec", metavar="COMMAND", help="The path of trtexec, or a command that ends in it."),
    click.option("--build-on", metavar="USER@HOST", help="Build on a device, over ssh."),
    _shape("--min-shape", "min_shapes", "The smallest size of a dynamic input."),
    _shape("--opt-shape", "opt_shapes", "The size to tune the engine for."),
    _shape("--max-shape", "max_shapes", "The largest size."),
    click.option("--save-engine", type=FILE, metavar="FILE", help="Keep the engine."),
    click.option(
        "--timeout",
        type=click.FloatRange(0, 999999, min_open=True),
        metavar="SECONDS",
        help="Of a build. Default: 1800.",
    ),
)
config = click.option(
    "--config", type=FILE, metavar="FILE", help="Default: the nearest onnxfix.toml or pyproject.toml."
)
reporting = _together(
    formats("text", "json", "sarif", "github", "html"),
    click.option("--report", type=FILE, metavar="FILE", help="Write the format to a file, and text to the terminal."),
    click.option("--fail-on", type=click.Choice(["error", "warning"]), help="What exits with 1. Default: error."),
    click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Models at a time. Default: one per core."),
    click.option("-v", "--verbose", is_flag=True, help="List every finding and fix, and the builder's log."),
    config,
)
