import pytest
from hypothesis import given
from hypothesis import strategies as st

from excode_utils.attribution.segmentation import split_units


@pytest.mark.parametrize(
    "segmented",
    [
        "Khana mast tha.| service slow thi!| Kyun?!| pata nahi",
        "खाना अच्छा था।| डॉ. शर्मा आए॥|ठीक है",
        "饭菜很香。|上菜太慢！|“真的吗？”|好",
        "کھانا اچھا تھا۔| کیوں؟| بس",
        "first line|\nsecond line|\r\n\r\nthird",
        "Dr. Rao paid Rs. 3.50 at 5 p.m. today.| Mrs. K. Iyer did not.",
        "Snacks, e.g. samosa, chai etc. were fine.| We had tea etc.| Then we left.",
        "I said no.| Table no. 5 was free.| It gets 4.5.| So do I.| Fine",
        'He said "mast hai."| Sach mein! 😂🔥| chalo...| bas',
        "See https://example.com/a?b=1.5 or example.com now.| Ok",
        "1. good food|\n2. slow service",
    ],
)
def test_sentence_boundaries(segmented):
    expected = [sentence.strip() for sentence in segmented.split("|")]
    assert split_units(segmented.replace("|", ""), "sentence").words == expected


@given(st.text('aB .?!\n।。"😂1', max_size=30))
def test_sentences_cover_the_text(text):
    sentence = split_units(text, "sentence")
    assert sentence.keep([True] * len(sentence)) == text
    assert "".join("".join(sentence.words).split()) == "".join(text.split())
