import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support.additive import WORD_EFFECTS, build_additive_scorer

from excode_utils import InputError, evaluate_attributions, explain
from excode_utils.attribution.linear_maps import enumerate_masks
from excode_utils.inference.cache import ResultCache
from excode_utils.inference.scorer import Scorer
from excode_utils.tokenization import Sentence

RNG = np.random.default_rng(0)
TEXTS = [" ".join(RNG.permutation(list(WORD_EFFECTS))[: RNG.integers(3, 7)]) for _ in range(24)]


def get_true_weights(text, words, label):
    return [WORD_EFFECTS[word] * (1 if label == 1 else -1) for word in words]


def get_negated_weights(text, words, label):
    return -np.array(get_true_weights(text, words, label))


def evaluate(methods, texts=TEXTS, **options):
    return evaluate_attributions(texts, build_additive_scorer(WORD_EFFECTS), methods, **options)


def get_values(table, metric):
    return table[table["metric"] == metric].set_index("method")["value"]


@pytest.fixture(scope="module")
def result():
    # `length` is also a column of the word table.
    methods = {
        "length": get_true_weights,
        "worst": get_negated_weights,
        "SHAP": "shap",
        "loo": "leave-one-out",
    }
    return evaluate(methods, scale="log-odds", ceiling=True)


def test_result_has_documented_columns_and_unique_keys(result):
    assert " ".join(result.columns[:7]) == "method metric n value low high sentences"
    assert result["method"].unique().tolist() == [
        "length",
        "worst",
        "SHAP",
        "loo",
        "random",
        "ceiling",
    ]
    assert not result.duplicated(["method", "metric", "n"]).any()


@pytest.mark.parametrize(
    "metric", ["sentence", "model", "codemixed", "comprehensiveness", "sufficiency"]
)
def test_exact_function_scores_the_same_as_shap(result, metric):
    values = get_values(result, metric)
    np.testing.assert_allclose(values["length"], values["SHAP"])


def test_worked_example():
    table = evaluate({"mine": get_true_weights}, ["good mast bad"], codemixed=[[1, 0, 0]])
    assert get_values(table, "sentence")["mine"].tolist() == pytest.approx([3, 5, 4, 4, 4])
    assert get_values(table, "codemixed")["mine"].tolist() == pytest.approx([2] * 5)
    assert get_values(table, "sufficiency")["mine"] == pytest.approx(
        expit(4) - expit([3, 5, 4, 4, 4]).mean()
    )


def test_paired_differences(result):
    row = result.query("metric == 'comprehensiveness − worst' and method == 'length'").iloc[0]
    values = get_values(result, "comprehensiveness")
    assert row["value"] == pytest.approx(values["length"] - values["worst"])
    assert row["low"] > 0 and row["reference"] == "worst"


def test_evaluation_counts_are_independent_of_other_methods(result):
    counts = get_values(result, "evaluations")
    alone = get_values(evaluate(["shap"], scale="log-odds"), "evaluations")
    assert counts["SHAP"] == alone["shap"] > counts["loo"] > 0
    assert np.isnan(counts["length"]) and (get_values(result, "seconds") > 0).all()


def test_shared_scorer_keeps_its_memo_and_reports_the_full_cost():
    scorer, texts = build_additive_scorer(WORD_EFFECTS), ["good mast bad", "bakwas hai the good"]
    scorer.score_texts(["an unrelated text"])
    explain(texts[0], scorer)
    table = evaluate_attributions(texts, scorer, ["shap", "leave-one-out"])
    expected = evaluate(["shap", "leave-one-out"], texts)
    assert get_values(table, "evaluations").equals(get_values(expected, "evaluations"))

    evaluation_count = scorer.evaluation_count
    scorer.score_texts(["an unrelated text"])
    scorer.score_masks(Sentence(texts[1]), enumerate_masks(4))
    assert scorer.evaluation_count == evaluation_count


def test_shared_scorer_keeps_its_memo_if_a_method_raises():
    scorer = build_additive_scorer(WORD_EFFECTS)
    scorer.score_texts(["an unrelated text"])
    keys = set(scorer.memo)
    with pytest.raises(InputError):
        evaluate_attributions(["good mast"], scorer, {"mine": lambda *_: None})
    assert keys < set(scorer.memo)


def test_figure1_draws_every_method(result):
    from excode_utils import plots

    assert [len(axes.lines) for axes in plots.figure1(result).axes[:3]] == [6, 5, 5]


def test_plausibility_uses_labels_and_groups():
    texts = ["good mast bakwas bad", "mast bakwas bad good"]
    rationales = [[word in ("bakwas", "bad") for word in text.split()] for text in texts]
    groups = [
        ["hi" if word in ("mast", "bakwas") else "en" for word in text.split()] for text in texts
    ]
    for label, expected in [(0, 1), (1, 0)]:
        table = evaluate(
            {"mine": get_true_weights},
            texts,
            rationales=rationales,
            labels=label,
            word_groups=groups,
        )
        for metric in ("token_f1", "iou", "token_f1 (hi)", "iou (en)"):
            assert get_values(table, metric)["mine"] == expected
        assert (get_values(table, "auprc")["mine"] == 1) == expected
    table = evaluate(
        ["shap"],
        ["good service bakwas hai !"],
        rationales=[[1, 0, 1, 0, 1]],
        word_groups="language",
    )
    assert set(table["group"].dropna()) == {"english", "mixed"}


def test_cache_is_reused_and_truncated_words_are_ignored(tiny_model, tmp_path):
    texts, cache = ["khana accha nahi", "", "mast day"], ResultCache(tmp_path / "cache.sqlite")
    first = evaluate_attributions(texts, tiny_model(), ["lime", "leave-one-out"], cache=cache)
    scorer = Scorer(tiny_model())
    second = evaluate_attributions(texts, scorer, ["lime", "leave-one-out"], cache=cache)
    assert get_values(second, "evaluations").isna().all()
    pd.testing.assert_series_equal(get_values(first, "model"), get_values(second, "model"))

    methods = {"last": lambda text, words, label: range(len(words))}
    with pytest.warns(UserWarning, match="window"):
        table = evaluate_attributions(
            ["mast " * 200], scorer, methods, rationales=[[0] * 199 + [1]]
        )
    assert get_values(table, "token_f1")["last"] == 0


@pytest.mark.parametrize(
    ("methods", "options", "message"),
    [
        ({"mine": lambda *_: [1]}, {}, "2 finite weights for texts\\[0\\]"),
        ({"mine": lambda *_: [1, np.nan]}, {}, "finite"),
        ({"mine": lambda *_: None}, {}, "got None"),
        ({"mine": lambda *_: {"good": 1, "mast": 2}}, {}, "one a word"),
        ({"random": get_true_weights}, {}, "cannot use the name"),
        ({"mine": "shapley"}, {}, "one of lime"),
        ([get_true_weights], {}, "name each function"),
        ({}, {}, "at least one"),
        ("shap", {"rationales": [[True]]}, "rationales\\[0\\].*2 words"),
        ("shap", {"rationales": []}, "0 lists for 1 texts"),
        ("shap", {"rationales": [[0.5, 1]]}, "booleans"),
        ("shap", {"rationales": [[0, 0]]}, "marks no word"),
        ("shap", {"rationales": [[0, 1]], "labels": "happy"}, "no class"),
        ("shap", {"labels": 0}, "only with `rationales`"),
    ],
)
def test_invalid_input_raises(methods, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(methods, ["good mast"], **options)
