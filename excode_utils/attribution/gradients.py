"""Integrated gradients for Hugging Face classifiers, from zero word embeddings."""

import numpy as np
import torch
from captum.attr import IntegratedGradients
from transformers import PreTrainedModel

from excode_utils.inference.backend import UnsupportedModelError
from excode_utils.inference.scorer import Scorer, compute_probabilities
from excode_utils.inference.transformers_backend import TransformersBackend
from excode_utils.tokenization import Sentence

STEP_COUNT = 32
BATCH_TOKENS = 1024
MAX_PROBABILITY_MISMATCH = 1e-3


def integrate_gradients(
    scorer: Scorer, sentence: Sentence, class_indices: list[int], scale: str
) -> np.ndarray:
    """Return the weights, (word, class).

    Each token's embedding is multiplied by a factor that goes from 0 to 1. The attribution to that
    factor equals the sum of the attributions to the embedding's components.

    Raises:
        UnsupportedModelError: The model's output cannot be reproduced from its token embeddings.
    """
    backend = scorer.get_transformers_backend("integrated gradients")
    model = backend.build_differentiable_model()
    token_ids, is_text, starts = _encode_sentence(backend, sentence)
    input_ids = torch.tensor([token_ids], device=model.device)
    factors = torch.ones(input_ids.shape, device=model.device)
    baseline = factors * torch.tensor(~is_text, device=model.device)  # Special tokens stay at 1.

    def compute_scores(factors: torch.Tensor) -> torch.Tensor:
        logits = _compute_logits(model, input_ids.expand(len(factors), -1), factors)
        if scale == "probability":
            return logits.softmax(dim=1)
        is_own_class = torch.eye(logits.shape[1], dtype=torch.bool, device=logits.device)
        return logits - logits[:, None].masked_fill(is_own_class, -torch.inf).logsumexp(dim=2)

    message = f"Integrated gradients cannot run {type(model).__name__} from its token embeddings"
    try:
        logits = _compute_logits(model, input_ids, factors.requires_grad_())
        torch.autograd.grad(logits.sum(), factors)
    except (AttributeError, RuntimeError, TypeError, ValueError) as error:
        raise UnsupportedModelError(f"{message}: {error}") from error
    expected = compute_probabilities(scorer.score_texts([sentence.text]))
    actual = compute_probabilities(logits.detach().cpu().numpy())
    if actual.shape != expected.shape or abs(actual - expected).max() > MAX_PROBABILITY_MISMATCH:
        raise UnsupportedModelError(f"{message}: the probabilities differ from the model's own.")

    columns = []
    for class_index in class_indices:
        attributions = IntegratedGradients(compute_scores).attribute(
            factors,
            baseline,
            class_index,
            n_steps=STEP_COUNT,
            internal_batch_size=max(1, BATCH_TOKENS // len(token_ids)),
        )
        columns.append(
            sentence.sum_by_word(starts, attributions[0].detach().cpu().numpy()[is_text])
        )
    return np.stack(columns, axis=1)


def _encode_sentence(
    backend: TransformersBackend, sentence: Sentence
) -> tuple[list[int], np.ndarray, np.ndarray]:
    """Return the token ids, which of them come from the text, and those tokens' start offsets."""
    tokenizer, is_fast = backend.tokenizer, getattr(backend.tokenizer, "is_fast", False)
    encoded = tokenizer(
        sentence.text,
        truncation=True,
        max_length=backend.max_length,
        return_special_tokens_mask=True,
        return_offsets_mapping=is_fast,
    )
    is_text = np.array(encoded["special_tokens_mask"]) == 0
    if is_fast:
        starts = np.array([start for start, _ in encoded["offset_mapping"]], int)[is_text]
        return encoded["input_ids"], is_text, starts
    # A slow tokenizer has no offsets: a token belongs to the first word whose prefix includes it.
    prefix_lengths = [len(tokenizer.tokenize(sentence.text[:end])) for _, end in sentence.spans]
    token_indices = np.arange(is_text.sum())
    if tokenizer.truncation_side == "left":
        token_indices += prefix_lengths[-1] - len(token_indices)
    word_indices = np.maximum.accumulate(prefix_lengths)[:-1].searchsorted(token_indices, "right")
    return encoded["input_ids"], is_text, np.array(sentence.spans)[word_indices, 0]


def _compute_logits(
    model: PreTrainedModel, input_ids: torch.Tensor, factors: torch.Tensor
) -> torch.Tensor:
    """Run `model` with each token's embedding multiplied by its factor; both are (text, token)."""
    embedding = model.get_input_embeddings()
    if not model.config.is_encoder_decoder:
        return model(inputs_embeds=embedding(input_ids) * factors[..., None]).logits

    # BART and T5 need `input_ids`, and their decoder embeds them again, shifted by one position.
    def scale_output(
        module: torch.nn.Module, inputs: tuple[torch.Tensor, ...], output: torch.Tensor
    ) -> torch.Tensor:
        if torch.equal(inputs[0], input_ids):
            return output * factors[..., None]
        if torch.equal(inputs[0][:, 1:], input_ids[:, :-1]):
            return output * torch.nn.functional.pad(factors[:, :-1], (1, 0), value=1)[..., None]
        raise ValueError("its embedding layer receives other token ids")

    handles = [
        module.register_forward_hook(scale_output)
        for module in model.modules()
        if isinstance(module, torch.nn.Embedding) and torch.equal(module.weight, embedding.weight)
    ]
    try:
        return model(input_ids=input_ids).logits
    finally:
        for handle in handles:
            handle.remove()
