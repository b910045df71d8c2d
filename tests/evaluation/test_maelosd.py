import pandas as pd
import pytest
from support.additive import build_additive_scorer

from excode_utils import InputError
from excode_utils.evaluation import maelosd


@pytest.mark.parametrize(
    ("metric", "cohort", "sums"),
    [
        # Sentence by sentence: 3 5 4 4 4, then 4 3.5 3.5 3.5 3.5, then 2 2.5 2.5 2.5 2.5.
        ("sentence", "all", [9, 11, 10, 10, 10]),
        ("model", "all", [9, 11, 10, 10, 10]),
        ("sentence", "long", [2, 2.5, 2.5, 2.5, 2.5]),
        # Only mast; bakwas and then hai; only hai.
        ("codemixed", "all", [7.5, 7, 7, 7, 7]),
        # Positive: mast good hai the bad. Negative: bakwas bad the hai good.
        ("vocabulary", "all", [3 + 4 + 0, 5 + 4 + 2, 5 + 4 + 2.5, 5 + 3.5 + 2.5, 4 + 3.5 + 2.5]),
    ],
)
def test_maelosd_worked_example(worked_example, metric, cohort, sums):
    table = maelosd.summarize_outcomes(worked_example.outcomes).query(
        "metric == @metric and cohort == @cohort"
    )
    assert " ".join(table) == "split cohort metric method n value low high sentences"
    for method in ("lime", "shap"):
        rows = table[table["method"] == method]
        assert set(rows["sentences"]) == {3 if cohort == "all" else 1}
        assert (rows["value"] * rows["sentences"]).tolist() == pytest.approx(sums)


def test_model_metric_ranks_by_mean_weight_within_split():
    rows = [(0, 0, "A", 0.1), (0, 1, "b", 0.3), (1, 0, "a", 0.9), (2, 0, "b", 9.0)]
    one = pd.DataFrame(rows, columns=["id", "position", "word", "weight"]).assign(
        label=1, predicted=[1, 1, 0, 1]
    )
    other = one.assign(label=0, weight=-one["weight"])
    weights = pd.concat(
        [table.assign(method=m) for table in (one, other) for m in ("lime", "shap")]
    )
    sentences = pd.DataFrame(
        {"id": range(3), "split": ["test", "test", "validation"], "text": ["A b", "a", "b"]}
    )
    words = maelosd.build_word_table(build_additive_scorer({}), sentences, weights)
    ranks = maelosd.compute_paper_ranks(words, weights, words["word"] != "")
    assert ranks["sentence", "lime", 0][:2].tolist() == [2, 1]
    assert ranks["model", "lime", 0][:2].tolist() == [1, 2]


CORRUPTIONS = {
    "one class": lambda weights: weights[weights["label"] == 1],
    "one sentence missing": lambda weights: weights[weights["id"] != 1],
    "one method incomplete": lambda weights: weights.query("method == 'lime' or id != 2"),
    "shifted ids": lambda weights: weights.assign(id=(weights["id"] + 1) % 3),
    "NaN": lambda weights: weights.assign(weight=weights["weight"].where(weights["word"] != "bad")),
    "duplicates": lambda weights: pd.concat([weights, weights]),
}


@pytest.mark.parametrize("corrupt", CORRUPTIONS.values(), ids=CORRUPTIONS)
def test_incomplete_weights_raise(worked_example, corrupt):
    words, weights = worked_example.words, corrupt(worked_example.weights)
    with pytest.raises(InputError, match="`weights`"):
        maelosd.compute_paper_ranks(words, weights, words["language"] == "mixed")
    with pytest.raises(InputError, match="`weights`"):
        maelosd.build_word_table(worked_example.scorer, words.drop_duplicates("id"), weights)


def test_vocabulary_needs_more_than_the_predicted_class(worked_example):
    words, weights = worked_example.words, worked_example.weights.query("label == predicted")
    with pytest.raises(InputError, match="every class"):
        maelosd.compute_paper_ranks(words, weights, words["language"] == "mixed")


@pytest.mark.parametrize("methods", [["mine"], ["a", "b", "c"]])
def test_every_method_gets_rankings(worked_example, methods):
    shap = worked_example.weights.query("method == 'shap'")
    weights = pd.concat([shap.assign(method=method) for method in methods])
    sentences = worked_example.words.drop_duplicates("id")
    words = maelosd.build_word_table(worked_example.scorer, sentences, weights)
    ranks = maelosd.compute_paper_ranks(words, weights, words["word"] == "hai")
    for metric in ("sentence", "model", "vocabulary"):
        assert {key.method for key in ranks if key.metric == metric} == {*methods, "random"}
