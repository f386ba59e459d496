"""A folder for each task, with what Harbor needs to build it, solve it and grade it."""

import json
import logging
import shlex
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path

from patchjudge.interop.harbor.dockerfile import environment_files, workdir_of
from patchjudge.interop.harbor.verifier import collect_command, verifier_files
from patchjudge.interop.writers.output import FileNames
from patchjudge.pipeline.sandbox_patch import task_for_sandbox
from patchjudge.records.base import Blob, as_bytes
from patchjudge.records.errors import InputError, PatchJudgeError, TaskError
from patchjudge.records.harness import SOLUTION_FOLDER
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.sandbox import Environment, clones, environment_for
from patchjudge.sandbox.cache import remove
from patchjudge.tasks import harbor
from patchjudge.verify.controls import Controls, TestsCannotStart
from patchjudge.verify.runner import TestRunner
from patchjudge.verify.targets import Targets, has_lists

log = logging.getLogger("patchjudge")


def export_tasks(tasks: Iterable[Task], destination: str | Path, settings: Settings) -> list[Path]:
    """Returns the folders that were written. A task that cannot be exported is logged as an error, and left out."""
    names, written = FileNames(), []
    for task in tasks:
        folder = Path(destination, names[task.instance_id])
        if folder.exists() and not harbor.is_unedited_export(folder):
            raise InputError(f"{folder} exists, and is not as an earlier export left it. Choose another --out.")
        try:
            _write(folder, task, _files(task, settings))
        except PatchJudgeError as error:
            log.error("%s was left out: %s", task.instance_id, error)
        else:
            written.append(folder)
    return written


def _files(task: Task, settings: Settings) -> dict[str, bytes | str]:
    if not (task.repo and task.test_command) or task.eval_script:
        raise TaskError("exporting needs a `repo` and a `test_command`, and no `eval_script`.")
    if Path(task.repo).is_absolute() and Path(task.repo).is_dir() and not task.folder:
        task = task.replace(folder=clones.subfolder(Path(task.repo)))
    if not task.image_has_repository:
        task = task_for_sandbox(task.replace(base_commit=clones.locate(task, settings)[1]), settings)
    with ExitStack() as opened:
        known = has_lists(task) and (task.image or settings.image)
        environment, targets = (None, Targets.listed(task)) if known else _try_out(task, settings, opened)
        built = environment_files(task, settings, environment)
    if not targets.fail_to_pass:
        log.warning(
            "%s: no test has to go from failing to passing, so doing nothing gets the reward.", task.instance_id
        )
    files: dict[str, bytes | str] = {
        harbor.INSTRUCTION: task.problem_statement,
        harbor.CONFIG: _config(task, settings),
        **{f"environment/{name}": content for name, content in built.items()},
        **{f"tests/{name}": content for name, content in verifier_files(task, targets).items()},
    }
    if task.reference:
        solve = f"cd {shlex.quote(workdir_of(task))} && git apply --whitespace=nowarn {SOLUTION_FOLDER}/fix.patch"
        files |= {"solution/fix.patch": task.reference.read(), "solution/solve.sh": f"#!/bin/bash\n{solve}\n"}
    return files


def _try_out(task: Task, settings: Settings, opened: ExitStack) -> tuple[Environment, Targets]:
    """The first environment in which the task works, and the tests that a patch must pass there."""
    first, faults = opened.enter_context(environment_for(task, settings)), []
    for environment in chain([first], map(opened.enter_context, first.alternatives())):
        with closing(TestRunner(task, environment, settings, as_written=True)) as runner:
            try:
                return environment, Controls(runner, "", lambda key: []).targets()
            except (TaskError, TestsCannotStart) as fault:
                faults.append(fault)
    raise faults[0]


def _config(task: Task, settings: Settings) -> str:
    return f"""schema_version = "1.0"

[metadata]
instance_id = {_quoted(task.instance_id)}

[agent]
timeout_sec = {float(settings.max_seconds)}

[verifier]
timeout_sec = {float(settings.test_timeout)}
environment_mode = "separate"

[[verifier.collect]]
command = {_quoted(collect_command(task))}
timeout_sec = {float(settings.test_timeout)}

[environment]
build_timeout_sec = {float(settings.build_timeout)}
memory_mb = {settings.memory_mb}
"""


def _quoted(text: str) -> str:
    """As a string of TOML."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "")


def _write(folder: Path, original: Task, files: dict[str, bytes | str]) -> None:
    """The folder appears whole or not at all."""

    def save(blob: Blob) -> None:
        files[f"{harbor.ORIGINAL}/{blob.sha256}"] = blob.read()

    files[f"{harbor.ORIGINAL}/task.json"] = original.model_dump_json(indent=1, context={"save": save})
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".partial-") as scratch:
        draft = Path(scratch, "unfinished", "task")
        for name, content in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(as_bytes(content))
            (draft / name).chmod(0o755 if name.endswith(".sh") else 0o644)
        (draft / harbor.ORIGINAL / "digest").write_text(harbor.contents_digest(draft))
        remove(folder)
        draft.rename(folder)
