"""Recompute a random sample of the published SAIL 2017 weights, and report how closely they agree.

python benchmarks/verify_shards.py [--sentences 10]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from excode_utils.attribution.explanation import compute_weight_table
from excode_utils.attribution.jobs import EstimatorJob
from excode_utils.config import BUILTIN_METHODS, PROFILES, ExplanationConfig
from excode_utils.corpus import load_corpus
from excode_utils.inference.cache import ResultCache
from excode_utils.inference.scorer import Scorer
from excode_utils.pipeline.shards import ShardedCache


def summarize_agreement(rows: pd.DataFrame) -> pd.Series:
    """Compare one sentence's recomputed `weight` with its `weight_published`."""
    difference = (rows["weight"] - rows["weight_published"]).abs()
    margin = 2 * np.hypot(rows["stderr"], rows["stderr_published"]) + 1e-5  # float32 rounding
    return pd.Series(
        {
            "relative difference": np.linalg.norm(difference) / np.linalg.norm(rows["weight"]),
            "within two standard errors": (difference <= margin).mean(),
            "same top word": rows["weight"].argmax() == rows["weight_published"].argmax(),
        },
        dtype=float,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", default=PROFILES["paper"]["model"], help="the one explained")
    parser.add_argument("--data", default="sail2017")
    parser.add_argument("--shards", type=Path, help="a directory besides the bundled one")
    parser.add_argument("--sentences", type=int, default=10)
    parser.add_argument("--seed", type=int, default=1, help="the study's masks have seed 0")
    options = parser.parse_args()

    rows = load_corpus(options.data).query("split != 'train'")
    scorer, shards = Scorer(options.model), ShardedCache(None, "", options.shards, rows)
    job = EstimatorJob(ExplanationConfig(), None)
    candidates = list(shards.read_weights(job, scorer, rows["text"].tolist()))
    if not candidates:
        raise SystemExit("The shards have no sentence for this model and the default settings.")
    texts = np.random.default_rng(options.seed).permutation(sorted(candidates)).tolist()
    texts = texts[: options.sentences]
    published = compute_weight_table(scorer, texts, BUILTIN_METHODS, job.config, shards)
    config = ExplanationConfig(seed=options.seed)
    weights = compute_weight_table(scorer, texts, BUILTIN_METHODS, config, ResultCache())
    weights = weights.join(published[["weight", "stderr"]].add_suffix("_published")).dropna()
    agreement = weights.groupby(["method", "id"]).apply(summarize_agreement)
    print(f"Means over {len(texts)} of {len(candidates):,} published sentences:")
    print(agreement.groupby("method").mean().round(3).to_string())


if __name__ == "__main__":
    main()
