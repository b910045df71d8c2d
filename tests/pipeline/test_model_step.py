from pathlib import Path

import pandas as pd
import pytest

from excode_utils import InputError
from excode_utils.corpus import load_corpus
from excode_utils.inference.model_files import compute_checkpoint_hash
from excode_utils.notebook import open_study
from excode_utils.pipeline import model_step
from excode_utils.training import finetuning

SAMPLE = load_corpus("sample").groupby(["split", "label"]).head(4)[["split", "text", "label"]]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SAMPLE.to_csv("data.csv", index=False)
    save_data("run")


def save_data(output_directory):
    study = open_study("01_data", {"out": output_directory, "data": "data.csv"})
    study.save_corpus(load_corpus("data.csv"), pd.DataFrame({"id": [0]}))
    study.finish()


def open_model_step(model, **parameters):
    return open_study("02_finetune", {"out": "run", "model": model, "epochs": 1} | parameters)


@pytest.fixture
def training_calls(monkeypatch):
    """Replace fine-tuning by a recorder of `(initial model, rows, directory, config)`."""
    calls = []
    monkeypatch.setattr(finetuning, "finetune_classifier", lambda *call: calls.append(call))
    return calls


def test_extra_rows_follow_the_training_rows_without_leaks(tiny_model, training_calls):
    leaked_text = SAMPLE.query("split == 'test'")["text"].iloc[0].upper()
    for name in "ab":
        pd.DataFrame(
            {
                "split": ["train", "train", "train", "validation", "test"],
                "text": [f"extra {name}", leaked_text, "no label", "held out", "held out too"],
                "label": ["positive", "positive", None, "negative", "negative"],
            }
        ).to_csv(f"{name}.csv", index=False)
    open_model_step(tiny_model(head=False), extra_data="b.csv, a.csv").finetune()
    ((_, rows, _, _),) = training_calls
    assert rows["text"].tolist() == [*SAMPLE["text"], "extra b", "extra a"]
    assert rows["split"].tolist() == [*SAMPLE["split"], "train", "train"]


def test_extra_rows_of_another_class_are_refused(tiny_model):
    SAMPLE.assign(label="angry").to_csv("extra.csv", index=False)
    with pytest.raises(InputError, match="extra.csv has the class 'angry'"):
        open_model_step(tiny_model(head=False), extra_data="extra.csv")


def test_the_related_stage_has_one_epoch_and_few_validation_rows(
    tiny_model, training_calls, monkeypatch
):
    monkeypatch.setattr(model_step, "RELATED_VALIDATION_ROW_COUNT", 5)
    open_model_step(tiny_model(head=False), related_data="sample", epochs=3).finetune()
    (_, rows, related_directory, related_config), (initial_model, _, _, config) = training_calls
    assert (rows["split"] == "validation").sum() == 5
    assert (related_config.epochs, config.epochs) == (1, 3)
    assert initial_model == related_directory


def test_a_change_retrains_only_the_stages_that_it_affects(tiny_model):
    parameters = {"pretraining_steps": 2, "related_data": "data.csv"}

    def train_stages(**overrides):
        open_model_step(tiny_model(head=False), **parameters | overrides).finetune()
        stages = ("pretrained", "related", "model")
        return [Path("run", name, "model.safetensors").stat().st_mtime_ns for name in stages]

    first, second = train_stages(), train_stages(epochs=2)
    assert [a == b for a, b in zip(first, second, strict=True)] == [True, True, False]
    assert train_stages() == first


def test_a_trained_adapter_keeps_its_hash_in_another_run(tiny_model):
    open_model_step(tiny_model(head=False), lora_rank=2).finetune()
    assert Path("run/model/adapter_config.json").exists()
    save_data("second")
    study = open_model_step("run/model", out="second", related_data="missing.csv")
    assert study.finetune() is None
    assert study.scorer.model_hash == compute_checkpoint_hash("run/model")
    assert study.tokenize("mast day")
