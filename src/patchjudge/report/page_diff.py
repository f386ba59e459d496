"""A patch as data for the page: its net change to show, and its exact bytes to copy or save."""

from typing import Any

from patchjudge import diff
from patchjudge.records.base import digest
from patchjudge.records.evidence import Evidence
from patchjudge.report.formatting import clip

LONGEST_TEXT = 20_000
LONGEST_LINE = 1_000
MOST_LINES = 5_000
MOST_FILES = 300
MOST_BYTES = 4 << 20


def patch_data(evidence: Evidence) -> dict[str, Any]:
    """Patches that make the same change have the same `change`, however their diffs are written."""
    parsed = diff.net_change(evidence)
    # Latin-1 gives each byte a character of its own.
    data = {"state": parsed.state, "bytes": evidence.patch.decode("latin-1") if _fits(evidence.patch) else None}
    if parsed.state != "patch":
        text = clip(evidence.patch.decode(errors="replace"), LONGEST_TEXT)
        change = digest(evidence.patch if parsed.problem else "")
        return data | {"change": change, "problem": parsed.problem, "text": text}
    shown = parsed.files[:MOST_FILES]
    sizes = [sum(len(hunk.lines) for hunk in file.hunks) for file in shown]
    # The smallest files are served first, so that one generated file cannot crowd out the fix.
    allowed, room = {}, MOST_LINES
    for index in sorted(range(len(shown)), key=sizes.__getitem__):
        allowed[index] = min(sizes[index], room)
        room -= allowed[index]
    files = [
        _file(file, allowed[index]) | {"omitted": sizes[index] - allowed[index]} for index, file in enumerate(shown)
    ]
    return data | {"change": _change(parsed, evidence.patch), "files": files, "omitted": len(parsed.files) - len(shown)}


def _fits(patch: bytes) -> bool:
    return len(patch) <= MOST_BYTES


def _change(parsed: diff.Diff, patch: bytes) -> str:
    if any(file.binary for file in parsed.files):
        return digest(patch)
    edits = [
        (file.path, _notes(file), [(line.kind, line.old, line.text) for line in (*file.removed, *file.added)])
        for file in parsed.files
    ]
    return digest(ascii(sorted(edits)))


def _file(file: diff.FileDiff, room: int) -> dict[str, Any]:
    hunks = []
    for hunk in file.hunks:
        if lines := hunk.lines[:room]:
            text = [line.kind + clip(line.text, LONGEST_LINE, " ") for line in lines]
            hunks.append([lines[0].old, lines[0].new, hunk.section, text])
            room -= len(lines)
    counts = {"added": len(file.added), "removed": len(file.removed)}
    return {"path": file.path, "notes": _notes(file), "hunks": hunks, **counts}


def _notes(file: diff.FileDiff) -> list[str]:
    modes = (file.old_mode, file.new_mode)
    notes = {
        "new": file.old_path is None,
        "deleted": file.new_path is None,
        f"from {file.old_path}": file.old_path not in (None, file.path),
        "mode {} to {}".format(*modes): all(modes) and file.old_mode != file.new_mode,
        "binary": file.binary,
    }
    return [note for note, applies in notes.items() if applies]
