"""Run a function in another process, so that a crash or a hang in native code does not take onnxfix down.

`multiprocessing` will not do: a pool's workers may not have children of its kind, and its spawn runs the
caller's main script a second time.
"""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, TypeVar

Result = TypeVar("Result")

_BOOTSTRAP = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import _serve; _serve(sys.argv[1])"
_LOG_TAIL_BYTES = 2000


class ChildFailed(Exception):
    """The child raised, crashed or ran out of time. The text says which, in one line."""

    def __init__(self, message: str, timed_out: bool = False) -> None:
        super().__init__(message)
        self.timed_out = timed_out


def run_in_child(function: Callable[..., Result], *args: Any, timeout: float) -> Result:
    """Return `function(*args)`, computed in a child process whose output is kept off the terminal.

    The function must belong to an importable module, and its arguments and result must pickle.
    """
    with tempfile.TemporaryFile() as answer, tempfile.TemporaryFile() as log:
        start = _fork if _can_fork() else _spawn
        status = start(function, args, timeout, answer, log)
        if status is None:
            raise ChildFailed(f"timed out after {timeout:g} s", timed_out=True)
        if status != 0 or answer.seek(0, os.SEEK_END) == 0:
            raise ChildFailed(_describe_death(status, log))
        answer.seek(0)
        returned, value = pickle.load(answer)
    if not returned:
        raise ChildFailed(value)
    return value


def _can_fork() -> bool:
    """Neither macOS's system libraries nor a loaded CUDA driver survive a fork."""
    if sys.platform != "linux":
        return False
    try:
        ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return True
    return False


def _fork(function: Callable[..., Any], args: tuple, timeout: float, answer: IO[bytes], log: IO[bytes]) -> int | None:
    """Return the child's exit status, or None if it ran out of time."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # about threads, which any BLAS has started
        pid = os.fork()
    if pid == 0:
        status = 1
        try:
            _detach(timeout, log)
            _answer(function, args, answer)
            status = 0
        finally:
            os._exit(status)  # none of the parent's clean-up may run twice
    try:
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    except ChildProcessError:  # the caller ignores SIGCHLD, so only the answer tells how it went
        return 0
    except BaseException:
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        raise
    return None if status == -signal.SIGALRM else status


def _detach(timeout: float, log: IO[bytes]) -> None:
    """Drop the parent's signal handlers and output, and set an alarm, which ends even an orphan stuck in C."""
    for number in (signal.SIGALRM, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    signal.setitimer(signal.ITIMER_REAL, min(max(timeout, 1e-3), 1e8))
    faulthandler.disable()
    os.dup2(log.fileno(), 1)
    os.dup2(log.fileno(), 2)
    sys.stdout = sys.stderr = os.fdopen(2, "w", buffering=1, errors="replace", closefd=False)


def _spawn(function: Callable[..., Any], args: tuple, timeout: float, answer: IO[bytes], log: IO[bytes]) -> int | None:
    """As `_fork`, in a fresh interpreter."""
    with tempfile.TemporaryDirectory(prefix="onnxfix-") as folder:
        mailbox = Path(folder, "answer")
        command = [sys.executable, "-c", _BOOTSTRAP, str(mailbox), *map(str, sys.path)]
        try:
            done = subprocess.run(
                command, input=pickle.dumps((function, args)), stdout=log, stderr=log, timeout=timeout
            )
        except subprocess.TimeoutExpired:
            return None
        if mailbox.exists():
            answer.write(mailbox.read_bytes())
    return done.returncode


def _serve(mailbox: str) -> None:
    function, args = pickle.load(sys.stdin.buffer)
    with Path(mailbox).open("wb") as answer:
        _answer(function, args, answer)
    os._exit(0)  # native libraries can crash while they unload


def _answer(function: Callable[..., Any], args: tuple, answer: IO[bytes]) -> None:
    try:
        pickle.dump((True, function(*args)), answer, pickle.HIGHEST_PROTOCOL)
    except Exception as error:
        answer.seek(0)
        answer.truncate()
        pickle.dump((False, " ".join(f"{type(error).__name__}: {error}".split())), answer)
    answer.flush()


def _describe_death(status: int, log: IO[bytes]) -> str:
    names = {-number: number.name for number in signal.Signals}
    cause = f"crashed with {names[status]}" if status in names else f"exited with status {status}"
    log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
    lines = log.read().decode(errors="replace").strip().splitlines()
    return f"{cause}: {lines[-1].strip()}" if lines else cause
