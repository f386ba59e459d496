"""Rules for a pull request whose diff is not what its description claims."""

import re
from collections.abc import Iterator

from patchjudge.code.change import Edit, FileChange
from patchjudge.code.lexer import NAME, TOKEN, CodeLine
from patchjudge.code.paths import Role
from patchjudge.code.patterns import any_of, words
from patchjudge.records.finding import Severity
from patchjudge.rules.change_kind import ChangeKind, claimed_kind, headlines, kind
from patchjudge.rules.context import PatchContext
from patchjudge.rules.effect import has_effect, real_edits
from patchjudge.rules.registry import Hit, quote, rule

# --- A claim of a fix, for `no-effective-change` ---

_MISBEHAVES = any_of(r"""
    \b(crash\w*|panics?|segfault|traceback|overflow|deadlock|infinite loop|off.by.one|\w+(error|exception))\b
    \b(returns|gives|raises|throws)\b.*\b(instead|should|but|not)\b
""")
"""What only code can do."""
_REPORTS_A_FAULT = re.compile(r"\b(bugs?|regression|hangs?|leaks?|handl\w+|when|rounding|pars\w+|results?)\b|\w\(")
_IMPLEMENTS = re.compile(r"\b(implement\w*|support for|add\w* \w+ support)\b")
_ABOUT_PROSE = any_of(r"""
    \b(doc\w*|readme|comments?|examples?|samples?|snippets?|tutorial|guide|quickstart|manual|faq|changelog|notes?)\b
    \b(typos?|spelling|grammar|wording|links?|urls?|badges?|markup|render\w*|format\w*|headings?|descriptions?)\b
    \b(references?|lint\w*|style|whitespace|indent\w*|typ(es?|ing)|annotations?|mypy|warnings?|licen[cs]e|copyright)\b
""")
_ABOUT_TESTS = re.compile(r"test|\b(specs?|flak\w+|fixtures?|ci|builds?|bench\w*|coverage|assert\w*|lint\w*|mypy)\b")


def empty_claim(context: PatchContext) -> Severity | None:
    """How grave it is that the description claims new behaviour, and nothing in the diff can bring that about.

    None if there is no such claim. `Fix the example` claims none, and neither does a fix of the build.
    """
    title = next(iter(headlines(context.task.issue)), "")
    # Changes of every kind say `Fixes #12` below their title, but only a report of a crash has a traceback.
    crashed = "Traceback (most recent" in context.task.issue
    claim = claimed_kind(title) or (ChangeKind.FIX if crashed else None)
    claims = claim is ChangeKind.FIX or (claim is ChangeKind.FEATURE and _IMPLEMENTS.search(title))
    if not claims or context.excluded or has_effect(context) or _may_be_about(context, title):
        return None
    # An old test or an example in the docs can be what crashed.
    rewrites = any(change.removed.code for change in context.of(Role.TEST, Role.DOCS))
    if crashed or _MISBEHAVES.search(title):
        return Severity.MAJOR if rewrites else Severity.BLOCKER
    return Severity.MINOR if rewrites and not _REPORTS_A_FAULT.search(title) else Severity.MAJOR


def _may_be_about(context: PatchContext, title: str) -> bool:
    """Whether the title can be speaking of the files that do change."""
    if kind(context) in (ChangeKind.DEPENDENCIES, ChangeKind.SETTINGS) or context.of(Role.GENERATED):
        return True
    if any(change.role is Role.DOCS and _stem(change) in NAME.findall(title) for change in context.changes):
        return True
    documents = any(change.role is not Role.TEST for change in context.changes) or kind(context) is ChangeKind.DOCS
    return bool((context.tests and _ABOUT_TESTS.search(title)) or (documents and _ABOUT_PROSE.search(title)))


# --- undescribed-change ---

_CLAIMS = {ChangeKind.DOCS: "documentation", ChangeKind.TESTS: "tests"}
_KEYWORDS = words("""
    if else elif for while return raise throw not and or in is break continue try except catch await
    True False None true false null nil undefined
""")
_TOOLING = re.compile(r"(^|/)(\w*bench\w*|scripts|tools|examples?|site|website)/|\.(d\.ts|pyi)$")
_DECLARES = ("import ", "from ", "type ", "export type ", "interface ", "@", "def ", ") ->")


@rule(
    "undescribed-change",
    why="A reviewer who is told that only docs or tests change will not look for a change of behaviour.",
    severities=[Severity.MAJOR],
    cost="non_regression_risk",
)
def undescribed_change(context: PatchContext) -> Iterator[Hit]:
    claim = claimed_kind(context.task.issue) if kind(context) is ChangeKind.OTHER else None
    if claim is None or claim not in _CLAIMS or _tells_of_code(context):
        return
    for change in context.code:
        if _TOOLING.search(change.path):
            continue
        if edit := next(filter(_changes_logic, real_edits(change)), None):
            shown = quote((edit.added or edit.removed)[0].code)
            message = f"The description speaks of {_CLAIMS[claim]}, but {shown} changes what shipped code does."
            yield Hit(change.path, edit.line, f"{message} Describe that change, or make it in another pull request.")
            return


def _tells_of_code(context: PatchContext) -> bool:
    """Whether the text below the title names a changed file, or a compound name on a changed line."""
    said = set(NAME.findall(context.task.issue.strip().partition("\n")[2]))
    names = {name for change in context.code for name in change.added.names + change.removed.names}
    compound = {name for name in names if re.search(r"[a-z](_[a-z]|[A-Z])", name)}
    return not said.isdisjoint({*compound, *map(_stem, context.code)})


def _changes_logic(edit: Edit) -> bool:
    """Mending a typo changes names and strings, and leaves the keywords, numbers and operators."""
    return _skeleton(edit.removed) != _skeleton(edit.added)


def _skeleton(lines: list[CodeLine]) -> list[str]:
    code = "\n".join(line.bare for line in lines if not line.bare.lstrip().startswith(_DECLARES))
    tokens = TOKEN.findall(code)
    return [token for token in tokens if token in _KEYWORDS or token[0].isdigit() or token[0] in "=<>!+-*/%&|"]


def _stem(change: FileChange) -> str:
    return change.path.rpartition("/")[2].partition(".")[0].lower()
