"""A task's base is resolved to a hash once, whatever happens to its name afterwards."""

import pytest

from patchjudge.pipeline import evaluate, resume, run
from patchjudge.pipeline.base_commits import BaseResolver
from patchjudge.records.attempt import Attempt, Prediction
from patchjudge.records.base import Blob, digest
from patchjudge.records.errors import InputError
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.records.verification import Outcome
from support.repos import FIX, calc_task, commit, git

SETTINGS = Settings(sandbox="none", checks="none")


@pytest.fixture
def repo(tmp_path):
    return tmp_path / "repo"


@pytest.fixture
def task(repo):
    task = calc_task(repo)
    git(repo, "tag", "-a", "-m", "latest", "latest")
    return task


def move_on(repo):
    commit(repo, {"calc.py": "REWRITTEN = True\n"})
    git(repo, "tag", "-f", "latest")


def grade(task, out, **changes):
    prediction = Prediction(instance_id=task.instance_id, agent="a", attempt=Attempt(patch=Blob.of(FIX)))
    return only(evaluate([task], [prediction], SETTINGS, out=out, **changes))


def only(finished):
    return finished.result(finished.plan[0])


@pytest.mark.parametrize("name", ["", "main", "latest", "short"])
def test_resume_tests_on_the_commit_that_the_run_began_with(task, repo, tmp_path, name):
    name = task.base_commit[:8] if name == "short" else name
    grade(task.replace(base_commit=name), tmp_path / "run", tests=False)
    move_on(repo)
    result = only(resume(tmp_path / "run", tests=True))
    assert (result.task.base_commit, result.verification.outcome) == (task.base_commit, Outcome.PASSED)


@pytest.mark.parametrize(("scheme", "name"), [("", ""), ("file://", "main"), ("file://", "latest")])
def test_the_same_command_stays_at_its_commit_and_a_new_run_does_not(task, repo, tmp_path, caplog, scheme, name):
    named = task.replace(repo=f"{scheme}{repo}", base_commit=name)
    first = grade(named, tmp_path / "run")
    move_on(repo)
    assert grade(named, tmp_path / "run") == first
    assert (first.task.base_commit, first.verification.outcome) == (task.base_commit, Outcome.PASSED)
    assert scheme or "has moved" in caplog.text
    assert grade(named, tmp_path / "other").task.base_commit == git(repo, "rev-parse", "HEAD")


@pytest.mark.parametrize("name", ["main", "latest"])
def test_an_agent_works_from_a_name_and_only_once(task, repo, tmp_path, name):
    first = only(run([task.replace(base_commit=name)], SETTINGS, agent="gold", out=tmp_path / "run"))
    assert first.verification.outcome is Outcome.PASSED
    move_on(repo)
    assert only(run([task.replace(base_commit=name)], SETTINGS, agent="gold", out=tmp_path / "run")) == first


def test_a_branch_of_the_remote_is_found_in_a_clone(task, repo, tmp_path):
    git(repo, "branch", "acme__calc.1a2b.bug__x")
    move_on(repo)
    git(tmp_path, "clone", "-q", repo, "clones/calc")
    named = task.replace(repo="acme/calc", base_commit="acme__calc.1a2b.bug__x")
    assert grade(named, tmp_path / "run", clones=tmp_path / "clones").task.base_commit == task.base_commit


def test_a_run_that_saved_only_the_name_goes_on_where_the_name_was(task, repo, tmp_path, monkeypatch):
    with monkeypatch.context() as unresolved:
        unresolved.setattr(BaseResolver, "resolve", lambda self, task: task)
        grade(task.replace(base_commit=""), tmp_path / "run", tests=False)
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2090-01-01T00:00:00Z")
    move_on(repo)
    assert only(resume(tmp_path / "run", tests=True)).verification.outcome is Outcome.PASSED


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_without_tests_no_repository_is_needed(task, tmp_path, scheme):
    assert grade(task.replace(repo=f"{scheme}{tmp_path}/absent", base_commit=""), tmp_path / "run", tests=False).score


def test_a_name_in_a_remote_that_does_not_answer_is_refused(task, tmp_path):
    with pytest.raises(InputError, match="cannot be resolved to a commit: cannot fetch"):
        grade(task.replace(repo=f"file://{tmp_path}/absent", base_commit="main"), tmp_path / "run")


def test_a_task_that_gives_its_hash_keeps_its_key():
    assert (
        digest(Task(instance_id="t", problem_statement="p", repo="a/b", base_commit="1" * 40))
        == "67bec12aac04774615c434e99e26f655"
    )


@pytest.mark.parametrize("name", ["", "latest"])
def test_mending_a_run_that_lost_its_tasks_keeps_their_commits(task, repo, tmp_path, name):
    named = task.replace(base_commit=name)
    grade(named, tmp_path / "run", tests=False)
    move_on(repo)
    (tmp_path / "run/tasks.jsonl").write_bytes(b"")
    assert grade(named, tmp_path / "run", tests=False).task.base_commit == task.base_commit
