"""A run directory of format 1, with its model-written data and its tiny random encoder."""

import json
import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest

from excode_utils.cli import main
from excode_utils.notebook import open_study
from excode_utils.pipeline.run_directory import RunDirectory
from excode_utils.training import finetuning

COMMAND = (
    "run --data reviews.csv --model encoder --limit 6 -p control_limit 2 -p learning_rate 0.003"
    " --out run"
)
MODEL_PARAMETERS = {"out": "run", "model": "encoder", "learning_rate": 0.003, "precision": "auto"}


@pytest.fixture(autouse=True)
def run_path(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("run-format-1.tar.xz")) as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path / "run-format-1")

    def reject_training(*arguments, **options):
        pytest.fail("A model was trained again.")

    monkeypatch.setattr(finetuning, "train_model", reject_training)
    return Path("run")


def read_files(directory):
    paths = filter(Path.is_file, directory.rglob("*"))
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


def test_the_original_command_neither_trains_nor_loses_a_result(
    run_path, in_process, blank_figures
):
    files, weights = read_files(run_path), pd.read_parquet(run_path / "shap.parquet")
    assert main(COMMAND.split()) == 0
    actual = read_files(run_path)
    assert actual.keys() >= files.keys()
    for name in ("model/model.safetensors", "classifier.csv", "planted_cue.csv"):
        assert actual[name] == files[name]
    # The weights stay in the run unless its words or tags have changed, which archives them.
    path = min(run_path.rglob("shap.parquet"), key=lambda path: "earlier" not in path.parts)
    pd.testing.assert_frame_equal(pd.read_parquet(path)[weights.columns], weights)
    RunDirectory(run_path).require_steps("06_code_mixing")


def test_migration_only_adds_files_and_removes_the_spreadsheet_escapes(run_path):
    (run_path / "breakers.csv").write_text("word,variant,tried\nNA,null,1\n'@raj,007,\n")
    files = read_files(run_path)
    breakers = RunDirectory(run_path).load_table("breakers")
    assert breakers[["word", "variant"]].to_numpy().tolist() == [["NA", "null"], ["@raj", "007"]]
    assert breakers["tried"].isna().tolist() == [False, True]
    actual = read_files(run_path)
    assert [name for name in files if actual[name] != files[name]] == ["study.json"]
    assert json.loads(actual["study.json"])["format"] == 2


def test_the_controls_of_notebook_5_become_the_results_of_notebook_7(run_path):
    open_study("05_maelosd", {"out": run_path})
    study = open_study("07_faithfulness", {"out": run_path, "control_limit": 2})
    assert len(study.load("planted_cue")) == 5
    assert not (run_path / "earlier").exists()

    open_study("07_faithfulness", {"out": run_path, "control_limit": 3})
    archived_names = {path.stem for path in run_path.glob("earlier/1/*.csv")}
    assert archived_names == {
        *("ceiling", "faithfulness", "agreement", "planted_cue", "global_fidelity")
    }
    assert (run_path / "maelosd.csv").exists()


def test_other_word_boundaries_keep_the_model_and_archive_the_weights(run_path):
    study = open_study("01_data", {"out": run_path, "data": "reviews.csv"})
    corpus, tags = study.load("corpus"), study.load("languages")
    study.save_corpus(corpus, tags[1:])
    study.finish()
    assert len(open_study("02_finetune", MODEL_PARAMETERS).finetune()) == 4
    assert (run_path / "earlier/1/lime.parquet").exists()
    study.save_corpus(corpus, tags)
    RunDirectory(run_path).require_steps("06_code_mixing")
    assert (run_path / "report.html").exists()


def test_a_model_that_format_1_archived_returns(run_path):
    # What format 1 did on a change of `epochs`, before it trained the new model.
    record = json.loads((run_path / "study.json").read_text())
    (snapshot := run_path / "earlier/1").mkdir(parents=True)
    shutil.copy(run_path / "study.json", snapshot)
    steps = record["steps"]
    for name in ["report.html", *(name for s in list(steps.values())[1:] for name in s["files"])]:
        (snapshot / name).parent.mkdir(exist_ok=True)
        (run_path / name).rename(snapshot / name)
    (run_path / "model").rename(run_path / f"earlier/model-{record['models']['model']}")
    changed = steps["02_finetune"] | {"files": [], "done": False}
    changed["parameters"]["epochs"] = 1
    record |= {"steps": {"01_data": steps["01_data"], "02_finetune": changed}}
    (run_path / "study.json").write_text(json.dumps(record | {"models": {"model": "other"}}))

    assert len(open_study("02_finetune", MODEL_PARAMETERS).finetune()) == 4
    RunDirectory(run_path).require_steps("06_code_mixing")


def test_compare_reads_format_1_without_modifying_it(run_path):
    files = read_files(run_path)
    assert main("compare run --out both.csv".split()) == 0
    assert read_files(run_path) == files
    curve = pd.read_csv(run_path / "maelosd.csv").query(
        "split == 'test' and cohort == 'all' and metric == 'model' and method == 'shap'"
    )
    row = pd.read_csv("both.csv").query("metric == 'model' and method == 'shap'").iloc[0]
    assert (row["value"], row["sentences"]) == (pytest.approx(curve["value"].mean()), 6)
    assert len(pd.read_csv("both_claims.csv")) == len(pd.read_csv(run_path / "claims.csv"))
    assert Path("both.png").exists() and Path("both_claims.pdf").exists()


def test_compare_pairs_the_weights_and_skips_absent_verdicts(run_path):
    shutil.copytree(run_path, "second")
    weights = pd.read_parquet("second/shap.parquet")
    word = weights["word"].iloc[0].casefold()
    weights.loc[weights["word"].str.casefold() == word, "weight"] += 1
    weights.to_parquet("second/shap.parquet")
    Path("second/claims.csv").unlink()
    assert main("compare run second --out both".split()) == 0
    changes = pd.read_csv("both_words.csv")
    assert changes[["word", "change"]].iloc[0].tolist() == [word, pytest.approx(1)]
    assert set(pd.read_csv("both_claims.csv")["run"]) == {"run"}
