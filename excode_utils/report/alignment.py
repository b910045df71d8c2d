"""Match the rows of a weight or interactions table to the texts that they explain."""

import pandas as pd

from excode_utils.errors import InputError
from excode_utils.formatting import list_pair_words
from excode_utils.tokenization import split_words

SENTENCE_COLUMNS = ["id", "source_id", "split", "text", "label", "predicted", "confidence"]


def normalize_sentences(sentences: pd.DataFrame) -> pd.DataFrame:
    """Return `sentences` with a default index, string column names and a unique `id`."""
    table = sentences.reset_index(drop=True).rename(columns=str)
    if "text" not in table:
        raise InputError(f"`sentences` needs a column `text`; it has {list(table.columns)}.")
    if table.columns.has_duplicates:
        name = table.columns[table.columns.duplicated()][0]
        raise InputError(f"`sentences` has two columns named {name!r}: rename one.")
    if "id" not in table:
        table.insert(0, "id", table.index)
    if (repeated := table["id"].astype(str).duplicated()).any():
        raise InputError(
            f"Two sentences have the id {table['id'][repeated].iloc[0]}: give each its own."
        )
    return table


def align_ids(table: pd.DataFrame, sentences: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with the ids of `sentences`, after checking its words against their texts.

    `explain` numbers its texts from 0, so `table["id"]` may hold either the values of
    `sentences["id"]` or row numbers. `sentences` may also be a subset of the explained texts.

    Args:
        table: Weights or interactions.
        sentences: A result of `normalize_sentences`.

    Raises:
        InputError: The words do not match the texts under either interpretation.
    """
    if table.empty:
        return table
    rows = table[["id", "position", "word"]] if "word" in table else list_pair_words(table)
    rows = rows.drop_duplicates().sort_values("position", kind="stable")
    words: dict[str, list[tuple[int, str]]] = {}
    keys = rows["id"].astype(str).tolist()
    for key, position, word in zip(keys, *rows[["position", "word"]].to_numpy().T, strict=True):
        words.setdefault(key, []).append((position, str(word)))
    texts = sentences["text"].fillna("").astype(str).tolist()

    def find_mismatch(row_numbers: dict[str, int]) -> str | None:
        shared = (key for key in words if key in row_numbers)
        return next(
            (key for key in shared if not _matches(words[key], texts[row_numbers[key]])), None
        )

    by_id = {key: row for row, key in enumerate(sentences["id"].astype(str))}
    by_row = {str(row): row for row in range(len(sentences))}
    for row_numbers in by_id, by_row:
        if words.keys() <= row_numbers.keys() and find_mismatch(row_numbers) is None:
            indices = table["id"].astype(str).map(row_numbers).to_numpy()
            return table.assign(id=sentences["id"].array.take(indices))
    mismatch = find_mismatch(by_id)
    if mismatch is None and words.keys() & by_id.keys():
        return table
    key = mismatch or next(iter(words))
    preview = " ".join(word for _, word in words[key][:6])
    raise InputError(
        f"The words explained as id {key} ({preview!r}) are not those of the sentence with that id"
        " or row number: pass the texts that were explained, in order or with matching ids."
    )


def _matches(words: list[tuple[int, str]], text: str) -> bool:
    """Return whether the (position, word) items are all of `text`, or a subset of its words."""
    if "".join("".join(word for _, word in words).split()) == "".join(text.split()):
        return True
    return set(words) <= set(enumerate(split_words(text)))
