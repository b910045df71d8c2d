"""Accuracy on subsets of the rows, and which subsets are significantly worse than the rest."""

import numpy as np
import pandas as pd
import regex
from scipy.stats import hypergeom

from excode_utils.errors import InputError
from excode_utils.evaluation.bootstrap import PROPORTION, compute_bounded_interval
from excode_utils.evaluation.code_mixing import assign_mixing_bands
from excode_utils.evaluation.word_lists import NEGATION_WORDS
from excode_utils.languages import tag_languages
from excode_utils.tokenization import has_language, split_words

PREDICTION_COLUMNS = ["id", "source_id", "split", "text", "label", "predicted", "confidence"]
MIN_SLICE_ROWS = 5
MAX_NUMERIC_CATEGORIES = 10  # Numeric columns with more distinct values are split into quartiles.
MAX_DISTINCT_SHARE = 0.5  # Above this, a text column holds identifiers or free text.
MAX_CATEGORY_WORDS = 8
SIGNIFICANCE_LEVEL = 0.05
MISSING_VALUE = "(missing)"
_ID_NAME = regex.compile(
    r"(?i:(^|[\W_])(id|index|key|no|number|row|unnamed)($|[\W_]))|\p{Ll}I[dD]$"
)
_SCRIPTS = [
    "Latin",
    "Devanagari",
    "Arabic",
    "Bengali",
    "Gurmukhi",
    "Gujarati",
    "Tamil",
    "Telugu",
    "Kannada",
    "Malayalam",
]
_SCRIPT_LETTER = regex.compile(
    "|".join(rf"(?P<{name}>\p{{{name}}}+)" for name in _SCRIPTS)
    + r"|(?P<other>[\p{Lo}\p{Ll}\p{Lu}])"
)


def has_negation(text: str) -> bool:
    """Return whether `text` contains an English, Hindi or Tamil negation word."""
    words = split_words(text.casefold().replace("’", "'"))
    return any(word in NEGATION_WORDS or word.endswith("n't") for word in words)


def identify_scripts(text: str) -> str:
    """Return the scripts of the words of `text`, such as "Devanagari + Latin", or "none"."""
    letters = " ".join(filter(has_language, split_words(text)))
    scripts = {str(match.lastgroup) for match in _SCRIPT_LETTER.finditer(letters)}
    return " + ".join(sorted(scripts)) or "none"


def bin_numbers(numbers: pd.Series) -> pd.Series:
    """Label each number with the range of its quartile, as in "3 to 7"; NaN stays missing."""
    edges = np.unique(numbers.quantile([0.25, 0.5, 0.75], interpolation="lower"))
    groups = numbers.groupby(np.where(numbers.isna(), np.nan, np.searchsorted(edges, numbers)))
    lows, highs = (groups.transform(end).map("{:.12g}".format) for end in ("min", "max"))
    return lows.where(lows == highs, lows + " to " + highs).where(numbers.notna())


def categorize_column(values: pd.Series) -> pd.Series | None:
    """Return a slice name for each value, or None for a column of identifiers or free text."""
    strings = values.map(str, na_action="ignore").astype("str").str.strip().replace("", np.nan)
    present = strings.dropna()
    numbers = (
        pd.to_numeric(strings, errors="coerce").astype(float).replace([np.inf, -np.inf], np.nan)
    )
    # A few placeholders, such as "n/a", do not make a numeric column categorical.
    if numbers.nunique() > MAX_NUMERIC_CATEGORIES and numbers.count() >= 0.9 * len(present):
        valid = numbers.dropna()
        is_counter = (
            valid.is_monotonic_increasing or np.ptp(valid) < len(valid) or valid.min() >= 1e9
        )
        is_distinct = valid.nunique() > MAX_DISTINCT_SHARE * len(valid)
        if (is_distinct and _ID_NAME.search(str(values.name))) or (
            valid.is_unique and (valid % 1 == 0).all() and is_counter
        ):
            return None
        return bin_numbers(numbers).fillna(MISSING_VALUE)
    if (
        present.empty
        or present.nunique() > MAX_DISTINCT_SHARE * len(present)
        or present.str.split().str.len().mean() > MAX_CATEGORY_WORDS
    ):
        return None
    return strings.fillna(MISSING_VALUE)


def assign_slices(predictions: pd.DataFrame) -> pd.DataFrame:
    """Return each row's slice under each feature, indexed by `id`.

    Args:
        predictions: `id, text`. Columns outside PREDICTION_COLUMNS are the user's own.

    Returns:
        The user's usable columns, and `negation`, `length in words`, `script` and
        `Code-Mixing Index`.
    """
    if not predictions["id"].is_unique:
        raise InputError("`predictions` has duplicate ids.")
    rows = predictions.set_index("id")
    texts = rows["text"]
    bands = assign_mixing_bands(tag_languages(texts.tolist())).reindex(range(len(texts)))
    features = {
        "negation": texts.map(has_negation).map({True: "with negation", False: "without negation"}),
        "length in words": bin_numbers(texts.map(split_words).map(len)),
        "script": texts.map(identify_scripts),
        "Code-Mixing Index": bands.astype("str").set_axis(texts.index),
    }
    user_features = {
        f"{name} (column)" if name in features else str(name): categories
        for name, values in rows.drop(columns=PREDICTION_COLUMNS, errors="ignore").items()
        if (categories := categorize_column(values)) is not None
    }
    return pd.DataFrame(user_features | features)


def list_category_values(predictions: pd.DataFrame) -> list[str]:
    """Return the distinct values of the user's categorical columns, such as product names."""
    columns = predictions.drop(columns=PREDICTION_COLUMNS, errors="ignore")
    return [
        value
        for _, values in columns.items()
        if categorize_column(values) is not None
        for value in values.dropna().astype(str).unique()
        if any(map(str.isalpha, value))
    ]


def _compute_p_value(is_correct: np.ndarray, is_member: np.ndarray) -> float:
    """Return the p-value of Fisher's one-sided test that the members are less accurate."""
    counts = len(is_correct), is_correct.sum(), is_member.sum()
    return hypergeom.cdf(is_correct[is_member].sum(), *counts) if is_member.any() else 1.0


def _mark_primary_slices(
    table: pd.DataFrame, features: pd.DataFrame, is_correct: np.ndarray
) -> pd.Series:
    """Mark, by increasing p-value, each significant slice that the earlier ones do not explain."""
    is_primary, is_remaining = pd.Series(False, table.index), np.ones(len(is_correct), bool)
    for row in table[table["significant"]].sort_values("p_value", kind="stable").itertuples():
        is_member = (features[row.feature] == row.slice).to_numpy()
        p_value = _compute_p_value(is_correct[is_remaining], is_member[is_remaining])
        if p_value < SIGNIFICANCE_LEVEL / table["significant"].sum():
            is_primary[row.Index] = True
            is_remaining &= ~is_member
    return is_primary


def adjust_p_values(p_values: np.ndarray) -> np.ndarray:
    """Apply Holm's correction, which bounds the family-wise error rate under any dependence."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)]


def compute_slice_accuracy(predictions: pd.DataFrame) -> pd.DataFrame:
    """Compute accuracy on each slice of at least MIN_SLICE_ROWS labelled rows, worst first.

    Args:
        predictions: `id, text, label, predicted`, and optionally the user's own columns.

    Returns:
        `feature, slice, value, low, high, sentences, rest, p_value, significant, primary`.
        `value` is the accuracy and `rest` that of all other rows. `p_value` is from Fisher's
        one-sided test that the slice is worse, with Holm's correction over the whole table.
        A significant slice is `primary` if it is still worse without the rows of the primary
        slices of lower p-value.
    """
    rows = predictions.dropna(subset="label")
    is_correct = (rows["label"].astype(str) == rows["predicted"].astype(str)).to_numpy(float)
    row_count, correct_count, records = len(rows), is_correct.sum(), []
    features = assign_slices(rows) if row_count else pd.DataFrame()
    for feature, slices in features.items():
        for name, indices in slices.groupby(slices).indices.items():
            if MIN_SLICE_ROWS <= (size := len(indices)) < row_count:
                outcomes = is_correct[indices]
                low, high = compute_bounded_interval(outcomes, np.ones(size), PROPORTION)
                rest = (correct_count - outcomes.sum()) / (row_count - size)
                p_value = _compute_p_value(is_correct, (slices == name).to_numpy())
                records.append((feature, name, outcomes.mean(), low, high, size, rest, p_value))
    columns = ["feature", "slice", "value", "low", "high", "sentences", "rest", "p_value"]
    table = pd.DataFrame(records, columns=columns)
    table["p_value"] = adjust_p_values(table["p_value"].to_numpy(float))
    table["significant"] = table["p_value"] < SIGNIFICANCE_LEVEL
    table["primary"] = _mark_primary_slices(table, features, is_correct)
    return table.sort_values(["value", "high"], ignore_index=True)
