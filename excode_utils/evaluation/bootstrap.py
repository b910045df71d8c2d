"""95% confidence intervals over sentences; docs/definitions.md describes the methods."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy.special import betaincinv, stdtrit

RESAMPLE_COUNT = 2000
RESAMPLE_BATCH_SIZE = 100
MIN_INTERVAL_SENTENCES = 10  # Below this, skewness cannot be estimated and coverage is too low.
TAIL_PROBABILITY = 0.025
INTERVAL_COLUMNS = ["value", "low", "high", "sentences"]

type Bounds = tuple[float, float]
PROPORTION: Bounds = 0, 1


def generate_resamples(sentence_count: int) -> Iterator[np.ndarray]:
    """Yield seeded batches of multiplicities, of shape (resamples, sentence_count)."""
    rng = np.random.default_rng(0)
    for _ in range(RESAMPLE_COUNT // RESAMPLE_BATCH_SIZE):
        indices = rng.integers(max(sentence_count, 1), size=(RESAMPLE_BATCH_SIZE, sentence_count))
        yield np.array([np.bincount(row, minlength=sentence_count) for row in indices], dtype=float)


def compute_percentile_bounds(statistics: np.ndarray) -> np.ndarray:
    """Return the (2, columns) 2.5th and 97.5th percentiles of (resamples, columns) statistics."""
    return np.nanpercentile(statistics, [2.5, 97.5], axis=0).reshape(2, -1)


def compute_bounded_interval(x: np.ndarray, y: np.ndarray, bounds: Bounds) -> Bounds:
    """Return an interval of sum(x) / sum(y), where each x / y is within `bounds`.

    Each end is a quantile of the Bayesian bootstrap with one pseudo-observation at that bound,
    approximated by a beta distribution of equal mean and variance. For values of 0 and 1 this
    is the Clopper-Pearson interval.
    """
    minimum, width = bounds[0], bounds[1] - bounds[0]
    ends = []
    for bound, quantile in [(0, TAIL_PROBABILITY), (1, 1 - TAIL_PROBABILITY)]:
        sizes = np.append(y, y.max())
        amounts = np.append((x - minimum * y) / width, bound * y.max())
        mean = amounts.sum() / sizes.sum()
        variance = np.sum((amounts - mean * sizes) ** 2) / sizes.sum() ** 2
        variance *= len(sizes) / (len(sizes) + 1)
        if variance < 1e-20:  # Every observation is at this bound.
            ends.append(bounds[bound])
            continue
        concentration = max(mean * (1 - mean) / variance - 1, 1e-3)
        end = betaincinv(mean * concentration, (1 - mean) * concentration, quantile)
        ends.append(minimum + width * end)
    return ends[0], ends[1]


def _compute_studentized_intervals(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the (2, columns) intervals of sum(x) / sum(y), for (sentences, columns) inputs.

    Each is the union of the bootstrap-t interval, which allows for skewness, and Student's
    interval, which is more reliable for symmetric heavy tails. It is not finite if the standard
    error is 0 in the sample or in 2.5% of the resamples, or if the denominator may be 0.
    """
    counts, totals = ((x != 0) | (y != 0)).sum(axis=0), y.sum(axis=0)
    ratios = x.sum(axis=0) / totals
    residuals = x - ratios * y
    squares = (residuals**2).sum(axis=0)
    terms = np.stack([residuals, y, residuals**2, residuals * y, y**2])
    pivots = []
    for multiplicities in generate_resamples(len(x)):
        residual_sums, y_sums, residual_squares, products, y_squares = multiplicities @ terms
        shifts = residual_sums / y_sums
        resampled_squares = residual_squares - 2 * shifts * products + shifts**2 * y_squares
        resampled_squares[resampled_squares < 1e-12 * squares] = 0
        pivots.append(shifts * np.abs(y_sums) / np.sqrt(resampled_squares))
    ordered = np.sort(np.nan_to_num(np.concatenate(pivots), posinf=np.inf, neginf=-np.inf), axis=0)
    tail_count = round(TAIL_PROBABILITY * RESAMPLE_COUNT)
    student = stdtrit(counts - 1, 1 - TAIL_PROBABILITY) * np.sqrt(counts / (counts - 1))
    multipliers = [
        -np.maximum(ordered[-tail_count], student),
        -np.minimum(ordered[tail_count - 1], -student),
    ]
    intervals = ratios + np.array(multipliers) * np.sqrt(squares) / np.abs(totals)

    is_constant = squares <= 1e-18 * (x**2).sum(axis=0) + 1e-24
    y_spread = np.sqrt(np.maximum((y**2).sum(axis=0) - totals**2 / counts, 0))
    intervals[:, is_constant | (np.abs(totals) <= student * y_spread)] = np.nan  # Fieller's test.
    return intervals


def compute_ratio_intervals(
    numerators: pd.DataFrame,
    denominators: pd.DataFrame | None = None,
    *,
    bounds: Bounds | Mapping[str, Bounds] | None = None,
) -> pd.DataFrame:
    """Estimate each column's ratio of sums, or its mean, with a 95% confidence interval.

    Args:
        numerators: A row a sentence and a column a statistic.
        denominators: Of the same shape; all 1 by default.
        bounds: The range of a sentence's value where it is known, such as PROPORTION; or that
            range by the first level of the column name. Such intervals need no minimum sample.

    Returns:
        The column names, and `value, low, high, sentences`. `sentences` excludes rows that are
        NaN or 0 / 0. `low` and `high` are NaN where the sample cannot support an interval.
    """
    x = numerators.to_numpy(float)
    y = np.ones_like(x) if denominators is None else denominators.to_numpy(float)
    included = ~(np.isnan(x) | np.isnan(y)) & ((x != 0) | (y != 0))
    x, y, counts = np.where(included, x, 0), np.where(included, y, 0), included.sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        values, intervals = x.sum(axis=0) / y.sum(axis=0), _compute_studentized_intervals(x, y)
    intervals[:, (counts < MIN_INTERVAL_SENTENCES) | ~np.isfinite(intervals).all(axis=0)] = np.nan
    for index, name in enumerate(numerators.columns.get_level_values(0)):
        column_bounds = bounds.get(name) if isinstance(bounds, Mapping) else bounds
        if column_bounds and (rows := included[:, index]).any():
            intervals[:, index] = compute_bounded_interval(
                x[rows, index], y[rows, index], column_bounds
            )
    table = {"value": values, "low": intervals[0], "high": intervals[1], "sentences": counts}
    return pd.DataFrame(table, numerators.columns).replace([np.inf, -np.inf], np.nan).reset_index()


def compute_mean_intervals(
    rows: pd.DataFrame,
    value: str,
    by: list[str],
    *,
    bounds: Bounds | Mapping[str, Bounds] | None = None,
) -> pd.DataFrame:
    """Estimate the mean of column `value` in each group of `by`; each `id` counts once.

    `bounds` and the result are as in `compute_ratio_intervals`. Booleans are proportions.
    """
    if rows[value].isna().all():
        return pd.DataFrame(columns=[*by, *INTERVAL_COLUMNS])
    means = rows.pivot_table(value, "id", by, sort=False, observed=True)
    is_boolean = pd.api.types.is_bool_dtype(rows[value])
    return compute_ratio_intervals(means, bounds=PROPORTION if is_boolean else bounds)


def describe_interval(row: pd.Series, above: str, below: str) -> str:
    """Format an interval, with the phrase `above` or `below` if it excludes 0."""
    if row["sentences"] < MIN_INTERVAL_SENTENCES and pd.isna(row["low"]):
        return "too few sentences to tell"
    if pd.isna(row["low"]):
        return f"too little variation between sentences to tell ({row['value']:z.2f})"
    phrase = above if row["low"] > 0 else below if row["high"] < 0 else None
    numbers = f"{row['value']:z.2f}, 95% interval {row['low']:z.2f} to {row['high']:z.2f}"
    return f"{phrase or 'no clear difference'} ({numbers})"
