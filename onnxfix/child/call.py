"""One call as the caller sees it."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import subprocess
from collections.abc import Callable
from typing import IO, Any, TypeVar

from .. import scratch
from ..cleanup import cleaning_up, holding_signals
from ..errors import OnnxfixError
from .server import Unavailable, WarmUp, run_on_server
from .task import ERRNO_OF_STATUS, Files, perform_from_standard_streams, python_command, write_request

Result = TypeVar("Result")

_LOG_TAIL_BYTES = 2000


class ChildFailed(Exception):
    """The child raised, crashed or ran out of time. The text says which, in one line."""

    def __init__(self, message: str, timed_out: bool = False) -> None:
        super().__init__(message)
        self.timed_out = timed_out


def run_in_child(function: Callable[..., Result], *args: Any, timeout: float, warm_up: WarmUp = None) -> Result:
    """Return `function(*args)`, computed in a child process whose output is kept off the terminal.

    The function must belong to an importable module, and its arguments and result must pickle. The server calls
    `warm_up` first, and later children inherit what that imports. A full disk, and an `OnnxfixError` in the child,
    raise `OnnxfixError`: they are no verdict on what the child was running.
    """
    with scratch.file() as request, scratch.file() as answer, scratch.file() as log:
        files = Files(request, answer, log)
        write_request(request, function, args)
        try:
            status = run_on_server(files, warm_up, timeout)
        except Unavailable:
            status = _run_afresh(files, timeout)
        if status is None:
            raise ChildFailed(f"timed out after {timeout:g} s", timed_out=True)
        if status in ERRNO_OF_STATUS:
            raise scratch.cannot_write(os.strerror(ERRNO_OF_STATUS[status]))
        if status != 0 or answer.seek(0, os.SEEK_END) == 0:
            raise ChildFailed(_describe_death(status, log))
        answer.seek(0)
        outcome, value = pickle.load(answer)
    if outcome == "refused":
        raise OnnxfixError(value)
    if outcome == "raised":
        raise ChildFailed(value)
    return value


def _run_afresh(files: Files, timeout: float) -> int | None:
    """The exit status of a new interpreter that makes the call, or None if it ran out of time."""
    command = python_command(perform_from_standard_streams)
    with contextlib.ExitStack() as stack:
        with holding_signals():
            process = subprocess.Popen(
                command, stdin=files.request, stdout=files.answer, stderr=files.log, start_new_session=True
            )
            stack.enter_context(process)
            stack.enter_context(cleaning_up(process.kill, f"kill -KILL {process.pid}"))
        try:
            return process.wait(timeout)
        except subprocess.TimeoutExpired:
            return None


def _describe_death(status: int, log: IO[bytes]) -> str:
    names = {-number: number.name for number in signal.Signals}
    cause = f"crashed with {names[status]}" if status in names else f"exited with status {status}"
    log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
    lines = log.read().decode(errors="replace").strip().splitlines()
    return f"{cause}: {lines[-1].strip()}" if lines else cause
