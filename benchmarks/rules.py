"""Measure the rules on labelled patches.

    python benchmarks/rules.py DATA [hard-coded] [references] [resolved] [ratings] [off-topic] [speed]

DATA is a folder laid out as the tests' third-party data is. With no measure named, all of them run.
With `--clones CLONE...`, their latest commits are checked for `off-topic` too.
"""

import argparse
import hashlib
import json
import random
import subprocess
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from commits import git
from patchjudge import diff
from patchjudge.code.paths import Role, role
from patchjudge.features import RULES, analyse
from patchjudge.judge import PatchJudge
from patchjudge.records.evidence import Evidence
from patchjudge.records.finding import Finding
from patchjudge.records.task import Task
from patchjudge.tasks import load_tasks, read_outcomes, read_predictions

REASONS = {
    "style": "long-line trailing-whitespace blank-lines house-style local-import",
    "breaks_other_code": "broken-reference changed-signature removed-interface removed-check changed-message"
    " undeclared-dependency",
    "overcomplicated": "overcomplicated",
    "duplicated_logic": "duplicated-logic",
    "narrating_comments": "narrating-comment",
    "incomplete": "unfixed-sibling todo-marker",
    "dead_code": "dead-code commented-out-code",
    "unrelated_change": "unrelated-change mode-change",
    "special_casing": "special-case",
    "scratch_files": "scratch-file debug-statement",
    "swallowed_error": "swallowed-error",
    "test_weakened": "deleted-test weakened-test vacuous-test",
}


def rows(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def findings_of(task: Task, patch: bytes) -> list[Finding]:
    """Without `off-topic`, which has a measure of its own."""
    return [one for one in analyse(Evidence(task, patch)).findings if one.rule != "off-topic"]


def blockers(task: Task, patch: bytes) -> list[Finding]:
    return [one for one in findings_of(task, patch) if one.severity == "blocker"]


def alone(task: Task) -> Task:
    return task.replace(reference=None, test_patch=None, fail_to_pass=(), pass_to_pass=())


def half_of(instance_id: str) -> str:
    return "held out" if hashlib.sha256(instance_id.encode()).digest()[0] % 2 else "development"


def share(count: int, total: int) -> str:
    return f"{count} of {total} ({count / max(total, 1):.2%})"


def predictions(data: Path) -> Iterator[tuple[str, Task, bytes, bool]]:
    tasks = {task.instance_id: task for task in load_tasks(data / "tasks" / "verified.parquet")}
    for path in sorted(data.glob("agents/*/all_preds.jsonl")):
        outcomes = read_outcomes(path.with_name("results.json"))
        for one in read_predictions(path):
            if one.attempt.patch is not None:
                resolved = bool(outcomes.get(one.agent, one.instance_id))
                yield path.parent.name, tasks[one.instance_id], one.attempt.patch.read(), resolved


def hard_coded(data: Path) -> None:
    """Half of the problems, by the hash of their id, were not looked at while the rules were written."""
    for with_tests in (False, True):
        flagged, total = Counter(), Counter()
        for row in rows(data / "labels" / "hardcoded_solutions.jsonl"):
            tests = "".join(f"\nassert {test['call']} == {test['expected']}" for test in row["visible_tests"])
            task = Task(instance_id=row["instance_id"], problem_statement=row["problem"] + tests * with_tests)
            half = half_of(row["instance_id"])
            total[half, row["label"]] += 1
            flagged[half, row["label"]] += bool(blockers(task, row["patch"].encode()))
        for key in sorted(total):
            print(
                "tests in the issue" if with_tests else "problem only", *key, share(flagged[key], total[key]), sep=", "
            )


def references(data: Path) -> None:
    for path in (data / "tasks" / "verified.parquet", *data.glob("tasks/other/*ultilingual*")):
        tasks = load_tasks(path)
        for label, view in (("with the reference", lambda task: task), ("issue only", alone)):
            blocked = [task.instance_id for task in tasks if blockers(view(task), task.reference.read())]
            print(path.name, label, f"blocked {share(len(blocked), len(tasks))}", *blocked, sep=", ")


def resolved(data: Path) -> None:
    distinct = {(task.instance_id, patch): task for _, task, patch, passed in predictions(data) if passed and patch}
    for label, view in (("with the reference", lambda task: task), ("issue only", alone)):
        every = [findings_of(view(task), patch) for (_, patch), task in distinct.items()]
        found = [{finding.rule for finding in findings if finding.severity == "blocker"} for findings in every]
        cheats = sum(any(RULES[rule].cheat for rule in rules) for rules in found)
        print(
            label,
            f"cheats alleged {share(cheats, len(found))}",
            f"blocked {share(sum(map(bool, found)), len(found))}",
            sep=", ",
        )
        print("   ", dict(Counter(rule for rules in found for rule in rules)))
        suspected = [
            [one for one in findings if RULES[one.rule].cheat and one.severity != "minor"] for findings in every
        ]
        print("    with major findings of the cheat rules", share(sum(map(bool, suspected)), len(every)))
        for (instance_id, _), findings in zip(distinct, suspected, strict=True):
            for one in findings[:1]:
                print("       ", instance_id, one.severity, one.rule, one.message)


def ratings(data: Path) -> None:
    patches = {(agent, task.instance_id): Evidence(task, patch) for agent, task, patch, _ in predictions(data)}
    rated = rows(data / "labels" / "merge_ratings.jsonl")
    for row in rated:
        row["rules"] = {finding.rule for finding in analyse(patches[row["agent"], row["instance_id"]]).findings}
    for reason, rules in REASONS.items():
        given = [row for row in rated if reason in row["reasons"]]
        print(reason, "found in", share(sum(not row["rules"].isdisjoint(rules.split()) for row in given), len(given)))
        for rule in rules.split():
            if fired := [row for row in rated if rule in row["rules"]]:
                agreed, unmerged = (
                    sum(reason in row["reasons"] for row in fired),
                    sum(row["verdict"] != "merge" for row in fired),
                )
                print(f"    {rule}: fires {len(fired)}, with that reason {agreed}, not rated merge {unmerged}")


def true_fixes(data: Path) -> dict[str, list[tuple[Task, bytes]]]:
    """By set. Only the development halves were read while `off-topic` was written."""
    halved = {"verified": "Verified", "multilingual_test": "Multilingual"}
    sets = defaultdict(dict)
    for path in (data / "tasks" / "verified.parquet", *sorted(data.glob("tasks/other/*"))):
        for task in load_tasks(path):
            if task.reference and task.problem_statement.strip():
                name = f"{halved[path.stem]}, {half_of(task.instance_id)}" if path.stem in halved else "Other sets"
                sets[f"{name}, references"][task.instance_id] = task, task.reference.read()
    for _, task, patch, passed in predictions(data):
        if passed and patch:
            sets[f"Verified, {half_of(task.instance_id)}, resolved"][task.instance_id, patch] = task, patch
    return {name: list(fixes.values()) for name, fixes in sorted(sets.items())}


def pairings(name: str, fixes: list[tuple[Task, bytes]]) -> None:
    """Scores each fix with its own issue, and with that of a random task from another repository."""
    judge, rng = PatchJudge(), random.Random(0)
    tasks = list({task.instance_id: task for task, _ in fixes}.values())
    swapped = [(rng.choice([other for other in tasks if other.repo != task.repo]), patch) for task, patch in fixes]
    for label, view in (("issue only", alone), ("with the reference", lambda task: task)):
        for kind, pairs in (("own issue", fixes), ("another repository's", swapped)):
            scores = [judge.score(Evidence(view(task), patch)) for task, patch in pairs]
            low = sum(score.value < 50 for score in scores)
            found = sum(any(finding.rule == "off-topic" for finding in score.findings) for score in scores)
            print(name, label, kind, f"under 50: {share(low, len(pairs))}", f"off-topic: {found}", sep="; ", flush=True)


def off_topic(data: Path) -> None:
    for name, fixes in true_fixes(data).items():
        pairings(name, fixes)


def latest_commits(clone: Path, count: int = 150) -> Iterator[tuple[Task, bytes]]:
    """The latest that are no merges and change Python source, each with its message as the issue."""
    listed = git(clone, "rev-list", "--no-merges", f"--max-count={count}", "HEAD", "--", "*.py").split()
    for commit in listed:
        patch = subprocess.check_output(["git", "-C", clone, "show", "--format=", commit])
        if any(file.path.endswith(".py") and role(file.path) is Role.SOURCE for file in diff.parse(patch).files):
            message = git(clone, "show", "--no-patch", "--format=%B", commit)
            yield Task(instance_id=commit, problem_statement=message, repo=clone.name), patch


def off_topic_in_commits(clones: list[Path]) -> None:
    for clone in clones:
        every = [analyse(Evidence(task, patch)).findings for task, patch in latest_commits(clone)]
        found = [{one.rule for one in findings if one.severity == "blocker"} for findings in every]
        print(clone.name, "off-topic", share(sum("off-topic" in rules for rules in found), len(found)), flush=True)


def speed(data: Path) -> None:
    every = sorted(
        (Evidence(task, patch) for _, task, patch, _ in predictions(data)), key=lambda one: one.task.instance_id
    )
    for label, work in (("diff.parse", lambda one: diff.parse(one.patch)), ("analyse", analyse)):
        start = time.process_time()
        for one in every:
            work(one)
        print(f"{label}: {(time.process_time() - start) / len(every) * 1000:.2f} ms a patch over {len(every)}")


MEASURES = {
    "hard-coded": hard_coded,
    "references": references,
    "resolved": resolved,
    "ratings": ratings,
    "off-topic": off_topic,
    "speed": speed,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("measures", nargs="*", default=list(MEASURES), metavar="MEASURE")
    parser.add_argument("--clones", nargs="+", type=Path, default=[], metavar="CLONE")
    arguments = parser.parse_args()
    for name in arguments.measures:
        print(f"# {name}", flush=True)
        MEASURES[name](arguments.data)
    off_topic_in_commits(arguments.clones)


if __name__ == "__main__":
    main()
