"""Where a plugin comes from: a known project's library, from data/plugin_libraries.toml, or TensorRT itself."""

from dataclasses import dataclass
from functools import cache

from .records import DATA, as_record, read_toml
from .releases import releases
from .versions import RTX


@dataclass(frozen=True)
class PluginLibrary:
    project: str
    file: str
    source: str
    plugins: list[str]


@cache
def plugin_libraries() -> list[PluginLibrary]:
    return [as_record(PluginLibrary, entry) for entry in read_toml(DATA / "plugin_libraries.toml")["library"]]


def library_of(plugin: str) -> str:
    """Such as "mmdeploy's libmmdeploy_tensorrt_ops.so". Empty where no known project has the plugin."""
    return " or ".join(f"{each.project}'s {each.file}" for each in plugin_libraries() if plugin in each.plugins)


def releases_shipping(plugin: str) -> str:
    """Such as "8.0 to 10.16". Empty where it is none of NVIDIA's own plugins."""
    names = [release.name for release in releases() if plugin in release.plugins and release.version != RTX]
    return " to ".join(dict.fromkeys(names[:1] + names[-1:]))
