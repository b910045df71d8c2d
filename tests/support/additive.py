"""A classifier whose log-odds are a sum of word effects, so that metrics have closed forms."""

import numpy as np
import pandas as pd
from scipy.special import expit

from excode_utils import explain
from excode_utils.evaluation import maelosd
from excode_utils.inference.scorer import Scorer

WORD_EFFECTS = {"mast": 3, "good": 2, "hai": 0.5, "bad": -1, "bakwas": -4, "the": 0}
MIXED_WORDS = ["mast", "hai", "bakwas"]


def build_additive_scorer(word_effects):
    def predict(texts):
        probabilities = expit(
            [sum(word_effects.get(word, 0) for word in text.lower().split()) for text in texts]
        )
        return np.stack([1 - probabilities, probabilities], axis=1)

    return Scorer(predict)


def build_study_tables(
    texts, scorer, splits="test", transform=lambda weights: weights, exact=False
):
    """Explain `texts`; return the word table and the weights, after applying `transform`.

    With `exact`, both methods get the true effects from leave-one-out, which is much cheaper.
    """
    methods = ["leave-one-out"] if exact else ["lime", "shap"]
    weights = explain(texts, scorer, methods, labels=[0, 1], scale="log-odds")
    if exact:
        weights = pd.concat([weights.assign(method=m) for m in ("lime", "shap")], ignore_index=True)
    weights = transform(weights)
    sentences = pd.DataFrame({"id": range(len(texts)), "split": splits, "text": texts})
    words = maelosd.build_word_table(scorer, sentences, weights)
    words["language"] = np.where(words["word"].str.lower().isin(MIXED_WORDS), "mixed", "english")
    return words, weights
