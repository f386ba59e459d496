"""Matches files of published outcomes to the attempts that they are about, since most such files do not say."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from patchjudge.interop.duplicates import FoundAttempt, Occurrence
from patchjudge.interop.sources import predictions_in
from patchjudge.records.errors import InputError
from patchjudge.tasks import Outcomes
from patchjudge.tasks.outcomes import harness_name

log = logging.getLogger("patchjudge")


def match_outcomes(attempts: Sequence[FoundAttempt], published: Sequence[Outcomes]) -> dict[FoundAttempt, bool]:
    """The outcome of each attempt that has one."""
    found: dict[FoundAttempt, tuple[bool, Path]] = {}
    for outcomes in published:
        owned = _named_in_rows(outcomes, attempts) if outcomes.names_agents else _attempts_meant(outcomes, attempts)
        _check_tasks(outcomes, owned)
        for attempt, resolved in _graded(outcomes, owned):
            earlier, path = found.setdefault(attempt, (resolved, outcomes.path))
            if earlier != resolved:
                says = {earlier: path, resolved: outcomes.path}
                raise InputError(
                    f"{says[True]} says that {attempt.submitted.instance_id} is resolved, "
                    f"and {says[False]} that it is not. Give one of them."
                )
    return {attempt: resolved for attempt, (resolved, _) in found.items()}


def _named_in_rows(outcomes: Outcomes, attempts: Sequence[FoundAttempt]) -> dict[FoundAttempt, str]:
    """The attempts that a file is about, each with the name that its agent has there."""
    listed = {agent for agent, _ in outcomes.listed}
    owned, by_old_name = {}, defaultdict(list)
    for attempt in attempts:
        if None in listed or harness_name(attempt.agent) in listed:
            owned[attempt] = attempt.agent
        elif harness_name(attempt.submitted.agent) in listed:
            by_old_name[attempt.submitted.agent].append(attempt)
    for name, same_name in by_old_name.items():
        owned |= dict.fromkeys(_of_one_agent(outcomes, _near(outcomes, same_name) or same_name), name)
    if not owned:
        raise InputError(
            f"{outcomes.path} has the outcomes of {_first_few(set(filter(None, listed)))}, and the attempts are by "
            f"{_first_few({attempt.agent for attempt in attempts})}. Give these agents' outcomes, or correct the names."
        )
    return owned


def _attempts_meant(outcomes: Outcomes, attempts: Sequence[FoundAttempt]) -> dict[FoundAttempt, str]:
    """The attempts that a file without agent names is about, going by its own name and its folder."""
    names = {name for attempt in attempts for name in (attempt.agent, attempt.submitted.agent)}
    names = set(filter(outcomes.named_after, names))
    named = [attempt for attempt in attempts if attempt.agent in names or attempt.submitted.agent in names]
    owned = _of_one_agent(outcomes, _near(outcomes, named or attempts) or named or attempts)
    stated = {occurrence.agent for attempt in owned for occurrence in attempt.occurrences if occurrence.is_named}
    if not named and stated and outcomes.author and not any(_alike(outcomes.author, name) for name in stated):
        raise InputError(
            f"{outcomes.path} is named as the harness names the results of {outcomes.author}, and the attempts are by "
            f"{_first_few(stated)}. If it is theirs, rename it {harness_name(min(stated))}{outcomes.path.suffix}."
        )
    if not named and not _near(outcomes, owned):
        _check_neighbours(outcomes, owned)
    return {attempt: attempt.agent for attempt in owned}


def _check_neighbours(outcomes: Outcomes, owned: Sequence[FoundAttempt]) -> None:
    """Outcomes that lie beside other patches for the same tasks are about those."""
    patches = {(occurrence.instance_id, occurrence.patch) for attempt in owned for occurrence in attempt.occurrences}
    tasks, others = {instance_id for instance_id, _ in patches}, []
    for source, predictions in predictions_in(_run_folder(outcomes)):
        same = [
            any(
                (each.instance_id, Occurrence.of(source, 0, each, clean=clean).patch) in patches
                for clean in (False, True)
            )
            for each in predictions
            if each.instance_id in tasks
        ]
        if sum(same) > len(same) / 2:
            return
        if same:
            others.append(source.path)
    if others:
        raise InputError(
            f"{outcomes.path} is kept with {others[0]}, whose patches are not the ones given. "
            f"If it is about these, rename it {harness_name(owned[0].agent)}{outcomes.path.suffix}."
        )


def _run_folder(outcomes: Outcomes) -> Path:
    """The leaderboard keeps results/results.json in the folder that holds the predictions."""
    folder = outcomes.path.resolve().parent
    return folder.parent if folder.name == "results" else folder


def _near(outcomes: Outcomes, attempts: Sequence[FoundAttempt]) -> list[FoundAttempt]:
    path = outcomes.path.resolve()
    near = (path, path.parent, _run_folder(outcomes))
    return [attempt for attempt in attempts if attempt.submitted.source.run_folder in near]


def _of_one_agent(outcomes: Outcomes, attempts: Sequence[FoundAttempt]) -> Sequence[FoundAttempt]:
    if len(agents := {attempt.agent for attempt in attempts}) > 1:
        raise InputError(
            f"{outcomes.path} does not say which agent it is for, and there are several ({_first_few(agents)}). "
            "Name it <agent>.json, keep it in a folder with that agent's predictions alone, or give rows with `agent`."
        )
    return attempts


def _check_tasks(outcomes: Outcomes, owned: dict[FoundAttempt, str]) -> None:
    """A list of what was resolved calls all else failed, so the wrong list would pass for a bad agent."""
    attempted = {attempt.submitted.instance_id for attempt in owned}
    listed = {instance_id for _, instance_id in outcomes.listed}
    unlisted = {_normalised(instance_id): instance_id for instance_id in attempted - listed}
    for instance_id in sorted(listed - attempted):
        if meant := unlisted.get(_normalised(instance_id)):
            raise InputError(f"{outcomes.path} lists {instance_id}, and the attempt is at {meant}. Spell them alike.")
    if listed and not any(outcomes.lists(name, attempt.submitted.instance_id) for attempt, name in owned.items()):
        raise InputError(
            f"{outcomes.path} matches no attempt: it lists {_first_few(listed)}, and the attempts are at "
            f'{_first_few(attempted)}. Give their own outcomes. If they all failed, list them as {{"<id>": false}}.'
        )
    resolved = {instance_id for (_, instance_id), said in outcomes.listed.items() if any(said.values())}
    if outcomes.unlisted is False and (unattempted := resolved - attempted):
        log.warning(
            "%s calls tasks resolved that have no attempt here (%s). Check that it is about these predictions.",
            *(outcomes.path, _first_few(unattempted)),
        )
    elif outcomes.unlisted is False and (given_up := outcomes.without_a_patch - attempted):
        log.warning(
            "%s says that no patch was made for tasks that have no prediction (%s), so the rates leave them out. "
            "To count each as a failure, give it a row with an empty model_patch.",
            *(outcomes.path, _first_few(given_up)),
        )


def _graded(outcomes: Outcomes, owned: dict[FoundAttempt, str]) -> Iterator[tuple[FoundAttempt, bool]]:
    """An outcome with no attempt number is about the last patch in a file, which is the one that the harness grades."""
    last: defaultdict[tuple[str, str], dict[Path, str | None]] = defaultdict(dict)
    for attempt, name in owned.items():
        occurrence = attempt.submitted
        last[name, occurrence.instance_id][occurrence.source.path] = occurrence.patch
    seen: Counter[tuple[str, str]] = Counter()
    for attempt, name in owned.items():
        key = (name, attempt.submitted.instance_id)
        seen[key] += 1
        resolved, graded = outcomes.get(*key, seen[key] if outcomes.numbered else 1), set(last[key].values())
        if resolved is None:
            continue
        if not outcomes.numbered and len(graded) > 1:
            raise InputError(
                f"{name} has attempts at {key[1]} in several files, and {outcomes.path} does not say which was graded. "
                "Give outcomes as rows of instance_id, agent, attempt and resolved."
            )
        if outcomes.numbered or attempt.submitted.patch in graded:
            yield attempt, resolved


def _alike(one: str, other: str) -> bool:
    return _normalised(one) in _normalised(other) or _normalised(other) in _normalised(one)


def _normalised(name: str) -> str:
    """Without case and punctuation, except between digits. SWE-bench's images write `__` as `_1776_`."""
    return re.sub(r"(?<!\d)[\W_]+|[\W_]+(?!\d)", "", name.casefold().replace("_1776_", "__"))


def _first_few(names: set[str]) -> str:
    return ", ".join(sorted(names)[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
