"""Locate, check and hash the files of a model in a directory or on the Hugging Face Hub."""

import json
import re
import shlex
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any

from excode_utils.errors import InputError

BUNDLED_MODELS = ("hinglish-minilm", "hinglish-xlmr")
BUNDLED_MODEL_DIRECTORY = Path(__file__).parents[1] / "models"
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
WEIGHT_FILES = ("model.safetensors", "model.safetensors.index.json")
DOCUMENTATION_SUFFIXES = (".md", ".csv")


def resolve_model(name: str | Path) -> str:
    """Return the directory of a bundled model's name, or else `name` as a string."""
    return str(BUNDLED_MODEL_DIRECTORY / name if name in BUNDLED_MODELS else name)


def create_loading_error(name: str | Path, cause: object) -> InputError:
    """Return the error for a model that cannot be loaded, with the first line of `cause`."""
    first_line = str(cause).strip().partition("\n")[0]
    return InputError(
        f"Cannot load the model '{name}'. Give a Hugging Face name, or a directory with a config,"
        f" a tokenizer and safetensors weights. The cause: {first_line}"
    )


def find_model_file(name: str | Path, filename: str, revision: str | None = None) -> Path | None:
    """Return the local path of a model's file, downloading it if necessary; None if absent."""
    location = resolve_model(name)
    if Path(location).exists():
        path = Path(location, filename)
        return path if path.is_file() else None
    from transformers.utils import cached_file

    try:
        cached_path = cached_file(
            location,
            filename,
            revision=revision,
            _raise_exceptions_for_missing_entries=False,
            _raise_exceptions_for_connection_errors=False,
        )
    except (OSError, ValueError) as error:
        raise create_loading_error(name, error) from error
    return Path(cached_path) if cached_path else None


def read_model_json(name: str | Path, filename: str, revision: str | None = None) -> dict[str, Any]:
    """Return the object in a model's JSON file, or an empty dict if the file is absent."""
    path = find_model_file(name, filename, revision)
    try:
        return dict(json.loads(path.read_bytes())) if path else {}
    except (OSError, TypeError, ValueError) as error:
        raise create_loading_error(name, f"{filename} is invalid: {error}") from error


def read_adapter_base(name: str | Path) -> tuple[str, str | None] | None:
    """Return the name and revision of an adapter's base model; None for a complete model."""
    config = read_model_json(name, ADAPTER_CONFIG)
    if not config or any(Path(resolve_model(name), file).is_file() for file in WEIGHT_FILES):
        return None
    if not (base_name := config.get("base_model_name_or_path")):
        raise create_loading_error(name, f"{ADAPTER_CONFIG} has no base_model_name_or_path.")
    return base_name, config.get("revision")


def _format_conversion_command(name: str, config: dict[str, Any]) -> str:
    import transformers

    # The checkpoint's own class: an Auto class would add a random head to an encoder.
    architectures = [item for item in config.get("architectures") or [] if item.isidentifier()]
    class_name = next((item for item in architectures if hasattr(transformers, item)), "AutoModel")
    program = (
        "import sys, transformers as t; _, source, target = sys.argv;"
        f" t.{class_name}.from_pretrained(source, use_safetensors=False).save_pretrained(target);"
        " t.AutoTokenizer.from_pretrained(source).save_pretrained(target)"
    )
    arguments = ["python", "-c", program, name, f"{Path(name).name}-safetensors"]
    return f"DISABLE_SAFETENSORS_CONVERSION=1 {shlex.join(arguments)}"


def require_adapter_safetensors(name: str | Path, revision: str | None = None) -> Path:
    """Return the path of an adapter's weights, or raise InputError if they are not safetensors."""
    config = read_model_json(name, ADAPTER_CONFIG, revision)
    # These make peft load other checkpoints, or import a module that the file names.
    if config.get("peft_type") == "XLORA" or config.get("megatron_config"):
        raise create_loading_error(name, "X-LoRA and Megatron adapters must be passed loaded.")
    if path := find_model_file(name, ADAPTER_WEIGHTS, revision):
        return path
    raise InputError(
        f"The adapter '{name}' has no {ADAPTER_WEIGHTS}, and pickles are never loaded. If you trust"
        ' its adapter_model.bin, run this in a local copy of its directory: python -c "import'
        " torch, safetensors.torch as s; s.save_file(torch.load('adapter_model.bin', 'cpu'),"
        f" '{ADAPTER_WEIGHTS}')\""
    )


def require_safetensors(name: str, revision: str | None = None) -> None:
    """Raise InputError unless every weight file that transformers would open is safetensors.

    `use_safetensors=True` is not enough: a config, a shard index or an adapter can still name a
    pickle, and a Hub model without safetensors is sent to a conversion service.
    """
    config = read_model_json(name, "config.json", revision)
    if not config:
        raise create_loading_error(name, "config.json was not found.")
    if find_model_file(name, ADAPTER_CONFIG, revision):
        require_adapter_safetensors(name, revision)
    explicit_file = config.get("transformers_weights")
    for filename in [str(explicit_file)] if explicit_file else WEIGHT_FILES:
        if filename.endswith(".safetensors") and find_model_file(name, filename, revision):
            return
        if filename.endswith(".safetensors.index.json"):
            shards = read_model_json(name, filename, revision).get("weight_map", {}).values()
            if shards and all(str(shard).endswith(".safetensors") for shard in shards):
                return
    raise InputError(
        f"The model '{name}' has no safetensors weights, and pickles are never loaded. If you trust"
        " it, convert it locally and use the new directory:"
        f" {_format_conversion_command(name, config)}"
    )


def _hash_base_model(name: str, revision: str | None) -> str:
    is_pinned = re.fullmatch("[0-9a-f]{40}", revision or "") and not Path(name).exists()
    return f"{name}@{revision}" if is_pinned else _hash_model_files(name, revision)


def _hash_model_files(name: str, revision: str | None = None, is_adapter: bool = False) -> str:
    directory = Path(resolve_model(name))
    if not directory.is_dir():
        path = find_model_file(name, ADAPTER_CONFIG if is_adapter else "config.json", revision)
        if path is None:
            raise create_loading_error(name, "config.json was not found.")
        return f"{name}@{path.parent.name}"  # The Hub's cache names directories by commit.
    digest = sha256()
    for path in sorted(filter(Path.is_file, directory.iterdir())):
        if not (is_adapter and (path.suffix in DOCUMENTATION_SUFFIXES or path.name[0] == ".")):
            with path.open("rb") as file:
                digest.update(file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


def compute_checkpoint_hash(name: str | Path) -> str:
    """Return a hash of a directory's files or a Hub name's commit, and of an adapter's base."""
    name = resolve_model(name)
    if base := read_adapter_base(name):
        parts = _hash_model_files(name, is_adapter=True), _hash_base_model(*base)
        return sha256(" ".join(parts).encode()).hexdigest()[:16]
    return _hash_model_files(name)
