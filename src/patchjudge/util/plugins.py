"""Loading a user's own code, named as a module or a file, and reading the small files that users write by hand."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from patchjudge.records.base import digest
from patchjudge.records.errors import InputError

MAX_FILE = 4 * 2**20


def read_small(path: Path) -> bytes:
    """A file of up to `MAX_FILE` bytes. Raise OSError or ValueError, for the caller to say what the file was for."""
    with path.open("rb") as file:
        content = file.read(MAX_FILE + 1)
    if len(content) > MAX_FILE:
        raise ValueError(f"it is over the limit of {MAX_FILE >> 20} MiB")
    return content


def load_module(place: str) -> ModuleType:
    """Import `place`: a path that ends in `.py`, or a module that is installed or in the working directory."""
    try:
        return _from_file(Path(place).expanduser().resolve()) if place.endswith(".py") else _by_name(place)
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot load {place}: {type(error).__name__}: {error}") from error


def locate(place: str) -> str:
    """`place` as it can be loaded again from any directory."""
    if place.endswith(".py"):
        return str(Path(place).expanduser().resolve())
    beside = Path(f"{place}.py").resolve()
    return str(beside) if str(beside) == load_module(place).__file__ else place


def _by_name(name: str) -> ModuleType:
    _search_last(Path.cwd())
    return importlib.import_module(name)


def _from_file(path: Path) -> ModuleType:
    name = f"patchjudge_plugin_{digest(str(path), read_small(path))}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        _search_last(path.parent)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _search_last(folder: Path) -> None:
    """Add the folder to the end of the import path, so that no file there can stand in for a library."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
