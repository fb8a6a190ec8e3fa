"""What every builder takes and gives."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from ..settings import Settings

if TYPE_CHECKING:
    import numpy as np

    from ..targets import Target
    from .engine_types import EngineTypes

Shape = tuple[int, ...]
Status = Literal["built", "parse failed", "build failed", "timeout", "crashed", "unreachable"]

WORKSPACE_MIB = 1024  # up to 8.2 the default is 16 MiB or less, too little for most convolutions


@dataclass(frozen=True)
class Profile:
    """The sizes that an engine is built for."""

    ranges: Mapping[str, tuple[Shape, Shape, Shape]]  # min, opt and max of each input that needs them
    shape_tensors: frozenset[str] = frozenset()  # inputs whose ranges hold values, not dimensions
    guessed: tuple[str, ...] = ()  # inputs with a size that the user did not give

    @property
    def largest_batch(self) -> int:
        """All that 5.1 and 6.0 take from a profile: their batch is implicit, and the rest must be static."""
        return max((largest[0] for _, _, largest in self.ranges.values() if largest), default=1)


@dataclass(frozen=True)
class Attempt:
    """How one run of a builder ended."""

    status: Status
    log: str = ""
    command: str = ""
    detail: str = ""  # of a crash or a lost connection
    engine_bytes: int = 0


@dataclass(frozen=True)
class Exported:
    """The outputs of one run of an engine, by name."""

    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)  # why each of the others can't be compared


class Unreachable(Exception):
    """The connection to the device failed. The text is ssh's."""


class _NoOutputs(Exception):
    """The engine was built, but there are no outputs to compare. The text says why."""

    def __init__(self, reason: str, log: str = "") -> None:
        super().__init__(reason)
        self.log = log


class NotRun(_NoOutputs):
    """The engine could not be run on these inputs."""


class NotCompared(_NoOutputs):
    """The inputs are not at fault: the outputs are random, or trtexec did not write them usably."""


class Session(Protocol):
    """One model, placed where a builder can read it."""

    @property
    def can_run(self) -> bool:
        """Whether this builder can run an engine on inputs that it is given."""

    def build(self, profile: Profile, types: EngineTypes, timeout: float) -> Attempt: ...

    def fetch_engine(self, destination: Path) -> None: ...

    def run(
        self, profile: Profile, feed: Mapping[str, np.ndarray], output_types: Mapping[str, np.dtype]
    ) -> tuple[Exported, str]:
        """Return the engine's outputs, and the log."""


class Builder(Protocol):
    """Something that turns an ONNX file into an engine."""

    @property
    def name(self) -> str: ...

    @property
    def release(self) -> str:
        """Such as "8.2.1" or "rtx"; "" where it could not be told."""

    def open(self, model: Path, target: Target | None, settings: Settings) -> AbstractContextManager[Session]: ...


def version_of(release: str) -> tuple[int, ...]:
    """Major and minor; empty for "rtx" and for an unknown release."""
    return tuple(int(part) for part in release.split(".")[:2] if part.isdecimal())


def is_target(builder: Builder, target: Target | None) -> bool:
    """Whether the builder's verdict holds for the target. With none named, the builder is the target."""
    if target is None:
        return True
    if target.is_rtx:
        return builder.release == "rtx"
    return version_of(builder.release) == version_of(target.name)


def format_shape(shape: Shape) -> str:
    return "x".join(map(str, shape))


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].strip()
