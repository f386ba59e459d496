"""Verifying patches in tests, and a small official task."""

from contextlib import contextmanager

from patchjudge.records.base import as_bytes
from patchjudge.sandbox import environment_for
from patchjudge.verify import Verifier
from support.repos import calc_task, commit
from support.sandboxes import settings_for


@contextmanager
def verifying(task, kind="none", controls=lambda key: [], **settings):
    """A function from a patch to its verification."""
    settings = settings_for(kind, **{"checks": "none", **settings})
    with environment_for(task, settings) as environment, Verifier(task, environment, settings, controls) as verifier:
        yield lambda patch: verifier.verify(as_bytes(patch))


def verify(task, patch, kind="none", **settings):
    with verifying(task, kind, **settings) as verify_one:
        return verify_one(patch)


def eval_script(task, command, install="python -m pip install -e ."):
    """A script of the shape that SWE-bench's have."""
    reset = f"git checkout {task.base_commit} tests/test_calc.py"
    lines = [
        *("#!/bin/bash", "set -uxo pipefail", "source /opt/miniconda3/bin/activate", "conda activate testbed"),
        *("cd /testbed", "git status", "git show", install, reset),
        f"git apply -v - <<'EOF_1'\n{task.test_patch.text()}\nEOF_1",
        *(": '>>>>> Start Test Output'", command, ": '>>>>> End Test Output'", reset, ""),
    ]
    return "\n".join(lines)


def official(task, command=None, log_parser="parse_log_pytest", **script):
    """The same task, as SWE-bench would describe it."""
    text = eval_script(task, command or f"{task.test_command} -rA", **script)
    return task.replace(test_command=None, eval_script=text, log_parser=log_parser, eval_type="pass_and_fail")


def quick_task(repo, files=None, **columns):
    """`calc_task` on more files."""
    if files:
        commit(repo, files)
    return calc_task(repo, **columns)


def rules(verification):
    return [finding.rule for finding in verification.findings]


def branch_task(repo, command, files=None):
    """As `judge --repo --test` makes it: no reference, no hidden tests and no lists."""
    quick = "export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1; "
    lists = {"FAIL_TO_PASS": (), "PASS_TO_PASS": ()}
    return quick_task(repo, files, patch=None, test_patch=None, test_command=quick + command, **lists)


def detail(verification, name):
    return next(check.detail for check in verification.checks if check.name == name)
