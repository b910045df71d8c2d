import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from excode_utils.evaluation.bootstrap import PROPORTION, compute_ratio_intervals, describe_interval


def test_intervals_match_normal_theory_and_skip_missing_values():
    values = np.random.default_rng(0).normal(5, 2, 400)
    full, half = compute_ratio_intervals(
        pd.DataFrame({"a": values, "b": np.r_[values[:200], [np.nan] * 200]})
    ).itertuples()
    assert full.high - full.low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)
    assert (half.value, half.sentences) == (pytest.approx(values[:200].mean()), 200)


TRIAL_COUNT = 600
# Each distribution's sampler and mean.
DISTRIBUTIONS = {
    "normal": (lambda rng, shape: rng.normal(size=shape), 0),
    "laplace": (lambda rng, shape: rng.laplace(size=shape), 0),
    "exponential": (lambda rng, shape: rng.exponential(size=shape), 1),
    "sparse": (lambda rng, shape: rng.exponential(size=shape) * (rng.random(shape) < 0.2), 0.2),
}


def compute_miss_rate(table, truth):
    return ((table["low"] > truth) | (table["high"] < truth)).mean()


@pytest.mark.parametrize("size", [2, 5, 10, 30])
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_mean_intervals_cover_or_are_withheld(distribution, size):
    sample, mean = DISTRIBUTIONS[distribution]
    values = sample(np.random.default_rng(0), (size, TRIAL_COUNT))
    table = compute_ratio_intervals(pd.DataFrame(values))
    assert compute_miss_rate(table, mean) < 0.07
    if distribution != "sparse":
        assert set(table["low"].notna()) == {size >= 10}


@pytest.mark.parametrize("size", [10, 30])
def test_ratio_intervals_cover(size):
    first, second, shared = np.random.default_rng(0).exponential(size=(3, size, TRIAL_COUNT))
    table = compute_ratio_intervals(pd.DataFrame(3 * first + shared), pd.DataFrame(second + shared))
    assert compute_miss_rate(table, 2) < 0.07 and table["low"].notna().mean() > 0.95


@pytest.mark.parametrize(("successes", "size"), [(0, 1), (0, 8), (8, 8), (3, 10), (199, 200)])
def test_proportions_match_clopper_pearson(successes, size):
    values = pd.DataFrame({"share": np.arange(size) < successes})
    row = compute_ratio_intervals(values, bounds=PROPORTION).iloc[0]
    assert (row["low"], row["high"]) == pytest.approx(binomtest(successes, size).proportion_ci())


@pytest.mark.parametrize("size", [2, 5, 30])
def test_bounded_intervals_cover_skewed_shares(size):
    values = pd.DataFrame(np.random.default_rng(0).beta(0.1, 0.9, (size, TRIAL_COUNT)))
    assert compute_miss_rate(compute_ratio_intervals(values, bounds=PROPORTION), 0.1) < 0.05


def test_constant_samples_and_uncertain_denominators_have_no_interval():
    noise = np.random.default_rng(0).normal(size=(2, 40))
    numerators = pd.DataFrame({"constant": 0.3, "uncertain": noise[0]})
    denominators = pd.DataFrame({"constant": 1, "uncertain": noise[1] - noise[1].mean() + 0.1})
    table = compute_ratio_intervals(numerators, denominators)
    assert table[["low", "high"]].isna().all(axis=None)
    assert "too little variation" in describe_interval(table.iloc[0], "more", "less")
