import numpy as np
import pytest

from excode_utils import explain

EFFECTS = {"mast": 0.2, "bakwas": -0.15, "yaar": 0.05}


def build_model(noise):
    rng = np.random.default_rng(0)

    def predict(texts):
        scores = np.array([0.5 + sum(EFFECTS.get(w, 0) for w in text.split()) for text in texts])
        scores += noise * rng.normal(size=len(texts))
        return np.column_stack([1 - scores, scores])

    return predict


def test_stderr_of_short_texts_includes_the_models_noise():
    text, model = "yaar khana mast service bakwas", build_model(0.005)
    exact = explain(text, build_model(0), labels=1)
    assert (exact["stderr"] == 0).all()
    tables = [explain(text, model, labels=1) for _ in range(30)]
    z_scores = [(table["weight"] - exact["weight"]) / table["stderr"] for table in tables]
    assert 0.9 < np.mean(np.abs(z_scores) < 2) < 0.99


def test_noise_above_the_tolerance_is_reported():
    with pytest.warns(UserWarning, match="too noisy"):
        explain("yaar khana tha", build_model(0.05))
