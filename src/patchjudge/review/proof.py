"""Deciding whether an objection's script shows a fault, by running it. The model's word counts for nothing here.

A script must fail on the patch and pass on a control: the reference, or else the base, or else the patch with the
objection's own fix. It must do so every time, and for what the code does, not for how it is written.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from patchjudge.code.paths import Language, Role, language, role
from patchjudge.diff import parse
from patchjudge.diff.apply import File, Files, is_inside, paths_of
from patchjudge.records.shell import Completed
from patchjudge.review.objections import Edit, Objection
from patchjudge.review.versions import Version, Versions

_LEAST_QUOTED_WORDS = 3
_PRIVATE_NAME = re.compile(r"\b_[A-Za-z]\w*")
_HASH_COMMENTS = (".sh", ".bash", ".toml", ".yaml", ".yml", ".cfg", ".ini", ".pyx", ".pxd")


class Proof(NamedTuple):
    """A script that has shown a fault."""

    passes_on: tuple[str, ...]
    """The names of the versions."""
    regression: bool
    """It passes on the base."""
    on_patch: Completed
    fix: Sequence[Edit]
    """The objection's own fix, if that was the control."""


class NotShown(Exception):
    """Why a script proves nothing, as the end of a sentence, with the run that says so if there is one."""

    def __init__(self, reason: str, run: Completed | None = None) -> None:
        super().__init__(reason)
        self.run = run


def prove(objection: Objection, issue: str, versions: Versions) -> Proof:
    """Raise NotShown unless the objection's script shows a fault."""
    script = objection.script or ""
    on_patch = versions.run(versions.patch, script)
    if not _failed(on_patch):
        outcome = "passes on the patch" if on_patch.ok else "ran out of time or memory, which proves nothing"
        raise NotShown(f"its script {outcome}", on_patch)

    on_base = versions.run(versions.base, script)
    if not (on_base.ok and versions.reference):
        # Only where the base and the reference agree is it plain that the difference was not meant.
        _require_argument(objection, issue)
    if versions.reference:
        control = versions.reference
    elif on_base.ok:
        control = versions.base
    elif objection.fix:
        control = _with_fix(objection.fix, versions)
    else:
        raise NotShown("its script fails on the base too, and it has no fix to show that the script can pass", on_base)
    if control is not versions.base and not (on_control := versions.run(control, script)).ok:
        raise NotShown(f"its script fails on {control.name} too", on_control)

    _require_repeatable(script, control, versions)
    _require_behaviour(script, control, versions)
    names = (versions.base.name, control.name) if on_base.ok else (control.name,)
    fix = objection.fix if objection.fix and control.files else ()
    return Proof(tuple(dict.fromkeys(names)), on_base.ok, on_patch, fix)


def _failed(done: Completed) -> bool:
    """By its own doing. A limit may be reached because the machine is busy."""
    return done.exit_code != 0 and not (done.timed_out or done.exceeded)


def _require_argument(objection: Objection, issue: str) -> None:
    if not (objection.argument or "").strip():
        raise NotShown("it does not argue from the issue that the difference was not meant")
    quoted, written = _words(objection.quote or ""), _words(issue)
    if len(quoted) < min(_LEAST_QUOTED_WORDS, len(written)) or " ".join(quoted) not in " ".join(written):
        raise NotShown(f"its quote is not {_LEAST_QUOTED_WORDS} or more words in a row from the issue")


def _words(text: str) -> list[str]:
    """In scripts that are written without spaces, each character counts as one."""
    return re.findall(r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W\u0e00-\u0eff\u3040-\u9fff]+", text.casefold())


def _with_fix(edits: Sequence[Edit], versions: Versions) -> Version:
    paths = {edit.path for edit in edits}
    if not all(is_inside(path) and role(path) not in (Role.TEST, Role.DOCS) for path in paths):
        raise NotShown("its fix edits a file that is not part of the project's code")
    files = dict(versions.read(versions.patch, paths))
    for edit in edits:
        file, old = files[edit.path], edit.old.encode()
        if file is None or file.link or file.data.count(old) != 1:
            raise NotShown(f"the text that its fix replaces is not in the patched {edit.path} exactly once")
        files[edit.path] = file._replace(data=file.data.replace(old, edit.new.encode()))
    return replace(versions.patch, name="the patch with the reviewer's fix", files=files)


def _require_repeatable(script: str, control: Version, versions: Versions) -> None:
    """The versions take turns, so a script that goes by the clock or by chance is unlikely to keep in step."""
    if not (_failed(versions.run(versions.patch, script, 1)) and versions.run(control, script, 1).ok):
        raise NotShown("its script does not give the same result each time")


def _require_behaviour(script: str, control: Version, versions: Versions) -> None:
    """Run each version with the other's text added as a comment.

    That changes no behaviour. It does change the result of a script that searches or hashes the source, or asks Git.
    """
    patch = versions.patch
    paths = {*paths_of(parse(patch.patch)), *paths_of(parse(control.patch)), *control.files}
    patched, controlled = versions.read(patch, paths), versions.read(control, paths)
    if private := (_private_names(patched) ^ _private_names(controlled)) & set(_PRIVATE_NAME.findall(script)):
        raise NotShown(f"its script depends on the private name {min(private)}, which only one version has")
    patch_in_disguise, control_in_disguise = _beside(patch, patched, controlled), _beside(control, controlled, patched)
    if not (_failed(versions.run(patch_in_disguise, script, 2)) and versions.run(control_in_disguise, script, 2).ok):
        raise NotShown("its script's result changes when only comments do, so it does not test behaviour")


def _private_names(files: Files) -> set[str]:
    texts = (file.data.decode(errors="replace") for path, file in files.items() if file and role(path) is Role.SOURCE)
    return {name for text in texts for name in _PRIVATE_NAME.findall(text)}


def _beside(version: Version, own: Files, other: Files) -> Version:
    """The version, with the other's text as a comment at the end of each file in which they differ."""
    files = dict(version.files)
    for path, theirs in other.items():
        # An empty Python module does nothing, but in other languages an empty file may break the build.
        ours = own[path] or (File(b"") if language(path) is Language.PYTHON else None)
        if ours and theirs and ours != theirs and not ours.link and (comment := _comment(path, theirs.data)):
            files[path] = ours._replace(data=ours.data + f"\n{comment}\n".encode())
    return replace(version, files=files)


def _comment(path: str, source: bytes) -> str | None:
    """The source as text that does nothing in such a file, with its lines kept whole where the language allows."""
    text = re.sub(rb"[^\t\n -~]", b"", source).decode()
    kind = language(path)
    if kind is Language.PYTHON:
        return 'r"""\n' + text.replace('"""', "'''") + '\n"""'
    if kind is Language.RUBY or path.endswith(_HASH_COMMENTS):
        return "\n".join(f"# {line}" for line in text.split("\n"))
    if kind and not (kind is Language.PHP and "?>" in text):
        return "/*\n" + text.replace("*/", "* /").replace("/*", "/ *").replace("\\u", "\\ u") + "\n*/"
    return None
