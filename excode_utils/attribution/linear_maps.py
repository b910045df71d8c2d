"""LIME and SHAP as fixed linear maps from the scores of masks to word weights.

A mask is a boolean row that is True for each kept word; `masks` has shape (mask, word). Both
methods are weighted least-squares fits of `score ≈ intercept + mask · weights`, with different
kernels. Given every mask, the maps are exact. A sample is stratified by the number of kept words.
"""

import numpy as np

LIME_SAMPLES = 5000
LIME_KERNEL_WIDTH = 25
LIME_RIDGE = 1.0


def enumerate_masks(word_count: int) -> np.ndarray:
    """Return every mask, shape (2 ** word_count, word). Row m keeps word i if bit i of m is set."""
    return (np.arange(2**word_count)[:, None] >> np.arange(word_count) & 1).astype(bool)


def _compute_stratum_weights(masks: np.ndarray) -> np.ndarray:
    """Return the reciprocal of the number of masks of each mask's size."""
    sizes = masks.sum(axis=1)
    return 1 / np.bincount(sizes)[sizes]


def compute_lime_sample_counts(masks: np.ndarray) -> np.ndarray:
    """Return how often the lime package draws each mask on average; the full mask is drawn once."""
    return np.where(
        masks.all(axis=1), 1, (LIME_SAMPLES - 1) / masks.shape[1] * _compute_stratum_weights(masks)
    )


def compute_lime_kernel(masks: np.ndarray) -> np.ndarray:
    """Return each mask's similarity to the full mask, by the lime package's cosine kernel."""
    distance = 100 * (1 - np.sqrt(masks.mean(axis=1)))
    return np.exp(-0.5 * (distance / LIME_KERNEL_WIDTH) ** 2)


def compute_lime_map(masks: np.ndarray) -> np.ndarray:
    """Return the ridge regression from scores to LIME weights, shape (word, mask)."""
    sample_weights = compute_lime_sample_counts(masks) * compute_lime_kernel(masks)
    centred = masks - np.average(masks, axis=0, weights=sample_weights)
    weighted = centred.T * sample_weights
    return np.linalg.inv(weighted @ centred + LIME_RIDGE * np.eye(masks.shape[1])) @ weighted


def compute_shapley_kernel(masks: np.ndarray) -> np.ndarray:
    """Return each mask's weight in the Shapley regression; 0 for the empty and the full mask."""
    sizes = masks.sum(axis=1)
    size_products = sizes * (masks.shape[1] - sizes)
    return np.divide(
        _compute_stratum_weights(masks),
        size_products,
        out=np.zeros(len(masks)),
        where=size_products > 0,
    )


def compute_shap_map(masks: np.ndarray) -> np.ndarray:
    """Return the map from scores to Shapley values, which sum to full − empty: (word, mask)."""
    word_count = masks.shape[1]
    empty, fraction = ~masks.any(axis=1), masks.mean(axis=1)
    total_map = masks.all(axis=1) - empty.astype(float)
    # Each word gets an equal part of the total, plus a fitted deviation; the deviations sum to 0.
    centred = masks - fraction[:, None]
    weighted = centred.T * compute_shapley_kernel(masks)
    deviation_map = np.linalg.inv(weighted @ centred + 1 / word_count) @ weighted
    return (
        deviation_map
        + total_map / word_count
        - np.outer(deviation_map.sum(axis=1), empty)
        - np.outer(deviation_map @ fraction, total_map)
    )


def compute_weight_maps(masks: np.ndarray) -> np.ndarray:
    """Return the LIME and SHAP maps, stacked with shape (method, word, mask)."""
    return np.stack([compute_lime_map(masks), compute_shap_map(masks)])
