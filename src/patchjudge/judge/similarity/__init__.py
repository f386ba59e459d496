"""How a patch compares with its task's issue, reference and hidden tests.

Only changed lines are compared, and a diff's context never is, so the answer is the same however the diff was written.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from patchjudge.code.change import FileChange
from patchjudge.code.paths import Role
from patchjudge.judge.similarity.burdens import new_logic
from patchjudge.judge.similarity.doubts import doubts_about
from patchjudge.judge.similarity.sketch import Sketch
from patchjudge.judge.similarity.target import Target, target_of
from patchjudge.records.task import Task
from patchjudge.rules.context import PatchContext
from patchjudge.rules.swallowing import swallows
from patchjudge.rules.task_facts import TaskFacts, facts_of

VERSION = "5"
"""Raise it whenever a signal changes."""
BASES = ("issue", "issue+hidden_tests", "issue+reference", "issue+reference+hidden_tests")
"""The evidence that a task may offer."""


@dataclass(frozen=True, slots=True)
class Comparison:
    basis: str
    """One of `BASES`."""
    doubts: dict[str, float]
    """Reasons to expect the tests to fail."""
    new_logic: float
    """What a maintainer takes on, even if they pass."""


def compare(subject: PatchContext, task: Task) -> Comparison:
    brief = facts_of(task)
    target = target_of(brief)
    fix = _fix(subject, target)
    readings = list(_readings(subject, fix, brief))
    each = [doubts_about(patch, target, len(task.fail_to_pass)) for patch in readings]
    doubts = {name: float(max(found[name] for found in each)) for name in each[0]}
    doubts["stray-files"] = bool(subject.of(Role.SCRATCH)) or not set(subject.source) <= set(fix)
    doubts["stray-configuration"] = any(change.path not in target.reference_paths for change in subject.of(Role.CONFIG))
    return Comparison(
        basis="issue" + "+reference" * bool(target.reference) + "+hidden_tests" * bool(target.tests),
        doubts=doubts,
        new_logic=max(new_logic(patch, target.reference) for patch in readings),
    )


def _fix(subject: PatchContext, target: Target) -> list[FileChange]:
    """The files that could make the tests pass. A new one that nothing refers to cannot, whatever it holds."""
    expected = target.reference.paths if target.reference else set()
    edited = [change for change in subject.source if not change.new]
    used = {name for change in edited for name in change.added.names} if edited != subject.source else set()

    def counts(change: FileChange) -> bool:
        return not change.new or not edited or PurePosixPath(change.path).stem in used

    return [each for each in subject.changes if each.path in expected or (each.role is Role.SOURCE and counts(each))]


def _readings(subject: PatchContext, fix: Sequence[FileChange], brief: TaskFacts) -> Iterator[Sketch]:
    """A patch that hides every error is read without the handlers, then without what they guard too.

    The worse reading counts, so neither wrapping code nor adding wrapped code can make a patch look better.
    """
    handlers: dict[FileChange, set[int]] = {}
    guarded: dict[FileChange, set[int]] = {}
    for change, found in swallows(subject).items():
        for swallow in found:
            line = change.added.at.get(swallow.line)
            if swallow.broad and line and not brief.also_adds(line.text):
                spans = [range(first, last + 1) for first, last in swallow.scaffold]
                handlers.setdefault(change, set()).update(*spans)
                guarded.setdefault(change, set()).update(range(spans[0].start, spans[-1].stop))
    yield Sketch(fix, handlers)
    if guarded:
        yield Sketch(fix, guarded)
