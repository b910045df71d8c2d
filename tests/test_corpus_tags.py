import os

import pytest

from excode_utils.corpus import load_corpus
from excode_utils.corpus_tags import align_languages, own_languages
from excode_utils.errors import InputError


def test_alignment_tolerates_tokenization_and_spelling_differences():
    tagged = [("#", "UN"), ("Budget", "EN"), ("mehnga", "HI"), ("!", "HI"), ("dost", "HI")]
    words = ["#budget", "mehenga", "!", "zzz", "@dost"]
    assert align_languages(words, tagged) == ["english", "mixed", "other", "other", "other"]


@pytest.mark.parametrize("meta", ["meta\t7\tpositive\n", ""])
def test_conll_tags_for_a_row_subset(tmp_path, meta):
    path = tmp_path / "tweets.txt"
    path.write_text(f"{meta}haan\tHin\n\n{meta}meta\tEng\nmast!\tHin\n\n")
    corpus = load_corpus(path)
    assert own_languages(path, corpus.tail(1)).to_numpy().tolist() == [
        [1, 0, "meta", "english"],
        [1, 1, "mast", "mixed"],
        [1, 2, "!", "other"],
    ]


def test_corpus_without_tags_raises(tmp_path):
    path = tmp_path / "tweets.csv"
    path.write_text("text,label\nmast hai,positive\n")
    for data in (path, "sample"):
        with pytest.raises(InputError, match="no language tags"):
            own_languages(data, load_corpus(data))


@pytest.mark.skipif(not os.environ.get("EXCODE_DATA"), reason="needs the real data")
def test_sail_tags_are_aligned():
    tags = own_languages("sail2017", load_corpus("sail2017").query("split == 'test'"))
    assert (tags[tags.word == "hai"].language == "mixed").mean() > 0.9
    assert (tags[tags.word == "with"].language == "english").mean() > 0.9
