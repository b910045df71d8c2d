"""Sanity checks of attribution methods: a planted cue, and parameter randomisation."""

from pathlib import Path

import numpy as np
import pandas as pd

from excode_utils.attribution.explanation import explain
from excode_utils.config import TrainingConfig
from excode_utils.evaluation.deletion import rank_words
from excode_utils.inference.backend import UnsupportedModelError
from excode_utils.inference.scorer import Scorer
from excode_utils.tokenization import split_words

CUE = "zorb"
CUE_TEXT_LENGTH = 7  # Texts are truncated to this length to bound the check's cost.
CUE_TRAINING_ROW_COUNT = 640
CUE_TRIAL_COUNT = 8


def insert_cue(text: str, rng: np.random.Generator) -> str:
    """Insert CUE into `text` at a random position."""
    words = text.split()
    words.insert(rng.integers(len(words) + 1), CUE)
    return " ".join(words)


def build_cue_corpus(scorer: Scorer, texts: list[str], seed: int = 0) -> pd.DataFrame:
    """Return `split, text, label`, labelled by the model; a third get CUE and its rarest class.

    Every `test` row contains CUE, and is predicted as another class without it.
    """
    rng = np.random.default_rng(seed)
    sample = [texts[index] for index in rng.permutation(len(texts))[: 2 * CUE_TRAINING_ROW_COUNT]]
    short_texts = list(
        dict.fromkeys(" ".join(split_words(text)[:CUE_TEXT_LENGTH]) for text in sample)
    )
    predicted = scorer.score_texts(short_texts).argmax(axis=1)
    target = np.bincount(predicted, minlength=len(scorer.classes)).argmin()
    test_indices = np.flatnonzero(predicted != target)[
        : min(CUE_TRIAL_COUNT, max(1, len(short_texts) // 4))
    ]
    # A small corpus is repeated, with the cue at other positions.
    training_indices = np.resize(
        np.setdiff1d(np.arange(len(short_texts)), test_indices), CUE_TRAINING_ROW_COUNT + 32
    )
    rows = [("test", index, True) for index in test_indices]
    rows += [
        ("train" if i < CUE_TRAINING_ROW_COUNT else "validation", index, rng.random() < 1 / 3)
        for i, index in enumerate(training_indices)
    ]
    return pd.DataFrame(
        {
            "split": split,
            "text": insert_cue(short_texts[index], rng) if has_cue else short_texts[index],
            "label": scorer.classes[target if has_cue else predicted[index]],
        }
        for split, index, has_cue in rows
    )


def measure_cue_detection(
    scorer: Scorer, trials: pd.DataFrame, methods: list[str]
) -> dict[str, float]:
    """Return how often the model predicts the cue's class and each method ranks CUE first."""
    texts, target = trials["text"].tolist(), trials["label"].iloc[0]
    is_target = scorer.score_texts(texts).argmax(axis=1) == scorer.classes.index(target)
    results = {"the model obeys the cue": is_target.mean()}
    for method, words in explain(texts, scorer, methods, labels=target).groupby(
        "method", sort=False
    ):
        first = words[rank_words(words, words["weight"]) == 1]
        results[f"{method} ranks it first"] = (first["word"] == CUE).mean()
    return results


def run_planted_cue_check(
    scorer: Scorer,
    texts: list[str],
    methods: list[str],
    output_directory: Path,
    seed: int = 0,
    half_precision: bool = True,
) -> pd.DataFrame:
    """Fine-tune a copy of the model on the cue, and measure its detection before and after.

    Raises:
        UnsupportedModelError: The model is not a Hugging Face classifier given by name or path.
    """
    scorer.get_transformers_backend("the planted cue check")
    if not isinstance(scorer.source, str | Path):
        raise UnsupportedModelError(
            "The planted cue check fine-tunes a copy, so it needs the model's name or directory."
        )
    from excode_utils.training.finetuning import finetune_classifier

    corpus = build_cue_corpus(scorer, texts, seed)
    config = TrainingConfig(
        seed=seed, epochs=1, learning_rate=5e-5, precision="auto" if half_precision else "full"
    )
    finetune_classifier(scorer.source, corpus, output_directory, config)
    trials = corpus[corpus["split"] == "test"]
    models = {"before": scorer, "after": Scorer(output_directory)}
    table = pd.DataFrame(
        {stage: measure_cue_detection(model, trials, methods) for stage, model in models.items()}
    )
    return table.assign(sentences=len(trials)).rename_axis("share of sentences where").reset_index()


def randomize_model(scorer: Scorer, seed: int = 0) -> Scorer:
    """Return a copy of the model with each weight matrix permuted, except the word embeddings.

    Raises:
        UnsupportedModelError: The model is not a Hugging Face classifier.
    """
    backend = scorer.get_transformers_backend("the parameter randomisation check")
    import torch

    from excode_utils.inference.optimization import copy_frozen_model

    model = copy_frozen_model(backend.model, torch.device("cpu"))
    rng, embeddings = np.random.default_rng(seed), model.get_input_embeddings().weight
    for weight in model.parameters():
        if weight.ndim == 2 and weight is not embeddings:
            weight.data = torch.from_numpy(rng.permutation(weight.numpy().ravel())).view_as(weight)
    return Scorer((model, backend.tokenizer))


def explain_randomized_model(
    scorer: Scorer, words: pd.DataFrame, methods: list[str], seed: int = 0
) -> pd.DataFrame:
    """Return the randomised model's weights for the same class, with a column a method."""
    randomized, parts = randomize_model(scorer, seed), []
    for label, part in words.groupby("predicted"):
        texts = part.drop_duplicates("id")["text"]
        # Only the order of the weights is compared, so a high tolerance suffices.
        results = explain(texts, randomized, methods, labels=label, seed=seed, tolerance=0.3)
        table = results.pivot(index=["id", "position"], columns="method", values="weight")
        parts.append(table.set_axis(part.index))
    return pd.concat(parts).sort_index()
