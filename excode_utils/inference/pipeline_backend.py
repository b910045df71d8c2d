"""The backend for Hugging Face text-classification and zero-shot pipelines."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np
import torch
import transformers
from scipy.special import softmax

from excode_utils.errors import InputError
from excode_utils.inference.backend import Backend, Batch, UnsupportedModelError, collect_logits
from excode_utils.inference.function_backend import convert_probabilities
from excode_utils.inference.loading import get_max_length, load_classifier, silence_transformers
from excode_utils.inference.transformers_backend import TransformersBackend, use_evaluation_mode
from excode_utils.inference.truncation import TruncatingBackend

_REMEDY = "Pass a function from texts to class probabilities instead."
_PIPELINE_STAGES = {"preprocess", "forward", "_forward", "postprocess"}


class PipelineBackend(TruncatingBackend):
    """A `Backend` that calls a text-classification pipeline, with its options, on each text."""

    supports_half = half_is_int8 = False
    is_local = True
    is_cheap = False

    def __init__(self, pipeline: Any) -> None:
        self.pipeline, self.device_type = pipeline, pipeline.device.type
        self.model, self.tokenizer = load_classifier((pipeline.model, pipeline.tokenizer))
        self.max_length = get_max_length(self.model, self.tokenizer)
        self._labels = self._read_options()
        is_sigmoid = len(self._labels) == 1
        self.classes = [f"not {self._labels[0]}", *self._labels] if is_sigmoid else self._labels

    def _read_options(self) -> list[Any]:
        """Check the pipeline's options, apply them to `max_length`, and return its labels."""
        options, config = self.pipeline._preprocess_params, self.model.config
        truncation = options.get("truncation")
        if truncation is None:  # Tokenizers truncate when given max_length without padding.
            truncation = not options.get("padding")
        if truncation not in (False, "do_not_truncate") and options.get("max_length"):
            self.max_length = min(self.max_length, options["max_length"])

        defaults = {"regression": "none", "multi_label_classification": "sigmoid"}
        expected = "sigmoid" if config.num_labels == 1 else "softmax"
        function = self.pipeline._postprocess_params.get("function_to_apply")
        actual = function.value if function else defaults.get(config.problem_type, expected)
        if actual != expected:
            raise InputError(
                f"The pipeline's function_to_apply is {actual!r}, as for a multi-label model or a"
                f" regressor, so its scores are not class probabilities. Expected {expected!r}."
            )
        # A subclass may rename the labels, so they are read from its output.
        labels = list(self._score_text("a"))
        config_labels = [config.id2label[index] for index in range(config.num_labels)]
        if len(labels) == 1 < config.num_labels:
            raise InputError(f"The pipeline returns one score even with top_k=None. {_REMEDY}")
        return config_labels if set(labels) == set(config_labels) else sorted(labels, key=str)

    def _call_pipeline(self, text: str) -> dict[Any, float]:
        options: dict[str, Any] = {"top_k": None, "batch_size": 1}
        [token_count] = self._count_text_tokens([text])
        if token_count > self.max_length:
            options |= {"truncation": True, "max_length": self.max_length}
        if not token_count:  # A decoder cannot read an empty sequence.
            text = self.tokenizer.bos_token or self.tokenizer.eos_token
        return {item["label"]: item["score"] for item in self.pipeline([text], **options)[0]}

    def _score_text(self, text: str) -> dict[Any, float]:
        try:
            with use_evaluation_mode(self.model), silence_transformers():
                return self._call_pipeline(text)
        except Exception as error:  # A subclass may raise anything.
            raise InputError(
                f"The {type(self.pipeline).__name__} gave no scores for the text {text[:30]!r}"
                f" ({error!r}). {_REMEDY}"
            ) from error

    def generate_logits(self, texts: list[str], half: bool = False) -> Iterator[Batch]:
        for index, scores in enumerate(map(self._score_text, texts)):
            row = np.array([[scores.get(name) for name in self._labels]], float)
            yield [index], convert_probabilities(row, 1, len(self.classes))

    def get_transformers_backend(self, purpose: str) -> NoReturn:
        raise UnsupportedModelError(
            f"A plain sequence classifier is required for {purpose}, but this"
            f" {type(self.pipeline).__name__} does more than run its model."
        )


class ZeroShotBackend(PipelineBackend):
    """A `Backend` whose classes are the candidate labels of a zero-shot pipeline."""

    def _read_options(self) -> list[Any]:
        options = self.pipeline._preprocess_params
        labels = list(options.get("candidate_labels") or [])
        if not labels or len(set(labels)) < len(labels):
            raise InputError(
                "A zero-shot pipeline needs distinct classes: pass candidate_labels=[...] to"
                " transformers.pipeline()."
            )
        if self.pipeline._postprocess_params.get("multi_label") and len(labels) > 1:
            raise InputError("The pipeline is multi-label; create it with multi_label=False.")
        # The hypothesis shares the window; the shortest one leaves room for the most words.
        template = options.get("hypothesis_template", "This example is {}.")
        pairs = self.tokenizer(["a"] * len(labels), [template.format(label) for label in labels])
        lengths = list(map(len, pairs["input_ids"]))
        self._max_pair_length = self.max_length
        self.max_length -= min(lengths) - self._count_text_tokens(["a"])[0]
        return labels

    def _call_pipeline(self, text: str) -> dict[Any, float]:
        # The pipeline truncates only to the tokenizer's limit, which may exceed the model's.
        previous_limit = self.tokenizer.model_max_length
        self.tokenizer.model_max_length = self._max_pair_length
        try:
            # It rejects an empty string, but not a list that contains one.
            result = self.pipeline([text or [""]], batch_size=1)[0]
        finally:
            self.tokenizer.model_max_length = previous_limit
        # The pipeline ranks tied labels last to first; a negligible factor keeps that order.
        scores = result["scores"] * (1 - 1e-12 * np.arange(len(result["scores"])))
        return dict(zip(result["labels"], scores, strict=True))


def _matches_pipeline(candidate: TransformersBackend, reference: PipelineBackend) -> bool:
    """Return whether `candidate` reproduces the pipeline's classes and probabilities on probes."""
    texts, expected = [], []
    probes = candidate.build_probe_texts()
    if "max_length" in reference.pipeline._preprocess_params:  # Only a long text shows its effect.
        probes.append(" ".join(probes * (min(reference.max_length, 1024) // 20 + 1)))
    for text in probes:
        with suppress(InputError):  # CANINE's pipeline fails on the empty text.
            expected.append(softmax(collect_logits(reference.generate_logits([text]))[0]))
            texts.append(text)
    if candidate.classes != list(map(str, reference.classes)) or not texts:
        return False
    is_half = candidate.model.dtype in (torch.float16, torch.bfloat16)
    actual = softmax(collect_logits(candidate.generate_logits(texts)), axis=1)
    return np.allclose(actual, expected, rtol=0, atol=0.05 if is_half else 2e-5)


def create_pipeline_backend(pipeline: Any) -> Backend:
    """Return a batched backend if it provably equals `pipeline`, or else one that calls it."""
    if isinstance(pipeline, transformers.ZeroShotClassificationPipeline):
        return ZeroShotBackend(pipeline)
    if not isinstance(pipeline, transformers.TextClassificationPipeline):
        raise InputError(
            f"A {type(pipeline).__name__} is not a text-classification or zero-shot-classification"
            f" pipeline. {_REMEDY}"
        )
    reference = PipelineBackend(pipeline)
    # No probe can cover custom preprocessing, which may affect only some texts.
    if (
        type(pipeline) is transformers.TextClassificationPipeline
        and not _PIPELINE_STAGES & vars(pipeline).keys()
        and pipeline._preprocess_params.keys() <= {"truncation", "max_length", "padding"}
    ):
        with suppress(InputError):
            candidate = TransformersBackend(
                reference.model, pipeline.tokenizer, reference.max_length
            )
            if _matches_pipeline(candidate, reference):
                return candidate
    return reference
