"""Test the same patches with `patchjudge eval` and with SWE-bench's harness, and compare verdicts and wall times.

    python benchmarks/harness.py TASKS AGENT_FOLDER... --work DIR [--side SIDE]... [-i ID]... [--workers N]

TASKS is a JSONL file of official tasks whose images are on this machine. Each agent folder holds all_preds.jsonl
and, if its outcomes were published, results.json. Each side is timed task by task, as one command that includes its
start-up, and saved in DIR. Without --side, the saved sides are only compared.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

# The harness takes one patch per task and process. This gives it all of a task's patches in one process, so that it
# pays for its imports once, as PatchJudge does.
HARNESS = """
import json, sys
from swebench.harness import docker_utils, run_evaluation as harness
work, workers, wait = json.load(open(sys.argv[1])), int(sys.argv[2]), sys.argv[3]
if wait == "0":
    run = docker_utils.subprocess.run
    docker_utils.subprocess.run = lambda argv, **rest: run([w.replace("--time=15", "--time=0") for w in argv], **rest)
spec, client = harness.make_test_spec(work["task"]), harness._docker_client()
jobs = [(spec, row, client, str(n), 1800) for n, row in enumerate(work["predictions"]) if row["model_patch"]]
harness.run_threadpool(harness.run_instance, jobs, workers)
"""


def run_harness(task, predictions, folder, workers, wait):
    (folder / "work.json").write_text(json.dumps({"task": task, "predictions": predictions}))
    seconds = timed([sys.executable, "-c", HARNESS, "work.json", workers, wait], folder)
    reports = {path.parts[-3]: json.loads(path.read_text()) for path in folder.glob("logs/**/report.json")}
    agents = [row["model_name_or_path"] for row in predictions]
    resolved = {agent: agent in reports and reports[agent][task["instance_id"]]["resolved"] for agent in agents}
    return {"seconds": seconds, "resolved": resolved}


def run_patchjudge(task, predictions, folder, workers, checks):
    from patchjudge.store import Run

    for name, rows in {"tasks.jsonl": [task], "predictions.jsonl": predictions}.items():
        (folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    options = ["--sandbox", "docker", "--checks", checks, "--workers", workers, "--out", "run"]
    seconds = timed([sys.executable, "-m", "patchjudge", "eval", "tasks.jsonl", "predictions.jsonl", *options], folder)
    results = list(Run.open(folder / "run").results())
    return {
        "seconds": seconds,
        "resolved": {result.id.agent: result.outcome == "passed" for result in results},
        "outcomes": {result.id.agent: result.outcome for result in results},
    }


def run_overhead(task, predictions, folder, workers):
    """Attempts one after another, against the test command alone, repeated in one container with warm bytecode."""
    from patchjudge.diff.apply import apply
    from patchjudge.records.settings import Settings
    from patchjudge.sandbox import environment_for
    from patchjudge.tasks import load_tasks
    from patchjudge.verify import Verifier
    from patchjudge.verify.official import EvalScript

    (folder / "tasks.jsonl").write_text(json.dumps(task))
    [task], settings = load_tasks(folder / "tasks.jsonl"), Settings(sandbox="docker", checks="none")
    script, reference = EvalScript.parse(task.eval_script), task.reference.read()
    with environment_for(task, settings) as environment:
        with Verifier(task, environment, settings) as verifier:
            # A note above a patch makes it a new one.
            ours = [seconds_of(verifier.verify, b"Attempt %d\n" % number + reference) for number in range(8)]
        with environment.open() as sandbox:
            apply(sandbox, reference + script.test_patch.encode())
            bare = [seconds_of(sandbox.run, script.variables + script.command) for _ in range(6)]
    return {"attempt": statistics.median(ours[3:]), "bare": statistics.median(bare[1:])}


SIDES = {
    "patchjudge": lambda *work: run_patchjudge(*work, "none"),
    "patchjudge-quick": lambda *work: run_patchjudge(*work, "quick"),
    "swebench": lambda *work: run_harness(*work, "15"),
    "swebench-no-wait": lambda *work: run_harness(*work, "0"),
    "patchjudge-one": lambda task, rows, *rest: run_patchjudge(task, rows[:1], *rest, "none"),
    "swebench-one": lambda task, rows, *rest: run_harness(task, rows[:1], *rest, "15"),
    "overhead": run_overhead,
}
RATIOS = [
    ("patchjudge", "swebench"),
    ("patchjudge", "swebench-no-wait"),
    ("patchjudge-quick", "swebench"),
    ("patchjudge-one", "swebench-one"),
]


def seconds_of(function, *arguments, **options):
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def timed(argv, folder):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with (folder / "output.txt").open("w") as output:
        return seconds_of(subprocess.run, list(map(str, argv)), cwd=folder, env=env, stdout=output, stderr=output)


def read_rows(path):
    return [json.loads(line) for line in path.read_text().split("\n") if line.strip()]


def predictions_by_task(agents):
    found = {}
    for folder in agents:
        for row in read_rows(folder / "all_preds.jsonl"):
            prediction = {"instance_id": row["instance_id"], "model_patch": row["model_patch"] or ""}
            found.setdefault(row["instance_id"], []).append(prediction | {"model_name_or_path": folder.name})
    return found


def compare(saved, agents):
    from patchjudge.tasks import read_outcomes

    ours = saved["patchjudge"]
    verdicts = {(id, agent): value for id in ours for agent, value in ours[id]["resolved"].items()}
    print("outcomes:", dict(Counter(outcome for task in ours.values() for outcome in task["outcomes"].values())))
    published = {path.name: read_outcomes(path / "results.json") for path in agents if (path / "results.json").exists()}
    others = {
        "published": {(id, agent): published[agent].get(agent, id) for id, agent in verdicts if agent in published}
    }
    for side in ("swebench", "swebench-no-wait"):
        others[side] = {(id, a): value for id, task in saved[side].items() for a, value in task["resolved"].items()}
    for name, theirs in others.items():
        shared = [key for key in verdicts if theirs.get(key) is not None]
        print(f"same verdict as {name}: {sum(verdicts[key] == theirs[key] for key in shared)} of {len(shared)}")
        for id, agent in (key for key in shared if verdicts[key] != theirs[key]):
            print(f"  {id} {agent}: {ours[id]['outcomes'][agent]} here, resolved={theirs[id, agent]} there")


def print_times(saved):
    for ours, theirs in RATIOS:
        if ids := saved[ours].keys() & saved[theirs].keys():
            own, other = ([saved[side][id]["seconds"] for id in ids] for side in (ours, theirs))
            ratio = statistics.geometric_mean(other) / statistics.geometric_mean(own)
            print(f"{ours} {sum(own):.0f} s, {theirs} {sum(other):.0f} s: {ratio:.1f}x over {len(ids)} tasks")
    if beyond := [task["attempt"] - task["bare"] for task in saved["overhead"].values()]:
        print(f"beyond the bare tests: median {statistics.median(beyond):.2f} s, most {max(beyond):.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("agents", type=Path, nargs="+")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--side", choices=SIDES, action="append", default=[])
    parser.add_argument("-i", dest="ids", action="append")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    options = parser.parse_args()

    predictions = predictions_by_task(options.agents)
    for task in read_rows(options.tasks):
        id = task["instance_id"]
        for side in options.side if id in (options.ids or [id]) else ():
            folder = options.work / side / id
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            result = SIDES[side](task, predictions[id], folder, options.workers)
            (folder / "result.json").write_text(json.dumps(result))
            print(side, id, {key: round(value, 2) for key, value in result.items() if type(value) is float}, flush=True)

    files = {side: options.work.glob(f"{side}/*/result.json") for side in SIDES}
    saved = {side: {path.parent.name: json.loads(path.read_text()) for path in files[side]} for side in SIDES}
    compare(saved, options.agents)
    print_times(saved)


if __name__ == "__main__":
    main()
