"""Baseline attribution methods. Each returns weights of shape (word, class)."""

from collections.abc import Callable

import numpy as np

from excode_utils.inference.scorer import SCALES, Scorer
from excode_utils.tokenization import Sentence


def compute_leave_one_out(
    scorer: Scorer, sentence: Sentence, class_indices: list[int], scale: str, seed: int
) -> np.ndarray:
    """Compute the decrease in the score when each word alone is deleted."""
    texts = [sentence.text, *(sentence.delete([position]) for position in range(len(sentence)))]
    scores = SCALES[scale](scorer.score_texts(texts))
    return (scores[0] - scores[1:])[:, class_indices]


def compute_integrated_gradients(
    scorer: Scorer, sentence: Sentence, class_indices: list[int], scale: str, seed: int
) -> np.ndarray:
    """Compute integrated gradients. torch and captum are imported only here."""
    from excode_utils.attribution.gradients import integrate_gradients

    return integrate_gradients(scorer, sentence, class_indices, scale)


BASELINE_METHODS: dict[str, Callable[[Scorer, Sentence, list[int], str, int], np.ndarray]] = {
    "leave-one-out": compute_leave_one_out,
    "integrated-gradients": compute_integrated_gradients,
}
