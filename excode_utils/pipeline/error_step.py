"""The error-analysis step: weights and interactions for rows outside the random sample."""

from typing import TYPE_CHECKING

import pandas as pd

from excode_utils.config import MAX_CHARACTERS, ExplanationConfig
from excode_utils.pipeline.attribution_step import explain_rows, load_attributions
from excode_utils.pipeline.data_step import assign_corpus_ids
from excode_utils.pipeline.run_directory import RunDirectory
from excode_utils.pipeline.tables import merge_by_id
from excode_utils.tokenization import split_words

if TYPE_CHECKING:
    from excode_utils.inference.cache import ResultCache
    from excode_utils.inference.scorer import Scorer


def _select_short_rows(rows: pd.DataFrame, max_word_count: int) -> pd.DataFrame:
    is_short = [
        len(text) <= MAX_CHARACTERS and len(split_words(text)) <= max_word_count
        for text in rows["text"]
    ]
    return rows.loc[is_short]


def explain_errors(
    run: RunDirectory,
    scorer: Scorer,
    cache: ResultCache,
    mistakes: pd.DataFrame,
    candidates: pd.DataFrame,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Explain both sets of rows, and save the tables `error_weights` and `error_interactions`.

    A text that is too long for a method is skipped.

    Returns:
        The LIME and SHAP weights of these rows and of the sample, and the mistakes' interactions.
    """
    from excode_utils.attribution.interactions import (
        MAX_INTERACTION_WORDS,
        compute_interaction_table,
    )
    from excode_utils.inference.scorer import MAX_WORDS

    with run.lock():
        sample, sample_weights = load_attributions(run)
        config = ExplanationConfig.select_from(dict(run.get_config()))
        rows = _select_short_rows(merge_by_id(mistakes, candidates), MAX_WORDS)
        rows = rows[~rows["id"].isin(sample["id"])]
        tables = [explain_rows(scorer, cache, rows, config, True, m) for m in ("lime", "shap")]
        run.save_table("error_weights", weights := pd.concat(tables, ignore_index=True))

        rows = _select_short_rows(mistakes, MAX_INTERACTION_WORDS)
        interactions = compute_interaction_table(scorer, rows["text"].tolist(), config, cache)
        run.save_table("error_interactions", interactions := assign_corpus_ids(interactions, rows))
    return merge_by_id(sample_weights, weights), interactions
