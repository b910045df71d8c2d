import numpy as np
import pandas as pd
import pytest
from support.additive import build_additive_scorer, build_study_tables

from excode_utils.evaluation.global_fidelity import (
    compute_global_fidelity,
    compute_shrunk_vocabulary,
)


def test_fidelity_is_1_for_true_weights_and_0_for_unseen_words():
    rng = np.random.default_rng(0)
    effect = {f"{kind}{i}": rng.normal() for kind in "wx" for i in range(15)}
    scorer = build_additive_scorer(effect)

    def compute_fidelity(validation_prefix):
        texts = [
            " ".join(f"{kind}{i}" for i in rng.choice(15, 7, replace=False))
            for kind in validation_prefix * 60 + "w" * 60
        ]
        words, weights = build_study_tables(texts, scorer, ["validation"] * 60 + ["test"] * 60)
        return (
            compute_global_fidelity(scorer, words, weights)
            .query("method == 'shap'")
            .set_index("measure")["value"]
        )

    assert compute_fidelity("w").tolist() == pytest.approx([1, 1, 1], abs=0.02)
    unseen = compute_fidelity("x")
    assert unseen[["held-out", "coverage"]].tolist() == pytest.approx([0, 0], abs=0.1)
    assert unseen["in-sample"] > 0.95


def test_rare_word_weights_are_shrunk():
    weights = pd.DataFrame(
        {"word": ["once"] + ["often"] * 4, "weight": [1.0] + [0.8] * 4, "method": "m", "label": 1}
    )
    assert compute_shrunk_vocabulary(weights).set_index("word")[
        "weight"
    ].to_dict() == pytest.approx({"often": 0.64, "once": 0.5})
