"""trtexec as a builder: on this computer, behind a wrapper command, or on a device."""

from __future__ import annotations

import contextlib
import itertools
import posixpath
import re
import shlex
import signal
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from .. import scratch, shell
from ..errors import OnnxfixError
from ..model.reader import data_locations
from ..settings import Settings
from ..targets import Target
from . import command
from .base import Attempt, Exported, NotRun, Profile, Status, last_line, version_of
from .engine_types import EngineTypes
from .machine import Finished, Machine

if TYPE_CHECKING:
    import numpy as np

USUAL_PLACES = (
    "trtexec",
    "/usr/src/tensorrt/bin/trtexec",
    "/opt/tensorrt/bin/trtexec",
    "/usr/local/tensorrt/bin/trtexec",
)
_HELP_SECONDS = 120  # a container is slow to start
_SEGMENTATION_FAULTS = (128 + signal.SIGSEGV, 0xC0000005)  # the latter on Windows


@dataclass(frozen=True)
class Trtexec:
    machine: Machine
    words: tuple[str, ...]  # the program, or the wrapper command
    release: str
    takes_timing_cache: bool = False
    timings: bytearray | None = None  # the timing cache, which each build takes and renews; None for no cache

    @property
    def name(self) -> str:
        return f"trtexec on {self.machine.host}" if self.machine.host else "trtexec"

    @contextlib.contextmanager
    def open(self, model: Path, target: Target | None, settings: Settings) -> Iterator[_Session]:
        version = version_of(self.release) or flags_version(target)
        is_wrapped = len(self.words) > 1  # as by a container, which sees only the working folder
        must_copy = bool(self.machine.host) or is_wrapped
        with self.machine.folder(visible=must_copy) as folder:
            path = str(model.absolute())
            if must_copy:
                names = {model.name, *map(posixpath.normpath, data_locations(model))}
                self.machine.put({f"model/{name}": model.parent / name for name in names}, folder)
                path = f"{folder}/model/{model.name}"
            yield _Session(self, version, folder, path, settings)


def flags_version(target: Target | None) -> command.Version:
    """The release whose flags to use where no trtexec tells its own."""
    return command.NEWEST if target is None or target.is_rtx else version_of(target.name)


def search(machine: Machine) -> Iterator[Trtexec]:
    """Each trtexec that starts, on PATH or in a usual folder."""
    for path in dict.fromkeys(machine.programs(USUAL_PLACES)):
        usage = machine.run([path, "--help"], _HELP_SECONDS).output
        release = command.release_from_help(usage)
        if release is not None:
            yield Trtexec(machine, (path,), release, command.TIMING_CACHE in usage)


def named(machine: Machine, given: str) -> Trtexec:
    """The trtexec of `--trtexec`: a program, its folder, or a command that ends in it."""
    split = shlex.split if machine.host else shell.split
    try:
        words = machine.programs([given, f"{given}/trtexec", f"{given}/trtexec.exe"])[:1] or split(given)
    except ValueError as error:
        raise OnnxfixError(f"Cannot read --trtexec {given!r} as a command: {error}") from None
    done = machine.run([*words, "--help"], _HELP_SECONDS)
    release = command.release_from_help(done.output)
    if release is None:
        where = f" on {machine.host}" if machine.host else ""
        last_words = last_line(done.output) or "it printed nothing"
        cause = "no answer" if done.status is None else last_words
        raise OnnxfixError(f"--trtexec {given!r} does not start trtexec{where}: {cause}")
    return Trtexec(machine, tuple(words), release, command.TIMING_CACHE in done.output)


class _Session:
    def __init__(self, trtexec: Trtexec, version: command.Version, folder: str, model: str, settings: Settings):
        self._machine, self._words, self._timings = trtexec.machine, trtexec.words, trtexec.timings
        self._version, self._folder, self._model, self._settings = version, folder, model, settings
        self._engine = f"{folder}/model.engine"
        self._probes = itertools.count()
        self.can_run = version >= command.FIRST_TO_RUN_GIVEN_INPUTS

    def build(self, profile: Profile, types: EngineTypes, timeout: float) -> Attempt:
        cache = None
        if content := types.calibration_cache(self._version):
            self._put({"calibration.cache": content})
            cache = f"{self._folder}/calibration.cache"
        flags = command.build_flags(self._version, self._model, self._engine, profile, types, cache)
        timings = f"{self._folder}/timing.cache"
        if self._timings is not None:
            flags.append(f"{command.TIMING_CACHE}={timings}")
        if self._timings:
            self._put({"timing.cache": bytes(self._timings)})
        words = [*self._words, *flags, *command.build_only_flags(self._version)]
        done = self._machine.run(words, timeout)
        self._require_room()
        status, detail = _outcome(done)
        if _crashed_for_no_engine(done, self._version):
            status, detail = "build failed", ""
        size = self._machine.size(self._engine) if status == "built" else 0
        if status == "built" and not size:
            status, detail = "build failed", "trtexec passed, but wrote no engine"
        if status == "built" and self._timings is not None and self._machine.size(timings):  # a failed build saves none
            self._timings[:] = self._get(timings)
        line = shlex.join(words) if self._machine.host else shell.join(words)
        return Attempt(status, done.output, line, detail, size)

    def fetch_engine(self, destination: Path) -> None:
        self._machine.get(self._engine, destination)

    def run(
        self, profile: Profile, feed: Mapping[str, np.ndarray], output_types: Mapping[str, np.dtype]
    ) -> tuple[Exported, str]:
        from .tensor_files import as_binding, read_exported

        if self._version >= (10, 0):  # there --shapes gives a shape tensor its values, and a file is read as INT64
            feed = {name: array for name, array in feed.items() if name not in profile.shape_tensors}
        files = {name: f"input{number}.bin" for number, name in enumerate(feed)}
        # --loadInputs splits its list at commas and colons, so it can't take a full path such as C:\Temp\input0.bin.
        start_in, prefix = (self._folder, "") if Path(self._folder).is_absolute() else (".", f"{self._folder}/")
        paths = {name: prefix + file for name, file in files.items()}
        exported = f"{self._folder}/outputs.json"
        try:
            flags = command.run_flags(self._version, self._engine, profile, paths, exported)
        except OnnxfixError as error:
            raise NotRun(str(error)) from None
        self._put({files[name]: as_binding(array, self._version).tobytes() for name, array in feed.items()})
        done = self._machine.run([*self._words, *flags], self._settings.timeout, start_in)
        self._require_room()
        if done.status != 0 or not self._machine.size(exported):
            _, crash = _outcome(done)
            raise NotRun(crash or "trtexec could not run it", done.output)
        return read_exported(self._get(exported), output_types, self._version), done.output

    def _get(self, path: str) -> bytes:
        with scratch.folder() as here:
            self._machine.get(path, here / "file")
            return (here / "file").read_bytes()

    def _put(self, contents: Mapping[str, bytes]) -> None:
        """Write files of these names in the build's folder."""
        with scratch.folder() as here:
            for name, content in contents.items():
                (here / name).write_bytes(content)
            if contents:
                self._machine.put({name: here / name for name in contents}, self._folder)

    def _require_room(self) -> None:
        """On a full disk trtexec fails as if the model were at fault, or passes with half of a file written."""
        self._put({f"probe{next(self._probes)}": scratch.PROBE})


def _crashed_for_no_engine(done: Finished, version: command.Version) -> bool:
    """After the builder has refused a network, 8.0's `networkToEngine` reads the engine that it did not get."""
    if version != (8, 0) or done.status not in _SEGMENTATION_FAULTS:
        return False
    _, _, after_parsing = done.output.partition("Finish parsing network model")
    return "[E]" in after_parsing


def _outcome(done: Finished) -> tuple[Status, str]:
    """How trtexec ended, and the detail of a crash."""
    if done.status is None:
        return "timeout", "timed out"
    if done.status == 0:
        return "built", ""
    if re.search(r"[Ff]ailed to parse onnx file", done.output):
        return "parse failed", ""
    if "&&&& FAILED" in done.output or (done.status == 1 and "&&&& RUNNING" in done.output):
        return "build failed", ""
    names = {128 + number: number.name for number in signal.Signals}
    if done.status in names:
        return "crashed", f"crashed with {names[done.status]}"
    return "crashed", f"exited with status {done.status}: {last_line(done.output)}"
