"""Read JSON and JSON Lines: records, pandas' orientations, and the responses of web APIs."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import batched
from typing import Any
from xml.sax.saxutils import unescape

import pandas as pd

from excode_utils.corpus.column_names import HeaderPredicate, matches_role_suffix
from excode_utils.corpus.table import Table, format_cell
from excode_utils.errors import InputError

type JsonObject = dict[str, Any]

# X's archive assigns its array to a JavaScript variable.
JSON_START = re.compile(r'\s*(window\.YTD\.[\w.]+ *= *|(?=(\[\s*)?\{\s*"[^"]*"\s*:))')
_DOCUMENT_START = re.compile(r"[^\s,;\ufeff]")
_X_KEY = re.compile(
    r'"(id_str|author_id|edit_history_tweet_ids|public_metrics|(extended|note)_tweet|result_count)":'
)


def _get_tweet_text(tweet: object) -> str:
    text = (tweet.get("full_text") or tweet.get("text")) if isinstance(tweet, dict) else ""
    return text if isinstance(text, str) else ""


def _restore_tweet_text(tweet: JsonObject) -> JsonObject:
    """Replace a truncated, HTML-escaped text. The decoder has already done the nested objects."""
    complete = _get_tweet_text(tweet.get("extended_tweet") or tweet.get("note_tweet"))
    text = complete or unescape(_get_tweet_text(tweet))
    if text.startswith("RT @") and (original := _get_tweet_text(tweet.get("retweeted_status"))):
        text = f"{text.partition(': ')[0]}: {original}"
    return tweet | {key: text for key in ("text", "full_text") if text and key in tweet}


def _parse_documents(text: str, is_from_x: bool) -> Iterator[Any]:
    object_hook = _restore_tweet_text if is_from_x else None
    decoder = json.JSONDecoder(object_hook=object_hook, parse_float=str, strict=False)
    end = prefix.end() if (prefix := JSON_START.match(text)) else 0
    while start := _DOCUMENT_START.search(text, end):
        try:
            document, end = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise InputError(f"line {error.lineno} is not valid JSON ({error.msg})") from error
        yield document


def _find_record_lists(value: object, path: str = "") -> Iterator[tuple[str, list[Any]]]:
    """Yield the lists of objects in `value`, with their dotted paths."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _find_record_lists(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        yield path, value


def _extract_records(
    document: Any, is_whole_file: bool, is_text_header: HeaderPredicate
) -> list[Any]:
    """Return the list of records in one top-level value, which may itself be a record."""

    def has_text(record: JsonObject) -> bool:
        keys = (key for key, value in record.items() if isinstance(value, str))
        return any(is_text_header(key) or matches_role_suffix(key, "text") for key in keys)

    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    lists = dict(_find_record_lists(document))
    page = lists.get("data") or lists.get("items")  # the keys of X, pandas and YouTube
    if page and (not has_text(document) or (is_whole_file and has_text(page[0]))):
        return page
    if not is_whole_file or has_text(document):
        return [document]
    names, rows = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(rows, list) and set(map(type, rows)) == {list}:
        return pd.DataFrame(rows, columns=names, dtype=object).to_dict("records")  # orient="split"
    values = list(document.values())
    types = set(map(type, values))
    if types == {dict}:
        has_row_numbers = "".join(document).isdecimal() and not "".join(values[0]).isdecimal()
        if has_row_numbers or has_text(values[0]):  # orient="index"
            return values
    has_text_column = any(is_text_header(key) and key not in lists for key in document)
    if types in ({dict}, {list}) and (has_text_column or not lists):  # orient="columns"
        return pd.DataFrame(document, dtype=object).to_dict("records")
    paths = [path for path in lists if has_text(lists[path][0])] or list(lists)
    if len(paths) > 1:
        raise InputError(f"the records could be in {paths[:12]}; save one list as a file")
    return lists[paths[0]] if paths else [document]


def read_json(text: str, is_text_header: HeaderPredicate) -> Table:
    """Parse one or more JSON documents."""
    is_from_x = bool(_X_KEY.search(text))
    documents = list(_parse_documents(text, is_from_x))
    is_single = len(documents) == 1
    records = [r for item in documents for r in _extract_records(item, is_single, is_text_header)]
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise InputError(f'record {number} is not an object such as {{"text": "…"}}')
    table = flatten_records(records)
    if is_from_x:
        table.notes.append("X's JSON: truncated texts completed; &lt;, &gt; and &amp; decoded")
    return table


def _format_scalars(value: object) -> Any:
    # pandas would round an integer column that has nulls, and it rejects lone surrogates.
    if isinstance(value, dict):
        return {format_cell(key).strip(): _format_scalars(item) for key, item in value.items()}
    return value if isinstance(value, list) else format_cell(value)


def flatten_records(records: Iterable[JsonObject]) -> Table:
    """Return a table in which nested fields are columns, such as `tweet.full_text`."""
    names: list[str] = []
    table = Table(names=names)

    def format_value(name: str, value: object) -> str:
        if isinstance(value, list):
            table.list_columns.add(name)
            value = json.dumps(value, ensure_ascii=False, default=str)
        return format_cell(value)

    def generate_rows() -> Iterator[list[str]]:
        for batch in batched(map(_format_scalars, records), 256, strict=False):
            frame = pd.json_normalize(list(batch))
            names.extend([name for name in frame if name not in names])
            for values in frame.reindex(columns=names).to_numpy(object):
                yield list(map(format_value, names, values, strict=True))

    table.add_rows(generate_rows())
    if table.list_columns:
        table.notes.append(f"lists not expanded into rows: {sorted(table.list_columns)[:12]}")
    return table
