"""Checkpoints: saving what an agent does to its sandbox after each step, and restoring it in a fresh one."""

import re
import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from patchjudge.agents.checkpoints.files import CheckpointError, Scanner, base_folder, pack, unpack
from patchjudge.agents.checkpoints.processes import (
    AgentShell,
    Process,
    is_shell_job,
    parse_environ,
    read_processes,
    services_of,
    start_script,
    wait_for_service,
    wait_until_idle,
)
from patchjudge.records.attempt import Checkpoint, Ending, Restoration, Service
from patchjudge.records.base import Blob, Log, as_bytes
from patchjudge.records.settings import AgentSettings

_JOB_START_SECONDS = 0.25

# Quoting is ignored on purpose: a separator or redirection inside quotes only makes the answer "perhaps not".
_SEPARATOR = re.compile(r"&&|[;|\n]")
_READER = re.compile(
    r"(?:cat|cd|echo|grep|head|ls|nl|pwd|tail|true|wc)(?: [^<>&$`(]*)?|sed -n '?\d+,\d+p'?(?: \w[\w./-]*)?"
)


class Checkpointer:
    """Restores an attempt's earlier checkpoints into one sandbox, and appends new ones to the attempt's log."""

    def __init__(self, shell: AgentShell, settings: AgentSettings, log: Log[Checkpoint]) -> None:
        self.notes: list[str] = []
        self._shell, self._settings, self._log = shell, settings, log
        self._sandbox, self._secrets, self._marker = shell.sandbox, shell.secrets, shell.marker
        self._base = base_folder(self._sandbox)
        self._scanner: Scanner | None = None
        self._services: tuple[Service, ...] = ()
        self._idle = True
        """Nothing ran in the background when the files were last listed."""

    def restore(self, checkpoints: Sequence[Checkpoint]) -> Restoration:
        """Apply the checkpoints in order, restart their services, and report what could not be restored."""
        lost = [f"the value of {name}, which is not set here" for name in self._shell.unset]
        last_saved = next((saved for saved in reversed(checkpoints) if saved.command is None), None)
        for saved in checkpoints:
            lost += saved.lost
            if saved.changes:
                lost += unpack(self._sandbox, self._secrets.unmask(zlib.decompress(saved.changes.read())))
            if saved.command is not None:
                self._shell.run(self._unmasked(saved.command), timeout=self._settings.command_timeout, max_output=0)
                lost.append("some steps have no saved files, so their commands were run again")
            if saved is last_saved:
                self._services, self._idle = self._relocated_services(saved), not saved.services
                lost += filter(None, map(self._restart, self._services))
        return Restoration(sandbox="rebuilt", lost=tuple(dict.fromkeys(map(self._secrets.hide, lost))))

    def begin(self, step: int) -> None:
        """Start a try at `step`. Call this once the sandbox is as the last finished step left it."""
        self._log.append(Checkpoint(step=step, services=self._services, base=self._base))
        try:
            self._scanner = Scanner(self._sandbox) if self._settings.checkpoints else None
        except CheckpointError as error:
            self._stop_scanning(error)

    def save_step(self, step: int, command: str) -> None:
        """Save what `command` changed, if anything. Where files cannot be saved, save the command to run again."""
        if only_reads(command) and self._idle:
            return
        saved = self._snapshot(step) or Checkpoint(step=step, command=self._masked(command), services=self._services)
        if saved.changes or saved.command is not None or saved.services != self._services:
            self._log.append(saved)
            self._services = saved.services

    def save_end(self, step: int, ending: Ending) -> None:
        """Save the final state, once background processes have finished starting."""
        processes = wait_until_idle(self._sandbox, self._marker)
        if saved := self._snapshot(step, processes):
            self._log.append(saved.replace(ending=ending))

    def _snapshot(self, step: int, processes: list[Process] | None = None) -> Checkpoint | None:
        if self._scanner is None:
            return None
        try:
            changes, ids = self._scanner.changes(first=self._marker.search)
            limit = int(self._settings.max_checkpoint_mb * 2**20)
            packed, lost = pack(self._sandbox, changes, limit) if changes else (b"", [])
        except CheckpointError as error:
            self._stop_scanning(error)
            return None
        self._idle = not ids
        processes = self._running(ids) if processes is None else processes
        services = services_of(processes, self._default_variables) if processes else ()
        return Checkpoint(
            step=step,
            changes=Blob.of(zlib.compress(self._secrets.mask(packed), 1)) if packed else None,
            services=tuple(_with_text_changed(service, self._masked) for service in services),
            base=self._base,
            lost=tuple(map(self._secrets.hide, lost)),
        )

    def _running(self, ids: bytes) -> list[Process]:
        processes = read_processes(self._sandbox, ids)
        # A job that the step has only just put in the background is still a copy of its shell.
        if any(process.busy and is_shell_job(process) for process in processes):
            return wait_until_idle(self._sandbox, self._marker, _JOB_START_SECONDS)
        return processes

    def _stop_scanning(self, error: CheckpointError) -> None:
        """Save no more files in this try, since a later checkpoint would lack what this one missed."""
        self._scanner = None
        self.notes.append(f"Files were not saved in checkpoints: {error}.")

    def _relocated_services(self, saved: Checkpoint) -> tuple[Service, ...]:
        return tuple(
            _with_text_changed(service, lambda text: text.replace(saved.base, self._base)) for service in saved.services
        )

    def _restart(self, service: Service) -> str | None:
        """Start the service again. If that fails, return a sentence that says why."""
        problem = service.obstacle
        running = self._marker.find(self._sandbox)
        # A command that was run again may have started it already.
        if not problem and not any(process.ports & set(service.ports) for process in running):
            self._shell.run(start_script(_with_text_changed(service, self._unmasked)))
            problem = wait_for_service(self._sandbox, self._marker, service, {process.id for process in running})
        return problem and f"`{' '.join(service.argv)[:200]}` is not running: {problem}"

    @cached_property
    def _default_variables(self) -> dict[str, str]:
        return parse_environ(self._shell.run("env -0").output.decode(errors="surrogateescape"))

    def _masked(self, text: str) -> str:
        return self._secrets.mask(as_bytes(text)).decode(errors="replace")

    def _unmasked(self, text: str) -> str:
        return self._secrets.unmask(text.encode()).decode(errors="surrogateescape")


def valid_checkpoints(checkpoints: Iterable[Checkpoint], messages: int | None = None) -> list[Checkpoint]:
    """The checkpoints that lead to the last finished step, given how many `messages` were saved.

    Each try begins with a checkpoint at the step that it resumes from. That one replaces whatever an earlier try saved
    at that step or after it.
    """
    kept: list[Checkpoint] = []
    for checkpoint in checkpoints:
        while kept and kept[-1].step >= checkpoint.step:
            kept.pop()
        kept.append(checkpoint)
    return [saved for saved in kept if saved.ending or messages is None or saved.step < messages]


def only_reads(command: str) -> bool:
    """Whether the command plainly changes nothing. Most of an agent's are like that, and need no checkpoint."""
    parts = _SEPARATOR.split(command.replace(" 2>/dev/null ", " ").removesuffix(" 2>/dev/null"))
    return all(_READER.fullmatch(part.strip(" ")) for part in parts)


def _with_text_changed(service: Service, change: Callable[[str], str]) -> Service:
    return service.replace(
        argv=tuple(map(change, service.argv)),
        folder=change(service.folder),
        variables={change(name): change(value) for name, value in service.variables.items()},
        stdout=change(service.stdout),
        stderr=change(service.stderr),
    )
