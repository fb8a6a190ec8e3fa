"""Run the command line in this process, on models whose findings follow from the operator tables alone."""

import contextlib
import io
import json
import shlex
from dataclasses import dataclass
from pathlib import Path

import onnx

from onnxfix import cli
from tests.support import model

HOSTILE = "</title><script>alert(1)</script>\x1b[2J\n::error::%0A\u202e{0}[a](b)"


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def onnxfix(line):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = cli.run(shlex.split(line))
    return Run(status, out.getvalue(), err.getvalue())


def refusal(line):
    """The one line that a bad call gets."""
    run = onnxfix(line)
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1), run
    assert "a bug" not in run.err
    return run.err


def save(path, nodes="y = Relu(input)", opset=11, output="float[N,3,64,64] y", name=""):
    proto = model(f"(float[N,3,64,64] input) => ({output}) {{ {nodes} }}", opset)
    proto.graph.node[0].name = name
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(proto, path)


def save_fixable(path, name=""):
    """7.1 has no HardSwish, and repair spells it out."""
    save(path, "a = HardSwish(input) b = Relu(a) y = HardSwish(b)", 14, name=name)


def save_blocked(path):
    """No rewrite gives 7.1 a NonZero."""
    save(path, "a = Relu(input) y = NonZero(a)", output="int64[4,K] y")


def enter_project(folder, monkeypatch):
    monkeypatch.chdir(folder)
    save("clean.onnx")
    save_fixable("fixable.onnx")
    save_blocked("blocked.onnx")
