import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from patchjudge.records.errors import SandboxError, TaskError
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.sandbox.cache import cached
from patchjudge.sandbox.clones import base_repository, checkout
from support.repos import commit, git


@pytest.fixture
def origin(tmp_path):
    return tmp_path / "hub" / "acme" / "widget"


@pytest.fixture
def base(origin):
    commit(origin, {"a.txt": "first"})
    git(origin, "tag", "-a", "-m", "release", "v1.0")
    base = commit(origin, {"a.txt": "base\r\n"})
    commit(origin, {"a.txt": "the fix"})
    git(origin, "tag", "v2.0")
    return base


@pytest.fixture
def take(tmp_path):
    def take(repo, revision, name="tree", **settings):
        task = Task(instance_id="t", problem_statement="", repo=str(repo), base_commit=revision)
        checkout(base_repository(task, Settings(cache=tmp_path / "cache", **settings)), tmp_path / name)
        return tmp_path / name

    return take


@pytest.fixture
def rewritten(tmp_path, monkeypatch):
    (tmp_path / "gitconfig").write_text(
        f'[url "{tmp_path}/hub/"]\ninsteadOf = https://github.com/\ninsteadOf = https://me:hunter2@git.example.invalid/\n'
        "[core]\nautocrlf = input\n"
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))


def test_the_tree_holds_the_past_and_no_object_of_the_future(origin, base, take):
    tree = take(origin, base)
    assert git(tree, "describe").startswith("v1.0-1-g")
    assert git(tree, "status", "--short") + git(tree, "fsck", "--unreachable") + git(tree, "remote") == ""
    assert "the fix" not in git(tree, "cat-file", "--batch-all-objects", "--batch-check") + git(
        tree, "log", "--all", "-p"
    )
    assert git(tree, "tag") == "v1.0"


def test_a_version_read_from_tags_keeps_a_distant_tag(origin, take):
    commit(origin, {"pyproject.toml": "[tool.setuptools_scm]\n"})
    git(origin, "tag", "1.0")
    for _ in range(25):
        git(origin, "commit", "--allow-empty", "-m", "more")
    assert git(take(origin, "main"), "describe", "--tags").startswith("1.0-25-g")


def test_the_users_repository_is_not_touched_even_from_a_hook(origin, base, take, monkeypatch):
    (origin / "a.txt").write_text("unsaved work")
    before = {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in origin.rglob("*")}
    monkeypatch.setenv("GIT_DIR", str(origin / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(origin / ".git/index"))
    assert (take(origin, base) / "a.txt").read_bytes() == b"base\r\n"
    assert before == {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in origin.rglob("*")}


def test_a_shallow_clone_will_do(origin, base, take, tmp_path):
    git(tmp_path, "clone", "--depth=2", f"file://{origin}", "shallow")
    assert git(take(tmp_path / "shallow", base), "log", "--format=%H") == base


@pytest.mark.parametrize("revision", ["0" * 40, "no-such-branch", "--all"])
def test_an_invalid_commit_is_the_tasks_fault(origin, base, take, revision):
    with pytest.raises(TaskError, match="has no commit"):
        take(origin, revision)


def test_owner_and_name_go_through_gits_url_rewriting(origin, base, take, rewritten):
    assert (take("acme/widget", base) / "a.txt").read_bytes() == b"base\r\n"
    later = commit(origin, {"a.txt": "later"})
    assert git(take("acme/widget", "", "second"), "rev-parse", "HEAD") == later


def test_a_cached_commit_needs_no_source(origin, base, take, rewritten):
    take("acme/widget", base)
    origin.rename(origin.with_name("gone"))
    assert git(take("acme/widget", base, "second"), "rev-parse", "HEAD") == base


@pytest.mark.parametrize("name", ["acme__widget", "acme/widget.git", "widget"])
def test_a_folder_of_clones_comes_before_any_fetch(origin, base, take, rewritten, tmp_path, name):
    git(tmp_path, "clone", "--bare", origin, f"clones/{name}")
    origin.rename(origin.with_name("gone"))
    assert git(take("acme/widget", base, clones=tmp_path / "clones"), "rev-parse", "HEAD") == base


def test_a_failed_fetch_can_be_retried_and_shows_no_password(take, rewritten):
    with pytest.raises(SandboxError, match="cannot fetch") as raised:
        take("https://me:hunter2@git.example.invalid/absent", "0" * 40)
    assert "hunter2" not in str(raised.value)


def test_threads_share_one_cache(base, take, rewritten):
    with ThreadPoolExecutor(4) as pool:
        trees = list(pool.map(lambda n: take("acme/widget", base, f"tree{n}"), range(4)))
    assert {git(tree, "rev-parse", "HEAD") for tree in trees} == {base}


def test_an_entry_whose_builder_was_killed_is_built_again(tmp_path):
    builder = (
        "import os, pathlib, sys; from patchjudge.sandbox.cache import cached;"
        "cached(pathlib.Path(sys.argv[1]), lambda folder: [(folder / 'half').touch(), os.kill(os.getpid(), 9)])"
    )
    assert subprocess.run([sys.executable, "-c", builder, tmp_path / "entry"]).returncode == -signal.SIGKILL
    entry = cached(tmp_path / "entry", lambda folder: (folder / "whole").touch())
    assert list(entry.iterdir()) == [entry / "whole"]
    assert not list(tmp_path.glob("*.partial"))
