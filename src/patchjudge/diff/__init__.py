"""Parsing, capturing and applying patches."""

from patchjudge.diff.model import Diff, FileDiff, Hunk, Line
from patchjudge.diff.net import net_change
from patchjudge.diff.reading import clean, parse

__all__ = ["Diff", "FileDiff", "Hunk", "Line", "clean", "net_change", "parse"]
