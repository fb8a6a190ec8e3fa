"""Check a folder of real models, paste each command that `check` prints, and print the table of docs/accuracy.md."""

from __future__ import annotations

import argparse
import shlex
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from run import commands
from timing import BIN

RELEASES = ("8.2", "8.5", "10.3", "rtx")
PEERS = ("Polygraphy", "onnxslim")
COLUMNS = ("Refused", "Repaired", "With added flags", "With a cut", "No command", "Command failed", "Not verified")
MOST_LINES = 40
_TIME_LIMIT = 900  # seconds


def run(command: Sequence[object]) -> tuple[bool, str]:
    try:
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, timeout=_TIME_LIMIT)
    except subprocess.TimeoutExpired:
        return False, "timed out"
    return done.returncode == 0, done.stdout + done.stderr


def what_became_of(report: str, release: str, output: Path) -> Iterator[str]:
    """The columns that a refused model counts in. The command is pasted as it is, but for where it writes."""
    last_line = report.splitlines()[-1].strip()
    if not last_line.startswith("onnxfix repair "):
        yield "No command"
        return
    _, *words = shlex.split(last_line)
    works, text = run([BIN / "onnxfix", *words, "-o", output, "--build" if release == "rtx" else "--no-build"])
    if not works:
        print(text, file=sys.stderr)
        yield "Command failed"
    elif "--cut" in words:
        yield "With a cut"
    else:
        yield "Repaired" if words[-2:] == ["--trt", release] else "With added flags"
    if works and "were not verified" in text:
        yield "Not verified"


def peer_repairs(peer: str, model: Path, releases: Sequence[str], output: Path) -> Iterator[str]:
    """The releases that take the peer's output: TensorRT-RTX by a build, the others by onnxfix's rules."""
    if run(commands(model, output)[peer])[0]:
        for release in releases:
            if run([BIN / "onnxfix", "build" if release == "rtx" else "check", output, "--trt", release])[0]:
                yield release


def measure(model: Path, releases: Sequence[str], peers: Sequence[str]) -> dict[str, list[str]]:
    """For each release that refuses the model, the columns that it counts in."""
    columns = {}
    with tempfile.TemporaryDirectory() as folder:
        for release in releases:
            is_taken, report = run([BIN / "onnxfix", "check", model, "--trt", release])
            if is_taken:
                continue
            columns[release] = ["Refused", *what_became_of(report, release, Path(folder, "repaired.onnx"))]
            if len(report.splitlines()) > MOST_LINES:
                columns[release].append("Too long")
        for peer in peers if columns else ():
            for release in peer_repairs(peer, model, list(columns), Path(folder, f"{peer}.onnx")):
                columns[release].append(peer)
    return columns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--trt", nargs="+", default=RELEASES)
    parser.add_argument("--no-peers", action="store_true")
    given = parser.parse_args()
    peers = () if given.no_peers else PEERS
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for model in given.models:
        for release, columns in measure(model, given.trt, peers).items():
            print(f"{model.name} on {release}: {', '.join(columns)}", file=sys.stderr, flush=True)
            counts[release].update(columns)
    headings = (*COLUMNS, "Too long", *peers)
    print(f"| Release | {' | '.join(headings)} |\n| --- |{' ---: |' * len(headings)}")
    for release in given.trt:
        print(f"| {release} | {' | '.join(str(counts[release][heading]) for heading in headings)} |")


if __name__ == "__main__":
    main()
