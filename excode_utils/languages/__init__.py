"""Word-level language identification and code-mixing metrics."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from excode_utils.languages.emissions import compute_emission_log_odds
from excode_utils.languages.hmm import BORROWED, MIXED, compute_state_posteriors
from excode_utils.languages.lexicons import LANGUAGES
from excode_utils.tokenization import has_language, split_words, validate_texts

# Prior log-odds of Hindi against each other language.
HINDI_PRIOR = 6.0


def build_word_frame(texts: str | Iterable[str]) -> pd.DataFrame:
    """Return one row a word, `id, position, word, language`, tagged `english` or `other`."""
    ids: list[int] = []
    positions: list[int] = []
    words: list[str] = []
    for index, text in enumerate(validate_texts(texts)):
        text_words = split_words(text)
        ids += [index] * len(text_words)
        positions += range(len(text_words))
        words += text_words
    language = {word: "english" if has_language(word) else "other" for word in set(words)}
    return pd.DataFrame(
        {"id": ids, "position": positions, "word": words, "language": map(language.get, words)}
    ).astype({"id": "int64", "position": "int64", "word": "str", "language": "str"})


def tag_languages(texts: str | Iterable[str]) -> pd.DataFrame:
    """Tag each word's language, independently for each text.

    Returns:
        One row a word: `id` (the text's index), `position`, `word` and `language`, which is
        `english`, `mixed` (any other language) or `other` (punctuation, numbers, emoji, handles
        and links).

    Raises:
        InputError: An element of `texts` is not a valid string.
    """
    tags = build_word_frame(texts)
    lexical = tags[tags["language"] != "other"]
    if lexical.empty:
        return tags
    codes, vocabulary = pd.factorize(lexical["word"])
    foreign, borrowed = compute_emission_log_odds(vocabulary.tolist())
    _, starts, lengths = np.unique(lexical["id"], return_index=True, return_counts=True)

    # Pair each text with the one non-English language that maximises its likelihood.
    language_scores = np.add.reduceat(np.logaddexp(foreign, 0)[codes], starts)
    language_scores[:, LANGUAGES[1:].index("hi")] += HINDI_PRIOR
    likelihoods = np.ones((len(lexical), 3))
    likelihoods[:, MIXED] = np.exp(
        foreign[codes, np.repeat(language_scores.argmax(axis=1), lengths)]
    )
    likelihoods[:, BORROWED] = np.exp(borrowed[codes])

    mixed = np.zeros(len(lexical), dtype=bool)
    for length in np.unique(lengths):
        rows = starts[lengths == length] + np.arange(length)[:, None]
        mixed[rows] = compute_state_posteriors(likelihoods[rows])[..., MIXED] > 0.5
    tags.loc[lexical.index[mixed], "language"] = "mixed"
    return tags


def mixing_index(tags: pd.DataFrame) -> pd.Series:
    """Return each text's Code-Mixing Index (Das and Gambäck 2014), indexed by `id`.

    It is the percentage of words outside the text's dominant language, excluding `other`: 0 for
    one language or none, and 50 for an even mix of two.
    """
    counts = tags[tags["language"] != "other"].groupby(["id", "language"]).size().groupby("id")
    index = 100 * (1 - counts.max() / counts.sum())
    return index.reindex(np.unique(tags["id"]), fill_value=0.0).rename("mixing_index")


def switch_points(tags: pd.DataFrame) -> pd.Series:
    """Return whether each row's language differs from the previous word's, skipping `other`."""
    rows = tags.reset_index(drop=True)
    lexical = rows[rows["language"] != "other"].sort_values(["id", "position"])
    previous = lexical.groupby("id")["language"].shift()
    switches = previous.notna() & (previous != lexical["language"])
    return switches.reindex(rows.index, fill_value=False).set_axis(tags.index).rename("switch")
