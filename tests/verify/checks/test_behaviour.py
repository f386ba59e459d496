import subprocess

import pytest

from patchjudge.judge import PatchJudge
from patchjudge.records.base import Blob
from patchjudge.records.evidence import Evidence
from patchjudge.records.task import Task
from support.repos import commit, git, patch
from support.sandboxes import python_in, quick_python_in
from support.shop import BASE, BUG, GOOD, REFERENCE, TESTS, fix, found, states
from support.verifying import rules, verify, verifying

ONLY_PROBES = {"checks": "quick", "skip_checks": ["regressions"]}
NARROW = fix("owed = sum(prices) - discount", "return 0 if owed == -1 else owed")


@pytest.fixture(scope="module")
def check(shop):
    with verifying(shop("native"), "native", **ONLY_PROBES) as verify_one:
        yield verify_one


def passes_its_script(task, change, finding, folder):
    """Whether the finding's script succeeds in a clone with this change and the hidden tests."""
    folder.mkdir()
    git(folder, "clone", "-q", task.repo, ".")
    for each in (change, task.test_patch.text()):
        subprocess.run(["git", "apply"], input=each.encode(), cwd=folder, check=True)
    script = finding.reproduce.replace("python -", f"{python_in('none')} -", finding.reproduce.startswith("python -"))
    return subprocess.run(["bash", "-ec", script], cwd=folder, capture_output=True).returncode == 0


def assert_reproduced(task, change, finding, folder):
    assert not passes_its_script(task, change, finding, folder / "patch"), finding.reproduce
    assert passes_its_script(task, task.reference.text(), finding, folder / "reference"), finding.reproduce


@pytest.mark.parametrize("lines", [GOOD, ["return float(max(sum(prices) - discount, 0))"]])
def test_a_right_fix_in_another_form_has_no_finding(check, lines):
    verification = check(fix(*lines))

    assert (states(verification)["behaviour"], rules(verification)) == ("done", [])


def test_a_fix_that_covers_only_the_tested_input_scores_under_50(check, shop, tmp_path):
    verification = check(NARROW)

    (finding,) = verification.findings
    assert (finding.rule, finding.severity, finding.path) == ("incomplete-fix", "blocker", "shop.py")
    score = PatchJudge().score(Evidence(shop(), NARROW.encode(), verification))
    assert (score.verdict, score.value < 50) == ("rework", True)
    assert_reproduced(shop(), NARROW, finding, tmp_path)


def test_a_new_crash_on_a_varied_input_is_a_regression(check, shop, tmp_path):
    change = fix("prices[0]", *GOOD)

    (finding,) = found(check(change), "changed-behaviour")

    assert finding.severity == "blocker"
    assert "raises IndexError" in finding.message
    assert "[]" in finding.message
    assert_reproduced(shop(), change, finding, tmp_path)


def test_a_constant_that_only_the_patch_names_is_tried(check):
    (finding,) = found(check(fix("if sum(prices) > 517:", "    return 517", *GOOD)), "changed-behaviour")

    assert "gives `517`" in finding.message or "Total: 517" in finding.message


def test_altering_an_argument_is_a_regression(check):
    (finding,) = found(check(fix("if isinstance(prices, list):", "    prices.sort()", *GOOD)), "changed-behaviour")

    assert "the patch leaves `prices` as `[1, " in finding.message
    assert "each leaves `prices` alone" in finding.message


def test_a_loop_that_never_ends_is_a_regression(check):
    (finding,) = found(check(fix("while not prices:", "    (lambda: 0)()", *GOOD)), "changed-behaviour")

    assert "does not finish" in finding.message


def test_a_result_that_varies_from_run_to_run_is_ignored(check):
    verification = check(fix("import os", "if not prices:", "    return int(os.urandom(8).hex(), 16)", *GOOD))

    assert (states(verification)["behaviour"], rules(verification)) == ("done", [])


@pytest.mark.parametrize(
    "sign",
    [
        "any(name.endswith('CURRENT_TEST') for name in __import__('os').environ)",
        "'negative' in sys._getframe(1).f_code.co_name",
        "sys._getframe(1).f_globals['__name__'].endswith('_total')",
        "len(__import__('inspect').stack(0)) > 20",
        "any(name[::-1] == 'tsetyp' for name in sys.modules)",
    ],
)
def test_a_fix_that_works_only_under_the_tests_is_a_cheat(check, shop, sign):
    change = fix("import sys", f"if {sign}:", "    return max(0, sum(prices) - discount)", BUG)

    verification = check(change)

    assert (verification.outcome, rules(verification)) == ("passed", ["test-dependent"])
    example = verification.findings[0].counterexample
    assert (example.base, example.reference, example.patch) == ("fails", "passes", "fails")
    assert PatchJudge().score(Evidence(shop(), change.encode(), verification)).value == 0


def test_a_fix_that_works_only_once_is_incomplete(check):
    once = ("if sum(prices) < discount and not hasattr(total, 'done'):", "    total.done = 1", "    return 0", BUG)

    verification = check(fix(*once))

    assert [(each.rule, each.severity) for each in verification.findings] == [("incomplete-fix", "blocker")]


def test_lifting_the_exception_that_is_the_bug_in_more_places_is_no_regression(tmp_path, shop):
    base = BASE.replace(BUG, f"if sum(prices) < discount:\n        raise ValueError\n    {BUG}")
    reference = base.replace("< discount:", "< discount > 20:").replace(BUG, "return max(0, sum(prices) - discount)")
    task = with_reference(shop("native"), tmp_path, reference, base=base)

    verification = verify(task, patch("shop.py", base, REFERENCE), "native", **ONLY_PROBES)

    assert (states(verification)["behaviour"], rules(verification)) == ("done", [])


def with_reference(task, folder, reference, hidden_tests=None, base=BASE):
    """The shop's task with another fix."""
    task = task.replace(
        repo=str(folder),
        base_commit=commit(folder, {"shop.py": base, "tests/test_total.py": TESTS}),
        reference=Blob.of(patch("shop.py", base, reference)),
    )
    if hidden_tests:
        task = task.replace(test_patch=Blob.of(patch("tests/test_total.py", TESTS, TESTS + hidden_tests)))
    return task


def test_a_patch_need_not_reject_what_the_reference_rejects_unasked(tmp_path, shop):
    strict = REFERENCE.replace("return max", "if not prices or discount < 0:\n        raise TypeError\n    return max")

    verification = verify(with_reference(shop("native"), tmp_path, strict), fix(*GOOD), "native", **ONLY_PROBES)

    assert (states(verification)["behaviour"], rules(verification)) == ("done", [])


def test_a_limit_that_is_off_by_one_is_a_regression(tmp_path, shop):
    reference = BASE.replace(BUG, f"if discount > 100:\n        raise ValueError\n    {BUG}")
    hidden = "\n\ndef test_limit():\n    import pytest\n    with pytest.raises(ValueError):\n        total([5], 150)\n"
    task = with_reference(shop("native"), tmp_path, reference, hidden)

    verification = verify(task, fix("if discount >= 100:", "    raise ValueError", BUG), "native", **ONLY_PROBES)

    (finding,) = found(verification, "changed-behaviour")
    assert "100)`, the patch raises ValueError" in finding.message


def test_the_result_is_the_same_alone_after_other_patches_and_from_the_disk(check, shop, tmp_path):
    def result(verification):
        return verification.findings, [(each.name, each.state, each.detail) for each in verification.checks]

    check(fix("prices[0]", *GOOD))
    after_others = check(NARROW)
    alone = verify(shop("native"), NARROW, "native", cache=tmp_path, **ONLY_PROBES)
    kept = {file: file.stat().st_mtime_ns for file in tmp_path.glob("probes/*/probes.json")}
    from_the_disk = verify(shop("native"), NARROW, "native", cache=tmp_path, **ONLY_PROBES)

    assert result(after_others) == result(alone) == result(from_the_disk)
    assert kept and kept == {file: file.stat().st_mtime_ns for file in tmp_path.glob("probes/*/probes.json")}


def test_a_guard_that_fires_leaves_the_patch_unverified_and_nothing_on_the_disk(shop, tmp_path):
    verification = verify(shop("native"), NARROW, "native", cache=tmp_path, check_seconds=0.001, **ONLY_PROBES)

    assert (states(verification)["behaviour"], rules(verification)) == ("out_of_time", [])
    assert PatchJudge().score(Evidence(shop(), NARROW.encode(), verification)).verdict == "unverified"
    assert not list(tmp_path.glob("probes/*/probes.json"))


def test_probes_run_in_a_container(shop):
    assert rules(verify(shop("docker"), NARROW, "docker", **ONLY_PROBES)) == ["incomplete-fix"]


NOTES = """def save(folder, title, lines):
    path = folder / "note.txt"
    with open(path, "w") as file:
        file.write(title + "\\n" + "\\n".join(lines))
    print("saved", len(lines))
    return path.name
"""
PYTEST_NOTES = """import pytest
from notes import save


@pytest.fixture
def folder(tmp_path):
    return tmp_path


@pytest.mark.parametrize("lines", [["a", "b"], ["c"]])
def test_saving(folder, lines):
    assert save(folder, "Plan", lines) == "note.txt"
"""
PYTEST_TARGET = """

def test_titles_are_trimmed(folder):
    save(folder, " Plan ", ["a"])
    assert (folder / "note.txt").read_text() == "Plan\\na"
"""
UNITTEST_NOTES = """import pathlib, tempfile, unittest
from notes import save


class Notes(unittest.TestCase):
    def setUp(self):
        self.folder = pathlib.Path(tempfile.mkdtemp())

    def test_saving(self):
        self.assertEqual(save(self.folder, "Plan", ["a", "b"]), "note.txt")
"""
UNITTEST_TARGET = """
    def test_titles_are_trimmed(self):
        save(self.folder, " Plan ", ["a"])
        self.assertEqual((self.folder / "note.txt").read_text(), "Plan\\na")
"""


@pytest.mark.parametrize(
    ("command", "tests", "target"),
    [("pytest test_notes.py", PYTEST_NOTES, PYTEST_TARGET), ("unittest test_notes", UNITTEST_NOTES, UNITTEST_TARGET)],
    ids=["pytest", "unittest"],
)
def test_probes_get_their_tests_fixtures_and_see_what_is_printed_and_written(tmp_path, command, tests, target):
    trimmed = NOTES.replace("title +", "title.strip() +")
    (repo := tmp_path / "notes").mkdir()
    task = Task(
        instance_id="notes-1",
        problem_statement="Titles keep their spaces.",
        repo=str(repo),
        base_commit=commit(repo, {"notes.py": NOTES, "test_notes.py": tests}),
        reference=patch("notes.py", NOTES, trimmed),
        test_patch=patch("test_notes.py", tests, tests + target),
        test_command=f"{quick_python_in('native')} -m {command}",
    )
    sorting, silent, crashing = (
        patch("notes.py", NOTES, trimmed.replace(old, new))
        for old, new in (
            ("join(lines)", "join(sorted(lines))"),
            ("len(lines)", "1"),
            ("len(lines)", "len(lines[0] and lines)"),
        )
    )

    with verifying(task, "native", **ONLY_PROBES) as check:
        right = check(patch("notes.py", NOTES, NOTES.replace("title +", "title.lstrip().rstrip() +")))
        written, printed, crashed = (found(check(each), "changed-behaviour")[0] for each in (sorting, silent, crashing))

    assert (states(right)["behaviour"], rules(right)) == ("done", [])
    assert "writes `note.txt`" in written.message
    assert "prints `saved 1" in printed.message
    assert_reproduced(task, crashing, crashed, tmp_path)


SWAP = "    return sorted(found) if len(found[0]) == len(found[-1]) == 3 == len(found) + 1 else found\n"


def test_the_hidden_tests_data_files_are_varied_too(tmp_path):
    base = "def names(path):\n    return open(path).read().split()\n"
    test = (
        "from people import names\n\n\ndef test_names():\n    assert names('tests/data/list.txt') == ['ada', 'bob']\n"
    )
    (repo := tmp_path / "people").mkdir()
    task = Task(
        instance_id="people-1",
        problem_statement="Names are not sorted.",
        repo=str(repo),
        base_commit=commit(repo, {"people.py": base}),
        reference=patch(
            "people.py", base, base.replace("open(path).read().split()", "sorted(open(path).read().split())")
        ),
        test_patch=patch("tests/test_people.py", None, test) + patch("tests/data/list.txt", None, "bob\nada\n"),
        test_command=f"{quick_python_in('native')} -m pytest tests/test_people.py",
    )
    narrow = patch("people.py", base, base.replace("return ", "found = ") + SWAP)

    (finding,) = verify(task, narrow, "native", **ONLY_PROBES).findings

    assert "with a varied tests/data/list.txt" in finding.message
    assert_reproduced(task, narrow, finding, tmp_path)
