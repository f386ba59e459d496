import json

import pytest
from typer.testing import CliRunner

from patchjudge.cli import app
from patchjudge.judge.weights import FittedWeights
from patchjudge.records.errors import InputError
from patchjudge.records.finding import Finding
from patchjudge.records.settings import Settings
from patchjudge.records.verification import Check, Outcome, Tally, Verification
from patchjudge.validation import Study, validate
from patchjudge.validation.proofs import read_proofs
from support.model_server import ModelServer, verdict
from support.repos import BUGGY, FIX, WRONG_FIX, patch
from support.runs import result, write_run

IDS = [f"calc-{number}" for number in range(24)]
HALVES = dict(zip(IDS, ["tune", "check"] * 12, strict=True))
PATCHES = {
    "right": FIX,
    "turned": patch("calc.py", BUGGY, BUGGY.replace("a - b", "b + a")),
    "lucky": patch("calc.py", BUGGY, BUGGY.replace("a - b", "max(abs(a), 0) + min(int(b), len(str(b)) * 9)")),
    "failing": WRONG_FIX,
}
LABELS = {"right": "no fault found", "turned": "no fault found", "lucky": "wrong"}


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def passed(check, rule):
    return Verification(
        outcome=Outcome.PASSED,
        fail_to_pass=Tally(passed=1),
        checks=(Check(name=check, state="done"),),
        findings=(Finding(rule=rule, severity="blocker", message="m"),) if rule else (),
    )


@pytest.fixture(autouse=True)
def _quick(monkeypatch, tmp_path):
    monkeypatch.setattr("patchjudge.validation.metrics.RESAMPLES", 5)
    monkeypatch.setenv("PATCHJUDGE_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """The runs hold the `check` half. The probes flag 3 of its 12 wrong patches, and the review skips `turned`."""
    folder = tmp_path_factory.mktemp("proofs")
    write(
        folder / "tasks.jsonl",
        [{"instance_id": id, "problem_statement": "`add` subtracts.", "patch": FIX} for id in IDS],
    )
    for agent, text in PATCHES.items():
        write(folder / "agents" / agent / "all_preds.jsonl", [{"instance_id": id, "model_patch": text} for id in IDS])
        write(folder / "agents" / agent / "results.json", [{"resolved": IDS if agent in LABELS else []}])
    rows = [
        {"instance_id": id, "agent": agent, "label": label, "half": half}
        for id, half in HALVES.items()
        for agent, label in LABELS.items()
    ]
    write(folder / "proofs.jsonl", rows)
    held = [id for id in IDS if HALVES[id] == "check"]
    for check, agents, rule, flagged in (
        ("behaviour", LABELS, "changed-behaviour", held[:3]),
        ("review", ("right", "lucky"), "review-regression", held),
    ):
        results = [
            result(
                id, agent, patch=PATCHES[agent], verification=passed(check, agent == "lucky" and id in flagged and rule)
            )
            for id in held
            for agent in agents
        ]
        write_run(folder / "runs" / check, results)
    return folder


def measured(data, settings=None, **options):
    study = Study([str(data / "agents")], data / "tasks.jsonl", proofs=data / "proofs.jsonl", **options)
    return validate(study, settings or Settings(workers=1)).p_correct


def command(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments), "--workers", "1"], catch_exceptions=False)


def test_each_level_is_measured_on_the_patches_that_reached_it(data):
    levels = measured(data, half="check", runs=[data / "runs"])
    counts = {level: (each.scored, each.wrong) for level, each in levels.items()}
    assert counts == {"read": (48, 24), "tested": (36, 12), "probed": (36, 12), "reviewed": (24, 12)}
    assert levels["reviewed"].auc.value == 1


def test_a_run_with_too_many_wrong_patches_is_weighed_to_their_true_share(data, tmp_path):
    clean = [
        result(id, a, patch=PATCHES[a], verification=passed("review", None)) for id in IDS for a in ("right", "lucky")
    ]
    write_run(tmp_path / "run", clean)
    shipped = FittedWeights.read()
    flat = {basis: model.replace(doubts={}) for basis, model in shipped.soundness.items()}
    (tmp_path / "flat.json").write_text(shipped.replace(soundness=flat).text())
    settings = Settings(fitted_weights=tmp_path / "flat.json", workers=1)
    found = measured(data, settings, runs=[tmp_path / "run"])["reviewed"]
    (only,) = found.calibration
    assert only.observed == pytest.approx(2 / 3)
    assert found.calibration_error.value == pytest.approx(only.predicted - 2 / 3)


def test_a_model_is_measured_on_the_proofs_too(data):
    with ModelServer(lambda request: verdict(9)) as server:
        levels = measured(data, Settings(judge_model="m", judge_url=server.url), half="tune")
    assert {level: each.scored for level, each in levels.items()} == {"read": 48, "tested": 36}


def test_the_command_prints_the_levels(data):
    done = command(
        "validate", "--sources", data / "agents", "--tasks", data / "tasks.jsonl", "--proofs", data / "proofs.jsonl"
    )
    assert done.exit_code == 0
    assert "Calibration of p_correct" in done.stdout


def test_a_fit_learns_reading_from_one_half_and_detection_from_the_runs(data, tmp_path):
    labels = ["--proofs", data / "proofs.jsonl", "--half", "tune", "--runs", data / "runs"]
    done = command(
        "fit", data / "tasks.jsonl", data / "agents", *labels, "--out", tmp_path / "w.json", "--cross-validate"
    )
    assert done.exit_code == 0, done.stderr
    fitted = FittedWeights.read(tmp_path / "w.json")
    assert list(fitted.detection["probed"].model_dump().values()) == [3, 9, 0, 24]
    assert list(fitted.detection["reviewed"].model_dump().values()) == [12, 0, 0, 12]
    assert fitted.soundness["issue"].doubts["new-logic"] > FittedWeights.read().soundness["issue"].doubts["new-logic"]
    assert "| p_correct, 24 reviewed, 12 wrong | pooled AUC | 1.000" in done.stdout


@pytest.mark.parametrize(
    ("changes", "half", "message"),
    [
        ([{"label": "bad"}], None, "label is 'bad'"),
        ([{}, {"label": "doubtful"}], None, "already has a different label"),
        ([{"half": "tune"}], "chek", "no proofs whose half is 'chek'"),
        ([{}], "tune", "half"),
    ],
)
def test_bad_proofs_are_refused(tmp_path, changes, half, message):
    rows = [{"instance_id": "calc-1", "agent": "a", "label": "wrong", **each} for each in changes]
    with pytest.raises(InputError, match=message):
        read_proofs(write(tmp_path / "proofs.jsonl", rows), half)


def test_runs_that_hold_nothing_to_measure_are_refused(data, tmp_path):
    with pytest.raises(InputError, match="is a run"):
        measured(data, runs=[data / "agents"])
    write_run(tmp_path / "run", [result(IDS[0])])
    with pytest.raises(InputError, match="holds no checks or review"):
        measured(data, runs=[tmp_path / "run"])
