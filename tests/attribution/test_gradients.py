import numpy as np
import pytest
import torch
import transformers
from support.tiny_models import TEXT, VOCABULARY, build_model, build_tokenizer

from excode_utils import explain
from excode_utils.attribution import gradients
from excode_utils.inference.backend import UnsupportedModelError

COMMON_SIZES = {"vocab_size": len(VOCABULARY), "d_model": 16, "pad_token_id": 0, "eos_token_id": 3}
BART_SIZES = {"encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 16, "init_std": 0.2}
T5_SIZES = {"num_layers": 1, "d_ff": 16, "d_kv": 4, "decoder_start_token_id": 0}


class SlowTokenizer(transformers.PreTrainedTokenizer):
    """Splits "khanamast" into two tokens, and like BERTweet's tokenizer it gives no offsets."""

    vocab_size = len(VOCABULARY)

    def get_vocab(self):
        return {token: index for index, token in enumerate(VOCABULARY)}

    def _tokenize(self, text):
        return text.replace("khanamast", "khana mast").split()

    def _convert_token_to_id(self, token):
        return self.get_vocab().get(token, 1)

    def _convert_id_to_token(self, index):
        return VOCABULARY[index]


@pytest.mark.parametrize(
    ("model_type", "options"),
    [
        ("bert", {"initializer_range": 0.2}),
        ("bart", {"sizes": COMMON_SIZES | BART_SIZES, "decoder_ffn_dim": 16}),
        ("t5", {"sizes": COMMON_SIZES | T5_SIZES}),
    ],
)
def test_weights_sum_to_the_change_from_zero_embeddings(model_type, options, monkeypatch):
    monkeypatch.setattr(gradients, "STEP_COUNT", 256)  # T5 is very steep near zero embeddings.
    model, tokenizer = build_model(model_type, **options), build_tokenizer()
    weights = explain(TEXT, (model, tokenizer), "integrated-gradients", labels=1)["weight"]
    input_ids = tokenizer(TEXT, return_tensors="pt")["input_ids"]
    with torch.no_grad():
        full = model(input_ids).logits.softmax(1)[0, 1].item()
        model.get_input_embeddings().weight[4:] = 0
        baseline = model(input_ids).logits.softmax(1)[0, 1].item()
    assert abs(full - baseline) > 1e-3
    assert weights.sum() == pytest.approx(full - baseline, rel=0.02)


def test_slow_tokenizer():
    model = build_model(), SlowTokenizer(pad_token="[PAD]", unk_token="[UNK]")
    split = explain("tha khana mast yaar", model, "integrated-gradients")["weight"].to_numpy()
    joined = explain("tha khanamast yaar", model, "integrated-gradients")["weight"].to_numpy()
    assert np.abs(split).min() > 0
    assert joined == pytest.approx([split[0], split[1] + split[2], split[3]])
    with pytest.raises(UnsupportedModelError, match="offsets"):
        explain(TEXT, model, "shap-default")


def test_unsupported_models(lexicon_model):
    canine = build_model("canine", max_position_embeddings=512, num_hash_buckets=512)
    for model in lexicon_model, (canine, transformers.CanineTokenizer()):
        with pytest.raises(UnsupportedModelError, match="ntegrated gradients"):
            explain(TEXT, model, "integrated-gradients")
