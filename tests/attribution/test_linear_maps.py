from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lime.lime_text import LimeTextExplainer

from excode_utils import explain
from excode_utils.attribution.linear_maps import compute_lime_map, compute_shap_map, enumerate_masks
from excode_utils.attribution.mask_design import build_mask_pool

games = st.tuples(st.integers(1, 6), st.integers(0, 1000)).map(
    lambda arguments: (
        arguments[0],
        np.random.default_rng(arguments[1]).normal(size=2 ** arguments[0]),
    )
)


@given(games)
def test_shap_is_the_mean_marginal_contribution(game):
    word_count, scores = game
    orders, contributions = list(permutations(range(word_count))), np.zeros(word_count)
    for order in orders:
        coalition = 0
        for word in order:
            contributions[word] += scores[coalition | 1 << word] - scores[coalition]
            coalition |= 1 << word
    assert compute_shap_map(enumerate_masks(word_count)) @ scores == pytest.approx(
        contributions / len(orders)
    )


@given(games)
def test_shapley_axioms(game):
    word_count, scores = game
    values = compute_shap_map(enumerate_masks(word_count)) @ scores
    assert values.sum() == pytest.approx(scores[-1] - scores[0])

    with_dummy = compute_shap_map(enumerate_masks(word_count + 1)) @ np.tile(scores, 2)
    assert with_dummy == pytest.approx([*values, 0], abs=1e-10)

    symmetric_values = compute_shap_map(enumerate_masks(word_count + 2)) @ np.concatenate(
        [scores, *[scores**2] * 2, -scores]
    )
    assert symmetric_values[-1] == pytest.approx(symmetric_values[-2])

    additive_effects = np.arange(word_count) - 1.5
    combined_values = compute_shap_map(enumerate_masks(word_count)) @ (
        3 * scores + enumerate_masks(word_count) @ additive_effects
    )
    assert combined_values == pytest.approx(3 * values + additive_effects)


@pytest.mark.parametrize("text", ["mast", "nahi accha", "khana nahi accha par gaane mast the"])
def test_lime_is_the_mean_of_the_package_estimates(lexicon_model, text):
    def run_package(seed):
        explainer = LimeTextExplainer(bow=False, mask_string="", random_state=seed)
        fit = explainer.explain_instance(text, lexicon_model, labels=[2]).local_exp[2]
        return [weight for _, weight in sorted(fit)]

    actual = explain([text], lexicon_model, ["lime"], labels=2)["weight"].to_numpy()
    mean = np.mean([run_package(seed) for seed in range(4)], axis=0)
    assert np.linalg.norm(actual - mean) < 0.02 * np.linalg.norm(mean)


def test_pool_approximates_all_masks():
    def compute_scores(masks):
        return np.tanh(masks @ np.linspace(-1, 1.2, 18)) + masks[:, 2] * masks[:, 3]

    all_masks, pool = enumerate_masks(18), build_mask_pool(18, 0)
    assert len(np.unique(pool, axis=0)) == len(pool) < len(all_masks)
    assert (pool[::2] != pool[1::2]).all()
    for weight_map in (compute_lime_map, compute_shap_map):
        exact = weight_map(all_masks) @ compute_scores(all_masks)
        assert np.linalg.norm(
            weight_map(pool) @ compute_scores(pool) - exact
        ) < 0.01 * np.linalg.norm(exact)
