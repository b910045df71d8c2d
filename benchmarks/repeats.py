"""Repeat the study with other models, data sets and seeds, and put the verdicts side by side.

    python benchmarks/repeats.py [--only REPEAT ...]

Each repeat is an `excode run` in its own directory, so it resumes, and `--only` lets repeats run
in parallel. A finished repeat replaces its rows of the tables in `figures/repeats/`. The aggregates
of `excode run --profile paper` replace those in `figures/`, unless it explains fewer sentences.
"""

import argparse
import json
import shutil
from pathlib import Path

import pandas as pd

from excode_utils import plots
from excode_utils.config import SessionConfig
from excode_utils.pipeline.run_directory import RunDirectory
from excode_utils.pipeline.runner import run_study

# 150 sentences from each of validation and test. The verdicts need none of the costly controls.
SHARED_PARAMETERS: dict[str, object] = {
    "data": "sail2017",
    "tagger": "glove",
    "epochs": 2,
    "batch_size": 32,
    "limit": 150,
    "control_limit": 1,
}
REPEATS: dict[str, dict[str, object]] = {
    "minilm": {"control_limit": 150, "log_odds_limit": 50},
    "minilm-seed1": {"seed": 1, "package_limit": 50},
    "minilm-seed2": {"seed": 2},
    "mbert": {
        "model": "google-bert/bert-base-multilingual-cased",
        "epochs": 1,
        "learning_rate": 5e-5,
    },
    "sentimix": {"data": "sentimix", "epochs": 1},
    "tamil": {"data": "tamil"},
}
FIGURES = Path(__file__).parents[1] / "figures"
CONTROL_FILES = [
    *("agreement.csv", "faithfulness.csv", "global_fidelity.csv", "planted_cue.csv"),
    *("language_shares.csv", "mixing_index.csv", "switch_points.csv"),
    *("ceiling.csv", "figures/ceiling.png", "matched_deletion.csv", "figures/matched_deletion.png"),
]
FIGURE_NAMES = "figure1 figure1_validation figure1_readings figure1_tags paired claims".split()
MAIN_STUDY_FILES = [
    *("claims.csv", "maelosd.csv", "maelosd_our_tags.csv", "paired.csv", "classifier.csv"),
    *(f"figures/{name}.{suffix}" for name in FIGURE_NAMES for suffix in ("png", "pdf")),
]


def copy_main_study(run: RunDirectory) -> None:
    """Copy files that contain no text of the data, and write the run's parameters and hashes."""
    config = run.get_config("06_code_mixing")
    sentence_count = run.load_table("maelosd")["sentences"].max()
    if sentence_count < pd.read_csv(FIGURES / "maelosd.csv")["sentences"].max():
        print(f"Skipped {run.path}: it explains only {sentence_count} sentences a split.")
        return
    parameters = config.model_dump(exclude=set(SessionConfig.model_fields))
    for step in run.read_record().steps.values():
        parameters |= {f"{name}_hash": value for name, value in step.hashes.items()}
    for name in MAIN_STUDY_FILES:
        shutil.copy(run.path / name, FIGURES)
    (FIGURES / "parameters.json").write_text(json.dumps(parameters, indent=1) + "\n")


def update_repeat(name: str, run: RunDirectory) -> None:
    """Replace the rows of the repeat `name` in the shared tables."""
    for table_name in ("claims", "classifier"):
        path = FIGURES / "repeats" / f"{table_name}.csv"
        table = pd.read_csv(path)
        rows = [table[table["run"] != name], run.load_table(table_name).assign(run=name)]
        pd.concat(rows).to_csv(path, index=False)
    if name == "minilm":
        for file_name in CONTROL_FILES:
            shutil.copy(run.path / file_name, FIGURES / "controls")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", choices=REPEATS, default=REPEATS, help="run these")
    parser.add_argument("--out", type=Path, default=Path("runs/repeats"))
    parser.add_argument("--paper", type=Path, default=Path("runs/paper"), help="the main study")
    options = parser.parse_args()

    if (options.paper / "claims.csv").exists():
        copy_main_study(RunDirectory(options.paper))
    for name in options.only:
        directory = options.out / name
        run_study("demo", SHARED_PARAMETERS | REPEATS[name] | {"out": directory})
        update_repeat(name, RunDirectory(directory))

    main_run = pd.read_csv(FIGURES / "claims.csv").assign(run="hinglish-xlmr")
    verdicts = pd.concat([main_run, pd.read_csv(FIGURES / "repeats" / "claims.csv")])
    verdicts = verdicts[verdicts["choice"] == "as defined"].reset_index(drop=True)
    plots.save(plots.claims(verdicts, y="run"), FIGURES / "repeats" / "claims")
    print(verdicts.pivot(index=["claim", "measure"], columns="run", values="verdict").to_string())


if __name__ == "__main__":
    main()
