"""The `tests` folder of an exported task: it applies the patch, runs the hidden tests and writes the reward."""

import json
import shlex
from pathlib import Path
from typing import cast

from patchjudge.code.paths import Role, role
from patchjudge.diff import parse
from patchjudge.diff.apply import is_inside, paths_of
from patchjudge.interop.harbor.dockerfile import SNAPSHOT, START, workdir_of
from patchjudge.interop.readers.harbor_job import PATCH, TASK_ID
from patchjudge.records.harness import ARTIFACTS_FOLDER, RESULTS_FOLDER, TESTS_FOLDER
from patchjudge.records.shell import Shell
from patchjudge.records.task import Task
from patchjudge.sandbox.shell import in_folder, python_path_script
from patchjudge.verify.commands import CommandWrapper, test_patch_of
from patchjudge.verify.graded_tests import from_root, reference_paths
from patchjudge.verify.reports import file_of
from patchjudge.verify.targets import WHOLE_COMMAND, Targets, may_change_tests

_HANDED_OVER = f"{ARTIFACTS_FOLDER}/{PATCH}"
_PRINT_PATCH = f'git diff-tree -p --binary "$(cat {START})" "$( {SNAPSHOT} )"'
_SCRIPT = f"""#!/bin/bash
mkdir -p {RESULTS_FOLDER}; rm -f {RESULTS_FOLDER}/reward.json; echo 0 >{RESULTS_FOLDER}/reward.txt
cd "$workdir" || exit
start=$(cat {START})

# Keep the agent's patch, so that it can be judged. A container that the agent did not work in has yet to get it.
cp {TESTS_FOLDER}/{TASK_ID} {RESULTS_FOLDER}
{_PRINT_PATCH} >{RESULTS_FOLDER}/{PATCH}
if [ ! -s {RESULTS_FOLDER}/{PATCH} ] && [ -s {_HANDED_OVER} ]; then
    cp {_HANDED_OVER} {RESULTS_FOLDER}; git apply --whitespace=nowarn {_HANDED_OVER} || exit
fi

# Undo its changes to the graded tests, and add the hidden ones.
while IFS= read -r -d '' file; do
    rm -rf -- "$file"; git --literal-pathspecs checkout --quiet "$start" -- "$file" 2>/dev/null
done <{TESTS_FOLDER}/graded-files
[ ! -s {TESTS_FOLDER}/test.patch ] || git apply --whitespace=nowarn {TESTS_FOLDER}/test.patch || exit

bash {TESTS_FOLDER}/run.sh
python3 -I {TESTS_FOLDER}/grade.py $? && reward=1 || reward=0
echo $reward >{RESULTS_FOLDER}/reward.txt
"""


class _Files(dict[str, bytes | str]):
    """Takes the files that a `CommandWrapper` would write into a sandbox."""

    scratch = TESTS_FOLDER

    def write(self, path: str, data: bytes) -> None:
        self[path.removeprefix(f"{TESTS_FOLDER}/")] = data


def collect_command(task: Task) -> str:
    """Runs in the agent's container when it has finished, and hands its patch to the verifier."""
    return f"mkdir -p {ARTIFACTS_FOLDER} && cd {shlex.quote(workdir_of(task))} && {_PRINT_PATCH} >{_HANDED_OVER}"


def verifier_files(task: Task, targets: Targets) -> dict[str, bytes | str]:
    files, command = _Files(), task.test_command or ""
    by_status = WHOLE_COMMAND in targets.all
    lists = {} if by_status else {"fail_to_pass": targets.fail_to_pass, "pass_to_pass": targets.pass_to_pass}
    if lists:
        command = CommandWrapper(cast(Shell, files), None).around(command)
    variables = f"workdir={shlex.quote(workdir_of(task))}\n"
    imports = "" if task.image_has_repository else variables + python_path_script(task.folder)
    activate = f"{task.harness.activate}\n" if task.harness else ""
    return files | {
        "test.sh": _SCRIPT.replace("\n", f"\n{variables}{activate}", 1),
        "run.sh": f"{imports}{in_folder(task.folder, command)}\n",
        "grade.py": Path(__file__).with_name("grade.txt").read_bytes(),
        "targets.json": json.dumps(lists, indent=1),
        "test.patch": test_patch_of(task),
        "graded-files": "".join(f"{path}\0" for path in _graded_files(task, targets)),
        TASK_ID: task.instance_id,
    }


def _graded_files(task: Task, targets: Targets) -> list[str]:
    named = () if may_change_tests(task) else {from_root(task, file_of(test)) for test in targets.all if "::" in test}
    tests = {path for path in named if is_inside(path) and role(path) is Role.TEST and Path(path).suffix}
    return sorted({*paths_of(parse(test_patch_of(task))), *tests.difference(reference_paths(task))})
