"""Adapt an encoder to code-mixed text by masked language modelling."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from transformers import AutoModelForMaskedLM, DataCollatorForLanguageModeling, PreTrainedModel
from transformers.utils import ModelOutput

from excode_utils.config import Precision, TrainingConfig
from excode_utils.duplicates import find_leaked_texts
from excode_utils.errors import InputError
from excode_utils.inference.loading import get_max_length
from excode_utils.training import batching
from excode_utils.training.loop import train_model
from excode_utils.training.model_io import load_trainable_model, read_history, save_trained_model


def build_pretraining_config(seed: int, precision: Precision) -> TrainingConfig:
    return TrainingConfig(seed=seed, precision=precision, learning_rate=5e-5, batch_size=32)


def select_pretraining_texts(corpus: pd.DataFrame, extra_texts: Iterable[str] = ()) -> list[str]:
    """Return the training texts and `extra_texts`, less near duplicates of held-out texts."""
    texts = [*corpus["text"][corpus["split"] == "train"], *extra_texts]
    leaked = find_leaked_texts(texts, corpus)
    return [text for text, is_leaked in zip(texts, leaked, strict=True) if not is_leaked]


class _RestrictedOutputLayer(torch.nn.Module):
    """The rows of an output layer for the token ids in `vocabulary`; it shares the parameters."""

    def __init__(self, layer: torch.nn.Linear, vocabulary: torch.Tensor) -> None:
        super().__init__()
        self.weight, self.bias, self.vocabulary = layer.weight, layer.bias, vocabulary

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        bias = None if self.bias is None else self.bias[self.vocabulary]
        return torch.nn.functional.linear(states, self.weight[self.vocabulary], bias)


@contextmanager
def restrict_vocabulary(model: PreTrainedModel, vocabulary: torch.Tensor) -> Iterator[None]:
    """Compute logits for the token ids in `vocabulary` only. XLM-R has 250,000 tokens."""
    layer = model.get_output_embeddings()
    if getattr(layer, "out_features", None) != model.config.vocab_size:
        yield
        return
    name = next(name for name, module in model.named_modules() if module is layer)
    model.set_submodule(name, _RestrictedOutputLayer(layer, vocabulary))
    yield
    model.set_submodule(name, layer)


def compute_masked_logits(
    model: PreTrainedModel,
    inputs: dict[str, torch.Tensor],
    is_masked: torch.Tensor,
    vocabulary: torch.Tensor,
) -> torch.Tensor:
    """Return (masked tokens, vocabulary) logits. The head runs on the masked positions only."""

    def select_masked(_module: object, _inputs: object, output: ModelOutput) -> None:
        output.last_hidden_state = output.last_hidden_state[is_masked][None]

    with model.base_model.register_forward_hook(select_masked):
        logits = model(**inputs).logits[0]
    # A few architectures do not call their output layer, and so return every token's logit.
    return logits if logits.shape[1] == len(vocabulary) else logits[:, vocabulary]


def pretrain_encoder(
    name: str | Path,
    texts: Iterable[str],
    output_directory: str | Path,
    config: TrainingConfig,
    step_count: int,
) -> pd.DataFrame:
    """Pre-train an encoder on each text's first 256 tokens, and return `step, loss`.

    A masked token is predicted among the tokens that occur in `texts`, which saves time and
    memory. An encoder without a language-model head gets a new one. A second call with the same
    `output_directory` resumes, or returns the finished history.
    """
    output_directory = Path(output_directory)
    if (history := read_history(output_directory)) is not None:
        return history
    texts = [text for text in texts if text.strip()]
    if not texts:
        raise InputError("There is no text to pre-train on: give training rows, or skip this step.")
    model, tokenizer = load_trainable_model(AutoModelForMaskedLM, name, config)
    if tokenizer.mask_token_id is None:
        raise InputError(f"The model '{name}' has no mask token: skip pre-training.")

    # Tokenize only as many texts as the steps can reach.
    order = np.random.default_rng(config.seed).permutation(len(texts))
    texts = [texts[index] for index in order[: step_count * config.batch_size]]
    max_length = min(batching.MAX_TRAINING_TOKENS, get_max_length(model, tokenizer))
    rows = batching.tokenize_texts(tokenizer, texts, max_length)
    vocabulary = torch.tensor(sorted({tokenizer.pad_token_id}.union(*rows)), device=model.device)
    collator = DataCollatorForLanguageModeling(tokenizer)

    def compute_loss(indices: np.ndarray) -> torch.Tensor:
        inputs = batching.pad_batch(tokenizer, rows, indices)
        inputs["input_ids"], labels = collator.torch_mask_tokens(inputs["input_ids"])
        labels = labels.to(model.device)
        is_masked = labels >= 0
        logits = compute_masked_logits(model, dict(inputs.to(model.device)), is_masked, vocabulary)
        targets = torch.searchsorted(vocabulary, labels[is_masked])
        # A short batch may have no masked token.
        total = torch.nn.functional.cross_entropy(logits, targets, reduction="sum")
        return total / max(len(targets), 1)

    with restrict_vocabulary(model, vocabulary):
        state = train_model(
            model,
            np.array([len(row) for row in rows]),
            compute_loss,
            output_directory,
            config,
            description="Pre-training",
            step_count=step_count,
        )
    history = pd.DataFrame({"step": range(1, step_count + 1), "loss": state.losses})
    return save_trained_model(output_directory, model, tokenizer, history)
