import json

import pytest
from markdown_it import MarkdownIt

from patchjudge.records.attempt import Attempt
from patchjudge.records.errors import InputError
from patchjudge.records.finding import Finding
from patchjudge.records.model import Usage
from patchjudge.records.score import Score
from patchjudge.report import markdown as markup
from patchjudge.report import summarise
from patchjudge.report.agent_stats import MERGEABLE
from patchjudge.report.answer import Report
from patchjudge.report.document import as_document
from patchjudge.report.markdown import as_markdown
from patchjudge.report.terminal import as_text
from support.commands import patchjudge
from support.runs import result, score, write_run

HOSTILE = "<img src=x> ![a](http://example.invalid) | *b* `c|` \x1b]0;title\x07 \u202e @someone #12\n# heading"


def agent(name, verdicts):
    """A letter for each task: m is mergeable, r is not, and ? is unscored."""
    states = {"m": ("merge", "passed"), "r": ("rework", "failed"), "?": (None, None)}
    return [result(task, name, *states[letter]) for task, letter in enumerate(verdicts)]


@pytest.fixture
def report(tmp_path):
    return lambda results, **options: Report(summarise([write_run(tmp_path / "run", results)]), **options)


def on_mergeable(report):
    return [each for each in report.comparisons if each.measure is MERGEABLE]


def test_the_command_prints_json_and_writes_the_page(tmp_path):
    write_run(tmp_path / "run", agent("alpha", "mmmmrr"))
    done = patchjudge("report", tmp_path / "run", "--json", "--html", tmp_path / "new" / "page.html")
    (alpha,) = json.loads(done.stdout)["agents"]
    assert (round(alpha["mergeable"]["mean"], 3), round(alpha["mergeable"]["standard_error"], 3)) == (0.667, 0.211)
    assert alpha["cost"]["mean"] is alpha["total_cost"] is None
    assert (tmp_path / "new" / "page.html").read_text().startswith("<!doctype html>")


def test_a_folder_that_is_no_run_is_bad_input(tmp_path):
    done = patchjudge("report", tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert str(tmp_path) in done.stderr


@pytest.mark.parametrize(
    ("first", "second", "sentence"),
    [
        ("m" * 20, "m" * 10 + "r" * 10, "alpha is ahead of beta: +50.0 points"),
        ("mmrr" * 5, "mrmr" * 5, "Cannot tell alpha from beta: +0.0 points"),
        ("mmmmm", "rrrrr", "too few tasks differ"),
        ("m" * 10 + "?" * 12, "r" * 10 + "?" * 12, "10 of 22 common tasks, better on 10 and worse on 0; the missing"),
        ("mm??", "??rr", "none of their 4 common tasks is scored for both"),
    ],
)
def test_a_difference_is_put_in_plain_words(report, first, second, sentence):
    (found,) = on_mergeable(report(agent("alpha", first) + agent("beta", second)))
    assert sentence in found.sentence
    assert (found.answer == "ahead") == ("is ahead" in sentence)


def test_a_gap_that_many_pairs_could_show_by_chance_is_only_probable(report):
    others = [each for n in range(9) for each in agent(f"other-{n}", "r" * 7 + "m" * 33)]
    found = on_mergeable(report(agent("alpha", "m" * 40) + others))
    assert {each.answer for each in found if each.first.name == "alpha"} == {"probably ahead"}


def test_agents_are_compared_on_their_common_tasks_only(report):
    found = on_mergeable(report([*agent("alpha", "rrmmmm"), *agent("beta", "rrm"), result(99, "gamma")]))
    assert [(each.difference.common, each.difference.observed.mean) for each in found[:1]] == [(3, 0)]
    assert found[1].sentence == "alpha is not comparable with gamma: they have no task in common."


def test_an_agent_with_an_easy_handful_of_tasks_does_not_rank_first(report):
    found = report(agent("few", "m") + agent("many", "mmrr"))
    assert found.answer[0].startswith("“many” ranks first")
    assert "listed last" in found.summary.notes[1]


def test_only_resolve_rates_are_compared_between_judges(tmp_path):
    other = write_run(tmp_path / "b", [result(0, "beta", score=score(judge="a-model"))], "a-model")
    found = Report(summarise([write_run(tmp_path / "a", agent("alpha", "m")), other]))
    assert [each.answer for each in found.comparisons] == ["cannot tell", "not comparable", "not comparable"]
    assert len(found.answer) == 2


def test_a_baseline_is_compared_with_everyone(report):
    found = report(agent("alpha", "m" * 9) + agent("beta", "r" * 9) + agent("gamma", "m" * 9), baseline="alpha")
    assert [(each.first.name, each.answer) for each in on_mergeable(found)] == [
        ("gamma", "cannot tell"),
        ("beta", "behind"),
    ]
    with pytest.raises(InputError, match="'delta' is not among"):
        as_text(Report(found.summary, "delta"))


def test_every_format_has_cost_time_scorers_and_pass_at_k(report):
    spent = Attempt(patch="", usage=Usage(cost=0.25), seconds={"agent": 42})
    probe = {"probe": Score(judge="probe", value=0.5)}
    found = report([result(0, tests=tests, attempt=spent, custom=probe) for tests in ("passed", "failed")])
    (alpha,) = as_document(found)["agents"]
    assert {k: each["mean"] for k, each in alpha["pass_at_k"].items()} == {1: 0.5, 2: 1}
    assert (alpha["total_cost"], alpha["agent_seconds"]["mean"], alpha["scorers"]["probe"]["mean"]) == (0.5, 42, 0.5)
    for text in (as_text(found), as_markdown(found)):
        assert all(part in text for part in ("pass@", "0.250", "42.0", "probe", "Dimensions"))


def test_thirty_agents_fit_80_columns(report):
    found = report([each for n in range(30) for each in agent(f"{n}-{'long-name-' * 6}", "mr?m"[n % 3 :] * 3)])
    assert max(map(len, as_text(found).splitlines())) <= 80


def test_a_run_with_nothing_done_still_reports(report):
    found = report([result(0, name, attempt=None, tests=None, verdict=None) for name in "abcde"])
    assert "Too little is scored" in as_text(found)
    assert "not scored" in as_markdown(found)


def elements(markdown):
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    return [child.type for token in tokens for child in (token, *(token.children or ())) if child.type != "text"]


def test_hostile_names_stay_text_in_the_terminal_and_in_markdown(tmp_path):
    def made(name, folder):
        scored = score(findings=[Finding(rule=name, severity="minor", message=name)])
        results = [result(name, name, score=scored), result(name, "z", "rework")]
        return Report(summarise([write_run(tmp_path / folder, results)]))

    hostile = made(HOSTILE, "a")
    assert not set("\x1b\x07\u202e") & set(as_text(hostile) + as_markdown(hostile))
    assert elements(as_markdown(hostile)) == elements(as_markdown(made("plain", "b")))
    assert "@someone" not in as_markdown(hostile)


@pytest.mark.parametrize(
    "text", ["- item", "1. item", "a_b _c_ __d__", "\\", "``<b>``", "+ x", "---", "&amp;", "~~x~~"]
)
def test_escaped_markdown_renders_as_what_was_written(text):
    _, inline, _ = MarkdownIt("commonmark").enable("strikethrough").parse(markup.escape(text))
    assert [(child.type, child.content) for child in inline.children] == [("text", text)]
