"""Patches as text: parsing, applying and capturing them.

`parser` turns bytes into the `model`, by way of `sections` (the text as written) and `compose` (one section per file).
`apply`, `capture` and `history` work in a sandbox, and `branch` in a user's own repository. `net` gives the change
that is scored. What a change means as code is the business of `patchjudge.code`.
"""

from patchjudge.diff.model import Diff, FileDiff, Hunk, Line
from patchjudge.diff.net import net_change
from patchjudge.diff.parser import clean, parse

__all__ = ["Diff", "FileDiff", "Hunk", "Line", "clean", "net_change", "parse"]
