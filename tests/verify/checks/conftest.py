import pytest

from patchjudge.records.task import Task
from support.repos import commit, patch
from support.sandboxes import quick_python_in
from support.shop import BASE, FILES, HIDDEN, REFERENCE


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A function from a kind of sandbox to a task whose command runs one of its two test files."""
    repo = tmp_path_factory.mktemp("shop")
    base = commit(repo, FILES)

    def task(kind="none"):
        return Task(
            instance_id="shop-1",
            problem_statement="Totals can be negative:\n```python\n>>> total([5, 4], 20)\n-11\n```",
            repo=str(repo),
            base_commit=base,
            reference=patch("shop.py", BASE, REFERENCE),
            test_patch=patch("tests/test_total.py", FILES["tests/test_total.py"], HIDDEN),
            test_command=f"{quick_python_in(kind)} -m pytest -x tests/test_total.py",
        )

    return task
