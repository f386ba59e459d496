"""What a maintainer takes on by merging a patch, even one that passes."""

from statistics import fmean

from patchjudge.judge.similarity.sketch import Sketch

_HALF_WAY = 10
"""The size, in pairs of words, of a typical fix."""


def new_logic(patch: Sketch, reference: Sketch | None) -> float:
    """From 0 to 1, by the amount of code.

    The reference can only lower it, by showing that the maintainers accepted much the same code in the same place.
    So a patch that is unlike the reference bears what it would have borne had there been none.
    """
    size = len(patch.gained_pairs)
    shared = (
        fmean(reference.nearness(site) * reference.makes(site) for site in patch.sites) if reference and size else 0
    )
    return size / (size + _HALF_WAY) * (1 - shared) ** 2
