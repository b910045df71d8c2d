"""Whether words interact as strongly across a language switch as within one language.

On a corpus: `build_pair_table`, then `summarize_strength_by_distance` and `estimate_switch_ratios`.
On minimal pairs: `compute_negation_interactions`, then `summarize_negation`. Every summary has the
columns `value, low, high, sentences` that `plots.intervals` draws, with 95% intervals.
"""

import numpy as np
import pandas as pd

from excode_utils.attribution.explanation import resolve_class_indices
from excode_utils.attribution.interactions import compute_interaction_table
from excode_utils.config import ExplanationConfig
from excode_utils.errors import InputError
from excode_utils.evaluation.bootstrap import (
    INTERVAL_COLUMNS,
    compute_mean_intervals,
    compute_ratio_intervals,
)
from excode_utils.inference.cache import ResultCache
from excode_utils.inference.scorer import Scorer
from excode_utils.tokenization import split_words

ACROSS, WITHIN = "across a switch", "within one language"
DISTANCE_BANDS = ["1", "2", "3", "4 or more"]
CONTROLS = ["sentence", "sentence and distance", "sentence, distance and words"]
MIN_RELATIVE_STRENGTH = 0.01  # Of a sentence's mean strength; it bounds the logarithm.
NEGLIGIBLE_STRENGTH = 1e-9  # An additive model's interactions are rounding errors below this.

# Hindi and English negations of "good", each with both words in one language or one in each.
NEGATION_PHRASES = {
    "accha nahi": WITHIN,
    "good nahi": ACROSS,
    "not good": WITHIN,
    "not accha": ACROSS,
}
# Model-written. Each frame takes every phrase, and has no sentiment word of its own.
NEGATION_FRAMES = (
    "phone {} hai",
    "khana {} tha",
    "yeh gaana {} hai",
    "trailer {} laga",
    "aaj mausam {} hai",
    "match {} tha yaar",
    "iska camera {} hai",
    "hotel ka room {} tha",
    "bhai result {} aaya",
    "naya update {} hai",
    "kal ka episode {} tha",
    "mujhe design {} laga",
    "yahan network {} hai",
    "safar {} raha",
    "unka jawab {} tha",
    "sir paper {} gaya",
    "the sound is {}",
    "this laptop is {}",
    "my day was {}",
    "the second half was {}",
    "their coffee is {}",
    "bro the plan is {}",
    "our seat was {}",
    "the service here is {}",
)


def select_bilingual_ids(tags: pd.DataFrame, max_words: int) -> list[int]:
    """Return the ids in `tags` that have both languages and at most `max_words` words."""
    languages = tags["language"].where(tags["language"] != "other").groupby(tags["id"])
    is_selected = (languages.nunique() > 1) & (languages.size() <= max_words)
    return is_selected.index[is_selected].tolist()


def build_pair_table(interactions: pd.DataFrame, tags: pd.DataFrame) -> pd.DataFrame:
    """Join each pair's interaction for the predicted class with its words' languages.

    A pair is left out if either word, or any word between them, has no language. Switches often
    coincide with punctuation, and a clause boundary would weaken an interaction by itself.

    Args:
        interactions: A result of `explain_interactions`.
        tags: `id, position, word, language` for every word, with the same ids, as from
            `tag_languages` or `own_languages`.

    Returns:
        The remaining rows of `interactions`, with `distance` (1 for adjacent words), `strength`
        (the absolute weight) and `kind`: ACROSS if the two words' languages differ, or else WITHIN.

    Raises:
        InputError: `tags` lacks a word of `interactions`.
    """
    pairs = interactions[interactions["label"] == interactions["predicted"]].dropna(subset="weight")
    tags = tags.sort_values(["id", "position"])[["id", "position", "word", "language"]]
    tags = tags.assign(clause=(tags["language"] == "other").groupby(tags["id"]).cumsum())
    first, second = (
        pairs[["id", f"position_{side}", f"word_{side}"]]
        .set_axis(["id", "position", "word"], axis=1)
        .merge(tags, "left")
        .set_axis(pairs.index)
        for side in (1, 2)
    )
    if (is_untagged := first["language"].isna() | second["language"].isna()).any():
        text_id = pairs["id"][is_untagged].iloc[0]
        raise InputError(f"`tags` and `interactions` differ in the words of id {text_id}.")
    pairs = pairs.assign(
        distance=pairs["position_2"] - pairs["position_1"],
        strength=pairs["weight"].abs(),
        kind=np.where(first["language"] != second["language"], ACROSS, WITHIN),
    )
    is_in_clause = (first["clause"] == second["clause"]) & (first["language"] != "other")
    return pairs[is_in_clause].reset_index(drop=True)


def summarize_strength_by_distance(pairs: pd.DataFrame) -> pd.DataFrame:
    """Return the mean `strength` by `distance` band and `kind`, from `build_pair_table`.

    A sentence counts at a distance only if it has both kinds of pair at exactly that distance, so
    the two kinds' means come from the same sentences and distances.
    """
    means = pairs.pivot_table("strength", ["id", "distance"], "kind")
    rows = means.reindex(columns=[WITHIN, ACROSS]).dropna()
    rows = rows.melt(value_name="strength", ignore_index=False).reset_index()
    rows = rows.sort_values("distance", kind="stable")
    rows["distance"] = [DISTANCE_BANDS[min(d, len(DISTANCE_BANDS)) - 1] for d in rows["distance"]]
    return compute_mean_intervals(rows, "strength", ["distance", "kind"])


def estimate_switch_ratios(pairs: pd.DataFrame) -> pd.DataFrame:
    """Return how many times as strong a pair is across a switch as within one language.

    The ratio is exp(β) in a regression of log `strength` on `kind`, with fixed effects that each
    row's `controls` names. All are fitted separately in each sentence:

    - "sentence": its length, its class and the model's confidence cannot explain a difference;
    - "sentence and distance": nor can pairs across a switch being further apart;
    - "sentence, distance and words": nor can anything about a single word, such as its own weight,
      language or token count. Only sentences with two words of each language contribute.

    Args:
        pairs: A result of `build_pair_table`. Large `stderr` values bias each ratio towards 1.
    """
    numerators, denominators = {}, {}
    for text_id, rows in pairs.groupby("id"):
        strength = rows["strength"].to_numpy()
        if strength.max() < NEGLIGIBLE_STRENGTH:
            continue
        log_strength = np.log(strength.clip(MIN_RELATIVE_STRENGTH * strength.mean()))
        is_across = (rows["kind"] == ACROSS).to_numpy(float)
        # By the Frisch-Waugh-Lovell theorem, β is a ratio of sums over the sentences.
        residuals = np.array(
            [
                is_across - design @ np.linalg.lstsq(design, is_across, rcond=1e-9)[0]
                for design in _build_fixed_effects(rows)
            ]
        )
        residuals[abs(residuals) < 1e-9] = 0
        numerators[text_id], denominators[text_id] = residuals @ log_strength, residuals @ is_across
    if not numerators:
        return pd.DataFrame(columns=["controls", *INTERVAL_COLUMNS])
    controls = pd.Index(CONTROLS, name="controls")
    table = compute_ratio_intervals(
        pd.DataFrame(numerators, controls).T, pd.DataFrame(denominators, controls).T
    )
    table[["value", "low", "high"]] = np.exp(table[["value", "low", "high"]])
    return table


def _build_fixed_effects(rows: pd.DataFrame) -> list[np.ndarray]:
    """Return one sentence's design matrix (pair, effect) for each of CONTROLS."""
    identity = np.eye(rows["position_2"].max() + 1)
    distances = identity[rows["distance"]]
    words = identity[rows["position_1"]] + identity[rows["position_2"]]
    return [np.ones((len(rows), 1)), distances, np.hstack([distances, words])]


def compute_negation_interactions(
    scorer: Scorer,
    label: object = "positive",
    config: ExplanationConfig | None = None,
    cache: ResultCache | None = None,
) -> pd.DataFrame:
    """Return the interaction of the two words of each NEGATION_PHRASES in each NEGATION_FRAMES.

    The sentences have at most 6 words, so the values are exact. If the model understands the
    negation, the interaction for the positive class is below 0.

    Args:
        label: The class to explain, by name or index.

    Returns:
        `id` (the frame's index), `phrase`, `kind`, `text`, `predicted` and `weight`.
    """
    sentences = pd.DataFrame(
        {
            "frame": index,
            "phrase": phrase,
            "kind": kind,
            "text": frame.format(phrase),
            "position_1": len(split_words(frame.partition("{}")[0])),
        }
        for index, frame in enumerate(NEGATION_FRAMES)
        for phrase, kind in NEGATION_PHRASES.items()
    )
    interactions = compute_interaction_table(
        scorer,
        sentences["text"].tolist(),
        config or ExplanationConfig(),
        cache or ResultCache(),
        output_class_indices=resolve_class_indices([label], scorer.classes),
    )
    sentences = sentences.assign(id=sentences.index, position_2=sentences["position_1"] + 1)
    rows = sentences.merge(interactions, on=["id", "position_1", "position_2"])
    return rows.assign(id=rows["frame"])[["id", "phrase", "kind", "text", "predicted", "weight"]]


def summarize_negation(negations: pd.DataFrame) -> pd.DataFrame:
    """Return the mean interaction of each `phrase`, from `compute_negation_interactions`.

    The last row, `across − within`, is the paired difference between the two kinds of phrase. Each
    word occurs once in each kind, so no single word explains it. Intervals are over the frames.
    """
    phrases = negations.pivot_table("weight", "id", "phrase", sort=False)
    kinds = negations.pivot_table("weight", "id", "kind")
    phrases["across − within"] = kinds[ACROSS] - kinds[WITHIN]
    return compute_ratio_intervals(phrases)
