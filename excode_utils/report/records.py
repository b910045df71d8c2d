"""The JSON that the report's sentence browser and the explorer render."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from excode_utils.formatting import (
    check_weights,
    compute_arc_layout,
    format_method_name,
    is_insignificant,
    is_truncated,
    list_pair_words,
    resolve_directions,
    select_strongest_pairs,
)
from excode_utils.report.alignment import SENTENCE_COLUMNS

type Record = dict[str, Any]


def convert_to_strings(table: pd.DataFrame) -> pd.DataFrame:
    """Return every cell as a string, with "" for missing values."""
    # One missing label turns the class 2 into 2.0; convert_dtypes restores the integer.
    return table.convert_dtypes().astype("string").fillna("")


def build_explanation_records(
    weights: pd.DataFrame, interactions: pd.DataFrame | None = None
) -> dict[str, Record]:
    """Return a record per `str(id)` for pages/words.js.

    A record has `words`, `predicted` and `classes`; where they apply, also `truncated` (indices
    into `words`) and `direction` and `directions`. Each class has a `label`, `methods` (`name`,
    `weights` with None for missing values, `insignificant` indices) and optionally a `diagram`.
    """
    check_weights(weights)
    rows = weights.assign(
        id=weights["id"].astype(str),
        truncated=is_truncated(weights),
        insignificant=is_insignificant(weights),
    )
    rows = rows.sort_values(["position", "method"], ignore_index=True)
    words: dict[str, dict[int, str]] = {}
    distinct = [rows[["id", "position", "word"]].drop_duplicates()]
    if interactions is not None and len(interactions):
        distinct.append(list_pair_words(interactions).astype({"id": str}))
    for key, position, word in pd.concat(distinct).sort_values("position").to_numpy().tolist():
        words.setdefault(key, {})[position] = str(word)

    records: dict[str, Record] = {}
    for key, by_position in words.items():
        records[key] = {"words": list(by_position.values()), "classes": []}
        direction, directions = resolve_directions(records[key]["words"])
        if "rtl" in directions:
            records[key] |= {"direction": direction, "directions": directions}

    def get_class(key: str, label: object, predicted: object) -> Record:
        records[key]["predicted"] = str(predicted)
        classes = records[key]["classes"]
        if not any(entry["label"] == str(label) for entry in classes):
            classes.append({"label": str(label), "methods": []})
        return next(entry for entry in classes if entry["label"] == str(label))

    names = {method: format_method_name(method) for method in rows["method"].unique()}
    values = _round_significant(rows["weight"].astype(float).to_numpy())
    columns = ["position", "predicted", "truncated", "insignificant"]
    positions, predicted, truncated, insignificant = (rows[name].tolist() for name in columns)
    groups: dict[tuple[str, object, str], list[int]] = {}
    for row, group in enumerate(zip(*rows[["id", "label", "method"]].to_numpy().T, strict=True)):
        groups.setdefault(group, []).append(row)
    for (key, label, method), group_rows in groups.items():
        indices = {position: index for index, position in enumerate(words[key])}
        entry: Record = {"name": names[method], "weights": [None] * len(indices)}
        for row in group_rows:
            index = indices[positions[row]]
            if truncated[row]:
                if index not in (unread := records[key].setdefault("truncated", [])):
                    unread.append(index)
                continue
            entry["weights"][index] = values[row]
            if insignificant[row]:
                entry.setdefault("insignificant", []).append(index)
        get_class(key, label, predicted[group_rows[0]])["methods"].append(entry)

    if interactions is not None and len(interactions):
        strongest = select_strongest_pairs(interactions).astype({"id": str})
        for (key, label), pairs in strongest.groupby(["id", "label"], sort=False):
            layout, arcs = compute_arc_layout(words[key], pairs)
            get_class(key, label, pairs["predicted"].iloc[0])["diagram"] = {
                "columns": [
                    None if position is None else words[key][position] for position in layout
                ],
                "arcs": [asdict(arc) for arc in arcs],
            }
    return records


def _round_significant(values: np.ndarray) -> list[float]:
    """Round to six significant digits, which shrinks the page and preserves the ranking."""
    return [float(f"{value:.6g}") for value in values.tolist()]


def build_browser_data(sentences: pd.DataFrame, explanations: dict[str, Record]) -> Record:
    """Return the data of pages/report.js: the user's `columns`, and a record per sentence."""
    extra = [name for name in sentences if name not in SENTENCE_COLUMNS]
    table = sentences.reindex(columns=SENTENCE_COLUMNS)
    rows = convert_to_strings(table.drop(columns=["id", "confidence"]))
    rows["id"] = table["id"].astype(str)
    rows["confidence"] = pd.to_numeric(table["confidence"], errors="coerce").round(4).fillna(0)
    records = rows.to_dict("records")
    cells = convert_to_strings(sentences[extra]).to_numpy().tolist()
    for record, row_cells in zip(records, cells, strict=True):
        record["cells"] = row_cells
        if resolve_directions(record["text"].split())[0] == "rtl":
            record["direction"] = "rtl"
        if explanation := explanations.get(record["id"]):
            record["explanation"] = explanation
            record["predicted"] = record["predicted"] or explanation.get("predicted", "")
    return {"columns": extra, "sentences": records}
