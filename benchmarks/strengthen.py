"""Measure `strengthen` on the labelled passing patches of DATA/proofs, natively.

    python benchmarks/strengthen.py blind DATA WORK --half check -- --model NAME --judge-model OTHER ...
    python benchmarks/strengthen.py seen  DATA WORK --half check -- --model NAME --judge-model OTHER ...
    python benchmarks/strengthen.py grade DATA WORK --half check [--checks FILE]

`blind` and `seen` run the command, without and with --from, and pass it what follows `--`. The model never sees the
proofs' tests or labels. `grade` runs only the kept tests on each patch, with the code of the `extra-tests` check, and
writes WORK/rows.jsonl. FILE has a row for each patch with `instance_id`, `agent` and `sent_back`, from the default
checks. All three go on where they stopped. PATCHJUDGE_CLONES and PATCHJUDGE_CACHE apply.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

from checks import from_proofs
from patchjudge import pipeline
from patchjudge.config import load_settings
from patchjudge.diff import parse
from patchjudge.records.attempt import Attempt, Prediction
from patchjudge.records.base import as_bytes, digest
from patchjudge.records.verification import Outcome, TouchedFile, Verification
from patchjudge.sandbox import environment_for
from patchjudge.tasks import load_tasks, with_extra_tests
from patchjudge.verify.checks.assertions import how_it_failed
from patchjudge.verify.checks.context import CheckContext
from patchjudge.verify.checks.extra_tests import ExtraTests
from patchjudge.verify.checks.task_cache import TaskCache
from patchjudge.verify.controls import Controls
from patchjudge.verify.runner import TestRunner


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def strengthen(options, tasks, patches, flags):
    command = [sys.executable, "-m", "patchjudge", "strengthen", options.data / "tasks/verified.parquet", *flags]
    command += ["--sandbox=native", f"--work={options.work / 'run'}", f"--out={options.work / options.step}.jsonl"]
    if options.step == "seen":
        predictions = (
            Prediction(instance_id=task, agent=agent, attempt=Attempt(patch=patch), resolved=True)
            for task, agent, _, patch in patches
        )
        pipeline.evaluate(tasks, predictions, out=options.work / "patches", tests=False, workers=1)
        command.append(f"--from={options.work / 'patches'}")
    sys.exit(subprocess.run([*command, *(f"-i{task.instance_id}" for task in tasks)], check=False).returncode)


def grade(task, patches):
    """For each patch, the kept tests that it fails."""
    settings = load_settings(sandbox="native")
    with environment_for(task, settings) as environment:
        runner = TestRunner(task, environment, settings)
        cache = TaskCache(Controls(runner, "", lambda key: []))
        tests = ExtraTests(cache)
        assert tests.trusted, f"the reference of {task.instance_id} passes none of its tests"
        for agent, patch in patches:
            files = [TouchedFile(path=file.path, before=None, after=None) for file in parse(as_bytes(patch)).files]
            context = CheckContext(cache, as_bytes(patch), Verification(outcome=Outcome.PASSED, files=files))
            with runner.patched(context.patch) as (_, applied):
                assert applied.ok, f"the patch of {agent} for {task.instance_id} does not apply"
            failing = tests.failure(context)
            failed = (tests.functions[id] for id in failing.ids if id in tests.functions)
            how = {f"{f.path}::{t.name}": how_it_failed(f, t, failing.results, failing.log)[1] for f, t in failed}
            yield agent, how
        runner.close()


def grade_all(options, tasks, patches):
    file = next(path for name in ("seen", "blind") if (path := options.work / f"{name}.jsonl").exists())
    saved = options.work / "failures.jsonl"
    known = {(row["key"], row["agent"]): row["failed"] for row in read(saved)}
    rows = []
    for task in with_extra_tests(tasks, file):
        key, own = digest(task), [each[1:] for each in patches if each[0] == task.instance_id]
        waiting = [(agent, patch) for agent, _, patch in own if (key, agent) not in known]
        for agent, failed in grade(task, waiting) if waiting and task.extra_test_patch else ():
            known[key, agent] = failed
            with saved.open("a") as lines:
                print(json.dumps({"key": key, "agent": agent, "failed": failed}), file=lines)
        for agent, label, _ in own:
            failed = known.get((key, agent), {})
            caught = {"blind": any("_blind_" in test.partition("::")[0] for test in failed), "seen": bool(failed)}
            rows.append({"instance_id": task.instance_id, "agent": agent, "label": label, **caught, "failed": failed})
    (options.work / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return rows


def report(options, rows):
    checks = {(row["instance_id"], row["agent"]): row["sent_back"] for row in read(options.checks or Path("/absent"))}
    counts = defaultdict(Counter)
    for row in rows:
        sent_back = checks.get((row["instance_id"], row["agent"]))
        joined = {
            "checks": sent_back,
            "checks, blind": sent_back or row["blind"],
            "checks, seen": sent_back or row["seen"],
        }
        found = {"patches": True, "blind": row["blind"], "seen": row["seen"], "checks ran": sent_back is not None}
        counts[row["label"]].update({name: int(bool(value)) for name, value in (found | joined).items()})
    for label, count in sorted(counts.items()):
        print(label, dict(count))
    for name in ("blind", "seen"):
        if tasks := read(options.work / f"{name}.jsonl"):
            tests = [test for task in tasks for test in task["tests"]]
            dropped = Counter(
                " ".join(test["reason"].split()[:5]).partition(":")[0] for test in tests if not test["kept"]
            )
            print(f"{name}: {len(tasks)} tasks, {len(tests)} tests, {len(tests) - dropped.total()} kept", dict(dropped))
            for part in ("calls", "input_tokens", "output_tokens"):
                values = [task["usage"][part] for task in tasks]
                print(f"  {part} a task: median {statistics.median(values):,.0f}, most {max(values):,}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["blind", "seen", "grade"])
    parser.add_argument("data", type=Path, help="a folder with tasks/verified.parquet, agents/ and proofs/")
    parser.add_argument("work", type=Path)
    parser.add_argument("--half", choices=["tune", "check"], default="tune")
    parser.add_argument("--filter", default="", help="a regular expression for the tasks' ids")
    parser.add_argument("--checks", type=Path, metavar="FILE")
    cut = [*sys.argv, "--"].index("--")
    options = parser.parse_args(sys.argv[1:cut])

    patches = [each for each in from_proofs(options) if re.search(options.filter, each[0])]
    ids = {task for task, *_ in patches}
    tasks = [task for task in load_tasks(options.data / "tasks/verified.parquet") if task.instance_id in ids]
    options.work.mkdir(parents=True, exist_ok=True)
    if options.step == "grade":
        report(options, grade_all(options, tasks, patches))
    else:
        strengthen(options, tasks, patches, sys.argv[cut + 1 :])


if __name__ == "__main__":
    main()
