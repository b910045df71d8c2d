"""Load Hugging Face models and adapters without remote code or pickles."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers

from excode_utils.errors import InputError
from excode_utils.inference.adapters import merge_adapter, read_label_count
from excode_utils.inference.head_check import has_untrained_head
from excode_utils.inference.model_files import (
    create_loading_error,
    find_model_file,
    read_adapter_base,
    read_model_json,
    require_adapter_safetensors,
    require_safetensors,
    resolve_model,
)
from excode_utils.inference.optimization import find_transformers_model

UNLIMITED_LENGTH = 10**6
LENGTH_ATTRIBUTES = ("max_position_embeddings", "max_encoder_position_embeddings", "max_seq_len")
# Checkpoint entries that a stock classifier never uses: pretraining heads and former buffers.
_UNUSED_KEY = re.compile(
    r"^(\w+\.pooler\.dense|lm_head|cls\.predictions|cls\.seq_relationship)\."
    r"|\.(position_ids|token_type_ids|inv_freq|masked_bias|attn\.bias|attention\.bias)$"
)


def select_device() -> torch.device:
    """Return the device named by EXCODE_DEVICE, or else the available accelerator, or the CPU."""
    name = os.environ.get("EXCODE_DEVICE")
    try:
        device = name or torch.accelerator.current_accelerator(check_available=True) or "cpu"
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"Cannot use the device {name!r}: {error}") from error


def select_half_dtype(device: torch.device) -> torch.dtype | None:
    """Return the 16-bit type that `device` multiplies faster than float32, if any."""
    if device.type != "cpu":
        return torch.float16
    features = torch.cpu.get_capabilities()
    return torch.bfloat16 if features.get("avx512_bf16") or features.get("amx_bf16") else None


@contextmanager
def silence_transformers() -> Iterator[None]:
    """Suppress transformers' warnings and progress bars inside the context only."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    previous_hook = transformers.logging.set_tqdm_hook(
        lambda factory, args, options: factory(*args, **options | {"disable": True})
    )
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)
        transformers.logging.set_tqdm_hook(previous_hook)


def load_pretrained(auto: Any, name: str | Path, **options: Any) -> Any:
    """Call `auto.from_pretrained(name, **options)` without remote code or pickles.

    Args:
        auto: A transformers Auto class for a config, a tokenizer or a model (loaded in float32).
        name: A Hub name, a bundled name or a directory. An adapter is merged into its base model.

    Raises:
        InputError: Loading failed, for any reason.
    """
    try:
        with silence_transformers():
            if base := read_adapter_base(name):
                return _load_adapter(auto, resolve_model(name), *base, **options)
            return _load_checkpoint(auto, resolve_model(name), **options)
    except InputError:
        raise
    except Exception as error:  # The Hub, tokenizers and safetensors share no exception class.
        raise create_loading_error(name, error) from error


def _load_checkpoint(auto: Any, name: str, **options: Any) -> Any:
    if auto.__name__.startswith("AutoModel"):
        require_safetensors(name, options.get("revision"))
        # Memory-mapped weights would change if their file were overwritten.
        options |= {"use_safetensors": True, "dtype": torch.float32}
        options |= {"disable_mmap": Path(name).is_dir()}
    return auto.from_pretrained(name, trust_remote_code=False, **options)


def _load_adapter_config(name: str, base_name: str, revision: str | None, **options: Any) -> Any:
    """Return the config of the merged model."""
    label_count = read_label_count(require_adapter_safetensors(name))
    if find_model_file(name, "config.json"):
        config = _load_checkpoint(transformers.AutoConfig, name, **options)
    else:
        config = _load_checkpoint(transformers.AutoConfig, base_name, revision=revision, **options)
        if label_count and not options:
            config.num_labels = label_count  # This keeps the base's names if the count is equal.
    if label_count or read_model_json(name, "adapter_config.json").get("task_type") == "SEQ_CLS":
        model_class = transformers.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING[type(config)]
        config.architectures = [model_class.__name__]
    vars(config).pop("transformers_weights", None)  # It would select a file of the base model.
    return config


def _load_adapter(
    auto: Any, name: str, base_name: str, revision: str | None, **options: Any
) -> Any:
    if auto is transformers.AutoConfig:
        return _load_adapter_config(name, base_name, revision, **options)
    if auto is transformers.AutoTokenizer:
        if find_model_file(name, "tokenizer_config.json"):
            return _load_checkpoint(auto, name, **options)
        return _load_checkpoint(auto, base_name, revision=revision, **options)

    classifier_auto = transformers.AutoModelForSequenceClassification
    base_model, report = _load_checkpoint(
        classifier_auto,
        base_name,
        revision=revision,
        config=_load_adapter_config(name, base_name, revision),
        ignore_mismatched_sizes=True,
        output_loading_info=True,
    )
    model, replaced_keys = merge_adapter(base_model, require_adapter_safetensors(name))
    if auto is not classifier_auto or options.keys() - {"output_loading_info"}:
        # Another head or config is requested, so transformers must build it from a checkpoint.
        with TemporaryDirectory() as directory:
            model.save_pretrained(directory)
            return _load_checkpoint(auto, directory, **options)
    base_model.name_or_path = base_model.config.name_or_path = name
    absent_keys = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
    # merge_adapter has checked the adapter's keys; the base's own head is expected to be unused.
    report = {"missing_keys": absent_keys - replaced_keys, "unexpected_keys": set()}
    return (model, report) if options.get("output_loading_info") else model


def load_tokenizer(name: str | Path) -> Any:
    """Return the tokenizer of a model; an adapter without one uses its base model's."""
    tokenizer = load_pretrained(transformers.AutoTokenizer, name)
    # Without tokenizer files, transformers builds an empty one that maps every word to unknown.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise InputError(f"The model '{name}' has no tokenizer files: save its tokenizer with it.")
    return tokenizer


def is_classifier(config: Any) -> bool:
    """Return whether `config` was saved with a sequence classification head."""
    return any(name.endswith("SequenceClassification") for name in config.architectures or [])


def is_finetuned(name: str | Path) -> bool:
    """Return whether `name` is a classifier, and not an encoder that needs fine-tuning."""
    return is_classifier(load_pretrained(transformers.AutoConfig, name))


def get_max_length(model: Any, tokenizer: Any) -> int:
    """Return the largest number of tokens, special tokens included, that `model` accepts."""
    core = find_transformers_model(model)
    limits = [getattr(core.config.get_text_config(), name, None) for name in LENGTH_ATTRIBUTES]
    # XLNet reports -1 for no limit.
    position_count = next((limit for limit in limits if limit and limit > 0), UNLIMITED_LENGTH)
    table = getattr(getattr(core.base_model, "embeddings", None), "position_embeddings", None)
    # RoBERTa-style models number their positions from padding_idx + 1.
    if (padding_index := getattr(table, "padding_idx", None)) is not None:
        position_count -= padding_index + 1
    position_count -= getattr(getattr(model, "active_peft_config", None), "num_virtual_tokens", 0)
    return int(min(tokenizer.model_max_length, position_count))


def create_untrained_error(name: object, evidence: str) -> InputError:
    """Return the error for a model without a trained head; `evidence` says how that is known."""
    return InputError(
        f"The model '{name}' has no trained classification head ({evidence}), so its word weights"
        " would be noise. Fine-tune it (`excode run --model` does) and explain the result."
    )


def _format_keys(keys: Iterable[str]) -> str:
    names = sorted(keys)
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")


def _load_with_report(name: str | Path) -> tuple[Any, dict[str, Any]]:
    auto = transformers.AutoModelForSequenceClassification
    return load_pretrained(auto, name, output_loading_info=True)


def _load_saved_classifier(name: str | Path) -> Any:
    """Load a checkpoint, and refuse it unless the stock class reproduces the saved model."""
    model, report = _load_with_report(name)
    remedy = "Load it with its own class and pass (model, tokenizer)."
    config = model.config
    custom_classes = [
        item for item in config.architectures or [] if not hasattr(transformers, item)
    ]
    if remote_class := getattr(config, "auto_map", {}).get("AutoModelForSequenceClassification"):
        custom_classes.append(remote_class)
    unexpected_keys = [key for key in report["unexpected_keys"] if not _UNUSED_KEY.search(key)]
    if report["missing_keys"] and not custom_classes:
        evidence = f"its files lack {_format_keys(report['missing_keys'])}"
        if unexpected_keys:
            evidence += f", and have the unexpected keys {_format_keys(unexpected_keys)}"
        raise create_untrained_error(name, evidence)
    if unexpected_keys:
        raise InputError(
            f"The model '{name}' has unexpected keys, which {type(model).__name__} would drop:"
            f" {_format_keys(unexpected_keys)}. {remedy}"
        )
    if custom_classes:
        raise InputError(
            f"The model '{name}' was saved from the custom class {custom_classes[0]}, whose forward"
            f" pass may differ from that of {type(model).__name__}. {remedy} If they are the same,"
            " name the latter under `architectures` in config.json, without an `auto_map`."
        )
    return model


def load_classifier(model: Any) -> tuple[Any, Any]:
    """Return the torch model and the tokenizer of a sequence classifier.

    Args:
        model: A name, a directory, a loaded model or a (model, tokenizer) pair.

    Raises:
        InputError: It cannot be loaded as it was saved, or its head is untrained.
    """
    if isinstance(model, str | Path):
        tokenizer = load_tokenizer(model)
        return _load_saved_classifier(model), tokenizer

    model, tokenizer = model if isinstance(model, tuple) and len(model) == 2 else (model, None)
    model = getattr(model, "_orig_mod", model)  # torch.compile would recompile for each length.
    name = find_transformers_model(model).name_or_path
    if has_untrained_head(model, _load_with_report):
        raise create_untrained_error(name, "it was added on loading and has not changed since")
    if tokenizer is None:
        if not name:
            raise InputError("The model names no tokenizer: pass (model, tokenizer).")
        tokenizer = load_tokenizer(name)
    if not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
        raise InputError(
            f"Expected (model, tokenizer), but got a {type(tokenizer).__name__} second."
        )
    return model, tokenizer
