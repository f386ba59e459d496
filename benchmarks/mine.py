"""Mine tasks from projects, and see whether the reference solves each and the empty patch none.

    python benchmarks/mine.py WORK CLONE... [--test CMD] [--limit 10]

Each project is mined with default settings, and its tasks are then run by the agents `gold` and `none`, with
`--checks none`. A finished project is a line of WORK/rows.jsonl, and is not done again. One that was cut short is mined
afresh, so that its time is whole. PATCHJUDGE_CACHE applies. All the rows in WORK are printed.
"""

import argparse
import json
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

from patchjudge.store import Run
from patchjudge.tasks import load_tasks
from timing import PATCHJUDGE, timed


def measure(clone, options):
    folder = options.work / re.sub(r"\W+", "-", "/".join(clone.parts[-2:]))
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    row, out = {"clone": str(clone), "test": options.test}, folder / "tasks.jsonl"
    flags = [f"--out={out}", f"--limit={options.limit}", *([f"--test={options.test}"] if options.test else [])]
    with timed(row, "mining"), (folder / "log").open("w") as log:
        mined = subprocess.run([*PATCHJUDGE, "mine", clone, *flags], stdout=subprocess.PIPE, stderr=log, text=True)
    tasks = load_tasks(out) if out.exists() else []
    row |= {"status": mined.returncode, "summary": mined.stdout, "tasks": len(tasks), "resolved": {}}
    if tasks:
        agents = ["--agent=gold", "--agent=none", "--checks=none", f"--out={folder / 'run'}"]
        subprocess.run([*PATCHJUDGE, "run", out, *agents], capture_output=True)
        results = Run.open(folder / "run").results()
        row["resolved"] = Counter(f"{result.id.agent}: {result.resolved}" for result in results)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("clones", nargs="*", type=lambda path: Path(path).resolve())
    parser.add_argument("--test")
    parser.add_argument("--limit", type=int, default=10)
    options = parser.parse_args()
    saved = options.work / "rows.jsonl"
    rows = [json.loads(line) for line in saved.read_text().splitlines()] if saved.exists() else []
    for clone in options.clones:
        if not any(row["clone"] == str(clone) for row in rows):
            rows.append(measure(clone, options))
            with saved.open("a") as lines:
                print(json.dumps(rows[-1]), file=lines)
    for row in rows:
        each = row["mining"][1] / max(row["tasks"], 1)
        print(f"{row['clone']}: {row['tasks']} tasks, {each:.1f} processor seconds each; {dict(row['resolved'])}")
        print(row["summary"])


if __name__ == "__main__":
    main()
