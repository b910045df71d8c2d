"""Tokenize training texts, and group them into batches with little padding."""

from collections.abc import Iterator
from itertools import count

import numpy as np
import torch
from transformers import BatchEncoding, PreTrainedTokenizerBase

MAX_TRAINING_TOKENS = 256
# Larger batches accumulate gradients over micro-batches, which bounds the memory.
MICRO_BATCH_TOKENS = {"cuda": 8192}
BATCHES_PER_POOL = 16

type TokenIds = list[list[int]]


def tokenize_texts(
    tokenizer: PreTrainedTokenizerBase, texts: list[str], max_length: int
) -> TokenIds:
    return tokenizer(texts, truncation=True, max_length=max_length)["input_ids"]


def pad_batch(
    tokenizer: PreTrainedTokenizerBase, rows: TokenIds, indices: np.ndarray
) -> BatchEncoding:
    """Return `input_ids` and `attention_mask`, each (indices, tokens), for the indexed rows."""
    return tokenizer.pad(
        {"input_ids": [rows[index] for index in indices]},
        padding_side="right",  # Left padding would shift absolute position embeddings.
        return_attention_mask=True,
        return_tensors="pt",
    )


def generate_batches(lengths: np.ndarray, batch_size: int, seed: int) -> Iterator[np.ndarray]:
    """Yield row indices, epoch after epoch. Each batch holds rows of similar length."""
    for epoch in count():
        rng = np.random.default_rng([seed, epoch, 1])
        batches = []
        for pool in _split(rng.permutation(len(lengths)), BATCHES_PER_POOL * batch_size):
            batches += _split(pool[np.argsort(lengths[pool], kind="stable")], batch_size)
        yield from (batches[index] for index in rng.permutation(len(batches)))


def _split(array: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(array, range(size, len(array), size))


def split_micro_batches(
    batch: np.ndarray, lengths: np.ndarray, device: torch.device
) -> Iterator[np.ndarray]:
    """Yield the row indices of `batch`, longest first, in parts of a bounded token count."""
    batch = batch[np.argsort(-lengths[batch], kind="stable")]
    while len(batch):
        size = max(1, MICRO_BATCH_TOKENS.get(device.type, 1024) // lengths[batch[0]])
        yield batch[:size]
        batch = batch[size:]
