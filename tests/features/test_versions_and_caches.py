"""What the analysis remembers between patches, and what tells saved scores that they are stale."""

import shutil
from importlib import metadata

from patchjudge import features
from patchjudge.judge import quick_judge
from patchjudge.records.base import Blob
from patchjudge.records.evidence import Evidence
from patchjudge.records.task import Task
from support.sketches import in_total, patch


def test_a_task_is_judged_after_the_folder_that_its_blobs_first_came_from_is_gone(tmp_path):
    fix = patch(in_total("prices = [price for price in prices if price]"))
    tests = patch("@ tests/test_cart.py\n+def test_total():\n+    assert total([None]) == 0")
    task = Task(instance_id="cart", problem_statement="A folder's total is wrong.", reference=fix, test_patch=tests)
    folder = tmp_path / "run"
    folder.mkdir()

    def saved(blob):
        (folder / blob.sha256).write_bytes(blob.read())
        return Blob(blob.sha256, lambda name: (folder / name).read_bytes())

    # An empty patch fills the cache, and needs neither blob yet.
    features.analyse(Evidence(task.replace(reference=saved(task.reference), test_patch=saved(task.test_patch)), b""))
    shutil.move(folder, tmp_path / "moved")

    assert features.analyse(Evidence(task, fix)).findings == ()
    assert quick_judge(task.problem_statement, fix, fix, test_patch=tests).value > 50


def test_another_version_of_ruff_makes_saved_scores_stale(monkeypatch):
    before = quick_judge("The total is wrong.", "").version
    monkeypatch.setattr(metadata, "version", lambda package: "0.0.1")
    features.rules_version.cache_clear()
    try:
        assert quick_judge("The total is wrong.", "").version != before
    finally:
        features.rules_version.cache_clear()
