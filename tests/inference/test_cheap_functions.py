"""A function is cheap only if it provably calls no model but scikit-learn's."""

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from excode_utils import explain
from excode_utils.inference.scorer import Scorer

MODEL = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(["mast", "bakwas"], [1, 0])


def call_service(texts):
    return texts


def predict_with_import(texts):
    import json

    return MODEL.predict_proba(json.loads(json.dumps(texts)))


def create_closure(vectorizer, classifier):
    return lambda texts: classifier.predict_proba(vectorizer.transform(texts))


def create_closure_with_unassigned_variable(has_client=False):
    if has_client:
        client = call_service
    return lambda texts: MODEL.predict_proba(client(texts) if has_client else texts)


@pytest.mark.parametrize(
    "model",
    [
        MODEL,
        MODEL.predict_proba,
        lambda texts: MODEL.predict_proba(texts),
        lambda texts, predict=MODEL.predict_proba: predict(list(texts)),
        lambda texts: np.asarray(MODEL.predict_proba([str(text).lower() for text in texts])),
        create_closure(*MODEL),
    ],
)
def test_scikit_learn_and_its_wrappers_are_cheap(model):
    assert Scorer(model).backend.is_cheap


@pytest.mark.parametrize(
    "model",
    [
        lambda texts: [0.5] * len(texts),
        lambda texts: MODEL.predict_proba(call_service(texts)),
        lambda texts: MODEL.predict_proba(list(call_service([text])[0] for text in texts)),  # noqa: C400
        lambda texts, *, translate=call_service: MODEL.predict_proba(translate(texts)),
        predict_with_import,
        create_closure_with_unassigned_variable(),
    ],
)
def test_function_that_may_call_a_service_is_not_cheap(model):
    assert not Scorer(model).backend.is_cheap


def test_wrapper_gets_the_weights_of_its_pipeline():
    text = "yaar ye movie bahut acchi thi lekin gaane bilkul bakwas the mast"
    assert explain(text, lambda texts: MODEL.predict_proba(texts)).equals(explain(text, MODEL))
