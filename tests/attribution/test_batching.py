"""Reduced precision, simulated by independent errors in a game whose exact weights are known."""

import numpy as np
import pytest
from scipy.special import softmax

from excode_utils.attribution.batching import PROBE_COUNT, run_estimators
from excode_utils.attribution.linear_maps import compute_weight_maps, enumerate_masks
from excode_utils.config import ExplanationConfig
from excode_utils.inference.scorer import Scorer
from excode_utils.tokenization import Sentence


def run_game(seed, rounding_error, roughness=0.1, word_count=13, **settings):
    """Return the estimator, its z-scores (method, word), and the masks evaluated in int8."""
    rng, masks = np.random.default_rng(seed), enumerate_masks(word_count)
    logits = masks @ rng.normal(size=(word_count, 2)) / 4
    logits += roughness * rng.normal(size=logits.shape)
    rounded = logits + rounding_error * rng.normal(size=logits.shape)
    rounded_rows = []

    def generate_logits(texts, half):
        rows = [sum(int(word[1:]) for word in text.split()) for text in texts]
        rounded_rows.extend(rows * half)
        yield range(len(texts)), (rounded if half else logits)[rows]

    scorer = Scorer(lambda texts: np.full((len(texts), 2), 0.5))
    assert len(scorer.classes) == 2
    scorer.memo.clear()
    scorer.backend.generate_logits = generate_logits
    scorer.backend.supports_half = scorer.backend.half_is_int8 = True
    sentence = Sentence(" ".join(f"w{2**position}" for position in range(word_count)))
    [estimator] = run_estimators(scorer, [sentence], ExplanationConfig(**settings), [0])
    weights, stderr = np.swapaxes(list(estimator.compute_weights().values()), 0, 1)[..., 0]
    exact = compute_weight_maps(masks) @ softmax(logits, axis=1)[:, 0]
    return estimator, (weights - exact) / stderr, masks[rounded_rows]


def test_stderr_includes_the_rounding_error():
    z_scores = []
    for seed in range(4):
        estimator, z, rounded_masks = run_game(seed, rounding_error=0.02, roughness=0.01)
        assert estimator.is_converged
        assert estimator.rounding_fraction > 0.1
        assert len(rounded_masks) > 200
        assert set(rounded_masks.sum(axis=1)) <= set(range(2, 12))
        z_scores.append(z)
    assert 0.6 < np.std(z_scores) < 1.2


def test_later_masks_use_float32_if_rounding_dominates_the_variance():
    estimator, _, rounded_masks = run_game(0, rounding_error=0.02, roughness=0)
    assert estimator.is_converged
    assert PROBE_COUNT < len(rounded_masks) < 260 < len(estimator.masks) - 28


@pytest.mark.parametrize(
    ("options", "expected_count"),
    [
        ({"rounding_error": 0.3}, PROBE_COUNT),
        ({"rounding_error": 0.01, "precision": "full"}, 0),
        ({"rounding_error": 0.01, "word_count": 12}, 0),
    ],
)
def test_int8_is_not_used(options, expected_count):
    estimator, _, rounded_masks = run_game(0, **options)
    assert len(rounded_masks) == expected_count
    assert estimator.rounding_fraction == 0
