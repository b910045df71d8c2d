"""Accuracy and speed of the language tagger, beside the paper's GloVe rule.

Every fifth sentence of HingLID is for development: its errors were read and a few settings were
chosen on it. The other four fifths are only scored.

Run: EXCODE_DATA=DIR python benchmarks/tagger.py
"""

import json
import re
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd

from excode_utils.corpus.datasets import fetch_data_file
from excode_utils.errors import InputError
from excode_utils.glove import glove_vocabulary, tag_by_glove
from excode_utils.languages import tag_languages
from excode_utils.tokenization import split_words

TaggedSentences = list[list[tuple[str, str]]]  # sentences of tokens, each with its tag
LANGUAGE_BY_TAG = {"EN": "english", "HI": "mixed", "MIXED": "mixed"}


def load_hinglid() -> TaggedSentences:
    lines = fetch_data_file("hinglid/validation.txt").read_text("utf-8").split("\n")
    return [
        [line.rpartition("\t")[::2] for line in sentence]
        for is_nonempty, sentence in groupby(map(str.strip, lines), bool)
        if is_nonempty
    ]


def load_sail(split: str) -> TaggedSentences:
    ids = set(fetch_data_file(f"sail2017/Split_IDs/{split}_id.txt").read_text().split())
    return [
        [token.rpartition("\\")[::2] for token in row["lang_tagged_text"].split()]
        for row in json.loads(fetch_data_file("sail2017/Original_Data/HI-EN.json").read_bytes())
        if str(row["id"]) in ids
    ]


def load_model_written() -> dict[str, TaggedSentences]:
    """Load the model-written, model-labelled sentences; non-English words are in brackets."""
    groups = defaultdict(list)
    for line in Path(__file__).with_name("tagger_sentences.txt").read_text("utf-8").splitlines():
        group, text = line.split("\t")
        parts = enumerate(re.split(r"[\[\]]", text))
        groups[f"model-written {group}"].append(
            [(word, "MIXED" if i % 2 else "EN") for i, part in parts for word in split_words(part)]
        )
    return groups


def join_tokens(sentences: TaggedSentences) -> list[str]:
    return [" ".join(token for token, _ in sentence) for sentence in sentences]


def score_tagger(
    sentences: TaggedSentences, tagger: Callable[[list[str]], pd.DataFrame]
) -> dict[str, float]:
    """Return accuracy and recall on tagged tokens with a letter. `other` counts as an error."""
    tokens = [pair for sentence in sentences for pair in sentence]
    languages = tagger(join_tokens(sentences))["language"]
    # A token that is several of our words takes the first language among them.
    token_indices = np.repeat(
        np.arange(len(tokens)), [len(split_words(token)) for token, _ in tokens]
    )
    predicted = languages[languages != "other"].groupby(pd.Series(token_indices)).first()
    expected = pd.Series(
        {
            i: LANGUAGE_BY_TAG[tag]
            for i, (token, tag) in enumerate(tokens)
            if tag in LANGUAGE_BY_TAG and any(map(str.isalpha, token))
        }
    )
    is_correct = predicted.reindex(expected.index) == expected
    return {
        "words": len(is_correct),
        "accuracy": 100 * is_correct.mean(),
        "mixed recall": 100 * is_correct[expected == "mixed"].mean(),
        "english recall": 100 * is_correct[expected == "english"].mean(),
    }


def tag_vowelless_as_english(texts: list[str]) -> pd.DataFrame:
    """Imitate HingLID's convention of tagging `h` (है) and `kr` (कर) as English."""
    tags = tag_languages(texts)
    is_vowelless = tags["word"].str.fullmatch("[a-z]|[b-df-hj-np-tv-z]+", case=False)
    tags.loc[is_vowelless & (tags["language"] == "mixed"), "language"] = "english"
    return tags


def main() -> None:
    hinglid = load_hinglid()
    # Settings may be chosen, and errors read, on HingLID development and SAIL train only.
    datasets = {
        "HingLID held out": [sentence for i, sentence in enumerate(hinglid) if i % 5],
        "HingLID development": hinglid[::5],
        "HingLID whole": hinglid,
        "SAIL test": load_sail("test"),
        "SAIL train": load_sail("train"),
    }
    taggers = {"ours": tag_languages, "GloVe": partial(tag_by_glove, vocabulary=glove_vocabulary())}

    start = time.perf_counter()
    tag_languages("chalo start")
    print(f"First call: {time.perf_counter() - start:.1f} s")
    for name, sentences in datasets.items():
        texts = join_tokens(sentences)
        start, cpu_start = time.perf_counter(), time.process_time()
        words = len(tag_languages(texts))
        wall_seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
        print(
            f"{name}: {words / wall_seconds:,.0f} words a second, "
            f"{words / cpu_seconds:,.0f} a second of processor time"
        )

    rows = [
        {"data": name, "tagger": method, **score_tagger(sentences, tagger)}
        for name, sentences in (datasets | load_model_written()).items()
        for method, tagger in taggers.items()
    ]
    rows += [
        {
            "data": name,
            "tagger": "vowelless as English",
            **score_tagger(datasets[name], tag_vowelless_as_english),
        }
        for name in ("HingLID development", "SAIL train")
    ]
    print(pd.DataFrame(rows).round(1).to_string(index=False, na_rep="-"))


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
