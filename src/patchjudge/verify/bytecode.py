"""Carrying compiled Python from a trusted run over to every later one. Nothing else of that run comes along."""

import shlex

from patchjudge.records.shell import Shell

_PLACES = '"$PWD" ${CONDA_PREFIX:-${VIRTUAL_ENV:-/usr/lib/python3* /usr/local/lib/python3*}}'
# Less than this is compiled again sooner than it is copied.
_WORTHWHILE, _TOO_MUCH = 2**19, 2**29


def mark(shell: Shell) -> None:
    shell.write(f"{shell.scratch}/started", b"")


def collect(shell: Shell) -> bytes | None:
    """An archive of the bytecode written since `mark`."""
    new = f"-newer {shlex.quote(shell.scratch)}/started"
    done = shell.run(
        f"find {_PLACES} -name .git -prune -o -name __pycache__ {new} -prune -print0 2>/dev/null"
        f""" | xargs -0 -r sh -c 'find "$@" -type f {new} -print0' sh | tar -c -P -f - --null -T - 2>/dev/null""",
        max_output=_TOO_MUCH,
    )
    return done.output if done.ok and not done.omitted and len(done.output) > _WORTHWHILE else None


def restore(shell: Shell, archive: bytes) -> None:
    shell.write(f"{shell.scratch}/bytecode.tar", archive)
    shell.run(f"cd {shlex.quote(shell.scratch)} && tar -x -P -f bytecode.tar; rm -f bytecode.tar")


def forget(shell: Shell, changed: list[str]) -> None:
    """Python knows a changed file by its size and its time in seconds, and a quick, small edit changes neither."""
    parts = (path.removesuffix(".py").rpartition("/") for path in changed if path.endswith(".py"))
    if stale := [shlex.quote(f"./{folder}/__pycache__/{name}.") + "*" for folder, _, name in parts]:
        shell.run(f"printf '%s\\0' {' '.join(stale)} | xargs -0 rm -f")
