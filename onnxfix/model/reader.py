"""Load a model without its large weights, which stay on disk."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto

from ..errors import OnnxfixError
from . import wire
from .diagnose import diagnose, diagnose_folder
from .external import entries_of, resolve, stored_tensors
from .limits import Unusable
from .structure import check_structure
from .weights import LARGE_TENSOR_BYTES, Extent, Home, set_external_data, stamp_of

Source = str | os.PathLike[str] | onnx.ModelProto

SMALL_FILE_BYTES = 8 << 20  # up to here, parsing everything is quicker than stepping around the weights

_HOMES: dict[int, Home] = {
    TensorProto.RAW_DATA_FIELD_NUMBER: "raw_data",
    TensorProto.FLOAT_DATA_FIELD_NUMBER: "float_data",
}
_SKIPPED = os.urandom(16).hex()  # the location of a tensor that was stepped over: no file can contain it


def load(source: Source) -> onnx.ModelProto:
    """A model of our own to work on, whose graph is sound. Read its tensors through `weights`."""
    model = load_unchecked(source)
    with _refusing(source):
        check_structure(model)
    return model


def load_unchecked(source: Source) -> onnx.ModelProto:
    """As `load`, without the walk that looks for cycles and undefined tensors."""
    with _refusing(source):
        return _copy(source) if isinstance(source, onnx.ModelProto) else _read(Path(source))


def data_locations(path: Path) -> set[str]:
    """The external data files of the model at this path, as it names them."""
    with _refusing(path), path.open("rb") as file:
        data = _skim(file, os.fstat(file.fileno()).st_size)
        tensors = stored_tensors(onnx.ModelProto.FromString(data)) if b"location" in data else ()
        external = (tensor for tensor in tensors if tensor.data_location == TensorProto.EXTERNAL)
        return {entries_of(tensor).get("location", "") for tensor in external} - {_SKIPPED}


@contextlib.contextmanager
def _refusing(source: Source) -> Iterator[None]:
    if not isinstance(source, str | os.PathLike | onnx.ModelProto):
        raise OnnxfixError(f"Expected a path or an onnx.ModelProto, not {type(source).__name__}.")
    try:
        yield
        return
    except Unusable as error:
        cause = str(error)
    except FileNotFoundError:
        cause = "no such file. Check the path"
    except OSError as error:
        cause = f"{error.strerror}. Check the path and its permissions"
    except (DecodeError, wire.Malformed):
        cause = "it is not a whole ONNX model. Copy or export it again"
    name = "the model" if isinstance(source, onnx.ModelProto) else repr(os.fspath(source))
    raise OnnxfixError(f"Cannot read {name}: {cause}.")


def _copy(original: onnx.ModelProto) -> onnx.ModelProto:
    if not original.HasField("graph"):
        raise Unusable("it has no graph. Pass the result of onnx.load, or a path")
    model = onnx.ModelProto()
    model.CopyFrom(original)
    for tensor in stored_tensors(model):
        if tensor.data_location == TensorProto.EXTERNAL and "onnxfix" not in entries_of(tensor):
            resolve(tensor, [Path.cwd()])  # as onnx itself does
    return model


def _read(path: Path) -> onnx.ModelProto:
    if "\0" in str(path):
        raise FileNotFoundError
    mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        raise Unusable(diagnose_folder(path))
    if not stat.S_ISREG(mode):
        raise Unusable("it is a pipe or a device. Save the model to a file first")
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        try:
            model = onnx.ModelProto.FromString(_skim(file, status.st_size))
        except (DecodeError, wire.Malformed, UnicodeDecodeError):
            model = onnx.ModelProto()
        # Opsets are written after the graph, and only IR 1 and 2 go without.
        if not model.HasField("graph") or not (model.opset_import or model.ir_version in (1, 2)):
            raise Unusable(diagnose(path, file, status.st_size))
    real = path.resolve()
    for tensor in stored_tensors(model):
        if tensor.data_location == TensorProto.EXTERNAL:
            entries = entries_of(tensor)
            if entries.get("location") == _SKIPPED:
                offset, length, home = int(entries["offset"]), int(entries["length"]), cast(Home, entries["home"])
                Extent(real, offset, length, home, stamp_of(status), entries["had_location"] == "True").attach(tensor)
            else:
                resolve(tensor, [path.absolute().parent, real.parent])
    return model


def _skim(file: IO[bytes], size: int) -> bytes:
    """The serialized model, with each large tensor's values replaced by their place in the file."""
    if size <= SMALL_FILE_BYTES:
        return file.read()
    pieces = wire.replace_tensors(
        file, size, lambda start, end: end - start >= LARGE_TENSOR_BYTES, lambda start, end: [_skip(file, start, end)]
    )
    return b"".join(cast(list[bytes], pieces))


def _skip(file: IO[bytes], start: int, end: int) -> bytes:
    """One serialized tensor, without its values if they lie in the file as they would in memory."""
    values = [field for field in wire.tensor_fields(file, start, end) or () if field.number in _HOMES]
    if len(values) == 1:
        number, tag, body, stop = values[0]
        if body is not None and stop - body >= LARGE_TENSOR_BYTES:
            tensor = TensorProto.FromString(wire.read(file, start, tag) + wire.read(file, stop, end))
            home, length = _HOMES[number], stop - body
            plain = home == "raw_data" or (tensor.data_type == TensorProto.FLOAT and length % 4 == 0)
            if plain and tensor.data_location == TensorProto.DEFAULT and not tensor.external_data:
                had = tensor.HasField("data_location")
                set_external_data(tensor, location=_SKIPPED, offset=body, length=length, home=home, had_location=had)
                return tensor.SerializeToString()
    return wire.read(file, start, end)
