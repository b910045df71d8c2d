"""Agreement of word weights with human rationales, by the metrics of the ERASER benchmark."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from excode_utils.evaluation.bootstrap import PROPORTION, compute_ratio_intervals

IOU_THRESHOLD = 0.5


def compute_auprc(weights: np.ndarray, rationale: np.ndarray) -> float:
    """Return the trapezoidal area under the precision-recall curve of one text's words."""
    order = np.argsort(-weights, kind="stable")
    ends = np.flatnonzero(np.append(weights[order][1:] != weights[order][:-1], True))
    true_positives = rationale[order].cumsum()[ends]
    precision, recall = true_positives / (ends + 1), true_positives / rationale.sum()
    return float(np.trapezoid(np.append(1, precision), np.append(0, recall)))


def find_spans(positions: np.ndarray) -> list[set[int]]:
    """Split sorted `positions` into runs of consecutive values."""
    runs = np.split(positions, np.flatnonzero(np.diff(positions) > 1) + 1)
    return [set(run.tolist()) for run in runs if len(run)]


def score_rationale(
    weights: np.ndarray, rationale: np.ndarray, positions: np.ndarray, top_k: int
) -> dict[str, float]:
    """Compare one text's `weights` with its boolean `rationale`; all have shape (words,).

    Returns:
        `auprc`; `token_f1` of the `top_k` words; and the numerator `iou` and denominator
        `span_count` of the F1 over spans, which match at an IOU of at least IOU_THRESHOLD.
    """
    selected = np.sort(np.argsort(-weights, kind="stable")[:top_k])
    predicted_spans, true_spans = find_spans(positions[selected]), find_spans(positions[rationale])
    match_count = sum(
        any(len(span & true) / len(span | true) >= IOU_THRESHOLD for true in true_spans)
        for span in predicted_spans
    )
    return {
        "auprc": compute_auprc(weights, rationale),
        "token_f1": 2 * rationale[selected].sum() / (len(selected) + rationale.sum()),
        "iou": 2 * match_count,
        "span_count": len(predicted_spans) + len(true_spans),
    }


def score_rationales(
    words: pd.DataFrame, weights: Mapping[str, Sequence[np.ndarray]], top_k: int | None = None
) -> pd.DataFrame:
    """Score each text that has a rationale word among `words`.

    Args:
        words: `id, position, rationale`, in order. Pass a subset to rank only those words.
        weights: Each method's draws, of shape (len(words),). NaN ranks last.
        top_k: The number of words that a method selects; by default the mean rationale length.

    Returns:
        `id, method` and the values of `score_rationale`, averaged over the draws.
    """
    rationale, positions = words["rationale"].to_numpy(bool), words["position"].to_numpy()
    rows_by_id = {
        text_id: rows
        for text_id, rows in words.groupby("id").indices.items()
        if rationale[rows].any()
    }
    top_k = top_k or round(rationale.sum() / max(len(rows_by_id), 1))
    records = []
    for method, draws in weights.items():
        for draw in draws:
            # Rounding makes ties independent of floating-point summation order.
            scores = np.nan_to_num(draw.round(12), nan=-np.inf)
            records += [
                {"id": text_id, "method": method}
                | score_rationale(scores[rows], rationale[rows], positions[rows], top_k)
                for text_id, rows in rows_by_id.items()
            ]
    table = pd.DataFrame(
        records, columns=["id", "method", "auprc", "token_f1", "iou", "span_count"]
    )
    return table.groupby(["id", "method"], sort=False).mean().reset_index()


def summarize_plausibility(scores: pd.DataFrame) -> pd.DataFrame:
    """Return `metric, method, value, low, high, sentences` from `score_rationales`."""
    wide = scores.pivot(index="id", columns="method").rename_axis(columns=["metric", "method"])
    numerators = wide[["auprc", "token_f1", "iou"]]
    denominators = pd.DataFrame(1.0, numerators.index, numerators.columns)
    denominators["iou"] = wide["span_count"]
    return compute_ratio_intervals(numerators, denominators, bounds=PROPORTION)
