"""The commands that work on models: check, repair, build and reduce."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import OnnxfixError
from ..settings import Settings
from . import console, options

if TYPE_CHECKING:
    from ..results import Build
    from ..targets import Target

_ABOUT_THE_CALL = ("form", "report", "fail_on", "jobs", "verbose", "config")


@click.command(short_help="Find what a release will refuse or get wrong.")
@click.argument("models", nargs=-1)
@options.settings_of("check")
@options.reporting
def check(models: tuple[str, ...], **values: Any) -> int:
    """Find what a TensorRT release will refuse or get wrong, and whether `repair` fixes it.

    MODELS are files, folders or globs; with none, those of the config file. `--trt all` gives a table of every release.
    """
    return _run("check", models, values)


@click.command(short_help="Rewrite a model for a release, verify it and build it.")
@click.argument("models", nargs=-1)
@options.settings_of("repair")
@options.reporting
def repair(models: tuple[str, ...], **values: Any) -> int:
    """Rewrite models for a TensorRT release, prove that they compute the same, and build their engines.

    MODELS are files, folders or globs; with none, those of the config file.
    """
    return _run("repair", models, values)


def _run(command: str, models: tuple[str, ...], values: dict[str, Any]) -> int:
    from .batch import Batch

    call = {name: values.pop(name) for name in _ABOUT_THE_CALL}
    return Batch(command, models, options.given(values), **call).run(repair)


@click.command(short_help="Build an engine from a model as it is.")
@click.argument("model", type=options.FILE)
@options.settings_of("build")
@options.formats("text", "json")
@click.option("-v", "--verbose", is_flag=True, help="Show the builder's command and log.")
@options.config
def build(model: Path, form: str | None, verbose: bool, config: Path | None, **values: Any) -> int:
    """Build an engine with trtexec (here or on a device), the tensorrt module or TensorRT-RTX."""
    from .. import builders, files
    from .. import config as configuration
    from ..builders.base import is_target
    from ..child import fork_server
    from ..model.quantized import require_quantized
    from ..model.reader import load
    from ..report import as_json
    from ..report.terminal import Terminal
    from ..request import named_targets

    project = configuration.load(config)
    settings = Settings(**project.keywords(model, options.given(values)))
    releases = named_targets(settings)
    target = releases[0] if releases else None
    proto = load(model)  # a bad file is the first thing to know, and ssh may be about to ask for a password
    if settings.precision == "int8":
        require_quantized(proto, str(model))
    files.check_build(model, settings, project.path)
    fork_server()  # now, before the spinner starts its thread
    builder = builders.find_builder(target, settings)
    if builder is None:
        step = "or add --trt for the trtexec line"
        if target:
            step = f"or run {builders.trtexec_line(model, target, settings)}"
        raise OnnxfixError(f"no builder was found: name one with --trtexec or --build-on, install onnxfix[rtx], {step}")
    target = next((each for each in releases if is_target(builder, each)), target)  # of DeepStream's two
    with console.spinner():
        console.progress.debug("Building the engine")
        result = builders.build(model, builder, target, settings)
    if result.release == "rtx" and (note := builders.outdated_rtx_note()):
        result = replace(result, message=f"{result.message} {note}".strip())
    if form == "json":
        console.show([as_json.document(result)])
    else:
        terminal = Terminal(console.width(), verbose)
        console.show([*terminal.build(result), *terminal.notes(*_next_step(model, result, target, settings))])
    return 0 if result.ok else 1


def _next_step(model: Path, result: Build, target: Target | None, settings: Settings) -> tuple[list[str], str]:
    """Notes on a build, and the command that ends the last of them."""
    from .. import builders
    from ..builders.failures import blames_model
    from ..command_line import command_line

    if target and not result.by_target:
        command = builders.trtexec_line(model, target, settings)
        doubt = f"This builder is another release, so it says nothing certain about {target}."
        return [doubt, f"To build with {target}: {command}"], command
    release = target.name if target else result.release
    if release and result.status in ("parse failed", "build failed"):
        command = options.retyped(check, str(model), {"trt": release})
        return [f"To see every error: {command}"], command
    if blames_model(result):
        command = command_line("reduce", model, settings)
        return [f"To find the smallest part that fails: {command}"], command
    return [], ""


@click.command(short_help="Find the smallest part of a model that the builder fails on.")
@click.argument("model", type=options.FILE)
@options.settings_of("reduce")
@options.formats("text", "json")
@click.option("-v", "--verbose", is_flag=True, help="Show the builder's command and log for the reduced model.")
@options.config
def reduce(model: Path, form: str | None, verbose: bool, config: Path | None, **values: Any) -> int:
    """Find the smallest part of a model that fails as the whole does: refused, crashed, timed out or wrong.

    It writes that model, and beside it the command that reproduces the failure. An interrupted run keeps its best.
    """
    from .. import config as configuration
    from ..child import fork_server
    from ..reduction import reduce_model
    from ..report import as_json
    from ..report.terminal import Terminal

    project = configuration.load(config)
    settings = Settings(**project.keywords(model, options.given(values)))
    fork_server()  # now, before the spinner starts its thread
    with console.spinner():
        result = reduce_model(model, settings, project.path)
    console.show([as_json.document(result)] if form == "json" else Terminal(console.width(), verbose).reduction(result))
    return 0
