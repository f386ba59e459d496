"""Measure `--review` with no reference, on passing patches that are known to be wrong or in which no fault was found.

    python benchmarks/review.py DATA WORK --judge-model NAME --judge-url URL

It draws from DATA/proofs with a fixed seed, as evenly over the tasks as it can, and reviews the patches natively with
`--checks none`. WORK gets rows.jsonl and a run folder for each `--part`. Other options go to `patchjudge eval`. It
goes on where it stopped. PATCHJUDGE_CLONES and PATCHJUDGE_CACHE apply.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
from collections import defaultdict
from itertools import chain, zip_longest
from pathlib import Path

from checks import from_proofs
from patchjudge.store import Run

LABELS = ("wrong", "no fault found")
LEFT_OUT = ("pydata__xarray-3993", "pydata__xarray-3305", "sympy__sympy-13615")
"""They are too slow, or do not build natively."""


def draw(options):
    """For each label, one patch of each task in a random order, then a second of each, until there are enough."""
    chance, drawn = random.Random(options.seed), []
    patches = sorted(each for each in from_proofs(options) if each[0] not in LEFT_OUT)
    for label in LABELS:
        by_task = defaultdict(list)
        for each in patches:
            if each[2] == label:
                by_task[each[0]].append(each)
        groups = [chance.sample(group, len(group)) for group in chance.sample(list(by_task.values()), len(by_task))]
        drawn += list(filter(None, chain(*zip_longest(*groups))))[: options.count]
    # Dealing these out in turn puts the patches of one task in different parts.
    return sorted(chance.sample(drawn, len(drawn)), key=lambda each: each[0])


def evaluate(folder, options, patches, flags):
    file = folder.with_suffix(".jsonl")
    rows = ({"instance_id": task, "model_name_or_path": agent, "model_patch": text} for task, agent, _, text in patches)
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    command = [sys.executable, "-m", "patchjudge", "eval", options.data / "tasks/verified.parquet", file]
    fixed = ["--review", "--set=judge_reference=false", "--checks=none", "--sandbox=native"]
    subprocess.run([*command, *fixed, f"--out={folder}", *flags], check=False)


def report(options, labels):
    runs = [Run.open(header.parent) for header in sorted(options.work.glob("run-*/launches.jsonl"))]
    results = [each for run in runs for each in run.results() if each.id[:2] in labels and each.review]
    with (options.work / "rows.jsonl").open("w") as rows:
        for each in results:
            row = {"instance_id": each.id.instance_id, "agent": each.id.agent, "label": labels[each.id[:2]]}
            row |= {"proven": len(each.review.findings), "opinions": len(each.review.opinions)}
            print(json.dumps(row | {"state": each.review.check.state}), file=rows)
    print("| Label | Patches | Reviewed to the end | Proven wrong | With opinions only |\n|---|---|---|---|---|")
    for label in LABELS:
        reviews = [each.review for each in results if labels[each.id[:2]] == label]
        done = sum(review.check.state == "done" for review in reviews)
        proven = sum(bool(review.findings) for review in reviews)
        doubted = sum(bool(review.opinions and not review.findings) for review in reviews)
        print("", label, list(labels.values()).count(label), done, proven, doubted, "", sep=" | ")
    for name in ("calls", "input_tokens", "output_tokens"):
        if amounts := [getattr(each.review.usage, name) for each in results if each.review.usage.calls]:
            print(f"{name} for a patch: mean {statistics.mean(amounts):,.1f}, most {max(amounts):,}")
    for each in results if options.findings else ():
        for finding in each.review.findings:
            print(f"\n{labels[each.id[:2]]}", *each.id[:2], finding.rule, f"\n{finding.message}\n{finding.reproduce}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder with tasks/verified.parquet, agents/ and proofs/")
    parser.add_argument("work", type=Path)
    parser.add_argument("--half", choices=["tune", "check"], default="check")
    parser.add_argument("--count", type=int, default=20, help="patches of each label")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--part", default="1/1", help="review only part K/N, in which a task's patches are few")
    parser.add_argument("--findings", action="store_true", help="also print each finding")
    parser.add_argument("--report-only", action="store_true", help="print what WORK holds, and run nothing")
    options, flags = parser.parse_known_args()

    patches = draw(options)
    if not options.report_only:
        part, parts = map(int, options.part.split("/"))
        options.work.mkdir(parents=True, exist_ok=True)
        evaluate(options.work / f"run-{part}", options, patches[part - 1 :: parts], flags)
    report(options, {(task, agent): label for task, agent, label, _ in patches})


if __name__ == "__main__":
    main()
