"""Grade official tasks in the native sandbox: the controls, then real patches against their published outcomes.

    python benchmarks/native.py controls  DATA RUN --filter REGEX
    python benchmarks/native.py agreement DATA RUN --filter REGEX --tasks 60 --per-task 12

Both add to the same run folder, and go on where they stopped. PATCHJUDGE_CLONES and PATCHJUDGE_CACHE apply.
"""

import argparse
import json
import random
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

from patchjudge.records.verification import Outcome
from patchjudge.store import Run
from patchjudge.tasks import load_tasks, read_outcomes, read_predictions
from patchjudge.tasks.selection import choose

REFERENCE = "reference"
TRUSTED_SOURCES = ("official", "harness-logs")


def evaluate(options, rows):
    file = options.run.with_name(f"{options.run.name}-{options.stage}.jsonl")
    names = ("model_name_or_path", "instance_id", "model_patch")
    file.write_text("".join(json.dumps(dict(zip(names, row, strict=True))) + "\n" for row in rows))
    command = [sys.executable, "-m", "patchjudge", "eval", options.data / "tasks/verified.parquet", file]
    flags = ["--sandbox=native", "--checks=none", f"--out={options.run}", f"--workers={options.workers}"]
    if not options.report_only:
        subprocess.run([*command, *flags], stdout=sys.stderr, check=False)
    return [result for result in Run.open(options.run).results() if result.verification]


def controls(options, tasks):
    """A reference that is `passed` has passed both controls: a task whose empty patch passes is an `error`."""
    results = evaluate(options, [(REFERENCE, task.instance_id, task.reference.text()) for task in tasks])
    passed, total = Counter(), Counter()
    for result in (result for result in results if result.id.agent == REFERENCE):
        verification = result.verification
        total[result.task.repo] += 1
        passed[result.task.repo] += verification.outcome is Outcome.PASSED
        environment = verification.environment and verification.environment.description
        detail = verification.failure.message if verification.failure else environment
        row = (result.id.instance_id, verification.outcome, verification.seconds.get("tests"), repr(detail))
        print(*row, sep="\t")
    for repo in sorted(total):
        print(f"# {repo}: {passed[repo]} of {total[repo]}")
    print(f"# all: {passed.total()} of {total.total()}")


def published(data):
    """For each task, its distinct patches, each with the first agent that made it and that agent's outcome."""
    patches = defaultdict(dict)
    for entry in json.loads((data / "agents/index.json").read_text()):
        if entry["outcome_source"] in TRUSTED_SOURCES:
            folder = data / "agents" / entry["agent"]
            outcomes = read_outcomes(folder / "results.json")
            for prediction in read_predictions(folder / "all_preds.jsonl"):
                resolved, patch = outcomes.get(prediction.agent, prediction.instance_id), prediction.attempt.patch
                if resolved is not None and patch and patch.read().strip():
                    patches[prediction.instance_id].setdefault(patch.text(), (entry["agent"], resolved))
    return patches


def quickest(run, wanted, count):
    """Tasks that pass their controls: the quickest of each repository, in turn."""
    by_repo = defaultdict(list)
    for result in run.results():
        passed = result.verification and result.verification.outcome is Outcome.PASSED
        if passed and result.id.agent == REFERENCE and result.id.instance_id in wanted:
            by_repo[result.task.repo].append((result.verification.seconds["tests"], result.id.instance_id))
    ranked = [
        (seconds * (rank + 1), id) for listed in by_repo.values() for rank, (seconds, id) in enumerate(sorted(listed))
    ]
    return [id for _, id in sorted(ranked)[:count]]


def agreement(options, tasks):
    patches = published(options.data)
    rows = []
    for id in quickest(Run.open(options.run), patches.keys() & {task.instance_id for task in tasks}, options.tasks):
        for patch in random.Random(id).sample(list(patches[id]), len(patches[id]))[: options.per_task]:
            rows.append((patches[id][patch][0], id, patch))
    expected = {(agent, id): resolved for id in patches for agent, resolved in patches[id].values()}
    results = [result for result in evaluate(options, rows) if result.id.agent != REFERENCE]
    tally = Counter()
    for result in results:
        verification, theirs = result.verification, expected[result.id.agent, result.id.instance_id]
        tally["published as resolved"] += theirs
        tally["agree by the official rule"] += verification.swebench_resolved == theirs
        tally["agree by the outcome"] += verification.outcome.resolved == theirs
        if {verification.swebench_resolved, verification.outcome.resolved} != {theirs}:
            ours = (verification.outcome, verification.swebench_resolved)
            print(result.id.instance_id, result.id.agent, f"published {theirs}", *ours, sep="\t")
    print(f"# {len(results)} patches on {len({result.id.instance_id for result in results})} tasks: {dict(tally)}")
    print(f"# {dict(Counter(result.task.repo for result in results))}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stage", choices=["controls", "agreement"])
    parser.add_argument("data", type=Path, help="a folder with tasks/verified.parquet and agents/")
    parser.add_argument("run", type=Path)
    parser.add_argument("--filter", required=True, help="a regular expression for the tasks' ids")
    parser.add_argument("--tasks", type=int, default=60)
    parser.add_argument("--per-task", type=int, default=12)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--report-only", action="store_true", help="print what the run folder holds, and run nothing")
    options = parser.parse_args()
    tasks = choose(load_tasks(options.data / "tasks/verified.parquet"), None, options.filter)
    {"controls": controls, "agreement": agreement}[options.stage](options, tasks)


if __name__ == "__main__":
    main()
