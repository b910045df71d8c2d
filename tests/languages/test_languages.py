import re
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from excode_utils.errors import InputError
from excode_utils.languages import (
    mixing_index,
    switch_points,
    tag_languages,
)
from excode_utils.languages.hmm import (
    INITIAL_PROBABILITIES,
    TRANSITION_MATRIX,
    compute_state_posteriors,
)
from excode_utils.languages.lexicons import (
    ALPHABET_SIZE,
    compute_compound_probability,
    fit_character_model,
)
from excode_utils.languages.romanization import romanize_frequencies
from excode_utils.tokenization import has_language, split_words

SENTENCES = Path(__file__).parents[2] / "benchmarks" / "tagger_sentences.txt"
LABELLED_SENTENCES = [line.split("\t") for line in SENTENCES.read_text("utf-8").splitlines()]


def tag_initials(text):
    return "".join(language[0] for language in tag_languages(text)["language"])


def build_tags(**texts):
    names = {"e": "english", "m": "mixed", "o": "other"}
    rows = [(i, p, "w", names[c]) for i, text in texts.items() for p, c in enumerate(text)]
    return pd.DataFrame(rows, columns=["id", "position", "word", "language"])


@pytest.mark.parametrize(
    ("word", "english", "hindi"),
    [
        ("to", "I want to go home", "mujhe to kuch nahi pata"),
        ("me", "please call me tomorrow", "ghar me koi nahi hai"),
        ("the", "this is the best song", "hum wahan gaye the kal"),
        ("main", "that was my main reason", "kal main ghar jaunga"),
    ],
)
def test_context_disambiguates_homographs(word, english, hindi):
    tags = tag_languages([english, hindi])
    assert tags.loc[tags["word"] == word, "language"].tolist() == ["english", "mixed"]


@pytest.mark.parametrize("group", ["hindi", "tamil", "spanish", "others", "english"])
def test_accuracy_on_model_labelled_sentences(group):
    is_correct = []
    for text in (text for name, text in LABELLED_SENTENCES if name == group):
        parts = re.split(r"[\[\]]", text)
        expected = ["em"[i % 2] for i, part in enumerate(parts) for _ in split_words(part)]
        is_correct += [
            a == b for a, b in zip(tag_initials("".join(parts)), expected, strict=True) if a != "o"
        ]
    assert np.mean(is_correct) >= 0.9


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("movie bahut boring thi 😴 @asha 10 https://example.org", "ememoooo"),
        ("BAHUUUUT gooooood", "me"),
        ("#BahutBadhiya #GreatMovie", "me"),
        ("kya baat hai #savetheday", "mmme"),
        ("kal radar pe dikha", "memm"),
        ("don’t watch 𝐭𝐡𝐢𝐬", "eee"),
        ("this is बकवास and மோசம்", "eemem"),
    ],
)
def test_social_media_spelling(text, expected):
    assert tag_initials(text) == expected


@given(st.lists(st.text(max_size=30), max_size=4))
def test_any_text_gives_one_row_a_word(texts):
    tags = tag_languages(texts)
    assert list(tags.columns) == ["id", "position", "word", "language"]
    assert list(zip(tags["id"], tags["position"], tags["word"], strict=True)) == [
        (i, *pair) for i, text in enumerate(texts) for pair in enumerate(split_words(text))
    ]
    assert (tags["language"] != "other").tolist() == [has_language(w) for w in tags["word"]]


def test_tags_do_not_depend_on_the_other_texts():
    texts = [re.sub(r"[\[\]]", "", text) for _, text in LABELLED_SENTENCES]
    assert tag_initials(texts) == "".join(map(tag_initials, texts))


def test_a_long_text_does_not_underflow():
    assert tag_initials("बहुत wonderful " * 2000) == "me" * 2000


def test_ids_are_positional_for_any_iterable():
    expected = tag_languages(["acha hai", "", "good"])
    assert expected["id"].tolist() == [0, 0, 2]
    for texts in (pd.Series(["acha hai", "", "good"], [7, 5, 3]), iter(["acha hai", "", "good"])):
        pd.testing.assert_frame_equal(tag_languages(texts), expected)


def test_empty_input_preserves_dtypes():
    tags = tag_languages([])
    pd.testing.assert_frame_equal(tags, tag_languages("hi").iloc[:0])
    assert mixing_index(tags).empty
    assert switch_points(tags).empty


@pytest.mark.parametrize(
    "texts",
    [None, 3, b"hi", ["hi", None], [np.nan], [["hi"]], ["a\ud83d"], pd.DataFrame({"text": ["hi"]})],
)
def test_non_string_input_raises(texts):
    with pytest.raises(InputError, match=r"[Tt]ext"):
        tag_languages(texts)


def test_forward_backward_equals_the_sum_over_all_paths():
    likelihoods = np.random.default_rng(0).lognormal(sigma=2, size=(5, 4, 3))
    expected = np.zeros_like(likelihoods)
    for text, path in product(range(4), product(range(3), repeat=5)):
        probability = INITIAL_PROBABILITIES[path[0]] * TRANSITION_MATRIX[path[:-1], path[1:]].prod()
        expected[range(5), text, path] += probability * likelihoods[range(5), text, path].prod()
    expected /= expected.sum(axis=2, keepdims=True)
    np.testing.assert_allclose(compute_state_posteriors(likelihoods), expected)


def test_compound_probability_sums_over_segmentations():
    frequencies = {"no": 0.1, "now": 0.2, "here": 0.3, "where": 0.05, "nowhere": 0.01}
    # A single letter and a rare word would each allow one more segmentation.
    frequencies |= {"w": 0.3, "nowh": 1e-7, "ere": 0.04}
    assert compute_compound_probability("nowhere", frequencies) == pytest.approx(
        0.1 * 0.05 + 0.2 * 0.3 + 0.01, rel=1e-12
    )
    assert compute_compound_probability("nowhither", frequencies) == 0


def test_character_model_is_normalized():
    probabilities = np.exp(fit_character_model(["acha", "achha", "niño"])).reshape(
        -1, ALPHABET_SIZE
    )
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize(
    ("language", "word", "spellings"),
    [
        ("hi", "नहीं", "nahi nahin nhi"),
        ("hi", "अच्छा", "acha accha achha"),
        ("hi", "करना", "karna krna"),
        ("hi", "बचपन", "bachpan"),
        ("hi", "तीन", "teen tin"),
        ("hi", "ज़िंदगी", "zindagi jindgi"),
        ("hi", "खूबसूरत", "khoobsurat khubsurat"),
        ("ta", "படம்", "padam"),
        ("ta", "இந்த", "intha indha"),
        ("ta", "தமிழ்", "thamizh thamil"),
    ],
)
def test_romanization_distributes_frequency(language, word, spellings):
    actual = romanize_frequencies({word: 1.0}, language)
    assert set(spellings.split()) <= set(actual)
    assert sum(actual.values()) == pytest.approx(1, abs=1e-3)


def test_mixing_index_on_worked_examples():
    index = mixing_index(build_tags(a="eeee", b="emoem", c="mmmeo", d="oo"))
    assert index.to_dict() == {"a": 0, "b": 50, "c": 25, "d": 0}


def test_switch_points_skip_other_words_within_each_text():
    tags = build_tags(a="eomme", b="omoe")
    assert switch_points(tags).tolist() == [c == "1" for c in "00101" + "0001"]
    shuffled = tags.sample(frac=1, random_state=0)
    expected = switch_points(tags)[shuffled.index]
    pd.testing.assert_series_equal(switch_points(shuffled), expected)
    assert switch_points(shuffled.set_axis([0] * 9)).tolist() == expected.tolist()
