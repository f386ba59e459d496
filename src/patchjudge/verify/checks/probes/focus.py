"""What a change touches, and what its code suggests trying."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from patchjudge.code.change import FileChange
from patchjudge.code.python import statements
from patchjudge.code.trees import Definition, Function, definitions, first_line, is_docstring, logic, span
from patchjudge.verify.checks.probes.execution import Place
from patchjudge.verify.checks.probes.statements import callee

Scope = tuple[str, str]
"""A file, and a function or class in it as `Class.method`. Code outside any has the empty name."""

_MOST_HINTS, _MOST_CALLERS = 40, 12


@dataclass(frozen=True)
class Focus:
    """The code that a set of probes is aimed at."""

    scopes: tuple[Scope, ...]
    constants: tuple[str, ...] = ()
    """As Python source."""
    types: tuple[str, ...] = ()

    @classmethod
    def of(cls, changes: Iterable[FileChange]) -> "Focus":
        scopes: dict[Scope, None] = {}
        added: list[ast.AST] = []
        for change in changes:
            scopes |= dict.fromkeys((change.path, name) for name in _changed_scopes(change))
            lines = {index + 1 for hunk in change.hunks for index in hunk.new}
            added += [node for node in _code(change.tree) if getattr(node, "lineno", 0) in lines]
        return cls(tuple(sorted(scopes)), _constants(added), _types(added))

    @property
    def names(self) -> list[str]:
        """Those of the changed definitions that tell them from others."""
        names = (name for _, scope in self.scopes for name in scope.split("."))
        return sorted({name for name in names if name and not name.endswith("__")})

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys(path for path, _ in self.scopes))

    def places(self, sources: Mapping[str, str]) -> list[Place]:
        """One for each scope. A scope that `sources` lacks stands for its class, or else for its file."""
        found = []
        for path, scope in self.scopes:
            known = dict(definitions(statements(sources.get(path, ""))))
            node = known.get(scope) or known.get(scope.rpartition(".")[0])
            found.append(Place(path, first_line(node), span(node)[1]) if node else Place(path, 1, sys.maxsize))
        return found

    def code(self, sources: Mapping[str, str]) -> list[Function]:
        found = ((path, *each) for path in self.paths for each in definitions(statements(sources.get(path, ""))))
        return [node for path, name, node in found if (path, name) in self.scopes and isinstance(node, Function)]

    def widened(self, sources: Mapping[str, str]) -> "Focus":
        """With the constants and types of the whole functions, after those of the changed lines."""
        around = list(_code(self.code(sources)))
        constants, types = (*self.constants, *_constants(around)), (*self.types, *_types(around))
        return Focus(self.scopes, *(tuple(dict.fromkeys(each))[:_MOST_HINTS] for each in (constants, types)))

    def words(self, sources: Mapping[str, str]) -> frozenset[str]:
        """The longer names and words in the changed functions, such as the settings that they read."""
        nodes = list(_code(self.code(sources)))
        texts = (str(getattr(node, "attr", "") or getattr(node, "id", "")) for node in nodes)
        return frozenset(re.findall(r"[A-Za-z_]\w{4,}", " ".join([*texts, *_constants(nodes), *self.constants])))

    def options(self, sources: Mapping[str, str]) -> list[str]:
        """The keyword arguments that the changed functions take."""
        names = []
        for function in self.code(sources):
            parameters = function.args
            optional = parameters.args[len(parameters.args) - len(parameters.defaults) :]
            names += [each.arg for each in (*optional, *parameters.kwonlyargs)]
            if parameters.kwarg:
                names += re.findall(rf"\b{parameters.kwarg.arg}\.(?:get|pop)\('(\w+)'", ast.unparse(function))
        return list(dict.fromkeys(names))

    def callers(self, sources: Mapping[str, str]) -> list[Scope]:
        """The public functions and methods of the changed files that lead to the change, the nearest first."""
        found: dict[Scope, None] = {}
        for path in self.paths:
            functions = [
                each for each in definitions(statements(sources.get(path, ""))) if isinstance(each[1], Function)
            ]
            calls = {name: set(map(callee, ast.walk(node))) for name, node in functions}
            reached = dict.fromkeys(scope for own, scope in self.scopes if own == path and scope in calls)
            for _ in range(3):
                called = {name.rpartition(".")[2] for name in reached}
                reached |= dict.fromkeys(name for name, callees in calls.items() if callees & called)
            found |= dict.fromkeys((path, name) for name in reached if not name.rpartition(".")[2].startswith("_"))
        return list(found)[:_MOST_CALLERS]


def _changed_scopes(change: FileChange) -> Iterator[str]:
    """The functions whose meaning changed. A changed variable stands for the functions that use it."""
    before, after = (dict(definitions(statements(b"".join(lines)))) for lines in (change.before, change.after))
    for scope in sorted(change.scopes):
        old, new = before.get(scope), after.get(scope)
        if isinstance(old, Function) and isinstance(new, Function):
            if _imports(old) != _imports(new) or logic([old]) != logic([new]):
                yield scope
        elif isinstance(old or new, Function):
            if old or not _is_new_helper(scope, change):
                yield scope
        elif not scope or (old and new):
            yield from _users(scope, change, before)


def _is_new_helper(scope: str, change: FileChange) -> bool:
    """Such a function acts only through its callers, which changed too. Any other may override an inherited one."""
    owner, _, name = scope.rpartition(".")
    if name.encode() in b"".join(change.before):
        return False
    return not owner or (not name.endswith("__") and f".{name}(".encode() in b"".join(change.after))


def _users(scope: str, change: FileChange, before: Mapping[str, Definition]) -> Iterator[str]:
    """For changes outside functions: the few functions that use the changed variables, or else the whole scope."""

    def variables(lines: list[bytes]) -> set[str]:
        body = statements(b"".join(lines))
        body = dict(definitions(body))[scope].body if scope else body
        idle = (Function, ast.ClassDef, ast.Import, ast.ImportFrom)
        return {ast.unparse(node) for node in body if not (isinstance(node, idle) or is_docstring(node))}

    changed = variables(change.before) ^ variables(change.after)
    names = {found[0] for source in changed if (found := re.match(r"\w+", source))}
    used = re.compile(rf"\b({'|'.join(sorted(names))})\b")
    functions = {name: node for name, node in before.items() if isinstance(node, Function)}
    users = [name for name, node in functions.items() if names and used.search(ast.unparse(node))]
    if users and len(users) <= 4 and not scope:
        yield from users
    elif changed and (scope or any(name.encode() in b"".join(change.before) for name in names)):
        yield scope


def _imports(function: Function) -> list[str]:
    return [ast.unparse(node) for node in ast.walk(function) if isinstance(node, ast.Import | ast.ImportFrom)]


def _code(body: Sequence[ast.stmt]) -> Iterator[ast.AST]:
    """Every node but those of docstrings and of messages that are raised."""
    waiting: list[ast.AST] = list(reversed(body))
    while waiting:
        if not (is_docstring(node := waiting.pop()) or isinstance(node, ast.Raise)):
            yield node
            waiting += reversed(list(ast.iter_child_nodes(node)))


def _constants(nodes: Iterable[ast.AST]) -> tuple[str, ...]:
    """A number comes with its neighbours, so that both sides of a comparison with it are tried."""
    found: list[object] = []
    for node in nodes:
        match node:
            case ast.Constant(bool()):
                pass
            case ast.Constant(int() as number) if 1 < number < 10**4:
                found += [number, number + 1, number - 1]
            case ast.Constant(str() | bytes() as text) if 0 < len(text) <= 40:
                found.append(text)
    return tuple(dict.fromkeys(map(repr, found)))[:_MOST_HINTS]


def _types(nodes: Iterable[ast.AST]) -> tuple[str, ...]:
    names = (node.id if isinstance(node, ast.Name) else getattr(node, "attr", "") for node in nodes)
    classes = (name.removeprefix("is_") for name in names)
    return tuple(dict.fromkeys(name for name in classes if name[:1].isupper()))[:_MOST_HINTS]
