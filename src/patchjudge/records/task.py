"""A problem to solve, and how to test a solution."""

from datetime import datetime

from patchjudge.records.base import Blob, Record


class Task(Record):
    instance_id: str
    problem_statement: str
    repo: str = ""
    """`owner/name` on GitHub, a URL, or an absolute path."""
    base_commit: str = ""
    reference: Blob | None = None
    test_patch: Blob | None = None
    extra_test_patch: Blob | None = None
    """Stronger tests, which a patch that passes the others is checked against."""
    fail_to_pass: tuple[str, ...] = ()
    pass_to_pass: tuple[str, ...] = ()
    created_at: datetime | None = None
    version: str = ""
    environment_setup_commit: str = ""

    # An official task has all four of these.
    image: str | None = None
    eval_script: str | None = None
    log_parser: str | None = None
    eval_type: str | None = None

    # A user's own task has this in their place, with or without an image.
    test_command: str | None = None

    def without_tests(self) -> "Task":
        """With nothing that tells of the hidden tests, for a judge that must not see them."""
        return self.replace(test_patch=None, extra_test_patch=None, fail_to_pass=(), pass_to_pass=(), eval_script=None)
