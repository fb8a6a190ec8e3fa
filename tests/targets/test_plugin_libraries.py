import onnx
import pytest

from onnxfix.targets.plugin_libraries import plugin_libraries, releases_shipping
from tests.support import errors, model


def custom(op):
    return model(f"(float[N,3] x) => (float[N,3] y) {{ a = local.{op}(x) y = Relu(a) }}")


@pytest.mark.parametrize("library", plugin_libraries(), ids=lambda library: library.project)
def test_check_names_a_known_project_s_library(library):
    plugin = library.plugins[0]
    (error,) = errors(custom(plugin), "10.3")
    assert f"{library.project}'s {library.file}" in error.advice and f"--plugin {plugin}" in error.advice


def test_no_library_claims_what_onnx_or_tensorrt_has():
    plugins = [plugin for library in plugin_libraries() for plugin in library.plugins]
    assert not [plugin for plugin in plugins if onnx.defs.has(plugin) or releases_shipping(plugin)]


def test_check_names_the_releases_that_ship_a_plugin():
    (error,) = errors(custom("NMS_TRT"), "11.0")
    assert "TensorRT 5.1 to 10.16 ships" in error.message
