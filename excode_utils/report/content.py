"""The template's inputs: embedded figures and tables, the confusion matrix, top words and pairs."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlencode

import pandas as pd
import regex
from PIL import Image

from excode_utils.errors import InputError
from excode_utils.export import encode_csv
from excode_utils.formatting import format_method_name, is_insignificant, select_strongest_pairs
from excode_utils.report.records import Record, convert_to_strings
from excode_utils.report.sections import Section

TOP_WORD_COUNT = 15
TOP_PAIR_COUNT = 10
MAX_TABLE_ROWS = 200
MAX_MATRIX_CLASSES = 20


def build_filter_link(**filters: str) -> str:
    """Return the URL fragment that opens the sentence browser with `filters`."""
    return f"#sentences?{urlencode(filters, errors='replace')}"


def build_sections(sections: Sequence[Section]) -> list[Record]:
    """Return the sections with embedded figures and tables, without empty or repeated ones."""
    contents: list[tuple[object, ...]] = []
    records = []
    for number, section in enumerate(sections, 1):
        image = _embed_image(Path(section.figure)) if section.figure else None
        has_rows = section.table is not None and not section.table.empty
        table = build_table(section.table, section.title) if has_rows else None
        # The text and figure of a table without rows describe a result that does not exist.
        is_described = section.table is None and (image or section.text.strip())
        content = (section.text, section.result, section.findings, image, table and table["csv"])
        if (
            table or is_described or section.result or section.findings
        ) and content not in contents:
            contents.append(content)
            records.append(vars(section) | {"number": number, "image": image, "table": table})
    return records


def _embed_image(path: Path) -> Record:
    try:
        with Image.open(path) as image:
            inches = image.width / (image.info.get("dpi", [0])[0] or 120)
            media_type = image.get_format_mimetype()
    except OSError as error:
        raise InputError(f"Cannot put the figure {path} in the report: {error}") from error
    return {"src": _build_data_url(media_type, path.read_bytes()), "width": round(120 * inches)}


def _build_data_url(media_type: str | None, content: bytes) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"


def build_table(table: pd.DataFrame, title: str) -> Record:
    """Return the first rows of `table` as (text, is numeric) cells, and all of it as a CSV URL."""
    if any(table.index.names) or not pd.api.types.is_integer_dtype(table.index):
        names = [name or "" for name in table.index.names]
        table = table.reset_index(names=names, allow_duplicates=True)
    headings = [" ".join(map(str, c)).strip() if isinstance(c, tuple) else str(c) for c in table]
    table = table.set_axis(headings, axis=1)
    columns = []
    for name, values in table.head(MAX_TABLE_ROWS).items():
        cells = map(format_method_name if name == "method" else _format_cell, values)
        is_numeric = pd.api.types.is_numeric_dtype(values)
        columns.append([(text, is_numeric) for text in [str(name).replace("_", " "), *cells]])
    return {
        "rows": list(zip(*columns, strict=True)),
        "row_count": len(table),
        "csv": _build_data_url("text/csv", encode_csv(table)),
        "filename": ("_".join(regex.findall(r"\w+", title.lower())) or "table") + ".csv",
    }


def _format_cell(value: object) -> str:
    if pd.isna(value) is True:
        return "–"
    if isinstance(value, float):
        return f"{value:z.3f}" if not 0 < abs(value) < 0.0005 else f"{value:.1e}"
    return str(value)


def build_confusion_matrix(records: Sequence[Record]) -> Record | None:
    """Return the confusion matrix of the browser's labelled sentences, or None without any."""
    rows = pd.DataFrame(records, columns=["label", "predicted", "split"])
    rows = rows[(rows["label"] != "") & (rows["predicted"] != "")]
    if rows.empty:
        return None
    classes = sorted({*rows["label"], *rows["predicted"]}, key=lambda c: (c.isdigit() * len(c), c))
    cells = rows.groupby(["label", "predicted"]).size().sort_values(ascending=False, kind="stable")
    mistakes = {pair: count for pair, count in cells.items() if pair[0] != pair[1]}
    correct_count = len(rows) - sum(mistakes.values())
    splits = ", ".join(sorted(set(rows["split"]) - {""}))
    result = (
        f"The model predicts the true label for {correct_count:,} of {len(rows):,} labelled"
        f" sentences{f' ({splits})' if splits else ''}, or {correct_count / len(rows):.1%}."
    )
    if mistakes:
        (label, predicted), count = next(iter(mistakes.items()))
        result += (
            f" Its most frequent mistake is to predict “{predicted}” for “{label}”"
            f" ({count:,} of {sum(mistakes.values()):,} mistakes)."
        )
    return {
        "result": result,
        "classes": classes if len(classes) <= MAX_MATRIX_CLASSES else [],
        "counts": cells.to_dict(),
        "totals": rows["label"].value_counts().to_dict(),
        "table": build_table(
            cells.rename("count").rename_axis(["true_label", "predicted"]).reset_index(),
            "Confusion matrix",
        ),
    }


def build_top_words(ranking: pd.DataFrame | None) -> Record | None:
    """Return each method's and class's words of highest mean weight, SHAP's first."""
    if ranking is None or (ranking := ranking.dropna(subset="weight")).empty:
        return None
    best = ranking.sort_values("weight", ascending=False, kind="stable")
    best = best.groupby(["method", "label"]).head(TOP_WORD_COUNT)
    best = best.sort_values(["method", "label"], kind="stable", ignore_index=True)
    scaled = best.assign(share=best["weight"].abs() / (best["weight"].abs().max() or 1))
    methods: list[Record] = [
        {
            "name": format_method_name(method),
            "classes": [
                (label, words.to_dict("records")) for label, words in rows.groupby("label")
            ],
        }
        for method, rows in sorted(scaled.groupby("method"), key=lambda item: item[0] != "shap")
    ]
    leaders = [
        f"“{words[0]['word']}” towards {label}"
        for label, words in methods[0]["classes"]
        if words[0]["weight"] > 0
    ]
    prefix = f"By mean {methods[0]['name']} weight, the strongest words are "
    result = f"{prefix}{', '.join(leaders[:5])}." if leaders else ""
    return {"result": result, "methods": methods, "table": build_table(best, "Top words")}


def build_top_pairs(interactions: pd.DataFrame | None) -> Record | None:
    """Return the strongest interactions that are more than two standard errors from 0."""
    if interactions is None or interactions.empty:
        return None
    pairs = select_strongest_pairs(interactions[~is_insignificant(interactions)])
    if pairs.empty:
        return None
    pairs = pairs[["id", "word_1", "word_2", "label", "weight", "stderr"]]
    pairs = pairs.assign(**convert_to_strings(pairs[["label"]]))
    best = pairs.drop_duplicates(["word_1", "word_2", "label"]).head(TOP_PAIR_COUNT)
    first = best.iloc[0]
    result = (
        f"The strongest pair is “{first['word_1']}” with “{first['word_2']}”: together they push"
        f" {'towards' if first['weight'] > 0 else 'away from'} {first['label']} by"
        f" {abs(first['weight']):.2g} beyond their separate effects."
    )
    table = build_table(pairs.reset_index(drop=True), "Top pairs")
    return {"result": result, "pairs": best.to_dict("records"), "table": table}
