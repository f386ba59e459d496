"""The lines that say which file a patch changes, and how."""

import posixpath
import re
from dataclasses import dataclass

from patchjudge.diff.model import FileDiff, Hunk
from patchjudge.diff.text import readable

_FACT = r"old mode|new mode|new file mode|deleted file mode|(?:rename|copy) (?:from|to)|(?:dis)?similarity index|index"
_BINARY = r"Binary files .*\n|GIT binary patch\n(?:(?:literal|delta) \d+\n(?:[A-Za-z]\S{5,}\n)*+\n?){1,2}"
HEADER = (
    r"(?=diff --git |--- .*\n\+\+\+ )"
    rf"(?:diff --git (?P<names>.*)\n(?P<facts>(?:(?:{_FACT}) .*\n)*+)(?P<binary>{_BINARY})?)?"
    r"(?(binary)|(?:--- (?P<old>.*)\n\+\+\+ (?P<new>.*)\n)?)"
)

_FACTS = re.compile(rf"({_FACT}) (.*)\n")
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*+"')
_STAMP = re.compile(r"\t| \d{4}-\d\d-\d\d \d\d:\d\d")
_EPOCH = re.compile(r"\s(?:1970-01-01 00:00:00(?:\.0+)?(?: \+0000)?)$")
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)")
_ESCAPES = {b"a": b"\a", b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t", b"v": b"\v"}
_NULL = "/dev/null"


@dataclass(frozen=True, slots=True)
class Header:
    found: re.Match[str]
    facts: dict[str, str]
    """Git's extended header lines, by their first words."""
    old_path: str | None
    new_path: str | None

    @classmethod
    def of(cls, found: re.Match[str]) -> "Header":
        facts = dict(_FACTS.findall(found["facts"] or ""))
        old, new = _paths(found)
        for verb in ("rename", "copy"):
            if f"{verb} from" in facts and f"{verb} to" in facts:
                return cls(found, facts, _unquote(facts[f"{verb} from"]), _unquote(facts[f"{verb} to"]))
        if old and new:
            # Two names with no rename are a file and its backup, such as `x.orig` and `x`.
            old = new = old if new.startswith(old) else new
        if "new file mode" in facts:
            return cls(found, facts, None, new or old)
        return cls(found, facts, old or new, None) if "deleted file mode" in facts else cls(found, facts, old, new)

    @classmethod
    def write(
        cls, paths: tuple[str | None, str | None], modes: tuple[str | None, str | None], index: str, *, copied: bool
    ) -> "Header":
        """The header that Git would write. Each pair is before and after, and `index` is `old..new` or empty."""
        (old, new), (old_mode, new_mode) = paths, modes
        lines = [f"diff --git {_quote(f'a/{old or new}')} {_quote(f'b/{new or old}')}"]
        if not old:
            lines.append(f"new file mode {new_mode or '100644'}")
        elif not new:
            lines.append(f"deleted file mode {old_mode or '100644'}")
        elif old_mode and new_mode and old_mode != new_mode:
            lines += [f"old mode {old_mode}", f"new mode {new_mode}"]
        elif old_mode and index:
            index += f" {old_mode}"
        if old and new and old != new:
            verb = "copy" if copied else "rename"
            lines += [f"{verb} from {_quote(old)}", f"{verb} to {_quote(new)}"]
        if index:
            lines.append(f"index {index}")
        found = re.match(HEADER, "\n".join(lines) + "\n")
        assert found
        return cls(found, dict(_FACTS.findall(found["facts"])), old, new)

    @property
    def names(self) -> tuple[str, str]:
        """Git's object names for the file before and after, or empty strings."""
        old, _, new = self.facts.get("index", "").partition(" ")[0].partition("..")
        return old, new

    @property
    def modes(self) -> tuple[str | None, str | None]:
        kept = self.facts.get("index", "").partition(" ")[2].strip() or None
        old = self.facts.get("old mode") or self.facts.get("deleted file mode") or (self.old_path and kept)
        new = self.facts.get("new mode") or self.facts.get("new file mode") or (self.new_path and kept)
        return old and readable(old), new and readable(new)

    @property
    def copied(self) -> bool:
        return "copy from" in self.facts

    @property
    def is_a_change(self) -> bool:
        """Even with no hunk."""
        return bool(self.found["binary"] or self.facts.keys() - {"index"})

    def describe(self, hunks: tuple[Hunk, ...]) -> FileDiff:
        # Tools other than Git write a new file as a change to an empty one.
        created = not self.facts and self.new_path and len(hunks) == 1 and _fills_an_empty_file(hunks[0])
        old_path = None if created else self.old_path
        old_mode, new_mode = self.modes
        return FileDiff(
            _readable(old_path),
            _readable(self.new_path),
            hunks,
            old_mode=old_mode,
            new_mode=new_mode,
            binary=bool(self.found["binary"]),
            copied=self.copied,
        )

    def render(self, *, has_hunks: bool, git_line: bool) -> str:
        """As it was written if Git reads that the way we do, and else as Git would write it."""
        binary = self.found["binary"] or ""
        if binary.startswith("GIT") and not binary.endswith("\n\n"):
            binary += "\n"
        old, new = f"a/{self.old_path or self.new_path}", f"b/{self.new_path or self.old_path}"
        text = ""
        if (names := self.found["names"]) is not None or git_line:
            names = names if _split(names or "") == (old, new) else f"{_quote(old)} {_quote(new)}"
            text = f"diff --git {names}\n{self._lacking_fact()}{self.found['facts'] or ''}{binary}"
        if has_hunks:
            text += _name_line("---", self.found["old"], old if self.old_path else _NULL)
            text += _name_line("+++", self.found["new"], new if self.new_path else _NULL)
        return text

    def _lacking_fact(self) -> str:
        fact = "new file mode" if not self.old_path else "deleted file mode" if not self.new_path else None
        return f"{fact} 100644\n" if fact and fact not in self.facts else ""


def _readable(path: str | None) -> str | None:
    """A name that is not UTF-8 must still fit in a JSON record."""
    return path and path.encode(errors="surrogateescape").decode(errors="replace")


def _fills_an_empty_file(hunk: Hunk) -> bool:
    return bool(hunk.lines) and all(line.kind == "+" and line.old == 1 for line in hunk.lines)


def _paths(found: re.Match[str]) -> tuple[str | None, str | None]:
    """Both paths from the root of the repository."""
    in_git_line = _split(found["names"] or "")
    old, new = in_git_line if found["old"] is None else (_name(found["old"]), _name(found["new"]))
    left, right = in_git_line if _NULL in (old, new) and found["names"] else (old, new)
    # `diff -N` dates a file that does not exist to 1970.
    old, new = (_NULL if _EPOCH.search(found[side] or "") else name for side, name in (("old", old), ("new", new)))
    (left_top, _, left_rest), (right_top, _, right_rest) = left.partition("/"), right.partition("/")
    prefixed = left_top != right_top and bool(left_rest) and left_rest == right_rest
    # A patch with no prefixes may be about a folder that is really called `a`, and then Git's line names it twice.
    unprefixed = bool(found["names"]) and in_git_line[0] == in_git_line[1]

    def path(name: str) -> str | None:
        if name == _NULL:
            return None
        strip = prefixed or (name.startswith(("a/", "b/")) and not unprefixed)
        return posixpath.normpath(name.partition("/")[2] if strip else name)

    return (path(old), path(new)) if (old, new) != (_NULL, _NULL) else (_NULL, _NULL)


def _split(names: str) -> tuple[str, str]:
    """The two names on a `diff --git` line, where spaces are not quoted."""
    if first := _QUOTED.match(names):
        return _unquote(first[0]), _unquote(names[first.end() + 1 :])
    middle = len(names) // 2
    left, right = names[:middle], names[middle + 1 :]
    if names[middle : middle + 1] == " " and (left == right or left[1:] == right[1:]):
        return left, right
    cut = next((at for mark in (' "', " b/", " ") if (at := names.find(mark)) >= 0), len(names))
    return names[:cut], _unquote(names[cut + 1 :] or names)


def _name(written: str) -> str:
    """The name on a `---` or `+++` line."""
    if quoted := _QUOTED.match(written):
        return _unquote(quoted[0])
    name, *stamp = _STAMP.split(written, maxsplit=1)
    return name if stamp else name.strip()


def _name_line(mark: str, written: str | None, name: str) -> str:
    return f"{mark} {written if written is not None and _name(written) == name else _quote(name)}\n"


def _unquote(name: str) -> str:
    if not _QUOTED.fullmatch(name):
        return name
    raw = name[1:-1].encode(errors="surrogateescape")
    raw = _ESCAPE.sub(lambda e: bytes([int(e[1], 8)]) if len(e[1]) == 3 else _ESCAPES.get(e[1], e[1]), raw)
    return raw.decode(errors="surrogateescape")


def _quote(name: str) -> str:
    if not re.search(r"[^!#-\[\]-~]", name):
        return name
    raw = name.encode(errors="surrogateescape")
    return '"' + re.sub(rb"[^ !#-\[\]-~]", lambda byte: b"\\%03o" % byte[0][0], raw).decode() + '"'
