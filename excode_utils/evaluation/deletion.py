"""Deletion of each sentence's top-ranked words, and its effect on the prediction.

`words` is the table of `maelosd.build_word_table`. A ranking is a series with the same index.
Deleting n words removes those with rank <= n.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from excode_utils.inference.cache import ResultCache
from excode_utils.inference.scorer import Scorer, compute_log_odds, compute_probabilities
from excode_utils.tokenization import Sentence

DELETION_COUNTS = np.arange(1, 6)
RANDOM_DRAW_COUNT = 3
EFFECTS = ["change", "signed", "flipped", "drop"]


class RankingKey(NamedTuple):
    """Identifies a ranking. The draws of one metric and method are averaged into one curve."""

    metric: str
    method: str
    draw: int = 0


type Rankings = dict[RankingKey, pd.Series]


def rank_words(
    words: pd.DataFrame, scores: pd.Series, candidates: pd.Series | None = None
) -> pd.Series:
    """Rank each sentence's words by descending score from 1, with ties to the earlier word.

    Words outside the boolean mask `candidates` get rank infinity.
    """
    # Rounding makes ties independent of floating-point summation order.
    scores = scores.round(12) if candidates is None else scores.round(12).where(candidates)
    return scores.groupby(words["id"]).rank(method="first", ascending=False).fillna(np.inf)


def draw_random_scores(words: pd.DataFrame, seed: int) -> Iterator[tuple[int, pd.Series]]:
    """Yield each draw's index and uniform word scores, seeded by `seed` and the sentence id."""
    blocks = [
        np.random.default_rng([seed, sentence_id]).random((word_count, RANDOM_DRAW_COUNT))
        for sentence_id, word_count in words.groupby("id", sort=False).size().items()
    ]
    for draw, scores in enumerate(np.concatenate([np.empty((0, RANDOM_DRAW_COUNT)), *blocks]).T):
        yield draw, pd.Series(scores, words.index)


def draw_random_ranks(
    words: pd.DataFrame, metric: str, seed: int, candidates: pd.Series | None = None
) -> Rankings:
    """Return the rankings of the `random` baseline for `metric`."""
    return {
        RankingKey(metric, "random", draw): rank_words(words, scores, candidates)
        for draw, scores in draw_random_scores(words, seed)
    }


def compute_effects(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Compute the effects of perturbations on the originally predicted class.

    Args:
        before: Logits of the original text, of shape (classes,).
        after: Logits of the perturbed texts, of shape (texts, classes).

    Returns:
        Shape (texts, EFFECTS): the absolute and the signed decrease in log-odds, whether the
        predicted class changed, and the decrease in probability.
    """
    predicted, logits = before.argmax(), np.vstack([before, after])
    log_odds = compute_log_odds(logits)[:, predicted]
    probabilities = compute_probabilities(logits)[:, predicted]
    signed, drop = log_odds[0] - log_odds[1:], probabilities[0] - probabilities[1:]
    return np.stack([np.abs(signed), signed, after.argmax(axis=1) != predicted, drop], axis=1)


def delete_ranked_words(
    scorer: Scorer,
    words: pd.DataFrame,
    ranks: Rankings,
    cache: ResultCache | None = None,
    invert: bool = False,
) -> pd.DataFrame:
    """Delete the top n = 1…5 words of each ranking; with `invert`, keep only those words.

    Returns:
        `id, split, length, metric, method, n` and the EFFECTS, averaged over the draws.
    """
    rank_matrix, row_indices = np.column_stack(list(ranks.values())), words.groupby("id").indices
    text_groups, mask_indices = [], []
    for sentence_id, text in words.drop_duplicates("id")[["id", "text"]].to_numpy():
        # Shape (rankings, n, words); True keeps the word.
        masks = rank_matrix[row_indices[sentence_id]].T[:, None] > DELETION_COUNTS[:, None]
        rows = (masks != invert).reshape(-1, masks.shape[-1]).tolist()
        unique_masks: dict[tuple[bool, ...], int] = {}
        indices = [unique_masks.setdefault(tuple(row), len(unique_masks)) for row in rows]
        text_groups.append([text, *map(Sentence(text).keep, unique_masks)])
        mask_indices.append(np.reshape(indices, masks.shape[:2]))
    logits = (cache or ResultCache()).score_groups(scorer, text_groups, "Deleting")

    curves = list(dict.fromkeys(key[:2] for key in ranks))
    averaging = np.array([[key[:2] == curve for key in ranks] for curve in curves], dtype=float)
    averaging /= averaging.sum(axis=1, keepdims=True)
    effects = [
        np.tensordot(averaging, compute_effects(group[0], group[1:])[index], axes=1)
        for group, index in zip(logits, mask_indices, strict=True)
    ]
    return build_outcome_table(words, curves, effects)


def build_outcome_table(
    words: pd.DataFrame, curves: list[tuple[str, str]], effects: list[np.ndarray]
) -> pd.DataFrame:
    """Tabulate one (curves, n, EFFECTS) array a sentence; a curve is a (metric, method) pair."""
    sentences = words.groupby(["id", "split"], sort=False).size().reset_index(name="length")
    points = [(*curve, n) for curve in curves for n in DELETION_COUNTS]
    table = sentences.merge(pd.DataFrame(points, columns=["metric", "method", "n"]), how="cross")
    table[EFFECTS] = np.reshape(effects, (-1, len(EFFECTS)))
    return table
