"""Train a classifier as a LoRA adapter (Hu et al. 2022) over a frozen base model."""

from collections.abc import Collection
from pathlib import Path

import peft
import torch
from safetensors.torch import load_file
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from excode_utils.errors import InputError


def attach_adapter(model: PreTrainedModel, rank: int, new_keys: Collection[str]) -> peft.PeftModel:
    """Add LoRA matrices to every linear layer of the encoder.

    The head, and any other module with parameters in `new_keys` (those that the base checkpoint
    lacks), is trained in full and saved with the adapter.
    """
    encoder_modules = set(model.base_model.modules())
    trained = {
        name
        for name, child in model.named_children()
        if child not in encoder_modules and list(child.parameters())
    }
    trained |= {key.rpartition(".")[0] for key in new_keys if key.partition(".")[0] not in trained}
    targets = {
        name: module
        for name, module in model.named_modules()
        if module in encoder_modules
        and isinstance(module, torch.nn.Linear | Conv1D)
        and name not in trained
    }
    config = peft.LoraConfig(
        task_type="SEQ_CLS",
        r=rank,
        lora_alpha=2 * rank,
        target_modules=list(targets),
        modules_to_save=sorted(trained),
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in targets.values()),
    )
    return peft.get_peft_model(model, config)


def resume_adapter(model: PreTrainedModel, directory: Path, rank: int) -> peft.PeftModel:
    """Load the adapter in `directory` for further training; a `rank` of 0 accepts any rank.

    A head with another number of classes keeps its new initial values.
    """
    config = peft.PeftConfig.from_pretrained(str(directory))
    if rank and rank != getattr(config, "r", None):
        raise InputError(
            f"`lora_rank` is {rank}, but the adapter in {directory} has another rank: give that"
            " rank to continue it, or 0 to merge it and train every weight."
        )
    config.inference_mode = False
    adapted = peft.get_peft_model(model, config)
    weights = load_file(directory / "adapter_model.safetensors")
    initial = peft.get_peft_model_state_dict(adapted, save_embedding_layers=False)
    matching = {n: w for n, w in weights.items() if n in initial and w.shape == initial[n].shape}
    peft.set_peft_model_state_dict(adapted, initial | matching)
    return adapted


def save_adapter(model: peft.PeftModel, directory: Path) -> None:
    """Save the adapter in float16, which halves its size, with the classifier's config.json."""
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data = parameter.data.half()
    model.save_pretrained(str(directory), save_embedding_layers=False)
    (directory / "README.md").unlink()  # peft's blank model card.
    model.config.architectures = [type(model.get_base_model()).__name__]
    model.config.save_pretrained(directory)
