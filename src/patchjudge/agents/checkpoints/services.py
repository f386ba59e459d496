"""Services: which of an agent's processes to start again, and starting them."""

import posixpath
import shlex
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from patchjudge.agents.checkpoints.processes import Process, Tag
from patchjudge.records.attempt import Service
from patchjudge.sandbox.protocol import Sandbox

SETTLE_SECONDS = 3.0
START_SECONDS = 30.0

_POLL = 0.02
_SHELLS = {"bash", "sh", "dash", "zsh", "ash"}
_SHELL_VARIABLES = {"_", "SHLVL", "PWD", "OLDPWD"}


def services_of(processes: Sequence[Process], usual: Mapping[str, str]) -> tuple[Service, ...]:
    """One for each family of processes, oldest first. `usual` are the variables that every command has anyway."""
    children = defaultdict(list)
    for process in sorted(processes, key=lambda process: process.id):
        children[process.parent].append(process)
    ids = {process.id for process in processes}
    pipes = {process.links.get("1", "") for process in processes}

    def ports(process: Process) -> set[int]:
        return set(process.ports).union(*map(ports, children[process.id]))

    def under(process: Process) -> Iterator[Service]:
        service = _service(process, usual, ports(process))
        if is_shell_job(process):
            if not service.ports:
                yield service.replace(argv=("a shell job",), obstacle="only the program that it was running is known")
            yield from (service for child in children[process.id] for service in under(child))
        elif (source := process.links.get("0", "")).startswith("pipe:") and source in pipes:
            yield service.replace(obstacle="it reads from a pipeline")
        else:
            yield service

    heads = sorted((process for process in processes if process.parent not in ids), key=lambda process: process.id)
    return tuple(service for head in heads for service in under(head))


def is_shell_job(process: Process) -> bool:
    """Its command line is the whole command that it came from, so running that again would do too much."""
    return process.forked_only and posixpath.basename(process.argv[0]) in _SHELLS


def settled(sandbox: Sandbox, tag: Tag, seconds: float = SETTLE_SECONDS) -> list[Process]:
    """The processes once they are all waiting: a server that was started a moment ago has yet to open its port."""
    deadline, before = time.monotonic() + seconds, None
    while (processes := tag.find(sandbox)) and time.monotonic() < deadline:
        state = [(process.id, process.ports) for process in processes]
        if any(process.busy for process in processes):
            before = None
        elif state == before:
            break
        else:
            before = state
        time.sleep(_POLL)
    return processes


def start_script(service: Service) -> str:

    variables = (f"{name}={value}" for name, value in service.variables.items())
    return (
        f"cd {shlex.quote(service.folder)} || exit; {shlex.join(['env', *variables, *service.argv])} "
        f">>{shlex.quote(service.stdout)} 2>>{shlex.quote(service.stderr)} &"
    )


def await_start(sandbox: Sandbox, tag: Tag, service: Service, others: set[int]) -> str | None:
    """Why it did not come back, if it did not. `others` are the processes that ran before it was started."""
    deadline = time.monotonic() + START_SECONDS

    def started() -> list[Process]:
        return [process for process in settled(sandbox, tag) if process.id not in others]

    # A process has no command line at the moment when it turns into another program, so one look can miss it.
    while processes := started() or started():
        closed = set(service.ports).difference(*(process.ports for process in processes))
        if not closed:
            return None
        if time.monotonic() > deadline:
            return f"port {min(closed)} was not open after {START_SECONDS:g} s"
        time.sleep(_POLL)
    return "it exited when it was started again"


def _service(process: Process, usual: Mapping[str, str], ports: set[int]) -> Service:
    # A program that sets its own title leaves one word and padding, such as `npm start`.
    titled = len(process.argv) > 1 and not any(process.argv[1:])
    variables = process.variables.items()
    return Service(
        argv=tuple(process.argv[0].split() or process.argv) if titled else process.argv,
        folder=process.links.get("cwd", "/"),
        variables={
            name: value for name, value in variables if usual.get(name) != value and name not in _SHELL_VARIABLES
        },
        stdout=_file(process.links.get("1", "")),
        stderr=_file(process.links.get("2", "")),
        ports=tuple(sorted(ports)),
    )


def _file(target: str) -> str:
    return target if target.startswith("/") and not target.endswith(" (deleted)") else "/dev/null"
