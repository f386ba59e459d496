"""Judge commits that their maintainers accepted, and print every finding for reading.

    python benchmarks/commits.py CLONE... [--count 3] [--since 2024-01-01] [--seed 0]

The commit message stands in for the issue. A commit is chosen when it changes source code and is of a size to review.
"""

import argparse
import random
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from patchjudge.code.paths import Role, role
from patchjudge.pipeline.branch import judge_change
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.report import review

SIZES = range(5, 400)


def git(clone: Path, *arguments: str) -> str:
    return subprocess.run(["git", "-C", clone, *arguments], capture_output=True, check=True).stdout.decode()


def commits(clone: Path, since: str, seed: int) -> Iterator[str]:
    listed = git(clone, "rev-list", "--first-parent", f"--since={since}", "HEAD").split()
    random.Random(seed).shuffle(listed)
    for commit in listed:
        rows = [line.split("\t") for line in git(clone, "diff", "--numstat", f"{commit}^", commit).splitlines()]
        size = sum(int(count) for row in rows for count in row[:2] if count.isdigit())
        if size in SIZES and any(path.endswith(".py") and role(path) is Role.SOURCE for *_, path in rows):
            yield commit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", nargs="+", type=Path)
    parser.add_argument("--count", type=int, default=3, help="commits from each clone")
    parser.add_argument("--since", default="2024-01-01")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    verdicts, severities = Counter(), Counter()
    for clone in given.clones:
        for _, commit in zip(range(given.count), commits(clone, given.since, given.seed), strict=False):
            message = git(clone, "log", "--reverse", "--no-merges", "--format=%B", f"{commit}^..{commit}")
            task = Task(instance_id=commit, problem_statement=message, repo=str(clone), base_commit=f"{commit}^!")
            result = judge_change(task, Settings())
            score = review.score_of(result)
            print(f"{clone.name} {commit[:10]} {score.value} {score.verdict}: {message.partition(chr(10))[0]}")
            for finding, code in review.findings_with_code(result):
                print(f"    {finding.severity} {finding.rule} {finding.place} {finding.message}\n      | {code}")
            verdicts[str(score.verdict)] += 1
            severities.update(finding.severity.value for finding in score.findings)
    print(f"\nVerdicts: {dict(verdicts)}\nFindings: {dict(severities)}")


if __name__ == "__main__":
    main()
