"""A place where trtexec runs: this computer, or a device (see `ssh`)."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ..errors import OnnxfixError

_GRACE_SECONDS = 5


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

    def run(self, command: Sequence[str], timeout: float) -> Finished: ...

    def scratch(self, visible: bool) -> AbstractContextManager[str]:
        """A temporary folder; if `visible`, below the working folder, which is what a container mounts."""

    def put(self, files: Mapping[str, Path], folder: str) -> None: ...

    def get(self, path: str, destination: Path) -> None: ...

    def size(self, path: str) -> int:
        """Zero for a missing file."""


class Local:
    """This computer."""

    host = ""

    def programs(self, names: Sequence[str]) -> list[str]:
        paths = (shutil.which(os.path.expanduser(name)) for name in names)  # noqa: PTH111 (Path drops "./")
        return [path for path in paths if path]

    def run(self, command: Sequence[str], timeout: float) -> Finished:
        with tempfile.TemporaryFile() as log:
            try:
                process = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
                )
            except OSError as error:
                return Finished(127, error.strerror or str(error))
            try:
                code = process.wait(timeout)
                status = 128 - code if code < 0 else code
            except subprocess.TimeoutExpired:
                status = None
            finally:
                if process.poll() is None:
                    _stop(process)
            log.seek(0)
            return Finished(status, log.read().decode(errors="replace"))

    @contextlib.contextmanager
    def scratch(self, visible: bool) -> Iterator[str]:
        try:
            folder = tempfile.mkdtemp(prefix=".onnxfix-", dir="." if visible else None)
        except OSError as error:
            raise OnnxfixError(f"Cannot make a folder for the build: {error}") from None
        try:
            yield Path(folder).name if visible else folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def put(self, files: Mapping[str, Path], folder: str) -> None:
        for name, source in files.items():
            destination = Path(folder, name)
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, destination)

    def get(self, path: str, destination: Path) -> None:
        shutil.copyfile(path, destination)

    def size(self, path: str) -> int:
        return Path(path).stat().st_size if Path(path).exists() else 0


def _stop(process: subprocess.Popen) -> None:
    """End a command and its children. It is asked first, so that `docker run` can stop its container."""
    if os.name == "posix":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE_SECONDS)
            os.killpg(process.pid, signal.SIGKILL)
    else:
        process.kill()
    process.wait()
