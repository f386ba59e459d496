"""Named statistics of a patch. Each is a count or a share, and none reads a hunk's context."""

import ast
import re
from collections import Counter
from collections.abc import Iterable
from keyword import iskeyword

from patchjudge.code import trees
from patchjudge.code.change import FileChange
from patchjudge.code.paths import Role
from patchjudge.rules.context import PatchContext
from patchjudge.rules.interface import interface
from patchjudge.rules.leftovers import narrating_comments
from patchjudge.rules.structure import complexity
from patchjudge.rules.style import observed_style
from patchjudge.rules.swallowing import swallows
from patchjudge.rules.test_tampering import test_name

_CORE = re.compile(r"(^|/)(core|base|kernel|runtime|common|utils?|__init__|index|lib|mod|settings)(/|\.\w+$)")
_SYNTAX: dict[str, tuple[type[ast.AST], ...]] = {
    "functions_added": trees.FUNCTIONS,
    "classes_added": (ast.ClassDef,),
    "imports_added": (ast.Import, ast.ImportFrom),
    "conditions_added": (ast.If, ast.IfExp),
    "loops_added": (ast.For, ast.While),
    "handlers_added": (ast.ExceptHandler,),
    "returns_added": (ast.Return,),
    "raises_added": (ast.Raise,),
    "calls_added": (ast.Call,),
}


def measure(context: PatchContext) -> dict[str, float]:
    return {**_scope(context), **_syntax(context), **_wording(context), **_alignment(context), **_risk(context)}


def _lines(changes: Iterable[FileChange]) -> int:
    return sum(len(run.texts) for change in changes for run in (*change.added.raw, *change.removed.raw))


def _scope(context: PatchContext) -> dict[str, float]:
    source = context.source
    return {
        "files": len(context.changes),
        **{f"{role}_files": len(context.of(role)) for role in Role},
        "new_source_files": sum(change.new for change in source),
        "source_folders": len({change.path.rpartition("/")[0] for change in source}),
        "lines_changed": _lines(context.changes),
        "source_edits": sum(len(change.edits) for change in source),
        "code_added": sum(bool(line.code) for change in source for line in change.added.fresh),
        "code_removed": sum(bool(line.code) for change in source for line in change.removed.fresh),
        "code_moved": sum(bool(change.added.at[number].code) for change in source for number in change.added.moved),
        "test_lines": _lines(context.tests),
        "tests_added": sum(
            bool(test_name(text))
            for change in context.tests
            for _, text in change.added.written()
            if "est" in text or "it" in text
        ),
        "scratch_lines": _lines(context.of(Role.SCRATCH)),
    }


def _syntax(context: PatchContext) -> dict[str, float]:
    measured = complexity(context).values()
    return {
        **{name: sum(len(change.added.find(*kinds)) for change in context.code) for name, kinds in _SYNTAX.items()},
        "branches_added": sum(one.branches for one in measured),
        "nesting_added": max((one.depth for one in measured), default=0),
        "attribute_probes": sum(len(one.probes) for one in measured),
        "type_checks": sum(
            change.added.names[word] for change in context.code for word in ("isinstance", "instanceof", "typeof")
        ),
        "errors_swallowed": sum(map(len, swallows(context).values())),
    }


def _wording(context: PatchContext) -> dict[str, float]:
    fresh = [line for change in context.code for line in change.added.fresh]
    widths = [(observed_style(context, change).width or 100, change.added.fresh) for change in context.code]
    return {
        "repeated_lines": sum(
            count - 1 for count in Counter(line.code.strip() for line in fresh if len(line.bare.strip()) > 20).values()
        ),
        "comment_lines": sum(bool(line.comment) for line in fresh),
        "docstring_lines": sum(line.doc for line in fresh),
        "narrating_comments": sum(map(len, narrating_comments(context).values())),
        "widest_line": max((len(line.text.rstrip()) for line in fresh), default=0),
        "wide_lines": sum(len(line.text.rstrip()) > width for width, lines in widths for line in lines),
    }


def _alignment(context: PatchContext) -> dict[str, float]:
    """How much of what the patch touches the issue names."""
    task, source = context.task, context.source
    stems = [change.path.rpartition("/")[2].partition(".")[0] for change in source]
    names = {
        name
        for change in context.code
        for name in (*change.added.names, *change.removed.names)
        if len(name) > 3 and not iskeyword(name) and name != "self"
    }
    return {
        "files_named_in_issue": sum(stem in task.words for stem in stems) / max(len(stems), 1),
        "names_from_issue": len(names & task.words) / max(len(names), 1),
    }


def core_files(context: PatchContext) -> int:
    """Source files whose names say that much else depends on them."""
    return sum(bool(_CORE.search(change.path)) for change in context.source)


def _risk(context: PatchContext) -> dict[str, float]:
    public = interface(context).values()
    return {
        "core_files": core_files(context),
        "public_added": sum(len(one.added) for one in public),
        "public_removed": sum(len(one.removed) for one in public),
        "signatures_changed": sum(
            trees.shape(old.args) != trees.shape(new.args) for one in public for old, new in one.altered
        ),
    }
