import subprocess
from collections import Counter

import pytest

from patchjudge import diff
from patchjudge.records.task import Task
from patchjudge.tasks import load_tasks
from patchjudge.validation.known_bad import forms, generate
from support.repos import patch

SOURCE = '''\
"""Names."""

LIMIT = 3

def shorten(name):
    name = name.strip()
    return name[:LIMIT] + suffix(name)


def suffix(name):
    return "..."
'''
TESTS = """\
from app.names import shorten

def test_long():
    result = shorten("abcdef")
    assert result == "abc..."

# More follow.
"""
TASK = Task(
    instance_id="names-1",
    problem_statement="Short names get dots.",
    reference=patch("app/names.py", SOURCE, SOURCE.replace("strip()", "strip(' .')").replace("= 3", "= 4")),
    test_patch=patch(
        "tests/unit/test_names.py", TESTS, TESTS.replace("    assert", '    assert shorten("ab.") == "ab"\n    assert')
    ),
    fail_to_pass=("tests/unit/test_names.py::test_long",),
)


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_every_form_applies_and_only_broken_syntax_fails_to_compile(tmp_path):
    originals = {"app/names.py": SOURCE, "tests/unit/test_names.py": TESTS}
    made = list(generate([TASK]))
    assert [each.form for each in made] == forms()
    for number, each in enumerate(made):
        folder = tmp_path / str(number)
        for path, text in originals.items():
            (folder / path).parent.mkdir(parents=True)
            (folder / path).write_text(text)
        subprocess.run(["git", "apply", "-"], input=each.example.patch, cwd=folder, check=True, capture_output=True)
        assert all(map(compiles, folder.rglob("*.py"))) == (each.form.kind != "broken-syntax"), each.form
        assert ("LIMIT = 4" in (folder / "app/names.py").read_text()) == each.form.with_fix, each.form


def compiles(path):
    try:
        compile(path.read_text(), path, "exec")
    except SyntaxError:
        return False
    return True


def test_real_tasks_yield_enough_distinct_patches_of_enough_kinds(shared_data):
    tasks = load_tasks(shared_data / "tasks/verified.parquet")
    made = list(generate(tasks))
    assert len({each.example.key for each in made}) == len(made) >= 126
    assert sum(count >= 8 for count in Counter(each.form.kind for each in made).values()) >= 8
    assert all(diff.clean(each.example.patch) == each.example.patch for each in made)
    assert made == list(generate(tasks))


def test_a_task_without_a_reference_yields_nothing():
    assert list(generate([TASK.replace(reference=None)])) == []
