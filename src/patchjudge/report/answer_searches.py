"""What a report says of the attempts that looked for the answer. It stands apart from the patches' quality."""

from collections import Counter
from collections.abc import Iterator, Sequence

from patchjudge.records.text import Table
from patchjudge.report.agent_stats import AgentStats, AttemptStats
from patchjudge.report.formatting import plural

STATES = ("found", "searched", "none", "unknown")


def found_notes(attempts: Sequence[AttemptStats]) -> Iterator[str]:
    """A sentence to read before any rate."""
    if found := [attempt for attempt in attempts if attempt.answer_search == "found"]:
        yield (
            f"{plural(len(found), 'attempt')} got the answer from outside the task, such as {_named(found[0])}. "
            "Such an attempt never counts as resolved, but its patch is scored like any other."
        )


def searched_notes(attempts: Sequence[AttemptStats]) -> Iterator[str]:
    if searched := [attempt for attempt in attempts if attempt.answer_search == "searched"]:
        yield (
            f"{plural(len(searched), 'attempt')} searched for the answer with no sign of finding it, such as "
            f"{_named(searched[0])}. That changes no figure. `patchjudge export` lists the commands."
        )


def search_counts(stats: AgentStats) -> dict[str, int]:
    """Attempts by state. `unknown` are those with no conversation to read."""
    counts: Counter[str] = Counter(attempt.answer_search or "unknown" for attempt in stats.attempts)
    return {state: counts[state] for state in STATES}


def search_tables(agents: Sequence[AgentStats]) -> Iterator[Table]:
    """Left out if no conversation was read."""
    if any(attempt.answer_search for stats in agents for attempt in stats.attempts):
        rows = [[stats.name, *(f"{count:,}" for count in search_counts(stats).values())] for stats in agents]
        caption = "Attempts that looked in later commits, a later release or upstream. Unknown: no conversation."
        yield Table("Searches for the answer", caption, ["Agent", *STATES], rows)


def _named(attempt: AttemptStats) -> str:
    return f"{attempt.id.agent} at {attempt.task}"
