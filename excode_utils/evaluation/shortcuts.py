"""The words behind a classifier's errors, and words that it may use as shortcuts."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from scipy.stats import hypergeom

from excode_utils.errors import InputError
from excode_utils.evaluation.maelosd import casefold_words
from excode_utils.evaluation.slices import SIGNIFICANCE_LEVEL, has_negation
from excode_utils.evaluation.spelling import compute_phonetic_key, load_hindi_dictionary
from excode_utils.evaluation.word_lists import SENTIMENT_WORDS
from excode_utils.languages import build_word_frame
from excode_utils.tokenization import has_language, split_words

MIN_SHORTCUT_TEXTS = 5
MIN_SHORTCUT_SHARE = 0.15
MAX_UNSUPPORTED_ASSOCIATION = 0.25
MIN_DICTIONARY_ZIPF = 3.0
LABEL_DISCOUNT = 0.75  # The score of a word that the labels fully support is reduced by this share.


def _select_method_weights(
    predictions: pd.DataFrame, weights: pd.DataFrame, method: str | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the words of all `predictions` and one method's weights, checked to be aligned."""
    methods = weights["method"].unique().tolist()
    if method is not None and method not in methods:
        raise InputError(f"`weights` has no method {method!r}; it has {', '.join(methods)}.")
    method = method or ("shap" if "shap" in methods else next(iter(methods), None))
    words = build_word_frame(predictions["text"].tolist())
    words["id"] = predictions["id"].to_numpy()[words["id"]]
    rows = weights[weights["method"] == method].dropna(subset="weight")
    if len(rows.merge(words[["id", "position", "word"]])) != len(rows):
        raise InputError("`weights` does not match the texts of `predictions`; check the ids.")
    rows = rows.assign(word=casefold_words(rows)).astype({"label": "str", "predicted": "str"})
    return words, rows


def rank_error_words(
    predictions: pd.DataFrame, weights: pd.DataFrame, method: str | None = None, top: int = 20
) -> pd.DataFrame:
    """Rank words by their total weight for the wrong class, over the misclassified texts.

    Args:
        predictions: `id, text, label, predicted`, for all rows, explained or not.
        weights: A table in the format of `explain`, with the same ids.
        method: The method whose weights to use; by default `shap`, or else the first.

    Returns:
        `word, predicted, total_weight, weight, errors, top_word_count, texts, error_rate`.
        `weight` is the mean over the `errors` explained texts that were misclassified as
        `predicted`; in `top_word_count` of them the word has the highest weight. `texts` and
        `error_rate` cover all labelled texts that contain the word.
    """
    words, rows = _select_method_weights(predictions, weights, method)
    labelled = predictions.dropna(subset="label").set_index("id")
    is_error = (labelled["label"].astype(str) != labelled["predicted"].astype(str)).rename("error")
    rows = rows[(rows["label"] == rows["predicted"]) & rows["id"].isin(is_error.index[is_error])]
    totals = rows.groupby(["word", "predicted", "id"])["weight"].sum().reset_index()
    totals["is_top"] = totals["weight"] == totals.groupby("id")["weight"].transform("max")
    table = totals.groupby(["word", "predicted"]).agg(
        total_weight=("weight", "sum"),
        weight=("weight", "mean"),
        errors=("id", "size"),
        top_word_count=("is_top", "sum"),
    )
    occurrences = words.assign(word=casefold_words(words)).drop_duplicates(["id", "word"])
    rates = occurrences.join(is_error, on="id", how="inner").groupby("word")["error"]
    table = table[table["total_weight"] > 1e-9].nlargest(top, "total_weight").reset_index()
    return table.join(rates.agg(texts="size", error_rate="mean"), on="word")


def rank_error_pairs(
    predictions: pd.DataFrame, interactions: pd.DataFrame, top: int = 20
) -> pd.DataFrame:
    """Rank word pairs by their total interaction for the wrong class, over misclassified texts.

    Args:
        predictions: As in `rank_error_words`.
        interactions: A table in the format of `explain_interactions`, with the same ids.

    Returns:
        `word_1, word_2, predicted, total_weight, errors`, for the pairs whose total exceeds two
        standard errors. `errors` counts the explained mistakes that contain the pair.
    """
    labelled = predictions.dropna(subset="label")
    error_ids = labelled["id"][labelled["label"].astype(str) != labelled["predicted"].astype(str)]
    rows = interactions.dropna(subset="weight").astype({"label": "str", "predicted": "str"})
    rows = rows[rows["id"].isin(error_ids) & (rows["label"] == rows["predicted"])]
    rows = rows.assign(
        **{name: rows[name].map(str.casefold) for name in ("word_1", "word_2")},
        variance=rows["stderr"] ** 2,
    )
    table = rows.groupby(["word_1", "word_2", "predicted"]).agg(
        total_weight=("weight", "sum"), errors=("id", "nunique"), variance=("variance", "sum")
    )
    thresholds = 2 * table.pop("variance") ** 0.5 + 1e-9
    return table[table["total_weight"] > thresholds].nlargest(top, "total_weight").reset_index()


def _is_sentiment_word(words: pd.Series) -> pd.Series:
    """Mark sentiment and negation words in any spelling, and emoji, emoticons and punctuation."""
    readings = load_hindi_dictionary().readings
    sentiment_keys = set(map(compute_phonetic_key, SENTIMENT_WORDS))
    sentiment_readings = set(map(readings.get, SENTIMENT_WORDS)) - {None}
    return words.map(
        lambda word: (
            compute_phonetic_key(word.removeprefix("#")) in sentiment_keys
            or readings.get(word) in sentiment_readings
            or has_negation(word)
            or not (has_language(word) or word.startswith("@") or word.isdigit())
        )
    ).astype(bool)


def select_shortcut_candidates(predictions: pd.DataFrame, word_count: int = 4) -> pd.DataFrame:
    """Return rows to explain, so that `find_shortcuts` has enough texts for each suspect word.

    The suspects are the `word_count` words without sentiment that are most strongly associated
    with one predicted class, if significantly so after Bonferroni's correction. Each contributes
    MIN_SHORTCUT_TEXTS rows, drawn at random with a fixed seed.
    """
    words = build_word_frame(predictions["text"].tolist())
    predicted = predictions["predicted"].astype(str).to_numpy()
    occurrences = words.assign(word=casefold_words(words), predicted=predicted[words["id"]])
    occurrences = occurrences.drop_duplicates(["id", "word"])
    table = occurrences.groupby(["word", "predicted"]).size().reset_index(name="count")
    table["texts"] = table.groupby("word")["count"].transform("sum")
    table = table[table["texts"] >= MIN_SHORTCUT_TEXTS]
    table = table[~_is_sentiment_word(table["word"])]
    class_sizes = pd.Series(predicted).value_counts().reindex(table["predicted"])
    table["p_value"] = hypergeom.sf(table["count"] - 1, len(predicted), class_sizes, table["texts"])
    table = table[table["p_value"] * len(table) < SIGNIFICANCE_LEVEL]
    suspects = table.sort_values("p_value", kind="stable")["word"].unique()[:word_count]
    rows = occurrences[occurrences["word"].isin(suspects)].sample(frac=1, random_state=0)
    return predictions.iloc[np.unique(rows.groupby("word").head(MIN_SHORTCUT_TEXTS)["id"])]


def _find_names(words: pd.DataFrame, candidates: Iterable[str]) -> set[str]:
    """Return words that are mostly capitalised inside sentences, or are in no dictionary."""
    from wordfreq import zipf_frequency

    previous = words.groupby("id")["word"].shift()
    inner = words[previous.notna() & ~previous.str.contains("[.!?।]$", na=False)]
    is_capitalized = inner["word"].map(
        lambda word: not (word.islower() or word.isupper()) and word != word.lower()
    )
    counts = is_capitalized.astype(float).groupby(casefold_words(inner)).agg(["mean", "size"])
    readings = load_hindi_dictionary().readings
    return {*counts.query("mean > 0.5 and size > 1").index} | {
        word
        for word in candidates
        if word.startswith("@")
        or (
            word not in readings
            and max(zipf_frequency(word, code) for code in ("en", "hi")) < MIN_DICTIONARY_ZIPF
        )
    }


def _compute_label_association(
    predictions: pd.DataFrame, words: pd.DataFrame, pairs: pd.DataFrame
) -> list[float]:
    """Return (P(label | word) − P(label)) / (1 − P(label)), at least 0, for each row of `pairs`.

    Negated texts are excluded, because there a sentiment word disagrees with the label.
    """
    rows = predictions.dropna(subset="label")
    labels = rows[~rows["text"].map(has_negation).astype(bool)].set_index("id")["label"].astype(str)
    occurrences = words.assign(word=casefold_words(words)).drop_duplicates(["id", "word"])
    occurrences = occurrences.join(labels, on="id", how="inner")
    text_counts = occurrences["word"].value_counts().to_dict()
    label_counts = occurrences.groupby(["word", "label"]).size().to_dict()
    base_rates = labels.value_counts(normalize=True).to_dict()
    associations = []
    for word, label in zip(pairs["word"], pairs["label"], strict=True):
        base_rate, text_count = base_rates.get(label, 0), text_counts.get(word, 0)
        if text_count < MIN_SHORTCUT_TEXTS or base_rate == 1:
            associations.append(np.nan)
        else:
            rate = label_counts.get((word, label), 0) / text_count
            associations.append(max(rate - base_rate, 0) / (1 - base_rate))
    return associations


def find_shortcuts(
    predictions: pd.DataFrame,
    weights: pd.DataFrame,
    method: str | None = None,
    top: int = 20,
    *,
    names: Iterable[str] = (),
) -> pd.DataFrame:
    """Rank words that consistently push towards one class although they carry no sentiment.

    Args:
        predictions, weights, method: As in `rank_error_words`. Labels may be missing.
        names: Known names, such as the values of a `product` column.

    Returns:
        `word, label, weight, share, texts, association, is_name, score, likely`, likely shortcuts
        first. `share` is the word's mean signed share of a text's absolute weight for `label`,
        over the `texts` explained. `association` is 0 if the true labels are independent of the
        word and 1 if they always agree with `label`. `likely` marks a large share on a name, or
        on a word that the labels do not support.
    """
    words, rows = _select_method_weights(predictions, weights, method)
    magnitudes = rows["weight"].abs().groupby([rows["id"], rows["label"]]).transform("sum")
    rows["share"] = rows["weight"] / magnitudes.where(magnitudes > 1e-9, np.inf)
    by_text = rows.groupby(["word", "label", "id"])[["weight", "share"]].sum()
    table = by_text.groupby(["word", "label"]).agg(
        weight=("weight", "mean"),
        share=("share", "mean"),
        stderr=("share", "sem"),
        texts=("share", "size"),
    )
    table = table[table["texts"] >= MIN_SHORTCUT_TEXTS].reset_index()
    table["score"] = table["share"] - stdtrit(table["texts"] - 1, 0.975) * table.pop("stderr")
    table = table[(table["score"] > 1e-6) & ~_is_sentiment_word(table["word"])]

    known_names = {word for name in names for word in split_words(str(name).casefold())}
    table["association"] = np.array(_compute_label_association(predictions, words, table), float)
    table["is_name"] = table["word"].isin(known_names | _find_names(words, table["word"]))
    discount = LABEL_DISCOUNT * table["association"].fillna(1)
    table["score"] = table.pop("score") * (1 - discount.where(~table["is_name"], 0))
    table["likely"] = (table["share"] >= MIN_SHORTCUT_SHARE) & (
        table["is_name"] | (table["association"] < MAX_UNSUPPORTED_ASSOCIATION)
    )
    table = table.sort_values(["likely", "score"], ascending=False).drop_duplicates("word")
    return table.head(top).reset_index(drop=True)
