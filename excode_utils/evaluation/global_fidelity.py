"""Global fidelity: how well vocabulary weights generalise to held-out sentences."""

import pandas as pd

from excode_utils.evaluation.bootstrap import INTERVAL_COLUMNS, PROPORTION, compute_ratio_intervals
from excode_utils.evaluation.deletion import (
    RankingKey,
    delete_ranked_words,
    draw_random_ranks,
    draw_random_scores,
    rank_words,
)
from excode_utils.evaluation.faithfulness import normalize_deletion_scores
from excode_utils.evaluation.maelosd import (
    compute_vocabulary_weights,
    get_method_names,
    look_up_vocabulary,
    select_vocabulary_rows,
)
from excode_utils.inference.cache import ResultCache
from excode_utils.inference.scorer import Scorer

PRIOR_COUNT = 1


def compute_shrunk_vocabulary(weights: pd.DataFrame) -> pd.DataFrame:
    """Return vocabulary weights, shrunk by PRIOR_COUNT pseudo-occurrences of weight 0."""
    entries = compute_vocabulary_weights(weights)
    entries["weight"] *= entries["count"] / (entries["count"] + PRIOR_COUNT)
    return entries.sort_values("weight", ascending=False, kind="stable", ignore_index=True)


def compute_global_fidelity(
    scorer: Scorer,
    words: pd.DataFrame,
    weights: pd.DataFrame,
    cache: ResultCache | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Return `method, measure, value, low, high, sentences` on the test sentences.

    `held-out` ranks words by the validation vocabulary, and `in-sample` by the test vocabulary.
    Both scale the decrease in log-odds from random deletion (0) to the local explanation (1).
    `coverage` is the share of test words in the validation vocabulary.
    """
    is_test = words["split"] == "test"
    if is_test.all() or not is_test.any():  # A single split is divided into two halves.
        is_test = words.groupby("id").ngroup() % 2 == 0
    test, validation = words[is_test], words[~is_test]

    tables = []
    for method in get_method_names(words):
        ranks = {RankingKey("global", "local"): rank_words(test, test[method])} | draw_random_ranks(
            test, "global", seed
        )
        global_weights = {}
        for name, source in [("held-out", validation), ("in-sample", test)]:
            source_weights = select_vocabulary_rows(source, weights, method, test["predicted"])
            global_weights[name] = look_up_vocabulary(
                test, compute_shrunk_vocabulary(source_weights), "weight"
            )
            for draw, jitter in draw_random_scores(test, seed):
                # Unseen words have weight 0; random tie-breaking removes position bias.
                ranks[RankingKey("global", name, draw)] = rank_words(
                    test, global_weights[name].fillna(0) + 1e-9 * jitter
                )
        scores = normalize_deletion_scores(
            delete_ranked_words(scorer, test, ranks, cache), "local", "signed"
        )
        covered = global_weights["held-out"].notna().groupby(test["id"])
        coverage = compute_ratio_intervals(
            covered.sum().to_frame("coverage"), covered.size().to_frame(), bounds=PROPORTION
        )
        parts = [
            scores.rename(columns={"method": "measure"}),
            coverage.rename(columns={"index": "measure"}),
        ]
        tables.append(pd.concat(parts).assign(method=method))
    return pd.concat(tables, ignore_index=True)[["method", "measure", *INTERVAL_COLUMNS]]
