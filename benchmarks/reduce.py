"""`onnxfix reduce` against `polygraphy debug reduce`, on corpus models that are buried among 100 other nodes.

    python -m benchmarks.reduce [--count 30] [--seed 0] [--only-onnxfix]

Both drive TensorRT-RTX, and both get the same answer to "does this fail in the same way?".
"""

from __future__ import annotations

import argparse
import pickle
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import onnx
from onnx import TensorProto, helper

import onnxfix
from corpus.cases import cases, verdicts
from onnxfix import builders
from onnxfix.builders.failures import Symptom, named_tensors, names_in
from onnxfix.child import fork_server
from onnxfix.model.structure import graphs_of
from onnxfix.results import Build
from onnxfix.settings import Settings
from onnxfix.targets import target

OTHER_NODES, SMALL, GOAL = 100, 6, 0.9
FAILS_ALIKE = 3  # an exit status that no crash of the check gives
ROOT = Path(__file__).parent.parent


class Score(NamedTuple):
    nodes: int  # with those in subgraphs
    builds: int


def filler(rng: random.Random, source: str, count: int, prefix: str) -> list[onnx.NodeProto]:
    """A chain of element-wise nodes, of which a third also read an earlier link."""
    nodes, tensors = [], [source]
    for number in range(count):
        name = f"{prefix}_{number}"
        if rng.random() < 1 / 3:
            op, inputs = rng.choice(["Add", "Mul", "Sub"]), [tensors[-1], rng.choice(tensors[-4:])]
        else:
            op, inputs = rng.choice(["Abs", "Neg", "Relu", "Sigmoid", "Tanh"]), tensors[-1:]
        nodes.append(helper.make_node(op, inputs, [name], name=f"{op}_{name}"))
        tensors.append(name)
    return nodes


def buried(model: onnx.ModelProto, rng: random.Random) -> onnx.ModelProto:
    """The other nodes lie behind its first output, and before its first FLOAT input or else beside it."""
    graph, before = model.graph, rng.randint(20, 80)
    weights = {tensor.name for tensor in graph.initializer}
    floats = [i for i in graph.input if i.name not in weights and i.type.tensor_type.elem_type == TensorProto.FLOAT]
    front = filler(rng, "buried_input", before, "front")
    if floats:
        front[-1].output[0], floats[0].name = floats[0].name, "buried_input"
    else:
        graph.input.append(helper.make_tensor_value_info("buried_input", TensorProto.FLOAT, [2, 8]))
        graph.output.append(helper.make_tensor_value_info(front[-1].output[0], TensorProto.FLOAT, [2, 8]))
    output = graph.output[0]
    cast = helper.make_node("Cast", [output.name], ["buried_output"], name="Cast_buried", to=TensorProto.FLOAT)
    back = [cast, *filler(rng, "buried_output", OTHER_NODES - before - 1, "back")]
    output.name, output.type.tensor_type.elem_type = back[-1].output[0], TensorProto.FLOAT
    nodes = [*front, *graph.node, *back]
    del graph.node[:]
    graph.node.extend(nodes)
    return model


def build(path: Path) -> Build:
    builder = builders.find_builder(target("rtx"), Settings())
    assert builder is not None and builder.release == "rtx", "install onnxfix[rtx]"
    return builders.build(path, builder, target("rtx"), Settings())


def node_count(path: Path) -> int:
    return sum(len(graph.node) for graph in graphs_of(onnx.load(path).graph))


def fails_alike(path: Path, folder: Path) -> bool:
    symptom, names = pickle.loads((folder / "symptom").read_bytes())
    try:
        return symptom.shows_in(build(path), names)
    except onnxfix.OnnxfixError:  # the part is no model
        return False


def by_onnxfix(path: Path) -> Score:
    result = onnxfix.reduce(path, trt="rtx")
    return Score(node_count(result.output), result.builds)


def by_polygraphy(path: Path) -> Score:
    """Where it gives up, or its result does not fail, the model stays as large as it was."""
    folder, reduced = path.parent, path.with_name("polygraphy.onnx")
    attempt = folder / "attempt.onnx"
    check = [sys.executable, "-m", "benchmarks.reduce", "--check", str(attempt)]
    flags = ["-o", reduced, "--iter-artifact", attempt, "--save-debug-replay", folder / "replay.json"]
    flags += ["--fail-code", str(FAILS_ALIKE)]
    tool = Path(sys.executable).with_name("polygraphy")
    subprocess.run([tool, "debug", "reduce", path, *flags, "--check", *check], cwd=ROOT, capture_output=True)
    builds = (folder / "builds").stat().st_size if (folder / "builds").exists() else 0
    return Score(node_count(reduced if reduced.exists() and fails_alike(reduced, folder) else path), builds)


def check(path: Path) -> int:
    """For Polygraphy."""
    with (path.parent / "builds").open("a") as tally:
        tally.write("|")
    fork_server()
    return FAILS_ALIKE if fails_alike(path, path.parent) else 0


def score(name: str, seed: int, with_polygraphy: bool) -> tuple[bool, Score, Score | None] | None:
    """Whether the log names a node, and each tool's score. None for a model that no longer fails once it is buried."""
    model = buried(cases()[name].model(), random.Random(f"{name} {seed}"))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        onnx.save(model, path)
        failed = build(path)
        if failed.ok:
            return None
        names = names_in(model)
        Path(folder, "symptom").write_bytes(pickle.dumps((Symptom.of(failed, names), names)))
        is_named = bool(named_tensors(failed, model))
        return is_named, by_onnxfix(path), by_polygraphy(path) if with_polygraphy else None


def summary(tool: str, scores: list[Score]) -> str:
    nodes, builds = ([getattr(each, field) for each in scores] for field in Score._fields)
    small = sum(count <= SMALL for count in nodes)
    return (
        f"{tool}: {small} of {len(scores)} at {SMALL} nodes or fewer, median {statistics.median(nodes):g}; "
        f"{sum(builds)} builds, median {statistics.median(builds):g}, at most {max(builds)}"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only-onnxfix", action="store_true")
    parser.add_argument("--check", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.check:
        return check(options.check)
    refused = sorted(name for name, row in verdicts().items() if "rtx" in row and not row["rtx"].accepted)
    random.Random(options.seed).shuffle(refused)
    rows = []
    for name in refused:
        if len(rows) < options.count and (row := score(name, options.seed, not options.only_onnxfix)):
            rows.append(row)
            print(f"{name:60} {'named' if row[0] else 'unnamed':8} onnxfix {row[1]}  polygraphy {row[2]}", flush=True)
    for title, chosen in (("All", rows), ("Where the log names no node", [row for row in rows if not row[0]])):
        if chosen:
            print(f"{title}\n  {summary('onnxfix', [ours for _, ours, _ in chosen])}")
        if chosen and not options.only_onnxfix:
            print(f"  {summary('polygraphy', [theirs for _, _, theirs in chosen if theirs])}")
    met = sum(ours.nodes <= SMALL and (theirs is None or ours.builds <= theirs.builds) for _, ours, theirs in rows)
    print(f"{met} of {len(rows)} are that small{'' if options.only_onnxfix else ', in no more builds than Polygraphy'}")
    return int(met < GOAL * len(rows))


if __name__ == "__main__":
    sys.exit(main())
