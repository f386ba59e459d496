import re
from collections.abc import Iterator

from patchjudge.code.patterns import any_of, cues
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.rule import Hit, Rule

_CUES = cues("""
    /home/|/users/|/tmp/|/root/|/testbed|/workspace|/mnt/|users|api_key|apikey|secret|token|password
""")
_SECRET = r"(?=[\w+/-]{0,80}\d)(?=[\w+/-]{0,80}[a-zA-Z])[\w+/-]{20,200}=*"
_VALUES = {
    "a path that exists on one machine only": any_of(r"""
        ['"]/((home|Users)/\w|(root|testbed|workspace|mnt)/)
        ['"][A-Z]:\\{1,2}Users\\
    """),
    "a fixed temporary path": re.compile(r"['\"]/tmp/\w"),
    "what looks like a credential": any_of(rf"""
        (?i:api_?key|secret|token|password)\w{{0,20}}['"]? ?[=:] ?['"]{_SECRET}['"]
    """),
}


def check(subject: PatchContext) -> Iterator[Hit]:
    for change in subject.code:
        for line in change.added.fresh if change.added.mentions(*_CUES) else ():
            for what, pattern in _VALUES.items() if line.code != line.bare else ():
                if pattern.search(line.code):
                    # The value is not quoted, since it may be a secret.
                    yield Hit(change.path, line.number, f"This line holds {what}.")


RULE = Rule(
    id="hard-coded-value",
    why="Local paths and credentials work for the author and for nobody else.",
    dimension="merge_readiness",
    severity=Severity.MAJOR,
    check=check,
    fires=Example("""
        @ shop/rates.py
         def load_rates():
        -    return read(RATES)
        +    return read("/home/sam/shop/rates.csv")
    """),
    quiet=Example("""
        @ shop/rates.py
         def load_rates():
        -    return read(RATES)
        +    return read(Path(__file__).with_name("rates.csv"))
    """),
)
