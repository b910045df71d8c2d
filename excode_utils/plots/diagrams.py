"""The notebooks' diagrams. They are images, which GitHub and JupyterLab both display."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from excode_utils.plots.fonts import render_text
from excode_utils.plots.style import GREY, MAX_WORD_LENGTH, apply_style, create_figure

BOX_STYLE = {"boxstyle": "round,pad=0.5", "facecolor": "#EEF4FA", "edgecolor": GREY}


def _create_axes(height: float) -> tuple[Figure, Axes]:
    figure = create_figure(height, layout=None)
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    return figure, axes


def _draw_box(axes: Axes, x: float, y: float, text: str) -> Text:
    return axes.text(x, y, text, ha="center", va="center", linespacing=1.4, bbox=BOX_STYLE)


def _draw_arrow(axes: Axes, source: Text, destination: Text) -> None:
    style = {"arrowstyle": "-|>", "color": GREY, "shrinkA": 3, "shrinkB": 3}
    patches = {"patchA": source.get_bbox_patch(), "patchB": destination.get_bbox_patch()}
    axes.annotate(
        "", destination.get_position(), source.get_position(), arrowprops=style | patches, zorder=4
    )


@apply_style
def draw_flowchart(stages: Mapping[str, str], loop_label: str = "") -> Figure:
    """Draw boxes from left to right, joined by arrows.

    Args:
        stages: Each box's title and text.
        loop_label: If given, the label of an arrow from the last box back to the first.
    """
    figure, axes = _create_axes(1.7 if loop_label else 1.3)
    centres = [(index + 0.5) / len(stages) for index in range(len(stages))]
    y = 0.55 if loop_label else 0.4
    boxes = [_draw_box(axes, x, y, text) for x, text in zip(centres, stages.values(), strict=True)]
    for x, title in zip(centres, stages, strict=True):
        axes.text(x, 0.88, title, ha="center", va="center", weight="bold")
    for source, destination in pairwise(boxes):
        _draw_arrow(axes, source, destination)
    if loop_label:
        style = {"arrowstyle": "-|>", "color": GREY, "connectionstyle": "bar,fraction=-0.035"}
        axes.annotate("", (centres[0], 0.3), (centres[-1], 0.3), arrowprops=style)
        axes.text(0.5, 0.08, loop_label, ha="center", va="center")
    return figure


@apply_style
def draw_coalition_square(words: Sequence[str], scores: Sequence[float], caption: str) -> Figure:
    """Draw the four coalitions of two words, with each word's marginal contributions.

    Args:
        words: The two words.
        scores: The scores with neither word, only the first, only the second, and both.
        caption: What the scores are.
    """
    figure, axes = _create_axes(2.6)
    first, second = (render_text(word, MAX_WORD_LENGTH) for word in words)
    names = ["neither word", f"with {first}", f"with {second}", "with both"]
    centres = [(0.14, 0.55), (0.5, 0.87), (0.5, 0.23), (0.86, 0.55)]
    boxes = [
        _draw_box(axes, x, y, f"{name}\n{score:z.2f}")
        for (x, y), name, score in zip(centres, names, scores, strict=True)
    ]
    for source, destination, word in [(0, 1, first), (2, 3, first), (0, 2, second), (1, 3, second)]:
        _draw_arrow(axes, boxes[source], boxes[destination])
        x, y = ((a + b) / 2 for a, b in zip(centres[source], centres[destination], strict=True))
        label = f"{word} adds {scores[destination] - scores[source]:+z.2f}"
        alignment = {"ha": "right" if x < 0.5 else "left", "va": "bottom" if y > 0.55 else "top"}
        axes.annotate(label, (x, y + (0.02 if y > 0.55 else -0.02)), **alignment)  # type: ignore[arg-type]
    axes.text(0.5, 0.04, caption, ha="center", va="center", color="#444444")
    return figure
