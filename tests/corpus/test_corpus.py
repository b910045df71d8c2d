import csv
import io
import json
import subprocess
import sys

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from excode_utils.corpus import load_corpus, table
from excode_utils.corpus.normalization import normalize_label
from excode_utils.errors import InputError

ROWS = [
    ("yaar ye movie acchi thi", "positive"),
    ("bakwas, bilkul; bekaar", "negative"),
    ("NA", "neutral"),
    ('usne kaha "wah" aur gaya', "positive"),
    ("खाना ठीक था 😀", "neutral"),
    ("=) paisa barbaad", "negative"),
]
FRAME = pd.DataFrame(ROWS, columns=["Tweet", "Sentiment"])
CSV = FRAME.to_csv(index=False, lineterminator="\n")
RAW = "".join(f"{text}\t{label}\n" for text, label in ROWS)


@pytest.fixture
def load_content(tmp_path):
    def load_content(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_corpus(path, **options)

    return load_content


def get_pairs(corpus):
    return list(zip(corpus.text, corpus.label.fillna(""), strict=True))


def get_notes(corpus):
    return "\n".join(corpus.attrs["notes"])


def build_workbook(**sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


FILE_VARIANTS = {
    "plain.csv": CSV,
    "bom-crlf.csv": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "semicolons.csv": FRAME.to_csv(index=False, sep=";"),
    "hint.csv": "sep=|\n" + FRAME.to_csv(index=False, sep="|"),
    "index-swapped.csv": FRAME[["Sentiment", "Tweet"]].to_csv(),
    "all-quoted.csv": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "title.csv": "Tweets\nExported on,Monday\n,\n" + CSV + "\n\n",
    "loose-names.csv": CSV.replace("Tweet,Sentiment", "full_text,airline_sentiment"),
    "unknown-names.csv": CSV.replace("Tweet,Sentiment", "vakya,bhavna"),
    "margin-note.csv": CSV.replace("Sentiment", "Sentiment,,").replace("ive\n", "ive,,check\n"),
    "headerless.csv": FRAME.to_csv(index=False, header=False),
    "headerless-semicolons.csv": FRAME.to_csv(index=False, header=False, sep=";"),
    "excel-unicode.txt": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "raw.txt": RAW,
    "raw-ids.tsv": "".join(f"t{i}\t{label}\t{text}\n" for i, (text, label) in enumerate(ROWS)),
    "lines.jsonl": FRAME.to_json(orient="records", lines=True),
    "array.json": FRAME.to_json(orient="records", indent=2),
    **{
        f"{orient}.json": FRAME.to_json(orient=orient)
        for orient in ("columns", "index", "split", "table")
    },
    "lists.json": json.dumps(FRAME.to_dict("list")),
    "wrapped.json": json.dumps({"result": {"reviews": FRAME.to_dict("records")}, "count": 6}),
    "pandas-default-names.csv": pd.DataFrame(ROWS).to_csv(),
    "columns.parquet": FRAME.to_parquet(),
    "book.xlsx": build_workbook(about=[["Read me"]], tweets=[["Title"], [], list(FRAME), *ROWS]),
    "conll.txt": "".join(
        f"meta\t{i}\t{label}\r\n" + "".join(f"{word}\tHin\r\n" for word in text.split()) + "\r\n"
        for i, (text, label) in enumerate(ROWS)
    ),
}


@pytest.mark.parametrize("name", FILE_VARIANTS)
def test_file_variants_load_identically(load_content, name):
    corpus = load_content(FILE_VARIANTS[name], name)
    assert get_pairs(corpus) == ROWS
    assert list(corpus) == ["id", "split", "text", "label"]
    assert list(corpus.id) == list(range(len(ROWS)))


@settings(max_examples=150)
@given(
    st.lists(st.text('ab ,;"\n\u2028क', max_size=12).map("x{}y".format), min_size=1, max_size=8),
    st.sampled_from(",;\t"),
    st.booleans(),
)
def test_csv_writer_round_trip(tmp_path_factory, texts, separator, label_first):
    rows = [(text, f"class{i % 2}") for i, text in enumerate(texts)]
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        written = [row[:: -1 if label_first else 1] for row in [("text", "label"), *rows]]
        csv.writer(file, delimiter=separator).writerows(written)
    assert get_pairs(load_corpus(path)) == rows


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("last", ['band hua"', '"wah" bola', "kuch nahi"])
def test_stray_quotes_do_not_merge_rows(load_content, separator, order, last):
    rows = [("ek", "a"), ('"khula hai', "a"), ("beech mein", "b"), (last, "b"), ("do", "b")]
    lines = [separator.join(row[::order]) for row in [("text", "label"), *rows]]
    corpus = load_content("\n".join(lines))
    assert get_pairs(corpus) == rows
    assert ("stray quotes, kept as text (from line 3)" in get_notes(corpus)) == (separator != "\t")


@pytest.mark.parametrize("labels", [("positive", "negative"), ("0", "1")])
def test_distant_stray_quotes_do_not_merge_rows(load_content, labels):
    texts = ["ek", "do", '"khula, hai', *(f"beech {i}" for i in range(20)), 'band hua"', "teen"]
    rows = [(text, labels[i % 2]) for i, text in enumerate(texts)]
    content = "".join(f"{i},{text},{label}\n" for i, (text, label) in enumerate(rows))
    assert get_pairs(load_content("id,text,label\n" + content)) == rows


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ('text,label\nek,0\ndo,1\n"teen,0\nchar",1\n', "teen,0\nchar"),
        ('text,label\n"ek, do",a\nkal,b\n"teen,a\nchar",b\n', "teen,a\nchar"),
        ('user,text,label\nraj,ek,a\nraj,do,b\nraj,"x, y\nz, w",a\n', "x, y\nz, w"),
    ],
    ids=["numeric labels", "other quoted cells", "known values in different columns"],
)
def test_ambiguous_quotes_follow_the_standard_and_name_the_lines(load_content, content, text):
    corpus = load_content(content)
    assert list(corpus.text[2:]) == [text]
    assert "multi-line rows (lines 4-5): 1" in get_notes(corpus)


def test_unquoted_commas_are_rejoined_when_the_label_confirms_it(load_content):
    corpus = load_content("text,label\nhaan,a\narre, wah, kya,a\n")
    assert get_pairs(corpus) == [("haan", "a"), ("arre, wah, kya", "a")]
    assert "rejoined at an unquoted ',': 1" in get_notes(corpus)


@pytest.mark.parametrize("name", ["texts.txt", "texts.csv"])
@pytest.mark.parametrize("header", ["", "text\n", "tweet_text\n"])
def test_single_column_file_is_unlabelled(load_content, name, header):
    texts = ["arre, wah kya baat", "theek hai", "chalo ghar chalein"]
    corpus = load_content(header + "\n".join(texts), name)
    assert list(corpus.text) == texts
    assert corpus.label.isna().all()


def test_text_equal_to_column_name_is_not_a_header(load_content):
    corpus = load_content(RAW + "comment\tneutral\nmeta\tneutral\n", "raw.txt")
    assert get_pairs(corpus) == [*ROWS, ("comment", "neutral"), ("meta", "neutral")]


def test_skipped_rows_are_counted(load_content):
    corpus = load_content("Title\ntext,label\nek,A\n\n ,b\ntext,label\ndo,\nteen,n/a\n")
    assert get_pairs(corpus) == [("ek", "a"), ("do", ""), ("teen", "")]
    for note in ["empty rows skipped: 1", "above the header: 1", "header skipped: 1", "no text: 1"]:
        assert note in get_notes(corpus)
    assert "no label: 2" in get_notes(corpus)


def test_unread_sheets_are_counted(load_content):
    corpus = load_content(
        build_workbook(new=[list(FRAME), *ROWS], old=[list(FRAME), ROWS[0]]), "book.xlsx"
    )
    assert "sheet 'old' (read 'new'): 2" in get_notes(corpus)


def test_encoding_repairs_are_reported(load_content):
    windows = load_content("text,label\ncafé mein chai,a\n".encode("cp1252"))
    assert list(windows.text) == ["café mein chai"]
    assert "windows-1252" in get_notes(windows)
    repaired = load_content("text,label\n" + "mast 😀".encode().decode("cp1252") + ",a\n")
    assert list(repaired.text) == ["mast 😀"]
    assert "mended: 1" in get_notes(repaired)
    assert list(load_content(json.dumps({"text": "cut \ud83d"}), "cut.jsonl").text) == [
        "cut \ufffd"
    ]


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("positive", ["Positive", "positive ", "POSITIVE.", "ｐｏｓｉｔｉｖｅ", '"positive"']),
        ("1", [1, 1.0, "1", "+1", "1,00", "1e+00"]),
        ("-1", [-1, "−1.0"]),
        ("0", [0, -0.0]),
        ("10", [10, "10.0"]),
        ("0.5", [0.5, "0,50"]),
        ("none", ["None"]),
        ("", [" ", "NaN", "N/A", "#DIV/0!"]),
    ],
)
def test_normalize_label(name, spellings):
    assert {normalize_label(spelling) for spelling in spellings} == {name}


def test_options_resolve_ambiguous_columns(load_content):
    content = "text,tweet,label,sentiment,set\nek do,teen char,a,b,A\n"
    options = {}
    for role, choice in [("text", "Tweet"), ("label", 4), ("split", "none")]:
        with pytest.raises(InputError, match=f"--{role}-column"):
            load_content(content, **options)
        options[f"{role}_column"] = choice
    assert get_pairs(load_content(content, **options)) == [("teen char", "b")]


def test_unknown_column_is_not_the_label(load_content):
    content = "text,user\nek,raj\ndo,raj\n"
    assert load_content(content).label.isna().all()
    assert "--label-column" in get_notes(load_content(content))
    assert list(load_content(content, label_column="user").label) == ["raj", "raj"]


def test_source_splits_are_preserved(load_content):
    corpus = load_content("text,label,Split\nek,a,TRAIN\ndo,a,Dev\nteen,a,val\nchar,a,test set\n")
    assert list(corpus.split) == ["train", "validation", "validation", "test"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("text,label\n", {}, "no rows"),
        ("text,label\n,a\n", {}, "every text is empty"),
        ("text,label\nek,a\ndo,b,c\n", {}, "line 3 has more than 2 cells"),
        ("ek do\ta\tx\nteen char\tb\tx\nkal\ta\tx\n", {}, "column 2 or 3.*--label-column"),
        (CSV, {"text_column": "body"}, "no such column.*Tweet"),
        (CSV, {"text_column": 1, "label_column": 1}, "differ"),
        ('{"text": "ek"}\n{"text": \n', {}, "not valid JSON"),
        ('{"a": [{"text": "ek"}], "b": [{"text": "do"}]}', {}, "'a', 'b'"),
        ('{"text": ["ek", "do"], "label": "a"}\n' * 2, {}, "holds lists"),
        ('{"text": "ek"}\n["do", "a"]', {}, "record 2 is not an object"),
        ('{"text": "ek", "label": ["a"]}', {}, "holds lists.*--label-column"),
        ("__label__a ek do\n__label__b teen", {}, "label prefixes.*not supported"),
        ("ek do movie\nhi hi en\nteen char day\nhi hi en", {}, "language tags are not supported"),
        (b"PK\x03\x04broken", {}, "damaged"),
        (b"PAR1broken", {}, "damaged"),
        (b"\xd0\xcf\x11\xe0", {}, r"\.xlsx"),
        (b"\x89PNG\0\0\0\0", {}, "not text"),
        ("text\n" + "a" * 100_001, {}, "100,000 characters"),
        ("text,label\n" + 'a","b\n' * 2000, {}, "quotes never close"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_files_raise_input_error(load_content, content, options, message):
    with pytest.raises(InputError, match=message):
        load_content(content, **options)


@pytest.mark.parametrize("name", ["plain.csv", "lines.jsonl", "columns.parquet", "book.xlsx"])
@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_BYTES", "MAX_COLUMNS"])
def test_size_limits_apply_to_every_format(load_content, monkeypatch, name, limit):
    monkeypatch.setattr(table, limit, 1)
    with pytest.raises(InputError, match="more than"):
        load_content(FILE_VARIANTS[name], name)


def test_missing_file_error_lists_dataset_names():
    with pytest.raises(InputError, match=r"does not exist.*sail2017"):
        load_corpus("sail")


def test_sample_loads_without_heavy_imports():
    program = (
        "import sys; from excode_utils.corpus import load_corpus; "
        "print(load_corpus('sample').split.nunique(), {'sklearn', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "3 set()\n"
