"""Which change is judged, and that the repository is left exactly as it was."""

import os
import subprocess

import pytest

from patchjudge import diff
from patchjudge.diff import branch
from patchjudge.pipeline.branch import judge_change
from patchjudge.records.errors import InputError
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.records.verification import Outcome
from support.repos import BUGGY, FIX, FIXED, OLD_TESTS, commit, git, patch


@pytest.fixture
def repo(tmp_path):
    """`topic` fixes calc.py, and `main` has moved on since."""
    repo = tmp_path / "my repo"
    files = {
        "calc.py": BUGGY,
        "tests/test_calc.py": OLD_TESTS,
        "pyproject.toml": "[project]\n",
        ".gitignore": "*.log\n",
    }
    commit(repo, files)
    git(repo, "branch", "topic")
    commit(repo, {"later.py": "LATER = 1\n"})
    git(repo, "checkout", "-q", "topic")
    commit(repo, {"calc.py": FIXED})
    return repo


def judge(repo, base="", patch=None, **options):
    task = Task(instance_id="t", problem_statement="`add` subtracts.", repo=str(repo), base_commit=base)
    return judge_change(task, Settings(), patch and patch.encode(), **options)


def paths(result):
    return [file.path for file in diff.parse(result.attempt.patch.read()).files]


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def dirty(repo):
    (repo / "staged.py").write_text("STAGED = 1\n")
    git(repo, "add", "staged.py")
    (repo / "tests/test_calc.py").unlink()
    (repo / "untracked.py").write_text("UNTRACKED = 1\n")
    (repo / "ignored.log").write_text("noise\n")
    (repo / "__pycache__").mkdir()
    (repo / "__pycache__/calc.pyc").write_bytes(b"\0")


@pytest.mark.parametrize(
    ("base", "expected"),
    [
        ("main", ["calc.py", "staged.py", "tests/test_calc.py", "untracked.py"]),
        ("", ["staged.py", "tests/test_calc.py", "untracked.py"]),
        ("main..topic", ["calc.py"]),
        ("main...", ["calc.py"]),
        ("main^!", ["later.py"]),
    ],
)
def test_the_base_says_which_change_is_judged_and_nothing_is_written(repo, base, expected):
    dirty(repo)
    before = contents(repo)
    assert paths(judge(repo / "tests", base)) == expected
    assert contents(repo) == before


def test_the_commit_messages_stand_in_for_an_issue(repo):
    git(repo, "commit", "--amend", "-qm", "Fix add\n\nIt subtracted.")
    mail = git(repo, "format-patch", "-1", "--stdout").encode() + b"\n"
    git(repo, "checkout", "-q", "main")
    git(repo, "merge", "-q", "--no-ff", "topic", "-m", "Merge pull request 1\n\nThe title")
    task = Task(instance_id="t", problem_statement="")
    merged = judge_change(task.replace(repo=str(repo), base_commit="HEAD^!"), Settings())
    assert merged.task.problem_statement.split("\n\n", 1) == ["The title", "Fix add\n\nIt subtracted."]
    assert judge_change(task, Settings(), mail).task.problem_statement == "Fix add\n\nIt subtracted."


def test_whole_files_and_the_projects_settings_are_evidence(repo):
    for result in (judge(repo, "main"), judge(repo, "main", FIX)):
        (file,) = result.verification.files
        assert (file.path, file.before.text(), file.after.text()) == ("calc.py", BUGGY, FIXED)
        assert [each.path for each in result.verification.project_files] == ["pyproject.toml"]
        assert result.outcome is Outcome.NOT_RUN


def test_odd_changes_rebuild_the_work_tree(repo, tmp_path):
    git(tmp_path, "clone", "-q", repo, "copy")
    (repo / "calc.py").rename(repo / "naïve sums.py")
    (repo / "calc.py").mkdir()
    (repo / "calc.py/latin.txt").write_bytes(b"caf\xe9\r\nno newline")
    (repo / "image.bin").write_bytes(bytes(range(256)))
    (repo / "link").symlink_to("nowhere")
    (repo / "pyproject.toml").chmod(0o755)
    change = judge(repo).attempt.patch.read()
    subprocess.run(["git", "-C", tmp_path / "copy", "apply", "--index"], input=change, check=True, capture_output=True)
    git(repo, "add", "-A")
    assert git(tmp_path / "copy", "write-tree") == git(repo, "write-tree")


def test_the_users_git_settings_and_hooks_change_nothing(repo, monkeypatch, tmp_path):
    (repo / "untracked.py").write_text("UNTRACKED = 1\n")
    expected = judge(repo, "main").attempt.patch
    settings = {"diff.noprefix": "true", "color.ui": "always", "diff.external": "false", "core.splitIndex": "true"}
    for name, value in settings.items():
        git(repo, "config", name, value)
    hook = repo / ".git/hooks/post-index-change"
    hook.write_text("#!/bin/sh\ntouch hook-ran\n")
    hook.chmod(0o755)
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "elsewhere"))
    before = contents(repo)
    assert judge(repo, "main").attempt.patch == expected
    assert contents(repo) == before


def test_a_linked_work_tree_and_a_bare_repository_are_read(repo, tmp_path):
    git(repo, "worktree", "add", "-q", "--detach", tmp_path / "linked", "topic")
    git(tmp_path, "clone", "-q", "--bare", repo, "bare")
    assert paths(judge(tmp_path / "linked", "main")) == paths(judge(tmp_path / "bare", "main..topic")) == ["calc.py"]
    with pytest.raises(InputError, match="no work tree"):
        judge(tmp_path / "bare", "main")


def test_a_nested_repository_and_the_commands_own_files_are_not_the_users_work(repo):
    commit(repo / "vendor", {"other.py": "OTHER = 1\n"})
    (repo / "issue.md").write_text("`add` subtracts.")
    assert paths(judge(repo, "main", ignoring=[(repo / "issue.md").stat()])) == ["calc.py"]


def test_no_change_is_an_empty_patch(repo):
    row = judge(repo).row()
    assert (row["patch"], row["verdict"]) == ("empty", "rework")


@pytest.mark.parametrize(
    ("change", "reason"),
    [(FIX, "reversed"), (patch("gone.py", "a\n", "b\n"), "gone.py"), (patch("../out.py", None, "a\n"), "out.py")],
)
def test_a_patch_that_does_not_apply_is_capped_and_says_why(repo, change, reason):
    row = judge(repo, "topic", change).row()
    assert (row["tests"], row["verdict"]) == ("not_applied", "rework")
    assert any(reason in finding["message"] for finding in row["findings"] if finding["rule"] == "not-applied")


def test_a_patch_with_stale_context_still_applies(repo):
    stale = patch("calc.py", BUGGY.replace("double", "twice"), FIXED.replace("double", "twice"))
    assert judge(repo, "main", stale).verification.files[0].after.text() == FIXED


@pytest.mark.parametrize("base", ["nowhere", "--output=x", "main..nowhere", "main:calc.py"])
def test_a_base_that_is_no_commit_is_named(repo, base):
    with pytest.raises(InputError, match="has no commit"):
        judge(repo, base)


def test_a_shallow_clone_says_how_to_get_the_history(repo, tmp_path):
    git(tmp_path, "clone", "-q", "--depth=1", "--no-single-branch", repo.as_uri(), "shallow")
    with pytest.raises(InputError, match="--unshallow"):
        judge(tmp_path / "shallow", "origin/main")


def test_a_folder_that_is_no_repository_is_named(tmp_path):
    with pytest.raises(InputError, match="not a git repository"):
        judge(tmp_path)


def test_a_huge_untracked_file_is_refused_before_it_is_read(repo):
    (repo / "data.bin").touch()
    os.truncate(repo / "data.bin", branch.MAX_PATCH + 1)
    with pytest.raises(InputError, match=r"data\.bin is the largest"):
        judge(repo)
