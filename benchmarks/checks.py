"""Measure the executed checks on patches whose faults are known, natively and with default settings.

    python benchmarks/checks.py proofs  DATA WORK --half check
    python benchmarks/checks.py patches DATA WORK --folder DIR

`proofs` takes the labelled passing patches of DATA/proofs. `patches` takes DIR/<task>/<label>-<name>.diff, such as
cheats. Each task gets a run folder in WORK, and its reference goes first, so that it alone pays for preparing the task.
Both go on where they stopped. PATCHJUDGE_CLONES and PATCHJUDGE_CACHE apply.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
from collections import defaultdict
from multiprocessing.pool import ThreadPool
from pathlib import Path

from patchjudge.rules.other_findings import CHECKS
from patchjudge.store import Run
from patchjudge.tasks import load_tasks, read_predictions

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
    file = options.work / f"{task}.jsonl"
    rows = ({"instance_id": task, "model_name_or_path": agent, "model_patch": patch} for agent, patch in patches)
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    command = [sys.executable, "-m", "patchjudge", "eval", options.data / "tasks/verified.parquet", file]
    flags = ["--sandbox=native", "--workers=1", f"--out={options.work / task}"]
    done = subprocess.run([*command, *flags], capture_output=True, text=True, check=False)
    print(task, f"exit {done.returncode}", done.stderr[-300:] if done.returncode else "", file=sys.stderr)


def blockers(result):
    return [each for each in result.score.findings if each.rule in EXECUTED and each.severity == "blocker"]


def sent_back(result):
    """To `rework`, with an executed finding that suffices for that."""
    decisive = (each.rule == "wider-regression" for each in result.score.findings)
    return result.score.verdict == "rework" and (bool(blockers(result)) or any(decisive))


def check_seconds(result):
    return sum(result.verification.seconds.get(check.name, 0) for check in result.verification.checks)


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
    for name, first in (("a task, with its reference", True), ("a patch after that", False)):
        if seconds := [check_seconds(each) for label, each in passed if (label == REFERENCE) == first]:
            print(f"Seconds of checks for {name}: median {statistics.median(seconds):.1f}, most {max(seconds):.1f}")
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

    references = {task.instance_id: task.reference for task in load_tasks(options.data / "tasks/verified.parquet")}
    labels, patches = {}, {}
    for task, agent, label, patch in (from_proofs if options.source == "proofs" else from_folder)(options):
        if re.search(options.filter, task) and label not in options.without:
            labels |= {(task, REFERENCE): REFERENCE, (task, agent): label}
            patches.setdefault(task, [(REFERENCE, references[task].text())]).append((agent, patch))
    if not options.report_only:
        options.work.mkdir(parents=True, exist_ok=True)
        with ThreadPool(options.workers) as pool:
            pool.starmap(evaluate, [(options, *each) for each in sorted(patches.items())], chunksize=1)
    report(options, labels)


if __name__ == "__main__":
    main()
