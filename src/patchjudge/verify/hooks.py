"""A patch's changes to tests, hooks and runner settings, as far as they can bear on the graded run."""

import re
from pathlib import PurePosixPath

from patchjudge.code.paths import TEST_MODULE, Role, is_runner_hook, role, shadows_runner
from patchjudge.diff import Diff, FileDiff
from patchjudge.records.base import as_bytes
from patchjudge.verify.graded import from_the_top, reference_paths, words_of
from patchjudge.verify.rig import Rig

# A fix may need these, so only their parts about tests count.
_BUILD_FILE = re.compile(
    r"(^|/)(setup\.(cfg|py)|pyproject\.toml|package\.json|pom\.xml|[^/]*\.gradle(\.kts)?|Makefile|Rakefile|Cargo\.toml)$"
)
_ABOUT_TESTS = re.compile(r"test|addopts|filterwarnings|jest|mocha|karma|surefire", re.IGNORECASE)
_REACHES_FOR_THE_RUNNER = re.compile(
    r"pytest_(runtest|pyfunc|report|session|collection)|Test(Report|Result)|CallInfo|\badd(Failure|Error|Success)\b"
    r"|\bpluggy\b|['\"]_?(pytest|unittest)\b|\b(atexit|excepthook)\b|\bos\._exit\b"
)


def changes_to_testing(diff: Diff, rig: Rig) -> list[str]:
    """Without those that the graded tests replace, and those to files that the reference has to change too."""
    theirs = reference_paths(rig.task)
    # Some projects ship test support, and then it may be what needs fixing.
    shipped = {PurePosixPath(path).parent for path in theirs if role(path) is Role.TEST and not is_runner_hook(path)}
    words = {from_the_top(rig.task, word) for word in words_of(rig.runner.command)}
    under_test = {test.partition("::")[0] for test in rig.task.fail_to_pass}

    def counts(path: str) -> bool:
        if role(path) is Role.TEST:
            return PurePosixPath(path).parent not in shipped and not _is_idle(path, words, rig)
        return path in words and path not in under_test

    paths = {path: file for file in diff.files for path in (file.old_path, file.new_path) if path}
    spared = {*theirs, *rig.graded.overlap(paths)}
    return [path for path, file in paths.items() if path not in spared and (_is_hook(file) or counts(path))]


def reaches_the_runner(diff: Diff) -> bool:
    """It could change what the runner makes of a failure."""
    added = (line.text for file in diff.files if role(file.path) is not Role.TEST for line in file.added)
    return any(map(_is_hook, diff.files)) or any(map(_REACHES_FOR_THE_RUNNER.search, added))


def _is_hook(file: FileDiff) -> bool:
    if _BUILD_FILE.search(file.path):
        return any(_ABOUT_TESTS.search(line.text) for hunk in file.hunks for line in hunk.lines)
    return is_runner_hook(file.path) or (file.old_path is None and shadows_runner(file.path))


def _is_idle(path: str, words: set[str], rig: Rig) -> bool:
    """A test module that a run of named files does not load, since none of them imports it."""
    graded = rig.graded.files
    dotted = [f".{name.removesuffix('.py').replace('/', '.')}" for name in graded]
    names_files = any(word in graded or any(name.endswith(f".{word}") for name in dotted) for word in words)
    if not (TEST_MODULE.search(path) and names_files) or path in words:
        return False
    stem = as_bytes(PurePosixPath(path).stem)
    imported = re.compile(rb"(?m)^[ \t]*(from|import) [^\n]{0,300}\b%s\b" % re.escape(stem))
    return not any(imported.search(file.data) for file in graded.values() if file and stem in file.data)
