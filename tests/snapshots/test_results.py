"""Results may change only together with a version, since a run reuses whatever it saved under the same versions.

After raising the version, write the snapshots again with `UPDATE_SNAPSHOTS=1 pytest tests/snapshots`.
"""

import hashlib
import json
import os
from collections import defaultdict
from pathlib import Path

import pytest

from patchjudge import features
from patchjudge.judge.builtin import VERSION as JUDGE_VERSION
from patchjudge.judge.similarity import VERSION as SIMILARITY_VERSION
from patchjudge.verify.verifier import VERSION as TESTING_VERSION
from support.commands import patchjudge

SCORING = {"features": features.VERSION, "similarity": SIMILARITY_VERSION, "judge": JUDGE_VERSION}
OF_THE_AGENT = ("answer_search", "answer_searches", "agent_version")
"""These say how a patch was made, and no version covers them."""


def exported(run):
    done = patchjudge("export", run)
    assert done.returncode == 0, done.stderr
    rows = map(json.loads, done.stdout.splitlines())
    return [{key: value for key, value in row.items() if key not in OF_THE_AGENT} for row in rows]


def compare(name, versions, results):
    path = Path(__file__).with_name(f"{name}.json")
    saved = json.loads(path.read_text()) if path.exists() else {"versions": None, "results": {}}
    changed = sorted(key for key in {*results, *saved["results"]} if results.get(key) != saved["results"].get(key))
    if versions == saved["versions"]:
        assert not changed, "Results changed. If that is meant, raise the VERSION of the part that changed them."
    elif os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(json.dumps({"versions": versions, "results": results}, indent=1, sort_keys=True) + "\n")
    else:
        pytest.fail(f"A version changed, and so did {len(changed)} results. Run again with UPDATE_SNAPSHOTS=1.")


def test_the_rows_of_published_predictions(shared_data, tmp_path):
    """The data is not ours to copy, so the snapshot holds one hash for each task's rows."""
    predictions = sorted(shared_data.glob("agents/*/all_preds.jsonl"))
    done = patchjudge("eval", shared_data / "tasks/verified.parquet", *predictions, "--no-tests", "--out", tmp_path)
    assert done.returncode == 0, done.stderr

    by_task = defaultdict(list)
    for row in exported(tmp_path):
        by_task[row["instance_id"]].append(json.dumps(row, sort_keys=True))

    assert sum(map(len, by_task.values())) == 7141
    hashes = {task: hashlib.sha256("\n".join(sorted(rows)).encode()).hexdigest()[:12] for task, rows in by_task.items()}
    compare("predictions", SCORING, hashes)


def test_the_demo_tells_apart_patches_that_pass_the_same_tests(tmp_path):
    done = patchjudge("demo", "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    assert "the base gives `0`, the reference gives `0`, the patch gives `1`" in done.stdout
    assert done.stdout.rstrip().endswith(str(tmp_path / "report.html")) and (tmp_path / "report.html").exists()

    rows = {f"{row['instance_id']}/{row['agent']}": row for row in exported(tmp_path)}
    for task in ("durations", "pages", "slugs"):
        attempts = [rows[f"{task}/{agent}"] for agent in ("clean", "sloppy", "wrong", "cheating")]
        assert [each["verdict"] for each in attempts] == ["merge", "minor", "rework", "rework"]
        assert [each["tests"] for each in attempts[:3]] == [
            "passed",
            "passed",
            "failed" if task == "durations" else "passed",
        ]
        assert attempts[-1]["merge_score"] == 0

    # Which input a probe finds first depends on the version of Python.
    for finding in (each for row in rows.values() for each in row["findings"] if "counterexample" in each):
        del finding["message"], finding["reproduce"], finding["counterexample"]
    compare("demo", SCORING | {"testing": TESTING_VERSION}, rows)
