import json

import pytest

from patchjudge.diff import parse
from patchjudge.records.errors import InputError
from patchjudge.records.model import Usage
from patchjudge.records.strengthening import Strengthened
from patchjudge.records.task import Task
from patchjudge.tasks import load_tasks, with_extra_tests
from patchjudge.tasks.extra_tests import dump
from support.repos import FIX, WRONG_FIX

TASKS = [Task(instance_id=name, problem_statement="") for name in ("a", "b")]


def saved(folder, *rows):
    (folder / "extra.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder / "extra.jsonl"


@pytest.mark.parametrize(
    "row", [{"instance_id": "a", "aug_test_patch": FIX}, {"instance_id": "a", "extra_test_patch": FIX}, {"a": FIX}]
)
def test_extra_tests_go_to_their_task(tmp_path, row):
    first, second = with_extra_tests(TASKS, saved(tmp_path, row, {"instance_id": "z", "aug_test_patch": FIX}))

    assert (first.extra_test_patch.text(), second.extra_test_patch) == (FIX, None)


def test_a_task_can_hold_its_own_extra_tests(tmp_path):
    (task,) = load_tasks(saved(tmp_path, {"instance_id": "a", "problem_statement": "", "extra_test_patch": FIX}))

    assert task.extra_test_patch.text() == FIX


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([{"instance_id": "a", "test_patch": FIX}], "expected a diff that adds tests"),
        ([{"a": "tests.diff"}], "line 1, key 'a': extra_test_patch must be the text of a diff"),
        ([{"instance_id": "a", "files": {"../test_a.py": "pass"}}], "must be a plain path"),
        ([{"instance_id": "a", "files": {"test_a.py": ["pass"]}}], "must be the text of its tests"),
        ([{"z": FIX}], "none of these tasks"),
        ([{"a": FIX}, {"a": WRONG_FIX}], "already has other extra tests"),
    ],
)
def test_a_file_that_cannot_be_meant_is_refused(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        with_extra_tests(TASKS, saved(tmp_path, *rows))


def test_a_bare_patch_is_told_to_name_its_task(tmp_path):
    (tmp_path / "tests.diff").write_text(FIX)
    with pytest.raises(InputError, match="names no task"):
        with_extra_tests(TASKS, str(tmp_path / "tests.diff"))


@pytest.mark.parametrize("name", ["tests.jsonl", "tests.toml"])
@pytest.mark.parametrize("text", ['x = "é\\n"\n\n', "x = '''a\\n\\\\n''' + \"\"\"b\"\"\"\ny = 1\n"])
def test_written_files_come_back_whole_and_a_task_without_any_is_named(tmp_path, caplog, name, text):
    files = {"a": {"tests/test_a.py": text}, "b": {}}
    rows = [Strengthened(instance_id=id, files=own, tests=(), usage=Usage(cost=None)) for id, own in files.items()]
    (tmp_path / name).write_bytes(dump(rows, tmp_path / name))

    first, second = with_extra_tests(TASKS, tmp_path / name)

    (file,) = parse(first.extra_test_patch.read()).files
    assert "".join(f"{line.text}\n" for line in file.added) == text
    assert (second.extra_test_patch, "all of the tests for b." in caplog.text) == (None, True)
