"""Accuracy and F1 with confidence intervals, and calibration."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from excode_utils.duplicates import near_duplicates
from excode_utils.evaluation.bootstrap import (
    INTERVAL_COLUMNS,
    PROPORTION,
    RESAMPLE_COUNT,
    compute_bounded_interval,
    compute_mean_intervals,
    compute_percentile_bounds,
)

MEASURES = ["accuracy", "macro_f1", "weighted_f1"]
CONFIDENCE_BIN_EDGES = [0, 0.5, 0.6, 0.7, 0.8, 0.9, 1]


def compute_scores(rows: pd.DataFrame, multiplicities: np.ndarray | None = None) -> np.ndarray:
    """Return (resamples, MEASURES) scores for `multiplicities` of shape (resamples, rows).

    By default there is one resample, in which each row counts once.
    """
    multiplicities = np.ones((1, len(rows))) if multiplicities is None else multiplicities
    codes, classes = pd.factorize(pd.concat([rows["label"], rows["predicted"]]))
    true_codes, predicted_codes = codes.reshape(2, -1)
    true_counts, predicted_counts, correct_counts = (
        multiplicities
        @ csr_array((flags, (np.arange(len(rows)), column)), (len(rows), len(classes)))
        for flags, column in [
            (true_codes >= 0, true_codes),
            (predicted_codes >= 0, predicted_codes),
            (true_codes == predicted_codes, true_codes),
        ]
    )
    f1 = 2 * correct_counts / np.maximum(true_counts + predicted_counts, 1e-300)
    totals = true_counts.sum(axis=1)
    macro = f1.sum(axis=1) / (true_counts + predicted_counts > 0).sum(axis=1)
    return np.stack(
        [correct_counts.sum(axis=1) / totals, macro, (f1 * true_counts).sum(axis=1) / totals],
        1,
    )


def estimate_score_bounds(rows: pd.DataFrame) -> np.ndarray:
    """Return the (2, MEASURES) 95% intervals of labelled predictions.

    Accuracy has the Clopper-Pearson interval. F1 has its analogue: a Bayesian bootstrap of the
    confusion matrix, with pseudo-errors for the lower end and pseudo-correct rows for the upper.
    """
    cells = rows.groupby(["label", "predicted"], observed=True).size().reset_index(name="count")
    classes = pd.unique(pd.concat([cells["label"], cells["predicted"]]).astype(object))
    # With one class, a pseudo-error needs a second class to be predicted.
    confused_classes = np.roll(classes, 1) if len(classes) > 1 else [object()]
    rng, ends = np.random.default_rng(0), []
    for side, predicted in enumerate([confused_classes, classes]):
        # The classes' errors add in quadrature, so the pseudo-counts total sqrt(classes).
        prior = pd.DataFrame(
            {"label": classes, "predicted": predicted, "count": len(classes) ** -0.5}
        )
        augmented = pd.concat([cells, prior], ignore_index=True)
        draws = rng.gamma(augmented["count"], size=(RESAMPLE_COUNT, len(augmented)))
        ends.append(compute_percentile_bounds(compute_scores(augmented, draws))[side])
    scores = compute_scores(rows)[0]
    bounds = np.array([np.minimum(ends[0], scores), np.maximum(ends[1], scores)])
    is_correct = (rows["label"] == rows["predicted"]).to_numpy(float)
    bounds[:, 0] = compute_bounded_interval(is_correct, np.ones(len(rows)), PROPORTION)
    return bounds


def compute_score_intervals(
    predictions: pd.DataFrame, training_texts: Iterable[str]
) -> pd.DataFrame:
    """Return `split, cohort, measure, value, low, high, sentences` over the labelled rows.

    The `unseen` cohort excludes near-duplicates of `training_texts`.
    """
    rows = predictions.dropna(subset="label")
    cohorts = {"all": rows, "unseen": rows[~near_duplicates(rows["text"], training_texts)]}
    records = []
    for cohort, members in cohorts.items():
        for split, part in members.groupby("split"):
            estimates = zip(
                MEASURES,
                compute_scores(part)[0],
                *estimate_score_bounds(part),
                strict=True,
            )
            records += [(split, cohort, *line, len(part)) for line in estimates]
    columns = ["split", "cohort", "measure", *INTERVAL_COLUMNS]
    return pd.DataFrame(records, columns=columns)


def compute_calibration(predictions: pd.DataFrame) -> pd.DataFrame:
    """Return confidence minus accuracy by confidence `band`; positive means overconfident."""
    rows = predictions.dropna(subset="label").sort_values("confidence")
    names = [f"{low:g} to {high:g}" for low, high in pairwise(CONFIDENCE_BIN_EDGES)]
    rows = rows.assign(
        band=pd.cut(rows["confidence"], CONFIDENCE_BIN_EDGES, labels=names).astype(str),
        gap=rows["confidence"] - (rows["label"] == rows["predicted"]),
    )
    rows = pd.concat([rows, rows.assign(band="all")])
    bounds = {
        band: (part.min() - 1, part.max()) for band, part in rows.groupby("band")["confidence"]
    }
    return compute_mean_intervals(rows, "gap", ["band"], bounds=bounds)
