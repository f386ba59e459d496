"""Rebuilding compiled code after a patch to it, and noticing when that failed and left the old binary."""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from patchjudge.code.paths import Role, role
from patchjudge.records.base import Blob
from patchjudge.records.shell import Shell

PACKAGING = re.compile(
    r"(^|/)(setup[\w-]*\.(py|cfg)|pyproject\.toml|meson\.(build|options)|CMakeLists\.txt|Cargo\.toml"
    r"|\w*requirements[\w-]*\.txt|__pkginfo__\.py)$|\.(in|templ|src|tp)$|(^|/)(_build_utils|build_tools)/",
    re.IGNORECASE,
)
COMPILED = re.compile(r"\.(pyx|pxd|pxi|[ch](c|h|pp|xx)?|m|mm|f|f90|rs|cu|l|y)(\.(in|templ|src|tp))?$", re.IGNORECASE)
_HEADER = re.compile(r"\.h(h|pp|xx)?$")
_INSTALLS = re.compile(
    r"(python3? -m )?pip3? install ([^&;|]* )?'?\.(\[[\w,-]+\])?'?( [^&;|]*)?|python3? setup\.py [^&;|]*"
)
_BUILDS = re.compile(r"(make|ninja|cmake --build|cargo build|meson compile)(?! \w*clean\b)( [^&;|]*)?")
_NO_SUCH_PACKAGE = re.compile(rb"No matching distribution found|ModuleNotFoundError|no matching package named")

# pip fetches its build tools anew unless it is told to use those that are installed.
_OFFLINE = (
    "python -m pip install --no-deps --no-index --no-build-isolation --editable ."
    " || { [ -f setup.py ] && python setup.py build_ext --inplace; }"
)
# A native environment keeps its own way to install, with the tools that this needs.
_NATIVE = 'bash -c "$PATCHJUDGE_INSTALL"'
_BINARIES = r"git ls-files -z --others -- '*.so' '*.dylib' ':!*site-packages/*' ':!*node_modules/*' ':!build/lib.*'"


def compiled(paths: Iterable[str]) -> list[str]:
    """Those of the paths that are compiled into what the tests run."""
    return [path for path in paths if COMPILED.search(path) and role(path) not in (Role.TEST, Role.DOCS)]


def wants_a_package(changed: Iterable[str], log: Blob | None) -> bool:
    """Whether the patch changes the packaging, and its build asks for something that only a network could give."""
    return any(map(PACKAGING.search, changed)) and bool(log and _NO_SUCH_PACKAGE.search(log.read()))


def watching_builds(shell: Shell, script: str, sources: Sequence[str]) -> str:
    """The official script, changed so that its installs work offline and a failed build leaves a marker file."""
    mark = shlex.quote(_mark(shell))
    shell.run(f"rm -f {mark}; {_touching(sources)}")
    setup, start, tests = script.partition(">>>>> Start Test Output")

    def watched(line: str) -> str:
        if _INSTALLS.fullmatch(line):
            line = f'if [ -n "${{PATCHJUDGE_INSTALL-}}" ]; then {_NATIVE}; else {{ {line}\n}} || {_OFFLINE}; fi'
        elif not _BUILDS.fullmatch(line):
            return line
        return f"{{ {line}\n}} || : >{mark}"

    return "\n".join(map(watched, setup.split("\n"))) + start + tests


def script_failed(shell: Shell) -> bool:
    """Whether a build failed in a script from `watching_builds`."""
    return shell.read(_mark(shell)) is not None


@dataclass(frozen=True, slots=True)
class Build:
    """The build that runs before a user's own test command. That command may still build for itself."""

    ok: bool = True
    log: bytes = b""
    binaries: tuple[str, ...] = ()

    @classmethod
    def run(cls, shell: Shell, sources: Sequence[str], setup: Sequence[str], timeout: float) -> "Build":
        if not sources:
            return cls()
        binaries = tuple(shell.run(_BINARIES).output.decode(errors="surrogateescape").split("\0")[:-1])
        installed = shell.run('[ -n "${PATCHJUDGE_INSTALL-}" ]').ok
        commands = [_NATIVE] if installed else []
        if binaries:
            commands += setup
        if not (commands or binaries):
            return cls()
        shell.run(f": >{shlex.quote(_mark(shell))}; {_touching(sources)}")
        if not commands and shell.read("setup.py") is not None:
            commands = ['"$(type -P python python3 | head -1)" setup.py build_ext --inplace']
        done = [shell.run(command, timeout=timeout) for command in commands]
        return cls(bool(done) and all(each.ok for each in done), b"".join(each.output for each in done), binaries)

    def left_stale(self, shell: Shell) -> bool:
        """After the tests: whether an old binary is left. A failed build is harmless if all were rebuilt anyway."""
        if self.ok or not self.binaries:
            return not self.ok
        old = f'[ -e "$file" ] && [ ! {shlex.quote(_mark(shell))} -nt "$file" ] || exit 1'
        return not shell.run(f"for file in {shlex.join(self.binaries)}; do {old}; done").ok


def _touching(sources: Sequence[str]) -> str:
    """A command that marks the sources as new. A header touches all, as setuptools does not track includes."""
    command = f"touch -c -- {shlex.join(sources)}"
    if any(map(_HEADER.search, sources)):
        command += (
            "; [ ! -f setup.py ] || git ls-files -z '*.c' '*.cc' '*.cpp' '*.cxx' '*.pyx' | xargs -0 -r touch -c --"
        )
    return command


def _mark(shell: Shell) -> str:
    return f"{shell.scratch}/build"
