"""Redraw Figure 1 and the verdicts from SAIL 2017 and the published shards.

    python benchmarks/redraw.py [--out runs/redraw]

It uses the parameters in `figures/parameters.json`, and compares its tables with those there.
"""

import argparse
import json
from pathlib import Path

import pandas as pd

from excode_utils import plots
from excode_utils.config import BUILTIN_METHODS, ExplanationConfig, StudyConfig
from excode_utils.evaluation import claims, maelosd
from excode_utils.inference.scorer import Scorer
from excode_utils.pipeline import data_step
from excode_utils.pipeline.attribution_step import explain_rows
from excode_utils.pipeline.reporting.wording import format_caption
from excode_utils.pipeline.shards import ShardedCache

FIGURES = Path(__file__).parents[1] / "figures"
MAX_DIFFERENCE = 1e-4  # The shards hold float32.


def compute_tables(config: StudyConfig) -> dict[str, pd.DataFrame]:
    """Return the tables `maelosd` and `claims`, as notebooks 5 and 6 compute them."""
    rows = data_step.sample_evaluation_rows(
        data_step.read_corpus(config), config.limit, config.seed
    )
    scorer, cache = Scorer(config.model), ShardedCache(None, "", None, rows)
    settings = ExplanationConfig.select_from(dict(config))
    weights = pd.concat(
        explain_rows(scorer, cache, rows, settings, True, method) for method in BUILTIN_METHODS
    )
    words = maelosd.build_word_table(scorer, rows, weights)
    words = words.merge(data_step.tag_corpus(rows, config))
    outcomes = claims.compute_claim_outcomes(scorer, words, weights, cache, config.seed)
    print(f"{len(rows):,} sentences; {scorer.evaluation_count:,} model evaluations were needed.")
    return {
        "maelosd": maelosd.summarize_outcomes(outcomes),
        "claims": claims.evaluate_claims(outcomes, words).assign(choice="as defined"),
    }


def measure_difference(table: pd.DataFrame, name: str) -> float:
    """Return the largest difference between `value` in `table` and in `figures/<name>.csv`."""
    keys = (
        ["choice", "measure"] if name == "claims" else ["split", "cohort", "metric", "method", "n"]
    )
    pairs = table.merge(pd.read_csv(FIGURES / f"{name}.csv"), on=keys)
    return float((pairs["value_x"] - pairs["value_y"]).abs().max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, default=Path("runs/redraw"))
    output_directory = parser.parse_args().out

    config = StudyConfig.select_from(json.loads((FIGURES / "parameters.json").read_text()))
    tables = compute_tables(config)
    figure = plots.figure1(tables["maelosd"], split="test", caption=format_caption(config))
    plots.save(figure, output_directory / "figure1")
    for name, table in tables.items():
        table.to_csv(output_directory / f"{name}.csv", index=False)
    columns = ["claim", "measure", "value", "low", "high", "verdict"]
    print(tables["claims"][columns].round(3).to_string(index=False))
    print(f"The figure is at {output_directory / 'figure1.png'}")
    for name, table in tables.items():
        if not (difference := measure_difference(table, name)) <= MAX_DIFFERENCE:
            raise SystemExit(f"The values differ from figures/{name}.csv by up to {difference:g}.")
    print("The values equal those in figures/.")


if __name__ == "__main__":
    main()
