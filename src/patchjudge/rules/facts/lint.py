"""Ruff's complaints about the patched files that it did not have before the patch."""

import json
import re
import subprocess
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from patchjudge.code.change import FileChange
from patchjudge.code.patterns import words
from patchjudge.rules.context import PatchContext, once
from patchjudge.rules.facts.conventions import settings

BREAKING = ("F821", "F822", "F823", "F811", "F50", "F52", "F70")
"""The codes of faults, as opposed to matters of style."""

# These depend on options or on files that ruff is not given, or are what another rule reports.
_LEFT_OUT = words("""
    I D INP TID TC C90 PLR09 PLR2 Q CPY EXE N999 FA UP ICN PT COM RUF100
    ERA TD FIX T10 T20 BLE S110 PLC0415 E501 E722 W29 W191 E101
""")
_ENVIRONMENT = {"RUST_MIN_STACK": str(64 * 2**20)}
"""With their usual stack, ruff's threads abort on blocks that are nested as deeply as Python allows."""

Reports = dict[str, list[tuple[int, str, str]]]


class Complaint(NamedTuple):
    change: FileChange
    line: int
    code: str
    message: str


@once
def complaints(subject: PatchContext) -> list[Complaint]:
    verification = subject.evidence.verification
    if not verification or not verification.files:
        return []
    whole, reports = _linted([change for change in subject.kept if change.python and change.added.file])
    found = []
    for number, change in enumerate(whole):
        before = Counter(_identity(code, message) for _, code, message in reports[f"{number}-before"])
        # Where a new complaint reads like an old one, the changed line is the one to blame.
        for row, code, message in sorted(reports[f"{number}-after"], key=lambda report: report[0] in change.added.at):
            before[_identity(code, message)] -= 1
            # Only a fault, such as a lost import, can be the patch's doing on a line that it leaves alone.
            ours = row in change.added.at or re.fullmatch(r"F\d+", code)
            if ours and before[_identity(code, message)] < 0 and settings(subject).enables(code, change.path):
                found.append(Complaint(change, row, code, message))
    return found


def _linted(changes: list[FileChange]) -> tuple[list[FileChange], Reports]:
    """Those that parse, and ruff's reports on them. It runs while they are parsed, since nearly always all do."""
    with ThreadPoolExecutor(1) as beside:
        reports = beside.submit(_run, changes)
        whole = list(filter(_both_parse, changes))
    return whole, reports.result() if len(whole) == len(changes) else _run(whole)


def _both_parse(change: FileChange) -> bool:
    return bool(change.added.tree) and (change.new or change.removed.tree is not None)


def _identity(code: str, message: str) -> tuple[str, str]:
    return code, re.sub(r"line \d+", "", message)


def _run(changes: list[FileChange]) -> Reports:
    if not changes:
        return {}
    from ruff import find_ruff_bin  # type: ignore[import-untyped]

    with TemporaryDirectory() as folder:
        for number, change in enumerate(changes):
            for side, code in (("before", change.removed), ("after", change.added)):
                # The patch's paths stay out of the file system. Only this one name changes what ruff says.
                target = Path(
                    folder, f"{number}-{side}", "__init__.py" if change.path.endswith("__init__.py") else "file.py"
                )
                target.parent.mkdir()
                target.write_bytes((code.file or "").replace("\r", " ").encode())
        options = [
            "--isolated",
            "--no-cache",
            "--no-respect-gitignore",
            "--exit-zero",
            "--select=ALL",
            f"--ignore={','.join(sorted(_LEFT_OUT))}",
        ]
        command = [find_ruff_bin(), "check", *options, "--output-format=json", "--quiet", "."]
        output = subprocess.run(command, cwd=folder, capture_output=True, check=True, env=_ENVIRONMENT).stdout
    reports = defaultdict(list)
    for report in json.loads(output):
        reports[Path(report["filename"]).parent.name].append(
            (report["location"]["row"], report["code"] or "", report["message"])
        )
    return reports
