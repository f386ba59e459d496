"""The kind of a pull request, such as a fix or a refactoring, which decides what a reviewer asks of it.

The diff says whether shipped code changes. Only the description can say why it does.
"""

import re
from collections.abc import Iterable, Sequence
from enum import StrEnum
from pathlib import PurePosixPath

from patchjudge import diff
from patchjudge.code import change as changes
from patchjudge.code.change import FileChange
from patchjudge.code.paths import Role, role
from patchjudge.code.patterns import any_of
from patchjudge.records.verification import TouchedFile
from patchjudge.rules.context import PatchContext, cached
from patchjudge.rules.effect import real_edits


class ChangeKind(StrEnum):
    """What a pull request is for."""

    FIX = "fix"
    FEATURE = "feature"
    REFACTORING = "refactoring"
    """The description says, or the diff shows, that behaviour stays the same."""
    OTHER = "other"
    """Shipped code changes, and the description says neither that behaviour changes nor that it stays."""
    TESTS = "tests"
    DOCS = "docs"
    """Documents, docstrings and comments."""
    DEPENDENCIES = "dependencies"
    SETTINGS = "settings"
    """The build, CI and tools' settings."""


def kind_of_change(patch: bytes, description: str, files: Iterable[TouchedFile] = ()) -> ChangeKind:
    """The kind of a patch. With its whole `files`, an edit inside a long docstring is surely told from code."""
    touched = {file.path: file for file in files}
    return kind_of([changes.read(file, touched.get(file.path)) for file in diff.parse(patch).files], description)


def kind_of(changed: Sequence[FileChange], description: str) -> ChangeKind:
    """The same for a patch that has been read."""
    claim = claimed_kind(description)
    present = set(map(_kind_of_file, changed))
    if ChangeKind.OTHER not in present:
        # Edited tests need a look, whatever else the title speaks of.
        if ChangeKind.TESTS in present and claim is not ChangeKind.DEPENDENCIES:
            return ChangeKind.TESTS
        return (
            claim
            if claim and claim in present
            else next((one for one in _WITHOUT_CODE if one in present), ChangeKind.DOCS)
        )
    if claim in (ChangeKind.FIX, ChangeKind.FEATURE, ChangeKind.REFACTORING):
        return claim
    return claim if claim is ChangeKind.DEPENDENCIES and claim in present else ChangeKind.OTHER


@cached
def kind(context: PatchContext) -> ChangeKind | None:
    """For rules. It is None for an attempt at an issue, which is whatever the issue needs."""
    return kind_of(context.changes, context.task.issue) if context.pull_request else None


# --- What the diff shows ---

_WITHOUT_CODE = (ChangeKind.DEPENDENCIES, ChangeKind.TESTS, ChangeKind.REFACTORING, ChangeKind.SETTINGS)
"""The kinds that change no shipped code, by how much they ask of a reviewer."""
_LISTS_DEPENDENCIES = re.compile(
    r"(?i)\.lock$|(^|/)(requirements/[^/]*|[\w.-]*(requirements|constraints)[\w.-]*\.(txt|in)|pipfile|gemfile"
    r"|package-lock\.json|pnpm-lock\.yaml|go\.(mod|sum))$"
)
_PROSE_SUFFIXES = ("", ".md", ".mdx", ".rst", ".adoc", ".rdoc", ".txt")
_MANIFESTS = ("pyproject.toml", "setup.cfg", "setup.py", "package.json", "Cargo.toml")
_REQUIREMENT = re.compile(r"""[\w\]] ?(>=|<=|==|~=|!=|<|>) ?\d|^\s*"?(?!version\b)[\w@/.-]+"? ?[:=] ?"[\^~]?\d+\.""")


def _kind_of_file(change: FileChange) -> ChangeKind | None:
    """What one file's change is alone: `OTHER` if it edits shipped code, and None for litter."""
    if _LISTS_DEPENDENCIES.search(change.path) or _edits_requirement(change):
        return ChangeKind.DEPENDENCIES
    match change.role:
        case Role.SCRATCH:
            return None
        case Role.DOCS:
            return ChangeKind.DOCS
        case Role.CONFIG:
            return ChangeKind.SETTINGS
    if edits_code(change):
        return ChangeKind.TESTS if change.role is Role.TEST else ChangeKind.OTHER
    documents = any(line.comment or line.doc for line in (*change.added.lines, *change.removed.lines))
    return ChangeKind.DOCS if documents else ChangeKind.REFACTORING


def edits_code(change: FileChange) -> bool:
    """Whether more changes in a file than its comments, docstrings and layout."""
    file = change.diff
    return file.binary or file.old_path != file.new_path or any(real_edits(change))


def changes_only_prose(context: PatchContext) -> bool:
    """Whether there is nothing for a test to show. In a pull request, comments and docstrings are prose too."""
    documented = {change.path for change in context.changes if _is_only_documented(context, change)}
    paths = (path for file in context.diff.files for path in (file.old_path, file.new_path) if path)
    return all(_is_prose(path) or path in documented for path in paths)


@cached
def edits_shipped_code(context: PatchContext) -> bool:
    return any(map(edits_code, context.source))


def _is_prose(path: str) -> bool:
    """Folders of documents also hold examples and build scripts, which are code."""
    return role(path) is Role.DOCS and PurePosixPath(path).suffix.lower() in _PROSE_SUFFIXES


def _is_only_documented(context: PatchContext, change: FileChange) -> bool:
    """Doctests and comments for the compiler can fail a test run."""
    runs = any(side.mentions(">>>", "//go:", "// output:", "@ts-", "/// <") for side in (change.added, change.removed))
    return context.pull_request and bool(change.language) and not runs and not edits_code(change)


def _edits_requirement(change: FileChange) -> bool:
    lines = (text for side in (change.added, change.removed) for _, text in side.written())
    return change.path.endswith(_MANIFESTS) and any(_REQUIREMENT.search(text[:200]) for text in lines)


# --- What the description claims ---

_LABELS = {
    ChangeKind.FIX: "fix fixes bug bugfix hotfix",
    ChangeKind.FEATURE: "feat feature enh",
    ChangeKind.REFACTORING: "refactor refactoring ref style sty cleanup cln perf typ typing types lint",
    ChangeKind.TESTS: "test tests tst testing",
    ChangeKind.DOCS: "doc docs documentation readme changelog",
    ChangeKind.DEPENDENCIES: "deps dep dependencies",
    ChangeKind.SETTINGS: "ci build bld",
}
_KIND_BY_LABEL = {label: one for one, labels in _LABELS.items() for label in labels.split()}
_LABEL = re.compile(r"\[([^\]]{1,40})\]:? *|([\w./, -]{1,40}?)(?:\(([^)]{0,40})\))?!?:(?: +|\(\S*\) +)")
"""A prefix such as `fix(parser):`, `[docs]` or `net/http:`."""
_SOON = r"( \S+){0,3}? "
_ENDS = r"( (for|in|of|on|to|that)\b|\W*(#\d+\W*)?$)"
_WORDINGS = {
    ChangeKind.DOCS: any_of(rf"""
        (document|docs?|reword|clarify|mention|explain)\b
        (\S+{_SOON})?(typos?|spelling|grammar|wording)\b
        \S+ (the )?(\w+ )?(readme(\.\w+)?|changelog|documentation){_ENDS}
        (add|update|improve|fix|correct|remove)\w* (\w+ )?(docs?|docstrings?|comments?|examples?|links?){_ENDS}
    """),
    ChangeKind.TESTS: any_of(rf"""
        (add|write|update|improve|fix|remove|skip|port)\w*{_SOON}(tests?|test cases?|coverage){_ENDS}
        (test|deflake)\b|\S+ flaky\b
    """),
    ChangeKind.DEPENDENCIES: any_of(rf"""
        (bump|upgrade|pin|unpin)\w* (?!(the )?version|to\b)
        updat\w*{_SOON}(dependenc\w+|deps|requirements|lock ?files?)\b
    """),
    ChangeKind.REFACTORING: any_of(rf"""
        (refactor|simplif|renam|extract|inlin|reformat|tid[yi]|clean ?up|reorgani[sz]|restructur|deduplicat|moderni[sz])
        (speed up|optimi[sz])
        (remov|delet|drop)\w*{_SOON}(unused|dead|redundant|unnecessary|duplicated?)\b
        (add|fix|improve|update)\w*{_SOON}(typing|type (hints?|annotations?)|annotations|lint\w*|mypy|formatting){_ENDS}
        .*\b(no (functional|behaviou?r(al)?) changes?|no changes? (in|of|to) behaviou?r|without changing behaviou?r)\b
    """),
    ChangeKind.FIX: any_of(r"""
        (fix|bugfix|correct|repair|resolv|prevent|avoid|handl|guard|stop)(e?[sd]?|ing)\b
        (do not|don't|never|no longer) (crash|fail|raise|panic|throw|hang|leak|lose)
        (?!add|allow|support|implement).*\b(bug|crash\w*|regression|panics?|off.by.one|wrong(ly)?|incorrect(ly)?|fix(es)?)\b
        (?!add|allow|support|implement).*\b(fails|breaks|hangs|is broken|does(n't| not) work)\b|traceback \(most recent
        .*\b(returns|gives|raises|throws|prints|shows)\b.*\b(instead|should|but|not)\b
    """),
    ChangeKind.FEATURE: any_of(r"""
        (add|implement|support|introduc|allow|enabl|expos|provid|accept)(e?[sd]?|ing)\b|new\b
    """),
}
_SAME_BEHAVIOUR = any_of(r"""
    (this is )?(an? )?(pure|purely an?|just an?|only an?) (refactor\w*|clean-?up)
    (the )?(output|behaviou?r|results?) (is|are|stays?|remains?) (unchanged|the same|identical)
    no (functional|behaviou?r(al)?) changes?( (is |are )?intended)?
""")
"""Whole sentences. With more words, as in "the output is unchanged by default", the claim is a smaller one."""
_FIXES = re.compile(r"(fix(e[sd])?|bug)\b.*\w|traceback \(most recent")
_NOT_SAID = re.compile(r"<!--.*?(-->|\Z)|```.*?(```|\Z)|^[ \t]*[-*] \[ \][^\n]*", re.DOTALL | re.MULTILINE)
"""What a template leaves in a description, and quoted code."""
_HEADLINE = re.compile(r"(?:\A|\n[ \t]*\n|\n(?=[-*] ))[-*# \t]*+(?:\[x\] )?([^\n]+)")
_LONGEST_DESCRIPTION = 20_000
_LONGEST_HEADLINE = 200


def claimed_kind(description: str) -> ChangeKind | None:
    """What the title says that a change is. A later paragraph, such as another commit's message, can add to it."""
    title, *others = headlines(description) or [""]
    claim = _claim(title)
    sentences = (" ".join(each.split()) for each in re.split(r"\.(?:\s|$)|\n\n", _said(description)))
    if not (claim or title.startswith("revert")) and any(map(_SAME_BEHAVIOUR.fullmatch, sentences)):
        claim = ChangeKind.REFACTORING
    if claim is ChangeKind.REFACTORING and {ChangeKind.FIX, ChangeKind.FEATURE}.intersection(map(_claim, others)):
        return None
    fixes = any(_FIXES.match(line) and _claim(line) is ChangeKind.FIX for line in others)
    return claim or (ChangeKind.FIX if fixes else None)


def headlines(description: str) -> list[str]:
    """The first line of each paragraph and list item, in lower case. The first of them is the title."""
    return [line.strip()[:_LONGEST_HEADLINE] for line in _HEADLINE.findall(_said(description))]


def _said(description: str) -> str:
    return _NOT_SAID.sub("", description[:_LONGEST_DESCRIPTION].replace("\r\n", "\n")).strip().lower()


def _claim(headline: str) -> ChangeKind | None:
    # The rest of such a title is that of the change which is undone.
    if headline.startswith("revert"):
        return None
    label = _LABEL.match(headline)
    rest = headline[label.end() :] if label else headline
    worded = next((one for one, wording in _WORDINGS.items() if wording.match(rest)), None)
    if not label:
        return worded
    named, scope = (_KIND_BY_LABEL.get(name or "") for name in (label[1] or label[2], label[3]))
    # In `fix(docs): ...` and `fix: bump attrs`, the type says the least.
    if named is ChangeKind.FIX and worded in (ChangeKind.DOCS, ChangeKind.TESTS, ChangeKind.DEPENDENCIES):
        named = worded
    return scope or named or worded
