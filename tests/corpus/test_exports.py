"""Files as other programs export them. All texts are model-written."""

import csv
import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from excode_utils.corpus import load_corpus
from excode_utils.errors import InputError

CASES = Path(__file__).with_name("cases")
SECOND_TEXT = "khana accha nahi tha, service bhi slow"


@pytest.fixture
def load_content(tmp_path):
    def load(content, name="data.csv", **options):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return load_corpus(tmp_path / name, **options)

    return load


@pytest.mark.parametrize(
    ("name", "options", "row_count", "class_count", "second_text"),
    [
        ("multiline.tsv", {}, 3, 3, 'usne kaha "bekaar"'),
        ("multiline.csv", {}, 3, 3, "bekaar battery"),
        ("x_archive.json", {}, 2, 0, "bekaar khana"),
        ("x_v2.json", {}, 12, 0, f"{SECOND_TEXT} <3 & bye"),
        ("x_v1.jsonl", {}, 12, 0, f"{SECOND_TEXT} <3 & bye"),
        ("pandas_default.json", {}, 12, 3, SECOND_TEXT),
        ("forms.csv", {"text_column": 3, "label_column": 4}, 12, 3, SECOND_TEXT),
        ("forms.csv", {}, 12, 3, SECOND_TEXT),
        ("category.csv", {"label_column": "airline_sentiment"}, 3, 2, "bekaar khana"),
        ("tweet_id.csv", {}, 12, 3, SECOND_TEXT),
        ("bad_byte.csv", {}, 3, 2, "बेकार खाना"),
        ("conll_meta_word.txt", {}, 3, 3, "que boring"),
        ("label_space_or_underscore.csv", {}, 8, 4, "pattu ok aanu"),
        ("note_in_trailing_column.csv", {}, 8, 3, "service bekar thi"),
        (
            "note_in_trailing_column.csv",
            {"text_column": 1, "label_column": 2},
            8,
            3,
            "service bekar thi",
        ),
    ],
)
def test_case_files(name, options, row_count, class_count, second_text):
    corpus = load_corpus(CASES / name, **options)
    assert (len(corpus), corpus.label.nunique(), corpus.text[1]) == (
        row_count,
        class_count,
        second_text,
    )
    assert corpus.attrs["notes"][0].startswith("columns: text is ")


def test_invalid_byte_leaves_labels_intact_and_is_located():
    corpus = load_corpus(CASES / "bad_byte.csv")
    assert set(corpus.label) == {"सकारात्मक", "नकारात्मक"}
    assert "line 2" in " ".join(corpus.attrs["notes"])


def test_conll_word_meta_is_part_of_the_text():
    assert load_corpus(CASES / "conll_meta_word.txt").text[0] == "mi meta es running"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ((CASES / "category.csv").read_text(), "'category'.*'airline_sentiment'"),
        ("text,class,mood\nek do,economy,positive\n", "'class'.*'mood'"),
        ("text,target,review_label\nek do,phone,1\n", "'target'.*'review_label'"),
        ("text,extended_tweet.full_text\nek d…,ek do\n", "'text'.*full_text"),
        ("review,review_text\nMast,phone bahut mast hai\n", "'review'.*'review_text'"),
    ],
)
def test_competing_columns_raise(load_content, content, message):
    with pytest.raises(InputError, match=message):
        load_content(content)


@pytest.mark.parametrize(
    "content",
    [
        "text,label,label_text\nek do,1,positive\nteen,0,negative\n",
        "text,label,product_category\nek do,1,phone\nteen,0,tv\n",
        "tweet,clean_text,label\nek do,ek,1\nteen,teen,0\n",
        "comment,comment_text,label\nhttps://example.org/a,ek do,1\nhttps://example.org/b,teen,0\n",
        "Submitted at,Tell us about your meal,Rate it from 0 to 1\n"
        "1/2/2026 9:00,ek do,1\n1/3/2026 9:05,teen,0\n",
    ],
)
def test_unambiguous_columns_are_selected(load_content, content):
    options = {"label_column": 3} if content.startswith("Submitted") else {}
    corpus = load_content(content, **options)
    assert corpus[["text", "label"]].to_numpy().tolist() == [["ek do", "1"], ["teen", "0"]]


@given(
    st.lists(st.text('a5 ,;"\n', max_size=10).map("x{}y".format), min_size=1, max_size=6),
    st.sampled_from(",;"),
)
def test_valid_csv_is_read_exactly(tmp_path_factory, texts, delimiter):
    texts = [*texts, f"camera{delimiter}5\nbattery{delimiter}5\ntheek"]
    path = tmp_path_factory.getbasetemp() / "valid.csv"
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(
            [("text", "label"), *((t, 5) for t in texts)]
        )
    assert load_corpus(path).text.tolist() == texts


def test_youtube_comment_threads(load_content):
    def build_thread(comment_id, text):
        snippet = {"textDisplay": text.replace("'", "&#39;"), "textOriginal": text}
        comment = {"id": comment_id, "snippet": snippet}
        return {"id": comment_id, "snippet": {"videoId": "v", "topLevelComment": comment}}

    page = {
        "pageInfo": {"totalResults": 2},
        "items": [build_thread("Ua", "it's mast"), build_thread("Ub", "bekaar")],
    }
    corpus = load_content(page, "page.json", keep_columns=True)
    assert corpus[["text", "source_id"]].to_numpy().tolist() == [
        ["it's mast", "Ua"],
        ["bekaar", "Ub"],
    ]


def test_x_pages_retweets_and_long_posts(load_content):
    original = {"text": "ek d…", "extended_tweet": {"full_text": "ek do teen"}}
    pages = [
        {"data": [{"id": "1", "text": "lamba…", "note_tweet": {"text": "lamba post"}}]},
        {
            "data": [{"id": "2", "text": "a &amp; b"}],
            "includes": {"users": [{"id": "9"}]},
            "meta": {"result_count": 1},
        },
        {"id_str": "3", "text": "RT @a: ek…", "retweeted_status": original},
    ]
    corpus = load_content("\n".join(map(json.dumps, pages)), "pages.jsonl")
    assert corpus.text.tolist() == ["lamba post", "a & b", "RT @a: ek do teen"]


def test_x_archive_script(load_content):
    content = "window.YTD.tweets.part0 = " + (CASES / "x_archive.json").read_text()
    assert load_content(content, "tweets.js").text.tolist() == ["mast movie", "bekaar khana"]


def test_entities_in_other_json_are_preserved(load_content):
    assert load_content([{"text": "a &amp; b"}], "data.json").text[0] == "a &amp; b"


def test_id_column_is_not_the_label(load_content):
    corpus = load_content("id,body\na1,ek do\na2,teen char\n", keep_columns=True)
    assert corpus.label.isna().all()
    assert corpus.source_id.tolist() == ["a1", "a2"]


def test_delimiter_is_detected_despite_stray_quotes(load_content):
    assert load_content('"ek do" ji;a\n"teen" ji;b\n').label.tolist() == ["a", "b"]


def test_label_prefixes_are_rejected():
    with pytest.raises(InputError, match="not supported"):
        load_corpus(CASES / "label_prefix_with_tag_lines.txt")


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
def test_pandas_orientations_keep_row_order_and_ids(load_content, orient):
    texts, ids = [f"ek {i}" for i in range(12)], [10**18 + i for i in range(12)]
    content = pd.DataFrame({"id": ids, "text": texts}).to_json(orient=orient)
    corpus = load_content(content, "data.json", keep_columns=True)
    assert (corpus.text.tolist(), corpus.source_id.tolist()) == (texts, list(map(str, ids)))


def test_source_id_is_the_spreadsheet_row_number(load_content):
    content = 'Title\ntext,label,city\n"ek\ndo",a,Pune\n\n,b,Goa\nteen,b,007\n'
    corpus = load_content(content, keep_columns=True)
    assert list(corpus) == ["id", "split", "text", "label", "source_id", "city"]
    assert corpus[["source_id", "city"]].to_numpy().tolist() == [["3", "Pune"], ["6", "007"]]
    pd.testing.assert_frame_equal(corpus.iloc[:, :4], load_content(content))
    assert not corpus.attrs["has_splits"]


def test_id_column_and_reserved_names(load_content):
    content = "id,sku,text,weight,source_weight,note,note\n007,A1,ek do,2kg,x,y,z\n"
    assert load_content(content, keep_columns=True).source_id[0] == "007"
    assert list(load_content(content, id_column="sku")) == [
        "id",
        "split",
        "text",
        "label",
        "source_id",
    ]
    assert load_content(content, id_column="sku", keep_columns=True).iloc[0, 4:].to_dict() == {
        "source_id": "A1",
        "source_source_id": "007",
        "source_source_weight": "2kg",
        "source_weight": "x",
        "note": "y",
        "source_note": "z",
    }


def test_long_integer_ids_keep_every_digit(load_content, tmp_path):
    records = [
        {"id": 1700000000000000001, "post": {"text": "ek do"}},
        {"id": None, "post": {"text": "teen"}},
    ]
    pyarrow.parquet.write_table(pa.Table.from_pylist(records), tmp_path / "data.parquet")
    for corpus in (
        load_content(records, "data.json", keep_columns=True),
        load_corpus(tmp_path / "data.parquet", keep_columns=True),
    ):
        assert corpus.source_id.tolist() == ["1700000000000000001", ""]
        assert corpus.text.tolist() == ["ek do", "teen"]


@pytest.mark.parametrize("name", ["sample", "contrast"])
def test_bundled_sets_use_the_corpus_id(name):
    corpus = load_corpus(name, keep_columns=True)
    assert corpus.source_id.tolist() == list(map(str, corpus.id))
    assert corpus.attrs["has_splits"]


@pytest.mark.parametrize("name", ["forms.csv", "x_v2.json"])
def test_markdown_code_fence_is_ignored(load_content, name):
    corpus = load_content(f"```text\n{(CASES / name).read_text().strip()}\n```\n", name)
    pd.testing.assert_frame_equal(corpus, load_corpus(CASES / name))


def test_the_list_with_texts_is_selected(load_content):
    video = {"title": "Trailer", "formats": [{"ext": "mp4"}], "comments": [{"text": "mast hai"}]}
    assert load_content(video, "info.json").text.tolist() == ["mast hai"]


def test_possible_header_is_reported_and_can_be_named(load_content):
    rows = "".join(f"khana {i},khush\nchai {i},udaas\n" for i in range(6))
    content = f"Tell us about your meal,Mood\n{rows}"
    assert "only the first row has the label 'Mood'" in " ".join(
        load_content(content).attrs["notes"]
    )
    assert set(load_content(content, label_column="Mood").label) == {"khush", "udaas"}


def test_single_nested_record_is_one_row(load_content):
    record = {"tweet": {"id_str": "1", "full_text": "mast hai"}}
    assert load_content(record, "one.jsonl").text.tolist() == ["mast hai"]


def test_short_texts_are_not_tag_lines(load_content):
    texts = ["hello there", "love u", "nice one", "ok en"]
    assert load_content("\n".join(texts), "texts.txt").text.tolist() == texts
