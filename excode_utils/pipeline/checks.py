"""The controls' stored results: the methods' scores, and the cached planted-cue check."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from excode_utils.atomic_io import remove_path
from excode_utils.config import StudyConfig
from excode_utils.evaluation.bootstrap import INTERVAL_COLUMNS
from excode_utils.evaluation.faithfulness import FAITHFULNESS_MEASURES
from excode_utils.pipeline.record import compute_hash
from excode_utils.pipeline.tables import read_parquet, write_parquet

if TYPE_CHECKING:
    from excode_utils.inference.scorer import Scorer


def split_method_scores(scores: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Convert a result of `evaluate_attributions` to the run directory's tables, by name."""
    curves = scores.query("metric == 'sentence'").astype({"n": int})
    curves = curves.assign(split="held-out", cohort="all")
    measures = scores[scores["metric"].isin(FAITHFULNESS_MEASURES)]
    measures = measures.rename(columns={"metric": "measure"})
    return {
        "ceiling": scores.query("metric == 'normalized'")[["method", *INTERVAL_COLUMNS]],
        "ceiling_curves": curves[["split", "cohort", "metric", "method", "n", *INTERVAL_COLUMNS]],
        "faithfulness": measures[["measure", "method", *INTERVAL_COLUMNS]],
    }


def run_planted_cue_check(
    directory: Path, scorer: Scorer, texts: list[str], methods: Sequence[str], config: StudyConfig
) -> pd.DataFrame:
    """Return the check's cached result, or compute it. The model that it trains is deleted."""
    from excode_utils.evaluation import sanity_checks

    key = compute_hash(scorer.model_hash, texts, methods, config.seed, config.precision)
    path = directory / "checks" / f"planted_cue-{key}.parquet"
    model_directory = path.with_suffix("")
    if not path.exists():
        table = sanity_checks.run_planted_cue_check(
            scorer, texts, list(methods), model_directory, config.seed, config.precision == "auto"
        )
        write_parquet(table, path)
    remove_path(model_directory)
    return read_parquet(path)
