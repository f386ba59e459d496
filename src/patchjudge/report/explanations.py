"""Why a saved score is what it is, in sentences: its verdict, each cause of lost points, and its doubts."""

from collections.abc import Sequence

from patchjudge.judge.aggregate import LIKELY_TO_PASS, MERGE_FROM, MINOR_FROM, PASS_MARK
from patchjudge.records.evidence import has_test_outcome
from patchjudge.records.finding import Severity
from patchjudge.records.score import BUILTIN, EvidenceLevel, Score, Verdict
from patchjudge.rules import RULES

_OTHER_CAUSES = {
    "tests-failed": "The task's tests fail with the patch.",
    "tests-timed-out": "The task's tests do not finish in time with the patch.",
    "tests-tampered": "The tests reported a pass that did not happen.",
    "may-fail-tests": "No test ran, so it loses what a failure would cost, times the estimated chance of one.",
    "may-be-wrong": (
        "The more new logic a patch adds beyond the reference's, the likelier is a fault that the tests miss. This "
        "never changes the verdict, and clean checks win some of it back."
    ),
    "correctness": "The judge doubts that it does the right thing.",
    "completeness": "The judge doubts that it does all that the issue asks.",
    "code_quality": "The judge finds the code harder to read or keep than it should be.",
    "non_regression_risk": "The judge sees a risk of breaking what worked.",
    "merge_readiness": "The judge sees work to be done before it is merged.",
    # Only scores of release 0.1.0 lose points to these two.
    "new-logic": "It adds code that a maintainer has to read and keep, beyond what the reference adds.",
    "core-files": "It edits a file named like `core`, `base` or `utils`, on which much else is likely to depend.",
}
CAUSES = {name: rule.why for name, rule in RULES.items()} | _OTHER_CAUSES
"""What each rule, and each other cause of lost points, means."""

DOUBTS = {
    "only-removes": "It only removes code.",
    "very-small": "It adds less than about a line.",
    "few-places": "It edits few places, and a fix often needs more.",
    "names-not-in-issue": "It brings in names that the issue never uses.",
    "issue-names-unused": "It leaves out names that the issue gives as code.",
    "path-not-in-title": "The files that it edits have no word in common with the issue's title.",
    "names-dropped": "Names that the old lines used are gone from the new ones.",
    "stray-files": "It leaves files that play no part in the fix.",
    "stray-configuration": "It changes configuration that the reference leaves alone.",
    "many-failing-tests": "The task has many tests that must go from failing to passing.",
    "many-tested-values": "The hidden tests check many exact values.",
    "differs": "It is not the same change as the reference.",
    "files-missed": "It leaves alone a file that the reference edits.",
    "place-missed": "It edits nothing near a place that the reference edits.",
    "edit-missed": "It has nothing like one of the reference's edits.",
    "lines-left": "It keeps lines that the reference removes.",
    "conditions-missed": "It lacks conditions that the reference tests for.",
    "shorter": "It is shorter than the reference.",
    "longer": "It is longer than the reference.",
    "other-code-dropped": "It removes code that the reference keeps.",
    "other-calls": "It uses methods or attributes that neither the reference nor the issue does.",
    "tested-names-missing": "It lacks a name that the reference adds and the hidden tests use.",
    "tested-strings-missing": "It lacks a message that the reference adds and the hidden tests look for.",
    "differs-under-exact-tests": "It differs from the reference, and the hidden tests check exact values.",
}
"""What each feature behind `p_resolved` says of a patch."""

_DOUBTS_BEGIN = "Chief doubts about the tests: "
_MOST_NAMED = 3


def doubts(score: Score) -> list[str]:
    """The built-in judge's chief doubts that the tests would pass. Its `explanation` holds their ids."""
    if score.author or score.judge != BUILTIN or not score.explanation.startswith(_DOUBTS_BEGIN):
        return []
    names = score.explanation.removeprefix(_DOUBTS_BEGIN).removesuffix(".").split(", ")
    return [DOUBTS.get(name, name) for name in names]


def why_verdict(score: Score, missing_evidence: str | None) -> str:
    """What decided the verdict. `missing_evidence` is a clause that says what did not run, if anything."""
    if score.value is None:
        return ""
    if score.author:
        return "A person gave this score, in place of the judge's."
    if cap := score.cap:
        why = CAUSES.get(cap.cause, f"It has the blocker `{cap.cause}`.")
        return f"{why} That sends it back, and caps its score at {cap.limit:g}."
    match score.verdict:
        case Verdict.REWORK:
            return _why_rework(score, score.value)
        case Verdict.UNVERIFIED:
            return f"Nothing sends it back, but it has not been shown to work: {missing_evidence or 'too little ran'}."
    reason = _why_minor(score) if score.verdict is Verdict.MINOR else _why_merge(score)
    return f"{reason} This is only an opinion: {missing_evidence}." if missing_evidence else reason


def _why_rework(score: Score, value: float) -> str:
    if score.judge != BUILTIN:
        return f"The judge's score is under {MINOR_FROM:g}, which sends the patch back."
    estimated = not has_test_outcome(score.what_ran) and "test_outcome" not in score.evidence_used
    chance = score.p_resolved
    if estimated and "reference" in score.evidence_used and chance is not None and chance < LIKELY_TO_PASS:
        return f"No test ran, and the judge puts the chance that they would pass at only {chance:.0%}."
    if value < PASS_MARK:
        return f"Its losses add up to a score under {PASS_MARK:g}, which sends the patch back."
    return f"Its findings, chiefly {_costliest(score)}, put its correctness in enough doubt to send it back."


def _why_minor(score: Score) -> str:
    if major := [finding.rule for finding in score.findings if finding.severity is Severity.MAJOR]:
        return f"Nothing blocks it, but a major finding needs a look before it is merged: {_named(major)}."
    if score.judge != BUILTIN:
        return f"Nothing blocks it, but the judge's score is under {MERGE_FROM:g}, so it needs a clean-up."
    return f"Nothing blocks it, but its minor findings, chiefly {_costliest(score)}, add up to a clean-up."


def _why_merge(score: Score) -> str:
    if score.p_correct is not None and score.p_correct < 0.5 and score.evidence_level is not EvidenceLevel.READ:
        return "No fault was shown. Yet most patches like it have one that the tests miss, so read it closely."
    if score.findings:
        return "Nothing blocks it, and its findings are too small to hold it up."
    return "Nothing was found that should hold it up."


def _costliest(score: Score) -> str:
    lost = {each.cause: each.points for each in score.deductions}
    return _named(sorted((finding.rule for finding in score.findings), key=lambda rule: -lost.get(rule, 0)))


def _named(rules: Sequence[str]) -> str:
    return ", ".join(f"`{rule}`" for rule in list(dict.fromkeys(rules))[:_MOST_NAMED])
