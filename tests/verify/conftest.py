import itertools

import onnx.parser
import pytest


@pytest.fixture
def saved(tmp_path):
    """Write a model, given in ONNX's text syntax, and return its path."""
    numbers = itertools.count()

    def save(signature, body, opset=15, ir=8, edit=lambda model: None):
        model = onnx.parser.parse_model(f'<ir_version: {ir}, opset_import: ["": {opset}]> g {signature} {{ {body} }}')
        edit(model)
        path = tmp_path / f"{next(numbers)}.onnx"
        path.write_bytes(model.SerializeToString())
        return path

    return save
