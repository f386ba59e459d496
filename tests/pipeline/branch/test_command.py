import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from patchjudge.cli import input_files
from patchjudge.judge import PatchJudge
from patchjudge.records.errors import InputError
from patchjudge.records.evidence import Evidence
from patchjudge.records.finding import Finding
from patchjudge.records.score import Cap
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.records.verification import Check, Tally, Verification
from patchjudge.report.review import FORMATS
from support.commands import PATCHJUDGE, patchjudge
from support.model_server import ModelServer, error, verdict
from support.repos import BUGGY, FIX, FIXED, OLD_TESTS, commit, git, patch
from support.runs import result, score

SLOPPY = FIXED.replace("    return a + b", '    print("DEBUG", a)\n    return a + b')
ALREADY_FAILING = OLD_TESTS + "\n\ndef test_broken():\n    assert False\n"


@pytest.fixture
def judge(tmp_path):
    (tmp_path / "issue.md").write_text("`add(2, 3)` returns -1 instead of 5.")
    (tmp_path / "fix.diff").write_text(FIX)
    return lambda *args, **options: patchjudge(
        "judge", "--issue", "issue.md", *args, cwd=tmp_path, **{"input": ""} | options
    )


def test_a_piped_patch_gets_findings_on_their_lines_in_every_form(judge, tmp_path):
    outputs = [word for name in ("a.md", "a.sarif", "a.json") for word in ("--output", name)]
    done = judge(*outputs, "--reference", "fix.diff", "--fail-under", 100, input=patch("calc.py", BUGGY, SLOPPY))
    assert done.returncode == 1
    assert "calc.py:2: " in done.stdout
    assert '2 | print("DEBUG", a)' in done.stdout
    assert "calc.py:2" in (tmp_path / "a.md").read_text()
    (run,) = json.loads((tmp_path / "a.sarif").read_text())["runs"]
    (found,) = (each for each in run["results"] if each["ruleId"] == "debug-statement")
    assert found["locations"][0]["physicalLocation"]["region"] == {"startLine": 2}
    assert run["tool"]["driver"]["rules"][found["ruleIndex"]]["id"] == "debug-statement"
    row = json.loads((tmp_path / "a.json").read_text())
    assert (row["patch"], row["tests"], row["swebench_resolved"], row["judge"]) == (
        "captured",
        "not_run",
        None,
        "builtin",
    )
    assert "reference" in row["evidence_used"]


def test_the_issue_and_redirected_output_inside_the_repository_are_not_judged(judge, tmp_path):
    git(tmp_path, "init", "-q")
    git(tmp_path, "add", "fix.diff")
    git(tmp_path, "commit", "-qm", "start")
    with (tmp_path / "out.json").open("w") as out:
        subprocess.run([*PATCHJUDGE, "judge", "--issue", "issue.md", "--repo", ".", "--json"], cwd=tmp_path, stdout=out)
    assert json.loads((tmp_path / "out.json").read_text())["patch"] == "empty"


@pytest.mark.parametrize(
    ("after", "tests", "status"), [(FIXED, "passed", 0), (FIXED.replace("* 2", "* 3"), "failed", 1)]
)
def test_only_tests_that_the_change_breaks_count_against_it(judge, tmp_path, after, tests, status):
    commit(tmp_path / "repo", {"calc.py": BUGGY, "tests/test_calc.py": ALREADY_FAILING})
    (tmp_path / "repo/calc.py").write_text(after)
    command = f"{sys.executable} -m pytest tests"
    done = judge("--repo", "repo", "--test", command, "--sandbox", "none", "--checks", "none", "--fail-on", "blocker")
    assert (done.returncode, f"Tests: {tests}" in done.stdout) == (status, True), done
    assert ("Not passing: tests/test_calc.py::test_double" in done.stdout) == bool(status)
    assert "Not passing: tests/test_calc.py::test_broken" not in done.stdout
    logs = re.findall(r"output of the tests is in (.*)\.", done.stderr)
    assert ["assert 12 == 8" in Path(log).read_text() for log in logs] == [True] * status
    assert git(tmp_path / "repo", "status", "--porcelain", "--ignored") == "M calc.py"


@pytest.mark.parametrize(("reply", "value", "status"), [(verdict(9), 90, 0), (error(500), None, 3)])
def test_a_model_judges_and_its_failure_never_passes_the_gate(judge, reply, value, status):
    with ModelServer([reply]) as server:
        model = ("--judge-model", "a-model", "--judge-url", server.url, "--set", "model_retries=0")
        done = judge("fix.diff", *model, "--json", "--fail-under", 50)
    row = json.loads(done.stdout)
    assert (row["judge"], row["merge_score"], done.returncode) == ("a-model", value, status)


@pytest.mark.parametrize(
    ("args", "message"),
    [((), "nothing to judge"), (("absent.diff",), "absent.diff"), (("fix.diff", "--fail-under", "nan"), "0 to 100")],
)
def test_bad_usage_exits_2_and_says_why(judge, args, message):
    done = judge(*args)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_an_issue_reads_the_same_however_it_was_saved(tmp_path):
    issue = tmp_path / "issue.md"
    issue.write_bytes("\ufeffCafé\r\nis wrong\r\n".encode())
    assert input_files.read_issue(issue) == "Café\nis wrong"
    with pytest.raises(InputError, match="is not a patch"):
        input_files.read_reference(issue)
    for content, message in [("Café".encode("utf-16"), "save it as UTF-8"), (b"x" * (5 << 20), "limit of 4 MiB")]:
        issue.write_bytes(content)
        with pytest.raises(InputError, match=message):
            input_files.read_issue(issue)


def test_hostile_text_stays_text_in_every_form():
    hostile = "</details><img src=x> ``` [a](http://example.invalid) {0} \x1b[2J @someone"
    finding = Finding(rule="r", severity="major", path="a b.py", line=1, message=hostile, reproduce=f"x\n{hostile}")
    scored = score(findings=[finding], explanation=hostile)
    reviewed = result(1, patch=patch("a b.py", None, hostile + "\n"), score=scored)
    assert not any("\x1b" in form(reviewed) for form in FORMATS.values())
    html = MarkdownIt("commonmark").render(FORMATS[".md"](reviewed))
    assert (html.count("<img"), html.count("<a "), html.count("</details>")) == (0, 0, 1)
    (found,) = json.loads(FORMATS[".sarif"](reviewed))["runs"][0]["results"]
    assert r"\[a\](http://example.invalid) {{0}}" in found["message"]["text"]
    assert found["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "a%20b.py"


def test_failed_tests_are_a_sarif_error_on_the_first_file():
    failed = result(1, tests="failed", score=score("rework", cap=Cap(limit=49, cause="tests-failed")))
    (found,) = json.loads(FORMATS[".sarif"](failed))["runs"][0]["results"]
    assert (found["ruleId"], found["level"]) == ("tests-failed", "error")
    assert found["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "calc.py"


def test_a_review_leads_with_what_was_shown_and_ends_with_the_number():
    checks = [
        Check(name="forgery", state="skipped", detail="0 of 1 target tests were seen to run to their end"),
        Check(name="before", state="done", detail="failing before the patch too: test_old"),
        Check(name="own-tests", state="done", detail="2 new tests fail without the change and pass with it."),
    ]
    finding = Finding(rule="r", severity="major", message="`a < b` differs.", reproduce="print(add(2, 3))\n# gives -1")
    seen = Verification(
        outcome="passed", fail_to_pass=Tally(), pass_to_pass=Tally(passed=1204), checks=checks, findings=[finding]
    )
    task = Task(instance_id="t", problem_statement="Fix add", pull_request=True)
    scored = PatchJudge(Settings()).score(Evidence(task, FIX.encode(), seen))
    reviewed = result(task, verification=seen, score=scored)
    order = ["2 new tests fail", "1,204 old tests pass.", "reads as a fix", "`a < b`", "    # gives -1\n", "MergeScore"]
    for text in (FORMATS[".txt"](reviewed), FORMATS[".md"](reviewed)):
        assert sorted(order, key=text.index) == order
        assert "MergeScore" in text.splitlines()[-1]
        assert f"about {scored.p_correct:.0%} of agents" in text
    assert json.loads(FORMATS[".json"](reviewed))["how_sure"] == scored.how_sure
    for text in (FORMATS[".txt"](reviewed), FORMATS[".md"](reviewed), scored.summary()):
        assert re.search(r"Ran: tests \(passed[^)]*\), own-tests\. Skipped: nothing\.", text)
        assert ("test_old" in text, "forgery" in text, "without running tests" in text) == (True, False, False)


def test_a_comment_with_thousands_of_findings_fits_a_pull_request():
    findings = [Finding(rule="r", severity="major", message=f"{n} " + "long " * 20) for n in range(3000)]
    comment = FORMATS[".md"](result(1, score=score(findings=findings)))
    assert len(comment) < 65_536
    assert "more findings" in comment
