"""Taking a repository's changes in order until there are enough tasks, and writing those."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from patchjudge import llm
from patchjudge.config import amend, load_settings
from patchjudge.diff.branch import Repository
from patchjudge.pipeline.audit.statement import review_statement
from patchjudge.pipeline.mine import trial, wording
from patchjudge.pipeline.mine.github import GitHub
from patchjudge.pipeline.mine.history import Cause, Change, History, Rejection, default_test_command
from patchjudge.pipeline.task_work import TaskWork
from patchjudge.records.base import digest
from patchjudge.records.errors import Halted, InputError, ModelError, SandboxError, TaskError
from patchjudge.records.model import Message, Usage
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.records.text import inert
from patchjudge.sandbox import clones
from patchjudge.store.work_folder import WorkFolder
from patchjudge.tasks.columns import locate_repo
from patchjudge.tasks.writing import dump, row_of
from patchjudge.util.limits import Spent
from patchjudge.util.redact import Secrets, redact, redact_url

log = logging.getLogger("patchjudge")

MOST_FAILURES_IN_A_ROW = 8
"""After this many changes whose tests cannot run, older ones are unlikely to, or the test command is wrong."""
_CANNOT_RUN = (Cause.NO_ENVIRONMENT, Cause.TESTS_DO_NOT_RUN, Cause.UNFINISHED)
_NOT_RUN = (Cause.NO_CODE, Cause.NO_TESTS, Cause.TOO_LARGE, Cause.REVERTED)


@dataclass(frozen=True)
class Mined:
    """What became of one change: it has either a task or a rejection."""

    commit: str
    title: str
    task: Task | None = None
    source: wording.Source | None = None
    """Where the task's statement comes from."""
    rejection: Rejection | None = None

    @property
    def was_run(self) -> bool:
        return not (self.rejection and self.rejection.cause in _NOT_RUN)


@dataclass
class Outcome:
    """What a command made. `out` is written only if there is a task."""

    out: Path
    folder: Path
    changes: list[Mined] = field(default_factory=list)
    """All that were looked at, newest first."""
    gave_up: bool = False
    """It stopped early, since the tests of several changes in a row could not run."""
    usage: Usage = field(default_factory=Usage)
    """What the model has cost, in this folder."""

    @property
    def tasks(self) -> list[Task]:
        return [change.task for change in self.changes if change.task]

    @property
    def rejected(self) -> Counter[Cause]:
        return Counter(change.rejection.cause for change in self.changes if change.rejection)


def mine(
    repo: str | Path,
    settings: Settings | None = None,
    *,
    out: str | Path,
    test: str | None = None,
    limit: int = 50,
    branch: str = "HEAD",
    since: date | None = None,
    github: str | None = None,
    folder: str | Path | None = None,
    progress: Callable[[Mined], object] | None = None,
    **changes: Any,
) -> Outcome:
    """Make up to `limit` tasks from the newest changes on `branch`, and write them to `out`.

    `repo` is a path, a URL or `owner/name`, and is only read. The work is saved in `folder`, by default `out` with
    `.work` added, and what is there already is not run or paid for again.
    """
    settings = (amend(settings, changes) if settings else load_settings(**changes)).replace(checks="none")
    if limit < 1:
        raise InputError("--limit must be at least 1.")
    whole = _as_task(str(repo), branch)
    try:
        path, tip = clones.locate(whole, settings)
    except (TaskError, SandboxError) as error:
        cause = str(error).removeprefix(f"{whole.instance_id}: ").replace("`base_commit`", "--branch")
        raise InputError(f"Cannot mine {whole.repo}: {cause}") from None

    with Repository.open(path) as repository:
        history = History(repository, whole.repo, (test or "").strip() or default_test_command(repository, tip))
        is_local = Path(whole.repo).is_absolute()
        remote = repository.config.get("remote.origin.url", "") if is_local else whole.repo
        with WorkFolder.open("mine", out, folder) as work_folder:
            miner = _Miner(TaskWork(settings, work_folder), remote, github)
            miner.work.require_sandboxes([whole])
            outcome = miner.mine(history.changes(tip, since), limit, progress)
            rows = [
                row_of(each.task) | {"commit": each.commit, "statement_source": each.source}
                for each in outcome.changes
                if each.task
            ]
            if rows:
                work_folder.output.write(dump(rows))
        if len(rows) < limit and repository.ask("rev-parse", "--is-shallow-repository") == "true":
            log.warning("%s is a shallow clone. For its older changes, run `git fetch --unshallow`.", inert(str(path)))
    return outcome


def _as_task(repo: str, branch: str) -> Task:
    if repo.startswith(("http://", "https://")) and (safe := redact_url(repo)) != repo:
        raise InputError(f"{safe} holds a credential, and tasks name their repository. Give it to Git instead.")
    return Task(instance_id="mine", problem_statement="", repo=locate_repo(repo or ".", Path.cwd()), base_commit=branch)


class _Miner:
    """Turns changes into tasks. Its sources of statements are checked first, before any test runs."""

    def __init__(self, work: TaskWork, remote: str, github: str | None) -> None:
        self.work, settings = work, work.settings
        self._github = GitHub.find(remote, github, work.stop.event)
        self._client: llm.Client | None = None
        if settings.model:
            limits = (settings.run_max_cost, settings.run_max_tokens, self._usage(), "run_max_cost or run_max_tokens")
            budget = llm.Budget(*limits)
            self._client = llm.Client(settings.model, settings.model_url, settings, budget=budget, stop=work.stop.event)
        try:
            for service in (self._github, self._client):
                if service:
                    service.check()
        except Halted as error:
            raise InputError(str(error)) from error

    def mine(self, changes: Iterable[Change], limit: int, progress: Callable[[Mined], object] | None) -> Outcome:
        outcome, kept, failures = Outcome(self.work.folder.output.path, self.work.folder.path), 0, 0
        with closing(self.work.in_order(self._mined, changes, room=lambda: limit - kept)) as results:
            for mined in results:
                outcome.changes.append(mined)
                kept += bool(mined.task)
                if mined.was_run:
                    failures = failures + 1 if mined.rejection and mined.rejection.cause in _CANNOT_RUN else 0
                if progress:
                    progress(mined)
                if failures == MOST_FAILURES_IN_A_ROW:
                    outcome.gave_up = True
                    break
        outcome.usage = self._usage()
        return outcome

    def _mined(self, change: Change) -> Mined:
        work, (commit, title, draft) = self.work, change
        if isinstance(draft, Rejection):
            return Mined(commit, title, rejection=draft)
        try:
            run = partial(trial.try_change, draft, work.settings, work.stop.sandboxes)
            tried = work.saved(f"trials/{work.key_for_testing(trial.VERSION, draft)}", trial.Trial, run)
            if tried.rejection:
                return Mined(commit, title, rejection=tried.rejection)
            statement = self._statement(commit, tried.applied_to(draft), tried)
        except (SandboxError, ModelError) as error:
            detail = redact(Secrets.of(work.settings).hide(str(error)))
            return Mined(commit, title, rejection=Rejection(cause=Cause.UNFINISHED, detail=detail))
        task = tried.applied_to(draft).replace(problem_statement=statement.text, folder="")
        return Mined(commit, title, task.replace(audit=review_statement(task, tried.needs)), statement.source)

    def _statement(self, commit: str, task: Task, tried: trial.Trial) -> wording.Statement:
        read = partial(wording.original, commit, task.problem_statement, self._github)
        name = f"statements/{digest(commit, self._github.url)}" if self._github else None
        statement = self.work.saved(name, wording.Statement, read) if name else read()
        if self._client is None:
            return statement
        task = task.replace(problem_statement=statement.text)
        key = digest(self._client.model, [message.content for message in wording.question(task, tried.needs)])
        return wording.rewritten(task, tried.needs, self._client, self.work.folder.log(f"replies/{key}", Message))

    def _usage(self) -> Usage:
        folder = self.work.folder
        logs = (folder.log(f"replies/{path.stem}", Message) for path in folder.path.glob("replies/*.jsonl"))
        return Spent.on(reply for replies in logs for reply in replies).usage
