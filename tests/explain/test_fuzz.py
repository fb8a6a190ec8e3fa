"""Seeded fuzzing of the log reader. For a long run: python -m tests.explain.test_fuzz 100000"""

import random
import sys

import pytest

from onnxfix.explain import explain, render
from onnxfix.logs.known import matching

from . import logs

LINES = [line for log in logs.ALL for line in log.splitlines()]
PIECES = [
    " ",
    "[",
    "]",
    ":",
    '"',
    "(",
    "9",
    "\n",
    "\r",
    "\0",
    "\x1b[",
    "\udc80",
    "٣",
    "ERROR: ",
    "In node 1 with name: ",
]


def mutated(seed):
    rng = random.Random(seed)
    text = "\n".join(rng.choices(LINES, k=rng.randrange(12))) if seed % 2 else rng.choice(logs.ALL)
    for _ in range(rng.randrange(6)):
        start = rng.randrange(len(text) + 1)
        end = start + rng.choice([0, 1, 8, 200])
        piece = rng.choice([*PIECES, text[start:end][:40], rng.choice(LINES), chr(rng.randrange(0x3000)), ""])
        text = text[:start] + piece * rng.choice([1, 1, 1, 2, 30, 500]) + text[end:]
    return text


def fuzz(cases):
    for seed in range(cases):
        explanation = explain(mutated(seed))
        assert explanation.causes or explanation.unknown or explanation.notes, seed
        assert render(explanation).replace("\n", "").isprintable(), seed


def test_no_log_breaks_the_reader():
    fuzz(300)


@pytest.mark.parametrize("piece", [*PIECES, "In function ", "TensorRT v", "Assertion failed: "])
def test_a_huge_line_is_cut(piece):
    assert explain(f"[E] x{piece * 50_000}").unknown


def test_no_pattern_matches_nothing():
    assert not matching("")


if __name__ == "__main__":
    fuzz(int(sys.argv[1]))
    print("no failures")
