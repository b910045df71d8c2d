"""BullyExplain's format, with harmless model-written rows."""

import pandas as pd
import pytest

from excode_utils.corpus import datasets, load_corpus
from excode_utils.corpus.rationales import load_rationales, parse_marked_text
from excode_utils.errors import InputError
from excode_utils.tokenization import split_words


@pytest.mark.parametrize(
    ("marked_text", "expected"),
    [
        ("khana {bekaar tha", ["bekaar"]),
        (" {bekaar, {thanda! khana", ["bekaar", "thanda"]),
        ('khana "{bekaar" aur {"thanda"', ["bekaar", "thanda"]),
        ("khana {bekaar{ tha", ["bekaar"]),
        ("khana bekaar{ tha", ["bekaar"]),
        ("khana be{kaar tha", ["bekaar"]),
        ("khana { bekaar tha {", ["bekaar"]),
        ("khana {😡 tha", ["😡"]),
        ("khana theek tha", []),
    ],
)
def test_braces_mark_words(marked_text, expected):
    text, rationale = parse_marked_text(marked_text)
    assert "{" not in text
    assert [w for w, marked in zip(split_words(text), rationale, strict=True) if marked] == expected


def test_rationales_follow_corpus_rows(tmp_path, monkeypatch):
    path = tmp_path / datasets.BULLYEXPLAIN_FILE
    path.parent.mkdir()
    rows = [
        ("{bekaar khana", "Negative", "Bully"),
        ("adhura", "", ""),
        ("mast din", "Positive", "Non_bully"),
        ("bekaar khana{", "Negative", "Bully"),
    ]
    pd.DataFrame(rows, columns=["Explaine", "Sentiment", "Bully_Label"]).to_excel(path, index=False)
    monkeypatch.setenv("EXCODE_DATA", str(tmp_path))
    corpus = load_corpus("bullyexplain", keep_columns=True)
    assert list(corpus) == ["id", "split", "text", "label", "source_id", "bully_label"]
    assert corpus.bully_label.tolist() == ["bully", "non_bully", "bully"]
    assert [note[-3:] for note in corpus.attrs["notes"][:2]] == [": 1", ": 1"]
    assert not corpus.attrs["has_splits"]
    assert load_rationales("bullyexplain", corpus.iloc[[2, 0]]) == [[False, True], [True, False]]
    with pytest.raises(InputError, match="must come from"):
        load_rationales("bullyexplain", corpus.assign(text="aur kuch"))
    with pytest.raises(InputError, match="no rationales"):
        load_rationales("sample", corpus)
