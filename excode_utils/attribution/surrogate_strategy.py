"""Estimation for expensive models: evaluate few, selected masks, and impute the rest."""

from collections.abc import Sequence

import numpy as np

from excode_utils.attribution.error_estimation import MaskSample
from excode_utils.attribution.gaussian_process import GaussianProcess
from excode_utils.attribution.links import Transform, is_saturated, select_link
from excode_utils.attribution.mask_design import (
    DESIGN_SIZE,
    build_mask_pool,
    compute_acquisition_order,
    get_design_masks,
)

MIN_OPTIMIZATION_COUNT = 96  # With fewer evaluations, fitted hyperparameters understate the error.
# The variance is multiplied by 1 + this / evaluations, since few residuals understate the error.
# The value gives about 95% coverage on a transformer's exact games.
SMALL_SAMPLE_CORRECTION = 36
# A further multiplier for saturated outputs. Without it, coverage on keyword rules is about 89%.
SATURATION_CORRECTION = 1.5


class SurrogateStrategy:
    """A `Strategy` that imputes the pool's scores with a Gaussian process."""

    def __init__(
        self,
        word_count: int,
        seed: int,
        scale: Transform,
        token_counts: Sequence[int] | None,
        evaluation_limit: int,
    ) -> None:
        self._pool, self._scale = build_mask_pool(word_count, seed), scale
        self._design = MaskSample(get_design_masks(word_count, seed))
        self._order = compute_acquisition_order(word_count, seed)
        self._process = GaussianProcess(word_count, token_counts)
        self._is_fitted = False
        # A fit's cost is cubic, so stop at half of the design masks if all of them are affordable.
        is_affordable = len(self._order) <= evaluation_limit
        count = len(self._order) // 2 if is_affordable else DESIGN_SIZE // 2
        self.masks = self._design.masks[self._order[:count]]

    def get_initial_count(self, effort: float) -> int:
        word_count = self._design.word_count
        count = np.clip(20 * word_count, 256, 768) * min(effort, 1)
        return int(max(count, MIN_OPTIMIZATION_COUNT, 2 * word_count))

    def get_next_count(self, count: int, error_ratio: float) -> int:
        # The variance falls about as count ** -1.4. Undershooting only costs another fit.
        return int(count * np.clip(error_ratio**0.7, 1.05, 2))

    def fit(self, logits: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        design, process, masks = self._design, self._process, self.masks[: len(logits)]
        self._indices, self._scores = self._order[: len(logits)], self._scale(logits)
        if self._is_fitted:
            process.fit(masks, self._link.encode(logits), optimize=False)
        else:
            self._fit_prior(masks, logits)
        squared_residuals = (self._scores - self._link.decode(process.loo_predictions)) ** 2
        score_variance = design.smooth_by_size(masks.sum(axis=1), squared_residuals)
        score_variance[self._indices] = 0
        # The first term is the error on the design masks, and the second that on all other masks.
        self._variance = (1 + SMALL_SAMPLE_CORRECTION / len(masks)) * (
            self._estimate_posterior_variance(squared_residuals)
            + design.propagate_variance(design.unsampled_fraction[:, None] * score_variance)
        )
        if is_saturated(logits):
            self._variance *= SATURATION_CORRECTION
        scores = self.impute_scores(len(design.masks))
        return self._variance, design.compute_allowed_error(scores, score_variance, tolerance)

    def _fit_prior(self, masks: np.ndarray, logits: np.ndarray) -> None:
        """Select the link, fit the hyperparameters, and cache the weights' prior covariance."""

        def predict_loo(targets: np.ndarray) -> np.ndarray:
            self._process.fit(masks, targets, optimize=False)
            return self._process.loo_predictions

        self._link = select_link(logits, self._scale, predict_loo)
        self._process.fit(masks, self._link.encode(logits), len(masks) >= MIN_OPTIMIZATION_COUNT)
        self._maps = np.concatenate(self._design.maps)
        self._covariance = self._process.compute_projected_covariance(
            self._maps, self._design.masks
        )
        self._is_fitted = True

    def _estimate_posterior_variance(self, squared_residuals: np.ndarray) -> np.ndarray:
        """Return the weights' posterior variance in units of the scores, (method, word, class).

        Each weight's variance is rescaled by the ratio of the observed to the expected squared
        leave-one-out residuals, weighted by each evaluation's influence on that weight. This
        corrects for a misspecified kernel and for the slope of the link.
        """
        precision, covariance = self._process.precision_matrix, self._covariance[:, self._indices]
        coefficients = self._coefficients = covariance @ precision
        prior_variance = (self._covariance * self._maps).sum(axis=1)
        posterior_variance = (prior_variance - (coefficients * covariance).sum(axis=1)).clip(0)
        influence = (coefficients - self._maps[:, self._indices]) ** 2
        expected = influence @ (1 / precision.diagonal())
        variance = (posterior_variance / expected)[:, None] * (influence @ squared_residuals)
        return variance.reshape(2, self._design.word_count, -1)

    def propagate_variance(self, score_variance: np.ndarray) -> np.ndarray:
        return (self._coefficients**2 @ score_variance).reshape(self._variance.shape)

    def impute_scores(self, count: int) -> np.ndarray:
        """Return the scores of the pool's first `count` masks, evaluated or else predicted."""
        scores = self._link.decode(self._process.predict(self._pool[:count]))
        scores[self._indices] = self._scores
        return scores

    def compute_weights(self) -> tuple[np.ndarray, np.ndarray]:
        pool, scores = MaskSample(self._pool), self.impute_scores(len(self._pool))
        return pool.maps @ scores, self._variance + pool.estimate_sampling_variance(scores)
