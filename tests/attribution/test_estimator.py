"""The estimator against brute-force weights, on games given as functions from masks to logits."""

from math import comb

import numpy as np
import pytest
import shap
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier

from excode_utils.attribution.error_estimation import compute_kernel_explainer_sampling
from excode_utils.attribution.estimator import Estimator
from excode_utils.attribution.linear_maps import compute_weight_maps, enumerate_masks
from excode_utils.config import ExplanationConfig


def convert_to_logits(probabilities):
    return np.log(np.column_stack([1 - probabilities, probabilities]).clip(1e-12))


def build_network_game(word_count, seed, roughness=0.1):
    """A random two-layer network on length-normalised masks, plus an independent term per mask."""
    rng = np.random.default_rng(seed)
    hidden, output = rng.normal(size=(word_count, 8)), rng.normal(size=(8, 3)) / 2
    noise = roughness * rng.normal(size=(2**word_count, 3))
    return lambda masks: (
        np.tanh(masks @ hidden / np.sqrt(masks.sum(axis=1, keepdims=True) + 1)) @ output
        + noise[masks @ 2 ** np.arange(word_count)]
    )


def build_forest_game(word_count, seed):
    rng = np.random.default_rng(seed)
    features = rng.random((200, word_count)) < 0.3
    labels = features @ rng.normal(size=word_count) + rng.normal(size=200) / 2 > 0
    forest = RandomForestClassifier(10, random_state=seed).fit(features, labels)
    return lambda masks: convert_to_logits(forest.predict_proba(masks)[:, 1])


def build_rule_game(word_count, seed):
    """Probability 1 if more positive than negative keywords are kept, and otherwise 0."""
    polarity = np.random.default_rng(seed).permutation([1] * 4 + [-1] * 3 + [0] * (word_count - 7))
    return lambda masks: convert_to_logits(1.0 * (masks @ polarity > 0))


def run_estimator(game, word_count, is_cheap=False, **settings):
    estimator = Estimator(word_count, ExplanationConfig(**settings), is_cheap=is_cheap)
    requested = []
    while not estimator.is_finished:
        requested += estimator.ask().tolist()
        estimator.tell(game(estimator.ask()))
    assert len(set(map(tuple, requested))) == len(requested) == len(estimator.masks)
    return estimator


def compare_with_exact(game, estimator):
    """Return the relative errors (method,) and the z-scores (method, word)."""
    masks, class_index = enumerate_masks(estimator.word_count), estimator.predicted_index
    exact = compute_weight_maps(masks) @ softmax(game(masks), axis=1)[:, class_index]
    results = estimator.compute_weights().values()
    errors = np.array([result.weight[:, class_index] for result in results]) - exact
    stderr = np.array([result.stderr[:, class_index] for result in results])
    relative_errors = np.linalg.norm(errors, axis=1) / np.linalg.norm(exact, axis=1)
    return relative_errors, errors / (stderr + 1e-9)


@pytest.mark.parametrize("is_cheap", [False, True])
@pytest.mark.parametrize(
    ("build_game", "word_count", "game_count"),
    [(build_network_game, 12, 6), (build_forest_game, 17, 2), (build_rule_game, 12, 4)],
)
def test_tolerance_is_met_and_stderr_is_calibrated(build_game, word_count, game_count, is_cheap):
    z_scores = []
    for seed in range(game_count):
        game = build_game(word_count, seed)
        estimator = run_estimator(game, word_count, is_cheap)
        (_, shap_error), z = compare_with_exact(game, estimator)
        assert estimator.is_converged
        assert shap_error < 0.05
        z_scores.append(z)
    assert np.mean(np.abs(z_scores) < 2) >= 0.88
    assert np.std(z_scores) > 0.6  # An inflated stderr would also cover the exact values.


def test_a_smaller_tolerance_costs_evaluations_and_reduces_the_error():
    game, counts, errors = build_network_game(11, 0), [], []
    for tolerance in (0.3, 0.03, 0.001):
        estimator = run_estimator(game, 11, tolerance=tolerance)
        counts.append(len(estimator.masks))
        errors.append(compare_with_exact(game, estimator)[0][1])
        assert errors[-1] < tolerance
    assert counts[0] < counts[1] < counts[2] == 2**11
    assert errors[0] > errors[1] > errors[2]


@pytest.mark.parametrize(
    ("word_count", "limit"), [(2, 2), (2, 3), (3, 7), (8, 2), (8, 41), (11, 150), (11, 1025)]
)
def test_max_evaluations_is_a_hard_limit(word_count, limit):
    game = build_network_game(word_count, 0, roughness=1)
    estimator = run_estimator(game, word_count, is_cheap=True, max_evaluations=limit)
    assert len(estimator.masks) == limit
    assert not estimator.is_converged
    result = estimator.compute_weights()["shap"]
    empty, full = softmax(game(enumerate_masks(word_count)[[0, -1]]), axis=1)
    assert result.weight.sum(axis=0) == pytest.approx(full - empty)
    assert (result.stderr > 0).all()


def test_stderr_is_calibrated_under_max_evaluations():
    games = [build_network_game(8, seed) for seed in range(12)]
    z_scores = [compare_with_exact(g, run_estimator(g, 8, max_evaluations=40))[1] for g in games]
    assert 0.88 <= np.mean(np.abs(z_scores) < 2) < 1


@pytest.mark.parametrize(("word_count", "is_cheap"), [(60, False), (60, True), (200, True)])
def test_a_long_additive_text_recovers_its_effects(word_count, is_cheap):
    effects = np.random.default_rng(0).normal(size=word_count) / 4
    estimator = run_estimator(
        lambda masks: np.outer(masks @ effects, [0, 1]),
        word_count,
        is_cheap,
        scale="log-odds",
        tolerance=0.5,
    )
    for result in estimator.compute_weights().values():
        assert np.linalg.norm(result.weight[:, 1] - effects) < 0.05 * np.linalg.norm(effects)


@pytest.mark.parametrize("is_cheap", [False, True])
def test_a_constant_model_gets_zero_weights_from_one_batch(is_cheap):
    estimator = run_estimator(lambda masks: np.tile([0.0, 1.0], (len(masks), 1)), 12, is_cheap)
    assert len(estimator.masks) <= 512
    assert np.abs(list(estimator.compute_weights().values())).max() < 1e-9


@pytest.mark.parametrize("word_count", [17, 20, 24, 40])
def test_kernel_explainer_sampling_matches_the_package(word_count):
    explainer = shap.KernelExplainer(lambda masks: masks.sum(axis=1), np.zeros((1, word_count)))
    explainer.shap_values(np.ones(word_count), l1_reg=False, silent=True)
    counts = np.bincount(explainer.maskMatrix.sum(axis=1).astype(int))
    min_size = next(s for s in range(1, word_count) if counts[s] < comb(word_count, s))
    sample_count = counts[min_size : word_count - min_size + 1].sum()
    assert compute_kernel_explainer_sampling(word_count) == (min_size, sample_count)
