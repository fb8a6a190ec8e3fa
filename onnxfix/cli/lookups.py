"""The commands that only look things up: explain, rules and targets."""

from __future__ import annotations

import io
import json
import sys
from itertools import chain, dropwhile
from pathlib import Path
from typing import BinaryIO

import click

from ..errors import OnnxfixError
from . import console, options


@click.command(short_help="Find the cause in a TensorRT log.")
@click.argument("log", type=click.File("rb"), required=False)
@click.option("--model", type=options.FILE, metavar="MODEL", help="The model that the log is about.")
@click.option(
    "--trt",
    metavar="RELEASE",
    multiple=True,
    callback=options.named_once,
    help="The release, where the log does not say.",
)
@options.formats("text", "json")
def explain(log: BinaryIO | None, model: Path | None, trt: str | None, form: str | None) -> None:
    """Name the real cause in a log of trtexec, Python, DeepStream or onnxruntime, and the command that fixes it.

    LOG is a file. With none, or with -, standard input is read.
    """
    from .. import explain as logs
    from ..logs.lines import bounded_lines
    from ..report import as_json

    if log is not None and str(getattr(log, "name", "")).lower().endswith(".onnx"):
        raise OnnxfixError(
            f"{log.name} is a model, not a log: give it to `onnxfix check`, or with --model beside a log"
        )
    if log is None and sys.stdin.isatty():
        click.echo("Paste the log, then press Ctrl-D (on Windows, Ctrl-Z and Enter).", err=True)
    data = io.BufferedReader(log or sys.stdin.buffer)  # type: ignore[type-var]
    text = io.TextIOWrapper(data, json.detect_encoding(data.peek()), errors="replace")  # PowerShell's > writes UTF-16
    lines = dropwhile(str.isspace, bounded_lines(text))
    if (first := next(lines, None)) is None:
        raise OnnxfixError("the log is empty: TensorRT writes its errors to standard error, so add 2>&1")
    explanation = logs.explain(chain([first], lines), model, trt)
    console.show([as_json.document(explanation) if form == "json" else logs.render(explanation).rstrip("\n")])


@click.command(short_help="List the rules, or describe one.")
@click.argument("rule", metavar="[ID]", required=False)
def rules(rule: str | None) -> None:
    """List the rules, or say what one finds, on which releases, and what its fix does."""
    from ..engine.rule import all_rules, find_rule
    from ..report.terminal import styled, table

    if rule is None:
        console.show(table([("Rule", "Summary"), *sorted((each.id, each.summary) for each in all_rules().values())]))
    else:
        console.show([styled(rule, bold=True), "", find_rule(rule).doc])


@click.command(short_help="List the TensorRT releases and their platforms.")
def targets() -> None:
    """List the releases, the platforms that ship them, and what onnxfix knows each one from."""
    from ..report.reference import BASES, target_rows
    from ..report.terminal import table

    console.show([*table(target_rows()), "", *table([("Basis", "Meaning"), *BASES.items()])])
