"""Parse split names, and create the splits that a file lacks."""

import random
from collections import Counter, defaultdict

from excode_utils.duplicates import compute_duplicate_key

SPLITS = ("train", "validation", "test")
HELD_OUT_FRACTION = 0.1  # of the train rows, for each new split
_SPELLINGS = {
    "train": ("train", "training", "trn"),
    "validation": ("validation", "valid", "val", "validate", "dev", "devel", "development"),
    "test": ("test", "testing", "tst", "holdout"),
}
_SPLIT_BY_SPELLING = {
    spelling: split for split, spellings in _SPELLINGS.items() for spelling in spellings
}


def parse_split_name(spelling: str) -> str | None:
    """Return the canonical split for 'Dev', 'TRAIN' or 'test set', or None if unknown."""
    return _SPLIT_BY_SPELLING.get(spelling.strip().lower().removesuffix("set").rstrip(" _-"))


def assign_stratified_splits(
    texts: list[str], labels: list[str], new_splits: list[str], seed: int
) -> list[str]:
    """Assign a tenth of every class to each of `new_splits`, and the remainder to train.

    Duplicates share a split, and every class has at least one text in train.
    """
    rows_by_key = defaultdict(list)
    for row, text in enumerate(texts):
        rows_by_key[compute_duplicate_key(text)].append(row)
    groups = [rows_by_key[key] for key in sorted(rows_by_key)]  # independent of row order
    random.Random(seed).shuffle(groups)
    groups_by_class = defaultdict(list)
    for group in sorted(groups, key=len, reverse=True):
        groups_by_class[min(labels[row] for row in group)].append(group)

    # A tiny file still fills every split.
    fraction = max(HELD_OUT_FRACTION, 1 / max(len(groups), 3))
    fractions = {"train": 1 - fraction * len(new_splits)} | dict.fromkeys(new_splits, fraction)
    sizes: Counter[str] = Counter()
    splits = [""] * len(texts)
    # Assign each group to the split with the largest deficit. Rare classes come first, so that
    # frequent classes can compensate for the groups that are forced into train.
    for label in sorted(groups_by_class, key=lambda label: (len(groups_by_class[label]), label)):
        for i, group in enumerate(groups_by_class[label]):
            total = sizes.total() + len(group)
            split = max(fractions, key=lambda s: fractions[s] * total - sizes[s]) if i else "train"
            sizes[split] += len(group)
            for row in group:
                splits[row] = split
    return splits


def complete_splits(
    texts: list[str], labels: list[str], source_splits: list[str], seed: int
) -> tuple[list[str], list[str]]:
    """Return every row's split, and notes. Validation and test rows are never reassigned.

    Args:
        source_splits: The split of each row in the file, or '' where it has none.
    """
    notes = []
    if any(source_splits) and not all(source_splits):
        notes.append(f"rows with no split, put in train: {source_splits.count(''):,}")
    splits = [split or "train" for split in source_splits]
    train_rows = [row for row, split in enumerate(splits) if split == "train"]
    if train_rows and (new_splits := [split for split in SPLITS if split not in splits]):
        assigned = assign_stratified_splits(
            [texts[row] for row in train_rows],
            [labels[row] for row in train_rows],
            new_splits,
            seed,
        )
        for row, split in zip(train_rows, assigned, strict=True):
            splits[row] = split
        sizes = ", ".join(f"{assigned.count(split):,} {split}" for split in ["train", *new_splits])
        prefix = (
            f"no {' or '.join(new_splits)} rows, so train was"
            if any(source_splits)
            else "rows were"
        )
        notes.append(f"{prefix} split by class with seed {seed}: {sizes}")
    if empty_splits := [split for split in SPLITS if split not in splits]:
        notes.append(f"no rows in {' or '.join(empty_splits)}")
    return splits, notes
