"""The `judge` command: one patch or branch, with no run folder."""

import sys
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Annotated, Literal

from typer import Argument, BadParameter, Exit, Option

from patchjudge.cli import options

_NOTHING = "there is nothing to judge: give a PATCH, pipe one in, or give --repo"
_ISSUE = "What the change is for, such as a pull request's title and text. [default: the commit messages]"
_TEST = "Run this before and after the change. [default: the project's setting `test`]"
_BASE = (
    "Judge all since the branch left REV, uncommitted work too; or commits alone, as A..B or A^!. "
    "With PATCH, the commit that it applies to. [default: HEAD]"
)


def judge_command(
    patch: Annotated[Path | None, Argument(metavar="[PATCH]", help="A patch file, or - for standard input.")] = None,
    issue: Annotated[Path | None, Option(metavar="FILE", help=_ISSUE)] = None,
    repo: Annotated[Path | None, Option(metavar="DIR", help="The repository, or a folder in it to test from.")] = None,
    base: Annotated[str | None, Option(metavar="REV", help=_BASE)] = None,
    reference: Annotated[Path | None, Option(metavar="PATCH", help="A patch that is known to be right.")] = None,
    test: Annotated[str | None, Option(metavar="CMD", help=_TEST)] = None,
    no_tests: options.NoTests = False,
    as_json: Annotated[bool, Option("--json", help="Print the verdict and its evidence as JSON.")] = False,
    markdown: Annotated[bool, Option("--markdown", help="Print a pull request comment.")] = False,
    sarif: Annotated[bool, Option("--sarif", help="Print SARIF.")] = False,
    outputs: Annotated[
        list[Path] | None,
        Option(
            "--output", metavar="FILE", help="Also write a .md, .sarif, .json, .txt or the tests' .log. Repeatable."
        ),
    ] = None,
    fail_under: Annotated[float | None, Option(metavar="N", help="Exit 1 if the MergeScore is below N.")] = None,
    fail_on: Annotated[
        Literal["blocker", "major", "minor"] | None,
        Option(help="Exit 1 for a finding of this severity or worse. A failing test is a blocker."),
    ] = None,
    sandbox: options.Sandbox = None,
    checks: options.Checks = None,
    judge_model: options.JudgeModel = None,
    judge_url: options.JudgeUrl = None,
    judge_samples: options.JudgeSamples = None,
    review: options.Review = False,
    assignments: options.Set = None,
) -> None:
    """Judge one patch, a branch, a commit range or uncommitted work."""
    from patchjudge.cli import input_files as files
    from patchjudge.pipeline.branch import judge_change
    from patchjudge.records.finding import Severity
    from patchjudge.records.task import Task
    from patchjudge.records.verification import Outcome
    from patchjudge.report.review import OUTPUTS

    printed = [suffix for suffix, asked in {".json": as_json, ".md": markdown, ".sarif": sarif}.items() if asked]
    repo = repo or (Path() if base or test else None)
    piped = patch is None and repo is None
    patch, outputs = files.STDIN if piped else patch, outputs or []
    mistakes = {
        "give one of --json, --markdown and --sarif; --output writes more": len(printed) > 1,
        f"--output needs a name that ends in {', '.join(OUTPUTS)}": any(out.suffix not in OUTPUTS for out in outputs),
        "--fail-under takes a MergeScore from 0 to 100": not 0 <= (fail_under or 0) <= 100,
        "--base and --test cannot be empty": any(text is not None and not text.strip() for text in (base, test)),
        "give one of --test and --no-tests": bool(test and no_tests),
        "only one file can be standard input": [patch, issue, reference].count(files.STDIN) > 1,
        _NOTHING: piped and sys.stdin.isatty(),
    }
    for mistake in filter(mistakes.get, mistakes):
        raise BadParameter(mistake)
    settings = options.given(
        assignments,
        tests=False if no_tests else None,
        sandbox=sandbox,
        checks=checks,
        judge_model=judge_model,
        judge_url=judge_url,
        judge_samples=judge_samples,
        review=review or None,
    )
    task = Task(
        instance_id=issue.stem if issue else "change",
        problem_statement=files.read_issue(issue).strip() if issue else "",
        repo=str(repo or ""),
        base_commit=base or "",
        reference=files.read_reference(reference) if reference else None,
        test_command=test,
    )
    content = files.read_patch(patch) if patch else None
    if piped and not content:
        raise BadParameter(_NOTHING)
    own = files.identities(filter(None, [issue, reference, *outputs, Path("patchjudge.toml")]))
    result = judge_change(task, settings, content, agent=patch.stem if patch else "branch", ignoring=own)

    if not (patch or base) and result.attempt and result.attempt.state == "empty":
        print("There is no uncommitted change. To judge a branch, give its base, as in --base main.", file=sys.stderr)
    print(OUTPUTS[printed[0] if printed else ".txt"](result))
    for path in outputs:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(OUTPUTS[path.suffix](result) + "\n", encoding="utf-8")
    if result.outcome in (Outcome.FAILED, Outcome.TIMEOUT) and all(path.suffix != ".log" for path in outputs):
        with NamedTemporaryFile("w", encoding="utf-8", prefix="test-output-", suffix=".log", delete=False) as log:
            log.write(OUTPUTS[".log"](result) + "\n")
        print(f"The whole output of the tests is in {log.name}.", file=sys.stderr)
    if result.score is None or result.score.value is None:
        raise Exit(3 if result.failure and result.failure.retryable else 2)
    raise Exit(int(result.score.value < (fail_under or 0) or bool(fail_on and result.score.has(Severity(fail_on)))))
