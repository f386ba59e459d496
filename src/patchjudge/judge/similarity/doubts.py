"""Reasons to doubt that a patch passes its tests. Each is 0 when there is none, and more is always worse."""

from math import log1p

from patchjudge.judge.similarity.sketch import Sketch, names, share
from patchjudge.judge.similarity.target import Target, stems

Doubts = dict[str, float]

_SMALL = 6
"""Pairs of words: about one line."""


def doubts_about(patch: Sketch, target: Target, failing_tests: int) -> Doubts:
    doubts = _from_issue(patch, target)
    if target.reference:
        doubts |= _from_reference(patch, target.reference, target)
    if target.tests:
        doubts |= _from_tests(target, failing_tests)
    if target.reference and target.tests:
        doubts |= _from_both(patch, target.reference, target)
    return doubts


def _from_issue(patch: Sketch, target: Target) -> Doubts:
    written = names(patch.written)
    return {
        "no-code": target.wants_code and not patch.sites,
        "only-removes": bool(patch.sites) and not patch.written,
        "very-small": max(0.0, log1p(_SMALL) - log1p(len(patch.gained_pairs))),
        "few-places": 1 / max(len(patch.sites), 1),
        "names-not-in-issue": log1p(len(names(patch.gained) - target.words)),
        "issue-names-unused": 1 - share(written, target.code_words, 0.0),
        "path-not-in-title": target.title.isdisjoint(stems(path.partition("/")[2] or path for path in patch.paths)),
        "names-dropped": log1p(len(names(patch.overwritten) - written)),
    }


def _from_tests(target: Target, failing: int) -> Doubts:
    return {"many-failing-tests": log1p(max(failing, 1)), "many-tested-values": log1p(target.test_values)}


def _from_reference(patch: Sketch, reference: Sketch, target: Target) -> Doubts:
    longer = log1p(len(patch.gained_pairs)) - log1p(len(reference.gained_pairs))
    nearness = [patch.nearness(site) for site in reference.sites]
    return {
        "differs": _edit(patch) != _edit(reference),
        "files-missed": 1 - share(patch.paths, reference.paths, 1.0),
        "place-missed": 1 - min(nearness),
        "edit-missed": 1 - min(near * patch.makes(site) for near, site in zip(nearness, reference.sites, strict=True)),
        "lines-left": 1 - share(patch.removed_lines, reference.removed_lines, 0.5),
        "conditions-missed": log1p(len(reference.conditions - patch.conditions)),
        "shorter": max(0.0, -longer),
        "longer": max(0.0, longer),
        "other-code-dropped": log1p(len(patch.lost - reference.lost)),
        "other-calls": log1p(len(patch.attributes - reference.written - reference.overwritten - target.words)),
    }


def _from_both(patch: Sketch, reference: Sketch, target: Target) -> Doubts:
    """What the hidden tests need, as the reference shows it."""
    matched = len(patch.gained & reference.gained) + len(patch.lost & reference.lost)
    unmatched = 1 - matched / max(len(reference.gained) + len(reference.lost), 1)
    return {
        "tested-names-missing": log1p(len(target.unstated_names - patch.written)),
        "tested-strings-missing": log1p(len(target.tested_strings - patch.written)),
        "differs-under-exact-tests": unmatched * log1p(target.test_values),
    }


def _edit(sketch: Sketch) -> tuple[object, ...]:
    return sketch.gained, sketch.lost, sketch.gained_pairs, sketch.lost_pairs
