"""The pairwise Shapley interaction index as a linear map from the scores of masks.

For words i and j, it is the mean of f(S + i + j) − f(S + i) − f(S + j) + f(S), where the size of
the context S is uniform from 0 to n − 2, and S is uniform given its size. Pairs are always in the
order of `np.triu_indices(word_count, 1)`.
"""

from collections.abc import Iterator
from math import comb

import numpy as np


def compute_mask_coefficients(word_count: int, size: int) -> np.ndarray:
    """Return the coefficients of a mask of `size` words that keeps 0, 1 or 2 words of a pair."""
    return np.array(
        [
            (-1) ** kept_count / ((word_count - 1) * comb(word_count - 2, size - kept_count))
            if 0 <= size - kept_count <= word_count - 2
            else 0
            for kept_count in range(3)
        ]
    )


def _sum_over_masks(masks: np.ndarray, values: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Return Σ coefficients[mask_i + mask_j] · value for each pair, (pair, column)."""
    first, second = np.triu_indices(masks.shape[1], 1)
    neither, one, both = coefficients
    word_sums = masks.T @ values
    pair_sums = np.stack([((masks.T * column) @ masks)[first, second] for column in values.T], 1)
    return (
        neither * values.sum(axis=0)
        + (one - neither) * (word_sums[first] + word_sums[second])
        + (both - 2 * one + neither) * pair_sums
    )


def _iterate_strata(
    masks: np.ndarray, scores: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, float]]:
    """Yield the masks, values, coefficients and variance factor of each size up to n / 2.

    A mask and its complement have equal coefficients, so each value is the sum of their scores.
    """
    word_count, sizes = masks.shape[1], masks.sum(axis=1)
    for size in range(word_count // 2 + 1):
        # Taking complements reverses the lexicographic order.
        rows, complement_rows = (
            indices[np.lexsort(np.packbits(masks[indices], axis=1).T)]
            for indices in (np.flatnonzero(sizes == s) for s in (size, word_count - size))
        )
        stratum = masks[rows].astype(float)
        values = np.add(scores[rows], scores[complement_rows[::-1]], dtype=float)
        repeat_count = 2 if 2 * size == word_count else 1  # The middle size has both of a pair.
        coefficients = compute_mask_coefficients(word_count, size) / repeat_count
        population = comb(word_count, size)
        if len(stratum) < population:
            # An additive function contributes exactly 0 at sizes 2 to n − 2, so a linear fit is a
            # control variate. The fit uses `word_count` degrees of freedom.
            values -= stratum @ np.linalg.solve(stratum.T @ stratum, stratum.T @ values)
            coefficients *= population / (len(stratum) - word_count * (repeat_count == 1))
        yield stratum, values, coefficients, repeat_count * (1 - len(stratum) / population)


def compute_interaction_indices(masks: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return each pair's index, (pair, column), from `scores` (mask, column).

    Args:
        masks: Distinct masks, (mask, word), each with its complement. The result is exact if it
            has all masks. Otherwise it must have all of sizes 0 and 1, and a uniform sample of
            well over n masks of each other size.
    """
    return np.sum(
        [
            _sum_over_masks(stratum, values, coefficients)
            for stratum, values, coefficients, _ in _iterate_strata(masks, scores)
        ],
        axis=0,
    )


def propagate_score_variance(masks: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Return the indices' variance (pair, column) for independent errors in the scores."""
    word_count, sizes = masks.shape[1], masks.sum(axis=1)
    total = np.zeros((comb(word_count, 2), variance.shape[1]))
    for size, count in enumerate(np.bincount(sizes)):
        coefficients = compute_mask_coefficients(word_count, size) * (
            comb(word_count, size) / int(count)
        )
        stratum = masks[sizes == size].astype(float)
        total += _sum_over_masks(stratum, variance[sizes == size], coefficients**2)
    return total.clip(0)


def estimate_sampling_variance(masks: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the variance of `compute_interaction_indices` due to sampling, (pair, column)."""
    total = np.zeros((comb(masks.shape[1], 2), scores.shape[1]))
    for stratum, values, coefficients, factor in _iterate_strata(masks, scores):
        if factor:
            total += factor * _sum_over_masks(stratum, values**2, coefficients**2)
    return total.clip(0)
