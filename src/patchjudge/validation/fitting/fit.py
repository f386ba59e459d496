"""From labelled patches to the built-in judge's weights."""

from collections.abc import Sequence

from patchjudge.judge.costs import losses, lost_to
from patchjudge.judge.similarity import BASES
from patchjudge.judge.weights import Cuts, FittedWeights, Odds, mark
from patchjudge.records.errors import InputError
from patchjudge.validation.fitting.costs import fit_costs, fit_cuts
from patchjudge.validation.fitting.odds import FEWEST, fit_odds
from patchjudge.validation.fitting.sample import Sample

FEWEST_FOR_CUTS = 50


def fit(graded: Sequence[Sample], rated: Sequence[Sample], prior: FittedWeights | None) -> FittedWeights:
    """What the labels say little about stays as it is in `prior`. With no prior, they must be enough alone."""
    marks = {mark(each.instance_id) for each in (*graded, *rated)} | set(prior.fitted_on.split() if prior else ())
    ratings = [each.example.rating for each in rated if each.example.rating]
    costs, cuts = (prior.costs, prior.cuts) if prior else ({}, Cuts())
    if rated:
        costs = fit_costs([each.seen.amounts for each in rated], ratings, costs)
    if len(rated) >= FEWEST_FOR_CUTS:
        lost = [lost_to(each.seen.findings, losses(each.seen.amounts, costs)) for each in rated]
        cuts = fit_cuts(lost, [rating.verdict for rating in ratings])
    odds = {basis: _odds(graded, basis, prior) for basis in BASES}
    return FittedWeights(odds=odds, costs=costs, cuts=cuts, fitted_on=" ".join(sorted(marks)))


def _odds(graded: Sequence[Sample], basis: str, prior: FittedWeights | None) -> Odds:
    before = prior.odds[basis] if prior else None
    if odds := fit_odds(graded, basis, before) or before:
        return odds
    raise InputError(
        f"Fitting from scratch needs {FEWEST} passing and {FEWEST} failing patches whose tasks have a reference and "
        "hidden tests, in every fold. Give more, or leave out --from-scratch."
    )
