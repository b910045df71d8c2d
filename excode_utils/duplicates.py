"""Detect duplicate and near-duplicate texts, such as retweets and copied comments."""

import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd
import regex

from excode_utils.errors import InputError
from excode_utils.tokenization import LINK

_RETWEET_MARKUP = regex.compile(rf"^rt\b|{LINK}|@\w+")
_WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{N}\p{M}]*")
_PAIRS_PER_BLOCK = 4_000_000  # pairs of texts compared at a time


def compute_duplicate_key(text: str) -> str:
    """Return the text's words without case, punctuation, emoji, handles, links or 'RT'."""
    text = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(_WORD.findall(_RETWEET_MARKUP.sub(" ", text)) or text.split())


def near_duplicates(
    texts: Iterable[str], references: Iterable[str], threshold: float = 0.9
) -> np.ndarray:
    """Return a boolean array of shape (len(texts),): whether each text has a near-duplicate.

    Args:
        references: The texts to search.
        threshold: Minimum Jaccard similarity of the character 4-gram sets of the two texts'
            `compute_duplicate_key` values, in (0, 1].
    """
    from sklearn.feature_extraction.text import CountVectorizer

    if not 0 < threshold <= 1:
        raise InputError(f"threshold must be above 0 and at most 1, not {threshold}")
    queries, reference_texts = list(texts), list(references)
    is_duplicate = np.zeros(len(queries), dtype=bool)
    if not queries or not reference_texts:
        return is_duplicate
    ngram_matrix = CountVectorizer(
        analyzer=_extract_ngrams, binary=True, dtype=np.float32
    ).fit_transform(queries + reference_texts)
    sizes = np.diff(ngram_matrix.indptr)
    reference_matrix = ngram_matrix[len(queries) :].T.tocsr()
    block_size = max(1, _PAIRS_PER_BLOCK // len(reference_texts))
    for start in range(0, len(queries), block_size):
        stop = min(start + block_size, len(queries))
        intersection = (ngram_matrix[start:stop] @ reference_matrix).toarray()
        union = sizes[start:stop, None] + sizes[len(queries) :] - intersection
        is_duplicate[start:stop] = (intersection / union >= threshold).any(axis=1)
    return is_duplicate


def find_leaked_texts(texts: Iterable[str], corpus: pd.DataFrame) -> np.ndarray:
    """Return whether each text is a near-duplicate of a validation or test row of `corpus`."""
    return near_duplicates(texts, corpus["text"][corpus["split"] != "train"])


def _extract_ngrams(text: str) -> list[str]:
    padded = f" {compute_duplicate_key(text)} "
    return [padded[i : i + 4] for i in range(max(1, len(padded) - 3))]
