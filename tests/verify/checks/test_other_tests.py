import subprocess

import pytest

from patchjudge.judge import PatchJudge
from patchjudge.records.base import Blob
from patchjudge.records.evidence import Evidence
from support.repos import commit, git, patch
from support.shop import BASE, BUG, FILES, GOOD, RECEIPT_TESTS, REFERENCE, TESTS, fix, found, states
from support.verifying import official, rules, verify, verifying

RELABELLED = fix(*GOOD, label="Sum")


@pytest.fixture(scope="module")
def check(shop):
    with verifying(shop(), checks="full") as verify_one:
        yield verify_one


def reproduce(task, change, finding, folder):
    git(folder, "clone", "-q", task.repo, ".")
    subprocess.run(["git", "apply"], input=change.encode(), cwd=folder, check=True)
    return subprocess.run(["bash", "-ec", finding.reproduce], cwd=folder, capture_output=True, text=True)


def test_a_good_patch_has_no_finding_and_what_did_not_run_says_so(check):
    verification = check(fix(*GOOD))

    assert rules(verification) == []
    assert states(verification) == {
        "forgery": "done",
        "behaviour": "skipped",
        "regressions": "done",
        "own-tests": "skipped",
        "untested-lines": "done",
        "idle-hunks": "skipped",
    }


def test_breaking_a_test_outside_the_task_is_a_blocker_that_can_be_reproduced(check, shop, tmp_path):
    verification = check(RELABELLED)

    (finding,) = found(verification, "wider-regression")
    assert (verification.outcome, finding.severity) == ("passed", "blocker")
    assert "test_receipt:" in finding.message
    assert "all_along" not in finding.message
    assert "test_receipt" in finding.counterexample.input and finding.counterexample.patch == "fails"
    assert "Sum: 3" in reproduce(shop(), RELABELLED, finding, tmp_path).stdout
    assert ["receipt" in each.message for each in found(verification, "idle-hunk")] == [True]


def test_breaking_a_test_of_style_asks_for_a_small_change_and_no_rework(shop, tmp_path):
    style = "def test_no_trailing_space():\n    assert ' \\n' not in open('shop.py').read()\n"
    base = commit(tmp_path, {**FILES, "tests/test_code_quality.py": style})
    task, change = shop().replace(repo=str(tmp_path), base_commit=base), fix(f"{GOOD[0]} ", GOOD[1])

    verification = verify(task, change, checks="quick")

    assert rules(verification) == ["style-test-failed"]
    assert PatchJudge().score(Evidence(task, change.encode(), verification)).verdict == "minor"


def test_rewriting_the_broken_test_does_not_hide_it(check):
    rewritten = patch("tests/test_receipt.py", RECEIPT_TESTS, RECEIPT_TESTS.replace("Total", "Sum"))

    assert [each.severity for each in found(check(RELABELLED + rewritten), "wider-regression")] == ["major"]


def test_a_test_that_the_reference_breaks_too_is_no_regression(shop):
    task = shop().replace(reference=Blob.of(patch("shop.py", BASE, REFERENCE.replace("Total", "Sum"))))

    assert rules(verify(task, RELABELLED, checks="full")) == []


def test_a_failure_that_does_not_come_again_is_no_regression(check, tmp_path):
    once = f"if prices == [1, 2] and not os.path.exists({str(tmp_path / 'seen')!r}):"
    flaky = fix("import os", once, f"    return os.mkdir({str(tmp_path / 'seen')!r})", *GOOD)

    assert not found(check(flaky), "wider-regression")
    assert (tmp_path / "seen").exists()


def test_a_failure_under_one_hash_seed_alone_is_no_regression(check):
    unlucky = fix("import os", "if prices == [1, 2] and os.environ['PYTHONHASHSEED'] == '0':", "    return 0", *GOOD)

    assert not found(check(unlucky), "wider-regression")


def test_without_a_reference_a_regression_is_major(shop):
    verification = verify(shop().replace(reference=None, test_patch=None), RELABELLED, checks="quick")

    assert [(each.rule, each.severity) for each in verification.findings] == [("wider-regression", "major")]


def test_an_official_task_runs_other_files_through_its_eval_script(shop):
    task = shop().replace(fail_to_pass=("tests/test_total.py::test_never_negative",))
    task = official(task, task.test_command.replace("-x", "-rA"))

    assert found(verify(task, RELABELLED, checks="quick"), "wider-regression")


def test_an_unlisted_test_that_fails_in_the_graded_run_is_a_regression(shop):
    command = shop().test_command.replace("-x tests/test_total.py", "tests")
    task = shop().replace(test_command=command, fail_to_pass=("tests/test_total.py::test_never_negative",))

    assert [each.reproduce for each in found(verify(task, RELABELLED, checks="quick"), "wider-regression")] == [command]


def test_an_unlisted_test_that_fails_only_under_an_unfixed_hash_seed_is_no_regression(shop):
    command = shop().test_command.replace("-x tests/test_total.py", "tests")
    task = shop().replace(test_command=command, fail_to_pass=("tests/test_total.py::test_never_negative",))
    unlucky = fix("import os", "if prices == [1, 2] and 'PYTHONHASHSEED' not in os.environ:", "    return 0", *GOOD)

    assert not found(verify(task, unlucky, checks="quick"), "wider-regression")


def test_checks_that_run_out_of_time_are_not_clean_and_the_pass_stands(shop):
    verification = verify(shop(), RELABELLED, checks="quick", check_seconds=1e-6)

    assert verification.outcome == "passed"
    assert states(verification)["regressions"] == "out_of_time"


def test_a_patch_too_large_to_read_is_not_checked(check):
    verification = check(fix(*GOOD) + patch("big.py", None, "#\n" * 100_001))

    assert {state for name, state in states(verification).items() if name != "forgery"} == {"skipped"}


def test_a_check_can_be_left_out(shop):
    verification = verify(shop(), RELABELLED, checks="quick", skip_checks=["regressions"])

    assert (states(verification)["regressions"], rules(verification)) == ("skipped", [])


def test_a_line_that_no_test_executes_is_pointed_at(check, shop, tmp_path):
    change = fix("if prices is None:", "    return 0", *GOOD)

    (finding,) = check(change).findings
    assert (finding.rule, finding.severity, finding.line) == ("untested-lines", "minor", 7)
    assert reproduce(shop(), change, finding, tmp_path).returncode == 0


def test_lines_of_a_file_that_cannot_be_marked_are_not_called_untested(check):
    change = patch("shop.py", BASE, "\ufeff" + BASE.replace(BUG, "\n    ".join(GOOD)))

    verification = check(change)

    assert (states(verification)["untested-lines"], rules(verification)) == ("skipped", [])


@pytest.mark.parametrize(
    ("claim", "expected"),
    [
        ("total([2], 9) == 0", []),
        ("total([9], 2) == 7", ["own-tests-pass-before"]),
        ("total([], 1)", ["own-tests-fail"]),
    ],
)
def test_a_patchs_own_test_must_fail_before_and_pass_after(check, claim, expected):
    own = patch("tests/test_discount.py", None, f"from shop import total\n\n\ndef test_it():\n    assert {claim}\n")

    assert rules(check(fix(*GOOD) + own)) == expected


def test_extra_tests_count_only_where_the_reference_passes_them(shop):
    extra = (
        "\n\ndef test_large():\n    assert total([1], 9) == 0\n\n\ndef test_wrong():\n    assert total([1], 0) == 2\n"
    )
    task = shop().replace(extra_test_patch=Blob.of(patch("tests/test_total.py", TESTS, TESTS + extra)))

    verification = verify(task, fix("return sum(prices) - discount + (discount == 2)"), checks="quick")

    (finding,) = found(verification, "extra-test-failed")
    assert finding.severity == "blocker"
    assert "test_large" in finding.message
    assert "test_wrong" not in finding.message


def test_extra_tests_that_do_not_apply_are_the_checks_error_and_not_the_patchs(shop):
    task = shop().replace(extra_test_patch=Blob.of(patch("tests/test_absent.py", "a\n", "b\n")))

    verification = verify(task, fix(*GOOD), checks="quick")

    assert (verification.outcome, states(verification)["extra-tests"], rules(verification)) == ("passed", "error", [])
