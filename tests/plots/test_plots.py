import subprocess
import sys
from io import BytesIO
from itertools import combinations

import matplotlib.style
import numpy as np
import pandas as pd
import pytest
from IPython.core.formatters import DisplayFormatter
from matplotlib import font_manager
from matplotlib.colors import to_hex
from matplotlib.patches import Arc
from matplotlib.text import Text
from PIL import Image
from support.shown import (
    CLASSES,
    TEXTS,
    URDU,
    URDU_LEFT_TO_RIGHT,
    make_history,
    make_interactions,
    make_maelosd_table,
    make_ranking,
    make_tables,
    truncate_words,
)

from excode_utils import plots
from excode_utils.errors import InputError
from excode_utils.plots import fonts, sentences, style

# matplotlib warns of every glyph that it draws as a box.
pytestmark = pytest.mark.filterwarnings("error")

SENTENCES, WEIGHTS = make_tables(
    [*TEXTS, "a\x1b[2J\x00 \U000e0fff \ufe0f 1️⃣ 好 \u0301x " + "z" * 500]
)
PREDICTED = WEIGHTS[WEIGHTS["label"] == WEIGHTS["predicted"]]
FIRST = PREDICTED[PREDICTED["id"] == 0]
SPECIAL_LABELS = ["$a^$", "अच्छा 🔥", "x"]
SCORES = make_maelosd_table()
PAIRS = make_interactions("phone accha nahi hai", {(1, 2): 0.4, (0, 3): -0.2, (0, 1): 0.015})
FIGURES = {
    "interactions": lambda: plots.interactions(make_interactions(TEXTS[0], {}), WEIGHTS),
    "slices": lambda: plots.slices(
        pd.DataFrame({"slice": SPECIAL_LABELS, "significant": [True, False, False]}).assign(
            feature="$x$", value=0.5, low=0.2, high=0.7, rest=0.9, sentences=20, primary=False
        )
    ),
    "error words": lambda: plots.error_words(
        pd.DataFrame({"word": SPECIAL_LABELS, "predicted": 0, "errors": 2, "total_weight": 0.4})
    ),
    "shortcuts": lambda: plots.shortcuts(
        pd.DataFrame({"word": SPECIAL_LABELS, "likely": [True, False, False]}).assign(
            label="x", texts=5, share=0.4
        )
    ),
    "no slices": lambda: plots.slices(pd.DataFrame()),
    "no pairs": lambda: plots.interactions(PAIRS[:0]),
    "sentence": lambda: plots.sentence(PREDICTED),
    "no words": lambda: plots.sentence(WEIGHTS[:0]),
    "no intervals": lambda: plots.intervals(SCORES[:0], y="method", xlabel=""),
    "zero weights": lambda: plots.sentence(FIRST.assign(weight=0.0)),
    "bars": lambda: plots.bars(WEIGHTS.query("id == 1")),
    "waterfall": lambda: plots.waterfall(WEIGHTS.query("id == 2 and method == 'shap'"), 0.3),
    "ranking": lambda: plots.ranking(
        make_ranking(make_tables(classes=range(5), methods=["x"])[1]), 3
    ),
    "one epoch": lambda: plots.learning_curve(make_history()[2:3]),
    "confusion": lambda: plots.confusion(
        pd.DataFrame(np.diag([3, 0, 1]), SPECIAL_LABELS, SPECIAL_LABELS)
    ),
    "corpus": lambda: plots.corpus_overview(make_tables(classes=SPECIAL_LABELS)[0]),
    "no labels": lambda: plots.corpus_overview(SENTENCES.assign(label=None)),
    "figure1": lambda: plots.figure1(SCORES, caption="$a^$ हिंदी 🔥"),
}


def render_png(figure):
    return figure._repr_mimebundle_()[0]["image/png"]


def get_texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


@pytest.mark.parametrize("name", FIGURES)
def test_notebook_output_is_a_small_png_without_log_records(name, caplog):
    with matplotlib.style.context("dark_background"):
        displayed, _ = DisplayFormatter().format(FIGURES[name]())
    assert set(displayed) == {"image/png", "text/plain"}
    assert len(displayed["image/png"]) < 120_000
    assert Image.open(BytesIO(displayed["image/png"])).convert("L").getpixel((0, 0)) == 255
    assert not caplog.records


def test_plotting_neither_imports_pyplot_nor_changes_rc_params():
    program = (
        "import sys, matplotlib, pandas; from excode_utils import plots;"
        "plots.confusion(pandas.DataFrame([[1, 2], [3, 4]]))._repr_mimebundle_();"
        "print('matplotlib.pyplot' in sys.modules, matplotlib.rcParams['text.parse_math'])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False True\n"


def test_words_wrap_inside_the_figure_without_overlap():
    figure = plots.sentence(PREDICTED)
    cells = [patch.get_window_extent() for patch in figure.axes[0].patches]
    words = [text for text in figure.axes[0].texts if text.get_size() > 10]
    assert len(words) == len(PREDICTED)
    for word, cell in zip(words, cells, strict=False):
        box = word.get_window_extent()
        assert 0 < cell.x0 < box.x0 <= box.x1 < cell.x1 < figure.bbox.x1
        assert cell.y0 > 0
    assert not any(a.fully_overlaps(b) for a, b in combinations(cells[: len(words)], 2))
    assert "www.a$b$c" in get_texts(figure)


def test_missing_glyphs_become_unicode_names(monkeypatch):
    monkeypatch.setattr(fonts, "_list_font_families", lambda: [fonts.MAIN_FONT])
    monkeypatch.setattr(fonts, "_find_font_family", fonts._find_font_family.__wrapped__)
    assert fonts.render_text("wah🔥🔥🔥") == "wah[fire ×3]"
    assert fonts.render_text("🇮🇳") == "[flag IN]"
    assert fonts.render_text("❤️") == "❤"
    assert fonts.render_text("थी") == "[devanagari: tha ii]"
    assert render_png(plots.sentence(PREDICTED.query("id == 1")))


@pytest.mark.parametrize(("script", "word"), [("Devanagari", "क्षत्रिय"), ("Tamil", "ரொம்ப")])
def test_indic_words_are_shaped_as_by_their_own_font(script, word):
    family = f"Noto Sans {script}"
    if family not in font_manager.get_font_names():
        pytest.skip(f"{family} is not installed")

    def measure_width(text, family):
        figure = style.create_figure(1)
        return figure.text(0, 0, text, family=family, size=40).get_window_extent().width

    assert fonts.render_text(word) == word
    assert measure_width(word, fonts.find_font_families(word)) == measure_width(word, family)
    # Unshaped, each sign would stand alone, on a dotted circle or at its full width.
    assert measure_width(word, family) < 0.9 * sum(measure_width(sign, family) for sign in word)


def test_bars_show_the_predicted_class_with_two_standard_errors():
    axes = plots.bars(WEIGHTS.query("id == 0").sample(frac=1, random_state=0)).axes[0]
    assert [bar.get_width() for bar in axes.patches] == pytest.approx(FIRST["weight"].tolist())
    (left, _), (right, _) = axes.collections[0].get_segments()[0]
    assert (left, right) == pytest.approx(FIRST["weight"].iloc[0] + np.array([-0.02, 0.02]))


def test_a_long_waterfall_still_ends_at_the_sum():
    rows = PREDICTED.query("id == 2 and method == 'shap'")
    axes = plots.waterfall(rows, 0.3).axes[0]
    last = axes.patches[-1]
    assert last.get_x() + last.get_width() == pytest.approx(0.3 + rows["weight"].sum())
    assert f"{len(rows) - 14} other words" in get_texts(axes)


def test_the_ranking_has_a_panel_a_class_with_counts():
    ranking = make_ranking(make_tables(["ek ek do teen"], methods=["shap"])[1])
    panels = plots.ranking(ranking, top=2).axes
    for axes, label in zip(panels, CLASSES, strict=True):
        best = ranking[ranking["label"] == label].head(2)
        displayed = [text.get_text().replace("\u200e", "") for text in axes.get_yticklabels()]
        assert displayed == [f"{word} ({2 if word == 'ek' else 1})" for word in best["word"]]


def test_figure1_draws_and_captions_the_selected_rows():
    figure = plots.figure1(
        SCORES, split="validation", metrics=["model", "vocabulary"], methods=["shap"], caption="Hi."
    )
    for axes, metric in zip(figure.axes, ["model", "vocabulary"], strict=True):
        rows = SCORES[SCORES["metric"] == metric].query("split == 'validation' & method == 'shap'")
        (line,) = axes.lines
        assert line.get_xydata().tolist() == rows[["n", "value"]].to_numpy().tolist()
        bars = [segment[:, 1].tolist() for segment in axes.collections[0].get_segments()]
        assert bars == rows[["low", "high"]].to_numpy().tolist()
    assert figure.get_supxlabel().startswith("Validation split, 30 sentences.")
    assert figure.get_supxlabel().endswith("Hi.")


def test_intervals_put_each_value_in_its_row_and_panel():
    table = SCORES.query("n == 3 and method in ['shap', 'random']")
    figure = plots.intervals(table, y="metric", by="method", panel="split", xlabel="x", reference=0)
    rows = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    rendered = {
        (axes.get_title("left"), rows[round(y)], x)
        for axes in figure.axes
        for line in axes.lines[:2]
        for x, y in line.get_xydata()
    }
    assert rendered == set(zip(table["split"], table["metric"], table["value"], strict=True))
    assert figure.axes[0].lines[0].get_color() == style.METHOD_STYLES["shap"][0]


def test_saving_is_reproducible(tmp_path):
    first, second = (plots.figure1(SCORES, metrics=["model"], caption="हिंदी") for _ in range(2))
    render_png(second)  # Having been shown changes nothing.
    plots.save(first, tmp_path / "new" / "a.1")
    plots.save(second, tmp_path / "b")
    for kind in "png", "pdf":
        assert (tmp_path / f"new/a.1.{kind}").read_bytes() == (tmp_path / f"b.{kind}").read_bytes()


@pytest.mark.parametrize(
    ("plot", "cause"),
    [
        (lambda: plots.bars(WEIGHTS), "one id at a time"),
        (lambda: plots.sentence(FIRST.assign(weight=np.nan)), "'yaar' in text 0 is nan"),
        (lambda: plots.bars(truncate_words(FIRST, 0)), "every word is truncated"),
        (lambda: plots.interactions(PAIRS, WEIGHTS), "differ in the words of id 0"),
        (lambda: plots.waterfall(FIRST, 0), "one method at a time"),
        (lambda: plots.bars(WEIGHTS[:0]), "empty"),
        (lambda: plots.sentence(pd.concat([WEIGHTS] * 10)), "fewer sentences"),
        (lambda: plots.figure1(SCORES, split="dev"), "split 'dev'"),
        (lambda: plots.intervals(SCORES, y="metric", xlabel=""), "share a metric"),
    ],
)
def test_invalid_tables_raise_input_error(plot, cause):
    with pytest.raises(InputError, match=cause):
        plot()


def list_words_left_to_right(figure):
    words = [text for text in figure.axes[0].texts if text.get_size() > 10]
    return [text.get_text() for text in sorted(words, key=lambda text: text.get_position()[0])]


def test_right_to_left_text_keeps_embedded_english_in_order():
    weights = make_tables([URDU], methods=["shap"], classes=["negative"])[1]
    expected = [fonts.render_text(word) for word in URDU_LEFT_TO_RIGHT]
    assert list_words_left_to_right(plots.sentence(weights)) == expected
    assert list_words_left_to_right(plots.interactions(make_interactions(URDU, {}))) == expected


def test_truncated_words_are_marked_and_have_no_bar():
    weights = truncate_words(FIRST.query("method == 'shap'"), 10)
    assert get_texts(plots.sentence(weights)).count("not read") == 3
    for figure in plots.bars(weights), plots.waterfall(weights, 0):
        widths = [bar.get_width() for bar in figure.axes[0].patches]
        assert widths == pytest.approx(weights["weight"].dropna().tolist())
        assert "3 words not read" in figure.get_supxlabel()


def test_words_within_two_standard_errors_are_grey():
    weights = FIRST[:3].assign(weight=[0.019, 0.021, 0.001], stderr=[0.01, 0.01, np.nan])
    words = [text for text in plots.sentence(weights).axes[0].texts if text.get_size() > 10]
    assert [word.get_color() == sentences.INSIGNIFICANT for word in words] == [True, False, False]


def test_arcs_join_the_strongest_pairs():
    (axes,) = plots.interactions(PAIRS, top=3).axes
    centres = {text.get_text(): text.get_position()[0] for text in axes.texts}
    arcs = {to_hex(p.get_edgecolor()).upper(): p for p in axes.patches if isinstance(p, Arc)}
    expected = {
        sentences.POSITIVE_ARC: ("accha", "nahi"),
        sentences.NEGATIVE_ARC: ("phone", "hai"),
        sentences.INSIGNIFICANT: ("phone", "accha"),
    }
    assert arcs.keys() == expected.keys()
    for colour, (left, right) in expected.items():
        ends = arcs[colour].center[0] + np.array([-0.5, 0.5]) * arcs[colour].width
        assert ends == pytest.approx([centres[left], centres[right]], abs=2.1)
    assert arcs[sentences.NEGATIVE_ARC].height > arcs[sentences.POSITIVE_ARC].height


def test_a_long_sentence_elides_the_words_outside_its_pairs():
    pairs = make_interactions(" ".join(f"w{i}" for i in range(30)), {(4, 20): 1})
    figure = plots.interactions(pairs, top=1)
    assert list_words_left_to_right(figure) == ["…", "w4", "…", "w20", "…"]


def test_figure1_accepts_custom_methods_negative_values_and_metrics_without_n():
    curves = SCORES.query("split == 'test' and method == 'shap' and metric == 'sentence'")
    curves = curves.drop(columns=["split", "cohort"]).assign(method="_mine")
    curves[["value", "low", "high"]] -= 2
    extra = curves[:1].assign(metric="auprc", n=pd.NA, value=0.4, low=0.3, high=0.5)
    table = pd.concat([curves, extra]).astype({"n": "Int64"})
    figure = plots.figure1(table)
    (axes,) = figure.axes
    assert axes.lines[0].get_ydata().tolist() == curves["value"].tolist()
    assert axes.get_ylim()[0] < curves["low"].min() < 0
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["_mine"]
    axes = plots.figure1(table, metrics=["sentence", "auprc"]).axes[1]
    assert (axes.get_title("left"), axes.lines[0].get_ydata().tolist()) == ("(b) AUPRC", [0.4])


def test_twenty_custom_methods_get_distinct_styles():
    styles = style.assign_line_styles(["lime", "shap", *map(str, range(20))])
    assert len({tuple(properties.values()) for properties in styles.values()}) == 22
