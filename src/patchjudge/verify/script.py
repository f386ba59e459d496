"""An official eval script, and which of its lines one attempt can do without."""

import re
from dataclasses import dataclass

from patchjudge.sandbox.container import ACTIVATION
from patchjudge.verify.rebuild import COMPILED, PACKAGING

_START, _END = ">>>>> Start Test Output", ">>>>> End Test Output"
_TEST_PATCH = re.compile(r"^git apply (?:-v )?- <<'(\w+)'$", re.MULTILINE)
_RESET = re.compile(r"(git checkout [0-9a-f]+|rm -f)( [^&;|\n]*)?( && rm -f [^&;|\n]*)?")
# Logging, and what every sandbox starts with.
_NEEDLESS = re.compile(
    r"#.*|cd /testbed|git (status|show|(-c \S+ )?diff [0-9a-f]+|config --global --add safe\.directory \S+)|"
    + ACTIVATION.pattern
)
_SYSTEM_SETUP = re.compile(r"sed -i '[^']*' /etc/locale\.gen && locale-gen")
_INSTALL = re.compile(r"(python -m )?pip install [^&;|]*|python setup\.py (install|develop)")
_EDITABLE = re.compile(r" -e '?\.(\[[\w,-]+\])?'?( -\S+)*$|setup\.py develop$")


@dataclass(frozen=True, slots=True)
class Script:
    """A script of the usual shape: set up, reset the hidden tests' files, patch them, build, test, reset again."""

    setup: tuple[str, ...]
    test_patch: str
    rest: tuple[str, ...]

    @classmethod
    def understand(cls, text: str) -> "Script | None":
        opening = _TEST_PATCH.search(text)
        if opening is None:
            return None
        test_patch, closed, after = text[opening.end() + 1 :].partition(f"\n{opening[1]}\n")
        setup, rest = text[: opening.start()].splitlines(), after.splitlines()
        if not closed or _START not in after or _END not in after or _TEST_PATCH.search(after):
            return None
        for lines in (setup, rest):
            while lines and _RESET.fullmatch(lines[-1]):
                lines.pop()
        kept = [line for line in setup if line and not _NEEDLESS.fullmatch(line)]
        known = (_SYSTEM_SETUP, _INSTALL, re.compile(r"set -\w+( pipefail)?|export \w+=[^&;|`(]*"))
        if not all(any(pattern.fullmatch(line) for pattern in known) for line in kept):
            return None
        return cls(tuple(kept), test_patch + "\n", tuple(rest))

    @property
    def system_setup(self) -> str:
        """What changes the system alone, and so can be done once for all attempts."""
        return "\n".join(filter(_SYSTEM_SETUP.fullmatch, self.setup))

    @property
    def variables(self) -> str:
        return "".join(f"{line}\n" for line in self.setup if line.startswith("export "))

    @property
    def command(self) -> str:
        """The lines that run the tests."""
        between = "\n".join(self.rest).partition(_START)[2].partition(_END)[0]
        return "\n".join(between.split("\n")[1:-1])

    def lean(self, changed: list[str], *, system_setup: bool, install: bool) -> str:
        """The script for a tree that has the hidden tests, and whose `changed` files differ from the image's."""
        reinstall = any(PACKAGING.search(path) or COMPILED.search(path) for path in changed)

        def needed(line: str) -> bool:
            if _INSTALL.fullmatch(line):
                return install and (reinstall or not _EDITABLE.search(line))
            return system_setup or not _SYSTEM_SETUP.fullmatch(line)

        return "\n".join([*filter(needed, self.setup), *self.rest])


def with_exit_code(script: str) -> str:
    """Make it print the test command's status, as SWE-bench's harness does and its grading expects."""
    lines = script.split("\n")
    if (end := next((number for number, line in enumerate(lines) if _END in line), None)) is not None:
        lines[end] = f'tests_status=$?\n{lines[end]}\necho ">>>>> Test Exit Code: $tests_status"'
    return "\n".join(lines) + "\n"
