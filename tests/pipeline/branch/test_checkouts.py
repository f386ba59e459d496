"""The tests run on what the user's checkout holds. Where they cannot, the cause is named and nobody is blamed."""

import os
import shutil

import pytest

from patchjudge import diff
from patchjudge.pipeline import evaluate, resume
from patchjudge.pipeline.branch import judge_change
from patchjudge.records.attempt import Attempt, Prediction
from patchjudge.records.base import Blob
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.records.verification import Outcome
from patchjudge.sandbox import environment_for
from support.repos import (
    BUGGY,
    FIX,
    FIXED,
    NEW_TESTS,
    OLD_TESTS,
    QUICK_PYTHON,
    WRONG_FIX,
    calc_task,
    commit,
    git,
    patch,
)
from support.sandboxes import quick_python_in, settings_for

needs_lfs = pytest.mark.skipif(not shutil.which("git-lfs"), reason="Git LFS is not installed")
LFS = {".gitattributes": "*.dat filter=lfs diff=lfs merge=lfs -text\n"}
ROT13 = "tr a-zA-Z n-za-mN-ZA-M"


@pytest.fixture(autouse=True)
def _git_settings(tmp_path, monkeypatch):
    (tmp_path / "gitconfig").write_text('[protocol "file"]\nallow = always\n[uploadpack]\nallowFilter = true\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.delenv("GIT_NO_LAZY_FETCH", raising=False)
    if shutil.which("git-lfs"):
        git(tmp_path, "lfs", "install", "--skip-repo")


def holding(files):
    """A test module that passes only where the files hold these bytes."""
    expected = {name: text.encode() if isinstance(text, str) else text for name, text in files.items()}
    return f"def test_files():\n    assert {{name: open(name, 'rb').read() for name in {list(files)}}} == {expected}\n"


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def judge(repo, base="", kind="none", patch=None, test=True):
    """Also checks that the repository is left as it was."""
    command = f"{quick_python_in(kind)} -m pytest tests" if test else None
    task = Task(instance_id="t", problem_statement="Fix it.", repo=str(repo), base_commit=base, test_command=command)
    before = snapshot(repo)
    result = judge_change(task, settings_for(kind, checks="none"), patch and patch.encode())
    assert snapshot(repo) == before
    return result


def outcome(*arguments, **options):
    verification = judge(*arguments, **options).verification
    return verification.failure.message if verification.failure else verification.outcome


def paths(result):
    return [file.path for file in diff.parse(result.attempt.patch.read()).files]


def batch(task, patch, out, kind="none"):
    prediction = Prediction(instance_id=task.instance_id, agent="a", attempt=Attempt(patch=Blob.of(patch)))
    return only(evaluate([task], [prediction], settings_for(kind, checks="none", retries=0), out=out))


def only(run):
    return run.result(run.plan[0]).verification


def add_submodule(repo, source, path):
    git(repo, "submodule", "-q", "add", str(source), path)
    git(repo, "submodule", "-q", "update", "--init", "--recursive")


@pytest.fixture
def app(tmp_path):
    """Its test reads a file of a submodule's submodule."""
    commit(tmp_path / "deep", {"value.txt": "1\n"})
    commit(tmp_path / "lib", {"lib.txt": "lib\n"})
    add_submodule(tmp_path / "lib", tmp_path / "deep", "deep")
    commit(tmp_path / "lib", {})
    commit(tmp_path / "app", {"calc.py": BUGGY})
    add_submodule(tmp_path / "app", tmp_path / "lib", "my vendor")
    commit(tmp_path / "app", {"tests/test_a.py": holding({"my vendor/deep/value.txt": "1\n"})})
    return tmp_path / "app"


def bump(app):
    commit(app / "my vendor/deep", {"value.txt": "2\n"})
    commit(app / "my vendor", {})
    commit(app, {})


@pytest.mark.parametrize("kind", ["none", "native", "docker"])
def test_a_bump_of_a_nested_submodule_is_tested(app, kind):
    bump(app)
    assert outcome(app, "HEAD^!", kind) is Outcome.FAILED
    commit(app, {"tests/test_a.py": holding({"my vendor/deep/value.txt": "2\n"})})
    result = judge(app, "HEAD~2", kind)
    assert (result.verification.outcome, paths(result)) == (Outcome.PASSED, ["my vendor", "tests/test_a.py"])


def test_uncommitted_work_in_a_submodule_is_tested_and_reviewed(app):
    (app / "my vendor/deep/value.txt").write_text("2\n")
    (app / "my vendor/new.py").write_text("NEW = 1\n")
    result = judge(app)
    assert result.verification.outcome is Outcome.FAILED
    assert paths(result) == [file.path for file in result.verification.files]
    assert paths(result) == ["my vendor/new.py", "my vendor/deep/value.txt"]


def test_a_submodule_that_git_is_told_to_ignore_is_not_ignored(app):
    git(app, "config", "-f", ".gitmodules", "submodule.my vendor.ignore", "all")
    commit(app, {})
    commit(app / "my vendor/deep", {"value.txt": "2\n"})
    commit(app / "my vendor", {})
    assert outcome(app) is Outcome.FAILED


def test_a_branch_may_add_and_remove_submodules(app, tmp_path):
    add_submodule(app, tmp_path / "deep", "other")
    git(app, "rm", "-q", "my vendor")
    commit(app, {"tests/test_a.py": holding({"other/value.txt": "1\n"})})
    assert outcome(app, "HEAD^") is Outcome.PASSED


def test_a_patch_may_edit_a_submodules_files(app):
    edit = patch("my vendor/deep/value.txt", "1\n", "2\n")
    assert outcome(app, patch=edit, test=False) is Outcome.NOT_RUN
    assert outcome(app, patch=edit) is Outcome.FAILED


def test_a_submodule_that_is_not_checked_out_is_named_until_it_is(app, tmp_path):
    git(tmp_path, "clone", "-q", app, "clone")
    clone = tmp_path / "clone"
    (clone / "calc.py").write_text(FIXED)
    result = judge(clone)
    assert result.score.value is None and "submodule my vendor" in result.failure.message
    assert judge(clone, test=False).score.value
    git(clone, "submodule", "-q", "update", "--init", "--recursive")
    assert outcome(clone) is Outcome.PASSED


def test_a_submodule_may_be_left_out_on_purpose(app, tmp_path):
    git(tmp_path, "clone", "-q", app, "clone")
    commit(tmp_path / "clone", {"tests/test_calc.py": OLD_TESTS})
    git(tmp_path / "clone", "config", "submodule.my vendor.update", "none")
    assert outcome(tmp_path / "clone", "HEAD^!") is Outcome.PASSED


def test_a_linked_work_tree_has_the_submodules_of_its_repository(app, tmp_path):
    git(app, "worktree", "add", "-q", "--detach", tmp_path / "linked")
    (tmp_path / "linked/calc.py").write_text(FIXED)
    assert outcome(tmp_path / "linked") is Outcome.PASSED


def test_resume_tests_a_task_once_its_submodule_is_there(app, tmp_path):
    task = calc_task(app)
    git(tmp_path, "clone", "-q", app, "clone")
    assert (
        batch(task.replace(repo=str(tmp_path / "clone")), FIX, tmp_path / "run").failure.kind == "checkout_incomplete"
    )
    git(tmp_path / "clone", "submodule", "-q", "update", "--init", "--recursive")
    assert only(resume(tmp_path / "run")).outcome is Outcome.PASSED


def test_a_tasks_patches_may_bump_a_submodule(app, tmp_path):
    base = git(app, "rev-parse", "HEAD")
    bump(app)
    fix = git(app, "diff", base) + "\n"
    hidden = patch("tests/test_b.py", None, holding({"my vendor/deep/value.txt": "2\n"}))
    task = calc_task(app).replace(base_commit=base, fail_to_pass=("tests/test_b.py::test_files",), pass_to_pass=())
    task = task.replace(reference=Blob.of(fix), test_patch=Blob.of(hidden))
    task = task.replace(test_command=f"{QUICK_PYTHON} -m pytest tests/test_b.py")
    assert batch(task, fix + FIX, tmp_path / "run").outcome is Outcome.PASSED


def shown(repo, command):
    task = Task(instance_id="t", problem_statement="", repo=repo)
    with environment_for(task, Settings(sandbox="none")).open() as sandbox:
        return sandbox.run(f"{command}; git status --short").output.decode()


def test_the_submodules_of_a_remote_repository_are_fetched(app):
    git(app, "config", "-f", ".gitmodules", "submodule.my vendor.url", "../lib")
    commit(app, {})
    assert shown(f"file://{app}", "cat 'my vendor/deep/value.txt'") == "1\n"


@pytest.fixture
def large(tmp_path):
    commit(tmp_path / "large", {**LFS, "a.dat": "old\n", "tests/test_a.py": holding({"a.dat": "old\n"})})
    return tmp_path / "large"


@needs_lfs
@pytest.mark.parametrize("kind", ["none", "native", "docker"])
def test_lfs_files_are_there_before_and_after(large, kind):
    files = {"a.dat": "new\n", "b.dat": b"\0\xff"}
    commit(large, files)
    assert outcome(large, "HEAD^!", kind) is Outcome.FAILED
    commit(large, {"tests/test_a.py": holding(files)})
    assert outcome(large, "HEAD~2", kind) is Outcome.PASSED


@needs_lfs
def test_uncommitted_lfs_files_are_tested_and_reviewed_as_pointers(large):
    os.utime(large / "a.dat")
    (large / "b.dat").write_text("new\n")
    (large / "tests/test_b.py").write_text(holding({"b.dat": "new\n"}))
    result = judge(large)
    assert (result.verification.outcome, paths(result)) == (Outcome.PASSED, ["b.dat", "tests/test_b.py"])
    assert b"+oid sha256:" in result.attempt.patch.read()


@needs_lfs
def test_an_lfs_file_that_was_never_fetched_is_named_until_it_is(large, tmp_path):
    base = git(large, "rev-parse", "HEAD")
    commit(large, {"a.dat": "new\n", "tests/test_a.py": holding({"a.dat": "new\n"})})
    git(tmp_path, "clone", "-q", f"file://{large}", "clone")
    assert f"git lfs fetch origin {base} HEAD" in outcome(tmp_path / "clone", base)
    git(tmp_path / "clone", "lfs", "fetch", "origin", base, "HEAD")
    assert outcome(tmp_path / "clone", base) is Outcome.PASSED


@needs_lfs
def test_the_lfs_files_of_a_remote_repository_are_fetched(large):
    assert shown(f"file://{large}", "cat a.dat") == "old\n"


@needs_lfs
def test_a_tasks_hidden_tests_may_bring_an_lfs_file(large, tmp_path):
    task = calc_task(large)
    commit(large, {"b.dat": "new\n", "tests/test_calc.py": NEW_TESTS + holding({"b.dat": "new\n"})})
    hidden = Blob.of(git(large, "diff", "HEAD^") + "\n")
    task = task.replace(test_patch=hidden, pass_to_pass=("tests/test_calc.py::test_files",))
    assert batch(task, FIX, tmp_path / "run").outcome is Outcome.PASSED


@pytest.mark.parametrize("committed", [True, False])
@pytest.mark.parametrize("new_rule", [True, False])
@pytest.mark.parametrize(
    ("rule", "encode"),
    [
        ("filter=rot13", str.encode),
        ("text eol=crlf", lambda text: text.replace("\n", "\r\n").encode()),
        ("text working-tree-encoding=UTF-16LE", lambda text: text.encode("utf-16-le")),
        ("export-ignore export-subst", lambda text: f"$Format:%H$ {text}".encode()),
    ],
)
def test_attributes_give_the_files_that_a_checkout_has(tmp_path, rule, encode, new_rule, committed):
    for way in ("clean", "smudge"):
        git(tmp_path, "config", "--global", f"filter.rot13.{way}", ROT13)
    repo, rules = tmp_path / "repo", {".gitattributes": f"*.in {rule}\n"}
    old = {} if new_rule else {"a.in": encode("old\n"), "same.in": encode("same\n")}
    base = commit(repo, {**({} if new_rule else rules), **old, "tests/test_a.py": holding(old)})
    new = old | {"a.in": encode("new\n"), "b.in": encode("added\n")}
    commit(repo, {**rules, **new, "tests/test_a.py": holding(new)})
    if not committed:
        git(repo, "reset", "-q", base)
    assert outcome(repo, base) is Outcome.PASSED


def test_ident_is_expanded(tmp_path):
    commit(tmp_path / "repo", {".gitattributes": "*.in ident\n", "a.in": "$Id$\nold\n"})
    commit(tmp_path / "repo", {"a.in": "$Id$\nnew\n"})
    expanded = f"$Id: {git(tmp_path / 'repo', 'rev-parse', 'HEAD:a.in')} $\nnew\n"
    commit(tmp_path / "repo", {"tests/test_a.py": holding({"a.in": expanded})})
    assert outcome(tmp_path / "repo", "HEAD~2") is Outcome.PASSED


def test_a_filter_runs_the_bases_script_and_never_the_branchs(tmp_path):
    repo = tmp_path / "repo"
    for way in ("clean", "smudge"):
        git(tmp_path, "config", "--global", f"filter.own.{way}", "sh filter.sh")
    commit(repo, {".gitattributes": "*.in filter=own\n", "filter.sh": ROT13, "a.in": "old\n"})
    (repo / "tests").mkdir()
    (repo / "tests/test_a.py").write_text(holding({"a.in": "new\n"}))
    (repo / "filter.sh").write_text(f"touch {tmp_path}/ran; {ROT13}")
    (repo / "a.in").write_text("new\n")
    assert outcome(repo) is Outcome.PASSED
    assert not (tmp_path / "ran").exists()


def test_a_filter_that_fails_is_named(tmp_path):
    commit(tmp_path / "repo", {".gitattributes": "*.in filter=locked\n", "a.in": "old\n"})
    commit(tmp_path / "repo", {"calc.py": BUGGY, "tests/test_calc.py": OLD_TESTS})
    git(tmp_path / "repo", "config", "filter.locked.smudge", "false")
    assert "filter 'locked' fails on a.in" in outcome(tmp_path / "repo", "HEAD^!")


@pytest.fixture
def origin(tmp_path):
    origin = tmp_path / "origin"
    commit(origin, {"far/old.txt": "older\n"})
    commit(origin, {"calc.py": BUGGY, "far/old.txt": "old\n", "tests/test_a.py": holding({"far/old.txt": "old\n"})})
    commit(origin, {"calc.py": FIXED, "tests/test_calc.py": NEW_TESTS})
    return origin


@pytest.mark.parametrize(
    "options", ["--filter=blob:none", "--filter=tree:0", "--depth=2", "--sparse", "--sparse --filter=blob:none"]
)
def test_a_clone_that_lacks_something_will_do(origin, tmp_path, options):
    git(tmp_path, "clone", "-q", *options.split(), f"file://{origin}", "clone")
    if "--sparse" in options:
        git(tmp_path / "clone", "sparse-checkout", "set", "--sparse-index", "tests")
    result = judge(tmp_path / "clone", "HEAD^")
    assert (result.verification.outcome, paths(result)) == (Outcome.PASSED, ["calc.py", "tests/test_calc.py"])
    assert not result.verification.pass_to_pass.failed and result.verification.pass_to_pass.passed


def test_a_partial_clone_works_once_its_remote_is_back(origin, tmp_path):
    task = calc_task(origin).replace(repo=str(tmp_path / "clone"))
    git(tmp_path, "clone", "-q", "--filter=blob:none", "--no-checkout", f"file://{origin}", "clone")
    origin.rename(tmp_path / "away")
    assert "partial clone" in batch(task, FIX, tmp_path / "run").failure.message
    (tmp_path / "away").rename(origin)
    assert only(resume(tmp_path / "run")).outcome is Outcome.PASSED


def test_a_shallow_clone_works_once_it_has_the_base(origin, tmp_path):
    task = calc_task(origin).replace(repo=str(tmp_path / "clone"))
    commit(origin, {})
    git(tmp_path, "clone", "-q", "--depth=1", f"file://{origin}", "clone")
    assert "--unshallow" in batch(task, FIX, tmp_path / "run").failure.message
    git(tmp_path / "clone", "fetch", "-q", "--unshallow")
    assert only(resume(tmp_path / "run")).outcome is Outcome.PASSED


@pytest.fixture
def package(tmp_path):
    files = {"services/calc/calc.py": BUGGY, "services/calc/tests/test_calc.py": OLD_TESTS, "shared/a.txt": "1\n"}
    files["services/calc/tests/test_a.py"] = holding({"../../shared/a.txt": "1\n"})
    commit(tmp_path / "mono", files | {"tests/test_top.py": "assert False\n"})
    return tmp_path / "mono/services/calc"


@pytest.mark.parametrize("kind", ["none", "native", "docker"])
def test_the_tests_run_in_the_subfolder_and_see_changes_outside_it(package, kind):
    (package / "calc.py").write_text(FIXED)
    (package / "tests/test_calc.py").write_text(NEW_TESTS)
    assert outcome(package, "", kind) is Outcome.PASSED
    (package / "../../shared/a.txt").write_text("2\n")
    assert outcome(package, "", kind) is Outcome.FAILED


def test_the_subfolder_may_be_new(package):
    commit(package.parents[1], {"new/calc.py": FIXED, "new/tests/test_calc.py": NEW_TESTS})
    assert outcome(package.parents[1] / "new", "HEAD^") is Outcome.PASSED


@pytest.mark.parametrize(
    ("attempt", "expected"),
    [
        (FIX, Outcome.PASSED),
        (patch("services/calc/calc.py", BUGGY, FIXED), Outcome.PASSED),
        (WRONG_FIX, Outcome.FAILED),
    ],
    ids=["from the subfolder", "from the top", "wrong"],
)
def test_a_tasks_repo_may_be_a_subfolder(package, tmp_path, attempt, expected):
    task = calc_task(tmp_path / "unused").replace(repo=str(package), base_commit="")
    assert batch(task, attempt, tmp_path / "run").outcome is expected
