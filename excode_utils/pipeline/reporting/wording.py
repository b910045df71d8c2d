"""Names, counts and estimates as parts of English sentences."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from excode_utils.config import StudyConfig
from excode_utils.evaluation.bootstrap import MIN_INTERVAL_SENTENCES

MAX_NAMED_ITEMS = 3  # in one sentence
MIN_NAMED_SHARE = 0.3  # of the strongest item's value
TERMS = {
    "95% interval": "The range of values that is compatible with this sample of sentences.",
    "Weight": "How far a word moves the model's score for a class, by LIME or by SHAP.",
    "Log-odds": "log p/(1 − p), where p is the probability of the predicted class.",
    "MAELOSD": (
        "Mean Absolute Error of Log-Odds Scores on Deletion: how far the log-odds move when a"
        " method's top n words are deleted. Higher means that the method found words that matter."
    ),
    "Code-mixed word": "A word of the language that is mixed with English, such as Hindi.",
}


def select_terms(*names: str) -> dict[str, str]:
    """Return the shared definitions of `names`."""
    return {name: TERMS[name] for name in names}


def select_leading_rows(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """Return the few rows of highest positive `column` that are worth naming in a sentence."""
    values = table[column].astype(float)
    leading = values[(values > 1e-9) & (values >= MIN_NAMED_SHARE * values.max())]
    return table.loc[leading.nlargest(MAX_NAMED_ITEMS).index]


def format_model_name(model: str) -> str:
    """Return a model's name without its parent directories; for a run's `model/`, the run's."""
    path = Path(model)
    return path.parent.name if path.name == "model" and path.parent.name else path.name


def format_caption(config: StudyConfig) -> str:
    """Return the names of the data and the model."""
    return f"{Path(config.data).name}, {format_model_name(config.model)}"


def format_count(count: float, noun: str = "sentence") -> str:
    """Return, for example, "1 sentence" or "1,200 sentences"."""
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def format_list(items: Iterable[str]) -> str:
    """Return "a", "a and b" or "a, b and c"."""
    items = list(items)
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def quote_text(text: object) -> str:
    """Return a word or value of the user's data in quotation marks."""
    return f"“{text}”"


def format_number(value: float, spec: str = ".2f") -> str:
    """Format `value` by `spec`. A share that is not exactly 0 or 1 is never rounded to them."""
    if pd.isna(value):
        return "undefined"
    if spec == ".0%" and (0 < value < 0.005 or 0.995 <= value < 1):
        return "under 1%" if value < 0.5 else "over 99%"
    return format(value, spec.replace(".", "z.")).replace("-", "−")


def format_share(value: float) -> str:
    """Format a proportion as a whole percentage."""
    return format_number(value, ".0%")


def format_estimate(row: pd.Series, spec: str = ".2f") -> str:
    """Format a row's `value` with its interval, or with the reason that it has none."""
    value = format_number(row["value"], spec)
    if pd.isna(row["value"]):
        return value
    if pd.notna(row["low"]):
        low, high = (format_number(row[end], spec) for end in ("low", "high"))
        return f"{value} (95% interval {low} to {high})"
    return f"{value} ({describe_missing_interval(row)})"


def describe_missing_interval(row: pd.Series) -> str:
    """Return the reason that `low` and `high` are NaN."""
    if row["sentences"] < MIN_INTERVAL_SENTENCES:
        return f"from {format_count(row['sentences'])}, too few for an interval"
    return "no interval can be estimated from these sentences"


def choose_phrase(row: pd.Series, above: str, below: str, unclear: str) -> str:
    """Return `above` or `below` if the row's interval is on that side of 0, or else `unclear`."""
    return above if row["low"] > 0 else below if row["high"] < 0 else unclear
