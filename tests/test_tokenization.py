import pytest
from hypothesis import given
from hypothesis import strategies as st

from excode_utils.tokenization import Sentence, has_language, split_words

FAMILY = "👨\u200d👩\u200d👧"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("movie acchi thi, yaar!!!", "movie acchi thi , yaar !!!"),
        ("यह फ़िल्म बहुत अच्छी थी।", "यह फ़िल्म बहुत अच्छी थी ।"),
        ("क्\u200dष नहीं?", "क्\u200dष नहीं ?"),
        ("படம் ரொம்ப நல்லா இருக்கு!", "படம் ரொம்ப நல்லா இருக்கு !"),
        (f"mast{FAMILY}👍🏽🇮🇳🇵🇰", f"mast {FAMILY} 👍🏽 🇮🇳 🇵🇰"),
        ("❤️love😂😂😂 1️⃣#️⃣", "❤️ love 😂😂😂 1️⃣ #️⃣"),
        ("can't (won't) well-made", "can't ( won't ) well-made"),
        (".@amit_k_: #TeamIndia! ##win", ". @amit_k_ : #TeamIndia ! # #win"),
        ("(https://a.in/b?c=1/), www.a.in.", "( https://a.in/b?c=1/ ) , www.a.in ."),
        ("hai:) :-D ok:P!! <3 -_- :'( xD", "hai :) :-D ok :P !! <3 -_- :'( xD"),
        ("kya?! 10:30 3.5 :Delhi ₹500", "kya ? ! 10:30 3.5 : Delhi ₹ 500"),
        ("mast😍service...bekaar,yaar", "mast 😍 service ... bekaar , yaar"),
        ("hai:)yaar plus/minus x=3 plan.#mast", "hai :) yaar plus / minus x = 3 plan . #mast"),
        ("1,000.50 10/10 f**k U.S.A @raj's a_b", "1,000.50 10/10 f**k U.S.A @raj's a_b"),
        ("a@b.com t.co/x1 dekhohttp://a.in/x,y😍", "a@b.com t.co/x1 dekho http://a.in/x,y 😍"),
        ("अच्छा।बुरा,ठीक", "अच्छा । बुरा , ठीक"),
        ("饭很香，ok慢", "饭 很 香 ， ok 慢"),
        ("サービスが遅い", "サービス が 遅 い"),
        ("แต่รอนาน", "แต่ ร อ นา น"),
        ("  \n", ""),
    ],
)
def test_split_words(text, expected):
    assert split_words(text) == expected.split()


@pytest.mark.parametrize(
    ("positions", "expected"),
    [
        ([1], "bilkul , bakwas!"),
        ([2], "bilkul nahi bakwas!"),
        ([0, 4], "nahi, bakwas"),
        (range(5), ""),
    ],
)
def test_deletion_closes_the_gap_and_never_merges_words(positions, expected):
    assert Sentence("bilkul nahi, bakwas!").delete(positions) == expected


@pytest.mark.parametrize(
    ("text", "positions", "expected"),
    [
        ("bekaar,yaar", [1], "bekaar yaar"),
        ("mast😍service...bekaar", [1, 2, 3], "mast bekaar"),
        ("mast😍service", [0, 1], "service"),
        ("饭很香", [1], "饭香"),
    ],
)
def test_deleting_inner_punctuation_keeps_words_apart(text, positions, expected):
    assert Sentence(text).delete(positions) == expected


@given(st.lists(st.sampled_from(["mast", "नहीं", "42", ",", ".", "😍", " "])), st.randoms())
def test_deletion_creates_no_new_word(fragments, rng):
    sentence = Sentence("".join(fragments))
    mask = [rng.random() < 0.5 for _ in sentence.words]
    expected = [word for word, kept in zip(sentence.words, mask, strict=True) if kept]
    actual = split_words(sentence.keep(mask))
    assert list(filter(has_language, actual)) == list(filter(has_language, expected))


@given(st.text() | st.text("ab :;)(!#@<3-_DP😂\u200d\ufe0fकि्\n"))
def test_words_cover_the_text_and_keeping_all_restores_it(text):
    sentence = Sentence(text)
    assert sentence.delete([]) == text
    assert all(sentence.words)
    assert "".join("".join(sentence.words).split()) == "".join(text.split())


def test_only_real_words_have_a_language():
    words = split_words("accha अच्छा #mast gr8 @amit 42 3rd !! 😂 :D http://a.in")
    assert [word for word in words if has_language(word)] == ["accha", "अच्छा", "#mast", "gr8"]
