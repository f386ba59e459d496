import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from patchjudge.cli import options

if TYPE_CHECKING:
    from patchjudge.report.charts import Plot
    from patchjudge.validation.results import Outcomes


def command(
    sources: Annotated[
        str, Option(metavar="LIST", help="coderforge, o1, swebench:<submission> or folders, with commas; or none.")
    ] = "coderforge,o1",
    tasks: Annotated[str | None, Option(help="The patches' tasks, as for eval. [default: SWE-bench Verified]")] = None,
    judge_count: Annotated[int | None, Option(metavar="N", min=1, help="Judge a sample of N. [default: all]")] = None,
    known_bad: Annotated[bool, Option("--validate-known-bad", help="Also judge generated bad patches.")] = False,
    per_form: Annotated[int, Option(metavar="N", min=1, max=100, help="Known-bad patches of each form.")] = 1,
    ratings: Annotated[Path | None, Option(metavar="FILE", help="Also measure agreement with these ratings.")] = None,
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
    """Measure a judge against published outcomes, ratings and known-bad patches."""
    from patchjudge.report.closing import wrap
    from patchjudge.report.terminal import table_lines
    from patchjudge.validation import Study, tables, validate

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
    )
    found = validate(study, settings)
    paragraphs, cells = list(tables.paragraphs(found)), list(tables.tables(found))
    text = "\n\n".join(map("\n".join, [*map(wrap, paragraphs), *map(table_lines, cells)]))
    print(found.model_dump_json(indent=2) if as_json else text)
    if html:
        from patchjudge.report.page import write_sheet

        write_sheet(html, f"Validation of {found.judge}", paragraphs, _plots(found.outcomes), cells)
        print(f"Wrote {html}", file=sys.stderr)
    if found.failure:
        print("Some patches are unscored. Run the same command again to judge only those.", file=sys.stderr)
        raise Exit(3)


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
    bins = [Point(each.predicted, each.observed, tip=f"{each.count:,} patches") for each in found.calibration]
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
