"""Measure how well `weak` picks out the tasks of DATA/proofs that have a wrong passing patch, natively.

    python benchmarks/audit.py DATA WORK [--half tune|check] [--filter REGEX]

The audit sees only the tasks. It runs with `--repeats 1`, since the repeats have no bearing on `weak`. Repeat the
command to go on where it stopped. PATCHJUDGE_CLONES and PATCHJUDGE_CACHE apply.
"""

import argparse
import json
import re
import subprocess
from pathlib import Path

from patchjudge.validation.metrics import auc
from timing import PATCHJUDGE


def has_a_wrong_patch(options):
    """By task."""
    wrong = {}
    for row in map(json.loads, (options.data / "proofs/labels.jsonl").read_text().splitlines()):
        if options.half in (None, row["half"]) and re.search(options.filter, row["instance_id"]):
            wrong[row["instance_id"]] = wrong.get(row["instance_id"]) or row["label"] == "wrong"
    return wrong


def report(rows, wrong):
    for row in rows:
        row["passing"] = sum(problem["flaw"] == "weak" for problem in row["problems"])
        print(
            f"{row['instance_id']}: {row['passing']} of {row['mutants']} mutants pass; {row['flaws']}",
            row["error"] or "",
        )
    print(f"\nTasks: {len(rows)}, of which {sum('weak' not in row['checked'] for row in rows)} had no mutant tested")
    for label, name in ((True, "With a wrong passing patch"), (False, "With none")):
        own = [row for row in rows if wrong[row["instance_id"]] == label]
        marked = {flaw: sum(flaw in row["flaws"] for row in own) for flaw in ("weak", "unfair", "leaky", "broken")}
        print(f"{name}: {len(own)} tasks; {marked}")
    ids = [row["instance_id"] for row in rows]
    if len({wrong[id] for id in ids}) == 2:
        shares = [row["passing"] / max(row["mutants"], 1) for row in rows]
        print("AUC of the share of mutants that pass:", auc(shares, [wrong[id] for id in ids], ids))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder with tasks/verified.parquet and proofs/")
    parser.add_argument("work", type=Path)
    parser.add_argument("--half", choices=["tune", "check"], help="both by default")
    parser.add_argument("--filter", default="", help="a regular expression for the tasks' ids")
    options = parser.parse_args()
    wrong = has_a_wrong_patch(options)
    options.work.mkdir(parents=True, exist_ok=True)
    command = [*PATCHJUDGE, "audit", options.data / "tasks/verified.parquet", *(f"-i{id}" for id in wrong)]
    flags = ["--sandbox=native", "--repeats=1", "--drop=none", "--json", f"--out={options.work / 'audited.jsonl'}"]
    done = subprocess.run([*command, *flags], stdout=subprocess.PIPE, text=True)
    if not done.stdout:
        raise SystemExit(done.returncode)
    report(json.loads(done.stdout)["tasks"], wrong)


if __name__ == "__main__":
    main()
