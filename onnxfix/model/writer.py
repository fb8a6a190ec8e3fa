"""Put a model on disk so that a kill or a full disk leaves the old file, or none."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import onnx

from ..errors import OnnxfixError
from .limits import MAX_FILE_BYTES
from .reader import Source, data_locations, load_unchecked
from .serialize import DATA_SUFFIX, serialize


@dataclass(frozen=True)
class Draft:
    """A complete model at `path`, not yet in its place."""

    path: Path
    _output: Path
    _data: Path | None
    _sources: frozenset[Path]  # the files that its weights came from

    def commit(self) -> None:
        """Move it to the output. If that was the input, the loaded model's weights can no longer be read."""
        output = self._output
        with _writing(output):
            replaced = []
            if output.exists():
                replaced = self._old_data()
                self._flush_if_in_place()
                shutil.copymode(output, self.path)
            if self._data:
                self._data.replace(output.with_name(self._data.name))
            self.path.replace(output)
        for path in replaced:
            with contextlib.suppress(OSError):
                path.unlink()

    def _flush_if_in_place(self) -> None:
        """A power cut must not cost the only copy. Waiting for the disk is slow, so skip it where there is another."""
        if self._data or not self._sources or _real(self._output) in self._sources:
            for path in filter(None, (self._data, self.path)):
                with path.open("r+b") as file:
                    os.fsync(file.fileno())

    def _old_data(self) -> list[Path]:
        """The data file that onnxfix wrote for the old output, unless the input or the new output has use for it."""
        output = self._output
        ours = re.compile(re.escape(output.name) + DATA_SUFFIX)
        try:
            if not any(ours.fullmatch(path.name) for path in output.parent.iterdir()):
                return []
            names = data_locations(output) - {self._data.name if self._data else ""}
        except (OnnxfixError, OSError):
            return []
        paths = [output.with_name(name) for name in names if isinstance(name, str) and ours.fullmatch(name)]
        return [path for path in paths if _real(path) not in self._sources]


@contextlib.contextmanager
def staged(model: onnx.ModelProto, output: Path, source: Source | None = None) -> Iterator[Draft]:
    """Write a loaded model to a hidden folder beside `output`. What is not committed is removed.

    The files that the model reads are kept from harm, and so are those of its `source`, which may be more.
    """
    output = Path(output).absolute()
    with _folder_beside(output) as folder:
        path = folder / "draft"  # not .onnx, so that nothing takes what a kill left behind for a model
        with _writing(output):
            written = serialize(model, path, output.name)
        data_files = {extent.path for extent in written.sources if extent.home == "external"} | _data_files(source)
        if _real(output) in data_files:
            raise OnnxfixError(f"Cannot write {str(output)!r}: it holds the model's weights. Choose another output.")
        yield Draft(path, output, written.data, frozenset(data_files | {extent.path for extent in written.sources}))


def check_writable(output: str | os.PathLike[str]) -> None:
    """Raise now what `staged` would raise after all the work."""
    with _folder_beside(Path(output)):
        pass


@contextlib.contextmanager
def as_file(source: Source) -> Iterator[Path]:
    """A path at which onnx, onnxruntime and TensorRT can all open the model: its own, or else a temporary copy's."""
    if not isinstance(source, onnx.ModelProto) and _opens_anywhere(Path(source)):
        yield Path(source)
        return
    model = load_unchecked(source)
    with _writing(Path(tempfile.gettempdir())):
        scratch = tempfile.TemporaryDirectory(prefix="onnxfix-")
    with scratch as folder:
        path = Path(folder, "model.onnx")
        with _writing(path):
            serialize(model, path, path.name)
        del model
        yield path


def _data_files(source: Source | None) -> set[Path]:
    if source is None or isinstance(source, onnx.ModelProto):
        return set()
    path = Path(source)
    return {_real(folder / name) for name in data_locations(path) for folder in (path.parent, _real(path).parent)}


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
def _folder_beside(output: Path) -> Iterator[Path]:
    with _writing(output):
        if output.is_dir():
            cause = "it is a folder. Name a file in it"
        elif not output.parent.is_dir():
            cause = "its folder does not exist. Create it, or choose another output"
        elif output.exists() and not output.is_file():
            cause = "it is a pipe or a device. Name a file"
        elif output.exists() and not os.access(output, os.W_OK):
            cause = "it is read-only. Choose another output"
        else:
            cause = ""
        if cause:
            raise OnnxfixError(f"Cannot write {str(output)!r}: {cause}.")
        with contextlib.suppress(FileNotFoundError):
            output.lstat()  # raises if the name is too long
        scratch = tempfile.TemporaryDirectory(prefix=".onnxfix-", dir=output.parent, ignore_cleanup_errors=True)
    with scratch as folder:
        yield Path(folder)


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OnnxfixError(
            f"Cannot write {str(path)!r}: {error.strerror}. Check the free space and the permissions there."
        ) from None
