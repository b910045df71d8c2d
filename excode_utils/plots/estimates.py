"""Estimates with confidence intervals: forest plots and deletion curves."""

import textwrap
from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from excode_utils.errors import InputError
from excode_utils.formatting import format_method_name
from excode_utils.plots.fonts import render_text
from excode_utils.plots.style import (
    GREY,
    WIDTH,
    add_line_legend,
    apply_style,
    assign_line_styles,
    create_figure,
    create_message_figure,
    set_row_labels,
)

PAPER_METRICS = ("sentence", "model", "codemixed")
METRIC_TITLES = {
    "sentence": "Sentence",
    "model": "Model",
    "vocabulary": "Vocabulary",
    "codemixed": "CodeMixed",
    "auprc": "AUPRC",
    "token_f1": "Token F1",
    "iou": "IOU",
}
METHOD_OFFSET = 0.45  # the width, in words, over which the methods at one n are spread
N_LABEL = "Words deleted, n"


def _format_title(name: object) -> str:
    """Return the display name of a metric, column or panel."""
    title = METRIC_TITLES.get(str(name)) or format_method_name(name).replace("_", " ")
    return title[:1].upper() + title[1:]


@apply_style
def intervals(
    table: pd.DataFrame,
    *,
    y: str,
    by: str | None = None,
    panel: str | None = None,
    xlabel: str,
    reference: float | None = None,
    columns: int | None = None,
) -> Figure:
    """Plot `value` with its interval `low` to `high`: one row per `y`, one colour per `by`."""
    if table.empty:  # For example, language comparisons on a monolingual corpus.
        return create_message_figure("No sentence qualifies for this measure.")
    keys = [column for column in dict.fromkeys([y, by, panel]) if column]
    if table.duplicated(keys).any():
        raise InputError(
            f"Several rows share a {' and '.join(keys)}, so their points would overlap."
        )
    row, rows = pd.factorize(table[y], use_na_sentinel=False)
    points = table[["value", "low", "high"]].assign(
        row=row, by=table[by or y].to_numpy(), panel=table[panel].to_numpy() if panel else ""
    )
    styles = assign_line_styles(points["by"])
    is_grouped = by not in (None, y)
    if not by and y != "method":
        styles = dict.fromkeys(styles, assign_line_styles([None])[None])
    series_count = len(styles) if is_grouped else 1

    count = points["panel"].nunique()
    columns = columns or (2 if count == 4 else min(count, 3))
    lines = ceil(count / columns)
    height = 0.35 * bool(panel) + 0.3 + len(rows) * (0.16 + 0.09 * series_count)
    figure = create_figure(0.4 + lines * height)
    share_x = panel != "measure"
    grid = figure.subplots(lines, columns, sharex=share_x, sharey=True, squeeze=False).ravel()
    for axes in grid[count:]:
        axes.remove()
    for axes, (title, part) in zip(grid, points.groupby("panel", sort=False), strict=False):
        for i, (name, style) in enumerate(styles.items()):
            subset = part[part["by"] == name]
            offsets = subset["row"] + (0.7 * ((i + 0.5) / series_count - 0.5) if is_grouped else 0)
            axes.hlines(offsets, subset["low"], subset["high"], color=style["color"], linewidth=1.3)
            axes.plot(subset["value"], offsets, **style | {"linestyle": "none"})
        if reference is not None:
            axes.axvline(reference, color=GREY, linewidth=0.8, linestyle="--", zorder=1)
        set_row_labels(axes, [render_text(format_method_name(name), 48) for name in rows])
        for stripe in range(1, len(rows) * is_grouped, 2):
            axes.axhspan(stripe - 0.5, stripe + 0.5, color="#F5F5F5", linewidth=0, zorder=0)
        axes.tick_params(labelbottom=True)
        axes.locator_params(axis="x", nbins=max(3, 8 // columns))
        name = _format_title(title) if panel in ("metric", "measure") else format_method_name(title)
        axes.set_title(textwrap.fill(name, 70 // columns), loc="left", size=9.5)
    if (points["low"].isna() & points["value"].notna()).any():
        xlabel += "\n(No bar: the sample is too small or too uniform for a 95% interval.)"
    ylabel = N_LABEL if y == "n" else _format_title(y)
    if count == 1:
        grid[0].set(xlabel=xlabel, ylabel=ylabel)
    else:
        figure.supxlabel(xlabel, size=9)
        figure.supylabel(ylabel, size=9)
    if is_grouped:
        add_line_legend(figure, styles)
    return figure


@apply_style
def claims(table: pd.DataFrame, *, y: str) -> Figure:
    """Plot one panel per claim's ratio, with the claimed range shaded."""
    table = table.assign(measure=table["claim"].astype(str) + ". " + table["measure"])
    xlabel = "Ratio, with its 95% interval. Shaded: where the claim puts it."
    figure = intervals(table, y=y, panel="measure", xlabel=xlabel, reference=1, columns=2)
    for axes, (_, row) in zip(
        figure.axes, table.drop_duplicates("measure").iterrows(), strict=True
    ):
        left, right = axes.get_xlim()
        left, right = min(left, 0.95), max(right, 1.05)  # Ratios near 1 would magnify rounding.
        band = np.clip([row["claimed_low"], row["claimed_high"]], left, right)
        axes.axvspan(*band, color="#E4F0E4", linewidth=0, zorder=0)
        axes.set_xlim(left, right)
    return figure


@apply_style
def figure1(
    maelosd: pd.DataFrame,
    *,
    split: str = "test",
    cohort: str = "all",
    metrics: Sequence[str] = PAPER_METRICS,
    methods: Sequence[str] | None = None,
    titles: Sequence[str] | Mapping[str, str] | None = None,
    caption: str = "",
) -> Figure:
    """Plot the paper's Figure 1: MAELOSD against words deleted, one panel per metric.

    Args:
        maelosd: Rows of `method, metric, n, value, low, high, sentences`, such as the result of
            `evaluate_attributions`.
        split: The rows to draw, if the table has a column `split`.
        cohort: The rows to draw, if the table has a column `cohort`.
        metrics: The panels. The default is those of the paper's three that the table has. A
            metric whose `n` is missing is drawn as one point per method.
        methods: The methods to draw; all by default.
        titles: Panel titles, in the order of `metrics` or by metric.
        caption: Text to append to the note under the panels.
    """
    table, scope = maelosd, []
    if "split" in table:
        table = _filter_rows(table, "split", [split])
        scope.append(f"{split.capitalize()} split")
    if "cohort" in table:
        table = _filter_rows(table, "cohort", [cohort])
        scope += [] if cohort == "all" else [f"{cohort} cohort"]
    if titles is not None and not isinstance(titles, Mapping):
        titles = dict(zip(metrics, titles, strict=True))
    if metrics is PAPER_METRICS:
        metrics = [metric for metric in metrics if (table["metric"] == metric).any()] or metrics
    if methods is not None:
        table = _filter_rows(table, "method", methods)
    table = _filter_rows(table, "metric", metrics)
    table = table.astype(dict.fromkeys(["n", "value", "low", "high"], float))
    styles = assign_line_styles(table["method"])
    sizes = table.groupby("metric")["sentences"].max()
    scope.append(f"{sizes.max():,.0f} sentence{'s' * int(sizes.max() != 1)}")

    column_count = len(metrics) if len(metrics) <= 4 else 3
    row_count = ceil(len(metrics) / column_count)
    width = WIDTH if len(metrics) > 1 else WIDTH * 0.6
    interval_note = "Bars: 95% confidence intervals."
    if table["low"].isna().all():
        interval_note = "The sample is too small or too uniform for confidence intervals."
    note = f"{', '.join(scope)}. {interval_note} {caption}"
    note_lines = textwrap.wrap(note, int(width * 17))
    figure = create_figure(2.5 * row_count + 0.13 * len(note_lines), width)
    first_curve: Axes | None = None
    for i, metric in enumerate(metrics):
        rows = table[table["metric"] == metric]
        if rows["n"].notna().any():
            axes = figure.add_subplot(row_count, column_count, i + 1, sharey=first_curve)
            first_curve = first_curve or axes
            _draw_curves(axes, rows.dropna(subset="n"), styles)
            if axes is first_curve or i % column_count == 0:
                axes.set_ylabel("MAELOSD (log-odds)")
        else:
            axes = figure.add_subplot(row_count, column_count, i + 1)
            _draw_points(axes, rows, styles)
        letter = f"({chr(ord('a') + i)}) " if len(metrics) > 1 else ""
        name = (titles or {}).get(metric) or _format_title(metric)
        title = textwrap.fill(letter + name, int(11 * width) // column_count)
        if sizes[metric] != sizes.max():
            title += f"\n{sizes[metric]:,.0f} sentences"
        axes.set_title(title, loc="left", size=9.5)
        axes.grid(axis="y")
    if first_curve:
        if table.loc[table["n"].notna(), ["value", "low"]].min(axis=None) >= 0:
            first_curve.set_ylim(bottom=0)
        else:
            for axes in first_curve.get_shared_y_axes().get_siblings(first_curve):
                axes.axhline(0, color=GREY, linewidth=0.8, zorder=1)
    add_line_legend(figure, styles)
    figure.supxlabel("\n".join(note_lines), x=0.01, ha="left", size=7.5, color="#444444")
    return figure


def _draw_curves(axes: Axes, rows: pd.DataFrame, styles: dict[str, dict[str, Any]]) -> None:
    lines = rows.sort_values("n").groupby("method")
    for index, (method, line) in enumerate(lines):
        # The methods' intervals nearly coincide, so each is drawn at its own horizontal offset.
        x = line["n"].to_numpy(float) + METHOD_OFFSET * (index - (len(lines) - 1) / 2) / len(lines)
        style = styles[method]
        axes.vlines(x, line["low"], line["high"], color=style["color"], linewidth=0.8)
        axes.plot(x, line["value"], linewidth=1.4, **style)
    axes.set(xlabel=N_LABEL, xticks=sorted(rows["n"].unique()))


def _draw_points(axes: Axes, rows: pd.DataFrame, styles: dict[str, dict[str, Any]]) -> None:
    for x, (method, style) in enumerate(styles.items()):
        point = rows[rows["method"] == method]
        axes.vlines([x] * len(point), point["low"], point["high"], color=style["color"])
        axes.plot([x] * len(point), point["value"], color=style["color"], marker=style["marker"])
    axes.set(xlabel="Method (see the legend)", ylabel="Score", xticks=[])
    axes.set_xlim(-0.6, len(styles) - 0.4)


def _filter_rows(table: pd.DataFrame, column: str, expected: Sequence[str]) -> pd.DataFrame:
    actual = table[column].unique().tolist()
    if missing := [value for value in expected if value not in actual]:
        raise InputError(f"There are no scores for the {column} {missing[0]!r}: try {actual}.")
    return table[table[column].isin(expected)]
