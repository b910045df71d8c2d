import numpy as np
import pytest

from excode_utils.attribution.gaussian_process import GaussianProcess

MASKS = np.unique(np.random.default_rng(0).random((60, 7)) < 0.5, axis=0)
TARGETS = np.sin(MASKS @ np.random.default_rng(1).normal(size=(7, 2)))


def build_process():
    process = GaussianProcess(7, [1, 2, 1, 3, 1, 1, 2], dtype=np.float64)
    process._parameters += np.random.default_rng(2).normal(size=16) / 4
    return process


def test_gradient_matches_finite_differences():
    process = build_process()
    initial, actual = process._parameters.copy(), process._compute_gradient(MASKS, TARGETS)

    def compute_loss(parameters):
        process._parameters = parameters
        covariance = process.compute_covariance(process.compute_features(MASKS))
        data_term = (TARGETS * np.linalg.solve(covariance, TARGETS)).sum() / 2
        return np.linalg.slogdet(covariance)[1] + data_term + 7 * parameters[8:-1].var() / 2

    steps = 1e-6 * np.eye(len(initial))
    expected = [(compute_loss(initial + s) - compute_loss(initial - s)) / 2e-6 for s in steps]
    assert actual == pytest.approx(expected, abs=1e-4)


def test_projected_covariance_matches_the_full_matrix():
    process, indices = build_process(), np.array([5, 0, 9])
    maps = np.random.default_rng(3).normal(size=(4, len(MASKS)))
    expected = maps @ process.compute_covariance(process.compute_features(MASKS))[:, indices]
    assert process.compute_projected_covariance(maps, MASKS, indices) == pytest.approx(expected)


def test_loo_prediction_matches_a_refit():
    process = build_process()
    process.fit(MASKS, TARGETS, optimize=False)
    loo_prediction = process.loo_predictions[0]
    process.fit(MASKS[1:], TARGETS[1:], optimize=False)
    # The refit also subtracts a slightly different mean.
    assert process.predict(MASKS[:1])[0] == pytest.approx(loo_prediction, abs=1e-3)
