"""How much a patch has in common with the other patches for its task. Right fixes resemble each other more often."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

from patchjudge import diff
from patchjudge.judge.sketch import Sketch
from patchjudge.records.evidence import Evidence
from patchjudge.rules.context import PatchContext

Traits = frozenset[Hashable]

_NEARBY = 10
"""Lines."""


def traits(evidence: Evidence) -> Traits:
    """What the fix does, whatever its layout, comments and names for new variables, and whatever else came with it."""
    source = PatchContext(evidence, diff.net_change(evidence)).source
    sketch = Sketch([change for change in source if not change.new] or source)
    # Two overlapping grids, so that nearby edits share a cell wherever they fall.
    places = {
        (site.path, half, (site.first + half * _NEARBY) // (2 * _NEARBY)) for site in sketch.sites for half in (0, 1)
    }
    kinds: tuple[Iterable[Hashable], ...] = (sketch.gained, sketch.lost, sketch.removed_lines, places)
    return frozenset((kind, trait) for kind, found in enumerate(kinds) for trait in found)


def agreement(patches: Sequence[Traits]) -> list[float]:
    """From 0 to 1. Likeness alone favours a patch that does only the part that all do, so coverage counts as much."""
    return [
        (likeness + coverage) / 2 for likeness, coverage in zip(_likeness(patches), _coverage(patches), strict=True)
    ]


def _likeness(patches: Sequence[Traits]) -> Iterator[float]:
    """The mean cosine similarity to the others. Summing the vectors first keeps it linear."""
    total: dict[Hashable, float] = defaultdict(float)
    for patch in patches:
        for trait in patch:
            total[trait] += 1 / math.sqrt(len(patch))
    for patch in patches:
        with_itself = math.fsum(total[trait] for trait in patch) / math.sqrt(len(patch) or 1)
        yield max(with_itself - 1, 0) / max(len(patches) - 1, 1)


def _coverage(patches: Sequence[Traits]) -> Iterator[float]:
    """The share of the common ground that each holds, where a trait weighs more the more patches have it."""
    counts = Counter(trait for patch in patches for trait in patch)
    whole = sum((count - 1) ** 2 for count in counts.values()) or 1
    return (sum((counts[trait] - 1) ** 2 for trait in patch) / whole for patch in patches)
