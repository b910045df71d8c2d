"""The shared matplotlib style, notebook display and file output of figures."""

from collections.abc import Callable, Iterable
from functools import wraps
from io import BytesIO
from itertools import accumulate, cycle
from math import ceil
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text
from PIL import Image

from excode_utils.atomic_io import write_atomically
from excode_utils.formatting import format_method_name, format_signed
from excode_utils.plots import fonts

WIDTH = 7.2  # inches: the text width of a two-column paper
MAX_WORD_LENGTH = 32
POSITIVE, NEGATIVE, GREY = "#F59B42", "#62AEE5", "#666666"
# (colour, marker, line style): redundant encodings, for greyscale and colour-blind readers.
METHOD_STYLES = {
    "lime": ("#009E73", "o", "-"),
    "shap": ("#4B2991", "s", "-"),
    "lime-global": ("#6CCBA8", "v", "--"),
    "shap-global": ("#A58AD9", "D", "--"),
    "lime-default": ("#999933", "<", "-."),
    "shap-default": ("#CC79A7", ">", "-."),
    "lime-reference": ("#00543D", "h", "--"),
    "shap-reference": ("#882255", "p", "--"),
    "leave-one-out": ("#56B4E9", "^", "-"),
    "integrated-gradients": ("#E69F00", "P", "-"),
    "ceiling": ("#000000", "*", "--"),
    "random": ("#888888", "x", ":"),
}
FALLBACK_STYLES = [
    ("#0072B2", "o"),
    ("#D55E00", "s"),
    ("#44AA99", "^"),
    ("#882255", "D"),
    ("#E69F00", "v"),
    ("#000000", "X"),
    ("#AA4499", "d"),
]
RC_PARAMS = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "grid.color": "#E8E8E8",
    "legend.frameon": False,
    "lines.markersize": 4.5,
    "text.parse_math": False,  # Dollar signs in user text are not mathtext.
    "pdf.fonttype": 42,  # Publishers reject Type 3 fonts.
}


class NotebookFigure(Figure):
    """A figure that is not registered with pyplot and displays as a palette PNG."""

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        full, small = BytesIO(), BytesIO()
        _render_figure(self, full, format="png", dpi=150)
        # Quantising cuts the size to a third; notebooks store their images inline.
        image = Image.open(full).convert("RGB").quantize(256, Image.Quantize.MEDIANCUT)
        image.save(small, format="png", optimize=True)
        bundle = {"image/png": small.getvalue(), "text/plain": "<Figure>"}
        return bundle, {"image/png": {"width": round(100 * self.get_figwidth())}}


def create_figure(
    height: float, width: float = WIDTH, layout: Any = "constrained"
) -> NotebookFigure:
    figure = NotebookFigure(figsize=(width, height), layout=layout)
    FigureCanvasAgg(figure)
    return figure


def create_message_figure(message: str) -> NotebookFigure:
    """Return a figure that has only `message`, in place of the plot of an empty table."""
    figure = create_figure(0.4)
    figure.text(0.5, 0.5, message, ha="center", va="center")
    return figure


def apply_style[**Arguments](plot: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    """Decorate `plot` to draw with RC_PARAMS and assign fallback fonts to every text."""

    @wraps(plot)
    def draw(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Figure:
        with matplotlib.style.context(["default", RC_PARAMS]):
            figure = plot(*args, **kwargs)
            for axes in figure.axes:  # Ticks are lazy: instantiate them inside the style context.
                axes.get_xticklabels()
                axes.get_yticklabels()
            for text in figure.findobj(Text):
                text.set_text("\n".join(map(fonts.render_text, text.get_text().split("\n"))))
                text.set_fontfamily(fonts.find_font_families(text.get_text()))
        return figure

    return draw


def assign_line_styles(names: Iterable[Any]) -> dict[Any, dict[str, Any]]:
    """Map each name to Line2D properties. Built-in methods come first, with fixed styles."""
    names = list(dict.fromkeys(names))
    known = {method: style for method, style in METHOD_STYLES.items() if method in names}
    used_colours = {colour for colour, _, _ in known.values()}
    unused = [style for style in FALLBACK_STYLES if style[0] not in used_colours]
    fallbacks = cycle((*style, dashes) for dashes in ("-", "--", ":", "-.") for style in unused)
    styles = known | {name: next(fallbacks) for name in names if name not in known}
    keys = ("color", "marker", "linestyle")
    return {name: dict(zip(keys, style, strict=True)) for name, style in styles.items()}


def choose_precision(max_weight: float) -> int:
    """Return the number of decimals that gives `max_weight` two significant digits."""
    return int(np.clip(1 - np.floor(np.log10(max_weight or 1)), 2, 5))


def format_weight(weight: float, digits: int) -> str:
    return format_signed(weight, digits).replace("-", "−")


def set_row_labels(axes: Axes, labels: list[str]) -> None:
    """Label the y-axis with `labels`, from top to bottom."""
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")


def add_legend(figure: Figure, handles: dict[Any, Any]) -> None:
    """Add a legend above the panels, and increase the figure's height by its rows."""
    names = [fonts.render_text(format_method_name(name), 48) for name in handles]
    widths = sorted((0.55 + 0.065 * len(name) for name in names), reverse=True)  # inches
    max_columns = sum(total <= figure.get_figwidth() for total in accumulate(widths))
    rows = ceil(len(names) / max(max_columns, 1))
    columns = ceil(len(names) / rows)
    figure.legend(handles.values(), names, loc="outside upper center", ncols=columns, fontsize=8.5)
    figure.set_figheight(figure.get_figheight() + 0.1 + 0.18 * rows)


def add_line_legend(figure: Figure, styles: dict[Any, dict[str, Any]]) -> None:
    add_legend(
        figure, {name: Line2D([], [], linewidth=1.3, **style) for name, style in styles.items()}
    )


def save(figure: Figure, stem: str | Path) -> None:
    """Write `stem.png` and `stem.pdf`. The same figure always gives the same bytes."""
    for kind, metadata in {"png": {"Software": None}, "pdf": {"CreationDate": None}}.items():
        with write_atomically(Path(f"{stem}.{kind}")) as temporary_path:
            _render_figure(figure, temporary_path, format=kind, dpi=300, metadata=metadata)


def _render_figure(figure: Figure, target: Path | BytesIO, **options: Any) -> None:
    with matplotlib.style.context(["default", RC_PARAMS]):
        if figure.get_layout_engine():
            # Constrained layout is not idempotent: run it once, then freeze it.
            figure.draw_without_rendering()
            figure.set_layout_engine("none")
        figure.savefig(target, **options)
