"""The interface between the scorer and each kind of model."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from excode_utils.errors import InputError
from excode_utils.tokenization import Sentence

if TYPE_CHECKING:
    from excode_utils.inference.transformers_backend import TransformersBackend

# Inputs on which two ways of evaluating a model are compared. Two have the same token count.
PROBE_TEXTS = (
    "",
    "mast",
    "khana accha tha lekin service bekaar",
    "khana bekaar tha lekin service accha",
    "@Raj Yaar ye MOVIE bahut acchi thi,  but gaane bilkul bakwas the!! यह नहीं 😂 #fail 10/10",
    "good great love best happy nice badhiya zabardast pyaar khush hai",
    "not bad worst hate sad boring slow nahi ganda bura ghatiya",
)

# The indices of some texts, and their float64 logits of shape (indices, classes).
type Batch = tuple[Sequence[int], np.ndarray]


class UnsupportedModelError(InputError):
    """The model is valid, but lacks what one method needs, such as gradients."""


class Backend(Protocol):
    """Evaluates one model.

    Attributes:
        classes: The class names; empty until the first evaluation if the model names none.
        supports_half: Whether a reduced precision, 16 bits or int8, is faster than float32.
        half_is_int8: Whether that precision is int8.
        is_local: True for a torch model in this process; False if calls may be paid for.
        is_cheap: Whether an evaluation is known to cost microseconds, as with scikit-learn.
        device_type: "cpu", "cuda" or "mps".
    """

    classes: list[Any]
    supports_half: bool
    half_is_int8: bool
    is_local: bool
    is_cheap: bool
    device_type: str

    def generate_logits(self, texts: list[str], half: bool = False) -> Iterator[Batch]:
        """Evaluate each of `texts` once, and yield every batch as soon as it is computed."""

    def count_tokens(self, sentence: Sentence) -> list[int]:
        """Return the token count of each word."""

    def count_truncated(self, texts: Sequence[str]) -> int:
        """Return the number of texts that exceed the model's maximum length."""

    def find_visible_words(self, sentence: Sentence) -> range:
        """Return the positions of the words that remain after truncation."""

    def get_transformers_backend(self, purpose: str) -> TransformersBackend:
        """Return the model's torch backend, or raise UnsupportedModelError naming `purpose`."""


def collect_logits(batches: Iterable[Batch]) -> np.ndarray:
    """Return the logits of at least one batch in the order of the texts, (texts, classes)."""
    indices, logits = zip(*batches, strict=True)
    return np.vstack(logits)[np.concatenate(indices).argsort()]
