"""A data file's cells as strings, with counts of skipped and changed rows."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import ftfy

from excode_utils.errors import InputError

MAX_BYTES = 200_000_000
MAX_ROWS = 1_000_000
MAX_COLUMNS = 1_000
MOJIBAKE_NOTE = "texts whose garbled letters were mended"


@dataclass
class Table:
    """The non-empty rows of a file.

    Attributes:
        names: The column names, if the format defines them. Otherwise `rows` may hold a header.
        delimiter: The cell delimiter, for delimited text only.
        line_numbers: The line on which each row starts, for delimited text only.
        rows: Cells by row number: from 1, as in a spreadsheet, counting the skipped rows too.
        list_columns: Names of the columns that hold lists, which cannot be texts or labels.
    """

    names: list[str] | None = None
    delimiter: str = ""
    line_numbers: list[int] = field(default_factory=list)
    rows: dict[int, list[str]] = field(default_factory=dict)
    list_columns: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)

    def add_rows(self, rows: Iterable[list[str]]) -> Self:
        """Fill the table, checking the size limits as `rows` is consumed."""
        character_count = 0
        for number, cells in enumerate(rows, 1):
            character_count += sum(map(len, cells))
            check_size(number, len(trim_row(cells)), character_count)
            if any(map(str.strip, cells)):
                self.rows[number] = cells[:MAX_COLUMNS]
            else:
                self.counts["empty rows skipped"] += 1
        return self


def check_size(row_count: int = 0, column_count: int = 0, byte_count: int = 0) -> None:
    """Raise InputError if a count exceeds its limit."""
    if row_count > MAX_ROWS:
        raise InputError(f"it has more than {MAX_ROWS:,} rows; save a sample of them")
    if column_count > MAX_COLUMNS:
        raise InputError(f"it has more than {MAX_COLUMNS:,} columns; save those you need")
    if byte_count > MAX_BYTES:
        raise InputError(f"it holds more than {MAX_BYTES // 10**6} MB; save a sample of it")


def get_cell(row: list[str], index: int | None) -> str:
    """Return the cell at `index`, or '' if the row is shorter or `index` is None."""
    return row[index] if index is not None and index < len(row) else ""


def trim_row(row: list[str]) -> list[str]:
    """Return the row without its trailing empty cells."""
    return row[: next((end for end in range(len(row), 0, -1) if row[end - 1].strip()), 0)]


def format_cell(value: object) -> str:
    """Return a value as a valid string; None and NaN become ''."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    # Only NaN differs from itself. A text truncated inside an emoji ends in a lone surrogate.
    return "" if value is None or value != value else ftfy.fixes.fix_surrogates(str(value))
