"""Validate a corpus's labels for training, and match them with a model's class names."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from excode_utils.errors import InputError

MAX_CLASSES = 1000


def select_labelled_rows(corpus: pd.DataFrame, split: str) -> pd.DataFrame:
    """Return the rows of `split` that have a label."""
    return corpus[(corpus["split"] == split) & corpus["label"].notna()]


def _format_names(names: Sequence[object], limit: int = 12) -> str:
    suffix = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(repr(str(name)[:40]) for name in names[:limit]) + suffix


def check_trainable(corpus: pd.DataFrame) -> None:
    """Raise InputError if the corpus's labels or splits do not allow fine-tuning."""
    recovery_hint = "or give a --model that is already fine-tuned."
    if corpus["label"].isna().all():
        raise InputError(f"The data has no labels to train on: add a label column, {recovery_hint}")
    for split in ("train", "validation"):
        if select_labelled_rows(corpus, split).empty:
            raise InputError(
                f"The data has no labelled rows in its {split} split: add some, {recovery_hint}"
            )
    labels = select_labelled_rows(corpus, "train")["label"]
    classes = sorted(set(labels))
    if len(classes) < 2:
        raise InputError(
            f"The training rows have only one class, {_format_names(classes)}:"
            f" add another, {recovery_hint}"
        )
    if len(classes) > min(MAX_CLASSES, max(20, len(labels) // 2)):
        raise InputError(
            f"The {len(labels):,} training rows have {len(classes):,} classes, too many to learn"
            f" ({_format_names(classes, 3)}): check that the label column is the right one."
        )
    validation_classes = sorted(set(select_labelled_rows(corpus, "validation")["label"]))
    if set(validation_classes).isdisjoint(classes):
        raise InputError(
            f"The training labels ({_format_names(classes)}) and the validation labels"
            f" ({_format_names(validation_classes)}) share no class: spell them alike."
        )


def _parse_label_map(mapping: str | Mapping[Any, Any]) -> dict[str, str]:
    if isinstance(mapping, Mapping):
        pairs = [[str(label), str(name)] for label, name in mapping.items()]
    else:
        pairs = [pair.split("=") for pair in str(mapping).split(",") if pair.strip()]
    if any(len(pair) != 2 for pair in pairs):
        raise InputError(f'Cannot read the label_map {mapping!r}: write "label=class,label=class".')
    class_by_label: dict[str, str] = {}
    for label, name in pairs:
        if class_by_label.setdefault(label.strip(), name.strip()) != name.strip():
            raise InputError(f"The label_map gives the label {label.strip()!r} two classes.")
    return class_by_label


def _match_name(name: str, names: Sequence[str]) -> str | None:
    """Return the exact match of `name`, else its only case-insensitive match, else None."""
    matches = [other for other in names if other.casefold() == name.casefold()]
    return name if name in matches else matches[0] if len(matches) == 1 else None


def match_labels(
    corpus: pd.DataFrame,
    classes: Sequence[object],
    mapping: str | Mapping[Any, Any] | None = None,
    option: str = "-p label_map",
) -> pd.DataFrame:
    """Return the corpus with its labels replaced by the model's class names.

    Args:
        classes: The model's class names. Labels match them case-insensitively.
        mapping: Data label to class name: a dict, or "negative=LABEL_0,positive=LABEL_1".
        option: The option that sets `mapping`, for the error message.

    Raises:
        InputError: A label matches no class, or `mapping` is malformed.
    """
    names = [str(name) for name in classes]
    labels = sorted(set(corpus["label"].dropna()))
    label_map = _parse_label_map(mapping or {})
    if unknown := [name for name in label_map.values() if _match_name(name, names) is None]:
        raise InputError(
            f"The label_map names {_format_names(unknown)},"
            f" but the model's classes are {_format_names(names)}."
        )
    matched_classes = {
        label: _match_name(
            label_map.get(_match_name(label, list(label_map)) or label, label), names
        )
        for label in labels
    }
    if unmatched_labels := [label for label in labels if matched_classes[label] is None]:
        unused_classes = [name for name in names if name not in matched_classes.values()] or names
        # repr escapes control codes.
        example = repr(f"{unmatched_labels[0][:40]}={unused_classes[0][:40]}")[1:-1]
        raise InputError(
            f"The data's labels ({_format_names(labels)}) do not match the model's classes"
            f" ({_format_names(names)}). Say which class is meant by"
            f' {_format_names(unmatched_labels)}, in the form {option} "{example},...".'
        )
    return corpus.assign(label=corpus["label"].map(matched_classes).astype("str"))
