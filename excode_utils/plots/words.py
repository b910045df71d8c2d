"""Bar charts of word weights: within a sentence, and over a vocabulary."""

from math import ceil

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from excode_utils.errors import InputError
from excode_utils.formatting import (
    format_method_name,
    is_insignificant,
    is_truncated,
    select_single_explanation,
)
from excode_utils.plots.fonts import render_text
from excode_utils.plots.style import (
    GREY,
    MAX_WORD_LENGTH,
    NEGATIVE,
    POSITIVE,
    WIDTH,
    add_legend,
    apply_style,
    assign_line_styles,
    choose_precision,
    create_figure,
    format_weight,
    set_row_labels,
)

MAX_BARS = 15
INSIGNIFICANT_BAR = "#C8C8C8"


def _split_truncated(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows that the model read, and caption notes on truncated and grey words."""
    truncated = is_truncated(rows)
    notes = ["grey: within 2 standard errors of 0"] if is_insignificant(rows).any() else []
    if count := rows["position"][truncated].nunique():
        notes.append(f"{count} word{'s' * (count > 1)} not read by the model")
    return rows[~truncated].reset_index(drop=True), notes


@apply_style
def bars(weights: pd.DataFrame) -> Figure:
    """Plot one sentence's weights as bars grouped by method, with ±2 standard errors."""
    rows, notes = _split_truncated(select_single_explanation(weights, "id"))
    magnitudes = rows["weight"].abs().groupby(rows["position"].to_numpy()).max()
    positions = magnitudes.nlargest(MAX_BARS).index.sort_values()
    styles = assign_line_styles(rows["method"])
    figure = create_figure(1.2 + len(positions) * (0.1 + 0.08 * max(len(styles), 2)))
    axes = figure.subplots()
    bar_height = 0.8 / len(styles)
    for i, (method, style) in enumerate(styles.items()):
        subset = rows[rows["method"] == method].set_index("position").reindex(positions)
        y = np.arange(len(positions)) - 0.4 + (i + 0.5) * bar_height
        colours = np.where(is_insignificant(subset), INSIGNIFICANT_BAR, style["color"])
        axes.barh(y, subset["weight"], bar_height, color=colours)
        sampled = (subset["stderr"] > 0).to_numpy()
        ends, errors = subset["weight"][sampled], 2 * subset["stderr"][sampled]
        axes.errorbar(ends, y[sampled], xerr=errors, fmt="none", color="black", lw=0.8, capsize=1.5)
    words = rows.groupby("position")["word"].first()[positions]
    set_row_labels(axes, [render_text(word, MAX_WORD_LENGTH) for word in words])
    axes.axvline(0, color=GREY, linewidth=0.8)
    if (rows["stderr"] > 0).any():
        notes.insert(0, "whiskers: ±2 standard errors")
    title = "Word weights"
    if len(positions) < len(magnitudes):
        title += f": the {len(positions)} strongest of {len(magnitudes)} words"
    axes.set_title(title, loc="left")
    axes.set(xlabel=f"Weight for {rows['label'].iloc[0]}", ylabel="Word")
    figure.supxlabel("; ".join(notes), size=7.5, color=GREY)
    add_legend(figure, {method: Patch(color=style["color"]) for method, style in styles.items()})
    return figure


@apply_style
def waterfall(weights: pd.DataFrame, start: float) -> Figure:
    """Plot the cumulative sum of one explanation's weights from the baseline `start`."""
    rows, notes = _split_truncated(select_single_explanation(weights, "id", "method"))
    shown = rows
    if len(rows) > MAX_BARS:
        shown = rows.loc[rows["weight"].abs().nlargest(MAX_BARS - 1).index.sort_values()]
    labels = [render_text(word, MAX_WORD_LENGTH) for word in shown["word"]]
    steps, insignificant = shown["weight"].to_numpy(), is_insignificant(shown)
    if len(remainder := rows.drop(shown.index)):
        labels.append(f"{len(remainder)} other words")
        steps = np.append(steps, remainder["weight"].sum())
        insignificant = np.append(insignificant, False)
    cumulative = start + np.append(0, steps.cumsum())
    digits = choose_precision(np.abs(steps).max())

    figure = create_figure(1.7 + 0.26 * len(steps))
    axes = figure.subplots()
    y = np.arange(len(cumulative))
    axes.vlines(cumulative, y, y + 1, color=GREY, linewidth=0.7, zorder=0.9)
    colours = np.select([insignificant, steps > 0], [INSIGNIFICANT_BAR, POSITIVE], NEGATIVE)
    container = axes.barh(y[1:], steps, 0.7, cumulative[:-1], color=colours)
    axes.bar_label(container, [format_weight(step, digits) for step in steps], padding=3, size=8)
    for level, row in (cumulative[0], 0), (cumulative[-1], len(cumulative)):
        axes.plot(level, row, "o", color="black")
        value = format_weight(level, digits).lstrip("+")
        axes.annotate(value, (level, row), (6, 0), textcoords="offset points", va="center")
    set_row_labels(axes, ["(start)", *labels, "(end)"])
    axes.use_sticky_edges = False
    axes.margins(x=0.12)
    method = format_method_name(rows["method"].iloc[0])
    axes.set_title(f"From the baseline, adding each word's {method} weight", loc="left")
    axes.set(xlabel=f"Score for {rows['label'].iloc[0]}", ylabel="Word")
    figure.supxlabel("; ".join(notes), size=7.5, color=GREY)
    return figure


@apply_style
def ranking(ranking: pd.DataFrame, top: int = 10) -> Figure:
    """Plot the `top` words by mean weight, one panel per method and class."""
    if ranking.empty:
        raise InputError("The ranking is empty: no word occurs often enough to be ranked.")
    ranking = ranking.dropna(subset="weight")
    methods = assign_line_styles(ranking["method"])
    labels = ranking["label"].drop_duplicates().sort_values().tolist()
    best = ranking.sort_values("weight", ascending=False, kind="stable")
    best = best.groupby(["method", "label"]).head(top)
    row_count = best.groupby(["method", "label"]).size().max()
    columns = 2 if len(labels) == 4 else min(len(labels), 3)
    lines = ceil(len(labels) / columns)
    figure = create_figure(0.3 + len(methods) * lines * (0.6 + 0.19 * row_count), WIDTH + 0.8)
    grid = figure.subplots(len(methods) * lines, columns, sharex=True, squeeze=False)
    for (method, style), panels in zip(
        methods.items(), grid.reshape(len(methods), -1), strict=True
    ):
        for axes in panels[len(labels) :]:
            axes.remove()
        for axes, label in zip(panels, labels, strict=False):
            words = best[(best["method"] == method) & (best["label"] == label)]
            axes.barh(range(len(words)), words["weight"], 0.7, color=style["color"])
            counted = zip(words["word"], words["count"], strict=True)
            # The left-to-right mark keeps the count to the right of an Urdu word.
            set_row_labels(axes, [f"\u200e{render_text(w, 18)}\u200e ({n:,})" for w, n in counted])
            axes.set_ylim(row_count - 0.4, -0.6)
            axes.tick_params(labelbottom=True, labelsize=8)
            axes.locator_params(axis="x", nbins=4)
            axes.set_title(f"{format_method_name(method)}: {render_text(label, 18)}", loc="left")
    figure.supylabel("Word", size=9)
    figure.supxlabel("Mean weight for the class (in brackets: how often the word occurs)", size=9)
    return figure
