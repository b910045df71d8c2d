import random

import pytest

from excode_utils import duplicates
from excode_utils.duplicates import compute_duplicate_key, near_duplicates


def test_retweets_are_duplicates_and_negations_are_not():
    texts = ["RT @dost: Movie ACCHI thi!! https://t.co/x", "movie acchi nahi thi", "😀", "😡", ""]
    actual = near_duplicates(texts, ["movie acchi thi", "😀"])
    assert actual.tolist() == [True, False, True, False, False]


def test_vowel_signs_distinguish_words():
    assert compute_duplicate_key("दिल") != compute_duplicate_key("दाल")


def test_empty_inputs():
    assert near_duplicates(["ek"], []).tolist() == [False]
    assert near_duplicates([], ["ek"]).tolist() == []


@pytest.mark.parametrize("threshold", [0.5, 0.7, 0.9, 1])
def test_matches_brute_force(monkeypatch, threshold):
    monkeypatch.setattr(duplicates, "_PAIRS_PER_BLOCK", 300)
    rng = random.Random(0)
    words = ["yaar", "movie", "acchi", "nahi", "thi", "bahut"]
    texts = [" ".join(rng.choices(words, k=rng.randint(1, 6))) for _ in range(120)]
    ngrams = [{f" {text} "[i : i + 4] for i in range(len(text) - 1)} for text in texts]
    expected = [any(len(a & b) / len(a | b) >= threshold for b in ngrams[80:]) for a in ngrams[:80]]
    assert 0 < sum(expected) < 80
    assert near_duplicates(texts[:80], texts[80:], threshold).tolist() == expected
