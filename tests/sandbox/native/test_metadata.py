from datetime import UTC, date, datetime
from pathlib import Path

import pytest

from patchjudge.records.errors import TaskError
from patchjudge.records.settings import EnvironmentOverride, Settings
from patchjudge.records.task import Task
from patchjudge.sandbox.native import interpreters
from patchjudge.sandbox.native.candidates import candidates
from patchjudge.sandbox.native.dependencies import find_dependencies
from patchjudge.sandbox.native.interpreters import python_for
from patchjudge.sandbox.native.project import Project


@pytest.fixture
def project(tmp_path):
    def project(files):
        for name, text in files.items():
            (tmp_path / "repo" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "repo" / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return Project(tmp_path / "repo")

    return project


def wanted(project, declared=None, command="", test_code=""):
    return set(find_dependencies(project, declared or {}, command, test_code).optional) - {"pip", "setuptools"}


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": '[dependency-groups]\ntest=[{include-group="a"}]\na=["mock", {include-group="test"}]'},
        {"pyproject.toml": '[tool.poetry.group.dev.dependencies]\nmock = "^4"'},
        {"pyproject.toml": '[tool.hatch.envs.default]\ndependencies = ["mock"]'},
        {"tox.ini": "[testenv]\ndeps =\n  -r{toxinidir}/x.in\n  old: nose\n", "x.in": "mock"},
        {"requirements/tests.txt": "-r ../more.txt\n-r tests.txt", "more.txt": "mock \\\n  --hash=sha256:00"},
        {"test-requirements.txt": "mock  # why", "requirements-dev.txt": "black", "requirements-docs.txt": "sphinx"},
        {"requirements.txt": "\ufeffmock\r\n\r\n"},
        {"requirements.txt": "mock\r\n".encode("utf-16")},
        {"requirements.txt": "mock\n-e .\n--index-url http://127.0.0.1\nx @ file:///x\n./vendor\ny.whl"},
        {"requirements.txt": "mock", "pyproject.toml": "dependency-groups = 3\n[tool]\npoetry = []", "tox.ini": "?"},
    ],
)
def test_test_dependencies_are_found_wherever_projects_keep_them(project, files):
    assert wanted(project(files)) == {"mock"}


def test_a_test_extra_is_preferred_to_a_development_one_unless_the_command_names_that(project):
    declared = {"": ["attrs"], "testing": ["mock"], "dev": ["black"]}
    assert wanted(project({}), declared) == {"mock"}
    assert wanted(project({}), declared, "pip install -e .[dev]") == {"mock", "black"}


@pytest.mark.parametrize("option", ["deps", "commands"])
def test_an_extra_that_tox_installs_by_hand_is_wanted(project, option):
    files = {"tox.ini": f"[testenv]\n{option} =\n  {'pip install ' if option == 'commands' else ''}-e .[xml]\n"}
    assert wanted(project(files), {"xml": ["lxml"], "docs": ["sphinx"]}) == {"lxml"}


def test_optional_packages_come_only_when_the_tests_name_them(project):
    files = {"ci/envs/full.yml": "name: x\nchannels:\n  - forge\ndependencies:\n  - plots-base=2\n  - unused\n"}
    code = "import plots, forge, unlisted\n@requires_fast\ndef test(): ..."
    assert wanted(project(files), {"speed": ["fast[all]>2", "other"]}, test_code=code) == {"plots", "fast[all]"}


def test_the_command_names_its_runner_and_plug_ins(project):
    assert find_dependencies(project({}), {}, "python -m pytest -n auto --cov", "").required == [
        "pytest",
        "pytest-cov",
        "pytest-xdist",
    ]


def test_no_file_outside_the_repository_is_read(project, tmp_path):
    (tmp_path / "private.txt").write_text("hunter2")
    repo = project({"requirements.txt": f"-r ../private.txt\n-r {tmp_path}/private.txt"})
    (repo.tree / "requirements-test.txt").symlink_to(tmp_path / "private.txt")
    assert wanted(repo) == set()


def test_setup_py_is_read_and_not_run(project):
    repo = project({"setup.py": "import numpy\nNEEDS = ['scm>1']\nexit(1)\nsetup(setup_requires=NEEDS)"})
    assert set(repo.build_requirements) == {"pip", "setuptools", "wheel", "scm>1", "numpy"}


@pytest.fixture
def pythons(monkeypatch):
    here = {minor: interpreters.Interpreter(minor, Path("python")) for minor in (6, 7, 8, 9, 10, 12)}
    monkeypatch.setattr(interpreters, "installed", lambda: here)
    monkeypatch.setattr(interpreters, "_download", lambda minor: None)


@pytest.mark.parametrize(
    ("files", "year", "command", "minor"),
    [
        ({}, 2015, "", 6),
        ({}, 2022, "", 9),
        ({"setup.py": "'Programming Language :: Python :: 3.7'"}, 2022, "", 7),
        ({"setup.cfg": "[options]\npython_requires = >=3.10.2"}, 2020, "", 10),
        ({"pyproject.toml": "[project]\nrequires-python = '>=3.11'"}, 2020, "", 12),
        ({".python-version": "3.8.1\n"}, 2024, "", 8),
        ({}, 2019, "tox -epy39", 9),
    ],
)
def test_the_python_is_the_one_in_use_at_the_date_within_what_is_declared(
    project, pythons, files, year, command, minor
):
    assert python_for(project(files), date(year, 6, 1), EnvironmentOverride(), command).minor == minor


def test_a_python_that_cannot_be_had_is_named(project, pythons):
    with pytest.raises(TaskError, match=r"no Python==3\.11\.\* is installed"):
        python_for(project({}), date(2020, 1, 1), EnvironmentOverride(python="3.11"), "")


def days(settings=None, **columns):
    task = Task(instance_id="widget-1", problem_statement="", repo="acme/widget", **columns)
    return [candidate.day for candidate in candidates(task, settings or Settings(), date(2019, 3, 1))]


def test_an_official_task_starts_at_its_date_or_its_later_base_and_never_uses_the_hosts_packages():
    found = days(eval_script="pytest", created_at=datetime(2018, 1, 1, tzinfo=UTC))
    assert found[0] == date(2019, 3, 1)
    assert len(found) > 1 and found == sorted(found)


def test_an_undated_task_starts_today_and_ends_with_the_hosts_tools():
    assert days(test_command="pytest") == [date.today(), date(2019, 3, 1), None]
    assert days(test_command="/opt/env/bin/python -m pytest") == [None]


def test_ids_that_only_a_later_pytest_gives_bring_a_candidate_with_it():
    task = Task(instance_id="t", problem_statement="", eval_script="pytest", pass_to_pass=("a.py::test[1_0]",))
    found = candidates(task, Settings(), date(2019, 3, 1))
    assert (found[1].day, found[1].override.packages) == (found[0].day, ("pytest>=8",))


def test_the_later_matching_override_wins():
    tables = {"acme/*": {"as_of": "2020-01-01"}, "widget-1": {"as_of": "2021-01-01"}, "other": {"python": "host"}}
    assert days(Settings(environments=tables), test_command="pytest") == [date(2021, 1, 1)]


def test_python_3_11_is_tried_second_when_the_listed_ids_have_its_form():
    task = Task(instance_id="t", problem_statement="", created_at=datetime(2023, 2, 1, tzinfo=UTC))
    new, old = (task.replace(fail_to_pass=(id,)) for id in ("test_a (m.Case.test_a)", "test_a (m.Case)"))

    assert [each.override.python for each in candidates(new, Settings(), date(2023, 2, 1))[:2]] == [None, "3.11"]
    assert not any(each.override.python for each in candidates(old, Settings(), date(2023, 2, 1)))


def test_an_install_command_is_never_left_out_by_using_this_machines_tools():
    task = Task(instance_id="widget-1", problem_statement="Fix it.", test_command="pytest")
    built = Settings(environments={"*": {"install": "make"}})
    assert all(each.day for each in candidates(task, built, date(2019, 3, 1)))
    on_host = Settings(environments={"*": {"install": "make", "python": "host"}})
    for each, settings in ((task, on_host), (task.replace(test_command="/usr/bin/python3 -m pytest"), built)):
        with pytest.raises(TaskError, match="Move its command to `setup`"):
            candidates(each, settings, date(2019, 3, 1))
