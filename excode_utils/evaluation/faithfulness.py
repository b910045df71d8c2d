"""Controls for MAELOSD: an upper bound, paired differences, other measures and agreement."""

from dataclasses import dataclass
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd

from excode_utils.config import DEFAULT_SEED
from excode_utils.errors import InputError
from excode_utils.evaluation.bootstrap import (
    PROPORTION,
    compute_mean_intervals,
    compute_ratio_intervals,
)
from excode_utils.evaluation.deletion import (
    DELETION_COUNTS,
    RankingKey,
    Rankings,
    build_outcome_table,
    compute_effects,
    delete_ranked_words,
    draw_random_ranks,
    rank_words,
)
from excode_utils.inference.cache import ResultCache
from excode_utils.inference.scorer import Scorer
from excode_utils.tokenization import Sentence

MAX_EXHAUSTIVE_SUBSETS = 256  # Covers every n for sentences of up to 10 words.
BEAM_WIDTH = 4
MEASURE_BY_EFFECT = {"signed": "signed change", "flipped": "flip rate", "drop": "comprehensiveness"}
FAITHFULNESS_MEASURES = [*MEASURE_BY_EFFECT.values(), "sufficiency"]


def search_best_deletions(
    scorer: Scorer, sentence: Sentence, half_precision: bool = False
) -> list[tuple[int, ...]]:
    """Return, for n = 1…5, the positions whose deletion changes the log-odds most.

    The search is exhaustive up to MAX_EXHAUSTIVE_SUBSETS subsets, and a beam search beyond.
    """
    before, positions = scorer.score_texts([sentence.text])[0], range(len(sentence))
    beam: list[tuple[int, ...]] = [()]
    best = []
    for n in DELETION_COUNTS.clip(max=len(sentence)).tolist():
        if comb(len(sentence), n) <= MAX_EXHAUSTIVE_SUBSETS:
            subsets: list[tuple[int, ...]] = list(combinations(positions, n))
        else:
            extended = {
                tuple(sorted({*subset, position}))
                for subset in beam
                for position in positions
                if position not in subset
            }
            subsets = sorted(extended)
        after = scorer.score_texts([sentence.delete(subset) for subset in subsets], half_precision)
        order = np.argsort(-compute_effects(before, after)[:, 0], kind="stable")
        beam = [subsets[index] for index in order[:BEAM_WIDTH]]
        best.append(beam[0])
    return best


@dataclass(frozen=True)
class UpperBoundJob:
    """Computes the (n, EFFECTS) array of each text's best deletions."""

    half_precision: bool
    description = "Searching"

    def get_key(self) -> dict[str, str | bool]:
        return {"name": "upper-bound", "half": self.half_precision}

    def __call__(self, scorer: Scorer, texts: list[str]) -> list[np.ndarray]:
        effects = []
        for sentence in map(Sentence, texts):
            deletions = search_best_deletions(scorer, sentence, self.half_precision)
            logits = scorer.score_texts([sentence.text, *map(sentence.delete, deletions)])
            effects.append(compute_effects(logits[0], logits[1:]))
        return effects


def append_upper_bound(
    scorer: Scorer,
    words: pd.DataFrame,
    outcomes: pd.DataFrame,
    cache: ResultCache | None = None,
    half_precision: bool = False,
) -> pd.DataFrame:
    """Return the MAELOSD-Sentence `outcomes`, followed by those of the upper bound `ceiling`."""
    texts = words.drop_duplicates("id")["text"].tolist()
    effects = (cache or ResultCache()).map(UpperBoundJob(half_precision), scorer, texts)
    searched = build_outcome_table(words, [("sentence", "ceiling")], effects)
    # Beam search can miss a method's subset, so the maximum includes the methods' outcomes.
    combined = pd.concat([searched, outcomes], ignore_index=True)
    best = combined.loc[combined.groupby(["id", "n"])["change"].idxmax()]
    return pd.concat([outcomes, best.assign(method="ceiling")], ignore_index=True)


def build_sentence_rankings(words: pd.DataFrame, methods: list[str], seed: int) -> Rankings:
    """Rank each sentence's words by each method's weights, and at random."""
    if invalid := [name for name in methods if name not in words or words[name].isna().any()]:
        raise InputError(f"`words` lacks weights of the method {invalid[0]!r}.")
    ranks = {RankingKey("sentence", method): rank_words(words, words[method]) for method in methods}
    return ranks | draw_random_ranks(words, "sentence", seed)


def normalize_deletion_scores(
    outcomes: pd.DataFrame, reference: str = "ceiling", effect: str = "change"
) -> pd.DataFrame:
    """Return each method's mean `effect` over n, scaled from `random` (0) to `reference` (1)."""
    means = outcomes.pivot_table(effect, "id", "method", sort=False)
    gains = means.sub(means["random"], axis=0)
    methods = gains.drop(columns=["random", reference])
    return compute_ratio_intervals(methods, gains[[reference] * methods.shape[1]])


def compute_paired_differences(
    outcomes: pd.DataFrame, first: str = "lime", second: str = "shap"
) -> pd.DataFrame:
    """Return the paired MAELOSD difference `first` − `second` by metric, per n and over `all`."""
    wide = outcomes.pivot(index=["id", "metric", "n"], columns="method", values="change")
    if missing := sorted({first, second} - set(wide.columns)):
        raise InputError(f"`outcomes` has no method {missing[0]!r}; it has {', '.join(wide)}.")
    differences = (wide[first] - wide[second]).dropna().reset_index(name="gap").astype({"n": str})
    return compute_mean_intervals(
        pd.concat([differences, differences.assign(n="all")]), "gap", ["metric", "n"]
    )


def measure_faithfulness(
    scorer: Scorer,
    words: pd.DataFrame,
    ranks: Rankings,
    outcomes: pd.DataFrame,
    cache: ResultCache | None = None,
) -> pd.DataFrame:
    """Return `id, method, measure, amount`: four measures of the top words, for n = 1…5.

    Deleting them gives the signed change in log-odds, the flip rate and comprehensiveness (the
    decrease in probability). Sufficiency is the decrease when only they are kept; lower is better.

    Args:
        ranks: The rankings of the metric `sentence`.
        outcomes: The result of `delete_ranked_words` for `ranks`.
    """
    kept = delete_ranked_words(scorer, words, ranks, cache, invert=True)
    measures = outcomes.rename(columns=MEASURE_BY_EFFECT).assign(
        sufficiency=kept["drop"].to_numpy()
    )
    return measures.melt(["id", "method"], FAITHFULNESS_MEASURES, "measure", "amount")


def summarize_faithfulness(measures: pd.DataFrame) -> pd.DataFrame:
    """Average the result of `measure_faithfulness` over n and sentences, with intervals."""
    return compute_mean_intervals(
        measures, "amount", ["measure", "method"], bounds={"flip rate": PROPORTION}
    )


def compute_faithfulness(scorer: Scorer, words: pd.DataFrame, methods: list[str]) -> pd.DataFrame:
    """Return `measure, method, value, low, high, sentences`; see `measure_faithfulness`."""
    ranks = build_sentence_rankings(words, methods, DEFAULT_SEED)
    outcomes = delete_ranked_words(scorer, words, ranks)
    return summarize_faithfulness(measure_faithfulness(scorer, words, ranks, outcomes))


def compute_agreement(words: pd.DataFrame, pairs: list[tuple[str, str]]) -> pd.DataFrame:
    """Return Spearman's correlation and the top-word match rate for pairs of weight columns."""
    words = words[words["length"] > 1]
    sentence, columns = words["id"], {}
    for pair in pairs:
        a, b = (
            words[method].round(12).groupby(sentence).rank() - (words["length"] + 1) / 2
            for method in pair
        )
        covariance, first, second = (
            product.groupby(sentence).sum() for product in (a * b, a * a, b * b)
        )
        both_top = (rank_words(words, words[pair[0]]) == 1) & (
            rank_words(words, words[pair[1]]) == 1
        )
        name = pair[1] if pair[1].startswith(pair[0]) else " and ".join(pair)
        columns["rank correlation", name] = covariance / (first * second) ** 0.5
        columns["same top word", name] = both_top.groupby(sentence).sum()
    return compute_ratio_intervals(
        pd.DataFrame(columns).rename_axis(columns=["measure", "pair"]),
        bounds={"rank correlation": (-1, 1), "same top word": PROPORTION},
    )
