"""LIME and SHAP from shared model evaluations, as a pure function of masks and logits."""

from collections.abc import Sequence
from itertools import compress
from typing import Protocol

import numpy as np

from excode_utils.attribution.error_estimation import NEGLIGIBLE_VARIANCE, compute_error_ratio
from excode_utils.attribution.linear_maps import compute_weight_maps, enumerate_masks
from excode_utils.attribution.links import Transform
from excode_utils.attribution.regression_strategy import RegressionStrategy
from excode_utils.attribution.results import WordWeights
from excode_utils.attribution.surrogate_strategy import SurrogateStrategy
from excode_utils.config import BUILTIN_METHODS, DEFAULT_TOLERANCE, ExplanationConfig
from excode_utils.inference.scorer import SCALES

EXACT_WORD_LIMIT = 9
# Without `max_evaluations`, this ends the estimate for a model whose weights are all noise. It is
# raised in proportion to 1 / tolerance² for a tolerance below the default.
DEFAULT_EVALUATION_LIMIT = 2**14


class Strategy(Protocol):
    """Estimates the weights from the logits of a prefix of `masks`.

    Attributes:
        masks: All masks that it can use, in order, (mask, word). The first two are empty and full.
    """

    masks: np.ndarray

    def get_initial_count(self, effort: float) -> int:
        """Return the first prefix length; `effort` is (default tolerance / tolerance)²."""

    def get_next_count(self, count: int, error_ratio: float) -> int:
        """Return the prefix length after `count` gave `error_ratio` times the allowed variance."""

    def fit(self, logits: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the variance (method, word, class) and the allowed error (method, class)."""

    def propagate_variance(self, score_variance: np.ndarray) -> np.ndarray:
        """Return the weights' variance for independent errors (mask, class) in the last `fit`."""

    def compute_weights(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights and their variance after the last `fit`, (method, word, class)."""


class ExactStrategy:
    """A `Strategy` that evaluates every mask."""

    def __init__(self, word_count: int, scale: Transform) -> None:
        masks = enumerate_masks(word_count)
        self.masks, self._scale = np.concatenate([masks[:1], masks[:0:-1]]), scale

    def get_initial_count(self, effort: float) -> int:
        return len(self.masks)

    def get_next_count(self, count: int, error_ratio: float) -> int:
        return len(self.masks)

    def fit(self, logits: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        self._maps = compute_weight_maps(self.masks) if self.masks.size else np.empty((2, 0, 1))
        self._weights = self._maps @ self._scale(logits)
        return np.zeros_like(self._weights), np.ones((2, logits.shape[1]))

    def propagate_variance(self, score_variance: np.ndarray) -> np.ndarray:
        return self._maps**2 @ score_variance

    def compute_weights(self) -> tuple[np.ndarray, np.ndarray]:
        return self._weights, np.zeros_like(self._weights)


class Estimator:
    """Estimates one text's weights. Until `is_finished`, pass the logits for `ask()` to `tell`.

    Args:
        word_count: The number of words in the text.
        config: The seed, scale, tolerance and `max_evaluations`.
        target_class_indices: The classes that must meet the tolerance; None for the predicted one.
        token_counts: The number of tokens in each word; one by default.
        is_cheap: Whether evaluations cost less than a Gaussian process would. It is ignored if
            `max_evaluations` is set.

    Attributes:
        masks: The distinct masks evaluated so far, (mask, word).
        logits: Their logits, (mask, class).
        predicted_index: The class predicted for the full mask, after the first `tell`.
        target_class_indices: The classes that must meet the tolerance, after the first `tell`.
        is_converged: Whether the estimated error is within the tolerance.
        rounding_variance: The variance of one score in reduced precision, (class,).
        rounding_fraction: The largest part of a method's variance that is due to such scores.
    """

    def __init__(
        self,
        word_count: int,
        config: ExplanationConfig,
        *,
        target_class_indices: Sequence[int] | None = None,
        token_counts: Sequence[int] | None = None,
        is_cheap: bool = False,
    ) -> None:
        self.word_count, self._config, self._targets = word_count, config, target_class_indices
        self.is_finished = self.is_converged = False
        self._scale, effort = SCALES[config.scale], (DEFAULT_TOLERANCE / config.tolerance) ** 2
        self._limit = config.max_evaluations or 2 * int(
            DEFAULT_EVALUATION_LIMIT * max(effort, 1) / 2
        )
        self._logits_by_mask: dict[bytes, np.ndarray] = {}
        self._rounded_keys: set[bytes] = set()
        self.rounding_variance: np.ndarray | float = 0.0
        self.rounding_fraction = 0.0
        self._noise_variance: np.ndarray | float = 0.0
        self._strategy: Strategy
        if word_count <= EXACT_WORD_LIMIT and 2**word_count <= self._limit:
            self._strategy = ExactStrategy(word_count, self._scale)
        elif is_cheap and config.max_evaluations is None:
            self._strategy = RegressionStrategy(word_count, config.seed, self._scale)
        else:
            self._strategy = SurrogateStrategy(
                word_count, config.seed, self._scale, token_counts, self._limit
            )
        self._request(self._strategy.get_initial_count(effort))

    def _request(self, count: int) -> None:
        self.masks = self._strategy.masks[: min(count, self._limit)]
        self._keys = [mask.tobytes() for mask in self.masks]
        self._pending = [i for i, key in enumerate(self._keys) if key not in self._logits_by_mask]

    def ask(self) -> np.ndarray:
        """Return the masks to evaluate next, (mask, word). No mask is requested twice."""
        return self.masks[self._pending]

    def tell(self, logits: np.ndarray, is_rounded: Sequence[bool] = ()) -> None:
        """Accept the logits (mask, class) for the masks from `ask`.

        Args:
            is_rounded: For each mask, whether its scores have `rounding_variance`; none by default.
        """
        keys = [self._keys[index] for index in self._pending]
        self._logits_by_mask.update(zip(keys, logits, strict=True))
        self._rounded_keys.update(compress(keys, is_rounded))
        self.logits = np.array([self._logits_by_mask[key] for key in self._keys])
        self.predicted_index = int(self.logits[min(1, self.word_count)].argmax())
        self.target_class_indices = list(self._targets or [self.predicted_index])
        variance, allowed_error = self._strategy.fit(self.logits, self._config.tolerance)
        if self._rounded_keys:
            variance = self._add_rounding_variance(variance)
        error_ratio = compute_error_ratio(variance, allowed_error, self.target_class_indices)
        self.is_converged, count = error_ratio <= 1, len(self.masks)
        if self.is_converged or count == self._limit:
            self.is_finished = True
        elif count < len(self._strategy.masks):
            self._request(self._strategy.get_next_count(count, error_ratio))
        elif isinstance(self._strategy, SurrogateStrategy) and 2 * count <= self._limit:
            # The surrogate has had half of the design masks. Continue from all of them.
            self._strategy = RegressionStrategy(self.word_count, self._config.seed, self._scale)
            self._limit -= self._limit % 2  # Its masks come in pairs.
            self._request(2 * count)
        else:
            self.is_finished = True

    def _add_rounding_variance(self, variance: np.ndarray) -> np.ndarray:
        is_rounded = [key in self._rounded_keys for key in self._keys]
        rounding = self._strategy.propagate_variance(np.outer(is_rounded, self.rounding_variance))
        total = (variance + rounding).sum(axis=1) + NEGLIGIBLE_VARIANCE
        self.rounding_fraction = compute_error_ratio(rounding, total, self.target_class_indices)
        self._noise_variance = rounding
        return variance + rounding

    def add_noise_variance(self, variance: np.ndarray) -> None:
        """Once finished, add a nondeterministic model's `variance`, (method, word, class)."""
        self._noise_variance = self._noise_variance + variance
        _, shap_weights = self._strategy.compute_weights()[0][..., self.target_class_indices]
        _, shap_variance = variance[..., self.target_class_indices]
        allowed_error = self._config.tolerance**2 * (shap_weights**2).sum(axis=0)
        self.is_converged &= bool((shap_variance.sum(axis=0) <= allowed_error).all())

    def compute_weights(self) -> dict[str, WordWeights]:
        """Return each built-in method's weights for every class."""
        weights, variance = self._strategy.compute_weights()
        stderr = np.sqrt(variance + self._noise_variance)
        return {
            method: WordWeights(weights[index], stderr[index])
            for index, method in enumerate(BUILTIN_METHODS)
        }
