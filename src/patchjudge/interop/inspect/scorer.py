"""PatchJudge as a scorer for Inspect tasks."""

import base64
from contextlib import suppress
from functools import partial
from typing import Any

from anyio import to_thread
from inspect_ai.hooks import BeforeModelGenerate, Hooks, SampleStart, hooks
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer, stderr
from inspect_ai.solver import TaskState
from inspect_ai.util import sandbox, store

from patchjudge.interop.inspect import sample_facts
from patchjudge.records.errors import SandboxError
from patchjudge.records.text import one_line
from patchjudge.tasks.files import as_patch, as_text

# A second index takes in new files without touching the agent's own. The patch is bytes, and `exec` returns text.
_CAPTURE = """
set -e
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export GIT_INDEX_FILE="$scratch/index"
base=$(git rev-parse --verify --end-of-options "$1^{tree}")
git read-tree "$base"
git add --all
git diff-index --cached --patch --find-renames "$base" >"$scratch/patch"
base64 <"$scratch/patch"
"""
_CAPTURE_SECONDS = 600
_WATCHED_REPOS: set[str | None] = set()
"""The `repo` of every `merge_score` that was made. It is global because Inspect makes one hook for the process."""
_AT_START = "patchjudge:head_at_start"
_AT_FIRST_CALL = "patchjudge:head_at_first_call"
_HEAD_SECONDS = 60


@scorer(metrics=[mean(), stderr()])
def merge_score(tests: str = sample_facts.TESTS, repo: str | None = None, **settings: Any) -> Scorer:
    """The MergeScore of each sample's patch, from 0 to 100.

    `tests` names an earlier scorer whose score says whether the tests passed. `repo` is the repository's folder in
    the sandbox. Other keywords are PatchJudge's settings, such as `judge_model` and `judge_url`.
    """
    # Inspect imports this module whenever it looks for extensions.
    from patchjudge.judge import PatchJudge
    from patchjudge.records.settings import Settings

    # No variable or file adds to the settings, so the arguments in the log say exactly who judged.
    judge = PatchJudge(Settings(), **settings)
    _WATCHED_REPOS.add(repo)

    async def score(state: TaskState, target: Target) -> Score:
        try:
            patch = await _patch(state, repo)
        except SandboxError as error:
            return Score.unscored(reason="capture_failed", explanation=str(error))
        # In the log before the judge is asked, so that a failed judgement can be made again without the sandbox.
        state.store.set(sample_facts.PATCH, patch)
        reference = state.metadata.get("patch") or (target.text if sample_facts.is_diff(target.text) else None)
        ask = partial(
            judge.judge,
            problem_statement=as_text(state.metadata.get("problem_statement") or state.input_text, "input"),
            agent_patch=as_patch(patch, sample_facts.PATCH),
            gold_patch=as_patch(reference, "patch"),
            test_passed=sample_facts.tests_passed((state.scores or {}).get(tests)),
            test_patch=as_patch(state.metadata.get("test_patch") or None, "test_patch"),
        )
        judged = await to_thread.run_sync(ask, abandon_on_cancel=True)
        details = judged.model_dump(mode="json", exclude={"value", "unscored_reason", "time"}, exclude_none=True)
        if judged.value is None:
            return Score.unscored(reason=judged.unscored_reason, explanation=judged.summary(), metadata=details)
        return Score(value=judged.value, answer=judged.verdict, explanation=judged.summary(), metadata=details)

    return score


@hooks(name="starting_commit", description="Notes the commit that merge_score compares an agent's work with.")
class StartingCommit(Hooks):
    """A hook that saves HEAD in each sample's store, since a scorer runs too late to see where the agent started."""

    def enabled(self) -> bool:
        return bool(_WATCHED_REPOS)

    async def on_sample_start(self, data: SampleStart) -> None:
        await _note_head(_AT_START)

    async def on_before_model_generate(self, data: BeforeModelGenerate) -> None:
        if data.sample_id and _AT_FIRST_CALL not in store():
            await _note_head(_AT_FIRST_CALL)


async def _patch(state: TaskState, repo: str | None) -> str:
    """The one that is logged, else what changed in the sandbox, else the model's answer."""
    logged = sample_facts.logged_patch(dict(state.store.items()), state.metadata, state.scores or {})
    if logged is not None:
        return logged
    answer = state.output.completion
    try:
        changed = await _capture(state, repo)
    except SandboxError:
        if not sample_facts.is_diff(answer):
            raise
        return answer
    return answer if changed is None or (not changed and sample_facts.is_diff(answer)) else changed


async def _capture(state: TaskState, repo: str | None) -> str | None:
    """None when the sample has no sandbox."""
    if state.store.get(sample_facts.SANDBOX_GONE):
        raise SandboxError("The log holds no patch, and the sandbox is gone.")
    try:
        environment = sandbox()
    except ProcessLookupError:
        return None
    base = state.metadata.get("base_commit") or _starting_commit(state, repo) or await _unmoved_head(repo)
    done = await environment.exec(["sh", "-c", _CAPTURE, "capture", base], cwd=repo, timeout=_CAPTURE_SECONDS)
    if not done.success:
        raise SandboxError(f"Git could not show the changes since {base}: {one_line(done.stderr)[-300:]}")
    return base64.b64decode(done.stdout).decode(errors="replace")


async def _unmoved_head(repo: str | None) -> str:
    """For a repository whose start was not seen. If HEAD has moved, no one can say which commits are the agent's."""
    moves = await sandbox().exec(["git", "reflog", "--format=%H"], cwd=repo, timeout=_CAPTURE_SECONDS)
    if len(set(moves.stdout.split())) > 1:
        raise SandboxError("The commit that the agent started from is not known. Give base_commit in the metadata.")
    return "HEAD"


def _starting_commit(state: TaskState, repo: str | None) -> str | None:
    """What happened before the first call of a model that does the work is set-up. Otherwise a solver did the work."""
    by_model = any(message.role == "tool" for message in state.messages) or sample_facts.is_diff(
        state.output.completion
    )
    moments = (_AT_FIRST_CALL, _AT_START) if by_model else (_AT_START,)
    noted: list[dict[str, str]] = [state.store.get(moment, {}) for moment in moments]
    return next((heads[repo or ""] for heads in noted if (repo or "") in heads), None)


async def _note_head(moment: str) -> None:
    heads = {}
    with suppress(ProcessLookupError):  # The sample has no sandbox.
        for repo in _WATCHED_REPOS.copy():
            # `git -C` fails like any command where the folder is missing; `cwd` would raise.
            done = await sandbox().exec(
                ["sh", "-c", 'git -C "$0" rev-parse --verify HEAD', repo or "."], timeout=_HEAD_SECONDS
            )
            if done.success:
                heads[repo or ""] = done.stdout.strip()
        store().set(moment, heads)
