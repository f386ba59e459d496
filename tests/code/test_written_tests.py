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
