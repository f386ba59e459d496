"""Saying why a test fails: its assertion, what came of it, and the frames that are in the repository."""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from patchjudge.diff.apply import is_inside, read_files
from patchjudge.records.finding import Finding, Severity
from patchjudge.records.shell import Shell
from patchjudge.records.text import inert
from patchjudge.records.verification import Results, TestFailure, Verification
from patchjudge.rules.registry import quote
from patchjudge.verify.reports import file_of, innermost
from patchjudge.verify.runner import TestRunner
from patchjudge.verify.targets import failures, is_step, results_of

RULE = "test-failed"
_MOST_FINDINGS, _MOST_FRAMES, _LONGEST_QUOTE = 5, 4, 240


class Frame(NamedTuple):
    """A line of the repository that was running when a test failed."""

    path: str
    line: int
    code: str


class Cause(NamedTuple):
    """Why one test fails."""

    test: str
    message: str
    frames: Sequence[Frame]
    """The innermost first."""

    @property
    def assertion(self) -> Frame | None:
        """The line of the test's own file."""
        own = (frame for frame in self.frames if f"/{frame.path}".endswith(f"/{file_of(self.test)}"))
        return next(own, None)

    def __str__(self) -> str:
        sentences = [f"It stops at {quote(self.assertion.code, _LONGEST_QUOTE)}."] if self.assertion else []
        sentences += [f"It reports {quote(self.message, _LONGEST_QUOTE)}."] if self.message else []
        if len(self.frames) > 1:
            places = ", ".join(f"{frame.path}:{frame.line}" for frame in self.frames[:_MOST_FRAMES])
            sentences.append(f"The frames, from the innermost: {places}.")
        return " ".join(sentences)


def cause_of(
    test: str, results: Results, shell: Shell, folder: str, line_of: Callable[[str, int], int] = lambda _, line: line
) -> Cause:
    """`shell` holds the files that ran, and `line_of` says where in them a reported line is."""
    failure = results.failures.get(test, TestFailure())
    # A path counts from the top, from the command's folder or, in Go, from the test's.
    starts = (posixpath.dirname(posixpath.join(folder, file_of(test))), folder, "") if "::" in test else (folder, "")

    def candidates(path: str) -> list[str]:
        places = [posixpath.normpath(posixpath.join(start, path)) for start in starts]
        places = [path[1:]] if path.startswith("/") else places
        return list(filter(is_inside, places if path.endswith(".go") else places[-2:]))

    files = read_files(shell, sorted({place for path, _ in failure.frames for place in candidates(path)}))
    frames = []
    for reported, number in failure.frames:
        path, file = next(((path, files[path]) for path in candidates(reported) if files[path]), ("", None))
        if file and 0 < (line := line_of(path, number)) <= len(lines := file.data.splitlines()):
            frames.append(Frame(path, line, lines[line - 1].decode(errors="replace").strip()))
    return Cause(test, failure.message, list(dict.fromkeys(frames)))


def explained(graded: Verification, patch: bytes, runner: TestRunner) -> Iterator[Finding]:
    """A finding for each of the first tests that count against a patch, on the line where it failed."""
    results, changed = results_of(graded), {file.path for file in graded.files}
    counted = set(failures(graded))
    passed_before = set(graded.pass_to_pass.failed if graded.pass_to_pass else ())
    tests = innermost([test for test in results.failures if test in counted])

    def line_of(path: str, line: int) -> int:
        return line if path in changed else runner.graded.line_without_witness(path, line)

    causes: dict[object, list[Cause]] = {}
    with runner.patched(patch) as (shell, _):
        for test in tests:
            cause = cause_of(test, results, shell, runner.task.folder, line_of)
            causes.setdefault(cause.frames[0] if cause.frames else cause.message, []).append(cause)
    for first, *alike in list(causes.values())[:_MOST_FINDINGS]:
        what = "passed before, and fails now" if first.test in passed_before else "fails"
        message = f"{quote(first.test, _LONGEST_QUOTE)} {what}. {first}".strip()
        message += " Other tests fail in the same place." if alike else ""
        path, line, _ = first.frames[0] if first.frames else (None, None, "")
        yield Finding(rule=RULE, severity=Severity.BLOCKER, path=path, line=line, message=inert(message))
    if not tests and graded.log and any(map(is_step, counted)):
        ending = " ".join(graded.log.text()[-_LONGEST_QUOTE:].split())
        message = f"The test command fails, though it names no failing test. Its output ends with `{ending}`."
        yield Finding(rule=RULE, severity=Severity.BLOCKER, message=inert(message))
