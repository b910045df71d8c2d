"""`excode compare`: several run directories in one table and one figure."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from matplotlib.figure import Figure

from excode_utils import plots
from excode_utils.errors import InputError
from excode_utils.evaluation import model_comparison
from excode_utils.evaluation.bootstrap import compute_mean_intervals
from excode_utils.formatting import escape_control_codes
from excode_utils.pipeline.record import FORMAT, RECORD_FILE, read_format
from excode_utils.pipeline.reporting import format_caption
from excode_utils.pipeline.run_directory import RunDirectory
from excode_utils.pipeline.steps import ATTRIBUTION_STEPS, MAELOSD_STEP, MODEL_STEP
from excode_utils.pipeline.tables import attach_source_columns, export_csv
from excode_utils.plots.estimates import PAPER_METRICS

type Runs = Mapping[str, RunDirectory]


@contextmanager
def open_runs(paths: Sequence[str | Path]) -> Iterator[Runs]:
    """Open runs for reading, each named by the part of its path that distinguishes it.

    No run is modified: the tables of an earlier format are migrated in a temporary copy.
    """
    directories = list(dict.fromkeys(Path(path).resolve() for path in paths))
    common_path = os.path.commonpath([directory.parent for directory in directories])
    with TemporaryDirectory() as temporary_directory:
        runs = {}
        for index, directory in enumerate(directories):
            if not (directory / RECORD_FILE).is_file():
                raise InputError(f"{directory} is not a run directory: it has no {RECORD_FILE}.")
            name = str(directory.relative_to(common_path))
            if read_format(directory) < FORMAT:
                source, directory = directory, Path(temporary_directory, str(index))
                directory.mkdir()
                for path in source.iterdir():
                    if path.suffix in (".json", ".csv", ".parquet"):
                        shutil.copyfile(path, directory / path.name)
            runs[name] = RunDirectory(directory)
            if not runs[name].read_record().is_done(MODEL_STEP):
                raise InputError(
                    f"The run {name} has no predictions: run {MODEL_STEP}.ipynb first."
                )
        yield runs


def _summarize_run(name: str, run: RunDirectory) -> pd.DataFrame:
    config, scores = run.get_config(MODEL_STEP), run.load_table("classifier")
    split = run.load_table("predictions")["split"].min()  # "test" sorts before "validation"
    is_selected = (scores["model"] == "classifier") & (scores["split"] == split)
    summary = {
        "run": name,
        "study": format_caption(config),
        "tagger": config.tagger,
        "split": split,
        "weighted_f1": scores["weighted_f1"][is_selected].mean(),
    }
    if not run.read_record().is_done(MAELOSD_STEP):
        return pd.DataFrame([summary])
    rows = run.load_table("deletions")
    rows = rows[(rows["split"] == split) & rows["metric"].isin(PAPER_METRICS)]
    rows = rows[~rows["method"].str.endswith("-global")]
    table = compute_mean_intervals(rows, "change", ["metric", "method"])
    return table.assign(**summary)[[*summary, *table.columns]]


def compare_runs(runs: Runs) -> pd.DataFrame:
    """Return each run's weighted F1 and, if computed, its mean MAELOSD by metric and method."""
    return pd.concat([_summarize_run(*item) for item in runs.items()], ignore_index=True)


def concatenate_tables(runs: Runs, name: str) -> pd.DataFrame:
    """Return the table `name` of every run that has it, with the column `run`."""
    tables = {key: run.load_table(name) for key, run in runs.items() if run.has_table(name)}
    return pd.concat(tables, names=["run"]).reset_index("run") if tables else pd.DataFrame()


def _draw_comparison(runs: Runs, table: pd.DataFrame) -> Figure | None:
    if "metric" in table:
        rows, xlabel = table.dropna(subset="metric"), "MAELOSD, mean over n"
        return plots.intervals(rows, y="run", by="method", panel="metric", xlabel=xlabel)
    scores = concatenate_tables(runs, "classifier_intervals").query("cohort == 'all'")
    if scores.empty:  # The data has no labels.
        return None
    return plots.intervals(scores, y="run", by="split", panel="measure", xlabel="score")


def compare_pair(first: RunDirectory, second: RunDirectory) -> dict[str, pd.DataFrame]:
    """Compare two models on the rows that both runs predicted.

    Returns:
        `difference`, the paired difference in accuracy; `rows`, those that the second model fixes
        or breaks; and, if both runs have SHAP weights on one scale, `words`, the largest changes.

    Raises:
        InputError: The runs have different data.
    """
    pairs = model_comparison.pair_predictions(
        first.load_table("predictions"), second.load_table("predictions")
    )
    changed_rows = pairs[pairs["outcome"].isin(["fixed", "broken"])]
    corpus = first.load_table("corpus", source_columns=True)
    tables = {
        "difference": model_comparison.compute_accuracy_difference(pairs),
        "rows": attach_source_columns(changed_rows, corpus),
    }
    step, runs = ATTRIBUTION_STEPS["shap"], (first, second)
    is_explained = all(run.read_record().is_done(step) for run in runs)
    if is_explained and first.get_config(step).scale == second.get_config(step).scale:
        with suppress(InputError):  # The runs explained different sentences or classes.
            weights = first.load_table("shap"), second.load_table("shap")
            tables["words"] = model_comparison.rank_weight_changes(*weights)
    return tables


def _format_table(table: pd.DataFrame) -> str:
    escaped = table.map(lambda v: escape_control_codes(v) if isinstance(v, str) else v)
    return escaped.to_string(index=False, float_format="{:.3f}".format)


def write_comparison(paths: Sequence[str | Path], stem: Path) -> tuple[str, list[Path]]:
    """Write `<stem>.csv`, `.png` and `.pdf`, and further comparisons as `<stem>_<name>`.

    Returns:
        The summary as text, and the paths of the files.
    """
    stem = stem.with_suffix("") if stem.suffix in (".csv", ".png", ".pdf") else stem
    with open_runs(paths) as runs:
        summary = compare_runs(runs)
        outputs = {"": (summary, _draw_comparison(runs, summary))}
        if len(verdicts := concatenate_tables(runs, "claims")):
            figure = plots.claims(verdicts[verdicts["choice"] == "as defined"], y="run")
            outputs["_claims"] = verdicts, figure
        text = _format_table(summary)
        if len(runs) == 2:
            try:
                paired_tables = compare_pair(*runs.values())
            except InputError as error:
                text += f"\n\nNo paired comparison. {error}"
            else:
                outputs |= {f"_{name}": (table, None) for name, table in paired_tables.items()}
                if len(difference := paired_tables["difference"]):
                    text += "\n\nAccuracy on the shared rows; value is second minus first:\n"
                    text += _format_table(difference)
    written_paths = []
    for suffix, (table, optional_figure) in outputs.items():
        export_csv(table, f"{stem}{suffix}.csv")
        written_paths.append(Path(f"{stem}{suffix}.csv"))
        if optional_figure:
            plots.save(optional_figure, f"{stem}{suffix}")
            written_paths += [Path(f"{stem}{suffix}.{kind}") for kind in ("png", "pdf")]
    return text, written_paths
