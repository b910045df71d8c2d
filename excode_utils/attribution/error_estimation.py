"""The sampling error of the weights, and the error that a tolerance allows.

Axes: `method` is LIME and then SHAP. `scores` always has shape (mask, class).
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import comb

from excode_utils.attribution.linear_maps import (
    compute_lime_kernel,
    compute_lime_sample_counts,
    compute_shapley_kernel,
    compute_weight_maps,
)
from excode_utils.attribution.mask_design import ENUMERATED_WORD_LIMIT
from excode_utils.config import DEFAULT_TOLERANCE

KERNEL_EXPLAINER_SAMPLES = 2048
# Multipliers of the allowed squared error. SHAP should be within the tolerance on nearly every
# text, although the realised error varies. A package's error is compared as a mean, and needs a
# margin only where the pool is a sample, whose own error the stopping rule does not count.
SHAP_MARGIN, PACKAGE_MARGIN = 0.6, 0.8
MIN_LIME_TOLERANCE = 0.1  # As a fraction of `tolerance`; the package is exact on additive models.
NEGLIGIBLE_VARIANCE = 1e-12  # Of one weight: the order of float32 rounding in the model.


def compute_kernel_explainer_sampling(word_count: int) -> tuple[int, float]:
    """Return the smallest mask size that KernelExplainer samples, and its number of samples.

    It enumerates each smaller size, and the complements, since their share of samples covers them.
    """
    sample_count, size = KERNEL_EXPLAINER_SAMPLES + 2.0 * word_count, 1
    while 2 * size < word_count:
        sizes = np.arange(size, word_count - size + 1)
        kernel, mask_count = 1 / (sizes * (word_count - sizes)), comb(word_count, size)
        if sample_count * kernel[0] / kernel.sum() < mask_count:
            break
        sample_count, size = sample_count - 2 * mask_count, size + 1
    return size, sample_count


class MaskSample:
    """A prefix of the mask pool, with its linear maps.

    Attributes:
        masks: (mask, word), in complementary pairs.
        sizes: The number of kept words, (mask,).
        maps: From scores to weights, (method, word, mask).
        unsampled_fraction: The fraction of all masks of each mask's size that the sample lacks:
            the finite population correction, (mask,).
    """

    def __init__(self, masks: np.ndarray) -> None:
        self.masks, self.sizes, self.word_count = masks, masks.sum(axis=1), masks.shape[1]
        self.maps = compute_weight_maps(masks)
        population = comb(self.word_count, np.arange(self.word_count + 1))
        self.unsampled_fraction = (1 - np.bincount(self.sizes) / population).round(9)[self.sizes]

    @cached_property
    def _lime_weights(self) -> np.ndarray:
        return compute_lime_sample_counts(self.masks) * compute_lime_kernel(self.masks)

    @cached_property
    def _package_variance_factors(self) -> np.ndarray:
        """Return each squared residual's coefficient in the package's error, (method, mask)."""
        min_size, sample_count = compute_kernel_explainer_sampling(self.word_count)
        is_sampled = np.minimum(self.sizes, self.word_count - self.sizes) >= min_size
        kernel = compute_shapley_kernel(self.masks) * is_sampled
        lime_draws = compute_lime_sample_counts(self.masks) * (self.sizes < self.word_count)
        draws = np.stack([lime_draws, sample_count * kernel / (kernel.sum() or 1)])
        leverages = np.einsum("kwm,kwm->km", self.maps, self.maps)
        return np.divide(leverages, draws, out=np.zeros_like(draws), where=draws > 0)

    def _compute_residuals(self, scores: np.ndarray) -> np.ndarray:
        """Return the residuals of each method's regression, (method, mask, class)."""
        lime, shap = scores - self.masks @ (self.maps @ scores)
        lime -= self._lime_weights @ lime / self._lime_weights.sum()
        # Paired sampling cancels the part of SHAP's residual that two complements share.
        return np.stack([lime, (shap - shap[np.arange(len(shap)) ^ 1]) / 2**0.5])

    def propagate_variance(self, score_variance: np.ndarray) -> np.ndarray:
        """Return the weights' variance (method, word, class) for independent errors in scores."""
        return self.maps**2 @ score_variance

    def estimate_sampling_variance(self, scores: np.ndarray) -> np.ndarray:
        """Return the variance due to sampling the masks, (method, word, class)."""
        if not self.unsampled_fraction.any():
            return np.zeros((2, self.word_count, scores.shape[1]))
        squared_residuals = self._compute_residuals(scores) ** 2
        return self.propagate_variance(self.unsampled_fraction[:, None] * squared_residuals)

    def smooth_by_size(self, sizes: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the mean of `values`, observed at `sizes`, near each mask's size."""
        distances = abs(np.arange(self.word_count + 1)[:, None] - sizes)
        kernel = np.exp(-distances / (0.05 * self.word_count))
        return (kernel @ values / kernel.sum(axis=1, keepdims=True))[self.sizes]

    def compute_allowed_error(
        self, scores: np.ndarray, score_variance: np.ndarray, tolerance: float
    ) -> np.ndarray:
        """Return the allowed squared norm of the error, (method, class); see docs/speed.md.

        Args:
            scores: Evaluated or imputed scores.
            score_variance: The variance that imputation leaves out of `scores`, (mask, class).
        """
        squared_residuals = self._compute_residuals(scores) ** 2 + score_variance
        package = np.einsum("km,kmc->kc", self._package_variance_factors, squared_residuals)
        lime_package, shap_package = package * (tolerance / DEFAULT_TOLERANCE) ** 2
        lime_relative, shap_relative = tolerance**2 * ((self.maps @ scores) ** 2).sum(axis=1)
        lime, shap = lime_package, SHAP_MARGIN * shap_relative
        if self.word_count > ENUMERATED_WORD_LIMIT:
            lime = PACKAGE_MARGIN * lime_package
            shap = np.maximum(shap, PACKAGE_MARGIN * shap_package)
        lime = np.maximum(lime, MIN_LIME_TOLERANCE**2 * lime_relative)
        return np.stack([lime, shap]) + NEGLIGIBLE_VARIANCE * self.word_count


def compute_error_ratio(
    variance: np.ndarray, allowed_error: np.ndarray, class_indices: Sequence[int]
) -> float:
    """Return the largest ratio of expected to allowed squared error over methods and classes."""
    return float((variance.sum(axis=1) / allowed_error)[:, list(class_indices)].max())
