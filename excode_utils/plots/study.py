"""Plots of the corpus, the training history and the confusion matrix."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from excode_utils.plots.fonts import render_text
from excode_utils.plots.style import (
    apply_style,
    assign_line_styles,
    create_figure,
    set_row_labels,
)
from excode_utils.tokenization import find_word_spans


@apply_style
def corpus_overview(corpus: pd.DataFrame) -> Figure:
    """Plot the label distribution of each split and a histogram of word counts."""
    labelled = corpus.dropna(subset="label") if "label" in corpus else corpus[:0]
    figure = create_figure(
        max(2.6, 1 + 0.3 * (labelled["label"].nunique() if len(labelled) else 0))
    )
    panels = figure.subplots(1, 2 if len(labelled) else 1, squeeze=False)[0]
    if len(labelled):
        _draw_label_distribution(panels[0], labelled)
        figure.legend(loc="outside lower left", ncols=3, fontsize=8)

    axes = panels[-1]
    lengths = np.array([len(find_word_spans(text)) for text in corpus["text"]])
    # Exclude outliers, which would compress the rest of the histogram.
    last = int(np.quantile(lengths, 0.995, method="higher"))
    edges = np.arange(-0.5, last + 1 + last // 60, 1 + last // 60)
    axes.hist(lengths, edges.tolist(), color="#9DB4C8")
    median = float(np.median(lengths))
    axes.axvline(median, color="black", linewidth=0.8, linestyle="--")
    outlier_count = (lengths > edges[-1]).sum()
    note = f" ({outlier_count:,} longer, up to {lengths.max():,})" if outlier_count else ""
    axes.set(title=f"Length (median {median:g})", xlabel=f"Words{note}", ylabel="Sentences")
    axes.locator_params(integer=True)
    return figure


def _draw_label_distribution(axes: Axes, labelled: pd.DataFrame) -> None:
    counts = labelled.groupby(["label", "split"]).size().unstack(fill_value=0)
    all_styles = assign_line_styles(["train", "validation", "test", *counts.columns])
    splits = {split: style for split, style in all_styles.items() if split in counts}
    bar_height = 0.8 / len(splits)
    for i, (split, style) in enumerate(splits.items()):
        y, total = np.arange(len(counts)) - 0.4 + (i + 0.5) * bar_height, counts[split].sum()
        name = f"{split} ({total:,})"
        axes.barh(y, counts[split] / total, bar_height, color=style["color"], label=name)
    set_row_labels(axes, [render_text(label, 24) for label in counts.index])
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set(title="Labels", xlabel="Share of the split", ylabel="Label")


@apply_style
def learning_curve(history: pd.DataFrame) -> Figure:
    """Plot loss and validation F1 by epoch, and circle the selected checkpoint."""
    figure = create_figure(2.6)
    loss, score = figure.subplots(1, 2, sharex=True)
    style = assign_line_styles(["train", "validation"])
    for split in style:
        loss.plot(history["epoch"], history[f"{split}_loss"], label=split, **style[split])
    score.plot(history["epoch"], history["validation_weighted_f1"], **style["validation"])
    if "averaged_weighted_f1" in history:
        dotted = style["validation"] | {"linestyle": ":", "markerfacecolor": "white"}
        score.plot(history["epoch"], history["averaged_weighted_f1"], label="averaged", **dotted)
    best = history[history["best"].astype(bool)].tail(1)
    circle: dict[str, Any] = {"s": 130, "facecolor": "none", "edgecolor": "black"}
    score.scatter(best["epoch"], best.filter(like="_f1").max(axis=1), label="best epoch", **circle)
    loss.set(title="Loss", xlabel="Epoch", ylabel="Cross-entropy")
    score.set(title="Validation score", xlabel="Epoch", ylabel="Weighted F1")
    for axes in loss, score:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.margins(0.08, 0.1)
        axes.grid(axis="y")
    figure.legend(loc="outside upper center", ncols=4)
    return figure


@apply_style
def confusion(table: pd.DataFrame) -> Figure:
    """Plot a confusion matrix (rows: true labels), coloured by row-normalised counts."""
    counts = table.to_numpy()
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    side = min(1.6 + 0.6 * max(counts.shape), 12)
    figure = create_figure(side + 0.2, max(side + 0.7, 3.8))
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    if max(counts.shape) <= 20:  # With more classes the annotations overflow their cells.
        for (y, x), count in np.ndenumerate(counts):
            text_colour = "white" if shares[y, x] > 0.6 else "black"
            cell = f"{count:,.0f}\n{shares[y, x]:.0%}"
            axes.text(x, y, cell, ha="center", va="center", color=text_colour)
    columns = [render_text(label, 24) for label in table.columns]
    rotation: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(columns)), columns, **rotation if max(map(len, columns)) > 8 else {})
    axes.set_yticks(range(len(table)), [render_text(label, 24) for label in table.index])
    axes.set(title="Confusion matrix (% of each row)", xlabel="Predicted", ylabel="True label")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure
