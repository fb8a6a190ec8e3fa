"""Put a model on disk so that a kill or a full disk leaves the old file, or none."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import onnx

from .. import scratch
from ..errors import OnnxfixError
from .diagnose import HEAD_BYTES, starts_as_onnx
from .limits import MAX_FILE_BYTES
from .reader import Source, data_locations, load_unchecked
from .serialize import DATA_SUFFIX, data_stem, serialize

_LOCK_WAIT_SECONDS = 20  # another repair holds the lock for moments, but `flock DIR onnxfix ...` holds it throughout


@dataclass(frozen=True)
class Draft:
    """A complete model at `path`, with its `data` file if it needs one, not yet moved to `output`."""

    path: Path
    data: Path | None
    output: Path
    sources: frozenset[Path]  # the files that its weights came from


@contextlib.contextmanager
def staged(model: onnx.ModelProto, output: Path) -> Iterator[Draft]:
    """Write a loaded model to a hidden folder beside `output`. What is not committed is removed."""
    output = Path(output).absolute()
    with scratch.folder(output.parent) as folder:
        path = folder / "draft"  # not .onnx, so that nothing takes what a kill left behind for a model
        with writing(output):
            written = serialize(model, path, output.name)
        yield Draft(path, written.data, output, frozenset(extent.path for extent in written.sources))


def commit(*drafts: Draft, in_place: bool = False) -> None:
    """Move drafts to their outputs, which share a folder. The first is moved last, since it may replace the input.

    After a commit `in_place`, the loaded model's weights can no longer be read.
    """
    for draft in drafts:
        # A power cut must not cost the only copy, or an old output's data. Otherwise the disk is not worth waiting for.
        if in_place or (draft.data and draft.output.exists()):
            _flush(draft)
    with _locked(drafts[0].output.parent) as alone:
        old_data = {path for draft in drafts for path in _own_data_files(draft.output)}
        for draft in reversed(drafts):
            _move(draft)
        if alone and not in_place:  # else another repair may be about to name that data, or a backup may
            _delete_unused(old_data.difference(*(draft.sources for draft in drafts)))


def _flush(draft: Draft) -> None:
    for path in filter(None, (draft.data, draft.path)):
        with writing(draft.output), path.open("r+b") as file:
            os.fsync(file.fileno())


def _move(draft: Draft) -> None:
    """The data goes first, under a name that no other contents have, so the last rename switches everything."""
    with writing(draft.output):
        if draft.output.exists():
            shutil.copymode(draft.output, draft.path)
        if draft.data:
            draft.data.replace(draft.output.with_name(draft.data.name))
        draft.path.replace(draft.output)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[bool]:
    """Let commits to one folder take turns. Yields False where the folder can't be locked."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError:  # as on Windows
        yield False
        return
    try:
        yield _lock(descriptor)
    finally:
        os.close(descriptor)


def _lock(descriptor: int) -> bool:
    import fcntl

    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    while time.monotonic() < deadline:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            time.sleep(0.02)
        except OSError:  # as on NFS
            break
    return False


def _own_data_files(output: Path) -> set[Path]:
    """The data files that onnxfix wrote for the model that is now at `output`."""
    ours = re.compile(re.escape(data_stem(output.name)) + DATA_SUFFIX)
    try:
        folder = output.parent.resolve()
        beside = {path.name for path in folder.iterdir() if ours.fullmatch(path.name)}
        return {folder / name for name in beside & data_locations(output)} if beside else set()
    except (OnnxfixError, OSError):
        return set()


def _delete_unused(paths: set[Path]) -> None:
    """Delete each data file that no model beside it names, as a copy of the old output would."""
    with contextlib.suppress(OSError):  # a file that can't be read may be such a model
        for path in paths:
            if not any(_names_data(neighbour, path.name) for neighbour in path.parent.iterdir()):
                path.unlink()


def _names_data(path: Path, location: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        if not starts_as_onnx(file.read(HEAD_BYTES)) and path.suffix != ".onnx":
            return False
    try:
        return location in map(os.path.normpath, data_locations(path))
    except OnnxfixError:
        return False


@contextlib.contextmanager
def as_file(source: Source) -> Iterator[Path]:
    """A path at which onnx, onnxruntime and TensorRT can all open the model: its own, or else a temporary copy's."""
    if not isinstance(source, onnx.ModelProto) and _opens_anywhere(Path(source)):
        yield Path(source)
        return
    model = load_unchecked(source)
    with scratch.folder() as folder:
        path = folder / "model.onnx"
        with writing(path):
            serialize(model, path, path.name)
        del model
        yield path


def _opens_anywhere(path: Path) -> bool:
    """Those libraries refuse linked data files, names that are not UTF-8, and files past 2 GB."""
    locations = data_locations(path)
    if re.search("[\ud800-\udfff]", str(path.absolute())) or path.stat().st_size > MAX_FILE_BYTES:
        return False
    if not all(isinstance(location, str) and location.isprintable() for location in locations):
        return False
    files = [path.parent.resolve() / location for location in locations]
    return all(file.is_file() and _real(file) == file and file.stat().st_nlink == 1 for file in files)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `Path.resolve` raises on a loop of links


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's errors into one that names the path."""
    try:
        yield
    except OSError as error:
        raise OnnxfixError(
            f"Cannot write {str(path)!r}: {error.strerror}. Check the free space and the permissions there."
        ) from None


def write_whole(path: Path, content: bytes) -> None:
    """For a small file beside a model. It appears whole, or not at all."""
    with writing(path), scratch.folder(path.parent) as folder:
        (folder / "draft").write_bytes(content)
        (folder / "draft").replace(path)
