"""The command `harbor`, which writes tasks in Harbor's form."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from patchjudge.cli import options


def harbor_command(
    tasks: options.Tasks,
    out: Annotated[Path, Option(metavar="DIR", help="Gets a folder for each task.")],
    split: options.Split = "test",
    ids: options.Ids = None,
    pattern: options.Filter = None,
    span: options.Slice = None,
    sandbox: options.Sandbox = None,
    assignments: options.Set = None,
) -> None:
    """Write tasks as Harbor task folders."""
    from patchjudge.interop.harbor import export_tasks
    from patchjudge.records.text import one_line

    settings = options.resolve_settings(assignments, sandbox=sandbox)
    chosen = options.resolve_tasks(tasks, split, None, ids, pattern, span, tests=True)
    written = export_tasks(chosen, out, settings)
    print(one_line(f"Wrote {len(written):,} of {len(chosen):,} tasks to {out}"), file=sys.stderr)
