"""Judging from Python: one patch, or a batch."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

from patchjudge.config import amend, load_settings
from patchjudge.judge.driver import Driver, ScoreRequest, create_judge
from patchjudge.judge.protocol import Judge
from patchjudge.records.base import Blob, as_bytes
from patchjudge.records.errors import InputError
from patchjudge.records.evidence import Evidence
from patchjudge.records.score import Score
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.records.verification import Verification

Text = str | bytes
BatchItem = Evidence | Mapping[str, Any]
"""One patch of a batch. A mapping holds the arguments of `PatchJudge.judge`."""


class PatchJudge:
    """A judge to keep and call many times.

    Keywords are settings, such as `judge_model` or `weights`. The other settings come from `settings` if it is given,
    and otherwise from PATCHJUDGE_* variables, patchjudge.toml and the defaults.
    """

    def __init__(self, settings: Settings | None = None, **changes: Any) -> None:
        self.settings = load_settings(**changes) if settings is None else amend(settings, changes)
        judge = create_judge(self.settings)
        self.name, self.version = judge.name, judge.version
        self._driver = Driver(judge)

    @property
    def implementation(self) -> Judge:
        """The built-in judge or the model's."""
        return self._driver.judge

    def judge(
        self,
        problem_statement: Text,
        agent_patch: Text | None,
        gold_patch: Text | None = None,
        test_passed: bool | None = None,
        test_patch: Text | None = None,
    ) -> Score:
        """Score one patch without running it. `gold_patch` is the reference, and `test_patch` adds the hidden tests."""
        return self.score(_evidence(problem_statement, agent_patch, gold_patch, test_passed, test_patch))

    def score(self, evidence: Evidence | None) -> Score:
        """The result is unscored if the judge fails, or if `evidence` is None because no patch was captured."""
        return self._driver.score_batch([ScoreRequest(evidence and _with_bytes(evidence))])[0]

    def score_batch(self, candidates: Iterable[BatchItem]) -> list[Score]:
        """A score for each candidate, in their order. Workers stay ready for the next batch until `close`."""
        return self._driver.score_batch(
            ScoreRequest(_as_evidence(item, index)) for index, item in enumerate(candidates)
        )

    def close(self) -> None:
        self._driver.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def quick_judge(
    problem_statement: Text,
    agent_patch: Text | None,
    gold_patch: Text | None = None,
    test_passed: bool | None = None,
    test_patch: Text | None = None,
    **settings: Any,
) -> Score:
    """Judge one patch. Further keywords are settings, such as `judge_model` and `judge_url`."""
    return PatchJudge(**settings).judge(problem_statement, agent_patch, gold_patch, test_passed, test_patch)


def score_batch(candidates: Iterable[BatchItem], **settings: Any) -> list[Score]:
    """Judge many patches on all cores. Each is an `Evidence`, or a mapping of `quick_judge`'s arguments."""
    with PatchJudge(**settings) as judge:
        return judge.score_batch(candidates)


def _as_evidence(item: BatchItem, index: int) -> Evidence | None:
    if isinstance(item, Evidence):
        return _with_bytes(item)
    try:
        return _evidence(**item)
    except (TypeError, InputError) as error:
        problem = str(error).removeprefix("_evidence() ")
        raise InputError(f"candidate {index}: {problem}") from None


def _with_bytes(evidence: Evidence) -> Evidence:
    """`Evidence` does not check its fields, and a caller may have given the patch as text."""
    return replace(evidence, patch=as_bytes(evidence.patch))


def _evidence(
    problem_statement: Text,
    agent_patch: Text | None,
    gold_patch: Text | None = None,
    test_passed: bool | None = None,
    test_patch: Text | None = None,
) -> Evidence | None:
    if test_passed not in (True, False, None):
        raise InputError(f"test_passed is {test_passed!r:.40}; give True, False or None")
    task = Task(
        instance_id="",
        problem_statement=_bytes("problem_statement", problem_statement).decode(errors="replace"),
        reference=None if gold_patch is None else Blob.of(_bytes("gold_patch", gold_patch)),
        test_patch=None if test_patch is None else Blob.of(_bytes("test_patch", test_patch)),
    )
    if agent_patch is None:
        return None
    verification = None if test_passed is None else Verification.given(bool(test_passed))
    return Evidence(task, _bytes("agent_patch", agent_patch), verification)


def _bytes(name: str, text: Text) -> bytes:
    if not isinstance(text, Text):
        raise InputError(f"{name} is a {type(text).__name__}; give its content as str or bytes")
    try:
        return as_bytes(text)
    except UnicodeEncodeError as error:
        raise InputError(f"{name} is not valid text ({error}); give it as bytes") from None
