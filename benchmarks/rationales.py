"""Whether attribution methods agree with BullyExplain's annotators, for Hindi and English words.

    python benchmarks/rationales.py

Writes aggregates to figures/rationales, and resumes from --cache. The tweets are abusive, so no
text or word of theirs is printed or stored.
"""

import argparse
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from excode_utils import evaluate_attributions, explain, plots, tag_languages
from excode_utils.config import BUILTIN_METHODS, DEFAULT_MODEL, DEFAULT_TOLERANCE
from excode_utils.corpus import load_corpus
from excode_utils.corpus.rationales import load_rationales
from excode_utils.evaluation.benchmark import Method
from excode_utils.inference.scorer import Scorer

OUTPUT_DIRECTORY = Path(__file__).parents[1] / "figures" / "rationales"
METHODS = ["lime", "shap", "leave-one-out", "integrated-gradients"]
EXPLAINED_CLASS = "negative"
TOLERANCE = 2 * DEFAULT_TOLERANCE  # Only the ranking of the words matters.
SMALL_TWEET_COUNT = 3
PANEL_BY_METRIC = {
    "auprc": "All words",
    "auprc (mixed)": "Hindi words",
    "auprc (english)": "English words",
}


def sample_tweets(scorer: Scorer, tweet_count: int) -> tuple[pd.DataFrame, dict[str, int]]:
    """Return a seeded sample of the eligible tweets, and the count after each condition.

    A tweet is eligible if it is marked, the model predicts EXPLAINED_CLASS, and it has at most
    `max_words` words: the smallest limit that leaves `tweet_count` tweets.
    """
    tweets = load_corpus("bullyexplain", keep_columns=True)
    tweets["rationale"] = load_rationales("bullyexplain", tweets)
    tweets = tweets[tweets["rationale"].map(any) & (tweets["bully_label"] == "bully")]
    tweets = tweets.drop_duplicates("text")
    word_counts = tweets["rationale"].map(len)
    for max_words in sorted(word_counts.unique()):
        short = tweets[word_counts <= max_words]
        predicted_indices = scorer.score_texts(short["text"].tolist()).argmax(axis=1)
        eligible = short[predicted_indices == scorer.classes.index(EXPLAINED_CLASS)]
        if len(eligible) >= tweet_count:
            break
    counts = {"marked": len(tweets), "max_words": max_words, "short": len(short)}
    sample = eligible.sample(frac=1, random_state=0).head(tweet_count)
    return sample, counts | {"eligible": len(eligible), "sampled": len(sample)}


def compute_weights(
    scorer: Scorer, texts: list[str], method: str, cache: Path
) -> dict[str, np.ndarray]:
    """Return each text's word weights for EXPLAINED_CLASS, which is also its predicted class."""
    labels = None if method in BUILTIN_METHODS else EXPLAINED_CLASS
    table = explain(texts, scorer, method, labels=labels, tolerance=TOLERANCE, cache=cache)
    return {texts[index]: weights.to_numpy() for index, weights in table.groupby("id")["weight"]}


def predict_by_length(texts: list[str]) -> np.ndarray:
    probabilities = 1 / (3 + np.array([len(text) for text in texts]))
    return np.column_stack([1 - probabilities, probabilities])


def evaluate_tweets(
    tweets: pd.DataFrame, model: object, methods: Mapping[str, Method] | list[str]
) -> tuple[pd.DataFrame, float]:
    """Return the result of `evaluate_attributions`, and its CPU time in seconds."""
    start_time = time.process_time()
    scores = evaluate_attributions(
        tweets["text"],
        model,
        methods,
        rationales=tweets["rationale"],
        word_groups="language",
        tolerance=TOLERANCE,
    )
    return scores, time.process_time() - start_time


def score_plausibility(
    tweets: pd.DataFrame, weights_by_method: Mapping[str, Mapping[str, np.ndarray]]
) -> tuple[pd.DataFrame, float]:
    """Return the plausibility rows for stored weights, and the CPU time in seconds.

    Plausibility depends only on the weights. So a trivial model replaces the classifier, which
    would spend minutes on the deletion metrics, and the rows of those metrics are dropped.
    """
    methods: dict[str, Method] = {
        name: lambda text, words, label, weights=weights: weights[text]
        for name, weights in weights_by_method.items()
    }
    scores, seconds = evaluate_tweets(tweets, predict_by_length, methods)
    return scores[scores["metric"].str.match("auprc|token_f1|iou")], seconds


def write_table(table: pd.DataFrame, path: Path) -> None:
    table.round(4).to_csv(path, index=False)


def run_study(scorer: Scorer, tweet_count: int, cache: Path, output_directory: Path) -> None:
    tweets, counts = sample_tweets(scorer, tweet_count)
    words = tag_languages(tweets["text"]).assign(
        marked=tweets["rationale"].explode().to_numpy(bool)
    )
    for language, is_marked in words.groupby("language")["marked"]:
        counts |= {f"{language}_words": len(is_marked), f"{language}_marked": is_marked.sum()}
    write_table(pd.DataFrame([counts]), output_directory / "sample.csv")

    texts = tweets["text"].tolist()
    weights = {method: compute_weights(scorer, texts, method, cache) for method in METHODS}
    scores, seconds = score_plausibility(tweets, weights)
    write_table(scores.drop(columns="n"), output_directory / "scores.csv")
    rows = pd.concat(
        scores[scores["metric"] == metric].assign(words=panel)
        for metric, panel in PANEL_BY_METRIC.items()
    )
    figure = plots.intervals(rows, y="method", panel="words", xlabel="AUPRC against the rationale")
    plots.save(figure, output_directory / "auprc")

    small = tweets.head(SMALL_TWEET_COUNT)
    times = [
        ("stored weights", len(small), score_plausibility(small, weights)[1]),
        ("stored weights", len(tweets), seconds),
        ("classifier", len(small), evaluate_tweets(small, scorer, METHODS)[1]),
    ]
    write_table(
        pd.DataFrame(times, columns=["input", "tweets", "cpu_seconds"]),
        output_directory / "time.csv",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--tweets", type=int, default=300)
    parser.add_argument("--cache", type=Path, default=Path("runs/rationales.sqlite"))
    parser.add_argument("--output-directory", type=Path, default=OUTPUT_DIRECTORY)
    arguments = parser.parse_args()
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    run_study(
        Scorer(arguments.model), arguments.tweets, arguments.cache, arguments.output_directory
    )


if __name__ == "__main__":
    main()
