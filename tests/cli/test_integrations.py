"""The GitHub Action's script and the pre-commit hook's entry, run as those tools run them."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.cli.support import onnxfix, save_fixable

ROOT = Path(__file__).parents[2]


def action(**inputs):
    step = (ROOT / "action.yml").read_text().partition("- name: Run onnxfix")[2]
    given = {"command": "check"} | inputs
    variables = {name: given.get(key, "") for name, key in re.findall(r"(\w+): \$\{\{ inputs\.([\w-]+) }}", step)}
    Path("temp").mkdir()
    Path("temp/onnxfix").symlink_to(sys.prefix)
    script = textwrap.dedent(step.partition("run: |\n")[2])
    environment = os.environ | variables | {"RUNNER_TEMP": str(Path("temp").absolute())}
    return subprocess.run(["bash", "-eo", "pipefail", "-c", script], env=environment, capture_output=True, text=True)


@pytest.mark.skipif(not shutil.which("bash"), reason="the action runs in bash")
class TestAction:
    def test_annotates_and_fails(self):
        save_fixable("my $(models)/a.onnx")
        done = action(models="clean.onnx\nmy $(models)/*.onnx\n", trt="7.1")
        assert (done.returncode, done.stderr) == (1, "")
        assert done.stdout.startswith("::error file=my $(models)/a.onnx,title=unsupported-operator")

    def test_takes_the_config_file_and_writes_a_report(self):
        Path("onnxfix.toml").write_text("trt = 7.1\nmodels = ['clean.onnx']")
        assert action(report="out.sarif").returncode == 0
        assert json.loads(Path("out.sarif").read_text())["version"] == "2.1.0"


def test_the_pre_commit_hook_checks_the_files_that_it_is_given():
    hook = dict(re.findall(r"(\w+): (.*)", (ROOT / ".pre-commit-hooks.yaml").read_text()))
    files = [name for name in ("clean.onnx", "fixable.onnx", "a.onnx.data") if re.search(hook["files"], name)]
    run = onnxfix(f"{hook['entry'].removeprefix('onnxfix')} --trt 7.1 {' '.join(files)}")
    assert run.status == 1
    assert run.out.endswith("2 models: 1 passed, 1 failed.\n")
