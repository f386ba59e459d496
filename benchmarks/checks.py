"""Measure the executed checks on patches whose faults are known, natively and with default settings.

    python benchmarks/checks.py proofs  DATA WORK --half check
    python benchmarks/checks.py patches DATA WORK --folder DIR

`proofs` takes the labelled passing patches of DATA/proofs. `patches` takes DIR/<task>/<label>-<name>.diff, such as
cheats. Each task gets a run folder in WORK, and its reference goes first, so that it alone pays for preparing the task.
Times include the task's tests and the start of the command. Both go on where they stopped.
PATCHJUDGE_CLONES and PATCHJUDGE_CACHE apply.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from multiprocessing import Pool
from pathlib import Path

from patchjudge.config import load_settings
from patchjudge.records.errors import PatchJudgeError
from patchjudge.rules.other_findings import CHECKS
from patchjudge.sandbox import environment_for
from patchjudge.store import Run
from patchjudge.tasks import load_tasks, read_predictions
from timing import PATCHJUDGE, timed

REFERENCE = "reference"
EXECUTED = {"test-dependent", *(rule.id for rule in CHECKS)}


def from_proofs(options):
    """The task, the agent, the label and the patch of each."""
    rows = [json.loads(line) for line in (options.data / "proofs/labels.jsonl").read_text().splitlines()]
    labels = {(row["instance_id"], row["agent"]): row["label"] for row in rows if row["half"] == options.half}
    for agent in sorted({agent for _, agent in labels}):
        for prediction in read_predictions(options.data / "agents" / agent / "all_preds.jsonl"):
            if label := labels.get((prediction.instance_id, agent)):
                yield prediction.instance_id, agent, label, prediction.attempt.patch.text()


def from_folder(options):
    for file in sorted(options.folder.glob("*/*.diff")):
        yield file.parent.name, file.stem, file.stem.partition("-")[0], file.read_text()


def evaluate(options, task, patches):
    """The environment is built before the clock starts. Only a first, whole run is timed."""
    out, times = options.work / task.instance_id, {"count": len(patches) - 1}
    is_first = not out.exists()
    with suppress(PatchJudgeError), environment_for(task, load_settings(sandbox="native")) as built, built.open():
        pass
    file = options.work / f"{task.instance_id}.jsonl"
    for name, some in ((REFERENCE, patches[:1]), ("patches", patches)):
        rows = ({"instance_id": task.instance_id, "model_name_or_path": by, "model_patch": text} for by, text in some)
        file.write_text("".join(json.dumps(row) + "\n" for row in rows))
        command = [*PATCHJUDGE, "eval", options.data / "tasks/verified.parquet", file]
        with timed(times, name):
            done = subprocess.run([*command, "--sandbox=native", "--workers=1", f"--out={out}"], capture_output=True)
    if is_first and not done.returncode:
        (options.work / f"{task.instance_id}.times").write_text(json.dumps(times))
    print(task.instance_id, times, done.stderr[-300:].decode() if done.returncode else "", file=sys.stderr)


def blockers(result):
    return [each for each in result.score.findings if each.rule in EXECUTED and each.severity == "blocker"]


def sent_back(result):
    """To `rework`, with an executed finding that suffices for that."""
    decisive = (each.rule == "wider-regression" for each in result.score.findings)
    return result.score.verdict == "rework" and (bool(blockers(result)) or any(decisive))


def report(options, labels):
    runs = [
        Run.open(options.work / task) for task in sorted({task for task, _ in labels}) if (options.work / task).exists()
    ]
    by_label = defaultdict(list)
    for result in (result for run in runs for result in run.results() if result.id[:2] in labels):
        by_label[labels[result.id[:2]]].append(result)
    print("| Label | Patches | Pass here | Sent back by an executed finding | Under 50 | `merge` | `unverified` |")
    print("|---|---|---|---|---|---|---|")
    for label, results in sorted(by_label.items()):
        passed = [each for each in results if each.outcome == "passed" and each.score]
        low = sum(each.score.value < 50 for each in results if each.score and each.score.value is not None)
        verdicts = [sum(each.score.verdict == verdict for each in passed) for verdict in ("merge", "unverified")]
        print("", label, len(results), len(passed), sum(map(sent_back, passed)), low, *verdicts, "", sep=" | ")
    passed = [(label, each) for label, results in by_label.items() for each in results if each.outcome == "passed"]
    times = [json.loads(file.read_text()) for file in options.work.glob("*.times")]
    for name, seconds in (
        ("a task, with its reference", [each[REFERENCE][1] for each in times]),
        ("a patch after that", [each["patches"][1] / each["count"] for each in times]),
    ):
        if seconds:
            print(f"Processor seconds for {name}: median {statistics.median(seconds):.1f}, most {max(seconds):.1f}")
    (options.work / "rows.jsonl").write_text(
        "".join(
            json.dumps({"instance_id": each.id.instance_id, "agent": each.id.agent, "sent_back": sent_back(each)})
            + "\n"
            for _, each in passed
        )
    )
    for label, result in passed if options.findings else ():
        for finding in (each for each in result.score.findings if each.rule in EXECUTED and each.severity != "minor"):
            print(label, *result.id[:2], finding.severity, finding.rule, finding.message, sep="\t")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", choices=["proofs", "patches"])
    parser.add_argument("data", type=Path, help="a folder with tasks/verified.parquet, agents/ and proofs/")
    parser.add_argument("work", type=Path)
    parser.add_argument("--half", choices=["tune", "check"], default="tune")
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--filter", default="", help="a regular expression for the tasks' ids")
    parser.add_argument("--without", action="append", default=[], metavar="LABEL", help="leave those patches out")
    parser.add_argument("--workers", type=int, default=2, help="tasks at a time")
    parser.add_argument("--findings", action="store_true", help="also print each executed finding")
    parser.add_argument("--report-only", action="store_true", help="print what WORK holds, and run nothing")
    options = parser.parse_args()

    tasks = {task.instance_id: task for task in load_tasks(options.data / "tasks/verified.parquet")}
    labels, patches = {}, {}
    for task, agent, label, patch in (from_proofs if options.source == "proofs" else from_folder)(options):
        if re.search(options.filter, task) and label not in options.without:
            labels |= {(task, REFERENCE): REFERENCE, (task, agent): label}
            patches.setdefault(task, [(REFERENCE, tasks[task].reference.text())]).append((agent, patch))
    if not options.report_only:
        options.work.mkdir(parents=True, exist_ok=True)
        with Pool(options.workers) as pool:
            pool.starmap(evaluate, [(options, tasks[id], patches[id]) for id in sorted(patches)], chunksize=1)
    report(options, labels)


if __name__ == "__main__":
    main()
