"""Rules that report ruff's new complaints, filtered by the project's own lint settings."""

import configparser
import json
import re
import subprocess
import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from patchjudge.code import trees
from patchjudge.code.change import FileChange
from patchjudge.code.lexer import NAME
from patchjudge.code.patterns import words
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext, cached
from patchjudge.rules.registry import Hit, rule

# --- lint ---


@rule(
    "lint",
    why="A new complaint from the project's linter fails its checks.",
    severities=[Severity.MINOR],
    cost="code_quality",
)
def lint(context: PatchContext) -> Iterator[Hit]:
    for one in ruff_complaints(context):
        if not one.code.startswith(_BREAKING_CODES):
            yield Hit(one.change.path, one.line, f"ruff {one.code}: {one.message.rstrip('.')}.")


# --- broken-reference ---

_REBINDS = re.compile(r"\s*+((import|from|def|class)\b|\w++(,$| = | as ))")
_USE = re.compile(r"(?<![\w.])(\w++)(?=\(|\.\w)")


@rule(
    "broken-reference",
    why="A name that is undefined or silently redefined fails when that line first runs.",
    severities=[Severity.MAJOR],
    cost="non_regression_risk",
)
def broken_reference(context: PatchContext) -> Iterator[Hit]:
    for one in ruff_complaints(context):
        if one.code.startswith(_BREAKING_CODES):
            yield Hit(one.change.path, one.line, f"{one.message.rstrip('.')} (ruff {one.code}).")
    for change in context.code:
        if change.python and change.added.file is None and change.removed.mentions("import "):
            yield from _lost_imports(context, change)


def _lost_imports(context: PatchContext, change: FileChange) -> Iterator[Hit]:
    """Without the file, the lines that the patch adds and those that the task shows are all that we can see."""
    removed = change.removed
    kept = {name for line in change.added.lines if _REBINDS.match(line.bare) for name in NAME.findall(line.bare)}
    imported = {
        name
        for line in removed.fresh
        if line.bare.startswith(("import ", "from "))
        for name in NAME.findall(line.bare.partition("import ")[2])
    }
    if imported <= kept:
        return
    shown = context.task.base_lines.get(change.path, {})
    others = [text for number, text in shown.items() if number not in removed.at and "import " not in text]
    used = set(_USE.findall("\n".join([change.added.bare, *others])))
    for node in removed.find(*trees.IMPORTS):
        for name in trees.bound_by(node):
            if name in imported and name in used and name not in kept:
                message = f"The import of `{name}` is removed, but the file still uses it."
                yield Hit(change.path, change.place(node.lineno), message)


# --- Running ruff before and after the patch ---

_BREAKING_CODES = ("F821", "F822", "F823", "F811", "F50", "F52", "F70")
"""The codes of faults, as opposed to matters of style."""

# These depend on options or on files that ruff is not given, or are what another rule reports.
_LEFT_OUT = words("""
    I D INP TID TC C90 PLR09 PLR2 Q CPY EXE N999 FA UP ICN PT COM RUF100
    ERA TD FIX T10 T20 BLE S110 PLC0415 E501 E722 W29 W191 E101
""")
_IMPORT_STYLES = words("F401 F403 F405 E401 E402 PLC0414")
_ENVIRONMENT = {"RUST_MIN_STACK": str(64 * 2**20)}
"""With their usual stack, ruff's threads abort on blocks that are nested as deeply as Python allows."""

Reports = dict[str, list[tuple[int, str, str]]]


class Complaint(NamedTuple):
    """One diagnostic from ruff, in the file as patched."""

    change: FileChange
    line: int
    code: str
    message: str


@cached
def ruff_complaints(context: PatchContext) -> list[Complaint]:
    """Those that the patch causes and the project's settings enable. It takes the whole files."""
    verification = context.evidence.verification
    if not verification or not verification.files:
        return []
    whole, reports = _linted([change for change in context.kept if change.python and change.added.file])
    found = []
    for number, change in enumerate(whole):
        before = Counter(_identity(code, message) for _, code, message in reports[f"{number}-before"])
        habits = _import_habits(change, [code for _, code, _ in reports[f"{number}-before"]])
        # Where a new complaint reads like an old one, the changed line is the one to blame.
        for row, code, message in sorted(reports[f"{number}-after"], key=lambda report: report[0] in change.added.at):
            before[_identity(code, message)] -= 1
            # Only a fault, such as a lost import, can be the patch's doing on a line that it leaves alone.
            ours = (row in change.added.at or re.fullmatch(r"F\d+", code)) and code not in habits
            if ours and before[_identity(code, message)] < 0 and lint_settings(context).enables(code, change.path):
                found.append(Complaint(change, row, code, message))
    return found


def _import_habits(change: FileChange, old_codes: list[str]) -> set[str]:
    """The ways of importing that the file already has, and ruff dislikes. One stray unused import is no habit."""
    habits = set(_IMPORT_STYLES.intersection(old_codes))
    return habits if change.path.endswith("__init__.py") or old_codes.count("F401") > 2 else habits - {"F401"}


def _linted(changes: list[FileChange]) -> tuple[list[FileChange], Reports]:
    """Those that parse, and ruff's reports on them. It runs while they are parsed, since nearly always all do."""
    with ThreadPoolExecutor(1) as beside:
        reports = beside.submit(_run_ruff, changes)
        whole = list(filter(_both_parse, changes))
    return whole, reports.result() if len(whole) == len(changes) else _run_ruff(whole)


def _both_parse(change: FileChange) -> bool:
    return bool(change.added.tree) and (change.new or change.removed.tree is not None)


def _identity(code: str, message: str) -> tuple[str, str]:
    return code, re.sub(r"line \d+", "", message)


def _run_ruff(changes: list[FileChange]) -> Reports:
    if not changes:
        return {}
    from ruff import find_ruff_bin  # type: ignore[import-untyped]

    with TemporaryDirectory() as folder:
        for number, change in enumerate(changes):
            for side, code in (("before", change.removed), ("after", change.added)):
                # The patch's paths stay out of the file system. Only this one name changes what ruff says.
                target = Path(
                    folder, f"{number}-{side}", "__init__.py" if change.path.endswith("__init__.py") else "file.py"
                )
                target.parent.mkdir()
                target.write_bytes((code.file or "").replace("\r", " ").encode())
        options = [
            "--isolated",
            "--no-cache",
            "--no-respect-gitignore",
            "--exit-zero",
            "--select=ALL",
            f"--ignore={','.join(sorted(_LEFT_OUT))}",
        ]
        command = [find_ruff_bin(), "check", *options, "--output-format=json", "--quiet", "."]
        output = subprocess.run(command, cwd=folder, capture_output=True, check=True, env=_ENVIRONMENT).stdout
    reports = defaultdict(list)
    for report in json.loads(output):
        reports[Path(report["filename"]).parent.name].append(
            (report["location"]["row"], report["code"] or "", report["message"])
        )
    return reports


# --- Reading the project's lint settings ---

_LARGEST_SETTINGS = 200_000
_MOST_LINES = 5000
_LONGEST_LINE = 1000
_MOST_PATTERNS = 1000
_LONGEST_PATTERN = 200
_FLAKE8_FILE_IGNORES = re.compile(r"([^:]*+):((?:[\s,]*+[A-Z]{1,5}\d{0,4}(?![^\s,]))*+)")
_DEFAULT_CODES = ("E7", "F")
_WORD = re.compile(r"[^\s,]+")
_CODE = re.compile(r"([A-Z]+)\d*")


class LintSettings(NamedTuple):
    """The few lint settings that we read. The files are untrusted, so no tool is ever pointed at them."""

    width: int | None = None
    select: tuple[str, ...] = _DEFAULT_CODES
    ignore: tuple[str, ...] = ()
    per_file_ignores: tuple[tuple[str, tuple[str, ...]], ...] = ()
    exclude: tuple[str, ...] = ()

    def enables(self, code: str, path: str) -> bool:
        ignored = [one for pattern, codes in self.per_file_ignores if _covers(pattern, path) for one in codes]
        if any(_covers(pattern, path) for pattern in self.exclude) or _closest(code, ignored):
            return False
        return _closest(code, self.select) > _closest(code, self.ignore)


@cached
def lint_settings(context: PatchContext) -> LintSettings:
    """From the ruff, flake8 or black settings at the top of the repository."""
    project = context.project
    if not project:
        return LintSettings()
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
    return LintSettings(
        width=next((int(width) for width in map(_text, widths) if re.fullmatch(r"[0-9]{2,3}", width)), usual),
        select=(_codes(lint.get("select")) or _DEFAULT_CODES) + _codes(lint.get("extend-select")),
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
