import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from sklearn.metrics import accuracy_score, f1_score

from excode_utils.evaluation.classifier_scores import (
    compute_calibration,
    compute_score_intervals,
    compute_scores,
    estimate_score_bounds,
)


def build_predictions(labels, predicted, confidence=0.95):
    texts = [f"{number} " * 5 for number in range(len(labels))]
    columns = {"label": list(labels), "predicted": list(predicted), "confidence": confidence}
    return pd.DataFrame({"id": range(len(texts)), "split": "test", "text": texts} | columns)


@pytest.mark.parametrize("seed", range(5))
def test_resample_scores_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    rows = build_predictions(rng.choice(list("abcd"), 12), rng.choice(list("bcde"), 12))
    indices = rng.integers(12, size=12)
    pair = rows["label"][indices], rows["predicted"][indices]
    expected = [accuracy_score(*pair), *(f1_score(*pair, average=a) for a in ("macro", "weighted"))]
    assert compute_scores(rows, np.bincount(indices, minlength=12)[None] * 1.0)[0] == pytest.approx(
        expected
    )


def test_interval_is_binomial_and_unseen_cohort_excludes_duplicates():
    rows = build_predictions("a" * 200, "a" * 150 + "b" * 50)
    table = compute_score_intervals(rows, rows["text"][:100]).set_index(["cohort", "measure"])
    overall, unseen = table.loc["all", "accuracy"], table.loc["unseen", "accuracy"]
    assert (overall["value"], unseen["value"], unseen["sentences"]) == (0.75, 0.5, 100)
    expected_bounds = np.array(binom.interval(0.95, 200, 0.75)) / 200
    assert overall[["low", "high"]].tolist() == pytest.approx(expected_bounds, abs=0.01)


def test_calibration_on_a_worked_example():
    rows = build_predictions("aaaaaa", "abaaab", [1.0, 0.92, 0.55, 0.55, 0.55, 0.55])
    table = compute_calibration(rows)
    assert table["band"].tolist() == ["0.5 to 0.6", "0.9 to 1", "all"]
    assert table["value"].tolist() == pytest.approx([0.55 - 0.75, 0.96 - 0.5, 0.02])


def test_unlabelled_rows_give_empty_tables():
    rows = build_predictions([None, None], "ab")
    assert compute_score_intervals(rows, []).empty and compute_calibration(rows).empty


@pytest.mark.parametrize(("size", "accuracy"), [(5, 0.6), (12, 0.95), (60, 0.8)])
def test_score_intervals_cover_on_small_imbalanced_samples(size, accuracy):
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 20_000, p=[0.6, 0.3, 0.1])
    errors = rng.integers(1, 3, len(labels)) * (rng.random(len(labels)) > accuracy)
    population = pd.DataFrame({"label": labels, "predicted": (labels + errors) % 3})
    truth = compute_scores(population)[0]
    bounds = np.array(
        [estimate_score_bounds(population.sample(size, random_state=rng)) for _ in range(100)]
    )
    assert ((bounds[:, 0] <= truth) & (truth <= bounds[:, 1])).mean(axis=0).min() >= 0.93


@pytest.mark.parametrize("labels", ["aaaaaaaa", "aaaabbbb"])
def test_perfect_scores_have_intervals_of_positive_width(labels):
    low, high = estimate_score_bounds(build_predictions(labels, labels))
    assert (low < 0.85).all() and high == pytest.approx(1)
