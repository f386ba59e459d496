from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from patchjudge.cli import options


def command(
    tasks: options.Tasks,
    sources: Annotated[list[str], Argument(help="Folders of predictions with their outcomes, as for validate.")],
    ratings: Annotated[Path | None, Option(metavar="FILE", help="Ratings of passing patches.")] = None,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write the weights.")] = Path("weights.json"),
    from_scratch: Annotated[bool, Option("--from-scratch", help="Do not start from the current weights.")] = False,
    cross_validate: Annotated[
        bool, Option("--cross-validate", help="Also measure the fit on tasks and repositories that it has not seen.")
    ] = False,
    split: options.Split = "test",
    workers: options.Workers = None,
    assignments: options.Set = None,
) -> None:
    """Refit the built-in judge on your own labelled patches."""
    from patchjudge.judge.weights import FittedWeights
    from patchjudge.records.errors import InputError
    from patchjudge.records.text import inert
    from patchjudge.tasks import load_tasks
    from patchjudge.validation.fitting import cross_validation
    from patchjudge.validation.fitting.fit import fit
    from patchjudge.validation.fitting.labels import read_labels

    if out.is_dir() or not out.parent.is_dir():
        raise InputError(f"--out must name a file in a folder that exists, and {out} does not.")
    settings = options.resolve_settings(assignments, workers=workers)
    prior = None if from_scratch else FittedWeights.read(settings.fitted_weights)
    labels = read_labels(load_tasks(tasks, split=split), sources, ratings, settings)
    echo(labels.summary(), err=True)
    fitted = fit(labels.graded, labels.rated, prior)
    out.write_text(fitted.text(), encoding="utf-8")
    echo(inert(f"Wrote {out}. To judge with it: --set fitted_weights={out}"), err=True)
    if cross_validate:
        if prior and (seen := prior.count_seen(each.instance_id for each in (*labels.graded, *labels.rated))):
            echo(f"The starting weights saw {seen:,} of these tasks. For fair figures, add --from-scratch.", err=True)
        echo(cross_validation.table(labels.graded, labels.rated, settings, prior))
