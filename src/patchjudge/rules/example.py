"""The small patches in `examples/` that show each static rule. They are its tests and its documentation."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

from patchjudge.records.base import Blob
from patchjudge.records.evidence import Evidence
from patchjudge.records.task import Task
from patchjudge.records.verification import Outcome, TouchedFile, Verification

DEFAULT_ISSUE = "The total is wrong for some carts."


@dataclass(frozen=True, slots=True)
class Example:
    """A patch written as whole files, each under a line `@ path`, with lines marked `+`, `-` or space as in a diff.

    Text above the first file goes into the patch as it is. A file with no change is one of the project's.
    """

    patch: str
    issue: str = DEFAULT_ISSUE
    needs_files: bool = False
    """Hunks are not enough: the rule needs the repository."""
    pull_request: bool = False
    """`issue` is then its description."""

    @property
    def text(self) -> str:
        return dedent(self.patch).strip("\n")

    def evidence(self, *, files: bool) -> Evidence:
        """The example as a judge gets it, with the whole files or with hunks only."""
        patch, *sections = ("\n" + self.text).split("\n@ ")
        patch = patch and patch.lstrip("\n") + "\n"
        touched, project = [], []
        for section in sections:
            path, *lines = section.split("\n")
            before = "".join(line[1:] + "\n" for line in lines if not line.startswith("+"))
            after = "".join(line[1:] + "\n" for line in lines if not line.startswith("-"))
            file = TouchedFile(
                path=path, before=Blob.of(before) if before else None, after=Blob.of(after) if after else None
            )
            if not any(line.startswith(("+", "-")) for line in lines):
                project.append(file)
                continue
            touched.append(file)
            patch += _file_diff(path, lines, before.count("\n"), after.count("\n"))
        verification = Verification(outcome=Outcome.NOT_RUN, files=tuple(touched), project_files=tuple(project))
        task = Task(instance_id="example", problem_statement=self.issue, pull_request=self.pull_request)
        return Evidence(task, patch.encode(), verification if files else None)


def examples_of(rule_id: str) -> tuple[Example, Example]:
    """The example on which the rule fires, and a similar one on which it must not."""
    path = Path(__file__).with_name("examples") / f"{rule_id}.toml"
    tables = tomllib.loads(path.read_text(encoding="utf-8"))
    return Example(**tables["bad"]), Example(**tables["good"])


def _file_diff(path: str, lines: list[str], before: int, after: int) -> str:
    header = [
        f"diff --git a/{path} b/{path}",
        f"--- a/{path}" if before else "--- /dev/null",
        f"+++ b/{path}" if after else "+++ /dev/null",
        f"@@ -{min(before, 1)},{before} +{min(after, 1)},{after} @@",
    ]
    return "".join(f"{line or ' '}\n" for line in header + lines)
