"""Write each smaller failing model as soon as it is known, so that an interrupted run keeps its best."""

from __future__ import annotations

import hashlib
import io
import os
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .. import builders, files, shell
from ..command_line import command_line
from ..model import writer
from ..settings import Settings
from ..targets import Target
from .cases import Arrays, Case


@dataclass(frozen=True)
class Kept:
    command: str
    trtexec_command: str
    inputs: Path | None


class Keeper:
    def __init__(self, output: Path, target: Target | None, settings: Settings, avoids_config: bool) -> None:
        """`avoids_config` is for a project whose config file names inputs, which a part may not have."""
        self.output, self._target, self._settings, self._avoids_config = output, target, settings, avoids_config
        self._own_inputs: Path | None = None  # the file of arrays that this run has made

    def keep(self, case: Case) -> Kept:
        output, target = self.output, self._target
        with writer.staged(case.proto, output) as draft:
            outdated, inputs = self._own_inputs, self._write_inputs(case.arrays)
            settings = replace(case.settings(self._settings), inputs=inputs)
            writer.commit(draft)
        command = command_line("build", output, settings)
        if self._avoids_config:
            command += f" {shell.join(['--config', os.devnull])}"
        plain = ""
        if target:
            builders.write_calibration_cache(case.proto, output, target, settings)
            plain = builders.trtexec_line(output, target, settings)
        comments = [f"# {line}" for line in ("The same build without onnxfix:", *plain.split("\n"))] if plain else []
        script = "\n".join([files.SCRIPT_OPENING, command, *comments, ""])
        writer.write_whole(files.script_beside(output), script.encode(errors="surrogateescape"))
        if outdated and outdated != inputs:
            outdated.unlink(missing_ok=True)
        return Kept(command, plain, inputs)

    def _write_inputs(self, arrays: Arrays) -> Path | None:
        """The file is named after its contents, so it can never take the place of another."""
        if not arrays:
            self._own_inputs = None
            return None
        content = _as_npz(arrays)
        digest = hashlib.sha1(content, usedforsecurity=False).hexdigest()
        path = self.output.with_name(f"{self.output.stem[:200]}.{digest[:12]}.npz")
        if path != self._own_inputs:
            self._own_inputs = None if path.exists() else path
            writer.write_whole(path, content)
        return path


def _as_npz(arrays: Arrays) -> bytes:
    """`numpy.savez` takes the names as keywords, and so can't take every name."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array)
    return content.getvalue()
