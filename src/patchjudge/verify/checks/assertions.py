"""Tying a run's results to the test functions of files that we know: which ids are whose, and where one failed."""

import re
from pathlib import PurePosixPath

from patchjudge.code.written_tests import WrittenTest, WrittenTests
from patchjudge.records.text import one_line
from patchjudge.records.verification import Results, Status
from patchjudge.verify.reports import UnittestId, file_of, function_of, is_in_files, masked

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_HEADING = re.compile(r"^(?:_+ (.+?) _+|(?:FAIL|ERROR): (.+))$", re.MULTILINE)
"""Opens one failure's report: in pytest and SymPy, or in unittest and Django."""
_END_OF_REPORT = re.compile(r"^(?:-+ Captured |={3}|-{70}\nRan )", re.MULTILINE)
_ERROR = re.compile(r"^E +(\S.*)(?:\nE .*)*|^((?:\w+\.)*[A-Z]\w*(?:Error|Exception|Warning|Exit)\b.*)", re.MULTILINE)
_LONGEST = 240
_LONGEST_LINE = 1000


def is_from_elsewhere(test: str, paths: list[str]) -> bool:
    """Whether the id names another file, as when a test runs pytest itself and the log shows that run too."""
    return file_of(test).endswith(".py") and not is_in_files(test, paths)


def cases(file: WrittenTests, test: WrittenTest, results: Results) -> dict[str, Status]:
    """What the run reported of this test. Parameters make several cases of one."""

    def is_case(id: str) -> bool:
        if unittest := UnittestId.at_end_of(id):
            return unittest.method == test.name and unittest.test_class.rpartition(".")[2] in test.owners
        named = function_of(id) == test.name and not is_from_elsewhere(id, [file.path])
        return named or id == test.title

    return {id: status for id, status in results.statuses.items() if is_case(id)}


def passes(file: WrittenTests, test: WrittenTest, results: Results) -> bool:
    """Whether it ran, and every case of it passed."""
    return set(cases(file, test, results).values()) == {"passed"}


def how_it_failed(file: WrittenTests, test: WrittenTest, results: Results, log: bytes) -> tuple[int | None, str]:
    """The line at which the test failed, and that statement with its error, as far as the log shows them."""
    report = _report_of(test, log)
    frames = re.findall(rf'(?<![\w-]){re.escape(PurePosixPath(file.path).name)}(?:", line |:)(\d{{1,9}})', report)
    line = next((number for number in map(int, frames) if number in test.lines), None)
    errors = ["".join(error) for error in _ERROR.findall(report)]
    errors = errors or [results.reasons[id] for id in cases(file, test, results) if id in results.reasons]
    parts = [f"at `{_brief(file.statement_at(line))}`"] if line else []
    parts += [f"with {_brief(masked(errors[-1]))}"] if errors else []
    return line, " ".join(parts)


def _report_of(test: WrittenTest, log: bytes) -> str:
    text = "\n".join(line[:_LONGEST_LINE] for line in _COLOUR.sub("", log.decode(errors="replace")).splitlines())
    for heading in _HEADING.finditer(text):
        if test.name in re.findall(r"\w+", heading[1] or heading[2]):
            # pytest parts the frames of one report with a row of spaced underscores.
            others = (other for other in _HEADING.finditer(text, heading.end()) if other[0].strip("_ "))
            ends = (next(others, None), _END_OF_REPORT.search(text, heading.end()))
            return text[heading.end() : min((end.start() for end in ends if end), default=len(text))]
    return ""


def _brief(text: str) -> str:
    text = one_line(text)
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."
