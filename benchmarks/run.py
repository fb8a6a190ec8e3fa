"""Time whole processes of onnxfix beside its peers, and print the tables of docs/performance.md."""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

BIN = Path(sys.executable).parent
REAL_MODEL = ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
GENERATED = {
    "340 MB": ["12", "768"],
    "2,600 nodes": ["200", "8"],
    "26,000 nodes": ["2000", "8"],
    "3 GB": ["27", "1536", "--external"],
    "one block": ["1", "8"],
}
UNVERIFIED = "repair --no-verify"
WORK = {
    "one block": ["import onnx", UNVERIFIED],
    "340 MB": ["import onnx", "check", "trtcheck", UNVERIFIED, "repair", "Polygraphy", "onnxslim"],
    "2,600 nodes": ["check", UNVERIFIED, "Polygraphy", "onnxslim"],
    "26,000 nodes": [UNVERIFIED],
    "3 GB": ["check", UNVERIFIED],
    "MiniLM": ["check", "trtcheck", UNVERIFIED, "repair", "Polygraphy", "onnxslim"],
}


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def commands(model: Path, output: Path) -> dict[str, list[object]]:
    repair: list[object] = [BIN / "onnxfix", "repair", model, "--trt", "8.2", "-o", output, "--no-build"]
    return {
        "import onnx": [sys.executable, "-c", "import onnx"],
        "check": [BIN / "onnxfix", "check", model, "--trt", "8.2"],
        "trtcheck": [BIN / "trtcheck", model, "--target-trt", "8.0"],  # it has no 8.2
        UNVERIFIED: [*repair, "--no-verify"],
        "repair": repair,
        "Polygraphy": [BIN / "polygraphy", "surgeon", "sanitize", model, "--fold-constants", "-o", output],
        "onnxslim": [BIN / "onnxslim", model, output],
    }


def measure(name: str, command: list[object]) -> Cost:
    """Wall time, and the peak resident memory of the process or of its largest child."""
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in ((0, 1) if "check" in name else (0,)):  # a checker exits with 1 on a finding
            log.seek(0)
            sys.exit(f"{name} failed:\n{log.read().decode(errors='replace')}")
    return Cost(seconds, usage.ru_maxrss / 1024)


def make(name: str, folder: Path) -> Path:
    """In a process of its own: a child's peak memory starts at its parent's."""
    if name in GENERATED:
        path = folder / "model.onnx"
        subprocess.run([sys.executable, Path(__file__).with_name("make_model.py"), path, *GENERATED[name]], check=True)
        return path
    download = f"import huggingface_hub; print(huggingface_hub.hf_hub_download(*{REAL_MODEL}))"
    return Path(subprocess.check_output([sys.executable, "-c", download], text=True).strip())


def costs_on(name: str, runs: int) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.onnx")
        lines = commands(make(name, Path(folder)), output)
        samples: dict[str, list[Cost]] = {work: [] for work in WORK[name]}
        for _ in range(runs):  # in turns, so that a slow minute hits all alike
            for work, costs in samples.items():
                costs.append(measure(work, lines[work]))
                for written in output.parent.glob("out.onnx*"):
                    written.unlink()
    return {work: Cost(*map(statistics.median, zip(*costs, strict=True))) for work, costs in samples.items()}


def ratios(costs: dict[str, dict[str, Cost]]) -> dict[str, float]:
    large, many = costs["340 MB"], costs["2,600 nodes"]
    peer = min(large["Polygraphy"], large["onnxslim"])
    start = costs["one block"][UNVERIFIED].seconds
    return {
        "check, 340 MB: trtcheck's time over ours": large["trtcheck"].seconds / large["check"].seconds,
        "check, 340 MB: trtcheck's memory over ours": large["trtcheck"].megabytes / large["check"].megabytes,
        "check, 340 MB: our time over `import onnx`": large["check"].seconds / large["import onnx"].seconds,
        "unverified repair, 340 MB: the faster peer's time over ours": peer.seconds / large[UNVERIFIED].seconds,
        "unverified repair, 340 MB: its memory over ours": peer.megabytes / large[UNVERIFIED].megabytes,
        "verified repair, 340 MB: Polygraphy's time over ours": large["Polygraphy"].seconds / large["repair"].seconds,
        "unverified repair, 2,600 nodes: Polygraphy's time over ours": many["Polygraphy"].seconds
        / many[UNVERIFIED].seconds,
        "ten times the nodes: time past start-up grows by": (costs["26,000 nodes"][UNVERIFIED].seconds - start)
        / (many[UNVERIFIED].seconds - start),
    }


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--runs", type=int, default=5)
    runs = arguments.parse_args().runs
    costs = {}
    print("| Model | Work | Seconds | MB |\n| --- | --- | ---: | ---: |")
    for name in WORK:
        costs[name] = costs_on(name, runs)
        for work, cost in costs[name].items():
            print(f"| {name} | {work} | {cost.seconds:.2f} | {cost.megabytes:,.0f} |", flush=True)
    print("\n| Ratio | |\n| --- | ---: |")
    for title, ratio in ratios(costs).items():
        print(f"| {title} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
