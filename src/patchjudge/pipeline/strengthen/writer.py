"""The model that writes tests: what it is told, and what is put in its sandbox."""

import difflib
import logging
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from patchjudge.agents.builtin import BuiltinAgent, Prompts
from patchjudge.agents.session import Agent, LimitReached, Session, shorten
from patchjudge.code.paths import Role, role
from patchjudge.code.written_tests import WrittenTests
from patchjudge.diff.apply import Applied, File, Files, apply, write_files
from patchjudge.records.base import as_bytes
from patchjudge.records.errors import PatchJudgeError, TaskError
from patchjudge.records.model import Message
from patchjudge.sandbox.shell import in_folder
from patchjudge.verify.checks.ranking import nearest
from patchjudge.verify.checks.task_cache import TaskCache

log = logging.getLogger("patchjudge")
PROMPTS = Prompts(role=Path(__file__).with_name("prompts.toml"))

_FOLDER = ".strengthen"
_REFERENCE_CONTEXT, _PATCH_CONTEXT = 40, 6
_REFERENCE_ROOM, _GRADED_ROOM, _PATCH_ROOM, _EXAMPLE_ROOM = 24_000, 5000, 8000, 1500


class Briefing:
    """What the model is shown of one task. Raises TaskError if no tests can be added to it."""

    def __init__(self, cache: TaskCache) -> None:
        self.cache = cache
        selector, hidden = cache.selector, cache.runner.graded.hidden
        if not (selector.takes_files and cache.test_files):
            raise TaskError("Tests can be added only where one plain command runs pytest, unittest, Django or SymPy.")
        self._reference = self._versions({"reference": cache.reference or b""})
        files = nearest(cache.test_files, list(self._reference["reference"].after))
        self._neighbour = min(files, key=lambda file: (file not in hidden, not selector.covers(file)))
        self.material = PROMPTS(
            "task_material",
            issue=cache.task.problem_statement,
            reference=shorten(_shown(self._reference["reference"], _REFERENCE_CONTEXT), _REFERENCE_ROOM),
            graded=shorten(cache.runner.command.test_patch.decode(errors="replace"), _GRADED_ROOM),
        )

    def path_for(self, name: str) -> str:
        """A new file beside the graded tests, where their fixtures and their runner find it."""
        path = posixpath.join(posixpath.dirname(self._neighbour), f"test_strengthened_{name}.py")
        while path in self.cache.sources:
            path = f"{path.removesuffix('.py')}_new.py"
        return path

    def writer(
        self, loop: BuiltinAgent, path: str, patches: Sequence[bytes], earlier: Sequence[WrittenTests]
    ) -> "TestWriter":
        """The agent that writes this file. With no `patches`, it works blind."""
        theirs = self._versions({f"patch-{number}": patch for number, patch in enumerate(patches, 1)})
        versions = self._reference | theirs
        command = self.cache.selector.for_files([path])
        names = ", ".join(test.name for file in earlier for test in file.tests)
        method = PROMPTS(
            "method",
            path=path,
            command=command,
            earlier=PROMPTS("earlier", files=", ".join(file.path for file in earlier), names=names) if names else "",
            versions=", ".join(["base", *versions]),
            neighbour=self._neighbour,
            example=self.cache.sources[self._neighbour][:_EXAMPLE_ROOM],
        )
        shown = "\n\n".join(
            PROMPTS("patch", version=name, text=shorten(_shown(applied, _PATCH_CONTEXT), _PATCH_ROOM))
            for name, applied in theirs.items()
        )
        parts = {"material": self.material, "fairness": PROMPTS("fairness"), "patches": shown, "method": method}
        files = {
            f"{_FOLDER}/.gitignore": File(b"*\n"),
            f"{_FOLDER}/run": File(Path(__file__).with_name("run.bash").read_bytes()),
            f"{_FOLDER}/tests": File(as_bytes(in_folder(self.cache.task.folder, command))),
            **dict(_version_files(versions)),
            **{file.path: File(file.text.encode()) for file in earlier},
        }
        return TestWriter(loop, PROMPTS("seen" if patches else "blind", **parts), files, path, may_pass=bool(patches))

    def _versions(self, patches: Mapping[str, bytes]) -> dict[str, Applied]:
        """The files that each patch changes, apart from its tests, documents and scratch files."""
        versions = {}
        if not patches:
            return {}
        with self.cache.runner.patched(b"") as (shell, _):
            for name, patch in patches.items():
                applied = apply(shell, patch, self.cache.task.base_commit)
                if not applied.ok:
                    log.warning("%s: a patch is left out, since %s", self.cache.task.instance_id, applied.problem)
                    continue
                write_files(shell, applied.before)
                left_out = () if name == "reference" else (Role.TEST, Role.DOCS, Role.SCRATCH)
                paths = [path for path, old in applied.before.items() if role(path, new=not old) not in left_out]
                before, after = ({path: side[path] for path in paths} for side in (applied.before, applied.after))
                versions[name] = Applied(before=before, after=after)
        return versions


class TestWriter(Agent):
    """The built-in agent's loop, set to write one file of tests. With `may_pass`, it may find none to write."""

    __test__ = False

    def __init__(self, loop: BuiltinAgent, task: str, files: Files, path: str, *, may_pass: bool) -> None:
        self.name = loop.name
        self._loop, self._task, self._files, self._path, self._may_pass = loop, task, files, path, may_pass

    def run(self, session: Session) -> str:
        try:
            return self._write(session)
        except (LimitReached, PatchJudgeError):
            raise
        except Exception as error:
            # A bug here is ours, so the work must stay open for another try.
            raise PatchJudgeError(f"{type(error).__name__}: {error}") from error

    def _write(self, session: Session) -> str:
        write_files(session, self._files)
        converse = partial(self._loop.converse, session, self._task, partial(self._loop.execute, session))
        reason = converse()
        complaint = self._complaint(session)
        if complaint and all(message.content != complaint for message in session.messages):
            session.record(Message(role="user", content=complaint))
            reason = converse()
        return reason

    def _complaint(self, session: Session) -> str | None:
        """A slip that would waste the work, and that one more call can mend."""
        source = session.read(f"{session.workdir}/{self._path}")
        tests = WrittenTests(self._path, (source or b"").decode(errors="replace")).tests
        if not tests:
            return None if source is None and self._may_pass else PROMPTS("no_tests", path=self._path)
        names = [test.name for test in tests if test.quote and not test.quotes(session.issue)]
        return PROMPTS("bad_quotes", names=", ".join(names)) if names else None


def _version_files(versions: Mapping[str, Applied]) -> Iterator[tuple[str, File | None]]:
    """What `run.bash` switches between: for each version its files, and the list of those that it replaces."""
    base = {path: file for applied in versions.values() for path, file in applied.before.items()}
    for name, files in {"base": base, **{name: applied.after for name, applied in versions.items()}}.items():
        yield f"{_FOLDER}/versions/{name}.paths", File(as_bytes("".join(f"{path}\0" for path in files)))
        yield from ((f"{_FOLDER}/versions/{name}/{path}", file) for path, file in files.items() if file)


def _shown(applied: Applied, context: int) -> str:
    """The change as a diff with that many lines around it, which saves the model a step of reading."""
    lines: list[str] = []
    for path in applied.after:
        sides = (applied.before[path], applied.after[path])
        before, after = (file.data.decode(errors="replace").splitlines() if file else [] for file in sides)
        around = context if role(path) is Role.SOURCE else 1
        lines += difflib.unified_diff(before, after, f"a/{path}", f"b/{path}", n=around, lineterm="")
    return "\n".join(lines)
