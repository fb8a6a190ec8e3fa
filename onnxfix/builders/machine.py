"""A place where trtexec runs: this computer, or a device (see `ssh`)."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol

from .. import scratch
from ..cleanup import cleaning_up, holding_signals

_GRACE_SECONDS = 5
_CANNOT_START = 127  # as a shell reports it


@dataclass(frozen=True)
class Finished:
    """`status` is None after a timeout. Death by a signal is 128 plus its number, as in a shell."""

    status: int | None
    output: str


class Machine(Protocol):
    """Paths are strings, as that machine's programs take them."""

    host: str  # "" for this computer

    def programs(self, names: Sequence[str]) -> list[str]:
        """The paths of those names, or paths, that are programs here."""

    def run(self, command: Sequence[str], timeout: float, start_in: str = ".") -> Finished: ...

    def folder(self, visible: bool) -> AbstractContextManager[str]:
        """A temporary folder; if `visible`, below the working folder, which is what a container mounts."""

    def put(self, files: Mapping[str, Path], folder: str) -> None:
        """Copy files into the folder, under these names. A full disk ends in `OnnxfixError`."""

    def get(self, path: str, destination: Path) -> None: ...

    def size(self, path: str) -> int:
        """Zero for a missing file."""


class Local:
    """This computer."""

    host = ""

    def programs(self, names: Sequence[str]) -> list[str]:
        paths = (shutil.which(os.path.expanduser(name)) for name in names)  # noqa: PTH111 (Path drops "./")
        return [str(Path(path).absolute()) for path in paths if path]

    def run(self, command: Sequence[str], timeout: float, start_in: str = ".") -> Finished:
        with scratch.file() as log:
            try:
                with _started(command, start_in, log) as process:
                    status = _wait(process, timeout)
            except OSError as error:
                return Finished(_CANNOT_START, error.strerror or str(error))
            scratch.require_room()
            log.seek(0)
            return Finished(status, log.read().decode(errors="replace"))

    @contextlib.contextmanager
    def folder(self, visible: bool) -> Iterator[str]:
        with scratch.folder(Path.cwd() if visible else None) as path:
            yield path.name if visible else str(path)

    def put(self, files: Mapping[str, Path], folder: str) -> None:
        for name, source in files.items():
            destination = Path(folder, name)
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, destination)

    def get(self, path: str, destination: Path) -> None:
        shutil.copyfile(path, destination)

    def size(self, path: str) -> int:
        return Path(path).stat().st_size if Path(path).exists() else 0


@contextlib.contextmanager
def _started(command: Sequence[str], start_in: str, log: IO[bytes]) -> Iterator[subprocess.Popen]:
    """The running command. It ends with the block, or with this process."""
    with contextlib.ExitStack() as stack:
        with holding_signals():
            process = subprocess.Popen(
                command, cwd=start_in, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
            group = -process.pid
            script = f"kill -TERM {group} && sleep {_GRACE_SECONDS} && kill -KILL {group}"
            stack.enter_context(cleaning_up(lambda: _stop(process), script))
        yield process


def _wait(process: subprocess.Popen, timeout: float) -> int | None:
    try:
        code = process.wait(timeout)
    except subprocess.TimeoutExpired:
        return None
    return 128 - code if code < 0 else code


def _stop(process: subprocess.Popen) -> None:
    """End a command and its children. It is asked first, so that `docker run` can stop its container."""
    if process.poll() is not None:
        return
    if os.name == "posix":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE_SECONDS)
            os.killpg(process.pid, signal.SIGKILL)
    else:
        process.kill()
    process.wait()
