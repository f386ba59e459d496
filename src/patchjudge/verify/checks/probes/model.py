"""What a probe is, and what running one shows."""

from typing import Literal

from pydantic import Field

from patchjudge.records.base import Record, digest

Style = Literal["observed", "asserted", "disguised"]
"""An observed probe records its values. The other two run a test with its assertions, which pass or fail."""
Origin = Literal["target", "issue", "test", "doctest"]
"""Where a seed is from. A target is a test that the fix must turn from failing to passing."""

MAY_CHANGE_THE_TYPE = (
    "common value",
    "wrapped",
    "arithmetic",
    "operation",
    "variable",
    "example",
    "float",
    "arguments",
)
"""The kinds of mutation that put a value where no test has put one like it."""

UNFINISHED = "Unfinished"
"""What a step raises when its probe has used up its calls."""
# Work is counted in function calls. These take about as long as that many.
PROBE_COST, FORK_COST, FIXTURES_COST = 1500, 20_000, 60_000


class Host(Record):
    """One call of a test function, whose module and fixtures a probe runs in."""

    path: str
    test: str
    """`Class.method`, or a function's name."""
    case: str | None = None
    """Which of a parametrized test's calls. None is all of them."""


class Probe(Record):
    """A short program, run one statement at a time. The value of each expression statement is recorded."""

    steps: tuple[str, ...]
    origin: Origin
    host: Host | None = None
    style: Style = "observed"
    data: tuple[tuple[str, str], ...] = ()
    """Data files of the hidden tests that hold something else while it runs, each with its text."""
    seed: str = ""
    """The id of the probe that this one varies."""
    change: str = ""
    """The kinds of mutation that made it."""

    @property
    def id(self) -> str:
        return digest(self.steps, self.host, self.style, self.data)[:12]


class Observation(Record):
    """What one step did."""

    values: tuple[str, ...] = ()
    raises: str | None = None
    prints: str = ""
    warns: tuple[str, ...] = ()
    writes: dict[str, str] = Field(default_factory=dict)
    """A hash of each text file, by name."""
    leaves: dict[str, str] = Field(default_factory=dict)
    """The lists and dicts that it altered, by name."""
    inputs: dict[str, str] = Field(default_factory=dict)
    """The source of the numbers and short texts that its variables held."""
    exact: tuple[Literal["repr", "str"], str] | None = None
    """If asked for: a function, and the text that it gives for the last value."""
    site: str = ""
    """The file and function that raised."""
    deliberate: bool = False
    """The project's own `raise` statement raised it, as opposed to a crash."""
    cost: int = 0
    reached: tuple[int, ...] = ()
    """The numbers of the places that it entered."""

    @property
    def behaviour(self) -> tuple[object, ...]:
        """The part that versions of the code are compared by."""
        return self.values, self.raises, self.prints, self.warns, self.writes, self.leaves

    @property
    def crashed(self) -> bool:
        return self.raises is not None and not self.deliberate

    @property
    def acted(self) -> bool:
        """It wrote a file, or gave no value and so was run for its effect."""
        return bool(self.writes) or not (self.values or self.raises)


class Trace(Record):
    """One run of one probe."""

    id: str
    steps: tuple[Observation, ...] = ()
    cost: int = 0
    """In function calls."""
    plain: tuple[str, ...] = ()
    """The variables that ended up holding text or a built-in container."""
    died: bool = False
    stalled: bool = False
    """The guard on wall time ended a probe."""

    fixtures: tuple[str, ...] = ()
    """The host's arguments that are not plain values."""
    isolated: bool = False
    """They hold state, so the probe had a process to itself."""
    case: str | None = None
    """Which call of the host it ran in, if the probe named none."""
    literals: dict[str, str] = Field(default_factory=dict)
    """The source of that call's plain arguments."""

    @property
    def behaviour(self) -> list[tuple[object, ...]]:
        return [step.behaviour for step in self.steps]

    @property
    def finished(self) -> bool:
        return bool(self.steps) and self.steps[-1].raises != UNFINISHED


class Entry(Record):
    """A probe, with what the reference and the base do on it."""

    probe: Probe
    reference: Trace
    base: Trace | None = None
    """For a probe that is aimed at one patch, the base runs only where that patch differs from the reference."""
    stable: bool = True
    """The reference repeats itself. Other entries stay in their set, so that every version runs the same sequence."""

    @property
    def changed_steps(self) -> list[tuple[Observation, Observation]]:
        """What the base and the reference do, at each observed step where that differs."""
        base = self.base.steps if self.base and self.probe.style == "observed" else ()
        pairs = zip(base, self.reference.steps, strict=False)
        return [(before, after) for before, after in pairs if before.behaviour != after.behaviour]

    @property
    def shows_the_bug(self) -> bool:
        return any(not after.crashed for _, after in self.changed_steps)
