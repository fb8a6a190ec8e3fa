"""A device, reached with the system's own ssh. It needs only a shell, tar and the core utilities."""

from __future__ import annotations

import contextlib
import functools
import os
import shlex
import shutil
import subprocess
import tarfile
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from ..errors import OnnxfixError
from .base import Unreachable, last_line
from .machine import Finished

_SSH_FAILED = 255
_STEP_SECONDS = 120  # for a short command, with time to type a password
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
        if os.name == "posix":  # Windows' ssh cannot share a connection
            socket = Path(tempfile.mkdtemp(prefix="onnxfix-"), "ssh")
            self._ssh += ["-S", str(socket), "-o", "ControlMaster=auto", "-o", "ControlPersist=60"]
            self.close = weakref.finalize(self, _hang_up, socket, host)

    def programs(self, names: Sequence[str]) -> list[str]:
        listed = shlex.join(f".{name[1:]}" if name.startswith("~/") else name for name in names)
        script = f'for name in {listed}; do p=$(command -v "$name") && [ -f "$p" ] && printf "%s\\n" "$p"; done; true'
        return self._must(script, "look for trtexec").splitlines()

    def run(self, command: Sequence[str], timeout: float) -> Finished:
        return self._shell(_SUPERVISED.format(command=shlex.join(command)), timeout)

    @contextlib.contextmanager
    def scratch(self, visible: bool) -> Iterator[str]:
        folder = self._must("mktemp -d .onnxfix-XXXXXXXX 2>&1", "make a folder").strip()
        try:
            yield folder
        finally:
            with contextlib.suppress(Unreachable):
                self._shell(f"rm -rf {shlex.quote(folder)}", _STEP_SECONDS)

    def put(self, files: Mapping[str, Path], folder: str) -> None:
        done = self._shell(f"tar -xmof - -C {shlex.quote(folder)} 2>&1", None, upload=files)
        if done.status != 0:
            raise Unreachable(f"could not copy the files there: {last_line(done.output)}")

    def get(self, path: str, destination: Path) -> None:
        with destination.open("wb") as file:
            if self._shell(f"cat {shlex.quote(path)}", None, download=file).status != 0:
                raise Unreachable(f"could not read {path}")

    def size(self, path: str) -> int:
        quoted = shlex.quote(path)
        return int(self._must(f"if [ -f {quoted} ]; then wc -c < {quoted}; else echo 0; fi", f"read {path}"))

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
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as complaints:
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
            output.seek(0)
            started = any(line.rstrip() == _START.encode() for line in output)
            if status == _SSH_FAILED or (status is not None and not started):
                complaints.seek(0)
                said = last_line(complaints.read().decode(errors="replace")).rstrip(".")
                raise Unreachable(said or "the connection was lost")
            if download:
                shutil.copyfileobj(output, download)
            return Finished(status, output.read().decode(errors="replace"))


def _send(files: Mapping[str, Path], pipe: IO[bytes]) -> None:
    """A broken pipe is left for ssh's exit status to explain."""
    with contextlib.suppress(BrokenPipeError), pipe, tarfile.open(fileobj=pipe, mode="w|", dereference=True) as archive:
        for name, source in files.items():
            archive.add(source, name)


def _hang_up(socket: Path, host: str) -> None:
    if socket.exists():
        subprocess.run(["ssh", "-S", str(socket), "-O", "exit", "--", host], capture_output=True)
    shutil.rmtree(socket.parent, ignore_errors=True)
