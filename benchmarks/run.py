"""Time whole processes of onnxfix beside its peers, and print the tables of docs/performance.md."""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import half
from models import make
from timing import BIN, Cost, measure, median

UNVERIFIED, ALL_RELEASES = "repair --no-verify", "check --trt all"
WORK = {
    "one block": ["import onnx", UNVERIFIED],
    "340 MB": ["import onnx", "check", "trtcheck", UNVERIFIED, "repair", "Polygraphy", "onnxslim"],
    "2,600 nodes": ["check", UNVERIFIED, "Polygraphy", "onnxslim"],
    "26,000 nodes": [UNVERIFIED],
    "3 GB": ["check", UNVERIFIED],
    "MiniLM": ["check", "trtcheck", UNVERIFIED, "repair", "Polygraphy", "onnxslim"],
    "RT-DETR": ["check", "trtcheck"],
    "DETR": ["check", "trtcheck"],
    "Kokoro": ["check", "trtcheck", ALL_RELEASES],
    "piper": ["check", "trtcheck"],
    "Faster R-CNN": ["check", ALL_RELEASES],
}


def commands(model: Path, output: Path) -> dict[str, list[object]]:
    repair: list[object] = [BIN / "onnxfix", "repair", model, "--trt", "8.2", "-o", output, "--no-build"]
    return {
        "import onnx": [sys.executable, "-c", "import onnx"],
        "check": [BIN / "onnxfix", "check", model, "--trt", "8.2"],
        ALL_RELEASES: [BIN / "onnxfix", "check", model, "--trt", "all"],
        "trtcheck": [BIN / "trtcheck", model, "--target-trt", "8.0"],  # it has no 8.2
        UNVERIFIED: [*repair, "--no-verify"],
        "repair": repair,
        "Polygraphy": [BIN / "polygraphy", "surgeon", "sanitize", model, "--fold-constants", "-o", output],
        "onnxslim": [BIN / "onnxslim", model, output],
    }


def costs_on(name: str, runs: int, exporter: Path | None) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.onnx")
        lines = commands(make(name, Path(folder), exporter), output)
        measure("check", lines["check"])  # fills the caches of bytecode and of the file
        samples: dict[str, list[Cost]] = {work: [] for work in WORK[name]}
        for _ in range(runs):  # alternating, so that a slow minute hits all alike
            for work, costs in samples.items():
                costs.append(measure(work, lines[work]))
                for written in output.parent.glob("out.onnx*"):
                    written.unlink()
    return {work: median(costs) for work, costs in samples.items()}


def ratios(costs: dict[str, dict[str, Cost]]) -> Iterator[tuple[str, float, str]]:
    """Each ratio that the measured models allow, and its goal."""
    if large := costs.get("340 MB"):
        check, trtcheck, repair = large["check"], large["trtcheck"], large[UNVERIFIED]
        yield "check, 340 MB: trtcheck's time over ours", trtcheck.seconds / check.seconds, "at least 1.3"
        yield "check, 340 MB: trtcheck's memory over ours", trtcheck.megabytes / check.megabytes, "at least 8"
        yield "check, 340 MB: our time over `import onnx`", check.seconds / large["import onnx"].seconds, "at most 1.3"
        peer = min(large["Polygraphy"], large["onnxslim"])
        yield "unverified repair, 340 MB: the faster peer's time over ours", peer.seconds / repair.seconds, "at least 4"
        yield "unverified repair, 340 MB: its memory over ours", peer.megabytes / repair.megabytes, "at least 15"
        verified = large["Polygraphy"].seconds / large["repair"].seconds
        yield "verified repair, 340 MB: Polygraphy's time over ours", verified, ""
    if many := costs.get("2,600 nodes"):
        faster = many["Polygraphy"].seconds / many[UNVERIFIED].seconds
        yield "unverified repair, 2,600 nodes: Polygraphy's time over ours", faster, "at least 1.5"
    sizes = ("one block", "2,600 nodes", "26,000 nodes")
    if all(name in costs for name in sizes):
        start, once, tenfold = (costs[name][UNVERIFIED].seconds for name in sizes)
        yield "ten times the nodes: time past start-up grows by", (tenfold - start) / (once - start), "at most 14"
    for name, goal in (("RT-DETR", 1), ("DETR", 1), ("Kokoro", 1.5), ("piper", 1.5)):
        if real := costs.get(name):
            slower = real["check"].seconds / real["trtcheck"].seconds
            yield f"check, {name}: our time over trtcheck's", slower, f"at most {goal}"
    if sample := costs.get("Faster R-CNN"):
        checks = sample[ALL_RELEASES].cpu_seconds / sample["check"].cpu_seconds
        yield "`--trt all`, Faster R-CNN: CPU time over one check's", checks, "at most 6"


def print_tables(names: list[str], runs: int, exporter: Path | None) -> None:
    costs = {}
    print("| Model | Work | Seconds | CPU seconds | MB |\n| --- | --- | ---: | ---: | ---: |", flush=True)
    for name in names:
        costs[name] = costs_on(name, runs, exporter)
        for work, cost in costs[name].items():
            figures = f"{cost.seconds:.2f} | {cost.cpu_seconds:.2f} | {cost.megabytes:,.0f}"
            print(f"| {name} | {work} | {figures} |", flush=True)
    print("\n| Ratio | Measured | Goal |\n| --- | ---: | --- |")
    for title, ratio, goal in ratios(costs):
        print(f"| {title} | {ratio:.2f} | {goal} |")


def main() -> None:
    models = list(dict.fromkeys([*WORK, *half.INPUTS]))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=models, default=models, metavar="MODEL", help=f"of {models}")
    parser.add_argument("--part", choices=("speed", "fp16"), help="only these tables")
    parser.add_argument("--exporter", type=Path, help="a Python that has export-requirements.txt")
    parser.add_argument("--converters", type=Path, help="a Python that has converters-requirements.txt")
    given = parser.parse_args()
    if given.part != "fp16" and (names := [name for name in given.only if name in WORK]):
        print_tables(names, given.runs, given.exporter)
    if given.part != "speed" and (names := [name for name in given.only if name in half.INPUTS]):
        half.print_tables(names, given.runs, given.exporter, given.converters)


if __name__ == "__main__":
    main()
