"""The figures of a run: which saved table each one shows, and how it is drawn."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from excode_utils import plots
from excode_utils.pipeline.reporting.wording import format_caption
from excode_utils.pipeline.run_directory import RunDirectory

type DrawFunction = Callable[[pd.DataFrame, RunDirectory], Figure]


class FigureSpec(NamedTuple):
    """The name of a saved table, and the function that draws it."""

    source: str
    draw: DrawFunction


def _draw_curves(
    table: pd.DataFrame, run: RunDirectory, split_index: int = 0, **options: Any
) -> Figure:
    split = sorted(set(table["split"]))[split_index]  # "test" sorts before "validation"
    return plots.figure1(table, split=split, caption=format_caption(run.get_config()), **options)


def _draw_taggers(table: pd.DataFrame, run: RunDirectory) -> Figure:
    titles = {"codemixed": "Not in GloVe 6B", "ours": "Tagged as code-mixed"}
    both = pd.concat([run.load_table("maelosd"), table])
    return _draw_curves(both, run, metrics=list(titles), titles=titles)


def _draw_shares(table: pd.DataFrame, _: RunDirectory, excess: bool) -> Figure:
    rows = table[table["share"].str.endswith("excess") == excess]
    xlabel = "Share of weight minus share of words" if excess else "Share of a sentence"
    return plots.intervals(
        rows, y="group", by="share", xlabel=xlabel, reference=0 if excess else None
    )


def _bind_plot(plot: Callable[..., Figure], **options: object) -> DrawFunction:
    return lambda table, _: plot(table, **options)


_bind_intervals = partial(_bind_plot, plots.intervals)
_DRAW_BY_TABLE: dict[str, DrawFunction] = {
    "paired": _bind_intervals(y="n", panel="metric", xlabel="MAELOSD, LIME − SHAP", reference=0),
    "faithfulness": _bind_intervals(y="method", panel="measure", xlabel="Mean over n = 1 to 5"),
    "agreement": _bind_intervals(y="pair", panel="measure", xlabel="Agreement", reference=0),
    "global_fidelity": _bind_intervals(y="measure", by="method", xlabel="Score", reference=0),
    "language_shares": partial(_draw_shares, excess=False),
    "matched_deletion": _bind_intervals(
        y="n", by="language", panel="method", xlabel="MAELOSD", reference=0
    ),
    "mixing_index": _bind_intervals(y="band", panel="measure", xlabel="Mean"),
    "switch_points": partial(_draw_shares, excess=True),
    "negation": _bind_intervals(y="phrase", xlabel="Interaction, positive class", reference=0),
    "switch_interactions": _bind_intervals(
        y="controls", xlabel="Ratio, across / within", reference=1
    ),
    "claims": _bind_plot(plots.claims, y="choice"),
    "slices": _bind_plot(plots.slices),
    "error_words": _bind_plot(plots.error_words),
    "shortcuts": _bind_plot(plots.shortcuts),
}
FIGURES = {
    "figure1": FigureSpec("maelosd", _draw_curves),
    "figure1_validation": FigureSpec("maelosd", partial(_draw_curves, split_index=-1)),
    "figure1_readings": FigureSpec(
        "maelosd", partial(_draw_curves, metrics=["model", "vocabulary"])
    ),
    "figure1_tags": FigureSpec("maelosd_our_tags", _draw_taggers),
    "ceiling": FigureSpec("ceiling_curves", partial(_draw_curves, metrics=["sentence"])),
} | {name: FigureSpec(name, draw) for name, draw in _DRAW_BY_TABLE.items()}


def save_figures(run: RunDirectory) -> None:
    """Draw the figures of the tables that the current step has saved, as PNG and PDF."""
    file_names = run.read_record().steps[run.step].files
    for name, spec in FIGURES.items():
        if f"{spec.source}.parquet" in file_names:
            figure = spec.draw(run.load_table(spec.source), run)
            run.register_output_file(f"figures/{name}.pdf")
            plots.save(figure, run.register_output_file(f"figures/{name}.png").with_suffix(""))
