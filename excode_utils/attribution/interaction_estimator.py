"""Pairwise interactions from the evaluations of LIME and SHAP, and as few more as necessary."""

from collections.abc import Sequence
from functools import lru_cache
from math import comb

import numpy as np

from excode_utils.attribution.error_estimation import NEGLIGIBLE_VARIANCE
from excode_utils.attribution.gaussian_process import GaussianProcess
from excode_utils.attribution.interaction_index import (
    compute_interaction_indices,
    compute_mask_coefficients,
    estimate_sampling_variance,
    propagate_score_variance,
)
from excode_utils.attribution.links import Link, Transform, select_link
from excode_utils.attribution.mask_design import FIXED_COST, build_mask_pool
from excode_utils.attribution.surrogate_strategy import (
    MIN_OPTIMIZATION_COUNT,
    SMALL_SAMPLE_CORRECTION,
)
from excode_utils.config import DEFAULT_TOLERANCE, ExplanationConfig
from excode_utils.inference.scorer import SCALES

TOLERANCE_FACTOR = 3  # The allowed relative error of the interactions is this times `tolerance`.
# At the default tolerance, masks are added until a text has this many for each pair, within bounds.
EVALUATIONS_PER_PAIR, MIN_BUDGET, MAX_BUDGET = 5, 600, 3000
MAX_TRAINING_COUNT = 3000  # A fit's cost is cubic. Further evaluations only replace predictions.
DRAW_COUNT = 48  # Posterior draws behind each standard error.
# Beyond this length the posterior understates the error, so the variance grows in proportion.
CALIBRATED_WORD_COUNT, MAX_LENGTH_CORRECTION = 14, 1.8
SLOPE_STEP = 0.5  # Of the link's finite differences, in standard deviations of its inputs.


@lru_cache(maxsize=8)
def build_interaction_pool(word_count: int, seed: int) -> np.ndarray:
    """Return the mask pool with all masks within two words of empty or full, (mask, word).

    The masks are in the order in which to add them: by decreasing variance for each unit of cost.
    """
    identity = np.eye(word_count, dtype=bool)
    first, second = np.triu_indices(word_count)
    small = identity[first] | identity[second]
    masks = np.concatenate([build_mask_pool(word_count, seed), small, ~small])
    masks = masks[np.sort(np.unique(_pack_masks(masks), return_index=True)[1])]
    masks = masks[np.random.default_rng(seed).permutation(len(masks))]
    gains = np.empty(word_count + 1)
    for size in range(word_count + 1):
        pair_counts = comb(word_count - size, 2), size * (word_count - size), comb(size, 2)
        leverage = compute_mask_coefficients(word_count, size) ** 2 @ pair_counts
        # A surrogate's residual variance falls about as 1 / size.
        gains[size] = leverage / (size + 1) / (size + FIXED_COST)
    return masks[np.argsort(-gains[masks.sum(axis=1)], kind="stable")]


def _pack_masks(masks: np.ndarray) -> np.ndarray:
    """Return one sortable value for each mask."""
    packed = np.ascontiguousarray(np.packbits(masks, axis=1))
    return packed.view(f"V{packed.shape[1]}").ravel()


class InteractionEstimator:
    """Estimates one text's interactions. Until `is_finished`, pass `ask()`'s logits to `tell`.

    Args:
        masks: The distinct masks that `Estimator` evaluated, (mask, word), with at least 2 words.
        logits: Their logits, (mask, class).
        config: The seed, scale, tolerance and `max_evaluations`, which counts `masks` too.
        class_indices: The classes to explain.
        token_counts: The number of tokens in each word; one by default.
        is_cheap: Whether evaluating the whole pool costs less than a Gaussian process would. It is
            ignored if `max_evaluations` is set.

    Attributes:
        masks: The masks evaluated so far.
        logits: Their logits.
        weights: The current estimate, (pair, class in `class_indices`).
        variance: Its variance, of the same shape.
        is_limited: Whether `max_evaluations` ended the estimate early.
    """

    def __init__(
        self,
        masks: np.ndarray,
        logits: np.ndarray,
        config: ExplanationConfig,
        class_indices: Sequence[int],
        token_counts: Sequence[int] | None = None,
        is_cheap: bool = False,
    ) -> None:
        self.masks, self.logits, self._config = masks, logits, config
        word_count, self._class_indices = masks.shape[1], list(class_indices)
        self._pool = build_interaction_pool(word_count, config.seed)
        index_by_key = {key: i for i, key in enumerate(_pack_masks(self._pool).tolist())}
        self._indices = np.array([index_by_key[key] for key in _pack_masks(masks).tolist()])
        budget = np.clip(EVALUATIONS_PER_PAIR * comb(word_count, 2), MIN_BUDGET, MAX_BUDGET)
        budget = int(budget * (DEFAULT_TOLERANCE / config.tolerance) ** 2)
        # LIME and SHAP skip most two-word masks, which are short and decide much of the error.
        is_evaluated_pair = masks.sum(axis=1) == 2
        minimum = len(masks) + comb(word_count, 2) - int(is_evaluated_pair.sum())
        self._budget = min(max(budget, minimum), len(self._pool))
        self._process = GaussianProcess(word_count, token_counts)
        self._link: Link | None = None
        if is_cheap and config.max_evaluations is None and len(masks) < len(self._pool):
            self.is_finished, self._pending = False, self._find_unevaluated()
        else:
            self._update()

    def ask(self) -> np.ndarray:
        """Return the masks to evaluate next, (mask, word). None of them was evaluated before."""
        return self._pool[self._pending]

    def tell(self, logits: np.ndarray) -> None:
        """Accept the logits (mask, class) for the masks from `ask`."""
        self._indices = np.concatenate([self._indices, self._pending])
        self.masks, self.logits = self._pool[self._indices], np.concatenate([self.logits, logits])
        self._update()

    def add_noise_variance(self, score_variance: np.ndarray) -> None:
        """Once finished, add a nondeterministic model's variance of one score, (class,)."""
        variance = np.zeros((len(self._pool), len(self._class_indices)))
        variance[self._indices] = score_variance[self._class_indices]
        self.variance: np.ndarray = self.variance + propagate_score_variance(self._pool, variance)

    def _find_unevaluated(self) -> np.ndarray:
        return np.delete(np.arange(len(self._pool)), self._indices)

    def _scale(self, logits: np.ndarray) -> np.ndarray:
        return SCALES[self._config.scale](logits)

    def _update(self) -> None:
        """Compute the estimate, and select the next masks if its error is too large."""
        count, config = len(self.masks), self._config
        if count == len(self._pool):
            scores = np.empty((count, len(self._class_indices)))
            variance: np.ndarray | float = 0.0
        else:
            scores, variance = self._impute_scores()
        scores[self._indices] = self._scale(self.logits)[:, self._class_indices]
        self.weights = compute_interaction_indices(self._pool, scores)
        self.variance = variance + estimate_sampling_variance(self._pool, scores)

        allowed_error = (TOLERANCE_FACTOR * config.tolerance * self.weights) ** 2
        error_ratio = (self.variance.sum(0) / (allowed_error + NEGLIGIBLE_VARIANCE).sum(0)).max()
        # A fit is costly, so each step adds at least a fifth.
        next_count = min(int(count * np.clip(error_ratio**0.6, 1.2, 4)) + 1, self._budget)
        is_needed = bool(error_ratio > 1) and next_count > count
        next_count = min(next_count, config.max_evaluations or next_count)
        self.is_finished = not is_needed or next_count <= count
        self.is_limited = is_needed and self.is_finished
        self._pending = self._find_unevaluated()[: 0 if self.is_finished else next_count - count]

    def _impute_scores(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the pool's predicted scores, and the variance that their errors cause."""
        process, pool, classes = self._process, self._pool, self._class_indices
        masks, logits = self.masks[:MAX_TRAINING_COUNT], self.logits[:MAX_TRAINING_COUNT]
        if self._link is None:
            self._link = self._fit_prior(masks, logits)
        else:
            process.fit(masks, self._link.encode(logits), optimize=False)
        decode, predictions = self._link.decode, process.predict(pool)

        # Rescale the posterior at each mask size by the ratio of the observed to the expected
        # squared leave-one-out residuals. This corrects for a misspecified kernel.
        step = self._link.encode(logits).std() * SLOPE_STEP + 1e-9
        residuals = (self._scale(logits) - decode(process.loo_predictions))[:, classes]
        loo_slopes = _compute_slopes(decode, process.loo_predictions, step)[:, classes]
        expected = loo_slopes**2 / process.precision_matrix.diagonal()[:, None]
        word_count = pool.shape[1]
        distances = abs(np.arange(word_count + 1)[:, None] - masks.sum(axis=1))
        kernel = np.exp(-distances / (0.1 * word_count))
        ratios = kernel @ residuals**2 / (kernel @ expected + np.finfo(float).tiny)
        scales = _compute_slopes(decode, predictions, step)[:, classes]
        scales *= np.sqrt(ratios)[pool.sum(axis=1)]
        scales[self._indices] = 0

        errors = process.sample_errors(pool, DRAW_COUNT, self._config.seed)
        variance = np.column_stack(
            [
                np.square(compute_interaction_indices(pool, errors * scale[:, None])).mean(axis=1)
                for scale in scales.T
            ]
        )
        factor = 1 + SMALL_SAMPLE_CORRECTION / len(masks)
        factor *= np.clip(word_count / CALIBRATED_WORD_COUNT, 1, MAX_LENGTH_CORRECTION)
        return decode(predictions)[:, classes], factor * variance

    def _fit_prior(self, masks: np.ndarray, logits: np.ndarray) -> Link:
        """Select the link, and fit the surrogate with its hyperparameters."""

        def predict_loo(targets: np.ndarray) -> np.ndarray:
            self._process.fit(masks, targets, optimize=False)
            return self._process.loo_predictions

        link = select_link(logits, self._scale, predict_loo)
        self._process.fit(masks, link.encode(logits), len(masks) >= MIN_OPTIMIZATION_COUNT)
        return link


def _compute_slopes(decode: Transform, targets: np.ndarray, step: float) -> np.ndarray:
    """Return the norm of each score's finite-difference gradient in `targets`, (mask, class)."""
    squared_norms = np.zeros_like(targets)
    for shift in step * np.eye(targets.shape[1]):
        squared_norms += (decode(targets + shift) - decode(targets - shift)) ** 2
    return np.sqrt(squared_norms) / (2 * step)
