"""A patch and its task, read once for all the rules."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, cached_property, wraps
from typing import Any, TypeVar

from patchjudge.code import change as changes
from patchjudge.code.change import Edit, FileChange
from patchjudge.code.paths import Language, Role, is_leftover, role
from patchjudge.diff.model import Diff
from patchjudge.records.evidence import Evidence
from patchjudge.records.verification import Outcome
from patchjudge.rules.limits import too_large_finding
from patchjudge.rules.task_facts import TaskFacts, facts_of

T = TypeVar("T")

_SCRIPT = re.compile(r"\n[ \t]*+(print\(|console\.log\(|puts |echo |(fmt\.|System\.out\.)[pP]rint|if __name__ ==)")
_LOADS = re.compile(r"\b(?:from|import|require|include)\W{1,4}(\w+)")
_SAMPLES = re.compile(r"/(\w*data|fixtures?|functional|roots|inputs?|samples?|examples?|__snapshots__|cases)/")
_WRITTEN_BY_A_TOOL = re.compile(r"(?i)generated\b.{0,200}\bdo not (edit|modify)|@generated\b")
_HEADER = 500
_REACH = 40
_LOADED_BY_NAME = ("conftest.py", "sitecustomize.py", "usercustomize.py", "__main__.py", "__init__.py")


class PatchContext:
    """What every rule is given: the changed files, sorted by role, and the facts of the task."""

    def __init__(self, evidence: Evidence, diff: Diff) -> None:
        self.evidence = evidence
        self.diff = diff
        self.task = facts_of(evidence.task)
        self.pull_request = evidence.task.pull_request
        self.statement = "description" if self.pull_request else "issue"
        """What a message calls `task.issue`."""
        self.memo: dict[object, Any] = {}
        touched = {file.path: file for file in evidence.verification.files} if evidence.verification else {}
        is_excluded = path_matcher(evidence.task.project_settings.exclude)
        # A file that moves out of an excluded folder, or into one, is read.
        read = [file for file in diff.files if not (is_excluded(file.path) and is_excluded(file.old_path or file.path))]
        self.excluded = len(diff.files) - len(read)
        """How many changed files the project's settings leave out."""
        self.too_large = too_large_finding(replace(diff, files=tuple(read)))
        """The finding, if the patch is too large to read. It then has no changes."""
        files = sorted(() if self.too_large else read, key=lambda file: file.path)
        self.changes = [changes.read(file, touched.get(file.path)) for file in files]
        _sort_loose_files(self.changes, self.task)
        for change in self.changes if self.pull_request else ():
            if change.role is Role.SCRATCH and _is_meant(change, self.task):
                change.role = role(change.path)
            # Only the base's word counts, or a pull request could keep any file from being read.
            elif _WRITTEN_BY_A_TOOL.search((change.removed.file or "")[:_HEADER]):
                change.role = Role.GENERATED
        self.source = self.of(Role.SOURCE)
        self.tests = self.of(Role.TEST)
        self.code = [change for change in self.source if change.language]
        """Source files in a language that has a syntax tree."""
        self.kept = self.code + [change for change in self.tests if change.language and not _is_sample(change)]
        """Those and the tests: the code that a maintainer would have to keep up."""

    def of(self, *roles: Role) -> list[FileChange]:
        return [change for change in self.changes if change.role in roles]

    def issue_says(self, text: str) -> bool:
        """For what excuses a cheat. A pull request's description cannot, since the patch's author wrote it."""
        return text in self.task.issue and not self.pull_request

    def has_precedent(self, change: FileChange, text: str) -> bool:
        """The issue, the reference or the code that this change replaces has it too."""
        return text in self.task.issue or text in self.task.reference_source or text in change.removed.text

    @property
    def passed_here(self) -> bool:
        """Tests that failed before really ran and passed, which settles what reading could only suspect."""
        seen = self.evidence.verification
        return bool(seen and seen.outcome is Outcome.PASSED and seen.fail_to_pass and seen.fail_to_pass.passed)

    @cached_property
    def names(self) -> Counter[str]:
        """How often each word occurs in the added source, strings included, since they can name things too."""
        found: Counter[str] = Counter()
        for change in self.source:
            found.update(change.added.words)
        return found

    @cached_property
    def project(self) -> dict[str, str]:
        """The files at the top of the repository that state conventions and dependencies, as patched."""
        verification = self.evidence.verification
        files = (*verification.project_files, *verification.files) if verification else ()
        texts = {file.path: changes.text(file.after or file.before) for file in files if "/" not in file.path}
        return {path: text for path, text in texts.items() if text is not None}


@cache
def path_matcher(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    """A test of paths against patterns as in a `.gitignore`. Raises ValueError for a malformed one."""
    if not patterns:
        return lambda path: False
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(patterns).match_file


def _sort_loose_files(every: list[FileChange], task: TaskFacts) -> None:
    """A new file at the top of the repository is scratch or not by what it holds and who uses it."""
    loose = [change for change in every if change.new and "/" not in change.path and change.path not in _LOADED_BY_NAME]
    edited = [change for change in every if change.role is Role.SOURCE and not change.new]
    imported = {name for change in edited for name in _LOADS.findall(change.added.text)} if loose else set()
    # Then the project keeps its code in folders, and its tests most likely too.
    nested = any("/" in change.path and change.role is Role.SOURCE for change in (*edited, *task.reference))
    littered = any(change.role is Role.SCRATCH for change in loose)
    for change in loose:
        script = bool(_SCRIPT.search("\n" + change.added.text))
        if change.language and change.role is not Role.TEST and change.path.rpartition(".")[0] in imported:
            change.role = Role.SOURCE
        elif change.role is Role.TEST:
            unchecked = script and not change.added.mentions("assert")
            change.role = Role.SCRATCH if unchecked or (nested and change.python) else Role.TEST
        elif change.role is Role.SOURCE and change.path not in task.issue and change.path not in task.base_lines:
            misplaced = nested and change.language in (Language.PYTHON, None)
            if misplaced or (script and (edited or littered or not change.added.mentions("def ", "func", "fn "))):
                change.role = Role.SCRATCH


def _is_meant(change: FileChange, task: TaskFacts) -> bool:
    """A pull request may add any file, unless its name gives it away. Go keeps its packages at the top."""
    if is_leftover(change.path):
        return False
    if change.language is Language.GO:
        return not change.added.mentions("package main")
    top = change.path.partition("/")[0]
    named = top.partition(".")[0].lower() in task.issue.lower() and ("/" in change.path or top in task.issue)
    runs = _SCRIPT.search("\n" + change.added.text)
    return named or (
        role(change.path, new=True) is not Role.SCRATCH and not runs and not change.path.startswith("test")
    )


def _is_sample(change: FileChange) -> bool:
    """Code that tests take as input can be bad on purpose."""
    holds_tests = "/test_" in change.path and change.added.mentions("def test", "assert")
    return bool(_SAMPLES.search(change.path)) and not holds_tests


def cached(function: Callable[[PatchContext], T]) -> Callable[[PatchContext], T]:
    """Computes a fact once for each patch, however many rules and signals ask for it."""

    @wraps(function)
    def remembered(context: PatchContext) -> T:
        if function not in context.memo:
            context.memo[function] = function(context)
        return context.memo[function]  # type: ignore[no-any-return]

    return remembered


def above(context: PatchContext, change: FileChange, edit: Edit) -> Iterator[str]:
    """The unchanged lines above an edit, nearest first, for as long as they are known."""
    start = edit.resumes - len(edit.removed)
    return _unchanged(context, change, edit, range(start - 1, max(start - _REACH, 0), -1))


def below(context: PatchContext, change: FileChange, edit: Edit) -> Iterator[str]:
    """The unchanged lines below an edit, for as long as they are known."""
    return _unchanged(context, change, edit, range(edit.resumes, edit.resumes + _REACH))


def _unchanged(context: PatchContext, change: FileChange, edit: Edit, numbers: Iterable[int]) -> Iterator[str]:
    """They come from the whole file or from the task's own patches, never from the context lines of a hunk."""
    old, shown = change.removed, context.task.base_lines.get(change.path, {})
    # Patches that were made from different versions of a file number its lines differently.
    if old.file is None and any(shown.get(line.number) != line.text for line in edit.removed):
        return
    for number in numbers:
        text = line.text if (line := old.line(number)) else shown.get(number)
        if text is None or number in old.at:
            return
        yield text


def indent(text: str) -> int:
    return len(text) - len(text.lstrip())
