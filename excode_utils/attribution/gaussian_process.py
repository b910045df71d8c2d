"""A Gaussian process over masks: the surrogate that predicts the outputs of unevaluated masks.

The kernel is a sum of five components, whose amplitudes are fitted to each text:

- word: a linear effect of each kept word, which is stronger when few words are kept;
- neighbour: the word's effect after one particular preceding word, or as the first word;
- position: its effect at one particular token position, since a deletion shifts later tokens;
- smooth: a rational quadratic kernel, with a fitted relevance (inverse length scale) for each word;
- nugget: variance that is independent between masks.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

NEIGHBOUR_BUCKETS = 6  # The preceding kept word: none, 1 to 4 positions back, or further back.
POSITION_BUCKETS = 16  # Token positions are taken modulo this.
MAX_CONTEXT_FEATURES = 1021  # A prime. In long texts, context features are hashed into this many.
BLOCK_ROWS = 512
MIN_NUGGET = 1e-3
OPTIMIZER_STEPS = 12
FOURIER_FEATURE_COUNT = 512

# Initial hyperparameters. An exponent scales an amplitude by a power of the number of kept words.
LOG_AMPLITUDES = {"neighbour": -1.5, "position": -2.3, "word": -0.3, "smooth": -0.2, "nugget": -2.3}
EXPONENTS = {"linear": -0.5, "smooth": -0.5, "nugget": -0.7}
_AMPLITUDES, _EXPONENTS, _RELEVANCES = slice(0, 5), slice(5, 8), slice(8, None)


class Features(NamedTuple):
    """The kernel's inputs for a set of masks."""

    linear: csr_array  # (mask, feature), with 3 × word entries a row: neighbour, position, word
    kernel_inputs: np.ndarray  # (mask, word + 1), for the smooth component
    smooth_amplitude: np.ndarray  # (mask,)
    nugget: np.ndarray  # (mask,)
    log_size: np.ndarray  # (mask,), the log of the number of kept words relative to half of them


class GaussianProcess:
    """Regression from the masks of one text to one or more outputs, such as class logits.

    Args:
        word_count: The number of words in the text.
        token_counts: The number of tokens in each word; one by default.
        dtype: The precision of kernel evaluations. Matrices are always inverted in float64.

    Attributes:
        precision_matrix: After `fit`, the inverse covariance of the training masks, (mask, mask).
        loo_predictions: After `fit`, the leave-one-out predictions, (mask, output).
    """

    def __init__(
        self, word_count: int, token_counts: Sequence[int] | None = None, dtype: type = np.float32
    ) -> None:
        self.word_count, self._dtype = word_count, dtype
        self._token_counts = np.array(token_counts or [1] * word_count, np.int32)
        log_relevances = [0.0] * (word_count + 1)  # For each word, and for the mask's size.
        self._parameters = np.array(
            [*LOG_AMPLITUDES.values(), *EXPONENTS.values(), *log_relevances]
        )

    def compute_features(self, masks: np.ndarray) -> Features:
        """Return the features of `masks` (mask, word) under the current hyperparameters."""
        parameters: np.ndarray = self._parameters.astype(self._dtype)
        amplitudes, relevances = np.exp(parameters[_AMPLITUDES]), np.exp(parameters[_RELEVANCES])
        log_size = np.log((masks.sum(axis=1, dtype=self._dtype) + 1) / (self.word_count / 2 + 1))
        linear_scale, smooth_scale, nugget_scale = np.exp(
            np.outer(parameters[_EXPONENTS], log_size)
        )
        scaled_masks = masks * (relevances[:-1] / self.word_count**0.5)

        positions = np.arange(self.word_count, dtype=np.int32)
        previous = np.full(masks.shape, -1, np.int32)
        np.maximum.accumulate(np.where(masks, positions, -1)[:, :-1], axis=1, out=previous[:, 1:])
        gaps = np.minimum(positions - previous, NEIGHBOUR_BUCKETS - 1) * (previous >= 0)
        offsets = (masks * self._token_counts).cumsum(axis=1, dtype=np.int32) % POSITION_BUCKETS
        stride = NEIGHBOUR_BUCKETS + POSITION_BUCKETS
        width = min(self.word_count * stride, MAX_CONTEXT_FEATURES)
        columns = np.empty((len(masks), 3, self.word_count), np.int32)
        columns[:, 0] = (stride * positions + gaps) % width
        columns[:, 1] = (stride * positions + NEIGHBOUR_BUCKETS + offsets) % width
        columns[:, 2] = width + positions
        values = (scaled_masks * linear_scale[:, None])[:, None] * amplitudes[:3, None]
        row_starts = np.arange(len(masks) + 1, dtype=np.int32) * 3 * self.word_count
        shape = len(masks), width + self.word_count
        return Features(
            csr_array((values.ravel(), columns.ravel(), row_starts), shape=shape),
            np.column_stack([scaled_masks, log_size * relevances[-1] / 2]),
            amplitudes[3] * smooth_scale,
            (amplitudes[4] * nugget_scale) ** 2 + MIN_NUGGET,
            log_size,
        )

    def compute_covariance(self, features: Features) -> np.ndarray:
        """Return the prior covariance, (mask, mask)."""
        linear = features.linear.toarray()
        covariance = _compute_kernel(features.kernel_inputs, features.kernel_inputs)
        covariance *= features.smooth_amplitude
        covariance *= features.smooth_amplitude[:, None]
        covariance += linear @ linear.T
        covariance += 1
        covariance[np.diag_indices_from(covariance)] += features.nugget
        return covariance

    def compute_projected_covariance(
        self, maps: np.ndarray, masks: np.ndarray, indices: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """Return `maps @ covariance(masks)[:, indices]` without storing the covariance.

        Args:
            maps: Linear functionals of the outputs of `masks`, (functional, mask).
        """
        maps, features = maps.astype(self._dtype), self.compute_features(masks)
        weighted_maps, inputs = maps * features.smooth_amplitude, features.kernel_inputs
        smooth = np.hstack(
            [weighted_maps @ _compute_kernel(inputs, block) for block in _split(inputs[indices])]
        )
        linear = features.linear.toarray()
        return (
            maps.sum(axis=1, keepdims=True)
            + (maps @ linear) @ linear[indices].T
            + smooth * features.smooth_amplitude[indices]
            + (maps * features.nugget)[:, indices]
        ).astype(float)

    def fit(self, masks: np.ndarray, logits: np.ndarray, optimize: bool = True) -> None:
        """Condition on `logits` (mask, output). With `optimize`, fit the hyperparameters first."""
        self._mean, self._scale = logits.mean(axis=0), logits.var(axis=0).mean() ** 0.5 + 1e-12
        targets = (logits - self._mean) / self._scale
        if optimize:
            count = min(max(384, 2 * self.word_count), 1024)
            self._optimize_hyperparameters(masks[-count:], targets[-count:])
        self._features = self.compute_features(masks)
        self.precision_matrix = _invert(self.compute_covariance(self._features))
        self._dual_coefficients = self.precision_matrix @ targets
        loo_residuals = self._dual_coefficients / self.precision_matrix.diagonal()[:, None]
        self.loo_predictions = logits - self._scale * loo_residuals

    def predict(self, masks: np.ndarray) -> np.ndarray:
        """Return the posterior mean at `masks`, (mask, output)."""
        return self._mean + self._scale * self._apply_kernel(masks, self._dual_coefficients)

    def sample_errors(self, masks: np.ndarray, count: int, seed: int) -> np.ndarray:
        """Return joint draws of `predict`'s error at unevaluated `masks`, (mask, draw).

        Each is a function from the prior, minus its prediction from the training masks (Matheron's
        rule). Their scale is that of `precision_matrix`, in which the outputs have variance 1.
        """
        rng, training = np.random.default_rng(seed), self._features

        def draw_normal(*shape: int) -> np.ndarray:
            return rng.standard_normal(shape, np.float32)

        # The rational quadratic kernel is an exponential mixture of Gaussian kernels.
        frequencies = draw_normal(self.word_count + 1, FOURIER_FEATURE_COUNT)
        frequencies *= np.sqrt(2 * rng.exponential(size=FOURIER_FEATURE_COUNT))
        phases = rng.uniform(0, 2 * np.pi, FOURIER_FEATURE_COUNT).astype(np.float32)
        amplitudes = draw_normal(FOURIER_FEATURE_COUNT, count) * (2 / FOURIER_FEATURE_COUNT) ** 0.5
        slopes, intercepts = draw_normal(training.linear.shape[1], count), draw_normal(count)

        def draw_prior(features: Features) -> np.ndarray:
            smooth = np.cos(features.kernel_inputs @ frequencies + phases) @ amplitudes
            return (
                intercepts
                + features.linear @ slopes
                + features.smooth_amplitude[:, None] * smooth
                + features.nugget[:, None] ** 0.5 * draw_normal(*smooth.shape)
            )

        dual = self.precision_matrix @ draw_prior(training)
        prior = np.concatenate([draw_prior(self.compute_features(rows)) for rows in _split(masks)])
        return prior - self._apply_kernel(masks, dual)

    def _apply_kernel(self, masks: np.ndarray, dual: np.ndarray) -> np.ndarray:
        """Return the covariance of `masks` with the training masks, times `dual` (mask, output)."""
        training = self._features
        linear_coefficients = (training.linear.T @ dual).astype(self._dtype)
        smooth_coefficients = (training.smooth_amplitude[:, None] * dual).astype(self._dtype)
        blocks = []
        for features in map(self.compute_features, _split(masks)):
            kernel = _compute_kernel(features.kernel_inputs, training.kernel_inputs)
            smooth = features.smooth_amplitude[:, None] * (kernel @ smooth_coefficients)
            blocks.append(features.linear @ linear_coefficients + smooth)
        return np.concatenate(blocks) + dual.sum(axis=0)

    def _optimize_hyperparameters(self, masks: np.ndarray, targets: np.ndarray) -> None:
        """Maximise the marginal likelihood with Adam.

        Unlike a line search, a fixed number of steps is insensitive to rounding in `targets`.
        """
        learning_rates = np.full(len(self._parameters), 0.22)
        learning_rates[_EXPONENTS] = 0.06
        first_moment, second_moment = np.zeros((2, len(self._parameters)))
        for step in range(1, OPTIMIZER_STEPS + 1):
            gradient = self._compute_gradient(masks, targets)
            first_moment += (1 - 0.6) * (gradient - first_moment)
            second_moment += (1 - 0.95) * (gradient**2 - second_moment)
            magnitude = np.sqrt(second_moment / (1 - 0.95**step)) + 0.1
            self._parameters -= learning_rates * first_moment / (1 - 0.6**step) / magnitude

    def _compute_gradient(self, masks: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return the gradient of −2 log likelihood per output, plus a prior on the relevances."""
        features = self.compute_features(masks)
        precision = _invert(self.compute_covariance(features))
        dual = precision @ targets
        # The gradient in the covariance matrix; the chain rule is applied to each component.
        outer = (precision - dual @ dual.T / targets.shape[1]).astype(self._dtype)

        shape = len(masks), 3 * self.word_count
        columns, values = (
            features.linear.indices.reshape(shape),
            features.linear.data.reshape(shape),
        )
        linear = 2 * values * np.take_along_axis(outer @ features.linear.toarray(), columns, axis=1)
        linear = linear.reshape(len(masks), 3, self.word_count)

        inputs, amplitude = features.kernel_inputs, features.smooth_amplitude
        kernel = _compute_kernel(inputs, inputs)
        weighted_kernel = outer * kernel * np.outer(amplitude, amplitude)
        smooth = 2 * weighted_kernel.sum(axis=1)
        weighted_kernel *= kernel
        laplacian_inputs = weighted_kernel.sum(axis=1)[:, None] * inputs - weighted_kernel @ inputs
        nugget = 2 * outer.diagonal() * (features.nugget - MIN_NUGGET)

        gradient = np.empty_like(self._parameters)
        gradient[_AMPLITUDES] = *linear.sum(axis=(0, 2)), smooth.sum(), nugget.sum()
        gradient[_EXPONENTS] = (
            np.stack([linear.sum(axis=(1, 2)), smooth, nugget]) @ features.log_size
        )
        gradient[_RELEVANCES] = -4 * (inputs * laplacian_inputs).sum(axis=0)
        log_relevances = self._parameters[_RELEVANCES][:-1]
        gradient[_RELEVANCES][:-1] += (
            linear.sum(axis=(0, 1)) + log_relevances - log_relevances.mean()
        )
        return gradient


def _split(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[start : start + BLOCK_ROWS] for start in range(0, len(rows), BLOCK_ROWS))


def _compute_kernel(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return 1 / (1 + squared distance) between the rows, with one matrix product."""
    left_norms, right_norms = (np.einsum("ij,ij->i", rows, rows) for rows in (left, right))
    left = np.column_stack([-2 * left, left_norms + 1, np.ones_like(left_norms)])
    product = left @ np.column_stack([right, np.ones_like(right_norms), right_norms]).T
    return np.divide(1, product, out=product)


def _invert(covariance: np.ndarray) -> np.ndarray:
    """Invert a positive definite matrix in float64, by its Cholesky factor."""
    factor, status = lapack.dpotrf(covariance.astype(float).T, overwrite_a=True)
    if status:
        raise np.linalg.LinAlgError("The surrogate's covariance is not positive definite.")
    triangle, _ = lapack.dpotri(factor, overwrite_c=True)
    inverse = triangle + triangle.T
    inverse[np.diag_indices_from(inverse)] /= 2
    return inverse
