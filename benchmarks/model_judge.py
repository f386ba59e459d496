"""How close `eval --no-tests --judge-model` comes to the ideal, against a server that answers in a fixed time.

python benchmarks/model_judge.py                      # one-line patches: the harness alone
python benchmarks/model_judge.py TASKS AGENTS_FOLDER  # real patches: the rules' time too
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from patchjudge.tasks import load_tasks
from patchjudge.validation import sources
from patchjudge.validation.examples import distinct
from patchjudge.validation.study import sample

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.model_server import ModelServer, verdict
from support.repos import BUGGY, FIX, patch

JUDGEMENTS, IN_FLIGHT, REPLY_SECONDS = 500, 32, 0.2
IDEAL = JUDGEMENTS * REPLY_SECONDS / IN_FLIGHT


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def made_up(folder):
    ids = [f"calc-{number}" for number in range(JUDGEMENTS)]
    tasks = [{"instance_id": id, "problem_statement": f"`add` subtracts ({id}).", "patch": FIX} for id in ids]
    patches = [(id, patch("calc.py", BUGGY, BUGGY.replace("a - b", f"a + b + {n}"))) for n, id in enumerate(ids)]
    return write(folder / "tasks.jsonl", tasks), patches


def real(tasks, agents):
    by_id = {task.instance_id: task for task in load_tasks(tasks)}
    examples = sample(distinct(sources.read(sources.local(agents), by_id).examples), JUDGEMENTS, seed=0)
    return tasks, [(each.task.instance_id, each.patch.decode(errors="surrogateescape")) for each in examples]


def measure(tasks, predictions, out):
    arrivals, reply = [], verdict(delay=REPLY_SECONDS)
    with ModelServer(lambda request: arrivals.append(time.monotonic()) or reply) as server:
        command = [sys.executable, "-m", "patchjudge", "eval", tasks, predictions, "--no-tests", "--out", out]
        command += ["--judge-model", "scripted", "--judge-url", server.url, "--set", f"judge_concurrency={IN_FLIGHT}"]
        command += ["--set", "judge_window=1000000"]
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
        subprocess.run(command, check=True, capture_output=True)
        whole, after = time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    if len(arrivals) != JUDGEMENTS or server.most_in_flight > IN_FLIGHT:
        sys.exit(f"{len(arrivals)} calls, at most {server.most_in_flight} at a time: that is not the benchmark")
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return whole, arrivals[-1] + REPLY_SECONDS - arrivals[0], cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="*", type=Path, metavar="TASKS AGENTS_FOLDER")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tasks, patches = real(*arguments.data) if arguments.data else made_up(folder)
        predictions = write(folder / "agent.jsonl", ({"instance_id": id, "model_patch": text} for id, text in patches))
        runs = [measure(tasks, predictions, folder / f"run-{number}") for number in range(arguments.repeats)]
    titles = ("whole command", "first request to last reply", "processor time")
    for title, seconds in zip(titles, map(statistics.median, zip(*runs, strict=True)), strict=True):
        print(f"{title}: {seconds:.2f} s, {seconds / IDEAL:.2f} times the ideal of {IDEAL:.3f} s")


if __name__ == "__main__":
    main()
