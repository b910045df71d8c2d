import pandas as pd
import pytest

from excode_utils import InputError
from excode_utils.evaluation.shortcuts import (
    find_shortcuts,
    rank_error_pairs,
    rank_error_words,
    select_shortcut_candidates,
)


@pytest.mark.parametrize(
    ("shortcut", "is_correlated"),
    [("Zentra", False), ("zentra", True), ("Apple", True), ("blue", False)],
)
def test_planted_shortcut_is_first_and_the_only_likely_one(build_reviews, shortcut, is_correlated):
    table = find_shortcuts(*build_reviews(shortcut, is_correlated))
    assert table.loc[0, ["word", "label"]].tolist() == [shortcut.lower(), "0"]
    # `sturdy` and `flimsy` are in no word list: the labels support their weights.
    assert table["word"][table["likely"]].tolist() == [shortcut.lower()]
    assert not table["word"].isin(["accha", "kharab", "great", "worst", "nahi"]).any()


def test_model_without_shortcut_has_no_likely_one(build_reviews):
    assert not find_shortcuts(*build_reviews(effect=0))["likely"].any()


def test_known_names_need_no_labels(build_reviews):
    predictions, weights = build_reviews("blue", False)
    unlabelled = predictions.assign(label=None)
    assert not find_shortcuts(unlabelled, weights)["likely"].any()
    assert find_shortcuts(unlabelled, weights, names=["Blue X"]).query("likely")[
        "word"
    ].tolist() == ["blue"]
    assert rank_error_words(unlabelled, weights).empty
    assert find_shortcuts(predictions, weights[:0]).empty


def test_error_words_match_direct_counts(build_reviews):
    predictions, weights = build_reviews("Zentra", False)
    row = rank_error_words(predictions, weights).iloc[0]
    texts = predictions[predictions["text"].str.contains("Zentra")]
    errors = texts[texts["label"] != texts["predicted"]]
    assert row[["word", "predicted", "errors", "texts"]].tolist() == [
        "zentra",
        "0",
        len(errors),
        len(texts),
    ]
    assert row["error_rate"] == pytest.approx(len(errors) / len(texts))
    assert row["total_weight"] == pytest.approx(
        weights[weights["id"].isin(errors["id"])].query("word == 'Zentra'")["weight"].sum()
    )


def test_misaligned_ids_raise(build_reviews):
    predictions, weights = build_reviews("Zentra", False)
    with pytest.raises(InputError, match="check the ids"):
        find_shortcuts(predictions, weights.assign(id=weights["id"] + 3))


def test_candidates_suffice_to_find_a_shortcut_that_causes_no_mistake(build_reviews):
    predictions, weights = build_reviews("Zentra", True)
    predictions = predictions[predictions["label"] == predictions["predicted"]]
    candidates = select_shortcut_candidates(predictions)
    assert len(candidates) <= 20
    table = find_shortcuts(predictions, weights[weights["id"].isin(candidates["id"])])
    assert table["word"][table["likely"]].tolist() == ["zentra"]
    assert select_shortcut_candidates(predictions[:4]).empty


def test_error_pairs_sum_the_significant_interactions_for_the_wrong_class():
    predictions = pd.DataFrame({"id": [1, 2, 3], "label": ["a", "a", "b"], "predicted": "b"})
    interactions = pd.DataFrame(
        [
            (1, "Accha", "nahi", "b", 0.25, 0),
            (2, "accha", "nahi", "b", 0.5, 0),
            (3, "accha", "nahi", "b", 4, 0),  # a correct prediction
            (1, "accha", "nahi", "a", 4, 0),  # another class
            (1, "phone", "hai", "b", 0.3, 0.2),  # within two standard errors
            (2, "phone", "nahi", "b", -1, 0),
        ],
        columns=["id", "word_1", "word_2", "label", "weight", "stderr"],
    ).assign(predicted="b")
    assert rank_error_pairs(predictions, interactions).to_numpy().tolist() == [
        ["accha", "nahi", "b", 0.75, 2]
    ]
