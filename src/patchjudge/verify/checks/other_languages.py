"""The test command of a project that is not in Python, made to run other files or packages."""

import posixpath
import re
import shlex
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from patchjudge.verify.checks.runner_kinds import OTHER_KINDS, OtherKind

_WORD = re.compile(r"""(?:[^\s'"\\;&|<>()`]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")++(?!>)""")
_PLAIN = rf"(?: *{_WORD.pattern})++"
# Plain commands joined by `&&`, perhaps in brackets, and then whatever their output goes through.
_SHAPE = re.compile(rf"(\(?)({_PLAIN}(?: *&&{_PLAIN})*+)( *(?:2>&1 *)?(?:(?:\)|\|(?!\|))(?s:.*))?)")
_LAUNCHER = rf"(?:(?:\w+={_WORD.pattern}|env|timeout \w+|npx|yarn|pnpm|bundle|exec|php|--[\w-]+) +)*(?:[\w./-]*/)?"
_TAKE_A_PATH = re.compile(
    r"-[Icr]|--(require|import|file|config|configuration|bootstrap|root|rootDir|dir)|-coverpkg"
    r"|--(exclude(-pattern)?|ignore|testPathIgnorePatterns)"
)
_TAKE_NOTHING = re.compile(r"--|.*=.*|--no-.*|-(v|race|short|cover|json)|--(verbose|silent|ci|run|runInBand|coverage)")
_SUPPORT = re.compile(
    r"(^|/)(_*(fixtures?|mocks|helpers?|support)_*|testdata|node_modules|vendor)/|(^|/)(test_)?(helpers?|setup)\.\w+$"
)


class OtherCommand:
    """One such command, taken apart. A *part* is what its runner can be given: a test file, or a package's folder.

    Paths count from the repository's root. The words that are kept stay as they were written, quotes and all.
    """

    def __init__(
        self, kind: OtherKind, start: str, arguments: str, end: str, folder: str, paths: Collection[str]
    ) -> None:
        self.kind, self._folder = kind, folder
        self._packages = {_folder_of(path) for path in paths if kind.package and re.search(kind.package, path)}
        self.parts = self._parts_in(paths)
        self.named: set[str] = set()
        """The parts of which the command runs at least some tests."""
        self._filtered = False
        before, after = self._take_apart(_WORD.findall(arguments))
        self._start, self._end = " ".join([start, *before]), "".join(f" {word}" for word in after) + end

    @classmethod
    def parse(cls, text: str, folder: str, paths: Collection[str], hidden: Collection[str]) -> "OtherCommand | None":
        """None for a command of any other shape. Of several calls of one runner, the first stands for all."""
        if len(text) > 20_000 or not (shape := _SHAPE.fullmatch(text)):
            return None
        opening, calls, end = shape[1], [call.strip() for call in re.findall(_PLAIN, shape[2])], shape[3]
        for kind in OTHER_KINDS:
            starts = [re.match(rf"{_LAUNCHER}(?:{kind.program})(?= |$)", call) for call in calls]
            if all(starts) and (first := starts[0]):
                command = cls(kind, opening + first[0], calls[0][first.end() :], end, folder, {*paths, *hidden})
                # The command may name what only the hidden tests add, but that is not there to be run.
                command.parts = command._parts_in(paths)
                return command if command.parts else None
        return None

    def covers(self, part: str) -> bool:
        """Whether the command as it is runs all of that part."""
        by_default = not self.named and (not self.kind.package or part == self._folder)
        return not self._filtered and (by_default or part in self.named)

    def for_parts(self, parts: Sequence[str]) -> str:
        words = (word for part in parts for word in self.kind.arguments(posixpath.relpath(part, self._folder)))
        return f"{self._start} {shlex.join(words)}{self._end}"

    def part_of(self, path: str) -> str:
        """The package that holds a file, if the runner takes packages, and otherwise the file."""
        folders = map(str, PurePosixPath(path).parents)
        return next(filter(self._packages.__contains__, folders), ".") if self.kind.package else path

    def _parts_in(self, paths: Collection[str]) -> list[str]:
        tests = (path for path in paths if re.search(self.kind.test_file, path) and not _SUPPORT.search(path))
        return sorted(
            part for part in set(map(self.part_of, tests)) if PurePosixPath(part).is_relative_to(self._folder)
        )

    def _take_apart(self, words: list[str]) -> tuple[list[str], list[str]]:
        """The options that go before the tests, and those that go after. Some runners mind which is which."""
        kept: list[str] = []
        place = None
        for before, word in zip(["", *words], words, strict=False):
            if word.startswith("#"):
                break
            option = word.partition("=")[0]
            if re.fullmatch(self.kind.filters, option) or re.fullmatch(self.kind.filters, before):
                self._filtered = True
            elif re.fullmatch(self.kind.switches, option):
                # What follows a `--` that is dropped would reach the wrong program.
                if word == "--":
                    self._filtered = True
                    break
                self._filtered |= bool(self.kind.package)
            elif word.startswith("-") or _TAKE_A_PATH.fullmatch(before):
                kept.append(word)
            elif named := self._named_by(word):
                self.named.update(named)
                self._filtered |= ":" in word
                place = len(kept) if place is None else place
            elif self._takes_a_value(before):
                kept.append(word)
            else:
                self._filtered = True
        return (kept, []) if place is None else (kept[:place], kept[place:])

    def _takes_a_value(self, word: str) -> bool:
        is_switch = _TAKE_NOTHING.fullmatch(word) or re.fullmatch(self.kind.switches, word)
        return not is_switch and bool(re.fullmatch(self.kind.values, word))

    def _named_by(self, word: str) -> list[str]:
        """The parts that an argument stands for, as a path, a path with a line's number, or a pattern."""
        text = re.sub(r"""['"]|:\d+|\*\*/""", "", word)
        path = posixpath.normpath(posixpath.join(self._folder, text.removesuffix("...")))
        below = text.endswith("...") or not self.kind.package
        return [
            part
            for part in self.parts
            if fnmatchcase(part, path) or (below and PurePosixPath(part).is_relative_to(path))
        ]


def _folder_of(path: str) -> str:
    return posixpath.dirname(path) or "."
