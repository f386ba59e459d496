import pytest

from patchjudge.records.attempt import Attempt
from patchjudge.records.errors import Failure, InputError
from patchjudge.records.model import Usage
from patchjudge.records.score import Score
from patchjudge.records.verification import Verification
from patchjudge.report import Scope, print_summary, summarise
from patchjudge.report.agent_stats import COST, MERGE_SCORE, MERGEABLE, RESOLVED
from support.runs import result, score, write_run

OUTAGE = Score.unscored("builtin", "grader_failed", Failure(owner="judge", kind="model_failed", message="503"))


@pytest.fixture
def screen(tmp_path, capsys):
    def show(results):
        print_summary(summarise([write_run(tmp_path / "run", results)]))
        return capsys.readouterr().out

    return show


def standing(tmp_path, results):
    (only,) = summarise([write_run(tmp_path / "run", results)]).agents
    return only


def test_four_mergeable_of_six_shows_the_mean_and_its_standard_error(screen):
    shown = screen([result(task, verdict="merge" if task < 4 else "rework") for task in range(6)])
    assert "4 of 6, 66.7% (0.667, standard error 0.211)" in shown


def test_an_outage_that_hides_the_wrong_answers_shows_bounds_and_no_bare_hundred(screen):
    shown = screen([result(task, tests=None, score=score() if task < 3 else OUTAGE) for task in range(6)])
    assert "Mergeable      between 50% and 100% (3 of 6, 3 not scored)" in shown
    assert shown.count("100%") == shown.count("between 50% and 100%")
    assert "judge: 3 model_failed" in shown
    assert "3 unscored (3 grader_failed)" in shown


def test_every_kind_of_state_sums_to_the_planned_total(tmp_path):
    broken = Verification(outcome="error", failure=Failure(owner="infrastructure", kind="sandbox_failed", message=""))
    counts = standing(
        tmp_path,
        [
            result(1),
            result(2, patch="", tests="failed", verdict="rework"),
            result(3, patch=None, tests=None, score=Score.unscored("builtin", "capture_failed")),
            result(4, attempt=None, tests=None, verdict=None),
            result(5, verification=broken, verdict=None),
        ],
    ).counts
    assert counts.patches == {"captured": 2, "empty": 1, "missing": 1, "pending": 1}
    assert sum(counts.tests.values()) == sum(counts.verdicts.values()) == counts.planned == 5
    assert counts.unscored == {"pending": 2, "capture_failed": 1}
    assert counts.failures["infrastructure"] == {"sandbox_failed": 1}


@pytest.mark.parametrize(("owner", "bounds"), [("agent", (0.5, 0.5)), ("infrastructure", (0.5, 1)), ("task", (0.5, 1))])
def test_only_the_agents_own_failure_counts_against_it(tmp_path, owner, bounds):
    lost = Attempt(patch=None, failure=Failure(owner=owner, kind="capture_failed", message=""))
    found = standing(tmp_path, [result(1), result(2, attempt=lost, tests=None, verdict=None)])
    assert found[RESOLVED].bounds == found[MERGEABLE].bounds == bounds


def test_an_unknown_cost_is_not_zero(tmp_path):
    usages = [Usage(cost=2.0), Usage(input_tokens=5, cost=None), None]
    cost = standing(tmp_path, [result(n, attempt=Attempt(patch="", usage=u)) for n, u in enumerate(usages)])[COST]
    assert (cost.observed.mean, cost.known, cost.planned) == (2.0, 1, 3)


def test_a_custom_scorer_gets_its_mean_and_coverage(screen):
    values = [1, 1, 1, 1, 0, None]
    shown = screen([result(n, custom={"probe": Score(judge="probe", value=v)}) for n, v in enumerate(values)])
    assert "probe          mean 0.800, standard error 0.200 (5 scored, 1 not)" in shown


def test_an_outage_cannot_lift_an_agent_up_the_ranking(tmp_path):
    lucky = [result(task, "lucky", score=OUTAGE if task else score()) for task in range(4)]
    steady = [result(task, "steady", "merge" if task else "rework") for task in range(4)]
    assert [each.name for each in summarise([write_run(tmp_path / "run", lucky + steady)]).agents] == [
        "steady",
        "lucky",
    ]


def test_runs_of_one_agent_pool_under_one_rubric_and_say_so(tmp_path):
    runs = [write_run(tmp_path / name, [result(name)]) for name in "ab"]
    summary = summarise([*runs, runs[0]])
    assert [each.counts.planned for each in summary.agents] == [2]
    assert "pooled for alpha" in summary.notes[0]
    assert len(summarise(runs, scope=Scope(by_run=True)).agents) == 2


@pytest.mark.parametrize("other", [{"judge": "some-model"}, {"version": "2"}])
def test_scores_of_different_judges_or_rubrics_are_never_pooled(tmp_path, other):
    first = write_run(tmp_path / "a", [result(1)])
    second = write_run(tmp_path / "b", [result(1, score=score("rework", **other))], other.get("judge"))
    summary = summarise([first, second])
    assert [each[MERGE_SCORE].observed.mean for each in summary.agents] == [90, 30]
    assert len({each.name for each in summary.agents}) == 2
    assert "different judges or rubrics" in summary.notes[0]


def test_scores_from_an_earlier_rubric_in_one_run_count_as_unscored_but_overrides_stay(tmp_path):
    scores = [score(version="old"), score(version="new"), score(version="old", author="someone")]
    found = standing(tmp_path, [result(task, score=each) for task, each in enumerate(scores)])
    assert (found.rubric.version, found[MERGEABLE].known, found.counts.unscored) == ("new", 2, {"other_rubric": 1})


def test_common_keeps_only_the_tasks_that_all_were_given(tmp_path):
    run = write_run(tmp_path / "run", [result(1), result(2), result(2, "beta"), result(3, "gamma")])
    assert "different tasks" in summarise([run]).notes[0]
    assert {attempt.task for attempt in summarise([run], scope=Scope(["alpha", "beta"], common=True)).attempts} == {"2"}
    with pytest.raises(InputError, match="no task was given to every agent"):
        summarise([run], scope=Scope(common=True))
    with pytest.raises(InputError, match="no agent is named 'delta'"):
        summarise([run], scope=Scope(["delta"]))


def test_many_agents_fit_80_columns_and_their_names_stay_text(screen):
    names = [f"\x1b[2J[red]agent-{'x' * 50}-{n}" for n in range(30)]
    shown = screen([result(task, name, score=score() if task else OUTAGE) for name in names for task in range(2)])
    assert max(map(len, shown.splitlines())) <= 80
    assert "\x1b" not in shown
    rows = [line for line in shown.splitlines() if "[red]agent-" in line]
    assert len(rows) == len({row.split()[0] for row in rows}) == 30
    assert all(row.endswith("  2  100.0% ± 0.0  50.0-100.0%   45.0-95.0") for row in rows)
    assert "30 unscored (30 grader_failed)" in shown


def test_a_name_that_would_read_like_another_if_cut_has_a_line_to_itself(screen):
    names = [f"{'x' * 30}{n}{'x' * 30}" for n in range(5)]
    assert set(names) <= set(screen([result(1, name) for name in names]).splitlines())
