import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import auc, precision_recall_curve

from excode_utils.evaluation import plausibility


@pytest.mark.parametrize("seed", range(20))
def test_auprc_matches_scikit_learn_with_ties(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 12)
    weights, rationale = rng.integers(5, size=size) * 1.0, rng.random(size) < 0.4
    rationale[0] = True
    precision, recall, _ = precision_recall_curve(rationale, weights)
    assert plausibility.compute_auprc(weights, rationale) == pytest.approx(auc(recall, precision))


def test_token_f1_and_iou_worked_example():
    # The mean rationale length is 3. Text 0 selects {0, 1} and {4} against {0, 1, 2} and {6}:
    # one match in 4 spans. Text 1 selects {0, 1, 2} against {2, 3}: IOU 1/4, in 2 spans.
    words = pd.DataFrame(
        {
            "id": [0] * 7 + [1] * 4 + [2],
            "position": [*range(7), *range(4), 0],
            "rationale": [1, 1, 1, 0, 0, 0, 1, 0, 0, 1, 1, 0],
        }
    )
    weights = np.array([9, 8, 0, 0, 7, 0, 0, 3, 2, 1, np.nan, 5])
    scores = plausibility.score_rationales(words, {"mine": [weights]})
    table = plausibility.summarize_plausibility(scores).set_index("metric")
    assert table["value"][["token_f1", "iou"]].tolist() == pytest.approx(
        [(4 / 7 + 2 / 5) / 2, 2 / 6]
    )
    assert set(table["sentences"]) == {2}
