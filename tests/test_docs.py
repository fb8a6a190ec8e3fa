"""Run what the documentation shows.

In an `sh` block, each `onnxfix` line must exit with 0, or as its comment `# exits N` says. In a `console` block a
command starts with `$ `, and may exit with 0 or 1. A line that needs a device, a pipe or (`# needs ...`) anything else
is only parsed. A `python` block that starts with `import onnxfix` is run. A page's lines share one folder.
"""

import re
import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest

from onnxfix import cli, config
from onnxfix.report import reference
from tests.cli.support import onnxfix
from tests.rules.quantization.quantizer import quantized
from tests.support import SAMPLES, model, random

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("*/README.md")]
LOG = "[E] [TRT] INVALID_ARGUMENT: getPluginCreator could not find plugin NonZero version 1\n"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def commands(page):
    """Each line from `onnxfix` on, and the exit statuses that it may have: none where it can't be run."""
    for language, prompt, usual in (("(?:sh|bash)", "", {0}), ("console", r"\$ ", {0, 1})):
        text = "".join(blocks(page, language)).replace("\\\n", "")
        for pipe, line in re.findall(rf"^{prompt}(.*\| *)?onnxfix (.*)", text, re.MULTILINE):
            needs_builder = re.match(r"build |.* --(build|save-engine)\b", line) and not find_spec("tensorrt_rtx")
            unrunnable = pipe or needs_builder or re.search("--build-on|--trtexec|# needs", line)
            stated = {int(status) for status in re.findall(r"# exits (\d)", line)}
            yield shlex.split(line, comments=True), set() if unrunnable else stated or usual


def scripts(page):
    return [block for block in blocks(page, "python") if block.startswith("import onnxfix\n")]


def name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [page for page in PAGES if list(commands(page)) or scripts(page)], ids=name)
def test_what_a_page_shows_works(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(SAMPLES, "sample_models", ignore=shutil.ignore_patterns("*.trt*"))
    onnx.save(model("(float[N,3,H,W] input) => (float[N,3,H,W] y) { y = Relu(input) }", 11), "model.onnx")
    if page.name == "precision.md":
        onnx.save(quantized(), "quantized.onnx")
    np.savez("inputs.npz", input=random(2, 3, 64, 64))
    Path("build.log").write_text(LOG)
    Path("onnxfix.toml").write_text(blocks(page, "toml")[0] if page.name == "configuration.md" else 'trt = "8.2"')
    for words, statuses in commands(page):
        if statuses:
            run = onnxfix(shlex.join(words))
            assert run.status in statuses, (words, run.out, run.err)
        else:
            cli.commands.commands[words[0]].make_context(words[0], words[1:])
    for script in scripts(page):
        exec(script, {})


def test_the_config_examples_load_and_every_key_is_listed(tmp_path):
    page = ROOT / "docs/configuration.md"
    for block in blocks(page, "toml"):
        (tmp_path / "example.toml").write_text(block)
        assert config.load(tmp_path / "example.toml").models
    keys = [name.replace("_", "-") for name in config._MODEL_KEYS | config._TOP_KEYS]
    assert [key for key in keys if f"`{key}`" not in page.read_text()] == []


def test_every_flag_is_documented():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    flags = {option.opts[-1] for command in cli.commands.commands.values() for option in command.params}
    assert [
        flag for flag in flags if flag.startswith("--") and not re.search(rf"{flag}(?![\w-])|--no{flag[1:]}", text)
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", ["rules.md", "operators.md"])
def test_the_generated_reference_is_current(page):
    is_current = (ROOT / "docs" / page).read_text(encoding="utf-8") == reference.pages()[page]
    assert is_current, "run `make docs`"
