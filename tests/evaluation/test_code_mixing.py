import numpy as np
import pandas as pd
import pytest
from support.additive import build_additive_scorer, build_study_tables

from excode_utils.evaluation import code_mixing, spelling
from excode_utils.evaluation.deletion import rank_words


def test_language_shares_and_switch_points(worked_example):
    words = worked_example.words.query("id == 0")
    shares = code_mixing.compute_weight_shares(words, words["language"]).set_index(
        ["group", "share"]
    )["value"]
    assert shares["mixed"][["words", "shap", "shap excess"]].tolist() == pytest.approx(
        [1 / 3, 1 / 2, 1 / 6]
    )
    assert code_mixing.classify_switch_points(words).tolist() == [
        "no switch",
        "switch point",
        "switch point",
    ]


def test_matched_deletion_is_unbiased_by_word_count():
    rng = np.random.default_rng(0)
    effect = {f"w{i}": rng.exponential() for i in range(2100)}
    scorer = build_additive_scorer({word: size / 2 for word, size in effect.items()})
    words, _ = build_study_tables(
        [" ".join(row) for row in np.reshape(list(effect), (-1, 7))], scorer
    )
    words["language"] = np.where(words["position"] < 6, "mixed", "english")

    def compute_difference():
        actual = code_mixing.summarize_matched_deletion(scorer, words)
        assert set(actual["n"]) == {1}
        return actual.query("method == 'shap' and language == 'mixed − english'").iloc[0]

    assert abs(compute_difference()["value"]) < 0.1  # Unmatched, the best of six would lead by 0.7.
    words["language"] = np.where(rank_words(words, words["shap"]) == 1, "english", "mixed")
    assert compute_difference()["high"] < -0.5


def test_monolingual_corpus_gives_empty_tables(worked_example):
    scorer, words = worked_example.scorer, worked_example.words.assign(language="english")
    assert code_mixing.summarize_matched_deletion(scorer, words).empty
    assert spelling.compute_survival_rates(spelling.evaluate_variants(scorer, words)).empty


def test_summary_by_mixing_index(worked_example):
    sentences = pd.DataFrame({"id": range(3), "label": [1, 1, None], "predicted": [1, 0, 1]})
    bands = code_mixing.summarize_by_mixing_index(
        worked_example.words, sentences, worked_example.outcomes
    ).set_index(["measure", "band"])["value"]
    assert bands["accuracy"].to_dict() == {"0 (one language)": 0, "20 to 35": 1}
    assert bands["SHAP MAELOSD", "up to 20"] == pytest.approx(2.4)
