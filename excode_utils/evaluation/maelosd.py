"""MAELOSD: the mean absolute change in log-odds when a method's top words are deleted."""

import numpy as np
import pandas as pd

from excode_utils.errors import InputError
from excode_utils.evaluation.bootstrap import INTERVAL_COLUMNS, PROPORTION, compute_mean_intervals
from excode_utils.evaluation.deletion import RankingKey, Rankings, draw_random_ranks, rank_words
from excode_utils.inference.scorer import Scorer

MAX_SHORT_LENGTH = 5  # The `long` cohort has more words than are ever deleted.
METADATA_COLUMNS = [
    "id",
    "position",
    "word",
    "predicted",
    "split",
    "text",
    "length",
    "language",
    "codemixed",
]
CONTROL_METHODS = ["random", "ceiling"]


def build_word_table(
    scorer: Scorer, sentences: pd.DataFrame, weights: pd.DataFrame
) -> pd.DataFrame:
    """Return a row for each word that the model reads, in sentence order.

    Args:
        sentences: `id, split, text`.
        weights: A table in the format of `explain`, with the same ids.

    Returns:
        `id, position, word, predicted`, one column a method with its weight for the predicted
        class, `split`, and the `text` and `length` (in words) that remain after truncation.

    Raises:
        InputError: A method lacks a word's weight, or the weights are of other texts.
    """
    if not sentences["id"].is_unique:
        raise InputError("`sentences` has duplicate ids.")
    records = []
    for sentence_id, split, text in sentences[["id", "split", "text"]].itertuples(index=False):
        visible = scorer.get_visible_sentence(text)
        records += [
            (sentence_id, position, word, split, visible.text, len(visible))
            for position, word in zip(scorer.find_visible_words(text), visible.words, strict=True)
        ]
    if not records:
        raise InputError("The texts contain no words to evaluate.")
    words = pd.DataFrame(records, columns=["id", "position", "word", "split", "text", "length"])
    words = words.sort_values(["id", "position"], ignore_index=True)
    weights = weights[weights["id"].isin(words["id"])]
    words.insert(3, "predicted", words["id"].map(weights.groupby("id")["predicted"].first()))
    if (missing_ids := words["id"][words["predicted"].isna()]).size:
        raise InputError(f"`weights` has no rows for the sentence with id {missing_ids.iloc[0]}.")
    for index, method in enumerate(sorted(weights["method"].unique()), start=4):
        if method in METADATA_COLUMNS + CONTROL_METHODS:
            raise InputError(f"The method name {method!r} is reserved; rename it in `weights`.")
        words.insert(index, method, select_weights(words, weights, method, words["predicted"]))
    return words


def get_method_names(words: pd.DataFrame) -> list[str]:
    """Return the names of a word table's weight columns."""
    return [name for name in words.select_dtypes("floating") if name not in METADATA_COLUMNS]


def select_weights(
    words: pd.DataFrame, weights: pd.DataFrame, method: str, label: object
) -> np.ndarray:
    """Return the weight of each row of `words` for `label`, a class or a series of classes.

    Raises:
        InputError: A weight is missing, duplicated, not finite, or of a different word.
    """
    keys = ["id", "position", "word", "label"]
    rows = (
        words[keys[:-1]]
        .assign(label=label)
        .merge(weights.loc[weights["method"] == method, [*keys, "weight"]], how="left", on=keys)
    )
    if len(invalid := rows[~np.isfinite(rows["weight"]) | rows.duplicated(keys)]):
        row = invalid.iloc[0]
        raise InputError(
            f"`weights` needs exactly one finite {method!r} weight for the word {row['word']!r} (id"
            f" {row['id']}, position {row['position']}) and the class {row['label']}. Explain"
            " every sentence, for every class."
        )
    return rows["weight"].to_numpy(float)


def select_vocabulary_rows(
    words: pd.DataFrame, weights: pd.DataFrame, method: str, labels: pd.Series
) -> pd.DataFrame:
    """Return the `method` rows of `weights` for `words`, checked to cover each of `labels`."""
    for label in labels.unique():
        select_weights(words, weights, method, label)
    return weights[weights["method"] == method].merge(words[["id", "position"]])


def casefold_words(words: pd.DataFrame) -> pd.Series:
    """Return the `word` column case-folded, so that `Accha` and `accha` are one entry."""
    return words["word"].map(str.casefold).astype("str")


def compute_vocabulary_weights(weights: pd.DataFrame, min_count: int = 1) -> pd.DataFrame:
    """Return `method, label, word, weight, count`, sorted by descending mean weight."""
    weights = weights.dropna(subset="weight")  # Truncated words have no weight.
    entries = weights.assign(word=casefold_words(weights)).groupby(
        ["method", "label", "word"], sort=False
    )
    table = entries["weight"].agg(weight="mean", count="size").reset_index()
    table = table[table["count"] >= min_count]
    return table.sort_values("weight", ascending=False, kind="stable", ignore_index=True)


def look_up_vocabulary(words: pd.DataFrame, entries: pd.DataFrame, column: str) -> pd.Series:
    """Return each word's `column` in one method's `entries`, for the predicted class."""
    keys = pd.MultiIndex.from_arrays([words["predicted"], casefold_words(words)])
    values = entries.set_index(["label", "word"])[column].reindex(keys)
    return pd.Series(values.to_numpy(float), words.index)


def _compute_global_scores(
    words: pd.DataFrame, weights: pd.DataFrame, method: str, seed: int
) -> pd.DataFrame:
    """Return each word's mean `weight`, `rank` and `random` rank in its split's vocabulary."""
    parts = []
    for _, part in words.groupby("split"):
        split_weights = select_vocabulary_rows(part, weights, method, part["predicted"])
        entries = compute_vocabulary_weights(
            split_weights.sort_values(["id", "position"], kind="stable")
        )
        entries["rank"] = entries.groupby("label").cumcount() + 1
        shuffled = entries.sort_values(["label", "word"]).sample(frac=1, random_state=seed)
        entries["random"] = shuffled.groupby("label").cumcount() + 1
        parts.append(
            pd.DataFrame(
                {c: look_up_vocabulary(part, entries, c) for c in ("weight", "rank", "random")}
            )
        )
    return pd.concat(parts).sort_index()


def compute_paper_ranks(
    words: pd.DataFrame, weights: pd.DataFrame, codemixed: pd.Series, seed: int = 0
) -> Rankings:
    """Return the rankings of the four MAELOSD metrics, for each method of `words`.

    Raises:
        InputError: `weights` lacks a word, or a class that is predicted in the word's split.
    """
    methods = get_method_names(words)
    if unknown := sorted(set(weights["method"]) - set(methods)):
        raise InputError(f"`words` has no column {unknown[0]!r}; build it from the same `weights`.")
    ranks: Rankings = {}
    for method in methods:
        global_scores = _compute_global_scores(words, weights, method, seed)
        ranks[RankingKey("sentence", method)] = rank_words(words, words[method])
        ranks[RankingKey("model", method)] = rank_words(words, global_scores["weight"])
        ranks[RankingKey("vocabulary", method)] = global_scores["rank"]
        ranks[RankingKey("codemixed", method)] = rank_words(words, words[method], codemixed)
        ranks[RankingKey("codemixed", f"{method}-global")] = rank_words(
            words, global_scores["weight"], codemixed
        )
    ranks[RankingKey("vocabulary", "random")] = global_scores["random"]
    for metric, candidates in [("sentence", None), ("model", None), ("codemixed", codemixed)]:
        ranks |= draw_random_ranks(words, metric, seed, candidates)
    return ranks


def summarize_outcomes(outcomes: pd.DataFrame, effect: str = "change") -> pd.DataFrame:
    """Return `split, cohort, metric, method, n, value, low, high, sentences` for `effect`."""
    tables, bounds = [], PROPORTION if effect == "flipped" else None
    for split, rows in outcomes.groupby("split"):
        for cohort, mask in [
            ("all", np.ones(len(rows), bool)),
            ("long", rows["length"] > MAX_SHORT_LENGTH),
        ]:
            if mask.any():
                table = compute_mean_intervals(
                    rows[mask], effect, ["metric", "method", "n"], bounds=bounds
                )
                tables.append(table.assign(split=split, cohort=cohort))
    keys = ["split", "cohort", "metric", "method", "n"]
    table = pd.concat(tables).sort_values(keys, ignore_index=True)
    return table[[*keys, *INTERVAL_COLUMNS]]


def pivot_curves(table: pd.DataFrame, **filters: object) -> pd.DataFrame:
    """Return the values of the rows that match `filters`, with a column for each n."""
    for column, value in filters.items():
        table = table[table[column] == value]
    names = [c for c in ("cohort", "metric", "method") if c in table and c not in filters]
    return table.pivot(index=names, columns="n", values="value")
