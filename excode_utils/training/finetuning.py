"""Fine-tune an encoder to classify texts, and keep the epoch with the best validation score."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import f1_score
from torch.nn.functional import cross_entropy
from transformers import AutoConfig, AutoModelForSequenceClassification, PreTrainedConfig

from excode_utils.config import TrainingConfig
from excode_utils.corpus.labels import check_trainable, select_labelled_rows
from excode_utils.inference.loading import get_max_length, is_classifier, load_pretrained
from excode_utils.training import batching
from excode_utils.training.loop import train_model
from excode_utils.training.model_io import load_trainable_model, read_history, save_trained_model


def _build_model_config(name: str | Path, classes: list[str], dropout: float) -> PreTrainedConfig:
    config = load_pretrained(AutoConfig, name)
    # An existing head that has all of these classes keeps its class indices.
    if not (is_classifier(config) and set(classes) <= set(config.id2label.values())):
        config.id2label = dict(enumerate(classes))
    config.label2id = {label: index for index, label in config.id2label.items()}
    config.problem_type = "single_label_classification"
    for key, value in config.to_dict().items():  # Each architecture has its own dropout keys.
        if "dropout" in key and type(value) in (int, float):
            setattr(config, key, float(dropout))
    return config


def finetune_classifier(
    name: str | Path, corpus: pd.DataFrame, output_directory: str | Path, config: TrainingConfig
) -> pd.DataFrame:
    """Fine-tune a model on the labelled training rows, reading each text's first 256 tokens.

    A second call with the same `output_directory` resumes, or returns the finished history.

    Args:
        name: The hub name or directory of an encoder, a classifier or an adapter.
        corpus: `split, text, label`, with training and validation rows.
        output_directory: Receives the classifier, or its adapter if `config.lora_rank` is above 0.

    Returns:
        `epoch, train_loss, validation_loss, validation_weighted_f1, best`, and with
        `config.averaging` also `averaged_weighted_f1`, the score of the moving average.
    """
    output_directory = Path(output_directory)
    if (history := read_history(output_directory)) is not None:
        return history
    check_trainable(corpus)
    model_config = _build_model_config(name, sorted(set(corpus["label"].dropna())), config.dropout)
    model, tokenizer = load_trainable_model(
        AutoModelForSequenceClassification,
        name,
        config,
        config=model_config,
        ignore_mismatched_sizes=True,
    )
    max_length = get_max_length(model, tokenizer)

    def encode_split(split: str, limit: int) -> tuple[batching.TokenIds, np.ndarray, torch.Tensor]:
        table = select_labelled_rows(corpus, split)
        rows = batching.tokenize_texts(tokenizer, table["text"].tolist(), min(limit, max_length))
        labels = torch.tensor(table["label"].map(model_config.label2id).tolist())
        return rows, np.array([len(row) for row in rows]), labels

    def compute_logits(rows: batching.TokenIds, indices: np.ndarray) -> torch.Tensor:
        inputs = batching.pad_batch(tokenizer, rows, indices).to(model.device)
        return model(**inputs).logits.float().cpu()

    train_rows, train_lengths, train_labels = encode_split("train", batching.MAX_TRAINING_TOKENS)
    validation_rows, lengths, validation_labels = encode_split("validation", max_length)

    def validate() -> dict[str, float]:
        parts = list(batching.split_micro_batches(np.arange(len(lengths)), lengths, model.device))
        logits = torch.cat([compute_logits(validation_rows, indices) for indices in parts])
        labels = validation_labels[np.concatenate(parts)]
        f1 = f1_score(labels.numpy(), logits.argmax(1).numpy(), average="weighted")
        return {"loss": cross_entropy(logits, labels).item(), "score": float(f1)}

    state = train_model(
        model,
        train_lengths,
        lambda indices: cross_entropy(compute_logits(train_rows, indices), train_labels[indices]),
        output_directory,
        config,
        description="Fine-tuning",
        step_count=config.epochs * math.ceil(len(train_rows) / config.batch_size),
        validate=validate,
    )
    # Each is (epochs, candidates): the parameters, and then any moving average.
    loss, f1 = pd.DataFrame(state.scores).to_numpy().T.reshape(2, config.epochs, -1)
    history = pd.DataFrame(
        {
            "epoch": range(1, config.epochs + 1),
            "train_loss": np.reshape(state.losses, (config.epochs, -1)).mean(axis=1),
            "validation_loss": loss[:, 0],
            "validation_weighted_f1": f1[:, 0],
        }
    )
    if config.averaging:
        history["averaged_weighted_f1"] = f1[:, 1]
    history["best"] = history.index == f1.max(axis=1).argmax()
    return save_trained_model(output_directory, model, tokenizer, history)
