"""Word likelihoods for English and for each language that it may be mixed with."""

from functools import cache
from itertools import islice

import numpy as np

from excode_utils.languages.romanization import romanize_frequencies
from excode_utils.languages.word_lists import CHAT_WORDS, LOANWORDS

ROMANIZED = ("hi", "ta")
LANGUAGES = ("en", *ROMANIZED, "es", "pt", "fr", "de", "id", "fil", "any")
# "any" stands for every language without a model of its own. It pools the common words of these.
POOLED_LANGUAGES = ("it", "nl", "tr", "pl", "ro", "fi", "hu", "sv", "ms", "vi")
# Rarer words are scored by the character models, which reduces start-up time.
VOCABULARY_SIZE = 20_000
# The fraction of tokens that are out of vocabulary (OOV).
OOV_RATES = {"en": 0.02, "hi": 0.15, "ta": 0.5, "any": 0.6}
DEFAULT_OOV_RATE = 0.05
# An OOV word is rare even if its spelling is plausible: `fan` looks like Hindi but is not.
MAX_OOV_LOG_PROBABILITY = np.log(1e-5)
# The tail of the English list has many foreign words and names, so it is discounted.
RARE_FREQUENCY, RARE_DISCOUNT = 1e-6, 0.3
# Prior probability that English words are concatenated, as in hashtags.
COMPOUND_PRIOR = 0.1
MIN_COMPOUND_LENGTH, MAX_COMPOUND_LENGTH = 7, 40
# Rare words and single letters could segment any string, so they are not components.
MIN_COMPONENT_FREQUENCY = 1e-5

ALPHABET_SIZE = 28  # word boundary, a to z, and any other letter
NGRAM_ORDER = 4
# Lists hold many forms of one stem, so their counts are overconfident.
SMOOTHING = 12


def _encode_ngrams(words: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the integer code of every character n-gram, and the index of its word."""
    padding = " " * (NGRAM_ORDER - 1)
    text = (padding + padding.join(words) + " ").encode("ascii", errors="replace")
    alphabet = np.full(128, ALPHABET_SIZE - 1)
    alphabet[list(b" abcdefghijklmnopqrstuvwxyz")] = np.arange(ALPHABET_SIZE - 1)
    windows = np.lib.stride_tricks.sliding_window_view(
        alphabet[np.frombuffer(text, np.uint8)], NGRAM_ORDER
    )
    codes = windows[windows[:, -2:].any(axis=1)] @ ALPHABET_SIZE ** np.arange(NGRAM_ORDER)[::-1]
    return codes, np.repeat(np.arange(len(words)), [len(word) + 1 for word in words])


def fit_character_model(words: list[str]) -> np.ndarray:
    """Return log P(character | context) by n-gram code, with Witten-Bell smoothing."""
    codes, _ = _encode_ngrams(words)
    probabilities: np.ndarray = np.full((1, ALPHABET_SIZE), 1 / ALPHABET_SIZE, dtype=np.float32)
    for order in range(1, NGRAM_ORDER + 1):
        size = ALPHABET_SIZE**order
        flat_counts = np.bincount(codes % size, minlength=size)
        counts = flat_counts.astype(np.float32).reshape(-1, len(probabilities), ALPHABET_SIZE)
        backoff_weight = SMOOTHING * (
            1 + (counts > 0).sum(axis=-1, keepdims=True, dtype=np.float32)
        )
        probabilities = (counts + backoff_weight * probabilities) / (
            counts.sum(axis=-1, keepdims=True) + backoff_weight
        )
        probabilities = probabilities.reshape(-1, ALPHABET_SIZE)
    return np.log(probabilities).ravel()


def _load_frequent_words(language: str, count: int) -> dict[str, float]:
    """Return wordfreq's `count` most frequent words, without the list's English contamination."""
    from wordfreq import get_frequency_dict

    lexicon, english = get_frequency_dict(language, "small"), get_frequency_dict("en", "large")
    # Estimate the contamination from "the"; content words are borrowed more often than it.
    english_fraction = 3 * lexicon["the"] / english["the"]
    return {
        w: f for w, f in islice(lexicon.items(), count) if f > english_fraction * english.get(w, 0)
    }


@cache
def load_frequencies(language: str) -> dict[str, float]:
    """Return the frequency of each word of `language`, in Latin script."""
    from wordfreq import get_frequency_dict

    if language == "en":
        lexicon = get_frequency_dict("en", "large")
        lexicon = {w: f if f > RARE_FREQUENCY else f * RARE_DISCOUNT for w, f in lexicon.items()}
    elif language == "any":
        lexicon = {}
        for member in POOLED_LANGUAGES:
            for word, frequency in _load_frequent_words(
                member, VOCABULARY_SIZE // len(POOLED_LANGUAGES)
            ).items():
                lexicon[word] = lexicon.get(word, 0) + frequency / len(POOLED_LANGUAGES)
    else:
        lexicon = _load_frequent_words(language, VOCABULARY_SIZE)
    if language in ROMANIZED:
        lexicon = romanize_frequencies(lexicon, language)
        for word in LOANWORDS.split():
            lexicon.pop(word, None)
    for frequency, words in CHAT_WORDS.get(language, {}).items():
        lexicon |= {word: max(frequency, lexicon.get(word, 0)) for word in words.split()}
    return lexicon


@cache
def _load_character_model(language: str) -> np.ndarray:
    words = filter(str.isalpha, load_frequencies(language))
    return fit_character_model(
        list(words if language in ROMANIZED else islice(words, VOCABULARY_SIZE))
    )


def compute_compound_probability(word: str, frequencies: dict[str, float]) -> float:
    """Return the unigram probability of `word`, summed over all its segmentations."""
    probabilities = [1.0] + [0.0] * len(word)
    for start in range(len(word)):
        if prefix_probability := probabilities[start]:
            for end in range(start + 2, len(word) + 1):
                if (frequency := frequencies.get(word[start:end], 0)) > MIN_COMPONENT_FREQUENCY:
                    probabilities[end] += prefix_probability * frequency
    return probabilities[-1]


def compute_log_likelihoods(words: list[str]) -> np.ndarray:
    """Return log P(word | language) for lower-case words, shape (words, len(LANGUAGES))."""
    table = np.zeros((len(words), len(LANGUAGES)))
    if not words:
        return table
    codes, word_indices = _encode_ngrams(words)
    for column, language in enumerate(LANGUAGES):
        oov_rate = OOV_RATES.get(language, DEFAULT_OOV_RATE)
        frequencies = load_frequencies(language)
        probabilities = [frequencies.get(word, 0) for word in words]
        if language == "en":
            for i, word in enumerate(words):
                if not probabilities[i] and MIN_COMPOUND_LENGTH <= len(word) <= MAX_COMPOUND_LENGTH:
                    probabilities[i] = COMPOUND_PRIOR * compute_compound_probability(
                        word, frequencies
                    )
        with np.errstate(divide="ignore"):
            lexicon_scores: np.ndarray = np.log(probabilities) + np.log1p(-oov_rate)
        character_scores = np.bincount(word_indices, _load_character_model(language)[codes])
        oov_scores: np.ndarray = np.minimum(
            np.log(oov_rate) + character_scores, MAX_OOV_LOG_PROBABILITY
        )
        table[:, column] = np.logaddexp(lexicon_scores, oov_scores)
    return table
