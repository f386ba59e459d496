"""The functions that a test has to enter for a patch to make any difference to it."""

import ast
from collections.abc import Collection, Iterator

from patchjudge.code.change import FileChange
from patchjudge.code.python import statements
from patchjudge.code.trees import Function, definitions, logic
from patchjudge.verify.checks.case import Case

Place = tuple[str, str]
"""A file and a function in it. With no name, any function of the file."""


def changed_places(case: Case) -> set[Place] | None:
    """None if the change can act without one of its file's functions being entered, as a constant or a template can."""

    def find() -> set[Place] | None:
        if case.other_changes or not all(_is_within_functions(edit) for edit in case.edits if edit.before):
            return None
        if any(_overrides_unseen(edit, case.project.sources.values()) for edit in case.edits if edit.before):
            return None
        return {place for edit in case.edits if edit.before for place in _places(edit)}

    return case.project.once(("changed", case.code), find)


def _is_within_functions(edit: FileChange) -> bool:
    """It may also add imports."""
    before, after = (_less_functions(statements(b"".join(lines))) for lines in (edit.before, edit.after))
    return _imported(before) <= _imported(after) and logic(before) == logic(after)


def _overrides_unseen(edit: FileChange, sources: Collection[str]) -> bool:
    """A class with no constructor of its own can be used, through what it inherits, without entering its file."""
    old = {name for name, _ in definitions(edit.old_tree)}
    return any(
        method.endswith("__") or any(f"def {method}(" in source for source in sources)
        for owner, _, method in (scope.rpartition(".") for scope in edit.scopes - old)
        if owner in old and old.isdisjoint((f"{owner}.__init__", f"{owner}.__new__"))
    )


def _less_functions(body: list[ast.stmt]) -> list[ast.stmt]:
    for node in body:
        if isinstance(node, ast.ClassDef):
            node.body = _less_functions(node.body)
    return [node for node in body if not isinstance(node, Function)]


def _imported(body: list[ast.stmt]) -> set[tuple[str | None, str]]:
    imports = (node for top in body for node in ast.walk(top) if isinstance(node, ast.Import | ast.ImportFrom))
    return {(getattr(node, "module", None), ast.unparse(name)) for node in imports for name in node.names}


def _places(edit: FileChange) -> Iterator[Place]:
    """A new method or function may take over from an inherited or imported one. Others are reached through callers."""
    before = b"".join(edit.before)
    old = {name for _, name in functions(edit.path, before).values()}
    for scope in filter(None, edit.scopes):
        if scope in old:
            yield edit.path, scope
        elif "." in scope or scope.encode() in before:
            yield edit.path, ""


def functions(path: str, source: bytes) -> dict[ast.stmt, Place]:
    return {node: (path, name) for name, node in definitions(statements(source)) if isinstance(node, Function)}
