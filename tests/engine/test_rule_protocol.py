"""What the engine promises about any rule, tried with rules that arrive through the entry point."""

import textwrap

import pytest

import onnxfix
from onnxfix.engine import rule
from tests.support import assert_repaired, errors, model, ops, repair

PROTO = model("(float[N,3] x) => (float[N,3] y) { a = Relu(x) b = Softsign(a) y = Tanh(b) }")
REFUSE = """
    OPS = ("Softsign",)
    def find(node, ctx):
        yield Problem("Our board has no Softsign.")
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install_rule(source):
        name = f"house_{abs(hash(tmp_path))}"
        header = '"""A house rule."""\nfrom onnxfix.engine import *\nID = "house"\n'
        (tmp_path / f"{name}.py").write_text(header + textwrap.dedent(source))
        info = tmp_path / "house-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Name: house\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[onnxfix.rules]\nhouse = {name}\n")
        monkeypatch.syspath_prepend(tmp_path)
        forget()

    def forget():
        rule.all_rules.cache_clear()
        rule.rules_for.cache_clear()
        rule.finders.cache_clear()

    yield install_rule
    forget()


def fixing(body):
    return f"{REFUSE}\n    def fix(node, b):\n        x = node.input(0)\n        {body}"


def test_a_rule_from_another_package(install):
    install(fixing("b.note('Slower.'); return b.Div(x, b.Add(b.Abs(x), 1))"))
    assert ops(assert_repaired(PROTO, "8.6", by="house")) == ["Relu", "Abs", "Add", "Div", "Tanh"]
    (fix,) = repair(PROTO, "8.6")[0].fixes
    assert (fix.node, fix.op, fix.added_nodes, fix.added_bytes, fix.notes) == ("#1 (b)", "Softsign", 2, 4, ("Slower.",))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("return b.Mul(x, b.Det(x))", "rewrite"),
        ("return b.Softsign(x)", "no Softsign"),
        ("return b.Concat(x, x, axis=1)", "would give float[N,6]"),
        ("b.Abs(x); require(False, 'not today')", "not today"),
    ],
)
def test_a_fix_that_does_not_work_changes_nothing(install, body, reason):
    install(fixing(body))
    result, after = repair(PROTO, "8.6", ignore=["function-body"])
    assert (after, result.ok, result.fixes) == (PROTO, False, [])
    assert reason in result.remaining[0].advice


@pytest.mark.parametrize(
    "source",
    [
        fixing("b.Abs(x); return 1 / 0"),
        "def find(node, ctx):\n    raise KeyError('oops')",
        """
        def find_in_model(ctx):
            yield Problem("Too long.")
        def fix_model(ctx):
            del ctx.graph.nodes[0]
            raise KeyError("oops")
        """,
    ],
    ids=["fix", "find", "whole model"],
)
def test_a_rule_that_raises_is_our_bug_and_is_undone(install, source):
    install(source)
    result, after = repair(PROTO, "8.6")
    assert (ops(after), result.ok, result.report.ok) == (ops(PROTO), False, False)
    assert any(f.rule == "internal-error" and "the rule house raised" in f.message for f in errors(PROTO, "8.6"))


def test_a_wrong_fix_is_named_and_nothing_is_written(install, tmp_path):
    install(fixing("return b.Sigmoid(x)"))
    result = onnxfix.repair(PROTO, tmp_path / "out.onnx", trt="8.6", build=False)
    assert (result.ok, result.output, result.verification.status) == (False, None, "failed")
    assert "the fix house at #1 (b)" in result.verification.message
    assert not (tmp_path / "out.onnx").exists()


def test_every_rule_explains_itself():
    for known in rule.all_rules().values():
        assert known.summary.endswith(".") and known.id == known.id.lower().replace("_", "-"), known.id
