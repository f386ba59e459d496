"""A patch reduced to what it means: where it edits, and which words come and go."""

import keyword
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

from patchjudge.code.change import FileChange
from patchjudge.judge.similarity.steps import Step, steps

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


@dataclass
class Site:
    path: str
    first: int
    last: int
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)

    @cached_property
    def gained(self) -> set[str]:
        return _more(Counter(self.added), Counter(self.removed))

    @cached_property
    def lost(self) -> set[str]:
        return _more(Counter(self.removed), Counter(self.added))


class Sketch:
    """Layout, comments, quoting and the spelling of new variables make no difference to it.

    `tokens` are as written. `words` leave out punctuation and look inside strings. Moved code is neither gained nor
    lost.
    """

    def __init__(
        self, changes: Iterable[FileChange], ignored: Mapping[FileChange, AbstractSet[int]] | None = None
    ) -> None:
        every = [step for change in changes for step in steps(change, (ignored or {}).get(change, frozenset()))]
        # The code that uses an import says the same, wherever the import was put.
        kept = [step for step in every if not step.imports] or every
        added, removed = [step for step in kept if step.added], [step for step in kept if not step.added]
        tokens = Counter([token for step in added for token in step.tokens])
        old_tokens = Counter([token for step in removed for token in step.tokens])
        self.sites = _sites(kept, set(_variables(added)) - old_tokens.keys())
        self.paths = {site.path for site in self.sites}
        self.removed_lines = {(step.path, step.place) for step in removed}

        words = Counter([word for site in self.sites for word in site.added])
        old_words = Counter([word for site in self.sites for word in site.removed])
        pairs = Counter([pair for site in self.sites for pair in pairwise(site.added)])
        old_pairs = Counter([pair for site in self.sites for pair in pairwise(site.removed)])
        self.gained, self.lost = _more(words, old_words), _more(old_words, words)
        self._lost_somewhere = {word for site in self.sites for word in site.lost}
        self.gained_pairs, self.lost_pairs = _more(pairs, old_pairs), _more(old_pairs, pairs)
        self.written, self.overwritten = words.keys() | tokens.keys(), old_words.keys() | old_tokens.keys()

        self.strings = {token for token in _more(tokens, old_tokens) if token[0] == '"' and len(token) > 2}
        self.conditions = self.gained & {
            token for step in added if step.tokens[0] in _CONDITIONS for token in step.tokens
        }
        self.attributes = {
            name for step in added for dot, name in pairwise(step.tokens) if dot == "." and name not in old_tokens
        }

    def nearness(self, other: Site) -> float:
        """1 when this patch edits the same lines, falling to 0 when it leaves that file alone."""
        after = bisect_left(self.sites, (other.path, other.first), key=lambda site: (site.path, site.last))
        around = [site for site in self.sites[max(after - 1, 0) : after + 1] if site.path == other.path]
        gaps = (max(0, other.first - site.last, site.first - other.last) for site in around)
        return max((HALF_NEAR / (HALF_NEAR + gap) for gap in gaps), default=0.0)

    def makes(self, other: Site) -> float:
        """How much of that edit this patch makes too, wherever it does."""
        matched = len(other.gained & self.written) + len(other.lost & self._lost_somewhere)
        return (matched + 0.5) / (len(other.gained) + len(other.lost) + 0.5)


def names(words: Iterable[str]) -> set[str]:
    return {word for word in words if word.isidentifier()} - _KEYWORDS


def share(part: AbstractSet[object], whole: AbstractSet[object], of_nothing: float) -> float:
    """How much of `whole` is in `part`."""
    return len(part & whole) / len(whole) if whole else of_nothing


def _more(these: Counter[T], those: Counter[T]) -> set[T]:
    return {item for item, count in these.items() if count > those.get(item, 0)}


def _sites(kept: Iterable[Step], variables: set[str]) -> list[Site]:
    sites: list[Site] = []
    for step in sorted(kept, key=lambda step: (step.path, step.place)):
        if not sites or sites[-1].path != step.path or step.place - sites[-1].last > SITE_GAP:
            sites.append(Site(step.path, step.place, step.place))
        site = sites[-1]
        site.last = step.place
        words = site.added if step.added else site.removed
        for token in step.tokens:
            if token[0] == '"':
                words += _IN_STRING.findall(token) or ['""']
            elif token not in _FILLER:
                words.append(_LOCAL if token in variables else token)
    return sites


def _variables(added: Iterable[Step]) -> Iterator[str]:
    for step in added:
        tokens = step.tokens
        if tokens[1:2] in (("=",), (":=",)) and tokens[-1] != "," and not tokens[0].isupper():
            yield tokens[0]
        if not _BINDERS.isdisjoint(tokens):
            yield from (name for word, name in pairwise(tokens) if word in _BINDERS and name.isidentifier())
