"""The prompt for a judge's model: the evidence in sections, and as many of them as fit in the context window.

Saved calls are keyed on this text. Any change to it makes every run pay for its reviews again.
"""

import re
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from pathlib import Path

from patchjudge.code.paths import Role
from patchjudge.diff.model import FileDiff, Line
from patchjudge.features import RULES, Analysis
from patchjudge.records.base import digest
from patchjudge.records.errors import ModelError
from patchjudge.records.evidence import Evidence
from patchjudge.records.finding import Finding
from patchjudge.records.model import Message
from patchjudge.records.text import inert, one_line
from patchjudge.records.verification import PART_OF_TESTING, Outcome, Verification

LINES_AROUND = 30

# Servers turn these into the tokens that end a turn, wherever in a prompt they stand.
_CONTROL_TOKEN = re.compile(r"<(?=[|\uff5c][^<>\s]{1,40}>|/?s>|\w+_of_turn>)|\[(?=/?(?:INST|SYSTEM_PROMPT)\])")

BYTES_PER_TOKEN = 3
"""Fewer than code takes in common vocabularies. If a prompt is still too long, the server's error corrects it."""
_TAG_TOKENS = 24
_NOTE_BYTES = 600


class Priority(IntEnum):
    """The order in which sections get room."""

    ESSENTIAL = 0
    FINDINGS = 1
    TESTS = 2
    REFERENCE = 3
    CODE = 4
    EXTRA = 5


_PRIORITY_BY_ROLE = {Role.SOURCE: Priority.ESSENTIAL, Role.CONFIG: Priority.ESSENTIAL, Role.TEST: Priority.TESTS}


@dataclass(frozen=True, slots=True)
class PromptSection:
    """One piece of the evidence as text, which is shown whole or left out."""

    tag: str
    """Its kind, which names the tags around it."""
    name: str
    """What it is called if it is left out."""
    text: str
    priority: Priority


@dataclass(frozen=True, slots=True)
class Prompt:
    """The messages to send, the names of the sections that were left out, and an estimate of the size."""

    messages: tuple[Message, ...]
    omitted: tuple[str, ...]
    tokens: int


class EvidenceTooLarge(ModelError):
    """The essential sections do not fit in the model's context window."""

    kind = "evidence_too_large"


def without_outcome(evidence: Evidence, *, reference: bool) -> Evidence:
    """The evidence without the test verdict or anything that follows from it."""
    task = evidence.task if reference else evidence.task.replace(reference=None)
    if not (seen := evidence.verification):
        return Evidence(task, evidence.patch)
    revealing = {rule.id for rule in RULES.values() if rule.reveals_outcome}
    executed = tuple(finding for finding in seen.findings if finding.rule not in revealing)
    kept = Verification(outcome=Outcome.NOT_RUN, files=seen.files, project_files=seen.project_files, findings=executed)
    # Only a patch that passes is checked, so the checks' states are shown only where a finding says that much already.
    checks = tuple(check for check in seen.checks if executed and check.name not in PART_OF_TESTING)
    return Evidence(task, evidence.patch, kept.replace(checks=checks))


def prompt_sections(evidence: Evidence, analysis: Analysis) -> list[PromptSection]:
    """All that a prompt could show, in the order of reading."""
    sections: list[PromptSection] = []

    def add(tag: str, name: str, text: str, priority: Priority) -> None:
        if text:
            sections.append(PromptSection(tag, one_line(escape(name)), escape(text), priority))

    add("issue", "the issue", evidence.task.problem_statement, Priority.ESSENTIAL)
    if analysis.diff.state == "not_a_patch":
        add("patch", "the patch", evidence.patch.decode(errors="replace"), Priority.ESSENTIAL)
    changes = analysis.context.changes
    priorities = [_PRIORITY_BY_ROLE.get(change.role, Priority.EXTRA) for change in changes]
    # A patch that changes no source still has to be seen.
    highest = min(priorities, default=None)
    for change, priority in zip(changes, priorities, strict=True):
        add("patch", change.path, _diff(change.diff), Priority.ESSENTIAL if priority is highest else priority)
    whole = patched_files(evidence)
    for file in analysis.diff.files:
        if file.old_path and file.path in whole:
            add("code", f"the code around {file.path}", _around(file, whole[file.path]), Priority.CODE)
    add("findings", "the findings", _listed(analysis.findings), Priority.FINDINGS)
    add("executed", "the executed evidence", _executed(evidence.verification), Priority.FINDINGS)
    if evidence.task.reference:
        add("reference", "the reference", evidence.task.reference.text(), Priority.REFERENCE)
    return sections


def compose(sections: Sequence[PromptSection], room: int) -> Prompt:
    """The rubric and as many sections as fit in `room` tokens. Raise EvidenceTooLarge if an essential one does not."""
    used = tokens_in(rubric()["system"] + rubric()["closing"]) + _NOTE_BYTES // BYTES_PER_TOKEN
    shown, omitted, used = fit(sections, room, used)
    user = _user_message(shown, omitted)
    messages = (Message(role="system", content=rubric()["system"]), Message(role="user", content=user))
    return Prompt(messages, omitted, used)


def fit(
    sections: Sequence[PromptSection], room: int, used: int = 0
) -> tuple[list[PromptSection], tuple[str, ...], int]:
    """The sections that fit when `used` of `room` tokens are taken, the names of the rest, and the tokens then used."""
    sizes = {section: tokens_in(section.text) + _TAG_TOKENS for section in sections}
    needed = used + sum(size for section, size in sizes.items() if section.priority is Priority.ESSENTIAL)
    if needed > room:
        raise EvidenceTooLarge(
            f"The issue and the changes to the source take about {needed:,} tokens, and there is room for {room:,}. "
            "Raise judge_window if the model can hold more."
        )
    omitted: dict[PromptSection, str] = {}
    for section in sorted(sizes, key=lambda section: (section.priority, sizes[section])):
        if used + sizes[section] <= room:
            used += sizes[section]
        else:
            omitted[section] = section.name
    return [section for section in sections if section not in omitted], tuple(omitted.values()), used


@cache
def rubric() -> dict[str, str]:
    """The fixed texts of a prompt, by their names in `rubric.toml`."""
    return tomllib.loads(Path(__file__).with_name("rubric.toml").read_text(encoding="utf-8"))


def tokens_in(text: str) -> int:
    return len(text.encode()) // BYTES_PER_TOKEN + 1


def patched_files(evidence: Evidence) -> dict[str, list[str]]:
    """The lines of each file after the patch, by path, where the evidence holds the whole file."""
    files = evidence.verification.files if evidence.verification else ()
    return {file.path: file.after.text().removesuffix("\n").split("\n") for file in files if file.after}


def _user_message(sections: Sequence[PromptSection], omitted: Sequence[str]) -> str:
    texts = [(section.tag, section.text) for section in sections]
    if omitted:
        texts.append(("omitted", rubric()["omitted"].format(omitted="; ".join(omitted))[:_NOTE_BYTES]))
    return "\n\n".join([*blocks(texts), rubric()["closing"]])


def blocks(texts: Sequence[tuple[str, str]]) -> list[str]:
    """Each text between its tags, which end in a hash. No text can hold its own hash, so none can close its block."""
    code = digest(texts)[:16]
    return [f"<{tag}-{code}>\n{text}\n</{tag}-{code}>" for tag, text in texts]


def escape(text: str) -> str:
    """Break up control characters and control tokens, so that the text can only be read as data."""
    return _CONTROL_TOKEN.sub(r"\g<0>\\", inert(text.replace("\r\n", "\n")))


def _diff(file: FileDiff) -> str:
    notes = [
        not file.old_path and "new",
        not file.new_path and "deleted",
        file.old_path not in (None, file.path) and f"was {file.old_path}",
        file.old_mode and file.new_mode not in (None, file.old_mode) and f"mode {file.old_mode} to {file.new_mode}",
        file.binary and "binary",
    ]
    title = ", ".join([f"File {file.path}", *(note for note in notes if note)])
    hunks = ("\n".join(map(_numbered, hunk.lines)) for hunk in file.hunks)
    return f"{one_line(title)}\n" + "\n...\n".join(hunks)


def _numbered(line: Line) -> str:
    return f"{'' if line.kind == '-' else line.new:>5} {line.kind}{line.text}"


def _around(file: FileDiff, lines: list[str]) -> str:
    """The patched file near its changes, with line numbers."""

    def shown() -> Iterator[str]:
        done = 0
        for number in sorted({line.new for line in (*file.added, *file.removed)}):
            start, stop = max(done, number - 1 - LINES_AROUND), min(len(lines), number + LINES_AROUND)
            if done < start < stop:
                yield "..."
            yield from (f"{index + 1:>5}  {lines[index]}" for index in range(start, stop))
            done = stop

    return "\n".join([f"File {one_line(file.path)}", *shown()]) if file.hunks else ""


def _executed(seen: Verification | None) -> str:
    if seen is None:
        return ""
    states = (one_line(f"check {check.name}: {check.state}. {check.detail}") for check in seen.checks)
    return "\n".join([_listed(seen.findings), *states])


def _listed(findings: Iterable[Finding]) -> str:
    lines = []
    for finding in findings:
        place = (finding.path or "") + (f":{finding.line}" if finding.line else "")
        lines.append(one_line(f"{finding.severity} {finding.rule} {place} {finding.message}"))
    return "\n".join(lines)
