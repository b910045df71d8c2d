"""Checkpoints and adapters load as they were saved, or are refused."""

import copy
import json
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from support.tiny_models import (
    SIZES,
    TEXTS,
    build_model,
    build_tokenizer,
    compute_own_logits,
    save_model,
)
from transformers import AutoModelForSequenceClassification

from excode_utils import InputError
from excode_utils.inference import loading, model_files
from excode_utils.inference.model_files import compute_checkpoint_hash, read_adapter_base
from excode_utils.inference.scorer import Scorer

UNTRAINED = "no trained classification head"


def update_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def save_encoder(directory, model_type="xlm-roberta"):
    auto = transformers.AutoModelForMaskedLM if model_type != "gpt2" else transformers.AutoModel
    return save_model(build_model(model_type, auto), directory)


@pytest.fixture
def checkpoint(tmp_path):
    return Path(save_model(build_model(), tmp_path / "model"))


@pytest.fixture
def adapter(tmp_path):
    """The directory of a three-class LoRA adapter of a masked language model, and its logits."""
    base = AutoModelForSequenceClassification.from_pretrained(
        save_encoder(tmp_path / "base"), id2label=dict(enumerate("abc"))
    )
    config = peft.LoraConfig(task_type="SEQ_CLS", init_lora_weights=False)
    model = peft.get_peft_model(base, config).eval()
    model.save_pretrained(tmp_path / "adapter")
    base.config.save_pretrained(tmp_path / "adapter")
    return tmp_path / "adapter", compute_own_logits(model)


def test_loading_restores_the_logging_settings(checkpoint, capfd):
    verbosity = transformers.logging.get_verbosity()
    capfd.readouterr()
    loading.load_pretrained(transformers.AutoModel, checkpoint)
    assert capfd.readouterr().err == ""
    assert transformers.logging.get_verbosity() == verbosity == transformers.logging.WARNING


@pytest.mark.parametrize("model_type", ["xlm-roberta", "gpt2"])
def test_untrained_head_is_refused_in_every_form(tmp_path, model_type):
    directory = save_encoder(tmp_path, model_type)
    model = AutoModelForSequenceClassification.from_pretrained(directory)
    forms = [directory, model, copy.deepcopy(model)]
    forms.append(transformers.pipeline("text-classification", directory, device="cpu"))
    forms.append(peft.get_peft_model(copy.deepcopy(model), peft.LoraConfig(task_type="SEQ_CLS")))
    for form in forms:
        with pytest.raises(InputError, match=UNTRAINED):
            Scorer(form)


@pytest.mark.parametrize(
    ("model_type", "trained_part", "fused"),
    [
        ("gpt2", "", False),
        ("gpt2", "", True),
        ("gpt2", "score", False),
        ("xlm-roberta", "classifier", True),
    ],
)
def test_model_trained_in_memory_is_accepted(tmp_path, model_type, trained_part, fused):
    model = AutoModelForSequenceClassification.from_pretrained(save_encoder(tmp_path, model_type))
    optimizer = torch.optim.AdamW(model.get_submodule(trained_part).parameters(), fused=fused)
    model(torch.tensor([[2, 5, 3]]), labels=torch.tensor([1])).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    assert Scorer(model).score_texts(TEXTS) == pytest.approx(compute_own_logits(model), abs=1e-4)


@pytest.mark.parametrize("key", ["extra_head.weight", "pooler.attention.weight"])
def test_unexpected_keys_are_refused_by_name(checkpoint, key):
    path = checkpoint / "model.safetensors"
    save_file(load_file(path) | {key: torch.ones(2)}, path.with_name("new"))
    path.with_name("new").replace(path)
    with pytest.raises(InputError, match=f"unexpected keys.*{key}"):
        Scorer(checkpoint)


def test_replaced_head_is_refused_naming_its_keys(tmp_path):
    model = build_model()
    model.classifier = torch.nn.Sequential(torch.nn.Linear(16, 16), model.classifier)
    with pytest.raises(InputError, match="unexpected keys classifier.0.bias"):
        Scorer(save_model(model, tmp_path))


def test_head_resized_on_loading_is_refused(tmp_path):
    trained = build_model("roberta")
    torch.nn.init.normal_(trained.classifier.dense.bias)
    model = AutoModelForSequenceClassification.from_pretrained(
        save_model(trained, tmp_path), num_labels=5, ignore_mismatched_sizes=True
    )
    with pytest.raises(InputError, match=UNTRAINED):
        Scorer(model)


def test_unused_pooler_is_accepted(tmp_path):
    model = build_model("roberta")
    expected = compute_own_logits(model)
    model.roberta.pooler = torch.nn.ModuleDict({"dense": torch.nn.Linear(16, 16)})
    actual = Scorer(save_model(model, tmp_path)).score_texts(TEXTS)
    assert actual == pytest.approx(expected, abs=1e-4)


def test_checkpoint_of_a_custom_class_is_refused(tmp_path):
    class CustomClassifier(transformers.BertForSequenceClassification):
        pass

    with pytest.raises(InputError, match="custom class CustomClassifier"):
        Scorer(save_model(CustomClassifier(transformers.BertConfig(**SIZES)), tmp_path))


def test_remote_code_is_not_run(checkpoint, tmp_path):
    (checkpoint / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    update_json(checkpoint / "config.json", model_type="own", auto_map={"AutoConfig": "own.Config"})
    with pytest.raises(InputError, match="Cannot load"):
        Scorer(checkpoint)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("route", ["default", "transformers_weights", "index", "embedded adapter"])
def test_pickles_are_not_loaded(checkpoint, monkeypatch, route):
    weights, calls = load_file(checkpoint / "model.safetensors"), []
    torch.save(weights, checkpoint / "pytorch_model.bin")
    torch.save(weights, checkpoint / "adapter_model.bin")
    if route == "transformers_weights":
        update_json(checkpoint / "config.json", transformers_weights="adapter_model.bin")
    elif route == "embedded adapter":
        peft.LoraConfig(target_modules=["query"]).save_pretrained(checkpoint)
    else:
        (checkpoint / "model.safetensors").unlink()
    if route == "index":
        index = {"metadata": {}, "weight_map": dict.fromkeys(weights, "pytorch_model.bin")}
        (checkpoint / "model.safetensors.index.json").write_text(json.dumps(index))
    monkeypatch.setattr(torch, "load", lambda *args, **options: calls.append(args))
    with pytest.raises(InputError, match="pickles are never loaded"):
        Scorer(checkpoint)
    assert not calls


def test_sharded_safetensors_are_loaded(tmp_path):
    model = build_model()
    model.save_pretrained(tmp_path, max_shard_size="10KB")
    build_tokenizer().save_pretrained(tmp_path)
    assert Scorer(tmp_path).score_texts(TEXTS) == pytest.approx(compute_own_logits(model), abs=1e-4)


def test_conversion_command_makes_a_loadable_copy(checkpoint, monkeypatch, tmp_path):
    expected = Scorer(checkpoint).score_texts(TEXTS)
    torch.save(load_file(checkpoint / "model.safetensors"), checkpoint / "pytorch_model.bin")
    (checkpoint / "model.safetensors").unlink()
    with pytest.raises(InputError) as error:
        Scorer(checkpoint)
    program, *arguments = shlex.split(str(error.value).partition("python -c ")[2])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["-c", *arguments])
    Path("convert.py").write_text(program)
    runpy.run_path("convert.py")
    assert Scorer(arguments[-1]).score_texts(TEXTS) == pytest.approx(expected)


def test_hub_model_without_safetensors_never_reaches_from_pretrained(checkpoint, monkeypatch):
    def find_cached_file(name, filename, **options):
        return str(checkpoint / filename) if filename == "config.json" else None

    calls = []
    monkeypatch.setattr("transformers.utils.cached_file", find_cached_file)
    monkeypatch.setattr(transformers.AutoModel, "from_pretrained", lambda *a, **k: calls.append(a))
    with pytest.raises(InputError, match="DISABLE_SAFETENSORS_CONVERSION=1 python -c .* some/name"):
        loading.load_pretrained(transformers.AutoModel, "some/name")
    assert not calls


@pytest.mark.parametrize("has_config", [True, False])
def test_adapter_is_merged_into_its_base(adapter, has_config):
    directory, expected = adapter
    if not has_config:
        (directory / "config.json").unlink()
    scorer = Scorer(directory)
    assert scorer.score_texts(TEXTS) == pytest.approx(expected, abs=1e-4)
    assert scorer.classes == (list("abc") if has_config else ["LABEL_0", "LABEL_1", "LABEL_2"])
    assert type(scorer.backend.model) is transformers.XLMRobertaForSequenceClassification
    assert loading.is_finetuned(directory)
    assert read_adapter_base(directory) == (str(directory.with_name("base")), None)
    assert read_adapter_base(directory.with_name("base")) is None


def test_adapter_can_start_further_training(adapter):
    merged = loading.load_pretrained(AutoModelForSequenceClassification, adapter[0])
    resized = loading.load_pretrained(
        AutoModelForSequenceClassification,
        adapter[0],
        id2label={0: "x", 1: "y"},
        ignore_mismatched_sizes=True,
    )
    assert all(parameter.requires_grad for parameter in merged.parameters())
    assert resized.classifier.out_proj.out_features == 2
    torch.testing.assert_close(resized.roberta.state_dict(), merged.roberta.state_dict())


def test_bundled_name_loads_a_float16_adapter_in_float32(adapter, monkeypatch, tmp_path):
    directory = shutil.copytree(adapter[0], tmp_path / "hinglish-minilm")
    weights = load_file(adapter[0] / "adapter_model.safetensors")
    save_file({k: v.half() for k, v in weights.items()}, directory / "adapter_model.safetensors")
    monkeypatch.setattr(model_files, "BUNDLED_MODEL_DIRECTORY", tmp_path)
    scorer = Scorer("hinglish-minilm")
    assert {parameter.dtype for parameter in scorer.backend.model.parameters()} == {torch.float32}
    assert scorer.score_texts(TEXTS) == pytest.approx(adapter[1], abs=0.05)
    assert scorer.model_hash == compute_checkpoint_hash(directory)


@pytest.mark.parametrize("removed", ["classifier", "lora_B", ""])
def test_incomplete_or_pickled_adapter_is_refused(adapter, removed):
    path = adapter[0] / "adapter_model.safetensors"
    weights = {key: value.clone() for key, value in load_file(path).items()}
    torch.save(weights, path.with_suffix(".bin"))
    path.unlink()
    if removed:
        save_file({key: value for key, value in weights.items() if removed not in key}, path)
    with pytest.raises(InputError, match=removed or "pickles are never loaded"):
        Scorer(adapter[0])


def test_adapter_hash_covers_its_weights_and_its_base(adapter, tmp_path):
    directory = shutil.copytree(adapter[0], tmp_path / "copy")
    (directory / "README.md").write_text("Edited.")
    (directory / "history.csv").write_text("epoch")
    hashes = [compute_checkpoint_hash(adapter[0])]
    assert compute_checkpoint_hash(directory) == hashes[0]

    save_model(build_model(seed=1), tmp_path / "base")
    hashes.append(compute_checkpoint_hash(directory))
    for revision in ("a" * 40, "b" * 40):  # A pinned base needs no download.
        config_path = directory / "adapter_config.json"
        update_json(config_path, base_model_name_or_path="some/name", revision=revision)
        hashes.append(compute_checkpoint_hash(directory))
    save_file({"weight": torch.ones(1)}, directory / "adapter_model.safetensors")
    assert len({*hashes, compute_checkpoint_hash(directory)}) == 5


def test_scorer_keeps_its_weights_and_hash_when_the_files_are_overwritten(checkpoint, tmp_path):
    expected_hash, scorer = compute_checkpoint_hash(checkpoint), Scorer(checkpoint)
    other = save_model(build_model(seed=1), tmp_path / "other")
    shutil.copytree(other, checkpoint, dirs_exist_ok=True)
    assert scorer.model_hash == expected_hash != Scorer(checkpoint).model_hash
    assert scorer.score_texts(TEXTS) == pytest.approx(compute_own_logits(build_model()), abs=1e-4)
