"""Judge the latest commits that a project merged, without tests, and count those that would have been blocked.

    python benchmarks/commits.py CLONE... [--count 30] [--skip 0] [--comments DIR]

They are consecutive on the first-parent line, so a merge stands for its whole pull request, and none is left out. The
commit messages are the description. A commit is blocked if it is unscored, is `rework` or fails `--fail-on blocker`.
"""

import argparse
import subprocess
from collections import Counter
from pathlib import Path

from patchjudge.pipeline.branch import judge_change
from patchjudge.records.finding import Severity
from patchjudge.records.score import Verdict
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.report.account import Account
from patchjudge.report.review import as_comment


def commits(clone: Path, count: int, skip: int) -> list[str]:
    listing = ["git", "-C", clone, "rev-list", "--first-parent", f"--max-count={count}", f"--skip={skip}", "HEAD"]
    return subprocess.run(listing, capture_output=True, check=True, text=True).stdout.split()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", nargs="+", type=Path)
    parser.add_argument("--count", type=int, default=30, help="commits from each clone")
    parser.add_argument("--skip", type=int, default=0, help="the latest commits to pass over")
    parser.add_argument("--comments", type=Path, help="a folder for each commit's comment")
    given = parser.parse_args()
    totals, kinds, verdicts = Counter(), Counter(), Counter()
    for clone in given.clones:
        for commit in commits(clone, given.count, given.skip):
            task = Task(instance_id=commit, problem_statement="", repo=str(clone), base_commit=f"{commit}^!")
            result = judge_change(task, Settings(tests=False))
            account = Account(result)
            score, title = account.score, result.task.problem_statement.partition("\n")[0]
            blocked = score.value is None or score.verdict is Verdict.REWORK or score.has(Severity.BLOCKER)
            print(f"{clone} {commit[:10]} {score.value} {score.verdict} {account.kind}: {title}", flush=True)
            for finding in score.findings:
                print(f"    {finding.severity} {finding.rule} {finding.place} {finding.message}")
                print(f"      | {account.code_of(finding)}")
            totals.update(commits=1, blocked=blocked, major=score.has(Severity.MAJOR), any=score.has(Severity.MINOR))
            kinds[str(account.kind)] += 1
            verdicts[str(score.verdict)] += 1
            if given.comments:
                given.comments.mkdir(parents=True, exist_ok=True)
                (given.comments / f"{commit[:10]}.md").write_text(as_comment(result) + "\n", encoding="utf-8")
    print(f"\nBlocked: {totals['blocked']:d} of {totals['commits']}")
    print(f"With a major finding or worse: {totals['major']:d}. With any finding: {totals['any']:d}")
    print(f"Kinds: {dict(kinds.most_common())}\nVerdicts: {dict(verdicts.most_common())}")


if __name__ == "__main__":
    main()
