"""The saved results of a run, as the report reads them."""

from pathlib import Path

import pandas as pd

from excode_utils.evaluation.classifier_scores import compute_score_intervals
from excode_utils.evaluation.maelosd import compute_vocabulary_weights
from excode_utils.pipeline.attribution_step import load_attributions
from excode_utils.pipeline.run_directory import RunDirectory
from excode_utils.pipeline.steps import ATTRIBUTION_STEPS, STEPS
from excode_utils.pipeline.tables import merge_by_id


class RunResults:
    """The tables and figures that a run's steps have registered.

    Attributes:
        predictions: Every validation and test row, with the columns of the user's file.
        sample: The rows of the random sample, on which the metrics are computed.
        weights: LIME and SHAP weights of the sample and of the rows that error analysis added.
        interactions: The pairs of any of those rows.
        ranking: Each word's mean weight in the sample.
        score_intervals: The classifier's scores, as from `compute_score_intervals`.
        notes: The controls that were skipped, and why.
    """

    def __init__(self, run: RunDirectory) -> None:
        self._run, self._tables = run, dict[str, pd.DataFrame]()
        record = run.read_record()
        steps = [record.steps[name] for name in STEPS if name in record.steps]
        self._file_names = list(dict.fromkeys(name for step in steps for name in step.files))
        self.notes = list(dict.fromkeys(note for step in steps for note in step.notes))
        self.config = run.get_config(ATTRIBUTION_STEPS["shap"])
        self.predictions = run.load_table("predictions", source_columns=True)
        self.score_intervals = self.get_table("classifier_intervals")
        if not self.has_table("classifier_intervals"):
            self.score_intervals = compute_score_intervals(self.predictions, [])
        self.sample, sample_weights = load_attributions(run)
        self.ranking = compute_vocabulary_weights(sample_weights, min_count=2)
        self.weights = merge_by_id(sample_weights, self.get_table("error_weights"))
        self.interactions = merge_by_id(
            *map(self.get_table, ("interactions", "error_interactions"))
        )

    def has_table(self, name: str) -> bool:
        """Return whether a step has saved the table `name`, even without rows."""
        return f"{name}.parquet" in self._file_names

    def get_table(self, name: str) -> pd.DataFrame:
        """Return the table `name`, or an empty one if no step has saved it."""
        if name not in self._tables:
            self._tables[name] = (
                self._run.load_table(name) if self.has_table(name) else pd.DataFrame()
            )
        return self._tables[name]

    def get_figure(self, name: str) -> Path | None:
        """Return the path of the figure `name`, or None if no step has saved it."""
        file_name = f"figures/{name}.png"
        return self._run.path / file_name if file_name in self._file_names else None

    def list_unused_aggregates(self) -> list[str]:
        """Return the names of the exported tables that `get_table` has not been called for."""
        names = [name.removesuffix(".csv") for name in self._file_names if name.endswith(".csv")]
        return [name for name in names if name not in {"predictions", *self._tables}]


def select_rows(table: pd.DataFrame, **values: object) -> pd.DataFrame:
    """Return the rows that have each of `values` in the column of that name."""
    for name, value in values.items():
        table = table[table[name] == value] if len(table) else table
    return table
