"""Applying a patch as leniently as SWE-bench does, but whole or not at all."""

import shlex
from dataclasses import dataclass, field

from patchjudge.diff.apply_files import Files, is_inside, paths_of, read_files, write_files
from patchjudge.diff.present import without_present
from patchjudge.diff.reading import clean, parse
from patchjudge.records.errors import SandboxError
from patchjudge.records.shell import Shell

# SWE-bench also tries `git apply --reject`, which succeeds only where `git apply` does.
_METHODS = {
    "git apply": 'git apply --whitespace=nowarn "$patch"',
    "git apply --3way": (
        'cp "$(git rev-parse --git-path index)" "$patch.index" && export GIT_INDEX_FILE="$patch.index"\n'
        'git update-index -q --refresh; git apply --whitespace=nowarn --3way "$patch"'
    ),
    "patch --fuzz=5": 'patch --batch --forward --fuzz=5 -p1 --no-backup-if-mismatch --reject-file=- -i "$patch"',
}
_FITS_BASE = 'export GIT_INDEX_FILE="$patch.index"; git read-tree "$base" && git apply --cached --check "$patch"'
_REVERSED = "it is reversed, or its change is there already"
_NOT_FOUND = 127


@dataclass(frozen=True, slots=True)
class Applied:
    method: str | None = None
    """The command that applied it, and whether it was mended first. None for an empty patch or a failure."""
    problem: str = ""
    """Why it did not apply. The tree is then as it was."""
    before: Files = field(default_factory=dict)
    after: Files = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        return not self.problem


def apply(shell: Shell, patch: bytes, base: str = "") -> Applied:
    """What the tree already has is left out. `base` is the commit that the tree was made from, HEAD by default."""
    diff = parse(patch)
    if diff.state != "patch":
        return Applied(problem="" if diff.state == "empty" else f"it is not a patch: {diff.problem}")
    paths = paths_of(diff)
    if outside := [path for path in paths if not is_inside(path)]:
        return Applied(problem=f"{outside[0]} is outside the work tree")

    # What is applied is what was parsed, and so what is judged.
    before = read_files(shell, paths)
    cleaned = without_present(patch, {path: file.data if file else None for path, file in before.items()})
    file = f"{shell.scratch}/change.patch"
    shell.write(file, cleaned or clean(patch))
    named = f"patch={shlex.quote(file)}\n"
    if not cleaned:
        # Both a reversed patch and the image's own edits are there already, but only the edits fit the base commit.
        if shell.run(f"{named}base={shlex.quote(base or 'HEAD')}\n{_FITS_BASE}").ok:
            return Applied(before=before, after=before)
        return Applied(problem=_REVERSED)
    complaint = ""
    for method, command in _METHODS.items():
        done = shell.run(named + command)
        if done.exit_code == _NOT_FOUND and not complaint:
            raise SandboxError("the sandbox has no git, which applying a patch needs")
        after = read_files(shell, paths)
        # The lenient methods call it a success when the change is there already.
        if done.ok and (after != before or not complaint):
            return Applied(method if cleaned == patch else f"{method}, after mending", before=before, after=after)
        complaint = complaint or done.tail() or "git apply failed"
        write_files(shell, {path: before[path] for path in paths if after[path] != before[path]})
    if shell.run(named + 'git apply --check --reverse "$patch"').ok:
        complaint = _REVERSED
    return Applied(problem=complaint)
