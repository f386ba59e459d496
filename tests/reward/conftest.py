"""A task with two bugs, whose tests start quickly."""

import sys

import pytest

from patchjudge.records.task import Task
from support.repos import commit, patch

BASE = "def add(a, b):\n    return a - b\n\n\ndef half(a):\n    return a / 3\n\n\ndef double(a):\n    return a * 2\n"
FIXED = BASE.replace("a - b", "a + b").replace("a / 3", "a / 2")
OLD_TESTS = """import unittest

import calc


class Calc(unittest.TestCase):
    def test_double(self):
        self.assertEqual(calc.double(4), 8)

    def test_double_zero(self):
        self.assertEqual(calc.double(0), 0)
"""
NEW_TESTS = f"""{OLD_TESTS}
    def test_add(self):
        self.assertEqual(calc.add(20, 31), 51)

    def test_half(self):
        self.assertEqual(calc.half(8), 4)
"""


@pytest.fixture
def edit():
    """Makes a patch that replaces each first text with the second, in the base or in the fixed file."""

    def edit(*pairs, fixed=False):
        text = FIXED if fixed else BASE
        for old, new in pairs:
            text = text.replace(old, new)
        return patch("calc.py", BASE, text)

    return edit


@pytest.fixture
def make_task(tmp_path):
    """Each run of a task's tests adds a line to `runs` in the test's folder, where no sandbox hides that."""

    def make_task(name="calc", python=f"echo >>{tmp_path}/runs; {sys.executable}", **columns):
        files = {"calc.py": BASE, "other.py": "def name():\n    return 'other'\n", "test_calc.py": OLD_TESTS}
        row = {
            "instance_id": name,
            "repo": str(tmp_path / name),
            "base_commit": commit(tmp_path / name, files),
            "problem_statement": "`add` subtracts, and `half` divides by three.",
            "reference": patch("calc.py", BASE, FIXED),
            "test_patch": patch("test_calc.py", OLD_TESTS, NEW_TESTS),
            "fail_to_pass": ("test_calc.py::Calc::test_add", "test_calc.py::Calc::test_half"),
            "pass_to_pass": ("test_calc.py::Calc::test_double", "test_calc.py::Calc::test_double_zero"),
            "test_command": f"{python} -m unittest test_calc",
        }
        return Task(**row | columns)

    return make_task
