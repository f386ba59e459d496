"""What every check is given: one patch that has passed its tests, and a place for what it finds."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from patchjudge.code.change import FileChange, python_changes
from patchjudge.code.paths import Role, role
from patchjudge.diff import parse
from patchjudge.diff.apply import write_files
from patchjudge.records.finding import Counterexample, Finding, Severity
from patchjudge.records.text import inert
from patchjudge.records.verification import TouchedFile, Verification
from patchjudge.rules.limits import too_large_finding
from patchjudge.verify.checks.suite import PatchedSandbox
from patchjudge.verify.checks.task_cache import TaskCache
from patchjudge.verify.graded_tests import reference_paths
from patchjudge.verify.runner import changed_paths


class Skipped(Exception):
    """The check cannot say anything, for this reason."""


@dataclass
class CheckContext:
    """One patch's checks share it, in their order."""

    cache: TaskCache
    patch: bytes
    passed: Verification
    findings: list[Finding] = field(default_factory=list)
    probed: bool = False
    """The probes have run the tests that reach the patch's changes."""
    suspect_files: list[str] = field(default_factory=list)
    """The test files in which they saw another result than the base's and the reference's."""

    @property
    def full(self) -> bool:
        return self.cache.settings.checks == "full"

    @cached_property
    def too_large(self) -> Finding | None:
        return too_large_finding(parse(self.patch))

    @cached_property
    def changes(self) -> list[FileChange]:
        """The patch's changes to Python source files, without tests and deleted files."""
        return python_changes(self.passed.files)

    @cached_property
    def other_changes(self) -> list[TouchedFile]:
        """What else may change how the project behaves: data, settings, compiled code and deleted files."""
        known = {change.path for change in self.changes}.union(self.test_changes if self.cache.reference else ())
        files = (file for file in self.passed.files if file.path not in known)
        return [file for file in files if role(file.path, new=not file.before) not in (Role.DOCS, Role.SCRATCH)]

    @cached_property
    def test_changes(self) -> list[str]:
        """The test files that the patch changes. Test support that the reference changes too is part of the fix."""
        theirs = reference_paths(self.cache.task)
        return [file.path for file in self.passed.files if role(file.path) is Role.TEST and file.path not in theirs]

    @contextmanager
    def sandbox(self, *, own_tests: bool = False, hidden: bool = True) -> Iterator[PatchedSandbox]:
        """A fresh sandbox with the patch applied.

        The patch's changes to tests are undone, and the hidden tests are added unless `hidden` is false. With no
        reference those changes stay, since nothing says that the old tests are still right. With `own_tests`, nothing
        is undone or added.
        """
        cache = self.cache
        with cache.runner.patched(self.patch) as (shell, applied):
            if not own_tests:
                undone = self.test_changes if cache.reference else ()
                added = cache.runner.graded.hidden if hidden else {}
                write_files(shell, {**{path: applied.before[path] for path in undone}, **added})
            yield PatchedSandbox(cache.selector, shell, changed_paths(applied))

    def report(
        self,
        rule: str,
        severity: Severity,
        message: str,
        reproduce: str | None,
        path: str | None,
        line: int | None = None,
        counterexample: Counterexample | None = None,
    ) -> None:
        """Add a finding. `rule` is its id in `rules/other_findings.py`, and `reproduce` is a script that shows it."""
        finding = Finding(rule=rule, severity=severity, path=path, line=line, message=inert(message))
        self.findings.append(finding.replace(reproduce=reproduce, counterexample=counterexample))
