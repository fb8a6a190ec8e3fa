"""Convert models to FP16 with onnxfix, AutoCast and onnxconverter-common, and print what each costs and gives."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from models import HERE, environment, make
from timing import BIN, Cost, measure, median

# The shapes at which the results are judged. No converter gets to see those inputs.
INPUTS: dict[str, dict[str, tuple[int, ...]]] = {
    "MiniLM": dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), (2, 64)),
    "Whisper": {"features": (1, 80, 3000)},
    "T5": {"input_ids": (2, 32), "attention_mask": (2, 32), "decoder_input_ids": (2, 16)},
    "ResNet-18": {"images": (1, 3, 224, 224)},
    "DETR": {"images": (1, 3, 320, 320)},
    "OCR": {"x": (1, 3, 48, 320)},
}
OURS, UNVERIFIED, AUTOCAST = "onnxfix", "onnxfix --no-verify", "AutoCast"
_BY_COMMON = """
import sys, onnx
from onnxconverter_common import float16
onnx.save(float16.convert_float_to_float16(onnx.load(sys.argv[1]), keep_io_types=True), sys.argv[2])
"""


class Row(NamedTuple):
    cost: Cost
    error: str
    share: str  # of the multiply-adds, in FP16


def commands(model: Path, output: Path, peers: Path) -> dict[str, list[object]]:
    ours: list[object] = [BIN / "onnxfix", "repair", model, "-o", output, "--trt=rtx", "--precision=fp16", "--no-build"]
    paths = ["--onnx_path", model, "--output_path", output]
    return {
        OURS: ours,
        UNVERIFIED: [*ours, "--no-verify"],
        AUTOCAST: [peers, "-m", "modelopt.onnx.autocast", *paths, "--keep_io_types"],
        "onnxconverter-common": [peers, "-c", _BY_COMMON, model, output],
    }


def rows_of(name: str, runs: int, exporter: Path | None, peers: Path) -> dict[str, Row]:
    with tempfile.TemporaryDirectory() as folder:
        model, output = make(name, Path(folder), exporter), Path(folder, "out.onnx")
        lines = commands(model, output, peers)
        measure(OURS, lines[OURS])  # fills the caches of bytecode and of the file
        costs: dict[str, list[Cost]] = {tool: [] for tool in lines}
        judged: dict[str, list[str]] = {}
        for _ in range(runs):  # alternating, so that a slow minute hits all alike
            for tool, line in lines.items():
                for written in output.parent.glob("out.onnx*"):
                    written.unlink()
                costs[tool].append(measure(tool, line))
                if tool not in judged:
                    judge = [sys.executable, HERE / "judge_half.py", model, output, json.dumps(INPUTS[name])]
                    judged[tool] = json.loads(subprocess.check_output(list(map(str, judge))))
    return {tool: Row(median(costs[tool]), *judged[tool]) for tool in lines}


def print_tables(names: list[str], runs: int, exporter: Path | None, peers: Path | None) -> None:
    peers = peers or environment("converters")
    print("\n| Model | Converter | Error: normal, uniform | In FP16 | Seconds | MB | Time and memory over AutoCast's |")
    print("| --- | --- | ---: | ---: | ---: | ---: | --- |", flush=True)
    for name in names:
        rows = rows_of(name, runs, exporter, peers)
        peer = rows[AUTOCAST].cost
        for tool, (cost, error, share) in rows.items():
            ratios = f"{cost.seconds / peer.seconds:.2f}, {cost.megabytes / peer.megabytes:.2f}"
            figures = f"{error} | {share} | {cost.seconds:.1f} | {cost.megabytes:,.0f}"
            print(f"| {name} | {tool} | {figures} | {'' if tool == AUTOCAST else ratios} |", flush=True)
