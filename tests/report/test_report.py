import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect
from support.browser import launch_chromium
from support.shown import (
    TEXTS,
    URDU,
    URDU_LEFT_TO_RIGHT,
    make_interactions,
    make_ranking,
    make_tables,
    truncate_words,
)

from excode_utils.errors import InputError
from excode_utils.export import write_weights
from excode_utils.report import Finding, Section, write_report

MARKUP = "</script></title><!--<script><img src=x onerror=window.ran=1>{{ 7*7 }}"


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A page on which any script error, blocked resource or outside request fails the test."""
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or errors.append(r.url))
    yield page
    page.close()
    assert not errors


@pytest.fixture
def open_report(page, tmp_path):
    def open_report(sentences, weights, title="Study", **parts):
        path = tmp_path / "report.html"
        write_report(path, title=title, sentences=sentences, weights=weights, **parts)
        page.goto(path.as_uri())

    return open_report


def get_match_count(page):
    return int(page.inner_text("#count").split()[0].replace(",", ""))


def test_filters_agree_with_pandas_on_many_sentences(page, open_report):
    random = np.random.default_rng(0)
    words = ["Accha", "acchai", "nahi", "नहीं", "tha", "movie", "😂", "yaar"]
    sentences, weights = make_tables([" ".join(random.choice(words, 4)) for _ in range(600)])
    open_report(sentences, weights)
    assert (get_match_count(page), page.locator("article").count()) == (600, 25)
    page.click("#next")
    assert "#25" in page.locator("article").first.inner_text()

    predicted = weights.query("label == predicted").sort_values("weight")
    tops = predicted.groupby(["id", "method"])["position"].last().unstack()
    text, expected = sentences["text"].str, True
    for action, rule in [
        (lambda: page.check("[name=disagree]"), tops["lime"] != tops["shap"]),
        (lambda: page.check("[name=mistake]"), sentences["label"] != sentences["predicted"]),
        (lambda: page.fill("[name=search]", "ACCH"), text.contains("cch")),
        (lambda: page.fill("[name=search]", '"accha"'), text.contains("Accha")),
        (lambda: page.fill("[name=search]", '"accha" नहीं'), text.contains("नहीं")),
        (lambda: page.select_option("[name=split]", "test"), sentences["split"] == "test"),
        (lambda: page.select_option("[name=label]", "neutral"), sentences["label"] == "neutral"),
    ]:
        action()
        expected = rule & expected
        assert get_match_count(page) == expected.sum() > 0
    page.select_option("[name=order]", "least confident first")
    least_confident_id = sentences["confidence"][expected].idxmin()
    assert page.locator(".permalink").first.inner_text() == f"test · #{least_confident_id}"


def list_texts(page):
    return page.locator("article p").all_inner_texts()


def test_markup_is_escaped_everywhere(page, open_report):
    sentences, weights = make_tables([MARKUP, *TEXTS], classes=[MARKUP, "b"])
    table, terms = pd.DataFrame({MARKUP: [MARKUP]}), {MARKUP: MARKUP}
    open_report(
        sentences.assign(**{MARKUP: MARKUP}),
        weights,
        title=MARKUP,
        facts=terms,
        sections=[Section(MARKUP, MARKUP, table=table, result=MARKUP, terms=terms)],
        ranking=make_ranking(weights).assign(word=MARKUP),
        summary=[Finding(MARKUP, MARKUP)],
        model_name=MARKUP,
    )
    assert page.locator("img").count() == 0
    assert page.title() == MARKUP
    selectors = ["h1", "dd", "caption", "article p", "#summary p", ".metadata b", ".top-words a"]
    for selector in selectors + [f"#section-1 {tag}" for tag in ("h3", "th", "td", "dt", "p")]:
        assert page.locator(selector).first.text_content() == MARKUP
    assert page.inner_text("article .cells") == f"{MARKUP}: {MARKUP}"


def test_sections_are_grouped_into_parts_without_empty_or_repeated_ones(
    page, open_report, tmp_path
):
    Image.new("RGB", (60, 30)).save(tmp_path / "figure.png")
    scores = pd.DataFrame({"macro_f1": [0.51234, np.nan], "n": [3, 4]}, index=["ours", "other"])
    sections = [
        Section("Scores", "", table=scores),
        Section("Plot", "", str(tmp_path / "figure.png"), part="paper"),
        Section("Repeated", "", table=scores.copy(), part="paper"),
        Section("No rows", "A description.", table=scores[:0], part="faithfulness"),
        Section("Nothing"),
    ]
    summary = [Finding("Claims", "Two hold.", "good", "paper"), Finding("A", "B", part="words")]
    open_report(
        *make_tables(), sections=sections, summary=summary, model_name="m", scale="log-odds"
    )
    parts = ["Errors", "Sentences", "The paper", "More results"]
    assert page.locator("h2").all_inner_texts() == parts
    assert page.locator("nav a").all_inner_texts() == ["Summary", *parts]
    assert page.locator("h3").all_inner_texts() == ["Confusion matrix", "Plot", "Scores"]
    assert page.locator(".metadata b").all_inner_texts() == ["m", "3", "3", "log-odds"]
    assert page.locator("#section-1 table").is_hidden()
    page.click("#section-1 summary")
    cells = page.locator("#section-1 td").all_inner_texts()
    assert cells == ["ours", "0.512", "3", "other", "–", "4"]
    assert page.locator("img").evaluate("image => image.naturalWidth") == 60
    page.locator("#summary a").click()  # Strict mode: the finding of an absent part has no link.
    assert 0 <= page.locator("#paper").bounding_box()["y"] < page.viewport_size["height"] / 2


def test_a_table_downloads_completely_and_without_formulas(page, open_report):
    table = pd.DataFrame({"word": ["=1+1", "अच्छा"] * 150, "weight": np.arange(300) / -7})
    open_report(*make_tables(), sections=[Section("My words", table=table)])
    with page.expect_download() as download:
        page.click("#section-1 .download")
    assert download.value.suggested_filename == "my_words.csv"
    expected = table.replace("=1+1", "'=1+1")
    pd.testing.assert_frame_equal(pd.read_csv(download.value.path()), expected)


def test_matrix_cells_top_words_and_pairs_link_to_their_sentences(page, open_report):
    sentences, weights = make_tables(["Mast movie", "mastana", "bakwas", "accha nahi"])
    ranking = make_ranking(weights.assign(word=weights["word"].str.casefold()))
    pairs = make_interactions("accha nahi", {(0, 1): 0.3}, text_id=3)
    open_report(sentences, weights, ranking=ranking, interactions=pairs)
    assert "1 of 4 labelled sentences" in page.inner_text("#confusion .result")
    page.click(".matrix tr:has(th[scope=row]:text('neutral')) td:last-child a")
    assert list_texts(page) == ["bakwas"]
    page.get_by_role("link", name="mast", exact=True).first.click()
    assert list_texts(page) == ["Mast movie"]
    page.click(".pairs a")
    assert list_texts(page) == ["accha nahi"]


def test_search_finds_phrases_typographic_quotes_and_ids(page, open_report):
    texts = ["accha nahi hai.", "hai nahi", "nahi  hai", "nahi hain", "it’s ok (a+b)"]
    sentences, weights = make_tables(texts)
    open_report(sentences.assign(source_id=["A-7", "B 8", "x", "y", "z"]), weights.query("id == 2"))
    for query, expected in {
        "nahi hai": [0, 1, 2, 3],
        '"nahi hai"': [0, 2],
        "“NAHI hai” acch": [0],
        "‘nahi hai’": [0, 2],
        '"hai': [0, 1, 2, 3],
        "it's": [4],
        '"(a+b)"': [4],
        "a-7": [0],
        "B 8": [1],
        "#3": [3],
        "4": [4],
    }.items():
        page.fill("[name=search]", query)
        assert list_texts(page) == [texts[index] for index in expected], query


def test_filters_and_sentence_links_survive_reload_and_back(page, open_report):
    sentences, weights = make_tables([f"nahi {i}" if i % 3 else "mast" for i in range(60)])
    open_report(sentences, weights.query("id < 5"))
    is_match = sentences["text"].str.contains("nahi")
    mistakes = sentences["text"][is_match & (sentences["label"] != sentences["predicted"])].tolist()
    page.locator("[name=search]").press_sequentially("nahi")
    page.check("[name=mistake]")
    page.click("nav a:text('Errors')")
    page.reload()
    assert (get_match_count(page), list_texts(page)) == (len(mistakes), mistakes[:25])
    assert page.input_value("[name=search]") == "nahi"
    page.locator(".permalink").nth(3).click()
    page.reload()
    assert list_texts(page) == [mistakes[3]]
    for expected in len(mistakes), len(mistakes), is_match.sum(), 60:
        page.go_back()
        expect(page.locator("#count")).to_have_text(f"{expected} of 60 sentences")
    assert not page.is_checked("[name=mistake]")


def test_user_columns_are_shown_and_filterable(page, open_report):
    sentences, weights = make_tables(["a"] * 40)
    columns = {
        "shop": ["x", "y", None, "x"] * 10,
        "price": range(40),
        "user": [f"u{i}" for i in range(40)],
    }
    open_report(sentences.assign(**columns), weights)
    assert page.locator(".cells span").all_inner_texts()[:3] == ["shop: x", "price: 0", "user: u0"]
    page.select_option("[name='column.shop']", "(empty)")
    assert get_match_count(page) == 10
    page.fill("[name='min.price']", "20")
    assert get_match_count(page) == 5
    page.fill("[name='column.user']", "U3")
    assert get_match_count(page) == 3


def read_weights(locator):
    return [float(text.replace("−", "-")) for text in locator.locator("small").all_inner_texts()]


def test_each_text_shows_its_own_weights_for_any_class(page, open_report):
    sentences, weights = make_tables(["ek do", "teen char", "panch"], methods=["shap"])
    open_report(sentences.assign(id=[2, 0, 1]), weights)
    page.select_option("[name=class]", "positive")
    for row, article in enumerate(page.locator("article").all()):
        expected = weights[(weights["id"] == row) & (weights["label"] == "positive")]
        assert article.locator("bdi").all_inner_texts() == expected["word"].tolist()
        assert read_weights(article) == pytest.approx(expected["weight"].tolist(), abs=0.005)


def test_printing_includes_every_match(page, open_report):
    open_report(*make_tables(["a"] * 60))
    page.select_option("[name=split]", "test")
    page.evaluate("addEventListener('beforeprint', () => window.printed = list.children.length)")
    page.pdf()
    assert page.evaluate("printed") == 30
    expect(page.locator("article")).to_have_count(25)


def test_strongest_insignificant_and_truncated_words(page, open_report):
    sentences, weights = make_tables(["a b c"], methods=["shap"], classes=["only"])
    # A weight whose percentage of itself exceeds 100 through floating-point error.
    strongest = next(w / 1000 for w in range(100, 1000) if 100 * (w / 1000) / (w / 1000) > 100)
    open_report(sentences, truncate_words(weights.assign(weight=[strongest, 0.015, 0]), 2))
    words = page.locator("article .excode-word")
    assert words.first.evaluate("node => node.style.getPropertyValue('--strength')") == "100%"
    assert page.locator(".insignificant bdi").all_inner_texts() == ["b"]
    assert page.locator(".truncated").inner_text().split() == ["c", "not", "read"]


def test_right_to_left_words_and_arcs(page, open_report):
    pairs = make_interactions(URDU, {(1, 5): -0.4})
    open_report(*make_tables([URDU], methods=["shap"]), interactions=pairs)

    def get_centres(selector):
        boxes = {node.inner_text(): node.bounding_box() for node in page.locator(selector).all()}
        return {word: box["x"] + box["width"] / 2 for word, box in boxes.items()}

    for selector in ".excode-line bdi", ".excode-arcs bdi":
        centres = get_centres(selector)
        assert sorted(centres, key=centres.get) == URDU_LEFT_TO_RIGHT
    box = page.locator(".excode-arc.away").bounding_box()
    expected = [centres["نہیں"], centres["یہ"]]
    assert [box["x"], box["x"] + box["width"]] == pytest.approx(expected, abs=3)
    assert page.locator(".excode-arc.insignificant").count() == 4


def test_the_exported_page_needs_no_labels_second_method_or_words(page, tmp_path):
    sentences, weights = make_tables(["", "ek do"], methods=["shap"], classes=[0, 1])
    write_weights(weights, sentences.drop(columns=["label", "split"]), tmp_path / "w.html")
    page.goto((tmp_path / "w.html").as_uri())
    assert "no words" in page.locator("article").first.inner_text()
    numbers = read_weights(page.locator("#list"))
    assert numbers == pytest.approx(weights.query("label == 1")["weight"].tolist(), abs=0.005)
    for name in "mistake", "disagree", "label", "split":
        assert page.locator(f"[name={name}]").is_hidden()


def test_numbered_classes_with_a_missing_label(page, open_report):
    sentences, weights = make_tables(["a", "b", "c"], classes=[0, 1])
    open_report(sentences.assign(label=[0, np.nan, 1]), weights)
    page.check("[name=mistake]")
    assert page.locator("article p").all_inner_texts() == ["c"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_word_colours_have_enough_contrast_on_a_phone(page, open_report, scheme):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": 360, "height": 700})
    sentences, weights = make_tables(["a " + "b" * 300], methods=["shap"], classes=["only"])
    open_report(sentences, weights.assign(weight=[1, -1]))
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    colour_script = """node => ['color', 'backgroundColor'].map(part => {
        const context = new OffscreenCanvas(1, 1).getContext('2d');
        context.fillStyle = getComputedStyle(node)[part];
        context.fillRect(0, 0, 1, 1);
        return [...context.getImageData(0, 0, 1, 1).data].slice(0, 3);
    })"""
    for index in 0, 1:
        colours = np.array(page.locator("article .excode-word").nth(index).evaluate(colour_script))
        # WCAG 2's luminance, and its least contrast for small text.
        foreground, background = ((colours / 255 + 0.055) / 1.055) ** 2.4 @ [
            0.2126,
            0.7152,
            0.0722,
        ] + 0.05
        assert (foreground / background if scheme == "dark" else background / foreground) > 4.5


def test_an_input_error_leaves_the_existing_file(tmp_path):
    path = tmp_path / "report.html"
    path.write_text("old")
    sentences, weights = make_tables()
    with pytest.raises(InputError, match="id 0"):
        write_report(path, title="", sentences=sentences.assign(id=0), weights=weights)
    missing = [Section("", "", tmp_path / "gone.png")]
    with pytest.raises(InputError, match=r"gone\.png"):
        write_report(path, title="", sentences=sentences, weights=weights, sections=missing)
    assert path.read_text() == "old"


def test_an_unknown_part_or_status_is_an_error():
    with pytest.raises(InputError, match="`part` must be one of"):
        Section("Title", part="error")
    with pytest.raises(InputError, match="`status` must be one of"):
        Finding("Title", "Text.", "bad")
