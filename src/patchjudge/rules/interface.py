"""Rules for changes that can break other code: signatures, public names, checks, messages and dependencies."""

import ast
import re
import sys
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from patchjudge.code import trees
from patchjudge.code.change import Edit, FileChange
from patchjudge.code.changed_lines import Code
from patchjudge.code.exports import exported, listed_in_all
from patchjudge.code.lexer import CodeLine
from patchjudge.code.paths import Language, is_internal
from patchjudge.code.patterns import any_of, cues, words
from patchjudge.records.finding import Severity
from patchjudge.rules.change_kind import ChangeKind, kind
from patchjudge.rules.context import PatchContext, cached
from patchjudge.rules.registry import Hit, quote, rule

# --- changed-signature ---


@rule(
    "changed-signature",
    why="Callers outside the patch may still use the old parameters.",
    severities=[Severity.MAJOR, Severity.MINOR],
    cost="non_regression_risk",
)
def changed_signature(context: PatchContext) -> Iterator[Hit]:
    for change in context.code:
        for old, new in interface(context)[change].altered:
            line = change.removed.line(old.lineno)
            problem = _incompatibility(change, old, new)
            if problem and not (line and context.task.also_removes(line.text)):
                mild = updates_callers(context, new.name) or _is_expected(context, change, new.name)
                message = f"Existing calls of `{new.name}` can break: {problem}."
                yield Hit(change.path, new.lineno, message, Severity.MINOR if mild else None)
            elif context.pull_request and change.python and (changed := _changed_default(old, new)):
                severity = None if kind(context) is ChangeKind.REFACTORING else Severity.MINOR
                yield Hit(change.path, new.lineno, f"Existing calls of `{new.name}` can differ: {changed}.", severity)


def _changed_default(old: trees.Function, new: trees.Function) -> str | None:
    """Only plain values are compared. A name may stand for the old one, and `None` for one that is set elsewhere."""
    was = _defaults(old)
    for name, default in _defaults(new).items():
        match was.get(name), default:
            case ast.Constant(str() | int() | float() as before), ast.Constant(str() | int() | float() as now):
                if before != now:
                    return f"the default of `{name}` was {quote(repr(before))} and is now {quote(repr(now))}"
    return None


def _incompatibility(change: FileChange, old: trees.Function, new: trees.Function) -> str | None:
    before, after = trees.parameters(old), trees.parameters(new)
    if not change.python:
        line = change.added.line(new.lineno)
        optional = change.language in _LENIENT or bool(line and re.search(r"\(.*(=|\.\.\.)", line.bare))
        return (
            None
            if len(before) == len(after) or (optional and len(after) > len(before))
            else f"it took {len(before)} parameters and now takes {len(after)}"
        )
    was, now = _defaults(old), _defaults(new)
    if lost := [name for name in was if name not in after and not (new.args.kwarg or new.args.vararg)]:
        return f"the parameter `{lost[0]}` is gone"
    if needed := [
        name for name, default in now.items() if default is None and (name not in before or was.get(name) is not None)
    ]:
        return f"`{needed[0]}` is now required"
    ordered = [parameter.arg for parameter in new.args.args]
    if moved := [
        one.arg for at, one in enumerate(old.args.args) if one.arg in now and ordered[at : at + 1] != [one.arg]
    ]:
        return f"`{moved[0]}` has a new position"
    return None


def _defaults(function: trees.Function) -> dict[str, ast.expr | None]:
    given = function.args
    positional = [*given.posonlyargs, *given.args]
    padded = [None] * (len(positional) - len(given.defaults)) + [*given.defaults]
    pairs = zip([*positional, *given.kwonlyargs], [*padded, *given.kw_defaults], strict=True)
    return {parameter.arg: default for parameter, default in pairs if parameter.arg not in ("self", "cls")}


_LENIENT = (Language.JAVASCRIPT, Language.TYPESCRIPT)


# --- removed-interface ---

_REMOVED, _UNEXPORTED = "is removed", "is no longer exported"
_MOST_NAMES = 30


@rule(
    "removed-interface",
    why="Removing a public name breaks whoever imports it.",
    severities=[Severity.MAJOR, Severity.MINOR],
    cost="non_regression_risk",
)
def removed_interface(context: PatchContext) -> Iterator[Hit]:
    task = context.task
    for change in context.code:
        groups: dict[tuple[str, Severity], list[tuple[str, CodeLine]]] = {}
        for name, (line, what) in _removed_names(context, change).items():
            # An attempt at an issue was asked for it. In a pull request, even a removal that is meant is worth showing.
            if (name in task.words and not context.pull_request) or task.also_removes(line.text):
                continue
            # A method may be an override that its base class makes needless.
            mild = what == _REMOVED and (line.indent or updates_callers(context, name))
            severity = Severity.MINOR if mild or _is_expected(context, change, name) else Severity.MAJOR
            groups.setdefault((what, severity), []).append((name, line))
        for (what, severity), gone in groups.items():
            # A contributor reads one list more easily than twenty findings.
            for (name, line), *others in [gone] if context.pull_request else [[one] for one in gone]:
                message = f"The public `{name}` {what}; code elsewhere may use it.{_and_also(others)}"
                yield Hit(change.path, change.place(line.number), message, severity)


def _and_also(others: list[tuple[str, CodeLine]]) -> str:
    names = ", ".join(f"`{name}`" for name, _ in others[:_MOST_NAMES])
    rest = f" and {len(others) - _MOST_NAMES} more" if len(others) > _MOST_NAMES else ""
    return f" The same goes for {names}{rest}." if others else ""


def _removed_names(context: PatchContext, change: FileChange) -> dict[str, tuple[CodeLine, str]]:
    """Each with the line that it had, and what became of it."""
    old, new = change.removed, change.added
    gone = {node.name: (node.lineno, _REMOVED) for node in interface(context)[change].removed}
    listed = listed_in_all(old) if change.python and (old.file is not None or old.mentions("__all__")) else None
    if is_internal(change.path) or not old.raw:
        left = {}
    elif listed is not None:
        left = _left_all(change, listed)
    else:
        kept = exported(new, change.path)
        # A Go package is all the files of its folder.
        moved = context.names if change.language is Language.GO else new.file_words if change.python else ()
        names = exported(old, change.path).items() if change.deleted or new.tree is not None else ()
        left = {name: (line, _UNEXPORTED) for name, line in names if name not in kept and name not in moved}
        left = {} if new.mentions("import *", "export *") else left
    return {name: (line, what) for name, (number, what) in (gone | left).items() if (line := old.line(number))}


def _left_all(change: FileChange, listed: dict[str, int]) -> dict[str, tuple[int, str]]:
    """With no `__all__` left, a name that the file still has is public again."""
    kept = listed_in_all(change.added)
    still = change.added.words | change.added.file_words if kept is None else kept
    return {name: (line, "is no longer in `__all__`") for name, line in listed.items() if name not in still}


def _is_expected(context: PatchContext, change: FileChange, name: str) -> bool:
    """A pull request owns up to the change, or the name is one that a package seldom offers to its users."""
    if not context.pull_request:
        return False
    if name in context.task.words or context.task.removes:
        return True
    if change.python:
        listed = listed_in_all(change.removed)
        return listed is not None and name not in listed and f"\ndef {name}(" in (change.removed.file or "")
    if change.language is Language.GO:
        return "\npackage main" in f"\n{change.removed.file}"
    return change.language in _LENIENT and not change.path.rpartition("/")[2].startswith("index.")


# --- What a patch does to the public names ---

_EXPORTED = {
    Language.PYTHON: r" {0,4}\S",
    Language.RUBY: r"",
    Language.JAVASCRIPT: r"\s*export\b",
    Language.TYPESCRIPT: r"\s*(export|public)\b",
    Language.GO: r"func (\([^)]*\) )?[A-Z]",
    Language.RUST: r"\s*pub ",
    Language.JAVA: r"\s*(public|protected)\b",
    Language.PHP: r"\s*(public|function|(final |abstract )?class)\b",
    Language.C: r"(?!static)\w",
    Language.CPP: r"(?!static)\w",
}
_CONSTRUCTORS = ("__init__", "__new__", "__call__")


class Interface(NamedTuple):
    """The public definitions that a patch adds to, removes from and alters in one file."""

    added: list[trees.Definition]
    removed: list[trees.Definition]
    altered: list[tuple[trees.Function, trees.Function]]
    """Functions whose parameters are all at hand both before and after."""


@cached
def interface(context: PatchContext) -> dict[FileChange, Interface]:
    """What the patch does to each file's public definitions."""
    return {change: _compare(context, change) for change in context.code}


def _compare(context: PatchContext, change: FileChange) -> Interface:
    if is_internal(change.path):
        return Interface([], [], [])
    # Most patches remove no definition, and then the old side needs no tree.
    untouched = change.python and change.removed.file is None and not change.removed.mentions("def ", "class ")
    old, new = {} if untouched else _public(change, change.removed), _public(change, change.added)
    gone = {
        nodes[0]: None
        for name, nodes in old.items()
        if change.removed.is_fresh(nodes[0]) and name not in context.names and name not in change.added.file_words
    }
    altered = []
    for name, before in old.items():
        match before, new.get(name):
            case [ast.FunctionDef() | ast.AsyncFunctionDef() as was], [
                ast.FunctionDef() | ast.AsyncFunctionDef() as now
            ]:
                if _complete(change.removed, was) and _complete(change.added, now):
                    altered.append((was, now))
    added = [nodes[0] for name, nodes in new.items() if name not in old and change.added.is_fresh(nodes[0])]
    return Interface(added, [node for node in gone if change.removed.parent(node) not in gone], altered)


def _public(change: FileChange, side: Code) -> dict[str, list[trees.Definition]]:
    assert change.language is not None
    found: dict[str, list[trees.Definition]] = {}
    for node in side.touching(*trees.DEFINITIONS):
        line = side.line(node.lineno)
        named = node.name in _CONSTRUCTORS or node.name[:1] not in ("", "_")
        if line and named and not side.function_of(node) and re.match(_EXPORTED[change.language], line.bare):
            found.setdefault(node.name, []).append(node)
    return found


def _complete(side: Code, function: trees.Function) -> bool:
    """Its list of parameters closes within the lines at hand."""
    depth = 0
    for number in range(function.lineno, function.lineno + 100):
        if (line := side.line(number)) is None:
            return False
        depth += line.bare.count("(") - line.bare.count(")")
        if depth <= 0:
            return True
    return False


def updates_callers(context: PatchContext, name: str) -> bool:
    """The patch also changes lines that used the name, so its author has looked for them."""
    return sum(change.removed.names[name] for change in context.code) > 1


# --- removed-check ---

_CHECK_CUES = cues("""
    raise|throw|assert|panic|err(|errors.new|errorf|validate|check
""")
_CHECK = any_of(r"""
    (raise|throw) |assert\w*[ (!]|panic!?\(
    return\b.{0,200}\b(Err\(|errors\.New|Errorf|\w*Error\{|[eE]rr[A-Z]\w*$)
    (self\.)?_?(validate|check)\w*\(
""")
_NARROWS_A_TYPE = re.compile(r"assert ([\w.]+ is not None|isinstance\()")
_PHRASE = re.compile(r"[A-Za-z][A-Za-z ,-]{14,60}")


@rule(
    "removed-check",
    why="Without its check, bad input goes on to fail somewhere else, or to give a wrong result.",
    severities=[Severity.MAJOR, Severity.MINOR],
    cost="non_regression_risk",
)
def removed_check(context: PatchContext) -> Iterator[Hit]:
    files = [change for change in context.code if not change.deleted and change.removed.mentions(*_CHECK_CUES)]
    lost = sum(len(_checks(change.removed.lines)) for change in files)
    gained = sum(len(_checks(change.added.lines)) for change in context.code) if lost else 0
    if lost <= gained:
        return
    for change in files:
        unreplaced = (
            (line, edit)
            for edit in change.edits
            if len(_checks(edit.added)) < len(_checks(edit.removed)) and not _drops_definition(edit)
            for line in _checks(edit.removed)
        )
        for line, edit in unreplaced:
            # Where a pull request rewrites the code around a check, it has often moved the check, or tested its loss.
            rewritten = context.pull_request and any(added.code for added in edit.added)
            if line.number not in change.removed.moved and not _is_wanted(context, line) and not (rewritten and gained):
                message = f"{quote(line.code)} is removed, so what it refused now gets through."
                mild = rewritten and context.tests and kind(context) is not ChangeKind.REFACTORING
                yield Hit(change.path, change.place(line.number), message, Severity.MINOR if mild else None)
                return


def _checks(lines: list[CodeLine]) -> list[CodeLine]:
    return [line for line in lines if _CHECK.match(line.bare.lstrip())]


def _drops_definition(edit: Edit) -> bool:
    return any(line.bare.lstrip().startswith(("def ", "func ", "fn ", "pub fn ", "function ")) for line in edit.removed)


def _is_wanted(context: PatchContext, line: CodeLine) -> bool:
    """The reference removes it too, or there is none and the issue complains of this very check."""
    task = context.task
    if "NotImplemented" in line.bare or task.also_removes(line.text):
        return True
    if context.pull_request and (task.removes or _NARROWS_A_TYPE.match(line.bare.lstrip())):
        return True
    phrases = [line.code, *_PHRASE.findall(line.code[:500])]
    return not task.reference and any(phrase.strip() in task.issue for phrase in phrases)


# --- changed-message ---

_STRING = re.compile(r"""(?<=['"])[^'"\n]{20,400}+(?=['"])""")
_SENTENCE = re.compile(r"[A-Za-z]{2,} [a-z]+ [a-z]{2,}")
_FIELD = re.compile(r"%(\(\w*\))?[srd]|\{[^{}]*\}")
_MAX_MESSAGES = 20


@rule(
    "changed-message",
    why="Tests, translations and users' scripts match on the wording of messages.",
    severities=[Severity.MINOR],
    cost="non_regression_risk",
)
def changed_message(context: PatchContext) -> Iterator[Hit]:
    task = context.task
    for change in context.code if not context.tests else ():
        for line, text in islice(_replaced_messages(change), _MAX_MESSAGES):
            asked = task.also_removes(line.text) if task.reference else text[:20] in task.issue
            if not asked and _FIELD.sub("", text) not in _wording(context):
                message = f"The message {quote(text)} changes, and no test is updated to match."
                yield Hit(change.path, change.place(line.number), message)
                return


def _replaced_messages(change: FileChange) -> Iterator[tuple[CodeLine, str]]:
    """A message that goes with a large piece of code is not reworded."""
    for edit in change.edits:
        for line in edit.removed if len(edit.removed) <= 3 and edit.added else ():
            strings = _STRING.findall(line.code) if line.code != line.bare else ()
            yield from ((line, text) for text in strings if _SENTENCE.search(text) and text not in line.bare)


@cached
def _wording(context: PatchContext) -> str:
    """All the added source, where a message may have moved or be formatted in another way."""
    return _FIELD.sub("", "\n".join(change.added.text for change in context.source))


# --- undeclared-dependency ---

_MANIFEST = re.compile(r"pyproject\.toml|setup\.(py|cfg)|requirements.*|package\.json|go\.mod")
_IMPORTS = {
    Language.PYTHON: re.compile(r"\s*+(?:import (\w+)|from (\w+)[\w.]* import)"),
    Language.JAVASCRIPT: re.compile(r".{0,300}?(?:\bfrom |\brequire\(|^import )['\"]((?:@[\w.-]+/)?\w[\w.-]*)[/'\"]"),
    Language.GO: re.compile(r"\s*+(?:import )?(?:[\w.]+ )?\"(\w+\.\w+(?:/[\w.-]+){1,2})[\w./-]*\"$"),
}
_IMPORTS[Language.TYPESCRIPT] = _IMPORTS[Language.JAVASCRIPT]
_MAX_IMPORTS = 50
_MANIFESTS: dict[Language | None, tuple[str, ...]] = {
    Language.PYTHON: ("pyproject", "setup", "requirements"),
    Language.GO: ("go.mod",),
}
_BUILT_IN = words("""
    assert buffer child_process cluster crypto dns events fs http http2 https module net os path perf_hooks process
    querystring readline stream string_decoder timers tls tty url util v8 vm worker_threads zlib
    distutils imp asyncore asynchat cgi tomllib __builtin__ StringIO cPickle urllib2 urlparse ConfigParser
""")
_DISTRIBUTIONS = {
    "PIL": "pillow",
    "sklearn": "scikit_learn",
    "cv2": "opencv",
    "bs4": "beautifulsoup",
    "pkg_resources": "setuptools",
    "skimage": "scikit_image",
}


@rule(
    "undeclared-dependency",
    why="An import that the project does not declare fails on a clean install.",
    severities=[Severity.MAJOR, Severity.MINOR],
    cost="non_regression_risk",
)
def undeclared_dependency(context: PatchContext) -> Iterator[Hit]:
    for change in context.code:
        for number, name in islice(_imports(change), _MAX_IMPORTS):
            declared = _declared(context, change)
            if _is_known(context, change, name):
                continue
            if declared is None and change.python and context.task.reference and name not in context.task.known_words:
                # Without the project's manifest, only a name that the task never shows is worth a question.
                yield Hit(change.path, number, f"Check that the project depends on `{name}`.", Severity.MINOR)
            elif declared is not None and _DISTRIBUTIONS.get(name, name).lower().replace("-", "_") not in declared:
                yield Hit(change.path, number, f"`{name}` is imported, but is not among the project's dependencies.")


def _imports(change: FileChange) -> Iterator[tuple[int, str]]:
    """In Python, an import inside a block is how an optional dependency is used."""
    pattern = _IMPORTS.get(change.language) if change.language else None
    if pattern and change.added.mentions("import", "require", ".com/", ".org/"):
        for line in change.added.fresh:
            if (found := pattern.match(line.code)) and not (change.python and line.indent):
                yield line.number, next(filter(None, found.groups()))


def _is_known(context: PatchContext, change: FileChange, name: str) -> bool:
    built_in = name in _BUILT_IN or (change.python and name in sys.stdlib_module_names)
    return built_in or name in (change.removed.file or change.removed.text) or name.lower() in _own_names(context)


@cached
def _own_names(context: PatchContext) -> set[str]:
    """The project's folders and modules, and what the patch adds to its manifests."""
    places = [context.evidence.task.repo, *(change.path.rpartition(".")[0] for change in context.changes)]
    manifests = [change for change in context.changes if _MANIFEST.fullmatch(change.path.rpartition("/")[2])]
    return {name.lower() for place in places for name in place.split("/")} | {
        name.lower() for change in manifests for name in re.findall(r"[\w@./-]+", change.added.text)
    }


def _declared(context: PatchContext, change: FileChange) -> str | None:
    prefixes = _MANIFESTS.get(change.language, ("package.json",))
    texts = [text for path, text in context.project.items() if path.startswith(prefixes) and _MANIFEST.fullmatch(path)]
    return "\n".join(texts).lower().replace("-", "_") if texts else None
