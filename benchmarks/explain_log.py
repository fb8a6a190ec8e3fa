"""Time `onnxfix explain` on large verbose logs beside two plain readers, and print the table of docs/explain.md."""

from __future__ import annotations

import argparse
import random
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

from timing import BIN, measure, median

READ_LINES = "import sys\nfor line in open(sys.argv[1], encoding='utf-8', errors='replace'): pass"
PARTS = ("attn/qkv", "attn/proj", "mlp/fc1", "mlp/fc2", "norm", "conv", "downsample", "head/cls", "head/box")
RUNNERS = ("CaskConvolution", "CudnnConvolution", "CaskGemmConvolution", "CublasConvolution", "Reformat")
ENDING = (
    ("W", "Skipping tactic 0 due to insufficient memory on requested size of 3835900160 detected for tactic 0x0."),
    ("E", "Error Code 10: Internal Error (Could not find any implementation for node {ForeignNode[/a...b]}.)"),
)
# How each program writes a message. jetson-inference gives no level, so no line can be passed over by its tag.
STYLES: dict[str, Callable[[str, str], str]] = {
    "trtexec": lambda level, text: f"[05/06/2025-10:00:00] [{level}] [TRT] {text}\n",
    "trtexec in journalctl": lambda level, text: f"May 06 10:00:00 orin sh[81]: [{level}] [TRT] {text}\n",
    "jetson-inference": lambda level, text: f"[TRT]    {text}\n",
}


def verbose_messages() -> Iterator[str]:
    """What the builder says as it times the kernels of one layer after another."""
    rng = random.Random(0)
    for number in count():
        layer = f"/{rng.choice(PARTS)}.{number}/{rng.choice(PARTS)}/Conv_{number}"
        yield f"=============== Computing costs for {layer}"
        for runner in RUNNERS:
            yield f"*************** Autotuning format combination: Float({rng.getrandbits(20)},1) -> Half(64,1) ***"
            yield f"--------------- Timing Runner: {layer} ({runner}[0x80000009])"
            for _ in range(20):
                kernel = f"sm80_xmma_fprop_implicit_gemm_f16f16_tilesize{2 ** rng.randrange(5, 9)}x64x32_stage3"
                yield f"Tactic Name: {kernel} Tactic: {rng.getrandbits(64):#018x} Time: {rng.random():.6f}"


def write_log(path: Path, style: Callable[[str, str], str], megabytes: int) -> None:
    with path.open("w", encoding="utf-8") as file:
        written, messages = 0, verbose_messages()
        while written < megabytes * 1_000_000:
            written += file.write(style("V", next(messages)))
        file.writelines(style(level, text) for level, text in ENDING)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    runs = parser.parse_args().runs
    print("| Log | MB | `explain` | Peak memory | Times a Python loop over its lines | Times `grep -ci error` |")
    print("| --- | --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "build.log")
        commands: dict[str, list[object]] = {
            "explain": [BIN / "onnxfix", "explain", log],
            "loop": [sys.executable, "-c", READ_LINES, log],
            "grep": ["grep", "-ci", "error", log],
        }
        for name, megabytes in [("trtexec", 2), *((name, 200) for name in STYLES)]:
            write_log(log, STYLES[name], megabytes)
            samples = [[measure(*item) for item in commands.items()] for _ in range(runs)]
            ours, loop, grep = map(median, zip(*samples, strict=True))
            ratios = f"{ours.seconds / loop.seconds:.0f} | {ours.seconds / grep.seconds:.0f}"
            print(f"| {name} | {megabytes} | {ours.seconds:.1f} s | {ours.megabytes:.0f} MB | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
