"""Judge real commits with their tests, as pull requests, and time that beside the project's test command.

    python benchmarks/pull_request_checks.py CLONES OUT merged|regressions|bad [--only PROJECT]

CLONES has a clone of each project in pull_request_checks.toml, under its name there. `merged` takes the last commits
that change source code. `bad` takes each branch named bad/*, of one commit. OUT gets each one's comment and figures,
and what is there already is not judged again. Other options go to `patchjudge judge`.
"""

import argparse
import json
import statistics
import subprocess
import tomllib
from collections import Counter
from itertools import islice
from pathlib import Path

from patchjudge.code.paths import Role, language, role
from patchjudge.config import load_settings
from patchjudge.records.errors import PatchJudgeError
from patchjudge.records.task import Task
from patchjudge.sandbox import environment_for
from patchjudge.verify.checks.probes.mapping import in_turns
from timing import PATCHJUDGE, timed


def git(clone: Path, *arguments: str) -> str:
    return subprocess.run(["git", "-C", clone, *arguments], capture_output=True, check=True, text=True).stdout.strip()


def changes_code(clone: Path, commit: str) -> bool:
    paths = git(clone, "diff", "--name-only", f"{commit}^", commit).splitlines()
    return any(language(path) and role(path) is Role.SOURCE for path in paths)


def commits(clone: Path, project: dict, which: str) -> list[str]:
    if which == "bad":
        return git(clone, "branch", "--list", "bad/*", "--format=%(refname:short)").split()
    if which == "regressions" or "merged" not in project:
        return project.get(which, [])
    listed = git(clone, "rev-list", "--first-parent", "--abbrev-commit", project["last"]).split()
    return list(islice((commit for commit in listed if changes_code(clone, commit)), project["merged"]))


def judge(clone: Path, commit: str, test: str, out: Path, flags: list[str]) -> dict:
    """The base's environment is built first, and nothing about the change is cached."""
    row: dict = {}
    task = Task(instance_id=commit, problem_statement="", repo=str(clone), test_command=test)
    task = task.replace(base_commit=git(clone, "rev-parse", f"{commit}^"))
    try:
        with environment_for(task, load_settings()) as environment, timed(row, "tests"), environment.open() as sandbox:
            sandbox.run(test)
    except PatchJudgeError as error:
        print(error)
    command = [*PATCHJUDGE, "judge", "--repo", clone, "--base", f"{commit}^!", "--test", test, "--json"]
    with timed(row, "judge"):
        done = subprocess.run([*command, *flags, "--output", f"{out}.md"], capture_output=True, text=True)
    return json.loads(done.stdout or "{}") | {"timing": row, "errors": done.stderr[-2000:]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("which", choices=["merged", "regressions", "bad"])
    parser.add_argument("--only", action="append")
    parser.add_argument("--projects", type=Path, default=Path(__file__).with_suffix(".toml"))
    given, flags = parser.parse_known_args()
    given.out.mkdir(parents=True, exist_ok=True)
    rows = []
    projects = tomllib.loads(given.projects.read_text())
    clones = {name: given.clones.resolve() / name for name in given.only or projects}
    cases = ([(name, each) for each in commits(clone, projects[name], given.which)] for name, clone in clones.items())
    for name, commit in in_turns(cases):
        stem = given.out / f"{given.which}-{name}-{commit.replace('/', '-')}"
        if not (saved := Path(f"{stem}.json")).exists():
            saved.write_text(json.dumps(judge(clones[name], commit, projects[name]["test"], stem, flags)))
        rows.append(row := json.loads(saved.read_text()))
        findings = [f"{each['severity']} {each['rule']}" for each in row.get("findings") or ()]
        print(name, commit, row.get("verdict"), row["timing"], dict(Counter(findings)), flush=True)
    print("Verdicts:", dict(Counter(row.get("verdict") for row in rows)))
    timings = [row["timing"] for row in rows if row.get("verdict") and "tests" in row["timing"]]
    for index, clock in enumerate(("Wall", "Processor")):
        tests, judged = ([each[name][index] for each in timings] for name in ("tests", "judge"))
        ratio = statistics.median(ours / theirs for ours, theirs in zip(judged, tests, strict=True))
        print(
            f"{clock}, medians: {statistics.median(judged)} s against {statistics.median(tests)} s; {ratio:.1f} times"
        )


if __name__ == "__main__":
    main()
