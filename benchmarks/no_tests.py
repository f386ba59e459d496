"""`eval --no-tests`, saved and with nothing cached, beside a process that only parses the patches with unidiff.

python benchmarks/no_tests.py TASKS PREDICTIONS... [--rounds 3]
"""

import argparse
import statistics
import sys
import tempfile

from timing import PATCHJUDGE, cost

PARSE_ONLY = """
import json, sys, unidiff
for path in sys.argv[1:]:
    for line in open(path):
        try:
            unidiff.PatchSet(json.loads(line)["model_patch"] or "")
        except Exception:
            pass
"""

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("tasks")
parser.add_argument("predictions", nargs="+")
parser.add_argument("--rounds", type=int, default=3)
options = parser.parse_args()
tasks, predictions = options.tasks, options.predictions
ours, theirs = [], []
for _ in range(options.rounds):
    theirs.append(cost([sys.executable, "-c", PARSE_ONLY, *predictions]))
    with tempfile.TemporaryDirectory() as out:
        ours.append(cost([*PATCHJUDGE, "eval", tasks, *predictions, "--no-tests", "--out", out]))
for clock in ("seconds", "processor_seconds"):
    whole, parse = (statistics.median(getattr(each, clock) for each in side) for side in (ours, theirs))
    print(f"{clock}: eval --no-tests {whole:.1f}, unidiff alone {parse:.2f}: {whole / parse:.1f} times as long")
