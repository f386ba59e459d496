"""Running `strengthen` in a run folder, and writing its file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

from patchjudge import llm, sandbox
from patchjudge.agents.builtin import BuiltinAgent, with_prices
from patchjudge.code.paths import Role, role
from patchjudge.config import amend, load_settings
from patchjudge.diff import parse
from patchjudge.judge.workers import cores
from patchjudge.pipeline.context import RunContext
from patchjudge.pipeline.launch import launch_record, ready_to_test
from patchjudge.pipeline.plan import plan_attempts
from patchjudge.pipeline.redact import restore_settings
from patchjudge.pipeline.result_store import FolderStore
from patchjudge.pipeline.sandbox_patch import patch_for_sandbox
from patchjudge.pipeline.scheduler import wait_for
from patchjudge.pipeline.strengthen.flow import Round, Strengthener, rulings
from patchjudge.pipeline.strengthen.writer import PROMPTS
from patchjudge.records import verification
from patchjudge.records.attempt import AttemptId
from patchjudge.records.base import Blob, digest
from patchjudge.records.errors import Halted, InputError, SandboxError, StoreError
from patchjudge.records.run import Planned
from patchjudge.records.settings import Settings
from patchjudge.records.strengthening import Output, Request, Strengthened
from patchjudge.records.task import Task
from patchjudge.store import Run
from patchjudge.store.folder import check_destination
from patchjudge.store.work_folder import OutputFile
from patchjudge.store.writer import Writer
from patchjudge.tasks.extra_tests import dump
from patchjudge.util.limits import Spent

BLIND, SEEN = "blind", "seen"
PATCHES_A_ROUND = 12

Progress = Callable[[Strengthened], object]
"""Is told of each task as it ends, from any thread."""


@dataclass(frozen=True)
class Outcome:
    """What a command made."""

    out: Path
    folder: Path
    tasks: list[Strengthened]


def strengthen(
    tasks: Iterable[Task],
    settings: Settings | None = None,
    *,
    out: str | Path,
    from_runs: Sequence[str | Path] = (),
    folder: str | Path | None = None,
    progress: Progress | None = None,
    **changes: Any,
) -> Outcome:
    """Have a model write tests for each task, and write those that prove sound to `out`.

    The work is saved in `folder`, by default `out` with `.run` added, and what is there already is not paid for again.
    """
    settings = amend(settings, changes) if settings else load_settings(**changes)
    out = Path(out).absolute()
    chosen = [task.replace(extra_test_patch=None) for task in ready_to_test(tasks, settings)]
    if not out.parent.is_dir() or out.is_dir():
        raise InputError(f"Cannot write {out}. Give --out the name of a file in a folder that exists.")
    passing = _passing_patches(chosen, [Run.open(path) for path in from_runs], settings)
    with Writer.create(folder or f"{out}.run") as run:
        if run.launches and not run.is_strengthening:
            raise InputError(f"{run.path} holds a run of patches. Give --work another folder.")
        check_destination(out, [run.path, *map(Path, from_runs)])
        request = Request(out=out, patches=passing)
        planned = list(_plan(run, chosen, request, settings))
        return _work(run, request, planned, settings, progress)


def resume(folder: str | Path, *, progress: Progress | None = None, **changes: Any) -> Outcome:
    """Finish the last `strengthen` in the folder, with its saved settings."""
    with Writer.reopen(folder) as run:
        requests = list(run.strengthening("requests", Request))
        if not requests:
            raise InputError(f"{folder} has lost what it was asked for. Repeat the `strengthen` command that made it.")
        request, settings = requests[-1], restore_settings(run, changes)
        tasks = [run.task(instance_id) for instance_id in request.patches]
        return _work(run, request, list(_plan(run, tasks, request, settings)), settings, progress)


def _work(
    run: Writer, request: Request, planned: list[Planned], settings: Settings, progress: Progress | None
) -> Outcome:
    plain = settings.replace(agent=None, agents=(), agent_command=None, checks="none", tests=False)
    context = RunContext(plain, {}, tests=False)
    tasks = {each.id.instance_id: run.task_at(each.task) for each in planned}
    output = OutputFile(request.out, "strengthen", run.path, run.strengthening("outputs", Output))
    output.refuse_to_overwrite()
    loop, ruler = _models(run, context, tasks.values())
    run.strengthening("requests", Request).append(request)
    run.begin(launch_record(run, "strengthen", context, (), ()), planned, {})
    sandbox.sweep()
    strengthener = Strengthener(run, FolderStore(run), context, loop, ruler)
    results, stop = run.strengthening("results", Strengthened), context.stop

    def work(ids: list[AttemptId]) -> None:
        name = ids[0].instance_id
        row = strengthener.strengthen(tasks[name], list(_rounds(name, request, settings)))
        if not stop.requested:
            results.append(row)
            if progress:
                progress(row)

    disk_full = StoreError(f"The disk that holds {run.path} is full. Make room, then resume.")
    with run.reserving_space(partial(stop.request, disk_full)), ThreadPool(settings.workers or cores()) as pool:
        wait_for(pool.imap_unordered(stop.guarded(work), [[AttemptId(name, BLIND)] for name in tasks]), stop, None)
    for each in planned if not settings.keep_checkpoints else ():
        if (attempt := run.current_attempt(each.id)) and attempt.done:
            run.free_checkpoints(each.id)
    latest = {row.instance_id: row for row in results}
    output.write(dump([latest[name] for name in sorted(latest)], request.out))
    if stop.cause:
        raise stop.cause
    return Outcome(request.out, run.path, [latest[name] for name in tasks])


def _models(run: Writer, context: RunContext, tasks: Iterable[Task]) -> tuple[BuiltinAgent, llm.Client]:
    """The loop that writes tests and the client that rules on them, checked before anything is spent."""
    settings, stop = context.settings, context.stop.event
    if not settings.model:
        raise InputError("Name the model that writes the tests, with --model.")
    if settings.cluster:
        raise InputError("`strengthen` works on this machine alone. Unset `cluster`, and raise --workers.")
    earlier = Spent.on(chain.from_iterable([*run.conversation(id), *rulings(run, id)] for id in run.planned))
    paid = with_prices(earlier.usage, settings)
    budget = llm.Budget(settings.run_max_cost, settings.run_max_tokens, paid, name="run_max_cost or run_max_tokens")
    ruler = client = llm.Client(settings.model, settings.model_url, settings, budget=budget, stop=stop)
    if settings.judge_model:
        ruler = llm.Client(settings.judge_model, settings.judge_url, settings, role="judge", budget=budget, stop=stop)
    try:
        for each in {client, ruler}:
            each.check()
        sandbox.preflight(tasks, settings)
    except (SandboxError, Halted) as error:
        raise InputError(str(error)) from error
    return BuiltinAgent(settings.model, settings, earlier, stop, prompts=PROMPTS, client=client), ruler


def _rounds(instance_id: str, request: Request, settings: Settings) -> Iterator[Round]:
    for number in range(settings.attempts):
        yield Round(AttemptId(instance_id, BLIND, number + 1))
    patches = request.patches[instance_id]
    for number, start in enumerate(range(0, len(patches), PATCHES_A_ROUND), 1):
        yield Round(AttemptId(instance_id, SEEN, number), patches[start : start + PATCHES_A_ROUND])


def _plan(run: Writer, tasks: Sequence[Task], request: Request, settings: Settings) -> Iterator[Planned]:
    """A round is held again only if its model would be given something else."""
    plain = settings.replace(attempts=1, agent=None, agent_command=None)
    for task, first in zip(tasks, plan_attempts(run, tasks, {BLIND: plain}, plain).attempts, strict=True):
        for each in _rounds(task.instance_id, request, settings):
            shown = (task.reference, task.test_patch, *each.patches)
            source = digest(first.source, [patch and patch.sha256 for patch in shown])
            yield first.replace(id=each.id, source=source)


def _passing_patches(tasks: Sequence[Task], runs: Sequence[Run], settings: Settings) -> dict[str, tuple[Blob, ...]]:
    """Each task's patches that passed, one for each distinct change to its code that is not the reference's."""
    found: dict[str, list[Blob]] = {task.instance_id: [] for task in tasks}
    for run in runs:
        for result in (run.result(id) for id in run.planned if id.instance_id in found):
            if result.patch and result.outcome is verification.Outcome.PASSED:
                found[result.id.instance_id].append(result.patch)
    if runs and not any(found.values()):
        names = ", ".join(str(run.path) for run in runs)
        raise InputError(f"No patch in {names} passed the tests of these tasks. Give --from another run, or none.")
    distinct = {}
    for task in tasks:
        by_change = {
            _change_in(patch): patch for patch in sorted(found[task.instance_id], key=lambda blob: blob.sha256)
        }
        by_change.pop(_change_in(task.reference or Blob.of(b"")), None)
        patches = (patch_for_sandbox(task, settings, patch.read()) for patch in by_change.values())
        distinct[task.instance_id] = tuple(map(Blob.of, patches))
    return distinct


def _change_in(patch: Blob) -> str:
    """The same for two patches that differ only in their tests, documents, scratch files, comments and blank lines."""
    files = (file for file in parse(patch.read()).files if role(file.path, new=not file.old_path) is Role.SOURCE)
    lines = ((file.path, line) for file in files for hunk in file.hunks for line in hunk.lines if line.kind != " ")
    code = ((path, line) for path, line in lines if line.text.strip() and not line.text.lstrip().startswith("# "))
    return digest([(path, line.kind, line.old, line.text.rstrip()) for path, line in code])
