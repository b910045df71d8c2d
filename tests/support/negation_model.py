"""A cheap classifier with negation, for the import path `support.negation_model:model`."""

from zlib import crc32

import numpy as np
from scipy.special import softmax

WORD_EFFECTS = {"accha": 3, "good": 3, "mast": 3, "bakwas": -3, "bad": -3}


class NegationModel:
    classes_ = ("negative", "neutral", "positive")

    def predict_proba(self, texts):
        scores = []
        for text in texts:
            words = text.lower().split()
            score = sum(WORD_EFFECTS.get(w) or crc32(w.encode()) % 100 / 100 - 0.5 for w in words)
            scores.append(-score if {"nahi", "not"} & set(words) else score)
        return softmax(np.outer(scores, [-1, 0, 1]) + np.array([0, 0.3, 0]), axis=1)


model = NegationModel()
