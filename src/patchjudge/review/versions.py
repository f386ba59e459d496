"""The versions of the code that a review compares, and running a script on one of them in a fresh sandbox."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from patchjudge.diff.apply import Files, apply, read_files, write_files
from patchjudge.records.base import as_bytes
from patchjudge.records.errors import LimitExceeded, TaskError
from patchjudge.records.settings import Settings
from patchjudge.records.shell import Completed
from patchjudge.records.task import Task
from patchjudge.sandbox import Environment, Sandbox
from patchjudge.sandbox.native.candidates import override_for
from patchjudge.sandbox.shell import in_folder
from patchjudge.verify import rebuild
from patchjudge.verify.runner import changed_paths, forget_bytecode

_KILLED = 137


@dataclass(frozen=True)
class Version:
    """The base commit with a patch applied, and then some files replaced. It never has the hidden tests."""

    name: str
    """As in `on the base`."""
    patch: bytes = b""
    files: Files = field(default_factory=dict)


class Versions:
    """The base, the patch and the reference, if there is one. Nothing that one script does reaches another."""

    def __init__(self, task: Task, patch: bytes, environment: Environment, settings: Settings) -> None:
        self.base = Version("the base")
        self.patch = Version("the patch", patch)
        self.reference = Version("the reference", task.reference.read()) if task.reference else None
        self._task, self._environment, self._settings = task, environment, settings
        setup = override_for(task, settings).setup if environment.info.sandbox == "native" else ()
        self._setup = [in_folder(task.folder, line) for line in setup]

    def run(self, version: Version, script: str, hash_seed: int = 0) -> Completed:
        """Run a bash script from the repository's root, after rebuilding any compiled code that differs."""
        settings = self._settings
        with self._open(version) as (sandbox, changed):
            if not rebuild.Build.run(sandbox, rebuild.compiled(changed), self._setup, settings.test_timeout).ok:
                raise TaskError(f"The compiled code of {version.name} could not be built.")
            file = f"{sandbox.scratch}/script.sh"
            sandbox.write(file, as_bytes(script))
            variables = {"PYTHONHASHSEED": str(hash_seed), "SCRIPT": file}
            room = 16 * settings.output_characters
            try:
                return sandbox.run('bash "$SCRIPT"', timeout=settings.command_timeout, env=variables, max_output=room)
            except LimitExceeded as limit:
                return Completed(_KILLED, b"", exceeded=str(limit))

    def read(self, version: Version, paths: Iterable[str]) -> Files:
        with self._open(version) as (sandbox, _):
            return read_files(sandbox, paths)

    @contextmanager
    def _open(self, version: Version) -> Iterator[tuple[Sandbox, list[str]]]:
        """The sandbox, and the paths in it that differ from the base."""
        with self._environment.open() as sandbox:
            applied = apply(sandbox, version.patch, self._task.base_commit)
            if not applied.ok:
                raise TaskError(f"{version.name.capitalize()} does not apply: {applied.problem}")
            write_files(sandbox, version.files)
            changed = [*changed_paths(applied), *version.files]
            forget_bytecode(sandbox, changed)
            yield sandbox, changed
