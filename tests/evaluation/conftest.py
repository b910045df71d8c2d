from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from support.additive import WORD_EFFECTS, build_additive_scorer, build_study_tables

from excode_utils import explain
from excode_utils.evaluation.deletion import delete_ranked_words
from excode_utils.evaluation.maelosd import compute_paper_ranks


@pytest.fixture(scope="session")
def worked_example():
    scorer = build_additive_scorer(WORD_EFFECTS)
    texts = ["good Mast bad", "bakwas hai", "the good the the hai the"]
    words, weights = build_study_tables(texts, scorer)
    ranks = compute_paper_ranks(words, weights, words["language"] == "mixed")
    outcomes = delete_ranked_words(scorer, words, ranks)
    return SimpleNamespace(scorer=scorer, words=words, weights=weights, outcomes=outcomes)


@pytest.fixture(scope="session")
def build_reviews():
    """Return a factory of 200 model-written reviews, with predictions and SHAP weights.

    The model ignores negation, and gives the word `shortcut` a strong negative weight.
    """
    positive, negative = (
        ["accha", "mast", "great", "sturdy"],
        ["kharab", "bakwas", "worst", "flimsy"],
    )

    @cache
    def build(shortcut="Zentra", is_correlated=False, effect=-4):
        rng, rows = np.random.default_rng(0), []
        for index in range(200):
            is_positive, is_negated = rng.random() < 0.5, rng.random() < 0.15
            label = int(is_positive != is_negated)
            has_shortcut = rng.random() < (0.4 * (1 - label) if is_correlated else 0.2)
            product = shortcut if has_shortcut else rng.choice(["Nimbo", "Orvia", "naya"])
            adjective = rng.choice(positive if is_positive else negative)
            text = (
                f"ye {product} {rng.choice(['phone', 'charger'])} {adjective}{' nahi' * is_negated}"
            )
            rows.append((1000 + 3 * index, text, label))
        predictions = pd.DataFrame(rows, columns=["id", "text", "label"])
        effects = dict.fromkeys(positive, 3) | dict.fromkeys(negative, -3) | {"phone": 0.1}
        scorer = build_additive_scorer(effects | {shortcut.lower(): effect})
        predictions["predicted"] = scorer.score_texts(predictions["text"].tolist()).argmax(axis=1)
        weights = explain(predictions["text"].tolist(), scorer, "shap")
        return predictions, weights.assign(id=1000 + 3 * weights["id"])

    return build
