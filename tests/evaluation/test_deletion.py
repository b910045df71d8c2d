import pandas as pd
import pytest
from scipy.special import expit

from excode_utils.evaluation.deletion import rank_words


def test_signed_change_flip_and_probability_drop(worked_example):
    row = worked_example.outcomes.query(
        "id == 0 and metric == 'sentence' and method == 'shap' and n == 2"
    ).iloc[0]
    assert row[["signed", "flipped", "drop"]].tolist() == pytest.approx(
        [5, 1, expit(4) - expit(-1)]
    )


def test_ties_rank_earlier_word_first():
    assert rank_words(pd.DataFrame({"id": [0] * 3}), pd.Series([0.3, 0.1 + 0.2, 0.5])).tolist() == [
        2,
        3,
        1,
    ]
