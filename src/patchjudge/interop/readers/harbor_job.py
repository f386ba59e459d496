"""Harbor's job folders: a `result.json`, and a folder for each trial with a `result.json` of its own."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from patchjudge.interop.readers import atif, mini_swe_agent
from patchjudge.interop.readers.chat import dig, text_of, usage_of
from patchjudge.records.attempt import Attempt, Prediction
from patchjudge.records.base import Blob
from patchjudge.records.harness import is_full_reward
from patchjudge.tasks.files import Row, as_id, read_bytes, read_objects
from patchjudge.tasks.predictions import patch_of

RESULT = "result.json"
PATCH, TASK_ID = "model.patch", "instance_id"
"""What the verifier of a task that PatchJudge exported leaves beside its reward."""


def recognises(path: Path, first: dict[str, Any]) -> bool:
    return path.name == RESULT and (_is_trial(first) or first.keys() >= {"n_total_trials", "stats"})


def read(path: Path, agent: str) -> Iterator[Prediction]:
    """A whole job is one source, so that its trials of one task are attempts 1, 2 and so on."""
    files = [path, *sorted(path.parent.glob(f"*/{RESULT}"))]
    trials = [(file.parent, row) for file in files for row in read_objects(file) if _is_trial(row.value)]
    with_no_patch = 0
    for folder, row in sorted(trials, key=lambda trial: str(trial[1].value.get("started_at"))):
        with row.reading("Harbor trial"):
            prediction = _trial(folder, row)
        with_no_patch += prediction.attempt.patch is None
        yield prediction
    if with_no_patch and path not in _warned:
        _warned.add(path)
        logging.getLogger("patchjudge").warning(
            "%s: %s of %s trials saved no patch, so they cannot be scored. Harbor keeps none unless the task or the "
            "agent writes one, as to /logs/artifacts/%s.",
            *(path.parent, f"{with_no_patch:,}", f"{len(trials):,}", PATCH),
        )


_warned: set[Path] = set()
"""A source may be read twice."""


def _is_trial(value: object) -> bool:
    return isinstance(value, dict) and value.keys() >= {"trial_name", "task_name", "agent_info"}


def _trial(folder: Path, row: Row) -> Prediction:
    result, spent = row.value, row.value.get("agent_result") or {}
    told = [
        prediction
        for reader, name in ((atif, "trajectory.json"), (mini_swe_agent, "mini-swe-agent.trajectory.json"))
        for file in _files(folder, f"agent/{name}")
        for prediction in reader.read(file, "unknown")
    ]
    conversation = told[0].conversation if told else ()
    calls = sum(message.role == "assistant" for message in conversation)
    usage = usage_of(calls, *map(spent.get, ("n_input_tokens", "n_output_tokens", "cost_usd")))
    submitted = (each.attempt.patch for each in told if each.attempt.patch and each.attempt.patch.read())
    own_id = (read_bytes(file).decode(errors="replace") for file in _files(folder, f"verifier/{TASK_ID}"))
    rewards = dig(result, "verifier_result", "rewards")
    return Prediction(
        instance_id=as_id(next(own_id, None) or result["task_name"].rpartition("/")[2]),
        agent=atif.agent_name(result["agent_info"]["name"], dig(result, "agent_info", "model_info", "name")),
        attempt=Attempt(
            patch=_saved_patch(folder) or next(submitted, None),
            exit_reason=text_of(dig(result, "exception_info", "exception_type")) or "finished",
            usage=usage if usage.tokens or usage.cost else None,
        ),
        conversation=conversation,
        resolved=is_full_reward(rewards) if rewards else None,
        origin=row.origin,
    )


def _saved_patch(folder: Path) -> Blob | None:
    """The first place that holds exactly one. A verifier's other patches may be its own tests."""
    for place in (f"verifier/{PATCH}", f"artifacts/**/{PATCH}", "artifacts/**/*", "agent/*"):
        if len(found := [file for file in _files(folder, place) if file.suffix in (".patch", ".diff")]) == 1:
            return patch_of(read_bytes(found[0]))
    return None


def _files(folder: Path, pattern: str) -> list[Path]:
    """An agent wrote in these folders, so a link that leads out of the trial is not followed."""
    return [file for file in folder.glob(pattern) if file.is_file() and file.resolve().is_relative_to(folder.resolve())]
