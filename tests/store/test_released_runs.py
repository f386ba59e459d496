"""Run folders that release 0.1.0 wrote open whole, keep their scores and resume.

The archive was made in /tmp/example. Beside the inputs it holds what that release exported, and these runs:

    tested       eval with tests, controls, every check, a custom scorer and an override
    untested     eval --no-tests
    published    eval --outcomes
    agent        run with the built-in agent and a model judge
    unfinished   run, stopped after two of the agent's four steps
"""

import csv
import json
import tarfile
from pathlib import Path
from urllib.parse import urlencode

import pytest
from typer.testing import CliRunner

from patchjudge import pipeline
from patchjudge.cli import app
from patchjudge.records.base import Blob
from patchjudge.store import Run
from patchjudge.store.results import ResultHeader, SpecialKey
from patchjudge.store.writer import Writer
from support.batches import column, lines
from support.browser import chromium, visit
from support.model_server import ModelServer, bash, say

ARCHIVE = Path(__file__).parent / "data" / "runs-0.1.0.tar.xz"
FINISHED = ["tested", "untested", "published", "agent"]
ALL = [*FINISHED, "unfinished"]


@pytest.fixture(autouse=True)
def _unpacked(tmp_path, monkeypatch):
    """The records name the repository, the scorer and the cache by path, so those are pointed at the copy."""
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    for journal in (*tmp_path.glob("runs/*/launches.jsonl"), *tmp_path.glob("runs/*/tasks.jsonl")):
        journal.write_text(journal.read_text().replace("/tmp/example", str(tmp_path)))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def printed(*args):
    done = CliRunner().invoke(app, args, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def parsed(text):
    return [json.loads(line) for line in text.splitlines()]


def exported(name, kind="rows"):
    return parsed(Path(f"exported/{name}.{kind}.jsonl").read_text())


def without_new_keys(new, old):
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: without_new_keys(value, old[key]) for key, value in new.items() if key in old}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(without_new_keys, new, old))
    return new


def assert_as_exported(name, kind, *command):
    old = exported(name, kind)
    assert without_new_keys(parsed(printed(*command)), old) == old


@pytest.mark.parametrize("name", ALL)
def test_rows_history_and_predictions_are_as_they_were(name):
    assert_as_exported(name, "rows", "export", f"runs/{name}")
    assert_as_exported(name, "history", "history", f"runs/{name}", "--json")
    assert_as_exported(name, "predictions", "export", f"runs/{name}", "--format", "predictions")


@pytest.mark.parametrize("name", ALL)
def test_every_record_and_blob_is_read(name):
    blobs = set()
    with Writer.reopen(f"runs/{name}") as run:
        for result in run.results():
            records = [result.task, result.attempt, result.verification, *run.history(result.id)]
            for record in filter(None, [*records, *run.conversation(result.id), *run.checkpoints(result.id)]):
                record.model_dump_json(context={"save": blobs.add})
    assert all(Blob.of(blob.read()) == blob for blob in blobs)
    assert blobs


def test_conversations_and_costs_are_kept():
    with Writer.reopen("runs/agent") as run:
        assert [result.attempt.usage.cost for result in run.results()] == pytest.approx([0.04, 0.04])
        assert [message.role for message in run.conversation(run.plan[0])].count("assistant") == 4
        assert run.judge_usage().cost == pytest.approx(0.04)


@pytest.mark.parametrize("name", FINISHED)
def test_reports_and_other_exports_show_the_saved_scores(name):
    folder, rows = f"runs/{name}", exported(name)
    scores = [row["merge_score"] for row in rows]
    table = csv.DictReader(printed("export", folder, "--format", "csv").splitlines())
    assert [float(row["merge_score"]) if row["merge_score"] else None for row in table] == scores

    agents = {row["agent"] for row in rows}
    terminal = printed("report", folder)
    assert all(agent in terminal for agent in agents)
    document = json.loads(printed("report", folder, "--json"))
    assert {agent["name"] for agent in document["agents"]} == agents
    assert document["totals"]["planned"] == len(rows)
    for verdict in ("merge", "minor", "rework"):
        assert document["totals"]["verdicts"][verdict] == sum(row["verdict"] == verdict for row in rows)
    history = printed("history", folder)
    assert all(f"{score:g}" in history for score in scores if score is not None)

    printed("export", folder, "--format", "swebench", "--attempt", "1", "--out", "harness")
    resolved = [len(json.loads(path.read_text())["resolved_ids"]) for path in Path("harness").glob("*.json")]
    assert sum(resolved) == sum(bool(row["swebench_resolved"]) for row in rows if row["attempt"] == 1)


@pytest.mark.parametrize("name", FINISHED)
def test_the_page_shows_the_saved_scores(browser, name):
    printed("report", f"runs/{name}", "--html", "page.html")
    saved = [row["merge_score"] for row in exported(name)]
    with visit(browser, Path("page.html").resolve(), "#view=attempts") as page:
        page.wait_for_selector(".list")
        shown = page.locator(".list tbody td:nth-child(4)").all_text_contents()
        assert sorted(shown) == sorted("\N{EN DASH}" if score is None else f"{score:.1f}" for score in saved)

        row = next(row for row in exported(name) if row["merge_score"] is not None)
        address = urlencode({"task": row["instance_id"], "agent": row["agent"], "attempt": row["attempt"]})
        page.evaluate("address => { location.hash = address }", address)
        assert page.text_content("#attempt-screen .total") == f"{row['merge_score']:.1f}"


def test_conversations_export_as_trajectories():
    printed("export", "runs/agent", "--format", "atif", "--out", "atif")
    assert ["git diff --stat" in path.read_text() for path in Path("atif").rglob("*.json")] == [True, True]


@pytest.mark.parametrize("name", FINISHED)
def test_resuming_a_finished_run_changes_nothing_and_calls_no_model(name):
    def saved():
        run = Run.open(f"runs/{name}")
        return [lines(run, journal) for journal in ("attempts", "verifications", "scores", "custom-scores")]

    before = saved()
    with ModelServer() as server:
        run = pipeline.resume(f"runs/{name}", model_url=server.url, judge_url=server.url)
    assert not server.requests
    assert not pipeline.unfinished(run).retryable
    assert saved() == before
    assert_as_exported(name, "rows", "export", f"runs/{name}")


def test_an_unfinished_attempt_goes_on_without_paying_again():
    with ModelServer([bash("git diff --stat", cost=0.01), say("Done.", cost=0.01)]) as server:
        run = pipeline.resume("runs/unfinished", model_url=server.url, run_max_steps=10)
    assert [request.step for request in server.requests] == [2, 3]
    assert column(run, "tests") == ["passed"]
    assert next(run.results()).attempt.usage.cost == pytest.approx(0.04)


@pytest.mark.parametrize("name", ALL)
def test_results_are_saved_with_the_same_fields_and_keys_as_before(name):
    for path in Path("runs", name).glob("*.jsonl"):
        if path.stem in ("attempts", "verifications", "scores", "custom-scores"):
            for line in path.read_text().splitlines():
                header = line.partition(',"record":')[0] + "}"
                assert ResultHeader.model_validate_json(line).model_dump_json() == header


def test_a_saved_key_that_is_no_hash_is_read_as_its_reason():
    def keys(name, stage, result_id):
        run = Run.open(f"runs/{name}")
        return {info.cache_key for id in run.plan for info in getattr(run, stage).tries(result_id(run, id))}

    assert SpecialKey.PUBLISHED_RESOLVED in keys("published", "verifications", Run.verification_result_id)
    assert SpecialKey.OVERRIDDEN in keys("tested", "scores", lambda run, id: run.score_result_id(id, run.judge))
