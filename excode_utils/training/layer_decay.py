"""Layer-wise learning rates for any architecture."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from itertools import groupby

import torch


def compute_lr_multipliers(
    model: torch.nn.Module, run_forward: Callable[[], object], decay: float
) -> dict[str, float]:
    """Return each trainable parameter's multiplier of the learning rate, by name.

    The head gets 1, the last layer `decay`, the one before it `decay`², and so on down to the
    embeddings. Depth is the order in which `run_forward()` calls the modules, because the order
    of registration differs between architectures: XLM-R registers its head first.
    """
    call_order: dict[torch.nn.Module, int] = {}

    def record_call(module: torch.nn.Module, _inputs: object) -> None:
        call_order.setdefault(module, len(call_order))

    with ExitStack() as hooks, torch.no_grad():
        for module in model.modules():
            hooks.enter_context(module.register_forward_pre_hook(record_call))
        run_forward()

    def get_call_index(name: str) -> int:
        """Return the call index of the innermost called module that contains `name`."""
        parent = name.rpartition(".")[0]
        module = model.get_submodule(parent)
        return call_order[module] if module in call_order else get_call_index(parent)

    names = [name for name, parameter in model.named_parameters() if parameter.requires_grad]
    names.sort(key=get_call_index)
    groups = [list(group) for _, group in groupby(names, lambda n: re.findall(r"\.(\d+)\.", n)[:1])]
    return {name: decay**depth for depth, group in enumerate(reversed(groups)) for name in group}
