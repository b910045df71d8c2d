"""Score the bundled classifiers on SAIL 2017's test split and on the test minimal pairs.

python benchmarks/classifier.py [MODEL ...]
"""

import argparse
from pathlib import Path

import pandas as pd

from excode_utils.corpus import load_corpus
from excode_utils.corpus.labels import select_labelled_rows
from excode_utils.evaluation.classifier import predict_rows
from excode_utils.evaluation.classifier_scores import compute_score_intervals
from excode_utils.inference.model_files import BUNDLED_MODELS
from excode_utils.inference.scorer import Scorer

RESULT_DIRECTORY = Path(__file__).parent / "results"


def score_sail(scorer: Scorer) -> pd.DataFrame:
    corpus = load_corpus("sail2017")
    predictions = predict_rows(scorer, select_labelled_rows(corpus, "test"))
    table = compute_score_intervals(predictions, select_labelled_rows(corpus, "train")["text"])
    return table.drop(columns="split").assign(data="sail2017")


def score_minimal_pairs(scorer: Scorer) -> pd.DataFrame:
    """Return the accuracy by construction, and the share of pairs with both sentences right."""
    rows = select_labelled_rows(load_corpus("contrast", keep_columns=True), "test")
    is_correct = predict_rows(scorer, rows)["predicted"] == rows["label"]
    cohorts = dict(list(is_correct.groupby(rows["construction"])))
    cohorts |= {"all": is_correct, "both of a pair": is_correct.groupby(rows["id"] // 2).all()}
    return pd.DataFrame(
        {"cohort": name, "value": values.mean(), "sentences": len(values)}
        for name, values in cohorts.items()
    ).assign(measure="accuracy", data="contrast")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="*", choices=BUNDLED_MODELS)
    for name in parser.parse_args().models or BUNDLED_MODELS:
        scorer = Scorer(name)
        table = pd.concat([score_sail(scorer), score_minimal_pairs(scorer)]).round(4)
        table.to_csv(RESULT_DIRECTORY / f"classifier_{name}.csv", index=False)
        print(name, table.to_string(index=False), sep="\n")


if __name__ == "__main__":
    main()
