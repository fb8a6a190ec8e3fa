"""What a rule is, and how rules are found. docs/architecture.md says how to write one."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

from ..errors import OnnxfixError
from ..targets import Target
from .declarations import check_declarations, is_rule, read_operators
from .problem import Problem, Replacement

Find = Callable[..., Iterable[Problem]]

# The rules whose findings or fixes the engine makes itself.
INTERNAL_ERROR = "internal-error"
OPSET_LIMIT = "opset-limit"
UNUSED_NODE = "unused-node"


@dataclass(frozen=True, eq=False)
class Rule:
    """What a rule module declares. The engine hands each hook what docs/architecture.md lists for it."""

    id: str
    doc: str
    ops: frozenset[str] | None  # None for every operator
    cost: int
    always: bool
    general: bool
    once: bool
    first: bool
    changes_results: bool
    concerns: Callable[[str, Target], object] | None
    find: Find | None
    fix: Callable[..., Replacement] | None
    find_in_model: Find | None
    fix_model: Callable[..., Iterable[str]] | None

    @classmethod
    def of(cls, module: ModuleType) -> Rule:
        names = vars(module)
        check_declarations(names)
        return cls(
            id=module.ID,
            doc=inspect.cleandoc(module.__doc__ or module.ID),
            ops=read_operators(names["OPS"]) if "OPS" in names else None,
            cost=names.get("COST", 50),
            always=names.get("ALWAYS", False),
            general=names.get("GENERAL", "find" not in names),
            once=names.get("ONCE", False),
            first=names.get("FIRST", False),
            changes_results=names.get("CHANGES_RESULTS", False),
            concerns=names.get("concerns"),
            find=names.get("find"),
            fix=names.get("fix"),
            find_in_model=names.get("find_in_model"),
            fix_model=names.get("fix_model"),
        )

    @property
    def summary(self) -> str:
        return self.doc.partition("\n")[0]

    @property
    def why_not_forced(self) -> str:
        """Empty for a fix that `--force` can apply: one that is exact, and does not rest on a finding of its own."""
        if self.fix is None:
            return "it fixes the model as a whole, where that is needed" if self.fix_model else "it has no fix"
        if self.changes_results:
            return "its fix changes the results"
        if self.find and not self.general:
            return "its fix is right only for the fault that it finds"
        return ""


def _modules(name: str, load: Callable[[], ModuleType]) -> Iterator[ModuleType]:
    """A module and, if it is a package, the public modules below it."""
    try:
        module = load()
    except Exception as error:
        raise OnnxfixError(f"the rule module {name} can't be imported: {type(error).__name__}: {error}") from error
    if not isinstance(module, ModuleType):
        raise OnnxfixError(f"the entry point {name} in the group onnxfix.rules must name a module or a package")
    yield module
    for folder in getattr(module, "__path__", ()):
        for path in sorted(Path(folder).iterdir()):
            if not path.name.startswith(("_", ".")) and (path.suffix == ".py" or (path / "__init__.py").exists()):
                inner = f"{module.__name__}.{path.stem}"
                yield from _modules(inner, partial(import_module, inner))


@cache
def all_rules() -> dict[str, Rule]:
    """Every installed rule by id, cheapest fix first. An entry point names a rule module, or a package of them."""
    rules: dict[str, Rule] = {}
    for entry in entry_points(group="onnxfix.rules"):
        for module in _modules(entry.value, entry.load):
            if not is_rule(vars(module)):
                continue
            try:
                rule = Rule.of(module)
            except ValueError as error:
                raise OnnxfixError(f"the rule module {module.__name__} is not valid: {error}") from None
            if rules.setdefault(rule.id, rule) is not rule:
                raise OnnxfixError(f"two installed rules have the id {rule.id!r}; one is {module.__name__}")
    if INTERNAL_ERROR not in rules:  # with no rules, every model would pass
        raise OnnxfixError("the built-in rules were not found: install onnxfix with pip")
    return {rule.id: rule for rule in sorted(rules.values(), key=lambda rule: (rule.cost, rule.id))}


def find_rule(rule_id: str) -> Rule:
    rules = all_rules()
    if rule_id not in rules:
        from difflib import get_close_matches

        guess = "".join(f"did you mean {name}? " for name in get_close_matches(rule_id, rules, 1))
        raise OnnxfixError(f"unknown rule {rule_id!r}: {guess}`onnxfix rules` lists them")
    return rules[rule_id]


@cache
def rules_for(kind: str) -> list[Rule]:
    """The rules that look at single nodes of this kind."""
    on_nodes = (rule for rule in all_rules().values() if rule.find or rule.fix)
    return [rule for rule in on_nodes if rule.ops is None or kind in rule.ops]


@cache
def finders(kind: str, target: Target) -> list[tuple[Rule, Find]]:
    concerned = (rule for rule in rules_for(kind) if rule.concerns is None or rule.concerns(kind, target))
    return [(rule, rule.find) for rule in concerned if rule.find]
