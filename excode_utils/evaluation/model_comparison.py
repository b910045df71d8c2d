"""Paired comparison of two classifiers on the same rows."""

import numpy as np
import pandas as pd
from scipy.stats import binomtest, norm

from excode_utils.errors import InputError
from excode_utils.evaluation.maelosd import casefold_words

OUTCOMES = {
    (False, True): "fixed",
    (True, False): "broken",
    (True, True): "both correct",
    (False, False): "both wrong",
}


def pair_predictions(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Join two tables of `id, text, label, predicted` on the ids that both contain.

    Returns:
        The columns of `first`, with `predicted` and any `confidence` suffixed `_first` and
        `_second`, and `outcome`: `fixed` or `broken` by the second model, `both correct`,
        `both wrong` or `unlabelled`.

    Raises:
        InputError: The tables share no id, or an id has different texts or labels.
    """
    if not (first["id"].is_unique and second["id"].is_unique):
        raise InputError("The predictions have duplicate ids.")
    columns = second.columns.intersection(["id", "text", "label", "predicted", "confidence"])
    rows = first.merge(second[columns], on="id", suffixes=("_first", "_second"))
    if rows.empty:
        raise InputError("The two tables of predictions share no id.")
    # Each model's labels are spelled as its classes, so only their partition must match.
    is_correct = [
        rows[f"label_{side}"].astype(str) == rows[f"predicted_{side}"].astype(str)
        for side in ("first", "second")
    ]
    label_pairs = rows[["label_first", "label_second"]].drop_duplicates()
    if (differs := rows["text_first"] != rows["text_second"]).any():
        raise InputError(
            f"The id {rows['id'][differs].iloc[0]} has different texts; use the same file."
        )
    if (
        not all(labels.is_unique for _, labels in label_pairs.items())
        or label_pairs.isna().nunique(axis=1).max() > 1
    ):
        raise InputError("The two tables of predictions have different labels; use the same file.")
    rows = rows.drop(columns=["text_second", "label_second"])
    rows = rows.rename(columns={"text_first": "text", "label_first": "label"})
    outcomes = pd.Series([OUTCOMES[pair] for pair in zip(*is_correct, strict=True)])
    return rows.assign(outcome=outcomes.where(rows["label"].notna(), "unlabelled"))


def compute_accuracy_difference(pairs: pd.DataFrame) -> pd.DataFrame:
    """Summarise the labelled rows of `pair_predictions`; the result is empty if there are none.

    Returns:
        One row of `first, second, value, low, high, sentences, fixed, broken, p_value`: both
        accuracies, their difference (second − first) with the 95% Bonett-Price interval, and
        McNemar's exact two-sided test.
    """
    counts = pairs["outcome"].value_counts().reindex(OUTCOMES.values(), fill_value=0)
    fixed, broken, both_correct, _ = counts.tolist()
    records = []
    if size := int(counts.sum()):
        center = (fixed - broken) / (size + 2)
        variance = ((fixed + broken + 2) / (size + 2) - center**2) / (size + 2)
        low, high = np.clip(norm.interval(0.95, center, variance**0.5), -1, 1)
        first, second = (both_correct + broken) / size, (both_correct + fixed) / size
        p_value = binomtest(fixed, fixed + broken).pvalue if fixed + broken else 1.0
        records.append((first, second, second - first, low, high, size, fixed, broken, p_value))
    columns = ["first", "second", "value", "low", "high", "sentences", "fixed", "broken", "p_value"]
    return pd.DataFrame(records, columns=columns)


def rank_weight_changes(
    first: pd.DataFrame, second: pd.DataFrame, method: str | None = None, top: int = 20
) -> pd.DataFrame:
    """Rank the words whose mean weight differs between two models.

    Only weights of the same text, position and class are compared. Explain every class, or the
    texts on which the predictions differ are left out.

    Args:
        first, second: Tables in the format of `explain`, on the same scale and with the same ids.
        method: By default `shap`, or else the first method that both tables have.

    Returns:
        `word, label, first, second, change, count`, with the class of each word's largest
        change. The order is by |change| · count / (count + 1), which discounts rare words.
    """
    keys = ["id", "position", "method", "class_key"]
    tables = [
        table.assign(class_key=table["label"].astype(str).str.casefold()).dropna(subset="weight")
        for table in (first, second)
    ]
    rows = tables[0].merge(tables[1], on=keys, suffixes=("", "_second"))
    if (rows["word"] != rows["word_second"]).any():
        raise InputError("The two tables of weights have different words; check the ids.")
    methods = rows["method"].unique().tolist()
    method = method or ("shap" if "shap" in methods else next(iter(methods), None))
    if method not in methods:
        raise InputError("The two tables of weights share no text and class for the method.")
    rows = rows[rows["method"] == method]
    table = (
        rows.assign(word=casefold_words(rows))
        .groupby(["word", "label"])
        .agg(first=("weight", "mean"), second=("weight_second", "mean"), count=("weight", "size"))
    )
    table.insert(2, "change", table["second"] - table["first"])
    # With two classes the changes are opposite; the increase is reported.
    scores = (table["change"].abs() * table["count"] / (table["count"] + 1)).round(9)
    table = table.assign(score=scores)[scores > 0].sort_values(["score", "change"], ascending=False)
    return (
        table.drop(columns="score")
        .reset_index()
        .drop_duplicates("word", ignore_index=True)
        .head(top)
    )
