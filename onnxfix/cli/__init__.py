"""The command line. Nothing heavy is imported until a command runs, so that `--help` is instant."""

from __future__ import annotations

import gc
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from ..cleanup import unwind_on_signals
from . import console, lookups, models

_CLOSED_PIPE, _INTERRUPTED = 141, 130  # as a shell reports these signals
_TRTEXEC_FLAGS = {
    "--fp16": "--precision fp16",
    "--int8": "--precision int8",
    "--onnx": "onnxfix COMMAND MODEL",
    "--saveEngine": "--save-engine FILE",
    **{f"--{bound}Shapes": f"--{bound}-shape NAME=1x3x224x224" for bound in ("min", "opt", "max")},
}


@click.group(
    commands=[
        models.check,
        models.repair,
        models.build,
        models.reduce,
        lookups.explain,
        lookups.rules,
        lookups.targets,
    ],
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
        console.complain(_usage(error))
    except Exception as error:
        console.complain(console.describe(error))
    return 2


def _usage(error: click.UsageError) -> str:
    command = error.ctx.command_path if error.ctx else "onnxfix"
    flag = error.option_name if isinstance(error, click.NoSuchOption) else ""
    for owner in (models.repair, models.reduce):
        if any(flag in (*option.opts, *option.secondary_opts) for option in owner.params):
            return f"{flag} is a flag of `onnxfix {owner.name}`, not of `{command}`."
    if flag in _TRTEXEC_FLAGS:
        return f"{flag} is trtexec's flag. Here it is `{_TRTEXEC_FLAGS[flag]}`."
    return f"{' '.join(error.format_message().split())} See `{command} --help`."


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # or importing numpy starts threads, and then no fork is safe
    gc.set_threshold(400_000)  # imports and graphs make many objects and little garbage
    with unwind_on_signals():
        status = run(sys.argv[1:])
    # All that could be written has been flushed. What could not would raise again as Python exits.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    gc.freeze()  # spares the interpreter a last walk over everything
    sys.exit(status)
