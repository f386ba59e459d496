"""Seconds that one attempt costs in a warm native environment, beyond its bare tests.

    python benchmarks/native_overhead.py TASKS ID... [--repeats N]

The bare tests are the task's test command, timed in a sandbox that is already open and patched. The attempt is all of
`Verifier.verify`, on the reference with a line of mail before it, so that no saved control run stands in for it.
"""

import argparse
import time
from statistics import median

from patchjudge.config import load_settings
from patchjudge.records.verification import Outcome
from patchjudge.sandbox import environment_for
from patchjudge.tasks import load_tasks
from patchjudge.tasks.selection import choose
from patchjudge.verify import Verifier
from patchjudge.verify.commands import command_for


def bare(task, environment):
    command = command_for(task, environment.info, as_written=False).text
    with environment.open() as sandbox:
        for patch in (task.reference, task.test_patch):
            sandbox.write(f"{sandbox.scratch}/patch", patch.read())
            assert sandbox.run(f"git apply {sandbox.scratch}/patch").ok
        started = time.perf_counter()
        sandbox.run(command)
        return time.perf_counter() - started


def attempt(task, verifier):
    started = time.perf_counter()
    verification = verifier.verify(b"Subject: a fix\n\n" + task.reference.read())
    assert verification.outcome is Outcome.PASSED, verification
    return time.perf_counter() - started, verification.seconds["tests"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks")
    parser.add_argument("ids", nargs="+")
    parser.add_argument("--repeats", type=int, default=9)
    options = parser.parse_args()
    settings = load_settings(sandbox="native", checks="none")
    for task in choose(load_tasks(options.tasks), options.ids):
        with environment_for(task, settings) as environment, Verifier(task, environment, settings) as verifier:
            attempt(task, verifier)
            rounds = [(bare(task, environment), *attempt(task, verifier)) for _ in range(options.repeats)]
        tests, whole, _ = map(median, zip(*rounds, strict=True))
        outside = median(total - inside for _, total, inside in rounds)
        print(f"{task.instance_id}: bare {tests:.3f} s, attempt {whole:.3f} s ({whole / tests:.2f}x)")
        print(f"  difference {whole - tests:+.3f} s; {outside:.3f} s of an attempt is outside its test run")


if __name__ == "__main__":
    main()
