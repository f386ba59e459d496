"""Processor time of the calls behind `audit`, `mine`, `harbor` and `Reward`, on a small and a large input.

    python benchmarks/calls.py TASKS RUN CLONE [--only TEXT]

No test runs and no model is called, so this is the time that PatchJudge adds to those. Imports are not counted. RUN is
a run of TASKS, and CLONE a Python repository with at least 500 commits.
"""

import argparse
import tempfile
from itertools import islice
from pathlib import Path

from patchjudge.diff.branch import Repository
from patchjudge.interop.harbor import export_tasks
from patchjudge.pipeline.audit import audit
from patchjudge.pipeline.mine.history import PYTEST, History
from patchjudge.records.settings import Settings
from patchjudge.reward import Reward, patch_in
from patchjudge.tasks import load_tasks
from timing import processor_seconds

REPLY = "Perhaps:\n```diff\n--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-a = 1\n+a = 2\n```\n"


def calls(options):
    """By name: the small size, the large size, and a function of a size and an empty folder."""
    tasks = list(load_tasks(options.tasks))
    own_columns = {"eval_script": None, "test_command": "pytest", "repo": str(options.clone.absolute())}
    own = [task.replace(**own_columns, base_commit="HEAD") for task in tasks]
    exported = tempfile.TemporaryDirectory()

    def read_history(size, _):
        with Repository.open(options.clone) as repository:
            list(islice(History(repository, str(options.clone), PYTEST).changes("HEAD", None), size))

    def audited(size, folder, runs=()):
        audit(tasks[:size], out=folder / "out.jsonl", tests=False, from_runs=runs)

    return {
        "audit --no-tests, tasks": (10, 500, audited),
        "audit --no-tests --from, tasks": (10, 500, lambda size, folder: audited(size, folder, [options.run])),
        "mine, changes read": (10, 500, read_history),
        "harbor, tasks": (10, 100, lambda size, _: export_tasks(own[:size], f"{exported.name}/{size}", Settings())),
        "load_tasks of those, tasks": (10, 100, lambda size, _: list(load_tasks(f"{exported.name}/{size}"))),
        "Reward(), tasks": (10, 500, lambda size, _: Reward(tasks[:size], sandbox="native").close()),
        "patch_in, fenced diffs": (10, 100_000, lambda size, _: patch_in(REPLY * size)),
    }


def seconds(call, size):
    with tempfile.TemporaryDirectory() as folder:
        before = processor_seconds()
        call(size, Path(folder))
        return processor_seconds() - before


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks")
    parser.add_argument("run", type=Path)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--only", default="", help="time the calls whose name holds this")
    options = parser.parse_args()
    for name, (*sizes, call) in calls(options).items():
        if options.only in name:
            seconds(call, sizes[0])  # This pays for the imports.
            print(name, *(f"{size:,}: {seconds(call, size):.2f} s" for size in sizes), sep="\t", flush=True)


if __name__ == "__main__":
    main()
