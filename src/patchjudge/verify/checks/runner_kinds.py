"""The test runners whose command can be given other tests: how to know each, and how it names a file or a test."""

import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import NamedTuple


class RunnerKind(NamedTuple):
    """A runner of Python tests."""

    program: str
    """A pattern for the command, up to where its arguments start."""
    file: Callable[[str], str]
    """The argument that runs a file."""
    test: Callable[[str, str], list[str]]
    """The arguments that run one test of a file, which is named as `Class.method`."""
    paths: Callable[[str], list[str]]
    """The files or folders that an argument may stand for."""


def _module(file: str) -> str:
    return file.removesuffix(".py").replace("/", ".")


def _label(file: str) -> str:
    return _module(file.removeprefix("tests/"))


def _paths_of_name(name: str, *top: str) -> list[str]:
    """A dotted name may end in a class and a method."""
    parts = [*top, *name.split(".")]
    places = (str(PurePosixPath(*parts[: len(parts) - cut])) for cut in range(min(3, len(parts) - len(top))))
    return [name, *(each for place in places for each in (place, f"{place}.py"))]


PYTEST = RunnerKind(
    program=r"\btox\b[^;&|\n]*? --|\bpy\.?test",
    file=str,
    test=lambda file, test: ["::".join([file, *test.split(".")])],
    paths=lambda word: [word.partition("::")[0]],
)
UNITTEST = RunnerKind(
    program=r"-m unittest(?= (?!discover)|$)",
    file=_module,
    test=lambda file, test: [f"{_module(file)}.{test}"],
    paths=_paths_of_name,
)
DJANGO = RunnerKind(
    program=r"runtests\.py",
    file=_label,
    test=lambda file, test: [f"{_label(file)}.{test}"],
    paths=lambda word: _paths_of_name(word, "tests"),
)
SYMPY = RunnerKind(
    program=r"bin/test",
    file=str,
    test=lambda file, test: [file, "-k", test],
    paths=lambda word: [word],
)


def recognise(line: str) -> tuple[RunnerKind, str, str] | None:
    """For one plain command: its kind, the part that starts the runner, and the arguments."""
    for kind in (UNITTEST, DJANGO, SYMPY, PYTEST) if len(line) < 20_000 else ():
        if found := re.fullmatch(rf"([^;&|<>`\n]*?(?:{kind.program}))( [^;&|<>`$\n]*)?", line):
            return kind, found[1], found[2] or ""
    return None


class OtherKind(NamedTuple):
    """A runner of another language's tests. It is given one file or package at a time. The strings are patterns."""

    program: str
    """For the command, up to where its arguments start."""
    test_file: str
    filters: str
    """The options whose value chooses tests."""
    switches: str = "--bail|--fail-fast|--stop-on-.*"
    """The options with no value that choose tests, or stop at a failure."""
    values: str = "-.+"
    """The other options that may take the next word as their value."""
    package: str = ""
    """For the files that make their folder a package, if the runner takes packages and not files."""
    arguments: Callable[[str], list[str]] = lambda path: [path]
    """Those that run a file or a package."""


def _java_class(file: str) -> str:
    return re.sub(r"^.*?src/test/(java/|kotlin/)?|\.\w+$", "", file).replace("/", ".")


def _maven_arguments(file: str) -> list[str]:
    module = file.partition("src/test/")[0].rstrip("/")
    return [*(["-pl", module] if module else []), f"-Dtest={_java_class(file)}"]


_JAVASCRIPT_TEST = r"([._-](tests?|spec)|(^|/)(__tests__|tests?)/.*)(?<!\.d)\.[cm]?[jt]sx?$"
_JAVA_TEST = r"(^|/)src/test/(.*/)?(Test\w*|\w+Tests?)\.(java|kt)$"
_BY_NAME = "-g|--grep|--fgrep|--testNamePattern|--testPathPatterns?|--test-name-pattern"

OTHER_KINDS = (
    OtherKind(
        program="go test",
        test_file=r"_test\.go$",
        filters=r"--?(test\.)?run",
        switches="-failfast",
        package=r"\.go$",
        arguments=lambda folder: ["." if folder == "." else f"./{folder}"],
    ),
    OtherKind(
        program=r"cargo( \+\S+)? test",
        test_file=r"\.rs$",
        filters="-p|--package|--manifest-path|--exclude|--test|--bin",
        switches="--|--lib|--bins|--tests|--doc|--workspace|--all|--exact|--no-fail-fast",
        values="-[FjZ]|--(features|jobs|target|target-dir|profile|config|color|format|skip|test-threads)",
        package=r"(^|/)Cargo\.toml$",
        arguments=lambda folder: ["--no-fail-fast", "--manifest-path", f"{folder}/Cargo.toml"],
    ),
    OtherKind(r"node( -\S+)*? --test", _JAVASCRIPT_TEST, _BY_NAME),
    OtherKind("jest|vitest( run)?", _JAVASCRIPT_TEST, f"-t|{_BY_NAME}"),
    OtherKind("mocha|qunit", _JAVASCRIPT_TEST, f"-f|--filter|{_BY_NAME}", switches="-b|--bail|-i|--invert"),
    # Only its arguments show that a script passes them on.
    OtherKind(r"(npm|yarn|pnpm)( run)? test[\w:-]*(?= +[^\s|)])", _JAVASCRIPT_TEST, f"-t|{_BY_NAME}"),
    OtherKind("rspec", r"_spec\.rb$", "-e|-E|--example|--example-matches"),
    OtherKind(r"ruby(?= .*\.rb\b)", r"(^|/)test/(.*/)?(test_\w+|\w+_test)\.rb$", "-n|--name"),
    OtherKind("phpunit", r"Test\.php$", "--filter|--testsuite"),
    OtherKind(r"mvn[dw]?( -\S+| clean)* test", _JAVA_TEST, "-Dtest|-pl|--projects", arguments=_maven_arguments),
    OtherKind(r"gradlew?( -\S+)* test", _JAVA_TEST, "--tests", arguments=lambda file: ["--tests", _java_class(file)]),
)
