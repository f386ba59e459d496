"""Damage to a run folder is named, the rest opens, and giving the input again mends it."""

import json
import os
import shutil
from pathlib import Path

import pytest

from patchjudge import pipeline
from patchjudge.records.errors import InputError
from patchjudge.records.model import Message
from patchjudge.store import Run
from support.batches import bare_task, column, prediction
from support.commands import patchjudge
from support.model_server import ModelServer, bash, say
from support.repos import FIX, WRONG_FIX, calc_task

TALK = [Message(role="user", content="Fix it."), Message(role="assistant", content="Done.")]
TASKS = [bare_task("a"), bare_task("b", reference=FIX + "\n")]
PREDICTIONS = [prediction(FIX, "a", resolved=True), prediction(WRONG_FIX, "b", resolved=False, conversation=TALK)]
HARMS = {
    "cut in a line": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "cut at a line's end": lambda path: path.write_bytes(b"".join(path.read_bytes().splitlines(True)[:-1])),
    "overwritten": lambda path: path.write_bytes(path.read_bytes()[:-9] + b"\0" * 8 + b"\n"),
    "emptied": lambda path: path.write_bytes(b""),
    "missing": lambda path: path.unlink(),
}
JOURNALS = ["plan", "tasks", "attempts", "verifications", "scores", "launches", "conversations/*"]


def evaluate(out):
    return pipeline.evaluate(TASKS, PREDICTIONS, out=out, tests=False, workers=1)


def content(run):
    return [(each.row(), each.patch.read(), each.task, list(run.conversation(each.id))) for each in run.results()]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return evaluate(tmp_path_factory.mktemp("sound") / "run")


@pytest.fixture
def folder(sound, tmp_path):
    return Path(shutil.copytree(sound.path, tmp_path / "run"))


def assert_named_and_mended(folder, name, sound, caplog):
    try:
        content(Run.open(folder))
    except InputError as refusal:
        assert "lost 2 of its 2 attempts" in str(refusal)
    assert name in caplog.text
    evaluate(folder)
    caplog.clear()
    assert content(Run.open(folder)) == content(sound)
    assert not caplog.text


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("pattern", [*(f"{name}.jsonl" for name in JOURNALS), "run.json"])
def test_a_damaged_file(folder, sound, caplog, pattern, harm):
    (path,) = folder.glob(pattern)
    HARMS[harm](path)
    assert_named_and_mended(folder, path.name, sound, caplog)


@pytest.mark.parametrize("harm", ["overwritten", "emptied", "missing"])
@pytest.mark.parametrize("blob", [PREDICTIONS[1].attempt.patch, TASKS[1].reference], ids=["patch", "reference"])
def test_a_damaged_blob(folder, sound, caplog, blob, harm):
    HARMS[harm](next(folder.glob(f"blobs/*/{blob.sha256}")))
    assert column(Run.open(folder), "instance_id") == ["a"]
    assert_named_and_mended(folder, blob.sha256, sound, caplog)


@pytest.mark.parametrize("name", ["plan", "tasks", "attempts", "launches"])
def test_a_cut_is_named_in_a_run_that_has_no_inventory(folder, sound, caplog, name):
    (folder / "inventory.json").unlink()
    HARMS["cut at a line's end"](folder / f"{name}.jsonl")
    assert_named_and_mended(folder, f"{name}.jsonl", sound, caplog)


def test_no_command_exits_0_while_an_attempt_is_lost(folder):
    HARMS["cut at a line's end"](folder / "plan.jsonl")
    for command in ("resume", "report", "export"):
        done = patchjudge(command, folder)
        assert (done.returncode, "lost 1 of its 2 attempts" in done.stderr) == (3, True)
    assert json.loads(done.stdout)["instance_id"] == "a"


def test_a_run_that_lost_its_settings_is_not_resumed_with_others(folder):
    (folder / "launches.jsonl").unlink()
    with pytest.raises(InputError, match="lost its settings"):
        pipeline.resume(folder)


@pytest.mark.parametrize(
    ("pattern", "harm"),
    [
        ("checkpoints/*/*/*", "emptied"),
        ("checkpoints/*/checkpoints.jsonl", "cut at a line's end"),
        ("checkpoints/*/checkpoints.jsonl", "missing"),
        ("conversations/*", "overwritten"),
        ("conversations/*", "cut in a line"),
        ("attempts.jsonl", "missing"),
    ],
)
def test_an_agent_whose_saved_steps_are_damaged_hands_in_all_its_work(tmp_path, caplog, pattern, harm):
    options = {"model": "m", "sandbox": "none", "tests": False, "run_max_steps": 1}
    with ModelServer(lambda request: [bash("echo 1 > new.py"), say("Done.")][request.step]) as server:
        run = pipeline.run([calc_task(tmp_path / "repo")], out=tmp_path / "run", model_url=server.url, **options)
        HARMS[harm](next(run.path.glob(pattern)))
        (result,) = pipeline.resume(run.path, run_max_steps=5).results()
    assert "damaged" in caplog.text
    assert (result.attempt.exit_reason, "new.py" in result.patch.text()) == ("finished", True)


def test_imported_records_are_on_the_disk_before_the_plan_names_them(tmp_path, monkeypatch):
    early, fsync = set(), os.fsync

    def watched(descriptor):
        if not (tmp_path / "plan.jsonl").exists():
            early.add(os.fstat(descriptor).st_ino)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", watched)
    evaluate(tmp_path)
    needed = ["blobs/*/*", "blobs/*", "conversations/*", "tasks.jsonl", "attempts.jsonl"]
    assert {path.stat().st_ino for pattern in needed for path in tmp_path.glob(pattern)} <= early
