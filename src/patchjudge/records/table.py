"""Figures as plain cells, for the terminal, Markdown and the pages to lay out."""

from collections.abc import Sequence
from typing import NamedTuple


class Table(NamedTuple):
    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    """The first cell of each is its name."""
