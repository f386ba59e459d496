"""Applying a patch, running its task's tests, and deciding what the result proves.

Start with `grading.grade_patch`, which is the whole flow for one patch. `Verifier` sets it up for a task.
"""

from patchjudge.verify.verifier import Verifier

__all__ = ["Verifier"]
