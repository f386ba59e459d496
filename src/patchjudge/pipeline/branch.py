"""The stages for one patch or branch, with nothing saved."""

import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from patchjudge import diff
from patchjudge.checkout.contents import Contents
from patchjudge.checkout.repository import CheckoutError
from patchjudge.config import FILE
from patchjudge.diff.branch import NotAppliedError, Repository
from patchjudge.judge import PatchJudge
from patchjudge.pipeline import copies
from patchjudge.records.attempt import Attempt, AttemptId
from patchjudge.records.base import Blob
from patchjudge.records.errors import Failure, InputError, SandboxError, TaskError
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
    """
    judge = PatchJudge(settings)
    verification = None
    if task.repo:
        with Repository.open(Path(task.repo)) as repository:
            revisions = task.base_commit or "HEAD"
            start: str | None
            if patch is None:
                start = base = _stage(repository, revisions, ignoring)
                patch, verification = repository.patch(base), _read(repository, base)
                _refuse_own_settings(repository.root, patch)
            else:
                base = repository.commit(revisions)
                start, verification = _apply(repository, base, patch)
                if start and repository.folder:
                    patch = repository.patch(start)  # Its paths may have started in that folder.
            task = task.replace(repo=str(repository.root), folder=task.folder or repository.folder, base_commit=base)
            if task.test_command:
                verification = _test(task, settings, patch, repository if start == base else None)
    elif patch is None or task.test_command:
        raise InputError("a branch or a test command needs a repository; give --repo")
    attempt = Attempt(patch=Blob.of(patch if patch.strip() else b""))
    result = Result(AttemptId(task.instance_id, agent), task, judge.name, attempt, verification)
    if reason := unscorable_reason(result):
        return replace(result, score=Score.unscored(judge.name, reason, result.failure))
    return replace(result, score=judge.score(Evidence(task, patch, verification, must_show_fix=False)))


def _stage(repository: Repository, revisions: str, ignoring: Collection[os.stat_result]) -> str:
    """Return the base commit."""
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


def _read(repository: Repository, base: str) -> Verification:
    files, project_files = repository.touched_files(base), repository.project_files(base)
    return Verification(outcome=Outcome.NOT_RUN, files=files, project_files=project_files)


def _apply(repository: Repository, base: str, patch: bytes) -> tuple[str | None, Verification | None]:
    """What the patch starts from, if it applies, and the files that it touches."""
    if diff.parse(patch).state != "patch":
        return None, None
    try:
        start = copies.stage(repository, Contents(repository, base), base, patch)
    except CheckoutError as error:
        return None, Verification(outcome=Outcome.ERROR, failure=Failure.of(error))
    except NotAppliedError as error:
        from patchjudge.verify.runner import not_applied

        refused = not_applied(f"on {base[:12]}, {error}", Verification(outcome=Outcome.NOT_RUN))
        return None, refused.replace(swebench_resolved=None)  # No test was asked for.
    return start, _read(repository, start)


def _test(task: Task, settings: Settings, patch: bytes, staged: Repository | None) -> Verification:
    """`staged` holds the patch in its index, if the patch is in Git's own form."""
    from patchjudge import sandbox
    from patchjudge.verify import Verifier

    sandbox.sweep()
    base = task.base_commit
    try:
        tested = copies.staged_for_copy(staged, Contents(staged, base), base) if staged else patch
        task = copies.task_for_copy(task, settings)
        with sandbox.environment_for(task, settings) as environment, Verifier(task, environment, settings) as verifier:
            verification = verifier.verify(tested)
    except (SandboxError, TaskError) as error:
        return Verification(outcome=Outcome.ERROR, failure=Failure.of(error))
    if staged is None or tested == patch:
        return verification
    # The tests ran on a submodule's files and on filtered content, but what is reviewed is the change as Git has it.
    brought_in = {file.path for file in diff.parse(tested).files} - {file.path for file in diff.parse(patch).files}
    findings = [one for one in verification.findings if one.path not in brought_in or one.severity is Severity.BLOCKER]
    return verification.replace(files=staged.touched_files(base), findings=tuple(findings))
