"""Published task sets other than SWE-bench's own. Each is a module that meets `TaskSet`, and one line in `SETS`."""

from typing import Protocol

from patchjudge.records.harness import Harness
from patchjudge.tasks.sets import (
    multi_swe_bench,
    r2e_gym,
    swe_bench_live,
    swe_bench_pro,
    swe_gym,
    swe_rebench,
    swe_smith,
)
from patchjudge.tasks.sets.common import Columns, DataSet, Missing, Testing, required, test_ids


class TaskSet(Protocol):
    """Adapts the rows of one published set."""

    NAME: str
    ALIASES: dict[str, DataSet]

    def recognises(self, columns: Columns) -> bool: ...

    def standardise(self, columns: Columns) -> Columns:
        """The columns that the set lacks, or means otherwise, under SWE-bench's names."""

    def testing(self, columns: Columns) -> Testing:
        """How a standardised row is tested. Raises `Missing`."""


SETS: tuple[TaskSet, ...] = (swe_smith, swe_bench_pro, r2e_gym, multi_swe_bench, swe_rebench, swe_bench_live, swe_gym)
"""SWE-Gym comes last, since only its repositories tell its rows from SWE-bench's."""
HARNESS_COLUMN = "patchjudge_harness"
"""In a row that was adapted already, and that PatchJudge wrote out again."""


def adapt(columns: Columns) -> tuple[Columns, Harness | None]:
    """The row under SWE-bench's names, and its set's harness. A row's own way to test it wins over its set's."""
    if written := columns.get(HARNESS_COLUMN):
        return columns, Harness.model_validate(written)
    if (found := next((each for each in SETS if each.recognises(columns)), None)) is None:
        return columns, None
    columns = columns | found.standardise(columns)
    plain = Harness(name=found.NAME, bug_branch=found is swe_smith)
    if columns.get("test_command") or columns.get("eval_script"):
        return columns, plain if plain.bug_branch else None
    try:
        required(columns, "base_commit")
        testing = found.testing(columns)
        if not test_ids(columns, "FAIL_TO_PASS"):
            raise Missing("it names no test that must go from failing to passing, as `FAIL_TO_PASS` would")
    except Missing as lack:
        return columns, plain.replace(missing=str(lack))
    ways = {"image": columns.get("image") or testing.image or None, "test_command": testing.command}
    return columns | ways, Harness(**plain.model_dump() | testing.harness)
