"""Showing a sandbox this machine's own tools: only those that are named, and of each only its code."""

import logging
import os
import re
import shutil
import site
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

from patchjudge.sandbox.bubblewrap import SYSTEM_PATH, Walls
from patchjudge.sandbox.command_words import run_by
from patchjudge.sandbox.python.interpreters import installation

TOOLCHAINS = {"package.json": "node; npm", "go.mod": "go", "Cargo.toml": "cargo", "Gemfile": "ruby; bundle"}
"""The programs that a repository with such a file needs, whatever its commands name."""
_INSTALLATION_MARKS = (
    *("pyvenv.cfg", "conda-meta", "INSTALL_RECEIPT.json", "include/node", "pkg/tool", "lib/*.jar", "lib/gcc"),
    *("lib/modules", "lib/perl5", "lib/py*/site-packages", "lib/python3*/os.py", "lib/ruby", "lib/rustlib"),
)
"""Beside a `bin`, any of these shows that it is an installed toolchain's, and not a project's own."""
_PYTHON_TOOL = re.compile(r"python[\d.]*|pip[\d.]*|py\.?test|tox|coverage|nosetests")


def host_python() -> Walls:
    """The user's active environment if it can run tests, else PatchJudge's own, which always can."""
    active = [Path(prefix, "bin") for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if (prefix := os.environ.get(name))]
    python = next((folder / "python" for folder in active if (folder / "pytest").exists()), Path(sys.executable))
    readable, env = _needed_by(python), {"PATH": f"{python.parent}:{SYSTEM_PATH}"}
    if site.ENABLE_USER_SITE and Path(site.getusersitepackages()).is_dir():
        readable |= installation(Path(site.getuserbase(), "bin", "python"))
        env = {"PATH": f"{python.parent}:{site.getuserbase()}/bin:{SYSTEM_PATH}", "PYTHONUSERBASE": site.getuserbase()}
    return Walls(readable=readable, env=env)


def with_programs(walls: Walls, commands: str, *, for_agent: bool = False) -> Walls:
    """Add the programs that `commands` run, and say which. A file that they only mention stays hidden.

    A task can come from anyone, so a script that is not executable is shown only `for_agent`, the user's own command.
    """
    before = walls
    for word, is_script in dict.fromkeys(run_by(commands)):
        if is_script and word.startswith("/") and not word.startswith(("/dev/", "/proc/")):
            if os.path.isfile(word) and (for_agent or os.access(word, os.X_OK)):  # noqa: PTH113 - it never raises
                walls = _with_file(walls, Path(os.path.normpath(word)))
        elif not is_script:
            walls = _with_program(walls, word)
    if added := tuple(name for name, path in walls.readable.items() if not before.shows(path)):
        _announce("The agent" if for_agent else "The tests", added)
    outermost = {
        name: file for name, file in walls.readable.items() if not walls.readable.keys() & map(str, Path(name).parents)
    }
    return replace(walls, readable=outermost)


def host_packages(walls: Walls) -> list[str]:
    """The names and versions of what is installed, so that results are not reused after an upgrade."""
    return sorted(str(path) for lib in walls.readable.values() for path in lib.glob("python3*/site-packages/*-info"))


@cache
def _announce(who: str, paths: tuple[str, ...]) -> None:
    message = f"{who} can read these paths of this machine: {', '.join(paths)}. Any other needs the `mounts` setting."
    logging.getLogger("patchjudge").info(message)


def _with_program(walls: Walls, word: str) -> Walls:
    """A relative path is the repository's, and a Python tool's bare name is the task's environment's."""
    is_the_tasks = _PYTHON_TOOL.fullmatch(word) or ("/" in word and not word.startswith("/"))
    if is_the_tasks or not (found := shutil.which(word)):
        return walls
    program = _unshimmed(Path(os.path.normpath(Path(found).absolute())))
    folders = walls.env["PATH"].removesuffix(SYSTEM_PATH).split(":")[:-1]
    folders += [] if str(program.parent) in SYSTEM_PATH.split(":") else [str(program.parent)]
    path = ":".join([*dict.fromkeys(folders), SYSTEM_PATH])
    return _with_file(replace(walls, env={**walls.env, "PATH": path}), program)


def _with_file(walls: Walls, file: Path) -> Walls:
    """The file, the links that lead to it, what it was installed with, and the interpreter that it names."""
    *links, real = _chain(file)
    is_new = not walls.shows(real)
    readable = dict(walls.readable)
    for path in (*links, real):
        if any(any(path.parent.parent.glob(mark)) for mark in _INSTALLATION_MARKS) and not Walls().shows(path):
            readable |= _needed_by(path)
    if is_new:
        packages = [folder for folder in real.parents if folder.name == "node_modules"]
        readable |= {str(path): path for path in packages[-1:] or [real, *_libraries_of(real)]}
    walls = replace(walls, readable=readable)
    walls = replace(walls, links={**walls.links, **{str(link): real for link in links if not walls.shows(link)}})
    for interpreter in run_by(_interpreter_line(real)) if is_new else ():
        walls = _with_program(walls, interpreter.word)
    return walls


def _chain(file: Path) -> list[Path]:
    """The file, then the target of each link on the way to the real one."""
    chain = [file]
    while chain[-1].is_symlink():
        # A target such as ../lib/x counts from where the link really is.
        folder, target = chain[-1].parent, chain[-1].readlink()
        chain.append(Path(os.path.normpath((folder.resolve() if ".." in target.parts else folder) / target)))
    return chain


def _interpreter_line(script: Path) -> str:
    if not os.access(script, os.R_OK):
        return ""
    with script.open("rb") as file:
        line = file.readline(1024)
    return os.fsdecode(line[2:]) if line.startswith(b"#!") else ""


def _libraries_of(program: Path) -> list[Path]:
    """The shared libraries beside its `bin` that it names, and those that they name."""
    unused = set(filter(Path.is_file, program.parent.parent.glob("lib*/*.so*"))) if program.parent.name == "bin" else ()
    needed = [program]
    for file in needed:
        content = file.read_bytes() if unused and os.access(file, os.R_OK) else b""
        needed += sorted(path for path in unused if path not in needed and os.fsencode(f"{path.name}\0") in content)
    return needed[1:]


def _needed_by(program: Path) -> dict[str, Path]:
    """Its installation, that of each link on the way to the real file, and that of a Python beside it."""
    needed: dict[str, Path] = {}
    for file in filter(Path.is_file, (program, program.with_name("python"))):
        for path in _chain(file):
            needed |= {} if Walls().shows(path) else installation(path)
    return needed


def _unshimmed(program: Path) -> Path:
    """The program that a version manager's stand-in would run, since the manager's settings are not shown."""
    if program.parent.name == "shims":
        manager = shutil.which(program.parents[1].name.lstrip("."))
    else:
        manager = shutil.which("rustup", path=program.parent)
    if manager is None:
        return program
    done = subprocess.run([manager, "which", program.name], cwd="/", capture_output=True, text=True)
    return Path(done.stdout.strip()) if done.returncode == 0 else program
