"""All that a call reads against all that it writes, checked once, before any work.

An output may replace only a file of its own kind that the call does not read. The one exception is a repair whose
`--output` names the model itself, which goes ahead only if it is verified.
"""

from __future__ import annotations

import os
import re
import sys
import tempfile
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import onnx

from .errors import OnnxfixError
from .model import diagnose, reader
from .model.serialize import DATA_SUFFIX
from .model.writer import writing
from .request import Request, beside
from .settings import Settings

Kind = Literal["model", "engine", "report", "script"]

SCRIPT_OPENING = "# From onnxfix reduce. In the folder where that ran, this reproduces the failure."

_KIND_NAMES = {
    "model": "an ONNX model",
    "engine": "a TensorRT engine",
    "report": "a report of onnxfix",
    "script": "from onnxfix reduce",
}
_ENGINE_SUFFIXES = (".engine", ".plan", ".trt")
_REPORT_OPENINGS = (
    rb'\{\s*"format_version": ?\d+,\s*"ok":',
    rb'\{\s*"\$schema": ?"[^"]*sarif.*?"name": ?"onnxfix"',
    rb"<!DOCTYPE html>.*?<title>onnxfix: ",
    rb"::(error|warning) file=[^\n]*,title=",
    rb"[^\n]+ for TensorRT[-\w .]+(: [^\n]+ before repair|\r?\n.*?\n(error:|warning:|info:|OK:|Passed, but) )",
    rb"([^\n]+\n\r?\nTensorRT|Model) +Verdict\b",
)


@dataclass(frozen=True)
class _Output:
    path: Path
    kind: Kind
    role: str  # how a message names it
    in_place_of: Path | None = None  # the model that it is meant to replace


def check_call(
    requests: Sequence[Request], *, repairs: bool, config: Path | None = None, report: Path | None = None
) -> None:
    """Refuse a `check` or `repair` of these models if it would lose a file, or could not write one."""
    outputs = [output for request in requests for output in _outputs_of_repair(request)] if repairs else []
    if report:
        outputs.append(_Output(report, "report", "--report"))
    _check(outputs, [(request.source, request.settings) for request in requests], config)


def check_build(model: Path, settings: Settings, config: Path | None = None) -> None:
    if settings.save_engine:
        _check([_Output(settings.save_engine, "engine", "--save-engine")], [(model, settings)], config)


def check_reduce(source: reader.Source, settings: Settings, config: Path | None = None) -> Path:
    """Returns where the reduced model goes. It never replaces the model itself."""
    output = settings.output or beside(source, "reduced")
    model = _Output(output, "model", "the reduced model")
    with writing(output):
        _check_writable(model)  # first, since a folder such as "." gives the script no name
    _check([model, _Output(script_beside(output), "script", "the command")], [(source, settings)], config)
    return output


def script_beside(reduced: Path) -> Path:
    return reduced.with_suffix(".sh")


def is_in_place(request: Request) -> bool:
    """Whether the user named the model itself as the output."""
    if request.settings.output is None or isinstance(request.source, onnx.ModelProto):
        return False
    return _identity(request.settings.output) == _identity(Path(request.source))


def unverified_in_place(request: Request, reason: str) -> OnnxfixError:
    return OnnxfixError(
        f"an unverified repair does not replace the original, so name another output for {request.model_name}. {reason}"
    )


def _outputs_of_repair(request: Request) -> Iterator[_Output]:
    settings, source = request.settings, request.source
    is_missing = not isinstance(source, onnx.ModelProto) and not os.path.isfile(source)  # noqa: PTH113
    if settings.dry_run or is_missing:  # the reader says what is wrong with the latter
        return
    in_place = is_in_place(request)
    if in_place and not settings.verify:
        raise unverified_in_place(request, "Verification is turned off.")
    of_model = "" if isinstance(source, onnx.ModelProto) else f" of {request.model_name}"
    yield _Output(request.output, "model", f"the repair{of_model}", Path(request.model_name) if in_place else None)
    if request.rest:
        yield _Output(request.rest, "model", f"the rest{of_model}, behind the cut,")
    if settings.save_engine and settings.build is not False:
        yield _Output(settings.save_engine, "engine", f"the engine{of_model}")


def _check(outputs: Sequence[_Output], models: Sequence[tuple[reader.Source, Settings]], config: Path | None) -> None:
    if not outputs:
        return
    for output in outputs:
        with writing(output.path):
            _check_writable(output)
    # Listing data files means parsing each model, and only an output that exists can be one.
    with_data = any(output.path.exists() for output in outputs)
    inputs: dict[Hashable, list[tuple[Path, str]]] = {}
    for path, role in _inputs(models, config, with_data):
        inputs.setdefault(_identity(path), []).append((path, role))

    taken: dict[Hashable, _Output] = {}
    for output in outputs:
        identity = _identity(output.path)
        for path, role in inputs.get(identity, ()):
            if path != output.in_place_of:
                raise _refusal(output, f"{role} {path}, which this call reads")
        if identity in taken:
            raise _refusal(output, f"{taken[identity].role.rstrip(',')}, which this call also writes there")
        taken[identity] = output
        with writing(output.path):
            if output.path.is_file() and not output.in_place_of and not _is_replaceable(output.path, output.kind):
                raise _refusal(output, f"a file that is not {_KIND_NAMES[output.kind]}")


def _refusal(output: _Output, victim: str) -> OnnxfixError:
    return OnnxfixError(f"writing {output.role} to {output.path} would overwrite {victim}: name another file")


def _inputs(
    models: Iterable[tuple[reader.Source, Settings]], config: Path | None, with_data: bool
) -> Iterator[tuple[Path, str]]:
    """Each file that the call reads, and what a message calls it."""
    if config:
        yield config, "the config file"
    for source, settings in models:
        if isinstance(settings.inputs, Path):
            yield settings.inputs, "the arrays in"
        if not isinstance(source, onnx.ModelProto):
            yield Path(source), "the model"
        if with_data:
            with suppress(OnnxfixError):  # an unreadable model is reported when its turn comes
                yield from ((path, "the model's weights in") for path in reader.data_files(source))


def _identity(path: Path) -> Hashable:
    """Equal for all the names of one file, through symbolic and hard links, and before it exists."""
    try:
        status = path.stat()
    except ValueError:  # a name that no file can have
        return path
    except OSError:
        real = os.path.realpath(path)
        return real if sys.platform == "linux" else real.casefold()
    return status.st_dev, status.st_ino


def _check_writable(output: _Output) -> None:
    """Raise now what writing would raise after all the work."""
    path = output.path
    if cause := _obstacle(path, output.kind):
        raise OnnxfixError(f"Cannot write {str(path)!r}: {cause}.")
    with suppress(FileNotFoundError):
        path.lstat()  # raises if the name is too long
    if output.kind != "report" or not path.exists():  # a report is written into its file, the others beside it
        tempfile.TemporaryFile(prefix=".onnxfix-", dir=path.parent).close()


def _obstacle(path: Path, kind: Kind) -> str:
    if "\0" in str(path):
        return "no file can have that name"
    if path.is_dir():
        return "it is a folder. Name a file in it"
    if not path.parent.is_dir():
        return "its folder does not exist. Create it, or choose another output"
    is_stream = (path.exists() and not path.is_file()) or path.parent == Path("/dev")  # /dev/stdout may link to a file
    if is_stream and kind != "report":
        return "it is a pipe or a device. Name a file"
    if path.exists() and not os.access(path, os.W_OK):
        return "it is read-only. Choose another output"
    if re.search(f"{DATA_SUFFIX}$", path.name):
        return "such names are for the data files of repaired models. Choose another output"
    return ""


def _is_replaceable(path: Path, kind: Kind) -> bool:
    """Whether the file is empty, or by its contents an earlier output of this kind."""
    with path.open("rb") as file:
        head = file.read(diagnose.HEAD_BYTES)
    if head in (b"", b"\n", b"\r\n"):  # as mktemp leaves it, or a report with nothing to say
        return True
    suffix = path.suffix.lower()
    if any(re.match(opening, head, re.DOTALL) for opening in _REPORT_OPENINGS):
        return kind == "report"
    if head.startswith(SCRIPT_OPENING.encode()):
        return kind == "script"
    if diagnose.is_engine(head):
        return kind == "engine"
    is_broken_model = suffix == ".onnx" and (diagnose.starts_as_onnx(head) or diagnose.is_lfs_pointer(head))
    if is_broken_model or reader.is_model(path):
        return kind == "model"
    # NVIDIA does not document the format, so an engine that does not open as usual is known only by its name.
    return kind == "engine" and suffix in _ENGINE_SUFFIXES and not diagnose.other_format(head)
