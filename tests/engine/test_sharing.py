"""Releases share a run where they answer the rules alike, and each still gets exactly its own report."""

import pickle
import re

import onnx
import pytest

import onnxfix
from onnxfix.api import Run
from onnxfix.engine import findings
from onnxfix.engine.original import Original
from onnxfix.report.wording import release_rows
from onnxfix.request import Request
from onnxfix.settings import Settings
from onnxfix.targets import all_targets, target
from onnxfix.targets.sharing import SharedResult, naming
from tests.cli.support import onnxfix as command
from tests.support import SAMPLES, model

MODELS = {
    "sample": lambda: onnx.load(SAMPLES / "resnet18_view.onnx"),
    "sizes from data": lambda: model("(float[N,4] x) => (int64[2,K] y) { r = Relu(x)  y = NonZero(r) }"),
    "new opset": lambda: model("(float[N,4] x) => (float[N,4] y) { g = Gelu(x)  y = Mish(g) }", 20),
    "needs --cast-io": lambda: model("(uint8[N,4] x) => (uint8[N,4] y) { y = Add(x, x) }", 14),
    "NaN weights": lambda: model("(float[N,1] x) => (float[N,1] y) { y = MatMul(x, w) }", w=[[float("nan")]]),
    "a release in a name": lambda: model('(float[N,4] "TensorRT 10.4") => (float[N] y) { y = Det("TensorRT 10.4") }'),
}


def on_all_releases(proto):
    return Run(Request.of(proto, Settings(trt="8.2"))).check_all_releases()


@pytest.mark.parametrize("name", MODELS)
def test_the_reports_equal_those_of_separate_checks(name):
    proto = MODELS[name]()
    shared = on_all_releases(proto)
    assert shared == [onnxfix.check(proto, trt=release.name) for release in all_targets()]
    assert pickle.loads(pickle.dumps(shared)) == shared


@pytest.mark.parametrize("name", ["sizes from data", "needs --cast-io"])
def test_the_table_of_releases_tries_no_flag_or_cut_and_json_does(name, tmp_path, monkeypatch):
    tried, up_to, under = [], Original.up_to, Original.under
    monkeypatch.setattr(Original, "up_to", lambda *arguments: tried.append("cut") or up_to(*arguments))
    monkeypatch.setattr(Original, "under", lambda *arguments: tried.append("flag") or under(*arguments))
    monkeypatch.chdir(tmp_path)
    onnx.save(MODELS[name](), "m.onnx")
    table = command("check m.onnx --trt all").out
    assert not tried
    command("check m.onnx --trt all --format json")
    assert tried
    for releases, state, _ in release_rows(on_all_releases(MODELS[name]())):
        assert re.search(f"^{releases} +{state}", table, re.MULTILINE)


def test_many_releases_take_over_a_run(monkeypatch):
    plans, plan = [], findings.Plan
    monkeypatch.setattr(findings, "Plan", lambda *args, **keywords: plans.append(None) or plan(*args, **keywords))
    on_all_releases(MODELS["sample"]())
    assert 1 < len(plans) <= len(all_targets()) * 2 // 3


@pytest.mark.parametrize(
    ("question", "runs"),
    [
        (lambda release: f"{release} is only named", 1),
        (lambda release: "Relu" in release.operators, 1),
        (lambda release: "NonZero" in release.operators, 2),
        (lambda release: sorted(release.operators), 3),
        (lambda release: release.operators - {"Relu"}, 3),
        (lambda release: release.operators.issuperset({"NonZero"}), 3),
        (lambda release: release.has("native-int64"), 2),
        (lambda release: release.opset, 2),
        (lambda release: release.version >= (8, 0), 3),
        (lambda release: str(release).endswith("8.4"), 3),
    ],
)
def test_whatever_a_rule_asks_is_recorded(question, runs):
    shared, asked = SharedResult(), []
    for release in map(target, ("8.4", "8.6", "10.3")):
        answer = shared.get(release, lambda recorder: asked.append(None) or question(recorder))
        assert (naming(release, answer) if isinstance(answer, str) else answer) == question(release)
    assert len(asked) == runs
