"""Our LIME and SHAP against lime, shap and shapiq. docs/speed.md has the method and the results.

MODEL is the name or directory of a classifier, or `tfidf` for TF-IDF with logistic regression,
which is fitted on the training split. Sentences are from the test split. The errors need
`pip install shapiq lightgbm xgboost`.
"""

import argparse
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from contenders import (
    BUDGETED_CONTENDERS,
    CONTENDERS,
    ContenderJob,
    Game,
    PackageBaseline,
    ReferenceJob,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from excode_utils import explain
from excode_utils.attribution.batching import run_estimators
from excode_utils.attribution.linear_maps import enumerate_masks
from excode_utils.attribution.mask_design import MAX_POOL_SIZE
from excode_utils.config import BUILTIN_METHODS, ExplanationConfig
from excode_utils.corpus import load_corpus
from excode_utils.inference.cache import ResultCache
from excode_utils.inference.scorer import Scorer, compute_probabilities
from excode_utils.tokenization import Sentence

# Word counts. The last band ends where 99% of SAIL does.
BANDS = pd.IntervalIndex.from_tuples([(2, 9), (10, 16), (17, 30), (31, 45)], closed="both")


def load_model_and_texts(options: argparse.Namespace) -> tuple[object, pd.DataFrame]:
    """Return the model, and the shuffled test sentences with their word and token counts."""
    corpus = load_corpus(options.data)
    texts = corpus.query("split == 'test'")[["text"]].sample(frac=1, random_state=1)
    texts = texts[texts["text"].str.count(r"\w+") > 1]  # shap fails on one token.
    texts["words"] = texts["text"].map(lambda text: len(Sentence(text)))
    if options.model == "tfidf":
        training = corpus.query("split == 'train'")
        model = make_pipeline(TfidfVectorizer(), LogisticRegression(max_iter=1000))
        return model.fit(training["text"], training["label"]), texts.assign(tokens=texts["words"])

    from excode_utils.inference.loading import load_classifier

    model, tokenizer = load_classifier(options.model)
    token_ids = tokenizer(texts["text"].tolist(), truncation=True)["input_ids"]
    return (model, tokenizer), texts.assign(tokens=list(map(len, token_ids)))


def select_by_length(texts: pd.DataFrame, count: int) -> pd.DataFrame:
    """Return the sentences at `count` evenly spaced quantiles of the token count."""
    ranks = (np.arange(count) + 0.5) / count * len(texts)
    return texts.sort_values("tokens", kind="stable").iloc[ranks.astype(int)]


def measure_times(options: argparse.Namespace) -> pd.DataFrame:
    """Time `explain`, with nothing cached, and the packages. Run it on an idle machine."""
    model, texts = load_model_and_texts(options)
    sample = select_by_length(texts, options.sentences)
    baseline_sample = select_by_length(texts, options.baseline_sentences or options.sentences)
    baseline = PackageBaseline(model)

    def time_call(name: str, function: Callable[[list[str]], object], rows: pd.DataFrame) -> dict:
        start = time.perf_counter()
        function(rows["text"].tolist())
        counts = {"sentences": len(rows), "tokens": rows["tokens"].sum()}
        return {"explainer": name, **counts, "seconds": time.perf_counter() - start}

    rows = [
        time_call("ours", lambda texts: explain(texts, model), sample),
        time_call("lime", baseline.run_lime, baseline_sample),
        time_call("shap", baseline.run_shap, baseline_sample),
    ]
    table = pd.DataFrame(rows).set_index("explainer")
    # The packages' time is about proportional to the token count, so scale it to our sample.
    seconds = table["seconds"] / table["tokens"] * sample["tokens"].mean()
    speed_up = pd.Series({"ours": (seconds["lime"] + seconds["shap"]) / seconds["ours"]})
    return table.assign(seconds_per_sentence=seconds, speed_up=speed_up)


def compare_estimators(
    scorer: Scorer,
    sentence: Sentence,
    seed_count: int,
    reference_mask_count: int,
    cache: ResultCache,
) -> Iterator[dict]:
    """Yield each estimator's relative error for the predicted class, once for each seed."""
    game = Game.from_text(scorer, sentence.text)
    [reference] = cache.map(ReferenceJob(reference_mask_count), scorer, [sentence.text])
    expected, variance = (dict(zip(BUILTIN_METHODS, rows, strict=True)) for rows in reference)
    if not all(np.linalg.norm(weights) > 1e-9 for weights in expected.values()):
        return  # The relative error is undefined, as when the model knows none of the words.

    def create_row(method: str, explainer: str, differences: np.ndarray, **fields: float) -> dict:
        norm = np.linalg.norm(expected[method])
        fields["error"] = np.linalg.norm(differences) / norm
        # The reference's error is independent of the estimate's, so their squares add.
        fields["net_square"] = fields["error"] ** 2 - variance[method].sum() / norm**2
        return {"method": method, "explainer": explainer, **fields}

    for method in BUILTIN_METHODS:
        yield create_row(method, "reference", np.sqrt(variance[method]))
    for seed in range(seed_count):
        [estimator] = run_estimators(scorer, [sentence], ExplanationConfig(seed=seed))
        budget = len(estimator.masks)
        for method, weights in estimator.compute_weights().items():
            weight, stderr = (array[:, game.class_index] for array in weights)
            differences = weight - expected[method]
            is_covered = abs(differences) <= 2 * np.sqrt(stderr**2 + variance[method])
            coverage = is_covered.mean() if stderr.any() else np.nan
            yield create_row(method, "ours", differences, evaluations=budget, coverage=coverage)
        for method, name in CONTENDERS:
            job = ContenderJob(method, name, seed, budget if name in BUDGETED_CONTENDERS else 0)
            [weight] = cache.map(job, scorer, [sentence.text])
            yield create_row(method, name, weight - expected[method])


def summarize_errors(
    cases: list[tuple[Scorer, Sentence]],
    seed_count: int,
    reference_mask_count: int = MAX_POOL_SIZE,
    cache_path: Path | None = None,
) -> pd.DataFrame:
    """Return the means of `compare_estimators` by length band, method and explainer."""
    cache = ResultCache(cache_path)
    table = pd.DataFrame(
        {"case": index, "band": BANDS[BANDS.get_loc(len(sentence))], **row}
        for index, (scorer, sentence) in enumerate(cases)
        for row in compare_estimators(scorer, sentence, seed_count, reference_mask_count, cache)
    )
    summary = table.groupby(["band", "method", "explainer"]).agg(
        sentences=("case", "nunique"),
        error=("error", "mean"),
        net_error=("net_square", lambda squares: max(squares.mean(), 0) ** 0.5),
        max_error=("error", "max"),
        evaluations=("evaluations", "mean"),
        coverage=("coverage", "mean"),
    )
    return summary.rename(index=lambda band: f"{band.left}-{band.right}", level="band")


def measure_errors(options: argparse.Namespace) -> pd.DataFrame:
    """Measure each estimator's error on a model, in every length band."""
    model, texts = load_model_and_texts(options)
    sample = texts.groupby(pd.cut(texts["words"], BANDS)).head(options.per_band)
    scorer = Scorer(options.model if isinstance(model, tuple) else model)
    cases = [(scorer, Sentence(text)) for text in sample["text"]]
    return summarize_errors(cases, options.seeds, options.reference_masks, options.cache)


def create_game_case(logits: np.ndarray) -> tuple[Scorer, Sentence]:
    """Return a model and a sentence that replay a game. Word i is `w` followed by 2 ** i."""
    probabilities = compute_probabilities(logits)
    words = [f"w{2**position}" for position in range(len(logits).bit_length() - 1)]

    def predict(texts: list[str]) -> np.ndarray:
        return probabilities[[sum(map(int, re.findall(r"\d+", text))) for text in texts]]

    return Scorer(predict), Sentence(" ".join(words))


def measure_game_errors(options: argparse.Namespace) -> pd.DataFrame:
    """Measure each estimator's error on the exact games in a file from `build-games`."""
    with np.load(options.file) as games:
        return summarize_errors(list(map(create_game_case, games.values())), options.seeds)


def build_games(options: argparse.Namespace) -> None:
    """Save a model's logits on all masks: row m of an array keeps word i if bit i of m is set."""
    model, texts = load_model_and_texts(options)
    sample = texts[texts["words"].isin(options.words)].groupby("words").head(options.per_length)
    scorer = Scorer(model)
    games = {
        f"n{word_count}_{index}": scorer.score_masks(Sentence(text), enumerate_masks(word_count))
        for index, (text, word_count) in enumerate(sample[["text", "words"]].to_numpy())
    }
    np.savez_compressed(options.file, **games)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)

    def add_command(name: str, function: Callable) -> argparse.ArgumentParser:
        command = commands.add_parser(
            name, help=function.__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
        )
        command.set_defaults(function=function)
        return command

    timing, errors = add_command("time", measure_times), add_command("errors", measure_errors)
    games = add_command("games", measure_game_errors)
    building = add_command("build-games", build_games)
    for command in timing, errors, building:
        command.add_argument("model", metavar="MODEL")
        command.add_argument("--data", default="sail2017", help="a data set's name or file")
    for command in games, building:
        command.add_argument("file", type=Path, help="an .npz file")
    for command in errors, games:
        command.add_argument("--seeds", type=int, default=2, help="runs of each estimator")
    for command in timing, errors, games:
        command.add_argument("--out", type=Path, help="a CSV file for the table")
    timing.add_argument("--sentences", type=int, default=37, help="for our explainer")
    timing.add_argument("--baseline-sentences", type=int, help="for the packages, if fewer")
    errors.add_argument("--per-band", type=int, default=10, help="sentences in each length band")
    errors.add_argument(
        "--reference-masks", type=int, default=MAX_POOL_SIZE, help="an even number of evaluations"
    )
    errors.add_argument(
        "--cache", type=Path, help="a file for the reference and the packages' weights"
    )
    building.add_argument(
        "--words", type=int, nargs="+", choices=range(2, 17), default=[10, 12, 14], help="lengths"
    )
    building.add_argument("--per-length", type=int, default=4, help="games of each length")
    return parser.parse_args()


if __name__ == "__main__":
    arguments = parse_arguments()
    if (result := arguments.function(arguments)) is not None:
        print(result.round(3).to_string())
        if arguments.out:
            result.round(4).to_csv(arguments.out)
