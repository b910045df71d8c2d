import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

CLASSES = ["negative", "neutral", "positive"]
PHRASES = [
    "yaar ye movie bahut acchi thi lekin gaane bilkul bakwas the",
    "khana accha nahi tha aur service bhi slow hai , mast day !",
]


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """Return a function that saves a tiny random `bert`, `roberta`, `xlm-roberta` or `gpt2`."""
    import tokenizers as tk
    import torch
    import transformers as hf

    def build_tokenizer(model_type):
        special_tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
        if model_type == "bert":
            backend = tk.BertWordPieceTokenizer(unk_token="<unk>")
            backend.train_from_iterator(
                PHRASES, 120, 1, special_tokens=special_tokens, show_progress=False
            )
        elif model_type == "xlm-roberta":
            backend = tk.SentencePieceUnigramTokenizer()
            backend.train_from_iterator(PHRASES, 60, False, special_tokens, unk_token="<unk>")
        else:
            backend = tk.ByteLevelBPETokenizer()
            backend.train_from_iterator(PHRASES, 340, 1, False, special_tokens)
        token_options = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
        if model_type != "gpt2":
            token_options |= {"pad_token": "<pad>", "mask_token": "<mask>"}
            backend.post_processor = tk.processors.TemplateProcessing(
                "<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 2)]
            )
        return hf.PreTrainedTokenizerFast(tokenizer_object=backend._tokenizer, **token_options)

    def save_model(model_type="bert", head=True):
        directory = tmp_path_factory.getbasetemp() / f"tiny-{model_type}-{head}"
        if not directory.exists():
            tokenizer = build_tokenizer(model_type)
            config = hf.AutoConfig.for_model(
                model_type,
                vocab_size=len(tokenizer),
                hidden_size=32,
                num_hidden_layers=2,
                num_attention_heads=2,
                intermediate_size=64,
                max_position_embeddings=128,
                initializer_range=0.2,
                pad_token_id=tokenizer.pad_token_id,
                **({"id2label": dict(enumerate(CLASSES))} if head else {}),
            )
            config.label2id = {name: index for index, name in config.id2label.items()}
            torch.manual_seed(0)
            auto = hf.AutoModelForSequenceClassification if head else hf.AutoModel
            auto.from_config(config).save_pretrained(directory)
            tokenizer.save_pretrained(directory)
        return str(directory)

    return save_model


@pytest.fixture(scope="session")
def lexicon_model():
    """A function model with negation and saturation, so that words interact."""
    from zlib import crc32

    from scipy.special import softmax

    from excode_utils.tokenization import split_words

    def predict_probabilities(texts):
        rows = []
        for text in texts:
            words = split_words(text.lower())
            score = 0.0
            for previous_word, word in zip(["", *words], words, strict=False):
                value = {"acchi": 3, "accha": 3, "mast": 3, "bakwas": -3}.get(word)
                value = value or crc32(word.encode()) % 100 / 100 - 0.5
                score += -value if previous_word == "nahi" else value
            score /= np.sqrt(1 + len(words) / 4)
            rows.append([-score, 0.3, score])
        return softmax(np.array(rows), axis=1)

    return predict_probabilities
