"""Applying a patch in a sandbox, as leniently as SWE-bench does, but whole or not at all.

An image's set-up can edit the repository, and a patch taken against the base commit then repeats those edits. So what
the tree already has is left out of the patch first.
"""

import io
import posixpath
import shlex
import tarfile
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from patchjudge.diff.compose import compose
from patchjudge.diff.contents import has_name
from patchjudge.diff.model import Diff
from patchjudge.diff.parser import clean, parse, read_sections
from patchjudge.diff.sections import HunkText, MarkedLine, Section, render, split_lines, write_hunk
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

_MAX_BYTES = 2**30
_ABSENT_ARE_SKIPPED = 'for path in "$@"; do if [ -f "$path" ] || [ -L "$path" ]; then printf "%s\\0" "$path"; fi; done'
_REACH = 500
"""How many lines from its stated place a hunk is looked for."""


class File(NamedTuple):
    """The contents and mode of a file in a sandbox."""

    data: bytes
    """For a symbolic link, its target."""
    mode: int = 0o644
    link: bool = False


Files = Mapping[str, File | None]
"""By path from the repository's root. None is a file that does not exist."""


@dataclass(frozen=True, slots=True)
class Applied:
    """The result of applying a patch, with the files that it names as they were before and after."""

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
    """Apply the patch to the work tree. `base` is the commit that the tree was made from, HEAD by default."""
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


def paths_of(diff: Diff) -> list[str]:
    """Every path that the patch reads or writes."""
    return list(dict.fromkeys(path for file in diff.files for path in (file.old_path, file.new_path) if path))


def is_inside(path: str) -> bool:
    """Whether a path stays in the work tree and out of `.git`."""
    parts = path.lower().split("/")
    return parts[0] != "" and ".." not in parts and ".git" not in parts and "\0" not in path


def read_files(shell: Shell, paths: Iterable[str]) -> dict[str, File | None]:
    """Read many files of the work tree with one command."""
    files: dict[str, File | None] = dict.fromkeys(paths)
    if not files:
        return files
    listing = f"set -- {shlex.join(f'./{path}' for path in files)}; {_ABSENT_ARE_SKIPPED}"
    done = shell.run(f"{listing} | tar -c -f - --null -T - 2>/dev/null", max_output=_MAX_BYTES)
    if not done.ok or done.omitted:
        raise SandboxError("cannot read the patch's files: the sandbox lacks tar, or they are larger than 1 GiB")
    with tarfile.open(fileobj=io.BytesIO(done.output), encoding="utf-8") as tar:
        for member in tar:
            if member.issym():
                files[member.name[2:]] = File(member.linkname.encode(errors="surrogateescape"), link=True)
            elif content := tar.extractfile(member):
                files[member.name[2:]] = File(content.read(), member.mode)
    return files


def write_files(shell: Shell, files: Files) -> None:
    """Write or delete many files at once, removing any folder, file or link that is in their way."""
    if not files:
        return
    archive = f"{shell.scratch}/files.tar"
    shell.write(archive, _archive(files))
    folders = sorted({folder for path, file in files.items() if file for folder in _folders_above(path)})
    done = shell.run(
        f"for folder in {shlex.join(folders)}; do\n"
        '    if [ -f "$folder" ] || [ -L "$folder" ]; then rm -f -- "$folder"; fi\n'
        "done\n"
        f"printf '%s\\0' {shlex.join(files)} | xargs -0 rm -rf -- 2>/dev/null\n"
        f"tar -x -o -f {shlex.quote(archive)}"
    )
    if not done.ok:
        raise SandboxError(f"cannot write files in the sandbox: {done.tail()}")


def _folders_above(path: str) -> Iterable[str]:
    while path := posixpath.dirname(path):
        yield path


def _archive(files: Files) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT, encoding="utf-8") as tar:
        for path, file in files.items():
            if file is None:
                continue
            member = tarfile.TarInfo(path)
            member.mode, member.mtime = file.mode, int(time.time())
            if file.link:
                member.type, member.linkname = tarfile.SYMTYPE, file.data.decode(errors="surrogateescape")
            else:
                member.size = len(file.data)
            tar.addfile(member, io.BytesIO(file.data))
    return buffer.getvalue()


def without_present(patch: bytes, tree: Mapping[str, bytes | None]) -> bytes:
    """The cleaned patch without the changes that `tree` already has.

    `tree` holds the files that the patch names, with None for one that does not exist.
    """
    sections = compose(read_sections(patch))
    paths = [section.header.new_path or section.header.old_path for section in sections]
    # Of sections that stay apart, only the first starts from the tree.
    repeated = {path for path, count in Counter(paths).items() if count > 1}
    rest = (
        one if path in repeated else _unapplied_section(one, tree) for one, path in zip(sections, paths, strict=True)
    )
    return render([section for section in rest if section and section.is_a_change])


def _unapplied_section(section: Section, tree: Mapping[str, bytes | None]) -> Section | None:
    header = section.header
    path = header.old_path or header.new_path or ""
    if path not in tree:
        return section
    if (data := tree[path]) is None:
        return section if header.new_path else None
    if header.match["binary"]:
        return None if path == header.new_path and has_name(data, header.object_names[1]) else section
    text = data.decode(errors="surrogateescape")
    if not header.old_path:
        return None if text == "".join(line for hunk in section.hunks for _, line in hunk.marked) else section
    if not header.new_path:
        return section
    lines = split_lines(text)
    hunks = map(_with_crlf, section.hunks) if 0 < text.count("\r\n") == text.count("\n") else section.hunks
    rest = [hunk if _fits(hunk, text, lines) else _unapplied_hunk(hunk, lines) for hunk in hunks]
    return Section(header, [hunk for hunk in rest if hunk])


def _with_crlf(hunk: HunkText) -> HunkText:
    """A hunk for a CRLF file loses its CRs when a model writes it, or a program reads it as text."""
    marked = hunk.marked
    old = [line for mark, line in marked if mark != "+" and line.endswith("\n")]
    if not old or any(line.endswith("\r\n") for _, line in marked):
        return hunk
    return write_hunk(*hunk.first_lines(), [(mark, line.replace("\n", "\r\n")) for mark, line in marked])


def _fits(hunk: HunkText, text: str, lines: list[str]) -> bool:
    """Whether the hunk applies as it is. As in Git, with no context on one side it belongs at that end of the file."""
    marked = hunk.marked
    old, stated = [line for mark, line in marked if mark != "+"], hunk.first_lines()[0] - 1
    before = "".join(old)
    if marked and marked[-1][0] != " ":
        return text.endswith(before)
    if marked and marked[0][0] != " ":
        return text.startswith(before)
    return lines[stated : stated + len(old)] == old or text.startswith(before) or f"\n{before}" in text


def _unapplied_hunk(hunk: HunkText, lines: list[str]) -> HunkText | None:
    """What is left of a hunk: None if the file has all its edits, and all of it if it fits nowhere."""
    marked = hunk.marked
    blocks = [list(block) for _, block in groupby(marked, key=lambda line: line[0] == " ")]
    stated = hunk.first_lines()[1] - 1
    near = range(max(stated - _REACH, 0), min(stated + _REACH, len(lines)))
    for start in sorted(near, key=lambda start: abs(start - stated)) if marked[0][0] == " " else [0]:
        if (rest := _unapplied_lines(blocks, lines, start)) is not None:
            return write_hunk(start + 1, start + 1, rest) if any(mark != " " for mark, _ in rest) else None
    return hunk


def _unapplied_lines(blocks: list[list[MarkedLine]], lines: list[str], at: int) -> list[MarkedLine] | None:
    """The hunk as it is still to be applied at that line. The blocks are context and edits by turns."""
    rest: list[MarkedLine] = []
    for block, following in zip(blocks, [*blocks[1:], []], strict=True):
        old = [line for mark, line in block if mark != "+"]
        new = [line for mark, line in block if mark != "-"]
        if block[0][0] == " ":
            there = old if lines[at : at + len(old)] == old else None
        else:
            there = _present_lines(old, new, [line for _, line in following], lines, at)
        if there is None:
            return None
        if there == new:
            rest += [(" ", line) for line in new]
        else:
            rest += [("-", line) for line in there] + [("+", line) for line in new]
        at += len(there)
    return rest


def _present_lines(old: list[str], new: list[str], context: list[str], lines: list[str], at: int) -> list[str] | None:
    """The lines that stand where an edit belongs, if they are its old ones, its new ones, or some of each."""
    only_new = set(new) - set(old)
    either = {*old, *new}
    for stop in range(at, min(at + len(old) + len(new), len(lines)) + 1):
        if stop > at and lines[stop - 1] not in either:
            break
        if lines[stop : stop + len(context)] == context and (context or stop == len(lines)):
            there = lines[at:stop]
            if there in (old, new) or not only_new.isdisjoint(there):
                return there
    return None
