"""The scorer reproduces each model's own forward pass."""

import numpy as np
import peft
import pytest
import torch
import transformers
from scipy.special import expit, softmax
from support.tiny_models import (
    SIZES,
    TEXT,
    TEXTS,
    build_model,
    build_tokenizer,
    compute_own_logits,
)
from tokenizers import processors

from excode_utils import InputError, explain
from excode_utils.inference import onednn, optimization, transformers_backend
from excode_utils.inference.backend import UnsupportedModelError
from excode_utils.inference.scorer import Scorer, compute_probabilities

DECODER = SIZES | {"num_key_value_heads": 2, "head_dim": 8}
SEQ2SEQ = {"vocab_size": 12, "d_model": 16, "pad_token_id": 0, "eos_token_id": 3}
BART = SEQ2SEQ | {"encoder_layers": 1, "decoder_layers": 1, "init_std": 0.5}
BART |= {"encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
ARCHITECTURES = {
    "albert": SIZES | {"embedding_size": 8},
    "bart": BART,
    "bert": SIZES,
    "camembert": SIZES,
    "deberta-v2": SIZES,
    "distilbert": {"vocab_size": 12, "dim": 16, "n_layers": 1, "n_heads": 2, "hidden_dim": 16}
    | {"initializer_range": 0.5},
    "electra": SIZES,
    "gpt2": SIZES | {"pad_token_id": None},
    "gpt_neox": SIZES,
    "llama": DECODER,
    "mbart": BART,
    "modernbert": SIZES,
    "mpnet": SIZES,
    "qwen3": DECODER,
    "roberta": SIZES,
    "t5": SEQ2SEQ | {"num_layers": 1, "d_ff": 16, "d_kv": 4, "decoder_start_token_id": 0},
    "xlm-roberta": SIZES,
    "xlnet": {"vocab_size": 12, "d_model": 16, "n_layer": 1, "n_head": 2, "d_inner": 16}
    | {"initializer_range": 0.5},
}


def assert_own_logits(model, tokenizer=None, texts=TEXTS):
    tokenizer = tokenizer or build_tokenizer()
    scorer = Scorer((model, tokenizer))
    expected = compute_own_logits(model, texts, tokenizer)
    assert scorer.score_texts(texts) == pytest.approx(expected, abs=1e-4)
    return scorer


@pytest.mark.parametrize("model_type", ARCHITECTURES)
def test_shap_sums_to_the_models_own_difference(model_type):
    model = build_model(model_type, sizes=ARCHITECTURES[model_type])
    scorer = assert_own_logits(model)
    full, empty = softmax(compute_own_logits(model, [TEXT, ""]), axis=1)[:, 1]
    weights = explain(TEXT, scorer, "shap", labels=1, precision="full")["weight"]
    assert abs(full - empty) > 1e-4
    assert weights.sum() == pytest.approx(full - empty, abs=1e-5)
    assert scorer.backend._fast_model is not None


@pytest.mark.parametrize("use_onednn", [False, True])
def test_optimised_torch_copy_is_used_without_onnx(monkeypatch, use_onednn):
    monkeypatch.setattr(transformers_backend, "supports_onnx", lambda model, device: False)
    if use_onednn and not torch.backends.mkldnn.is_available():
        pytest.skip("torch was built without oneDNN")
    monkeypatch.setattr(optimization, "is_onednn_faster", lambda device: use_onednn)
    scorer = assert_own_logits(build_model())
    module_types = set(map(type, scorer.backend._fast_model.modules()))
    assert optimization.FirstTokenOnly in module_types
    assert (onednn.PrepackedLinear in module_types) == use_onednn


def test_half_precision_stays_close_to_float32(monkeypatch):
    monkeypatch.setattr(transformers_backend, "select_half_dtype", lambda device: torch.bfloat16)
    scorer = assert_own_logits(build_model(initializer_range=0.2))
    error = np.abs(scorer.score_texts(TEXTS, half=True) - scorer.score_texts(TEXTS)).max()
    assert 1e-5 < error < 0.06


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_fast_linear_layers_keep_gradients_and_saved_weights(monkeypatch, tmp_path):
    monkeypatch.setattr(onednn, "is_onednn_faster", lambda device: True)
    config = peft.LoraConfig(task_type="SEQ_CLS", init_lora_weights=False)
    plain, fast = (peft.get_peft_model(build_model(), config).eval() for _ in range(2))
    onednn.use_fast_linear_layers(fast)
    assert onednn.OneDNNLinear in set(map(type, fast.modules()))
    for model in (plain, fast):
        model(**build_tokenizer()(TEXT, return_tensors="pt")).logits.square().sum().backward()
    for expected, actual in zip(plain.parameters(), fast.parameters(), strict=True):
        torch.testing.assert_close(actual.grad, expected.grad, atol=1e-3, rtol=1e-3)
    fast.merge_and_unload().save_pretrained(tmp_path)
    reloaded = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path)
    assert compute_own_logits(reloaded) == pytest.approx(compute_own_logits(plain), abs=1e-4)


def test_onednn_layer_has_a_zero_gradient_for_an_empty_batch():
    layer = onednn.OneDNNLinear(4, 3)
    layer(torch.empty(0, 4)).sum().backward()
    assert not layer.weight.grad.any()


class MeanPoolingClassifier(transformers.BertForSequenceClassification):
    def forward(self, input_ids, attention_mask):
        states = self.bert(input_ids, attention_mask).last_hidden_state
        return transformers.utils.ModelOutput(logits=self.classifier(states.mean(dim=1)))


class BatchDependentClassifier(transformers.BertForSequenceClassification):
    def forward(self, **inputs):
        output = super().forward(**inputs)
        output.logits = output.logits / output.logits.abs().max()
        return output


@pytest.mark.parametrize("model_class", [MeanPoolingClassifier, BatchDependentClassifier])
def test_subclass_keeps_its_forward_pass(model_class):
    torch.manual_seed(0)
    assert_own_logits(model_class(transformers.BertConfig(**SIZES)).eval())


def test_stock_class_with_a_replaced_pooler_keeps_its_forward_pass():
    model = build_model()
    model.bert.pooler.register_forward_hook(lambda module, inputs, output: inputs[0].mean(dim=1))
    assert_own_logits(model)


def test_token_type_ids_are_passed():
    tokenizer = build_tokenizer(model_input_names=["input_ids", "token_type_ids", "attention_mask"])
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        "$A:0 [CLS]:1", special_tokens=[("[CLS]", 2)]
    )
    assert_own_logits(build_model(), tokenizer)


@pytest.mark.parametrize(
    "config",
    [
        peft.LoraConfig(task_type="SEQ_CLS", init_lora_weights=False),
        peft.PromptTuningConfig(task_type="SEQ_CLS", num_virtual_tokens=3),
    ],
)
def test_peft_model_keeps_its_forward_pass(config):
    assert_own_logits(peft.get_peft_model(build_model(), config).eval())


def test_compiled_model_is_accepted():
    model = build_model()
    scorer = Scorer((torch.compile(model, backend="eager"), build_tokenizer()))
    assert scorer.score_texts(TEXTS) == pytest.approx(compute_own_logits(model), abs=1e-4)


def test_16_bit_model_is_evaluated_in_float32():
    model = build_model().bfloat16()
    actual = Scorer((model, build_tokenizer())).score_texts(TEXTS)
    assert model.dtype == torch.bfloat16
    assert actual == pytest.approx(compute_own_logits(model.float()), abs=1e-4)


def test_canine_scores_texts_shorter_than_its_downsampling_rate():
    model = build_model("canine", max_position_embeddings=512, num_hash_buckets=512)
    scorer = assert_own_logits(model, transformers.CanineTokenizer(), [TEXT, "ok"])
    assert np.isfinite(scorer.score_texts(["", "a"])).all()


def test_bart_scores_texts_that_contain_its_end_token():
    assert_own_logits(build_model("bart", sizes=BART), texts=["mast [SEP]", "mast tha"])


def test_one_sigmoid_output_gives_two_classes():
    model = build_model(id2label={0: "toxic"})
    scorer = Scorer((model, build_tokenizer()))
    assert scorer.classes == ["not toxic", "toxic"]
    actual = compute_probabilities(scorer.score_texts(TEXTS))[:, 1:]
    assert actual == pytest.approx(expit(compute_own_logits(model)), abs=1e-5)
    with pytest.raises(UnsupportedModelError, match="sigmoid"):
        scorer.get_transformers_backend("gradients").build_differentiable_model()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_labels": 1, "problem_type": "regression"}, "regressor"),
        ({"problem_type": "multi_label_classification"}, "multi-label"),
        ({"auto": transformers.AutoModel}, "no trained classification head"),
        ({"auto": transformers.AutoModelForTokenClassification}, "one row of logits per text"),
    ],
)
def test_other_tasks_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Scorer((build_model(**options), build_tokenizer()))


@pytest.mark.parametrize(
    ("side", "text", "expected"),
    [
        ("right", "khana mast tha lekin service", range(3)),
        ("left", "khana mast tha lekin service", range(2, 5)),
        ("right", "bekaar-" * 400 + "tha mast", range(1)),
        ("right", "mast tha-bekaar-yaar khana", range(2)),
        ("left", "mast tha-bekaar-yaar khana", range(1, 3)),
        ("left", "mast " + "tha-" * 400 + "mast", range(1, 2)),
    ],
    ids=range(6),
)
def test_visible_words_give_the_logits_of_the_whole_text(side, text, expected):
    model, tokenizer = build_model(), build_tokenizer(truncation_side=side, model_max_length=5)
    scorer = Scorer((model, tokenizer))
    assert scorer.find_visible_words(text) == expected
    assert scorer.count_truncated([text, "khana mast tha"]) == 1
    with pytest.warns(UserWarning, match="window"):
        visible = scorer.get_visible_sentence(text)
    assert visible.words == [text.split()[position] for position in expected]
    own_logits = compute_own_logits(model, [text], tokenizer, truncation=True)
    assert scorer.score_texts([visible.text]) == pytest.approx(own_logits, abs=1e-4)


def test_batches_shrink_when_the_device_runs_out_of_memory():
    def limit_batch_size(module, args, inputs):
        if len(inputs["input_ids"]) > 3:
            raise torch.OutOfMemoryError

    model, words = build_model(), TEXT.split()
    model.register_forward_pre_hook(limit_batch_size, with_kwargs=True)
    scorer = assert_own_logits(model, texts=[f"{a} {b}" for a in words for b in words])
    assert scorer.backend._fast_model is not None
