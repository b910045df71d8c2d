"""Read a data file of any supported format as a table of strings."""

import io
import re
import warnings
import zipfile
from itertools import islice
from pathlib import Path
from typing import Any

import ftfy

from excode_utils.corpus.column_names import SENTIMENTS, HeaderPredicate
from excode_utils.corpus.conll import ENGLISH_TAGS, is_conll, read_conll
from excode_utils.corpus.delimited import read_delimited
from excode_utils.corpus.json_records import JSON_START, flatten_records, read_json
from excode_utils.corpus.table import MOJIBAKE_NOTE, Table, check_size, format_cell
from excode_utils.errors import InputError

FORMATS = "CSV, TSV, .xlsx, JSON, Parquet or CoNLL"
_LABEL_PREFIX = re.compile(rf"__label__\S+ |({'|'.join(SENTIMENTS)}) ?:", re.IGNORECASE)


def read_lines(path: Path) -> tuple[list[str], list[str]]:
    """Return a text file's lines, with line feeds as their ends, and notes on its encoding."""
    content = path.read_bytes()
    text, encoding = ftfy.guess_bytes(content)
    notes = []
    if not encoding.startswith("utf"):
        name = encoding.removeprefix("sloppy-")
        notes = [f"not UTF-8, so read as {name}; if letters look wrong, save the file as UTF-8"]
        utf8 = content.decode(errors="replace")
        invalid_count = utf8.count("\ufffd")
        # Single-byte encodings hardly ever contain valid multi-byte sequences.
        if len(utf8) - len(utf8.encode("ascii", "ignore")) >= 2 * invalid_count:
            text, line = utf8, utf8.count("\n", 0, utf8.index("\ufffd")) + 1
            notes = [f"invalid UTF-8 replaced by U+FFFD (first at line {line}): {invalid_count:,}"]
    if text.count("\0") > 2 + len(text) // 1000:  # scraped texts can contain a few
        raise InputError(f"it is not text; save it as {FORMATS} (text files in UTF-8)")
    # str.splitlines would also split at separators that occur inside tweets, such as U+2028.
    return list(io.StringIO(text.lstrip("\ufeff").rstrip("\x1a"), newline=None)), notes


def _read_parquet(path: Path) -> Table:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        check_size(file.metadata.num_rows, file.metadata.num_columns)
        return flatten_records(row for batch in file.iter_batches(256) for row in batch.to_pylist())


def _read_excel(path: Path, is_text_header: HeaderPredicate) -> Table:
    """Return the longest sheet, preferring sheets that have a text column."""
    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    def get_content(result: Any, formula: Any) -> str:
        # Excel takes a text such as "=) nice" for a formula, whose result is an error or absent.
        failed = result.data_type == "e" or (result.data_type == "n" and result.value is None)
        return format_cell(unescape(format_cell((formula if failed else result).value)))

    def rank_sheet(name: str) -> tuple[bool, int]:
        head = islice(sheets[name].rows.values(), 20)
        return any(is_text_header(cell) for row in head for cell in row), len(sheets[name].rows)

    with zipfile.ZipFile(path) as archive:
        check_size(byte_count=sum(member.file_size for member in archive.infolist()))
    sheets: dict[str, Table] = {}
    content = io.BytesIO(path.read_bytes())
    with warnings.catch_warnings(action="ignore"):  # about styles and other parts we don't read
        books = (load_workbook(content, read_only=True, data_only=only) for only in (True, False))
        for results, formulas in zip(*(book.worksheets for book in books), strict=True):
            results.reset_dimensions()  # some programs record a wrong size
            formulas.reset_dimensions()
            pairs = zip(results.rows, formulas.rows, strict=True)
            rows = (list(map(get_content, *pair, strict=True)) for pair in pairs)
            sheets[results.title] = Table().add_rows(rows)
    chosen = max(sheets, key=rank_sheet)
    table = sheets.pop(chosen)
    for name, other in sheets.items():
        table.counts[f"rows left unread in sheet {name!r} (read {chosen!r})"] = len(other.rows)
    return table


def _reject_inline_annotations(table: Table) -> None:
    """Raise InputError if label prefixes or lines of language tags would be read as texts."""
    texts = [row[0] for row in islice(table.rows.values(), 200) if len(row) == 1]
    tags = " ".join(texts[1::2]).lower().split()
    has_tag_lines = len(set(tags)) <= min(12, len(tags) / 2) and not ENGLISH_TAGS.isdisjoint(tags)
    prefix_count = sum(bool(_LABEL_PREFIX.match(text)) for text in texts)
    if has_tag_lines or prefix_count > min(200, len(table.rows)) / 3:
        raise InputError(
            "label prefixes (POS:, __label__) and lines of language tags are not supported; "
            "save it as CSV with a text and a label column"
        )


def _read_text(path: Path, is_text_header: HeaderPredicate) -> Table:
    lines, encoding_notes = read_lines(path)
    suffix = path.suffix.lower()
    if len(lines) > 1 and re.fullmatch(r"```\w*\s*", lines[0]) and lines[-1].strip() == "```":
        lines = ["\n", *lines[1:-1]]  # a Markdown code fence; the line numbers are preserved
    if not any(map(str.strip, lines)):
        raise InputError("it is empty")
    if suffix in {".json", ".jsonl", ".ndjson"} or JSON_START.match("".join(lines[:50])):
        table = read_json("".join(lines), is_text_header)
    elif suffix == ".conll" or is_conll(lines):
        tweets, skipped_count = read_conll(lines)
        table = Table(["id", "text", "label"]).add_rows([t.uid, t.text, t.label] for t in tweets)
        table.counts["lines skipped that hold no tagged word"] = skipped_count
        table.counts[MOJIBAKE_NOTE] = sum(tweet.is_repaired for tweet in tweets)
    else:
        check_size(len(lines))
        table = read_delimited(lines, suffix, is_text_header)
        _reject_inline_annotations(table)
    table.notes += encoding_notes
    return table


def read_table(path: Path, is_text_header: HeaderPredicate) -> Table:
    """Read a file of any format. `is_text_header` recognises the text column's name."""
    check_size(byte_count=path.stat().st_size)
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"\xd0\xcf\x11\xe0":
        raise InputError("it is an old (.xls) or locked workbook; save it as a plain .xlsx")
    if magic not in (b"PAR1", b"PK\x03\x04"):
        return _read_text(path, is_text_header)
    try:
        return _read_parquet(path) if magic == b"PAR1" else _read_excel(path, is_text_header)
    except InputError:
        raise
    except Exception as error:  # a damaged archive fails in many ways, deep inside the library
        raise InputError(f"it is damaged, or not {FORMATS} ({error})") from error
