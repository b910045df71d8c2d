"""The scorer reproduces each pipeline's own call."""

import peft
import pytest
import transformers
from support.tiny_models import TEXT, TEXTS, build_model, build_tokenizer

from excode_utils import InputError, explain
from excode_utils.inference.backend import UnsupportedModelError
from excode_utils.inference.scorer import Scorer, compute_probabilities
from excode_utils.inference.transformers_backend import TransformersBackend


def build_pipeline(task="text-classification", model=None, **options):
    model = build_model() if model is None else model
    return transformers.pipeline(task, model, tokenizer=build_tokenizer(), device="cpu", **options)


def build_zero_shot_pipeline(**options):
    names = ["contradiction", "neutral", "entailment"]
    label2id = {name: index for index, name in enumerate(names)}
    model = build_model(
        label2id=label2id, id2label=dict(enumerate(names)), max_position_embeddings=16
    )
    return build_pipeline("zero-shot-classification", model, **options)


def assert_own_scores(pipeline, texts=TEXTS):
    scorer = Scorer(pipeline)
    actual = compute_probabilities(scorer.score_texts(texts))
    for row, items in zip(actual, pipeline(texts, top_k=None), strict=True):
        for item in items:
            assert row[scorer.classes.index(item["label"])] == pytest.approx(
                item["score"], abs=1e-5
            )
    return scorer


@pytest.mark.parametrize(
    ("options", "is_batched"),
    [
        ({}, True),
        ({"top_k": 1}, True),
        ({"truncation": True, "max_length": 3}, True),
        ({"max_length": 60}, True),
        ({"padding": "max_length", "max_length": 10}, True),
        ({"add_special_tokens": True, "text_pair": "service bekaar"}, False),
    ],
)
def test_pipeline_options_are_applied(options, is_batched):
    scorer = assert_own_scores(build_pipeline(**options), [*TEXTS, f"{TEXT} " * 20])
    assert isinstance(scorer.backend, TransformersBackend) == is_batched


def test_pipeline_max_length_limits_the_visible_words():
    assert Scorer(build_pipeline(truncation=True, max_length=4)).find_visible_words(TEXT) == range(
        2
    )


def test_subclass_keeps_preprocessing_that_no_probe_triggers():
    class ReplacingPipeline(transformers.TextClassificationPipeline):
        def preprocess(self, text, **options):
            return super().preprocess(text.replace("zzz", "mast"), **options)

    pipeline = build_pipeline(pipeline_class=ReplacingPipeline)
    scorer = assert_own_scores(pipeline, ["khana zzz", ""])
    with pytest.raises(UnsupportedModelError, match="gradients"):
        scorer.get_transformers_backend("gradients")


def test_pipeline_of_a_peft_model():
    config = peft.LoraConfig(task_type="SEQ_CLS", init_lora_weights=False)
    assert_own_scores(build_pipeline(model=peft.get_peft_model(build_model(), config).eval()))


def test_pipeline_with_one_sigmoid_output():
    assert_own_scores(build_pipeline(model=build_model(num_labels=1)))


@pytest.mark.parametrize("labels", [["mast", "bekaar", "tha"], ["mast"]])
def test_zero_shot_pipeline_explains_its_candidate_labels(labels):
    pipeline = build_zero_shot_pipeline(candidate_labels=labels, hypothesis_template="tha {}")
    full, empty = (
        result["scores"][result["labels"].index("mast")] for result in pipeline([TEXT, " "])
    )
    scorer = Scorer(pipeline)
    assert scorer.classes[-len(labels) :] == labels
    weights = explain(TEXT, scorer, "shap", labels="mast")["weight"]
    assert weights.sum() == pytest.approx(full - empty, abs=1e-5)

    # 16 positions hold 3 special tokens, 2 of the hypothesis and 11 of the text.
    words = TEXT.split() * 4
    assert scorer.find_visible_words(" ".join(words)) == range(11)
    whole, visible = scorer.score_texts([" ".join(words), " ".join(words[:11])])
    assert whole == pytest.approx(visible)


@pytest.mark.parametrize(
    ("build", "options", "message"),
    [
        (build_zero_shot_pipeline, {}, "candidate_labels"),
        (build_zero_shot_pipeline, {"candidate_labels": "a,b", "multi_label": True}, "multi-label"),
        (build_pipeline, {"function_to_apply": "sigmoid"}, "function_to_apply"),
        (build_pipeline, {"function_to_apply": "none"}, "function_to_apply"),
        (build_pipeline, {"task": "feature-extraction"}, "FeatureExtractionPipeline"),
    ],
)
def test_pipelines_without_class_probabilities_are_refused(build, options, message):
    with pytest.raises(InputError, match=message):
        Scorer(build(**options))


def test_zero_shot_ties_are_broken_as_the_pipeline_does():
    pipeline = build_zero_shot_pipeline(candidate_labels=["happy", "angry"])  # Both are [UNK].
    assert set(explain("mast", pipeline)["predicted"]) == {pipeline("mast")["labels"][0]}
