import pytest

from tests.builders.conftest import trtexec  # noqa: F401
from tests.cli.support import enter_project


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    enter_project(tmp_path, monkeypatch)


@pytest.fixture
def no_builder(monkeypatch):
    monkeypatch.setattr("onnxfix.builders.trtexec.search", lambda machine: iter(()))
    monkeypatch.setattr("onnxfix.builders.python_api.search", lambda: iter(()))
