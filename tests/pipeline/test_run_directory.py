import json
import shutil

import pandas as pd
import pytest

from excode_utils import InputError
from excode_utils.config import StudyConfig
from excode_utils.notebook import open_study
from excode_utils.pipeline.data_step import sample_evaluation_rows
from excode_utils.pipeline.record import ModelRecord
from excode_utils.pipeline.run_directory import RunDirectory
from excode_utils.pipeline.steps import STEPS

WORDS = ["=1", "NA", "null", "@raj", "'@raj", "007", ""]
TABLE = pd.DataFrame({"word": WORDS, "weight": 0.5})


def run_step(directory, step, models=(), **parameters):
    """Run a step whose only result is a table that holds its parameters."""
    run = RunDirectory(directory)
    run.begin_step(step, StudyConfig(**parameters), models=models)
    if not run.has_table(f"table_{step[:2]}"):
        run.save_table(f"table_{step[:2]}", TABLE.assign(parameters=str(parameters)))
    run.finish_step()
    return run


def run_all_steps(directory, **parameters):
    for step in STEPS:
        run_step(directory, step, **parameters)
    if not (directory / "report.html").exists():
        (directory / "report.html").write_text(str(parameters))


def list_step_numbers(directory):
    return sorted(int(path.stem[-2:]) for path in directory.glob("table_*.parquet"))


def read_results(directory):
    paths = [*directory.glob("table_*"), directory / "report.html"]
    return {path.name: path.read_bytes() for path in paths}


@pytest.fixture
def directory(tmp_path):
    run_all_steps(tmp_path)
    return tmp_path


def test_a_step_begun_too_early_names_the_one_to_run(tmp_path):
    with pytest.raises(InputError, match="Run 01_data.ipynb first"):
        run_step(tmp_path, "05_maelosd")
    run_step(tmp_path, "01_data")
    RunDirectory(tmp_path).begin_step("02_finetune", StudyConfig())
    with pytest.raises(InputError, match="Run 02_finetune.ipynb first"):
        run_step(tmp_path, "03_lime")


def test_a_change_archives_exactly_its_dependents(directory, capsys):
    run_step(directory, "03_lime")
    assert not (directory / "earlier").exists()
    RunDirectory(directory).begin_step("03_lime", StudyConfig(limit=1))
    assert list_step_numbers(directory) == [1, 2, 4]
    assert list_step_numbers(directory / "earlier/1") == [3, 5, 6, 7, 8]
    assert RunDirectory(directory / "earlier/1").get_config("03_lime").limit == 15
    assert "Changed: limit." in capsys.readouterr().err


def test_changing_a_parameter_back_restores_the_dependents_and_the_report(directory):
    expected = read_results(directory)
    run_step(directory, "04_shap", scale="log-odds")
    assert not (directory / "report.html").exists()
    RunDirectory(directory).begin_step("04_shap", StudyConfig())
    assert read_results(directory) == expected
    RunDirectory(directory).require_steps("06_code_mixing")


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"epochs": 1}, {"scale": "log-odds"}, {"package_limit": 1}]
)
def test_alternating_between_two_studies_recomputes_nothing(directory, change):
    first = read_results(directory)
    run_all_steps(directory, **change)
    second = read_results(directory)
    assert first != second
    # `text` belongs to no step, so it only marks the results that are recomputed.
    for parameters, expected in [({}, first), (change, second), ({}, first)]:
        run_all_steps(directory, text="computed again", **parameters)
        assert read_results(directory) == expected


def test_results_of_other_dependencies_are_not_restored(directory):
    run_step(directory, "03_lime", limit=1)
    run_step(directory, "02_finetune", epochs=1)
    RunDirectory(directory).begin_step("03_lime", StudyConfig())
    assert list_step_numbers(directory) == [1, 2]
    assert not (directory / "report.html").exists()


def test_an_incomplete_snapshot_is_not_restored(directory):
    run_step(directory, "07_faithfulness", control_limit=1)
    (directory / "earlier/1/table_07.parquet").unlink()
    RunDirectory(directory).begin_step("07_faithfulness", StudyConfig())
    assert not RunDirectory(directory).read_record().is_done("07_faithfulness")


def test_a_parameter_that_the_record_lacks_has_its_default(directory):
    record = json.loads((directory / "study.json").read_text())
    del record["steps"]["02_finetune"]["parameters"]["lora_rank"]
    (directory / "study.json").write_text(json.dumps(record))
    run_step(directory, "02_finetune")
    assert not (directory / "earlier").exists()


@pytest.mark.parametrize("parameters", [{"limit": 0}, {"text": "word " * 20}])
def test_an_invalid_parameter_loses_nothing(directory, parameters):
    with pytest.raises(InputError, match=f"`{next(iter(parameters))}`"):
        open_study("03_lime", {"out": directory, "scale": "log-odds"} | parameters)
    assert not (directory / "earlier").exists()


def test_an_open_notebook_is_told_that_the_study_has_changed(directory):
    study = open_study("05_maelosd", {"out": directory})
    open_study("04_shap", {"out": directory, "limit": 1})
    for action in [
        lambda: study.save("paired", TABLE),
        lambda: study.load("table_01"),
        lambda: study.scorer,
        lambda: study.run_control("control", pd.DataFrame),
        study.load_attributions,
        study.sample_sentences,
        study.finish,
    ]:
        with pytest.raises(InputError, match="The study has changed: run 05_maelosd.ipynb again"):
            action()
    open_study("04_shap", {"out": directory})
    study.save("paired", TABLE)


def test_a_model_returns_with_the_results_of_its_step(tmp_path):
    for seed in (0, 1):
        run_step(tmp_path, "01_data", seed=seed)
        model = ModelRecord(name="model", parameters={"seed": seed})
        run_step(tmp_path, "02_finetune", [model])
        (tmp_path / "model").mkdir()
        (tmp_path / "model/seed").write_text(str(seed))
    run_step(tmp_path, "01_data", seed=0)
    assert (tmp_path / "model/seed").read_text() == "0"
    assert [path.read_text() for path in tmp_path.glob("earlier/model-*/seed")] == ["1"]
    shutil.rmtree(tmp_path / "earlier")
    run_step(tmp_path, "01_data", seed=1)
    run_step(tmp_path, "02_finetune", [model])
    assert not (tmp_path / "model").exists()


def test_a_model_that_the_step_no_longer_uses_is_archived(directory):
    run_step(directory, "02_finetune", [ModelRecord(name="model")], epochs=1)
    (directory / "model").mkdir()
    run_step(directory, "02_finetune", model="package:function")
    assert not (directory / "model").exists()
    assert len(list(directory.glob("earlier/model-*"))) == 1


def test_two_runs_cannot_write_one_directory(directory):
    with RunDirectory(directory).lock(), pytest.raises(InputError, match="Another run"):
        RunDirectory(directory).begin_step("01_data", StudyConfig(seed=1))


@pytest.mark.parametrize(
    ("content", "message"),
    [('{"format": 3}', "upgrade"), ("{", "damaged"), ('{"format": 1}', "damaged")],
)
def test_an_unreadable_record_is_refused(tmp_path, content, message):
    (tmp_path / "study.json").write_text(content)
    with pytest.raises(InputError, match=message):
        RunDirectory(tmp_path)
    assert (tmp_path / "study.json").read_text() == content


def test_words_survive_storage_and_are_escaped_in_the_export(directory):
    run = run_step(directory, "01_data")
    run.save_table("words", TABLE)
    pd.testing.assert_frame_equal(run.load_table("words"), TABLE)
    assert (directory / "words.csv").read_text().splitlines()[1:3] == ["'=1,0.5", "NA,0.5"]


def test_source_columns_join_every_table_without_replacing_its_own(directory):
    run = run_step(directory, "01_data")
    corpus = pd.DataFrame({"id": [0, 1], "split": "test", "text": ["a", "b"], "label": "x"})
    run.save_table("corpus", corpus.assign(source_id=["007", "NA"], language=["hi", "ta"]))
    tags = pd.DataFrame({"id": [1, 1, 0], "language": "mixed"})
    run.save_table("languages", tags)
    expected = tags.assign(source_id=["NA", "NA", "007"], source_language=["ta", "ta", "hi"])
    pd.testing.assert_frame_equal(pd.read_parquet(directory / "languages.parquet"), expected)
    pd.testing.assert_frame_equal(run.load_table("languages"), tags)


def test_a_higher_limit_only_adds_sentences():
    rows = pd.DataFrame({"id": range(90), "split": ["train", "validation", "test"] * 30})
    small, large = (sample_evaluation_rows(rows, limit, 0) for limit in (3, 10))
    assert small["split"].value_counts().to_dict() == {"validation": 3, "test": 3}
    assert set(small["id"]) < set(large["id"])
    assert sample_evaluation_rows(large, 3, 0).equals(small)
    assert len(sample_evaluation_rows(rows, "all", 0)) == 60
