"""Word weights for other programs: spreadsheets, Parquet readers, browsers and shap's plots."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from excode_utils.atomic_io import write_atomically
from excode_utils.errors import InputError
from excode_utils.formatting import (
    check_weights,
    escape_control_codes,
    is_truncated,
    select_single_explanation,
)

if TYPE_CHECKING:
    import shap

FORMATS = (".csv", ".parquet", ".html")
FORMULA_PREFIXES = tuple("=+-@＝＋－＠")


def check_destination(path: str | Path) -> None:
    """Raise InputError if `write_weights` cannot write `path`; call it before long computations."""
    path = Path(path)
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"Cannot write {path}: end its name in one of {', '.join(FORMATS)}.")
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises without search permission)
        raise InputError(f"Cannot write {path}: it is a directory. Name a file.")
    directory = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    if not directory.is_dir() or not os.access(directory, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {path}: {directory} is not a writable directory.")


def write_weights(
    weights: pd.DataFrame,
    sentences: pd.DataFrame,
    path: str | Path,
    *,
    interactions: pd.DataFrame | None = None,
    model_name: str = "",
    scale: str = "",
) -> None:
    """Write `weights` as `.csv`, `.parquet` or `.html`, according to the suffix of `path`.

    Args:
        weights: A result of `explain`.
        sentences: The explained texts, as for `write_report`. CSV and Parquet files get its
            columns after those of `weights`, with `label` renamed to `true_label`.
        path: The file to write.
        interactions: Pairs to draw in the HTML page.
        model_name: The model that the HTML page names.
        scale: The unit of the weights that the HTML page names.

    Raises:
        InputError: `path` is not writable, the words do not match the texts, or a weight is not
            finite.
    """
    from excode_utils.report import write_report  # Deferred: the report imports this module.

    path = Path(path)
    check_destination(path)
    if path.suffix.lower() == ".html":
        write_report(
            path,
            title="Word weights",
            sentences=sentences,
            weights=weights,
            interactions=interactions,
            model_name=model_name,
            scale=scale,
        )
        return
    table = join_sentence_columns(weights, sentences)
    with write_atomically(path) as temporary_path:
        if path.suffix.lower() == ".parquet":
            # Parquet columns have one type, but a spreadsheet's may mix numbers and text.
            kinds = table.apply(pd.api.types.infer_dtype, result_type="reduce")
            mixed = [name for name, kind in kinds.items() if str(kind).startswith("mixed")]
            table.astype(dict.fromkeys(mixed, "string")).to_parquet(temporary_path, index=False)
        else:
            temporary_path.write_bytes(encode_csv(table))


def join_sentence_columns(weights: pd.DataFrame, sentences: pd.DataFrame) -> pd.DataFrame:
    """Return `weights` followed by `source_id, text, true_label, confidence` and other columns.

    A column of `sentences` whose name is taken gets the prefix `source_`.
    """
    from excode_utils.report.alignment import align_ids, normalize_sentences

    check_weights(weights)
    sentences = normalize_sentences(sentences)
    table = align_ids(weights, sentences).reset_index(drop=True)
    rows = sentences.set_index(sentences["id"].astype(str))
    if not table["id"].astype(str).isin(rows.index).all():
        rows = rows.convert_dtypes()  # Missing rows must not turn integer ids into floats.
    rows = rows.reindex(table["id"].astype(str)).reset_index(drop=True)
    leading = [name for name in ("source_id", "text", "label", "confidence") if name in rows]
    others = [name for name in rows if name not in {*leading, "id", "predicted"}]
    if "source_id" in rows:
        table = table.drop(columns="source_id", errors="ignore")
    for name in [*leading, *others]:
        output_name = "true_label" if name == "label" else name
        while output_name in table:
            output_name = f"source_{output_name}"
        table[output_name] = rows[name]
    return table


def escape_for_spreadsheets(table: pd.DataFrame) -> pd.DataFrame:
    """Prefix an apostrophe to each cell and heading that a spreadsheet would run as a formula."""

    def escape_cell(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        text = escape_control_codes(cell)
        return f"'{text}" if text.lstrip().startswith(FORMULA_PREFIXES) else text

    escaped = table.rename(columns=escape_cell)
    for index, (_, values) in enumerate(table.items()):
        if not pd.api.types.is_numeric_dtype(values):
            cells = [escape_cell(cell) for cell in values.tolist()]
            escaped.isetitem(index, pd.Series(cells, index=table.index, dtype=object))
    return escaped


def encode_csv(table: pd.DataFrame) -> bytes:
    """Return `table` as CSV for spreadsheets: escaped, and in UTF-8 with a byte-order mark."""
    # Without the byte-order mark, Excel decodes the file in the system's legacy code page.
    return escape_for_spreadsheets(table).to_csv(index=False).encode("utf-8-sig")


def to_shap(weights: pd.DataFrame, start: float) -> shap.Explanation:
    """Convert one sentence's weights by one method to an input for shap's plots.

    shap cannot plot missing values, so truncated words are not features. Their count is appended
    to the name of the adjacent word, as in `thi [12 words not read]`.

    Args:
        weights: Rows of a result of `explain`, with one `id` and one `method`.
        start: The class's score for the empty text.
    """
    import shap

    rows = select_single_explanation(weights, "id", "method")
    truncated = is_truncated(rows)
    unread, rows = rows["position"][truncated], rows[~truncated]
    words = [escape_control_codes(word) for word in rows["word"]]
    before_count = int((unread < rows["position"].min()).sum())
    for index, count in (0, before_count), (-1, len(unread) - before_count):
        if count:
            note = f"[{count} word{'s' * (count > 1)} not read]"
            words[index] = f"{words[index]} {note}" if index else f"{note} {words[index]}"
    return shap.Explanation(
        values=rows["weight"].to_numpy(),
        base_values=float(start),
        # shap's text plot joins `data` without spaces.
        data=pd.Series([f"{word} " for word in words]).to_numpy(),
        # Its other plots write "display = name", and parse a pair of dollar signs as mathtext.
        display_data=pd.Series([f"word {position}" for position in rows["position"]]).to_numpy(),
        feature_names=[w.replace("$", r"\$") if w.count("$") > 1 else w for w in words],
    )
