"""The verdicts, on models for which each claim is known to be true or false."""

import numpy as np
import pandas as pd
import pytest
from support.additive import MIXED_WORDS, WORD_EFFECTS, build_additive_scorer, build_study_tables

from excode_utils.evaluation import claims


def compute_verdicts(texts, effect=WORD_EFFECTS, transform=lambda weights: weights):
    # Constant samples have no interval, so each sentence gets its own slightly perturbed words.
    rng = np.random.default_rng(0)
    texts = [
        " ".join(f"{word}_{i}_{j}" for j, word in enumerate(text.split()))
        for i, text in enumerate(texts)
    ]
    scorer = build_additive_scorer(
        {
            word: effect[word.split("_")[0]] * rng.normal(1, 1e-7)
            for text in texts
            for word in text.split()
        }
    )
    words, weights = build_study_tables(texts, scorer, transform=transform, exact=True)
    for table in (words, weights):
        table["word"] = table["word"].str.split("_").str[0]
    words["codemixed"] = words["word"].isin(MIXED_WORDS)
    return claims.evaluate_claims(claims.compute_claim_outcomes(scorer, words, weights), words)


def get_row(table, measure):
    return table.set_index("measure").loc[measure]


@pytest.mark.parametrize(
    ("interval", "claimed", "sentences", "expected"),
    [
        ((1.01, 1.2), claims.ABOVE_ONE, 20, "holds"),
        ((1.01, 1.2), claims.ABOVE_ONE, 19, "can't be told"),
        ((0.99, 1.2), claims.ABOVE_ONE, 20, "can't be told"),
        ((1, 1), claims.ABOVE_ONE, 20, "fails"),
        ((1, 1), claims.BELOW_ONE, 20, "fails"),
        ((0, 0), claims.BELOW_ONE, 20, "holds"),
        ((0.9, 1.2), claims.NEAR_ONE, 20, "holds"),
        ((0.5, 2), claims.NEAR_ONE, 20, "can't be told"),
        ((1.3, 2), claims.NEAR_ONE, 20, "fails"),
        ((np.nan, np.nan), claims.NEAR_ONE, 20, "can't be told"),
    ],
)
def test_verdict_requires_interval_inside_or_outside_range(interval, claimed, sentences, expected):
    names = ["low", "high", "claimed_low", "claimed_high", "sentences"]
    assert claims.decide_verdict(pd.Series([*interval, *claimed, sentences], names)) == expected


def test_growth_is_linear_only_with_five_candidates():
    table = compute_verdicts(["hai hai hai hai hai", "hai good"] * 20)
    all_sentences = get_row(table, "change per word, n = 5 / n = 1")
    assert (all_sentences["value"], all_sentences["verdict"]) == (pytest.approx(0.6), "fails")
    five_or_more = get_row(table, "the same, with five to delete")
    assert five_or_more[["value", "sentences", "verdict"]].tolist() == [
        pytest.approx(1),
        20,
        "holds",
    ]


@pytest.mark.parametrize(("good", "expected"), [(3, "holds"), (6, "fails")])
def test_code_mixed_against_english(good, expected):
    actual = get_row(
        compute_verdicts(["mast good"] * 20, {"mast": 3, "good": good}), "code-mixed / English"
    )
    assert (actual["value"], actual["verdict"]) == (pytest.approx(3 / good), expected)


@pytest.mark.parametrize(
    ("negated_method", "verdicts"), [("shap", "holds fails holds"), ("lime", "fails holds fails")]
)
def test_negated_weights_reverse_the_verdicts(negated_method, verdicts):
    def negate_weights(weights):
        return weights.assign(
            weight=weights.weight.where(weights.method != negated_method, -weights.weight)
        )

    table = compute_verdicts(["mast hai hai hai hai hai"] * 20, transform=negate_weights)
    table = table.drop_duplicates("claim").set_index("claim").loc[[1, 2, 6]]
    assert " ".join(table["verdict"]) == verdicts
    # With mast first the changes are 3, 3.5, 4, 4.5 and 5; with mast last, 0.5 to 2.5.
    assert table["value"][1] == pytest.approx(20 / 7.5 if negated_method == "shap" else 7.5 / 20)


def test_flip_rates_against_chance_and_random_deletion():
    # The empty text is class 0, so only the first sentence flips under any deletion.
    table = compute_verdicts(["mast good"] * 30 + ["bakwas bad"] * 10)
    chance_rate = (30 * 0.25 + 10 * 0.75) / 40
    assert get_row(table, "flips, top words / a guess")["value"] == pytest.approx(
        0.75 / chance_rate
    )
    # Two-word sentences lose every word under both rankings, so they carry no information.
    uninformed = get_row(table, "flips, any words / top words")
    assert uninformed[["value", "sentences", "verdict"]].tolist() == [1, 0, "can't be told"]
    # One word of 12 decides; a random deletion of 3 to 5 words includes it with probability 1/3.
    actual = get_row(compute_verdicts(["mast" + " the" * 11] * 100), "flips, any words / top words")
    assert (actual["value"], actual["verdict"]) == (pytest.approx(1 / 3, abs=0.07), "fails")


def test_monolingual_texts_leave_language_claims_undecided():
    row = get_row(compute_verdicts(["good bad"] * 20), "code-mixed / English")
    assert row[["sentences", "verdict"]].tolist() == [0, "can't be told"]


def test_verdicts_count_only_informative_sentences():
    table = compute_verdicts(["good bad the"] * 59 + ["mast hai bakwas good"])
    code_mixed = table[table["claim"].isin([4, 5, 6])]
    assert code_mixed["sentences"].tolist() == [1, 0, 1, 1, 1]
    assert code_mixed["low"].isna().all() and set(code_mixed["verdict"]) == {"can't be told"}


def test_single_word_sentences_do_not_inform_method_comparisons():
    table = compute_verdicts(["mast"] * 40 + ["mast good hai"] * 3)
    assert get_row(table, "LIME / SHAP, Sentence")["sentences"] == 3
