"""Attempts from any mix of files and folders."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from patchjudge.interop.duplicates import FoundAttempt, Occurrence, group_attempts
from patchjudge.interop.outcomes import match_outcomes
from patchjudge.interop.sources import Source, find_sources
from patchjudge.records.attempt import Prediction
from patchjudge.records.errors import InputError
from patchjudge.tasks import Outcomes, read_outcomes


def read_attempts(
    *paths: str | Path, outcomes: str | Path | Iterable[str | Path] = (), agent_name: str | None = None
) -> Iterator[Prediction]:
    """Each file is recognised by its content. `outcomes` are files of published results, which set `resolved`.

    Runs that give their agent one name are kept apart. With `agent_name`, all attempts are that one agent's.
    """
    if agent_name is not None and not (agent_name := agent_name.strip()):
        raise InputError("The agent's name is empty. Give --agent-name a name, or leave it out.")
    published = [read_outcomes(path) for path in ([outcomes] if isinstance(outcomes, str | Path) else outcomes)]
    return _read(find_sources([Path(path) for path in paths]), published, agent_name)


def _read(sources: Sequence[Source], published: Sequence[Outcomes], agent: str | None) -> Iterator[Prediction]:
    """Files may be of any size, so they are read twice: first to learn what is there."""
    if len(sources) == 1 and not published:
        (source,) = sources
        yield from (each.replace(agent=agent or each.agent, file=source.identity) for each in source.read())
        return
    piped = {source: list(source.read()) for source in sources if not source.path.is_file()}

    def read(source: Source) -> Iterable[Prediction]:
        return piped[source] if source in piped else source.read()

    clean = any(source.reader for source in sources)
    sources = sorted(sources, key=lambda source: source.reader is not None)
    occurrences = [Occurrence.of(source, *row, clean=clean) for source in sources for row in enumerate(read(source))]
    order: dict[Occurrence | None, int] = {occurrence: number for number, occurrence in enumerate(occurrences)}
    # They come out in this order, which gives an agent's attempts their numbers.
    attempts = sorted(
        group_attempts(occurrences, agent), key=lambda each: max(order[each.submitted], order.get(each.trajectory, 0))
    )
    outcomes = match_outcomes(attempts, published)
    for attempt, prediction in _read_in_full(attempts, sources, read):
        resolved = outcomes.get(attempt, attempt.resolved)
        yield prediction.replace(agent=attempt.agent, resolved=resolved, file=attempt.submitted.source.identity)


def _read_in_full(
    attempts: Sequence[FoundAttempt], sources: Sequence[Source], read: Callable[[Source], Iterable[Prediction]]
) -> Iterator[tuple[FoundAttempt, Prediction]]:
    """Each attempt with the submitted patch, and the conversation and cost from the occurrence that has them."""
    wanted = {
        (occurrence.source, occurrence.position): attempt
        for attempt in attempts
        for occurrence in (attempt.submitted, attempt.trajectory)
        if occurrence
    }
    needed = {source for source, _ in wanted}
    held: dict[FoundAttempt, Prediction] = {}
    for source in filter(needed.__contains__, sources):
        for position, found in enumerate(read(source)):
            if (attempt := wanted.get((source, position))) is None:
                continue
            if attempt.trajectory in (None, attempt.submitted):
                yield attempt, found
            elif attempt not in held:
                held[attempt] = found
            else:
                earlier = held.pop(attempt)
                submitted, trajectory = (found, earlier) if source == attempt.submitted.source else (earlier, found)
                merged = trajectory.attempt.replace(patch=submitted.attempt.patch)
                yield attempt, submitted.replace(attempt=merged, conversation=trajectory.conversation)
