"""The command that ends a report works when it is pasted, and a report of errors fits on one screen."""

import onnx
import pytest

from tests.cli.support import onnxfix, save
from tests.engine.test_values import by_flag
from tests.support import model


def last_line(run):
    return run.out.splitlines()[-1].strip()


def assert_works_when_pasted(run):
    assert run.status == 1 and last_line(run).startswith("onnxfix repair ")
    pasted = onnxfix(f"{last_line(run).removeprefix('onnxfix ')} --no-build")
    assert pasted.status == 0, pasted.out


@pytest.mark.parametrize("command", ["check", "repair --no-build"])
def test_a_blocked_model_gets_the_command_with_its_cut(command):
    run = onnxfix(f"{command} blocked.onnx --trt 7.1")
    assert last_line(run).endswith("--cut a") and "gives the host 1 of 2 nodes" in run.out
    assert_works_when_pasted(run)


def test_flags_that_say_something_about_the_inputs_come_with_that_caveat():
    onnx.save(by_flag(), "switch.onnx")
    run = onnxfix("check switch.onnx --trt 7.1")
    assert last_line(run).endswith("--value flag=1") and "if its flags are true of your inputs:" in run.out
    assert_works_when_pasted(run)


def test_a_name_with_shell_characters_stays_text():
    proto = onnx.load("blocked.onnx")
    proto.graph.node[0].output[0] = proto.graph.node[1].input[0] = "a b;$(c)'"
    onnx.save(proto, "named.onnx")
    assert_works_when_pasted(onnxfix("check named.onnx --trt 7.1"))


def test_no_command_is_printed_that_would_leave_an_error():
    save("both.onnx", "a = HardSwish(input) y = local.Mine(a)", 14)
    run = onnxfix("check both.onnx --trt 7.1")
    assert "Repair fixes 1 of the errors" in run.out and "onnxfix repair" not in run.out


@pytest.fixture
def many_errors():
    fixable = ["HardSwish", "Mish", "Celu", "Sign", "Round", "Shrink", "Gelu"]
    kinds = fixable + [f"local.Mine{letter}" for letter in "ABCDEFGHIJKL"]
    nodes = " ".join(f"t{number + 1} = {kind}(t{number})" for number, kind in enumerate(kinds))
    onnx.save(model(f"(float[2,3] t0) => (float[2,3] t{len(kinds)}) {{ {nodes} }}", 20), "many.onnx")


@pytest.mark.parametrize("width", [None, 80])
@pytest.mark.parametrize("command", ["check", "repair --no-build"])
def test_what_blocks_a_model_comes_first_on_one_screen(many_errors, command, width, monkeypatch):
    monkeypatch.setattr("onnxfix.cli.console.width", lambda: width)
    run = onnxfix(f"{command} many.onnx --trt 7.1")
    errors = [line for line in run.out.splitlines() if line.startswith("error:")]
    assert len(run.out.splitlines()) <= 40 and errors and all("Mine" in line for line in errors)
    assert f"Not shown: {12 - len(errors)} errors that repair does not fix (" in run.out


def test_verbose_and_json_show_every_error(many_errors):
    found = onnxfix("check many.onnx --trt 7.1 --format json").json["findings"]
    errors = sum(finding["severity"] == "error" for finding in found)
    assert errors >= 19 and onnxfix("check many.onnx --trt 7.1 --verbose").out.count("\nerror:") == errors
