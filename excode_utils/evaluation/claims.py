"""The paper's six claims, each tested as a ratio against a claimed range."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from excode_utils.config import BUILTIN_METHODS
from excode_utils.errors import InputError
from excode_utils.evaluation.bootstrap import MIN_INTERVAL_SENTENCES, compute_ratio_intervals
from excode_utils.evaluation.code_mixing import compute_matched_outcomes
from excode_utils.evaluation.deletion import DELETION_COUNTS, delete_ranked_words
from excode_utils.evaluation.maelosd import compute_paper_ranks
from excode_utils.inference.cache import ResultCache
from excode_utils.inference.scorer import Scorer

type Range = tuple[float, float]
ABOVE_ONE: Range = 1, np.inf
BELOW_ONE: Range = -np.inf, 1
NEAR_ONE: Range = 0.8, 1.25
MIN_VERDICT_SENTENCES = 20


class ClaimRatio(NamedTuple):
    """A ratio of two means over sentences; each series is indexed by sentence id.

    `informative` is false where the two sides are equal by construction, whatever the model does.
    """

    numerator: pd.Series
    denominator: pd.Series
    claimed: Range
    informative: pd.Series | bool = True


def compute_claim_outcomes(
    scorer: Scorer,
    words: pd.DataFrame,
    weights: pd.DataFrame,
    cache: ResultCache | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Run the deletions that the claims need; `words` needs `language` and `codemixed`."""
    ranks = compute_paper_ranks(words, weights, words["codemixed"], seed)
    other_languages = np.where(words["language"] == "other", "other", "english")
    tagged = words.assign(language=np.where(words["codemixed"], "mixed", other_languages))
    matched = compute_matched_outcomes(scorer, tagged, cache, seed)
    return pd.concat([delete_ranked_words(scorer, words, ranks, cache), matched], ignore_index=True)


def evaluate_claims(outcomes: pd.DataFrame, words: pd.DataFrame) -> pd.DataFrame:
    """Return each claim's ratio over all splits, its interval, claimed range and `verdict`.

    `sentences` counts the sentences that inform the ratio.
    """
    if missing := sorted(set(BUILTIN_METHODS) - set(outcomes["method"])):
        raise InputError(f"The paper's claims need weights of the method {missing[0]!r}.")

    def average(
        metric: str, *methods: str, n: object = DELETION_COUNTS, effect: str = "change"
    ) -> pd.Series:
        """Average `effect` by sentence over `n` and `methods` (default: LIME and SHAP)."""
        selection = {"metric": [metric], "method": methods or BUILTIN_METHODS, "n": n}
        rows = outcomes[outcomes[list(selection)].isin(selection).all(axis=1)]
        return rows.groupby("id")[effect].mean()

    # The flip rate of a class drawn at random from the model's own predictions.
    predicted = words.groupby("id")["predicted"].first()
    chance_flips = 1 - predicted.map(predicted.value_counts(normalize=True))
    top_flips = average("sentence", n=DELETION_COUNTS[DELETION_COUNTS >= 3], effect="flipped")
    random_flips = average(
        "sentence", "random", n=DELETION_COUNTS[DELETION_COUNTS >= 3], effect="flipped"
    )
    per_word_at_5, per_word_at_1 = average("codemixed", n=[5]) / 5, average("codemixed", n=[1])
    lengths, mixed_counts = words.groupby("id").size(), words.groupby("id")["codemixed"].sum()

    def compare_methods(metric: str, first: str, second: str, claimed: Range) -> ClaimRatio:
        # Every ranking of a single candidate is the same.
        has_choice = {"vocabulary": True, "codemixed": mixed_counts > 1}.get(metric, lengths > 1)
        return ClaimRatio(average(metric, first), average(metric, second), claimed, has_choice)

    ratios = {
        (1, "LIME / SHAP, Sentence"): compare_methods("sentence", "lime", "shap", ABOVE_ONE),
        (2, "SHAP / LIME, Model"): compare_methods("model", "shap", "lime", ABOVE_ONE),
        (2, "SHAP / LIME, Vocabulary"): compare_methods("vocabulary", "shap", "lime", ABOVE_ONE),
        (3, "flips, top words / a guess"): ClaimRatio(top_flips, chance_flips, NEAR_ONE),
        (3, "flips, any words / top words"): ClaimRatio(
            random_flips, top_flips, NEAR_ONE, lengths > 3
        ),
        (4, "change per word, n = 5 / n = 1"): ClaimRatio(per_word_at_5, per_word_at_1, NEAR_ONE),
        (4, "the same, with five to delete"): ClaimRatio(
            per_word_at_5.where(mixed_counts >= 5), per_word_at_1, NEAR_ONE
        ),
        (5, "code-mixed / English"): ClaimRatio(average("mixed"), average("english"), NEAR_ONE),
        (6, "global SHAP / local LIME"): compare_methods(
            "codemixed", "shap-global", "lime", BELOW_ONE
        ),
        (6, "global LIME / local SHAP"): compare_methods(
            "codemixed", "lime-global", "shap", BELOW_ONE
        ),
    }
    numerators, denominators, informative = (
        pd.DataFrame(
            {name: getattr(ratio, field) for name, ratio in ratios.items()}, predicted.index
        ).rename_axis(columns=["claim", "measure"])
        for field in ("numerator", "denominator", "informative")
    )
    table = compute_ratio_intervals(numerators, denominators)
    table["sentences"] = (informative & (numerators + denominators > 0)).sum().to_numpy()
    table.loc[table["sentences"] < MIN_INTERVAL_SENTENCES, ["low", "high"]] = np.nan
    table[["claimed_low", "claimed_high"]] = [ratio.claimed for ratio in ratios.values()]
    return table.assign(verdict=table.apply(decide_verdict, axis=1))


def decide_verdict(row: pd.Series) -> str:
    """Return `holds` if the interval is inside the claimed range, and `fails` if outside."""
    if row["sentences"] >= MIN_VERDICT_SENTENCES:
        if row["claimed_low"] < row["low"] and row["high"] < row["claimed_high"]:
            return "holds"
        if row["high"] <= row["claimed_low"] or row["claimed_high"] <= row["low"]:
            return "fails"
    return "can't be told"
