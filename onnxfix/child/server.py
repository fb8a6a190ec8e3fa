"""A process with one thread that forks a child for each call. Linux only.

Over its socket, the caller sends a call's files, and the server replies twice: that the child has started, and with its
exit status. When the caller hangs up or dies, the server kills the child and ends.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import faulthandler
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from .task import Files, perform, python_command

WarmUp = Callable[[], object] | None

_IDLE_SECONDS = 60  # then it ends, so that it does not sit beside a training run for days
_STARTED = b"started"
_MESSAGE_BYTES = 4096
_PR_SET_PDEATHSIG = 1
_LONGEST_WAIT = 1e6  # seconds; much more overflows `poll`


class Unavailable(Exception):
    """No server took the call, so nothing has run."""


def can_fork() -> bool:
    """Whether this process has no other thread, Python's or a library's, and nothing else that a fork would break."""
    if sys.platform != "linux":  # macOS's system libraries do not survive a fork
        return False
    if len(list(Path("/proc/self/task").glob("*"))) != 1:
        return False
    try:
        ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return True
    return False


def fork_server(warm_up: WarmUp = None) -> None:
    """Make the server a fork of this process, if that is safe, so that it need not import onnx again.

    This is for the command line. In a caller's process, the fork would hold on to a copy of all its memory.
    The server calls `warm_up` at once, while this process goes on.
    """
    if _idle or not can_fork():
        return
    ours, theirs = _socket_pair()
    pid = os.fork()
    if pid == 0:
        ours.close()
        _serve(theirs, detach=True, warm_up=warm_up)
    theirs.close()
    _idle.append(_Server(ours, lambda: os.waitpid(pid, 0)))


def run_on_server(files: Files, warm_up: WarmUp, timeout: float) -> int | None:
    """The child's exit status, or None if it ran out of time."""
    if sys.platform != "linux":
        raise Unavailable
    server = _take_server()
    try:
        status = server.run(files, warm_up, timeout)
    except BaseException:
        server.close()
        raise
    if status is None or server.has_ended():
        server.close()
    else:
        _idle.append(server)
    return status


class _Server:
    """The caller's end. It serves one call at a time, so each of the caller's threads takes its own."""

    def __init__(self, connection: socket.socket, wait: Callable[[], object]) -> None:
        self.connection = connection
        self._wait = wait

    def run(self, files: Files, warm_up: WarmUp, timeout: float) -> int | None:
        deadline = time.monotonic() + timeout
        try:
            socket.send_fds(self.connection, [pickle.dumps(warm_up)], [file.fileno() for file in files])
        except OSError:
            raise Unavailable from None
        try:
            if self._receive(deadline) != _STARTED:
                raise Unavailable
            return int(self._receive(deadline) or -signal.SIGKILL)  # no reply: the server itself was killed
        except TimeoutError:
            return None

    def has_ended(self) -> bool:
        return bool(_wait_for_any([self.connection.fileno()], seconds=0))

    def close(self) -> None:
        with self.connection, contextlib.suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)
        with contextlib.suppress(ChildProcessError):  # the caller ignores SIGCHLD
            self._wait()

    def _receive(self, deadline: float) -> bytes:
        if not _wait_for_any([self.connection.fileno()], deadline - time.monotonic()):
            raise TimeoutError
        try:
            return self.connection.recv(_MESSAGE_BYTES)
        except ConnectionError:
            return b""


_idle: list[_Server] = []


def _take_server() -> _Server:
    with contextlib.suppress(IndexError):
        while (server := _idle.pop()).has_ended():
            server.close()
        return server
    ours, theirs = _socket_pair()
    with theirs:
        # subprocess uses vfork, which runs no library's fork handlers.
        process = subprocess.Popen(
            python_command(_serve_standard_input),
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # or importing numpy starts threads
            start_new_session=True,
        )
    return _Server(ours, process.wait)


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(type=socket.SOCK_SEQPACKET)


def _wait_for_any(descriptors: list[int], seconds: float | None = None) -> list[int]:
    """Those that can be read or were hung up on. Empty if the time runs out first."""
    poll = select.poll()
    for descriptor in descriptors:
        poll.register(descriptor, select.POLLIN)
    milliseconds = None if seconds is None else 1000 * min(max(seconds, 0), _LONGEST_WAIT)
    return [descriptor for descriptor, _ in poll.poll(milliseconds)]


@atexit.register
def _close_idle_servers() -> None:
    while _idle:
        _idle.pop().close()


def _forget_after_fork() -> None:
    """The servers are the parent's."""
    while _idle:
        _idle.pop().connection.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_after_fork)


# The rest runs in the server.


def _serve_standard_input() -> NoReturn:
    _serve(socket.socket(fileno=os.dup(0)), detach=False)


def _serve(connection: socket.socket, detach: bool, warm_up: WarmUp = None) -> NoReturn:
    try:
        if detach:
            os.setsid()  # Ctrl-C is the caller's to answer
        _drop_inherited_state()
        if warm_up:
            warm_up()
        while _wait_for_any([connection.fileno()], _IDLE_SECONDS) and _serve_one(connection):
            pass
    finally:
        os._exit(0)


def _drop_inherited_state() -> None:
    faulthandler.disable()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # while it is ignored, no exit status can be had
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nowhere, stream)


def _serve_one(connection: socket.socket) -> bool:
    """Serve one call, and return whether to wait for another."""
    message, descriptors, _, _ = socket.recv_fds(connection, _MESSAGE_BYTES, len(Files._fields))
    if not message:
        return False
    if warm_up := pickle.loads(message):
        warm_up()
    if not can_fork():
        return False
    connection.send(_STARTED)
    ended, alive = os.pipe()  # the child holds one end open for as long as it lives
    pid = os.fork()
    if pid == 0:
        connection.close()
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # to end with the server, if that is killed
        request, answer, log = descriptors
        perform(Files(os.fdopen(request, "rb"), os.fdopen(answer, "wb"), os.fdopen(log, "wb")))
    for descriptor in (alive, *descriptors):
        os.close(descriptor)
    hung_up = connection.fileno() in _wait_for_any([connection.fileno(), ended])
    if hung_up:
        os.kill(pid, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    os.close(ended)
    if not hung_up:
        connection.send(str(status).encode())
    return not hung_up
