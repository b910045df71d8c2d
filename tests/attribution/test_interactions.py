from itertools import combinations
from math import comb, factorial

import numpy as np
import pytest
import shapiq
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from excode_utils import InputError, explain, explain_interactions
from excode_utils.attribution import interaction_index
from excode_utils.attribution.gaussian_process import GaussianProcess
from excode_utils.attribution.interaction_estimator import build_interaction_pool
from excode_utils.attribution.interactions import INTERACTION_COLUMNS
from excode_utils.attribution.linear_maps import enumerate_masks
from excode_utils.inference.scorer import Scorer


def build_text(word_count):
    return " ".join(f"w{index}" for index in range(word_count))


def build_game(word_count, seed=0):
    """Return a function from masks to P(class 1), by attention pooling over the kept words."""
    rng = np.random.default_rng(seed)
    attention, values = np.exp(rng.normal(size=word_count)), rng.normal(size=(word_count, 6))
    output, adjacent = rng.normal(size=6), rng.normal(size=word_count - 1) / 3

    def compute_scores(masks):
        pooled = (masks * attention) @ values / (1 + masks @ attention)[:, None]
        return expit(np.tanh(2 * pooled) @ output + (masks[:, 1:] & masks[:, :-1]) @ adjacent)

    return compute_scores


def build_model(game, word_count):
    def predict(texts):
        masks = np.zeros((len(texts), word_count), bool)
        for mask, text in zip(masks, texts, strict=True):
            mask[[int(word[1:]) for word in text.split()]] = True
        scores = game(masks)
        return np.column_stack([1 - scores, scores])

    return predict


def compute_by_definition(game, word_count):
    scores, expected = game(enumerate_masks(word_count)), []
    for i, j in combinations(range(word_count), 2):
        a, b, total = 1 << i, 1 << j, 0
        for rest in (rest for rest in range(2**word_count) if not rest & (a | b)):
            size = rest.bit_count()
            difference = scores[rest | a | b] - scores[rest | a] - scores[rest | b] + scores[rest]
            total += factorial(size) * factorial(word_count - size - 2) * difference
        expected.append(total / factorial(word_count - 1))
    return np.array(expected)


def compute_coverage(table, expected):
    return (abs(table["weight"] - expected) <= 2 * table["stderr"]).mean()


@pytest.mark.parametrize("word_count", [2, 3, 6, 9])
def test_short_texts_equal_the_definition_and_shapiq(word_count):
    game = build_game(word_count)
    table = explain_interactions(build_text(word_count), build_model(game, word_count), labels=1)
    reference = shapiq.ExactComputer(game=game, n_players=word_count)("SII", 2)
    pairs = list(combinations(range(word_count), 2))
    assert list(zip(table["position_1"], table["position_2"], strict=True)) == pairs
    np.testing.assert_allclose(table["weight"], compute_by_definition(game, word_count), atol=1e-6)
    np.testing.assert_allclose(table["weight"], [reference[pair] for pair in pairs], atol=1e-6)
    assert (table["stderr"] == 0).all()


def test_table_has_a_row_for_each_pair_and_class():
    def predict(texts):
        positive = np.array([0.9 - 0.8 * ("accha nahi" in text) for text in texts])
        return np.column_stack([1 - positive, positive])

    table = explain_interactions(["", "ek", "accha nahi"], predict, labels=[1, 0])
    assert list(table) == INTERACTION_COLUMNS
    assert table.iloc[:, :7].to_numpy().tolist() == [
        [2, 0, 1, "accha", "nahi", label, 0] for label in (1, 0)
    ]
    assert table["weight"].tolist() == pytest.approx([-0.8, 0.8])
    assert list(explain_interactions("ek", predict)) == INTERACTION_COLUMNS
    sentences = explain_interactions("Dekho. accha nahi! Bas.", predict, unit="sentence")
    assert sentences["word_2"].tolist() == ["accha nahi!", "Bas.", "Bas."]


@pytest.mark.parametrize(
    ("options", "max_error"), [({}, 0.16), ({"max_evaluations": 120}, 0.6)], ids=["default", "few"]
)
@pytest.mark.filterwarnings("ignore:`max_evaluations`")
def test_estimates_are_accurate_and_covered_by_two_standard_errors(options, max_error):
    errors, coverages = [], []
    for seed in range(20):  # One game's coverage has a standard deviation of about 0.06.
        game = build_game(12, seed)
        scorer = Scorer(build_model(game, 12))
        table = explain_interactions(build_text(12), scorer, labels=1, **options)
        expected = compute_by_definition(game, 12)
        errors.append(np.linalg.norm(table["weight"] - expected) / np.linalg.norm(expected))
        coverages.append(compute_coverage(table, expected))
        assert np.linalg.norm(table["stderr"]) < 3 * np.linalg.norm(table["weight"] - expected)
        assert scorer.evaluation_count <= options.get("max_evaluations", 700)
    assert np.mean(errors) < max_error
    assert np.mean(coverages) > 0.88


def test_long_text_with_known_interactions():
    # In a sum of products of words, a product of k words gives each of its pairs 1 / (k − 1).
    def game(masks):
        return expit(2 * masks[:, :2].all(1) - 2 * masks[:, 5:8].all(1) + masks[:, 9])

    table = explain_interactions(build_text(18), build_model(game, 18), labels=1, scale="log-odds")
    expected = {(0, 1): 2, (5, 6): -1, (5, 7): -1, (6, 7): -1}
    expected = [expected.get(pair, 0) for pair in combinations(range(18), 2)]
    np.testing.assert_allclose(table["weight"], expected, atol=0.15)
    assert compute_coverage(table, expected) > 0.88


def test_sampled_pool_is_unbiased_with_a_calibrated_variance():
    pool, rng = build_interaction_pool(24, 0), np.random.default_rng(0)
    products = np.triu(rng.normal(size=(24, 24)), 1)
    scores = (((pool @ products) * pool).sum(axis=1) + pool @ rng.normal(0, 50, 24))[:, None]
    errors = interaction_index.compute_interaction_indices(pool, scores)[:, 0]
    errors -= products[np.triu_indices(24, 1)]
    variance = interaction_index.estimate_sampling_variance(pool, scores)[:, 0]
    assert errors.std() < 0.15
    assert 0.75 < np.mean(errors**2 / variance) < 1.25


def test_sampled_errors_have_the_posterior_variance():
    masks = np.random.default_rng(0).permutation(enumerate_masks(7))
    process = GaussianProcess(7)
    process.fit(masks[:60], masks[:60, :1] * 1.0, optimize=False)
    covariance = process.compute_covariance(process.compute_features(masks))
    cross = covariance[60:, :60]
    expected = np.diag(covariance[60:, 60:] - cross @ process.precision_matrix @ cross.T)
    actual = np.hstack([process.sample_errors(masks[60:], 100, seed) for seed in range(30)]).var(1)
    np.testing.assert_allclose(actual, expected, rtol=0.2)


def test_evaluations_of_explain_are_reused():
    model, text = build_model(build_game(12), 12), build_text(12)
    separate, shared = Scorer(model), Scorer(model)
    expected = explain_interactions(text, separate)
    explain(text, shared)
    assert explain_interactions(text, shared).equals(expected)
    # Each call repeats two evaluations, to detect a nondeterministic model.
    assert shared.evaluation_count == separate.evaluation_count + 2


@pytest.mark.parametrize(("word_count", "limit"), [(3, 2), (3, 7), (12, 3), (12, 40)])
def test_max_evaluations_is_respected_and_reported(word_count, limit):
    scorer = Scorer(build_model(build_game(word_count), word_count))
    with pytest.warns(UserWarning, match=f"`max_evaluations`={limit} ended"):
        table = explain_interactions(build_text(word_count), scorer, max_evaluations=limit)
    assert scorer.evaluation_count <= limit
    assert len(table) == comb(word_count, 2)
    assert (table["stderr"] > 0).all()


def test_standard_errors_include_the_noise_of_a_nondeterministic_model():
    game, rng = build_game(8), np.random.default_rng(0)
    model = build_model(lambda masks: 0.25 + game(masks) / 2 + rng.normal(0, 0.04, len(masks)), 8)
    table = explain_interactions(build_text(8), model, labels=1)
    scores = (table["weight"] - compute_by_definition(game, 8) / 2) / table["stderr"]
    assert 0.5 < np.sqrt(np.mean(scores**2)) < 1.6


def test_scikit_learn_models_are_exact_beyond_nine_words():
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression())
    model.fit(["w0 w1 w5", "w0 w2 w9", "w1 w3", "w7 w8"], [0, 1, 1, 0])

    def game(masks):
        texts = [" ".join(f"w{index}" for index in np.flatnonzero(mask)) for mask in masks]
        return model.predict_proba(texts)[:, 1]

    table = explain_interactions(build_text(11), model, labels=1)
    np.testing.assert_allclose(table["weight"], compute_by_definition(game, 11), atol=1e-6)


def test_truncated_pairs_are_marked_and_results_are_cached(tiny_model, tmp_path):
    text, cache = "mast day . khana accha . " + "hai " * 150 + ". slow .", tmp_path / "cache"
    scorer = Scorer(tiny_model())
    with pytest.warns(UserWarning, match="longer than the model's window"):
        table = explain_interactions(text, scorer, unit="sentence", cache=cache)
    assert table["truncated"].tolist() == (table["position_2"] == 3).tolist()
    assert table["truncated"].tolist() == table["weight"].isna().tolist()
    scorer = Scorer(tiny_model())
    with pytest.warns(UserWarning, match="longer than the model's window"):
        assert explain_interactions(text, scorer, unit="sentence", cache=cache).equals(table)
    assert scorer.evaluation_count == 1  # The whole text's class.


def test_too_many_words_are_refused_before_any_evaluation():
    scorer = Scorer(build_model(build_game(101), 101))
    with pytest.raises(InputError, match=r"texts\[1\] has 101 words.*limited to 100"):
        explain_interactions([build_text(3), build_text(101)], scorer)
    assert scorer.evaluation_count == 0
