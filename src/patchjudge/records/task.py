"""A problem to solve, and how to test a solution."""

from datetime import datetime
from operator import not_
from typing import Any

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from patchjudge.records.audit import Audit
from patchjudge.records.base import Blob, Record
from patchjudge.records.harness import Harness
from patchjudge.records.project_settings import ProjectSettings

_LATER_FIELDS = ("folder", "base_name", "pull_request", "project_settings", "harness")


class Task(Record):
    """An issue in a repository at one commit, with its reference patch and hidden tests if it has them."""

    instance_id: str
    problem_statement: str
    repo: str = ""
    """`owner/name` on GitHub, a URL, or an absolute path."""
    folder: str = ""
    """Where the tests run, from the top of the repository. It is set when `repo` is a subfolder."""
    base_commit: str = ""
    base_name: str | None = None
    """What `base_commit` was given as, if it has since been resolved to a hash."""
    reference: Blob | None = None
    test_patch: Blob | None = None
    extra_test_patch: Blob | None = None
    """Stronger tests, which a patch that passes the others is checked against."""
    fail_to_pass: tuple[str, ...] = ()
    pass_to_pass: tuple[str, ...] = ()
    created_at: datetime | None = None
    version: str = ""
    environment_setup_commit: str = ""
    audit: Audit | None = Field(default=None, exclude_if=not_)
    """What `audit` or `mine` found wrong with it. No test or score depends on this."""

    # An official task has all four of these.
    image: str | None = None
    eval_script: str | None = None
    log_parser: str | None = None
    eval_type: str | None = None

    # A user's own task has this in their place, with or without an image.
    test_command: str | None = None

    harness: Harness | None = None
    """Only a task of another published set, or of Harbor, has one."""

    pull_request: bool = False
    """The patch is a change under review, and `problem_statement` is its own description.

    It may be of any `ChangeKind`. Otherwise the patch is an attempt at an issue, and must fix it.
    """
    project_settings: ProjectSettings = ProjectSettings()
    """Only a pull request has any."""

    @property
    def base_as_given(self) -> str:
        return self.base_commit if self.base_name is None else self.base_name

    @property
    def image_has_repository(self) -> bool:
        """Whether its image is used as it is. Into any other, the base commit is copied."""
        return bool(self.image and (self.eval_script or (self.harness and self.harness.workdir is not None)))

    @property
    def why_untestable(self) -> str:
        """Empty unless it is of a published set, and lacks something."""
        lack = self.harness and self.harness.missing
        return f"{self.instance_id} of {self.harness.name} cannot be tested: {lack}." if self.harness and lack else ""

    def without_tests(self) -> "Task":
        """With nothing that tells of the hidden tests, for a judge that must not see them."""
        hidden = dict.fromkeys(("test_patch", "extra_test_patch", "eval_script", "harness"))
        # A set's command names the hidden tests.
        return self.replace(
            fail_to_pass=(), pass_to_pass=(), **hidden, **{"test_command": None} if self.harness else {}
        )

    @model_serializer(mode="wrap")
    def _without_unused_fields(self, serialize: SerializerFunctionWrapHandler) -> Any:
        """Results are keyed on a task's hash, which must not depend on fields that it does not use."""
        unused = [name for name in _LATER_FIELDS if getattr(self, name) == Task.model_fields[name].default]
        return {name: value for name, value in serialize(self).items() if name not in unused}
