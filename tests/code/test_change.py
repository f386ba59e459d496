import pytest

from patchjudge.code import change, python, trees
from patchjudge.records.base import Blob
from patchjudge.records.verification import TouchedFile

BEFORE = """\
LIMIT = 1


class Cart:
    @cached
    def total(self):
        return 1

    def tax(self):
        return 0
"""


def touched(before, after, path="shop/cart.py"):
    return TouchedFile(path=path, before=before and Blob.of(before), after=after and Blob.of(after))


@pytest.mark.parametrize(
    ("old", "new", "scopes"),
    [
        ("return 1", "return 2", {"Cart.total"}),
        ("@cached", "@property", {"Cart.total"}),
        ("LIMIT = 1", "LIMIT = 2", {""}),
        ("def tax", "def duty", {"Cart.tax", "Cart.duty"}),
        ("        return 0", "        # None yet.\n        return 0", set()),
    ],
)
def test_hunks_name_the_definitions_that_they_are_in(old, new, scopes):
    assert change.compare(touched(BEFORE, BEFORE.replace(old, new))).scopes == scopes


def test_two_versions_of_a_file_give_changed_lines_and_hunks_that_can_be_undone():
    file = change.compare(touched(BEFORE, BEFORE.replace("LIMIT = 1", "LIMIT = 2").replace("return 0", "return 5")))

    assert list(file.added.written()) == [(1, "LIMIT = 2"), (10, "        return 5")]
    assert file.without(file.hunks[1:]).decode() == BEFORE.replace("LIMIT = 1", "LIMIT = 2")
    assert file.without(file.hunks).decode() == BEFORE


def test_python_changes_are_those_to_source_files_that_still_exist():
    others = [touched(None, BEFORE, path) for path in ("tests/test_cart.py", "shop/cart.js", "reproduce.py")]
    (file,) = change.python_changes([*others, touched(BEFORE, None, "shop/old.py"), touched(None, BEFORE)])

    assert (file.path, file.new, file.before) == ("shop/cart.py", True, [])


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("f('a',  1)  # note", 'f("a", 1,)', True),
        ("f(1)", "f(1.0)", False),
        ("global a", "global b", False),
        ("def f(*, a=1, b): ...", "def f(*, a, b=1): ...", False),
    ],
)
def test_the_same_code_has_the_same_shape(one, other, same):
    assert (trees.shape(*python.statements(one)) == trees.shape(*python.statements(other))) == same
