"""Finding a repository's merged changes, and splitting each into a reference and hidden tests."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from enum import StrEnum
from pathlib import PurePosixPath
from typing import NamedTuple

from patchjudge.code.paths import TEST_MODULE, Role, language, role
from patchjudge.diff import parse
from patchjudge.diff.branch import Repository
from patchjudge.records.base import Blob, Record
from patchjudge.records.errors import InputError
from patchjudge.records.task import Task
from patchjudge.verify.checks.runner_kinds import OTHER_KINDS

TESTS = "{tests}"
"""In a test command, it stands for the test files that a change adds or edits."""
PYTEST = f"python -m pytest {TESTS}"
MOST_SOURCE_FILES, MOST_SOURCE_LINES, MOST_FILES, MOST_BYTES = 20, 1000, 200, 4 * 2**20

_PAGE = 200
_REVERTS = re.compile(r"This reverts commit ([0-9a-f]{40,64})")
_DIFF = ("diff-tree", "-r", "--ignore-submodules=none")


class Cause(StrEnum):
    """Why a change gives no task."""

    NO_CODE = "changes no code"
    NO_TESTS = "changes no test"
    TOO_LARGE = "too large"
    REVERTED = "reverted later"
    NO_ENVIRONMENT = "its environment cannot be built"
    TESTS_DO_NOT_RUN = "none of its tests passes"
    NOTHING_FIXED = "no test goes from failing to passing"
    HANGS = "its tests hang or run out of memory"
    FLAKY = "flaky"
    NOT_GRADED = "its reference does not pass grading"
    UNFINISHED = "not finished"


class Rejection(Record):
    """A change that gives no task."""

    cause: Cause
    detail: str = ""


class Change(NamedTuple):
    """One commit on the first-parent line. A merge stands for its whole branch."""

    commit: str
    title: str
    draft: Task | Rejection
    """The task has no lists yet, and its statement is the commit messages as they are."""


class _Commit(NamedTuple):
    name: str
    parent: str
    time: datetime
    message: str


@dataclass(frozen=True)
class History:
    """A repository's changes. `repo` is how tasks name it, and `test` is their command."""

    repository: Repository
    repo: str
    test: str

    def changes(self, tip: str, since: date | None) -> Iterator[Change]:
        """Newest first."""
        reverted: set[str] = set()
        while commits := self._page(tip):
            paths = self._changed_paths(commits)
            for commit in commits:
                if since and commit.time.date() < since:
                    return
                reverted.update(_REVERTS.findall(commit.message))
                draft = self._draft(commit, paths[commit.name], reverted)
                yield Change(commit.name, commit.message.strip().partition("\n")[0], draft)
            tip = commits[-1].parent

    def _page(self, tip: str) -> list[_Commit]:
        """A first commit is no change, and nor is the oldest of a shallow clone."""
        form = ("--no-commit-header", "--encoding=UTF-8", "--format=%x00%H %ct %P%n%B")
        listing = self.repository.git("rev-list", "--first-parent", f"--max-count={_PAGE}", *form, tip, "--")
        commits = []
        for entry in listing.decode(errors="replace").split("\0")[1:]:
            header, _, message = entry.partition("\n")
            name, time, *parents = header.split()
            if parents:
                commits.append(_Commit(name, parents[0], datetime.fromtimestamp(int(time), UTC), message))
        return commits

    def _changed_paths(self, commits: Sequence[_Commit]) -> dict[str, dict[str, bool]]:
        """For each commit: its paths, and whether each exists after it."""
        pairs = "".join(f"{commit.name} {commit.parent}\n" for commit in commits).encode()
        fields = iter(self.repository.git(*_DIFF, "--stdin", "-z", "--raw", "--always", stdin=pairs).split(b"\0")[:-1])
        paths: dict[str, dict[str, bool]] = {}
        current: dict[str, bool] = {}
        for field in fields:
            if field.startswith(b":"):
                current[os.fsdecode(next(fields))] = not field.endswith(b"D")
            else:
                current = paths.setdefault(field.decode(), {})
        return paths

    def _draft(self, commit: _Commit, paths: dict[str, bool], reverted: set[str]) -> Task | Rejection:
        folder = self.repository.folder
        inside = {path: str(PurePosixPath(path).relative_to(folder)) for path in paths if _is_under(path, folder)}
        roles = {path: role(inside.get(path, path)) for path in paths}
        tests = [path for path in paths if roles[path] is Role.TEST]
        source = [path for path in inside if roles[path] is Role.SOURCE]
        if not source:
            return Rejection(cause=Cause.NO_CODE)
        if not any(paths[path] and path in inside for path in tests):
            return Rejection(cause=Cause.NO_TESTS)
        if commit.name in reverted:
            return Rejection(cause=Cause.REVERTED)
        if len(source) > MOST_SOURCE_FILES or len(paths) > MOST_FILES:
            return Rejection(cause=Cause.TOO_LARGE)

        reference, hidden = (
            self._patch(commit, [path for path in paths if path not in tests]),
            self._patch(commit, tests),
        )
        if len(reference) + len(hidden) > MOST_BYTES or _lines_changed(reference, source) > MOST_SOURCE_LINES:
            return Rejection(cause=Cause.TOO_LARGE)
        runnable = [inside[path] for path in tests if paths[path] and path in inside and _holds_tests(inside[path])]
        arguments = shlex.join(f"./{path}" if path.startswith("-") else path for path in runnable)
        return Task(
            instance_id=f"{_name_of(self.repo)}-{commit.name[:10]}",
            problem_statement=self.repository.messages(commit.parent, commit.name),
            repo=self.repo,
            folder=folder,
            base_commit=commit.parent,
            reference=Blob.of(reference),
            test_patch=Blob.of(hidden),
            created_at=commit.time,
            test_command=self.test.replace(TESTS, arguments).strip(),
        )

    def _patch(self, commit: _Commit, paths: Sequence[str]) -> bytes:
        form = ("-p", "-M", "--binary", "--full-index", commit.parent, commit.name, "--", *paths)
        return self.repository.git(*_DIFF, *form, env={"GIT_LITERAL_PATHSPECS": "1"})


def default_test_command(repository: Repository, tip: str) -> str:
    """Raises InputError for a project whose tests are not mostly in Python."""
    paths = [path for path in map(os.fsdecode, repository.entries(tip)) if _is_under(path, repository.folder)]
    tests = [path for path in paths if role(path) is Role.TEST and _holds_tests(path)]
    if 2 * sum(path.endswith(".py") for path in tests) <= len(tests):
        raise InputError(
            f"{repository.root / repository.folder} does not look like a Python project with tests. Give its test "
            'command, as in --test "go test ./..." or --test "npx vitest run {tests}".'
        )
    return PYTEST


def _holds_tests(path: str) -> bool:
    """Whether a runner can be given this test file, as it cannot a fixture or a helper."""
    if path.endswith(".py"):
        return bool(TEST_MODULE.search(path))
    is_data = re.search(r"(^|/)_*(fixtures?|testdata|data|helpers?)_*[/.]", path)
    return bool(language(path)) and not is_data and any(re.search(kind.test_file, path) for kind in OTHER_KINDS)


def _is_under(path: str, folder: str) -> bool:
    return not folder or path.startswith(f"{folder}/")


def _lines_changed(patch: bytes, paths: Sequence[str]) -> int:
    return sum(len(file.added) + len(file.removed) for file in parse(patch).files if file.path in paths)


def _name_of(repo: str) -> str:
    last = re.split("[/:]", repo.removesuffix(".git").rstrip("/"))[-1]
    return re.sub(r"[^\w.-]+", "-", last, flags=re.ASCII).strip(".-") or "task"
