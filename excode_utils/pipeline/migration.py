"""The migration of run directories from format 1.

Format 1 stored aggregates only as CSV, kept hashes among the parameters, and identified each
model by an opaque key. Its notebook 5 also ran the controls. No existing file changes, except
`study.json`.
"""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from excode_utils.config import StudyConfig, TrainingConfig
from excode_utils.inference.model_files import compute_checkpoint_hash
from excode_utils.pipeline import model_step, tables
from excode_utils.pipeline.archive import ARCHIVE_DIRECTORY, list_snapshots
from excode_utils.pipeline.record import (
    RECORD_FILE,
    ModelRecord,
    RunRecord,
    StepRecord,
    build_damage_error,
    compute_hash,
    read_format,
)
from excode_utils.pipeline.steps import (
    ATTRIBUTION_STEPS,
    CONTROL_STEP,
    DATA_STEP,
    MAELOSD_STEP,
    MODEL_STEP,
)

type OldRecord = dict[str, Any]

CONTROL_RESULTS = {"ceiling", "faithfulness", "agreement", "planted_cue", "global_fidelity"}


def migrate_format_1(directory: Path) -> None:
    """Convert a run directory and its snapshots in place. It can be repeated if interrupted."""
    paths = [path for path in list_snapshots(directory) if _is_format_1(path)] + [directory]
    try:
        old_records = {path: json.loads((path / RECORD_FILE).read_bytes()) for path in paths}
        records = {path: _convert_record(old) for path, old in old_records.items()}
        _convert_models(directory, old_records, records)
    except (KeyError, TypeError, AttributeError) as error:
        raise build_damage_error(directory / RECORD_FILE) from error
    for path, record in records.items():
        for step in record.steps.values():
            _convert_tables(path, step)
    _record_classifier_hash(directory, records[directory])
    for path, record in records.items():
        record.write(path)


def _is_format_1(snapshot: Path) -> bool:
    try:
        return read_format(snapshot) == 1
    except ValueError:
        return False


def _convert_record(old: OldRecord) -> RunRecord:
    record = RunRecord()
    for name, step in old["steps"].items():
        values = step["parameters"].items()
        record.steps[name] = StepRecord(
            parameters={key: value for key, value in values if not key.endswith("_hash")},
            hashes={key.removesuffix("_hash"): v for key, v in values if key.endswith("_hash")},
            files=step["files"],
            done=step["done"],
            versions=step["versions"],
        )
    if combined := record.steps.get(MAELOSD_STEP):
        control_files = [name for name in combined.files if Path(name).stem in CONTROL_RESULTS]
        record.steps[CONTROL_STEP] = combined.model_copy(update={"files": control_files})
        combined.files = [name for name in combined.files if name not in control_files]
        combined.parameters = {}
    return record


def _convert_models(
    directory: Path, old_records: dict[Path, OldRecord], records: dict[Path, RunRecord]
) -> None:
    """Replace each model's key by the inputs of the step that produced it."""
    corpus_paths = {
        record.steps[DATA_STEP].hashes["data"]: path / "corpus.parquet"
        for path, record in records.items()
        if (path / "corpus.parquet").exists()
    }
    models_by_key: dict[str, ModelRecord] = {}
    # A step that is not done may list the keys of its predecessor, so those that are done win.
    for path in sorted(records, key=lambda path: records[path].is_done(MODEL_STEP)):
        steps, keys = records[path].steps, old_records[path]["models"]
        if MODEL_STEP not in steps or steps[DATA_STEP].hashes["data"] not in corpus_paths:
            continue
        step, corpus = (
            steps[MODEL_STEP],
            pd.read_parquet(corpus_paths[steps[DATA_STEP].hashes["data"]]),
        )
        config = StudyConfig.select_from(steps[DATA_STEP].parameters | step.parameters)
        hashes = {"model": step.hashes["model"]}
        if keys.get("model") == compute_hash(hashes["model"]):  # a ready classifier
            step.models = [ModelRecord(name="model", hashes=hashes)]
        else:
            if config.pretraining_steps:
                hashes["pretraining"] = keys.get("pretrained", "")
            if config.related_data:
                hashes["related_data"] = step.hashes["related"]
            hashes["training_rows"] = model_step.compute_rows_hash(corpus)
            step.models = model_step.describe_models(
                TrainingConfig.select_from(dict(config)), hashes
            )
        step.hashes = hashes
        models_by_key |= {keys[model.name]: model for model in step.models if model.name in keys}

    current_keys = old_records[directory]["models"]
    for name, key in current_keys.items():
        # A model of unknown inputs matches no request, so it is archived and not reused.
        unknown_model = ModelRecord(name=name, hashes={"format_1": key})
        records[directory].models[name] = models_by_key.get(key, unknown_model)
    for key, model in models_by_key.items():
        if key not in current_keys.values():
            records[directory].models[f"{ARCHIVE_DIRECTORY}/{model.name}-{key}"] = model


def _convert_tables(directory: Path, step: StepRecord) -> None:
    """Store each of the step's CSV files as Parquet, without its spreadsheet escapes."""
    for file_name in [name for name in step.files if name.endswith(".csv")]:
        path = directory / Path(file_name).name
        step.files.append(path.with_suffix(".parquet").name)
        if path.exists():
            table = pd.read_csv(
                path,
                dtype={"word": "str", "variant": "str"},
                keep_default_na=False,
                na_values=[""],
            )
            table = table.replace(r"^'(?=\s*[=+\-@＝＋－＠])", "", regex=True)
            tables.write_parquet(table, path.with_suffix(".parquet"))


def _record_classifier_hash(directory: Path, record: RunRecord) -> None:
    """Attribute the saved weights to the classifier, so that they are not computed again."""
    if not (record.is_done(MODEL_STEP) and (directory / "model").is_dir()):
        return
    classifier_hash = compute_checkpoint_hash(directory / "model")
    for name in ATTRIBUTION_STEPS.values():
        if record.is_done(name):
            record.steps[name].classifier_hash = classifier_hash
