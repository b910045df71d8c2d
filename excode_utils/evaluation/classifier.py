"""Classifier predictions, baselines, scores and errors."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from excode_utils.corpus.labels import select_labelled_rows
from excode_utils.evaluation.classifier_scores import MEASURES, compute_scores
from excode_utils.inference.cache import ResultCache
from excode_utils.inference.scorer import Scorer, compute_probabilities
from excode_utils.tokenization import split_words


def _build_prediction_table(
    rows: pd.DataFrame, classes: Sequence[object], probabilities: np.ndarray
) -> pd.DataFrame:
    return rows[["id", "split", "text", "label"]].assign(
        predicted=np.array([str(name) for name in classes])[probabilities.argmax(axis=1)],
        confidence=probabilities.max(axis=1),
    )


def predict_rows(
    scorer: Scorer, corpus: pd.DataFrame, cache: ResultCache | None = None
) -> pd.DataFrame:
    """Classify `corpus`; return `id, split, text, label, predicted, confidence`."""
    texts = corpus["text"].tolist()
    [logits] = (cache or ResultCache()).score_groups(scorer, [texts], "Predicting")
    if truncated_count := scorer.count_truncated(texts):
        warnings.warn(
            f"Texts longer than the model's window are truncated before classification:"
            f" {truncated_count:,} of {len(texts):,}.",
            stacklevel=2,
        )
    return _build_prediction_table(
        corpus, scorer.classes, compute_probabilities(logits) if texts else logits
    )


def predict_baselines(corpus: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Fit the `majority` and `tfidf` baselines on the training rows and predict the others.

    A baseline that cannot be fitted on the training rows is omitted.
    """
    from sklearn.dummy import DummyClassifier
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline, make_union

    train, held_out = select_labelled_rows(corpus, "train"), corpus[corpus["split"] != "train"]
    if train.empty or held_out.empty:
        return {}
    models = {"majority": DummyClassifier(strategy="prior")}
    if train["label"].nunique() > 1 and train["text"].str.strip().any():
        # The default word pattern would split Devanagari at every vowel sign.
        words = TfidfVectorizer(
            tokenizer=split_words, token_pattern=None, ngram_range=(1, 2), sublinear_tf=True
        )
        character_ngrams = TfidfVectorizer(
            analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True
        )
        models["tfidf"] = make_pipeline(
            make_union(words, character_ngrams), LogisticRegression(max_iter=1000)
        )
    predictions = {}
    for name, model in models.items():
        model.fit(train["text"].tolist(), train["label"].tolist())
        probabilities = model.predict_proba(held_out["text"].tolist())
        predictions[name] = _build_prediction_table(held_out, model.classes_, probabilities)
    return predictions


def score_classifiers(predictions: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Return `model, split, accuracy, macro_f1, weighted_f1` over the labelled rows."""
    scores = [
        [model, split, *compute_scores(rows)[0]]
        for model, frame in predictions.items()
        for split in ("train", "validation", "test")
        if len(rows := select_labelled_rows(frame, split))
    ]
    return pd.DataFrame(scores, columns=["model", "split", *MEASURES])


def compute_confusion_matrix(predictions: pd.DataFrame) -> pd.DataFrame:
    """Return square counts, with true labels as rows and predicted classes as columns."""
    rows = predictions.dropna(subset="label").reset_index(drop=True)
    classes = sorted({*rows["label"], *rows["predicted"]})
    counts = pd.crosstab(rows["label"], rows["predicted"])
    return counts.reindex(index=classes, columns=classes, fill_value=0)


def select_confident_errors(predictions: pd.DataFrame, n: int = 5) -> pd.DataFrame:
    """Return the `n` misclassified rows with the highest confidence."""
    rows = predictions.dropna(subset="label")
    return rows[rows["label"] != rows["predicted"]].nlargest(n, "confidence")
