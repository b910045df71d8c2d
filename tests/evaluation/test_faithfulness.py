from itertools import combinations

import pandas as pd
import pytest
from scipy.special import expit
from support.additive import WORD_EFFECTS, build_additive_scorer, build_study_tables

from excode_utils.evaluation import faithfulness
from excode_utils.evaluation.deletion import delete_ranked_words
from excode_utils.inference.scorer import Scorer, compute_log_odds
from excode_utils.tokenization import Sentence


@pytest.mark.parametrize("words", [3, 8, 13])
def test_best_deletion_matches_brute_force(lexicon_model, words):
    text = "yaar khana nahi accha tha par gaane mast the aur day bakwas hai"
    scorer, sentence = Scorer(lexicon_model), Sentence(" ".join(text.split()[:words]))
    before = scorer.score_texts([sentence.text])[0]

    def compute_changes(subsets):
        return abs(
            compute_log_odds(scorer.score_texts([sentence.delete(s) for s in subsets]))
            - compute_log_odds(before)
        )[:, before.argmax()]

    for n, best in enumerate(faithfulness.search_best_deletions(scorer, sentence), 1):
        all_changes = compute_changes(combinations(range(words), min(n, words)))
        assert compute_changes([best])[0] >= all_changes.max() * (1 if words <= 10 else 0.9) - 1e-9


def test_scores_are_normalized_between_random_and_upper_bound():
    scorer = build_additive_scorer(WORD_EFFECTS)
    words, _ = build_study_tables(
        ["the hai good the mast the the", "the the mast the the hai"] * 3, scorer
    )
    words["worst"] = -words["shap"]
    ranks = faithfulness.build_sentence_rankings(words, ["lime", "shap", "worst"], seed=0)
    outcomes = faithfulness.append_upper_bound(
        scorer, words, delete_ranked_words(scorer, words, ranks)
    )
    scores = faithfulness.normalize_deletion_scores(outcomes).set_index("method")["value"]
    assert scores["shap"] == pytest.approx(1)
    assert scores["worst"] < 0
    differences = faithfulness.compute_paired_differences(outcomes, "shap", "worst").set_index("n")
    assert differences.loc["1", ["value", "sentences"]].tolist() == pytest.approx([3, 6])


def test_sufficiency_and_comprehensiveness_worked_example():
    scorer = build_additive_scorer(WORD_EFFECTS)
    words, _ = build_study_tables(["good mast bad"], scorer)
    actual = (
        faithfulness.compute_faithfulness(scorer, words, ["shap"])
        .query("method == 'shap'")
        .set_index("measure")["value"]
    )
    assert actual["sufficiency"] == pytest.approx(expit(4) - expit([3, 5, 4, 4, 4]).mean())
    assert actual["comprehensiveness"] == pytest.approx(expit(4) - expit([1, -1, 0, 0, 0]).mean())


def test_agreement_matches_spearman():
    from scipy.stats import spearmanr

    a, b = [1, 2, 2, 5, 4.0], [2, 1, 4, 3, 5.0]
    words = pd.DataFrame({"id": 0, "length": 5, "a": a, "b": b})
    assert faithfulness.compute_agreement(words, [("a", "b")])["value"].tolist() == pytest.approx(
        [spearmanr(a, b)[0], 0]
    )
