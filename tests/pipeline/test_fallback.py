"""A notebook that is opened before the earlier ones. A cheap model replaces hinglish-minilm."""

import pandas as pd
import pytest

from excode_utils import InputError
from excode_utils.config import StudyConfig
from excode_utils.corpus import load_corpus
from excode_utils.notebook import open_study
from excode_utils.pipeline import fallback
from excode_utils.pipeline.run_directory import LOCK_VARIABLE, RunDirectory

MODEL = "support.negation_model:model"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = load_corpus("sample")
    rows = rows[rows["text"].str.count(" ") < 6].groupby("split").head(12)
    rows.to_csv("small.csv", index=False)
    monkeypatch.setattr(fallback, "FALLBACK_CONFIG", StudyConfig(data="small.csv", model=MODEL))


def list_done_steps(path):
    return [name[:2] for name, step in RunDirectory(path).read_record().steps.items() if step.done]


def begin_data_step(path, **parameters):
    run = RunDirectory(path)
    run.begin_step("01_data", StudyConfig(**parameters))
    return run


def test_the_weights_are_computed_only_when_a_cell_needs_them(tmp_path, capsys):
    study = open_study("06_code_mixing", {"out": "run"})
    notice = capsys.readouterr().out
    assert "run has no results from 01_data.ipynb" in notice
    assert MODEL in notice and "run-fallback" in notice
    assert study.scorer.score_texts(["accha"]).argmax() == 2
    assert len(study.load("predictions")) == 24
    assert list_done_steps("run-fallback") == ["01", "02"]

    sentences, weights = study.load_attributions()
    assert set(weights["id"]) == set(sentences["id"]) == set(study.load("deletions")["id"])
    assert list_done_steps("run-fallback") == ["01", "02", "03", "04", "05"]
    assert not (tmp_path / "run").exists()


def test_a_later_notebook_keeps_the_parameters_of_an_earlier_one():
    study = open_study("03_lime", {"out": "run", "limit": 2, "scale": "log-odds"})
    expected = study.explain_sample("lime")
    study.finish()
    study = open_study("05_maelosd", {"out": "run"})
    assert (study.config.limit, study.config.scale) == (2, "log-odds")
    _, weights = study.load_attributions()
    pd.testing.assert_frame_equal(weights[weights["method"] == "lime"], expected)
    assert weights.groupby("method")["id"].nunique().to_dict() == {"lime": 4, "shap": 4}


def test_an_incomplete_study_is_left_unchanged(tmp_path, capsys):
    begin_data_step("run", data="mine.csv").finish_step()
    record = (tmp_path / "run/study.json").read_bytes()
    assert open_study("03_lime", {"out": "run"}).config.data == "small.csv"
    assert "no results from 02_finetune.ipynb" in capsys.readouterr().out
    assert (tmp_path / "run/study.json").read_bytes() == record


def test_the_model_step_gets_the_sample_in_its_own_directory(tmp_path, capsys):
    study = open_study("02_finetune", {"out": "run", "model": MODEL})
    assert "uses the bundled sample" in capsys.readouterr().out
    assert len(study.load("corpus")) == 36
    assert not (tmp_path / "run-fallback").exists()


def test_the_model_step_never_replaces_a_users_data():
    begin_data_step("run", data="mine.csv")
    with pytest.raises(InputError, match="Run 01_data.ipynb first"):
        open_study("02_finetune", {"out": "run", "model": MODEL})


def test_another_study_in_the_fallback_directory_is_refused():
    begin_data_step("run-fallback", data="mine.csv").finish_step()
    with pytest.raises(InputError, match="holds another study"):
        open_study("03_lime", {"out": "run"})


@pytest.mark.parametrize("step", ["02_finetune", "05_maelosd"])
def test_excode_run_never_falls_back(step, tmp_path, monkeypatch):
    monkeypatch.setenv(LOCK_VARIABLE, str((tmp_path / "run").resolve()))
    with pytest.raises(InputError, match="Run 01_data.ipynb first"):
        open_study(step, {"out": "run"})
    assert not list(tmp_path.glob("run*"))
