"""Copies of a classifier that compute the same logits with less arithmetic."""

import copy
from typing import Any

import torch
import transformers

from excode_utils.errors import InputError
from excode_utils.inference.onednn import PrepackedLinear, is_onednn_faster

BERT_LIKE_TYPES = {"bert", "roberta", "xlm-roberta", "camembert", "electra"}


class Float32Linear(torch.nn.Module):
    """Runs `layer` in float32 even under autocast, so that logits are not rounded to 16 bits."""

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        with torch.autocast(inputs.device.type, enabled=False):
            return self.layer(inputs.float())


class FirstTokenOnly(torch.nn.Module):
    """Runs `module` on the first token of each of its (batch, tokens, hidden) inputs."""

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, *hidden_states: torch.Tensor) -> torch.Tensor:
        return self.module(*(states[:, :1] for states in hidden_states))


def find_transformers_model(model: Any) -> Any:
    """Return the transformers model inside PEFT and torch.compile wrappers, or raise InputError."""
    core = getattr(model, "_orig_mod", model)
    if hasattr(core, "get_base_model"):
        return find_transformers_model(core.get_base_model())
    if not isinstance(core, transformers.PreTrainedModel):
        raise InputError(
            f"A {type(model).__name__} is not a Hugging Face model. Pass (model, tokenizer), or a"
            " function from texts to class probabilities."
        )
    return core


def copy_frozen_model(model: Any, device: torch.device) -> Any:
    """Return a frozen float32 copy of `model` on `device`, in evaluation mode.

    The copy shares parameter storage with `model` where it can, and never modifies it.
    """
    frozen_parameters = {
        id(parameter): torch.nn.Parameter(parameter.detach().to(device, torch.float32), False)
        for parameter in model.parameters()
        if parameter.is_floating_point()
    }
    frozen = copy.deepcopy(model, frozen_parameters).to(device).float().eval()
    frozen.config.use_cache = False
    if frozen.config.pad_token_id is None:
        frozen.config.pad_token_id = -1  # Decoders reject batches without one, even unpadded.
    return frozen


def build_inference_model(model: Any, device: torch.device, dtype: torch.dtype) -> Any:
    """Return a copy of `model` that is optimised for inference under autocast to `dtype`.

    The optimisations assume a stock architecture, so the caller must check the copy's logits.
    """
    optimized = copy_frozen_model(model, device)
    if not type(model).__module__.startswith("transformers."):
        return optimized
    encoder_modules, use_onednn = set(optimized.base_model.modules()), is_onednn_faster(device)
    config = optimized.config
    blocks = optimized.base_model.encoder.layer if config.model_type in BERT_LIKE_TYPES else []
    for block in blocks:
        dense = block.intermediate.dense
        if use_onednn and config.hidden_act == "gelu" and type(dense) is torch.nn.Linear:
            block.intermediate.dense = PrepackedLinear(dense, dtype, gelu=True)
            block.intermediate.intermediate_act_fn = torch.nn.Identity()
    for name, layer in list(optimized.named_modules()):
        if type(layer) is torch.nn.Linear:
            if layer not in encoder_modules:
                optimized.set_submodule(name, Float32Linear(layer))
            elif use_onednn:
                optimized.set_submodule(name, PrepackedLinear(layer, dtype))
    if blocks:
        # After the last attention, only the first token reaches the classification head.
        blocks[-1].attention.output = FirstTokenOnly(blocks[-1].attention.output)
    return optimized
