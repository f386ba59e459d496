"""Other tools' files, in and out."""

from patchjudge.interop.attempts import read_attempts
from patchjudge.interop.writers import export

__all__ = ["export", "read_attempts"]
