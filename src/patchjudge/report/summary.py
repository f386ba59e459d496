"""From runs to ranked standings, with a note for whatever a reader could otherwise mistake."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from patchjudge.records.errors import InputError
from patchjudge.report.caveats import remarks
from patchjudge.report.marks import Grade, Mark, Rubric
from patchjudge.report.standing import MERGE_SCORE, MERGEABLE, RESOLVED, Standing
from patchjudge.report.words import plural
from patchjudge.store import Run
from patchjudge.store.namesakes import namesakes

OTHER_RUBRIC = "other_rubric"


@dataclass(frozen=True, slots=True)
class Scope:
    """Which attempts a report covers, and how it groups them."""

    agents: Collection[str] = ()
    """Only these. Empty means all."""
    common: bool = False
    """Only the tasks that every agent was given."""
    by_run: bool = False
    """Keep an agent's runs apart."""


EVERYTHING = Scope()


@dataclass(frozen=True, slots=True)
class Summary:
    runs: tuple[str, ...]
    standings: tuple[Standing, ...]
    """Best first, within each rubric."""
    notes: tuple[str, ...]

    @property
    def rankings(self) -> dict[Rubric, list[Standing]]:
        return {rubric: list(ranked) for rubric, ranked in groupby(self.standings, lambda standing: standing.rubric)}

    @property
    def sparse(self) -> set[Standing]:
        return _sparse(self.standings)

    @property
    def marks(self) -> list[Mark]:
        return [mark for standing in self.standings for mark in standing.marks]


class _Group(NamedTuple):
    agent: str
    rubric: Rubric
    run: str


def summarise(runs: Sequence[Run], judge: str | None = None, scope: Scope = EVERYTHING) -> Summary:
    """Read each run once. `judge` defaults to each run's own."""
    distinct = list({run.path.resolve(): run for run in runs}.values())
    wanted = wanted_tasks(distinct, scope)
    apart = wanted.keys() if scope.by_run else namesakes(distinct)
    groups: dict[_Group, dict[str, list[Mark]]] = defaultdict(dict)
    for run in distinct:
        rubric, agents = _read(run, judge, wanted)
        for agent, marks in agents.items():
            groups[_Group(agent, rubric, str(run.path) if agent in apart else "")][str(run.path)] = marks
    standings = list(_standings(groups))
    sparse = _sparse(standings)
    standings.sort(key=lambda standing: (standing.rubric, standing in sparse, _merit(standing), standing.name))
    return Summary(tuple(str(run.path) for run in distinct), tuple(standings), tuple(_notes(standings)))


def wanted_tasks(runs: Sequence[Run], scope: Scope) -> dict[str, set[str]]:
    """Each chosen agent's chosen tasks."""
    tasks = defaultdict(set)
    for run in runs:
        for planned in run.plan:
            tasks[planned.agent].add(planned.instance_id)
    if unknown := [agent for agent in scope.agents if agent not in tasks]:
        raise InputError(f"no agent is named {unknown[0]!r}; the agents are {', '.join(sorted(tasks))}")
    chosen = {agent: tasks[agent] for agent in scope.agents or tasks}
    if not scope.common or not chosen:
        return chosen
    if not (common := set.intersection(*chosen.values())):
        raise InputError("no task was given to every agent; choose fewer agents with --agent, or leave out --common")
    return dict.fromkeys(chosen, common)


def _read(run: Run, judge: str | None, wanted: dict[str, set[str]]) -> tuple[Rubric, dict[str, list[Mark]]]:
    """A run's marks by agent. Scores from before its newest rubric are not pooled with it: they count as unscored."""
    agents = defaultdict(list)
    newest: tuple[datetime, str] | None = None
    for result in run.results(judge):
        if result.id.instance_id not in wanted.get(result.id.agent, ()):
            continue
        mark = Mark.of(run, result)
        agents[result.id.agent].append(mark)
        if result.score and mark.score.version is not None and (newest is None or result.score.time > newest[0]):
            newest = (result.score.time, mark.score.version)
    rubric, stale = Rubric(judge or run.judge, newest[1] if newest else ""), Grade(unscored_reason=OTHER_RUBRIC)
    return rubric, {
        agent: [mark if mark.score.version in (None, rubric.version) else replace(mark, score=stale) for mark in marks]
        for agent, marks in agents.items()
    }


def _standings(groups: dict[_Group, dict[str, list[Mark]]]) -> Iterator[Standing]:
    counts = Counter(group.agent for group in groups)
    for group, runs in groups.items():
        name = group.agent if counts[group.agent] == 1 else f"{group.agent} ({group.run or group.rubric})"
        marks = [mark for marks in runs.values() for mark in marks]
        yield Standing(name, group.agent, group.rubric, tuple(runs), marks)


def _sparse(standings: Sequence[Standing]) -> set[Standing]:
    """Those given under half as many tasks as another. An easy handful would otherwise put one first."""
    most = max((len(standing.tasks) for standing in standings), default=0)
    return {standing for standing in standings if len(standing.tasks) < most / 2}


def _merit(standing: Standing) -> list[float]:
    """By lower bounds, so that an outage cannot lift an agent. With nothing verified, the MergeScore decides."""
    bounds = [standing[measure].bounds or (0, 0) for measure in (MERGEABLE, MERGE_SCORE, RESOLVED)]
    return [-low for low, _ in bounds]


def _notes(standings: Sequence[Standing]) -> Iterator[str]:
    marks = [mark for standing in standings for mark in standing.marks]
    if len(rubrics := {str(standing.rubric): None for standing in standings}) > 1:
        yield (
            f"These scores come from different judges or rubrics ({'; '.join(rubrics)}). Each is ranked apart, and "
            "only resolve rates are compared between them."
        )
    if stale := sum(mark.score.unscored_reason == OTHER_RUBRIC for mark in marks):
        yield f"{plural(stale, 'score')} from an earlier rubric counted as unscored. `rescore --all` renews them."
    if pooled := [standing.name for standing in standings if len(standing.runs) > 1]:
        yield f"Attempts from several runs are pooled for {', '.join(pooled)}. `report --by-run` keeps them apart."
    if len({frozenset(standing.tasks) for standing in standings}) > 1:
        yield "The agents were given different tasks. Paired differences and `report --common` compare like with like."
    if sparse := _sparse(standings):
        yield f"Agents given under half as many tasks as another are listed last ({len(sparse):,} here)."
    if published := sum(mark.published for mark in marks):
        yield f"Test outcomes for {plural(published, 'attempt')} were supplied, not run here."
    if untested := sum(mark.untested and mark.score.value is not None for mark in marks):
        yield f"{plural(untested, 'attempt')} had no test outcome, so correctness there is the judge's estimate."
    if overridden := sum(mark.score.overridden for mark in marks):
        yield f"A person overrode {plural(overridden, 'score')}."
    yield from remarks(marks)
