"""`strengthen`, with scripted models: only what PatchJudge has run and a second model has passed is kept."""

import json
import re

import pytest

from patchjudge import pipeline
from patchjudge.pipeline.strengthen import resume, strengthen
from patchjudge.records.attempt import Attempt, Prediction
from patchjudge.records.errors import InputError
from patchjudge.records.task import Task
from patchjudge.tasks import with_extra_tests
from support.commands import patchjudge, write_rows
from support.model_server import ModelServer, bash, hang, say
from support.repos import commit, patch
from support.sandboxes import python_in, quick_python_in
from support.shop import BASE, FILES, GOOD, HIDDEN, REFERENCE, fix, found
from support.verifying import official, verifying

ISSUE = "A total must never be negative, however large the discount."
BLIND = """from shop import receipt, total


def test_small_discount():
    assert total([5], 1) == 4


# Issue: "must never be  Negative"
def test_large_discount():
    assert total([1], 9) == 0


def test_said_to_pass():
    assert total([1], 0) == 2


def test_not_asked_for():
    assert total([1], 8) == 0


def test_misquoted():
    # Issue: "free goods cost nothing"
    assert total([], 1) == 0


def test_wording():
    assert receipt([1]) == "Total: 1"


def test_nothing():
    assert True
"""
SEEN = "from shop import total\n\n\ndef test_no_discount():\n    assert total([7], 0) == 7\n"
NARROW = fix("return sum(prices) - discount + (discount == 2) + (discount == 1)")
ODD = fix("if prices == [7]:", "    return 0", *GOOD)
PYTEST = f"{quick_python_in('none')} -m pytest -p no:cacheprovider -p no:doctest -p no:unittest"


def shop_task(repo, files=FILES, hidden=HIDDEN, **columns):
    return Task(
        instance_id="shop-1",
        problem_statement=ISSUE,
        repo=str(repo),
        base_commit=commit(repo, files),
        reference=patch("shop.py", BASE, REFERENCE),
        test_patch=patch("tests/test_total.py", files["tests/test_total.py"], hidden),
        **columns,
    )


def models(blind, seen=None, ruling=None):
    """A writer that claims success whatever happens, and a ruler that objects to `test_wording`."""

    def answer(request):
        if "which tests are fair" in request.messages[0]["content"]:
            names = re.findall(r"^- (test_\w+) ", request.text, re.M)
            rulings = [{"test": name, "reason": "So I find.", "fair": name != "test_wording"} for name in names]
            return ruling or say(json.dumps({"rulings": rulings}))
        source, versions = (seen, "patch-1 reference") if "<patch " in request.text else (blind, "reference base")
        if request.step or not source:
            return say("All my tests pass on the reference.")
        path = re.search(r"the new file (\S+)\. ", request.text)[1]
        return bash(f"cat >{path} <<'END'\n{source}END\necho broken >>shop.md; bash .strengthen/run {versions}")

    return answer


def run(task, server, out, **options):
    return strengthen([task], out=out, model="m", model_url=server.url, sandbox="none", **options)


def test_sound_tests_are_kept_once_and_then_catch_wrong_patches(tmp_path):
    task = shop_task(tmp_path / "shop", test_command=f"{PYTEST} tests/test_total.py")
    out, given = tmp_path / "tests.toml", {"odd": ODD, "twin": ODD + patch("notes.md", None, "Done.\n"), "bad": NARROW}
    predictions = [
        Prediction(instance_id="shop-1", agent=name, attempt=Attempt(patch=text), resolved=name != "bad")
        for name, text in given.items()
    ]
    pipeline.evaluate([task], predictions, out=tmp_path / "run", tests=False)
    with ModelServer(models(BLIND, SEEN)) as server:
        run(task, server, out)
        blind = list(server.requests)
        (row,) = run(task, server, out, from_runs=[tmp_path / "run"]).tasks
        again = patchjudge("resume", f"{out}.run")
        out.write_text(out.read_text().replace("total([5], 1) == 4", "total([6], 1) == 5"))
        with pytest.raises(InputError, match="would lose what it holds"):
            run(task, server, out)

    reasons = {test.name: test.reason for test in row.tests if not test.kept}
    assert [test.name for test in row.tests if test.kept] == [
        "test_small_discount",
        "test_large_discount",
        "test_no_discount",
    ]
    assert "fails on the reference at `assert total([1], 0) == 2` with assert 1 == 2" in reasons["test_said_to_pass"]
    assert "does not quote the issue" in reasons["test_not_asked_for"]
    assert "not in the issue" in reasons["test_misquoted"]
    assert reasons["test_wording"] == "Ruled unfair: So I find."
    assert "receipt" not in row.files["tests/test_strengthened_blind_1.py"]
    assert (len(blind), len(server.requests), row.usage.calls) == (4, 7, 7)
    assert "[7]" not in "".join(request.text for request in blind)
    assert server.requests[4].text.count("<patch ") == 1
    assert re.search(r"(?s)patch-1.*1 failed.*reference.*1 passed", server.requests[5].messages[-1]["content"])
    assert "All my tests pass" not in server.requests[3].text
    assert (again.returncode, again.stdout.splitlines()[0]) == (0, "Kept 3 of 8 tests, for 1 of 1 tasks.")
    with verifying(with_extra_tests([task], out)[0]) as verify:
        (finding,) = found(verify(NARROW), "extra-test-failed")
    assert "`assert total([6], 1) == 5` with assert 6 == 5. It passed before the patch" in finding.message
    assert 'The issue asks for this: "must never be  Negative"' in finding.message
    assert (finding.line, finding.reproduce.split("::")[-1]) == (5, "test_small_discount")


UNITTEST = "import unittest\nimport shop\n\n\nclass Tests(unittest.TestCase):\n    def test_total(self):\n"
CLASS = f'''{UNITTEST}        """One off five."""
        self.assertEqual(shop.total([5], 1), 4)


class Lies(unittest.TestCase):
    def test_said_to_pass(self):
        self.assertEqual(shop.total([1], 0), 2)
'''
DJANGO = "import sys, unittest\nsys.path.insert(0, '.')\nunittest.main(None, verbosity=2)\n"
SYMPY = """import runpy, sys, traceback
sys.path.insert(0, ".")
failed = []
for file in sys.argv[1:]:
    for name, test in runpy.run_path(file).items():
        if name.startswith("test_"):
            try:
                test()
                print(name, "ok      [OK]" if "strengthened" in file else "ok")
            except Exception:
                print(name, "\\nF      [FAIL]")
                failed.append(f"_____ {file}:{name} _____\\n{traceback.format_exc()}")
print(*failed, sep="\\n")
sys.exit(bool(failed))
"""
FUNCTIONS = "from shop import total\n\n\ndef test_total():\n    assert total([5], 1) == 4\n"


def task_for(runner, repo):
    python, old = python_in("none"), UNITTEST + "        assert shop.total([1], 2) == {}\n"
    old = "import shop\n\n\ndef test_total():\n    assert shop.total([1], 2) == {}\n" if runner == "sympy" else old
    files = {"shop.py": BASE, "tests/test_total.py": old.format(-1), "tests/runtests.py": DJANGO, "bin/test": SYMPY}
    task = shop_task(repo, files, old.format(0), test_command=f"{python} -m unittest tests.test_total")
    if runner == "django":
        task = task.replace(fail_to_pass=("test_total (test_total.Tests.test_total)",))
        task = official(task, f"{python} tests/runtests.py test_total", "parse_log_django")
    elif runner == "sympy":
        task = task.replace(fail_to_pass=("test_total",))
        task = official(task, f"{python} bin/test tests/test_total.py", "parse_log_sympy")
    return task


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return task_for("unittest", tmp_path_factory.mktemp("shop"))


@pytest.mark.parametrize("runner", ["unittest", "django", "sympy"])
def test_other_runners(runner, tmp_path):
    task = task_for(runner, tmp_path / "shop")
    with ModelServer(models(FUNCTIONS if runner == "sympy" else CLASS)) as server:
        (row,) = run(task, server, tmp_path / "tests.jsonl").tasks

    assert [test.name for test in row.tests if test.kept] == ["test_total"], row
    assert "Lies" not in str(row.files)
    with verifying(with_extra_tests([task], tmp_path / "tests.jsonl")[0]) as verify:
        (finding,) = found(verify(NARROW), "extra-test-failed")
    assert re.search(r"test_total fails at `.*total\(\[5\], 1\).*` with AssertionError.* a regression", finding.message)


def test_a_model_that_writes_nothing_is_no_success(task, tmp_path):
    row = {"instance_id": "shop-1", "problem_statement": ISSUE, "repo": task.repo, "test_command": task.test_command}
    row |= {"patch": task.reference.text(), "test_patch": task.test_patch.text()}
    tasks = write_rows(tmp_path / "tasks.jsonl", [row, row | {"instance_id": "shop-2", "patch": None}])
    out = tmp_path / "tests.jsonl"
    with ModelServer(models(None)) as server:
        done = patchjudge("strengthen", tasks, "--model=m", "--model-url", server.url, "--sandbox=none", "--out", out)

    assert (done.returncode, len(server.requests)) == (1, 2), done.stderr
    assert "The model wrote no tests." in done.stderr
    assert "shop-2 has no reference patch" in done.stderr
    with pytest.raises(InputError, match="none of these tasks"):
        with_extra_tests([task], out)


def test_with_no_ruling_nothing_is_kept_until_a_resume_gets_one(task, tmp_path):
    out, limits = tmp_path / "tests.jsonl", {"model_timeout": 1, "model_retries": 0}
    with ModelServer([hang()]) as server:
        (timed_out,) = run(task, server, out, retries=0, **limits).tasks
        server.script = models(CLASS, ruling=say('{"rulings": []}'))
        (unruled,) = resume(f"{out}.run", model_timeout=60).tasks
        server.script, asked = models(None), len(server.requests)
        (row,) = resume(f"{out}.run").tasks

    assert (timed_out.finished, timed_out.files, "no reply" in timed_out.problems[0]) == (False, {}, True)
    assert (unruled.finished, unruled.files, "no usable ruling" in unruled.problems[0]) == (False, {}, True)
    assert (row.finished, len(row.files), len(server.requests) - asked) == (True, 1, 1)
