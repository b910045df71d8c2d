import pandas as pd
import pytest
import torch
import transformers

from excode_utils.errors import InputError
from excode_utils.inference.scorer import Scorer
from excode_utils.training.finetuning import finetune_classifier
from excode_utils.training.pretraining import (
    compute_masked_logits,
    pretrain_encoder,
    restrict_vocabulary,
    select_pretraining_texts,
)


def test_invalid_requests_are_refused(tiny_model, corpus, tmp_path, build_config):
    config = build_config()
    with pytest.raises(InputError, match="Cannot load"):
        pretrain_encoder(tiny_model("gpt2"), ["mast day"], tmp_path / "model", config, 1)
    with pytest.raises(InputError, match="no text"):
        pretrain_encoder(tiny_model(), ["", " "], tmp_path / "model", config, 1)
    (tmp_path / "thesis.txt").touch()
    with pytest.raises(InputError, match="is not empty"):
        pretrain_encoder(tiny_model(), corpus.text, tmp_path, config, 1)


@pytest.mark.parametrize(
    "model_type", ["bert", "xlm-roberta", "distilbert", "deberta-v2", "modernbert"]
)
def test_masked_logits_equal_those_of_the_full_model(model_type):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(model_type, vocab_size=50, pad_token_id=1, **sizes)
    model = transformers.AutoModelForMaskedLM.from_config(config).eval()
    inputs = {"input_ids": torch.arange(10, 31).reshape(3, 7)}
    is_masked, vocabulary = inputs["input_ids"] % 4 == 0, torch.arange(3, 50, 2)
    expected = model(**inputs).logits
    with restrict_vocabulary(model, vocabulary):
        actual = compute_masked_logits(model, inputs, is_masked, vocabulary)
    torch.testing.assert_close(actual, expected[is_masked][:, vocabulary])
    torch.testing.assert_close(model(**inputs).logits, expected)


def test_an_encoder_without_a_head_learns_and_can_be_finetuned(
    tiny_model, corpus, tmp_path, build_config
):
    encoder = tmp_path / "encoder"
    history = pretrain_encoder(tiny_model(head=False), corpus.text, encoder, build_config(), 120)
    assert history.step.tolist() == list(range(1, 121))
    assert history.loss[-30:].mean() < history.loss[:10].mean() - 0.3
    finetune_classifier(encoder, corpus, tmp_path / "model", build_config())
    assert Scorer(tmp_path / "model").classes == ["negative", "positive"]


def test_a_batch_without_a_masked_token_has_no_loss(tiny_model, tmp_path, build_config):
    history = pretrain_encoder(tiny_model(), ["ye"], tmp_path, build_config(), 10)
    assert history.loss.min() == 0 and history.loss.notna().all()


def test_pretraining_excludes_held_out_text():
    held_out, other = "kal ka match dekh ke bahut maza aaya yaar", "chai thandi ho gayi phir se"
    corpus = pd.DataFrame(
        {"split": ["train", "train", "test"], "text": [other, f"{held_out} !!", held_out]}
    )
    assert select_pretraining_texts(corpus, [held_out.upper(), "naya text"]) == [other, "naya text"]
