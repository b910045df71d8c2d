"""BullyExplain, and its human rationales: the words that justify each tweet's bullying label."""

import re

import pandas as pd

from excode_utils.corpus import datasets
from excode_utils.corpus.normalization import clean_text, normalize_label
from excode_utils.corpus.readers import read_table
from excode_utils.corpus.table import get_cell
from excode_utils.errors import InputError
from excode_utils.tokenization import find_word_spans

_SOURCE_COLUMNS = ("Explaine", "Sentiment", "Bully_Label")
_BRACE = re.compile(r"[{}]")
_MISPLACED_BRACE = re.compile(r"}|\w\{|\{(?![^\s{])")


def parse_marked_text(marked_text: str) -> tuple[str, list[bool]]:
    """Return the text without braces, and whether a brace marks each of its words.

    A brace marks the word that it precedes, skipping opening punctuation. A misplaced one marks
    the word that contains or ends at it; one that stands alone marks the next word.
    """
    text = _BRACE.sub("", marked_text)
    spans = find_word_spans(text)
    rationale = [False] * len(spans)
    for brace_count, brace in enumerate(_BRACE.finditer(marked_text)):
        offset = brace.start() - brace_count
        following = re.match(r"[^\w\s]*\w", text[offset:])
        if following:
            offset += following.end() - 1
        elif text[offset - 1 : offset].strip():
            offset -= 1
        index = next((i for i, (_, end) in enumerate(spans) if end > offset), None)
        if index is not None:
            rationale[index] = True
    return text.strip(), rationale


def read_bullyexplain() -> tuple[pd.DataFrame, list[str]]:
    """Return the complete rows as `text, label, bully_label, rationale`, and notes."""
    path = datasets.fetch_data_file(datasets.BULLYEXPLAIN_FILE)
    header, *rows = read_table(path, _SOURCE_COLUMNS[0].__eq__).rows.values() or [[]]
    if not set(_SOURCE_COLUMNS) <= set(header):
        raise InputError(f"{path} lacks one of the columns {_SOURCE_COLUMNS}; restore the file")
    records, misplaced_count = [], 0
    for row in rows:
        marked_text, *labels = (get_cell(row, header.index(name)) for name in _SOURCE_COLUMNS)
        text, rationale = parse_marked_text(clean_text(marked_text))
        if text and all(labels := list(map(normalize_label, labels))):
            records.append((text, *labels, rationale))
            misplaced_count += bool(_MISPLACED_BRACE.search(marked_text))
    notes = [
        f"rows skipped that lack a text or a label: {len(rows) - len(records):,}",
        f"rows with a misplaced rationale brace, applied to the nearest word: {misplaced_count:,}",
    ]
    return pd.DataFrame(records, columns=["text", "label", "bully_label", "rationale"]), notes


def load_rationales(data: str, corpus: pd.DataFrame) -> list[list[bool]]:
    """Return, for each row of `corpus`, one boolean for each of `split_words(text)`.

    Args:
        data: The name of a data set with rationales: 'bullyexplain'.
        corpus: Any rows of `load_corpus(data)`, in any order.

    Raises:
        InputError: The set has no rationales, or a row's `id` and `text` are not from it.
    """
    if data != "bullyexplain":
        raise InputError(f"{data} has no rationales; bullyexplain does")
    source, _ = read_bullyexplain()
    rationales = dict(zip(enumerate(source["text"]), source["rationale"], strict=True))
    try:
        return [list(rationales[key]) for key in zip(corpus["id"], corpus["text"], strict=True)]
    except KeyError:
        raise InputError(
            f"the `id` and `text` of corpus must come from load_corpus({data!r})"
        ) from None
