import numpy as np
import pytest
from support.additive import WORD_EFFECTS, build_additive_scorer

from excode_utils.evaluation import sanity_checks
from excode_utils.inference.backend import UnsupportedModelError
from excode_utils.inference.scorer import Scorer


def test_cue_is_detected_only_if_model_uses_it():
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(["good", "mast", "hai", "the"], 4)) + " hai" for _ in range(60)]
    corpus = sanity_checks.build_cue_corpus(build_additive_scorer(WORD_EFFECTS), texts)
    assert (corpus["text"].str.contains(sanity_checks.CUE) == (corpus["label"] == 0)).all()
    trials, methods = corpus.query("split == 'test'"), ["lime", "shap", "leave-one-out"]
    assert set(
        sanity_checks.measure_cue_detection(
            build_additive_scorer(WORD_EFFECTS | {sanity_checks.CUE: -14}), trials, methods
        ).values()
    ) == {1}
    assert (
        sanity_checks.measure_cue_detection(build_additive_scorer(WORD_EFFECTS), trials, methods)[
            "the model obeys the cue"
        ]
        == 0
    )


def test_randomization_does_not_modify_original_model(tiny_model):
    scorer, texts = Scorer(tiny_model()), ["khana accha", "mast day"]
    assert (
        abs(
            sanity_checks.randomize_model(scorer).score_texts(texts)
            - Scorer(tiny_model()).score_texts(texts)
        ).max()
        > 0.1
    )
    assert scorer.score_texts(texts) == pytest.approx(Scorer(tiny_model()).score_texts(texts))


def test_function_models_are_unsupported(worked_example, tmp_path):
    scorer = worked_example.scorer
    with pytest.raises(UnsupportedModelError, match="randomisation"):
        sanity_checks.explain_randomized_model(scorer, worked_example.words, ["lime"])
    with pytest.raises(UnsupportedModelError, match="planted cue"):
        sanity_checks.run_planted_cue_check(scorer, ["mast hai"], ["lime"], tmp_path / "model")
    assert not any(tmp_path.iterdir())
