"""Finding listed tests in the text that a test runner prints.

Published sets take their ids from such text, each with parsers of its own. Here the ids are known beforehand, so a line
only has to be recognised as a result, and its name as one of them.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from patchjudge.records.verification import Status
from patchjudge.verify.reports import worst_status

_LONGEST_LINE, _DEEPEST = 1000, 20
_WORD = r"(?P<word>PASS(?:ED)?|FAIL(?:ED)?|SKIP(?:PED)?|XFAIL|XPASS|ERROR)"
_RESULTS = [
    re.compile(pattern)
    for pattern in (
        rf"--- {_WORD}: (?P<name>\S+).*",  # Go
        r"(?:test )?(?P<name>\S.*?) \.\.\. ?(?P<word>ok|FAIL(?:ED)?|ERROR|ignored|skipped)\b.*",  # Cargo, unittest
        r"\d+/\d+ +Test +#\d+: (?P<name>\S+) \.*\** *(?P<word>[A-Z][a-z]+).*",  # CTest
        r"\[ *(?P<word>OK|FAILED|SKIPPED) *\] (?P<name>[^\s,]+).*",  # GoogleTest
        r"(?P<word>not ok|ok) \d+ (?:- )?(?P<name>.+?)(?: # (?P<note>SKIP|TODO)?.*)?",  # TAP
        r"(?P<word>[✓✔√✕✗✘\xd7○↓]|\d+\)) (?P<name>.+)",  # Mocha, Jest, Vitest, PHPUnit
        r"(?:\[\w+\] )?Tests run: \d+, (?P<word>Failures: \d+, Errors: \d+).* in (?P<name>[\w.$]+)",  # Maven
        rf"{_WORD}:? +(?:\[[^\]]*\] +)?(?P<name>\S.*)",  # Automake, nextest, Jest's files
        rf"(?P<name>\S.*?) {_WORD}",  # Gradle
    )
]
_STATUSES: dict[str, Status] = {
    **dict.fromkeys(("pass", "passed", "ok", "✓", "✔", "√", "failures: 0, errors: 0"), "passed"),
    **dict.fromkeys(("skip", "skipped", "ignored", "todo", "○", "↓"), "skipped"),
    "xfail": "xfailed",
}
_OLDER_MAVEN = re.compile(r"Running (?P<name>[\w.$]+)|Tests run: .* Time elapsed: (?!.* in [\w.$]+$).*")
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_DURATION = re.compile(r" (?:in |[(\[] ?)?\d[\d.]{0,12} ?(?:ms|s|msec|sec)[)\]]?$")
_SEPARATOR = re.compile(r"(?:::?|[>\u203a\s])+")


def read_log(log: bytes, tests: Collection[str]) -> dict[str, Status]:
    """The status of each of the tests that the log shows. Where several lines fit one, the worst counts."""
    wanted = defaultdict(list)
    for test in tests:
        wanted[_key(test)].append(test)
    statuses: dict[str, Status] = {}
    for names, status in _results(_COLOUR.sub("", log.decode(errors="replace"))) if wanted else ():
        for test in (test for name in names for test in wanted.get(_key(name), ())):
            statuses[test] = worst_status([statuses.get(test, "passed"), status])
    return statuses


def _results(text: str) -> Iterator[tuple[list[str], Status]]:
    """Each result under its own name, and with more and more of the headings that it is indented under."""
    headings: list[tuple[int, str]] = []
    running = ""
    for line in text.splitlines():
        if not (content := line.strip()) or len(line) > _LONGEST_LINE:
            continue
        # An older Maven names the class only when it starts it.
        if maven := _OLDER_MAVEN.fullmatch(content):
            running, content = maven["name"] or running, content if maven["name"] else f"{content} in {running}"
        depth = len(line) - len(line.lstrip())
        headings = [heading for heading in headings if heading[0] < depth][-_DEEPEST:]
        found = next(filter(None, (pattern.fullmatch(content) for pattern in _RESULTS)), None)
        headings.append((depth, _DURATION.sub("", found["name"]) if found else content))
        if found:
            path, word = [name for _, name in headings], found.groupdict().get("note") or found["word"]
            yield [" ".join(path[start:]) for start in range(len(path))], _STATUSES.get(word.lower(), "failed")


def _key(name: str) -> str:
    """Sets join the parts of a name in different ways, and some keep the time that the test took."""
    return _SEPARATOR.sub(" ", _DURATION.sub("", name)).strip()
