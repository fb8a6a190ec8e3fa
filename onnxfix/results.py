"""What `check`, `repair`, `build` and `reduce` return: plain data, with no heavy imports."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import onnx_graphsurgeon

Severity = Literal["error", "warning", "info"]
Stage = Literal["parse", "build", "result"]
MeasuredOn = Literal["given inputs", "seeded inputs", "nothing"]


@dataclass(frozen=True)
class Finding:
    """One thing that the release refuses or gets wrong, or that is worth knowing."""

    rule: str
    severity: Severity
    stage: Stage
    node: str  # its name, or `#INDEX (OUTPUT)` where it has none of its own; "" for the whole model
    op: str
    message: str
    fixable: bool
    index: int | None = None  # as TensorRT counts: the top-level node that is, or contains, this one
    tensor: str = ""  # the node's first output, or the input or weight at fault
    trt_error: str = ""  # what TensorRT prints
    advice: str = ""  # the next step, where `repair` does not fix it
    _origin: int | None = field(default=None, repr=False, compare=False)  # matches SketchNode.origin


@dataclass(frozen=True)
class WayOut:
    """The flags with which `repair` leaves no error, where it does leave some without them."""

    flags: str  # ready to paste
    assumes: bool  # they say something about the inputs, which only the user can know
    host_share: str = ""  # of a cut: how much it leaves to the host
    on_host: frozenset[int] = frozenset()  # the indices of those nodes


@dataclass(frozen=True)
class Fix:
    """One rewrite that `repair` made."""

    rule: str
    node: str
    op: str
    message: str
    index: int | None = None
    added_nodes: int = 0  # less the node that it replaces
    added_bytes: int = 0
    notes: tuple[str, ...] = ()  # costs in speed, size or FP16 range


@dataclass(frozen=True)
class OutputDifference:
    """How far one output strayed, in the run where it strayed most."""

    output: str
    error: float  # the largest absolute difference
    tolerance: float


@dataclass(frozen=True)
class FixCheck:
    """One fix, run alone beside the node that it replaces."""

    rule: str
    node: str
    status: Literal["agrees", "differs", "not checked"]
    reason: str = ""  # how it differs, or why it was not checked


@dataclass(frozen=True)
class Verification:
    """Two sets of outputs, compared."""

    status: Literal["verified", "failed", "not verified", "skipped"]
    message: str = ""
    runs: tuple[Mapping[str, tuple[int, ...]], ...] = ()  # the input shapes of each run
    differences: tuple[OutputDifference, ...] = ()
    fixes: tuple[FixCheck, ...] = ()  # of a repair: one for each of its fixes, in their order

    @property
    def ok(self) -> bool:
        """Whether the outputs were compared and agree."""
        return self.status == "verified"


@dataclass(frozen=True)
class Build:
    """One attempt to build an engine."""

    status: Literal["built", "parse failed", "build failed", "timeout", "crashed", "unreachable"]
    builder: str  # "trtexec", "trtexec on user@host", "tensorrt" or "TensorRT-RTX"
    release: str  # the builder's own: "8.2.1", "rtx", or "" where it could not be told
    by_target: bool  # only the target release's builder confirms or refutes the rules
    message: str = ""
    node: str = ""  # where it failed, named as in a Finding
    engine: Path | None = None
    engine_bytes: int = 0
    profile: Mapping[str, tuple[tuple[int, ...], ...]] = field(default_factory=dict)  # min, opt, max
    command: str = ""
    log: str = field(default="", repr=False)
    comparison: Verification | None = None  # the engine's outputs against onnxruntime's

    @property
    def ok(self) -> bool:
        return self.status == "built" and not (self.comparison and self.comparison.status == "failed")


@dataclass(frozen=True)
class Workaround:
    """What `repair` did once the target's builder had failed on the plain repair."""

    failure: str  # of that first build
    builds: int  # in all
    force: tuple[str, ...] = ()  # the values for `force` that repeat it without the search; none if nothing helped
    flags: str = ""  # the same, ready to paste
    fixes: tuple[Fix, ...] = ()  # what they did
    reduce_command: str = ""  # the next step, if nothing helped

    @property
    def found(self) -> bool:
        return bool(self.force)


@dataclass(frozen=True)
class Reduction:
    """The smallest part of a model that `reduce` saw fail as the whole does."""

    model: str
    output: Path
    script: Path  # holds `command`
    command: str  # the shell line that reproduces the failure
    trtexec_command: str  # the same build without onnxfix; empty where the builder's release is not known
    nodes_before: int  # with those in subgraphs
    nodes_after: int
    operators: tuple[str, ...]  # of the nodes that are left
    builds: int
    build: Build  # of `output`
    stopped: str = ""  # why it ended before it had tried everything
    inputs: Path | None = None  # the arrays on which the engine's outputs differ
    random_weights: bool = False


@dataclass(frozen=True)
class Totals:
    """How large a model is."""

    nodes: int
    bytes: int  # of its weights
    multiply_adds: int  # in one run


@dataclass(frozen=True)
class Cost:
    """A model before and after its repair."""

    before: Totals
    after: Totals
    shapes: Mapping[str, tuple[int, ...]]  # of the dynamic inputs, at which the multiply-adds were counted


@dataclass(frozen=True)
class OutputError:
    """How far one output lies from the original's, in the run where it lay farthest."""

    output: str
    share: float  # of its largest magnitude; of integers, the share that differs. Infinite for NaN or another shape


@dataclass(frozen=True)
class KeptNode:
    """A node that computes in FP32, in an FP16 engine."""

    node: str
    op: str
    reason: str
    index: int | None = None


@dataclass(frozen=True)
class Magnitude:
    """The largest that one tensor became."""

    tensor: str
    largest: float
    in_fp32: bool


@dataclass(frozen=True)
class Accuracy:
    """What `precision` costs, as it was measured in onnxruntime."""

    method: Literal["converted", "simulated", "requantized"]  # to FP16; as an FP16 builder may round; to INT8
    measured_on: MeasuredOn
    runs: tuple[Mapping[str, tuple[int, ...]], ...] = ()  # the input shapes of each run
    errors: tuple[OutputError, ...] = ()
    fp16_share: float | None = None  # of the multiply-adds, where the model has any
    kept_in_fp32: tuple[KeptNode, ...] = ()
    message: str = ""
    _magnitudes: tuple[Magnitude, ...] = field(default=(), repr=False)  # in the graph's order, for a plot


@dataclass(frozen=True)
class SketchNode:
    """As much of a node as a picture needs. `inputs` leaves out stored weights."""

    op: str
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    origin: int  # the node of the original file that this one is, or descends from


@dataclass(frozen=True)
class Sketch:
    """The graph before and after repair, subgraphs included, for drawing."""

    before: tuple[SketchNode, ...]
    after: tuple[SketchNode, ...]
    tensors: Mapping[str, str]  # name -> "float32[N,3,8,8]"


@dataclass(frozen=True)
class Report:
    """What `check` found in one model for one release."""

    model: str
    trt: str
    findings: list[Finding]
    notes: list[str] = field(default_factory=list)  # about the target, or the model as a whole
    _way_out: WayOut | None = field(default=None, repr=False, compare=False)
    _hidden_errors: int = field(default=0, repr=False)  # of ignored rules

    @property
    def ok(self) -> bool:
        return not any(finding.severity == "error" for finding in self.findings)

    @property
    def repairable(self) -> bool:
        """Whether `repair` would leave no error."""
        return all(finding.fixable for finding in self.findings if finding.severity == "error")


@dataclass(frozen=True)
class RepairResult:
    """What `repair` did, and how far that is confirmed."""

    report: Report  # the model as it came
    output: Path | None  # None where nothing was written
    fixes: list[Fix]
    remaining: list[Finding]
    verification: Verification
    build: Build | None = None
    framework: Verification | None = None  # the export against the caller's `expected` outputs
    rest: Path | None = None  # the part of the model behind `cut`
    notes: list[str] = field(default_factory=list)
    build_command: str = ""  # the shell line that builds `output` with the target, where it did not build it here
    cost: Cost | None = None
    accuracy: Accuracy | None = None  # where `precision` let the results change
    calibration_cache: Path | None = None  # for an INT8 build before 8.0
    workaround: Workaround | None = None  # where the target's builder failed on the plain repair

    @property
    def _commands(self) -> list[str]:
        """What a note may end in, for the user to copy."""
        of_search = [self.workaround.flags, self.workaround.reduce_command] if self.workaround else []
        return [self.build_command, *of_search]

    @property
    def ok(self) -> bool:
        if any(finding.severity == "error" for finding in self.remaining):
            return False
        if any(each and each.status == "failed" for each in (self.verification, self.framework)):
            return False
        return self.build is None or self.build.ok or not self.build.by_target

    @property
    def confirmed(self) -> Literal["predicted", "built", "built by another release"]:
        """What stands behind the verdict."""
        if self.build is None or not self.build.ok:
            return "predicted"
        return "built" if self.build.by_target else "built by another release"

    def to_graph(self) -> onnx_graphsurgeon.Graph:
        """The written model with its weights loaded, for surgery of your own. `check` and `repair` take it back."""
        import onnx
        import onnx_graphsurgeon

        error = import_module(".errors", __package__).OnnxfixError  # that module names this class
        if self.output is None:
            why = "its verification failed" if self.verification.status == "failed" else "it was a dry run"
            raise error(f"the repair of {self.report.model} wrote no model, since {why}")
        try:
            return onnx_graphsurgeon.import_onnx(onnx.load(self.output, format="protobuf"))
        except (OSError, onnx.checker.ValidationError) as cause:
            raise error(f"the repaired model {self.output} can no longer be read: {cause}") from None
