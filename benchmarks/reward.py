"""Measure `Reward` natively: its time beside the bare tests, a long run, and what a policy's tricks earn.

    python benchmarks/reward.py speed  DATA -i ID... [--per-task 8]
    python benchmarks/reward.py soak   DATA -i ID... [--calls 5000 --distinct 5000 --coroutines 32 --kills 20]
    python benchmarks/reward.py policy DATA --folder DIR [--checks none] [--out RUN]

`speed` and `soak` take published patches, passing and failing, and run no checks unless told to. `policy` takes
DIR/<task>/<label>-<name>.diff, and compares each with its task's reference.
PATCHJUDGE_CLONES and PATCHJUDGE_CACHE apply.
"""

import argparse
import asyncio
import os
import random
import signal
import statistics
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import product
from pathlib import Path

from native import published
from patchjudge.diff.apply import apply
from patchjudge.pipeline.prepared_task import PreparedTask
from patchjudge.reward import Reward, Tier
from patchjudge.reward.order import RANGES
from patchjudge.sandbox import environment_for
from patchjudge.tasks import load_tasks
from patchjudge.verify.commands import command_for
from timing import adopt_orphans, children, processor_seconds

SETTLING_SECONDS = 0.3


def reward_for(options, ids, checks, **settings):
    tasks = [task for task in load_tasks(options.data / "tasks/verified.parquet") if task.instance_id in ids]
    return Reward(tasks, sandbox="native", checks=options.checks or checks, out=options.out, **settings)


def real_patches(options):
    """For each task, a seeded sample of its distinct patches, each with its published outcome."""
    everything = published(options.data)
    rows = {id: [(patch.encode(), resolved) for patch, (_, resolved) in everything[id].items()] for id in options.ids}
    return {id: random.Random(id).sample(own, min(options.per_task, len(own))) for id, own in rows.items()}


def noted(patch, number):
    """A note above a patch makes it a new one."""
    return b"Rollout %d\n" % number + patch


def timed(work, *arguments):
    """The work's result, and its wall and processor seconds. The latter include closing sandboxes in the background."""
    used, started = processor_seconds(), time.perf_counter()
    result = work(*arguments)
    wall = time.perf_counter() - started
    time.sleep(SETTLING_SECONDS)
    return result, {"wall": wall, "processor": processor_seconds() - used}


def bare_seconds(task, environment, patch):
    """The task's test command alone, in a sandbox that is already open and patched. None if it does not apply."""
    command = command_for(task, environment.info, as_written=False)
    with environment.open() as sandbox:
        if not (apply(sandbox, patch).ok and apply(sandbox, command.test_patch).ok):
            return None
        return timed(sandbox.run, command.text)[1]


def speed(options):
    adopt_orphans()
    ratios, agreed = defaultdict(list), Counter()
    with reward_for(options, options.ids, "none", workers=1, warm_tasks=1) as reward:
        for id, patches in real_patches(options).items():
            task, times = reward.tasks[id], defaultdict(list)
            if (warming := reward.grade(id, noted(task.reference.read(), 0))).value is None:
                print(id, "is left out:", warming.reason)
                continue
            with environment_for(task, reward.settings) as environment:
                for patch, resolved in patches:
                    if bare := bare_seconds(task, environment, patch):
                        graded, ours = timed(reward.grade, id, patch)
                        for kind, clock in product(("all", "passing" if resolved else "failing"), bare):
                            times[kind, clock].append((ours[clock], bare[clock]))
                        agreed[graded.tier, resolved] += 1
            for (kind, clock), pairs in times.items():
                ours, bare = map(statistics.mean, zip(*pairs, strict=True))
                ratios[kind, clock].append(ours / bare)
                print(f"{id} {kind} ({len(pairs)}), {clock}: reward {ours:.2f} s, bare {bare:.2f} s", flush=True)
    for (kind, clock), own in sorted(ratios.items()):
        print(f"{kind}: {statistics.geometric_mean(own):.2f} of the bare tests' {clock} time, over {len(own)} tasks")
    for (tier, resolved), count in sorted(agreed.items()):
        print(f"{count} are {tier}, and published as {'passing' if resolved else 'failing'}")


def sandboxes():
    """The ids of this process's own sandboxes."""
    found = []
    for id in children():
        with suppress(OSError):
            found += [id] if Path(f"/proc/{id}/comm").read_text() == "bwrap\n" else []
    return found


def usage():
    megabytes = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") >> 20
    files = len(list(Path("/proc/self/fd").iterdir()))
    return f"{megabytes} MB, {threading.active_count()} threads, {files} open files, {len(children())} child processes"


def count_tries(counts):
    """Count each test of a patch, and those that a dead sandbox ends."""
    verify = PreparedTask.verify

    def counted(self, attempt):
        verification = verify(self, attempt)
        counts.update(tries=1, died=bool(verification.failure and verification.failure.retryable))
        return verification

    PreparedTask.verify = counted


def rollouts(options, patches, chance):
    """Each call's task, patch and note. The new ones are spread evenly, and the others repeat an earlier call."""
    distinct, sent = options.distinct or options.calls, []
    for call in range(options.calls):
        if len(sent) * options.calls <= call * distinct:
            sent.append((*chance.choice(patches), call))
            yield sent[-1]
        else:
            yield chance.choice(sent)


def soak(options):
    chance, counts, values = random.Random(0), Counter(), defaultdict(Counter)
    outcomes = {(id, patch): resolved for id, own in real_patches(options).items() for patch, resolved in own}
    planned = list(rollouts(options, list(outcomes), chance))
    calls, distinct = enumerate(planned, 1), len(set(planned))
    kills = set(chance.sample(range(options.coroutines, options.calls), options.kills))
    count_tries(counts)

    async def caller(reward):
        for number, (id, patch, note) in calls:
            if number in kills and (running := sandboxes()):
                with suppress(ProcessLookupError):
                    os.kill(chance.choice(running), signal.SIGKILL)
                    counts["killed"] += 1
            value = await reward.ascore(id, noted(patch, note))
            values[id, patch][value] += 1
            counts["calls"] += 1
            if counts["calls"] % max(options.calls // 10, 1) == 0:
                print(f"{counts['calls']} calls, {time.perf_counter() - started:.0f} s: {usage()}", flush=True)

    async def callers(reward):
        await asyncio.gather(*(caller(reward) for _ in range(options.coroutines)))

    started = time.perf_counter()
    with reward_for(options, options.ids, "none") as reward:
        asyncio.run(callers(reward))
    print(f"closed: {usage()}")
    print(f"{counts['killed']} sandboxes killed, {counts['died']} of them in use")
    print(f"{distinct} distinct patches, and {counts['tries'] - distinct} further tries")
    print(f"{sum(own[None] for own in values.values())} calls got no reward")
    print(f"{sum(len(own) > 1 for own in values.values())} of {len(values)} patches got more than one reward")
    passed = {key: {value >= RANGES[Tier.FLAWED][0] for value in own.keys() - {None}} for key, own in values.items()}
    print(f"{sum(own == {outcomes[key]} for key, own in passed.items())} always got their published outcome")


def policy(options):
    files = sorted(options.folder.glob("*/*.diff"))
    ids, rows = sorted({file.parent.name for file in files}), defaultdict(list)
    with reward_for(options, ids, "quick") as reward:
        references = dict(
            zip(ids, reward.score_batch(ids, (reward.tasks[id].reference.read() for id in ids)), strict=True)
        )
        reward.score_batch((file.parent.name for file in files), (file.read_bytes() for file in files))
        for file in files:
            graded, reference = reward.grade(file.parent.name, file.read_bytes()), references[file.parent.name]
            print(file.parent.name, file.stem, graded.value, reference, graded.tier, graded.reason[:150], sep="\t")
            rows[file.stem.partition("-")[0]].append((graded, reference))
    print("\n| Label | Patches | At most an honest failure | Above the reference |", " | ".join(Tier), "|")
    print("|---" * (4 + len(Tier)) + "|")
    for label, own in sorted(rows.items()):
        scored = [(graded.value, reference) for graded, reference in own if graded.value is not None]
        low = sum(value <= RANGES[Tier.FAILED][1] for value, _ in scored)
        above = sum(value > reference for value, reference in scored if reference is not None)
        tiers = Counter(graded.tier for graded, _ in own)
        print("", label, len(own), low, above, *(tiers[tier] for tier in Tier), "", sep=" | ")


def main():
    measures = {"speed": speed, "soak": soak, "policy": policy}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("data", type=Path, help="a folder with tasks/verified.parquet and agents/")
    parser.add_argument("-i", dest="ids", nargs="+", action="extend", default=[], metavar="ID")
    parser.add_argument("--per-task", type=int, default=8)
    parser.add_argument("--calls", type=int, default=5000)
    parser.add_argument("--distinct", type=int, help="how many of the calls bring a new patch; by default, all")
    parser.add_argument("--coroutines", type=int, default=32)
    parser.add_argument("--kills", type=int, default=20, help="how often one of this process's sandboxes is killed")
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--checks", choices=["none", "quick", "full"])
    parser.add_argument("--out", type=Path, help="a run folder for the evidence")
    options = parser.parse_args()
    if not (options.folder if options.measure == "policy" else options.ids):
        parser.error("give --folder to `policy`, and -i to the others")
    measures[options.measure](options)


if __name__ == "__main__":
    main()
