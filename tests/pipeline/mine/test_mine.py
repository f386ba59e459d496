"""`mine` on a small repository with one change of each kind."""

import json
import shutil
from datetime import date
from types import SimpleNamespace

import pytest

from patchjudge.diff import parse
from patchjudge.diff.branch import Repository
from patchjudge.pipeline.mine import Cause, mine
from patchjudge.pipeline.mine.history import PYTEST, History
from patchjudge.records.errors import InputError
from patchjudge.tasks import load_tasks
from support.commands import patchjudge
from support.github_server import pull
from support.model_server import ModelServer, say
from support.repos import BUGGY, FIXED, NEW_TESTS, OLD_TESTS, QUICK_PYTHON, commit, git

TEST = f"{QUICK_PYTHON} -m pytest {{tests}}"
HALVE = "\n\ndef halve(a):\n    return a // 2 if a > 0 else -(-a // 2)\n"
# Each run makes one more file in a folder outside the sandbox, so this test fails in one of the rounds.
FLAKY = """

def test_now_and_then(folder=__import__("pathlib").Path({folder!r})):
    (folder / str(runs := len(list(folder.iterdir())))).touch()
    assert runs != 2
"""


def change(repo, message, files):
    commit(repo, files)
    git(repo, "commit", "-q", "--amend", "--allow-empty", "-m", message)
    return git(repo, "rev-parse", "HEAD")


def snapshot(repo):
    return {path: path.stat().st_mtime_ns for path in repo.rglob("*")}


@pytest.fixture(scope="module")
def mined(tmp_path_factory):
    root = tmp_path_factory.mktemp("mine")
    repo, out, counter = root / "calc", root / "tasks.jsonl", tmp_path_factory.mktemp("counter")
    change(repo, "Begin", {"calc.py": BUGGY, "tests/test_calc.py": OLD_TESTS, "tests/test_other.py": OLD_TESTS})
    git(repo, "checkout", "-qb", "fix")
    change(repo, "add(2, 3) should give the sum, not the difference", {"calc.py": FIXED, "NEWS.md": "Sums.\n"})
    change(repo, "Test it", {"tests/test_calc.py": NEW_TESTS + FLAKY.format(folder=str(counter))})
    git(repo, "checkout", "-q", "main")
    git(repo, "merge", "-q", "--no-ff", "fix", "-m", "Merge pull request #4 from someone/fix")
    change(repo, "Explain", {"README.md": "Sums.\n"})
    change(repo, "Comment", {"calc.py": f"# Sums.\n{FIXED}"})
    change(repo, "Tidy", {"calc.py": FIXED, "tests/test_other.py": f"# Twice.\n{OLD_TESTS}"})
    tests = "import calc\n\n\ndef test_halve():\n    assert calc.halve(-3) == -1\n"
    newest = change(repo, "Add helper", {"calc.py": FIXED + HALVE, "tests/test halve_test.py": tests})
    before = snapshot(repo)
    done = patchjudge("mine", "calc", "--out", out.name, "--test", TEST, "--sandbox=none", "--workers=1", cwd=root)
    return SimpleNamespace(repo=repo, out=out, done=done, newest=newest, counter=counter, before=before)


def again(mined, tmp_path, **options):
    """The same command, on a copy of the saved work."""
    if not (tmp_path / "work").exists():
        shutil.copytree(f"{mined.out}.work", tmp_path / "work")
    return mine(mined.repo, out=tmp_path / "new.jsonl", folder=tmp_path / "work", test=TEST, sandbox="none", **options)


def test_changes_become_tasks_newest_first_and_the_rest_are_counted(mined):
    assert mined.done.returncode == 0, mined.done.stderr
    assert "Kept 2 of 5 changes" in mined.done.stdout
    for cause in (Cause.NO_CODE, Cause.NO_TESTS, Cause.NOTHING_FIXED):
        assert f"1 {cause}" in mined.done.stdout
    assert snapshot(mined.repo) == mined.before

    halve, add = load_tasks(mined.out)
    assert halve.instance_id == f"calc-{mined.newest[:10]}"
    assert halve.fail_to_pass == ("tests/test halve_test.py::test_halve",)
    assert halve.audit.flaws == ["unfair", "vague"]
    assert [file.path for file in parse(add.reference.read()).files] == ["NEWS.md", "calc.py"]
    assert [file.path for file in parse(add.test_patch.read()).files] == ["tests/test_calc.py"]
    assert add.test_command.endswith("pytest tests/test_calc.py")
    assert add.problem_statement == "add(2, 3) should give the sum, not the difference\n\nTest it"
    assert add.fail_to_pass == ("tests/test_calc.py::test_add",)
    assert add.pass_to_pass == ("tests/test_calc.py::test_double",), "the flaky test is in no list"
    assert add.audit.flaws == []


def test_repeating_it_runs_nothing_again_and_never_overwrites_an_edit(mined, tmp_path):
    runs = len(list(mined.counter.iterdir()))
    assert runs == 6
    assert again(mined, tmp_path).tasks == load_tasks(mined.out)
    assert len(again(mined, tmp_path, limit=1).changes) == 1
    assert again(mined, tmp_path, since=date(9999, 1, 1)).changes == []
    assert len(list(mined.counter.iterdir())) == runs

    (tmp_path / "new.jsonl").write_text("edited")
    with pytest.raises(InputError, match="not as `mine` left it"):
        again(mined, tmp_path)


def test_a_model_rewrites_the_linked_issue_and_is_told_what_is_wrong_with_its_draft(mined, tmp_path, github):
    github.pulls[mined.newest] = [pull("Halve", "Closes #1", mined.newest)]
    github.issues[1] = {"title": "Halving should round towards zero", "body": None}
    good = "Add `halve(a)`, which halves a whole number and rounds towards zero."
    with ModelServer([say(f"Add `halve`, with this body:{HALVE}"), say(good)]) as server:
        options = {"limit": 1, "github": "acme/calc", "model": "writer", "model_url": server.url}
        first = again(mined, tmp_path, **options)
        asked = len(github.requests)
        second = again(mined, tmp_path, **options)

    assert first.tasks == second.tasks
    assert (first.tasks[0].problem_statement, first.tasks[0].audit.flaws) == (good, [])
    assert json.loads(first.out.read_text())["statement_source"] == "model"
    assert "Halving should round towards zero" in server.requests[0].text
    assert "new lines of logic" in server.requests[1].messages[-1]["content"]
    assert (len(server.requests), second.usage.calls, len(github.requests)) == (2, 2, asked + 1)


def test_a_failed_call_leaves_the_change_for_the_next_command(mined, tmp_path):
    with ModelServer([say("", finish="length"), say("add gives a difference, and should give the sum.")]) as server:
        options = {"branch": "main~4", "model": "writer", "model_url": server.url}
        assert again(mined, tmp_path, **options).rejected == {Cause.UNFINISHED: 1}
        assert len(again(mined, tmp_path, **options).tasks) == 1


def test_a_command_with_only_an_exit_status_gives_a_task_with_no_lists(tmp_path):
    change(tmp_path / "repo", "Begin", {"lib/greet.sh": "echo hi\n", "lib/tests/run.sh": ":\n"})
    check = '[ "$(bash greet.sh)" = hello ]\n'
    change(tmp_path / "repo", "Say hello", {"lib/greet.sh": "echo hello\n", "lib/tests/run.sh": check})
    options = {"out": tmp_path / "tasks.jsonl", "sandbox": "none"}

    mistyped = mine(tmp_path / "repo/lib", test="bush tests/run.sh", **options)
    assert "bush: command not found" in mistyped.changes[0].rejection.detail
    assert not mistyped.out.exists()

    (task,) = mine(tmp_path / "repo/lib", test="bash tests/run.sh", **options).tasks
    assert (task.repo, task.fail_to_pass, task.pass_to_pass) == (str(tmp_path / "repo/lib"), (), ())


def test_reverted_and_very_large_changes_are_not_run(tmp_path):
    change(tmp_path, "Begin", {"calc.py": BUGGY})
    change(tmp_path, "Table", {"table.py": "a = 1\n" * 1001, "tests/test_table.py": OLD_TESTS})
    change(tmp_path, "Fix", {"calc.py": FIXED, "tests/test_calc.py": NEW_TESTS})
    git(tmp_path, "revert", "--no-edit", "HEAD")
    with Repository.open(tmp_path) as repository:
        changes = History(repository, str(tmp_path), PYTEST).changes("HEAD", None)
        assert [each.draft.cause for each in changes] == [Cause.NO_TESTS, Cause.REVERTED, Cause.TOO_LARGE]


def test_mistakes_are_named_before_any_work(mined, tmp_path):
    commit(tmp_path / "go", {"sum.go": "package sum\n", "sum_test.go": "package sum\n"})
    for repo, options, message in [
        (tmp_path / "absent", {}, "does not exist"),
        (tmp_path / "go", {}, "Give its test command"),
        (mined.repo, {"branch": "mian"}, "no commit 'mian'; correct --branch"),
        (mined.repo, {"folder": mined.repo}, "Give --work a new folder"),
        (mined.repo, {"out": tmp_path / "absent/tasks.jsonl"}, "Cannot write"),
    ]:
        with pytest.raises(InputError, match=message):
            mine(repo, **{"out": tmp_path / "tasks.jsonl", "sandbox": "none", **options})
    assert [path.name for path in tmp_path.iterdir()] == ["go"]
