"""The attribution steps: word weights for the sampled sentences."""

from typing import TYPE_CHECKING

import pandas as pd

from excode_utils.config import AttributionConfig, ExplanationConfig
from excode_utils.errors import InputError
from excode_utils.pipeline.data_step import (
    assign_corpus_ids,
    compute_sampling_ranks,
    sample_evaluation_rows,
)
from excode_utils.pipeline.run_directory import RunDirectory
from excode_utils.pipeline.steps import ATTRIBUTION_STEPS

if TYPE_CHECKING:
    from excode_utils.inference.cache import ResultCache
    from excode_utils.inference.scorer import Scorer


def explain_rows(
    scorer: Scorer,
    cache: ResultCache,
    rows: pd.DataFrame,
    config: ExplanationConfig,
    all_classes: bool,
    method: str,
) -> pd.DataFrame:
    """Return the weights of `rows` under their corpus ids, for all classes or the predicted one."""
    from excode_utils.attribution.explanation import compute_weight_table

    class_indices = range(len(scorer.classes)) if all_classes else None
    weights = compute_weight_table(
        scorer, rows["text"].tolist(), [method], config, cache, output_class_indices=class_indices
    )
    return assign_corpus_ids(weights, rows)


def load_sample(run: RunDirectory, step: str | None = None) -> pd.DataFrame:
    """Return the predictions for the sentences that `step`, or the current step, explains."""
    config = run.get_config(step)
    return sample_evaluation_rows(run.load_table("predictions"), config.limit, config.seed)


def run_attribution_step(
    run: RunDirectory, scorer: Scorer, cache: ResultCache, method: str
) -> pd.DataFrame:
    """Explain the sample and save the table `method`, unless this classifier's is saved already."""
    with run.lock():
        saved_hash = run.read_record().steps[run.step].classifier_hash
        if saved_hash == scorer.model_hash and run.has_table(method):
            weights = run.load_table(method)
        else:
            config = ExplanationConfig.select_from(dict(run.get_config()))
            rows = load_sample(run)
            # In this order, an interrupted run has finished the whole sample of a lower `limit`.
            rows = rows.iloc[compute_sampling_ranks(rows, config.seed).argsort(kind="stable")]
            weights = explain_rows(scorer, cache, rows, config, True, method)
            weights = weights.sort_values("id", kind="stable", ignore_index=True)
        run.save_table(method, weights)
        with run.update_step() as step:
            step.classifier_hash = scorer.model_hash
    return weights


def load_attributions(run: RunDirectory) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the explained sentences, and the LIME and SHAP weights for every class."""
    lime_step, shap_step = ATTRIBUTION_STEPS.values()
    run.require_steps(lime_step, shap_step)
    steps = run.read_record().steps
    if differences := steps[lime_step].find_differences(steps[shap_step], AttributionConfig):
        raise InputError(
            f"Run {lime_step}.ipynb and {shap_step}.ipynb with the same `{differences[0]}`."
        )
    weights = pd.concat(map(run.load_table, ATTRIBUTION_STEPS), ignore_index=True)
    return load_sample(run, lime_step), weights
