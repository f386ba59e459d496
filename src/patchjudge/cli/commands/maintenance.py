"""The commands that look after a run or the machine: `override`, `clean` and `doctor`."""

import json
from typing import Annotated, Literal

from typer import Option

from patchjudge.cli import options


def override_command(
    folder: options.RunFolder,
    instance: Annotated[str, Option("-i", "--instance", metavar="ID", help="The task.")],
    score: Annotated[float, Option(metavar="N", help="The new score.")],
    author: Annotated[str, Option(metavar="NAME", help="Who decided.")],
    reason: Annotated[str, Option(metavar="TEXT", help="Why.")],
    agent: options.Agent = None,
    attempt: Annotated[int | None, Option(metavar="N", help="Which of the agent's attempts.")] = None,
    verdict: Annotated[Literal["merge", "minor", "rework"] | None, Option(help="[default: from the score]")] = None,
    judge: Annotated[str | None, Option(metavar="NAME", help="The judge or scorer to overrule.")] = None,
) -> None:
    """Replace a score with your own, keeping the history."""
    from patchjudge import pipeline
    from patchjudge.records.errors import InputError
    from patchjudge.records.score import Verdict
    from patchjudge.store import Run

    id, *others = Run.open(folder).find([instance], agent, attempt)
    if others:
        raise InputError(f"{instance} has {len(others) + 1} such attempts. Choose one with --agent and --attempt.")
    chosen = Verdict(verdict) if verdict else None
    print(pipeline.override(folder, id, score, author=author, reason=reason, verdict=chosen, judge=judge).summary())


def clean_command(folder: options.RunFolder) -> None:
    """Free the checkpoints of a run's finished attempts.

    Patches, conversations and scores stay. A scorer that asks for the sandbox then gets only the patch's changes.
    """
    from patchjudge import pipeline, sandbox

    sandbox.sweep()
    print(f"Freed {pipeline.free_checkpoints(folder) / 2**20:,.1f} MiB of checkpoints.")


def doctor_command(
    as_json: Annotated[bool, Option("--json", help="Print one JSON list.")] = False, assignments: options.Set = None
) -> None:
    """Say what this machine can run, and how to get the rest."""
    from patchjudge.records.text import one_line
    from patchjudge.sandbox.doctor import examine

    abilities = examine(options.resolve_settings(assignments))
    if as_json:
        print(json.dumps([ability.model_dump() for ability in abilities], indent=2))
        return
    for ability in abilities:
        print(f"{'ok' if ability.ready else 'no':<4}{ability.name:<10}{one_line(ability.detail)}")
