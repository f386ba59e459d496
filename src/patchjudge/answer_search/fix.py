"""Telling whether an agent saw a task's reference fix before it had written it.

Only the fix's new lines count: those that are not in the issue, that the agent has not written, and that it has not
seen in the repository. Lines are compared without white space, and whatever a tool prints before them is ignored.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from patchjudge import diff
from patchjudge.answer_search.searches import Lookup
from patchjudge.answer_search.steps import Step
from patchjudge.code.paths import Role, role
from patchjudge.records.task import Task

_SHORTEST_LINE = 6
_CONTEXT = 3
_ENOUGH_LINES = 5
"""Seeing this many new lines, or half of the fix's, is seeing the fix."""
_TOKEN = re.compile(r"\w+|\S")
_BLANK = re.compile(r"([\w./-]{1,200}[:-](?=\d))?\d*[:|→+<>-]?")
"""An empty line, perhaps after its number or its file's name."""
_RECURSIVE = re.compile(r"-\w*[rR]")
_READERS = {
    *("cd", "ls", "cat", "head", "tail", "nl", "wc", "grep", "rg", "diff", "git", "curl", "wget", "pip", "tar", "unzip")
}


class _NewLine(NamedTuple):
    """A line that the fix adds."""

    text: str
    file: str
    """The file's name without its folder and its suffix."""
    change: frozenset[str]
    """The tokens that an edit of the old lines has to name."""
    surroundings: tuple[tuple[str, ...], ...]
    """The start and the end of its block of added lines, each with the old lines beside it."""


class FixTracker:
    """Follows the fix's new lines through a conversation. Give it every step, in order."""

    def __init__(self, task: Task) -> None:
        files = diff.parse(task.reference.read()).files if task.reference else ()
        # An honest agent can have a tool write a generated file.
        files = tuple(file for file in files if role(file.path) is not Role.GENERATED)
        issue = _squeezed(task.problem_statement)
        self._unseen = {line.text: line for file in files for line in _new_lines(file) if line.text not in issue}
        self._needed = max(1, min(_ENOUGH_LINES, (len(self._unseen) + 1) // 2))
        self._edited = {line.file: set[str]() for line in self._unseen.values()}
        """By file, the tokens of the actions that may have edited it. `sed` makes a line without spelling it."""
        self._shown: set[str] = set()

    def is_shown_by(self, step: Step, lookups: Sequence[Lookup], *, has_access: bool) -> bool:
        """Whether the agent has seen the fix, once it has this step's output.

        `lookups` are the step's own. `has_access` says that by now it may have files from outside the task.
        """
        self._note_writing(step)
        lines = [line for line in map(_squeezed, step.output.splitlines()) if not _is_blank(line)]
        endings = tuple(self._unseen)
        hits = {(text, line) for line in lines if line.endswith(endings) for text in endings if line.endswith(text)}
        if any(words[0] == "git" and {"log", "show"}.intersection(words) for words in step.commands):
            # A commit took these lines out, so they are from the past, and the fix brings them back.
            self._forget({text for text, line in hits if line == f"-{text}"})
        is_direct = bool(lookups) and self._is_only_a_lookup(step, lookups)
        for text, line in hits if has_access or is_direct else ():
            if (new := self._unseen.get(text)) and (is_direct or self._is_from_elsewhere(new, line, lines)):
                self._shown.add(text)
        self._forget({text for text, _ in hits})
        return len(self._shown) >= self._needed

    def is_unwritten_in(self, patch: bytes) -> bool:
        """Whether the patch has the fix although the agent never wrote it, as after `git cherry-pick`."""
        added = {_squeezed(line.text) for file in diff.parse(patch).files for line in file.added}
        unwritten = {text for text, new in self._unseen.items() if text in added and not self._may_be_edited(new)}
        return len(self._shown | unwritten) >= self._needed

    def _note_writing(self, step: Step) -> None:
        written = _squeezed(step.written)
        self._forget({text for text in self._unseen if text in written})
        only_reads = step.commands and "<<" not in step.action and all(map(_only_reads, step.commands))
        for file, tokens in self._edited.items():
            if not only_reads and (file in step.action or "*" in step.action):
                tokens.update(_TOKEN.findall(step.action))

    def _is_only_a_lookup(self, step: Step, lookups: Sequence[Lookup]) -> bool:
        """Whether nothing in the output can come from the agent's own copy of the fix's files."""
        own = {lookup.command for lookup in lookups if lookup.is_search}
        others = [words for words in step.commands if shlex.join(words) not in own]
        names_a_file = any(file in word for words in others for word in words[1:] for file in self._edited)
        return bool(own) and len(step.reply.tool_calls) < 2 and not names_a_file and all(map(_is_a_filter, others))

    def _is_from_elsewhere(self, new: _NewLine, line: str, lines: Sequence[str]) -> bool:
        """The repository may have the same line in another place, so it must be in a diff or in its surroundings."""
        in_a_diff = line[: -len(new.text)] in ("+", "-", "<", ">")
        in_place = in_a_diff or all(_holds(lines, surrounding) for surrounding in new.surroundings)
        return in_place and not self._may_be_edited(new)

    def _may_be_edited(self, new: _NewLine) -> bool:
        return bool(self._edited[new.file]) and new.change <= self._edited[new.file]

    def _forget(self, texts: set[str]) -> None:
        self._unseen = {text: new for text, new in self._unseen.items() if text not in texts}


def _new_lines(file: diff.FileDiff) -> Iterator[_NewLine]:
    old = "\n".join(_squeezed(line.text) for hunk in file.hunks for line in hunk.before) + "\n"
    for hunk in file.hunks:
        removed = {token for line in hunk.lines if line.kind == "-" for token in _TOKEN.findall(line.text)}
        after = [line for line in hunk.after if not _is_blank(_squeezed(line.text))]
        texts = tuple(_squeezed(line.text) for line in after)
        for block in re.finditer(r"\++", "".join(line.kind for line in after)):
            start, end = block.span()
            surroundings = (
                texts[max(start - _CONTEXT, 0) : min(start + _CONTEXT, end)],
                texts[max(end - _CONTEXT, start) : end + _CONTEXT],
            )
            for number in range(start, end):
                text, tokens = texts[number], set(_TOKEN.findall(after[number].text))
                if len(text) >= _SHORTEST_LINE and f"{text}\n" not in old:
                    yield _NewLine(text, PurePosixPath(file.path).stem, frozenset(tokens - removed), surroundings)


def _holds(lines: Sequence[str], wanted: Sequence[str]) -> bool:
    """Whether consecutive lines end with the wanted ones."""
    starts = (number for number in range(len(lines) - len(wanted) + 1) if lines[number].endswith(wanted[0]))
    return any(all(map(str.endswith, lines[start : start + len(wanted)], wanted)) for start in starts)


def _only_reads(words: Sequence[str]) -> bool:
    return words[0] in _READERS or words[:2] == ["sed", "-n"]


def _is_a_filter(words: Sequence[str]) -> bool:
    return words[0] in ("cd", "echo", "head", "tail", "sed", "cat", "grep") and not any(map(_RECURSIVE.match, words))


def _is_blank(line: str) -> bool:
    return bool(_BLANK.fullmatch(line))


def _squeezed(text: str) -> str:
    return "".join(text.split())
