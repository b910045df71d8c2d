"""Apply a saved PEFT adapter to its base model."""

import re
from pathlib import Path
from typing import Any

from safetensors import safe_open

_OUTPUT_LAYER = re.compile(r"base_model\.model\.(classifier(\.out_proj)?|score)\.weight")


def read_label_count(weights_path: Path) -> int | None:
    """Return the number of outputs of the head in an adapter's weights; None if it has no head."""
    with safe_open(weights_path, "pt") as file:
        keys = filter(_OUTPUT_LAYER.fullmatch, file.keys())
        return next((file.get_slice(key).get_shape()[0] for key in keys), None)


def merge_adapter(base_model: Any, weights_path: Path) -> tuple[Any, set[str]]:
    """Merge the adapter at `weights_path` into `base_model`, in the base model's precision.

    Returns:
        The merged model, and the names of the parameters that the adapter replaces. A prompt
        adapter changes no weights, so its model is returned unmerged.
    """
    from peft import PeftModel

    model = PeftModel.from_pretrained(
        base_model, str(weights_path.parent), torch_device="cpu", strict_adapter_check="error"
    )
    with safe_open(weights_path, "pt") as file:
        names = {key.removeprefix("base_model.model.") for key in list(file.keys())}
    if model.active_peft_config.is_prompt_learning:
        return model, {name.removeprefix("base_model.") for name in names}
    return model.merge_and_unload().requires_grad_(True), names
