"""What the checks of one pull request share: its kind, its tests, and a way to run them on any mix of old and new."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property

from patchjudge.code.change import FileChange, compare
from patchjudge.code.paths import Role
from patchjudge.records.verification import Results
from patchjudge.rules.change_kind import ChangeKind, claimed_kind, kind_of
from patchjudge.verify.checks.context import CheckContext
from patchjudge.verify.checks.pull_request.mutants import Part, parts_of
from patchjudge.verify.checks.suite import PatchedSandbox
from patchjudge.verify.graded_tests import from_root
from patchjudge.verify.reports import file_of
from patchjudge.verify.runner import changed_paths
from patchjudge.verify.targets import WHOLE_COMMAND, results_of

Selection = tuple[str, ...] | None
"""The test files or packages to run. None is the whole command."""

_FOR_DEVELOPERS = re.compile(r"^(bench\w*|fuzz\w*|profil\w*|scripts?|tools)/|\.bench\.")
_WORD = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])")
_STEM = 5
_SAYS_NOTHING = frozenset(("test", "tests", "the", "and", "for", "with", "not", "get", "set", "init", "shoul", "when"))


class Branch:
    """A pull request whose tests have passed."""

    def __init__(self, context: CheckContext) -> None:
        self.context, self.cache = context, context.cache
        self.description = self.cache.task.problem_statement
        self.before = self._with_a_status(results_of(self.cache.controls.empty()))
        self.after = self._with_a_status(results_of(context.passed))
        self.unnoticed: list[Part] = []
        """The parts that can be taken out with no test failing, once that has been tried."""
        self._runs: dict[tuple[Selection, tuple[str, ...]], Results] = {}

    @cached_property
    def changes(self) -> list[FileChange]:
        return [compare(file) for file in self.context.passed.files]

    @cached_property
    def tests(self) -> list[FileChange]:
        """Its changes to tests, and to their data and helpers."""
        return [change for change in self.changes if change.role is Role.TEST]

    @cached_property
    def code(self) -> list[FileChange]:
        return [change for change in self.changes if change.role not in (Role.TEST, Role.DOCS, Role.CONFIG)]

    @cached_property
    def parts(self) -> list[Part]:
        """Of its changes to the logic that is shipped."""
        shipped = (each for each in self.code if each.role is Role.SOURCE and not _FOR_DEVELOPERS.search(each.path))
        return [part for change in shipped for part in parts_of(change)]

    @cached_property
    def kind(self) -> ChangeKind:
        return kind_of(self.changes, self.description)

    @property
    def claims_a_change(self) -> bool:
        return self.kind in (ChangeKind.FIX, ChangeKind.FEATURE)

    @property
    def claims_no_change(self) -> bool:
        """Whether it says that the code does what it did."""
        return claimed_kind(self.description) in (ChangeKind.REFACTORING, ChangeKind.DOCS, ChangeKind.TESTS)

    def mentions(self, names: Iterable[str]) -> bool:
        """Whether the description has a word of one of these names, in any form."""
        return not _stems(" ".join(names)).isdisjoint(_stems(self.description))

    def describes(self, part: Part) -> bool:
        """Whether the description has every word of the name of the part's function, or of a special method's class."""
        names = (re.sub(r"\.__\w+__$", "", scope).rpartition(".")[2] for scope in part.scopes)
        return any(stems and stems <= _stems(self.description) for stems in map(_stems, names))

    @cached_property
    def own_selection(self) -> Selection:
        """What runs the tests that it changes."""
        return self.selection([change.path for change in self.tests if not change.deleted], self.after)

    def selection(self, paths: Collection[str], results: Results) -> Selection:
        """What runs those files. Any that has no test in `results`, such as a fixture, calls for the whole command."""
        selector = self.cache.selector
        if not paths or not set(paths) <= set(map(self.path_of, results.statuses)):
            return None
        if selector.other:
            return tuple(sorted(set(map(selector.other.part_of, paths))))
        return tuple(sorted(paths)) if selector.takes_files else None

    def path_of(self, test: str) -> str:
        return from_root(self.cache.task, file_of(test))

    @contextmanager
    def sandbox(self, without: Iterable[FileChange] = ()) -> Iterator[PatchedSandbox]:
        """A fresh sandbox with the pull request in it, less its changes to those files."""
        with self.cache.runner.patched(self.context.patch) as (shell, applied):
            sandbox = PatchedSandbox(self.cache.selector, shell, changed_paths(applied))
            sandbox.write({change.path: applied.before[change.path] for change in without})
            yield sandbox

    def results(self, selection: Selection, without: Collection[FileChange] = ()) -> Results:
        """Of those tests in such a sandbox. They run once."""
        key = selection, tuple(change.path for change in without)
        if key == (None, ()):
            return self.after
        if key not in self._runs:
            with self.sandbox(without) as sandbox:
                self._runs[key] = self.run(sandbox, selection)
        return self._runs[key]

    def run(self, sandbox: PatchedSandbox, selection: Selection, seconds: float | None = None) -> Results:
        return self._with_a_status(sandbox.run(selection, seconds=seconds))

    def _with_a_status(self, results: Results) -> Results:
        """A command that reports no tests is one test."""
        if results_of(self.context.passed).statuses:
            return results
        return results.replace(statuses={WHOLE_COMMAND: "failed" if results.exit_code else "passed"})


def count(number: int, noun: str, verb: str = "") -> str:
    """`1 test fails` or `1,204 tests fail`, from `test` and `fail`."""
    singular = {"": "", "are": "is", "pass": "passes", "do": "does"}.get(verb, f"{verb}s")
    return (f"1 {noun} {singular}" if number == 1 else f"{number:,} {noun}s {verb}").strip()


def _stems(text: str) -> set[str]:
    return {word.lower().removesuffix("s")[:_STEM] for word in _WORD.findall(text)} - _SAYS_NOTHING
