import pytest

from patchjudge.diff.apply import File, apply, read_files, write_files
from patchjudge.records.task import Task
from patchjudge.sandbox import environment_for
from support.repos import BUGGY, FIX, FIXED, commit, git, patch
from support.sandboxes import settings_for

LONG = "".join(f"line {number}\n" for number in range(20))
STATE = "git status --short --ignored; git diff; git diff --cached"


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    repo = tmp_path_factory.mktemp("repo")
    commit(repo, {"calc.py": BUGGY, "long.txt": LONG})
    commit(repo, {"long.txt": LONG.replace("line 8\n", "line eight\n"), "crlf.txt": b"caf\xe9\r\nold\r\n"})
    return repo


@pytest.fixture
def shell(repo):
    task = Task(instance_id="a", problem_statement="", repo=str(repo))
    with environment_for(task, settings_for("none")).open() as sandbox:
        yield sandbox


def test_a_sound_patch_applies_and_its_files_are_kept(shell):
    applied = apply(shell, (FIX + patch("new/file.txt", None, "x\n")).encode())
    assert applied.method == "git apply"
    assert (applied.before["calc.py"].data, applied.after["calc.py"].data) == (BUGGY.encode(), FIXED.encode())
    assert (applied.before["new/file.txt"], applied.after["new/file.txt"].data) == (None, b"x\n")


def test_an_empty_patch_applies_and_prose_does_not(shell):
    assert apply(shell, b" \n").ok
    assert "not a patch" in apply(shell, b"I changed the sign.").problem


def test_bytes_are_not_decoded(shell):
    applied = apply(shell, b"--- a/crlf.txt\n+++ b/crlf.txt\n@@ -1,2 +1,2 @@\n caf\xe9\r\n-old\r\n+new\r\n")
    assert applied.after["crlf.txt"].data == b"caf\xe9\r\nnew\r\n"


def test_a_patch_that_lost_the_crs_of_its_file_gets_them_back(shell):
    applied = apply(shell, b"--- a/crlf.txt\n+++ b/crlf.txt\n@@ -1,2 +1,2 @@\n caf\xe9\n-old\n+new\n")
    assert (applied.method, applied.after["crlf.txt"].data) == ("git apply, after mending", b"caf\xe9\r\nnew\r\n")


def test_mending_is_recorded(shell):
    assert apply(shell, f"```diff\n{FIX}```".encode()).method == "git apply, after mending"


def test_a_patch_for_an_older_commit_is_merged(shell, repo):
    blob = git(repo, "rev-parse", "HEAD~:long.txt")
    older = patch("long.txt", LONG, LONG.replace("line 10\n", "line ten\n"))
    applied = apply(shell, older.replace("--- a", f"index {blob}..{'1' * 40} 100644\n--- a").encode())
    assert applied.method == "git apply --3way"
    assert b"line eight\nline 9\nline ten\n" in shell.read("long.txt")
    assert shell.run("git diff --cached").output == b""


def test_wrong_context_is_forgiven_and_leaves_no_backup(shell):
    applied = apply(shell, FIX.replace(" def double(a)", " def twice(a)").encode())
    assert (applied.method, shell.read("calc.py")) == ("patch --fuzz=5", FIXED.encode())
    assert shell.run("git status --short").output == b" M calc.py\n"


@pytest.mark.parametrize("index", [False, True])
def test_a_reversed_patch_is_not_applied(shell, index):
    shell.write("fixed", FIXED.encode())
    fixed, buggy = shell.run("git hash-object -w fixed calc.py; rm fixed").tail().split()
    header = f"index {fixed}..{buggy} 100644\n--- a" if index else "--- a"
    applied = apply(shell, patch("calc.py", FIXED, BUGGY).replace("--- a", header).encode())
    assert "reversed" in applied.problem
    assert shell.run(STATE).output == b""


def test_a_patch_that_partly_applies_leaves_the_tree_as_it_was(shell):
    shell.write("calc.py", BUGGY.encode() + b"# the image's own change\n")
    before = shell.run(STATE).output
    applied = apply(shell, (FIX + patch("new.txt", None, "x\n") + patch("long.txt", "absent\n", "other\n")).encode())
    assert "long.txt" in applied.problem
    assert shell.run(STATE).output == before


@pytest.mark.parametrize("path", ["../outside.txt", ".git/hooks/post-checkout", "a/../../outside.txt"])
def test_a_path_outside_the_work_tree_is_refused(shell, path):
    assert "outside the work tree" in apply(shell, patch(path, None, "x\n").encode()).problem
    assert shell.read(path) is None


def test_files_of_every_kind_are_written_and_read_back(shell):
    files = {
        "-odd 'name'\n\udcff": File(b"\0"),
        "bin/run": File(b"#!/bin/sh\n", 0o755),
        "link": File(b"/etc/hostname", link=True),
        "calc.py": None,
        "long.txt/inside": File(b"a folder where a file was"),
    }
    write_files(shell, files)
    assert read_files(shell, files) == files


def test_files_are_not_written_through_a_linked_folder(shell):
    shell.run(f"ln -s {shell.scratch} tests")
    write_files(shell, {"tests/test_a.py": File(b"x")})
    assert (shell.read("tests/test_a.py"), shell.read(f"{shell.scratch}/test_a.py")) == (b"x", None)
