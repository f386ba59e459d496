"""The project's own conventions: what its settings say, or else what its code shows."""

import configparser
import re
import tomllib
from collections.abc import Iterable
from fnmatch import fnmatch
from functools import lru_cache
from typing import Any, NamedTuple

from patchjudge.code.change import FileChange
from patchjudge.code.paths import Language, language
from patchjudge.rules.context import PatchContext, once
from patchjudge.rules.task_facts import TaskFacts

_USUAL_WIDTHS = (80, 88, 100, 120)
_ENOUGH_LINES = 25
_LARGEST_SETTINGS = 200_000
_MOST_LINES = 5000
_LONGEST_LINE = 1000
_MOST_PATTERNS = 1000
_LONGEST_PATTERN = 200
_FLAKE8_FILE_IGNORES = re.compile(r"([^:]*+):((?:[\s,]*+[A-Z]{1,5}\d{0,4}(?![^\s,]))*+)")
_DEFAULT = ("E7", "F")
_WORD = re.compile(r"[^\s,]+")
_CODE = re.compile(r"([A-Z]+)\d*")
_STRING = re.compile(r"""(?<![\w"'])("[^"'\n\\]++"|'[^"'\n\\]++')(?!["'])""")


class Settings(NamedTuple):
    """The few lint settings that we read. The files are untrusted, so no tool is ever pointed at them."""

    width: int | None = None
    select: tuple[str, ...] = _DEFAULT
    ignore: tuple[str, ...] = ()
    per_file_ignores: tuple[tuple[str, tuple[str, ...]], ...] = ()
    exclude: tuple[str, ...] = ()

    def enables(self, code: str, path: str) -> bool:
        ignored = [one for pattern, codes in self.per_file_ignores if _covers(pattern, path) for one in codes]
        if any(_covers(pattern, path) for pattern in self.exclude) or _closest(code, ignored):
            return False
        return _closest(code, self.select) > _closest(code, self.ignore)


class Habits(NamedTuple):
    width: int | None
    """The narrowest usual limit that the code at hand keeps to."""
    quote: str | None
    indent: str | None
    lines: int


@once
def settings(subject: PatchContext) -> Settings:
    project = subject.project
    if not project:
        return Settings()
    tools = _table(_toml(project.get("pyproject.toml", "")), "tool")
    ruff = _toml(project.get(".ruff.toml") or project.get("ruff.toml", "")) or _table(tools, "ruff")
    lint = {**ruff, **_table(ruff, "lint")} or _flake8(project)
    widths = (
        _table(lint, "pycodestyle").get("max-line-length"),
        lint.get("line-length"),
        lint.get("max-line-length"),
        _table(tools, "black").get("line-length"),
    )
    usual = 88 if ruff or "black" in tools else 79 if lint else None
    ignores = [*_table(lint, "per-file-ignores").items(), *_table(lint, "extend-per-file-ignores").items()]
    # ruff has these keys both at the top and under `lint`, and obeys both.
    excluded = " ".join(_text(table.get(key)) for table in (ruff, lint) for key in ("exclude", "extend-exclude"))
    return Settings(
        width=next((int(width) for width in map(_text, widths) if re.fullmatch(r"[0-9]{2,3}", width)), usual),
        select=(_codes(lint.get("select")) or _DEFAULT) + _codes(lint.get("extend-select")),
        ignore=_codes(lint.get("ignore")) + _codes(lint.get("extend-ignore")),
        per_file_ignores=tuple((pattern, _codes(codes)) for pattern, codes in ignores[:_MOST_PATTERNS]),
        exclude=tuple(dict.fromkeys(_WORD.findall(excluded)))[:_MOST_PATTERNS],
    )


def _bounded(text: str) -> str:
    """A patch can write these files, and both parsers take time quadratic in a line's length or in bad lines."""
    lines = text[:_LARGEST_SETTINGS].split("\n")[:_MOST_LINES]
    return "\n".join(line for line in lines if len(line) <= _LONGEST_LINE)


def _toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(_bounded(text))
    except (tomllib.TOMLDecodeError, RecursionError):
        return {}


def _table(parent: dict[str, Any], name: str) -> dict[str, Any]:
    return child if isinstance(child := parent.get(name), dict) else {}


def _flake8(project: dict[str, str]) -> dict[str, Any]:
    for name in (".flake8", "setup.cfg", "tox.ini"):
        parser = configparser.RawConfigParser(strict=False, inline_comment_prefixes=("#",))
        try:
            parser.read_string(_bounded(project.get(name, "")))
        except configparser.Error:
            continue
        if parser.has_section("flake8"):
            found: dict[str, Any] = {key.replace("_", "-"): value for key, value in parser["flake8"].items()}
            return {"select": "E F", **found, "per-file-ignores": _by_file(found.get("per-file-ignores", ""))}
    return {}


def _by_file(text: str) -> dict[str, str]:
    """flake8's `a.py,b.py: E1,E2 c.py: E3`, where a line may break anywhere."""
    # Without a last colon, the search for one would start again at each character.
    groups = _FLAKE8_FILE_IGNORES.findall(text + " :")
    return {path: codes[:_LONGEST_LINE] for paths, codes in groups for path in _WORD.findall(paths)}


def _text(value: object) -> str:
    """A plain value, or a list of them."""
    values = value if isinstance(value, list) else [value]
    return " ".join(str(one) for one in values if isinstance(one, str | int))


def _codes(value: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(re.findall(r"\b[A-Z]{1,5}\d{0,4}\b", _text(value))))


def _covers(pattern: str, path: str) -> bool:
    pattern = pattern[:_LONGEST_PATTERN].removeprefix("./").rstrip("/")
    return any(fnmatch(path, shape) for shape in (pattern, f"{pattern}/*", f"*/{pattern}", f"*/{pattern}/*"))


def _closest(code: str, selectors: Iterable[str]) -> int:
    """How specific the most specific selector of this code is. `E` selects `E711`, but not `ERA001`."""
    family = _CODE.fullmatch(code)
    if family is None:
        return 0
    fitting = (one for one in selectors if code.startswith(one) and (one.startswith(family[1]) or one == "PL"))
    return max((1 + len(one) for one in fitting), default=int("ALL" in selectors))


def habits(subject: PatchContext, change: FileChange) -> Habits:
    """From the file before the patch, or else from the files that the task's own patches show."""
    if change.removed.file is not None and not change.deleted:
        return _observe(change.removed.file.split("\n"))
    return _shown(subject.brief, change.language)


@lru_cache(maxsize=1024)
def _shown(brief: TaskFacts, wanted: Language | None) -> Habits:
    lines = [text for path, shown in brief.base_lines.items() if language(path) is wanted for text in shown.values()]
    lines += [
        text
        for change in (*brief.reference, *brief.hidden_tests)
        if change.language is wanted
        for run in change.added.raw
        for text in run.texts
    ]
    return _observe(lines)


def _observe(texts: list[str]) -> Habits:
    filled = [text for text in texts if text.strip()]
    widths = sorted(len(text) for text in filled if "://" not in text) or [0]
    widest = widths[-1 - len(widths) // 200]
    quotes = [found[0] for text in filled for found in _STRING.findall(text.partition("#")[0])]
    indents = [text[0] for text in filled if text[0] in " \t" and not text.lstrip().startswith("*")]
    width = next((width for width in _USUAL_WIDTHS if widest <= width), widest + 20)
    return Habits(width if len(filled) >= _ENOUGH_LINES else None, _unanimous(quotes), _unanimous(indents), len(filled))


def _unanimous(votes: list[str]) -> str | None:
    if len(votes) < 12:
        return None
    winner = max(sorted(set(votes)), key=votes.count)
    return winner if votes.count(winner) >= 0.98 * len(votes) else None


def plain_strings(code: str) -> list[str]:
    """Those that could be written with either quote."""
    return _STRING.findall(code)
