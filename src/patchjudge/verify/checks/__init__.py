"""The checks: code that runs on a patch after it has passed its task's tests, to find faults that those tests miss."""

from patchjudge.verify.checks.running import Checks

__all__ = ["Checks"]
