"""Find a model's tensors, and the files that hold its external data."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

import onnx
from onnx import TensorProto

from .limits import Unusable
from .weights import SMALL_EXTERNAL_BYTES, Extent, byte_size, entries_of, stamp_of


def stored_tensors(model: onnx.ModelProto) -> Iterator[TensorProto]:
    """Every tensor in the model, wherever it is kept, in a fixed order."""
    graphs: list[onnx.GraphProto | onnx.FunctionProto] = [model.graph, *model.functions]
    graphs += [graph for info in model.training_info for graph in (info.initialization, info.algorithm)]
    for graph in graphs:
        attributes = [attribute for node in graph.node for attribute in node.attribute]
        if isinstance(graph, onnx.GraphProto):
            yield from graph.initializer
            sparse = list(graph.sparse_initializer)
        else:
            attributes += graph.attribute_proto
            sparse = []
        for attribute in attributes:
            for field, value in attribute.ListFields():
                if field.name in ("t", "tensors"):
                    yield from [value] if field.name == "t" else value
                elif field.name in ("g", "graphs"):
                    graphs += [value] if field.name == "g" else value
                elif field.name in ("sparse_tensor", "sparse_tensors"):
                    sparse += [value] if field.name == "sparse_tensor" else value
        for tensor in sparse:
            yield from (tensor.values, tensor.indices)


def resolve(tensor: TensorProto, folders: Sequence[Path]) -> None:
    """Point an external tensor at its data by absolute path, looking in each of the folders."""
    entries = entries_of(tensor)
    location = entries.get("location", "")
    path, status = _find(tensor.name, location, folders)
    needed = byte_size(tensor)
    try:
        offset = int(entries.get("offset", 0))
        length = int(entries.get("length", 0)) or needed
    except ValueError:
        offset = length = -1
    if offset < 0 or length < needed:
        raise Unusable(f"tensor {tensor.name!r} has a wrong offset or length in {location!r}. Export the model again")
    if offset + length > status.st_size:
        with path.open("rb") as file:
            pointer = file.read(64).startswith(b"version https://git-lfs")
        raise Unusable(
            f"its external data file {location!r} is a Git LFS pointer, not the weights. Run `git lfs pull`"
            if pointer
            else f"its external data file {location!r} is too short: tensor {tensor.name!r} ends at byte "
            f"{offset + length:,} of {status.st_size:,}. Copy or download it again"
        )
    extent = Extent(path, offset, length, "external", stamp_of(status))
    if length >= SMALL_EXTERNAL_BYTES:
        extent.attach(tensor)
    else:
        tensor.raw_data = extent.read().tobytes()
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")


def _find(tensor: str, location: str, folders: Sequence[Path]) -> tuple[Path, os.stat_result]:
    if not location or not isinstance(location, str) or "\0" in location:
        raise Unusable(f"tensor {tensor!r} is stored externally, but names no file. Export the model again")
    # Judged by its spelling: a link in the folder may lead anywhere, as in the Hugging Face cache.
    relative = Path(os.path.normpath(location))
    if relative.anchor or relative.parts[:1] == ("..",):
        raise Unusable(
            f"the external data of tensor {tensor!r}, {location!r}, lies outside the model's folder, which ONNX "
            "forbids. Save the model with its data beside it"
        )
    for folder in folders:
        path = Path(os.path.realpath(folder / relative))
        try:
            status = path.stat()
        except OSError:
            continue
        if stat.S_ISREG(status.st_mode):
            return path, status
    raise Unusable(
        f"its external data file {location!r}, which holds tensor {tensor!r}, is missing from {folders[0]}. "
        "Keep that file beside the model, and give onnxfix the model's path"
    )
