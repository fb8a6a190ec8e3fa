"""Turn the inputs and outputs that a caller hands over into named arrays."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import OnnxfixError
from ..model.stated import bounds_text, shape_text, values_text
from .domain import Domain
from .interface import Port, Shape


def given_feed(inputs: Any, ports: Sequence[Port], domain: Domain) -> dict[str, Any]:
    """The caller's inputs, checked against the model's and cast to its types."""
    values = by_name(_without_constants(inputs, domain), ports, "input")
    if missing := [port.name for port in ports if port.name not in values]:
        raise OnnxfixError(f"The given inputs lack {missing}. The model takes {[port.name for port in ports]}.")
    feed = {port.name: _fitted(values[port.name], port, domain.pinned.get(port.name)) for port in ports}
    for name, value in feed.items():
        if isinstance(value, np.ndarray):
            _check_stated(name, value, domain)
    return feed


def _without_constants(inputs: Any, domain: Domain) -> Any:
    """Arrays that were saved for the original still hold the inputs that `--value` has made constants."""
    inputs = _read(inputs) if isinstance(inputs, str | os.PathLike) else inputs
    if not isinstance(inputs, Mapping):
        return inputs
    for name, numbers in domain.stated.values.items():
        given = _to_array(inputs.get(name, numbers)).reshape(-1)
        if not np.array_equal(given, np.resize(numbers, given.size).astype(given.dtype)):
            raise OnnxfixError(
                f"Input {name!r} was given with another value than --value {name}={values_text(numbers)}."
            )
    return {name: value for name, value in inputs.items() if name not in domain.stated.values}


def _check_stated(name: str, value: np.ndarray, domain: Domain) -> None:
    """A repair promises nothing beyond what the user has stated."""
    if not domain.fits({name: value.shape}):
        stated = f"--max-shape {name}={shape_text(domain.stated.max_shapes[name])}"
        raise OnnxfixError(f"Input {name!r} was given with shape {list(value.shape)}, which passes {stated}.")
    bounds = domain.stated.ranges.get(name)
    if bounds and (outside := value[(value < bounds[0]) | (value > bounds[1])]).size:
        stated = f"--range {name}={bounds_text(bounds)}"
        raise OnnxfixError(f"Input {name!r} was given with the value {outside[0]!s}, which lies outside {stated}.")


def by_name(values: Any, ports: Sequence[Port], noun: str) -> dict[str, Any]:
    """From a mapping, a sequence in the model's order, a lone array, or a file that numpy saved."""
    if isinstance(values, str | os.PathLike):
        values = _read(values)
    names = [port.name for port in ports]
    if isinstance(values, Mapping):
        if unknown := [name for name in values if name not in names]:
            raise OnnxfixError(f"The model has no {noun} named {unknown[0]!r}. Its {noun}s are {names}.")
        named = dict(values)
    else:
        listed = list(values) if isinstance(values, list | tuple) else [values]
        if len(listed) != len(names):
            listed = _flattened(listed)
        if len(listed) != len(names):
            raise OnnxfixError(f"{len(listed)} {noun}s were given, but the model has {len(names)}: {names}.")
        named = dict(zip(names, listed, strict=True))
    return {
        port.name: [_to_array(part) for part in named[port.name]] if port.sequence else _to_array(named[port.name])
        for port in ports
        if port.name in named
    }


def _flattened(value: Any) -> list[Any]:
    """Exporters turn nested tuples and dictionaries into one list, and drop what is None."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [leaf for part in value for leaf in _flattened(part)]
    return [] if value is None else [value]


def _read(path: str | os.PathLike[str]) -> Any:
    """An .npy file's array, or an .npz file's arrays: by name, or as a list where they were saved without names."""
    try:
        loaded = np.load(path)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            arrays = dict(loaded)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or "it is not an .npz file of plain arrays"
        raise OnnxfixError(
            f"Cannot read {os.fspath(path)!r}: {cause}. Write it with numpy.savez(FILE, NAME=array)."
        ) from None
    unnamed = list(arrays) == [f"arr_{index}" for index in range(len(arrays))]
    return list(arrays.values()) if unnamed else arrays


def _to_array(value: Any) -> Any:
    if isinstance(value, dict):  # a map input
        return value
    if hasattr(value, "detach"):  # a PyTorch tensor, which may need gradients or live on a GPU
        value = value.detach().cpu()
        value = (value.float() if "bfloat16" in str(value.dtype) else value).numpy()
    try:
        return np.asarray(value)
    except (TypeError, ValueError) as error:
        raise OnnxfixError(f"A given {type(value).__name__} does not convert to an array: {error}") from None


def _fitted(value: Any, port: Port, pinned: Shape | None) -> Any:
    """The value in the port's type, if its shape is right and no integer changes on the way."""
    if isinstance(value, list):
        return [_fitted(part, port, pinned) for part in value]
    if port.dtype is None:
        return value
    if not port.admits(value.shape) or (pinned is not None and tuple(pinned) != value.shape):
        wanted = pinned or ["?" if dim == "" else dim for dim in port.dims or ()]
        raise OnnxfixError(f"Input {port.name!r} was given with shape {list(value.shape)}, but takes {list(wanted)}.")
    try:
        with np.errstate(all="ignore"):
            cast = port.cast(value)
        if port.dtype.kind not in "iub" or np.array_equal(cast, value):
            return cast
    except (TypeError, ValueError):
        pass
    raise OnnxfixError(f"Input {port.name!r} takes {port.dtype}, which cannot hold the given {value.dtype} values.")
