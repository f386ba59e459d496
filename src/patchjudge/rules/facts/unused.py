"""Names that a patch defines and nothing outside the patch uses."""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from patchjudge.code import trees
from patchjudge.code.change import FileChange
from patchjudge.code.code import NAME
from patchjudge.code.lines import CodeLine
from patchjudge.code.paths import Language, Role
from patchjudge.rules.context import PatchContext, once

_FOUND_BY_OTHERS = re.compile(r"\s*+(module\.exports|func \(|func (init|main)\b|.*\bmain\(|.*::)")
_PUBLIC = re.compile(r"\s*+(pub|public|export|func [A-Z])")
_BINDS = re.compile(r"\s*+\$?\w++ = ")
_DECLARES = re.compile(r"\s*+(\w++ := |([\w<>:*&]++ ){1,5}[*&]?\w++(: \S++)? = )")
_THROWAWAY = re.compile(r"(?i)unused|dummy|no_?op|placeholder|workaround|(^|_)(fix|fixed|patched|corrected|v2)(_|$)")


class Unused(NamedTuple):
    kind: Literal["function", "class", "variable", "import"]
    name: str
    span: tuple[int, int]
    sure: bool
    """Otherwise lines that are not at hand might use it, though the task shows no sign of that."""
    harmless: bool = True
    """Running its statement does nothing else."""
    used_by_patch: bool = False
    """Other added lines use it. Whatever effect it has, it has through them."""


@once
def unused(subject: PatchContext) -> dict[FileChange, list[Unused]]:
    return {
        change: [*_definitions(subject, change), *_variables(subject, change), *_imports(subject, change)]
        for change in subject.code
    }


def _is_new(subject: PatchContext, change: FileChange, name: str) -> bool:
    """No line but the patch's own added source is known to mention it."""
    if name.startswith("__") or name in subject.brief.known_words or name in change.removed.words:
        return False
    if change.added.file_words[name] > change.added.words[name]:
        return False
    return name not in _mentioned_outside_source(subject)


@once
def _mentioned_outside_source(subject: PatchContext) -> frozenset[str]:
    return frozenset(NAME.findall("\n".join(change.added.text for change in subject.of(Role.TEST, Role.CONFIG))))


def _definitions(subject: PatchContext, change: FileChange) -> Iterator[Unused]:
    added = change.added
    for node in added.find(*trees.DEFINITIONS):
        line = added.at[node.lineno]
        # Without all of its body here, it is an old definition under a new name.
        complete = bool(node.name and node.body) and not trees.unseen(node.body[-1])
        registered = node.decorator_list or getattr(node, "bases", None) or _FOUND_BY_OTHERS.match(line.bare)
        if not complete or registered or not _is_new(subject, change, node.name):
            continue
        sure = _is_local(change, node, line)
        if sure or (_is_stray_method(subject, node.name) if line.indent else not _may_be_new_interface(subject)):
            kind: Literal["class", "function"] = "class" if isinstance(node, ast.ClassDef) else "function"
            yield Unused(kind, node.name, trees.span(node), sure, used_by_patch=subject.names[node.name] > 1)


def _is_local(change: FileChange, node: trees.Definition, line: CodeLine) -> bool:
    if not change.python:
        return line.bare.lstrip().startswith("private " if line.indent else "static ")
    return isinstance(change.added.parent(node), trees.Function) or (node.name.startswith("_") and not line.indent)


def _is_stray_method(subject: PatchContext, name: str) -> bool:
    """A method can override another, or belong to a family that is found by name, such as `_print_Add`."""
    brief = subject.brief
    if _THROWAWAY.search(name):
        return True
    if not name.startswith("_") or name.split("_")[1] in brief.known_prefixes:
        return False
    return bool(brief.reference) and not any(change.added.mentions("def ") for change in brief.reference)


@once
def _may_be_new_interface(subject: PatchContext) -> bool:
    brief = subject.brief
    if not brief.reference:
        return not brief.reports_defect or all(change.new and "/" not in change.path for change in subject.code)
    return any(
        change.added.at[node.lineno].indent == 0 and node.name not in change.removed.words and node.name[:1] != "_"
        for change in brief.reference
        for node in change.added.find(*trees.DEFINITIONS)
    )


def _variables(subject: PatchContext, change: FileChange) -> Iterator[Unused]:
    added = change.added
    binds = _BINDS if change.language in (Language.PYTHON, Language.RUBY, Language.PHP) else _DECLARES
    for node in added.find(ast.Assign):
        target, line = node.targets[0], added.at[node.lineno]
        if not isinstance(target, ast.Name) or target.id == "_":
            continue
        if (used := subject.names[target.id] > 1) and line.indent:
            continue
        if not _is_new(subject, change, target.id) or len(node.targets) > 1:
            continue
        if not binds.match(line.bare) or isinstance(added.parent(node), ast.ClassDef):
            continue
        function = added.function_of(node)
        sure = function is not None and (added.tree is not None or _ends_here(change, function))
        harmless = isinstance(node.value, ast.Lambda) or not any(
            isinstance(part, ast.Call | ast.Await | ast.Yield) for part in trees.walk(node.value)
        )
        if sure or (harmless and (used or _looks_spare(subject, change, target.id, line))):
            yield Unused("variable", target.id, trees.span(node), sure, harmless, used)


def _looks_spare(subject: PatchContext, change: FileChange, name: str, line: CodeLine) -> bool:
    """Setting a flag or overriding a class attribute is a real fix, and hunks do not show who reads either."""
    if _THROWAWAY.search(name):
        return True
    if (change.python and line.indent == 4) or _PUBLIC.match(line.bare):
        return False
    return name.startswith("_") or (bool(subject.brief.reference) and not line.indent)


def _ends_here(change: FileChange, function: trees.Function) -> bool:
    """The run of added lines holds the whole function."""
    return isinstance(function.body[-1], ast.Return) if change.python else not trees.unseen(function.body[-1])


def _imports(subject: PatchContext, change: FileChange) -> Iterator[Unused]:
    for node in change.added.find(*trees.IMPORTS):
        line, bound = change.added.at[node.lineno], trees.bound_by(node)
        if change.path.endswith("__init__.py") or "__future__" in line.bare or "noqa" in line.comment:
            continue
        own = Counter(NAME.findall(line.code))
        used = {name for name in bound if change.added.words[name] > max(own[name], 1)}
        spare = [name for name in bound if name in used or (name != "*" and _is_new(subject, change, name))]
        harmless = spare == bound and not any(name in change.removed.words for name in bound)
        for name in spare:
            yield Unused("import", name, trees.span(node), change.added.file is not None, harmless, name in used)
