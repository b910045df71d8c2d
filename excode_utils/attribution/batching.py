"""Run one estimator for each sentence in lockstep, so that their evaluations share batches."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager

import numpy as np
from threadpoolctl import ThreadpoolController

from excode_utils.attribution.estimator import EXACT_WORD_LIMIT, Estimator
from excode_utils.config import ExplanationConfig
from excode_utils.inference.scorer import SCALES, Scorer
from excode_utils.tokenization import Sentence

PROBE_COUNT = 16
# Shorter texts need so few evaluations that int8's noise costs about as many as int8 saves.
MIN_INT8_WORDS = 13
# The largest rounding error relative to the spread of the scores, in units of `tolerance`. It is
# larger for int8, whose errors are mostly independent between masks.
MAX_HALF_ERROR, MAX_INT8_ERROR = 1, 3
MAX_ROUNDING_FRACTION = 0.3  # Of the weights' variance. Beyond it, further masks use float32.
_THREAD_POOLS = ThreadpoolController()


def limit_blas_threads() -> AbstractContextManager[object]:
    """Use one BLAS thread, since idle ones spin and compete with torch's threads for the cores."""
    return _THREAD_POOLS.limit(limits=1, user_api="blas")


def run_estimators(
    scorer: Scorer,
    sentences: Sequence[Sentence],
    config: ExplanationConfig,
    target_class_indices: Sequence[int] | None = None,
) -> list[Estimator]:
    """Evaluate the masks that each sentence's estimator asks for, and return the estimators."""
    estimators = []
    with limit_blas_threads():
        for sentence in sentences:
            estimators.append(
                Estimator(
                    len(sentence),
                    config,
                    target_class_indices=target_class_indices,
                    token_counts=scorer.count_tokens(sentence),
                    is_cheap=scorer.backend.is_cheap,
                )
            )
            scorer.on_progress({})  # Selecting the masks for a new length takes about a second.

    def score(masks_by_index: Mapping[int, np.ndarray], half: bool) -> dict[int, np.ndarray]:
        groups = [list(map(sentences[i].keep, m.tolist())) for i, m in masks_by_index.items()]
        return dict(zip(masks_by_index, scorer.score_groups(groups, half), strict=True))

    half_indices, is_int8 = set(), scorer.backend.half_is_int8
    # The probes are additional evaluations, which `max_evaluations` does not allow.
    if config.precision == "auto" and scorer.backend.supports_half and not config.max_evaluations:
        probes = {
            index: _select_probes(estimator.ask())
            for index, estimator in enumerate(estimators)
            if estimator.word_count >= (MIN_INT8_WORDS if is_int8 else EXACT_WORD_LIMIT + 1)
        }
        full_logits, half_logits = score(probes, half=False), score(probes, half=True)
        max_error = config.tolerance * (MAX_INT8_ERROR if is_int8 else MAX_HALF_ERROR)
        for index in probes:
            exact, rounded = map(SCALES[config.scale], (full_logits[index], half_logits[index]))
            variance = np.square(exact - rounded).mean(axis=0)
            if variance.sum() <= max_error**2 * exact.var(axis=0).sum():
                estimators[index].rounding_variance = variance
                half_indices.add(index)

    while pending := {i: e.ask() for i, e in enumerate(estimators) if not e.is_finished}:
        is_rounded = {i: _allows_rounding(m) & (i in half_indices) for i, m in pending.items()}
        full_logits = score({i: m[~is_rounded[i]] for i, m in pending.items()}, half=False)
        half_logits = score({i: m[is_rounded[i]] for i, m in pending.items()}, half=True)
        with limit_blas_threads():
            for index, flags in is_rounded.items():
                logits = np.empty((len(flags), len(scorer.classes)))
                logits[~flags], logits[flags] = full_logits[index], half_logits[index]
                estimators[index].tell(logits, flags.tolist())
                if estimators[index].rounding_fraction > MAX_ROUNDING_FRACTION:
                    half_indices.discard(index)
    return estimators


def _allows_rounding(masks: np.ndarray) -> np.ndarray:
    """Return whether each mask may be evaluated in reduced precision, (mask,).

    Shapley values sum to f(full) − f(empty), and masks within one word of those have most leverage.
    """
    sizes = masks.sum(axis=1)
    return (sizes > 1) & (sizes < masks.shape[1] - 1)


def _select_probes(masks: np.ndarray) -> np.ndarray:
    """Return PROBE_COUNT evenly spaced masks among those that allow rounding."""
    masks = masks[_allows_rounding(masks)]
    return masks[np.linspace(0, len(masks) - 1, PROBE_COUNT, dtype=int)]
