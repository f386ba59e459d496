"""The edits that SWE-bench's images make to a project as they are built.

An agent that works in such an image, and whose patch is taken against the base commit, hands them in as its own. With
the image at hand, the tree shows that they were there before. Without it nothing in a patch can: a version cap looks
the same whoever wrote it. So a line is excused only if it is exactly what the image's published recipe makes of it.
"""

from dataclasses import replace
from itertools import groupby

from patchjudge.diff.model import FileDiff, Hunk, Kind, Line
from patchjudge.diff.reading import parse
from patchjudge.records.task import Task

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


def without_image_edits(files: list[FileDiff], task: Task) -> list[FileDiff]:
    """The project is known by the repository's name, or by the folder of code that the patch changes."""
    projects = {task.repo.removesuffix(".git").rpartition("/")[2], *(file.path.partition("/")[0] for file in files)}
    recipe = {path: edits for name in _RECIPES.keys() & projects for path, edits in _RECIPES[name].items()}
    kept = []
    for file in files:
        if not (file.path in recipe and file.old_path == file.new_path and file.hunks):
            kept.append(file)
            continue
        accepted = _accepted(task)
        hunks = (_without(hunk, recipe[file.path], accepted) for hunk in file.hunks)
        rest = replace(file, hunks=tuple(hunk for hunk in hunks if any(line.kind != " " for line in hunk.lines)))
        if rest.hunks or rest.old_mode != rest.new_mode:
            kept.append(rest)
    return kept


def _accepted(task: Task) -> set[str]:
    """The lines that the reference adds. An edit that it makes too is part of the fix."""
    return (
        {line.text for file in parse(task.reference.read()).files for line in file.added} if task.reference else set()
    )


def _without(hunk: Hunk, edits: _Substitutions, accepted: set[str]) -> Hunk:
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
