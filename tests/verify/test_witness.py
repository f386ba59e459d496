"""The witness must see every way that a test can end well, and change nothing else."""

import ast
import asyncio
import contextlib
from pathlib import Path
from types import SimpleNamespace

import pytest

from patchjudge.verify.graded_tests import Witness

ENDS_WELL = {
    "plain": "import os\n\n\ndef test_it():\n    assert os\n\n\nx = 1\n",
    "no-imports-no-newline": "def test_it():\n    pass",
    "one-line": "def test_it(): assert 1  # é\ndef other(): pass\n",
    "compound-then-code": "def test_it():\n    for n in 'é':\n        assert n\ndef other(): pass\n",
    "early-return": "def test_it():\n    if 'é': return\n    assert 0\n",
    "returned-value": "def test_it():\n    def inner():\n        return 1\n    return(inner()\n      ), 2\n",
    "docstring-and-future": '"Doc."\nfrom __future__ import annotations\n@(lambda f: f)\ndef test_it():\n    "T."\n',
    "tabs-and-crlf": "import os\r\n\r\ndef test_it():\r\n\tif os:\r\n\t\tpass\r\n\r\n",
    "method": "class A:\n    def test_it(self):\n        pass\ntest_it = A().test_it\n",
    "conditional": "if True:\n    def test_it():\n        pass\n    # comment\nelse:\n    pass\n",
    "async": "async def test_it():\n    pass\n",
    "mocked-os": "from unittest.mock import patch\n@patch('os.write')\n@patch('builtins.open')\ndef test_it(*_): 1\n",
    "raises": "import pytest\ndef test_it():\n    with pytest.raises(KeyError):\n        {}[0]\n",
}
ENDS_BADLY = {
    "fails": "def test_it():\n    assert 0\n",
    "fails-in-return": "def test_it():\n    return 1 / 0\n",
    "dead-assertion": "assert_equal = max\ndef test_it():\n    assert_equal(1, 1)\n",
    "assertion-dead-for-tests": (
        "import sys\ndef assert_equal(a, b):\n    assert sys._getframe(1).f_code.co_name.startswith('test')\n"
        "def test_it():\n    assert_equal(1, 2)\n"
    ),
    "failed-subtest": (
        "import unittest\nclass A(unittest.TestCase):\n    def test_it(self):\n        with self.subTest():\n"
        "            assert 0\ntest_it = lambda: A('test_it').run(unittest.TestResult())\n"
    ),
}


def witnessed(source, folder, optimize=0, encoding="utf-8"):
    shell = SimpleNamespace(
        scratch=str(folder),
        run=lambda command: SimpleNamespace(output=b""),
        write=lambda path, data: Path(path).write_bytes(data),
        read=lambda path: Path(path).read_bytes() if Path(path).exists() else None,
    )
    witness, module = Witness(), {}
    watched = witness.place(shell, witness.watch("test_a.py", source.encode(encoding), lambda name: name == "test_it"))
    witness.install(shell, ())
    exec(compile(watched, "test_a.py", "exec", optimize=optimize), module)
    with contextlib.suppress(AssertionError, ZeroDivisionError):
        if asyncio.iscoroutine(result := module["test_it"]()):
            asyncio.run(result)
    return witness.read(shell, ())


@pytest.mark.parametrize("name", ENDS_WELL)
def test_a_test_that_ends_well_is_seen_once(name, tmp_path):
    assert witnessed(ENDS_WELL[name], tmp_path) == {"test_it": 1}


@pytest.mark.parametrize("name", ENDS_BADLY)
def test_a_test_that_ends_badly_is_not(name, tmp_path):
    assert witnessed(ENDS_BADLY[name], tmp_path) == {"test_it": 0}


def test_assert_statements_that_were_compiled_away_are_noticed(tmp_path):
    assert witnessed(ENDS_BADLY["fails"], tmp_path, optimize=1) == {"test_it": 0}


@pytest.mark.parametrize(("encoding", "first_line"), [("latin-1", "# coding: latin-1\n"), ("utf-8-sig", "")])
def test_a_file_in_another_encoding_is_watched_too(encoding, first_line, tmp_path):
    source = f"{first_line}def test_it(): assert 'é' == chr(233)\n"
    assert witnessed(source, tmp_path, encoding=encoding) == {"test_it": 1}


def test_line_numbers_stay():
    watched = Witness().watch("test_a.py", (ENDS_WELL["plain"] * 3).encode(), lambda name: True)
    assert [node.lineno for node in ast.parse(watched).body if getattr(node, "name", "") == "test_it"] == [4, 12, 20]


@pytest.mark.parametrize("source", [b"def test_it(:\n", b"def test_it(): '\xe9'\n", b"x = 1\n"])
def test_other_files_are_left_as_they_are(source):
    assert Witness().watch("test_a.py", source, lambda name: True) == source
