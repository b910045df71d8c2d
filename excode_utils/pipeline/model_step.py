"""The model step: validate the model, then train it in stages or copy it into the run."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from excode_utils.atomic_io import write_atomically
from excode_utils.config import StudyConfig, TrainingConfig
from excode_utils.errors import InputError
from excode_utils.inference import model_files
from excode_utils.inference.import_path import is_import_path
from excode_utils.pipeline.record import ModelRecord, compute_hash
from excode_utils.pipeline.steps import DATA_STEP, MODEL_STEP
from excode_utils.pipeline.tables import CORPUS_COLUMNS
from excode_utils.tokenization import split_words

if TYPE_CHECKING:
    from excode_utils.inference.scorer import Scorer
    from excode_utils.pipeline.run_directory import RunDirectory

# The related stage has one epoch and selects nothing, so its validation is only informative.
RELATED_VALIDATION_ROW_COUNT = 200


@dataclass(frozen=True)
class TrainingPlan:
    """The data of each training stage. It is None if the stage is unused, as for a ready model."""

    pretraining_texts: list[str] | None = None
    related_rows: pd.DataFrame | None = None
    training_rows: pd.DataFrame | None = None


def is_ready(model: str) -> bool:
    """Return whether `model` is a classifier already, and so needs no training."""
    if is_import_path(model):
        return True
    from excode_utils.inference.loading import is_finetuned

    return is_finetuned(model)


def tokenize_text(model: str, text: str) -> list[str]:
    """Return the tokens of `text`, or its words if `model` is an import path."""
    if is_import_path(model):
        return list(split_words(text))
    from excode_utils.inference.loading import load_tokenizer

    return load_tokenizer(model).tokenize(text)


def select_splits(corpus: pd.DataFrame, model: str) -> pd.DataFrame:
    """Return the corpus, with every row in `test` if a ready classifier meets an unsplit file."""
    if corpus.attrs.get("has_splits", True) or not is_ready(model):
        return corpus
    return corpus.assign(split="test")


def apply_recorded_splits(run: RunDirectory, corpus: pd.DataFrame) -> pd.DataFrame:
    """Return the corpus with the splits that `select_splits` chose when the model step began."""
    step = run.read_record().steps.get(MODEL_STEP)
    is_all_test = run.step != DATA_STEP and step and "splits" in step.hashes
    return corpus.assign(split="test") if is_all_test else corpus


def _load_corpora(names: str) -> dict[str, pd.DataFrame]:
    from excode_utils.corpus import load_corpus

    return {name: load_corpus(name) for name in filter(None, map(str.strip, names.split(",")))}


def _load_related_rows(name: str) -> pd.DataFrame:
    from excode_utils.corpus import load_corpus

    return _check_related_rows(load_corpus(name), name)


def _check_related_rows(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    from excode_utils.corpus.labels import check_trainable

    try:
        check_trainable(rows)
    except InputError as error:
        raise InputError(f"Cannot train on the related_data {name}. {error}") from error
    return rows[CORPUS_COLUMNS]


def _load_extra_rows(names: str, corpus: pd.DataFrame) -> pd.DataFrame:
    from excode_utils.corpus.labels import select_labelled_rows

    classes, parts = set(corpus["label"].dropna()), [corpus[:0]]
    for name, extra_corpus in _load_corpora(names).items():
        rows = select_labelled_rows(extra_corpus, "train")
        if rows.empty:
            raise InputError(f"The extra_data {name} has no labelled training rows.")
        if unknown_classes := sorted(set(rows["label"]) - classes):
            raise InputError(
                f"The extra_data {name} has the class {unknown_classes[0]!r}, but the classes of"
                f" the data are {sorted(classes)}: relabel its rows, or use it as related_data."
            )
        parts.append(rows)
    return pd.concat([part[CORPUS_COLUMNS] for part in parts], ignore_index=True)


def plan_training(config: StudyConfig, corpus: pd.DataFrame) -> TrainingPlan:
    """Load each stage's data, without texts that nearly repeat a held-out row of `corpus`."""
    if is_ready(config.model):
        return TrainingPlan()
    from excode_utils.duplicates import find_leaked_texts
    from excode_utils.training.pretraining import select_pretraining_texts

    pretraining_texts = related_rows = None
    if config.pretraining_steps:
        corpora = _load_corpora(config.pretraining_data).values()
        extra_texts = [text for rows in corpora for text in rows["text"]]
        pretraining_texts = select_pretraining_texts(corpus, extra_texts)
    if config.related_data:
        rows = _load_related_rows(config.related_data)
        is_leaked = (rows["split"] == "train") & find_leaked_texts(rows["text"], corpus)
        related_rows = _check_related_rows(rows[~is_leaked], config.related_data)
    extra_rows = _load_extra_rows(config.extra_data, corpus)
    extra_rows = extra_rows[~find_leaked_texts(extra_rows["text"], corpus)]
    training_rows = pd.concat([corpus[CORPUS_COLUMNS], extra_rows], ignore_index=True)
    return TrainingPlan(pretraining_texts, related_rows, training_rows)


def check_training_data(config: StudyConfig, corpus: pd.DataFrame) -> None:
    """Raise `InputError` if data that training reads beside `corpus` is missing or unsuitable."""
    if not is_ready(config.model):
        if config.pretraining_steps:
            _load_corpora(config.pretraining_data)
        if config.related_data:
            _load_related_rows(config.related_data)
        _load_extra_rows(config.extra_data, corpus)


def _compute_source_hash(model: str) -> str:
    if is_import_path(model):
        from excode_utils.inference.scorer import Scorer

        return Scorer(model).model_hash
    return model_files.compute_checkpoint_hash(model)


def check_model(run: RunDirectory, config: StudyConfig, corpus: pd.DataFrame) -> None:
    """Raise `InputError` if the model cannot be loaded, trained on `corpus` or matched with it."""
    from excode_utils.corpus.labels import check_trainable, match_labels
    from excode_utils.inference.scorer import Scorer

    model = config.model
    if Path(model).exists() and Path(model).resolve().is_relative_to(run.path):
        raise InputError(f"The model {model} is inside the run directory: choose another --out.")
    has_head, record = is_ready(model), run.read_record()
    if (  # A finished step has passed these checks, and loading the model is slow.
        record.is_done(MODEL_STEP)
        and record.steps[DATA_STEP].hashes.get("data") == compute_hash(corpus[CORPUS_COLUMNS])
        and record.steps[MODEL_STEP].hashes.get("model") == _compute_source_hash(model)
        and record.steps[MODEL_STEP].parameters.get("label_map") == config.label_map
    ):
        return
    if has_head:
        match_labels(corpus, Scorer(model).classes, config.label_map)
    else:
        from transformers import AutoModel

        from excode_utils.inference.loading import load_pretrained, load_tokenizer

        check_trainable(corpus)
        load_tokenizer(model)
        load_pretrained(AutoModel, model)


def compute_rows_hash(rows: pd.DataFrame) -> str:
    """Return the hash of the rows that fine-tuning reads."""
    return compute_hash(rows.loc[rows["split"] != "test", ["split", "text", "label"]])


def _build_related_config(config: TrainingConfig) -> TrainingConfig:
    return config.model_copy(update={"epochs": 1, "averaging": 0.0})


def describe_models(config: TrainingConfig, hashes: Mapping[str, str]) -> list[ModelRecord]:
    """Return the inputs of each training stage's model, which include the earlier stages'."""
    stages = [
        ("pretrained", "pretraining", {}),
        ("related", "related_data", _build_related_config(config).model_dump()),
        ("model", "training_rows", config.model_dump()),
    ]
    models, stage_hashes = [], {"model": hashes["model"]}
    for name, key, parameters in stages:
        if key in hashes:
            stage_hashes = stage_hashes | {key: hashes[key]}
            models.append(ModelRecord(name=name, parameters=parameters, hashes=stage_hashes))
    return models


def begin_model_step(run: RunDirectory, config: StudyConfig) -> TrainingPlan:
    """Validate the model, begin the step with the hashes of its inputs, and return the plan."""
    corpus = run.load_table("corpus")
    if not run.is_managed:
        check_model(run, config, corpus)
    plan = plan_training(config, corpus)
    hashes = {"model": _compute_source_hash(config.model)}
    if plan.training_rows is None:
        models = [] if is_import_path(config.model) else [ModelRecord(name="model", hashes=hashes)]
        if select_splits(corpus, config.model) is not corpus:
            hashes = hashes | {"splits": "test"}
    else:
        if plan.pretraining_texts is not None:
            # The same hash as in format 1, whose pre-trained encoders are therefore reused.
            settings = {
                "steps": config.pretraining_steps,
                "half": config.precision == "auto",
                "seed": config.seed,
            }
            hashes["pretraining"] = compute_hash(hashes["model"], plan.pretraining_texts, settings)
        if plan.related_rows is not None:
            hashes["related_data"] = compute_hash(plan.related_rows)
        hashes["training_rows"] = compute_rows_hash(plan.training_rows)
        models = describe_models(TrainingConfig.select_from(dict(config)), hashes)
    run.begin_step(MODEL_STEP, config, hashes, models)
    return plan


def run_pretraining_step(run: RunDirectory, plan: TrainingPlan) -> pd.DataFrame | None:
    """Pre-train into `pretrained/`, or resume. Return `step, loss`, or None if it is unused."""
    if plan.pretraining_texts is None:
        return None
    from excode_utils.training.pretraining import build_pretraining_config, pretrain_encoder

    with run.lock():
        config = run.get_config()
        return pretrain_encoder(
            config.model,
            plan.pretraining_texts,
            run.path / "pretrained",
            build_pretraining_config(config.seed, config.precision),
            config.pretraining_steps,
        )


def run_finetuning_step(run: RunDirectory, plan: TrainingPlan) -> pd.DataFrame | None:
    """Put the classifier in `model/`. Return its training history, or None if it was ready."""
    with run.lock():
        config, model_directory = run.get_config(), run.path / "model"
        if plan.training_rows is None:
            if not (is_import_path(config.model) or model_directory.exists()):
                _copy_model(config.model, model_directory)
            return None
        from excode_utils.training.finetuning import finetune_classifier

        training_config = TrainingConfig.select_from(dict(config))
        initial_model: str | Path = config.model
        if run_pretraining_step(run, plan) is not None:
            initial_model = run.path / "pretrained"
        if (rows := plan.related_rows) is not None:
            is_validation = (rows["split"] == "validation") & rows["label"].notna()
            rows = rows[~is_validation | (is_validation.cumsum() <= RELATED_VALIDATION_ROW_COUNT)]
            related_config = _build_related_config(training_config)
            finetune_classifier(initial_model, rows, run.path / "related", related_config)
            initial_model = run.path / "related"
        return finetune_classifier(
            initial_model, plan.training_rows, model_directory, training_config
        )


def _copy_model(model: str, destination: Path) -> None:
    """Copy an adapter's files unchanged, which preserves its hash; save any other model anew."""
    with write_atomically(destination) as temporary_path:
        if model_files.read_adapter_base(model):
            temporary_path.mkdir()
            source = model_files.require_adapter_safetensors(model).parent
            for path in filter(Path.is_file, source.iterdir()):
                shutil.copyfile(path, temporary_path / path.name)
        else:
            from excode_utils.inference.loading import load_classifier, silence_transformers

            with silence_transformers():
                for component in load_classifier(model):
                    component.save_pretrained(temporary_path)


def load_scorer(run: RunDirectory) -> Scorer:
    """Load the run's classifier."""
    from excode_utils.inference.scorer import Scorer

    model = run.get_config(MODEL_STEP).model
    if is_import_path(model):
        scorer = Scorer(model)
        if scorer.model_hash != run.read_record().steps[MODEL_STEP].hashes["model"]:
            raise InputError(f"The model {model} has changed: run {MODEL_STEP}.ipynb again.")
        return scorer
    if not (run.path / "model").exists():
        raise InputError(f"{run.path / 'model'} is missing: run {MODEL_STEP}.ipynb again.")
    return Scorer(run.path / "model")
