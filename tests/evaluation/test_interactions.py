from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from excode_utils import InputError
from excode_utils.evaluation import interactions as study
from excode_utils.inference.scorer import Scorer


def build_tables(languages_by_id, compute_weight):
    """Return interactions and tags; `compute_weight(id, i, j)` gives each pair's weight."""
    tags = pd.DataFrame(
        {"id": text_id, "position": position, "word": f"w{position}", "language": language}
        for text_id, languages in enumerate(languages_by_id)
        for position, language in enumerate(languages)
    )
    interactions = pd.DataFrame(
        [
            (text_id, i, j, f"w{i}", f"w{j}", compute_weight(text_id, i, j))
            for text_id, languages in enumerate(languages_by_id)
            for i, j in combinations(range(len(languages)), 2)
        ],
        columns=["id", "position_1", "position_2", "word_1", "word_2", "weight"],
    )
    return interactions.assign(label="a", predicted="a", stderr=0.0), tags


def simulate_pairs(switch_ratio, noise):
    """Strength falls with distance, switches are rare, and English words interact less."""
    rng = np.random.default_rng(0)
    is_english = (rng.random((60, 8)) < 0.3).cumsum(axis=1) % 2 == 1
    factors = np.where(is_english, 0.5, 1) * rng.uniform(0.7, 1.4, is_english.shape)

    def compute_weight(text_id, i, j):
        ratio = switch_ratio if is_english[text_id, i] != is_english[text_id, j] else 1
        error = rng.choice([-1, 1]) * np.exp(rng.normal(0, noise))
        return (text_id + 1) * factors[text_id, i] * factors[text_id, j] / (j - i) * ratio * error

    languages = np.where(is_english, "english", "mixed")
    return study.build_pair_table(*build_tables(languages, compute_weight))


@pytest.mark.parametrize("switch_ratio", [1, 0.5])
def test_fixed_effects_recover_the_true_ratio(switch_ratio):
    ratios = study.estimate_switch_ratios(simulate_pairs(switch_ratio, 0)).set_index("controls")
    assert ratios["value"][study.CONTROLS[-1]] == pytest.approx(switch_ratio)
    assert ratios["high"]["sentence"] < 0.95 * switch_ratio  # It is confounded by distance.


def test_interval_contains_the_true_ratio_and_excludes_one():
    row = study.estimate_switch_ratios(simulate_pairs(0.7, 0.5)).iloc[-1]
    assert row["low"] < 0.7 < row["high"] < 1


def test_pairs_that_touch_or_span_punctuation_are_excluded():
    languages = [["mixed", "english", "other", "mixed", "mixed"]]
    pairs = study.build_pair_table(*build_tables(languages, lambda _, i, j: -j))
    actual = pairs[["position_1", "position_2", "kind", "strength"]].to_numpy().tolist()
    assert actual == [[0, 1, study.ACROSS, 1], [3, 4, study.WITHIN, 4]]


def test_strength_is_compared_only_where_both_kinds_share_a_distance():
    languages = [["mixed", "mixed", "english"], ["mixed"] * 3]
    pairs = study.build_pair_table(*build_tables(languages, lambda k, i, j: 10 * k + i + j))
    table = study.summarize_strength_by_distance(pairs)
    actual = table[["distance", "kind", "value", "sentences"]].to_numpy().tolist()
    assert actual == [["1", study.WITHIN, 1, 1], ["1", study.ACROSS, 3, 1]]


@pytest.mark.parametrize("language", ["english", "other"])
def test_monolingual_corpus_has_no_estimate(language):
    pairs = study.build_pair_table(*build_tables([[language] * 4], lambda _, i, j: j))
    assert study.summarize_strength_by_distance(pairs).empty
    assert study.estimate_switch_ratios(pairs)["value"].isna().all()


def test_misaligned_tags_are_refused():
    interactions, tags = build_tables([["mixed", "english"]], lambda *_: 1)
    with pytest.raises(InputError, match="differ in the words of id 0"):
        study.build_pair_table(interactions, tags.assign(word="other"))


def test_bilingual_ids_need_both_languages_and_few_words():
    languages = [["mixed", "other"], ["mixed", "english"], ["mixed", "english", "other"]]
    assert study.select_bilingual_ids(build_tables(languages, lambda *_: 1)[1], 2) == [1]


def test_negation_finds_a_model_that_only_negates_within_one_language():
    def predict(texts):
        positive = [0.5 - 0.2 * ("accha nahi" in t) - 0.4 * ("not good" in t) for t in texts]
        return np.column_stack([1 - np.array(positive), positive])

    negations = study.compute_negation_interactions(Scorer(predict), 1)
    actual = study.summarize_negation(negations).set_index("phrase")
    expected = {"accha nahi": -0.2, "good nahi": 0, "not good": -0.4, "not accha": 0}
    assert actual["value"].to_dict() == pytest.approx(expected | {"across − within": 0.3}, abs=1e-6)
    assert (actual["sentences"] == len(study.NEGATION_FRAMES)).all()
