"""Leave no process running and no folder behind, however this process ends.

`cleaning_up` names a clean-up twice: as a function for when Python unwinds, and as a shell script for when it does not
(SIGKILL, a crash, a signal while onnxfix runs off the main thread). `unwind_on_signals` makes SIGTERM and SIGHUP
unwind, so that all is gone by the time the process is. `holding_signals` covers the moment between creating something
and naming its clean-up.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from types import FrameType

_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGHUP", "SIGINT", "SIGTERM") if hasattr(signal, name)]

# `signal.getsignal` does not see a handler that native code installed. This gives None only for the default action.
_native_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))


class Terminated(BaseException):
    """A signal is ending the process. Like KeyboardInterrupt, it passes through `except Exception`."""


class _Cleanup:
    """One pending clean-up, and the shell that waits to do it in our place."""

    def __init__(self, action: Callable[[], object], script: str) -> None:
        self._action = action
        self._watcher = _start_watcher(script)
        _pending.append(self)

    def run(self) -> None:
        if self not in _pending:
            return
        try:
            self._action()
            if self._watcher:
                self._watcher.kill()
        finally:
            with contextlib.suppress(ValueError):  # a signal had the main thread run it too
                _pending.remove(self)
            if self._watcher:
                self._watcher.communicate(b"\n")  # if the action was cut short, this starts the script

    def disown(self) -> None:
        """In a forked process: the clean-up is the parent's, and its watcher must see the parent end."""
        if self._watcher and self._watcher.stdin:
            self._watcher.stdin.close()
            self._watcher.returncode = 0  # it is not ours to wait for


_pending: list[_Cleanup] = []
_received: list[int] = []  # the signals that are ending the process


@contextlib.contextmanager
def cleaning_up(action: Callable[[], object], script: str) -> Iterator[None]:
    """Call `action` after the block. If the process dies first, `sh` runs `script`, which must do the same."""
    with contextlib.ExitStack() as stack:
        with holding_signals():
            stack.callback(_Cleanup(action, script).run)
        yield


@contextlib.contextmanager
def holding_signals() -> Iterator[None]:
    """Put off KeyboardInterrupt and `Terminated` until this short block is over.

    A signal mask would not do: the programs that the block starts would inherit it.
    """
    held: list[int] = []
    try:
        with contextlib.ExitStack() as restoring:
            for number in _ENDING_SIGNALS:
                handler = signal.getsignal(number)
                if _is_main_thread() and handler in (signal.default_int_handler, _unwind):
                    restoring.callback(signal.signal, number, handler)
                    signal.signal(number, lambda received, _: held.append(received))
            yield
    finally:
        for received in held:
            signal.raise_signal(received)


@contextlib.contextmanager
def unwind_on_signals() -> Iterator[None]:
    """Have a signal that would end the process at once leave this block first, and then end it.

    Signals that the caller handles or ignores are left alone. So are all of them off the main thread, where Python
    allows no handlers.
    """
    taken = [number for number in _ENDING_SIGNALS if _is_main_thread() and _native_handler(number) is None]
    try:
        for number in taken:
            signal.signal(number, _unwind)
        yield
    finally:
        if taken:
            try:
                _finish_if_terminated()
            finally:
                _give_back(taken)
                _end_if_terminated()


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _unwind(number: int, frame: FrameType | None) -> None:
    _received.append(number)
    if len(_received) == 1:  # a closing terminal and `timeout` both send two, and the second must not stop the clean-up
        raise Terminated


def _finish_if_terminated() -> None:
    """Python's exit handlers will not run, and other threads will not unwind."""
    if _received:
        for cleanup in _pending[::-1]:
            cleanup.run()


def _end_if_terminated() -> None:
    if _received:
        number = _received[0]
        _received.clear()
        signal.raise_signal(number)
        raise SystemExit(128 + number)  # process 1, as in a container, is not ended by the default action


def _give_back(numbers: list[int]) -> None:
    for number in numbers:
        if signal.getsignal(number) is _unwind:
            signal.signal(number, signal.SIG_DFL)


def _start_watcher(script: str) -> subprocess.Popen[bytes] | None:
    """A shell that runs the script once its input ends, as it does when we die. None where there is no `sh`."""
    try:
        return subprocess.Popen(
            ["/bin/sh", "-c", f"trap '' HUP INT TERM; read line; {script}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
    except OSError:
        return None


def _forget_after_fork() -> None:
    _give_back(_ENDING_SIGNALS)
    _received.clear()
    while _pending:
        _pending.pop().disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_after_fork)
