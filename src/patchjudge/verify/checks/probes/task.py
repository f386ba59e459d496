"""One task as the probes see it: its target tests, its vocabulary, and a way to run probes on any version of it."""

import ast
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import PurePosixPath
from typing import NamedTuple

from patchjudge.code.paths import is_runner_hook
from patchjudge.code.python import statements
from patchjudge.code.trees import Definition, definitions, shape, title_of
from patchjudge.util.redact import Secrets
from patchjudge.verify.checks.probes import seeds
from patchjudge.verify.checks.probes.execution import Batch, execute, read_traces, tests_of
from patchjudge.verify.checks.probes.focus import Focus
from patchjudge.verify.checks.probes.model import Host, Probe, Trace
from patchjudge.verify.checks.probes.statements import names_in, typed_in
from patchjudge.verify.checks.probes.vocabulary import Vocabulary
from patchjudge.verify.checks.ranking import checks_style, ranked
from patchjudge.verify.checks.suite import PatchedSandbox
from patchjudge.verify.checks.task_cache import TaskCache
from patchjudge.verify.reports import function_of

_MOST_TARGETS, _LARGEST_DATA = 8, 10_000
_IMPORT = re.compile(r"^(?:from|import) .*", re.MULTILINE)
_NEAR_FILES, _OTHER_FILES, _SMALL_FILE, _VOCABULARY_CHARACTERS = 12, 40, 30_000, 700_000


class Target(NamedTuple):
    """What is new in a test that the fix must turn from failing to passing."""

    host: Host
    observed: Probe
    asserted: Probe


class ProbedTask:
    """Threads may share it. `chosen` names target tests by file, in place of those that a fix must make pass."""

    def __init__(self, cache: TaskCache, chosen: Mapping[str, Collection[str]] | None = None) -> None:
        self.cache, self.sources, self.issue = cache, cache.sources, cache.task.problem_statement
        fixed = {change.path: b"".join(change.after) for change in cache.reference_changes}
        self.reference_sources = self.sources | {
            path: data.decode("utf-8-sig", errors="replace") for path, data in fixed.items()
        }
        self.focus = Focus.of(cache.reference_changes)
        self.widened_focus = self.focus.widened(self.reference_sources)
        self.targets = self._targets(chosen)

    def run(
        self,
        version: AbstractContextManager[PatchedSandbox],
        batches: Sequence[Batch],
        *,
        focus: Focus | None = None,
        hash_seed: int = 0,
        exact: bool = False,
    ) -> list[Trace]:
        """On the reference, a `focus` makes the traces say which steps reached it."""
        if not batches:
            return []
        places = focus.places(self.reference_sources) if focus else ()
        with version as sandbox:
            results = execute(
                sandbox, self.sources, batches, self.targets[0].host, places=places, hash_seed=hash_seed, exact=exact
            )
        return read_traces(Secrets.of(self.cache.settings).credentials().hide_bytes(results))

    def test_files_near(self, focus: Focus) -> list[str]:
        """The likeliest to reach it first."""

        def find() -> list[str]:
            files = ranked(self.cache, focus.names, focus.paths)
            return [path for path in dict.fromkeys([self.targets[0].host.path, *files]) if not checks_style(path)]

        return self.cache.once(("test files near", focus.scopes), find)

    def imports(self) -> list[str]:
        """What an issue's snippet may take for granted: the target tests' imports, and the fixed modules' names."""
        found = [each for target in self.targets for each in self.vocabulary().imports_of(target.host.path)]
        for path in self.focus.paths:
            names = (name for name, _ in definitions(statements(self.reference_sources[path])) if "." not in name)
            found += [f"from {self.cache.module_of(path)} import {name}" for name in names]
        return list({names_in(each).binds: each for each in reversed(found)}.values())

    def data_files(self) -> list[tuple[str, str]]:
        """The small text files that come with the hidden tests, but for modules that are loaded before a probe."""
        hosts = [self.sources[target.host.path] for target in self.targets]
        imported = {word for text in hosts for line in _IMPORT.findall(text) for word in re.findall(r"\w+", line)}
        found = []
        for path, file in self.cache.hidden.items():
            loaded = PurePosixPath(path).stem in imported and path.endswith(".py")
            unusable = loaded or path in self.cache.test_files or is_runner_hook(path)
            if file and file.data.strip() and len(file.data) <= _LARGEST_DATA and not (unusable or file.link):
                with suppress(UnicodeDecodeError):
                    found.append((path, file.data.decode()))
        return found

    def names_around(self, host: Host | None) -> set[str]:
        """The global names of a host's module."""

        def find(path: str) -> set[str]:
            body = statements(self.sources[path])
            simple = (names_in(ast.unparse(node)).binds for node in body if not isinstance(node, Definition))
            return {node.name for node in body if isinstance(node, Definition)}.union(*simple)

        return self.cache.once(("names around", host.path), lambda: find(host.path)) if host else set()

    def vocabulary(self) -> Vocabulary:
        """From the nearest test files, a sample of the others, and the doctests of the fixed modules."""
        return self.cache.once("vocabulary", self._read_vocabulary)

    def _read_vocabulary(self) -> Vocabulary:
        package = next((self.cache.module_of(path).partition(".")[0] for path in self.focus.paths), "")
        vocabulary, room = Vocabulary(package), _VOCABULARY_CHARACTERS
        near = [*(target.host.path for target in self.targets), *self.test_files_near(self.focus)[:_NEAR_FILES]]
        small = [path for path in self.cache.test_files if len(self.sources[path]) < _SMALL_FILE]
        for path in dict.fromkeys([*near, *small[:: max(1, len(small) // _OTHER_FILES)]]):
            if room > 0:
                room -= min(len(self.sources[path]), _SMALL_FILE)
                vocabulary.add(path, statements(self.sources[path]))
        for path in self.focus.paths:
            texts = (ast.get_docstring(node) or "" for _, node in definitions(statements(self.sources.get(path, ""))))
            vocabulary.add(path, [node for text in texts for node in typed_in(text)])
        return vocabulary

    def _targets(self, chosen: Mapping[str, Collection[str]] | None) -> list[Target]:
        """New and changed tests come first."""
        ids = self.cache.controls.targets().fail_to_pass
        names = {*ids, *map(function_of, ids)}
        found = []
        for path in filter(self.sources.__contains__, chosen or self.cache.runner.graded.files):
            names = set(chosen[path]) if chosen else names
            earlier = tests_of(self.cache.at_the_base(path))
            for name, test in tests_of(self.sources[path]).items():
                if test.name in names or title_of(test) in names:
                    unchanged = name in earlier and shape(earlier[name]) == shape(test)
                    host = Host(path=path, test=name)
                    found.append((unchanged, Target(host, *seeds.from_target(host, test, earlier.get(name)))))
        return [target for _, target in sorted(found, key=lambda each: each[0])[:_MOST_TARGETS]]
