"""`earlier/`: results that a change of inputs replaced, kept until the inputs change back.

A snapshot `earlier/N` holds the replaced files and the record as it was before the change.
The functions update the `record` that they are given; the caller writes it.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from excode_utils.atomic_io import remove_path
from excode_utils.errors import InputError
from excode_utils.pipeline.record import (
    RECORD_FILE,
    REPORT_FILE,
    ModelRecord,
    RunRecord,
    compute_hash,
)
from excode_utils.pipeline.steps import MODEL_STEP, STEPS, get_lineage

ARCHIVE_DIRECTORY = "earlier"
MODEL_SUFFIXES = ("", ".checkpoint")


def list_snapshots(directory: Path) -> list[Path]:
    """Return the snapshots of a run directory, oldest first."""
    paths = (path.parent for path in directory.glob(f"{ARCHIVE_DIRECTORY}/*/{RECORD_FILE}"))
    return sorted((path for path in paths if path.name.isdecimal()), key=lambda p: int(p.name))


def _move_path(directory: Path, source: Path, destination: Path) -> None:
    # The names come from study.json, which is untrusted: both paths must be inside the run.
    is_inside = all(directory in path.resolve().parents for path in (source, destination))
    if is_inside and source.exists():
        destination.parent.mkdir(parents=True, exist_ok=True)
        source.replace(destination)


def archive_step(directory: Path, record: RunRecord, step: str) -> Path:
    """Move the results of `step` and of its dependents to a new snapshot, and return its path."""
    last_number = max((int(path.name) for path in list_snapshots(directory)), default=0)
    paths = (directory / ARCHIVE_DIRECTORY / str(number) for number in count(last_number + 1))
    snapshot = next(path for path in paths if not path.exists())
    record.write(snapshot)
    file_names = [REPORT_FILE]
    for name in STEPS:
        if name in record.steps and step in get_lineage(name):
            file_names += [f"{name}.ipynb", *record.steps.pop(name).files]
    for file_name in file_names:
        _move_path(directory, directory / file_name, snapshot / file_name)
    return snapshot


def restore_steps(directory: Path, record: RunRecord) -> list[str]:
    """Move back the archived results that match the inputs in `record`.

    A step that `record` lacks takes its inputs from the newest snapshot with equal dependencies.

    Returns:
        The names of the restored steps.
    """
    snapshots = {}
    for snapshot in reversed(list_snapshots(directory)):
        with suppress(InputError):  # A damaged snapshot only costs a recomputation.
            snapshots[snapshot] = RunRecord.read(snapshot)

    restored_steps = []
    for name, step in STEPS.items():
        for snapshot, archived in snapshots.items():
            current, candidate = record.steps.get(name), archived.steps.get(name)
            if (
                candidate
                and candidate.files
                and not (current and current.files)
                and record.shares_inputs(archived, *([name] if current else step.dependencies))
                and all((snapshot / file_name).exists() for file_name in candidate.files)
            ):
                for file_name in [f"{name}.ipynb", *candidate.files]:
                    _move_path(directory, snapshot / file_name, directory / file_name)
                if name == MODEL_STEP:
                    activate_models(directory, record, candidate.models)
                record.steps[name] = candidate
                restored_steps.append(name)

    for snapshot, archived in snapshots.items():
        steps = list(filter(archived.is_done, STEPS))
        if (
            not (directory / REPORT_FILE).exists()
            and steps == list(filter(record.is_done, STEPS))
            and record.shares_inputs(archived, *steps)
        ):
            _move_path(directory, snapshot / REPORT_FILE, directory / REPORT_FILE)
        if restored_steps and [p.name for p in snapshot.rglob("*") if p.is_file()] == [RECORD_FILE]:
            remove_path(snapshot)
    return restored_steps


def activate_models(directory: Path, record: RunRecord, models: Sequence[ModelRecord]) -> None:
    """Reserve the directory `model.name` for each of `models`, and move back those archived.

    Every other model in use first moves to `earlier/<name>-<hash>`.
    """

    def move_model(source: str, destination: str) -> None:
        for suffix in MODEL_SUFFIXES:
            _move_path(directory, directory / (source + suffix), directory / (destination + suffix))
        record.models[destination] = record.models.pop(source)

    for path, old in list(record.models.items()):
        if path == old.name and not any(map(old.matches, models)):
            move_model(path, f"{ARCHIVE_DIRECTORY}/{old.name}-{compute_hash(dict(old))}")
    for model in models:
        source = next((path for path, old in record.models.items() if old.matches(model)), None)
        if source and source != model.name:
            move_model(source, model.name)
        record.models[model.name] = model
