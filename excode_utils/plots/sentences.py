"""Sentences drawn as coloured words, with arcs for their interactions."""

from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Arc, Rectangle
from matplotlib.textpath import text_to_path

from excode_utils import formatting
from excode_utils.errors import InputError
from excode_utils.plots.fonts import find_font_families, render_text
from excode_utils.plots.style import (
    GREY,
    MAX_WORD_LENGTH,
    NEGATIVE,
    POSITIVE,
    WIDTH,
    apply_style,
    assign_line_styles,
    choose_precision,
    create_figure,
    format_weight,
)

MAX_CELLS = 2_000  # words times methods and classes: a figure several screens high
MAX_DIAGRAMS = 20
COLOUR_MAP = LinearSegmentedColormap.from_list("weight", [NEGATIVE, "#F6F6F6", POSITIVE], N=41)
POSITIVE_ARC, NEGATIVE_ARC, INSIGNIFICANT = "#C85C00", "#1272BD", "#8C8C8C"
# The layout is manual, in points from the top left.
CANVAS_WIDTH, MARGIN, ROW_HEIGHT, GAP, LEVEL_HEIGHT = 72 * WIDTH, 6, 29, 2, 17
GREY_NOTE = "Grey: within two standard errors of 0."
TRUNCATED_NOTE = "Not read: outside the model's context window."


@apply_style
def sentence(weights: pd.DataFrame) -> Figure:
    """Plot a word heat map per sentence and class in `weights`, one row per method."""
    if len(weights) > MAX_CELLS:
        raise InputError(
            f"A figure holds at most {MAX_CELLS:,} weights, and this table has {len(weights):,}."
            " Choose fewer sentences, or browse them all in the report."
        )
    weights = _flag_rows(weights)
    figure, canvas = _create_canvas()
    max_weight = _find_max_weight(weights)
    y: float = MARGIN
    for _, rows in weights.groupby(["id", "label"], sort=False):
        canvas.text(MARGIN, y + 10, _format_heading(rows), color="#333333")
        y = _draw_word_rows(canvas, rows, y + 17, max_weight) + 2
    if weights.empty:
        canvas.text(MARGIN, y + 10, "The text has no words.", color=GREY)
    else:
        _draw_colour_bar(canvas, y, max_weight)
    return _finish_canvas(figure, canvas, y + 14, CANVAS_WIDTH, [_format_notes(weights)])


@apply_style
def interactions(
    interactions: pd.DataFrame,
    weights: pd.DataFrame | None = None,
    *,
    top: int = formatting.MAX_PAIRS,
    method: str | None = None,
) -> Figure:
    """Plot the strongest word pairs as arcs over each sentence and class in `interactions`.

    Args:
        interactions: A result of `explain_interactions`.
        weights: A result of `explain` for the same texts, to colour the words.
        top: The number of pairs per sentence, by absolute weight.
        method: Whose `weights` to use. The default is SHAP if present, otherwise the first.
    """
    if top < 1:
        raise InputError(f"`top` must be at least 1, not {top}.")
    strongest = formatting.select_strongest_pairs(interactions, top)
    groups = strongest.groupby(["id", "label"])
    if len(groups) > MAX_DIAGRAMS:
        raise InputError(
            f"A figure holds at most {MAX_DIAGRAMS} sentences and classes, and this table has"
            f" {len(groups):,}. Choose fewer sentences, or browse them all in the report."
        )
    columns = ["id", "position", "word", "method", "label", "weight"]
    weights = _flag_rows(pd.DataFrame(columns=columns) if weights is None else weights)
    if methods := weights["method"].unique().tolist():
        method = method or ("shap" if "shap" in methods else methods[0])
        if method not in methods:
            raise InputError(f"There are no weights for the method {method!r}: try {methods}.")
        weights = weights[weights["method"] == method]

    figure, canvas = _create_canvas()
    pair_words = formatting.list_pair_words(interactions)
    y, width = float(MARGIN), CANVAS_WIDTH
    drawn = [weights[:0]]
    for (text_id, label), pairs in groups:
        words = dict(pair_words[pair_words["id"] == text_id][["position", "word"]].to_numpy())
        rows = weights[(weights["id"] == text_id) & (weights["label"].astype(str) == str(label))]
        for position, word in zip(rows["position"], rows["word"], strict=True):
            if words.setdefault(position, word) != word:
                raise InputError(
                    f"`weights` and `interactions` differ in the words of id {text_id}."
                )
        count = int(rows["truncated"].sum())  # A long diagram elides the truncated words.
        suffix = f" ({count} word{'s' * (count > 1)} not read)" if count else ""
        canvas.text(MARGIN, y + 10, _format_heading(pairs) + suffix, color="#333333")
        y, right = _draw_diagram(canvas, words, pairs, rows.set_index("position"), y + 22)
        width = max(width, right + MARGIN)
        drawn.append(rows)
    notes = ["Arcs: what a pair adds to its words' separate effects, towards the class (orange)"
             " or away from it (blue)."]  # fmt: skip
    shown = pd.concat(drawn)
    source = f"Words: {formatting.format_method_name(method)} weights. " if len(shown) else ""
    notes.append(source + _format_notes(shown, any(formatting.is_insignificant(strongest))))
    if strongest.empty:
        notes = ["There are no pairs: a text needs at least two words."]
    return _finish_canvas(figure, canvas, y, width, notes)


def _flag_rows(weights: pd.DataFrame) -> pd.DataFrame:
    formatting.check_weights(weights)
    return weights.assign(
        truncated=formatting.is_truncated(weights),
        insignificant=formatting.is_insignificant(weights),
    )


def _find_max_weight(weights: pd.DataFrame) -> float:
    magnitudes = np.abs(weights["weight"][~weights["truncated"]].to_numpy(dtype=float))
    return float(magnitudes.max(initial=0)) or 1.0


def _create_canvas() -> tuple[Figure, Axes]:
    figure = create_figure(1, layout="none")
    canvas = figure.add_axes((0, 0, 1, 1))
    canvas.set_axis_off()
    return figure, canvas


def _finish_canvas(
    figure: Figure, canvas: Axes, y: float, width: float, notes: list[str]
) -> Figure:
    for note in filter(None, notes):
        y += 11
        canvas.text(MARGIN, y, note, size=7.5, color=GREY)
    figure.set_size_inches(width / 72, (y + MARGIN) / 72)
    canvas.set(xlim=(0, width), ylim=(y + MARGIN, 0))
    return figure


def _format_notes(weights: pd.DataFrame, has_grey_arcs: bool = False) -> str:
    notes = {
        GREY_NOTE: has_grey_arcs or weights["insignificant"].any(),
        TRUNCATED_NOTE: weights["truncated"].any(),
    }
    return " ".join(note for note, applies in notes.items() if applies)


def _format_heading(rows: pd.DataFrame) -> str:
    label, predicted = (
        render_text(rows[c].iloc[0], MAX_WORD_LENGTH) for c in ("label", "predicted")
    )
    return f"Predicted: {predicted}" + ("" if label == predicted else f". Weights for: {label}")


def _measure_width(text: str, size: float) -> float:
    font = FontProperties(family=find_font_families(text), size=size)
    # Font hinting widens text by up to 3%.
    return 1.03 * text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]


def _measure_cell(word: str, max_weight: float, truncated: bool = False) -> float:
    caption = "not read" if truncated else format_weight(max_weight, choose_precision(max_weight))
    return max(_measure_width(word, 10.5), _measure_width(caption, 6.5)) + 8


def _draw_cell(
    canvas: Axes, x: float, y: float, width: float, word: str, row: pd.Series, max_weight: float
) -> None:
    box = Rectangle((x, y), width, ROW_HEIGHT - GAP, facecolor="#F6F6F6")
    if row["truncated"]:
        box.set(facecolor="white", edgecolor=INSIGNIFICANT, linestyle="--", linewidth=0.6)
        caption = "not read"
    else:
        caption = format_weight(row["weight"], choose_precision(max_weight))
        if not row["insignificant"]:
            box.set_facecolor(COLOUR_MAP(0.5 + row["weight"] / max_weight / 2))
    colour = INSIGNIFICANT if row["truncated"] or row["insignificant"] else "black"
    canvas.add_artist(box)
    canvas.text(x + width / 2, y + 14, word, size=10.5, ha="center", color=colour)
    canvas.text(x + width / 2, y + 24.5, caption, size=6.5, ha="center", color=colour)


def _draw_word_rows(canvas: Axes, rows: pd.DataFrame, y: float, max_weight: float) -> float:
    """Draw one sentence from `y`, with each word aligned across methods; return the new y."""
    methods = list(assign_line_styles(rows["method"]))
    names = [render_text(formatting.format_method_name(method)) for method in methods]
    left = MARGIN + max(_measure_width(name, 8) for name in names) + 8
    cells = [cell for _, cell in rows.groupby("position")]
    base, directions = formatting.resolve_directions([cell["word"].iloc[0] for cell in cells])
    words = [render_text(cell["word"].iloc[0], MAX_WORD_LENGTH) for cell in cells]
    widths = [
        _measure_cell(word, max_weight, cell["truncated"].any()) + GAP
        for word, cell in zip(words, cells, strict=True)
    ]
    available = CANVAS_WIDTH - MARGIN - left
    lines: list[list[int]] = []
    for index, width in enumerate(widths):
        if not lines or sum(widths[i] for i in lines[-1]) + width > available:
            lines.append([])
        lines[-1].append(index)

    for line in lines:
        for row, name in enumerate(names):
            canvas.text(MARGIN, y + row * ROW_HEIGHT + 14, name, size=8, color=GREY)
        x = left + (available - sum(widths[i] for i in line) if base == "rtl" else 0)
        for offset in formatting.compute_visual_order(base, [directions[i] for i in line]):
            index = line[offset]
            for _, cell in cells[index].iterrows():
                top = y + methods.index(cell["method"]) * ROW_HEIGHT
                _draw_cell(canvas, x, top, widths[index] - GAP, words[index], cell, max_weight)
            x += widths[index]
        y += ROW_HEIGHT * len(methods) + 6
    return y


def _draw_diagram(
    canvas: Axes, words: dict[int, str], pairs: pd.DataFrame, weights: pd.DataFrame, y: float
) -> tuple[float, float]:
    """Draw one line of words under its arcs from `y`; return the new y and the right edge."""
    positions, arcs = formatting.compute_arc_layout(words, pairs)
    y += LEVEL_HEIGHT * max(arc.level for arc in arcs)
    max_weight = _find_max_weight(weights)
    x, centres = float(MARGIN), []
    for position in positions:
        word = "…" if position is None else render_text(words[position], MAX_WORD_LENGTH)
        row = weights.loc[position] if position in weights.index else None
        width = _measure_cell(word, max_weight, row is not None and row["truncated"]) + 6
        if row is None:
            canvas.text(x + width / 2, y + 14, word, size=10.5, ha="center")
        else:
            _draw_cell(canvas, x, y, width, word, row, max_weight)
        centres.append(x + width / 2)
        x += width + GAP

    max_interaction = max(abs(arc.weight) for arc in arcs)
    max_interaction = max_interaction if max_interaction > formatting.ROUNDING_ERROR else 1
    for arc in arcs:
        left, right, height = centres[arc.left], centres[arc.right], LEVEL_HEIGHT * arc.level
        colour = POSITIVE_ARC if arc.weight > 0 else NEGATIVE_ARC
        width, dashes = 0.8 + 2.2 * abs(arc.weight) / max_interaction, "-"
        if arc.insignificant:
            colour, width, dashes = INSIGNIFICANT, 0.8, "--"
        middle = (left + right) / 2
        patch = Arc((middle, y - 1), right - left - 4, 2 * height, theta1=180, theta2=360)
        canvas.add_artist(patch).set(color=colour, linewidth=width, linestyle=dashes)
        label = format_weight(arc.weight, choose_precision(max_interaction))
        box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        canvas.text(middle, y - height, label, size=7.5, ha="center", va="center").set(
            color=colour, bbox=box
        )
    return y + ROW_HEIGHT + 6, x


def _draw_colour_bar(canvas: Axes, y: float, max_weight: float) -> None:
    left, right = CANVAS_WIDTH / 2 - 45, CANVAS_WIDTH / 2 + 45
    colours = COLOUR_MAP(np.linspace(0, 1, 9))
    for (start, end), colour in zip(pairwise(np.linspace(left, right, 10)), colours, strict=True):
        canvas.add_artist(Rectangle((start, y + 3), end - start, 8, facecolor=colour))
    limit = format_weight(max_weight, choose_precision(max_weight))[1:]
    away, towards = f"pushes away from the class  −{limit}", f"+{limit}  pushes towards it"
    canvas.text(left - 5, y + 10, away, ha="right", size=7.5, color=GREY)
    canvas.text(right + 5, y + 10, towards, size=7.5, color=GREY)
