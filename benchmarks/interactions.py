"""Pairwise interactions: their accuracy, their time, and the study of language switches.

    python benchmarks/interactions.py accuracy GAMES.npz
    python benchmarks/interactions.py time
    python benchmarks/interactions.py switches

Writes to figures/interactions; docs/interactions.md has the method. The study resumes from --cache.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from excode_utils import explain, explain_interactions, plots
from excode_utils.attribution.interaction_index import compute_interaction_indices
from excode_utils.attribution.linear_maps import enumerate_masks
from excode_utils.config import DEFAULT_MODEL, Scale
from excode_utils.corpus import load_corpus
from excode_utils.corpus_tags import own_languages
from excode_utils.evaluation import interactions as study
from excode_utils.inference.cache import ResultCache
from excode_utils.inference.scorer import Scorer, compute_log_odds, compute_probabilities
from excode_utils.tokenization import split_words

OUTPUT_DIRECTORY = Path(__file__).parents[1] / "figures" / "interactions"
TIMED_WORD_COUNTS = (6, 14, 24)
MIN_STUDY_WORDS = 3  # A shorter sentence has only one pair.


class Game(NamedTuple):
    """A function from masks (mask, word) to class probabilities, and its exact indices."""

    name: str
    word_count: int
    compute_scores: Callable[[np.ndarray], np.ndarray]
    scale: Scale
    expected: np.ndarray


def look_up_scores(scores: np.ndarray, masks: np.ndarray) -> np.ndarray:
    return scores[masks @ (1 << np.arange(masks.shape[1]))]


def compute_exact_indices(scores: np.ndarray) -> np.ndarray:
    masks = enumerate_masks(len(scores).bit_length() - 1)
    return compute_interaction_indices(masks, scores[:, None])[:, 0]


def join_games(name: str, parts: list[np.ndarray]) -> Game:
    """Add the log-odds of games on separate words. Pairs from two games have an index of 0."""
    tables = [compute_log_odds(logits)[:, logits[-1].argmax()] for logits in parts]
    tables = [table - table.mean() for table in tables]
    offsets = np.cumsum([0, *(len(table).bit_length() - 1 for table in tables)]).tolist()
    blocks = list(zip(tables, pairwise(offsets), strict=True))
    expected = np.zeros((offsets[-1], offsets[-1]))
    for table, (start, end) in blocks:
        expected[start:end, start:end][np.triu_indices(end - start, 1)] = compute_exact_indices(
            table
        )

    def compute_scores(masks: np.ndarray) -> np.ndarray:
        log_odds = sum(look_up_scores(table, masks[:, a:b]) for table, (a, b) in blocks)
        return expit(np.outer(log_odds, [-1, 1]))

    return Game(
        name, offsets[-1], compute_scores, "log-odds", expected[np.triu_indices(offsets[-1], 1)]
    )


def build_model(game: Game) -> Callable[[list[str]], np.ndarray]:
    def predict(texts: list[str]) -> np.ndarray:
        masks = np.zeros((len(texts), game.word_count), bool)
        for mask, text in zip(masks, texts, strict=True):
            mask[list(map(int, text.split()))] = True
        return game.compute_scores(masks)

    return predict


def generate_games(path: Path) -> Iterator[Game]:
    """Yield each game of over 9 words in `path`, and then longer sums of them."""
    logits_by_name = {name: array.astype(float) for name, array in np.load(path).items()}
    for name, logits in logits_by_name.items():
        if (word_count := len(logits).bit_length() - 1) > 9:
            scores = compute_probabilities(logits)
            expected = compute_exact_indices(scores[:, logits[-1].argmax()])
            yield Game(name, word_count, partial(look_up_scores, scores), "probability", expected)
    for word_count, part_count in [(10, 2), (14, 2), (14, 3)]:
        names = [name for name, logits in logits_by_name.items() if len(logits) == 2**word_count]
        for group in list(combinations(names, part_count))[:2]:
            yield join_games("+".join(group), [logits_by_name[name] for name in group])


def measure_accuracy(arguments: argparse.Namespace) -> None:
    records = []
    for game in generate_games(arguments.games):
        text = " ".join(map(str, range(game.word_count)))
        for limit in (None, 600, 150) if 12 <= game.word_count <= 16 else (None,):
            scorer = Scorer(build_model(game))
            label = 1 if game.scale == "log-odds" else None
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                table = explain_interactions(
                    text, scorer, labels=label, scale=game.scale, max_evaluations=limit
                )
            errors = table["weight"] - game.expected
            records.append(
                {
                    "game": game.name,
                    "words": game.word_count,
                    "max_evaluations": limit,
                    "evaluations": scorer.evaluation_count,
                    "error": np.linalg.norm(errors) / np.linalg.norm(game.expected),
                    "coverage": (errors.abs() <= 2 * table["stderr"]).mean(),
                }
            )
    write_table(pd.DataFrame(records), "accuracy", arguments)


def measure_time(arguments: argparse.Namespace) -> None:
    """Time one sentence of each length: `explain`, and then the interactions on the same Scorer."""
    texts, scorer = (
        load_corpus("sail2017").query("split == 'validation'")["text"],
        Scorer(arguments.model),
    )
    word_counts, records = texts.map(split_words).map(len), []
    explain_interactions("the first call loads the libraries", scorer)
    for word_count in TIMED_WORD_COUNTS:
        text = texts[word_counts == word_count].iloc[0]
        for function in (explain, explain_interactions):
            initial_count, start_time = scorer.evaluation_count, time.process_time()
            table = function(text, scorer)
            records.append(
                {
                    "words": word_count,
                    "function": function.__name__,
                    "evaluations": scorer.evaluation_count - initial_count,
                    "cpu_seconds": time.process_time() - start_time,
                    "estimated_error": np.linalg.norm(table["stderr"])
                    / np.linalg.norm(table["weight"]),
                }
            )
    write_table(pd.DataFrame(records), "time", arguments)


def study_switches(arguments: argparse.Namespace) -> None:
    corpus = load_corpus("sail2017").query("split != 'train'").drop_duplicates("text")
    tags = own_languages("sail2017", corpus)
    ids = study.select_bilingual_ids(tags, arguments.max_words)
    ids = sorted({*ids} - {*study.select_bilingual_ids(tags, MIN_STUDY_WORDS - 1)})
    texts, scorer = corpus.set_index("id")["text"][ids], Scorer(arguments.model)
    interactions = explain_interactions(texts, scorer, cache=arguments.cache)
    counts = {
        "sentences": len(ids),
        "bilingual_sentences": len(study.select_bilingual_ids(tags, len(tags))),
    }
    interactions["id"] = np.array(ids)[interactions["id"]]
    pairs = study.build_pair_table(interactions, tags)
    write_table(
        pd.DataFrame([counts | pairs["kind"].value_counts().to_dict()]), "sample", arguments
    )

    strengths = study.summarize_strength_by_distance(pairs)
    negations = study.compute_negation_interactions(scorer, cache=ResultCache(arguments.cache))
    write_table(strengths, "strength", arguments)
    write_table(study.estimate_switch_ratios(pairs), "ratios", arguments)
    write_table(study.summarize_negation(negations), "negation", arguments)
    figure = plots.intervals(
        strengths.assign(distance="distance " + strengths["distance"]),
        y="distance",
        by="kind",
        xlabel="Mean absolute interaction (probability of the predicted class)",
    )
    plots.save(figure, arguments.output_directory / "strength")


def write_table(table: pd.DataFrame, name: str, arguments: argparse.Namespace) -> None:
    table.round(4).to_csv(arguments.output_directory / f"{name}.csv", index=False)
    print(table.round(4).to_string(index=False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--output-directory", type=Path, default=OUTPUT_DIRECTORY)
    commands = parser.add_subparsers(required=True)
    accuracy = commands.add_parser("accuracy")
    accuracy.add_argument("games", type=Path, help="arrays of logits, (2 ** words, class)")
    accuracy.set_defaults(run=measure_accuracy)
    commands.add_parser("time").set_defaults(run=measure_time)
    switches = commands.add_parser("switches")
    switches.add_argument("--max-words", type=int, default=9)
    switches.add_argument("--cache", type=Path, default=Path("runs/interactions.sqlite"))
    switches.set_defaults(run=study_switches)
    arguments = parser.parse_args()
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    arguments.run(arguments)


if __name__ == "__main__":
    main()
