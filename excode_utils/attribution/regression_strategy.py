"""Estimation for cheap models: plain regression on a random sample, with a control variate."""

import numpy as np

from excode_utils.attribution.error_estimation import MaskSample
from excode_utils.attribution.links import Transform, select_link
from excode_utils.attribution.mask_design import build_mask_pool

MIN_REFERENCE_SIZE = 8192
REFERENCE_FACTOR = 8
MAX_CONTROL_VARIATE_WORDS = 170  # Beyond this, the ridge regression costs more than it saves.


class RegressionStrategy:
    """A `Strategy` that applies the linear maps to a prefix of the pool.

    A ridge regression on the kept words serves as a control variate. Its weights are computed on a
    larger reference sample, which needs no evaluations, so only its residuals add sampling error.
    The estimate is consistent however badly the ridge regression fits.
    """

    def __init__(self, word_count: int, seed: int, scale: Transform) -> None:
        self.masks, self._scale = build_mask_pool(word_count, seed), scale
        self._reference: MaskSample | None = None

    def get_initial_count(self, effort: float) -> int:
        word_count = self.masks.shape[1]
        return max(512, min(24 * word_count, 4096), 8 * word_count)

    def get_next_count(self, count: int, error_ratio: float) -> int:
        return 2 * int(count * np.clip(1.1 * error_ratio, 1.25, 4) / 2)

    def fit(self, logits: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        count, scores = len(logits), self._scale(logits)
        size = min(max(MIN_REFERENCE_SIZE, REFERENCE_FACTOR * count), len(self.masks))
        if self.masks.shape[1] > MAX_CONTROL_VARIATE_WORDS:
            size = count
        if self._reference is None or len(self._reference.masks) != size:
            self._reference = MaskSample(self.masks[:size])
        reference = self._reference
        sample = self._sample = reference if count == size else MaskSample(self.masks[:count])
        if count == size:
            imputed, score_variance = scores, np.zeros_like(scores)
            self._weights = sample.maps @ scores
            self._variance = sample.estimate_sampling_variance(scores)
        else:
            imputed, loo_scores = self._fit_control_variate(reference.masks, logits)
            self._weights = reference.maps @ imputed + sample.maps @ (scores - imputed[:count])
            self._variance = reference.estimate_sampling_variance(imputed)
            self._variance += sample.estimate_sampling_variance(scores - loo_scores)
            score_variance = reference.smooth_by_size(sample.sizes, (scores - loo_scores) ** 2)
        return self._variance, reference.compute_allowed_error(imputed, score_variance, tolerance)

    def _fit_control_variate(
        self, masks: np.ndarray, logits: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the predicted scores of `masks`, and the leave-one-out scores of the sample."""
        # Each word has a constant effect, and one that is normalised by the number of kept words.
        norms = (masks.sum(axis=1, keepdims=True) + 1) ** -0.5
        features = np.hstack([masks, masks * norms, norms ** np.arange(3)])
        training = features[: len(logits)]
        solver = (
            np.linalg.inv(training.T @ training + 1e-3 * np.eye(training.shape[1])) @ training.T
        )
        leverages = np.einsum("mf,fm->m", training, solver)[:, None]

        def predict(rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
            mean = targets.mean(axis=0)  # Centring keeps the ridge from shrinking a constant.
            return mean + rows @ (solver @ (targets - mean))

        def predict_loo(targets: np.ndarray) -> np.ndarray:
            return targets - (targets - predict(training, targets)) / (1 - leverages)

        link = select_link(logits, self._scale, predict_loo)
        targets = link.encode(logits)
        return link.decode(predict(features, targets)), link.decode(predict_loo(targets))

    def propagate_variance(self, score_variance: np.ndarray) -> np.ndarray:
        return self._sample.propagate_variance(score_variance)

    def compute_weights(self) -> tuple[np.ndarray, np.ndarray]:
        return self._weights, self._variance
