"""What `--nms` has done to a model, as far as verification needs to know."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Gate:
    """Scores that make a candidate of whatever passes the threshold."""

    tensor: str
    threshold: float
    low: float  # the bounds of the scores
    high: float


@dataclass
class Detections:
    padded: dict[str, dict[str, int]] = field(default_factory=dict)  # by each count: its outputs, with their axes
    fixed: list[str] = field(default_factory=list)  # the outputs that hold detections and had a fixed size already
    gates: list[Gate] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)  # the float tensors that the post-processing reads
    cap: int | None = None  # the fewest candidates that some step has room for, where it may get more

    def note_cap(self, cap: int) -> None:
        self.cap = min(cap, self.cap or cap)
