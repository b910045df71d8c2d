from itertools import product

import pandas as pd
import pytest
from scipy.stats import multinomial

from excode_utils import InputError
from excode_utils.evaluation import model_comparison


def build_predictions(predicted, labels=("a", "a", "a", "b", "b", None)):
    return pd.DataFrame(
        {"id": range(6), "text": list("uvwxyz"), "label": labels, "predicted": list(predicted)}
    )


def test_rows_are_paired_by_id():
    second = build_predictions("AABBAB", ["A", "A", "A", "B", "B", None])[::-1]
    pairs = model_comparison.pair_predictions(build_predictions("abaaaa"), second)
    assert pairs["outcome"].tolist() == [
        "both correct",
        "fixed",
        "broken",
        "fixed",
        "both wrong",
        "unlabelled",
    ]
    row = model_comparison.compute_accuracy_difference(pairs).iloc[0]
    assert row.drop(["low", "high"]).tolist() == pytest.approx([0.4, 0.6, 0.2, 5, 2, 1, 1])


@pytest.mark.parametrize("change", [{"text": "other"}, {"label": "a"}, {"id": range(10, 16)}])
def test_different_files_raise(change):
    first = build_predictions("aaaaaa")
    with pytest.raises(InputError):
        model_comparison.pair_predictions(first, first.assign(**change))


@pytest.mark.parametrize("size", [3, 12])
def test_difference_interval_has_exact_coverage_near_95_percent(size):
    intervals = {}
    for fixed, broken in product(range(size + 1), repeat=2):
        if (rest := size - fixed - broken) >= 0:
            pairs = pd.DataFrame(
                {"outcome": ["fixed"] * fixed + ["broken"] * broken + ["both wrong"] * rest}
            )
            intervals[fixed, broken, rest] = model_comparison.compute_accuracy_difference(
                pairs
            ).loc[0, ["low", "high"]]
    for rates in [(0.05, 0.05, 0.9), (0.2, 0.05, 0.75), (0.3, 0.3, 0.4)]:
        covering = [
            counts
            for counts, (low, high) in intervals.items()
            if low <= rates[0] - rates[1] <= high
        ]
        assert multinomial.pmf(covering, size, rates).sum() > 0.93


def test_removed_shortcut_has_the_largest_weight_change(build_reviews):
    table = model_comparison.rank_weight_changes(
        build_reviews("Zentra", False)[1], build_reviews(effect=0)[1]
    )
    row = table.iloc[0]
    assert row["word"] == "zentra" and row["second"] == pytest.approx(0, abs=1e-9)
    assert row["change"] == pytest.approx(-row["first"]) and row["first"] > 0
