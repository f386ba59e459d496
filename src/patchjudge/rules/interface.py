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
from patchjudge.code.lexer import CodeLine
from patchjudge.code.paths import Language
from patchjudge.code.patterns import any_of, cues, words
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext, cached
from patchjudge.rules.registry import Hit, quote, rule

# --- changed-signature ---


@rule(
    "changed-signature",
    why="Callers outside the patch still use the old parameters.",
    severities=[Severity.MAJOR, Severity.MINOR],
    cost="non_regression_risk",
)
def changed_signature(context: PatchContext) -> Iterator[Hit]:
    for change in context.code:
        for old, new in interface(context)[change].altered:
            line = change.removed.line(old.lineno)
            problem = _incompatibility(change, old, new)
            if problem and not (line and context.task.also_removes(line.text)):
                severity = Severity.MINOR if updates_callers(context, new.name) else None
                yield Hit(change.path, new.lineno, f"Existing calls of `{new.name}` can break: {problem}.", severity)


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


@rule(
    "removed-interface",
    why="Removing a public name breaks whoever imports it.",
    severities=[Severity.MAJOR, Severity.MINOR],
    cost="non_regression_risk",
)
def removed_interface(context: PatchContext) -> Iterator[Hit]:
    task = context.task
    for change in context.code:
        for node in interface(context)[change].removed:
            line = change.removed.at[node.lineno]
            if node.name in task.words or task.also_removes(line.text):
                continue
            # A method may be an override that its base class makes needless.
            severity = Severity.MINOR if line.indent or updates_callers(context, node.name) else None
            yield Hit(
                change.path,
                change.place(node.lineno),
                f"The public `{node.name}` is removed; code elsewhere may use it.",
                severity,
            )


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
_INTERNAL = re.compile(r"(^|/)(_[a-z]|(internal|\w*bench\w*|scripts|tools)/)")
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
    if _INTERNAL.search(change.path):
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
    return\b.{0,200}\b(Err\(|errors\.New|Errorf)
    (self\.)?_?(validate|check)\w*\(
""")
_PHRASE = re.compile(r"[A-Za-z][A-Za-z ,-]{14,60}")


@rule(
    "removed-check",
    why="A check that is deleted to make an error go away lets the bad input through.",
    severities=[Severity.MAJOR],
    cost="non_regression_risk",
)
def removed_check(context: PatchContext) -> Iterator[Hit]:
    files = [change for change in context.code if not change.deleted and change.removed.mentions(*_CHECK_CUES)]
    lost = sum(len(_checks(change.removed.lines)) for change in files)
    if not lost or lost <= sum(len(_checks(change.added.lines)) for change in context.code):
        return
    for change in files:
        unreplaced = (
            line
            for edit in change.edits
            if len(_checks(edit.added)) < len(_checks(edit.removed)) and not _drops_definition(edit)
            for line in _checks(edit.removed)
        )
        for line in unreplaced:
            if line.number not in change.removed.moved and not _is_wanted(context, line):
                message = f"{quote(line.code)} is removed, so what it refused now gets through."
                yield Hit(change.path, change.place(line.number), message)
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
