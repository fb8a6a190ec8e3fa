"""Read the corpus: models, inputs to feed them, recorded verdicts and bug reports."""

import csv
import json
import random
import tarfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import onnx

FOLDER = Path(__file__).parent
RELEASES = ("5.1", "6.0", "7.0", "7.1", "7.2", "8.0", "8.2", "8.4", "8.5", "8.6", "10.1", "10.3", "rtx")

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Verdict:
    """What a real parser, or builder, did with a model."""

    accepted: bool
    op: str = ""  # where it stopped, if at a node
    message: str = ""
    stage: str = "parse"  # of a refusal, or "build"
    ports: dict[str, tuple[int, ...]] = field(default_factory=dict)  # of a real engine: the shapes, with -1 for dynamic
    shape_inputs: frozenset[str] = frozenset()  # of a real parse: the inputs whose values a profile must give

    def __str__(self) -> str:
        return "accepted" if self.accepted else f"{self.op} {self.message}".strip()


@dataclass(frozen=True)
class BugReport:
    """A row of reports.tsv."""

    model: str
    release: str
    precision: str
    stage: str
    op: str
    error: str
    cause: str
    url: str


@dataclass(frozen=True)
class Case:
    name: str
    content: bytes = field(repr=False)
    shapes: list[dict[str, list[int]]]  # of the inputs, for each run
    int_range: dict[str, list[int]] = field(default_factory=dict)  # the least and greatest value of an input

    def model(self) -> onnx.ModelProto:
        return onnx.load_from_string(self.content)

    def feeds(self) -> list[Arrays]:
        """Seeded inputs for each run."""
        rng, types = np.random.default_rng(0), input_types(self.model())
        return [
            {name: self._draw(rng, name, dtype, shapes[name]) for name, dtype in types.items()}
            for shapes in self.shapes
        ]

    def _draw(self, rng: np.random.Generator, name: str, dtype: np.dtype, shape: list[int]) -> np.ndarray:
        if dtype.kind not in "iub":
            return np.asarray(rng.standard_normal(shape), dtype)
        low, high = self.int_range.get(name, (0, 1 if dtype.kind == "b" else 4))
        return np.asarray(rng.integers(low, high, shape, endpoint=True), dtype)


def input_types(model: onnx.ModelProto) -> dict[str, np.dtype]:
    """The type of each input that has to be fed."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return {
        info.name: onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
        for info in model.graph.input
        if info.name not in weights
    }


def _rows(name: str) -> list[dict[str, str]]:
    with (FOLDER / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


@cache
def cases() -> dict[str, Case]:
    """Every model by name. They take 16 MB, so they are never unpacked to disk."""
    with tarfile.open(FOLDER / "models.tar.xz") as archive:
        files = {member.name: file.read() for member in archive if (file := archive.extractfile(member))}
    return {name: Case(name, files[name], **inputs) for name, inputs in json.loads(files["index.json"]).items()}


@cache
def verdicts() -> dict[str, dict[str, Verdict]]:
    """By model and then by release. Those in doubt are left out."""
    messages = {row["number"]: row["message"] for row in _rows("refusals.tsv")}

    def read(cell: str) -> Verdict:
        if cell == "ok":
            return Verdict(True)
        op, number = cell.split("#")
        return Verdict(False, op, messages[number])

    return {
        row["model"]: {release: read(row[release]) for release in RELEASES if row[release] != "?"}
        for row in _rows("verdicts.tsv")
    }


def bug_reports() -> list[BugReport]:
    return [BugReport(**row) for row in _rows("reports.tsv")]


def sample(names: list[str], count: int, seed: int) -> list[str]:
    return sorted(random.Random(seed).sample(names, min(count, len(names))))
