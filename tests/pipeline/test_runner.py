"""`excode run --until 2` and `excode compare` on Python models, in this process."""

import sys
from pathlib import Path

import pandas as pd
import pytest

from excode_utils.attribution.jobs import EstimatorJob
from excode_utils.cli import main
from excode_utils.corpus import load_corpus

MODELS = """
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from excode_utils.corpus import load_corpus

rows = load_corpus("sample")
strong = make_pipeline(CountVectorizer(), MultinomialNB()).fit(rows.text, rows.label)
weak = make_pipeline(CountVectorizer(), MultinomialNB()).fit(rows.text[:30], rows.label[:30])
"""
OPTIONS = "--data reviews.csv --id-column ticket".split()


@pytest.fixture(autouse=True)
def reviews(tmp_path, monkeypatch, in_process):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "user_models", raising=False)
    Path("user_models.py").write_text(MODELS)
    rows = load_corpus("sample").sample(40, random_state=0)[["text", "label"]]
    rows = rows.assign(ticket=[f"{index:03}" for index in range(100, 60, -1)])
    rows.to_csv("reviews.csv", index=False)
    return rows


def test_runs_can_be_compared_after_notebook_2(reviews, capsys):
    for name in ("weak", "strong"):
        model = f"user_models:{name}"
        assert main(["run", *OPTIONS, "--model", model, "--out", name, "--until", "2"]) == 0
    assert "The run directory is at" in capsys.readouterr().out
    assert main("compare weak strong --out both".split()) == 0
    scores = pd.read_csv("both.csv").set_index("run")["weighted_f1"]
    assert scores["weak"] < scores["strong"]
    assert scores["weak"] == pd.read_csv("weak/classifier.csv")["weighted_f1"].item()
    assert Path("both.png").exists()

    weak, strong = (pd.read_parquet(f"{name}/predictions.parquet") for name in ("weak", "strong"))
    was_correct, is_correct = (rows["label"] == rows["predicted"] for rows in (weak, strong))
    difference = pd.read_csv("both_difference.csv").iloc[0]
    assert difference["value"] == pytest.approx(is_correct.mean() - was_correct.mean())
    changed_rows = pd.read_csv("both_rows.csv", dtype=str)
    assert (
        changed_rows["source_id"].tolist() == weak["source_id"][was_correct != is_correct].tolist()
    )


@pytest.mark.parametrize("is_ready", [True, False])
def test_training_parameters_that_a_ready_classifier_ignores_are_named(
    tiny_model, capsys, is_ready
):
    parameters = "-p epochs 1 -p dropout 0.1 -p precision full --until 1".split()
    assert main(["run", "--model", tiny_model(head=is_ready), *parameters]) == 0
    assert ("Ignored dropout, epochs: " in capsys.readouterr().err) == is_ready


def test_sentences_are_explained_in_the_order_of_their_sampling_rank(monkeypatch):
    explained_texts, run_job = [], EstimatorJob.__call__

    def record_job(job, scorer, texts):
        explained_texts.extend(texts)
        return run_job(job, scorer, texts)

    monkeypatch.setattr(EstimatorJob, "__call__", record_job)
    command = ["run", *OPTIONS, *"--model user_models:strong --out run --until 3 --limit".split()]
    assert main([*command, "all"]) == 0
    corpus = pd.read_parquet("run/corpus.parquet").set_index("id")["text"]
    order = [text for text in explained_texts if text in set(corpus)]
    assert pd.read_parquet("run/lime.parquet")["id"].is_monotonic_increasing
    assert main([*command, "7"]) == 0
    assert set(corpus[pd.read_parquet("run/lime.parquet")["id"]]) == set(order[:7])
