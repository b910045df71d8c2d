"""The scorer's memoisation, function models and import paths."""

import importlib
import sys

import numpy as np
import pytest
import torch
import transformers
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from support.tiny_models import compute_own_logits

from excode_utils import InputError, explain
from excode_utils.inference import scorer as scorer_module
from excode_utils.inference.backend import UnsupportedModelError
from excode_utils.inference.scorer import Scorer, as_scorer, compute_log_odds, parse_sentence

TEXTS = ["khana accha nahi tha", "mast", "day mast", "mast day", "यह 😂 movie"]


def load_pair(directory):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(directory)
    return model, transformers.AutoTokenizer.from_pretrained(directory)


@pytest.mark.parametrize("model_type", ["bert", "roberta", "xlm-roberta", "gpt2"])
def test_subword_models_give_their_own_logits_within_the_window(tiny_model, model_type):
    model, tokenizer = load_pair(tiny_model(model_type))
    scorer, long_text = Scorer(tiny_model(model_type)), "a-i-a-i-a-i-a-i-a-i-a " * 40 + "mast"
    with pytest.warns(UserWarning, match="window"):
        visible = scorer.get_visible_sentence(long_text)
    options = {"truncation": True, "max_length": scorer.backend.max_length}
    expected = compute_own_logits(model, [*TEXTS, long_text], tokenizer, **options)
    assert scorer.score_texts([*TEXTS, visible.text]) == pytest.approx(expected, abs=1e-5)
    assert "mast" not in visible.words
    assert np.isfinite(scorer.score_texts([""])).all()


def test_every_form_of_a_model_agrees_and_leaves_it_unchanged(tiny_model):
    model, tokenizer = load_pair(tiny_model())
    pipeline = transformers.pipeline(
        "text-classification", model, tokenizer=tokenizer, device="cpu"
    )
    model.train()
    structure, expected = repr(model), Scorer(tiny_model()).score_texts(TEXTS)
    for form in (model, (model, tokenizer), pipeline):
        assert Scorer(form).score_texts(TEXTS) == pytest.approx(expected, abs=1e-6)
    assert all(module.training for module in model.modules())
    assert all(parameter.requires_grad for parameter in model.parameters())
    assert repr(model) == structure


def test_scikit_learn_names_its_classes():
    model = make_pipeline(CountVectorizer(), MultinomialNB()).fit(
        ["mast", "bakwas"], ["up", "down"]
    )
    for form in (model, model.predict_proba):
        weights = explain(["bilkul mast"], form, "shap")
        assert set(weights["label"]) == {"up"}
        assert weights["weight"].tolist() == pytest.approx([0, 2 / 3 - 1 / 2])


def test_classifier_without_predict_proba_is_refused():
    model = make_pipeline(CountVectorizer(), LinearSVC()).fit(["mast", "bakwas"], [1, 0])
    for form in (model, model.predict):
        with pytest.raises(InputError, match="predict_proba"):
            Scorer(form).score_texts(TEXTS)


@pytest.mark.parametrize(
    ("head_targets", "expected"),
    [(None, ["up", "down"]), ([0, 1], ["up", "down"]), (["up", "down"], ["down", "up"])],
)
def test_setfit_labels_follow_the_columns_of_its_head(head_targets, expected):
    class SetFitStub:
        labels = ("up", "down")
        model_head = head_targets and MultinomialNB().fit([[0], [1]], head_targets)
        predict_proba = staticmethod(lambda texts: [[0.3, 0.7]] * len(texts))

    assert Scorer(SetFitStub()).classes == expected


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: torch.tensor(table, requires_grad=True),
        lambda table: torch.tensor(table, dtype=torch.bfloat16),
        lambda table: list(torch.tensor(table, requires_grad=True)),
        lambda table: table[:, 1:],
        lambda table: table[:, 1],
    ],
)
def test_tensors_and_single_probabilities_are_accepted(convert):
    scorer = Scorer(lambda texts: convert(np.tile([0.25, 0.75], (len(texts), 1))))
    assert np.exp(scorer.score_texts(TEXTS)) == pytest.approx(np.tile([0.25, 0.75], (5, 1)))
    assert scorer.classes == [0, 1]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([np.nan, 1], "NaN"),
        ([[0.5, 0.5]], "shape"),
        (1, "predicted labels"),
        ([0.9, 0.8], "multi-label"),
        ([2, -1], "outside"),
        (1.5, "outside"),
        ({"label": "a"}, "shape"),
    ],
)
def test_invalid_outputs_are_refused(row, message):
    with pytest.raises(InputError, match=message):
        Scorer(lambda texts: [row] * len(texts)).score_texts(TEXTS)


def test_function_has_no_tokenizer_or_window(lexicon_model):
    scorer = as_scorer(lexicon_model)
    assert as_scorer(scorer) is scorer
    assert scorer.count_tokens(parse_sentence("mast day")) == [1, 1]
    assert scorer.find_visible_words("mast day") == range(2)
    with pytest.raises(UnsupportedModelError, match="integrated gradients"):
        scorer.get_transformers_backend("integrated gradients")


def test_no_text_is_scored_twice_and_the_memo_is_bounded(lexicon_model, monkeypatch):
    evaluated_texts = []
    scorer = Scorer(lambda texts: evaluated_texts.extend(texts) or lexicon_model(texts))
    scorer.score_groups([["mast", "day", "mast"], ["day"]])
    scorer.score_masks(parse_sentence("mast day"), [[1, 1], [1, 0], [0, 0]])
    assert sorted(evaluated_texts) == ["", "day", "mast", "mast day"]
    monkeypatch.setattr(scorer_module, "MAX_MEMOISED_TEXTS", 3)
    assert np.exp(scorer.score_texts(TEXTS)) == pytest.approx(lexicon_model(TEXTS))
    assert len(scorer.memo) == 3


def test_rescoring_bypasses_the_memo():
    probabilities = iter([0.2, 0.4, 0.6])
    scorer = Scorer(lambda texts: [next(probabilities) for _ in texts])
    scorer.score_texts(["mast"])
    assert np.exp(scorer.rescore_texts(["mast", "mast"]))[:, 1] == pytest.approx([0.4, 0.6])
    assert np.exp(scorer.score_texts(["mast"]))[0, 1] == pytest.approx(0.2)
    assert scorer.evaluation_count == 3


def test_log_odds_stay_finite():
    expected = np.log([1 / 4, 3 / 7, 1])
    assert compute_log_odds(np.log([[0.2, 0.3, 0.5]]))[0] == pytest.approx(expected)
    assert compute_log_odds(np.array([[1000.0, 0]])).tolist() == [[1000, -1000]]


def test_unpaired_surrogate_is_refused(lexicon_model):
    scorer = Scorer(lexicon_model)
    for call in (scorer.get_visible_sentence, lambda text: scorer.score_texts([text])):
        with pytest.raises(InputError, match="surrogate"):
            call("khana mast \ud83d")


@pytest.fixture
def model_directory(tmp_path, monkeypatch):
    """A working directory with the model `user_model:predict`, which uses `user_helper`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "user_helper.py").write_text("WORD = 'rare'")
    (tmp_path / "user_model.py").write_text(
        "import random, user_helper\n"
        "STATE = {'prior': 0.25}\n"
        "predict = lambda texts: [STATE['prior'] + (user_helper.WORD in t) / 2 for t in texts]\n"
        "noisy = lambda texts: [random.random() for _ in texts]\n"
    )
    yield tmp_path
    for name in ("user_model", "user_helper"):
        sys.modules.pop(name, None)


def test_import_path_hash_changes_with_source_and_state(model_directory):
    def compute_hash():
        return Scorer("user_model:predict").model_hash

    assert np.exp(Scorer("user_model:predict").score_texts(["rare"]))[0, 1] == pytest.approx(0.75)
    hashes = [compute_hash()]
    (model_directory / "user_helper.py").write_text("WORD = 'rarer'")
    assert compute_hash() == hashes[0]  # The old code is still the one that runs.
    importlib.reload(sys.modules["user_helper"])
    hashes.append(compute_hash())
    sys.modules["user_model"].STATE["prior"] = 0.125
    assert len({*hashes, compute_hash()}) == 3
    assert Scorer("user_model:noisy").model_hash == Scorer("user_model:noisy").model_hash


@pytest.mark.parametrize("name", ["user_model:absent", "absent_module:predict"])
def test_invalid_import_path_is_refused(model_directory, name):
    with pytest.raises(InputError, match=f"Cannot import the model '{name}'.*absent"):
        Scorer(name)


def test_existing_directory_wins_over_an_import_path(model_directory, tiny_model):
    (model_directory / "user_model:predict").symlink_to(tiny_model())
    assert Scorer("user_model:predict").classes == ["negative", "neutral", "positive"]
