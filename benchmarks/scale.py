"""Time and memory for 100,000 attempts beside 10,000. Every patch is made distinct, so that none is scored for free.

python benchmarks/scale.py TASKS PREDICTIONS...
"""

import json
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

from timing import PATCHJUDGE, cost

NOTE = "diff --git a/n.md b/n.md\nnew file mode 100644\n--- /dev/null\n+++ b/n.md\n@@ -0,0 +1 @@\n+{0}\n"


def measure(size, tasks, rows):
    with tempfile.TemporaryDirectory() as scratch:
        predictions, run = Path(scratch, "predictions.jsonl"), Path(scratch, "run")
        with predictions.open("w") as file:
            for number, row in enumerate(islice(cycle(rows), size)):
                print(json.dumps(row | {"model_patch": NOTE.format(number) + (row["model_patch"] or "")}), file=file)
        costs = {"eval": cost([*PATCHJUDGE, "eval", tasks, predictions, "--no-tests", "--out", run])}
        return costs | {command: cost([*PATCHJUDGE, command, run]) for command in ("resume", "report", "export")}


tasks, *files = sys.argv[1:]
rows = [json.loads(line) for path in files for line in Path(path).read_text().splitlines()]
small, large = measure(10_000, tasks, rows), measure(100_000, tasks, rows)
for command, big in large.items():
    ratio = big.processor_seconds / small[command].processor_seconds
    print(f"{command:<7} {big.processor_seconds:4.0f} s of CPU, {ratio:4.1f} times 10,000's; {big.megabytes:4.0f} MB")
