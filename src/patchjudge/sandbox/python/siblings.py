"""The other packages of a monorepo that a package depends on. They come from the tree, and never from an index."""

import re
from collections.abc import Iterator
from pathlib import Path

from packaging.utils import canonicalize_name

from patchjudge.sandbox.python.project import Project, strings, table

_RELATIVE_PATH = re.compile(r"^(?:-e\s+|--editable[\s=]+)?(\.\.[^\s\[#\0]{0,200})", re.MULTILINE)


def siblings(project: Project) -> dict[str, Project]:
    """By name, with those that they depend on in turn."""
    found = {project.tree: project}
    pending = [project] if project.folder else []
    while pending:
        for place in map(Path.resolve, _places(pending.pop())):
            if place not in found and place.is_dir() and place.is_relative_to(project.root):
                found[place] = Project(project.root, str(place.relative_to(project.root)))
                pending.append(found[place])
    return {_name(other): other for other in found.values() if other is not project}


def import_folder(project: Project) -> Path:
    """From the top of the repository."""
    has_src = (project.tree / "src").is_dir() and not (project.tree / "src/__init__.py").exists()
    return Path(project.folder, "src" if has_src else "")


def _places(project: Project) -> Iterator[Path]:
    """The folders that uv's sources, Poetry's dependencies and requirements files name."""
    workspace = Project(project.root).toml("pyproject.toml", "tool", "uv", "sources")
    sources = table(workspace) | table(project.toml("pyproject.toml", "tool", "uv", "sources"))
    for name, source in (sources | table(project.poetry("dependencies"))).items():
        yield from (project.tree / path for path in strings(table(source).get("path")) if "\0" not in path)
        if table(source).get("workspace"):
            yield from (other.tree for other in _members(project) if _name(other) == canonicalize_name(name))
    for file in sorted(project.tree.glob("*requirements*.txt")):
        yield from (project.tree / path for path in _RELATIVE_PATH.findall(project.text(file)))


def _members(project: Project) -> list[Project]:
    files = sorted(project.root.rglob("pyproject.toml"))
    return [Project(project.root, str(file.parent.relative_to(project.root))) for file in files]


def _name(project: Project) -> str:
    names = [
        *strings(project.toml("pyproject.toml", "project", "name")),
        *strings(project.poetry("name")),
        *project.ini("setup.cfg", "metadata", "name"),
    ]
    return canonicalize_name(names[0] if names else project.tree.name)
