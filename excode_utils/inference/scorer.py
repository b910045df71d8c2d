"""Batched, memoised classifier inference on texts and word masks."""

import sys
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from hashlib import blake2b
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import softmax

from excode_utils.config import MAX_CHARACTERS
from excode_utils.errors import InputError
from excode_utils.inference.backend import Backend, Batch, collect_logits
from excode_utils.inference.function_backend import FunctionBackend
from excode_utils.inference.import_path import compute_behavior_hash, import_model, is_import_path
from excode_utils.inference.model_files import compute_checkpoint_hash
from excode_utils.tokenization import Sentence

if TYPE_CHECKING:
    from excode_utils.inference.transformers_backend import TransformersBackend

MAX_WORDS = 2_000
MAX_MEMOISED_TEXTS = 500_000  # About 150 MB.


def compute_probabilities(logits: np.ndarray) -> np.ndarray:
    """Return the softmax of `logits` over the last axis."""
    return softmax(logits, axis=-1)


def compute_log_odds(logits: np.ndarray) -> np.ndarray:
    """Return log(p / (1 − p)) for each class on the last axis; finite for all finite `logits`."""
    rest = [np.logaddexp.reduce(np.delete(logits, c, -1), -1) for c in range(logits.shape[-1])]
    return logits - np.stack(rest, axis=-1)


SCALES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "probability": compute_probabilities,
    "log-odds": compute_log_odds,
}


def _encode_utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"The text that begins {text[:30]!r} contains an unpaired UTF-16 surrogate at index"
            f" {error.start}; repair it with ftfy.fix_text()."
        ) from None


def parse_sentence(text: str) -> Sentence:
    """Split `text` into words, or raise InputError if it is too long or is invalid Unicode."""
    _encode_utf8(text)
    if len(text) > MAX_CHARACTERS or len(sentence := Sentence(text)) > MAX_WORDS:
        raise InputError(
            f"The text that begins {text[:30]!r} exceeds the limit of {MAX_WORDS:,} words and"
            f" {MAX_CHARACTERS:,} characters. Split it into shorter texts."
        )
    return sentence


def _is_instance(value: object, module_name: str, class_name: str) -> bool:
    """Like isinstance, without importing the module: if it is not loaded, it has no instances."""
    return isinstance(value, getattr(sys.modules.get(module_name), class_name, ()))


def _create_backend(model: object) -> Backend:
    if _is_instance(model, "transformers.pipelines.base", "Pipeline"):
        from excode_utils.inference.pipeline_backend import create_pipeline_backend

        return create_pipeline_backend(model)
    uncompiled = getattr(model, "_orig_mod", model)
    if (
        isinstance(model, str | Path | tuple)
        or _is_instance(uncompiled, "transformers.modeling_utils", "PreTrainedModel")
        or _is_instance(uncompiled, "peft.peft_model", "PeftModel")
    ):
        from excode_utils.inference.loading import load_classifier
        from excode_utils.inference.transformers_backend import TransformersBackend

        return TransformersBackend(*load_classifier(model))
    return FunctionBackend(model)


class Scorer:
    """Computes a model's logits, and evaluates no text twice.

    Args:
        model: A name, directory, import path, loaded model, pipeline or function; see
            docs/models.md.

    Attributes:
        source: `model`, as given.
        backend: The backend that evaluates it.
        evaluation_count: The number of texts passed to the backend so far.
        on_progress: Called after each batch of the model, with its new `memo` entries.
        memo: Logits by a 16-byte hash of the text and the precision, least recently used first.
            Clear it to evaluate texts again, or update it with saved entries to resume.
    """

    def __init__(self, model: Any) -> None:
        self.source, self.evaluation_count = model, 0
        self._source_hash = ""
        if is_import_path(model):
            model, self._source_hash = import_model(model)
        self.backend = _create_backend(model)
        # The files may be replaced later, so they are hashed now.
        self._file_hash = compute_checkpoint_hash(model) if isinstance(model, str | Path) else ""
        self.memo: OrderedDict[bytes, np.ndarray] = OrderedDict()
        self.on_progress: Callable[[Mapping[bytes, np.ndarray]], None] = lambda entries: None

    @property
    def classes(self) -> list[Any]:
        """The model's class names; a plain function's classes are numbered from 0."""
        if not self.backend.classes:
            self.score_texts([""])
        return self.backend.classes

    @cached_property
    def model_hash(self) -> str:
        """The model's identity at load time, for results that are stored."""
        if self._source_hash and not self._file_hash:
            return compute_behavior_hash(self._source_hash, self.backend)
        if not self._file_hash:
            raise InputError(
                "A cache or a cluster needs the model as a name, a directory or"
                " 'package.module:attribute'."
            )
        return self._file_hash

    def get_transformers_backend(self, purpose: str) -> TransformersBackend:
        """Return the backend that holds the torch model and its tokenizer.

        Args:
            purpose: What needs it, as a noun phrase such as "integrated gradients".

        Raises:
            UnsupportedModelError: The model is not a Hugging Face sequence classifier.
        """
        return self.backend.get_transformers_backend(purpose)

    def find_visible_words(self, text: str) -> range:
        """Return the positions of the words of `text` that the model reads, wholly or in part."""
        return self.backend.find_visible_words(parse_sentence(text))

    def get_visible_sentence(self, text: str) -> Sentence:
        """Return only the words that the model reads, so that deletion cannot expose the others."""
        sentence = parse_sentence(text)
        visible = self.backend.find_visible_words(sentence)
        if len(visible) == len(sentence):
            return sentence
        warnings.warn(
            f"The text that begins {text[:30]!r} is longer than the model's window: only the"
            f" {'last' if visible.start else 'first'} {len(visible)} of its {len(sentence)} words"
            " are read and explained.",
            stacklevel=2,
        )
        if visible.start:
            return Sentence(text[sentence.spans[visible.start - 1][1] :])
        return Sentence(text[: sentence.spans[visible.stop - 1][1]])

    def count_tokens(self, sentence: Sentence) -> list[int]:
        """Return the token count of each word; ones if the model has no tokenizer."""
        return self.backend.count_tokens(sentence)

    def count_truncated(self, texts: Sequence[str]) -> int:
        """Return the number of `texts` that exceed the model's maximum length."""
        return self.backend.count_truncated(texts)

    def score_masks(self, sentence: Sentence, masks: Iterable[Iterable[object]]) -> np.ndarray:
        """Return logits (masks, classes) for `masks` (masks, words), in which true keeps a word."""
        return self.score_texts([sentence.keep(mask) for mask in np.asarray(masks).tolist()])

    def score_groups(self, groups: Sequence[Sequence[str]], half: bool = False) -> list[np.ndarray]:
        """Return logits (texts, classes) for each group of texts, batching across the groups."""
        logits = self.score_texts([text for group in groups for text in group], half)
        return split_by_group(logits, groups)

    def score_texts(self, texts: Sequence[str], half: bool = False) -> np.ndarray:
        """Return logits (texts, classes). `half` allows 16 bits or int8 where that is faster."""
        half = half and self.backend.supports_half
        keys = [_compute_memo_key(text, half) for text in texts]
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in self.memo}
        if missing:
            missing_keys = sorted(missing, key=lambda key: len(missing[key]))
            for indices, rows in self._evaluate_texts([missing[key] for key in missing_keys], half):
                entries = {missing_keys[i]: row for i, row in zip(indices, rows, strict=True)}
                self.memo.update(entries)
                self.on_progress(entries)

        logits = np.array([self.memo[key] for key in keys]).reshape(len(keys), len(self.classes))
        for key in keys:
            self.memo.move_to_end(key)
        while len(self.memo) > MAX_MEMOISED_TEXTS:
            self.memo.popitem(last=False)
        return logits

    def rescore_texts(self, texts: list[str]) -> np.ndarray:
        """Return new logits (texts, classes) for every one of `texts`, bypassing `memo`."""
        logits = collect_logits(self._evaluate_texts(texts, half=False))
        self.on_progress({})
        return logits

    def _evaluate_texts(self, texts: list[str], half: bool) -> Iterator[Batch]:
        for indices, logits in self.backend.generate_logits(texts, half):
            self.evaluation_count += len(indices)
            if np.isfinite(logits).all():
                yield indices, logits
            elif half:  # float16 overflows on some models.
                yield indices, self.rescore_texts([texts[index] for index in indices])
            else:
                raise InputError("The model returned NaN or infinite logits.")


def as_scorer(model: object) -> Scorer:
    """Return `model` if it is a Scorer, or else a new Scorer of it."""
    return model if isinstance(model, Scorer) else Scorer(model)


def split_by_group(rows: np.ndarray, groups: Sequence[Sequence[str]]) -> list[np.ndarray]:
    """Split `rows`, which has one row for each text of `groups`, into one array for each group."""
    return np.split(rows, np.cumsum([len(group) for group in groups], dtype=int))[:-1]


def _compute_memo_key(text: str, half: bool) -> bytes:
    return blake2b(_encode_utf8(text), digest_size=16, salt=bytes([half])).digest()
