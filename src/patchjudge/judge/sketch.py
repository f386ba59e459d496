"""A patch reduced to what the similarity features compare: where it edits, and which words come and go."""

import keyword
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, TypeVar

from patchjudge.code import lexer
from patchjudge.code.change import FileChange
from patchjudge.code.lexer import TOKEN, CodeLine
from patchjudge.rules.no_ops import PRINTS

T = TypeVar("T")

SITE_GAP = 4
"""Edits this many lines apart, or fewer, are one site."""
HALF_NEAR = 10
"""The distance in lines at which two sites count as half the same place."""

_LOCAL = "$"
_FILLER = frozenset([*"(),.:;[]{}\\", "self", "this"])
_IN_STRING = re.compile(r'\w+|[^\w\s"]')
_CONDITIONS = frozenset({"if", "elif", "elsif", "unless", "while", "case", "and", "or", "&", "|"})
_BINDERS = frozenset({"for", "as", "let", "const", "var"})
_KEYWORDS = frozenset({*keyword.kwlist, "self", "cls"})

_PRINT = re.compile(
    rf"\s*+(({PRINTS.pattern}|breakpoint|i?pdb\.\w++|\w++\.debug)!?\(|(puts|pp?) [\"':@]|import i?pdb\b|debugger;?$)"
)
_IMPORT = re.compile(r"\s*+(import\b|from \S++ import\b|use \w|#include\b|require ['\"])")


class _TokenLine(NamedTuple):
    """An added or removed line that can alter what a program does."""

    path: str
    place: int
    """The number, before the patch, of the line that it removes or goes in front of."""
    tokens: tuple[str, ...]
    added: bool
    imports: bool


@dataclass
class Site:
    """Nearby changed lines of one file, with the words that they add and remove."""

    path: str
    first: int
    last: int
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)

    @cached_property
    def gained(self) -> set[str]:
        return _surplus(Counter(self.added), Counter(self.removed))

    @cached_property
    def lost(self) -> set[str]:
        return _surplus(Counter(self.removed), Counter(self.added))


class Sketch:
    """The sites and words of a patch. Layout, comments, quotes and the names of new variables do not affect it.

    `tokens` are as written. `words` leave out punctuation and look inside strings. Moved code is neither gained nor
    lost.
    """

    def __init__(
        self, changes: Iterable[FileChange], ignored: Mapping[FileChange, AbstractSet[int]] | None = None
    ) -> None:
        every = [line for change in changes for line in _token_lines(change, (ignored or {}).get(change, frozenset()))]
        # The code that uses an import says the same, wherever the import was put.
        kept = [line for line in every if not line.imports] or every
        added, removed = [line for line in kept if line.added], [line for line in kept if not line.added]
        tokens = Counter([token for line in added for token in line.tokens])
        old_tokens = Counter([token for line in removed for token in line.tokens])
        self.sites = _sites(kept, set(_variables(added)) - old_tokens.keys())
        self.paths = {site.path for site in self.sites}
        self.removed_lines = {(line.path, line.place) for line in removed}

        words = Counter([word for site in self.sites for word in site.added])
        old_words = Counter([word for site in self.sites for word in site.removed])
        pairs = Counter([pair for site in self.sites for pair in pairwise(site.added)])
        old_pairs = Counter([pair for site in self.sites for pair in pairwise(site.removed)])
        self.gained, self.lost = _surplus(words, old_words), _surplus(old_words, words)
        self._lost_somewhere = {word for site in self.sites for word in site.lost}
        self.gained_pairs, self.lost_pairs = _surplus(pairs, old_pairs), _surplus(old_pairs, pairs)
        self.written, self.overwritten = words.keys() | tokens.keys(), old_words.keys() | old_tokens.keys()

        self.strings = {token for token in _surplus(tokens, old_tokens) if token[0] == '"' and len(token) > 2}
        self.conditions = self.gained & {
            token for line in added if line.tokens[0] in _CONDITIONS for token in line.tokens
        }
        self.attributes = {
            name for line in added for dot, name in pairwise(line.tokens) if dot == "." and name not in old_tokens
        }

    def nearness(self, other: Site) -> float:
        """1 when this patch edits the same lines, falling to 0 when it leaves that file alone."""
        after = bisect_left(self.sites, (other.path, other.first), key=lambda site: (site.path, site.last))
        around = [site for site in self.sites[max(after - 1, 0) : after + 1] if site.path == other.path]
        gaps = (max(0, other.first - site.last, site.first - other.last) for site in around)
        return max((HALF_NEAR / (HALF_NEAR + gap) for gap in gaps), default=0.0)

    def overlap(self, other: Site) -> float:
        """The share of that site's edit that this patch makes too, anywhere."""
        matched = len(other.gained & self.written) + len(other.lost & self._lost_somewhere)
        return (matched + 0.5) / (len(other.gained) + len(other.lost) + 0.5)


def names(words: Iterable[str]) -> set[str]:
    """The words that are identifiers and not keywords."""
    return {word for word in words if word.isidentifier()} - _KEYWORDS


def share(part: AbstractSet[object], whole: AbstractSet[object], if_empty: float) -> float:
    """How much of `whole` is in `part`."""
    return len(part & whole) / len(whole) if whole else if_empty


def _surplus(these: Counter[T], those: Counter[T]) -> set[T]:
    """The items that occur more often in `these` than in `those`."""
    return {item for item, count in these.items() if count > those.get(item, 0)}


def _sites(kept: Iterable[_TokenLine], variables: set[str]) -> list[Site]:
    sites: list[Site] = []
    for line in sorted(kept, key=lambda line: (line.path, line.place)):
        if not sites or sites[-1].path != line.path or line.place - sites[-1].last > SITE_GAP:
            sites.append(Site(line.path, line.place, line.place))
        site = sites[-1]
        site.last = line.place
        words = site.added if line.added else site.removed
        for token in line.tokens:
            if token[0] == '"':
                words += _IN_STRING.findall(token) or ['""']
            elif token not in _FILLER:
                words.append(_LOCAL if token in variables else token)
    return sites


def _variables(added: Iterable[_TokenLine]) -> Iterator[str]:
    """The names that the added lines assign or bind."""
    for line in added:
        tokens = line.tokens
        if tokens[1:2] in (("=",), (":=",)) and tokens[-1] != "," and not tokens[0].isupper():
            yield tokens[0]
        if not _BINDERS.isdisjoint(tokens):
            yield from (name for word, name in pairwise(tokens) if word in _BINDERS and name.isidentifier())


def _token_lines(change: FileChange, ignored: AbstractSet[int]) -> Iterator[_TokenLine]:
    """The changed lines of code, less the `ignored` added lines and the removed lines that those merely indent."""
    rewritten = {change.added.at[number].code.strip() for number in ignored & change.added.moved}
    for code, lines in ((change.added, change.diff.added), (change.removed, change.diff.removed)):
        added = code is change.added
        places = {line.number: raw.old for line, raw in zip(code.lines, lines, strict=False)}
        for run in code.runs:
            for line, imports in _without_prints(run):
                if not (line.number in ignored if added else line.code.strip() in rewritten):
                    tokens = tuple(TOKEN.findall(line.code.replace("'", '"')))
                    yield _TokenLine(change.path, places[line.number], tokens, added, imports)


def _without_prints(run: Sequence[CodeLine]) -> Iterator[tuple[CodeLine, bool]]:
    """Each line of code, and whether it is part of an import. Prints must not make a patch look more like a fix."""
    depth, prints, imports = 0, False, False
    for line in run:
        if depth <= 0:
            depth, prints, imports = 0, bool(_PRINT.match(line.code)), bool(_IMPORT.match(line.code))
        if prints or imports:
            depth += lexer.balance(line.bare)
        if line.code and not prints:
            yield line, imports
