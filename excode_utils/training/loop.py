"""The resumable training loop that pre-training and fine-tuning share.

Each step seeds its randomness from (seed, step). A checkpoint therefore needs no generator state,
and a resumed run reaches the same weights as an uninterrupted one.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import groupby, islice
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm
from transformers import PreTrainedModel, get_linear_schedule_with_warmup

from excode_utils.config import TrainingConfig
from excode_utils.errors import InputError
from excode_utils.inference.loading import select_half_dtype
from excode_utils.inference.onednn import use_fast_linear_layers
from excode_utils.training.batching import generate_batches, split_micro_batches
from excode_utils.training.checkpoints import Tensors, TrainingState, get_checkpoint_path
from excode_utils.training.layer_decay import compute_lr_multipliers

WARMUP_FRACTION = 0.1
CHECKPOINT_SECONDS = 120


def _copy_tensors(tensors: Tensors, device: torch.device | str) -> Tensors:
    return {name: tensor.detach().to(device, copy=True) for name, tensor in tensors.items()}


@contextmanager
def _substitute_values(parameters: Tensors, values: Tensors) -> Iterator[None]:
    original = {name: parameter.data for name, parameter in parameters.items()}
    for name, parameter in parameters.items():
        parameter.data = values[name].data
    yield
    for name, parameter in parameters.items():
        parameter.data = original[name]


def _build_optimizer(
    parameters: Tensors, multipliers: dict[str, float], learning_rate: float
) -> torch.optim.Optimizer:
    groups = [
        {"params": [parameters[name] for name in names], "initial_lr": learning_rate * multiplier}
        for multiplier, names in groupby(parameters, multipliers.__getitem__)
    ]
    return torch.optim.AdamW(groups, weight_decay=0, fused=True)


def train_model(
    model: PreTrainedModel,
    lengths: np.ndarray,
    compute_loss: Callable[[np.ndarray], torch.Tensor],
    output_directory: Path,
    config: TrainingConfig,
    *,
    description: str,
    step_count: int,
    validate: Callable[[], dict[str, float]] | None = None,
) -> TrainingState:
    """Minimise `compute_loss` with AdamW, a linear warm-up and a linear decay.

    Args:
        lengths: (rows,) token count of each training row.
        compute_loss: Maps row indices to their mean loss.
        output_directory: The checkpoint is kept beside it.
        validate: Called after each epoch with the current parameters, and then with their moving
            average if `config.averaging` is above 0. The model ends with the first parameters
            that had the highest "score".
    """
    device = model.device
    dtype = select_half_dtype(device) if config.precision == "auto" else None
    autocast = torch.autocast(device.type, dtype, enabled=dtype is not None)
    if dtype is None:
        use_fast_linear_layers(model)
    elif device.type == "cpu":  # Fused attention is four times slower there in 16 bits.
        model.set_attn_implementation("eager")
    parameters: Tensors = {n: p for n, p in model.named_parameters() if p.requires_grad}
    run_forward = partial(compute_loss, lengths.argmax(keepdims=True))
    multipliers = compute_lr_multipliers(model, run_forward, config.layer_decay)
    optimizer = _build_optimizer(parameters, multipliers, config.learning_rate)
    # Small gradients underflow in float16 unless the loss is scaled; bfloat16 has enough range.
    scaler = torch.amp.GradScaler(device.type, 2.0**12, enabled=dtype == torch.float16)
    average = _copy_tensors(parameters, device) if config.averaging else {}
    state = TrainingState(parameters, optimizer, scaler, average)
    if (checkpoint_path := get_checkpoint_path(output_directory)).exists():
        state.restore(checkpoint_path)
    first_step, last_save_time = len(state.losses), time.monotonic()
    # The schedule is one step ahead, so that neither the first nor the last rate is 0.
    scheduler = get_linear_schedule_with_warmup(
        optimizer, math.ceil(WARMUP_FRACTION * step_count), step_count + 1, last_epoch=first_step
    )

    batches = generate_batches(lengths, config.batch_size, config.seed)
    remaining = islice(enumerate(batches), first_step, step_count)
    # Step times vary with the batch's length, so the estimate uses the mean (smoothing=0).
    for step, batch in tqdm(
        remaining, description, step_count, False, initial=first_step, smoothing=0, unit="step"
    ):
        torch.manual_seed(np.random.default_rng([config.seed, step, 2]).integers(2**63))
        model.train()
        state.losses.append(0.0)
        for micro_batch in split_micro_batches(batch, lengths, device):
            with autocast:
                loss = compute_loss(micro_batch) * len(micro_batch) / len(batch)
            scaler.scale(loss).backward()
            state.losses[-1] += loss.item()
        if not math.isfinite(state.losses[-1]):
            raise InputError(
                f"{description} diverged at step {step + 1}: lower `learning_rate`"
                f" ({config.learning_rate:g}){' or set `precision` to full' if dtype else ''}."
            )
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(parameters.values(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        scheduler.step()
        optimizer.zero_grad()
        for name, mean in average.items():
            # An arithmetic mean at first, which limits the weight of the initial values.
            mean.lerp_(parameters[name].detach(), max(1 - config.averaging, 1 / (step + 1)))

        if validate and (step + 1) % math.ceil(len(lengths) / config.batch_size) == 0:
            model.eval()
            for candidate in filter(None, [parameters, average]):
                with torch.no_grad(), autocast, _substitute_values(parameters, candidate):
                    result = validate()
                if all(result["score"] > earlier["score"] for earlier in state.scores):
                    state.best = _copy_tensors(candidate, "cpu")
                state.scores.append(result)
        if time.monotonic() - last_save_time >= CHECKPOINT_SECONDS:
            state.save(checkpoint_path)
            last_save_time = time.monotonic()

    model.load_state_dict(state.best, strict=False)
    return state
