"""Find the header row of a table whose format does not name its columns."""

import re
from itertools import islice
from statistics import mode

from excode_utils.corpus.column_names import (
    ROLE_NAMES,
    SENTIMENTS,
    ColumnOptions,
    matches_role,
    matches_role_suffix,
    normalize_name,
)
from excode_utils.corpus.normalization import is_identifier, is_number, normalize_label
from excode_utils.corpus.splits import parse_split_name
from excode_utils.corpus.table import Table, get_cell, trim_row


def _is_known_name(name: str, options: ColumnOptions) -> bool:
    # "nice comment" and "wow.review" are texts, but "nice_comment" and "Tweet Text" are names.
    is_phrase = (" " in name.strip() and not name.istitle()) or re.search(r"\.[a-z]+$", name)
    return (
        normalize_name(name) in ("id", "timestamp")
        or any(matches_role(name, r, options.get(r, "none")) for r in [*ROLE_NAMES, "id"])
        or (not is_phrase and any(matches_role_suffix(name, role) for role in ROLE_NAMES))
    )


def _differs_from_body(names: list[str], body: list[list[str]]) -> bool:
    """Return whether a row of unknown names is a header, by comparing it with the rows below."""
    if "".join(names) == "".join(map(str, range(len(names) - (not names[0])))):
        return True  # pandas' default column names
    if any(normalize_name(name) in SENTIMENTS or parse_split_name(name) for name in names):
        return False
    # Long cells are usually texts, so they need stronger evidence, or to be a form's questions.
    is_short = all(len(name.split()) <= 3 or name.strip().endswith("?") for name in names)
    for index, name in enumerate(names):
        cells = {get_cell(row, index).strip() for row in body} - {""}
        values = set(map(normalize_name, cells))
        if values and normalize_label(name) and not is_number(name):
            is_new_class = normalize_name(name) not in values and (
                len(values) <= len(body) / 2 or values <= SENTIMENTS
            )
            is_longer = len(name.split()) > 3 >= max(len(value.split()) for value in values)
            is_above_numbers = not re.search(r"\d", name) and all(
                cell[0].isdigit() and is_identifier(cell) for cell in cells
            )
            if is_above_numbers or (is_new_class and (is_short or is_longer)):
                return True
    return False


def _find_header_row(table: Table, options: ColumnOptions) -> int | None:
    head = dict(islice(table.rows.items(), 30))
    filled = {number: sum(bool(value.strip()) for value in row) for number, row in head.items()}
    known = {number: sum(_is_known_name(n, options) for n in row) for number, row in head.items()}
    modal_width = mode(filled.values())

    def is_header(number: int) -> bool:
        # A single known name could be a one-word text below a wider row, or a title. Only commas
        # make rows look wider than they are.
        is_widest = all(filled[above] < filled[number] for above in head if above < number)
        is_title = len(trim_row(head[number])) == 1 < modal_width and table.delimiter != ","
        return known[number] > 1 or (known[number] == 1 and is_widest and not is_title)

    if candidates := list(filter(is_header, head)):
        return max(candidates, key=lambda number: (known[number], filled[number]))
    first = next(number for number in head if filled[number] >= modal_width - (not head[number][0]))
    body = [row for number, row in table.rows.items() if number > first]
    if modal_width == 1 or not _differs_from_body(head[first], body):
        return None
    table.notes.append(f"row {first} taken as the header: {head[first][:12]}")
    return first


def extract_header(table: Table, options: ColumnOptions) -> list[str]:
    """Return the column names, or [], and remove the header, its repeats and any title rows."""
    if table.names is not None or not table.rows or not (start := _find_header_row(table, options)):
        return table.names or []
    names = [name.strip("\ufeff ") for name in table.rows[start]]
    body = {number: row for number, row in table.rows.items() if number > start}
    table.counts["rows skipped above the header"] = len(table.rows) - len(body) - 1
    header = trim_row(names)
    table.rows = {
        number: row
        for number, row in body.items()
        if len(header) == 1 or [cell.strip("\ufeff ") for cell in trim_row(row)] != header
    }
    table.counts["repeats of the header skipped"] = len(body) - len(table.rows)
    return names
