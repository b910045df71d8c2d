"""Align a corpus's published word-level language tags with this package's tokenization."""

import json
from collections import Counter
from difflib import SequenceMatcher
from pathlib import Path

import pandas as pd

from excode_utils.corpus import datasets
from excode_utils.corpus.conll import ENGLISH_TAGS, OTHER_TAGS, is_conll, read_conll
from excode_utils.corpus.normalization import clean_text
from excode_utils.corpus.readers import read_lines
from excode_utils.errors import InputError
from excode_utils.tokenization import has_language, split_words

type TaggedTokens = list[tuple[str, str]]  # a text's tokens, each with its tag


def _map_tag_to_language(tag: str) -> str:
    tag = tag.strip().lower()
    return "english" if tag in ENGLISH_TAGS else "other" if tag in OTHER_TAGS else "mixed"


def align_languages(words: list[str], tagged: TaggedTokens) -> list[str]:
    """Return each word's language, by majority vote of its letters in the tagged tokens.

    The alignment is by character because corpora tokenize, and sometimes spell, differently.
    """
    word_letters = [(c, i) for i, word in enumerate(words) for c in word.casefold() if c.isalpha()]
    tagged_letters = [(c, tag) for token, tag in tagged for c in token.casefold() if c.isalpha()]
    word_string, tagged_string = (
        "".join(c for c, _ in word_letters),
        "".join(c for c, _ in tagged_letters),
    )
    blocks = (
        [(0, 0, len(word_string))]
        if word_string == tagged_string
        else [
            tuple(m)
            for m in SequenceMatcher(None, word_string, tagged_string, False).get_matching_blocks()
        ]
    )
    votes: list[Counter[str]] = [Counter() for _ in words]
    for i, j, size in blocks:
        for (_, position), (_, tag) in zip(
            word_letters[i : i + size], tagged_letters[j : j + size], strict=True
        ):
            votes[position][_map_tag_to_language(tag)] += 1
    letter_counts = Counter(position for _, position in word_letters)
    # Require half of a word's letters to be aligned, since a few match by chance.
    return [
        vote.most_common(1)[0][0]
        if vote and 2 * vote.total() >= letter_counts[position] and has_language(word)
        else "other"
        for position, (word, vote) in enumerate(zip(words, votes, strict=True))
    ]


def _load_sail_tags() -> dict[str, TaggedTokens]:
    """Return SAIL's tags by text. `Split_IDs` lists the ids in the order of the split files."""
    originals = json.loads(
        datasets.fetch_data_file("sail2017/Original_Data/HI-EN.json").read_bytes()
    )
    by_id = {str(original["id"]): original["lang_tagged_text"] for original in originals}
    tags = {}
    for split, relative_path in datasets.SPLIT_FILES["sail2017"].items():
        lines, _ = read_lines(datasets.fetch_data_file(relative_path))
        uids = datasets.fetch_data_file(f"sail2017/Split_IDs/{split}_id.txt").read_text().split()
        if len(uids) != len(lines):
            raise InputError(f"{relative_path} and its ids differ in length; restore the files")
        for line, uid in zip(lines, uids, strict=True):
            tokens = (token.rpartition("\\") for token in by_id[uid].split())
            tags[clean_text(line.rpartition("\t")[0])] = [(word, tag) for word, _, tag in tokens]
    return tags


def _load_tags_by_text(data: str | Path) -> dict[str, TaggedTokens]:
    if data == "sail2017":
        return _load_sail_tags()
    if data == "sentimix":
        paths = [
            datasets.fetch_data_file(path) for path in datasets.SPLIT_FILES["sentimix"].values()
        ]
    else:
        paths = [] if data in datasets.NAMES else [Path(data).expanduser()]
    tags: dict[str, TaggedTokens] = {}
    for path in paths:
        try:
            lines, _ = read_lines(path)
        except InputError:  # a workbook or a Parquet file
            continue
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error
        if path.suffix.lower() == ".conll" or is_conll(lines):
            tags |= {clean_text(tweet.text): tweet.tagged for tweet in read_conll(lines)[0]}
    return tags


def own_languages(data: str | Path, corpus: pd.DataFrame) -> pd.DataFrame:
    """Return the corpus's published tags as `id, position, word, language`.

    Args:
        data: 'sail2017', 'sentimix' or the path of a CoNLL file.
        corpus: Any rows of `load_corpus(data)`.
    """
    tags = _load_tags_by_text(data)
    if not any(tag for tagged in tags.values() for _, tag in tagged):
        raise InputError(
            f"{data} has no language tags of its own; sail2017, sentimix and CoNLL files do"
        )
    rows = []
    for uid, text in zip(corpus["id"], corpus["text"], strict=True):
        words = split_words(text)
        languages = align_languages(words, tags.get(clean_text(text), []))
        rows += [(uid, i, word, languages[i]) for i, word in enumerate(words)]
    return pd.DataFrame(rows, columns=["id", "position", "word", "language"])
