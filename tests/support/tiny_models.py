"""Tiny random Hugging Face classifiers that are built in memory, and their own predictions."""

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

VOCABULARY = "[PAD] [UNK] [CLS] [SEP] khana mast bekaar tha lekin service , yaar".split()
TEXT = "khana mast tha lekin service"
TEXTS = [TEXT, "", "mast", "tha bekaar", "bekaar tha", "yaar , khana bekaar"]
SIZES = {
    "vocab_size": len(VOCABULARY),
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 16,
    "initializer_range": 0.5,
    "pad_token_id": 0,
}


def build_tokenizer(**options):
    vocabulary = {word: index for index, word in enumerate(VOCABULARY)}
    backend = Tokenizer(models.WordLevel(vocabulary, "[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    backend.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="[PAD]", unk_token="[UNK]", eos_token="[SEP]", **options
    )


def build_model(model_type="bert", auto=None, sizes=SIZES, seed=0, **options):
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(model_type, **sizes | options)
    return (auto or transformers.AutoModelForSequenceClassification).from_config(config).eval()


def save_model(model, directory):
    model.save_pretrained(directory)
    build_tokenizer().save_pretrained(directory)
    return str(directory)


def compute_own_logits(model, texts=TEXTS, tokenizer=None, **options):
    """Return the logits of the model's forward pass on each text alone."""
    tokenizer = tokenizer or build_tokenizer()
    with torch.no_grad():
        inputs = (tokenizer(text, return_tensors="pt", **options) for text in texts)
        return np.vstack([model(**item).logits.double().numpy() for item in inputs])
