"""The backend for functions and objects that return class probabilities."""

from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from excode_utils.errors import InputError
from excode_utils.inference.backend import Batch, UnsupportedModelError
from excode_utils.inference.cheap_functions import is_cheap_function
from excode_utils.tokenization import Sentence

MIN_PROBABILITY = 1e-12
# Progress is reported and saved between calls, so a function of unknown cost gets small batches.
BATCH_SIZE, BATCH_CHARACTERS = 64, 16_384
CHEAP_BATCH_SIZE = 4096


def _convert_tensors(output: Any) -> Any:
    """Replace torch tensors, which may have gradients or be on a GPU, with lists."""
    if isinstance(output, list | tuple):
        return [_convert_tensors(item) for item in output]
    return output.tolist() if hasattr(output, "detach") else output


def _read_class_names(model: object) -> list[Any]:
    """Return the class names of a scikit-learn or SetFit model in column order, if it has any."""
    classes = getattr(
        model, "classes_", getattr(getattr(model, "model_head", None), "classes_", [])
    )
    if any(isinstance(item, np.ndarray) for item in classes):
        raise InputError("The model is multi-label; only one class per text can be explained.")
    classes, labels = np.asarray(classes).tolist(), getattr(model, "labels", None)
    is_setfit = hasattr(model, "predict_proba") and not hasattr(model, "classes_")
    if not (is_setfit and isinstance(labels, list | tuple)):
        return classes
    # SetFit's head is fitted on either the names or their indices in `labels`.
    if all(index in range(len(labels)) for index in classes):
        return [labels[int(index)] for index in classes] or list(labels)
    return classes


def convert_probabilities(output: Any, text_count: int, class_count: int = 0) -> np.ndarray:
    """Validate a model's probabilities and return logits of shape (text_count, classes).

    Args:
        output: The model's return value, of shape (text_count, classes). One probability p per
            text stands for the two classes [1 - p, p].
        text_count: The number of texts that the model was given.
        class_count: The expected number of classes, or 0 if it is not known yet.
    """
    expected = (
        f"one row of class probabilities per text, ({text_count}, {class_count or 'classes'})"
    )
    try:
        values = np.asarray(_convert_tensors(output))
        table = values.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The model's output has the wrong shape: expected {expected}.") from error
    if table.shape in ((text_count,), (text_count, 1)) and class_count in (0, 2):
        if values.dtype.kind != "f":
            raise InputError(
                f"The model's output has the wrong shape {table.shape} and looks like predicted"
                f" labels: expected {expected}, as from predict_proba, or [1 - p, p]."
            )
        table = np.column_stack([1 - table, table])
    width = class_count or (table.shape[-1] if table.ndim else 0)
    if table.shape != (text_count, width) or width < 2:
        raise InputError(
            f"The model's output has the wrong shape {table.shape}: expected {expected}."
        )
    if not np.isfinite(table).all():
        raise InputError("The model returned NaN or infinite probabilities.")
    if table.min() < -1e-6 or table.max() > 1 + 1e-6:
        raise InputError("The model returned values outside 0 to 1, not probabilities.")
    if not np.allclose(table.sum(axis=1), 1, atol=0.01):
        raise InputError(
            "The model's probabilities do not sum to 1: multi-label outputs are not supported."
        )
    return np.log(table.clip(MIN_PROBABILITY))


class FunctionBackend:
    """A `Backend` that calls `model.predict_proba(texts)`, or else `model(texts)`."""

    supports_half = half_is_int8 = False
    is_local = False
    device_type = "cpu"

    def __init__(self, model: Any) -> None:
        self._function = getattr(model, "predict_proba", model)
        if not callable(self._function) and hasattr(model, "predict"):
            raise InputError(
                f"The {type(model).__name__} has no predict_proba. Wrap a scikit-learn classifier"
                " in CalibratedClassifierCV, or pass a function from texts to class probabilities."
            )
        if not callable(self._function):
            raise InputError(
                f"A {type(model).__name__} is not a model: pass a name, a directory, a loaded"
                " model or pipeline, or a function from texts to class probabilities."
            )
        owner = model if hasattr(model, "predict_proba") else getattr(model, "__self__", None)
        self.classes = _read_class_names(owner)
        self.is_cheap = is_cheap_function(self._function)

    def generate_logits(self, texts: list[str], half: bool = False) -> Iterator[Batch]:
        size = min(BATCH_SIZE, 1 + BATCH_CHARACTERS // (1 + max(map(len, texts))))
        size = CHEAP_BATCH_SIZE if self.is_cheap else size
        for start in range(0, len(texts), size):
            indices = range(len(texts))[start : start + size]
            output = self._function(texts[start : start + size])
            logits = convert_probabilities(output, len(indices), len(self.classes))
            self.classes = self.classes or list(range(logits.shape[1]))
            yield indices, logits

    def count_tokens(self, sentence: Sentence) -> list[int]:
        return [1] * len(sentence)

    def count_truncated(self, texts: Sequence[str]) -> int:
        return 0

    def find_visible_words(self, sentence: Sentence) -> range:
        return range(len(sentence))

    def get_transformers_backend(self, purpose: str) -> NoReturn:
        raise UnsupportedModelError(
            f"A Hugging Face model, not a function, is required for {purpose}."
        )
