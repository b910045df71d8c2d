from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from excode_utils.corpus.splits import SPLITS, complete_splits

TEXTS = [f"vakya {i}" for i in range(200)]
LABELS = ["a"] * 120 + ["b"] * 60 + ["c"] * 20


def assign_splits(texts, labels, seed=0):
    return complete_splits(texts, labels, [""] * len(texts), seed)[0]


def test_every_class_is_split_80_10_10():
    sizes = Counter(zip(LABELS, assign_splits(TEXTS, LABELS), strict=True))
    assert [[sizes[label, split] for split in SPLITS] for label in "abc"] == [
        [96, 12, 12],
        [48, 6, 6],
        [16, 2, 2],
    ]


def test_splits_depend_on_seed_but_not_row_order():
    assert assign_splits(TEXTS, LABELS) == assign_splits(TEXTS[::-1], LABELS[::-1])[::-1]
    assert assign_splits(TEXTS, LABELS) != assign_splits(TEXTS, LABELS, seed=1)


@given(st.lists(st.tuples(st.integers(0, 15), st.booleans()), min_size=1), st.integers(0, 9))
def test_duplicates_stay_together_and_every_class_is_in_train(rows, seed):
    texts = [f"RT @dost BAAT {n}!" if retweet else f"baat {n}" for n, retweet in rows]
    labels = ["abc"[n % 3] for n, _ in rows]
    splits = assign_splits(texts, labels, seed)
    assert len({(n, s) for (n, _), s in zip(rows, splits, strict=True)}) == len(dict(rows))
    assert {x for x, s in zip(labels, splits, strict=True) if s == "train"} == set(labels)


@pytest.mark.parametrize("classes", [1, 2, 3])
@pytest.mark.parametrize("extra_rows", range(2, 12))
def test_tiny_files_fill_every_split(classes, extra_rows):
    size = classes + extra_rows
    assert set(assign_splits(TEXTS[:size], [str(i % classes) for i in range(size)])) == set(SPLITS)


@pytest.mark.parametrize(
    ("given_sizes", "expected"),
    [
        ({"train": 100, "test": 5}, [90, 10, 5]),
        ({"train": 100, "validation": 5}, [90, 5, 10]),
        ({"train": 100}, [80, 10, 10]),
        ({"": 100, "test": 5}, [90, 10, 5]),
        ({"test": 5}, [0, 0, 5]),
    ],
)
def test_missing_splits_are_drawn_from_train(given_sizes, expected):
    before = list(Counter(given_sizes).elements())
    after, notes = complete_splits(TEXTS[: len(before)], ["a"] * len(before), before, 0)
    assert [after.count(split) for split in SPLITS] == expected
    assert all(a == b for a, b in zip(after, before, strict=True) if b in SPLITS[1:])
    assert notes
