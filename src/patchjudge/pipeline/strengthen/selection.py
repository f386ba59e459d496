"""Which tests of a model's file are kept. PatchJudge runs them itself, and believes nothing that their writer said."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping

from patchjudge.code.written_tests import WrittenTests
from patchjudge.diff.apply import File
from patchjudge.pipeline.strengthen.ruling import Ruling
from patchjudge.records.errors import LimitExceeded
from patchjudge.records.strengthening import Decision, Selection
from patchjudge.records.text import one_line
from patchjudge.records.verification import Results
from patchjudge.verify.checks.assertions import cases, how_it_failed, is_from_elsewhere, passes
from patchjudge.verify.checks.task_cache import Control, TaskCache
from patchjudge.verify.targets import first_few, with_status

VERSION = "2"
"""Raise it when the same file could give another selection."""
REFERENCE_RUNS = 3

Ruler = Callable[[str, Mapping[str, str]], Mapping[str, Ruling]]
"""From a file's text, and how each of its tests fared on the base, to a ruling on each."""


def select(cache: TaskCache, file: WrittenTests, taken: Collection[str], ruler: Ruler) -> Selection:
    """`taken` are the names of the task's other new tests. Raises TimeoutError if a run does not end."""
    try:
        return _Selector(cache, file).select(taken, ruler)
    except LimitExceeded as limit:
        return Selection(problem=f"The tests in {file.path} take too much. {limit}")


class _Selector:
    """Takes tests out of one file, step by step, and notes the reason for each."""

    def __init__(self, cache: TaskCache, file: WrittenTests) -> None:
        self._cache, self._written, self._file = cache, file, file
        self._decisions = {
            test.name: Decision(file=file.path, name=test.name, kept=True, reason="") for test in file.tests
        }

    def select(self, taken: Collection[str], ruler: Ruler) -> Selection:
        self._drop_by_reading(taken)
        reference = self._drop_failing_on_reference(hash_seed=0)
        facts = self._drop_unfounded(reference)
        if facts:
            rulings = ruler(self._file.text, facts)
            for name, ruling in rulings.items():
                self._note(name, reason=one_line(ruling.reason))
            self._drop(
                {name: f"Ruled unfair: {one_line(each.reason)}" for name, each in rulings.items() if not each.fair}
            )
        # The other runs are of the file as it will be used, since a test may depend on one that has gone.
        clean_runs = 1
        while self._file.tests and clean_runs < REFERENCE_RUNS:
            before = len(self._file.tests)
            self._drop_failing_on_reference(hash_seed=clean_runs)
            clean_runs = clean_runs + 1 if len(self._file.tests) == before else 1
        return Selection(source=self._file.text if self._file.tests else "", decisions=tuple(self._decisions.values()))

    def _drop_by_reading(self, taken: Collection[str]) -> None:
        tests = self._file.tests
        names = Counter([*taken, *(test.name for test in tests), *(test.title for test in tests if test.title)])
        ambiguous = (test.name for test in tests if names[test.name] > 1 or names[test.title] > 1)
        reasons = dict.fromkeys(ambiguous, "Another test has its name or title, so their results cannot be told apart.")
        self._drop(reasons | {test.name: "It tests nothing." for test in tests if test.is_empty})

    def _drop_failing_on_reference(self, hash_seed: int) -> Results:
        file = self._file
        results, log = self._run("reference", hash_seed)
        reasons = {}
        for test in file.tests:
            if "failed" in cases(file, test, results).values():
                reasons[test.name] = f"It fails on the reference {how_it_failed(file, test, results, log)[1]}".strip()
            elif not passes(file, test, results):
                reasons[test.name] = "It is skipped or does not run on the reference."
        self._drop(reasons)
        return results

    def _drop_unfounded(self, reference: Results) -> dict[str, str]:
        """Drop what neither guards against a regression nor quotes the issue. Return how the rest fare on the base."""
        file, issue = self._file, self._cache.task.problem_statement
        base, log = self._run("base", 0)
        facts, reasons = {}, {}
        for test in file.tests:
            self._note(test.name, passes_on_base=passes(file, test, base))
            if passes(file, test, base):
                facts[test.name] = "passes."
            elif test.quotes(issue):
                self._note(test.name, quote=test.quote)
                facts[test.name] = f"fails {how_it_failed(file, test, base, log)[1]}".strip()
            else:
                quote = "its quote is not in the issue" if test.quote else "it does not quote the issue"
                reasons[test.name] = f"It fails on the base, and {quote}."
        if unnamed := self._unnamed(reference, base):
            facts = {}
            reasons = dict.fromkeys(
                (test.name for test in file.tests),
                f"Its file also imports or generates tests, which cannot be ruled on: {first_few(unnamed)}.",
            )
        self._drop(reasons)
        return facts

    def _unnamed(self, reference: Results, base: Results) -> list[str]:
        """Tests that the fix makes pass, and that are no function of the file as it was written."""
        named = {id for test in self._written.tests for id in cases(self._written, test, reference)}
        fixed = (id for id in with_status("passed", reference) if base.statuses.get(id) == "failed")
        return [id for id in fixed if id not in named and not is_from_elsewhere(id, [self._file.path])]

    def _run(self, control: Control, hash_seed: int) -> tuple[Results, bytes]:
        if not self._file.tests:
            return Results(), b""
        with self._cache.sandbox(control) as sandbox:
            sandbox.write({self._file.path: File(self._file.text.encode())})
            return sandbox.run([self._file.path], hash_seed), sandbox.log

    def _drop(self, reasons: Mapping[str, str]) -> None:
        for name, reason in reasons.items():
            self._note(name, kept=False, reason=reason)
        self._file = self._file.keeping([name for name, decision in self._decisions.items() if decision.kept])
        for name in self._decisions.keys() - {test.name for test in self._file.tests}:
            if self._decisions[name].kept:
                self._note(name, kept=False, reason="It does not stand without the tests that were dropped.")

    def _note(self, name: str, **changes: object) -> None:
        self._decisions[name] = self._decisions[name].replace(**changes)
