import pytest

from patchjudge import sandbox
from patchjudge.diff.history import remove_future
from patchjudge.records.errors import TaskError
from patchjudge.records.task import Task
from support.repos import commit, git
from support.sandboxes import settings_for

IDENTITY = 'git() { command git -c user.name=A -c user.email=a@example.invalid -c protocol.file.allow=always "$@"; }\n'
FIX = "echo THE-ANSWER >>a.txt; git commit -qam fix; "
BACK = "git reset -q --hard HEAD~; "
FORGET = "git reflog expire --expire=now --all; "
HIDING_PLACES = {
    "branch": FIX + "git branch later; " + BACK,
    "tag": FIX + "git tag -am release v2; " + BACK + "git gc -q",
    "remote": FIX + "git update-ref refs/remotes/origin/main HEAD; " + BACK + "git pack-refs --all",
    "reflog": FIX + BACK,
    "stash": "echo THE-ANSWER >>a.txt; git stash -q",
    "loose blob": "echo THE-ANSWER | git hash-object -w --stdin",
    "kept pack": FIX + "git gc -q; for p in .git/objects/pack/*.pack; do touch ${p%pack}keep; done; " + BACK + FORGET,
    "alternate": "git init -q ~/other; echo THE-ANSWER | git -C ~/other hash-object -w --stdin; "
    "mkdir -p .git/objects/info; echo ~/other/.git/objects >.git/objects/info/alternates",
    "commit message": "echo THE-ANSWER >.git/COMMIT_EDITMSG",
}


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    repo = tmp_path_factory.mktemp("history")
    commit(repo, {"a.txt": "one\n"})
    git(repo, "tag", "-am", "release", "v1")
    task = Task(instance_id="t", problem_statement="", repo=str(repo), base_commit=commit(repo, {"a.txt": "two\n"}))
    with sandbox.environment_for(task, settings_for("docker")) as environment, environment.open() as shell:
        run(shell, f"cp -a . {shell.scratch}/pristine")
        yield shell


@pytest.fixture
def shell(opened):
    run(opened, f"find . -mindepth 1 -delete; cp -a {opened.scratch}/pristine/. .; rm -rf ~/other")
    return opened


def run(shell, script):
    done = shell.run(f"set -e; {IDENTITY}{script}")
    assert done.ok, done.tail()
    return done.output.decode(errors="replace")


def everything(shell, folder="."):
    return run(shell, f"git -C {folder} cat-file --batch-all-objects --batch; grep -rhs ANSWER .git || true")


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_the_fix_is_gone_wherever_it_was_and_the_past_stays(shell, place):
    state = "git log --format=%H; git describe; git status --short --branch"
    past = run(shell, state)
    run(shell, HIDING_PLACES[place])
    assert "THE-ANSWER" in everything(shell)
    remove_future(shell, past.split()[0])
    assert "THE-ANSWER" not in everything(shell)
    assert run(shell, f"git fsck --no-dangling --no-progress; {state}") == past


def test_a_submodules_future_goes_too(shell):
    run(
        shell,
        f"git clone -q . ~/other; git submodule -q add ~/other vendor; git commit -qm vendor; cd vendor; {FIX}{BACK}",
    )
    remove_future(shell)
    assert "THE-ANSWER" not in everything(shell, "vendor")
    assert run(shell, "git status --short") == ""


def test_a_base_commit_that_is_not_there_is_the_tasks_fault(shell):
    with pytest.raises(TaskError, match="base commit 1234567 is not in"):
        remove_future(shell, "1234567")


def test_history_that_belongs_to_another_repository_is_never_touched(shell):
    run(shell, f'{FIX} git branch later; {BACK} mv .git ~/other; echo "gitdir: $HOME/other" >.git')
    with pytest.raises(TaskError, match="not a folder"):
        remove_future(shell)
    assert "THE-ANSWER" in everything(shell)
