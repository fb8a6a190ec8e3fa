"""Temporary files and folders, and the error for a disk that has no room for them."""

from __future__ import annotations

import contextlib
import errno
import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from .cleanup import cleaning_up, holding_signals
from .errors import OnnxfixError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
PROBE = bytes(4096)  # one block, which a full disk can't take


def cannot_write(reason: str | None, parent: Path | None = None) -> OnnxfixError:
    """The error for a temporary file in `parent`, or else in the temporary folder."""
    if parent:
        return OnnxfixError(
            f"Cannot write in {str(parent)!r}: {reason}. Check the free space and the permissions there."
        )
    return OnnxfixError(
        f"Cannot write in the temporary folder {tempfile.tempdir or '(none is usable)'}: {reason}. "
        "Make room there, or point TMPDIR at another folder."
    )


@contextlib.contextmanager
def folder(parent: Path | None = None) -> Iterator[Path]:
    """A new folder, hidden in `parent` or else in the temporary folder. It is removed however the process ends."""
    with contextlib.ExitStack() as stack, _needing_room(parent):
        with holding_signals():
            try:
                path = Path(tempfile.mkdtemp(prefix=".onnxfix-" if parent else "onnxfix-", dir=parent)).absolute()
            except OSError as error:
                raise cannot_write(error.strerror, parent) from None
            script = shlex.join(["rm", "-rf", str(path)])
            stack.enter_context(cleaning_up(lambda: shutil.rmtree(path, ignore_errors=True), script))
        yield path


@contextlib.contextmanager
def file() -> Iterator[IO[bytes]]:
    """A temporary file. It has no name, so it ends with the last process that holds it."""
    with _needing_room(None), contextlib.ExitStack() as stack:
        try:
            opened = stack.enter_context(tempfile.TemporaryFile())
        except OSError as error:
            raise cannot_write(error.strerror) from None
        yield opened


def require_room() -> None:
    """Raise if the temporary folder is full. Another program that wrote there may have lost output without a word."""
    with file() as probe:
        probe.write(PROBE)


@contextlib.contextmanager
def _needing_room(parent: Path | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in NO_ROOM:
            raise cannot_write(os.strerror(error.errno), parent) from None
        raise
