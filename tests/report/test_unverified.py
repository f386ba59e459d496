"""Every form of a result treats `unverified` as unknown, and says what ran."""

import json

import pytest

from patchjudge.interop import export
from patchjudge.records.verification import Check, Outcome, Tally, Verification
from patchjudge.report import summarise
from patchjudge.report.answer import Report
from patchjudge.report.document import as_document
from patchjudge.report.markdown import as_markdown
from patchjudge.report.review import FORMATS
from patchjudge.report.terminal import as_text, summary_lines
from support.runs import result, score, write_run

NOTHING_BROKE = Verification(outcome=Outcome.PASSED, fail_to_pass=Tally(), pass_to_pass=Tally(passed=3))


def report_on(tmp_path, results):
    return Report(summarise([write_run(tmp_path / "run", results)]))


def forms(report):
    texts = ["\n".join(summary_lines(report.summary)), as_text(report), as_markdown(report).replace("\\", "")]
    return [" ".join(text.split()) for text in (*texts, json.dumps(as_document(report)))]


def untested(agent, value, reworks):
    return [
        result(task, agent, tests=None, score=score("rework") if task < reworks else score("unverified", value=value))
        for task in range(10)
    ]


def test_an_agent_that_was_not_tested_has_no_count_of_passes(tmp_path):
    text = as_text(
        report_on(tmp_path, [*untested("able", 60, 4), result(0, "best"), result(1, "best", tests="failed")])
    )
    table = " ".join(text[text.index("After the tests") :].split())
    assert "able - - - - - 6" in table and "best 1 - 0 0 1 0" in table


def test_a_run_with_no_tests_has_bounds_and_ranks_by_score(tmp_path):
    report = report_on(tmp_path, untested("able", 60, 4) + untested("best", 90, 0))
    (answer,) = report.answer
    assert answer.startswith("16 of 20 attempts are unverified: no test ran. No patch is shown to be mergeable.")
    assert "“best” ranks first with a mean MergeScore of 90.0" in answer
    document = as_document(report)
    rates = [(each["mergeable"]["mean"], each["mergeable"]["bounds"]) for each in document["agents"]]
    assert rates == [(None, (0, 1)), (None, (0, 0.6))]
    (paired,) = (each for each in document["comparisons"] if each["measure"] == "mergeable")
    assert (paired["answer"], paired["difference"]["mean"]) == ("cannot tell", None)
    for text in forms(report):
        assert "0 of 10, 6 unverified" in text and "Skipped: tests for" in text


def test_a_saved_merge_on_untested_work_stays_and_is_called_an_opinion(tmp_path):
    report = report_on(tmp_path, [result(task, tests=None) for task in range(3)])
    assert report.summary.agents[0].counts.verdicts["merge"] == 3
    for text in forms(report):
        assert text.index("is only an opinion: no test ran") < text.index("100%")


def test_an_agent_that_solved_nothing_does_not_read_as_having_solved_some(tmp_path):
    failed = [result(task, verdict="rework", tests="failed") for task in range(2)]
    for text in forms(report_on(tmp_path, [*failed, result(2, verdict=None, tests=None)])):
        assert "0 of 3, 1 not tested" in text and "0 of 3, 1 not scored" in text
        assert "2 of 3 tested" not in text


def test_a_pass_that_shows_no_fix_is_not_counted_as_resolved(tmp_path):
    report = report_on(tmp_path, [result(1), result(2, verdict="unverified", verification=NOTHING_BROKE)])
    (agent,) = as_document(report)["agents"]
    assert (agent["resolved"]["bounds"], agent["tests"]["passed"]) == ((0.5, 1), 2)
    assert all("only that nothing broke" in text for text in forms(report))
    run = report.summary.attempts[0].run
    assert [each.row()["resolved"] for each in run.results()] == [True, None]
    export(run, "swebench", tmp_path / "out")
    harness = json.loads((tmp_path / "out" / "alpha.run.json").read_text())
    assert (harness["resolved_ids"], harness["incomplete_ids"]) == (["1"], ["2"])


@pytest.mark.parametrize(
    "check",
    [
        Check(name="before", state="done", detail="failing before the patch: testold"),
        Check(name="regressions", state="out_of_time", detail="reached testold"),
    ],
)
def test_what_a_check_has_to_say_reaches_every_format(tmp_path, check):
    attempt = result(1, verification=Verification(outcome=Outcome.PASSED, checks=(check,)))
    for text in (*forms(report_on(tmp_path, [attempt])), *(form(attempt) for form in FORMATS.values())):
        assert "testold" in text and "Ran: tests" in text


def test_nobody_ranks_first_when_no_patch_is_mergeable(tmp_path):
    (answer,) = report_on(tmp_path, [result(0, agent, "rework") for agent in ("able", "best")]).answer
    assert answer.startswith("No agent has a mergeable patch.")
