import shlex
import sys
from pathlib import Path

import pytest

from onnxfix.builders import trtexec as trtexec_module

STAND_INS = Path(__file__).parent / "stand_ins"


@pytest.fixture(autouse=True)
def no_installed_trtexec(monkeypatch, tmp_path):
    """The usual places are the test's own folders, whatever this computer has."""
    places = (str(tmp_path / "bin/trtexec"), str(tmp_path / "usual/trtexec"))
    monkeypatch.setattr(trtexec_module, "USUAL_PLACES", places)


@pytest.fixture
def trtexec(tmp_path):
    """Install a stand-in for a release, and return its path."""

    def install(release, folder="bin"):
        path = tmp_path / folder / "trtexec"
        path.parent.mkdir(exist_ok=True)
        words = shlex.join([sys.executable, "-IS", str(STAND_INS / "trtexec.py"), release])
        path.write_text(f'#!/bin/sh\nexec {words} "$@"\n')
        path.chmod(0o755)
        return str(path)

    return install


@pytest.fixture
def tensorrt(tmp_path, monkeypatch):
    """Make `import tensorrt` find a stand-in for a release."""

    def install(release, gpu=True):
        source = (STAND_INS / "tensorrt.py").read_text().replace('"RELEASE"', repr(release))
        (tmp_path / "site").mkdir()
        (tmp_path / "site/tensorrt.py").write_text(source.replace("_HAS_GPU = True", f"_HAS_GPU = {gpu}"))
        monkeypatch.syspath_prepend(tmp_path / "site")

    return install
