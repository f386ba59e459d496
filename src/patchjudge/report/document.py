"""The report as data, for JSON."""

from dataclasses import asdict
from typing import Any

from patchjudge.report import words
from patchjudge.report.answer import Report
from patchjudge.report.comparison import Comparison
from patchjudge.report.marks import DIMENSIONS
from patchjudge.report.standing import (
    COST,
    HEADLINES,
    MERGE_OR_MINOR,
    MERGEABLE,
    P_RESOLVED,
    RESOLVED,
    SPENDING,
    Counts,
    Measure,
    Standing,
    dimension,
)
from patchjudge.report.statistics import CONFIDENCE, Estimate, Sample


def as_document(report: Report) -> dict[str, Any]:
    summary = report.summary
    return {
        "runs": summary.runs,
        "confidence": CONFIDENCE,
        "answer": report.answer,
        "notes": summary.notes,
        "totals": asdict(Counts.of(summary.marks)),
        "agents": [_standing(standing) for standing in summary.standings],
        "comparisons": [_comparison(comparison) for comparison in report.comparisons],
    }


def _standing(standing: Standing) -> dict[str, Any]:
    def measured(measure: Measure) -> dict[str, Any]:
        return _estimate(standing[measure]) | {"text": words.headline(standing[measure], measure)}

    return {
        "name": standing.name,
        "agent": standing.agent,
        **standing.rubric._asdict(),
        "runs": standing.runs,
        "tasks": len(standing.tasks),
        **asdict(standing.counts),
        **{measure.name: measured(measure) for measure in (*HEADLINES, MERGE_OR_MINOR, P_RESOLVED, *SPENDING)},
        "total_cost": standing[COST].total if standing[COST].complete else None,
        "dimensions": {name: measured(dimension(name)) for name in DIMENSIONS},
        "scorers": {measure.title: measured(measure) for measure in standing.scorers},
        "pass_at_k": {k: _estimate(each) for k, each in standing.at_k(RESOLVED).items()},
        "remarks": [{**mark.id._asdict(), "text": text} for mark in standing.marks for text in mark.remarks],
        "merge_at_k": {k: _estimate(each) for k, each in standing.at_k(MERGEABLE).items()},
    }


def _estimate(estimate: Estimate) -> dict[str, Any]:
    return {
        **_sample(estimate.sample),
        "known": estimate.known,
        "unverified": estimate.unverified,
        "planned": estimate.planned,
        "bounds": estimate.bounds,
        "interval": estimate.interval,
    }


def _comparison(comparison: Comparison) -> dict[str, Any]:
    found = comparison.difference
    return {
        "first": comparison.first.name,
        "second": comparison.second.name,
        "measure": comparison.measure.name,
        "answer": comparison.answer,
        "text": comparison.sentence,
        "difference": found
        and {
            **_sample(None if comparison.unverified else found.observed),
            "common_tasks": found.common,
            "paired_tasks": found.observed.tasks if found.observed else 0,
            "wins": found.wins,
            "losses": found.losses,
            "bounds": found.bounds,
            "interval": found.interval,
            "p_value": found.p_value,
            "adjusted_p_value": comparison.adjusted_p_value,
        },
    }


def _sample(sample: Sample | None) -> dict[str, float | None]:
    return {"mean": sample.mean if sample else None, "standard_error": sample.standard_error if sample else None}
