"""The `judge` command: find the change in a repository, and take it through the flow with nothing saved."""

import os
from collections.abc import Collection
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from patchjudge import diff, sandbox
from patchjudge.checkout.contents import Contents
from patchjudge.checkout.repository import CheckoutError
from patchjudge.config import FILE
from patchjudge.diff.branch import NotAppliedError, Repository
from patchjudge.judge import PatchJudge
from patchjudge.pipeline.attempt import complete_attempts
from patchjudge.pipeline.context import RunContext
from patchjudge.pipeline.prepared_task import PreparedTask
from patchjudge.pipeline.result_store import MemoryStore
from patchjudge.pipeline.sandbox_patch import stage_patch, staged_patch_for_sandbox
from patchjudge.records.attempt import Attempt, AttemptId
from patchjudge.records.base import Blob
from patchjudge.records.errors import Failure, InputError
from patchjudge.records.evidence import Evidence
from patchjudge.records.finding import Severity
from patchjudge.records.run import Result, unscorable_reason
from patchjudge.records.score import Score
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.records.verification import Outcome, Verification


def judge_change(
    task: Task,
    settings: Settings,
    patch: bytes | None = None,
    *,
    agent: str = "branch",
    ignoring: Collection[os.stat_result] = (),
) -> Result:
    """Judge `patch`, or else the change in `task.repo` that `task.base_commit` names.

    That is a revision, for all since the branch left it, uncommitted work included; or `A..B` or `A^!`, for commits
    alone. Untracked files among `ignoring` are not part of the work. Tests run when the task has a `test_command`.
    The change is a pull request, unless the task has a reference that says what it should have been.
    """
    task = task.replace(pull_request=task.reference is None)
    judge = PatchJudge(settings)
    with ExitStack() as stack:
        if task.repo:
            repository = stack.enter_context(Repository.open(Path(task.repo)))
            change = _find_change(repository, task, patch, ignoring)
        elif patch is None or task.test_command:
            raise InputError("a branch or a test command needs a repository; give --repo")
        else:
            change = _Change(task, patch)

        id, tests = AttemptId(task.instance_id, agent), bool(task.test_command)
        attempt = Attempt(patch=Blob.of(change.patch if change.patch.strip() else b""))
        store = MemoryStore(Result(id, change.task, judge.name, attempt, change.untested), needs_tests=tests)
        context = RunContext(settings, scorers={}, tests=tests)
        if tests:
            sandbox.sweep()

        def score(_: object) -> None:
            store.save_score(_score(judge, store.result(id), change.patch))

        prepared = stack.enter_context(closing(_PreparedChange(change, store, context)))
        complete_attempts([id], prepared, store, context, judge=score)
    return store.result(id)


class _Change(NamedTuple):
    """A patch to judge, and its task with the base commit resolved."""

    task: Task
    patch: bytes
    untested: Verification | None = None
    """What is known without tests: the files that the patch touches, or why it does not apply."""
    staged_in: Repository | None = None
    """The repository whose index holds the patch, if the patch is in Git's own form."""


class _PreparedChange(PreparedTask):
    """Tests a change from the index that holds it, since uncommitted work may be nowhere else."""

    def __init__(self, change: _Change, store: MemoryStore, context: RunContext) -> None:
        super().__init__(change.task, store, context)
        self._change = change

    def verify(self, attempt: Attempt) -> Verification:
        patch, repository, base = self._change.patch, self._change.staged_in, self._change.task.base_commit
        tested = staged_patch_for_sandbox(repository, Contents(repository, base), base) if repository else patch
        verification = self.verifier().verify(tested)
        if repository is None or tested == patch:
            return verification
        # The tests ran on a submodule's files and on filtered content, but the judge reads the change as Git has it.
        added = {file.path for file in diff.parse(tested).files} - {file.path for file in diff.parse(patch).files}
        findings = [one for one in verification.findings if one.path not in added or one.severity is Severity.BLOCKER]
        return verification.replace(files=repository.touched_files(base), findings=tuple(findings))


def _score(judge: PatchJudge, result: Result, patch: bytes) -> Score:
    failure = result.failure
    if failure and failure.kind == InputError.kind and failure.retryable:
        # A run keeps such an attempt until the setting or package is supplied. Here there is nothing to resume.
        raise InputError(failure.message)
    if reason := unscorable_reason(result):
        return Score.unscored(judge.name, reason, failure)
    return judge.score(Evidence(result.task, patch, result.verification))


def _find_change(
    repository: Repository, task: Task, patch: bytes | None, ignoring: Collection[os.stat_result]
) -> _Change:
    """Put `patch`, or else the change that the task names, in the repository's index."""
    revisions = task.base_commit or "HEAD"
    start: str | None
    untested: Verification | None
    if patch is None:
        start = base = _stage_revisions(repository, revisions, ignoring)
        patch, untested = repository.patch(base), _read_files(repository, base)
        _refuse_own_settings(repository.root, patch)
    else:
        base = repository.commit(revisions)
        start, untested = _apply(repository, base, patch)
        if start and repository.folder:
            patch = repository.patch(start)  # Its paths may have started in that folder.
    task = task.replace(repo=str(repository.root), folder=task.folder or repository.folder, base_commit=base)
    return _Change(task, patch, untested, staged_in=repository if start == base else None)


def _stage_revisions(repository: Repository, revisions: str, ignoring: Collection[os.stat_result]) -> str:
    """Put the change that `revisions` names in the index, and return its base commit."""
    if revisions.endswith("^!"):
        revisions = "{0}^..{0}".format(revisions.removesuffix("^!"))
    base, is_range, tip = revisions.replace("...", "..").partition("..")
    fork = repository.fork_point(base or "HEAD", tip or "HEAD")
    if is_range:
        repository.stage_commit(tip or "HEAD")
    else:
        repository.stage_work_tree(fork, ignoring)
    return fork


def _refuse_own_settings(root: Path, patch: bytes) -> None:
    """Otherwise a branch could choose its own sandbox and weights, or send the judge's key where it likes."""
    if FILE.exists() and any(Path(root, file.path).resolve() == FILE.resolve() for file in diff.parse(patch).files):
        raise InputError(
            f"The change edits {FILE}, which says how it is to be judged. Run this from another directory, with --repo."
        )


def _read_files(repository: Repository, base: str) -> Verification:
    files, project_files = repository.touched_files(base), repository.project_files(base)
    return Verification(outcome=Outcome.NOT_RUN, files=files, project_files=project_files)


def _apply(repository: Repository, base: str, patch: bytes) -> tuple[str | None, Verification | None]:
    """What the patch starts from, if it applies, and the files that it touches."""
    if diff.parse(patch).state != "patch":
        return None, None
    try:
        start = stage_patch(repository, Contents(repository, base), base, patch)
    except CheckoutError as error:
        return None, Verification(outcome=Outcome.ERROR, failure=Failure.of(error))
    except NotAppliedError as error:
        from patchjudge.verify.runner import not_applied

        refused = not_applied(f"on {base[:12]}, {error}", Verification(outcome=Outcome.NOT_RUN))
        return None, refused.replace(swebench_resolved=None)  # No test was asked for.
    return start, _read_files(repository, start)
