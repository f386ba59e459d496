"""Testing a pull request with the dependencies that it declares, and not with those of its base."""

import re

from patchjudge.diff import FileDiff, parse
from patchjudge.records.base import Blob
from patchjudge.records.errors import InputError, TaskError
from patchjudge.records.finding import Finding, Severity
from patchjudge.records.text import one_line
from patchjudge.records.verification import Check, Outcome, Verification
from patchjudge.verify.controls import Controls

RULE = "dependency-unavailable"
_DECLARES = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|tox\.ini|[\w.-]*requirements[\w./-]*\.txt|(uv|poetry|pdm|yarn)\.lock"
    r"|package(-lock)?\.json|npm-shrinkwrap\.json|pnpm-(lock|workspace)\.yaml|go\.(mod|sum|work))$"
)
_NOISE = re.compile(r"(?m)^npm (error|ERR!) (A complete log.*)?|[×╰─▶│]")  # noqa: RUF001 - uv draws with these
_LONGEST_CAUSE = 500


def install_declared(patch: bytes, controls: Controls) -> tuple[Check, ...]:
    """Have the runner use the patch's own packages, and return a note if it may have any. Raises DependencyError."""
    runner = controls.runner
    if not (runner.task.pull_request and _declaring(patch)):
        return ()
    controls.targets()  # The base must work here before the patch can be blamed.
    with runner.patched(patch) as (_, applied):
        applies_plainly = applied.method == "git apply"
    try:
        environment = runner.environment.with_dependencies_of(patch) if applies_plainly else None
    except TaskError as refusal:
        raise InputError(str(refusal)) from None  # No other environment would do better.
    if environment is None:
        detail = "The tests ran with the packages of the base, since this environment does not install a change's own."
        return (Check(name="dependencies", state="skipped", detail=detail),)
    runner.use(environment, patch)
    return (Check(name="dependencies", state="done", detail="The tests ran with the packages that it declares."),)


def not_installable(problem: str, patch: bytes, run: Verification) -> Verification:
    """The run, failed with a finding on the added line that has most in common with the installer's message."""
    words, files = set(re.findall(r"[\w.-]+", problem.lower())), _declaring(patch)
    lines = [(file.path, line) for file in files for line in file.added]
    shared = [len(words.intersection(re.findall(r"[\w.-]+", line.text.lower()))) for _, line in lines]
    path, line = lines[shared.index(max(shared))] if lines else (files[0].path, None)
    cause = one_line(_NOISE.sub("", problem))[-_LONGEST_CAUSE:]
    message = f"With this change, the project cannot be installed, so no test ran. The installer says: {cause}"
    finding = Finding(rule=RULE, severity=Severity.BLOCKER, path=path, line=line and line.new, message=message)
    return run.replace(outcome=Outcome.FAILED, swebench_resolved=False, findings=(finding,), log=Blob.of(problem))


def _declaring(patch: bytes) -> list[FileDiff]:
    return [file for file in parse(patch).files if _DECLARES.search(file.path)]
