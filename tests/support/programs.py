"""Agent programs for tests of the gateway."""

import shlex
from pathlib import Path

from support.sandboxes import python_in


def calling_program(kind="none", code="work()"):
    """The command that runs some Python after calling_program.py, in that kind of sandbox."""
    source = Path(__file__).with_name("calling_program.py").read_text()
    return shlex.join([python_in(kind), "-S", "-c", f"{source}\n{code}"])
