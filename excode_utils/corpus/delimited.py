"""Parse CSV and TSV with the `csv` module, without letting a stray quote merge rows."""

import csv
import re
from collections import Counter

from excode_utils.corpus.column_names import HeaderPredicate
from excode_utils.corpus.normalization import is_number
from excode_utils.corpus.table import MAX_BYTES, Table
from excode_utils.errors import InputError

DELIMITERS = "\t,;|"

# The cells of each record, by the indices of its lines; None if its quotes are stray.
type Records = dict[range, list[str] | None]


def _split_line(line: str, delimiter: str) -> list[str]:
    return line.rstrip("\n").split(delimiter)


def _parse_records(lines: list[str], delimiter: str) -> Records:
    """Parse by RFC 4180. After a malformed record, resume at its second line."""
    records: Records = {}
    start = scanned_count = 0
    while start < len(lines):
        remaining = (lines[i] for i in range(start, len(lines)))
        is_padded = f'{delimiter} "' in delimiter + lines[start]  # as in: 7, "a, b"
        reader = csv.reader(remaining, delimiter=delimiter, strict=True, skipinitialspace=is_padded)
        try:
            cells = next(reader, None)
        except csv.Error:
            cells = None
        # The lines after a stray quote are scanned again; bound that quadratic cost.
        if (scanned_count := scanned_count + reader.line_num) > 5 * len(lines) + 40_000:
            raise InputError(f"quotes never close near line {start + 1}; save it as .xlsx")
        end = start + (reader.line_num if cells else 1)
        records[range(start, end)] = cells
        start = end
    return records


def _split_merged_rows(records: Records, lines: list[str], delimiter: str) -> Records:
    """Replace each record that two stray quotes formed from several rows by those rows."""
    single_rows = [cells for span, cells in records.items() if cells and len(span) == 1]
    known_cells = {(i, cell.strip()) for row in single_rows for i, cell in enumerate(row)}
    is_valid = None not in records.values()
    has_quoted_cells = is_valid and any(delimiter in cell for _, cell in known_cells)

    def is_merged(span: range, width: int) -> bool:
        rows = [_split_line(lines[i], delimiter) for i in span if lines[i].strip()]
        if delimiter == "\t" and all(len(row) == width for row in rows):
            return True  # standard (IANA) TSV has no tabs in cells
        # Merged rows have a label of the other rows in one column, counted from either end.
        # A number is weak evidence: a valid text of a few lines can hold "camera,5".
        label_counts = Counter(
            index
            for row in rows
            for index in range(-width, width)
            if len(row) >= width and (cell := row[index].strip())
            if (index % width, cell) in known_cells
            if not (is_number(cell) and is_valid and len(rows) <= 5)
        )
        return not has_quoted_cells and max(label_counts.values(), default=0) > 0.9 * len(rows)

    result: Records = {}
    for span, cells in records.items():
        if len(span) > 1 and cells and len(cells) > 1 and is_merged(span, len(cells)):
            result |= {range(i, i + 1): None for i in span}
        else:
            result[span] = cells
    return result


def _score_delimiter(lines: list[str], delimiter: str, is_text_header: HeaderPredicate) -> float:
    """Rank a delimiter: by revealing a header, then by being a tab, then by regular rows."""
    head = [line for line in lines[:200] if line.strip()] or [""]
    records = _parse_records(head, delimiter)
    rows = [cells or _split_line(head[span.start], delimiter) for span, cells in records.items()]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    regularity = max(widths.values(), default=0) / len(rows)
    if regularity > 0.3 and any(len(r) > 1 and any(map(is_text_header, r)) for r in rows[:20]):
        return 2 + regularity
    if regularity >= 0.5 and delimiter == "\t":
        return 1 + regularity
    # Sentences contain commas too, so require a first or last column of labels or ids.
    has_labels = any(
        len(set(column)) <= 0.7 * len(rows) or " " not in "".join(column)
        for column in ([row[0] for row in rows], [row[-1] for row in rows])
    )
    return regularity if regularity >= 0.7 and has_labels else 0


def read_delimited(lines: list[str], suffix: str, is_text_header: HeaderPredicate) -> Table:
    """Parse the lines of a CSV, TSV or single-column file whose name ends in `suffix`."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    declaration = re.fullmatch(r'"?sep=([^"\r\n ])"?\s*', lines[0])  # Excel's directive
    candidates = declaration[1] if declaration else ("," if suffix == ".csv" else "") + DELIMITERS
    delimiter = max(candidates, key=lambda d: _score_delimiter(lines, d, is_text_header))
    records = _split_merged_rows(_parse_records(lines, delimiter), lines, delimiter)
    table = Table(delimiter=delimiter)
    stray = [span.start + 1 for span, cells in records.items() if cells is None]
    multiline = [f"{span.start + 1}-{span.stop}" for span in records if len(span) > 1]
    if stray and delimiter == "\t" and not multiline:
        records = dict.fromkeys(records)  # the writer quotes nothing, so every quote is text
    elif stray:
        table.counts[f"rows with stray quotes, kept as text (from line {stray[0]})"] = len(stray)
    table.counts[f"multi-line rows (lines {', '.join(multiline[:5])})"] = len(multiline)
    spans = list(records)[bool(declaration) :]
    table.line_numbers = [span.start + 1 for span in spans]
    return table.add_rows(records[s] or _split_line(lines[s.start], delimiter) for s in spans)
