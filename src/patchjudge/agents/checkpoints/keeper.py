"""One sandbox's side of an attempt's checkpoints: restoring the earlier ones, and adding to them."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from patchjudge.agents.checkpoints.archive import pack, unpack
from patchjudge.agents.checkpoints.processes import Process, describe, variables_in
from patchjudge.agents.checkpoints.reading import only_reads
from patchjudge.agents.checkpoints.scan import CheckpointError, Scanner, base_of
from patchjudge.agents.checkpoints.services import await_start, is_shell_job, services_of, settled, start_script
from patchjudge.agents.terminal import Terminal
from patchjudge.records.attempt import Checkpoint, Ending, Restoration, Service
from patchjudge.records.base import Blob, Log, as_bytes
from patchjudge.records.settings import AgentSettings

_JOB_START_SECONDS = 0.25


def chain(checkpoints: Iterable[Checkpoint], messages: int | None = None) -> list[Checkpoint]:
    """Those that lead to the last finished step, given how many `messages` were saved.

    Each try begins with a checkpoint at the step that it goes on from, which voids what an earlier try left there.
    """
    kept: list[Checkpoint] = []
    for checkpoint in checkpoints:
        while kept and kept[-1].step >= checkpoint.step:
            kept.pop()
        kept.append(checkpoint)
    return [saved for saved in kept if saved.ending or messages is None or saved.step < messages]


class Keeper:
    def __init__(self, terminal: Terminal, settings: AgentSettings, log: Log[Checkpoint]) -> None:
        self.notes: list[str] = []
        self._terminal, self._settings, self._log = terminal, settings, log
        self._sandbox, self._secrets, self._tag = terminal.sandbox, terminal.secrets, terminal.tag
        self._base = base_of(self._sandbox)
        self._scanner: Scanner | None = None
        self._services: tuple[Service, ...] = ()
        self._at_rest = True
        """Nothing ran in the background when the files were last listed."""

    def restore(self, checkpoints: Sequence[Checkpoint]) -> Restoration:
        lost = [f"the value of {name}, which is not set here" for name in self._terminal.unset]
        last_saved = next((saved for saved in reversed(checkpoints) if saved.command is None), None)
        for saved in checkpoints:
            lost += saved.lost
            if saved.changes:
                lost += unpack(self._sandbox, self._secrets.unmask(zlib.decompress(saved.changes.read())))
            if saved.command is not None:
                self._terminal.run(self._unmasked(saved.command), timeout=self._settings.command_timeout, max_output=0)
                lost.append("some steps have no saved files, so their commands were run again")
            if saved is last_saved:
                self._services, self._at_rest = self._moved_here(saved), not saved.services
                lost += filter(None, map(self._start, self._services))
        return Restoration(sandbox="rebuilt", lost=tuple(dict.fromkeys(map(self._secrets.hide, lost))))

    def begin(self, step: int) -> None:
        """Call this once the sandbox is as the last finished step left it."""
        self._log.append(Checkpoint(step=step, services=self._services, base=self._base))
        try:
            self._scanner = Scanner(self._sandbox) if self._settings.checkpoints else None
        except CheckpointError as error:
            self._give_up(error)

    def save_step(self, step: int, command: str) -> None:
        """A step that changed nothing needs no record."""
        if only_reads(command) and self._at_rest:
            return
        saved = self._take(step) or Checkpoint(step=step, command=self._masked(command), services=self._services)
        if saved.changes or saved.command is not None or saved.services != self._services:
            self._log.append(saved)
            self._services = saved.services

    def save_end(self, step: int, ending: Ending) -> None:
        processes = settled(self._sandbox, self._tag)
        if saved := self._take(step, processes):
            self._log.append(saved.replace(ending=ending))

    def _take(self, step: int, processes: list[Process] | None = None) -> Checkpoint | None:
        if self._scanner is None:
            return None
        try:
            changes, ids = self._scanner.changes(first=self._tag.search)
            limit = int(self._settings.max_checkpoint_mb * 2**20)
            packed, lost = pack(self._sandbox, changes, limit) if changes else (b"", [])
        except CheckpointError as error:
            self._give_up(error)
            return None
        self._at_rest = not ids
        processes = self._running(ids) if processes is None else processes
        services = services_of(processes, self._usual) if processes else ()
        return Checkpoint(
            step=step,
            changes=Blob.of(zlib.compress(self._secrets.mask(packed), 1)) if packed else None,
            services=tuple(_mapped(service, self._masked) for service in services),
            base=self._base,
            lost=tuple(map(self._secrets.hide, lost)),
        )

    def _running(self, ids: bytes) -> list[Process]:
        processes = describe(self._sandbox, ids)
        # A job that the step has only just put in the background is still a copy of its shell.
        if any(process.busy and is_shell_job(process) for process in processes):
            return settled(self._sandbox, self._tag, _JOB_START_SECONDS)
        return processes

    def _give_up(self, error: CheckpointError) -> None:
        """For the rest of this try: a later checkpoint would lack what this one missed."""
        self._scanner = None
        self.notes.append(f"Files were not saved in checkpoints: {error}.")

    def _moved_here(self, saved: Checkpoint) -> tuple[Service, ...]:
        return tuple(_mapped(service, lambda text: text.replace(saved.base, self._base)) for service in saved.services)

    def _start(self, service: Service) -> str | None:
        """What was lost, if anything."""
        problem = service.obstacle
        running = self._tag.find(self._sandbox)
        # A command that was run again may have started it already.
        if not problem and not any(process.ports & set(service.ports) for process in running):
            self._terminal.run(start_script(_mapped(service, self._unmasked)))
            problem = await_start(self._sandbox, self._tag, service, {process.id for process in running})
        return problem and f"`{' '.join(service.argv)[:200]}` is not running: {problem}"

    @cached_property
    def _usual(self) -> dict[str, str]:
        return variables_in(self._terminal.run("env -0").output.decode(errors="surrogateescape"))

    def _masked(self, text: str) -> str:
        return self._secrets.mask(as_bytes(text)).decode(errors="replace")

    def _unmasked(self, text: str) -> str:
        return self._secrets.unmask(text.encode()).decode(errors="surrogateescape")


def _mapped(service: Service, change: Callable[[str], str]) -> Service:
    return service.replace(
        argv=tuple(map(change, service.argv)),
        folder=change(service.folder),
        variables={change(name): change(value) for name, value in service.variables.items()},
        stdout=change(service.stdout),
        stderr=change(service.stderr),
    )
