"""The command line. Nothing heavy is imported until a command runs, so that `--help` is instant."""

from __future__ import annotations

import gc
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from . import console, lookups, models

_CLOSED_PIPE, _INTERRUPTED = 141, 130  # as a shell reports these signals


@click.group(
    commands=[models.check, models.repair, models.build, lookups.explain, lookups.rules, lookups.targets],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Exit status: 0 fine; 1 errors remain, or verification or the build failed; 2 bad call or unreadable input.",
)
@click.version_option(package_name="onnxfix", message="onnxfix %(version)s")
def commands() -> None:
    """Find what your TensorRT release will refuse in an ONNX model, rewrite it, and prove the result.

    \b
      onnxfix check model.onnx --trt 8.2
      onnxfix repair model.onnx --jetpack 4.6.1
    """


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status. Whatever goes wrong becomes one line."""
    try:
        return commands.main(list(arguments) or ["--help"], "onnxfix", standalone_mode=False) or 0
    except console.ClosedPipe:
        return _CLOSED_PIPE
    except (click.Abort, KeyboardInterrupt):
        console.complain("interrupted")
        return _INTERRUPTED
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "onnxfix"
        console.complain(f"{' '.join(error.format_message().split())} See `{command} --help`.")
    except Exception as error:
        console.complain(console.describe(error))
    return 2


def main() -> NoReturn:
    gc.set_threshold(200_000)  # a graph is many small objects that stay alive, so frequent collections find nothing
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that drafts and the device are cleaned up
    gc.set_threshold(50_000)  # imports and graphs make many objects and little garbage
    status = run(sys.argv[1:])
    gc.freeze()  # spares the last collection, as Python exits
    # All that could be written has been flushed. What could not would raise again as Python exits.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.exit(status)
