"""Error analysis: accuracy by slice, the words behind mistakes, and shortcuts."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from excode_utils.plots.fonts import render_text
from excode_utils.plots.style import (
    GREY,
    POSITIVE,
    add_legend,
    apply_style,
    create_figure,
    create_message_figure,
    set_row_labels,
)

FLAGGED, UNFLAGGED = "#B3261E", "#9AA0A8"


def _create_rows(labels: list[str]) -> tuple[Figure, Axes]:
    figure = create_figure(0.7 + 0.24 * len(labels))
    axes = figure.subplots()
    set_row_labels(axes, labels)
    return figure, axes


def _format_word_labels(words: pd.Series, classes: pd.Series, counts: pd.Series) -> list[str]:
    # The left-to-right marks keep the parts in order beside an Urdu word.
    return [
        f"\u200e{render_text(word, 20)}\u200e → {render_text(str(label), 18)}\u200e ({count:,})"
        for word, label, count in zip(words, classes, counts, strict=True)
    ]


@apply_style
def slices(table: pd.DataFrame, top: int = 12) -> Figure:
    """Plot `top` rows of `compute_slice_accuracy`: the significant ones, then the worst others."""
    if table.empty:
        return create_message_figure("No slice has enough labelled sentences.")
    ranked = table.sort_values(["primary", "significant"], ascending=False, kind="stable")
    rows = ranked.head(top).sort_values("value", kind="stable")
    figure, axes = _create_rows(
        [
            f"{render_text(row.feature, 24)}: {render_text(row.slice, 24)} ({row.sentences:,})"
            for row in rows.itertuples()
        ]
    )
    y, colours = np.arange(len(rows)), np.where(rows["significant"], FLAGGED, GREY)
    axes.hlines(y, rows["low"], rows["high"], colors=list(colours), linewidth=1.3)
    axes.scatter(
        rows["value"], y, 26, np.where(rows["significant"], FLAGGED, "white"), ec=colours, zorder=3
    )
    axes.plot(rows["rest"], y, "|", color="black", markersize=9)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set(
        xlim=(-0.02, 1.02), xlabel="Accuracy, with its 95% interval", ylabel="Slice (sentences)"
    )
    handles = {
        "significantly worse": Line2D([], [], color=FLAGGED, marker="o"),
        "not significantly worse": Line2D([], [], color=GREY, marker="o", mfc="white"),
        "all other sentences": Line2D([], [], color="black", marker="|", ms=9, ls="none"),
    }
    add_legend(figure, handles)
    return figure


@apply_style
def error_words(table: pd.DataFrame, top: int = 10) -> Figure:
    """Plot the first `top` rows of `rank_error_words`."""
    if table.empty:
        return create_message_figure("There are no explained mistakes.")
    rows = table.head(top)
    figure, axes = _create_rows(
        _format_word_labels(rows["word"], rows["predicted"], rows["errors"])
    )
    axes.barh(range(len(rows)), rows["total_weight"], 0.7, color=POSITIVE)
    axes.set_title("Word → wrong class (mistakes that contain it)", loc="left")
    axes.set(xlabel="SHAP weight for the wrong class, summed over the mistakes", ylabel="Word")
    return figure


@apply_style
def shortcuts(table: pd.DataFrame, top: int = 10) -> Figure:
    """Plot the first `top` rows of `find_shortcuts`."""
    if table.empty:
        return create_message_figure("No word without sentiment pushes consistently to one class.")
    rows = table.head(top).sort_values(["likely", "share"], ascending=False)
    figure, axes = _create_rows(_format_word_labels(rows["word"], rows["label"], rows["texts"]))
    bars = axes.barh(
        range(len(rows)), rows["share"], 0.7, color=np.where(rows["likely"], FLAGGED, UNFLAGGED)
    )
    axes.bar_label(bars, np.where(rows["likely"], "likely shortcut", ""), padding=4, color=FLAGGED)
    axes.set_xlim(0, max(1.3 * rows["share"].max(), 0.3))
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.set_title("Word → class (explained sentences that contain it)", loc="left")
    axes.set(xlabel="Mean share of a sentence's absolute SHAP weight", ylabel="Word")
    return figure
