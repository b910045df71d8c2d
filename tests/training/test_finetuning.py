import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from sklearn.metrics import f1_score

from excode_utils.errors import InputError
from excode_utils.inference.scorer import Scorer
from excode_utils.training import batching, finetuning, loop
from excode_utils.training.finetuning import finetune_classifier


def load_weights(directory):
    return load_file(f"{directory}/model.safetensors")


def compute_validation_loss(directory, corpus):
    rows, scorer = corpus[corpus.split == "validation"], Scorer(directory)
    logits = torch.tensor(scorer.score_texts(rows.text.tolist()))
    labels = torch.tensor([scorer.classes.index(label) for label in rows.label])
    return torch.nn.functional.cross_entropy(logits, labels).item()


def test_finetuning_learns_and_saves_a_classifier(tiny_model, corpus, tmp_path, build_config):
    encoder, directory = tiny_model(head=False), tmp_path / "model"
    history = finetune_classifier(encoder, corpus, directory, build_config(epochs=12))
    scorer, rows = Scorer(directory), corpus[corpus.split == "validation"]
    assert scorer.classes == ["negative", "positive"]
    predicted = np.array(scorer.classes)[scorer.score_texts(rows.text.tolist()).argmax(axis=1)]
    best_f1 = history.validation_weighted_f1[history.best].item()
    assert 0.9 < best_f1 == pytest.approx(f1_score(rows.label, predicted, average="weighted"))
    name = "embeddings.word_embeddings.weight"
    assert torch.equal(load_weights(directory)[f"bert.{name}"], load_weights(encoder)[name])
    assert finetune_classifier("never loaded", corpus, directory, build_config()).equals(history)
    assert list(tmp_path.iterdir()) == [directory]


def test_the_best_epoch_is_kept_not_the_last(tiny_model, corpus, tmp_path, build_config):
    flipped = corpus.label.map({"positive": "negative", "negative": "positive"})
    corpus = corpus.assign(label=flipped.where(corpus.split == "validation", corpus.label))
    history = finetune_classifier(tiny_model(head=False), corpus, tmp_path, build_config(epochs=4))
    assert not history.best.iloc[-1]
    expected = history.validation_loss[history.best].item()
    assert compute_validation_loss(tmp_path, corpus) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("model_type", ["bert", "xlm-roberta"])
def test_each_layer_moves_by_its_rate(tiny_model, corpus, tmp_path, build_config, model_type):
    # Adam's first step moves every weight that has a gradient by exactly its learning rate.
    config = build_config(batch_size=64, learning_rate=0.08, layer_decay=0.5)
    finetune_classifier(tiny_model(model_type), corpus, tmp_path, config)
    before, after = load_weights(tiny_model(model_type)), load_weights(tmp_path)
    expected = {"embeddings": 0.01, "layer.0": 0.02, "layer.1": 0.04, "classifier": 0.08}
    for part, rate in expected.items():
        changes = [(after[name] - before[name]).abs().max() for name in before if part in name]
        assert max(changes) == pytest.approx(rate, rel=1e-3)


def test_micro_batches_do_not_change_training(
    tiny_model, corpus, tmp_path, build_config, monkeypatch
):
    encoder = tiny_model(head=False)
    expected = finetune_classifier(encoder, corpus, tmp_path / "whole", build_config())
    monkeypatch.setitem(batching.MICRO_BATCH_TOKENS, "cpu", 20)
    actual = finetune_classifier(encoder, corpus, tmp_path / "split", build_config())
    pd.testing.assert_frame_equal(actual, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("model_type", "dtype"), [("roberta", torch.bfloat16), ("xlm-roberta", torch.float16)]
)
def test_half_precision_with_empty_long_and_unlabelled_rows(
    tiny_model, corpus, tmp_path, build_config, monkeypatch, model_type, dtype
):
    monkeypatch.setattr(loop, "select_half_dtype", lambda _: dtype)
    corpus = corpus.copy()
    corpus.loc[[0, 1, 78, 79], "text"] = ["", "mast day " * 300] * 2
    corpus.loc[[2, 77], "label"] = None
    half, full = (
        finetune_classifier(
            tiny_model(model_type),
            corpus,
            tmp_path / precision,
            build_config(learning_rate=1e-3, batch_size=32, epochs=2, precision=precision),
        ).train_loss
        for precision in ("auto", "full")
    )
    assert 0 < (half - full).abs().max() < 0.02
    assert Scorer(tmp_path / "auto").classes == ["negative", "neutral", "positive"]


@pytest.mark.parametrize("model_type", ["bert", "xlm-roberta", "gpt2"])
def test_a_saved_adapter_reproduces_its_validation_loss(
    tiny_model, corpus, tmp_path, build_config, model_type
):
    config = build_config(epochs=6, lora_rank=4, learning_rate=0.01)
    history = finetune_classifier(tiny_model(model_type, head=False), corpus, tmp_path, config)
    assert history.train_loss.iloc[-1] < history.train_loss.iloc[0] - 0.1
    expected = history.validation_loss[history.best].item()
    assert compute_validation_loss(tmp_path, corpus) == pytest.approx(expected, abs=5e-3)
    weights = load_file(tmp_path / "adapter_model.safetensors")
    assert {weight.dtype for weight in weights.values()} == {torch.float16}
    assert not (tmp_path / "model.safetensors").exists()


@pytest.mark.parametrize("rank", [0, 4])
def test_training_continues_from_an_adapter(tiny_model, corpus, tmp_path, build_config, rank):
    first = tmp_path / "first"
    finetune_classifier(tiny_model(head=False), corpus, first, build_config(epochs=3, lora_rank=4))
    unchanged = build_config(learning_rate=1e-9, lora_rank=rank)
    finetune_classifier(first, corpus, tmp_path / "second", unchanged)
    expected = compute_validation_loss(first, corpus)
    assert compute_validation_loss(tmp_path / "second", corpus) == pytest.approx(expected, abs=1e-4)

    three_classes = corpus.assign(label=["a", "b", "c", "a"] * 20)
    finetune_classifier(first, three_classes, tmp_path / "third", unchanged)
    assert Scorer(tmp_path / "third").classes == ["a", "b", "c"]
    with pytest.raises(InputError, match="lora_rank"):
        finetune_classifier(first, corpus, tmp_path / "fourth", build_config(lora_rank=2))


def test_a_head_with_other_classes_is_replaced(tiny_model, corpus, tmp_path, build_config):
    renamed = corpus.assign(label=corpus["label"].map({"negative": "down", "positive": "up"}))
    finetune_classifier(tiny_model(), renamed, tmp_path, build_config())
    assert Scorer(tmp_path).classes == ["down", "up"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("epochs", 0),
        ("epochs", True),
        ("batch_size", 2.5),
        ("learning_rate", "fast"),
        ("learning_rate", 1e30),
        ("dropout", 1),
        ("seed", -1),
        ("layer_decay", 0),
        ("averaging", 1),
        ("lora_rank", -1),
    ],
)
def test_an_invalid_hyperparameter_is_named(build_config, name, value):
    with pytest.raises(InputError, match=name):
        build_config(**{name: value})


def test_a_nan_loss_stops_training(tiny_model, corpus, tmp_path, build_config, monkeypatch):
    monkeypatch.setattr(finetuning, "cross_entropy", lambda logits, _: logits.sum() * np.nan)
    with pytest.raises(InputError, match="diverged"):
        finetune_classifier(tiny_model(), corpus, tmp_path / "model", build_config())
    assert not list(tmp_path.iterdir())
