"""A user's own scorers: functions from an attempt's result to a number."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from patchjudge.records.errors import Failure, InputError, Owner
from patchjudge.records.run import Result
from patchjudge.records.score import Score
from patchjudge.util.plugins import load_module, locate

ScorerSource = str | Callable[..., Any]


@dataclass(frozen=True)
class Scorer:
    """A custom scorer's function, with the name that its scores are saved under."""

    name: str
    function: Callable[..., Any]
    spec: str | None
    """How another process loads it, when one can."""

    @classmethod
    def of(cls, source: ScorerSource) -> "Scorer":
        """From a function, `module:name`, `file.py:name`, or a file that defines `score` or just one function."""
        if not isinstance(source, str):
            name, home = getattr(source, "__name__", type(source).__name__), inspect.getmodule(source)
            importable = home and home.__name__ != "__main__" and getattr(home, name, None) is source
            return cls.of(f"{source.__module__}:{name}") if importable else cls(name, source, None)
        place, _, name = source.partition(":")
        module = load_module(place)
        name = name or _only_function(module, source)
        if not callable(function := getattr(module, name, None)):
            raise InputError(f"The scorer {source} does not exist: {place} has no function {name}.")
        stem = Path(place).name.removesuffix(".py")
        return cls(stem if name == "score" else name, function, f"{locate(place)}:{name}")

    def wants(self, extra: str) -> bool:
        """Whether the function has a parameter for `extra`, which is `conversation` or `sandbox`."""
        return extra in inspect.signature(self.function).parameters

    def score(self, result: Result, **extras: object) -> Score:
        """Whatever the function does, even `sys.exit`, costs this one score and no other."""
        try:
            answer = self.function(result, **{name: extra for name, extra in extras.items() if self.wants(name)})
            if inspect.iscoroutine(answer):
                import asyncio

                answer = asyncio.run(answer)
            return self._as_score(answer)
        except (Exception, SystemExit) as error:
            return Score.unscored(self.name, "grader_failed", Failure.of(error, Owner.JUDGE))

    def _as_score(self, answer: Any) -> Score:
        if answer is None:
            return Score.unscored(self.name, "abstained")
        value, explanation = answer if isinstance(answer, tuple) else (answer, "")
        if not hasattr(value, "__float__"):
            raise TypeError(f"a scorer returns a number, (number, explanation) or None, not {answer!r:.80}")
        return Score(judge=self.name, value=float(value), explanation=explanation)


def load_scorers(sources: Iterable[ScorerSource]) -> dict[str, Scorer]:
    """A later scorer takes the place of an earlier one of its name, so a mended one can be given to `rescore`."""
    return {scorer.name: scorer for scorer in map(Scorer.of, sources)}


def _only_function(module: ModuleType, source: str) -> str:
    names = [
        name
        for name, member in inspect.getmembers(module, inspect.isfunction)
        if member.__module__ == module.__name__ and not name.startswith("_")
    ]
    if "score" not in names and len(names) != 1:
        raise InputError(f"Name the scorer, as in {source}:NAME. Its functions: {', '.join(names) or 'none'}.")
    return "score" if "score" in names else names[0]
