import pytest

from onnxfix.model import reader


@pytest.fixture
def skim(monkeypatch):
    """Treat every file as a large one, whose weights stay on disk."""
    monkeypatch.setattr(reader, "SMALL_FILE_BYTES", 0)
