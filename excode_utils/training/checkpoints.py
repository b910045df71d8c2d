"""The state of a training run, saved atomically as one safetensors file."""

import json
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from excode_utils.atomic_io import write_atomically

type Tensors = dict[str, torch.Tensor]


def get_checkpoint_path(output_directory: Path) -> Path:
    return output_directory.with_name(f"{output_directory.name}.checkpoint") / "state.safetensors"


@contextmanager
def translate_write_errors() -> Iterator[None]:
    """Raise OSError in place of SafetensorError, which is how safetensors reports a full disk."""
    try:
        yield
    except SafetensorError as error:
        raise OSError(f"Cannot save the model's weights: {error}") from error


@dataclass
class TrainingState:
    """Everything that is needed to resume training."""

    parameters: Tensors  # The model's trainable parameters.
    optimizer: torch.optim.Optimizer
    scaler: torch.amp.GradScaler
    average: Tensors  # Their exponential moving average; empty if disabled.
    best: Tensors = field(default_factory=dict)  # The values with the highest validation score.
    losses: list[float] = field(default_factory=list)  # One for each finished step.
    scores: list[dict[str, float]] = field(default_factory=list)  # One for each validation.

    def save(self, path: Path) -> None:
        parts = {"weights": self.parameters, "best": self.best, "average": self.average}
        for index, parameter in enumerate(self.parameters.values()):
            parts[str(index)] = self.optimizer.state.get(parameter, {})
        tensors = {f"{part}/{name}": parts[part][name] for part in parts for name in parts[part]}
        notes = {"losses": self.losses, "scores": self.scores, "scaler": self.scaler.state_dict()}
        with write_atomically(path) as temporary_path, translate_write_errors():
            save_file(tensors, temporary_path, metadata={"notes": json.dumps(notes)})

    def restore(self, path: Path) -> None:
        """Load the checkpoint at `path`. A damaged one is ignored, with a warning."""
        parts: dict[str, Tensors] = defaultdict(dict)
        try:
            with safe_open(path, "pt") as file:
                notes = json.loads(file.metadata()["notes"])
                for key in file.offset_keys():
                    part, name = key.split("/")
                    # A view would keep the file mapped after the next checkpoint replaces it.
                    parts[part][name] = file.get_tensor(key).clone()
            for name, parameter in self.parameters.items():
                if not parts["weights"][name].view_as(parameter).isfinite().all():
                    raise ValueError(f"{name} is not finite")
            self.losses, self.scores, scaler = notes["losses"], notes["scores"], notes["scaler"]
        except (SafetensorError, ValueError, KeyError, TypeError, RuntimeError) as error:
            warnings.warn(f"{path} is damaged ({error}); this stage restarts.", stacklevel=2)
            return
        for index, (name, parameter) in enumerate(self.parameters.items()):
            parameter.data.copy_(parts["weights"][name])
            moments = parts[str(index)].items()
            self.optimizer.state[parameter] = {key: m.to(parameter.device) for key, m in moments}
        for name, average in self.average.items():
            average.copy_(parts["average"][name])
        self.best = parts["best"]
        if scaler:
            self.scaler.load_state_dict(scaler)
