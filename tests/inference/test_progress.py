"""Progress moves with the model's batches, and an unfinished text's evaluations are saved."""

import shutil
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from tqdm import tqdm

from excode_utils.attribution.jobs import EstimatorJob
from excode_utils.config import ExplanationConfig
from excode_utils.inference import progress, transformers_backend
from excode_utils.inference.cache import ResultCache
from excode_utils.inference.scorer import Scorer

TEXT = "yaar ye movie bahut acchi thi lekin gaane bilkul bakwas the mast"
JOB = EstimatorJob(ExplanationConfig(precision="full"), None)
SECONDS_PER_EVALUATION = 0.4


@pytest.fixture(params=["function", "transformer"])
def create_scorer(request, lexicon_model, tiny_model, monkeypatch):
    """Return a factory of scorers that call `before_batch(scorer)` before each batch ends."""
    monkeypatch.setattr(transformers_backend, "BATCH_TOKENS", {"cpu": 256})

    def create(before_batch=lambda scorer: None):
        scorer = Scorer(lexicon_model if request.param == "function" else tiny_model())
        scorer.model_hash, generate_logits = "model", scorer.backend.generate_logits

        def generate_observed_logits(texts, half):
            for batch in generate_logits(texts, half):
                before_batch(scorer)
                yield batch

        scorer.backend.generate_logits = generate_observed_logits
        return scorer

    return create


def explain_with_slow_model(path, scorer):
    cache = ResultCache(path, clock=lambda: scorer.evaluation_count * SECONDS_PER_EVALUATION)
    return cache.map(JOB, scorer, [TEXT])[0]


def test_killed_run_loses_under_a_minute_of_one_text(create_scorer, tmp_path):
    path, snapshots = tmp_path / "cache", {}

    def copy_cache(scorer):  # The file as a kill would leave it.
        if scorer.evaluation_count > 180 and not snapshots:
            snapshots[scorer.evaluation_count] = shutil.copy(path, tmp_path / "killed")

    expected = explain_with_slow_model(path, first := create_scorer(copy_cache))
    [(count_at_kill, killed_path)] = snapshots.items()
    actual = explain_with_slow_model(killed_path, second := create_scorer())
    lost_count = count_at_kill + second.evaluation_count - first.evaluation_count
    assert 0 <= lost_count * SECONDS_PER_EVALUATION < 60
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(ResultCache().map(JOB, create_scorer(), [TEXT])[0], expected)


def test_repeated_interruptions_lose_no_finished_batch(create_scorer, tmp_path):
    def interrupt(scorer):
        if scorer.evaluation_count >= 60:
            raise KeyboardInterrupt

    cache, scorers = ResultCache(tmp_path / "cache", clock=lambda: 0), []
    for _ in range(2):
        scorers.append(create_scorer(interrupt))
        with pytest.raises(KeyboardInterrupt):
            cache.map(JOB, scorers[-1], [TEXT])
    scorers.append(create_scorer())
    cache.map(JOB, scorers[-1], [TEXT])
    ResultCache().map(JOB, uninterrupted := create_scorer(), [TEXT])
    assert sum(scorer.evaluation_count for scorer in scorers) == uninterrupted.evaluation_count


def test_bar_moves_with_each_batch_of_one_text(create_scorer, monkeypatch):
    positions = []

    class RecordingBar(tqdm):
        def update(self, increment):
            super().update(increment)
            positions.append(self.n / self.total)

    monkeypatch.setattr(progress, "tqdm", partial(RecordingBar, disable=False))
    ResultCache().map(JOB, scorer := create_scorer(), [TEXT])
    assert positions[0] == 0  # It is refreshed before the first evaluation.
    assert positions == sorted(positions) and positions[-1] == pytest.approx(1)
    assert len(set(positions)) > scorer.evaluation_count / 64


@dataclass(frozen=True)
class YieldingJob:
    computed: list
    description = "Testing"

    def get_key(self):
        return {"name": "yielding"}

    def __call__(self, scorer, texts):
        for text in texts:
            if len(self.computed) == 2:
                raise KeyboardInterrupt
            self.computed.append(text)
            yield np.array([len(text)])


def test_yielded_results_of_an_unfinished_chunk_are_saved(lexicon_model, tmp_path):
    cache, scorer = ResultCache(tmp_path / "cache"), Scorer(lexicon_model)
    scorer.model_hash, texts = "model", ["a", "bb", "ccc"]
    with pytest.raises(KeyboardInterrupt):
        cache.map(YieldingJob([]), scorer, texts)
    assert np.ravel(cache.map(job := YieldingJob([]), scorer, texts)).tolist() == [1, 2, 3]
    assert job.computed == ["ccc"]
