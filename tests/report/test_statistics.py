import itertools
import math
import random

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from patchjudge.report.comparison import difference, holm
from patchjudge.report.formatting import percent
from patchjudge.report.statistics import RATE, estimate, pass_at_k

SCORE = (0, 100)
TRIALS = 600


def known(values):
    return np.repeat(np.array(values, dtype=float)[:, None], 3, axis=1)


@pytest.mark.parametrize(("successes", "size"), [(0, 1), (0, 9), (4, 6), (12, 12), (264, 360)])
def test_a_rate_of_single_attempts_has_wilsons_interval(successes, size):
    found = estimate([[task < successes] for task in range(size)], RATE)
    assert found.interval == pytest.approx(proportion_confint(successes, size, method="wilson"), abs=1e-12)


def test_a_mean_of_single_attempts_has_scipys_standard_error_and_interval():
    values = np.random.default_rng(1).uniform(20, 90, 25)
    found = estimate([[value] for value in values], SCORE)
    assert found.observed.standard_error == pytest.approx(stats.sem(values))
    assert found.interval == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))


def test_repeated_attempts_have_statsmodels_cluster_robust_error_and_interval():
    rng = np.random.default_rng(2)
    tasks = [rng.normal(rng.uniform(30, 70), 5, rng.integers(1, 7)).tolist() for _ in range(20)]
    values, groups = zip(*((value, task) for task, own in enumerate(tasks) for value in own), strict=True)
    fit = sm.OLS(values, np.ones(len(values))).fit(
        cov_type="cluster", cov_kwds={"groups": np.array(groups)}, use_t=True
    )
    found = estimate(tasks, SCORE)
    assert found.observed[:2] == pytest.approx((fit.params[0], fit.bse[0]))
    assert found.interval == pytest.approx(fit.conf_int()[0].tolist())


def test_copies_of_an_attempt_add_no_certainty():
    once, often = (estimate([[task < 12] * copies for task in range(20)], RATE) for copies in (1, 10))
    assert often.observed.standard_error == pytest.approx(once.observed.standard_error)
    assert often.interval == pytest.approx(once.interval)


def test_one_task_gives_no_standard_error_and_nothing_known_gives_no_mean():
    assert estimate([[70, 80]], SCORE).observed.standard_error is None
    nothing = estimate([[None], [None]], RATE)
    assert (nothing.observed, nothing.interval, nothing.bounds) == (None, None, (0, 1))


@given(st.lists(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=4), min_size=1, max_size=8))
def test_the_bounds_hold_the_true_rate_whichever_results_are_hidden(tasks):
    whole = estimate([[value for value, _ in task] for task in tasks], RATE)
    seen = estimate([[None if hidden else value for value, hidden in task] for task in tasks], RATE)
    low, high = seen.interval or (0, 1)
    assert low - 1e-9 <= seen.bounds[0] <= whole.observed.mean <= seen.bounds[1] <= high + 1e-9


@pytest.mark.parametrize("k", [1, 2, 5])
def test_pass_at_k_is_the_share_of_all_draws_that_hold_a_success(k):
    tasks = [[True, False, False, False, False], [False] * 5, [True, True, False, True, False, False]]
    draws = [np.mean([any(draw) for draw in itertools.combinations(task, k)]) for task in tasks]
    assert pass_at_k(tasks, k).observed.mean == pytest.approx(np.mean(draws))


def test_pass_at_k_leaves_out_tasks_with_fewer_attempts_and_bounds_unknown_ones():
    found = pass_at_k([[True], [False, None], [True, None]], 2)
    assert (found.planned, found.known, found.bounds) == (2, 1, (0.5, 1))


def test_a_paired_difference_of_scores_is_scipys_paired_t_test():
    first, second = np.random.default_rng(3).uniform(0, 100, (2, 30))
    found, expected = difference(known(first), known(second), SCORE), stats.ttest_rel(first, second)
    assert found.p_value == pytest.approx(expected.pvalue)
    assert found.interval == pytest.approx(tuple(expected.confidence_interval()))


def test_a_paired_difference_of_rates_follows_bonett_and_price():
    pairs = [(1, 0)] * 12 + [(0, 1)] * 3 + [(1, 1)] * 25
    found = difference(*map(known, zip(*pairs, strict=True)), RATE)
    wins, losses = 13 / 42, 4 / 42
    margin = stats.norm.ppf(0.975) * math.sqrt((wins + losses - (wins - losses) ** 2) / 42)
    assert found.interval == pytest.approx((wins - losses - margin, wins - losses + margin))
    assert found.observed[:2] == pytest.approx((9 / 40, stats.sem([a - b for a, b in pairs])))


def test_holms_adjustment_is_statsmodels():
    p_values = [0.04, 0.001, 0.3, 0.012, 0.012, 0.9]
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1].tolist())


def coverage(trial, truth):
    rng = random.Random(0)
    return np.mean([low <= truth <= high for low, high in (trial(rng).interval for _ in range(TRIALS))])


def attempts(rng, rate, count):
    """At one task, whose own chance is mostly near 0 or 1, as real tasks' are."""
    chance = rng.betavariate(rate, 1 - rate)
    return [rng.random() < chance for _ in range(count)]


@pytest.mark.parametrize(("rate", "tasks", "repeats"), [(0.5, 40, 1), (0.1, 60, 1), (0.7, 30, 5), (0.15, 20, 8)])
def test_a_rates_interval_covers_at_its_stated_rate(rate, tasks, repeats):
    assert (
        0.92
        <= coverage(lambda rng: estimate([attempts(rng, rate, repeats) for _ in range(tasks)], RATE), rate)
        <= 0.985
    )


def test_the_interval_covers_even_when_an_outage_hides_only_failures():
    def trial(rng):
        results = [rng.random() < 0.6 for _ in range(40)]
        return estimate([[result if result or rng.random() < 0.5 else None] for result in results], RATE)

    assert coverage(trial, 0.6) >= 0.95


def test_a_mean_scores_interval_covers_at_its_stated_rate():
    def trial(rng):
        return estimate([[90 if good else 30 for good in attempts(rng, 0.5, 3)] for _ in range(30)], SCORE)

    assert 0.92 <= coverage(trial, 60) <= 0.98


def test_a_paired_differences_interval_covers_at_its_stated_rate():
    def trial(rng):
        pairs = rng.choices([(1, 0), (0, 1), (1, 1)], [0.15, 0.05, 0.8], k=60)
        return difference(*map(known, zip(*pairs, strict=True)), RATE)

    assert 0.92 <= coverage(trial, 0.1) <= 0.985


def test_only_all_and_none_read_as_100_and_0_percent():
    assert [percent(rate) for rate in (0, 0.00001, 0.5, 0.99999, 1)] == ["0%", "0.1%", "50%", "99.9%", "100%"]
