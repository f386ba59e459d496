"""Time and memory for 100,000 attempts beside 10,000. Every patch is made distinct, so that none is scored for free.

python benchmarks/scale.py TASKS PREDICTIONS... [--one-line] [--work DIR] [--command resume]
"""

import argparse
import json
import statistics
import tempfile
from itertools import cycle, islice
from pathlib import Path

from timing import PATCHJUDGE, cost

NOTE = "diff --git a/n.md b/n.md\nnew file mode 100644\n--- /dev/null\n+++ b/n.md\n@@ -0,0 +1 @@\n+{0}\n"
SMALL, LARGE = 10_000, 100_000


def evaluate(options, size, run):
    rows = [json.loads(line) for path in options.predictions for line in path.read_text().splitlines()]
    predictions = run.with_suffix(".jsonl")
    with predictions.open("w") as file:
        for number, row in enumerate(islice(cycle(rows), size)):
            patch = "" if options.one_line else row["model_patch"] or ""
            print(json.dumps(row | {"model_patch": NOTE.format(number) + patch}), file=file)
    return cost([*PATCHJUDGE, "eval", options.tasks, predictions, "--no-tests", "--out", run])


def show(command, small_seconds, large):
    ratio = large.processor_seconds / small_seconds
    size = f"{large.megabytes:4.0f} MB"
    print(f"{command:<7} {large.processor_seconds:5.1f} s of CPU, {ratio:4.1f} times {SMALL:,}'s; {size}", flush=True)


def measure(options, work):
    small, large = work / "small", work / "large"
    if not large.exists():
        work.mkdir(parents=True, exist_ok=True)
        show("eval", evaluate(options, SMALL, small).processor_seconds, evaluate(options, LARGE, large))
    for command in options.commands or ("resume", "report", "export"):
        before, big, after = (cost([*PATCHJUDGE, command, run]) for run in (small, large, small))
        show(command, statistics.mean([before.processor_seconds, after.processor_seconds]), big)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks")
    parser.add_argument("predictions", type=Path, nargs="+")
    parser.add_argument("--one-line", action="store_true", help="replace each patch by one line, for a quicker `eval`")
    parser.add_argument("--work", type=Path, help="keep the two runs here, and use them again")
    parser.add_argument("--command", dest="commands", action="append", choices=["resume", "report", "export"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(options, options.work or Path(scratch))


if __name__ == "__main__":
    main()
