"""Imports run one way. Those inside functions and under TYPE_CHECKING count too."""

import ast
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import pytest

from onnxfix.engine.rule import all_rules

ROOT = Path(__file__).parent.parent
FILES = {
    ".".join((*prefix, *path.relative_to(ROOT).with_suffix("").parts)).removesuffix(".__init__"): path
    for folder, prefix in (("onnxfix", ()), ("rules", ("onnxfix",)))
    for path in sorted((ROOT / folder).rglob("*.py"))
}
# From the bottom up. A part imports only itself and the parts of the lines above.
LAYERS = """
    results ops shell narrowing
    errors
    settings cleanup
    scratch targets command_line
    child model
    facts logs
    engine
    idioms
    rules
    verify
    builders precision
    request search
    files
    proof
    writing workaround reduction
    report
    api config
    explain hook
    cli
    __main__
"""
LAYER = {part: level for level, line in enumerate(LAYERS.strip().splitlines()) for part in line.split()}


def part_of(module):
    return module.split(".")[1]


def imports_of(module):
    path = FILES[module]
    package = module.split(".") if path.name == "__init__.py" else module.split(".")[:-1]
    found = set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) - node.level + 1] if node.level else []
            source = ".".join(filter(None, [*start, node.module]))
            inner = (f"{source}.{alias.name}" for alias in node.names)
            found.update(name if name in FILES else source for name in inner)
    return found & FILES.keys() - {module}


IMPORTS = {module: imports_of(module) for module in FILES}
IN_RULES = [module for module in FILES if module.startswith("onnxfix.rules.") and FILES[module].name != "__init__.py"]
HELPERS = {module for module in IN_RULES if FILES[module].name.startswith("_")}
RULES = [module for module in IN_RULES if module not in HELPERS]


def test_no_module_is_part_of_a_cycle():
    assert len(list(TopologicalSorter(IMPORTS).static_order())) == len(FILES)


def test_every_part_has_a_layer():
    assert {part_of(module) for module in FILES if module != "onnxfix"} == LAYER.keys()


def test_a_part_imports_only_lower_layers():
    upward = [
        (module, used)
        for module in FILES.keys() - {"onnxfix"}
        for used in IMPORTS[module]
        # The package's own front imports the whole of it.
        if used == "onnxfix" or (part_of(used) != part_of(module) and LAYER[part_of(used)] >= LAYER[part_of(module)])
    ]
    assert not upward


@pytest.mark.parametrize("part", ["verify", "builders", "explain", "report", "cli", "api"])
def test_rules_are_below(part):
    assert LAYER["rules"] < LAYER[part]


def test_nothing_imports_a_rule():
    assert not [(module, used) for module in FILES for used in IMPORTS[module] if used in RULES]


def test_a_helper_serves_only_its_own_folder():
    pairs = [(module, used) for module in FILES for used in IMPORTS[module] & HELPERS]
    assert pairs
    assert not [(module, used) for module, used in pairs if FILES[module].parent != FILES[used].parent]


def test_each_file_in_rules_is_a_helper_or_is_named_after_its_id():
    ids = {module: getattr(import_module(module), "ID", None) for module in IN_RULES}
    assert {module: ids[module] for module in RULES} == {m: FILES[m].stem.replace("_", "-") for m in RULES}
    assert not [module for module in HELPERS if ids[module]]
    assert {ids[module] for module in RULES} <= all_rules().keys()
