"""The net change that a patch makes to its task's starting tree, which is what is scored and shown.

SWE-bench's images edit some projects as they are built. An agent that works in such an image, and whose patch is taken
against the base commit, hands those edits in as its own. With the image at hand, the tree shows that they were there
before. Without it the patch cannot show this, so a line is left out only if the image's published recipe writes it.
"""

from collections import Counter
from dataclasses import replace
from itertools import groupby

from patchjudge.diff.contents import decode
from patchjudge.diff.model import Diff, FileDiff, Hunk, Kind, Line
from patchjudge.diff.parser import hunks_between, parse
from patchjudge.diff.sections import split_lines
from patchjudge.records.evidence import Evidence
from patchjudge.records.task import Task
from patchjudge.records.verification import TouchedFile

_Substitutions = tuple[tuple[str, str], ...]
# From the `pre_install` commands of the swebench package, 4.1.0. Each is a text and its replacement.
_RECIPES: dict[str, dict[str, _Substitutions]] = {
    "sphinx": {
        "tox.ini": (("pytest", "pytest -rA"),),
        "setup.py": (
            ("Jinja2>=2.3", "Jinja2<3.0"),
            ("alabaster>=0.7,<0.8", "alabaster>=0.7,<0.7.12"),
            ("'packaging',", "'packaging', 'markupsafe<=2.0.1',"),
            ("sphinxcontrib-applehelp", "sphinxcontrib-applehelp<=1.0.7"),
            ("sphinxcontrib-devhelp", "sphinxcontrib-devhelp<=1.0.5"),
            ("sphinxcontrib-qthelp", "sphinxcontrib-qthelp<=1.0.6"),
            ("sphinxcontrib-htmlhelp", "sphinxcontrib-htmlhelp<=2.0.4"),
            ("sphinxcontrib-htmlhelp>=2.0.0", "sphinxcontrib-htmlhelp>=2.0.0,<=2.0.4"),
            ("sphinxcontrib-serializinghtml", "sphinxcontrib-serializinghtml<=1.1.9"),
            ("sphinxcontrib-serializinghtml>=1.1.5", "sphinxcontrib-serializinghtml>=1.1.5,<=1.1.9"),
        ),
    },
    "astropy": {"pyproject.toml": (('requires = ["setuptools",', 'requires = ["setuptools==68.0.0",'),)},
    "pytest": {"setup.cfg": ((">=>=", ">="),)},
    "micropython": {"mpy-cross/main.c": (("uint mp_import_stat", "mp_import_stat_t mp_import_stat"),)},
}


def net_change(evidence: Evidence) -> Diff:
    """The parsed patch, corrected by the whole files where it was applied, and without the image's own edits."""
    diff = parse(evidence.patch)
    if diff.state != "patch":
        return diff
    touched = {file.path: file for file in evidence.verification.files} if evidence.verification else {}
    files = []
    for _, sections in groupby(diff.files, key=lambda file: file.path):
        files += _as_applied(list(sections), touched)
    files = _without_image_edits(files, evidence.task)
    return Diff("patch" if files else "empty", tuple(files))


def _as_applied(sections: list[FileDiff], touched: dict[str, TouchedFile]) -> list[FileDiff]:
    """One file's change: its hunks if they match what happened, and otherwise a diff of the two whole files."""
    first, last = sections[0], sections[-1]
    old, new = touched.get(first.old_path or first.path), touched.get(last.path)
    if old is None or new is None:
        return sections
    file = replace(first, new_path=last.new_path, new_mode=last.new_mode)
    moves = bool(file.old_path and file.new_path and (file.old_path, file.old_mode) != (file.new_path, file.new_mode))
    if old.before == new.after:
        return [replace(file, hunks=(), binary=False)] if moves else []
    before, after = (blob.read() if blob else b"" for blob in (old.before, new.after))
    if len(sections) == 1 and not first.binary and _describes(first, before, after):
        return sections
    if not (hunks := hunks_between(before, after)):
        return sections
    return [replace(file, hunks=hunks, binary=False)]


def _describes(file: FileDiff, before: bytes, after: bytes) -> bool:
    """Whether the lines that the file lost and gained are those of the hunks, wherever these applied."""
    expected = Counter(_lines(before))
    expected.subtract(line.text.rstrip("\r") for line in file.removed)
    expected.update(line.text.rstrip("\r") for line in file.added)
    return expected == Counter(_lines(after))


def _lines(data: bytes) -> list[str]:
    return [line.rstrip("\r\n") for line in split_lines(decode(data))]


def _without_image_edits(files: list[FileDiff], task: Task) -> list[FileDiff]:
    """The files less the image's edits. The repository's name, or a changed top folder, names the project."""
    projects = {task.repo.removesuffix(".git").rpartition("/")[2], *(file.path.partition("/")[0] for file in files)}
    recipe = {path: edits for name in _RECIPES.keys() & projects for path, edits in _RECIPES[name].items()}
    kept = []
    for file in files:
        if not (file.path in recipe and file.old_path == file.new_path and file.hunks):
            kept.append(file)
            continue
        accepted = _reference_lines(task)
        hunks = (_hunk_without_edits(hunk, recipe[file.path], accepted) for hunk in file.hunks)
        rest = replace(file, hunks=tuple(hunk for hunk in hunks if any(line.kind != " " for line in hunk.lines)))
        if rest.hunks or rest.old_mode != rest.new_mode:
            kept.append(rest)
    return kept


def _reference_lines(task: Task) -> set[str]:
    """The lines that the reference adds. An edit that it makes too is part of the fix."""
    return (
        {line.text for file in parse(task.reference.read()).files for line in file.added} if task.reference else set()
    )


def _hunk_without_edits(hunk: Hunk, edits: _Substitutions, accepted: set[str]) -> Hunk:
    """Each pair of a removed line and the image's form of it becomes one line of context."""
    marked: list[tuple[Kind, str]] = []
    for _, block in groupby(hunk.lines, key=lambda line: line.kind == " "):
        lines = list(block)
        added = [line.text for line in lines if line.kind == "+"]
        places = {text: at for at, text in reversed(list(enumerate(added))) if text not in accepted}
        done = 0
        for line in (line for line in lines if line.kind != "+"):
            forms = (line.text.replace(old, new, 1) for old, new in edits if old in line.text)
            at = next((places[form] for form in forms if places.get(form, -1) >= done), None)
            if at is None:
                marked.append((line.kind, line.text))
            else:
                marked += [("+", text) for text in added[done:at]]
                marked.append((" ", added[at]))
                done = at + 1
        marked += [("+", text) for text in added[done:]]
    return replace(hunk, lines=_numbered(marked, hunk.lines[0])) if marked else hunk


def _numbered(marked: list[tuple[Kind, str]], first: Line) -> tuple[Line, ...]:
    lines, old, new = [], first.old, first.new
    for kind, text in marked:
        lines.append(Line(kind, text, old, new))
        old += kind != "+"
        new += kind != "-"
    return tuple(lines)
