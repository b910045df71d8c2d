import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from excode_utils.corpus.labels import check_trainable, match_labels
from excode_utils.errors import InputError
from excode_utils.evaluation.classifier import (
    compute_confusion_matrix,
    predict_baselines,
    predict_rows,
    score_classifiers,
    select_confident_errors,
)
from excode_utils.inference.scorer import Scorer


def build_corpus(labels, split="test", text="kuch bhi"):
    label = pd.array(list(labels), dtype="str")
    return pd.DataFrame({"id": range(len(label)), "split": split, "text": text, "label": label})


@pytest.fixture
def predictions():
    return build_corpus([*"aaab", "c", None]).assign(
        predicted=list("aabbaa"), confidence=[0.9, 0.8, 0.6, 0.5, 0.7, 0.99]
    )


def test_scores_of_a_worked_example(predictions):
    # F1 is 2/3 for a, 2/3 for b and 0 for c.
    (row,) = score_classifiers({"ours": predictions}).to_numpy().tolist()
    assert row == ["ours", "test", *map(pytest.approx, [3 / 5, 4 / 9, 8 / 15])]


def test_confusion_matrix_and_confident_errors(predictions):
    table = compute_confusion_matrix(predictions)
    assert table.index.tolist() == table.columns.tolist() == ["a", "b", "c"]
    assert table.to_numpy().tolist() == [[2, 1, 0], [0, 1, 0], [1, 0, 0]]
    assert select_confident_errors(predictions).id.tolist() == [4, 2]
    assert select_confident_errors(predictions, 1).id.tolist() == [4]


def test_unlabelled_corpus_gives_empty_tables(lexicon_model):
    corpus = match_labels(build_corpus([None, None], ["train", "test"]), ["a", "b"])
    actual = predict_rows(Scorer(lexicon_model), corpus)
    assert score_classifiers({"ours": actual}).empty and predict_baselines(corpus) == {}
    assert compute_confusion_matrix(actual).empty and select_confident_errors(actual).empty
    assert predict_rows(Scorer(lexicon_model), corpus[:0]).empty


def test_predictions_preserve_row_order(lexicon_model):
    texts = ["bilkul bakwas movie thi", "mast", "", "khana nahi accha", "acchi thi"]
    actual = predict_rows(
        Scorer(lexicon_model), build_corpus("01201", text=texts).set_axis([9, 7, 5, 3, 1])
    )
    assert actual.predicted.tolist() == lexicon_model(texts).argmax(1).astype(str).tolist()
    np.testing.assert_allclose(actual.confidence, lexicon_model(texts).max(1))


def test_one_warning_counts_truncated_texts(tiny_model):
    corpus = build_corpus("abc", text=["mast " * 126, "mast " * 127, "day " * 3000])
    with pytest.warns(UserWarning, match="window.*2 of 3") as caught:
        actual = predict_rows(Scorer(tiny_model()), corpus)
    assert len(caught) == 1
    assert actual.confidence[0] == pytest.approx(actual.confidence[1])


def test_baselines_learn_from_training_rows_only():
    texts = ["खाना अच्छा", "movie mast", "mast day", "खाना बेकार", "bakwas movie"]
    held_out = build_corpus("nnp", ["validation", "test", "test"], ["बेकार", "bakwaas", "अच्छा"])
    held_out = pd.concat([held_out, build_corpus("n" * 9, text="mast")])
    actual = predict_baselines(pd.concat([build_corpus("pppnn", "train", texts)] * 5 + [held_out]))
    assert actual["majority"].predicted.tolist() == ["p"] * 12
    assert actual["tfidf"].predicted.tolist() == ["n", "n"] + ["p"] * 10


@pytest.mark.parametrize(
    ("labels", "classes", "mapping", "expected"),
    [
        (["good", "Bad"], ["BAD", "GOOD", "MEH"], None, ["GOOD", "BAD"]),
        (["1", "0"], [0, 1], "", ["1", "0"]),
        (["good", "bad"], ["L0", "L1"], "Bad = L0, good=l1,", ["L1", "L0"]),
        (["0", "good"], ["bad", "good"], {0: "bad"}, ["bad", "good"]),
        (["0", "1"], ["0", "1"], "0=1,1=0", ["1", "0"]),
    ],
)
def test_labels_are_mapped_to_class_names(labels, classes, mapping, expected):
    matched = match_labels(build_corpus([*labels, None]), classes, mapping).label
    assert matched[:2].tolist() == expected and pd.isna(matched[2])


@pytest.mark.parametrize(
    ("labels", "mapping", "message"),
    [
        (["bad", "good"], None, "'bad', 'good'.*'LABEL_0', 'LABEL_1'.*label_map \"bad=LABEL_0,"),
        (["0", "1"], None, "do not match"),
        (["bad", "good"], "bad=LABEL_0", 'label_map "good=LABEL_1,'),
        (["bad"], "bad=LABEL_7", "names 'LABEL_7'"),
        (["bad"], "bad:LABEL_0", "Cannot read"),
        (["bad"], "bad=LABEL_0,bad=LABEL_1", "two classes"),
    ],
)
def test_label_mismatch_raises(labels, mapping, message):
    with pytest.raises(InputError, match=message):
        match_labels(build_corpus(labels), ["LABEL_0", "LABEL_1"], mapping)


@pytest.mark.parametrize(
    ("train", "validation", "cause"),
    [
        ([None], [None], "no labels"),
        ("", "ab", "train split"),
        ("ab", [None], "validation split"),
        ("aa", "ab", "one class"),
        ("ab", "01", "share no class"),
        ("abcdefghijklmnopqrstuvwxyz", "a", "too many"),
    ],
)
def test_untrainable_corpus_raises(train, validation, cause):
    with pytest.raises(InputError, match=cause):
        check_trainable(
            pd.concat([build_corpus(train, "train"), build_corpus(validation, "validation")])
        )


def test_import_does_not_load_torch():
    script = "import sys, excode_utils.evaluation.classifier; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
