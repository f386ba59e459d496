"""The commands that measure a judge and refit the built-in one: `validate` and `fit`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, echo

from patchjudge.cli import options

if TYPE_CHECKING:
    from patchjudge.report.charts import Plot
    from patchjudge.validation.results import Outcomes

Proofs = Annotated[Path | None, Option(metavar="FILE", help="Labels that say which passing patches are wrong.")]
Half = Annotated[str | None, Option(metavar="NAME", help="Only the proofs of this half, and any that --runs holds.")]
Runs = Annotated[
    list[Path] | None, Option(metavar="FOLDER", help="Saved runs with checks or reviews of the labelled patches.")
]


def validate_command(
    sources: Annotated[
        str, Option(metavar="LIST", help="coderforge, o1, swebench:<submission> or folders, with commas; or none.")
    ] = "coderforge,o1",
    tasks: Annotated[str | None, Option(help="The patches' tasks, as for eval. [default: SWE-bench Verified]")] = None,
    judge_count: Annotated[int | None, Option(metavar="N", min=1, help="Judge a sample of N. [default: all]")] = None,
    known_bad: Annotated[bool, Option("--validate-known-bad", help="Also judge generated bad patches.")] = False,
    per_form: Annotated[int, Option(metavar="N", min=1, max=100, help="Known-bad patches of each form.")] = 1,
    ratings: Annotated[Path | None, Option(metavar="FILE", help="Also measure agreement with these ratings.")] = None,
    proofs: Proofs = None,
    half: Half = None,
    runs: Runs = None,
    no_reference: Annotated[bool, Option("--no-reference", help="Withhold the reference and hidden tests.")] = False,
    noisy: Annotated[bool, Option("--noisy", help="Also use the outcomes that an index.json does not trust.")] = False,
    seed: Annotated[int, Option(metavar="N", help="Of the sample, and of the known-bad patches' tasks.")] = 0,
    bucket: Annotated[str | None, Option(metavar="URL", help="A mirror of the submissions' S3 bucket.")] = None,
    experiments: Annotated[str | None, Option(metavar="URL", help="A mirror of SWE-bench/experiments' files.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    html: Annotated[Path | None, Option(metavar="FILE", help="Also write a page with the plots.")] = None,
    judge_model: options.JudgeModel = None,
    judge_url: options.JudgeUrl = None,
    judge_samples: options.JudgeSamples = None,
    workers: options.Workers = None,
    assignments: options.Set = None,
) -> None:
    """Measure a judge against published outcomes, ratings, proofs and known-bad patches."""
    from patchjudge.report.terminal import table_lines, wrap
    from patchjudge.validation import Study, tables, trust, validate

    settings = options.resolve_settings(
        assignments, judge_model=judge_model, judge_url=judge_url, judge_samples=judge_samples, workers=workers
    )
    names = [name for name in dict.fromkeys(map(str.strip, sources.split(","))) if name not in ("", "none")]
    study = Study(
        sources=names,
        tasks=tasks,
        judge_count=judge_count,
        ratings=ratings,
        known_bad=per_form if known_bad else 0,
        reference=not no_reference,
        noisy=noisy,
        seed=seed,
        bucket=bucket,
        experiments=experiments,
        proofs=proofs,
        half=half,
        runs=runs or (),
    )
    found = validate(study, settings)
    paragraphs, cells = list(tables.paragraphs(found)), list(tables.tables(found))
    answers = list(trust.answers(found))
    prose = [*map(" ".join, answers), *paragraphs]
    text = "\n\n".join(map("\n".join, [*map(wrap, prose), *map(table_lines, cells)]))
    print(found.model_dump_json(indent=2) if as_json else text)
    if html:
        from patchjudge.report.page import write_charts_page

        write_charts_page(
            html, f"How far can {found.judge} be trusted?", answers, paragraphs, _plots(found.outcomes), cells
        )
        print(f"Wrote {html}", file=sys.stderr)
    if found.failure:
        print("Some patches are unscored. Run the same command again to judge only those.", file=sys.stderr)
        raise Exit(3)


def fit_command(
    tasks: options.Tasks,
    sources: Annotated[list[str], Argument(help="Folders of predictions with their outcomes, as for validate.")],
    ratings: Annotated[Path | None, Option(metavar="FILE", help="Ratings of passing patches.")] = None,
    proofs: Proofs = None,
    half: Half = None,
    runs: Runs = None,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write the weights.")] = Path("weights.json"),
    from_scratch: Annotated[bool, Option("--from-scratch", help="Do not start from the current weights.")] = False,
    cross_validate: Annotated[
        bool, Option("--cross-validate", help="Also measure the fit on tasks and repositories that it has not seen.")
    ] = False,
    split: options.Split = "test",
    workers: options.Workers = None,
    assignments: options.Set = None,
) -> None:
    """Refit the built-in judge and p_correct on your own labelled patches."""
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
    labels = read_labels(
        load_tasks(tasks, split=split), sources, ratings, settings, proofs=proofs, half=half, runs=runs or ()
    )
    echo(labels.summary(), err=True)
    fitted = fit(labels.graded, labels.rated, prior, labels.proven)
    out.write_text(fitted.text(), encoding="utf-8")
    echo(inert(f"Wrote {out}. To judge with it: --set fitted_weights={out}"), err=True)
    if cross_validate:
        if prior and (seen := prior.count_seen(each.instance_id for each in labels.everything)):
            echo(f"The starting weights saw {seen:,} of these tasks. For fair figures, add --from-scratch.", err=True)
        echo(cross_validation.table(labels, settings, prior))


def _plots(found: "Outcomes | None") -> "list[Plot]":
    from patchjudge.report.charts import Axis, Histogram, Plot, Point, Series

    if not found:
        return []

    def share(title: str) -> Axis:
        return Axis(title, format="{:.0%}")

    def curve(name: str) -> list[Point]:
        return [Point(*each) for each in found.roc[name]]

    def scores(side: str) -> list[float]:
        return [10 * step + 5 for step, count in enumerate(found.distribution[side]) for _ in range(count)]

    curves = [
        Series("p_resolved", curve("p_resolved"), "blue", line=True, dots=False),
        Series("MergeScore", curve("merge_score"), "amber", line=True, dots=False),
    ]
    bins = [Point(each.predicted, each.observed, tooltip=f"{each.count:,} patches") for each in found.calibration]
    return [
        Plot(
            "ROC", share("Unresolved accepted"), share("Resolved accepted"), curves, "The outcome is hidden.", "chance"
        ),
        Plot(
            "Calibration",
            share("Mean p_resolved"),
            share("Resolved"),
            [Series("", bins, line=True)],
            "One point for each tenth of p_resolved.",
            "perfect",
        ),
        Histogram.of(
            "Distribution",
            Axis("MergeScore with the outcome hidden", 0, 100),
            {("Unresolved", "red"): scores("unresolved"), ("Resolved", "blue"): scores("resolved")},
            bins=10,
        ),
    ]
