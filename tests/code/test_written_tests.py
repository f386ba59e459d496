import pytest

from patchjudge.code.written_tests import WrittenTests

SOURCE = """import os
from shop import (
    _private,
    basket,
    total,
)


def helper():
    return _private()


def setup_module():
    os.getcwd()


class TestOnlyDropped:
    def test_private(self):
        assert helper()


# Issue: "never `negative` again"
@mark(1)
def test_kept(basket):
    assert total(basket) == 0
"""


def test_a_dropped_test_takes_along_what_only_it_used():
    text = WrittenTests("test_a.py", SOURCE).keeping(["test_kept"]).text

    assert text.startswith("import os\nfrom shop import basket, total\n\n\ndef setup_module():")
    assert text.endswith("    os.getcwd()\n\n\n" + SOURCE[SOURCE.index("# Issue") :])


@pytest.mark.parametrize(
    ("issue", "quoted"),
    [("Never negative\r\nagain.", True), ("never negative", False), ("again never negative", False)],
)
def test_a_quote_must_stand_in_the_issue(issue, quoted):
    assert [test.quotes(issue) for test in WrittenTests("test_a.py", SOURCE).tests] == [False, quoted]


def test_dropping_a_test_that_defines_a_class_keeps_the_others():
    file = WrittenTests(
        "t.py", "def test_a():\n    class Child(Base):\n        pass\n\n\ndef test_b():\n    assert A * B\n"
    )

    assert file.keeping(["test_b"]).text == "def test_b():\n    assert A * B\n"
    assert not any(test.is_empty for test in file.tests)
