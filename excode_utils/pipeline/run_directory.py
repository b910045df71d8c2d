"""The run directory: the results that the notebooks share, with the record of their inputs."""

import os
import platform
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from excode_utils.config import Config, StudyConfig
from excode_utils.errors import InputError
from excode_utils.pipeline import archive, tables
from excode_utils.pipeline.migration import migrate_format_1
from excode_utils.pipeline.record import (
    FORMAT,
    RECORD_FILE,
    ModelRecord,
    RunRecord,
    StepRecord,
    read_format,
)
from excode_utils.pipeline.steps import MODEL_STEP, STEPS, get_lineage

# `excode run` holds the lock itself, and names the directory to its kernels in this variable.
LOCK_VARIABLE = "EXCODE_LOCKED_DIRECTORY"
LIBRARIES = ["excode-mixed", "torch", "transformers", "numpy", "pandas", "lime", "shap", "captum"]


class RunDirectory:
    """A run directory, which need not exist yet. One of an earlier format is migrated.

    `begin_step` binds the object to a step. From then on each access raises `InputError` if
    another process has changed the inputs of that step or of its dependencies.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().resolve()
        self.step = ""
        self._initial_record = RunRecord()
        self._lock = FileLock(self.path / ".lock", blocking=False)
        if not (self.path / RECORD_FILE).exists():
            if self.path.is_file() or any(self.path.glob("[!.]*")):
                raise InputError(f"{path} exists and is not a run directory: choose another --out.")
        elif read_format(self.path) < FORMAT:
            with self.lock():
                migrate_format_1(self.path)

    @property
    def is_managed(self) -> bool:
        """Whether this process is a kernel of `excode run`, which has validated the inputs."""
        return os.environ.get(LOCK_VARIABLE) == str(self.path)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Hold the reentrant write lock. The operating system releases it if the process dies."""
        if self.is_managed:
            yield
            return
        try:
            acquired_lock = self._lock.acquire()
        except Timeout as error:
            raise InputError(
                f"Another run is writing to {self.path}: wait, or choose another --out."
            ) from error
        with acquired_lock:
            yield

    def read_record(self) -> RunRecord:
        """Return the current content of `study.json`."""
        record = RunRecord.read(self.path) if (self.path / RECORD_FILE).exists() else RunRecord()
        if self.step and not record.shares_inputs(self._initial_record, self.step):
            raise InputError(f"The study has changed: run {self.step}.ipynb again from the top.")
        return record

    @contextmanager
    def _update_record(self) -> Iterator[RunRecord]:
        with self.lock():
            record = self.read_record()
            yield record
            record.write(self.path)

    @contextmanager
    def update_step(self) -> Iterator[StepRecord]:
        """Yield the current step's record, and write it when the block succeeds."""
        with self._update_record() as record:
            yield record.steps[self.step]

    def require_steps(self, *steps: str) -> None:
        """Raise `InputError` unless `steps` and their dependencies are done."""
        record = self.read_record()
        for name in (name for step in steps for name in get_lineage(step)):
            if not record.is_done(name):
                raise InputError(f"Run {name}.ipynb first: {self.path} has no results from it.")

    def begin_step(
        self,
        step: str,
        config: Config,
        hashes: Mapping[str, str] | None = None,
        models: Sequence[ModelRecord] = (),
    ) -> None:
        """Start or resume `step`.

        Results of other inputs move to `earlier/`, and archived results of these inputs return.

        Args:
            step: A key of `STEPS`.
            config: A configuration that includes the step's parameters.
            hashes: The hashes of the data and models that the step reads from outside the run.
            models: The models that the step produces. Their directories are reserved.
        """
        self.step, config_type = "", STEPS[step].config_type
        self.require_steps(*STEPS[step].dependencies)
        requested = StepRecord(
            parameters=config.model_dump(include=set(config_type.model_fields)),
            hashes=dict(hashes or {}),
        )
        with self._update_record() as record:
            previous = record.steps.get(step, requested)
            if changes := previous.find_differences(requested, config_type):
                snapshot = archive.archive_step(self.path, record, step)
                print(
                    f"Changed: {', '.join(changes)}. The earlier results are now in {snapshot}.",
                    file=sys.stderr,
                )
            record.steps.setdefault(step, requested)
            if restored_steps := archive.restore_steps(self.path, record):
                print(f"Restored the results of {', '.join(restored_steps)}.", file=sys.stderr)
            if step == MODEL_STEP:
                archive.activate_models(self.path, record, models)
            current = record.steps[step]
            current.parameters, current.models = requested.parameters, list(models)
            current.versions = {"python": platform.python_version()} | {
                name: version(name) for name in LIBRARIES
            }
        self.step, self._initial_record = step, record

    def finish_step(self) -> None:
        """Mark the current step as done, so that its dependents can begin."""
        with self.update_step() as step:
            step.done = True

    def get_config(self, step: str | None = None) -> StudyConfig:
        """Return the parameters of `step`, or of the current step, over its dependencies'."""
        record = self.read_record()
        parameters: dict[str, Any] = {}
        for name in get_lineage(step or self.step):
            if name not in record.steps:
                raise InputError(f"Run {name}.ipynb first: {self.path} has no results from it.")
            parameters |= record.steps[name].parameters
        return StudyConfig(**parameters)

    def register_output_file(self, name: str) -> Path:
        """Record that the current step writes the file `name`, and return its path."""
        with self.update_step() as step:
            if name not in step.files:
                step.files.append(name)
        return self.path / name

    def save_table(self, name: str, table: pd.DataFrame) -> None:
        """Store `table` as `<name>.parquet`.

        A table with an `id` column gains the columns of the user's file. The predictions and the
        tables without `id`, which are aggregates, are also exported as `<name>.csv`.
        """
        if not name.replace("-", "_").isidentifier():
            raise InputError(f"Invalid table name {name!r}: use letters, digits and underscores.")
        with self.lock():
            if name == "corpus":
                table = tables.attach_source_columns(table[tables.CORPUS_COLUMNS], table)
            elif "id" in table:
                corpus = self.load_table("corpus", source_columns=True)
                table = tables.attach_source_columns(table, corpus)
            tables.write_parquet(table, self.register_output_file(f"{name}.parquet"))
            if "id" not in table or name == "predictions":
                tables.export_csv(table, self.register_output_file(f"{name}.csv"))

    def has_table(self, name: str) -> bool:
        """Return whether a table is stored under `name`."""
        return (self.path / f"{name}.parquet").exists()

    def load_table(self, name: str, source_columns: bool = False) -> pd.DataFrame:
        """Return the table `name`, with the columns of the user's file if `source_columns`."""
        steps, file_name = self.read_record().steps, f"{name}.parquet"
        if not self.has_table(name):
            writer = next((f"{s}.ipynb" for s in steps if file_name in steps[s].files), "the study")
            raise InputError(f"{self.path / file_name} is missing: run {writer} again.")
        return tables.read_parquet(self.path / file_name, source_columns)
