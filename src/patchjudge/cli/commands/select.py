import json
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from patchjudge.cli import options


def command(
    runs: options.RunFolders,
    out: Annotated[Path | None, Option(metavar="FILE", help="The predictions file. [default: standard output]")] = None,
    agents: options.Agents = None,
    use_reference: Annotated[bool, Option("--use-reference", help="Compare with the reference patch.")] = False,
    use_tests: Annotated[bool, Option("--use-tests", help="Use the hidden tests and their outcomes.")] = False,
    no_agreement: Annotated[bool, Option("--no-agreement", help="Judge each candidate alone.")] = False,
    name: Annotated[str, Option(help="The predictions' model_name_or_path.")] = "patchjudge-select",
    workers: options.Workers = None,
    judge_model: options.JudgeModel = None,
    judge_url: options.JudgeUrl = None,
    judge_samples: options.JudgeSamples = None,
    assignments: options.Set = None,
) -> None:
    """Choose the best patch for each task, without seeing the answers."""
    from patchjudge.report.hindsight import Hindsight
    from patchjudge.report.selection import Allowed, select
    from patchjudge.store import Run
    from patchjudge.store.folder import check_destination

    if out:
        for path in runs:
            check_destination(path, out)
    settings = options.resolve_settings(
        assignments, workers=workers, judge_model=judge_model, judge_url=judge_url, judge_samples=judge_samples
    )
    allowed = Allowed(use_reference, use_tests, not no_agreement)
    hindsight = Hindsight(allowed)
    choices = select([Run.open(path) for path in runs], settings, allowed, agents or ())
    with out.open("w", encoding="utf-8") if out else nullcontext(sys.stdout) as file:
        for choice in choices:
            print(json.dumps(choice.row(name)), file=file)
            hindsight.add(choice)
    print("\n".join(hindsight.lines()), file=sys.stderr)
    raise Exit(3 if hindsight.unscored else 0)
