"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Option

if TYPE_CHECKING:
    from patchjudge.records.settings import Settings
    from patchjudge.records.task import Task

Tasks = Annotated[
    str, Argument(help="An alias such as verified or swe-smith, a Hugging Face data set, a file or a task folder.")
]
RunFolder = Annotated[Path, Argument(metavar="RUN", help="A run folder.")]
RunFolders = Annotated[list[Path], Argument(metavar="RUN...", help="Run folders.")]
Split = Annotated[str, Option(help="The data set's split.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="The run folder. [default: runs/<UTC time>-<short id>]")]
Ids = Annotated[list[str] | None, Option("-i", "--instance", metavar="ID", help="Only this task. Repeatable.")]
Agent = Annotated[str | None, Option(metavar="NAME", help="Only this agent's attempts.")]
Agents = Annotated[list[str] | None, Option("--agent", metavar="NAME", help="Only this agent. Repeatable.")]
Filter = Annotated[str | None, Option("--filter", metavar="REGEX", help="Only tasks whose id matches.")]
Slice = Annotated[str | None, Option("--slice", metavar="A:B", help="Only this Python slice of the tasks.")]
Workers = Annotated[int | None, Option(metavar="N", help="Attempts at a time. [default: one per core]")]
Sandbox = Annotated[
    Literal["auto", "docker", "podman", "native", "none"] | None,
    Option(help="Where code runs; none is this machine, unprotected. [default: auto]"),
]
Checks = Annotated[
    Literal["none", "quick", "full"] | None, Option(help="Executed evidence for patches that pass. [default: quick]")
]
ExtraTests = Annotated[
    Path | None, Option(metavar="FILE", help="Stronger tests, such as UTBoost's, for patches that pass.")
]
NoTests = Annotated[bool, Option("--no-tests", help="Score without running any test.")]
JudgeModel = Annotated[str | None, Option(metavar="NAME", help="Judge with this model, not the built-in judge.")]
JudgeUrl = Annotated[str | None, Option(metavar="URL", help="The judge's base URL, if its model's name does not tell.")]
JudgeSamples = Annotated[int | None, Option(metavar="N", help="Judgements per patch; the median counts.")]
Review = Annotated[
    bool, Option("--review", help="Let the judge's model run the patch. Only objections that reproduce count.")
]
Scorers = Annotated[
    list[str] | None, Option("--scorer", metavar="SPEC", help="A custom scorer: module:name or a file. Repeatable.")
]
Cluster = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run agents and tests on this Dask scheduler's workers.")
]
ModelUrl = Annotated[str | None, Option(metavar="URL", help="The agent's base URL, if its model's name does not tell.")]
AgentCommand = Annotated[
    str | None, Option(metavar="CMD", help="Run this shell command as the agent, with a gateway to --model.")
]
RunMaxCost = Annotated[float | None, Option(metavar="DOLLARS", help="The agents' budget for the run.")]
ScoresBy = Annotated[
    str | None, Option("--judge", "--judge-model", metavar="NAME", help="Whose scores. [default: the run's last]")
]
Set = Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any other setting. Repeatable.")]


def given(assignments: list[str] | None = None, **flags: Any) -> dict[str, Any]:
    """The settings that the command line names. A flag that is None was not given."""
    from patchjudge.config import parse_assignment

    return dict(map(parse_assignment, assignments or ())) | {name: v for name, v in flags.items() if v is not None}


def resolve_settings(assignments: list[str] | None = None, **flags: Any) -> "Settings":
    """Flags, then the environment, then patchjudge.toml, then defaults."""
    from patchjudge.config import load_settings

    return load_settings(**given(assignments, **flags))


def resolve_tasks(
    source: str,
    split: str,
    extra_tests: Path | None,
    ids: list[str] | None,
    pattern: str | None,
    span: str | None,
    *,
    tests: bool,
) -> "list[Task]":
    """Load the tasks, add any extra tests, and keep those that -i, --filter and --slice choose."""
    from patchjudge.tasks import load_tasks, with_extra_tests
    from patchjudge.tasks.selection import choose

    if extra_tests and not tests:
        raise BadParameter("--extra-tests needs tests to run; leave out --no-tests, --outcomes and tests = false")
    tasks = load_tasks(source, split=split)
    return choose(with_extra_tests(tasks, extra_tests) if extra_tests else tasks, ids, pattern, span)
