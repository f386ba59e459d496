"""What is wrong with a task itself, as `audit` and `mine` find it."""

from enum import StrEnum

from patchjudge.records.base import Record


class Flaw(StrEnum):
    """A way in which a task can mislead."""

    BROKEN = "broken"
    """It cannot be set up, its reference fails, or it passes with no patch."""
    FLAKY = "flaky"
    """A target test both passes and fails on the same code."""
    WEAK = "weak"
    """A mutant of the reference passes."""
    UNFAIR = "unfair"
    """The tests need a name or a message that the statement does not give."""
    VAGUE = "vague"
    """The statement says too little."""
    LEAKY = "leaky"
    """The statement holds code of the reference."""
    UNSOLVED = "unsolved"
    """No attempt in the given runs resolves it."""
    WRONG_PASSES = "wrong-passes"
    """Most of the patches that pass it in the given runs have the verdict `rework`."""


class Problem(Record):
    """One flaw of one task, with its evidence."""

    flaw: Flaw
    message: str
    diff: str = ""
    """For a mutant: what was changed, on top of the reference."""


class Audit(Record):
    """A task's `audit` column. A flaw that is not in `checked` was not looked for, so the task may still have it."""

    checked: tuple[Flaw, ...] = ()
    problems: tuple[Problem, ...] = ()
    mutants: int = 0
    """How many were tested. Each that passed is a `weak` problem."""

    @property
    def flaws(self) -> list[Flaw]:
        return [flaw for flaw in Flaw if any(problem.flaw is flaw for problem in self.problems)]

    def __add__(self, other: "Audit") -> "Audit":
        return Audit(
            checked=tuple(flaw for flaw in Flaw if flaw in (*self.checked, *other.checked)),
            problems=self.problems + other.problems,
            mutants=self.mutants + other.mutants,
        )
