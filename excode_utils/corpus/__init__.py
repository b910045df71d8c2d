"""Load a named data set or a user's file as one table: id, split, text, label."""

from pathlib import Path

import pandas as pd

from excode_utils.corpus import datasets
from excode_utils.corpus.files import read_file
from excode_utils.corpus.rationales import read_bullyexplain
from excode_utils.corpus.splits import complete_splits
from excode_utils.errors import InputError


def _read_downloaded_dataset(name: str) -> tuple[pd.DataFrame, list[str]]:
    if name == "bullyexplain":
        frame, notes = read_bullyexplain()
        return frame.drop(columns="rationale").assign(split=""), notes
    frames, notes = [], []
    for split, relative_path in datasets.SPLIT_FILES[name].items():
        path = datasets.fetch_data_file(relative_path)
        # The paper's data is kept exactly as published.
        frame, file_notes = read_file(path, {}, repair_mojibake=not name.startswith("sail2017"))
        if (name, split) == ("sentimix", "test"):  # its labels were published separately
            labels = pd.read_csv(datasets.fetch_data_file(datasets.SENTIMIX_TEST_LABELS), dtype=str)
            frame["label"] = frame["source_id"].map(labels.set_index("Uid")["Sentiment"]).fillna("")
        frames.append(frame.assign(split=split))
        notes += [f"{split}: {note}" for note in file_notes[1:]]
    return pd.concat(frames, ignore_index=True), notes


def load_corpus(
    data: str | Path,
    *,
    text_column: str | int | None = None,
    label_column: str | int | None = None,
    split_column: str | int | None = None,
    id_column: str | int | None = None,
    keep_columns: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """Load a corpus as `id, split, text, label`, where `id` numbers the kept rows from 0.

    Args:
        data: A file's path, or one of `datasets.NAMES`.
        text_column: A column's name, or its number from 1. The default is to detect it.
        label_column: As `text_column`; "none" ignores the file's labels.
        split_column: As `text_column`; "none" ignores the file's splits.
        id_column: As `text_column`. Adds that column as `source_id`; "none" uses row numbers.
        keep_columns: Whether to add `source_id` and the file's other columns, all as strings.
        seed: Seed of the splits that the file lacks.

    Returns:
        The table. `attrs["notes"]` names the chosen columns and counts what was skipped or
        changed; `attrs["has_splits"]` is whether the source has its own splits.

    Raises:
        InputError: The file is unreadable, or two columns could serve one role.
    """
    arguments = {"text": text_column, "label": label_column, "split": split_column, "id": id_column}
    options = {role: str(c).strip() for role, c in arguments.items() if c not in (None, "")}
    is_named = isinstance(data, str) and data in datasets.NAMES
    if is_named and data not in datasets.BUNDLED_NAMES:
        if options:
            raise InputError(f"--{next(iter(options))}-column is for your own files, not {data}")
        frame, notes = _read_downloaded_dataset(str(data))
    else:
        path = datasets.get_bundled_path(str(data)) if is_named else Path(data).expanduser()
        if not path.is_file():
            problem = "is not a file" if path.exists() else "does not exist"
            raise InputError(f"{path} {problem}; give a file or one of {', '.join(datasets.NAMES)}")
        frame, notes = read_file(path, options, keep_columns=keep_columns)
        notes = notes[1:] if is_named else notes

    texts, labels, source_splits = (frame[column].tolist() for column in ("text", "label", "split"))
    frame["split"], split_notes = complete_splits(texts, labels, source_splits, seed)
    if unlabelled_count := labels.count(""):
        notes.append(f"rows kept that have no label: {unlabelled_count:,}")
    frame["label"] = frame["label"].mask(frame["label"] == "")
    frame["id"] = range(len(frame))
    if is_named and "id" not in options:
        frame["source_id"] = frame["id"].astype("str")
    columns = ["id", "split", "text", "label"]
    if keep_columns or "id" in options:
        columns += ["source_id", *frame.columns.drop([*columns, "source_id"])]
    corpus = frame[columns]
    corpus.attrs = {"notes": notes + split_notes, "has_splits": any(source_splits)}
    return corpus
