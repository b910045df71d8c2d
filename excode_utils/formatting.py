"""Row selection, text formatting and word layout shared by plots, pages, exports and terminal."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pandas as pd
import regex

from excode_utils.errors import InputError

MAX_PAIRS = 5
MAX_UNELIDED_WORDS = 14
ROUNDING_ERROR = 1e-12
MIN_PAIR_WEIGHT = 0.005  # A weaker pair would be shown as 0.00.
# Control codes, line separators, bidirectional overrides and unpaired surrogates.
_UNPRINTABLE = regex.compile(r"[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\u202a-\u202e\u2066-\u2069]")
_RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")
_STRONG_DIRECTIONS = {"L": "ltr", "R": "rtl", "AL": "rtl"}


def escape_control_codes(text: object) -> str:
    r"""Return `text` with control codes as escape sequences, such as `\x1b[2J`."""
    return _UNPRINTABLE.sub(lambda code: ascii(code[0])[1:-1], str(text))


def format_method_name(method: object) -> str:
    """Return the display name of `method`: `lime-global` becomes `LIME-global`."""
    return regex.sub(r"\b(lime|shap)\b", lambda name: name[0].upper(), str(method))


def format_signed(weight: float, digits: int = 2) -> str:
    """Format `weight` with an explicit sign and without negative zero."""
    return f"{weight:+z.{digits}f}"


def is_truncated(weights: pd.DataFrame) -> np.ndarray:
    """Return a boolean per row: whether the word lies outside the model's context window."""
    if "truncated" not in weights:
        return np.zeros(len(weights), dtype=bool)
    return weights["truncated"].astype("boolean").fillna(False).to_numpy(dtype=bool)


def is_insignificant(weights: pd.DataFrame) -> np.ndarray:
    """Return a boolean per row: whether `weight` is within two `stderr` of 0 (False if unknown)."""
    weight, stderr = weights.reindex(columns=["weight", "stderr"]).astype(float).to_numpy().T
    return np.abs(weight) <= 2 * stderr + ROUNDING_ERROR


def check_weights(weights: pd.DataFrame) -> None:
    """Raise InputError if a weight is NaN or infinite and its row is not marked `truncated`."""
    invalid = ~np.isfinite(weights["weight"].astype(float).to_numpy()) & ~is_truncated(weights)
    if invalid.any():
        row = weights[invalid].iloc[0]
        words = " ".join(str(row[name]) for name in ("word", "word_1", "word_2") if name in row)
        raise InputError(
            f"The weight of {words!r} in text {row['id']} is {row['weight']}: weights must be"
            " finite, except where the column `truncated` is true."
        )


def select_main_class(weights: pd.DataFrame) -> pd.DataFrame:
    """Keep one class per sentence: the predicted one if it has weights, otherwise the first."""
    predicted = weights["label"].astype(str) == weights["predicted"].astype(str)
    sentence = weights["id"].to_numpy()
    first = weights["label"] == weights["label"].groupby(sentence).transform("first")
    return weights[predicted | (first & ~predicted.groupby(sentence).transform("any"))]


def select_single_explanation(weights: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """Return the main class's rows by position; each of `columns` must have a single value."""
    if weights.empty:
        raise InputError("There are no weights to show: the table is empty.")
    for column in columns:
        if (count := weights[column].nunique()) > 1:
            first = weights[column].tolist()[0]
            raise InputError(
                f"This shows one {column} at a time, and the weights have {count}."
                f" Choose one, as in weights[weights[{column!r}] == {first!r}]."
            )
    check_weights(weights)
    if is_truncated(weights).all():
        raise InputError("There are no weights to show: every word is truncated.")
    return select_main_class(weights).sort_values("position", kind="stable")


def select_strongest_pairs(interactions: pd.DataFrame, top: int = MAX_PAIRS) -> pd.DataFrame:
    """Return the `top` pairs of each text and class, by descending absolute weight."""
    check_weights(interactions)
    pairs = interactions[~is_truncated(interactions)]
    pairs = pairs.sort_values("weight", key=np.abs, ascending=False, kind="stable")
    return pairs.groupby(["id", "label"], sort=False).head(top)


def drop_negligible_pairs(interactions: pd.DataFrame) -> pd.DataFrame:
    """Return the pairs whose absolute weight is at least MIN_PAIR_WEIGHT."""
    if interactions.empty:
        return interactions
    return interactions[interactions["weight"].abs() >= MIN_PAIR_WEIGHT]


def list_pair_words(interactions: pd.DataFrame) -> pd.DataFrame:
    """Return the distinct `id, position, word` rows that occur in `interactions`."""
    sides = [
        interactions[["id", f"position_{side}", f"word_{side}"]].set_axis(
            ["id", "position", "word"], axis=1
        )
        for side in (1, 2)
    ]
    return pd.concat(sides, ignore_index=True).drop_duplicates()


def resolve_directions(words: Sequence[str]) -> tuple[str, list[str]]:
    """Return the base direction of a sentence and of each word, as "ltr" or "rtl".

    The base direction is that of most words, so a leading @handle does not reverse an Urdu tweet.
    A word without letters follows its neighbours if they agree, and otherwise the base direction.
    """
    if not _RIGHT_TO_LEFT.search("".join(words)):
        return "ltr", ["ltr"] * len(words)
    strong = [
        next(filter(None, map(_STRONG_DIRECTIONS.get, map(unicodedata.bidirectional, word))), "")
        for word in words
    ]
    base = "rtl" if strong.count("rtl") >= strong.count("ltr") else "ltr"
    directions: list[str] = []
    for index, direction in enumerate(strong):
        if not direction:
            previous = directions[-1] if directions else base
            direction = previous if previous == next(filter(None, strong[index:]), base) else base
        directions.append(direction)
    return base, directions


def compute_visual_order(base: str, directions: Sequence[str]) -> list[int]:
    """Return the indices of one line's words from left to right, given `resolve_directions`."""
    runs = [
        list(run)[:: -1 if direction == "rtl" else 1]
        for direction, run in groupby(range(len(directions)), directions.__getitem__)
    ]
    return [index for run in runs[:: -1 if base == "rtl" else 1] for index in run]


@dataclass(frozen=True)
class Arc:
    """An interaction between columns `left` < `right`; `level` 1 is nearest to the words."""

    left: int
    right: int
    level: int
    weight: float
    insignificant: bool


def compute_arc_layout(
    words: Mapping[int, str], pairs: pd.DataFrame
) -> tuple[list[int | None], list[Arc]]:
    """Lay out one sentence on a single line, with arcs that overlap on separate levels.

    Args:
        words: The word at each position.
        pairs: The rows of an interactions table to draw.

    Returns:
        The position in each column from left to right, and the arcs. In a long sentence, None
        replaces each run of words that belong to no pair.
    """
    paired = {*pairs["position_1"], *pairs["position_2"]}
    kept = set(words) if len(words) <= MAX_UNELIDED_WORDS else paired
    columns: list[int | None] = []
    for is_kept, run in groupby(range(max(words) + 1), kept.__contains__):
        columns += run if is_kept else [None]
    labels = ["…" if position is None else words[position] for position in columns]
    columns = [columns[index] for index in compute_visual_order(*resolve_directions(labels))]

    ends = [
        sorted(map(columns.index, pair))
        for pair in zip(pairs["position_1"], pairs["position_2"], strict=True)
    ]
    rows = zip(ends, pairs["weight"].tolist(), is_insignificant(pairs).tolist(), strict=True)
    arcs: list[Arc] = []
    for (left, right), weight, insignificant in sorted(rows, key=lambda r: r[0][1] - r[0][0]):
        below = [arc.level for arc in arcs if arc.left < right and left < arc.right]
        arcs.append(Arc(left, right, 1 + max(below, default=0), weight, insignificant))
    return columns, arcs
