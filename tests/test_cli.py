import io
import sys

import pandas as pd
import pytest
from support import planted_reviews

from excode_utils import explain
from excode_utils.cli import main


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "one.csv").write_text("text,label\n" + "".join(f"mast {i},up\n" for i in range(30)))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("run -p epoch 3", "no parameter 'epoch'"),
        ("run -p epochs three", "Invalid `epochs`"),
        ("run --limit 0", "Invalid `limit`"),
        ("run --data missing.csv", "missing.csv does not exist"),
        ("run --data one.csv --model BARE", "only one class"),
        ("run --data one.csv --model READY", "do not match"),
        ("run --model ./missing", "Cannot load the model"),
        ("run -p tagger glove -p glove missing.txt", "missing.txt"),
        ("run --out .", "not a run directory"),
        ("run --profile paper -p lora_rank 4", "`lora_rank` and `pretraining_steps`"),
        ("run --model BARE -p related_data missing.csv", "missing.csv"),
        ("run --model BARE -p extra_data one.csv", "has the class 'up'"),
        ("run --model missing_module:model", "missing_module"),
        ("run --notebooks missing", "01_data.ipynb"),
        ("run --out caf\udce9", "Argument 3, 'caf\\udce9', is not valid UTF-8"),
        ("explain caf\udce9", "not valid UTF-8"),
        ("explain --model READY mast --max-evaluations 0", "`max_evaluations`"),
        ("run -p spelling_variants kharab", "`spelling_variants`"),
        ("explain mast --pairs --out weights.csv", "--pairs needs"),
        ("run --fast", "unrecognized"),
        ("explain --model READY", "Give texts"),
        ("explain --model BARE mast", "no trained classification head"),
        ("explain --model READY mast --out weights.txt", ".csv"),
        ("explain --model READY --data one.csv --out one.csv", "replace your data"),
        ("explain --model READY --data one.csv --out page.html", "--label-map"),
        ("compare missing", "not a run directory"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(tiny_model, tmp_path, capsys, command, cause):
    models = {"READY": tiny_model(), "BARE": tiny_model(head=False)}
    capsys.readouterr()
    assert main([models.get(word, word) for word in command.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert [path.name for path in tmp_path.iterdir()] == ["one.csv"]


def test_explain_writes_the_table_that_python_gives(tiny_model, tmp_path):
    command = ["explain", "--model", tiny_model()]
    assert main([*command, *"--data one.csv --limit 2 --out w.parquet".split()]) == 0
    expected = explain(["mast 0", "mast 1"], tiny_model())
    pd.testing.assert_frame_equal(pd.read_parquet("w.parquet")[expected.columns], expected)
    assert main([*command, "<b>mast</b>", "", "--out", "w.html"]) == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["one.csv", "w.html", "w.parquet"]


def test_explain_carries_the_ids_and_columns_of_the_file(tiny_model, tmp_path):
    rows = "ticket,text,word\n007,mast,NA\n008,,skipped\n009,Mast day. Bakwas khana.,null\n"
    (tmp_path / "ids.csv").write_text(rows)
    options = "--data ids.csv --text-column text --label-column none --id-column ticket"
    options += " --unit sentence --method shap --out w.parquet"
    assert main(["explain", "--model", tiny_model(), *options.split()]) == 0
    assert pd.read_parquet("w.parquet")[["source_id", "word", "source_word"]].values.tolist() == [
        ["007", "mast", "NA"],
        ["009", "Mast day.", "null"],
        ["009", "Bakwas khana.", "null"],
    ]


def test_explain_keeps_escape_codes_out_of_the_terminal(tiny_model, capsys):
    assert main(["explain", "--model", tiny_model(), "mast \x1b[2Jday", ""]) == 0
    out, err = capsys.readouterr()
    assert "mast(" in out
    assert "\x1b" not in out
    assert "no words" in err


def test_data_prints_the_corpus(capsys):
    assert main(["data", "one.csv"]) == 0
    corpus = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert list(corpus) == ["id", "split", "text", "label"]
    assert corpus["text"].tolist() == [f"mast {i}" for i in range(30)]


def test_init_never_overwrites_an_edited_notebook(tmp_path):
    assert main(["init", "copies"]) == 0
    (tmp_path / "copies/03_lime.ipynb").write_text("edited")
    assert main(["init", "copies"]) == 2
    assert (tmp_path / "copies/03_lime.ipynb").read_text() == "edited"


def test_explain_shows_pairs_where_they_are_free_or_requested(capsys, monkeypatch):
    evaluated_texts = []

    def predict(texts):
        evaluated_texts.extend(texts)
        return planted_reviews.classifier.predict_proba(texts)

    monkeypatch.setattr(planted_reviews, "predict", predict)
    monkeypatch.setenv("NO_COLOR", "1")
    long_text = "ye naya Zentra phone bahut great hai yaar but charger worst"
    command = ["explain", "--model", "support.planted_reviews:predict", long_text, "Zentra accha"]

    def run_command(*options):
        evaluated_texts.clear()
        assert main([*command, *options]) == 0
        return capsys.readouterr().out, set(evaluated_texts)

    piped_output, piped_texts = run_command()
    assert "×" not in piped_output
    assert "Zentra × great" in run_command("--pairs")[0]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert run_command("--no-pairs")[0] == piped_output
    output, terminal_texts = run_command()
    assert output.count("×") == 1 and "Zentra × accha" in output.partition("[1]")[2]
    assert terminal_texts == piped_texts
