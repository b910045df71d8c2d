"""Detect a loaded model whose classification head still has its random initial weights."""

import copy
from collections.abc import Callable
from typing import Any

import torch

from excode_utils.errors import InputError
from excode_utils.inference.optimization import find_transformers_model


def _is_from_checkpoint(parameter: torch.Tensor) -> bool:
    return getattr(parameter, "_is_hf_initialized", False)  # Set by from_pretrained.


def _reinitialize_copy(model: Any, module: torch.nn.Module, seed: int) -> list[torch.Tensor]:
    fresh = copy.deepcopy(module).cpu()
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(seed)
        fresh.apply(model._init_weights)
    return list(fresh.parameters())


def _was_modified(model: Any, module: torch.nn.Module) -> bool:
    """Return whether the parameters of `module` were provably written after initialisation.

    `Tensor._version` counts in-place writes, but fused optimisers bypass it. So parameters that
    are initialised to a constant are also compared with that constant.
    """
    samples = [_reinitialize_copy(model, module, seed) for seed in (0, 1)]
    return any(
        parameter._version > max(1, first._version)
        or (torch.equal(first, second) and not torch.equal(first, parameter.cpu()))
        for parameter, first, second in zip(module.parameters(), *samples, strict=True)
        if not _is_from_checkpoint(parameter)
    )


def has_untrained_head(
    model: Any, load_checkpoint: Callable[[str], tuple[Any, dict[str, Any]]]
) -> bool:
    """Return whether the head is not from the checkpoint, and nothing changed since loading.

    Args:
        model: A transformers or PEFT model. One that was built from a config has no checkpoint.
        load_checkpoint: Returns the classifier of a name, and transformers' loading report.
    """
    core = find_transformers_model(model)
    if not core.name_or_path or all(map(_is_from_checkpoint, core.parameters())):
        return False
    was_loaded = any(map(_is_from_checkpoint, core.parameters()))
    if hasattr(model, "merge_and_unload"):
        core = copy.deepcopy(model).merge_and_unload()
    heads = [module for module in core.children() if module is not core.base_model]
    new_heads = [head for head in heads if not all(map(_is_from_checkpoint, head.parameters()))]
    if core.base_model is core or not new_heads:
        return False
    if any(_was_modified(core, head) for head in new_heads):
        return False
    try:
        checkpoint, report = load_checkpoint(core.name_or_path)
    except InputError:  # It has been deleted, or is a pickle.
        return was_loaded and not hasattr(model, "merge_and_unload")
    saved, current = checkpoint.state_dict(), core.state_dict()
    new_keys = {*report["missing_keys"], *(current.keys() - saved.keys())}
    new_keys |= {  # A head that was replaced by one with another number of classes.
        key
        for key in saved.keys() & current.keys()
        if saved[key].shape != current[key].shape and not key.startswith(core.base_model_prefix)
    }
    return bool(new_keys) and all(  # The slice ignores embeddings added for new tokens.
        torch.equal(saved[key].to(tensor), tensor[tuple(map(slice, saved[key].shape))])
        for key, tensor in current.items()
        if key not in new_keys
    )
