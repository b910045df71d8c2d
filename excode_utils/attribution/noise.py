"""Measure the noise of a nondeterministic model, such as a sampled LLM, by repeated evaluation."""

import numpy as np

from excode_utils.attribution.error_estimation import MaskSample
from excode_utils.attribution.estimator import Estimator
from excode_utils.attribution.mask_design import get_design_masks
from excode_utils.config import ExplanationConfig
from excode_utils.inference.scorer import SCALES, Scorer, compute_probabilities
from excode_utils.tokenization import Sentence

DETECTION_COUNT = 2
REPLICATE_PAIR_COUNT = 48
ROUNDING_THRESHOLD = 1e-5  # Batching alone can change a float32 probability by less than this.


def estimate_noise_variance(
    scorer: Scorer, sentence: Sentence, estimator: Estimator, config: ExplanationConfig
) -> np.ndarray | None:
    """Return the variance that the model's noise adds to the weights, (method, word, class).

    Returns None if the model repeats its outputs, or `max_evaluations` leaves too few to tell.
    """
    remaining = (config.max_evaluations or np.inf) - len(estimator.masks) - DETECTION_COUNT
    pair_count = int(min(REPLICATE_PAIR_COUNT, remaining / 2))
    if pair_count < 1:
        return None

    def evaluate_again(indices: np.ndarray) -> np.ndarray:
        return scorer.rescore_texts([sentence.keep(mask) for mask in estimator.masks[indices]])

    # Saturated outputs can hide noise, so repeat the masks with the least confident predictions.
    probabilities = compute_probabilities(estimator.logits)
    indices = probabilities.max(axis=1).argsort(kind="stable")[:DETECTION_COUNT]
    differences = compute_probabilities(evaluate_again(indices)) - probabilities[indices]
    if abs(differences).max() < ROUNDING_THRESHOLD:
        return None

    # The noise may depend on the score, so replicate across its range and interpolate.
    scale, target = SCALES[config.scale], estimator.target_class_indices[0]
    scores = scale(estimator.logits)[:, target]
    ranks = np.linspace(0, len(scores) - 1, pair_count).round().astype(int)
    indices = scores.argsort(kind="stable")[ranks]
    variances = (scale(evaluate_again(indices)) - scale(evaluate_again(indices))) ** 2 / 2
    kernel = np.exp(-abs(scores[:, None] - scores[indices]) / (0.2 * np.ptp(scores) + 1e-12))
    variances = kernel @ variances / kernel.sum(axis=1, keepdims=True)

    design = MaskSample(get_design_masks(len(sentence), config.seed))
    variances = design.smooth_by_size(estimator.masks.sum(axis=1), variances)
    # A design mask represents several masks of its size, whose noise averages out.
    return design.propagate_variance((1 - design.unsampled_fraction)[:, None] * variances)
