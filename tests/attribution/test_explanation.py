import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from support.tiny_models import build_model, build_tokenizer, compute_own_logits

from excode_utils import InputError, explain
from excode_utils.attribution.linear_maps import compute_weight_maps, enumerate_masks
from excode_utils.config import METHODS
from excode_utils.inference.scorer import Scorer, compute_probabilities
from excode_utils.tokenization import Sentence

TEXT = "khana nahi accha, day mast!"
LONG_TEXT = "yaar ye movie bahut acchi thi lekin gaane bilkul bakwas the mast"


def test_table_layout(lexicon_model):
    table = explain(["bakwas tha", "", "mast"], lexicon_model)
    assert " ".join(table) == "id position word method label predicted weight stderr"
    assert table.query("method == 'shap'").iloc[:, :6].to_numpy().tolist() == [
        [0, 0, "bakwas", "shap", 0, 0],
        [0, 1, "tha", "shap", 0, 0],
        [2, 0, "mast", "shap", 2, 2],
    ]
    assert (table["stderr"] == 0).all()
    assert list(explain([], lexicon_model)) == list(table)


def test_labels_by_name_or_number(tiny_model):
    table = explain([TEXT], tiny_model(), "shap", labels=["negative", 1, "positive"])
    assert table["label"].unique().tolist() == ["negative", "neutral", "positive"]
    assert table.groupby("position")["weight"].sum().abs().max() < 1e-9


@pytest.mark.parametrize("kind", ["bert", "xlm-roberta", "gpt2"])
def test_every_method_accepts_edge_case_texts(tiny_model, kind):
    texts = ["", " ", "a", "😂", "😂 🔥", "mast mast mast", "अच्छी थी।"]
    table = explain(texts, tiny_model(kind), METHODS)
    assert table.groupby("method").size().tolist() == [10] * len(METHODS)
    assert np.isfinite(table["weight"]).all()


def test_the_reference_packages_agree(lexicon_model):
    methods = ["lime", "shap", "lime-reference", "shap-reference", "shap-default"]
    table = explain([TEXT], lexicon_model, methods).pivot(
        index="position", columns="method", values="weight"
    )
    assert table["shap-reference"].tolist() == pytest.approx(table["shap"].tolist(), abs=1e-9)
    assert table["lime-reference"].tolist() == pytest.approx(table["lime"].tolist(), abs=0.015)


def test_lime_default_matches_the_package_defaults(lexicon_model):
    from lime.lime_text import LimeTextExplainer

    text = "mast well-made mast !"
    explanation = LimeTextExplainer(random_state=0).explain_instance(
        text, lexicon_model, labels=[2]
    )
    weight_by_feature = dict(explanation.as_list(2))
    expected = [
        weight_by_feature["mast"],
        weight_by_feature["well"] + weight_by_feature["made"],
        weight_by_feature["mast"],
        0,
    ]
    assert explain([text], lexicon_model, "lime-default")["weight"].tolist() == pytest.approx(
        expected
    )


def test_shap_default_is_the_package_on_a_pipeline(tiny_model):
    import shap
    import transformers

    pipeline = transformers.pipeline("text-classification", tiny_model(), top_k=None, device="cpu")
    text = "khana accha nahi"
    tokens = shap.Explainer(pipeline)([text], silent=True).values[0][:, 2]
    word_indices = np.array(pipeline.tokenizer(text).word_ids())
    expected = [tokens[word_indices == word].sum() for word in range(3)]
    table = explain([text], pipeline, "shap-default", labels="positive")
    assert table["weight"].tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"texts": ["a", None]}, r"texts\[1\]"),
        ({"texts": pd.DataFrame({"text": ["a"]})}, "not DataFrame"),
        ({"texts": {"text": "a", "text_pair": "b"}}, "not dict"),
        ({"texts": 3}, "not int"),
        ({"texts": "mast \ud83d"}, "surrogate"),
        ({"unit": "line"}, "unit"),
        ({"max_evaluations": 1}, "max_evaluations"),
        ({"max_evaluations": 9, "methods": "lime-default"}, "lime-default"),
        ({"texts": ["a " * 2001]}, "limit"),
        ({"texts": ["a" * 10**7]}, "limit"),
        ({"methods": ["lim"]}, "methods"),
        ({"tolerance": 0}, "tolerance"),
        ({"scale": "logit"}, "scale"),
        ({"labels": "happy"}, "no class 'happy'"),
        ({"model": 3}, "not a model"),
    ],
)
def test_invalid_arguments(lexicon_model, arguments, cause):
    with pytest.raises(InputError, match=cause):
        explain(**{"texts": ["a"], "model": lexicon_model} | arguments)


def test_the_cache_never_serves_another_models_weights(tiny_model, tmp_path):
    cache = tmp_path / "cache"
    first = explain([TEXT], tiny_model(), cache=cache)
    scorer = Scorer(tiny_model())
    assert explain([TEXT], scorer, cache=cache).equals(first)
    assert scorer.evaluation_count == 0
    for change in ({"model": tiny_model("roberta")}, {"model": tiny_model(), "scale": "log-odds"}):
        assert explain([TEXT], **change, cache=cache).equals(explain([TEXT], **change))


@pytest.mark.parametrize("precision", ["full", "auto"])
def test_weights_do_not_depend_on_the_other_texts(tiny_model, precision):
    together = explain([TEXT, "mast day", LONG_TEXT], tiny_model(), precision=precision)
    alone = explain(LONG_TEXT, tiny_model(), "shap", precision=precision)["weight"].tolist()
    expected = together.query("id == 2 and method == 'shap'")["weight"].tolist()
    assert alone == pytest.approx(expected, abs=1e-4)
    assert explain(LONG_TEXT, tiny_model(), "shap", seed=1)["weight"].tolist() != alone


def test_inaccurate_half_precision_is_not_used(tiny_model):
    scorer = Scorer(tiny_model())
    generate_logits = scorer.backend.generate_logits
    scorer.backend.supports_half = True
    scorer.backend.generate_logits = lambda texts, half: (
        (indices, logits.round(0 if half else 9)) for indices, logits in generate_logits(texts)
    )
    expected = explain(LONG_TEXT, tiny_model(), precision="full")["weight"].tolist()
    assert explain(LONG_TEXT, scorer)["weight"].tolist() == pytest.approx(expected, abs=1e-4)


def test_lime_is_as_accurate_as_the_package_with_few_evaluations(lexicon_model):
    scorer, masks = Scorer(lexicon_model), enumerate_masks(12)
    actual = explain(LONG_TEXT, scorer, "lime", labels=2)["weight"]
    assert scorer.evaluation_count <= 420
    scores = compute_probabilities(scorer.score_masks(Sentence(LONG_TEXT), masks))[:, 2]
    exact = compute_weight_maps(masks)[0] @ scores
    package_errors = [
        np.linalg.norm(
            explain(LONG_TEXT, scorer, "lime-reference", labels=2, seed=seed).weight - exact
        )
        for seed in range(3)
    ]
    assert np.linalg.norm(actual - exact) <= np.mean(package_errors)


@pytest.mark.parametrize(("text", "limit"), [(TEXT, 20), (LONG_TEXT, 50), ("mast tha yaar", 7)])
def test_max_evaluations_limits_every_call_and_warns(lexicon_model, text, limit):
    evaluated = []

    def predict(texts):
        evaluated.extend(texts)
        return lexicon_model(texts)

    with pytest.warns(UserWarning, match=f"`max_evaluations`={limit}"):
        table = explain(text, predict, max_evaluations=limit, tolerance=0.01)
    assert len(evaluated) <= limit
    assert (table["stderr"] > 0).all()


@pytest.mark.filterwarnings("error")
def test_sufficient_max_evaluations_gives_exact_weights(lexicon_model):
    scorer = Scorer(lexicon_model)
    assert explain(TEXT, scorer, max_evaluations=128).equals(explain(TEXT, lexicon_model))
    assert scorer.evaluation_count == 128


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize(
    ("unit", "expected"), [("word", [False] * 4 + [True] * 2), ("sentence", [False, False, True])]
)
def test_unread_words_are_marked(side, unit, expected):
    model, tokenizer = build_model(max_position_embeddings=6), build_tokenizer(truncation_side=side)
    text = "khana mast\ntha lekin\nservice bekaar"
    with pytest.warns(UserWarning, match="window"):
        table = explain([text, "mast"], (model, tokenizer), "shap", unit=unit)
    rows = table.query("id == 0")
    assert rows["truncated"].tolist() == (expected if side == "right" else expected[::-1])
    assert table["weight"].isna().equals(table["truncated"])
    assert table["stderr"].isna().equals(table["truncated"])
    logits = compute_own_logits(model, [text, ""], tokenizer, truncation=True, max_length=6)
    full, empty = compute_probabilities(logits)
    assert set(rows["predicted"]) == {f"LABEL_{full.argmax()}"}
    assert rows["weight"].sum() == pytest.approx((full - empty)[full.argmax()], abs=1e-5)


def test_sentence_unit_has_the_shapley_values_of_sentences(lexicon_model):
    first, second = "khana mast tha!", "service bakwas thi."
    text = f"{first} {second}"
    table = explain(text, lexicon_model, ["shap", "leave-one-out"], labels=2, unit="sentence")
    both, only_first, only_second, neither = lexicon_model([text, first, second, ""])[:, 2]
    assert table["word"].tolist() == [first, second] * 2
    assert table["weight"].tolist() == pytest.approx(
        [
            (both - only_second + only_first - neither) / 2,
            (both - only_first + only_second - neither) / 2,
            both - only_second,
            both - only_first,
        ]
    )


def test_slow_libraries_are_imported_only_when_needed():
    code = f"""
import sys, excode_utils.cli
assert not {{"numpy", "torch", "pandas"}} & set(sys.modules)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(["mast", "bakwas"], [1, 0])
excode_utils.explain({LONG_TEXT!r}, model)
excode_utils.explain({LONG_TEXT!r}, model, max_evaluations=300)
assert not {{"torch", "transformers"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
