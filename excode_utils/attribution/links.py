"""Link functions: the space in which a surrogate model is fitted.

A neural or linear classifier is nearly additive in its logits. A tree ensemble or a keyword rule
is not, and its probabilities of exactly 0 become outliers there, so it is fitted on its scores.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

SATURATED_LOGIT_RANGE = 18  # A probability below about 1e-8.

type Transform = Callable[[np.ndarray], np.ndarray]


class Link(NamedTuple):
    """Both transforms take and return arrays of shape (mask, class)."""

    encode: Transform  # logits to regression targets
    decode: Transform  # regression targets to scores


def is_saturated(logits: np.ndarray) -> bool:
    """Return whether most rows of `logits` (mask, class) have a probability of almost exactly 0."""
    return bool(np.median(np.ptp(logits, axis=1)) > SATURATED_LOGIT_RANGE)


def select_link(logits: np.ndarray, scale: Transform, predict_loo: Transform) -> Link:
    """Return the link with the smaller leave-one-out error in the scores.

    Args:
        logits: The evaluated masks' logits, (mask, class).
        scale: Converts logits to scores.
        predict_loo: Fits the surrogate to targets and returns its leave-one-out predictions.
    """
    links = [
        Link(lambda values: values - values.mean(axis=1, keepdims=True), scale),
        Link(scale, lambda values: values),
    ]
    if is_saturated(logits):
        # A fit to saturated logits makes rare, large errors, which a sample can miss entirely.
        return links[1]
    scores = scale(logits)
    logit_error, score_error = (
        np.square(link.decode(predict_loo(link.encode(logits))) - scores).sum() for link in links
    )
    # The margin keeps rounding from deciding when the links are equivalent.
    return links[int(score_error < 0.99 * logit_error)]
