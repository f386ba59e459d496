"""The stages for one patch or branch, with nothing saved."""

import os
from collections.abc import Collection
from pathlib import Path

from patchjudge import diff
from patchjudge.diff.branch import NotAppliedError, Repository
from patchjudge.judge import PatchJudge
from patchjudge.pipeline.settings import FILE
from patchjudge.records.attempt import Attempt, AttemptId
from patchjudge.records.base import Blob
from patchjudge.records.errors import Failure, InputError, SandboxError, TaskError
from patchjudge.records.evidence import Evidence
from patchjudge.records.run import Result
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
    """
    judge = PatchJudge(settings)
    verification = None
    if task.repo:
        with Repository.open(Path(task.repo)) as repository:
            revisions = task.base_commit or "HEAD"
            if patch is None:
                base = _stage(repository, revisions, ignoring)
                patch, verification = repository.patch(base), _read(repository, base)
                _refuse_own_settings(repository.root, patch)
            else:
                base = repository.commit(revisions)
                verification = _apply(repository, base, patch)
            task = task.replace(repo=str(repository.root), base_commit=base)
    elif patch is None or task.test_command:
        raise InputError("a branch or a test command needs a repository; give --repo")
    if task.test_command:
        verification = _test(task, patch, settings)
    if verification and (failure := verification.failure) and verification.outcome is Outcome.ERROR:
        score = Score.unscored(judge.name, "tests_errored" if failure.retryable else "task_broken", failure)
    else:
        score = judge.score(Evidence(task, patch, verification, must_show_fix=False))
    attempt = Attempt(patch=Blob.of(patch if patch.strip() else b""))
    return Result(AttemptId(task.instance_id, agent), task, judge.name, attempt, verification, score)


def _stage(repository: Repository, revisions: str, ignoring: Collection[os.stat_result]) -> str:
    """Return the base commit."""
    if revisions.endswith("^!"):
        revisions = "{0}^..{0}".format(revisions.removesuffix("^!"))
    base, is_range, tip = revisions.replace("...", "..").partition("..")
    fork = repository.fork_point(base or "HEAD", tip or "HEAD")
    if is_range:
        repository.stage_commit(tip or "HEAD")
    else:
        repository.stage_work_tree(ignoring)
    return fork


def _refuse_own_settings(root: Path, patch: bytes) -> None:
    """Otherwise a branch could choose its own sandbox and weights, or send the judge's key where it likes."""
    if FILE.exists() and any(Path(root, file.path).resolve() == FILE.resolve() for file in diff.parse(patch).files):
        raise InputError(
            f"The change edits {FILE}, which says how it is to be judged. Run this from another directory, with --repo."
        )


def _read(repository: Repository, base: str) -> Verification:
    files, project_files = repository.touched_files(base), repository.project_files(base)
    return Verification(outcome=Outcome.NOT_RUN, files=files, project_files=project_files)


def _apply(repository: Repository, base: str, patch: bytes) -> Verification | None:
    if diff.parse(patch).state != "patch":
        return None
    try:
        repository.stage_patch(base, patch)
    except NotAppliedError as error:
        from patchjudge.verify.rig import not_applied

        refused = not_applied(f"on {base[:12]}, {error}", Verification(outcome=Outcome.NOT_RUN))
        return refused.replace(swebench_resolved=None)  # No test was asked for.
    return _read(repository, base)


def _test(task: Task, patch: bytes, settings: Settings) -> Verification:
    from patchjudge import sandbox
    from patchjudge.verify import Verifier

    sandbox.sweep()
    try:
        with sandbox.environment_for(task, settings) as environment, Verifier(task, environment, settings) as verifier:
            return verifier.verify(patch)
    except (SandboxError, TaskError) as error:
        return Verification(outcome=Outcome.ERROR, failure=Failure.of(error))
