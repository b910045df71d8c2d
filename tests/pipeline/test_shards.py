from types import SimpleNamespace

import pandas as pd
import pytest

from excode_utils.attribution import jobs
from excode_utils.attribution.explanation import compute_weight_table
from excode_utils.config import PROFILES, ExplanationConfig
from excode_utils.errors import InputError
from excode_utils.inference.cache import CHUNK_WORDS, LogitsJob, compute_entry_keys
from excode_utils.inference.loading import select_device
from excode_utils.inference.model_files import compute_checkpoint_hash
from excode_utils.inference.scorer import Scorer
from excode_utils.pipeline import shards

TEXTS = ["khana accha nahi tha", "movie bakwas,yaar", "khana accha nahi tha", "mast day"]
ROWS = pd.DataFrame({"id": [7, 11, 12, 30], "text": TEXTS})


@pytest.fixture
def run_on_new_machine(tiny_model, tmp_path_factory, tmp_path, monkeypatch):
    """Explain and score TEXTS with an empty SQLite cache; only the shards are shared."""
    monkeypatch.setattr(shards, "SENTENCES_PER_SHARD", 2)

    def run(model_type="bert", texts=TEXTS, **settings):
        scorer = Scorer(tiny_model(model_type))
        path = tmp_path_factory.mktemp("machine") / "cache.sqlite"
        cache = shards.ShardedCache(path, "", tmp_path / "shards", ROWS)
        initial_count, config = scorer.evaluation_count, ExplanationConfig(**settings)
        weights = compute_weight_table(
            scorer, texts, ["lime", "shap"], config, cache, output_class_indices=range(3)
        )
        (logits,) = cache.score_groups(scorer, [["accha tha", "", "accha tha"]], "")
        return weights, logits, scorer.evaluation_count - initial_count

    return run


def test_shards_replace_every_evaluation_even_for_a_newer_estimator(
    run_on_new_machine, monkeypatch
):
    expected_weights, expected_logits, first_count = run_on_new_machine()
    monkeypatch.setattr(jobs, "ALGORITHM_VERSION", jobs.ALGORITHM_VERSION + 1)
    weights, logits, second_count = run_on_new_machine()
    assert first_count > 0 and second_count == 0
    pd.testing.assert_frame_equal(weights, expected_weights, atol=1e-6)
    assert logits == pytest.approx(expected_logits, abs=1e-6)


@pytest.mark.parametrize(
    "change", [{"model_type": "roberta"}, {"scale": "log-odds"}, {"tolerance": 0.1}, {"seed": 1}]
)
def test_another_model_or_setting_is_computed_again(run_on_new_machine, change):
    run_on_new_machine()
    assert run_on_new_machine(**change)[2] >= 2**4


def test_shards_have_corpus_ids_and_no_text(run_on_new_machine, tmp_path):
    weights, _, _ = run_on_new_machine()
    assert len(list((tmp_path / "shards").iterdir())) == 2
    table = pd.read_parquet(tmp_path / "shards")
    expected = weights.assign(id=ROWS["id"].to_numpy()[weights["id"]])
    merged = expected.merge(table, on=["id", "position", "method", "label", "predicted"])
    assert len(merged) == len(expected) == len(table)
    assert merged["weight_x"].to_numpy() == pytest.approx(merged["weight_y"], abs=1e-6)
    assert set(table.select_dtypes(exclude=["number", "bool"])) == {"method", "label", "predicted"}
    assert pd.read_parquet(tmp_path / "shards-logits").select_dtypes(exclude="number").empty


def test_a_damaged_shard_is_named(run_on_new_machine, tmp_path):
    run_on_new_machine()
    (tmp_path / "shards" / "broken.parquet").write_text("truncated")
    with pytest.raises(InputError, match="broken.parquet"):
        run_on_new_machine()


def test_an_unconverged_or_truncated_text_is_published_with_its_warning(run_on_new_machine):
    texts = [" ".join(["mast", "day"] * 100)]
    with pytest.warns(UserWarning) as first_warnings:
        expected, _, _ = run_on_new_machine(texts=texts, max_evaluations=20)
    with pytest.warns(UserWarning, match="did not reach|window") as second_warnings:
        actual, _, evaluation_count = run_on_new_machine(texts=texts, max_evaluations=20)
    assert len(first_warnings) == len(second_warnings) == 2
    assert evaluation_count == 1  # The whole text's predicted class.
    pd.testing.assert_frame_equal(actual, expected, atol=1e-6)


def test_finished_shards_survive_a_failure_in_a_later_chunk(
    run_on_new_machine, monkeypatch, tmp_path
):
    def fail_on_last_text(job, scorer, texts):
        if TEXTS[-1] in texts:
            raise KeyboardInterrupt
        return run_job(job, scorer, texts)

    run_job = jobs.EstimatorJob.__call__
    monkeypatch.setattr(jobs.EstimatorJob, "__call__", fail_on_last_text)
    monkeypatch.setitem(CHUNK_WORDS, select_device().type, 1)
    with pytest.raises(KeyboardInterrupt):
        run_on_new_machine()
    assert set(pd.read_parquet(tmp_path / "shards")["id"]) == {7, 11, 12}


def test_the_bundled_shards_belong_to_the_classifier_of_the_paper_profile():
    """Deleting every word of a short sentence leaves the empty text, so its logits are there."""
    model_hash = compute_checkpoint_hash(PROFILES["paper"]["model"])
    keys = compute_entry_keys(model_hash, LogitsJob(""), ["", "not in SAIL 2017"], False)
    assert list(shards.ShardedCache(None, "", None, ROWS).read_arrays(keys.values())) == [keys[""]]


def test_the_key_of_published_weights_is_stable():
    """A change of the settings' names or defaults, or of the hashing, would orphan every shard."""
    job, scorer = jobs.EstimatorJob(ExplanationConfig(), None), SimpleNamespace(model_hash="model")
    assert shards._compute_weight_keys(job, scorer, TEXTS[1:2]) == {TEXTS[1]: 247847387326792511}
