"""Run the checks on real passing patches, and count what they show.

    python benchmarks/checks.py run    DATA LOG --filter REGEX [--per-task 8] [--checks full] [--sandbox docker]
    python benchmarks/checks.py report DATA LOG [--findings]

`run` adds a line to LOG for each patch, and goes on where it stopped. It takes each task's rated patches first, and
uses UTBoost's tests where there are any. To compare `quick` with `full`, run both into the same LOG. Few real patches
have a regression, so `--faults` makes some.
"""

import argparse
import ast
import difflib
import json
import random
import re
from collections import Counter, defaultdict
from pathlib import Path

from native import REFERENCE, published
from patchjudge.code.paths import role
from patchjudge.code.trees import is_docstring
from patchjudge.config import load_settings
from patchjudge.judge.builtin import BuiltinJudge
from patchjudge.pipeline.selection import choose
from patchjudge.records.base import Blob
from patchjudge.records.errors import PatchJudgeError
from patchjudge.records.evidence import Evidence
from patchjudge.sandbox import environment_for
from patchjudge.tasks import load_tasks, read_predictions, with_extra_tests
from patchjudge.verify import Verifier
from patchjudge.verify.graded_tests import reference_paths

REGRESSION, EXTRA = "wider-regression", "extra-test-failed"
FAULT = "made-up fault"
WRONG = (REGRESSION, "changed-behaviour", "incomplete-fix")


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def rated(data):
    """For each task, its rated patches, each with its agent and the rating's verdict."""
    verdicts = {
        (row["agent"], row["instance_id"]): row["verdict"] for row in lines(data / "labels/merge_ratings.jsonl")
    }
    patches = defaultdict(dict)
    for agent in sorted({agent for agent, _ in verdicts}):
        for prediction in read_predictions(data / "agents" / agent / "all_preds.jsonl"):
            if verdict := verdicts.get((agent, prediction.instance_id)):
                patches[prediction.instance_id][prediction.attempt.patch.text()] = (agent, verdict)
    return patches


def sample(task, passing, ratings, options):
    others = {patch: (agent, None) for patch, (agent, resolved) in passing.items() if resolved}
    order = dict.fromkeys([*ratings, *random.Random(task.instance_id).sample(list(others), len(others))])
    chosen = [(patch, *(others | ratings)[patch]) for patch in list(order)[: options.per_task]]
    chosen = [each for each in chosen if options.rated in (None, each[2])]
    return [(task.reference.text(), REFERENCE, None)] * options.references + chosen


def faults(task, environment, count):
    """The reference, each time with one statement of a function in some other source file taken out."""
    with environment.open() as shell:
        paths = shell.run("git ls-files '*.py'").output.decode().split()
        theirs = reference_paths(task)
        sources = {path: shell.read(path).decode() for path in paths if role(path) == "source" and path not in theirs}
    places = [
        (path, node.lineno)
        for path, source in sources.items()
        for function in ast.walk(ast.parse(source))
        if isinstance(function, ast.FunctionDef)
        for node in function.body
        if isinstance(node, ast.Assign | ast.Expr | ast.Return)
        and node.lineno == node.end_lineno
        and not is_docstring(node)
    ]
    for path, line in random.Random(task.instance_id).sample(places, count):
        old = sources[path].splitlines(True)
        new = [*old[: line - 1], re.sub(r"\S.*", "pass", old[line - 1]), *old[line:]]
        diff = "".join(difflib.unified_diff(old, new, f"a/{path}", f"b/{path}"))
        yield f"{task.reference.text()}diff --git a/{path} b/{path}\n{diff}", FAULT, None


def measure(verifier, judge, task, patch):
    verification = verifier.verify(patch)
    tests_alone = verification.replace(findings=(), checks=())
    without_extra = verification.replace(findings=tuple(f for f in verification.findings if f.rule != EXTRA))
    scores = [judge.score(Evidence(task, patch, each)) for each in (tests_alone, without_extra)]
    return {
        "outcome": verification.outcome,
        "findings": [finding.model_dump() for finding in verification.findings],
        "checks": {check.name: check.model_dump() for check in verification.checks},
        "verdicts": [score.verdict for score in scores],
    }


def run(options):
    settings = load_settings(sandbox=options.sandbox, checks=options.checks)
    tasks = with_extra_tests(
        load_tasks(options.data / "tasks/verified.parquet"), options.data / "labels/utboost_extra_tests.jsonl"
    )
    passing, ratings, judge = published(options.data), rated(options.data), BuiltinJudge(settings)
    done = {(row["task"], row["patch"], row["mode"]) for row in lines(options.log)}
    chosen = [task for pattern in options.filter for task in choose(tasks, None, pattern)]
    for task in chosen:
        name = task.instance_id
        try:
            with environment_for(task, settings) as environment, Verifier(task, environment, settings) as verifier:
                real = sample(task, passing[name], ratings[name], options)
                for patch, agent, rating in faults(task, environment, options.faults) if options.faults else real:
                    if (name, Blob.of(patch).sha256, options.checks) in done:
                        continue
                    row = {"task": name, "patch": Blob.of(patch).sha256, "mode": options.checks, "agent": agent}
                    row |= {"rating": rating, **measure(verifier, judge, task, patch.encode())}
                    with options.log.open("a") as log:
                        print(json.dumps(row), file=log)
        except PatchJudgeError as error:
            print(f"{name}: {error}")


def rules(row):
    return {finding["rule"] for finding in row["findings"]}


def is_wrong(row):
    return not rules(row).isdisjoint(WRONG)


def share(rows, test):
    return f"{sum(map(test, rows))} of {len(rows)}"


def report(options):
    passed = [row for row in lines(options.log) if row["outcome"] == "passed"]
    quick = [row for row in passed if row["mode"] == "quick"]
    real = [row for row in quick if row["agent"] not in (REFERENCE, FAULT)]
    print(f"{len(real)} passing patches on {len({row['task'] for row in real})} tasks")
    print("flagged:", share(real, is_wrong))
    print("by rule:", dict(Counter(rule for row in real for rule in rules(row)).most_common()))
    for agent in sorted({row["agent"] for row in real}):
        print(f"  {agent}:", share([row for row in real if row["agent"] == agent], is_wrong))
    for name in dict.fromkeys(name for row in real for name in row["checks"]):
        print(f"{name}:", dict(Counter(row["checks"][name]["state"] for row in real if name in row["checks"])))
    print("references flagged:", share([row for row in quick if row["agent"] == REFERENCE], lambda r: bool(rules(r))))
    print("fail the extra tests, and caught without:", share([row for row in real if EXTRA in rules(row)], is_wrong))
    ratings = [row for row in real if row["rating"]]
    for index, name in enumerate(("tests alone", "with the checks")):
        print(f"verdict equals the rating, {name}:", share(ratings, lambda r, i=index: r["verdicts"][i] == r["rating"]))
    for verdict in ("merge", "minor", "rework"):
        print(f"flagged, of those rated {verdict}:", share([r for r in ratings if r["rating"] == verdict], is_wrong))
    compare_modes(quick, [row for row in passed if row["mode"] == "full"])
    for row in real if options.findings else ():
        for finding in row["findings"]:
            print(row["task"], row["agent"], row["rating"], finding["rule"], finding["message"], sep="\t")


def compare_modes(quick, full):
    by_patch = {(row["task"], row["patch"]): row for row in quick}
    pairs = [(by_patch[key], row) for row in full if (key := (row["task"], row["patch"])) in by_patch]
    if pairs:
        found = [short for short, long in pairs if REGRESSION in rules(long)]
        seconds = [sum(c["seconds"] for pair in pairs for c in pair[side]["checks"].values()) for side in (0, 1)]
        print("regressions under full that quick finds:", share(found, lambda row: REGRESSION in rules(row)))
        print(f"quick takes {seconds[0] / seconds[1]:.2f} of full's time, on {len(pairs)} patches")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stage", choices=["run", "report"])
    parser.add_argument("data", type=Path, help="a folder with tasks/verified.parquet, agents/ and labels/")
    parser.add_argument("log", type=Path)
    parser.add_argument("--filter", nargs="+", default=["."], help="regular expressions for the tasks' ids, in order")
    parser.add_argument("--per-task", type=int, default=8)
    parser.add_argument("--rated", choices=["merge", "minor", "rework"], help="only the patches with this rating")
    parser.add_argument("--faults", type=int, help="this many made-up faults for each task, in place of real patches")
    parser.add_argument("--references", action="store_true", help="check each task's reference too")
    parser.add_argument("--checks", choices=["quick", "full"], default="quick")
    parser.add_argument("--sandbox", default="native")
    parser.add_argument("--findings", action="store_true", help="list every finding")
    options = parser.parse_args()
    {"run": run, "report": report}[options.stage](options)


if __name__ == "__main__":
    main()
