"""An agent's processes: marking them as they start, finding those that still run, and restarting them as services.

A service is a process, with its children, that a command left in the background. Linux's /proc describes it.
"""

import os
import posixpath
import re
import secrets
import shlex
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from patchjudge.records.attempt import Service
from patchjudge.records.settings import Settings
from patchjudge.records.shell import Completed
from patchjudge.sandbox.protocol import Sandbox
from patchjudge.util.redact import Secrets

# Nobody is there to press a key, and progress bars only fill the model's window.
_UNATTENDED = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "PIP_PROGRESS_BAR": "off",
}

_SECTION = re.compile(r"\n?==> /proc/(\w+)/(\w+) <==\n")
_FORKED_ONLY = 0x40
_LISTENING = "0A"
_DETAILS = """exec 2>/dev/null; files=() links=()
for id in {ids}; do files+=(/proc/$id/{{stat,cmdline,environ}}); links+=(/proc/$id/{{cwd,fd}}); done
head -v -c 4000000 "${{files[@]}}" /proc/net/tcp /proc/net/tcp6
printf '\\n==> /proc/all/links <==\\n'; exec find "${{links[@]}}" -maxdepth 1 -type l -printf '%p\\0%l\\0'"""

SETTLE_SECONDS = 3.0
START_SECONDS = 30.0

_POLL = 0.02
_SHELLS = {"bash", "sh", "dash", "zsh", "ash"}
_SHELL_VARIABLES = {"_", "SHLVL", "PWD", "OLDPWD"}


@dataclass(frozen=True, slots=True)
class Process:
    """One running process in a sandbox."""

    id: int
    parent: int
    busy: bool
    forked_only: bool
    """It is a copy of its parent that never started a program of its own."""
    argv: tuple[str, ...]
    variables: dict[str, str]
    links: dict[str, str]
    """Where `cwd` and each descriptor lead."""
    ports: frozenset[int]


class ProcessMarker:
    """A mark that every descendant of a command inherits: an unused resource limit, set to a random number.

    A variable would not do, since daemons clear theirs. Nor would a process group, since they leave it.
    """

    def __init__(self) -> None:
        number = 10**9 + secrets.randbelow(10**9)
        self.prefix = f"ulimit -Sx {number} 2>/dev/null; "
        self.search = (
            """for file in /proc/[0-9]*/limits; do text=; read -r -d '' text <"$file"; """
            f'[[ $text == *" {number} "* ]] && printf "%s " "${{file//[!0-9]}}"; done; '
        )
        """A script that prints the ids of the marked processes. It runs at every step, so it starts none itself."""

    def find(self, sandbox: Sandbox) -> list[Process]:
        return read_processes(sandbox, sandbox.query(f"exec 2>/dev/null; LC_ALL=C; {self.search}").output)


class AgentShell:
    """Runs an agent's commands in a sandbox, with the variables of `agent_env` and with their processes marked."""

    def __init__(self, sandbox: Sandbox, settings: Settings) -> None:
        self.sandbox = sandbox
        self.secrets = Secrets.of(settings)
        self.marker = ProcessMarker()
        self.unset = [name for name in settings.agent_env if name not in os.environ]
        self._variables = _UNATTENDED | {name: os.environ[name] for name in settings.agent_env if name in os.environ}

    def run(
        self, command: str, *, timeout: float = 600, env: Mapping[str, str] | None = None, max_output: int | None = None
    ) -> Completed:
        variables = {**self._variables, **(env or {})}
        return self.sandbox.run(self.marker.prefix + command, timeout=timeout, env=variables, max_output=max_output)


def read_processes(sandbox: Sandbox, ids: bytes) -> list[Process]:
    """The processes with these space-separated ids, apart from any that have ended."""
    if not ids:
        return []
    output = sandbox.query(_DETAILS.format(ids=ids.decode())).output.decode(errors="surrogateescape")
    _, *parts = _SECTION.split(output)
    files: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for folder, name, content in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        files[folder][name] = content
    links: defaultdict[str, dict[str, str]] = defaultdict(dict)
    pairs = files.pop("all", {}).get("links", "").split("\0")
    for path, target in zip(pairs[::2], pairs[1::2], strict=False):
        links[path.split("/")[2]][path.rpartition("/")[2]] = target
    rows = (line.split() for table in files.pop("net", {}).values() for line in table.splitlines())
    ports = {f"socket:[{row[9]}]": int(row[1][-4:], 16) for row in rows if len(row) > 9 and row[3] == _LISTENING}
    # One that ended meanwhile has no command line.
    alive = {id: found for id, found in files.items() if found.get("stat") and found.get("cmdline")}
    return [_process(int(id), found, links[id], ports) for id, found in alive.items()]


def parse_environ(environ: str) -> dict[str, str]:
    return dict(item.split("=", 1) for item in environ.split("\0") if "=" in item[1:])


def wait_until_idle(sandbox: Sandbox, marker: ProcessMarker, seconds: float = SETTLE_SECONDS) -> list[Process]:
    """The processes once they are all waiting: a server that was started a moment ago has yet to open its port."""
    deadline, before = time.monotonic() + seconds, None
    while (processes := marker.find(sandbox)) and time.monotonic() < deadline:
        state = [(process.id, process.ports) for process in processes]
        if any(process.busy for process in processes):
            before = None
        elif state == before:
            break
        else:
            before = state
        time.sleep(_POLL)
    return processes


def services_of(processes: Sequence[Process], defaults: Mapping[str, str]) -> tuple[Service, ...]:
    """One service for each process tree, oldest first. `defaults` are the variables that every command has."""
    children = defaultdict(list)
    for process in sorted(processes, key=lambda process: process.id):
        children[process.parent].append(process)
    ids = {process.id for process in processes}
    pipes = {process.links.get("1", "") for process in processes}

    def ports(process: Process) -> set[int]:
        return set(process.ports).union(*map(ports, children[process.id]))

    def services_under(process: Process) -> Iterator[Service]:
        service = _service(process, defaults, ports(process))
        if is_shell_job(process):
            if not service.ports:
                yield service.replace(argv=("a shell job",), obstacle="only the program that it was running is known")
            yield from (service for child in children[process.id] for service in services_under(child))
        elif (source := process.links.get("0", "")).startswith("pipe:") and source in pipes:
            yield service.replace(obstacle="it reads from a pipeline")
        else:
            yield service

    roots = sorted((process for process in processes if process.parent not in ids), key=lambda process: process.id)
    return tuple(service for head in roots for service in services_under(head))


def is_shell_job(process: Process) -> bool:
    """Whether it is a forked shell. Its command line is the agent's whole command, which must not run again."""
    return process.forked_only and posixpath.basename(process.argv[0]) in _SHELLS


def start_script(service: Service) -> str:
    """The bash command that starts the service in the background."""
    variables = (f"{name}={value}" for name, value in service.variables.items())
    return (
        f"cd {shlex.quote(service.folder)} || exit; {shlex.join(['env', *variables, *service.argv])} "
        f">>{shlex.quote(service.stdout)} 2>>{shlex.quote(service.stderr)} &"
    )


def wait_for_service(sandbox: Sandbox, marker: ProcessMarker, service: Service, others: set[int]) -> str | None:
    """Wait until a restarted service listens on its ports. If it does not, return the reason.

    `others` are the ids of the processes that ran before it was started.
    """
    deadline = time.monotonic() + START_SECONDS

    def started() -> list[Process]:
        return [process for process in wait_until_idle(sandbox, marker) if process.id not in others]

    # A process has no command line at the moment when it turns into another program, so one look can miss it.
    while processes := started() or started():
        closed = set(service.ports).difference(*(process.ports for process in processes))
        if not closed:
            return None
        if time.monotonic() > deadline:
            return f"port {min(closed)} was not open after {START_SECONDS:g} s"
        time.sleep(_POLL)
    return "it exited when it was started again"


def _process(id: int, files: dict[str, str], links: dict[str, str], ports: dict[str, int]) -> Process:
    state, parent, _, _, _, _, flags, *_ = files["stat"].rpartition(") ")[2].split()
    return Process(
        id=id,
        parent=int(parent),
        busy=state in "RD",
        forked_only=bool(int(flags) & _FORKED_ONLY),
        argv=tuple(files["cmdline"].removesuffix("\0").split("\0")),
        variables=parse_environ(files.get("environ", "")),
        links=links,
        ports=frozenset(ports[target] for target in links.values() if target in ports),
    )


def _service(process: Process, defaults: Mapping[str, str], ports: set[int]) -> Service:
    # A program that sets its own title leaves one word and padding, such as `npm start`.
    titled = len(process.argv) > 1 and not any(process.argv[1:])
    variables = process.variables.items()
    return Service(
        argv=tuple(process.argv[0].split() or process.argv) if titled else process.argv,
        folder=process.links.get("cwd", "/"),
        variables={
            name: value for name, value in variables if defaults.get(name) != value and name not in _SHELL_VARIABLES
        },
        stdout=_output_file(process.links.get("1", "")),
        stderr=_output_file(process.links.get("2", "")),
        ports=tuple(sorted(ports)),
    )


def _output_file(target: str) -> str:
    return target if target.startswith("/") and not target.endswith(" (deleted)") else "/dev/null"
