"""The backend for Hugging Face sequence classifiers.

The reference is the model's own forward pass on one text. A batched or optimised copy replaces it
only after reproducing its logits on probe texts.
"""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch

from excode_utils.errors import InputError
from excode_utils.inference.backend import PROBE_TEXTS, Batch, UnsupportedModelError, collect_logits
from excode_utils.inference.loading import (
    create_untrained_error,
    get_max_length,
    select_device,
    select_half_dtype,
    silence_transformers,
)
from excode_utils.inference.onednn import use_fast_linear_layers
from excode_utils.inference.onnx_encoder import build_onnx_model, supports_int8, supports_onnx
from excode_utils.inference.optimization import (
    build_inference_model,
    copy_frozen_model,
    find_transformers_model,
)
from excode_utils.inference.truncation import TruncatingBackend

# On a CPU, larger batches exceed the processor cache and run slower.
BATCH_TOKENS = {"cpu": 2048, "mps": 8192, "cuda": 131072}
# A further limit for each thread with int8, for models at least as wide as BERT base.
WIDE_BATCH_TOKENS, WIDE_HIDDEN_SIZE = 512, 768
MAX_ENCODED_TEXTS = 8192  # Bounds the memory of the tokenizer's output.
MAX_PADDED_LENGTH = 16
PROBE_TOLERANCE, HALF_PROBE_TOLERANCE = 2e-4, 0.1  # Relative to the largest logit.

type Encoding = dict[str, list[int]]


@contextmanager
def use_evaluation_mode(model: torch.nn.Module) -> Iterator[None]:
    """Disable dropout and gradients inside the context, and then restore each module's mode."""
    training_modules = [module for module in model.modules() if module.training]
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module in training_modules:
            module.training = True


def _extract_logits(output: Any) -> torch.Tensor | None:
    """Return the (batch, outputs) tensor of a forward pass's result, if it has one."""
    if isinstance(output, tuple | list):
        output = next((item for item in output if item is not None), None)
    logits = (
        output.get("logits") if isinstance(output, Mapping) else getattr(output, "logits", output)
    )
    if not isinstance(logits, torch.Tensor) or logits.ndim not in (1, 2):
        return None
    return logits.reshape(len(logits), -1)


def get_class_names(config: Any, output_count: int) -> list[str]:
    """Return the class names of a model. One sigmoid output `x` gives "not x" and "x"."""
    if config.problem_type == "regression":
        raise InputError("The model is a regressor; explaining needs at least two classes.")
    if config.problem_type == "multi_label_classification" and output_count > 1:
        raise InputError("The model is multi-label; only one class per text can be explained.")
    id2label = config.id2label if config.num_labels == output_count else {}
    names = [str(id2label.get(index, f"LABEL_{index}")) for index in range(output_count)]
    return names if output_count > 1 else [f"not {names[0]}", names[0]]


class TransformersBackend(TruncatingBackend):
    """A `Backend` that batches texts of equal token count, so that batching adds no padding.

    Attributes:
        model: The user's model, which is never modified.
        tokenizer: Its tokenizer.
        max_length: The token count at which texts are truncated.
    """

    is_local = True
    is_cheap = False

    def __init__(self, model: Any, tokenizer: Any, max_length: int | None = None) -> None:
        self.model, self.tokenizer = model, tokenizer
        self.max_length = max_length or get_max_length(model, tokenizer)
        self.device = select_device()
        self.device_type = self.device.type
        self._half_dtype = select_half_dtype(self.device)
        self.half_is_int8 = self._half_dtype is None and supports_int8(model, self.device)
        self.supports_half = self._half_dtype is not None or self.half_is_int8
        self._core = find_transformers_model(model)
        self._batch_tokens = BATCH_TOKENS.get(self.device_type, 8192)
        if self.half_is_int8 and self._core.config.hidden_size >= WIDE_HIDDEN_SIZE:
            thread_limit = WIDE_BATCH_TOKENS * torch.get_num_threads()
            self._batch_tokens = min(self._batch_tokens, thread_limit)
        self._forward_parameters = inspect.signature(self._core.forward).parameters
        # float32 evaluation of 16-bit weights removes rounding noise from the attributions.
        is_half = self._core.dtype in (torch.float16, torch.bfloat16)
        self._reference_model = copy_frozen_model(model, self.device) if is_half else model
        self._output_count = self._probe_empty_text().shape[1]
        self.classes: list[Any] = get_class_names(self._core.config, self._output_count)

    def get_transformers_backend(self, purpose: str) -> Self:
        return self

    def build_differentiable_model(self) -> Any:
        """Return a frozen float32 copy of the model that propagates gradients to its inputs."""
        if self._output_count == 1:
            raise UnsupportedModelError("Gradient methods need one logit per class, not a sigmoid.")
        model = copy_frozen_model(self.model, self.device)
        use_fast_linear_layers(model)
        return model

    def encode_texts(self, texts: list[str]) -> list[Encoding]:
        """Return the keyword arguments of the model's forward pass for each text."""
        batch = self.tokenizer(texts, truncation=True, max_length=self.max_length)
        parameters = self._forward_parameters
        takes_any = any(item.kind is item.VAR_KEYWORD for item in parameters.values())
        names = [name for name in batch if takes_any or name in parameters or name == "input_ids"]
        rows = zip(*(batch[name] for name in names), strict=True)
        return [self._pad_encoding(dict(zip(names, row, strict=True))) for row in rows]

    def _pad_encoding(self, encoding: Encoding) -> Encoding:
        """Extend an encoding that is too short for the model to run."""
        tokenizer = self.tokenizer
        if not encoding["input_ids"]:  # A decoder's tokenizer adds no special tokens.
            token_ids = tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.pad_token_id, 0
            first_id = next(token_id for token_id in token_ids if token_id is not None)
            values = {"input_ids": first_id, "attention_mask": 1}
            encoding = {name: [values.get(name, 0)] for name in encoding}
        if len(encoding["input_ids"]) >= self._min_length:
            return encoding
        options = {"padding": "max_length", "max_length": self._min_length, "verbose": False}
        return dict(tokenizer.pad(encoding, **options))

    def _probe_empty_text(self) -> np.ndarray:
        """Return the empty text's outputs, and set the length below which inputs are padded.

        Models that downsample their input, such as CANINE, fail on the shortest sequences.
        """
        errors = []
        for length in range(1, MAX_PADDED_LENGTH + 1):
            self._min_length = length
            try:
                with silence_transformers():
                    return collect_logits(self._run_reference(self.encode_texts([""])))
            except InputError:
                raise
            except Exception as error:  # The forward pass may be the user's own code.
                errors.append(error)
        raise InputError(
            f"Cannot run the {type(self._core).__name__} on its tokenizer's output ({errors[0]!r})."
            " Pass a function from texts to class probabilities instead."
        ) from errors[0]

    def generate_logits(self, texts: list[str], half: bool = False) -> Iterator[Batch]:
        # For one output z, softmax([0, z]) is [1 − sigmoid(z), sigmoid(z)].
        padding = [(0, 0), (len(self.classes) - self._output_count, 0)]
        for start in range(0, len(texts), MAX_ENCODED_TEXTS):
            encodings = self.encode_texts(texts[start : start + MAX_ENCODED_TEXTS])
            if self._fast_model is None:
                batches = self._run_reference(encodings)
            elif half and self.supports_half and self._half_model is not None:
                dtype = self._half_dtype or torch.float32
                batches = self._run_batches(self._half_model, encodings, dtype)
            else:
                batches = self._run_batches(self._fast_model, encodings)
            for indices, outputs in batches:
                yield [start + index for index in indices], np.pad(outputs, padding)

    def build_probe_texts(self) -> list[str]:
        """Return the fixed probes, and some of the tokenizer's own tokens in two orders."""
        token_ids = np.linspace(0, len(self.tokenizer) - 1, 10, dtype=int).tolist()
        words = [self.tokenizer.decode([index], skip_special_tokens=True) for index in token_ids]
        return [*PROBE_TEXTS[:5], " ".join(words), " ".join(reversed(words))]

    @cached_property
    def _probes(self) -> tuple[list[Encoding], np.ndarray]:
        encodings = self.encode_texts(self.build_probe_texts())
        return encodings, collect_logits(self._run_reference(encodings))

    def _build_checked_model(
        self, build_model: Callable[[], Any], tolerance: float, dtype: torch.dtype = torch.float32
    ) -> Any:
        """Return the result of `build_model` if it reproduces the reference's probes, or None."""
        encodings, expected = self._probes
        # A candidate that cannot be built or run is rejected like one that differs.
        with suppress(Exception), silence_transformers():
            model = build_model()
            actual = collect_logits(
                self._run_batches(model, encodings, dtype, split_on_error=False)
            )
            if np.abs(actual - expected).max() <= tolerance * (np.abs(expected).max() + 0.05):
                return model
        return None

    def _select_torch_model(self, dtype: torch.dtype, tolerance: float) -> Any:
        """Return the fastest torch copy that reproduces the reference on the probes, or None."""
        return self._build_checked_model(
            lambda: build_inference_model(self.model, self.device, dtype), tolerance, dtype
        ) or self._build_checked_model(
            lambda: copy_frozen_model(self.model, self.device), tolerance, dtype
        )

    @cached_property
    def _onnx_model(self) -> Any:
        if not supports_onnx(self.model, self.device):
            return None
        return self._build_checked_model(lambda: build_onnx_model(self.model), PROBE_TOLERANCE)

    @cached_property
    def _fast_model(self) -> Any:
        return self._onnx_model or self._select_torch_model(torch.float32, PROBE_TOLERANCE)

    @cached_property
    def _half_model(self) -> Any:
        if self._half_dtype:
            return self._select_torch_model(self._half_dtype, HALF_PROBE_TOLERANCE)
        if self._onnx_model is None:  # Only float32 can show that the graph is the model's own.
            return None
        calibration = self.encode_texts(list(PROBE_TEXTS))
        return self._build_checked_model(
            lambda: build_onnx_model(self.model, calibration), HALF_PROBE_TOLERANCE
        )

    def _run_reference(self, encodings: list[Encoding]) -> Iterator[Batch]:
        for index, encoding in enumerate(encodings):
            with use_evaluation_mode(self._reference_model):
                outputs = self._run_batch(self._reference_model, [encoding])
            yield [index], outputs

    def _run_batches(
        self,
        model: Any,
        encodings: list[Encoding],
        dtype: torch.dtype = torch.float32,
        split_on_error: bool = True,
    ) -> Iterator[Batch]:
        indices_by_length = defaultdict(list)
        for index, encoding in enumerate(encodings):
            indices_by_length[len(encoding["input_ids"])].append(index)

        for length, pending in indices_by_length.items():
            while pending:
                indices = pending[: max(1, self._batch_tokens // length)]
                batch = [encodings[index] for index in indices]
                autocast = torch.autocast(self.device_type, dtype, enabled=dtype != torch.float32)
                try:
                    with torch.inference_mode(), autocast:
                        outputs = self._run_batch(model, batch)
                except torch.OutOfMemoryError:
                    if len(batch) == 1:
                        raise
                    self._batch_tokens = len(batch) * length // 2
                    continue
                except ValueError, RuntimeError:
                    # BART and T5 reject a batch whose texts contain unequal numbers of "</s>".
                    if not split_on_error:
                        raise
                    outputs = collect_logits(self._run_reference(batch))
                del pending[: len(indices)]
                yield indices, outputs

    def _run_batch(self, model: Any, batch: list[Encoding]) -> np.ndarray:
        device = next(model.parameters()).device
        inputs = {
            name: torch.tensor([row[name] for row in batch], device=device) for name in batch[0]
        }
        logits = _extract_logits(model(**inputs))
        if logits is None or len(logits) != len(batch):
            raise create_untrained_error(
                type(self._core).__name__, "it does not return one row of logits per text"
            )
        return logits.detach().cpu().double().numpy()
