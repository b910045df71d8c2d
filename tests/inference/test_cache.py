"""Stored results are reused only for the same model, job and text, and survive failures."""

import os
import sqlite3
import sys
from contextlib import closing
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
import pytest

from excode_utils.inference import cache as cache_module
from excode_utils.inference.cache import ResultCache
from excode_utils.inference.scorer import Scorer
from excode_utils.inference.storage import FORMAT_1_SCHEMA, SQLiteStore

TEXTS = [f"khana mast {'tha ' * index}" for index in range(30)]
MODEL_SOURCE = """
import os, pathlib

def predict(texts):
    if "crash" in texts and not (marker := pathlib.Path(__file__).with_name("crashed")).exists():
        marker.touch()
        os._exit(1)
    return [1 / (2 + len(text)) for text in texts]
"""


@dataclass(frozen=True)
class ScaledLogitsJob:
    factor: float = 1
    description: str = "Testing"

    def get_key(self):
        return {"name": "scaled-logits", "factor": self.factor}

    def __call__(self, scorer, texts):
        return list(scorer.score_texts(texts) * self.factor)


@pytest.fixture
def model(tmp_path, monkeypatch):
    (tmp_path / "length_model.py").write_text(MODEL_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    yield "length_model:predict"
    sys.modules.pop("length_model", None)


def count_evaluations(path, model, job=None, texts=TEXTS):
    """Map `job` with a new scorer, check the results, and return how many were computed."""
    job, scorer = job or ScaledLogitsJob(), Scorer(model)
    actual = ResultCache(path).map(job, scorer, texts)
    np.testing.assert_allclose(actual, job(Scorer(model), texts), atol=1e-6)
    return scorer.evaluation_count


def test_key_covers_the_model_the_settings_and_the_words(tmp_path, model, tiny_model, monkeypatch):
    path = tmp_path / "cache"
    assert count_evaluations(path, model, texts=TEXTS[:10] * 2) == 10
    assert count_evaluations(path, model, ScaledLogitsJob(description="Other")) == 20
    assert count_evaluations(path, model, ScaledLogitsJob(factor=2)) == 30
    assert count_evaluations(path, tiny_model(), texts=TEXTS[:2]) == 2
    monkeypatch.setattr(cache_module, "find_word_spans", lambda text: [(0, len(text))])
    assert count_evaluations(path, model) == 30
    assert b"khana" not in path.read_bytes()


def test_interrupted_job_resumes(tmp_path, model):
    class InterruptedJob(ScaledLogitsJob):
        def __call__(self, scorer, texts):
            if TEXTS[-1] in texts:
                raise KeyboardInterrupt
            return super().__call__(scorer, texts)

    with pytest.raises(KeyboardInterrupt):
        ResultCache(tmp_path / "cache").map(InterruptedJob(), Scorer(model), TEXTS)
    assert 0 < count_evaluations(tmp_path / "cache", model) < len(TEXTS)


def test_score_groups_stores_each_text(tmp_path, model):
    cache, scorer = ResultCache(tmp_path / "cache"), Scorer(model)
    cache.score_groups(Scorer(model), [TEXTS[:20]], "First")
    groups = [TEXTS[25:], [], TEXTS[::-1]]
    actual = cache.score_groups(scorer, groups, "Second")
    assert scorer.evaluation_count == 10
    for rows, expected in zip(actual, Scorer(model).score_groups(groups), strict=True):
        np.testing.assert_array_equal(rows, expected)
    assert cache.score_groups(scorer, [], "Empty") == []


def test_store_preserves_dtypes_and_shapes(tmp_path):
    arrays = {
        b"strided": np.arange(24, dtype=np.float32).reshape(2, 3, 4).T,
        b"empty": np.empty((0, 3)),
        b"record": np.array([(10, 0.5)], dtype=[("count", int), ("weight", float)]),
    }
    SQLiteStore(tmp_path / "cache").write_arrays(arrays)
    stored = SQLiteStore(tmp_path / "cache").read_arrays([*arrays, b"absent"])
    assert stored.keys() == arrays.keys()
    for key, expected in arrays.items():
        np.testing.assert_array_equal(stored[key], expected, strict=True)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"not a database" * 99,
        lambda data: data[:4096],
        lambda data: data[:4096] + b"\xff" * (len(data) - 4096),
    ],
)
def test_damaged_file_is_moved_and_rebuilt(tmp_path, model, damage):
    path = tmp_path / "cache"
    count_evaluations(path, model)
    path.write_bytes(damaged := damage(path.read_bytes()))
    with pytest.warns(UserWarning, match="damaged"):
        assert count_evaluations(path, model) == len(TEXTS)
    assert count_evaluations(path, model) == 0
    assert (tmp_path / "cache.damaged-1").read_bytes() == damaged


def test_damaged_entry_is_computed_again(tmp_path, model):
    path = tmp_path / "cache"
    count_evaluations(path, model)
    value = Scorer(model).score_texts(TEXTS[:1]).tobytes()
    path.write_bytes(path.read_bytes().replace(value, bytes(len(value))))
    assert count_evaluations(path, model) == 1


def test_format_1_cache_opens_and_loses_its_texts(tmp_path, model):
    path = tmp_path / "cache"
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(FORMAT_1_SCHEMA.replace("TABLE", "TABLE IF NOT EXISTS"))
        connection.execute("INSERT INTO results VALUES ('job', 'private text', x'00')")
    assert count_evaluations(path, model) == len(TEXTS)
    assert b"private text" not in path.read_bytes()


def test_unwritable_path_is_named(tmp_path, model):
    with pytest.raises(OSError, match=f"Cannot keep results in {tmp_path}"):
        count_evaluations(tmp_path, model)


@patch.dict(os.environ)  # Dask sets thread counts there, which later subprocesses would inherit.
def test_cluster_that_loses_a_worker_gives_the_same_logits(tmp_path, model, monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setattr(cache_module, "CHUNK_WORDS", {"cpu": 4})
    groups, scorer = [TEXTS, ["crash"]], Scorer(model)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=1, **options) as cluster:
        cache = ResultCache(tmp_path / "cache", cluster.scheduler_address)
        actual = cache.score_groups(scorer, groups, "Testing")
    assert (tmp_path / "crashed").exists()
    assert scorer.evaluation_count == 0
    np.testing.assert_array_equal(np.vstack(actual), np.vstack(scorer.score_groups(groups)))
