"""Rows of each published set, on a small repository, in a stand-in for the set's image and with none."""

import json
import subprocess
import sys

import pytest

from patchjudge import pipeline
from patchjudge.records.attempt import Attempt, Prediction
from patchjudge.records.errors import InputError, SandboxError
from patchjudge.sandbox.clones import base_repository
from patchjudge.tasks import complete, load_tasks, read_predictions
from patchjudge.tasks.writing import row_of
from support.commands import write_rows
from support.repos import BUGGY, FIX, FIXED, NEW_TESTS, OLD_TESTS, QUICK_PYTHON, commit, git, patch
from support.sandboxes import IMAGE, require, settings_for

ADD, DOUBLE = "tests/test_calc.py::test_add", "tests/test_calc.py::test_double"
ROW = {
    "instance_id": "acme__calc-1",
    "repo": "acme/calc",
    "problem_statement": "`add` subtracts.",
    "patch": FIX,
    "test_patch": patch("tests/test_calc.py", OLD_TESTS, NEW_TESTS),
    "FAIL_TO_PASS": [ADD],
    "PASS_TO_PASS": [DOUBLE],
}
# One image stands in for all sets. Only conda's activation, or a path of its own, finds `python` and `pytest`.
DOCKERFILE = f"""FROM {IMAGE}
COPY . /files
RUN cd /files && for place in /testbed /app /calc /home/calc; do mkdir -p $place && cp -r repo/. $place; done \\
 && git -C /app checkout -q fixed && mkdir -p /opt/miniconda3/bin /opt/env /r2e_tests \\
 && cp activate /opt/miniconda3/bin && cp pytest /opt/env && chmod +x /opt/env/pytest \\
 && ln -s /usr/bin/python3 /usr/local/bin/python && cp fix-run.sh fix.patch /home && cp run_tests.sh /testbed \\
 && echo hidden >/r2e_tests/test_1.py && rm -r /files
ENV PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
"""
FILES = {
    "Dockerfile": DOCKERFILE,
    "activate": "conda() { export PATH=/opt/env:$PATH; }",
    "pytest": '#!/bin/sh\n[ "$1" = -n0 ] && shift\nexec python3 -m pytest "$@"',
    "fix.patch": FIX,
    "fix-run.sh": "set -e; cd /home/calc; git apply /home/test.patch /home/fix.patch; sh check.sh",
    "run_tests.sh": "python -m pytest -rA r2e_tests",
}
# Prints what Cargo would, and leaves no report.
CHECK = """for case in 'add(2, 3) == 5' 'double(4) == 8'; do
python3 -Sc "from calc import *; print('test calc::${case%%(*} ...', 'ok' if $case else 'FAILED')"; done
"""
PARSER = """import json, re, sys
found = re.findall(r"(?m)^(PASSED|FAILED) \\S+::(\\w+)", open(sys.argv[1]).read())
json.dump({"tests": [{"name": "calc | " + name, "status": status} for status, name in found]}, open(sys.argv[3], "w"))
"""


@pytest.fixture(scope="module")
def clones(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clones")
    repo = folder / "calc"
    commit(repo, {"calc.py": BUGGY, "tests/test_calc.py": OLD_TESTS, "check.sh": CHECK})
    git(repo, "checkout", "-qb", "fixed")
    commit(repo, {"calc.py": FIXED, "tests/test_calc.py": NEW_TESTS})
    git(repo, "checkout", "-qb", "calc.bug")
    commit(repo, {"calc.py": BUGGY})
    git(repo, "rm", "-q", "tests/test_calc.py")
    git(repo, "commit", "-qm", "Remove F2P Tests")
    git(repo, "checkout", "-q", "main")
    return folder


@pytest.fixture(scope="module")
def image(clones, tmp_path_factory):
    require("docker")
    folder = tmp_path_factory.mktemp("image")
    git(folder, "clone", "-q", clones / "calc", "repo")
    for name, text in FILES.items():
        (folder / name).write_text(text)
    built = subprocess.run(["docker", "build", "-q", folder], check=True, capture_output=True, text=True).stdout.strip()
    yield built
    subprocess.run(["docker", "rmi", built], capture_output=True, check=False)


@pytest.fixture(scope="module")
def rows(clones):
    base, fixed = (git(clones / "calc", "rev-parse", name) for name in ("main", "fixed"))
    row = ROW | {"base_commit": base}
    by_name = {"FAIL_TO_PASS": ["calc::add"], "PASS_TO_PASS": ["calc::double"]}
    changed = [
        ("context", "def add(a, b):"),
        ("deleted", "    return a - b"),
        ("added", "    return a + b"),
        ("context", ""),
    ]
    hunk = {
        "descriptor": {side: {"start": 1, "length": 3} for side in ("old_range", "new_range")},
        "line_group": {"all_lines": [{"type": kind, "content": text} for kind, text in changed]},
    }
    diffs = [
        {"header": {"file": {"path": path}}, "hunks": [hunk]}
        | {"minus_file": {"path": f"a/{path}"}, "plus_file": {"path": f"b/{path}"}}
        for path in ("calc.py", "tests/test_calc.py")
    ]
    runs = {"test_file_names": ["test_1.py"], "test_file_codes": [NEW_TESTS]}
    runs |= {
        "old_commit_res_stdout": "PASSED r2e_tests/test_1.py::test_double\nFAILED r2e_tests/test_1.py::test_add - x"
    }
    return {
        "smith": {name: value for name, value in ROW.items() if name != "test_patch"}
        | {"instance_id": "calc.bug", "repo": "swesmith/calc", "patch": patch("calc.py", FIXED, BUGGY)}
        | {"image_name": "swesmith.x86_64.Acme__calc.1"},
        "gym": row | {"repo": "getmoto/moto", "version": "4.1"},
        "live": row
        | {"test_cmds": ["python -m pytest -rA"], "log_parser": "pytest", "PASS_TO_PASS": [DOUBLE, "gone.py::test_x"]},
        "rebench": row | {"install_config": {"test_cmd": "pytest -rA", "python": "3.9"}, "docker_image": "org/one"},
        "rebench-v2": row
        | by_name
        | {"install_config": {"test_cmd": ["sh check.sh"]}, "image_name": "org/two", "language": "rust"},
        "pro": row
        | {"instance_id": "instance_acme__calc-1-vnan", "test_patch": "", "selected_test_files_to_run": '["tests"]'}
        | {"before_repo_set_cmd": f"git reset --hard {base}\ngit checkout {fixed} -- tests/test_calc.py"}
        | {"FAIL_TO_PASS": "['calc | test_add']", "PASS_TO_PASS": "['calc | test_double']"},
        "multi": {"org": "Acme", "repo": "calc", "number": 1, "base": {"sha": base}, "title": "Use a plus"}
        | {
            "resolved_issues": [{"title": "`add` subtracts.", "body": None}],
            "fix_patch": FIX,
            "test_patch": ROW["test_patch"],
        }
        | {"n2p_tests": {"calc::add": {}, "of another row": None}, "p2p_tests": {"calc::double": {}}},
        "r2e": {"repo_name": "sympy", "commit_hash": fixed, "docker_image": "org/r2e"}
        | {"problem_statement": "[ISSUE]\n`add` subtracts.\n[/ISSUE]", "execution_result_content": json.dumps(runs)}
        | {"parsed_commit_content": json.dumps({"file_diffs": diffs, "old_commit_hash": f"{fixed}^"})}
        | {"expected_output_json": json.dumps({"test_add": "PASSED", "test_double": "PASSED", "test_x": "FAILED"})},
    }


def load(tmp_path, *rows):
    return load_tasks(write_rows(tmp_path / "tasks.jsonl", rows))


def evaluate(tasks, tmp_path, kind, patches=(FIX,), **settings):
    predictions = [
        Prediction(instance_id=task.instance_id, agent="a", attempt=Attempt(patch=each))
        for task in tasks
        for each in patches
    ]
    settings = settings_for(kind, image=None, checks="none", workers=1, **settings)
    return list(pipeline.evaluate(tasks, predictions, settings, out=tmp_path / "run").results())


def test_each_set_names_its_own_image_and_gives_the_issue_and_the_fix(rows, tmp_path):
    tasks = {name: load(tmp_path, row)[0] for name, row in rows.items()}
    assert {name: task.image for name, task in tasks.items()} == {
        "smith": "jyangballin/swesmith.x86_64.acme_1776_calc.1",
        "gym": "xingyaoww/sweb.eval.x86_64.acme_s_calc-1",
        "live": "starryzhang/sweb.eval.x86_64.acme_1776_calc-1",
        "rebench": "org/one",
        "rebench-v2": "org/two",
        "pro": "jefzda/sweap-images:acme.calc-acme__calc-1",
        "multi": "mswebench/acme_m_calc:pr-1",
        "r2e": "org/r2e",
    }
    for task in tasks.values():
        assert task.problem_statement == "`add` subtracts." and load(tmp_path, row_of(task)) == [task]
        assert (
            "-    return a - b\n+    return a + b\n" in task.reference.text() and "tests/" not in task.reference.text()
        )
        assert "test_" not in task.without_tests().model_dump_json(exclude_defaults=True)


@pytest.mark.parametrize("name", ["gym", "live", "rebench", "rebench-v2", "pro", "multi", "r2e"])
def test_in_its_image_the_reference_passes_and_the_empty_patch_fails(name, rows, image, tmp_path):
    (task,) = load(tmp_path, rows[name] | {"image": image})
    scripts = tmp_path / "run_scripts" / task.instance_id
    scripts.mkdir(parents=True)
    (scripts / "run_script.sh").write_text('python -m pytest -rA "$1"')
    (scripts / "parser.py").write_text(PARSER)
    reference, empty = evaluate([task], tmp_path, "docker", [task.reference, ""], run_scripts=scripts.parent)
    assert (reference.outcome, empty.outcome) == ("passed", "failed"), reference.failure
    assert (empty.verification.fail_to_pass.failed, empty.verification.pass_to_pass.passed) == (task.fail_to_pass, 1)


@pytest.mark.parametrize(
    ("name", "look"),
    [
        ("smith", "git log -p --all; git cat-file --batch-all-objects --batch; cat tests/*"),
        ("multi", "cat /home/*.patch"),
        ("r2e", "cat /r2e_tests/*"),
    ],
)
def test_an_agent_finds_neither_the_fix_nor_the_hidden_tests(name, look, rows, image, clones, tmp_path):
    tasks = load(tmp_path, rows[name] | {"image": image})
    command = f"({look}) 2>&1 | grep -a 'a + b\\|test_add\\|hidden' || sed -i 's/a - b/a + b/' calc.py"
    settings = settings_for("docker", checks="none", clones=clones, agent_command=command)
    (result,) = pipeline.run(tasks, settings, out=tmp_path / "run").results()
    assert result.outcome == "passed", result.failure


def test_with_no_image_swe_smiths_deleted_tests_replace_a_patchs_own(rows, clones, tmp_path):
    (task,) = load(tmp_path, rows["smith"])
    task = task.replace(test_command=task.test_command.replace("python", QUICK_PYTHON))
    own_tests = patch("tests/test_calc.py", None, "def test_add():\n    assert False\n")
    (result,) = evaluate([task], tmp_path, "none", [FIX + own_tests], clones=clones)
    assert (result.outcome, result.verification.pass_to_pass.passed) == ("passed", 1)


def test_with_no_image_a_command_leaves_out_its_package_manager(rows, clones, tmp_path):
    tasks = load(
        tmp_path, rows["live"] | {"test_cmds": ["PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 poetry run pytest -rA tests"]}
    )
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("PATH", sys.executable.rpartition("/")[0], prepend=":")
        assert evaluate(tasks, tmp_path, "none", clones=clones)[0].outcome == "passed"


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("live", {"test_cmds": []}, "of SWE-bench-Live cannot be tested: it has no `test_cmds` column"),
        ("live", {"base_commit": None}, "of SWE-bench-Live cannot be tested: it has no `base_commit` column"),
        ("live", {"docker_image": "a/sweb.eval.win.b"}, "Windows"),
        ("rebench", {"install_config": {"python": "3.9"}}, "of SWE-rebench .* `install_config` has no `test_cmd`"),
        ("rebench-v2", {"image_name": None}, "no `image_name` column"),
        ("smith", {"FAIL_TO_PASS": ["adds two numbers"], "PASS_TO_PASS": []}, "of SWE-smith .* `test_command`"),
        ("pro", {"before_repo_set_cmd": "make"}, "of SWE-bench Pro .* `before_repo_set_cmd`"),
        ("r2e", {"execution_result_content": None}, "of R2E-Gym .* `execution_result_content`"),
        ("gym", {"FAIL_TO_PASS": []}, "of SWE-Gym .* `FAIL_TO_PASS`"),
    ],
)
def test_a_row_that_cannot_be_tested_says_what_it_lacks(name, change, message, rows, tmp_path):
    with pytest.raises(InputError, match=f"{message}.*--no-tests"):
        complete(load(tmp_path, rows[name] | change))


def test_such_rows_do_not_stop_the_rest_and_a_missing_service_is_named(rows, image, clones, tmp_path):
    lacking, needs_image, needs_scripts = load(tmp_path, rows["live"] | {"test_cmds": []}, rows["multi"], rows["pro"])
    broken, waiting = (result.failure for result in evaluate([lacking, needs_image], tmp_path, "none", clones=clones))
    assert "`test_cmds`" in broken.message and not broken.retryable
    assert "Multi-SWE-bench" in waiting.message and "Docker or Podman" in waiting.message and waiting.retryable
    (result,) = evaluate([needs_scripts.replace(image=image)], tmp_path / "other", "docker")
    assert "--set run_scripts=" in result.failure.message and result.failure.retryable


def test_a_rows_own_command_wins_over_its_sets(rows, tmp_path):
    (task,) = load(tmp_path, rows["gym"] | {"test_command": "make test"})
    assert (task.test_command, task.image, task.harness) == ("make test", None, None)


def test_swe_rebenchs_interface_joins_the_statement_once(rows, tmp_path):
    (task,) = load(tmp_path, rows["rebench"] | {"interface": "add(a, b)"})
    assert task.problem_statement == "`add` subtracts.\n\n## Interface\n\nadd(a, b)"
    assert load(
        tmp_path, rows["rebench"] | {"problem_statement": task.problem_statement, "interface": "add(a, b)"}
    ) == [task]


def test_a_submodule_that_the_sets_images_lack_is_not_fetched(rows, tmp_path):
    repo = tmp_path / "clones/moto"
    first = commit(repo, {".gitmodules": f'[submodule "big"]\npath = big\nurl = {tmp_path / "absent"}\n'})
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{first},big")
    git(repo, "commit", "-qm", "Add a submodule")
    (task,) = load(tmp_path, rows["gym"] | {"base_commit": git(repo, "rev-parse", "HEAD")})
    settings = settings_for("none", clones=repo.parent)
    assert git(base_repository(task, settings), "ls-tree", "HEAD", "big").startswith("160000")
    with pytest.raises(SandboxError, match="cannot fetch"):
        base_repository(task.replace(harness=None), settings)


def test_with_no_image_an_r2e_gym_row_runs_under_its_own_runner(rows, clones, tmp_path):
    runs = {
        "test_file_names": ["test_1.py", "unittest_custom_runner.py"],
        "test_file_codes": [
            "",
            "from calc import add\nprint('PASSED' if add(2, 3) == 5 else 'FAILED', 'test_1::T::a')",
        ],
        "new_commit_res_stdout": "PASSED test_1::T::a",
    }
    row = rows["r2e"] | {"execution_result_content": runs, "expected_output_json": {"T.a": "PASSED"}}
    (task,) = load(tmp_path, row)
    command = task.test_command.replace("python", f"PYTHONPATH=. {sys.executable}")
    results = evaluate([task.replace(repo="calc", test_command=command)], tmp_path, "none", [FIX, ""], clones=clones)
    assert [result.outcome for result in results] == ["passed", "failed"]


def test_multi_swe_benchs_predictions_name_a_pull_request(rows, tmp_path):
    path = write_rows(tmp_path / "a.jsonl", [{"org": "Acme", "repo": "calc", "number": "1", "fix_patch": FIX}])
    (prediction,) = read_predictions(path)
    assert (prediction.instance_id, prediction.attempt.patch.text()) == (
        load(tmp_path, rows["multi"])[0].instance_id,
        FIX,
    )


def test_every_real_sample_can_be_tested(shared_data):
    for path in (shared_data / "tasks" / "other").glob("*.jsonl"):
        for task in load_tasks(path):
            assert task.image and not task.why_untestable and (task.test_command or task.harness.script)
