"""Attempts from any mix of files and folders."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from patchjudge.interop.forms import Form, Forms, group
from patchjudge.interop.pairing import pair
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
    forms = [Form.of(source, *row, clean=clean) for source in sources for row in enumerate(read(source))]
    order: dict[Form | None, int] = {form: number for number, form in enumerate(forms)}
    # They come out in this order, which gives an agent's attempts their numbers.
    attempts = sorted(group(forms, agent), key=lambda each: max(order[each.submitted], order.get(each.worked, 0)))
    outcomes = pair(attempts, published)
    for attempt, prediction in _assembled(attempts, sources, read):
        resolved = outcomes.get(attempt, attempt.resolved)
        yield prediction.replace(agent=attempt.agent, resolved=resolved, file=attempt.submitted.source.identity)


def _assembled(
    attempts: Sequence[Forms], sources: Sequence[Source], read: Callable[[Source], Iterable[Prediction]]
) -> Iterator[tuple[Forms, Prediction]]:
    """Each attempt with the patch that was submitted, and the conversation and cost of the form that has them."""
    wanted = {
        (form.source, form.position): attempt
        for attempt in attempts
        for form in (attempt.submitted, attempt.worked)
        if form
    }
    needed = {source for source, _ in wanted}
    held: dict[Forms, Prediction] = {}
    for source in filter(needed.__contains__, sources):
        for position, found in enumerate(read(source)):
            if (attempt := wanted.get((source, position))) is None:
                continue
            if attempt.worked in (None, attempt.submitted):
                yield attempt, found
            elif attempt not in held:
                held[attempt] = found
            else:
                earlier = held.pop(attempt)
                submitted, worked = (found, earlier) if source == attempt.submitted.source else (earlier, found)
                merged = worked.attempt.replace(patch=submitted.attempt.patch)
                yield attempt, submitted.replace(attempt=merged, conversation=worked.conversation)
