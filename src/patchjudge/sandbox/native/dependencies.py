"""Which packages a task's tests need, going by the repository's files and the test command."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from patchjudge.sandbox.native.project import Project, requirements, strings, table

TOX = r"\btox\b(?!\.)"
_RUNNERS = {
    r"\bpy\.?test\b": "pytest",
    TOX: "tox-current-env",
    r"\bnosetests\b": "nose",
    r"\bcoverage run\b": "coverage",
    r"\s--cov\b": "pytest-cov",
    r"\s--timeout\b": "pytest-timeout",
    r"\s--json-report\b": "pytest-json-report",
    r"\s(-n ?(auto|\d)|--numprocesses)": "pytest-xdist",
}
_FOR_TESTS = re.compile(r"(unit-?)?test(s|ing)?")
_FOR_DEVELOPMENT = re.compile(r"dev(el|elop|elopment)?")
_REQUIREMENT_FILES = (
    "*requirements*.txt",
    "requirements/*.txt",
    "test*/*requirements*.txt",
    "test*/requirements/py3.txt",
)
_CONDA_FILES = ("environment*.y*ml", "ci/*.y*ml", "ci/*/*.y*ml")

_EXTRAS = re.compile(r"\.\[([\w, -]{1,200})\]")
_RELATIVE_PATH = re.compile(r"^(?:-e\s+|--editable[\s=]+)?(\.\.[^\s\[#\0]{0,200})", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Dependencies:
    """Requirements to install from a package index."""

    required: list[str]
    optional: list[str]
    """Each is left out if it cannot be had."""
    from_conda: frozenset[str] = frozenset()
    """The optional ones that only a conda file names. The index may know another project by that name."""


def find_dependencies(
    project: Project, declared: Mapping[str, list[str]], command: str, test_code: str, extras: Iterable[str] = ()
) -> Dependencies:
    """The requirements of the project, of its tests and of the test runner.

    `declared` holds the installed project's requirements by extra. Those under the empty name are unconditional.
    """
    files = dict(_requirement_files(project))
    groups = [*declared.items(), *_dependency_groups(project), *files.items()]
    chosen = [name for name, _ in groups if _FOR_TESTS.fullmatch(name)]
    chosen = chosen or [name for name, _ in groups if _FOR_DEVELOPMENT.fullmatch(name)]
    tox = partial(project.ini, "tox.ini", "testenv")
    extras = [*extras, *tox("extras"), *_EXTRAS.findall("\n".join([command, *tox("deps"), *tox("commands")]))]
    chosen += [canonicalize_name(name.strip()) for line in extras for name in line.split(",") if name.strip()]

    optional = [line for name, lines in groups if name in chosen for line in lines]
    optional += _follow_includes(project, Path(), tox("deps"), set())
    optional += _mentioned((line for _, lines in groups for line in lines), test_code)
    required = [*declared.get("", []), *(package for use, package in _RUNNERS.items() if re.search(use, command))]
    if not declared.get(""):
        optional += files.get("", [])
    required, optional = requirements(required), requirements([*optional, "pip", "setuptools"])
    named = set(map(name_of, required + optional))
    from_conda = frozenset(map(name_of, _mentioned(_conda(project), test_code))) - named
    return Dependencies(required, optional + sorted(from_conda), from_conda)


def local_dependencies(project: Project) -> dict[str, Project]:
    """The other projects of a monorepo that this one depends on, directly or not, by name.

    They come from the tree, and never from an index.
    """
    found = {project.tree: project}
    pending = [project] if project.folder else []
    while pending:
        for place in map(Path.resolve, _dependency_folders(pending.pop())):
            if place not in found and place.is_dir() and place.is_relative_to(project.root):
                found[place] = Project(project.root, str(place.relative_to(project.root)))
                pending.append(found[place])
    return {_project_name(other): other for other in found.values() if other is not project}


def import_folder(project: Project) -> Path:
    """The folder to put on Python's path for the project, from the top of the repository."""
    has_src = (project.tree / "src").is_dir() and not (project.tree / "src/__init__.py").exists()
    return Path(project.folder, "src" if has_src else "")


def name_of(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def _dependency_groups(project: Project) -> Iterator[tuple[str, list[str]]]:
    """Lists of development dependencies that are not part of the package's metadata."""
    groups = table(project.toml("pyproject.toml", "dependency-groups"))
    for name in groups:
        yield canonicalize_name(name), list(_expand_group(groups, name, set()))
    for name, lines in table(project.toml("pyproject.toml", "tool", "pdm", "dev-dependencies")).items():
        yield name, strings(lines)
    for name, entry in table(project.toml("pyproject.toml", "tool", "hatch", "envs")).items():
        yield "dev" if name == "default" else name.removeprefix("hatch-"), strings(table(entry).get("dependencies"))
    poetry = {name: table(entry).get("dependencies") for name, entry in table(project.poetry("group")).items()}
    for name, entry in [*poetry.items(), ("dev", project.poetry("dev-dependencies"))]:
        yield name, list(table(entry))
    yield "dev", strings(project.toml("pyproject.toml", "tool", "uv", "dev-dependencies"))


def _expand_group(groups: Mapping[str, object], name: str, seen: set[str]) -> Iterator[str]:
    seen.add(name)
    entries = groups.get(name)
    for entry in entries if isinstance(entries, list) else []:
        yield from strings(entry)
        for included in set(strings(table(entry).get("include-group"))) - seen:
            yield from _expand_group(groups, included, seen)


def _requirement_files(project: Project) -> Iterator[tuple[str, list[str]]]:
    """Each file under the purpose that its name gives: `test`, `dev`, `docs`, or none for the main one."""
    for path in sorted({path for pattern in _REQUIREMENT_FILES for path in project.tree.glob(pattern)}, reverse=True):
        relative = path.relative_to(project.tree)
        words = re.split(r"[\W_]+", str(relative.with_suffix("")).lower())
        purpose = "-".join(word for word in words if word not in ("requirements", "py3", "base"))
        yield purpose, list(_follow_includes(project, Path(), [f"-r {relative}"], set()))


def _follow_includes(project: Project, folder: Path, lines: Iterable[str], seen: set[Path]) -> Iterator[str]:
    for line in lines:
        if included := re.match(r"\s*(?:-r|--requirement)[\s=]*(?:\{toxinidir\}/)?([^\s\0]{1,200})", line):
            path = Path(os.path.realpath(project.tree / folder / included[1]))
            if path not in seen and len(seen) < 100:
                seen.add(path)
                yield from _follow_includes(project, path.parent, project.text(path).splitlines(), seen)
        else:
            yield line


def _conda(project: Project) -> Iterator[str]:
    for path in sorted(path for pattern in _CONDA_FILES for path in project.tree.glob(pattern)):
        listed = project.text(path).partition("\ndependencies:")[2]
        for name in re.findall(r"^ +- +([\w-]+) *(?:[=<>#]|$)", listed, re.MULTILINE):
            yield name.removesuffix("-base").removesuffix("-core")


def _mentioned(optional: Iterable[str], test_code: str) -> Iterator[str]:
    """The optional packages that the tests import, or name in a condition for skipping."""
    uses = r"""(?:\bimport |\bfrom |\brequires?_|\bhas_|importorskip\(["'])([a-z0-9_]+)"""
    used = {canonicalize_name(word) for word in re.findall(uses, test_code.lower())}
    for requirement in map(Requirement, requirements(optional)):
        if canonicalize_name(requirement.name) in used:
            # Lists disagree on versions, since some of them test the oldest that works.
            yield requirement.name + (f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else "")


def _dependency_folders(project: Project) -> Iterator[Path]:
    """The folders that uv's sources, Poetry's dependencies and requirements files name."""
    workspace = Project(project.root).toml("pyproject.toml", "tool", "uv", "sources")
    sources = table(workspace) | table(project.toml("pyproject.toml", "tool", "uv", "sources"))
    for name, source in (sources | table(project.poetry("dependencies"))).items():
        yield from (project.tree / path for path in strings(table(source).get("path")) if "\0" not in path)
        if table(source).get("workspace"):
            yield from (
                other.tree for other in _workspace_members(project) if _project_name(other) == canonicalize_name(name)
            )
    for file in sorted(project.tree.glob("*requirements*.txt")):
        yield from (project.tree / path for path in _RELATIVE_PATH.findall(project.text(file)))


def _workspace_members(project: Project) -> list[Project]:
    files = sorted(project.root.rglob("pyproject.toml"))
    return [Project(project.root, str(file.parent.relative_to(project.root))) for file in files]


def _project_name(project: Project) -> str:
    names = [
        *strings(project.toml("pyproject.toml", "project", "name")),
        *strings(project.poetry("name")),
        *project.ini("setup.cfg", "metadata", "name"),
    ]
    return canonicalize_name(names[0] if names else project.tree.name)
