"""The only reader of weights, whether they are in the proto or still on disk.

A tensor that is on disk says where, by absolute path, so it can be copied from one proto to another.
"""

from __future__ import annotations

import contextlib
import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Literal, cast
from urllib.parse import quote, unquote_to_bytes

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from .. import scratch
from ..errors import OnnxfixError

LARGE_TENSOR_BYTES = 16 << 10  # from here on, an inline tensor stays on disk
SMALL_EXTERNAL_BYTES = 1 << 10  # below this, external data is read in: shape inference needs shapes and axes
_CHUNK_BYTES = 1 << 20  # stays in the processor's cache

# Types that numpy lacks: older versions of onnx widen them, and some pack several values into a byte.
_BITS = {
    number: int(match[1])
    for name, number in TensorProto.DataType.items()
    if number >= TensorProto.BFLOAT16 and (match := re.search(r"(\d+)", name))
}

MARKER = "onnxfix_extent"  # the entry of `external_data` that only a loaded tensor has

Home = Literal["external", "raw_data", "float_data"]


@dataclass(frozen=True)
class Extent:
    """Where a tensor's bytes are, and how its model stored them."""

    path: Path
    offset: int
    length: int
    home: Home
    stamp: str = ""  # tells the file from one that has since replaced it
    had_location: bool = False  # an inline tensor spelled out `data_location: DEFAULT`

    def attach(self, tensor: TensorProto) -> None:
        """Make the tensor point here."""
        tensor.ClearField("raw_data")
        set_external_data(
            tensor,
            location=quote(os.fsencode(self.path)),  # a file's name need not be UTF-8, but this string must
            offset=self.offset,
            length=self.length,
            **{MARKER: f"{self.home},{self.stamp},{self.had_location:d}"},
        )

    def blocks(self, size: int = _CHUNK_BYTES) -> Iterator[np.ndarray]:
        """The bytes, `size` at a time."""
        try:
            with self.path.open("rb") as file:
                unchanged = self.stamp in ("", stamp_of(os.fstat(file.fileno())))
                file.seek(self.offset)
                for done in range(0, self.length, size):
                    block = np.empty(min(size, self.length - done), np.uint8)
                    if not unchanged or file.readinto(block.data) != block.size:
                        raise OnnxfixError(f"{self.path} changed while onnxfix was reading it. Run it again.")
                    yield block
        except OSError as error:
            raise OnnxfixError(f"Cannot read weights from {self.path}: {error.strerror}.") from None

    def read(self) -> np.ndarray:
        return next(self.blocks(max(self.length, 1)), np.empty(0, np.uint8))


def stamp_of(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}"


def set_external_data(tensor: TensorProto, **entries: object) -> None:
    tensor.data_location = TensorProto.EXTERNAL
    del tensor.external_data[:]
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))


def entries_of(tensor: TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def extent_of(tensor: TensorProto) -> Extent | None:
    """Where the tensor is on disk, or None if the proto holds its values."""
    if tensor.data_location != TensorProto.EXTERNAL:
        return None
    entries = entries_of(tensor)
    if MARKER not in entries:
        raise OnnxfixError(f"Tensor {tensor.name!r} is stored externally, but names no file. Export the model again.")
    home, stamp, had_location = entries[MARKER].split(",")
    path = Path(os.fsdecode(unquote_to_bytes(entries["location"])))
    return Extent(path, int(entries["offset"]), int(entries["length"]), cast(Home, home), stamp, had_location == "1")


def is_external(tensor: TensorProto) -> bool:
    """Whether its model keeps it in a data file."""
    extent = extent_of(tensor)
    return extent is not None and extent.home == "external"


def as_inline(tensor: TensorProto) -> TensorProto:
    """A copy of an external tensor that will be written into its model's file. It stays on disk until then."""
    extent, inline = extent_of(tensor), TensorProto()
    assert extent is not None
    inline.CopyFrom(tensor)
    replace(extent, home="raw_data", length=byte_size(tensor)).attach(inline)
    return inline


def byte_size(tensor: TensorProto) -> int:
    """The bytes that the tensor's values take, going by its shape and type; 0 for an unknown type."""
    if tensor.data_type == TensorProto.STRING:
        return sum(map(len, tensor.string_data))
    return size_of(tensor.data_type, max(math.prod(tensor.dims), 0))


def size_of(dtype: int, count: int) -> int:
    """The bytes that so many numbers take in a file."""
    if dtype in _BITS:
        return (count * _BITS[dtype] + 7) // 8
    try:
        return count * helper.tensor_dtype_to_np_dtype(dtype).itemsize
    except KeyError:
        return 0


def read_array(tensor: TensorProto) -> np.ndarray:
    """The tensor's values. Treat them as read-only."""
    extent = extent_of(tensor)
    try:
        if extent is None:
            return numpy_helper.to_array(tensor)
        if is_plain(tensor):
            return extent.read().view(helper.tensor_dtype_to_np_dtype(tensor.data_type)).reshape(tensor.dims)
        whole = TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=extent.read().tobytes())
        return numpy_helper.to_array(whole)
    except (ValueError, TypeError, KeyError, IndexError, OverflowError):
        raise OnnxfixError(
            f"Tensor {tensor.name!r} does not hold values of its shape {list(tensor.dims)} and type "
            f"{tensor.data_type}, or onnx {onnx.__version__} does not know that type. Export the model again."
        ) from None


def read_chunks(tensor: TensorProto) -> Iterator[np.ndarray]:
    """The tensor's values in flat runs, of which only one needs to be in memory."""
    extent = extent_of(tensor)
    if extent is None or not is_plain(tensor) or extent.length != byte_size(tensor):
        yield read_array(tensor).reshape(-1)
        return
    dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
    for block in extent.blocks():
        yield block.view(dtype)


def is_plain(tensor: TensorProto) -> bool:
    """Whether every version of onnx maps the type to a numpy type with the same bytes."""
    return 0 < tensor.data_type < TensorProto.BFLOAT16 and tensor.data_type != TensorProto.STRING


class Spill:
    """A scratch file for new weights. Its tensors can be read until the `with` block ends."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._resources = contextlib.ExitStack()

    def __enter__(self) -> Spill:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file = None
        self._resources.close()

    def tensor(self, array: np.ndarray, name: str) -> TensorProto:
        """The array as a tensor: inline if it is small, else on disk."""
        array = np.asarray(array)
        if array.nbytes < LARGE_TENSOR_BYTES or array.dtype.kind in "OSU":
            return numpy_helper.from_array(array, name)
        tensor = TensorProto(name=name, dims=array.shape, data_type=helper.np_dtype_to_tensor_dtype(array.dtype))
        if is_plain(tensor):
            data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        else:
            data = memoryview(numpy_helper.from_array(array).raw_data)
        self._append(data).attach(tensor)
        return tensor

    def converted(self, source: TensorProto, dtype: int) -> TensorProto:
        """A tensor from disk in another plain type. Only one chunk of it is in memory at a time."""
        new_type = helper.tensor_dtype_to_np_dtype(dtype)
        with np.errstate(over="ignore"):
            extents = [self._append(chunk.astype(new_type).view(np.uint8).data) for chunk in read_chunks(source)]
        tensor = TensorProto(name=source.name, dims=source.dims, data_type=dtype)
        replace(extents[0], length=byte_size(tensor)).attach(tensor)
        return tensor

    def _append(self, data: memoryview) -> Extent:
        try:
            if self._file is None:
                folder = self._resources.enter_context(scratch.folder())
                self._file = self._resources.enter_context((folder / "weights").open("wb", buffering=0))
            extent = Extent(Path(self._file.name), self._file.tell(), len(data), "raw_data")
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            raise scratch.cannot_write(error.strerror) from None
        return extent
