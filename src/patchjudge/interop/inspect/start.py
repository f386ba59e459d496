"""The commit that an agent started from. A scorer runs too late to see it, so a hook notes it in the sample's store."""

from contextlib import suppress

from inspect_ai.hooks import BeforeModelGenerate, Hooks, SampleStart, hooks
from inspect_ai.solver import TaskState
from inspect_ai.util import sandbox, store

from patchjudge.interop.inspect import evidence

REPOS: set[str | None] = set()
"""The `repo` of every `merge_score` that was made. With none, the hook does nothing."""
_AT_START = "patchjudge:head_at_start"
_AT_FIRST_CALL = "patchjudge:head_at_first_call"
_SECONDS = 60


@hooks(name="starting_commit", description="Notes the commit that merge_score compares an agent's work with.")
class StartingCommit(Hooks):
    def enabled(self) -> bool:
        return bool(REPOS)

    async def on_sample_start(self, data: SampleStart) -> None:
        await _note(_AT_START)

    async def on_before_model_generate(self, data: BeforeModelGenerate) -> None:
        if data.sample_id and _AT_FIRST_CALL not in store():
            await _note(_AT_FIRST_CALL)


def commit(state: TaskState, repo: str | None) -> str | None:
    """What happened before the first call of a model that does the work is set-up. Otherwise a solver did the work."""
    by_model = any(message.role == "tool" for message in state.messages) or evidence.is_diff(state.output.completion)
    moments = (_AT_FIRST_CALL, _AT_START) if by_model else (_AT_START,)
    noted: list[dict[str, str]] = [state.store.get(moment, {}) for moment in moments]
    return next((heads[repo or ""] for heads in noted if (repo or "") in heads), None)


async def _note(moment: str) -> None:
    heads = {}
    with suppress(ProcessLookupError):  # The sample has no sandbox.
        for repo in REPOS.copy():
            # `git -C` fails like any command where the folder is missing; `cwd` would raise.
            done = await sandbox().exec(
                ["sh", "-c", 'git -C "$0" rev-parse --verify HEAD', repo or "."], timeout=_SECONDS
            )
            if done.success:
                heads[repo or ""] = done.stdout.strip()
        store().set(moment, heads)
