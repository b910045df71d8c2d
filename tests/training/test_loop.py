import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from excode_utils.training import checkpoints, loop
from excode_utils.training.finetuning import finetune_classifier
from excode_utils.training.pretraining import pretrain_encoder


@pytest.fixture
def train_scalar(tmp_path, build_config):
    """Train one weight with a constant gradient, so that Adam moves it by the learning rate."""

    def train(scores, averaging=0):
        model, validated = torch.nn.Linear(1, 1, bias=False), []
        model.weight.data.zero_()
        model.device = torch.device("cpu")

        def validate():
            validated.append(model.weight.item())
            return {"score": scores[len(validated) - 1]}

        loop.train_model(
            model,
            np.array([1]),
            lambda _: -model(torch.ones(1)).sum(),
            tmp_path,
            build_config(learning_rate=1, batch_size=1, averaging=averaging),
            description="",
            step_count=len(scores) // (2 if averaging else 1),
            validate=validate,
        )
        return validated, model.weight.item()

    return train


def test_the_learning_rate_warms_up_and_decays(train_scalar):
    rates = np.diff([0, *train_scalar([0] * 20)[0]])
    assert rates == pytest.approx([0.5, *np.arange(19, 0, -1) / 19], abs=1e-4)
    assert train_scalar([0])[0] == pytest.approx([1])


def test_the_moving_average_is_kept_only_if_it_is_best_on_validation(train_scalar):
    validated, kept = train_scalar([0, 0, 0, 0, 0, 1, 1, 0], averaging=0.5)
    assert validated[::2] == pytest.approx([1, 1.75, 2.25, 2.5], abs=1e-4)
    assert validated[1::2] == pytest.approx([1, 1.375, 1.8125, 2.15625], abs=1e-4)
    assert kept == validated[5]
    assert train_scalar([0, 0, 1, 0, 0, 0, 0, 0], averaging=0.5)[1] == validated[2]


@pytest.fixture(params=["pretraining", "finetuning", "lora"])
def train_stage(request, tiny_model, corpus, build_config):
    """Train for 24 steps into a directory."""
    encoder = tiny_model("xlm-roberta", head=False)
    if request.param == "pretraining":
        return lambda path: pretrain_encoder(encoder, corpus.text, path, build_config(), 24)
    rank = 2 * (request.param == "lora")
    config = build_config(epochs=3, layer_decay=0.8, averaging=0.9, dropout=0.1, lora_rank=rank)
    return lambda path: finetune_classifier(encoder, corpus, path, config)


def interrupt_at_step_12(train_stage, output_directory, monkeypatch):
    """Interrupt while the 12th checkpoint is half written; return the list of later saves."""
    saves, save_file = [], checkpoints.save_file

    def save_and_interrupt(tensors, path, metadata):
        save_file(tensors, path, metadata=metadata)
        saves.append(path)
        if len(saves) == 12:
            path.write_bytes(path.read_bytes()[:1000])
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints, "save_file", save_and_interrupt)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        train_stage(output_directory)
    assert not output_directory.exists()
    return saves


def load_weights(directory):
    (path,) = directory.glob("*.safetensors")
    # Softmax ignores a key's bias, so its gradient is rounding error, which Adam amplifies.
    return {name: weight for name, weight in load_file(path).items() if "key.bias" not in name}


def test_an_interrupted_run_resumes_to_the_same_weights(train_stage, tmp_path, monkeypatch):
    expected = train_stage(tmp_path / "uninterrupted")
    directory = tmp_path / "run" / "model"
    saves = interrupt_at_step_12(train_stage, directory, monkeypatch)
    pd.testing.assert_frame_equal(train_stage(directory), expected)
    assert len(saves) == 12 + 13  # Steps 12 to 24 ran after the interruption.
    torch.testing.assert_close(load_weights(directory), load_weights(tmp_path / "uninterrupted"))
    assert list(directory.parent.iterdir()) == [directory]


@pytest.mark.parametrize("train_stage", ["finetuning"], indirect=True)
def test_a_damaged_checkpoint_restarts_the_stage(train_stage, tmp_path, monkeypatch):
    expected = train_stage(tmp_path / "uninterrupted")
    interrupt_at_step_12(train_stage, tmp_path / "model", monkeypatch)
    path = checkpoints.get_checkpoint_path(tmp_path / "model")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.warns(UserWarning, match="state.safetensors is damaged"):
        pd.testing.assert_frame_equal(train_stage(tmp_path / "model"), expected)
