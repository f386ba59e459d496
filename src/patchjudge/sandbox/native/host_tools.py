"""Mounting this machine's own tools in a native sandbox: only those that a command runs, and of each only its code.

The command is parsed to find the words that name a program or a script. Any other word may be a file that must stay
hidden.
"""

import logging
import os
import re
import shutil
import site
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from patchjudge.sandbox.native.bubblewrap import SYSTEM_PATH, BwrapConfig
from patchjudge.sandbox.native.interpreters import installation
from patchjudge.util.bash import simple_commands

TOOLCHAINS = {"package.json": "node; npm", "go.mod": "go", "Cargo.toml": "cargo", "Gemfile": "ruby; bundle"}
"""The programs that a repository with such a file needs, whatever its commands name."""
_INSTALLATION_MARKS = (
    *("pyvenv.cfg", "conda-meta", "INSTALL_RECEIPT.json", "include/node", "pkg/tool", "lib/*.jar", "lib/gcc"),
    *("lib/modules", "lib/perl5", "lib/py*/site-packages", "lib/python3*/os.py", "lib/ruby", "lib/rustlib"),
)
"""Beside a `bin`, any of these shows that it is an installed toolchain's, and not a project's own."""
_PYTHON_TOOL = re.compile(r"python[\d.]*|pip[\d.]*|py\.?test|tox|coverage|nosetests")

_ASSIGNMENT = re.compile(r"\w+\+?=")
_KEYWORDS = {"!", "{", "if", "then", "elif", "else", "while", "until", "do"}
_WRAPPERS = {
    *("command", "env", "exec", "nice", "nohup", "npx", "setsid", "stdbuf", "time", "timeout", "xargs", "xvfb-run")
}
_WRAPPER_OPTIONS = {"-u", "-s", "-a", "-I", "-C", "--env-file", "--with", "--python"}
"""Those that take a value which is not a number."""
_RUNNERS = {"bun", "bundle", "deno", "hatch", "pdm", "pipenv", "pnpm", "poetry", "uv", "yarn"}
_SHELL = re.compile(r"(ba|da|z|k)?sh")
_INTERPRETER = re.compile(r"(python|pypy|ruby|perl|php|lua)[\d.]*|node(js)?|bun|tsx|ts-node|java|Rscript|source|\.")
_NO_SCRIPT = re.compile(r"-[A-Za-z]?[cm]|-[ep]|--eval|--print")
_TAKES_A_VALUE = re.compile(r"--[\w-]+|-[WXIC]|-[a-z]*[oO]|-r|-cp")
_SCRIPT_NAME = re.compile(r"\.(pyz?|[cm]?[jt]s|(ba)?sh|rb|pl|php|jar)$")


def host_python() -> BwrapConfig:
    """The user's active environment if it can run tests, else PatchJudge's own, which always can."""
    active = [Path(prefix, "bin") for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if (prefix := os.environ.get(name))]
    python = next((folder / "python" for folder in active if (folder / "pytest").exists()), Path(sys.executable))
    readable, env = _needed_by(python), {"PATH": f"{python.parent}:{SYSTEM_PATH}"}
    if site.ENABLE_USER_SITE and Path(site.getusersitepackages()).is_dir():
        readable |= installation(Path(site.getuserbase(), "bin", "python"))
        env = {"PATH": f"{python.parent}:{site.getuserbase()}/bin:{SYSTEM_PATH}", "PYTHONUSERBASE": site.getuserbase()}
    return BwrapConfig(readable=readable, env=env)


def with_programs(config: BwrapConfig, commands: str, *, for_agent: bool = False) -> BwrapConfig:
    """Add the programs that `commands` run, and say which. A file that they only mention stays hidden.

    A task can come from anyone, so a script that is not executable is shown only `for_agent`, the user's own command.
    """
    before = config
    for word, is_script in dict.fromkeys(_executed_by(commands)):
        if is_script and word.startswith("/") and not word.startswith(("/dev/", "/proc/")):
            if os.path.isfile(word) and (for_agent or os.access(word, os.X_OK)):  # noqa: PTH113 - it never raises
                config = _with_file(config, Path(os.path.normpath(word)))
        elif not is_script:
            config = _with_program(config, word)
    if added := tuple(
        name for name, path in config.readable.items() if name not in before.readable and not before.shows(path)
    ):
        _announce("The agent" if for_agent else "The tests", added)
    outermost = {
        name: file
        for name, file in config.readable.items()
        if not config.readable.keys() & map(str, Path(name).parents)
    }
    return replace(config, readable=outermost)


def host_packages(config: BwrapConfig) -> list[str]:
    """The names and versions of what is installed, so that results are not reused after an upgrade."""
    return sorted(str(path) for lib in config.readable.values() for path in lib.glob("python3*/site-packages/*-info"))


@cache
def _announce(who: str, paths: tuple[str, ...]) -> None:
    message = f"{who} can read these paths of this machine: {', '.join(paths)}. Any other needs the `mounts` setting."
    logging.getLogger("patchjudge").info(message)


def _with_program(config: BwrapConfig, word: str) -> BwrapConfig:
    """A relative path is the repository's, and a Python tool's bare name is the task's environment's."""
    is_the_tasks = _PYTHON_TOOL.fullmatch(word) or ("/" in word and not word.startswith("/"))
    if is_the_tasks or not (found := shutil.which(word)):
        return config
    program = _behind_shim(Path(os.path.normpath(Path(found).absolute())))
    folders = config.env["PATH"].removesuffix(SYSTEM_PATH).split(":")[:-1]
    folders += [] if str(program.parent) in SYSTEM_PATH.split(":") else [str(program.parent)]
    path = ":".join([*dict.fromkeys(folders), SYSTEM_PATH])
    return _with_file(replace(config, env={**config.env, "PATH": path}), program)


def _with_file(config: BwrapConfig, file: Path) -> BwrapConfig:
    """The file, the links that lead to it, what it was installed with, and the interpreter that it names."""
    *links, real = _symlink_chain(file)
    is_new = not config.shows(real)
    readable = dict(config.readable)
    for path in (*links, real):
        if any(any(path.parent.parent.glob(mark)) for mark in _INSTALLATION_MARKS) and not BwrapConfig().shows(path):
            readable |= _needed_by(path)
    if is_new:
        packages = [folder for folder in real.parents if folder.name == "node_modules"]
        readable |= {str(path): path for path in packages[-1:] or [real, *_libraries_of(real)]}
    config = replace(config, readable=readable)
    config = replace(config, links={**config.links, **{str(link): real for link in links if not config.shows(link)}})
    for interpreter in _executed_by(_interpreter_line(real)) if is_new else ():
        config = _with_program(config, interpreter.word)
    return config


def _symlink_chain(file: Path) -> list[Path]:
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
        for path in _symlink_chain(file):
            needed |= {} if BwrapConfig().shows(path) else installation(path)
    return needed


def _behind_shim(program: Path) -> Path:
    """The program that a version manager's stand-in would run, since the manager's settings are not shown."""
    if program.parent.name == "shims":
        manager = shutil.which(program.parents[1].name.lstrip("."))
    else:
        manager = shutil.which("rustup", path=program.parent)
    if manager is None:
        return program
    done = subprocess.run([manager, "which", program.name], cwd="/", capture_output=True, text=True)
    return Path(done.stdout.strip()) if done.returncode == 0 else program


class _Executed(NamedTuple):
    """A word of a shell command that names a program or a script to run."""

    word: str
    is_script: bool
    """An interpreter reads it, so it need not be executable."""


def _executed_by(command: str) -> Iterator[_Executed]:
    """The program of each simple command, and the script that it gives an interpreter."""
    for words in simple_commands(command):
        yield from _executed_by_words(words)


def _executed_by_words(words: Sequence[str]) -> Iterator[_Executed]:
    while words and (words[0] in _KEYWORDS or _ASSIGNMENT.match(words[0])):
        words = words[1:]
    if not words:
        return
    program, *arguments = words
    name = PurePosixPath(program).name or program
    yield _Executed(program, is_script=False)
    if name in _RUNNERS and arguments[:1] in (["run"], ["exec"]):
        rest = _after_options(arguments[1:])
        yield from _executed_by_words(rest)
        yield from (_Executed(word, is_script=True) for word in rest[:1] if _SCRIPT_NAME.search(word))
    elif name in _WRAPPERS:
        yield from _executed_by_words(_after_options(arguments))
    elif _SHELL.fullmatch(name) or _INTERPRETER.fullmatch(name):
        yield from _interpreted(arguments, by_shell=bool(_SHELL.fullmatch(name)))


def _after_options(arguments: Sequence[str]) -> Sequence[str]:
    """From the first word that is not an option, a number, a variable or the value of an option."""
    for number, word in enumerate(arguments):
        is_value = number and arguments[number - 1] in _WRAPPER_OPTIONS
        if not (is_value or re.match(r"-|[\d.]+[smhd]?$", word) or _ASSIGNMENT.match(word)):
            return arguments[number:]
    return ()


def _interpreted(arguments: Sequence[str], *, by_shell: bool) -> Iterator[_Executed]:
    for before, word in zip(["", *arguments], arguments, strict=False):
        if by_shell and re.fullmatch(r"-[a-z]*c[a-z]*", before):
            yield from _executed_by(word)
            return
        if not by_shell and _NO_SCRIPT.fullmatch(word):
            return
        if not word.startswith("-") and (_SCRIPT_NAME.search(word) or not _TAKES_A_VALUE.fullmatch(before)):
            yield _Executed(word, is_script=True)
            if before not in ("-r", "--require", "--import"):
                return
