"""Standard output, standard error, and the spinner."""

from __future__ import annotations

import logging
import os
import shutil
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from ..errors import OnnxfixError

progress = logging.getLogger("onnxfix.progress")
_WIDEST = 120


class ClosedPipe(Exception):
    """Nobody reads the output any more, as after `| head`."""


def show(lines: Iterable[str]) -> None:
    text = "\n".join(lines)
    try:
        click.echo(text, nl=bool(text), color=_colour())
    except BrokenPipeError:
        raise ClosedPipe from None
    except OSError as error:
        raise OnnxfixError(f"can't write to standard output: {error.strerror}") from None


def complain(message: str) -> None:
    from ..report.wording import printable

    click.echo(f"{click.style('onnxfix:', fg='red', bold=True)} {printable(message)}", err=True, color=_colour())


def describe(error: Exception) -> str:
    """Any exception as one line for the user."""
    if isinstance(error, OnnxfixError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    frames = traceback.extract_tb(error.__traceback__)
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return f"a bug in onnxfix, please report it: {type(error).__name__}{place}: {' '.join(str(error).split())}"


def width() -> int | None:
    return min(shutil.get_terminal_size().columns, _WIDEST) if sys.stdout and sys.stdout.isatty() else None


def _colour() -> bool | None:
    """None leaves it to click, which uses colour on a terminal."""
    return False if os.environ.get("NO_COLOR") else None


@contextmanager
def spinner() -> Iterator[None]:
    """Print the steps that are logged as information: the builds of a search. On a terminal, also show the others."""
    if not (sys.stderr and sys.stderr.isatty()):
        with _handling(logging.INFO, lambda record: click.echo(_text_of(record), err=True)):
            yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    display = Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False
    )
    task = display.add_task("")

    def show_step(record: logging.LogRecord) -> None:
        if record.levelno >= logging.INFO:
            display.console.print(_text_of(record), markup=False, highlight=False, emoji=False)
        else:
            display.update(task, description=_text_of(record))
            display.start()  # not sooner: ssh may ask for a password before the first step

    try:
        with _handling(logging.DEBUG, show_step):
            yield
    finally:
        if display.live.is_started:
            display.stop()


@contextmanager
def _handling(level: int, show_step: Callable[[logging.LogRecord], None]) -> Iterator[None]:
    class Steps(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            show_step(record)

    handler, former_level = Steps(), progress.level
    progress.addHandler(handler)
    progress.setLevel(level)
    try:
        yield
    finally:
        progress.removeHandler(handler)
        progress.setLevel(former_level)


def _text_of(record: logging.LogRecord) -> str:
    from ..report.wording import printable

    return printable(record.getMessage())
