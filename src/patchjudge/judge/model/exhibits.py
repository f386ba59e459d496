"""The evidence as a model sees it: in pieces, so that some can be left out."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum

from patchjudge.code.paths import Role
from patchjudge.diff.model import FileDiff, Line
from patchjudge.features import RULES, Analysis
from patchjudge.records.evidence import Evidence
from patchjudge.records.finding import Finding
from patchjudge.records.text import inert, one_line
from patchjudge.records.verification import PART_OF_TESTING, Outcome, Verification

LINES_AROUND = 30

# Servers turn these into the tokens that end a turn, wherever in a prompt they stand.
_CONTROL_TOKEN = re.compile(r"<(?=[|\uff5c][^<>\s]{1,40}>|/?s>|\w+_of_turn>)|\[(?=/?(?:INST|SYSTEM_PROMPT)\])")


class Need(IntEnum):
    """The order in which pieces get room."""

    ESSENTIAL = 0
    FINDINGS = 1
    TESTS = 2
    REFERENCE = 3
    CODE = 4
    EXTRA = 5


_NEEDS = {Role.SOURCE: Need.ESSENTIAL, Role.CONFIG: Need.ESSENTIAL, Role.TEST: Need.TESTS}


@dataclass(frozen=True, slots=True)
class Exhibit:
    tag: str
    name: str
    text: str
    need: Need


def blind(evidence: Evidence, *, reference: bool) -> Evidence:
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


def exhibits(evidence: Evidence, analysis: Analysis) -> list[Exhibit]:
    """In the order of reading."""
    pieces = [("issue", "the issue", evidence.task.problem_statement, Need.ESSENTIAL)]
    if analysis.diff.state == "not_a_patch":
        pieces.append(("patch", "the patch", evidence.patch.decode(errors="replace"), Need.ESSENTIAL))
    needs = [_NEEDS.get(change.role, Need.EXTRA) for change in analysis.subject.changes]
    # A patch that changes no source still has to be seen.
    foremost = min(needs, default=None)
    for change, need in zip(analysis.subject.changes, needs, strict=True):
        pieces.append(("patch", change.path, _diff(change.diff), Need.ESSENTIAL if need is foremost else need))
    whole = patched_files(evidence)
    for file in analysis.diff.files:
        if file.old_path and file.path in whole:
            pieces.append(("code", f"the code around {file.path}", _around(file, whole[file.path]), Need.CODE))
    pieces.append(("findings", "the findings", _listed(analysis.findings), Need.FINDINGS))
    pieces.append(("executed", "the executed evidence", _executed(evidence.verification), Need.FINDINGS))
    if evidence.task.reference:
        pieces.append(("reference", "the reference", evidence.task.reference.text(), Need.REFERENCE))
    return [Exhibit(tag, one_line(_as_data(name)), _as_data(text), need) for tag, name, text, need in pieces if text]


def patched_files(evidence: Evidence) -> dict[str, list[str]]:
    files = evidence.verification.files if evidence.verification else ()
    return {file.path: file.after.text().removesuffix("\n").split("\n") for file in files if file.after}


def _as_data(text: str) -> str:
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
    return "\n".join(
        one_line(f"{each.severity} {each.rule} {each.path or ''}{f':{each.line}' if each.line else ''} {each.message}")
        for each in findings
    )
