"""Load a model for training, and save the trained model with its history."""

from pathlib import Path
from typing import Any

import pandas as pd
import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import cached_file

from excode_utils.atomic_io import remove_path, write_atomically
from excode_utils.config import TrainingConfig
from excode_utils.errors import InputError
from excode_utils.inference import loading
from excode_utils.inference.model_files import read_adapter_base, resolve_model
from excode_utils.training.checkpoints import get_checkpoint_path, translate_write_errors

HISTORY_FILE = "history.csv"


def read_history(output_directory: Path) -> pd.DataFrame | None:
    """Return the history of the finished training in `output_directory`, or None if it is empty."""
    if (output_directory / HISTORY_FILE).exists():
        remove_path(get_checkpoint_path(output_directory).parent)
        return pd.read_csv(output_directory / HISTORY_FILE)
    if output_directory.is_file() or any(output_directory.glob("*")):
        raise InputError(f"'{output_directory}' is not empty: choose another output directory.")
    return None


def load_trainable_model(
    auto_class: type, name: str | Path, training_config: TrainingConfig, **options: Any
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """Load `name` with the head of `auto_class`, and freeze what is not to be trained.

    With a `lora_rank` above 0, only an adapter and the head are trainable. Otherwise all but the
    word embeddings are: they are most of a multilingual model, and a small corpus updates few.
    """
    tokenizer = loading.load_tokenizer(name)
    adapter_base = read_adapter_base(name)
    base, revision = adapter_base or (str(name), None)
    torch.manual_seed(training_config.seed)  # A new head and new LoRA matrices start at random.
    model, report = loading.load_pretrained(
        auto_class, base, revision=revision, output_loading_info=True, **options
    )
    if tokenizer.pad_token_id is None:  # Decoders have none.
        tokenizer.pad_token = tokenizer.eos_token
        model.config.pad_token_id = tokenizer.eos_token_id

    rank = training_config.lora_rank
    if adapter_base or rank:
        from excode_utils.training import lora

        if adapter_base:
            model = lora.resume_adapter(model, Path(resolve_model(name)), rank)
        else:
            model = lora.attach_adapter(model, rank, report["missing_keys"])
            if Path(base).is_dir():
                base = str(Path(base).resolve())
            else:  # The hub's cache names each snapshot directory after its commit.
                revision = Path(cached_file(base, "config.json")).parent.name
        adapter_config = model.active_peft_config
        adapter_config.base_model_name_or_path, adapter_config.revision = base, revision
        if not rank:
            model = model.merge_and_unload().requires_grad_(True)
    model.get_input_embeddings().requires_grad_(False)
    return model.to(loading.select_device()), tokenizer


def save_trained_model(
    output_directory: Path,
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    history: pd.DataFrame,
) -> pd.DataFrame:
    """Save the model or its adapter, and return `history` as `read_history` will return it."""
    with (
        write_atomically(output_directory) as temporary_path,
        translate_write_errors(),
        loading.silence_transformers(),
    ):
        if isinstance(model, PreTrainedModel):
            model.save_pretrained(temporary_path)
            tokenizer.save_pretrained(temporary_path)
        else:
            from excode_utils.training.lora import save_adapter

            save_adapter(model, temporary_path)
        history.to_csv(temporary_path / HISTORY_FILE, index=False)
    return read_history(output_directory)
