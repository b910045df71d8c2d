"""The report of a whole run, on reviews with a planted weak slice and a planted shortcut."""

import html
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import planted_reviews

from excode_utils.cli import main
from excode_utils.pipeline import execution
from excode_utils.pipeline.reporting import checks, write_run_report
from excode_utils.pipeline.reporting.wording import format_estimate
from excode_utils.pipeline.run_directory import RunDirectory

CLASSIFIER = "support.planted_reviews:classifier"
REVIEWS = planted_reviews.generate_reviews(200, seed=0)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, in_process, blank_figures):
    monkeypatch.chdir(tmp_path)


def read_summary(path="run/report.html"):
    """Return the text of each card of the report's first screen, by its title."""
    summary = Path(path).read_text().partition('<ul id="summary">')[2].partition("</ul>")[0]
    cards = re.findall(r"<strong>(.*?)</strong>\s*<p>(.*?)</p>", summary)
    return {html.unescape(title): html.unescape(text) for title, text in cards}


def read_sections(path="run/report.html"):
    """Return the HTML of each section of the report, by its title."""
    pattern = r"<h3>(.*?)</h3>(.*?)</section>"
    sections = re.findall(pattern, html.unescape(Path(path).read_text()), re.DOTALL)
    assert len(sections) == len(dict(sections))
    return dict(sections)


def test_the_first_screen_names_the_weak_slice_and_the_shortcut(subtests):
    REVIEWS.to_excel("reviews.xlsx", index=False)
    options = f"--data reviews.xlsx --id-column Ticket --model {CLASSIFIER}".split()
    parameters = "-p control_limit 2 -p interaction_limit 3 -p spelling_variants Zentra=Zntra"
    assert main(["run", *options, *parameters.split(), "--out", "run"]) == 0
    summary, sections = read_summary(), read_sections()
    reviews = REVIEWS.assign(predicted=planted_reviews.classifier.predict(REVIEWS["Review"]))
    is_correct = reviews["predicted"] == reviews["Sentiment"]

    with subtests.test("the summary"):
        assert (
            f"200 test sentences is {is_correct.mean():.0%} (" in summary["How good the model is"]
        )
        chat = is_correct[reviews["Channel"] == "chat"]
        expected = f"Accuracy falls to {chat.mean():.0%} where Channel is “chat” ({len(chat)} sent"
        assert summary["Where it fails"].startswith(expected)
        assert "City" not in summary["Where it fails"]
        assert "sentiment: “zentra” (towards negative" in summary["Likely shortcuts"]
        assert "Not run: specific to the model;" in summary["Can the explanations be trusted?"]
        assert "This is sample data" not in summary

    with subtests.test("the sections"):
        assert "More results" not in Path("run/report.html").read_text()
        assert "Figure 1 on the validation split" not in sections
        for title, section in sections.items():
            if "<img" in section:
                assert all(name in section for name in ("result", "terms", "Download CSV")), title
            assert not re.search(r"\bnan\b", re.sub(r"<[^>]*>", " ", section)), title
        for control in ("integrated-gradients", "the randomised model", "the planted cue"):
            assert f"Skipped {control}." in sections["Skipped controls"]
        assert "LIME explains single sentences better than SHAP" in sections["The paper's claims"]
        assert "zntra" in sections["Spellings that change predictions"]

    with subtests.test("mistakes are explained apart from the sample"):
        sample_ids, error_ids = (
            set(pd.read_parquet(f"run/{name}.parquet")["id"]) for name in ("shap", "error_weights")
        )
        confidence = planted_reviews.predict(REVIEWS["Review"]).max(axis=1)
        mistakes = reviews.assign(confidence=confidence)[~is_correct].nlargest(20, "confidence")
        assert len(sample_ids) == 30 and not sample_ids & error_ids
        assert set(mistakes.index) <= sample_ids | error_ids
        assert set(pd.read_parquet("run/deletions.parquet")["id"]) == sample_ids

    with subtests.test("the outputs join back by the file's ids"):
        assert main(["explain", *options, "--limit", "20", "--out", "weights.csv"]) == 0
        for path in ("run/predictions.csv", "weights.csv"):
            rows = pd.read_csv(path, dtype={"source_id": str})
            original = reviews.set_index("Ticket").loc[rows["source_id"]]
            assert rows[["text", "predicted", "Channel"]].to_numpy().tolist() == (
                original[["Review", "predicted", "Channel"]].to_numpy().tolist()
            )
        for name in ("corpus", "languages", "lime", "deletions", "error_weights"):
            table = pd.read_parquet(f"run/{name}.parquet")
            assert table["source_id"].tolist() == REVIEWS["Ticket"][table["id"]].tolist()

    with subtests.test("explanations that do worse than random deletion fail their check"):
        shutil.copytree("run", "broken")
        deletions = pd.read_parquet("broken/deletions.parquet")
        deletions["signed"] *= -1
        deletions.to_parquet("broken/deletions.parquet")
        write_run_report(RunDirectory("broken"))
        title = "Can the explanations be trusted?"
        assert "Passed: better than random deletion" in summary[title]
        assert "Failed: better than random deletion" in read_summary("broken/report.html")[title]


def test_unlabelled_data_and_a_function_model_get_a_report():
    REVIEWS[["Review"]][:40].to_csv("reviews.csv", index=False)
    options = "--data reviews.csv --model support.planted_reviews:predict --limit 4 --out run"
    assert main(["run", *options.split(), "-p", "control_limit", "1"]) == 0
    summary, sections = read_summary(), read_sections()
    assert "The 40 sentences have no labels" in summary["How good the model is"]
    assert "Where it fails" not in summary
    assert not sections.keys() & {"Confusion matrix", "Scores", "Words behind the mistakes"}
    assert "from 4 sentences, too few for an interval" in sections["LIME against SHAP"]


def test_a_model_without_mistakes_gets_an_error_analysis(monkeypatch):
    execute_notebook = execution.execute_notebook

    def execute_dependencies(path, *arguments):
        if path.name[:2] not in ("05", "06", "07"):
            execute_notebook(path, *arguments)

    monkeypatch.setattr(execution, "execute_notebook", execute_dependencies)
    rows = REVIEWS[(REVIEWS["Channel"] != "chat") & ~REVIEWS["Review"].str.contains("Zentra")]
    rows.to_csv("reviews.csv", index=False)
    assert main(f"run --data reviews.csv --model {CLASSIFIER} --limit 2 --out run".split()) == 0
    assert (
        read_summary()["Where it fails"] == "The model makes no mistake on the labelled sentences."
    )
    assert "Words behind the mistakes" not in read_sections()


class FakeResults(dict):
    has_table = dict.__contains__

    def get_table(self, name):
        return self.get(name, pd.DataFrame())


@pytest.mark.parametrize(
    ("reseeded", "randomised", "cue_shares", "expected"),
    [
        (0.95, 0.1, [1, 1, 0.9], ["Passed", "Passed", "Passed"]),
        (0.5, 0.9, [1, 1, 0.4], ["Failed", "Failed", "Failed"]),
        (np.nan, -0.2, [0.3, 1, 1], ["Inconclusive", "Passed", "Inconclusive"]),
    ],
)
def test_each_check_can_fail(reseeded, randomised, cue_shares, expected):
    pairs = {"lime reseeded": 1, "shap reseeded": reseeded}
    pairs |= {"lime randomised": randomised, "shap randomised": 0}
    names = ["the model obeys the cue", "lime ranks it first", "shap ranks it first"]
    results = FakeResults(
        agreement=pd.DataFrame({"pair": list(pairs), "value": list(pairs.values())}).assign(
            measure="rank correlation", sentences=10
        ),
        planted_cue=pd.DataFrame(
            {"share of sentences where": names, "after": cue_shares, "sentences": 8}
        ),
    )
    assert [check.badge for check in checks.evaluate_checks(results)] == ["Not run", *expected]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0.999, 0.5, 1, 900], "over 99% (95% interval 50% to 100%)"),
        ([0.5, np.nan, np.nan, 1], "50% (from 1 sentence, too few for an interval)"),
        ([0.5, np.nan, np.nan, 30], "50% (no interval can be estimated from these sentences)"),
        ([np.nan, np.nan, np.nan, 0], "undefined"),
    ],
)
def test_estimates_read_well_without_an_interval(values, expected):
    row = pd.Series(values, ["value", "low", "high", "sentences"])
    assert format_estimate(row, ".0%") == expected
