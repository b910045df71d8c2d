import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, fisher_exact

from excode_utils.evaluation import slices


def build_predictions(is_correct, **columns):
    predicted = np.where(is_correct, "a", "b")
    return pd.DataFrame(
        {"id": range(len(predicted)), "text": "mast", "label": "a", "predicted": predicted}
        | columns
    )


def test_worked_example_matches_scipy():
    is_correct = [1] * 3 + [0] * 7 + [1] * 27 + [0] * 3
    table = slices.compute_slice_accuracy(
        build_predictions(is_correct, city=["x"] * 10 + ["y"] * 30)
    )
    assert table["slice"].tolist() == ["x", "y"] and table["significant"].tolist() == [True, False]
    p_value = fisher_exact([[3, 7], [27, 3]], alternative="less").pvalue
    expected = [0.3, *binomtest(3, 10).proportion_ci(), 0.9, 2 * p_value]
    assert table.loc[0, ["value", "low", "high", "rest", "p_value"]].tolist() == pytest.approx(
        expected
    )


def test_holm_correction():
    assert slices.adjust_p_values(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx(
        [0.09, 0.04, 0.09, 0.6]
    )


def test_noise_columns_are_not_significant_and_planted_slice_is():
    rng = np.random.default_rng(0)
    noise = {f"noise_{index}": rng.integers(5, size=200) for index in range(30)}
    price = rng.uniform(0, 100, 200).round(2)
    assert not slices.compute_slice_accuracy(build_predictions(rng.random(200) < 0.7, **noise))[
        "significant"
    ].any()
    predictions = build_predictions(rng.random(200) < np.where(price > 75, 0.2, 0.8), **noise)
    table = slices.compute_slice_accuracy(predictions.assign(price=price.astype(str)))
    assert table["feature"][table["significant"]].tolist() == ["price"] == [table["feature"][0]]


def test_negation_is_the_worst_slice_of_a_model_that_ignores_it(build_reviews):
    table = slices.compute_slice_accuracy(build_reviews(effect=0)[0])
    assert table.query("feature == 'negation'").iloc[0][
        ["slice", "value", "significant"]
    ].tolist() == ["with negation", 0, True]
    assert table["value"].is_monotonic_increasing


def test_identifiers_and_free_text_are_skipped():
    rng = np.random.default_rng(0)
    columns = {
        "serial": rng.permutation(100),
        "order_id": rng.integers(10**6, size=100),
        "email": [f"user{index}@example.com" for index in range(100)],
        "comment": [f"{'long text ' * 6}{index % 7}" for index in range(100)],
        "empty": None,
        "product_id": rng.choice([101, 102, 103], 100),
        "price": [*rng.integers(10**4, size=98), "n/a", None],
        "verified": rng.random(100) < 0.5,
        "script": rng.choice(["x", ""], 100),
    }
    table = slices.assign_slices(build_predictions([1] * 100, **columns))
    assert list(table)[:-4] == ["product_id", "price", "verified", "script (column)"]
    assert table["price"].nunique() == 5 and set(table["script (column)"]) == {"x", "(missing)"}


def test_text_features():
    texts = ["I don’t like it", "खाना NAHI accha", "😊 @raj", "nothingness knot"]
    table = slices.assign_slices(build_predictions([1] * 4, text=texts))
    assert (table["negation"] == "with negation").tolist() == [True, True, False, False]
    assert table["script"].tolist() == ["Latin", "Devanagari + Latin", "none", "Latin"]


def test_unlabelled_rows_give_an_empty_table():
    assert slices.compute_slice_accuracy(build_predictions([1] * 9, label=None)).empty


def test_a_slice_that_only_overlaps_a_weak_one_is_not_primary():
    index = np.arange(400)
    predictions = build_predictions(
        ~((index < 60) | ((index >= 360) & (index % 4 > 0))),
        channel=np.where(index < 60, "chat", "web"),
        city=np.where(index < 120, "Pune", "Delhi"),  # Weak only because it contains the chats.
        product=np.where(index >= 360, "case", "phone"),
    )
    table = slices.compute_slice_accuracy(predictions)
    assert table["slice"][table["significant"]].tolist() == ["chat", "case", "Pune"]
    assert table["slice"][table["primary"]].tolist() == ["chat", "case"]


def test_category_values_leave_out_identifiers_and_numbers():
    columns = {
        "brand": ["Zentra", None] * 10,
        "stars": [1, 2] * 10,
        "user": list("abcdefghijklmnopqrst"),
    }
    assert slices.list_category_values(build_predictions([1] * 20, **columns)) == ["Zentra"]
