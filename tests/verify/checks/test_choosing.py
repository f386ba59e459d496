from types import SimpleNamespace

import pytest

from patchjudge.verify.checks.ranking import ranked
from patchjudge.verify.checks.suite import TestSelector
from patchjudge.verify.checks.task_cache import TaskCache

FILES = ["pkg/a.py", "tests/one/tests.py", "tests/two/test_b.py"]


def suite(command, folder=""):
    runner = SimpleNamespace(command=SimpleNamespace(text=command), graded=SimpleNamespace(hidden={}))
    runner.task = SimpleNamespace(folder=folder)
    return TestSelector(runner, FILES)


def test_files_are_named_from_the_folder_where_the_command_runs():
    assert suite("pytest -q one", "tests").for_files([FILES[2]]) == "pytest -q two/test_b.py"
    assert [suite("pytest", "tests/one").covers(file) for file in FILES] == [False, True, False]


@pytest.mark.parametrize(
    ("command", "other"),
    [
        ("pytest -rA tests/one/tests.py", "pytest -rA tests/two/test_b.py"),
        (
            "python -m pytest -x --cov pkg -m 'not slow' tests/one/",
            "python -m pytest --cov pkg -m 'not slow' tests/two/test_b.py",
        ),
        ("python -m unittest -v tests.one.tests.Case", "python -m unittest -v tests.two.test_b"),
        ("pytest -k one", "pytest tests/two/test_b.py"),
        ("pytest tests/two/test_b.py::test_c", "pytest tests/two/test_b.py"),
        ("tox -epy39 -v -- tests/one/tests.py", "tox -epy39 -v -- tests/two/test_b.py"),
        ("A='b,c' bin/test -C tests/one/tests.py", "A='b,c' bin/test -C tests/two/test_b.py"),
        (
            "export A=1\n./tests/runtests.py --parallel 1 one.tests",
            "export A=1\n./tests/runtests.py --parallel 1 two.test_b",
        ),
    ],
)
def test_a_command_keeps_its_options_and_takes_other_files(command, other):
    assert suite(command).for_files([FILES[2]]) == other
    assert not suite(command).covers(FILES[2])


@pytest.mark.parametrize("command", ["pytest", "pytest -q tests", "pytest ./tests/two", "tests/runtests.py two"])
def test_a_file_that_the_command_runs_is_covered(command):
    assert suite(command).covers(FILES[2])


@pytest.mark.parametrize(
    "command", ["make test", "cd pkg && pytest", "cd pkg\npytest", "pytest | tee log", "pytest 'a"]
)
def test_any_other_command_is_left_alone(command):
    assert not suite(command).takes_files


def test_files_are_ranked_by_name_then_mention_then_callers():
    project = TaskCache(SimpleNamespace(runner=SimpleNamespace(task=SimpleNamespace(reference=None), settings=None)))
    tests = {"test_unrelated": "preparse()", "test_front": "load()", "test_misc": "parse()", "test_parser": "parse()"}
    sources = {f"tests/{name}.py": f"def test():\n    {call}\n" for name, call in tests.items()}
    project.once("sources", lambda: sources | {"pkg/loader.py": "def load():\n    return parse()\n"})

    assert ranked(project, ["parse"], ["pkg/parser.py"]) == [
        "tests/test_parser.py",
        "tests/test_misc.py",
        "tests/test_front.py",
    ]
