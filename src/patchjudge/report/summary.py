"""Reads runs into a `Summary`: the agents in rank order, with notes on what their figures could hide."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from patchjudge.records.errors import InputError, NeedsNetwork, Owner
from patchjudge.records.score import Verdict
from patchjudge.records.verification import Outcome
from patchjudge.report.agent_stats import MERGE_SCORE, MERGEABLE, RESOLVED, AgentStats, AttemptStats, Rubric, ScoreStats
from patchjudge.report.answer_searches import found_notes, searched_notes
from patchjudge.report.formatting import plural
from patchjudge.report.in_progress import InProgress, in_progress, progress_notes
from patchjudge.store import Run
from patchjudge.store.agent_identity import ambiguous_names

OTHER_RUBRIC = "other_rubric"
_MAX_CAUSES_SHOWN = 3
FEW_AGENTS = 4
"""Up to this many agents, each is shown in full and every pair is compared."""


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
    """The agents' statistics from one or more runs, and the notes to read them with."""

    runs: tuple[str, ...]
    agents: tuple[AgentStats, ...]
    """Best first, within each rubric."""
    notes: tuple[str, ...]
    in_progress: tuple[InProgress, ...] = ()

    @property
    def rankings(self) -> dict[Rubric, list[AgentStats]]:
        return {rubric: list(ranked) for rubric, ranked in groupby(self.agents, lambda stats: stats.rubric)}

    @property
    def sparse(self) -> set[AgentStats]:
        """The agents that were given under half as many tasks as another."""
        return _with_few_tasks(self.agents)

    @property
    def attempts(self) -> list[AttemptStats]:
        return [attempt for stats in self.agents for attempt in stats.attempts]


class _Group(NamedTuple):
    """What makes one entry of the leaderboard. `run` is empty when runs are pooled."""

    agent: str
    rubric: Rubric
    run: str


def summarise(runs: Sequence[Run], judge: str | None = None, scope: Scope = EVERYTHING) -> Summary:
    """Read each run once. `judge` defaults to each run's own."""
    distinct = list({run.path.resolve(): run for run in runs}.values())
    wanted = wanted_tasks(distinct, scope)
    apart = wanted.keys() if scope.by_run else ambiguous_names(distinct)
    groups: dict[_Group, dict[str, list[AttemptStats]]] = defaultdict(dict)
    for run in distinct:
        rubric, by_agent = _read(run, judge, wanted)
        for agent, attempts in by_agent.items():
            groups[_Group(agent, rubric, str(run.path) if agent in apart else "")][str(run.path)] = attempts
    agents = list(_agent_stats(groups))
    sparse = _with_few_tasks(agents)
    agents.sort(key=lambda stats: (stats.rubric, stats in sparse, _rank_key(stats), stats.name))
    begun = tuple(attempt for run in distinct for attempt in in_progress(run, wanted))
    notes = (*progress_notes(begun), *_notes(agents))
    return Summary(tuple(str(run.path) for run in distinct), tuple(agents), notes, begun)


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


def heading(summary: Summary) -> str:
    """One sentence that counts the attempts, agents, tasks and scores."""
    attempts = summary.attempts
    tasks, scored = (
        len({attempt.task for attempt in attempts}),
        sum(attempt.score.value is not None for attempt in attempts),
    )
    return (
        f"{plural(len(attempts), 'attempt')} by {plural(len(summary.agents), 'agent')} on "
        f"{plural(tasks, 'task')}; {scored:,} of {len(attempts):,} scored by "
        f"{' and '.join(dict.fromkeys(rubric.judge for rubric in summary.rankings)) or 'no judge'}."
    )


def missing_evidence_notes(attempts: Sequence[AttemptStats]) -> Iterator[str]:
    """Sentences to read before any rate: who got the answer, how many verdicts lack evidence, and what is lacking."""
    yield from found_notes(attempts)
    if unverified := [attempt for attempt in attempts if attempt.unverified]:
        verb = "is" if len(unverified) == 1 else "are"
        reasons = _describe_missing_evidence(unverified)
        yield f"{len(unverified):,} of {plural(len(attempts), 'attempt')} {verb} unverified: {reasons}."
    # A model, a person and release 0.1.0 all give these verdicts whatever ran.
    accepted = [attempt for attempt in attempts if attempt.rated(Verdict.MERGE, Verdict.MINOR)]
    if opinions := [attempt for attempt in accepted if attempt.missing_evidence]:
        reasons = _describe_missing_evidence(opinions)
        yield f"The verdict merge or minor on {plural(len(opinions), 'patch')} is only an opinion: {reasons}."


def task_warnings(attempts: Iterable[AttemptStats]) -> Iterator[str]:
    """Messages about tasks that the user should mend: broken ones, and extra tests that gave no result."""
    broken: Counter[str] = Counter()
    unchecked: Counter[str] = Counter()
    want_network: dict[str, None] = {}
    for attempt in attempts:
        if any(owner is Owner.TASK for owner, _ in attempt.failures):
            failures = attempt.run.result(attempt.id).failures
            if any(failure.kind == NeedsNetwork.kind for failure in failures):
                want_network[attempt.id.instance_id] = None
            else:
                broken.update({failure.message for failure in failures if failure.owner is Owner.TASK})
        elif (
            attempt.tests == Outcome.PASSED
            and not attempt.published
            and (seen := attempt.run.result(attempt.id).verification)
        ):
            unchecked.update(each.detail for each in seen.checks if each.name == "extra-tests" and each.state != "done")
    if want_network:
        yield (
            f"The tests of {plural(len(want_network), 'task')} seem to need a network: {', '.join(want_network)}. "
            "To give them one, and with them the patches' code, repeat the command with --set test_network=true."
        )
    yield from commonest_causes(broken, "Broken task: ")
    yield from commonest_causes(unchecked, "Extra tests gave no result: ")


def commonest_causes(causes: Counter[str], label: str = "") -> Iterator[str]:
    """A line for each of the most frequent causes, with its count."""
    for cause, count in causes.most_common(_MAX_CAUSES_SHOWN):
        yield f"{count:,} x {label}{cause:.600}"
    if len(causes) > _MAX_CAUSES_SHOWN:
        yield f"`patchjudge export` shows {plural(len(causes) - _MAX_CAUSES_SHOWN, 'more cause')}."


def _read(run: Run, judge: str | None, wanted: dict[str, set[str]]) -> tuple[Rubric, dict[str, list[AttemptStats]]]:
    """A run's attempts by agent. Scores from before its newest rubric are not pooled with it: they count as
    unscored.
    """
    by_agent = defaultdict(list)
    newest: tuple[datetime, str] | None = None
    for result in run.results(judge):
        if result.id.instance_id not in wanted.get(result.id.agent, ()):
            continue
        attempt = AttemptStats.of(run, result)
        by_agent[result.id.agent].append(attempt)
        if result.score and attempt.score.version is not None and (newest is None or result.score.time > newest[0]):
            newest = (result.score.time, attempt.score.version)
    rubric = Rubric(judge or run.judge, newest[1] if newest else "")
    stale = ScoreStats(unscored_reason=OTHER_RUBRIC)
    for attempts in by_agent.values():
        attempts[:] = [
            attempt if attempt.score.version in (None, rubric.version) else replace(attempt, score=stale)
            for attempt in attempts
        ]
    return rubric, by_agent


def _agent_stats(groups: dict[_Group, dict[str, list[AttemptStats]]]) -> Iterator[AgentStats]:
    counts = Counter(group.agent for group in groups)
    for group, runs in groups.items():
        name = group.agent if counts[group.agent] == 1 else f"{group.agent} ({group.run or group.rubric})"
        attempts = [attempt for attempts in runs.values() for attempt in attempts]
        yield AgentStats(name, group.agent, group.rubric, tuple(runs), attempts)


def _with_few_tasks(agents: Sequence[AgentStats]) -> set[AgentStats]:
    """The agents given under half as many tasks as another. A few easy tasks would otherwise put one first."""
    most = max((len(stats.tasks) for stats in agents), default=0)
    return {stats for stats in agents if len(stats.tasks) < most / 2}


def _rank_key(stats: AgentStats) -> list[float]:
    """Rank by lower bounds, so that an outage cannot lift an agent. With nothing verified, the MergeScore decides."""
    bounds = [stats[measure].bounds or (0, 0) for measure in (MERGEABLE, MERGE_SCORE, RESOLVED)]
    return [-low for low, _ in bounds]


def _notes(agents: Sequence[AgentStats]) -> Iterator[str]:
    attempts = [attempt for stats in agents for attempt in stats.attempts]
    if len(rubrics := {str(stats.rubric): None for stats in agents}) > 1:
        yield (
            f"These scores come from different judges or rubrics ({'; '.join(rubrics)}). Each is ranked apart, and "
            "only resolve rates are compared between them."
        )
    if stale := sum(attempt.score.unscored_reason == OTHER_RUBRIC for attempt in attempts):
        yield f"{plural(stale, 'score')} from an earlier rubric counted as unscored. `rescore --all` renews them."
    if pooled := [stats.name for stats in agents if len(stats.runs) > 1]:
        yield f"Attempts from several runs are pooled for {', '.join(pooled)}. `report --by-run` keeps them apart."
    if len({frozenset(stats.tasks) for stats in agents}) > 1:
        yield "The agents attempted different tasks. Paired differences and `report --common` compare like with like."
    if sparse := _with_few_tasks(agents):
        yield f"Agents given under half as many tasks as another are listed last ({len(sparse):,} here)."
    if published := sum(attempt.published for attempt in attempts):
        yield f"Test outcomes for {plural(published, 'attempt')} were supplied, not run here."
    if untested := sum(attempt.untested and attempt.score.value is not None for attempt in attempts):
        yield f"{plural(untested, 'attempt')} had no test outcome, so correctness there is the judge's estimate."
    if overridden := sum(attempt.score.overridden for attempt in attempts):
        yield f"A person overrode {plural(overridden, 'score')}."
    for stats in agents:
        if len(versions := sorted({each.agent_version for each in stats.attempts if each.agent_version})) > 1:
            yield f"The attempts of {stats.name} were made by different versions: {'; '.join(versions)}."
    yield from searched_notes(attempts)
    yield from _test_notes(attempts)


def _describe_missing_evidence(attempts: Sequence[AttemptStats]) -> str:
    counts = Counter(filter(None, (attempt.missing_evidence for attempt in attempts)))
    return ", and ".join(reason if len(counts) == 1 else f"for {count:,} {reason}" for reason, count in counts.items())


def _test_notes(attempts: Sequence[AttemptStats]) -> Iterator[str]:
    """Notes on tests that prove little or were set aside, and on checks that were cut short."""
    if weak := list({attempt.task: None for attempt in attempts if attempt.only_nothing_broke}):
        yield (
            f"In {plural(len(weak), 'task')}, such as {weak[0]}, no test has to go from failing to passing, so "
            "`passed` means only that nothing broke, and does not count as resolved. Give each a test_patch or "
            "FAIL_TO_PASS."
        )
    by_check: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for attempt in attempts:
        for remark in attempt.remarks:
            by_check[remark.partition(":")[0]][f"{attempt.task}, {remark}"] += 1
    for causes in by_check.values():
        yield from commonest_causes(causes)
