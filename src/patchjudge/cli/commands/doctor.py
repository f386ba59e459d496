import json
from typing import Annotated

from typer import Option

from patchjudge.cli import options


def command(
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
