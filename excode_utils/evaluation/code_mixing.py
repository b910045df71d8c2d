"""Comparison of code-mixed and English words. `words` needs a `language` column."""

import numpy as np
import pandas as pd

from excode_utils.evaluation.bootstrap import (
    PROPORTION,
    compute_mean_intervals,
    compute_ratio_intervals,
)
from excode_utils.evaluation.deletion import (
    RankingKey,
    Rankings,
    delete_ranked_words,
    draw_random_scores,
    rank_words,
)
from excode_utils.evaluation.maelosd import get_method_names
from excode_utils.inference.cache import ResultCache
from excode_utils.inference.scorer import Scorer
from excode_utils.languages import mixing_index, switch_points

LANGUAGES = ["english", "mixed"]
MIXING_BANDS = ["0 (one language)", "up to 20", "20 to 35", "over 35"]


def compute_weight_shares(words: pd.DataFrame, group: pd.Series) -> pd.DataFrame:
    """Return each group's share of the `words` and of each method's absolute weight.

    Shares are computed within a sentence and then averaged. `<method> excess` is the share of
    weight minus the share of words.
    """
    methods = get_method_names(words)
    amounts = words[methods].abs().assign(words=1.0)
    totals = amounts.groupby(words["id"]).sum()
    columns = {}
    for name in sorted(group.unique()):
        shares = amounts.mul(group == name, axis=0).groupby(words["id"]).sum() / totals
        columns[name, "words"] = shares["words"]
        for method in methods:
            columns[name, method] = shares[method]
            columns[name, f"{method} excess"] = shares[method] - shares["words"]
    return compute_ratio_intervals(pd.DataFrame(columns).rename_axis(columns=["group", "share"]))


def classify_switch_points(words: pd.DataFrame) -> pd.Series:
    """Label each word `switch point`, `no switch` or `other` (no language)."""
    categories = np.select(
        [switch_points(words), words["language"] != "other"], ["switch point", "no switch"], "other"
    )
    return pd.Series(categories, words.index)


def compute_matched_outcomes(
    scorer: Scorer, words: pd.DataFrame, cache: ResultCache | None = None, seed: int = 0
) -> pd.DataFrame:
    """Delete each language's top n words from equally many candidates; `metric` is the language.

    The maximum of more candidates is larger by chance, so candidates are subsampled to equal
    counts. A sentence is included for n if both languages have at least n words.
    """
    counts = [
        (words["language"] == name).groupby(words["id"]).transform("sum") for name in LANGUAGES
    ]
    words = words.assign(candidate_count=np.minimum(*counts)).query("candidate_count > 0")
    ranks: Rankings = {}
    for draw, random_scores in draw_random_scores(words, seed):
        for language in LANGUAGES:
            candidates = (
                rank_words(words, random_scores, words["language"] == language)
                <= words["candidate_count"]
            )
            ranks |= {
                RankingKey(language, method, draw): rank_words(words, words[method], candidates)
                for method in get_method_names(words)
            }
    outcomes = delete_ranked_words(scorer, words, ranks, cache).merge(
        words[["id", "candidate_count"]].drop_duplicates()
    )
    return outcomes.query("n <= candidate_count").drop(columns="candidate_count")


def summarize_matched_deletion(
    scorer: Scorer, words: pd.DataFrame, cache: ResultCache | None = None, seed: int = 0
) -> pd.DataFrame:
    """Return MAELOSD of matched deletion for each language, and `mixed − english`."""
    outcomes = compute_matched_outcomes(scorer, words, cache, seed)
    wide = outcomes.pivot(index=["id", "method", "n"], columns="metric", values="change")
    wide = wide.reindex(columns=LANGUAGES)
    wide["mixed − english"] = wide["mixed"] - wide["english"]
    rows = wide.melt(var_name="language", value_name="change", ignore_index=False).reset_index()
    return compute_mean_intervals(rows, "change", ["method", "language", "n"])


def assign_mixing_bands(words: pd.DataFrame) -> pd.Series:
    """Return the band of each sentence's Code-Mixing Index, indexed by `id`."""
    return pd.cut(mixing_index(words), [-1, 0, 20, 35, 100], labels=MIXING_BANDS).rename("band")


def summarize_by_mixing_index(
    words: pd.DataFrame, sentences: pd.DataFrame, outcomes: pd.DataFrame
) -> pd.DataFrame:
    """Return accuracy, and MAELOSD-Sentence over all n, by band of the Code-Mixing Index."""
    band = assign_mixing_bands(words)
    labelled = sentences.dropna(subset="label")
    accuracy = labelled[["id"]].assign(
        measure="accuracy", amount=(labelled["label"] == labelled["predicted"]) * 1.0
    )
    local_outcomes = outcomes[
        (outcomes["metric"] == "sentence") & outcomes["method"].isin(get_method_names(words))
    ]
    changes = local_outcomes[["id"]].assign(
        measure=local_outcomes["method"].str.upper() + " MAELOSD", amount=local_outcomes["change"]
    )
    rows = pd.concat([accuracy, changes]).join(band, on="id", how="inner")
    table = compute_mean_intervals(
        rows, "amount", ["measure", "band"], bounds={"accuracy": PROPORTION}
    )
    return table.sort_values(["measure", "band"], ignore_index=True)
