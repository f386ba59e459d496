"""Proofs, which say whether a passing patch is really wrong, and the executed evidence that saved runs hold."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from patchjudge.judge.weights import EXECUTED_LEVELS
from patchjudge.records.errors import InputError
from patchjudge.records.score import EvidenceLevel
from patchjudge.records.verification import Outcome
from patchjudge.store import Run
from patchjudge.store.folder import RunFolder
from patchjudge.tasks.files import as_id, as_text, read_rows
from patchjudge.validation.examples import Example

Proofs = dict[tuple[str, str], bool | None]
"""By agent and task, whether the patch is wrong. None counts on neither side."""

_WRONG = {"wrong": True, "no fault found": False, "doubtful": None}


def read_proofs(path: Path | None, half: str | None = None) -> Proofs:
    """From a file with a row for each passing patch: its agent, task and label. `half` keeps the rows that name it."""
    if path is None:
        if half is not None:
            raise InputError("--half chooses among the rows of --proofs. Give that too, or leave it out.")
        return {}
    proofs: Proofs = {}
    for row in read_rows(path, by_id="label"):
        columns = row.columns()
        with row.reading("proof"):
            who = as_text(columns["agent"], "agent").strip(), as_id(columns["instance_id"])
            label = as_text(columns["label"], "label").strip().lower()
            if label not in _WRONG:
                raise ValueError(f"label is {label!r:.60}, and must be one of {', '.join(_WRONG)}")
            if half is not None and str(columns["half"]).strip() != half:
                continue
            if proofs.setdefault(who, _WRONG[label]) != _WRONG[label]:
                raise ValueError(f"{who[0]}'s patch for {who[1]} already has a different label")
    if not proofs:
        raise InputError(f"{path} holds no proofs{'' if half is None else f' whose half is {half!r}'}.")
    return proofs


def with_proofs(examples: Sequence[Example], proofs: Proofs, left_out: Counter[str]) -> list[Example]:
    """One example for each edit that is labelled wrong or sound. The other labels are counted in `left_out`."""
    found = {each.who: each for each in reversed(examples)}
    by_edit: dict[str, list[Example]] = {}
    for who, wrong in proofs.items():
        if who not in found:
            left_out["proof of no patch in the sources"] += 1
        elif found[who].resolved is False:
            left_out["proof of a patch that fails its tests"] += 1
        elif wrong is None:
            left_out["doubtful"] += 1
        else:
            by_edit.setdefault(found[who].edit, []).append(replace(found[who], wrong=wrong))
    if proofs and not by_edit:
        raise InputError("No proof that is wrong or sound names the agent and instance_id of a passing patch.")
    # A test that one copy of an edit fails, every copy fails.
    return [max(copies, key=lambda each: bool(each.wrong)) for copies in by_edit.values()]


def with_saved_evidence(
    rated: Sequence[Example], proven: Sequence[Example], folders: Sequence[Path]
) -> tuple[list[Example], list[Example]]:
    """Copies with a saved run's evidence: of the `rated` that were probed, and of the `proven` at each level.

    A patch that did not pass in its run is left out, since its label is about a patch that passes.
    """
    tasks = {each.task.instance_id: each.task for each in (*rated, *proven)}
    saved: dict[str, dict[str, Example]] = {}
    for run in _runs(folders):
        for result in run.results():
            if result.patch and result.outcome is Outcome.PASSED and (task := tasks.get(result.id.instance_id)):
                found = Example(task, result.id.agent, result.patch.read(), verification=result.verification)
                if found.level:
                    saved.setdefault(found.edit, {}).setdefault(found.level, found)
    if folders and not any(each.edit in saved for each in (*rated, *proven)):
        raise InputError("--runs holds no checks or review of a passing patch that --ratings or --proofs labels.")

    def at(level: EvidenceLevel, examples: Sequence[Example]) -> list[Example]:
        held = ((each, saved.get(each.edit, {}).get(level)) for each in examples)
        return [replace(each, verification=found.verification) for each, found in held if found]

    executed = [each for level in EXECUTED_LEVELS for each in _in_true_shares(at(level, proven), proven)]
    return at(EvidenceLevel.PROBED, rated), executed


def _in_true_shares(held: Sequence[Example], proven: Sequence[Example]) -> list[Example]:
    """A run may hold as many wrong patches as sound ones, which would make a true chance look too high."""
    tasks = {each.task.instance_id for each in held}
    every, some = (Counter(each.wrong for each in group if each.task.instance_id in tasks) for group in (proven, held))
    return [replace(each, stands_for=every[each.wrong] / some[each.wrong]) for each in held]


def _runs(folders: Sequence[Path]) -> Iterator[Run]:
    """Each is a run folder, or a folder of them."""
    for folder in folders:
        inside = sorted(folder.iterdir()) if folder.is_dir() and not RunFolder(folder).header.is_file() else [folder]
        runs = [each for each in inside if RunFolder(each).header.is_file()]
        if not runs:
            raise InputError(f"Neither {folder} nor a folder in it is a run. Give --runs the --out of an eval.")
        yield from map(Run.open, runs)
