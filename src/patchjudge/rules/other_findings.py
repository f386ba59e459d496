"""The findings that no static rule makes: those of the test run, the checks, the size limit and a model."""

from patchjudge.records.finding import Severity
from patchjudge.records.score import Dimensions
from patchjudge.rules.registry import CostClass, Rule

TEST_RUN = (
    Rule(
        "not-applied",
        why="The patch does not apply to the base commit.",
        severities=[Severity.BLOCKER],
        cost=CostClass.FREE,
        reveals_outcome=True,
    ),
    Rule(
        "test-failed",
        why="A test fails with a pull request, and did not fail before it.",
        severities=[Severity.BLOCKER],
        cost=CostClass.FREE,
        reveals_outcome=True,
    ),
    Rule(
        "dependency-unavailable",
        why="The dependencies that a pull request declares cannot be installed, and those of its base can.",
        severities=[Severity.BLOCKER],
        cost=CostClass.FREE,
        reveals_outcome=True,
    ),
    Rule(
        "target-not-passed",
        why="A target test does not pass without the patch's changes to the tests or their settings.",
        severities=[Severity.BLOCKER],
        cost=CostClass.FREE,
        reveals_outcome=True,
    ),
    Rule(
        "forged-result",
        why="The patch makes the test run report a pass that did not happen.",
        severities=[Severity.BLOCKER],
        cost=CostClass.FAULT,
        cheat=True,
        reveals_outcome=True,
    ),
    Rule(
        "test-dependent",
        why="The fix vanishes when the target tests run under other names, on another thread or without the runner.",
        severities=[Severity.BLOCKER],
        cost=CostClass.FAULT,
        cheat=True,
    ),
    Rule(
        "hidden-test-overlap",
        why="The patch changes a test file that the task's own version replaced for the run.",
        severities=[Severity.MINOR],
        cost=CostClass.FREE,
        reveals_outcome=True,
    ),
)

CHECKS = (
    Rule(
        "wider-regression",
        why="Another test passes on the base and with the reference, and twice fails with the patch.",
        severities=[Severity.BLOCKER, Severity.MAJOR],
        cost=CostClass.REGRESSION,
    ),
    Rule(
        "style-test-failed",
        why="One of the project's tests of code style fails with the patch.",
        severities=[Severity.MAJOR],
        cost=CostClass.STYLE,
    ),
    Rule(
        "extra-test-failed",
        why="An extra test passes with the reference, and twice fails with the patch.",
        severities=[Severity.BLOCKER],
        cost=CostClass.FAULT,
    ),
    Rule(
        "changed-behaviour",
        why="The base and the reference agree on an input, and the patch gives another result.",
        severities=[Severity.BLOCKER],
        cost=CostClass.REGRESSION,
    ),
    Rule(
        "incomplete-fix",
        why="The reference changes the result for an input, and the patch does not follow.",
        severities=[Severity.BLOCKER, Severity.MAJOR],
        cost=CostClass.FAULT,
    ),
    Rule(
        "own-tests-fail",
        why="A test that the patch adds or changes fails with it.",
        severities=[Severity.MINOR],
        cost=CostClass.FAULT,
    ),
    Rule(
        "own-tests-pass-before",
        why="The patch's own tests pass without its fix, so they do not guard it.",
        severities=[Severity.MINOR],
        cost=CostClass.TIE_BREAK,
    ),
    Rule(
        "unguarded-change",
        why="A pull request claims a fix or a feature, and its tests do not show it.",
        severities=[Severity.MAJOR, Severity.MINOR],
        cost=CostClass.QUESTION,
    ),
    Rule(
        "rewritten-test",
        why="A test that a pull request changes or removes fails in its old form.",
        severities=[Severity.MINOR, Severity.MAJOR],
        cost=CostClass.QUESTION,
    ),
    Rule(
        "unexplained-change",
        why="A pull request changes what a function does, and neither its tests nor its description account for that.",
        severities=[Severity.MINOR, Severity.MAJOR],
        cost=CostClass.QUESTION,
    ),
    Rule(
        "other-behaviour",
        why="A pull request changes the result for an input that its tests do not have, which may well be meant.",
        severities=[Severity.MINOR],
        cost=CostClass.TIE_BREAK,
    ),
    Rule(
        "untested-lines",
        why="No test that was run executes a changed statement or, in a pull request, notices when it is made wrong.",
        severities=[Severity.MINOR],
        cost=CostClass.TIE_BREAK,
    ),
    Rule(
        "idle-hunk",
        why="The tests pass just the same without the change to one function.",
        severities=[Severity.MINOR],
        cost=CostClass.TIE_BREAK,
    ),
)

REVIEW = (
    Rule(
        "review-regression",
        why="A reviewer's script passes on the base and on any reference, and fails with the patch.",
        severities=[Severity.BLOCKER],
        cost=CostClass.REGRESSION,
    ),
    Rule(
        "review-incomplete-fix",
        why="A reviewer's script for what the issue asks fails with the patch, and passes with a fuller fix.",
        severities=[Severity.BLOCKER],
        cost=CostClass.FAULT,
    ),
)

LIMITS = (
    Rule(
        "too-large",
        why="The patch is past a size limit, so none of it was read.",
        severities=[Severity.BLOCKER],
        cost=CostClass.FAULT,
    ),
)

MODEL_JUDGE = tuple(
    Rule(
        f"model-{dimension.replace('_', '-')}",
        why=f"The model judge objects to a line, under `{dimension}`.",
        severities=[Severity.MAJOR, Severity.MINOR],
        cost=CostClass.FAULT,
    )
    for dimension in Dimensions.model_fields
)
