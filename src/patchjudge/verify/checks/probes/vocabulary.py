"""The values that a project's own tests and examples use, by the place where they use them."""

import ast
import builtins
import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from patchjudge.verify.checks.probes.statements import callee, names_in, names_nothing

LOOSE_KEYS = ("operand", "factor", "index", "for", "result")
"""The keys of slots that say nothing of their values' types."""
_LONGEST_VALUE, _LONGEST_TEXT, _LONGEST_COMMON = 120, 600, 24
_BUILTINS = frozenset(dir(builtins))
_LIBRARY_MODULES = sys.stdlib_module_names - {"this", "antigravity"}


class Slot(NamedTuple):
    """A place for a value in a statement."""

    node: ast.expr
    parent: ast.AST
    key: str
    """Values with the same key can often stand in for each other, as the second arguments of one function can."""


class Value(NamedTuple):
    source: str
    path: str
    """The file whose imports and variables it uses."""


def slots_in(node: ast.AST, key: str = "") -> Iterator[Slot]:
    """The inputs of a statement, from the outside in. Arguments of private functions are not the user's to choose."""
    for child, own in _inputs(node, key):
        if isinstance(child, ast.expr) and own and not isinstance(child, ast.Starred | ast.Lambda):
            yield Slot(child, node, own)
        if not isinstance(child, ast.JoinedStr):
            yield from slots_in(child, own)


def _inputs(node: ast.AST, key: str) -> Iterable[tuple[ast.AST, str]]:
    """Each child with its key. A child with no key is no input, though it may hold some."""
    match node:
        case ast.Call(function, arguments, keywords):
            name = callee(node)
            if name.startswith("_") and not name.endswith("__"):
                return []
            positional = [(value, f"{name}({min(index, 3)}") for index, value in enumerate(arguments)]
            return [(function, ""), *positional, *((keyword, "") for keyword in keywords)]
        case ast.keyword(name, value):
            return [(value, f"{name}=" if name else "")]
        case ast.Assign([ast.Name(name) | ast.Attribute(attr=name)], value):
            return [(value, f"{name}=")]
        case ast.BinOp(left, operator, right):
            own = "factor" if isinstance(operator, ast.Mult | ast.Pow | ast.Sub) else "operand"
            return [(left, own), (right, own)]
        case ast.List(items) | ast.Tuple(items) | ast.Set(items) if key:
            return [(item, f"{key}[]") for item in items]
        case ast.Dict(keys, values):
            pairs = [(name, value) for name, value in zip(keys, values, strict=True) if name]
            return [each for name, value in pairs for each in ((name, f"{key}{{}}"), (value, f"{ast.unparse(name)}:"))]
        case ast.Subscript(value, ast.Constant() as index, ast.Load()):
            return [(value, ""), (index, "index")]
        case ast.Attribute(ast.Call() | ast.BinOp() as receiver, name):
            return [(receiver, f".{name}")]
        case ast.For(_, iterable, body) | ast.comprehension(_, iterable, body):
            return [(iterable, "for"), *((each, "") for each in body)]
        case ast.Return(ast.expr() as value) | ast.Assign(_, value):
            return [(value, "result")]
    return [(child, "") for child in ast.iter_child_nodes(node)]


@dataclass
class Vocabulary:
    """Each table keeps the order in which things were met, so that a seeded choice from it is always the same."""

    package: str = ""
    """The top package of the changed code."""
    values: defaultdict[str, dict[Value, None]] = field(default_factory=lambda: defaultdict(dict))
    """By the key of a slot."""
    options: defaultdict[str, dict[Value, None]] = field(default_factory=lambda: defaultdict(dict))
    """`name=value`, by the function that it was passed to."""
    instances: defaultdict[str, dict[Value, None]] = field(default_factory=lambda: defaultdict(dict))
    """Calls, by the function or class that they call."""
    settings: defaultdict[str, dict[Value, None]] = field(default_factory=lambda: defaultdict(dict))
    """Statements that assign to an attribute or an item, by the variable that they alter."""
    contexts: dict[Value, None] = field(default_factory=dict)
    """What `with` statements enter."""
    files_using: Counter[str] = field(default_factory=Counter)
    _first_use: dict[str, Value] = field(default_factory=dict)
    _definitions: defaultdict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))

    def add(self, path: str, body: list[ast.stmt]) -> None:
        common: dict[str, None] = {}
        for top in body:
            for node in ast.walk(top):
                self._note(path, node)
            for node, _, key in slots_in(top):
                longest = _LONGEST_TEXT if names_nothing(node) else _LONGEST_VALUE
                if (source := _short(node, longest)) is not None:
                    self.values[key][Value(source, path)] = None
                    if isinstance(node, ast.Call):
                        self.instances[callee(node)][Value(source, path)] = None
                    if len(source) <= _LONGEST_COMMON and source[-1] not in "'\"":
                        common[source] = None
                        self._first_use.setdefault(source, Value(source, path))
        self.files_using.update(common.keys())

    def extended(self) -> "Vocabulary":
        """A copy that takes further definitions, and leaves this one as it is."""
        return replace(
            self, _definitions=defaultdict(dict, {path: dict(each) for path, each in self._definitions.items()})
        )

    def common(self, count: int) -> list[Value]:
        """The short values that most files use, the commonest first."""
        return [self._first_use[source] for source, _ in self.files_using.most_common(count)]

    def imports_of(self, path: str) -> list[str]:
        return [each for each in self._definitions.get(path, {}).values() if each.startswith(("import ", "from "))]

    def define(self, path: str, name: str, statement: str) -> None:
        self._definitions[path].setdefault(name, statement)

    def prelude(self, value: Value, known: Collection[str], depth: int = 0) -> list[str] | None:
        """The statements that make `value` work where only the `known` names exist. None if there are none."""
        found: list[str] = []
        for name in sorted(names_in(value.source).reads - names_in(value.source).binds - _BUILTINS):
            if name in known:
                continue
            definition = self._definitions.get(value.path, {}).get(name)
            earlier = definition and depth < 3 and self.prelude(Value(definition, value.path), known, depth + 1)
            if not (definition and isinstance(earlier, list)):
                return None
            found += [*earlier, definition]
        return list(dict.fromkeys(found))

    def any_definition(self, name: str, known: Collection[str]) -> list[str]:
        """The statements that define a name as the nearest file does. Imports go before variables."""
        found = (self.prelude(Value(name, path), known) for path, each in self._definitions.items() if name in each)
        if usable := sorted(filter(None, found), key=lambda each: not each[-1].startswith(("import ", "from "))):
            return usable[0]
        if name in _BUILTINS:
            return []
        if name in _LIBRARY_MODULES:
            return [f"import {name}"]
        return [f"import {name}" if name == self.package else f"from {self.package} import {name}"] * bool(self.package)

    def _note(self, path: str, node: ast.AST) -> None:
        match node:
            case ast.ImportFrom(str(module), aliases, 0):
                for alias in aliases:
                    self.define(path, alias.asname or alias.name, f"from {module} import {ast.unparse(alias)}")
            case ast.Import(aliases):
                for alias in aliases:
                    self.define(path, alias.asname or alias.name.partition(".")[0], f"import {ast.unparse(alias)}")
            case ast.Assign() if source := _short(node, _LONGEST_VALUE):
                for name in sorted(names_in(source).binds):
                    self.define(path, name, source)
                for name in sorted(names_in(source).alters):
                    self.settings[name][Value(source, path)] = None
            case ast.Call(keywords=keywords):
                for source in (_short(keyword, _LONGEST_VALUE) for keyword in keywords if keyword.arg):
                    if source:
                        self.options[callee(node)][Value(source, path)] = None
            case ast.withitem(ast.Call() as context, None) if source := _short(context, _LONGEST_VALUE):
                self.contexts[Value(source, path)] = None


def _short(node: ast.expr | ast.stmt | ast.keyword, longest: int) -> str | None:
    if (node.end_lineno or node.lineno) - node.lineno > longest // 30:
        return None
    source = ast.unparse(node)
    return source if len(source) <= longest else None
