import csv
import json
import subprocess
import sys
from importlib.util import find_spec

import pytest

from patchjudge.interop import export, read_attempts
from patchjudge.pipeline import evaluate
from patchjudge.records.attempt import Attempt, Prediction
from patchjudge.records.errors import Failure, InputError, Owner
from patchjudge.records.finding import Finding
from patchjudge.records.model import Message, ToolCall, Usage
from patchjudge.records.task import Task
from patchjudge.records.verification import Outcome, Tally, Verification
from support.repos import FIX
from support.runs import result, score, write_run

LOG = ">>>>> Start Test Output\nPASSED t.py::kept\nFAILED t.py::fixed\n>>>>> End Test Output\n"
TASK = Task(instance_id="failed", problem_statement="", fail_to_pass=["t.py::fixed"], pass_to_pass=["t.py::kept"])
FAILED = Verification(
    outcome=Outcome.FAILED,
    swebench_resolved=False,
    log=LOG,
    fail_to_pass=Tally(failed=["t.py::fixed"]),
    pass_to_pass=Tally(passed=1),
)
AGENT = "org/model"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    broken = Failure(owner=Owner.INFRASTRUCTURE, kind="sandbox_failed", message="The engine died.")
    results = [
        result("passed", AGENT),
        result(TASK, AGENT, "rework", verification=FAILED),
        result("tampered", AGENT, "rework", verification=Verification(outcome="tampered", swebench_resolved=True)),
        result("unapplied", AGENT, "rework", "not_applied"),
        result("broken", AGENT, None, verification=Verification(outcome="error", failure=broken)),
        result("empty", AGENT, "rework", "failed", patch=""),
        result("missing", AGENT, None, None, patch=None),
        result("pending", AGENT, None, None, attempt=None),
    ]
    return write_run(tmp_path_factory.mktemp("runs") / "run1", results)


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_the_command_prints_a_row_for_every_planned_attempt(run):
    done = subprocess.run([sys.executable, "-m", "patchjudge", "export", run.path], capture_output=True, check=True)
    assert lines(done.stdout) == [each.row() for each in run.results()]
    assert [row["merge_score"] for row in lines(done.stdout)] == [90, 30, 30, 30, None, 30, None, None]


def test_predictions_keep_no_change_apart_from_a_failed_capture(run, tmp_path):
    (note,) = export(run, "predictions", tmp_path / "preds.jsonl")
    patches = {row["instance_id"]: row["model_patch"] for row in lines((tmp_path / "preds.jsonl").read_text())}
    assert (patches["passed"], patches["empty"], patches["missing"]) == (FIX, "", None)
    assert "pending" not in patches and "Left out 1" in note


def test_a_patch_survives_export_and_import_byte_for_byte(tmp_path):
    data = b"-caf\xe9\r\n+\xe2\x80\xa8\x1b[2J\n"
    run = write_run(tmp_path / "run", [result("t", patch=data), result("t"), result("t", "beta")])
    assert "--agent" in export(run, "predictions", tmp_path / "all.jsonl")[0]
    assert export(run, "predictions", tmp_path / "one.jsonl", agent="alpha", attempt=1) == []
    assert [found.attempt.patch.read() for found in read_attempts(tmp_path / "one.jsonl")] == [data]
    with pytest.raises(InputError, match="alpha, beta"):
        export(run, agent="gamma")


HARNESS = """
import json
from swebench.harness.grading import get_eval_report
from swebench.harness.reporting import make_run_report
from swebench.harness.utils import get_predictions_from_file, make_test_spec

predictions = {row["instance_id"]: row for row in get_predictions_from_file("preds.jsonl", "", "test")}
make_run_report(predictions, [{"instance_id": id} for id in [*predictions, "pending"]], "run1", report_dir="theirs")
spec = make_test_spec({
    "instance_id": "failed", "image": "", "repo": "", "version": "", "eval_script": "", "eval_type": "pass_and_fail",
    "log_parser": "parse_log_pytest", "FAIL_TO_PASS": ["t.py::fixed"], "PASS_TO_PASS": ["t.py::kept"],
})
log = "logs/run_evaluation/run1/org__model/failed/test_output.txt"
json.dump(get_eval_report(spec, predictions["failed"], log, True), open("theirs/report.json", "w"))
"""


def test_the_official_harness_reads_our_files_and_writes_the_same_reports(run, tmp_path):
    if not find_spec("swebench"):
        pytest.skip("the swebench extra is not installed")
    export(run, "swebench", tmp_path)
    export(run, "predictions", tmp_path / "preds.jsonl")
    subprocess.run([sys.executable, "-c", HARNESS], cwd=tmp_path, check=True, capture_output=True)

    def read(name):
        return json.loads((tmp_path / name).read_text())

    assert read("logs/run_evaluation/run1/org__model/failed/report.json") == read("theirs/report.json")
    # The harness guesses at infrastructure faults from the text of logs. Ours are recorded.
    known = {
        "infra_failure_instances": 1,
        "infra_failure_ids": ["broken"],
        "failure_reasons": {"broken": "sandbox_failed"},
    }
    assert read("org__model.run1.json") == read("theirs/org__model.run1.json") | known
    assert read("org__model.run1.json")["resolved_ids"] == ["passed", "tampered"]


def test_an_untested_patch_is_not_reported_as_unresolved(tmp_path, capsys):
    notes = export(write_run(tmp_path, [result("t", tests=None)]), "swebench")
    (report,) = lines(capsys.readouterr().out)
    assert (report["incomplete_ids"], report["unresolved_ids"], report["error_ids"]) == (["t"], [], [])
    assert "never tested" in notes[1]


def test_any_names_get_distinct_files_inside_the_destination(tmp_path):
    names = ["..", "../../x", "/abs", "a/b", "a__b", "A__B", "c:\\d", "\x1b\n", "é" * 300]
    run = write_run(tmp_path / "run", [result(name, name) for name in names * 2])
    export(run, "swebench", tmp_path / "in" / "out")
    reports = list(tmp_path.rglob("report.json"))
    assert len({str(path).casefold() for path in reports}) == len(names) * 2
    assert all(len(path.relative_to(tmp_path / "in" / "out").parts) == 6 for path in reports)
    assert len(list((tmp_path / "in" / "out").glob("*.json"))) == len(names) * 2


def test_formulas_and_escapes_stay_text_in_csv(tmp_path):
    names = ["=1+1", "+1", "-1", "@SUM(A1)", "\t =1", "\r=1", "\uff1d1"]
    finding = Finding(rule="scratch-file", severity="major", path='a";=1\n=2\x1b[2J', line=3, message="")
    results = [
        result(name, name, score=score(findings=[finding]), custom={"=x": score(judge="=x", value=-1)})
        for name in names
    ]
    export(write_run(tmp_path / "run", [*results, result("t", verdict=None)]), "csv", tmp_path / "out.csv")
    *rows, unscored = csv.DictReader((tmp_path / "out.csv").open(newline=""))
    assert [(row["agent"][0], row["instance_id"][0]) for row in rows] == [("'", "'")] * len(names)
    assert rows[0]["findings"] == 'major scratch-file a";=1 =2\\x1b[2J:3'
    assert (rows[0]["merge_score"], rows[0]["scorer:=x"], unscored["merge_score"]) == ("90.0", "-1.0", "")


def test_a_conversation_becomes_steps_with_their_observations(tmp_path, capsys):
    calls = [ToolCall(id="a", name="bash", arguments='{"command": "ls"}'), ToolCall(id="b", name="bash", arguments="{")]
    usage = Usage(calls=1, input_tokens=10, output_tokens=2, cost=None)
    conversation = [
        Message(role="user", content="Fix it."),
        Message(role="assistant", content="Look.", tool_calls=calls, usage=usage),
        Message(role="tool", content="calc.py", tool_call_id="a"),
        Message(role="tool", content="stray", tool_call_id="z"),
    ]
    talked = Prediction(
        instance_id="failed", agent="m", attempt=Attempt(patch=FIX, usage=usage), conversation=conversation
    )
    run = evaluate([TASK], [talked, talked.replace(conversation=())], tests=False, workers=1, out=tmp_path / "run")
    assert export(run, "atif") == ["Left out 1 attempts that have no conversation."]
    (trajectory,) = lines(capsys.readouterr().out)
    user, agent = trajectory["steps"]
    assert [(step["step_id"], step["source"]) for step in (user, agent)] == [(1, "user"), (2, "agent")]
    assert [call["arguments"] for call in agent["tool_calls"]] == [{"command": "ls"}, {"unparsed": "{"}]
    assert agent["observation"]["results"] == [{"content": "calc.py", "source_call_id": "a"}, {"content": "stray"}]
    assert trajectory["final_metrics"] == {"total_steps": 2, "total_prompt_tokens": 10, "total_completion_tokens": 2}
    export(run, "atif", tmp_path / "out")
    assert json.loads((tmp_path / "out/m/failed/1/trajectory.json").read_text()) == trajectory


@pytest.mark.parametrize("name", ["scores.jsonl", "run.json", "exports/../attempts.jsonl"])
def test_an_export_never_overwrites_the_runs_own_records(run, name):
    before = (run.path / name).resolve().read_bytes()
    with pytest.raises(InputError, match="the run's own records"):
        export(run, "rows", run.path / name)
    assert (run.path / name).resolve().read_bytes() == before
