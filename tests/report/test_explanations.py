"""The sentences and marks that the page is given."""

import json

import pytest

from patchjudge.judge import builtin
from patchjudge.judge.aggregate import OUTCOME_CAPS
from patchjudge.judge.weights import FittedWeights
from patchjudge.records.attempt import Attempt
from patchjudge.records.finding import Finding
from patchjudge.records.model import Message, ToolCall, Usage
from patchjudge.records.score import Cap, Deduction, Dimensions
from patchjudge.report import summarise
from patchjudge.report.answer import Report
from patchjudge.report.explanations import CAUSES, DOUBTS, why_verdict
from patchjudge.report.page_charts import scatters
from patchjudge.report.page_conversation import conversation_data
from support.runs import result, score, write_run

FINDINGS = {
    "findings": [Finding(rule=rule, severity="minor", message="") for rule in ("lint", "long-line")],
    "deductions": [Deduction(cause="long-line", points=5), Deduction(cause="lint", points=1)],
}


def test_every_cause_of_lost_points_and_every_doubt_has_a_sentence():
    causes = {builtin.MAY_FAIL, builtin.MAY_BE_WRONG, *(cap.cause for cap in OUTCOME_CAPS.values())}
    assert causes | set(Dimensions.model_fields) <= set(CAUSES)
    assert {name for model in FittedWeights.read().odds.values() for name in model.doubts} <= set(DOUBTS)


@pytest.mark.parametrize(
    ("saved", "missing", "words"),
    [
        (score("merge"), None, "Nothing was found"),
        (score("merge", p_correct=0.2, evidence_level="tested"), None, "most patches like it have one"),
        (score("merge", judge="a-model"), "no test ran", "only an opinion: no test ran"),
        (score("minor", **FINDINGS), None, "chiefly `long-line`, `lint`, add up to a clean-up"),
        (score("minor", judge="a-model"), None, "score is under 85"),
        (score("unverified"), "a check was cut short", "not been shown to work: a check was cut short"),
        (score("rework", cap=Cap(limit=0, cause="tests-tampered")), None, "did not happen. That sends it back"),
        (score("rework", p_resolved=0.2, evidence_used=["reference"]), "no test ran", "would pass at only 20%"),
        (score("rework", p_resolved=0.2, evidence_used=["reference", "test_outcome"]), None, "under 50"),
        (score("rework", value=65, **FINDINGS), None, "enough doubt to send it back"),
        (score("rework", author="someone"), None, "A person gave"),
    ],
)
def test_a_verdict_says_what_decided_it(saved, missing, words):
    assert words in why_verdict(saved, missing)


@pytest.mark.parametrize(
    ("tool", "arguments", "edits"),
    [
        ("bash", {"command": "cat > calc.py <<'EOF'\nx\nEOF"}, ["calc.py"]),
        ("shell", {"command": ["bash", "-lc", "apply_patch <<EOF"]}, []),
        ("str_replace_editor", {"command": "str_replace", "path": "/repo/calc.py"}, ["calc.py"]),
        ("Write", {"file_path": "notes.txt", "content": ""}, []),
        ("str_replace_editor", {"command": "view", "path": "/repo/calc.py"}, None),
        ("bash", {"command": "sed -n 1,9p calc.py; cat calc.py 2>/dev/null; echo a >&2"}, None),
        ("TodoWrite", {"todos": ["edit calc.py"]}, None),
    ],
)
def test_a_step_that_writes_a_file_is_marked(tool, arguments, edits):
    call = ToolCall(id="1", name=tool, arguments=json.dumps(arguments))
    (step,) = conversation_data([Message(role="assistant", content="", tool_calls=[call])], ["calc.py"])
    assert step["edits"] == edits


def test_unscored_work_is_drawn_as_a_range_or_not_at_all(tmp_path):
    def attempts(name, scored):
        spent = Attempt(patch="", usage=Usage(cost=2))
        return [result(task, name, "merge" if task < scored else None, attempt=spent) for task in range(10)]

    agents = summarise([write_run(tmp_path, [*attempts("all", 10), *attempts("most", 8), *attempts("few", 1)])]).agents
    cost, passing = scatters(agents, ())
    assert {each.agent: each.spread for each in cost.series[0].points} == {"all": None, "most": ((2, 2), (0.8, 1))}
    assert "Too little is known to place 1 agent." in passing.caption
    assert passing.y.low >= 0.7


def test_trust_follows_the_evidence_behind_the_best_verdict(tmp_path):
    levels = [("probed", 0.9), ("probed", 0.9), ("tested", 0.6)]
    scores = [score(p_correct=chance, evidence_level=level) for level, chance in levels]
    results = [result(task, score=each) for task, each in enumerate([*scores, score("rework", p_correct=0)])]
    (sentence,) = Report(summarise([write_run(tmp_path, results)])).trust
    assert "3 patches rated merge, expect about 80% to behave rightly: 2 were probed, 1 was tested" in sentence
