"""What a repository's files say about building it. Nothing of it is run, and nothing outside it is read."""

import ast
import configparser
import re
import tomllib
import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

_MAX_FILE_BYTES = 8 << 20
_LOCK_FILES = ("uv.lock", "poetry.lock", "pdm.lock")
_IMPORTED_TO_BUILD = {"numpy": "numpy", "Cython": "cython", "pybind11": "pybind11"}


class Project:
    """A Python project in the `folder` of a checkout at `root`."""

    def __init__(self, root: Path, folder: str = "") -> None:
        self.root, self.folder = root.resolve(), folder
        self.tree = self.root / folder

    @classmethod
    def around(cls, root: Path, folder: str) -> "Project":
        """The nearest project at or above a folder of the repository. A monorepo has many."""
        for place in (Path(folder), *Path(folder).parents)[:-1]:
            if (project := cls(root, str(place))).names_packages:
                return project
        return cls(root)

    def text(self, name: str | Path) -> str:
        """Empty for a file that is absent, too large, or a link that leads out of the repository."""
        path = self.tree / name
        if not (path.is_file() and path.resolve().is_relative_to(self.root) and path.stat().st_size < _MAX_FILE_BYTES):
            return ""
        data = path.read_bytes()
        encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
        return data.decode(encoding, errors="replace").replace("\r\n", "\n").replace("\r", "\n")

    def toml(self, name: str | Path, *keys: str) -> Any:
        """The value under `keys`, or an empty table. A broken file is left for the project's own tools to report."""
        try:
            value: Any = tomllib.loads(self.text(name))
        except (tomllib.TOMLDecodeError, RecursionError):
            return {}
        for key in keys:
            value = value.get(key, {}) if isinstance(value, dict) else {}
        return value

    def ini(self, name: str, section: str, option: str) -> list[str]:
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        with suppress(configparser.Error):
            parser.read_string(self.text(name))
        return parser.get(section, option, fallback="").strip().splitlines()

    @property
    def installable(self) -> bool:
        tables = self.toml("pyproject.toml").keys() & {"project", "build-system"}
        unpackaged = [("uv", "package"), ("poetry", "package-mode")]
        if any(self.toml("pyproject.toml", "tool", *keys) is False for keys in unpackaged):
            return False
        return bool(tables or self.text("setup.py") or self.ini("setup.cfg", "metadata", "name"))

    @property
    def names_packages(self) -> bool:
        listed = any(self.tree.glob("*requirements*")) or self.toml("pyproject.toml", "dependency-groups")
        return bool(self.installable or listed or self.declared[""])

    @property
    def must_be_built(self) -> bool:
        """If not, its [project] table may be an application's, which nobody ever installs."""
        return bool(self.toml("pyproject.toml", "build-system") or self.text("setup.py"))

    @property
    def declared(self) -> dict[str, list[str]]:
        """Its requirements by extra, as far as they can be read without installing it."""
        extras = self.toml("pyproject.toml", "project", "optional-dependencies")
        main = strings(self.toml("pyproject.toml", "project", "dependencies"))
        main += [name for name in table(self.poetry("dependencies")) if name != "python"]
        return {"": main} | {extra: strings(lines) for extra, lines in table(extras).items()}

    @property
    def requires_python(self) -> SpecifierSet:
        stated = [
            *strings(self.toml("pyproject.toml", "project", "requires-python")),
            *self.ini("setup.cfg", "options", "python_requires"),
            *self._setup_argument("python_requires"),
            *(text.replace("^", ">=") for text in strings(self.poetry("dependencies", "python"))),
        ]
        with suppress(InvalidSpecifier):
            return SpecifierSet(",".join(stated))
        return SpecifierSet()

    @property
    def newest_python(self) -> int | None:
        """The last Python 3 minor version among the classifiers."""
        text = "".join(map(self.text, ("pyproject.toml", "setup.cfg", "setup.py")))
        return max(map(int, re.findall(r"Programming Language :: Python :: 3\.(\d\d?)", text)), default=None)

    @property
    def build_requirements(self) -> list[str]:
        stated = strings(self.toml("pyproject.toml", "build-system", "requires"))
        backend = self.toml("pyproject.toml", "build-system", "build-backend")
        stated += ["editables"] if backend and "setuptools" not in backend else ["setuptools", "wheel"]
        stated += [*self.ini("setup.cfg", "options", "setup_requires"), *self._setup_argument("setup_requires")]
        imported = re.findall(r"^[ \t]*(?:from|import) (\w+)", self.text("setup.py"), re.MULTILINE)
        return requirements(["pip", *stated, *(_IMPORTED_TO_BUILD.get(module, "") for module in imported)])

    @property
    def locked(self) -> list[str]:
        """The versions in a lock file, which the resolver prefers."""
        locks = [self.toml(place / name, "package") for place in (self.root, self.tree) for name in _LOCK_FILES]
        packages = [table(package) for lock in locks if isinstance(lock, list) for package in lock]
        return requirements(f"{package.get('name')}=={package.get('version')}" for package in packages)

    def poetry(self, *keys: str) -> Any:
        return self.toml("pyproject.toml", "tool", "poetry", *keys)

    def _setup_argument(self, name: str) -> list[str]:
        """The strings that setup.py passes as `name`, directly or through a variable."""
        assigned = {
            target.id: node.value
            for node in self._setup_nodes
            if isinstance(node, ast.Assign)
            for target in node.targets
            if isinstance(target, ast.Name)
        }
        found = []
        for node in self._setup_nodes:
            if isinstance(node, ast.keyword) and node.arg == name:
                value = assigned.get(node.value.id, node.value) if isinstance(node.value, ast.Name) else node.value
                with suppress(ValueError, TypeError):
                    found += strings(ast.literal_eval(value))
        return found

    @cached_property
    def _setup_nodes(self) -> list[ast.AST]:
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings(action="ignore"):
            return list(ast.walk(ast.parse(self.text("setup.py"))))
        return []


def table(value: object) -> dict[str, object]:
    return value if isinstance(value, dict) else {}


def strings(value: object) -> list[str]:
    """The strings in a value that should be one, or a list of them."""
    return [item for item in (value if isinstance(value, list | tuple) else [value]) if isinstance(item, str)]


def requirements(lines: Iterable[str]) -> list[str]:
    """The lines that name a package of an index. Options, paths and URLs are left out: they could lead anywhere."""
    found = []
    for line in lines:
        with suppress(InvalidRequirement, RecursionError):
            requirement = Requirement(re.split(r"#|\s--", line)[0].strip(" \t\\"))
            if not requirement.url and not requirement.name.endswith((".whl", ".zip", ".gz")):
                found.append(str(requirement))
    return list(dict.fromkeys(found))
