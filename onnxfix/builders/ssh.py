"""A device, reached with the system's own ssh. It needs only a shell, tar and the core utilities."""

from __future__ import annotations

import contextlib
import functools
import os
import secrets
import shlex
import shutil
import subprocess
import tarfile
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from .. import scratch
from ..cleanup import cleaning_up, holding_signals
from ..errors import OnnxfixError
from .base import Unreachable, last_line
from .machine import Finished

_SSH_FAILED = 255
_STEP_SECONDS = 120  # for a short command, with time to type a password
_LONGEST_SOCKET_PARENT = 64  # a socket's path holds 103 bytes on macOS, and ours and ssh's own parts add 38
_START = "onnxfix-output-starts"  # login scripts may print anything before it
_OPTIONS = ["-T", "-o", "ConnectTimeout=20", "-o", "ServerAliveInterval=15", "-o", "ServerAliveCountMax=8"]

# sshd signals nothing when a connection without a terminal ends; it only closes standard input.
# The watcher then ends the command, which would otherwise keep the device's GPU and memory.
_SUPERVISED = """exec 3<&0
{command} </dev/null 2>&1 &
job=$!
(cat <&3; kill -TERM -$$ || kill $job) >/dev/null 2>&1 &
watcher=$!
wait $job 2>/dev/null
status=$?
kill $watcher
[ $status = 255 ] && exit 1
exit $status"""


@functools.cache
def connect(host: str) -> Device:
    """The same `Device` for the same host, so that a password is asked for once."""
    if not shutil.which("ssh"):
        raise OnnxfixError("--build-on needs the ssh command, which is not on PATH. Install OpenSSH's client.")
    return Device(host)


class Device:
    """Relative paths start at the login folder. A failed connection raises `Unreachable`."""

    def __init__(self, host: str) -> None:
        self.host = host
        self._ssh = ["ssh", *_OPTIONS]
        resources = contextlib.ExitStack()
        self.close = weakref.finalize(self, resources.close)
        if os.name == "posix":  # Windows' ssh cannot share a connection
            with holding_signals():
                socket = resources.enter_context(_shared_connection(host))
            self._ssh += ["-S", str(socket), "-o", "ControlMaster=auto", "-o", "ControlPersist=60"]

    def programs(self, names: Sequence[str]) -> list[str]:
        # In quotes, ~ is not expanded, and the login folder is the working folder.
        listed = shlex.join("./" + name.removeprefix("~/") if name.startswith("~/") else name for name in names)
        script = f'for name in {listed}; do p=$(command -v "$name") && [ -f "$p" ] && printf "%s\\n" "$p"; done; true'
        return self._must(script, "look for trtexec").splitlines()

    def run(self, command: Sequence[str], timeout: float, start_in: str = ".") -> Finished:
        script = _SUPERVISED.format(command=shlex.join(command))
        return self._shell(f"cd {shlex.quote(start_in)} || exit\n{script}", timeout)

    @contextlib.contextmanager
    def folder(self, visible: bool) -> Iterator[str]:
        folder = f".onnxfix-{secrets.token_hex(6)}"  # named here, so that its removal is arranged before it exists
        removal = f"rm -rf {folder}"

        def remove() -> None:
            with contextlib.suppress(Unreachable, OnnxfixError):
                self._shell(removal, _STEP_SECONDS)

        # Of two values for an option, ssh takes the first.
        unattended = ["ssh", "-o", "ControlMaster=no", "-o", "BatchMode=yes", *self._ssh[1:], "--", self.host, removal]
        with cleaning_up(remove, shlex.join(unattended)):
            self._require_written(self._shell(f"mkdir -m 700 {folder} 2>&1", _STEP_SECONDS))
            yield folder

    def put(self, files: Mapping[str, Path], folder: str) -> None:
        self._require_written(self._shell(f"tar -xmof - -C {shlex.quote(folder)} 2>&1", None, upload=files))

    def get(self, path: str, destination: Path) -> None:
        with destination.open("wb") as file:
            if self._shell(f"cat {shlex.quote(path)}", None, download=file).status != 0:
                raise Unreachable(f"could not read {path}")

    def size(self, path: str) -> int:
        quoted = shlex.quote(path)
        return int(self._must(f"if [ -f {quoted} ]; then wc -c < {quoted}; else echo 0; fi", f"read {path}"))

    def _require_written(self, done: Finished) -> None:
        if done.status is None:
            raise Unreachable("no answer")
        if done.status != 0:
            cause = done.output.strip().partition("\n")[0]  # tar's last line only says that there were errors
            raise OnnxfixError(f"Cannot write in the login folder on {self.host}: {cause}. Check the free space there.")

    def _must(self, script: str, purpose: str) -> str:
        done = self._shell(script, _STEP_SECONDS)
        if done.status != 0:
            raise Unreachable(f"could not {purpose}: {last_line(done.output) or 'no answer'}")
        return done.output

    def _shell(
        self,
        script: str,
        timeout: float | None,
        upload: Mapping[str, Path] | None = None,
        download: IO[bytes] | None = None,
    ) -> Finished:
        """Run a script there. A copy has no timeout: ssh's keep-alive ends it if the device falls silent."""
        remote = shlex.join(["exec", "sh", "-c", f"echo; echo {_START}; {script}"])
        with scratch.file() as output, scratch.file() as complaints:
            process = subprocess.Popen(
                [*self._ssh, "--", self.host, remote],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=complaints,
                bufsize=0,
            )
            with process:
                try:
                    if upload and process.stdin:
                        _send(upload, process.stdin)
                    status: int | None = process.wait(timeout)
                except subprocess.TimeoutExpired:
                    status = None
                finally:
                    process.kill()
            scratch.require_room()
            output.seek(0)
            started = any(line.rstrip() == _START.encode() for line in output)
            if status == _SSH_FAILED or (status is not None and not started):
                complaints.seek(0)
                cause = last_line(complaints.read().decode(errors="replace")).rstrip(".")
                raise Unreachable(cause or "the connection was lost")
            if download:
                shutil.copyfileobj(output, download)
            return Finished(status, output.read().decode(errors="replace"))


def _send(files: Mapping[str, Path], pipe: IO[bytes]) -> None:
    """A broken pipe is left for ssh's exit status to explain."""
    with contextlib.suppress(BrokenPipeError), pipe, tarfile.open(fileobj=pipe, mode="w|", dereference=True) as archive:
        for name, source in files.items():
            archive.add(source, name)


@contextlib.contextmanager
def _shared_connection(host: str) -> Iterator[Path]:
    """The path for ssh's control socket. Afterwards the connection is closed, and the socket's folder removed."""
    try:
        is_short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_SOCKET_PARENT
        folder = Path(tempfile.mkdtemp(prefix="onnxfix-", dir=None if is_short else "/tmp")).absolute()
    except OSError as error:
        raise scratch.cannot_write(error.strerror) from None
    socket = folder / "ssh"
    hang_up = ["ssh", "-S", str(socket), "-O", "exit", "--", host]

    def close() -> None:
        if socket.exists():
            subprocess.run(hang_up, capture_output=True)
        shutil.rmtree(folder, ignore_errors=True)

    # The pause leaves the connection open for the script that removes the folder on the device.
    with cleaning_up(close, f"sleep 3; {shlex.join(hang_up)}; rm -rf {shlex.quote(str(folder))}"):
        yield socket
