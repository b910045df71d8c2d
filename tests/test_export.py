import csv

import pandas as pd
import pytest
from support.shown import make_tables, truncate_words

from excode_utils.errors import InputError
from excode_utils.export import check_destination, to_shap, write_weights

SENTENCES, WEIGHTS = make_tables()


def test_csv_has_no_formula_and_exact_numbers(tmp_path):
    words = ["=1+1", "+91", "-_-", "@raj", "\x1b=1", "अच्छी", 'a,"b"', "e-mail"]
    weights = WEIGHTS[: len(words)].assign(word=words, label="-ve", predicted=-1)
    sentences = pd.DataFrame({"id": [0], "text": " ".join(words), "=note": "@x"})
    write_weights(weights, sentences, tmp_path / "new" / "w.CSV")
    lines = (tmp_path / "new" / "w.CSV").read_text(encoding="utf-8").splitlines()
    assert lines[0] == "\ufeffid,position,word,method,label,predicted,weight,stderr,text,'=note"
    rows = list(csv.DictReader(lines))
    assert [row["word"] for row in rows] == [*(f"'{w}" for w in words[:4]), r"\x1b=1", *words[5:]]
    assert {(r["label"], r["predicted"], r["'=note"]) for r in rows} == {("'-ve", "-1", "'@x")}
    assert [float(row["weight"]) for row in rows] == weights["weight"].tolist()


def test_parquet_has_the_exact_weights_and_then_the_sentence_columns(tmp_path):
    sentences = SENTENCES.assign(weight=["2 kg", 5, None], source_id=[2**62 + 1, 7, 8])
    write_weights(WEIGHTS, sentences, tmp_path / "w.parquet")
    table = pd.read_parquet(tmp_path / "w.parquet")
    pd.testing.assert_frame_equal(table.iloc[:, :8], WEIGHTS)
    added = ["source_id", "text", "true_label", "confidence", "split", "source_weight"]
    assert list(table.columns[8:]) == added
    first = table.drop_duplicates("id")
    assert first["source_id"].tolist() == [2**62 + 1, 7, 8]
    assert first["true_label"].tolist() == SENTENCES["label"].tolist()
    assert first["source_weight"].tolist()[:2] == ["2 kg", "5"]


@pytest.mark.parametrize("ids", [[2, 0, 1], [1, 2, 3], [70, 50, 60], ["c", "a", "b"]])
def test_weights_numbered_by_row_get_their_own_texts_ids(tmp_path, ids):
    write_weights(WEIGHTS, SENTENCES.assign(id=ids), tmp_path / "w.parquet")
    table = pd.read_parquet(tmp_path / "w.parquet")
    assert table["id"].tolist() == [ids[row] for row in WEIGHTS["id"]]
    assert table["text"].tolist() == SENTENCES["text"][WEIGHTS["id"]].tolist()


def test_subsets_and_reordered_sentences_match_by_id(tmp_path):
    weights = WEIGHTS.query("position % 2 == 1")
    write_weights(weights, SENTENCES.iloc[[2, 0]], tmp_path / "w.parquet")
    texts = pd.read_parquet(tmp_path / "w.parquet").groupby("id")["text"].first()
    assert texts.dropna().to_dict() == SENTENCES["text"][[0, 2]].to_dict()


@pytest.mark.parametrize("name", ["w.csv", "w.parquet", "w.html"])
def test_mismatched_texts_and_missing_weights_are_errors(tmp_path, name):
    for ids in [0, 1, 2], [5, 6, 7]:
        with pytest.raises(InputError, match="not those of the sentence"):
            write_weights(WEIGHTS, SENTENCES[::-1].assign(id=ids), tmp_path / name)
    with pytest.raises(InputError, match="must be finite"):
        write_weights(
            truncate_words(WEIGHTS, 5).assign(truncated=False), SENTENCES, tmp_path / name
        )
    assert not (tmp_path / name).exists()


def test_truncated_words_are_not_exported_as_zeros(tmp_path):
    weights = truncate_words(WEIGHTS.query("id == 0 and method == 'shap'"), 10)
    write_weights(weights, SENTENCES, tmp_path / "w.csv")
    table = pd.read_csv(tmp_path / "w.csv")
    assert table["truncated"].tolist() == (table["position"] >= 10).tolist()
    assert table["weight"].isna().tolist() == table["truncated"].tolist()
    explanation = to_shap(weights, 0)
    assert len(explanation.values) == 10
    assert explanation.feature_names[-1] == "bakwas [3 words not read]"


@pytest.mark.parametrize("name", ["w.csv", "w.parquet", "w.html"])
def test_texts_without_words_still_give_a_file(tmp_path, name):
    write_weights(WEIGHTS[:0], SENTENCES.assign(text=""), tmp_path / name)
    assert (tmp_path / name).stat().st_size


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("w.xlsx", ".csv, .parquet"),
        ("directory.csv", "is a directory"),
        ("file/w.csv", "not a writable directory"),
    ],
)
def test_an_invalid_destination_raises_input_error(tmp_path, name, cause):
    (tmp_path / "directory.csv").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=cause):
        check_destination(tmp_path / name)


def test_shap_plots_accept_the_explanation():
    import matplotlib.pyplot as plt
    import shap

    rows = WEIGHTS.query("id == 2 and method == 'shap' and label == predicted and position < 4")
    rows = rows.assign(word=["a$b$c", "$$", "@raj", "<img"])
    explanation = to_shap(rows, 0.25)
    assert explanation.values.tolist() == rows["weight"].tolist()
    assert explanation.base_values == 0.25
    for plot in shap.plots.waterfall, shap.plots.bar:
        axes = plot(explanation, show=False)
        axes.figure.canvas.draw()  # Here `$$` would fail as mathematics.
        assert any("@raj" in label.get_text() for label in axes.figure.axes[0].get_yticklabels())
        plt.close("all")
    page = shap.plots.text(explanation, display=False)
    assert "a$b$c" in page
    assert "<img" not in page
