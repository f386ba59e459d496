"""The report as data, for JSON."""

from dataclasses import asdict
from typing import Any

from patchjudge.report import formatting
from patchjudge.report.agent_stats import (
    COST,
    DIMENSIONS,
    HEADLINES,
    MERGE_OR_MINOR,
    MERGEABLE,
    P_RESOLVED,
    RESOLVED,
    SPENDING,
    AgentStats,
    Counts,
    Measure,
    dimension,
)
from patchjudge.report.answer import Report
from patchjudge.report.answer_searches import search_counts
from patchjudge.report.comparison import Comparison
from patchjudge.report.statistics import CONFIDENCE, Estimate, SampleMean


def as_document(report: Report) -> dict[str, Any]:
    summary = report.summary
    return {
        "runs": summary.runs,
        "confidence": CONFIDENCE,
        "answer": report.answer,
        "trust": report.trust,
        "notes": summary.notes,
        "in_progress": [attempt.as_json() for attempt in summary.in_progress],
        "totals": asdict(Counts.of(summary.attempts)),
        "agents": [_agent(stats) for stats in summary.agents],
        "comparisons": [_comparison(comparison) for comparison in report.comparisons],
    }


def _agent(stats: AgentStats) -> dict[str, Any]:
    def measured(measure: Measure) -> dict[str, Any]:
        return _estimate(stats[measure]) | {"text": formatting.headline(stats[measure], measure)}

    return {
        "name": stats.name,
        "agent": stats.agent,
        **stats.rubric._asdict(),
        "runs": stats.runs,
        "tasks": len(stats.tasks),
        **asdict(stats.counts),
        "answer_search": search_counts(stats),
        **{measure.name: measured(measure) for measure in (*HEADLINES, MERGE_OR_MINOR, P_RESOLVED, *SPENDING)},
        "total_cost": stats[COST].total if stats[COST].complete else None,
        "dimensions": {name: measured(dimension(name)) for name in DIMENSIONS},
        "scorers": {measure.title: measured(measure) for measure in stats.scorers},
        "pass_at_k": {k: _estimate(each) for k, each in stats.at_k(RESOLVED).items()},
        "remarks": [{**attempt.id._asdict(), "text": text} for attempt in stats.attempts for text in attempt.remarks],
        "merge_at_k": {k: _estimate(each) for k, each in stats.at_k(MERGEABLE).items()},
    }


def _estimate(estimate: Estimate) -> dict[str, Any]:
    return {
        **_mean(estimate.sample),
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
            **_mean(None if comparison.unverified else found.observed),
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


def _mean(sample: SampleMean | None) -> dict[str, float | None]:
    return {"mean": sample.mean if sample else None, "standard_error": sample.standard_error if sample else None}
