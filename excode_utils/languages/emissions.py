"""Emission scores of the tagger's hidden Markov model."""

import unicodedata

import numpy as np
import regex

from excode_utils.languages.lexicons import LANGUAGES, compute_log_likelihoods

# Content words ("phone") are borrowed, function words ("the") are not: cap their probability.
MAX_LOANWORD_LOG_PROBABILITY = np.log(5e-4)
# Bound on one word's emission log-odds, large enough to override any context.
MAX_LOG_ODDS = 30.0

_OTHER_SCRIPT = regex.compile(r"[\p{L}--\p{Latin}--\p{Common}]", regex.V1)
_CAMEL_CASE_BOUNDARY = regex.compile(r"(?<=\p{Ll}{2})(?=\p{Lu}\p{Ll})")
_SUBWORD = regex.compile(r"\p{L}+(?:'\p{L}+)?")
_ELONGATION = regex.compile(r"(.)\1{2,}")


def _split_subwords(word: str) -> list[str]:
    """Return a word's case-folded letter sequences: `#GoodFilm` and `good-film` have two."""
    if word.isascii() and word.isalpha() and word[1:].islower():
        return [word.lower()]
    normalized = unicodedata.normalize("NFKC", word).replace("’", "'")
    return _SUBWORD.findall(_CAMEL_CASE_BOUNDARY.sub(" ", normalized).casefold())


def compute_emission_log_odds(words: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return each word's emission log-odds relative to English.

    Returns:
        Those of the other languages, shape (words, len(LANGUAGES) - 1), and those of the
        BORROWED state, shape (words,).
    """
    subwords = [_split_subwords(word) for word in words]
    flat = [subword for group in subwords for subword in group]
    # "goooood" and "sooooo" are elongated from a double and from a single letter.
    scores = compute_log_likelihoods([_ELONGATION.sub(r"\1", subword) for subword in flat])
    elongated = [i for i, subword in enumerate(flat) if _ELONGATION.search(subword)]
    doubled_scores = compute_log_likelihoods([_ELONGATION.sub(r"\1\1", flat[i]) for i in elongated])
    scores[elongated] = np.maximum(scores[elongated], doubled_scores)
    totals = np.zeros((len(words), len(LANGUAGES)))
    np.add.at(totals, np.repeat(np.arange(len(words)), [len(group) for group in subwords]), scores)
    english = totals[:, 0]
    foreign = (totals[:, 1:] - english[:, None]).clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)
    foreign[[bool(_OTHER_SCRIPT.search(word)) for word in words]] = MAX_LOG_ODDS
    return foreign, np.minimum(MAX_LOANWORD_LOG_PROBABILITY - english, 0)
