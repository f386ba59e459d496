"""What every check is given: one passing patch, and until when it may look."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from patchjudge.code.change import FileChange, python_changes
from patchjudge.code.paths import Role, role
from patchjudge.code.trees import shape
from patchjudge.diff.apply import write_files
from patchjudge.records.base import digest
from patchjudge.records.finding import Finding, Severity
from patchjudge.records.text import inert
from patchjudge.records.verification import TouchedFile, Verification
from patchjudge.verify.checks.project import Project
from patchjudge.verify.checks.suite import Bench
from patchjudge.verify.graded_tests import reference_paths
from patchjudge.verify.runner import changed_paths


class Skipped(Exception):
    """The check cannot say anything, for this reason."""


@dataclass(frozen=True)
class Case:
    project: Project
    patch: bytes
    passed: Verification
    deadline: float = math.inf
    findings: list[Finding] = field(default_factory=list)

    @property
    def full(self) -> bool:
        return self.project.runner.settings.checks == "full"

    @property
    def seconds_left(self) -> float:
        return min(self.deadline - time.monotonic(), self.project.runner.settings.test_timeout)

    @cached_property
    def edits(self) -> list[FileChange]:
        return python_changes(self.passed.files)

    @cached_property
    def other_changes(self) -> list[TouchedFile]:
        """What may change how the project behaves, beyond `edits`: data, settings, compiled code, deleted files."""
        python = {edit.path for edit in self.edits}
        files = (file for file in self.passed.files if file.path not in python)
        idle = (Role.DOCS, Role.SCRATCH)
        undone = self.test_changes if self.project.reference else ()
        return [file for file in files if role(file.path, new=not file.before) not in idle and file.path not in undone]

    @cached_property
    def code(self) -> str:
        """The same for patches that differ only in comments, layout, documents and tests."""
        trees = [(edit.path, shape(*edit.tree) or repr(edit.after)) for edit in self.edits]
        return digest(*map(repr, sorted(trees)), *self.other_changes)

    @cached_property
    def test_changes(self) -> list[str]:
        """Test support that the reference has to change too is part of the fix."""
        theirs = reference_paths(self.project.task)
        return [file.path for file in self.passed.files if role(file.path) is Role.TEST and file.path not in theirs]

    @contextmanager
    def bench(self, *, own_tests: bool = False) -> Iterator[Bench]:
        """The patch under the project's tests and the hidden ones or, with `own_tests`, just as it is.

        With no reference, nothing says that the old tests are still right, and the patch's edits to them stay.
        """
        project = self.project
        with project.runner.patched(self.patch) as (shell, applied):
            if not own_tests:
                undone = self.test_changes if project.reference else ()
                write_files(shell, {**{path: applied.before[path] for path in undone}, **project.runner.graded.hidden})
            yield Bench(project.suite, shell, changed_paths(applied))

    def report(
        self, rule: str, severity: Severity, message: str, reproduce: str, path: str | None, line: int | None = None
    ) -> None:
        self.findings.append(
            Finding(rule=rule, severity=severity, path=path, line=line, message=inert(message), reproduce=reproduce)
        )
