"""Result tables: stored as Parquet, and exported as CSV."""

from pathlib import Path

import pandas as pd

from excode_utils.atomic_io import write_atomically
from excode_utils.errors import InputError

CORPUS_COLUMNS = ["id", "split", "text", "label"]
SOURCE_COLUMNS_KEY = "source_columns"  # in `attrs`, which pandas keeps in the Parquet metadata


def attach_source_columns(table: pd.DataFrame, corpus: pd.DataFrame) -> pd.DataFrame:
    """Join the columns of the user's file, such as `source_id`, to a table with an `id` column.

    A column whose name `table` already uses gets the prefix `source_`.
    """
    source = corpus.set_index("id").drop(columns=CORPUS_COLUMNS[1:], errors="ignore")
    for name in source.columns.intersection(table.columns):
        new_name = name
        while new_name in table or new_name in source:
            new_name = f"source_{new_name}"
        source = source.rename(columns={name: new_name})
    joined = table.join(source, on="id")
    joined.attrs = table.attrs | {SOURCE_COLUMNS_KEY: source.columns.tolist()}
    return joined


def merge_by_id(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Return `first`, followed by the rows of `second` whose `id` it lacks."""
    if first.empty or second.empty:
        return second if first.empty and len(second) else first
    return pd.concat([first, second[~second["id"].isin(first["id"])]], ignore_index=True)


def write_parquet(table: pd.DataFrame, path: Path) -> None:
    """Write a table atomically. A column of mixed types, such as 1 and "all", becomes strings."""
    infer_dtype = pd.api.types.infer_dtype
    mixed = {name: "str" for name in table if infer_dtype(table[name]).startswith("mixed")}
    with write_atomically(path) as temporary_path:
        table.astype(mixed).to_parquet(temporary_path, index=False)


def read_parquet(path: Path, source_columns: bool = False) -> pd.DataFrame:
    """Read a table. The columns of the user's file are dropped unless `source_columns` is set."""
    try:
        table = pd.read_parquet(path)
    except ValueError as error:
        raise InputError(f"{path} is damaged: delete it, and run the study again.") from error
    names = table.attrs.pop(SOURCE_COLUMNS_KEY, [])
    return table if source_columns else table.drop(columns=names)


def export_csv(table: pd.DataFrame, path: str | Path) -> None:
    """Write a table atomically as CSV in which a spreadsheet evaluates no cell as a formula."""
    from excode_utils.export import escape_for_spreadsheets

    with write_atomically(path) as temporary_path:
        escape_for_spreadsheets(table).to_csv(temporary_path, index=False)
