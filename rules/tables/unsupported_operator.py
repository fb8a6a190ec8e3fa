"""The release has no importer for an operator.

Up to 7.0 TensorRT prints `No importer registered for op`. From 7.1 it looks for a plugin of that name, and prints
`Plugin not found`. That nearly always means an unsupported operator, not a missing library.

`repair` rewrites the operator with older ones where it can. The plugins that ship with each release are known; declare
your own with `--plugin NAME`.
"""

from collections.abc import Iterator

from onnxfix import ops
from onnxfix.engine import Context, Node, Problem
from onnxfix.targets import Target
from onnxfix.targets.plugin_libraries import library_of, releases_shipping

ID = "unsupported-operator"

_NO_PLUGIN = "Plugin not found, are the plugin name, version, and namespace correct?"


def concerns(kind: str, target: Target) -> bool:
    return kind not in target.operators


def find(node: Node, ctx: Context) -> Iterator[Problem]:
    target = ctx.target
    if node.op in target.operators or node.body:
        return
    is_standard = node.schema is not None
    is_declared = node.op in ctx.options.plugins
    is_shipped = node.op in target.plugins and not is_standard
    message = f"{target} has no {node.op} operator."
    advice = "Leave it out of the exported model, or compute it with other operators."

    if is_standard and target.has("static-checks"):  # from 9.1 it is refused outright, whatever the plugins
        error = f"In function check{node.op}: [8] false"
    elif not target.has("plugin-fallback"):
        # TensorRT-RTX still looks for a plugin, and never has one.
        error = _NO_PLUGIN if target.is_rtx else f"No importer registered for op: {node.op}"
    elif is_declared or is_shipped:
        return
    else:
        error = _NO_PLUGIN
        declare = f"declare it with --plugin {node.op}."
        if is_standard:
            message += ' It reports that as "Plugin not found", though no library is missing.'
        elif shipping := releases_shipping(node.op):
            message += f" It is a plugin that TensorRT {shipping} ships."
        if library := library_of(node.op):
            advice = f"It is a plugin in {library}. Build that for this release, load it, and {declare}"
        elif node.op not in ops.SIZED_BY_DATA:  # no plugin of these releases can give such a size
            advice += f" If you have a plugin for it, {declare}"

    if is_declared:
        message += " Its parser does not look for a plugin in its place."
    yield Problem(message, error, advice)
