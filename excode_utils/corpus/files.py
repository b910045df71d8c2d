"""Convert one data file to cleaned rows: split, text, label and the file's own columns."""

import re
from collections import Counter
from pathlib import Path

import pandas as pd

from excode_utils.config import MAX_CHARACTERS
from excode_utils.corpus.column_names import ColumnOptions, matches_role
from excode_utils.corpus.columns import Column, select_columns
from excode_utils.corpus.normalization import clean_text, normalize_label
from excode_utils.corpus.readers import read_table
from excode_utils.corpus.splits import parse_split_name
from excode_utils.corpus.table import MOJIBAKE_NOTE, Table, get_cell
from excode_utils.errors import InputError

# The columns of the result tables that are joined to the corpus.
_RESULT_NAMES = {"id", "predicted", "confidence", "position", "word", "method", "weight", "stderr"}


def _clean_rows(table: Table, roles: dict[str, Column], repair_mojibake: bool) -> pd.DataFrame:
    """Return `split, text, label, source_id`, indexed by row number."""
    indices = [roles[r].index if r in roles else None for r in ("text", "label", "split", "id")]
    records = {}
    mojibake_note = MOJIBAKE_NOTE if repair_mojibake else "garbled texts kept as published"
    for number, row in table.rows.items():
        raw_text, raw_label, raw_split, source_id = (get_cell(row, index) for index in indices)
        if len(raw_text) > MAX_CHARACTERS:
            problem = f"the text in row {number} has more than {MAX_CHARACTERS:,} characters"
            raise InputError(f"{problem}; shorten it, or check --text-column")
        text, label = clean_text(raw_text), normalize_label(clean_text(raw_label))
        if not text:
            table.counts["rows skipped that have no text"] += 1
            continue
        split = parse_split_name(normalize_label(raw_split)) or ""
        if not split and normalize_label(raw_split):
            raise InputError(
                f"the split {raw_split[:40]!r} in row {number} is not train, validation or test; "
                "correct it, or choose with --split-column ('none' makes a new split)"
            )
        table.counts[mojibake_note] += text != raw_text.strip()
        is_respelled = label not in ("", raw_label.strip())
        table.counts["labels respelled (such as Positive to positive, 1.0 to 1)"] += is_respelled
        text = text if repair_mojibake else raw_text.strip()
        records[number] = (split, text, label, source_id if "id" in roles else str(number))
    if not records:
        raise InputError("every text is empty; check --text-column")
    return pd.DataFrame.from_dict(records, "index", columns=["split", "text", "label", "source_id"])


def _merge_label_variants(labels: pd.Series, counts: Counter[str]) -> pd.Series:
    """Give labels that differ only in spaces, underscores or hyphens their commonest spelling."""
    spellings: dict[str, str] = {}
    for label, count in Counter(sorted(labels)).most_common():
        key = re.sub(r"[ _]+|(?<=\S)-(?=\D)", " ", label)  # a hyphen before a digit may be a sign
        if spellings.setdefault(key, label) != label:
            counts[f"labels {label[:40]!r} merged with {spellings[key][:40]!r}"] = count
            labels = labels.replace(label, spellings[key])
    return labels


def _add_source_columns(frame: pd.DataFrame, table: Table, columns: list[Column]) -> pd.DataFrame:
    """Return `frame` with the cells of `columns`, under names that are unique and not reserved."""
    added: dict[str, list[str]] = {}
    for column in columns:
        cells = [get_cell(table.rows[number], column.index) for number in frame.index]
        name = column.name or f"column_{column.index + 1}"
        other_names = {other.name for other in columns} - {column.name}
        while name in {*_RESULT_NAMES, *frame, *added, *other_names}:
            name = f"source_{name}"
        if column.name or any(cells):
            added[name] = cells
    return frame.join(pd.DataFrame(added, index=frame.index, dtype="str"))


def read_file(
    path: Path, options: ColumnOptions, *, keep_columns: bool = False, repair_mojibake: bool = True
) -> tuple[pd.DataFrame, list[str]]:
    """Return a file's `split, text, label, source_id` ('' where missing), and notes.

    The first note names the chosen columns.

    Args:
        keep_columns: Whether to append the file's other columns.
        repair_mojibake: If false, garbled texts are only counted.
    """
    try:
        table = read_table(path, lambda n: matches_role(n, "text", options.get("text", "none")))
        roles, other_columns = select_columns(table, options)
        frame = _clean_rows(table, roles, repair_mojibake)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:  # InputError is a ValueError
        raise InputError(f"cannot read {path}: {error}") from error
    frame["label"] = _merge_label_variants(frame["label"], table.counts)
    if keep_columns or "id" in options:
        table.counts["rows whose source_id is repeated"] = frame["source_id"].duplicated().sum()
    frame = _add_source_columns(frame, table, other_columns if keep_columns else [])
    selection = (f"{r} is {roles[r]}" for r in ("text", "label", "split", "id") if r in roles)
    counts = [f"{note}: {count:,}" for note, count in table.counts.items() if count]
    return frame.reset_index(drop=True), [f"columns: {', '.join(selection)}", *table.notes, *counts]
