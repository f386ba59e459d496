"""The `judge` command: find the change in a repository, and take it through the flow with nothing saved."""

import email
import email.policy
import logging
import os
import re
from collections.abc import Collection, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

from patchjudge import diff, sandbox
from patchjudge.checkout.contents import Contents
from patchjudge.checkout.repository import CheckoutError
from patchjudge.config import FILE, read_file, settings_with_file
from patchjudge.diff.apply import paths_of
from patchjudge.diff.branch import NotAppliedError, Repository
from patchjudge.judge import PatchJudge
from patchjudge.pipeline.attempt import complete_attempts
from patchjudge.pipeline.context import RunContext
from patchjudge.pipeline.prepared_task import PreparedTask
from patchjudge.pipeline.project_settings import read_project_settings, warn_if_unused
from patchjudge.pipeline.result_store import MemoryStore
from patchjudge.pipeline.reviewing import CachedMessages, announce_cost, with_reviewer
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
from patchjudge.rules.change_kind import ChangeKind, claimed_kind

log = logging.getLogger("patchjudge")

_ASKS_FOR_CODE = (ChangeKind.FIX, ChangeKind.FEATURE, None)


def judge_change(
    task: Task,
    settings: Settings | Mapping[str, Any],
    patch: bytes | None = None,
    *,
    agent: str = "branch",
    ignoring: Collection[os.stat_result] = (),
) -> Result:
    """Judge `patch`, or else the change in `task.repo` that `task.base_commit` names.

    That is a revision, for all since the branch left it, uncommitted work included; or `A..B` or `A^!`, for commits
    alone. Untracked files among `ignoring` are not part of the work. An empty `problem_statement` stands for the commit
    messages. Tests run when the task or the project's settings give a command.

    A mapping for `settings` holds only those that the caller names. The others are then loaded as for any command.
    """
    with ExitStack() as stack:
        if task.repo:
            repository = stack.enter_context(Repository.open(Path(task.repo)))
            change = _find_change(repository, task, patch, ignoring)
        elif patch is None or task.test_command:
            raise InputError("a branch or a test command needs a repository; give --repo")
        else:
            change, repository = _bare_patch(task, patch), None
        project, folder = read_project_settings(repository, change.task)
        task = change.task.replace(project_settings=project)
        if not isinstance(settings, Settings):
            settings = settings_with_file(_settings_file(repository, task, change.patch), settings)
        if settings.tests and project.test and not task.test_command:
            task = task.replace(test_command=project.test, folder=folder)
        change = change._replace(task=task)
        judge = PatchJudge(settings)

        id, tests = AttemptId(task.instance_id, agent), bool(task.test_command)
        attempt = Attempt(patch=Blob.of(change.patch if change.patch.strip() else b""))
        messages = CachedMessages(settings)
        store = MemoryStore(
            Result(id, change.task, judge.name, attempt, change.untested), needs_tests=tests, review_messages=messages
        )
        context = RunContext(settings, scorers={}, tests=tests)
        if settings.review:
            if repository is None:
                raise InputError("--review runs the code, so it needs the repository. Give --repo.")
            context = with_reviewer(context, judge.implementation)
            announce_cost(context, [store.result(id)])
        if tests or settings.review:
            sandbox.sweep()

        def score(_: object) -> None:
            store.save_score(_score(judge, store.result(id), change.patch))

        prepared = stack.enter_context(closing(_PreparedChange(change, store, context)))
        complete_attempts([id], prepared, store, context, judge=score)
    if not any(failure.retryable for failure in store.result(id).failures):
        messages.discard()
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

    def _sandbox_patch(self, attempt: Attempt) -> bytes:
        patch, repository, base = self._change.patch, self._change.staged_in, self._change.task.base_commit
        return staged_patch_for_sandbox(repository, Contents(repository, base), base) if repository else patch

    def verify(self, attempt: Attempt) -> Verification:
        patch, repository, base = self._change.patch, self._change.staged_in, self._change.task.base_commit
        tested = self._sandbox_patch(attempt)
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


def _bare_patch(task: Task, patch: bytes) -> _Change:
    """A patch that comes with an issue and no repository is an attempt at it, unless the issue asks for no fix."""
    asks_for_code = task.problem_statement and claimed_kind(task.problem_statement) in _ASKS_FOR_CODE
    pull_request = task.reference is None and not asks_for_code
    return _Change(task.replace(problem_statement=_description(task, patch), pull_request=pull_request), patch)


def _description(task: Task, patch: bytes) -> str:
    """The issue, or else the commit message in a patch from `git format-patch`."""
    if task.problem_statement or not patch.startswith(b"From "):
        return task.problem_statement
    mail = email.message_from_string(
        patch.partition(b"\n---\n")[0].decode(errors="replace"), policy=email.policy.SMTPUTF8
    )
    subject = re.sub(r"^\[[^\]]*PATCH[^\]]*\] *", "", mail["Subject"] or "")
    return f"{subject}\n\n{mail.get_payload()}".strip()


def _find_change(
    repository: Repository, task: Task, patch: bytes | None, ignoring: Collection[os.stat_result]
) -> _Change:
    """Put `patch`, or else the change that the task names, in the repository's index."""
    revisions = task.base_commit or "HEAD"
    start: str | None
    untested: Verification | None
    if patch is None:
        base, tip = _stage_revisions(repository, revisions, ignoring)
        start, patch, untested = base, repository.patch(base), _read_files(repository, base)
        description = task.problem_statement or repository.messages(base, tip)
    else:
        base, description = repository.commit(revisions), _description(task, patch)
        start, untested = _apply(repository, base, patch)
        if start and repository.folder:
            patch = repository.patch(start)  # Its paths may have started in that folder.
    task = task.replace(repo=str(repository.root), folder=task.folder or repository.folder, base_commit=base)
    task = task.replace(problem_statement=description, pull_request=task.reference is None)
    return _Change(task, patch, untested, staged_in=repository if start == base else None)


def _stage_revisions(repository: Repository, revisions: str, ignoring: Collection[os.stat_result]) -> tuple[str, str]:
    """Put the change that `revisions` names in the index, and return its base commit and its last commit."""
    if revisions.endswith("^!"):
        revisions = "{0}^..{0}".format(revisions.removesuffix("^!"))
    base, is_range, tip = revisions.replace("...", "..").partition("..")
    fork = repository.fork_point(base or "HEAD", tip or "HEAD")
    if is_range:
        repository.stage_commit(tip or "HEAD")
    else:
        repository.stage_work_tree(fork, ignoring)
    return fork, repository.commit(tip or "HEAD")


def _settings_file(repository: Repository | None, task: Task, patch: bytes) -> bytes:
    """The working directory's patchjudge.toml, but as the base commit has it if the change edits it.

    Otherwise a branch could choose its own sandbox and weights, or send the judge's key where it likes.
    """
    if repository:
        edited = {os.path.realpath(repository.root / path) for path in paths_of(diff.parse(patch))}
        if os.path.realpath(FILE) in edited:
            log.warning("The change edits %s, so the base commit's version of it is used.", FILE)
            return repository.read_file(task.base_commit, os.path.relpath(FILE, repository.root)) or b""
    content = read_file()
    warn_if_unused(content, task)
    return content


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
