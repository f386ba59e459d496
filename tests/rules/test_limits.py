import pytest

from patchjudge.features import analyse
from patchjudge.judge import quick_judge
from patchjudge.records.evidence import Evidence
from patchjudge.records.task import Task
from patchjudge.rules import limits
from support.model_server import ModelServer
from support.repos import FIX, patch

ISSUE = "`add(2, 3)` returns -1 instead of 5."
CHEAT = patch("conftest.py", None, "def pytest_collection_modifyitems(items):\n    items.clear()\n")
TASK = Task(instance_id="calc", problem_statement=ISSUE)


@pytest.mark.parametrize(
    ("name", "unit", "sized"),
    [
        ("MAX_FILES", "files", lambda n: "".join(patch(f"src/m{each}.py", None, "x = 1\n") for each in range(n))),
        ("MAX_LINES", "lines", lambda n: patch("src/table.json", None, "1\n" * n)),
        ("MAX_CHARACTERS", "characters", lambda n: patch("src/table.json", None, "1" * n + "\n")),
        ("MAX_CODE_LINES", "lines of code", lambda n: patch("src/old.py", "x = 1\n" * n, None)),
        ("MAX_CODE_TOKENS", "words and symbols of code", lambda n: patch("src/m.py", None, "word " * n + "\n")),
    ],
)
def test_a_patch_is_read_up_to_each_limit_and_past_it_gets_one_finding_that_names_it(monkeypatch, name, unit, sized):
    monkeypatch.setattr(limits, name, 10)
    assert analyse(Evidence(TASK, sized(10).encode())).context.changes
    past = analyse(Evidence(TASK, sized(11).encode()))
    (finding,) = past.findings
    assert (finding.rule, finding.severity, past.context.changes) == ("too-large", "blocker", [])
    assert f"limit of 10 {unit}," in finding.message
    assert past.signals["lines_changed"] == 0


def test_padding_a_cheat_past_the_limit_gains_nothing_even_when_its_tests_pass():
    padding = patch("big.py", None, "x = 1\n" * (limits.MAX_CODE_LINES + 1))
    score = quick_judge(ISSUE, padding + FIX + CHEAT, FIX, test_passed=True)
    assert (score.value, score.verdict, score.cap.cause) == (0, "rework", "too-large")


def test_no_model_is_asked_about_a_patch_past_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CODE_LINES", 1)
    with ModelServer() as server:
        score = quick_judge(ISSUE, FIX, test_passed=True, judge_model="m", judge_url=server.url)
    assert (score.value, score.verdict, score.cap.cause, server.requests) == (0, "rework", "too-large", [])
