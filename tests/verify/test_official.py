import subprocess
import sys

import pytest

from patchjudge.diff import parse
from patchjudge.diff.apply import paths_of
from patchjudge.records.verification import Outcome
from patchjudge.sandbox import environment_for
from patchjudge.tasks import load_tasks
from patchjudge.verify.official import EvalScript, grade
from support.repos import BUGGY, FIXED, OLD_TESTS, WRONG_FIX, calc_task, patch
from support.sandboxes import require, settings_for, task_for
from support.verifying import official, verifying

OTHER_FIX = patch("calc.py", BUGGY, BUGGY.replace("a - b", "b + a"))
# Enough of an official image: conda's activation, a `python` that notes installs, and no compiled pytest.
IMAGE_SETUP = r"""
mkdir -p /opt/miniconda3/bin /opt/env
echo 'conda() { export PATH=/opt/env:$PATH; echo activated; }' >/opt/miniconda3/bin/activate
printf '#!/bin/sh\n[ "$2" = pip ] && exec echo installed\nexec python3 "$@"\n' >/opt/env/python
chmod +x /opt/env/python
find /usr/lib/python3/dist-packages/_pytest -name '*.pyc' -delete
"""


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    require("docker")
    own = task_for("docker", tmp_path_factory.mktemp("repo"))
    with (
        environment_for(own, settings_for("docker")) as base,
        base.derive(lambda shell: shell.run(IMAGE_SETUP)) as image,
    ):
        yield official(own, "python -m pytest -rA tests/test_calc.py").replace(image=image._image)


@pytest.fixture(scope="module")
def check(task):
    with verifying(task, "docker") as check:
        yield check


def test_an_attempt_skips_activation_logging_and_the_install(check, task):
    result = check(OTHER_FIX)
    assert (result.outcome, result.swebench_resolved, result.environment.image) == (Outcome.PASSED, True, task.image)
    assert not any(word in result.log.text() for word in ("activated", "installed", "On branch"))


def test_a_change_to_packaging_is_installed(check):
    assert "installed" in check(OTHER_FIX + patch("setup.py", None, "\n")).log.text()


def test_bytecode_is_warm_and_no_attempt_sees_anothers_leftovers(check):
    probe = (
        "import glob, os\n"
        "assert os.path.getmtime(glob.glob('/usr/lib/python3/dist-packages/_pytest/__pycache__/main.*')[0])"
        " < os.path.getmtime('/var/patchjudge/change.patch')\n"
        "assert not os.path.exists('.pytest_cache')\n"
        "os.mkdir('/tmp/left'); os.mkdir('left'); os.mkdir('/usr/left')\n"
    )
    for name in ("one", "two"):
        assert check(patch("calc.py", BUGGY, f"{FIXED}{probe}# {name}\n")).outcome is Outcome.PASSED
    assert check(WRONG_FIX).outcome is Outcome.FAILED


def test_a_script_that_is_not_understood_runs_unchanged(task):
    odd = task.replace(eval_script=task.eval_script.replace("git status", "git status; echo something new"))
    with verifying(odd, "docker") as check:
        result = check(OTHER_FIX + patch("tests/test_calc.py", OLD_TESTS, "broken(\n"))
    assert result.outcome is Outcome.PASSED
    assert all(word in result.log.text() for word in ("activated", "installed", "something new"))


def test_a_failure_calls_for_the_reference_and_a_broken_one_clears_the_patch(task):
    with verifying(task.replace(pass_to_pass=("tests/test_calc.py::test_gone",)), "docker") as check:
        result = check(OTHER_FIX)
    assert (result.outcome, result.failure.owner, result.swebench_resolved) == (Outcome.ERROR, "task", False)
    assert "2 passed" in result.log.text()


def log(*lines, status=0):
    marks = ("+ : '>>>>> Start Test Output'", *lines, "+ : '>>>>> End Test Output'", f">>>>> Test Exit Code: {status}")
    return "\n".join(marks).encode(errors="surrogateescape")


@pytest.mark.parametrize(
    ("output", "resolved"),
    [
        (log("PASSED a.py::new[x y]", "\udcff\udcfe", "PASSED a.py::old"), True),
        (log("XFAIL a.py::new[x y]", "SKIPPED a.py::old"), True),
        (log("SKIPPED a.py::new[x y]", "PASSED a.py::old"), False),
        (log("PASSED a.py::new[x y]"), False),
        (log("PASSED a.py::new[x y]", "PASSED a.py::old", status=2), False),
        (b"PASSED a.py::new[x y]\nPASSED a.py::old", False),
    ],
    ids=["cut-id-and-bad-bytes", "xfail-and-skip", "skipped-target", "missing", "bad-exit", "no-markers"],
)
def test_a_log_is_graded_by_the_official_rule(tmp_path, output, resolved):
    task = official(calc_task(tmp_path, FAIL_TO_PASS=["a.py::new[x"], PASS_TO_PASS=["a.py::old"]))
    assert grade(task, output).resolved is resolved


def test_grading_imports_little_and_loads_no_dotenv_file(tmp_path):
    (tmp_path / ".env").write_text("FROM_DOTENV=1\n")
    code = (
        "import os, sys; from patchjudge.verify import official; official.version();"
        "assert not {'datasets', 'docker', 'swebench.harness'} & sys.modules.keys() and 'FROM_DOTENV' not in os.environ"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("install", "changed", "kept"),
    [
        ("python -m pip install -e .[test] --verbose", "pkg/core.py", False),
        ("python -m pip install -e .", "pkg/_fast.pyx", True),
        ("python -m pip install -e .", "pyproject.toml", True),
        ("python -m pip install .", "pkg/core.py", True),
        ("python setup.py install", "pkg/core.py", True),
    ],
)
def test_only_an_editable_install_of_plain_sources_is_skipped(tmp_path, install, changed, kept):
    script = EvalScript.parse(official(calc_task(tmp_path), install=install).eval_script)
    assert (install in script.shortened([changed], system_setup=True, install=True)) is kept


def test_only_sympys_runner_is_given_a_hash_seed_and_one_that_is_set_stays(tmp_path):
    (tmp_path / "bin").mkdir()
    for name in ("test", "other"):
        (tmp_path / "bin" / name).write_text('#!/bin/sh\nprintf %s "$PYTHONHASHSEED"\n')
        (tmp_path / "bin" / name).chmod(0o755)

    def seed_of(command, **variables):
        script = EvalScript(("set -u",), "", (": '>>>>> Start Test Output'", command, ": '>>>>> End Test Output'"))
        text = script.shortened([], system_setup=True, install=True)
        return subprocess.check_output(["bash", "-c", text], cwd=tmp_path, env=variables, text=True)

    assert len({int(seed_of("bin/test -C")) for _ in range(3)}) > 1
    assert seed_of("bin/test -C", PYTHONHASHSEED="0") == "0"
    assert seed_of("bin/other -C") == ""


@pytest.mark.parametrize("name", ["verified.parquet", "other/multilingual_test.parquet"])
def test_the_published_scripts_are_understood(shared_data, name):
    for task in load_tasks(shared_data / "tasks" / name):
        script = EvalScript.parse(task.eval_script)
        assert script and script.command, task.instance_id
        assert paths_of(parse(script.test_patch.encode())) == paths_of(parse(task.test_patch.read())), task.instance_id
